"""Linear, probit and tobit regressions, pooled or with coefficients for each unit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.labels import Labels
from pybnp.families.regression.censored import Censored, Probit, Tobit
from pybnp.families.regression.linear import Linear
from pybnp.families.regression.normal_errors import NormalErrors
from pybnp.families.regression.observed import Outcomes
from pybnp.families.regression.offers import RegressionOffers
from pybnp.families.regression.retransform import Logarithm, Smearing, settle_smearing, unlogged
from pybnp.families.regression.table import Limit, Outcome, RowLayout, RowTable, prepare_rows
from pybnp.fit.base import FIT_FIELDS
from pybnp.fit.common import Division
from pybnp.fit.family import Family
from pybnp.fit.functions import FitFunction
from pybnp.fit.predictive import PredictiveFit
from pybnp.fit.structure import Structure, WithFixed
from pybnp.fit.study import Study, recodes
from pybnp.inference.sampling import Posterior
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.model.parameters import Parameters
from pybnp.model.rows import Rows, learn_scale
from pybnp.model.unit_sigmas import log_sigmas
from pybnp.population.contrasts import with_contrasts
from pybnp.population.heterogeneity import Pooled
from pybnp.population.scale import Scale
from pybnp.reports.blocks import Words
from pybnp.reports.vocabulary import Vocabulary
from pybnp.results.intervals import describe
from pybnp.results.segments.probes import Probes, joined, of_means, of_probits, rows_like
from pybnp.tables.formula import parse_formula
from pybnp.tables.separation import separation_notes
from pybnp.tables.term_words import term_words, variable_words
from pybnp.tables.times import timed_design

F = TypeVar("F", bound="RowFit")


def standardised_rows(
    table: RowTable, scale: Scale | None, outcome: Floats | None
) -> tuple[Rows, Scale]:
    """A table's rows on the fitted `scale`, or on one learned from them and any `outcome`."""
    scale = scale or learn_scale(table.design, outcome)
    return Rows(timed_design(table), table.row_unit, len(table.units.ids), scale), scale


def about_rows(table: RowTable) -> tuple[list[list[str]], Floats]:
    """What probes need besides their rows: each term's columns, and each unit's number of rows."""
    return table.layout.coding.term_columns, 1.0 * np.bincount(table.row_unit)


class RowFit(PredictiveFit):
    """A fit with one outcome a row."""

    family = Family(Outcomes)

    def term_words(self, labels: Labels) -> dict[str, str]:
        return term_words(self.layout.coding, labels)

    def _outcome(self, say: Vocabulary) -> str:
        return variable_words(
            str(parse_formula(self.specification.arguments["formula"], outcome=True).outcome),
            say.labels,
        )

    def _title(self, say: Vocabulary) -> str:
        return f"What goes with {self._outcome(say)}"

    def _words(self, say: Vocabulary) -> Words:
        return Words.raising(self.words.outcome.replace("the outcome", self._outcome(say)))


class SigmaFit(RowFit):
    """A fit that estimates its errors' SD, for each unit or for all together."""

    family = Family(Outcomes, others=("lower", "upper"), tables=("unit_sigmas",))
    offers = RegressionOffers

    def has_table(self, name: str) -> bool:
        own = "sigma_spread" in self.posterior.shared_names
        return own if name == "unit_sigmas" else super().has_table(name)

    @classmethod
    def probes_of(cls, table: RowTable, terms: Sequence[str], posterior: Posterior) -> Probes:
        """The outcome's mean where it is seen, and the chance of each limit that is reached."""
        sigma = np.median(posterior.trace["shared"][..., posterior.shared_names.index("sigma")])
        rows, about = rows_like(table.design) / sigma, about_rows(table)
        limits = [
            (table.lower, table.outcome <= table.lower),
            (table.upper, table.outcome >= table.upper),
        ]
        seen = 1 - sum(reached.mean() for _, reached in limits)
        hidden = [
            of_probits(rows, *about, -float(np.median(limit[reached]) / sigma))
            for limit, reached in limits
            if reached.any()
        ]
        return joined([*hidden, of_means(np.sqrt(max(seen, 0)) * rows, *about)])

    def unit_sigmas(self, level: float = 0.95) -> pd.DataFrame:
        """By unit id: `mean`, `sd`, `lower` and `upper` of its error SD.

        Where the units share one SD, every row is `sigma` of `parameters()`.
        """
        scale, ids = self.posterior.scale, self.units.ids
        if not scale.sigma_floor:
            return self.parameters(level).loc[["sigma"] * len(ids)].set_axis(ids)
        logs = log_sigmas(self.posterior.draws.parameters, scale.sigma_floor)
        return describe(scale.outcome * np.exp(logs), ids, level)


@dataclass(kw_only=True, eq=False, repr=False)
class RegressionFit(SigmaFit):
    """A fitted linear regression. `predict` gives each row's expected outcome."""

    title = "Linear regression"
    kinds: ClassVar = dict.fromkeys(["outcome", "original", "exp"], "expected")
    exponential_kinds = ("original", "exp")
    smearing: Smearing | None = None
    """Learned from the data when it is first needed, and saved."""

    @classmethod
    def likelihood(cls, table: RowTable, scale: Scale | None = None) -> Linear:
        rows, scale = standardised_rows(table, scale, table.outcome)
        return Linear(rows, table.outcome, scale)

    def predict(
        self,
        data: Data,
        *,
        kind: Literal["outcome", "original", "exp"] = "outcome",
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By row: the expected `outcome`, as the formula's left side has it.

        Where that is a log, as in `log(sales)`, `kind="original"` gives the expected sales. Where
        the column itself holds natural logs, `kind="exp"` does. Both exceed the exponential of the
        expected log. The columns, and the use of `history`, are as for any other fit.
        """
        return self._predict(data, kind, history, unit_covariates, level)

    def _quantity(self, table: RowTable, kind: str) -> Callable[[Floats, Parameters], Floats]:
        outcome, logarithm = self.layout.outcome, Logarithm.of(self.layout.outcome.text)
        if kind == "original" and logarithm is None:
            raise ValueError(
                f"The formula takes no log of the outcome {outcome.name!r}, so there is none to "
                "undo. If it holds natural logs already, pass kind='exp'."
            )
        if kind == "exp" and logarithm is not None:
            raise ValueError(f"To undo the log in {outcome.name}, pass kind='original'.")
        return super()._quantity(table, kind) if kind == "outcome" else unlogged(self, table)

    def _settle(self) -> None:
        super()._settle()
        settle_smearing(self)


class ProbitFit(RowFit):
    """A fitted binary probit. `predict` gives each row's probability of a 1."""

    title = "Binary probit"
    words = Words.raising("the chance of the outcome")

    @classmethod
    def probes_of(cls, table: RowTable, terms: Sequence[str], posterior: Posterior) -> Probes:
        return of_probits(rows_like(table.design), *about_rows(table))

    @classmethod
    def likelihood(cls, table: RowTable, scale: Scale | None = None) -> Probit:
        rows, scale = standardised_rows(table, scale, None)
        return Probit(rows, table.outcome, scale)


class TobitFit(SigmaFit):
    """A fitted tobit."""

    title = "Tobit"
    kinds: ClassVar = {"observed": "expected", "latent": "latent", "censored": "censoring"}

    @classmethod
    def likelihood(cls, table: RowTable, scale: Scale | None = None) -> Tobit:
        rows, scale = standardised_rows(table, scale, table.outcome)
        return Tobit(rows, table.outcome, table.lower, table.upper, scale)

    def predict(
        self,
        data: Data,
        *,
        kind: Literal["observed", "latent", "censored"] = "observed",
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By row: the expected `observed` or `latent` outcome, or its chance to be `censored`.

        The columns, and the use of `history`, are as for any other fit.
        """
        return self._predict(data, kind, history, unit_covariates, level)


@FitFunction
def fit_regression(
    data: Data,
    formula: str,
    *,
    unit: str | None = None,
    shared_sigma: bool = False,
    structure: WithFixed,
) -> Study[RegressionFit]:
    """Fit a linear regression, with coefficients for each `unit` if one is named.

    `"y ~ 1"` with a unit gives hierarchical means. With `unit_covariates` z, a unit's coefficients
    are Theta' z plus its own deviation, as in metric conjoint.

    Each unit has its own error SD, shrunk towards a common one by a learned amount. With
    `shared_sigma=True`, as in Lenk's model, or under `Pooled()`, all units have the same.
    """
    return row_study(RegressionFit, data, formula, unit, structure, shared_sigma)


@FitFunction
def fit_probit(
    data: Data,
    formula: str,
    *,
    unit: str | None = None,
    structure: WithFixed,
) -> Study[ProbitFit]:
    """Fit a probit to an outcome of 0 and 1, booleans, or yes and no. See `fit_regression`."""
    return row_study(ProbitFit, data, formula, unit, structure, outcome="binary")


@FitFunction
def fit_tobit(
    data: Data,
    formula: str,
    *,
    unit: str | None = None,
    lower: Limit = 0,
    upper: Limit = None,
    shared_sigma: bool = False,
    structure: WithFixed,
) -> Study[TobitFit]:
    """Fit a regression whose outcome is clipped to `lower` and `upper`. See `fit_regression`.

    Each limit is a number, the name of a column, or None.
    """
    limits = {"lower": lower, "upper": upper}
    return row_study(TobitFit, data, formula, unit, structure, shared_sigma, **limits)


def row_study(
    kind: type[F],
    data: Data,
    formula: str,
    unit: str | None,
    structure: Structure,
    shared_sigma: bool = True,
    **reading: Any,
) -> Study[F]:
    """The study of a model with one outcome a row. `reading` goes to `prepare_rows`."""
    if not isinstance(shared_sigma, bool | np.bool_):
        raise TypeError(f"shared_sigma must be True or False, not {shared_sigma!r}.")
    heterogeneity = structure.heterogeneity_for(unit)
    table = prepare_rows(data, formula, unit=unit, **structure.reading, **reading)
    division = Division(table, getattr(structure, "fixed", None), heterogeneity)
    varying = division.varying
    likelihood = kind.likelihood(varying)
    scale = likelihood.scale
    if recodes(heterogeneity):
        scale = with_contrasts(scale, varying.design, varying.layout.coding.products)
    scale = division.scale(scale)
    likelihood = likelihood if scale is likelihood.scale else kind.likelihood(table, scale)
    pooled = heterogeneity.weights(1).n_components == 1 and not heterogeneity.components.has_spread
    if not shared_sigma and not pooled:
        assert isinstance(likelihood, NormalErrors)
        scale = replace(likelihood.scale, sigma_floor=likelihood.learn_sigma_floor())
        likelihood = kind.likelihood(table, scale)
    side = likelihood.side if isinstance(likelihood, Censored) else np.zeros(0)
    notes = separation_notes(table.design, side, table.terms) + division.notes(scale)
    if isinstance(likelihood, Tobit) and side.all():
        notes += (
            "Every row is at a limit, so the data say little about sigma or the coefficients' "
            "size, and the prior supplies the rest. For an outcome of two values, use fit_probit.",
        )
    if len(table.outcome) == len(table.units.ids) and not isinstance(heterogeneity, Pooled):
        notes += (
            "Each unit has one row, so the data cannot tell differences between units from noise. "
            "The split between them comes from the prior.",
        )
    return Study(kind, table, varying.terms, likelihood, heterogeneity, structure.prior, notes)


STORED = {
    "regression fit": Stored(RegressionFit, f"{FIT_FIELDS} smearing"),
    "smearing": Stored(Smearing, "level slopes limits"),
    "probit fit": Stored(ProbitFit, FIT_FIELDS),
    "tobit fit": Stored(TobitFit, FIT_FIELDS),
    "row layout": Stored(RowLayout, "outcome unit coding units time"),
    "outcome": Stored(Outcome, "text kind lower upper state exposure"),
}
EXPORTED = (RowTable,)
