"""A density: the coefficients are the points themselves."""

from typing import Any

import numpy as np

from pybnp.arrays import Floats
from pybnp.likelihoods.base import Likelihood
from pybnp.model.scale import Scale
from pybnp.numerics import on_grid


class Points(Likelihood):
    """(n, p) points in the user's units. The mixture alone gives them their density."""

    program = "density"
    observed: Floats

    def __init__(self, values: Floats) -> None:
        self.scale = Scale(values.mean(axis=0), np.diag(values.std(axis=0)))
        self.observed = on_grid(
            ((values - self.scale.offset) / np.diag(self.scale.matrix)).T.copy()
        )
        self.n_units = len(values)

    def evaluate(self, coefficients: Floats, shared: Floats) -> tuple[Floats, Floats]:
        return np.zeros(self.n_units), np.zeros_like(coefficients)

    def stan_data(self) -> dict[str, Any]:
        return {"points": self.observed.T}

    def stan_cost(self) -> float:
        return 0.0
