"""A Poisson regression, as a newcomer would add it: this module and poisson.stan."""

from pathlib import Path

import numpy as np
from scipy.special import gammaln

from pybnp.families.regression.fit import RowFit, row_study, standardised_rows
from pybnp.fit.base import FIT_FIELDS
from pybnp.fit.functions import FitFunction
from pybnp.fit.structure import Structure
from pybnp.fit.study import Study
from pybnp.io.values import Stored
from pybnp.model.likelihood import Likelihood


class Poisson(Likelihood):
    program = Path(__file__).with_suffix(".stan")

    def __init__(self, rows, counts, scale):
        self._rows, self._counts, self.scale, self.n_units = rows, counts, scale, rows.n_units

    def expected(self, coefficients, parameters):
        return np.exp(self._rows.predictors(coefficients))

    def pointwise(self, coefficients, parameters):
        log_mean = self._rows.predictors(coefficients)
        return self._counts * log_mean - np.exp(log_mean) - gammaln(self._counts + 1)

    def evaluate(self, coefficients, parameters):
        totals = self._rows.totals(self.pointwise(coefficients, parameters))
        return totals, self._rows.gradient(self._counts - self.expected(coefficients, parameters))

    def simulate(self, coefficients, parameters, rng):
        return 1.0 * rng.poisson(self.expected(coefficients, parameters))

    def stan_data(self):
        rows = self._rows
        sizes = {"n_rows": len(rows.unit), "row_unit": rows.unit + 1}
        return sizes | {"design": rows.design, "counts": self._counts}

    def stan_cost(self):
        return 0.004 * self._rows.design.size + 0.02 * len(self._counts)


class PoissonFit(RowFit):
    title = "Poisson regression"

    @classmethod
    def likelihood(cls, table, scale=None):
        rows, scale = standardised_rows(table, scale, None)
        return Poisson(rows, table.outcome, scale)


@FitFunction
def fit_poisson(data, formula, *, unit=None, structure: Structure) -> Study[PoissonFit]:
    """Fit a regression of counts."""
    return row_study(PoissonFit, data, formula, unit, structure)


STORED = {"poisson fit": Stored(PoissonFit, FIT_FIELDS)}
