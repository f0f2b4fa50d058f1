"""Points, as comparisons and predictive checks see them."""

from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.families.density.points import PointScorer, point_scorer
from pybnp.families.density.table import PointLayout, PointTable
from pybnp.fit.observed import Generator, Mixed, Statistics, shape
from pybnp.io.read import Data
from pybnp.model.model import State
from pybnp.model.parameters import Parameters

_MOST_CORRELATED = 6


class ObservedPoints(Mixed):
    """Each is a unit of its own, which no fit has met."""

    latent = False

    @staticmethod
    def prepare(layout: PointLayout, frame: pd.DataFrame, **options: Data) -> PointTable:
        return layout.read(frame, **options)

    @cached_property
    def rows(self) -> Ints:
        return self.table.source_row

    @property
    def unit(self) -> Ints:
        return np.arange(len(self.rows))

    @cached_property
    def known(self) -> Ints:
        return np.full(len(self.rows), -1)

    @property
    def outcome(self) -> Floats:
        return self.fit.posterior.scale.recorded(self.table.values)

    @cached_property
    def _scorer(self) -> PointScorer:
        return point_scorer(self.table.values, self.fit.posterior.scale)

    def component_fits(self, state: State) -> Floats:
        return self._scorer(state, self.covariates)

    def predicted(self) -> list[Floats]:
        return list(self.table.values.T[np.argsort(self.table.terms)])

    def simulate(self, coefficients: Floats, parameters: Parameters, rng: Generator) -> Floats:
        scale = self.fit.posterior.scale
        return scale.recorded(scale.to_user(coefficients.T))

    def variables(self, values: Floats) -> dict[str, Floats]:
        return dict(zip(self.table.terms, values.T, strict=True))

    def statistics(self, values: Floats) -> Statistics:
        table = self.table
        found: Statistics = {}
        for name, own in zip(table.terms, values.T, strict=True):
            found |= shape(own, name)
        for a, b in combinations(range(min(len(table.terms), _MOST_CORRELATED)), 2):
            pair = f"{table.terms[a]}, {table.terms[b]}"
            found["correlation", pair] = np.corrcoef(values[:, a], values[:, b])[0, 1]
        return found
