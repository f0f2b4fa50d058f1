"""Negative binomial regressions, pooled or with coefficients for each unit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from pybnp.families.counts.negative_binomial import NegativeBinomial
from pybnp.families.counts.observed import CountOutcomes
from pybnp.families.regression.fit import RowFit, about_rows, row_study, standardised_rows
from pybnp.families.regression.table import RowTable
from pybnp.fit.base import FIT_FIELDS
from pybnp.fit.family import Family
from pybnp.fit.functions import FitFunction
from pybnp.fit.structure import WithFixed
from pybnp.fit.study import Study
from pybnp.inference.sampling import Posterior
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.model.rows import learn_scale
from pybnp.population.scale import Scale
from pybnp.reports.blocks import Words
from pybnp.results.segments.probes import Probes, of_means, rows_like
from pybnp.tables.separation import separation_notes


class CountsFit(RowFit):
    """A fitted negative binomial regression. Coefficients are effects on the log of the mean."""

    title = "Negative binomial regression"
    family = Family(CountOutcomes, predictors=("exposure",))
    words = Words.raising("the expected count")
    kinds: ClassVar = {"count": "expected", "any": "chance_of_any"}
    exponential_kinds = ("count", "any")

    @classmethod
    def likelihood(cls, table: RowTable, scale: Scale | None = None) -> NegativeBinomial:
        assert table.exposure is not None
        rows, scale = standardised_rows(table, scale or _centred_scale(table), None)
        return NegativeBinomial(rows, table.outcome, table.exposure, scale)

    @classmethod
    def probes_of(cls, table: RowTable, terms: Sequence[str], posterior: Posterior) -> Probes:
        """The log of the mean, in the SDs with which one count of a typical unit measures it."""
        dispersion = np.median(posterior.trace["shared"])
        means = np.bincount(table.row_unit, table.outcome) / np.bincount(table.row_unit)
        information = np.mean(means / (1 + dispersion * means))
        return of_means(np.sqrt(information) * rows_like(table.design), *about_rows(table))

    def new_data_columns(self) -> tuple[list[str], list[str | None]]:
        needed, optional = super().new_data_columns()
        return [*needed, *self.layout.outcome.given_columns], optional

    def predict(
        self,
        data: Data,
        *,
        kind: Literal["count", "any"] = "count",
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By row: the expected `count` at its exposure, or the chance that there is `any`.

        The columns, and the use of `history`, are as for any other fit.
        """
        return self._predict(data, kind, history, unit_covariates, level)


def _centred_scale(table: RowTable) -> Scale:
    """Standardised coefficients of 0 give the overall rate, whatever the unit of exposure."""
    assert table.exposure is not None
    scale = learn_scale(table.design, None)
    # Without an intercept, a factor's dummies may still add up to one.
    constant = np.linalg.lstsq(table.design @ scale.matrix, np.ones(len(table.design)))[0]
    log_rate = np.log(table.outcome.sum() / table.exposure.sum())
    return replace(scale, offset=log_rate * scale.matrix @ constant.round(9))


@FitFunction
def fit_counts(
    data: Data,
    formula: str,
    *,
    unit: str | None = None,
    exposure: str | None = None,
    structure: WithFixed,
) -> Study[CountsFit]:
    """Fit a negative binomial regression to counts, such as orders, visits or prescriptions.

    The terms add up to the log of a rate, and a row's mean is that rate times its `exposure`: a
    column of days, impressions or the like. Its variance is mean + dispersion * mean^2, with one
    learned `dispersion` for all units. The other arguments are those of `fit_regression`.
    """
    study = row_study(CountsFit, data, formula, unit, structure, outcome="count", exposure=exposure)
    table = study.table
    # A rate can fall without end where there are only zeros, as a tobit's mean can at its limit.
    notes = separation_notes(table.design, -1.0 * (table.outcome == 0), table.terms)
    return replace(study, notes=study.notes + notes)


STORED = {"counts fit": Stored(CountsFit, FIT_FIELDS)}
