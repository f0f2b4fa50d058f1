"""A frame's outcomes as one fit reads them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Floats, Ints
from pybnp.engines.posterior import Posterior
from pybnp.likelihoods.base import Likelihood
from pybnp.model.model import Draws
from pybnp.results.new_units import market_codes
from pybnp.tables.points import PointTable
from pybnp.tables.read import Data


@dataclass(frozen=True)
class Observed:
    """A prepared table's observations: choices, rows, stages of leads, or points."""

    fit: Any
    table: Any
    fitted: bool
    """Whether these are the rows that the fit was made from."""

    @classmethod
    def read(
        cls, fit: Any, frame: pd.DataFrame, *, fitted: bool, unit_covariates: Data | None = None
    ) -> "Observed":
        options = {} if "columns" in fit.specification.arguments else {"outcomes": True}
        covariates = unit_covariates if fit.units.covariate_names else None
        return cls(fit, fit.layout.read(frame, unit_covariates=covariates, **options), fitted)

    @property
    def points(self) -> bool:
        """Whether the observations are a density's points, each its own unit."""
        return isinstance(self.table, PointTable)

    @property
    def pooled(self) -> bool:
        """Whether all units have the same coefficients, but for their covariates."""
        mixture = self.fit.posterior.mixture
        return mixture.n_components == 1 and mixture.covariance == "none"

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.fit.likelihood(self.table, self.fit.posterior.scale)

    @cached_property
    def rows(self) -> Ints:
        """The frame's row that stands for each observation."""
        return self.table.source_row if self.points else self.fit._outcome_rows(self.table)

    @cached_property
    def unit(self) -> Ints:
        """Each observation's unit in this table."""
        if self.points:
            return np.arange(len(self.rows))
        return self.table.task_unit if hasattr(self.table, "task_unit") else self.table.row_unit

    @cached_property
    def known(self) -> Ints:
        """Each unit's place among the fitted ones, or -1."""
        count = len(self.table.units.ids)
        if self.points:
            return np.full(count, -1)
        return np.arange(count) if self.fitted else self.fit._known(self.table.units.ids)

    @cached_property
    def market(self) -> Ints:
        """Each unit's market code."""
        return market_codes(self.fit.units, self.table.units, self.fit.posterior)

    @cached_property
    def covariates(self) -> Floats:
        """(q, n), standardised."""
        return self.table.units.covariates.T.copy()

    def outcomes(self) -> Floats:
        """Everything that is predicted, with a row per observation, in the frame's order."""
        table = self.table
        if self.points:
            parts = list(table.values.T[np.argsort(table.terms)])
        elif hasattr(table, "chosen"):
            parts = [table.source_row[table.chosen], np.diff(table.task_start)]
        elif hasattr(table, "moved"):
            # A hurdle takes a lost lead as final, and otherwise it is only slow.
            parts = [table.moved, table.days, table.lost & table.layout.hurdle]
        else:
            parts = [table.outcome, table.outcome <= table.lower, table.outcome >= table.upper]
        return np.column_stack([self.rows, *parts]).astype(float)[np.argsort(self.rows)]


def thinned(posterior: Posterior, most: float) -> Posterior:
    """The posterior with at most this many draws, evenly spaced."""
    count = len(posterior.draws)
    if count <= most:
        return posterior
    kept = np.arange(int(most)) * count // int(most)
    arrays = {name: values[kept] for name, values in posterior.draws.arrays.items()}
    return replace(posterior, draws=Draws(arrays))
