"""Rows with one outcome each, as comparisons and predictive checks see them."""

import numpy as np

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.families.regression.normal_errors import NormalErrors
from pybnp.fit.observed import Mixed, Statistics, group_means, shape
from pybnp.model.unit_sigmas import Centring


class Outcomes(Mixed):
    """Those of a regression, a probit or a tobit."""

    @property
    def outcome(self) -> Floats:
        return self.table.outcome

    @property
    def centring(self) -> Centring:
        assert isinstance(self.likelihood, NormalErrors)
        return self.likelihood.centring

    def predicted(self) -> list[Floats | Bools]:
        return [self.outcome, self.outcome <= self.table.lower, self.outcome >= self.table.upper]

    def variables(self, outcome: Floats) -> dict[str, Floats | Ints]:
        column = self.table.layout.outcome
        whole = column.kind in ("binary", "count")
        return {column.name: outcome.astype(np.int64) if whole else outcome}

    def statistics(self, outcome: Floats) -> Statistics:
        table = self.table
        name, unit = table.layout.outcome.name, table.row_unit
        found = {("mean", name): outcome.mean()}
        if table.layout.outcome.kind != "binary":
            found = shape(outcome, name)
        for side, limit in (("lower", table.lower), ("upper", table.upper)):
            if np.isfinite(limit).any():
                found["share censored", side] = np.mean(outcome == limit)
        if 0 < unit.max() < len(unit) - 1:
            means = group_means(outcome, unit)
            found["between-unit SD", name] = means.std()
            found["within-unit SD", name] = (outcome - means[unit]).std()
        return found
