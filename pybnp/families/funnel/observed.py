"""Leads' stages, as comparisons and predictive checks see them."""

from functools import cached_property
from typing import cast

import numpy as np

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.families.funnel.forecast import Forecast
from pybnp.families.funnel.likelihoods.funnel import Funnel
from pybnp.fit.observed import Generator, Mixed, Statistics, group_means
from pybnp.io.ids import keys
from pybnp.model.parameters import Parameters


class Moves(Mixed):
    """The outcome is whether each row had moved by the table's date, and after how many days."""

    @property
    def outcome(self) -> tuple[Bools, Floats]:
        return self.table.moved, self.table.days

    @cached_property
    def _forecast(self) -> Forecast:
        return Forecast(self.table, self.fit.posterior.scale)

    def predicted(self) -> list[Ints | Floats]:
        # Fits differ in what they take a lost lead to say, and so in its outcome's code.
        return [cast(Funnel, self.likelihood).outcome, self.table.days]

    def simulate(
        self, coefficients: Floats, parameters: Parameters, rng: Generator
    ) -> tuple[Bools, Floats]:
        """Each row keeps its entry, so a move shows only if it precedes the table's date."""
        table, curves = self.table, self._forecast.curves((coefficients, parameters))
        noise = rng.standard_normal((2, len(table.age)))
        moves, days = noise[0] < curves.probit, np.maximum(curves.days_at(noise[1]), 0)
        days = days.round() if table.resolution else days
        return moves & (table.layout.hurdle | (days <= table.age)), days

    def variables(self, outcome: tuple[Bools, Floats]) -> dict[str, Ints | Floats]:
        moved, days = outcome
        return {"moved": moved.astype(np.int64), "days": np.where(moved, days, self.table.age)}

    def statistics(self, outcome: tuple[Bools, Floats]) -> Statistics:
        table = self.table
        moved, days = outcome
        found = {}
        for at, stage in enumerate(keys(table.stages)):
            if not (within := table.row_stage == at).any():
                continue
            times, unit = days[within & moved], table.row_unit[within]
            found["share moved", stage] = moved[within].mean()
            quantiles = np.quantile(times, [0.5, 0.9]) if len(times) else [np.nan, np.nan]
            found["median days", stage], found["90% quantile of days", stage] = quantiles
            if np.ptp(unit):
                shares = group_means(moved[within], unit)
                found["between-unit SD of share moved", stage] = shares.std()
        return found
