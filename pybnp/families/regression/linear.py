"""Linear regression."""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.normal_tail import LOG_ROOT_TWO_PI
from pybnp.core.numerics import kernel
from pybnp.families.regression.normal_errors import NormalErrors
from pybnp.model.parameters import Parameters
from pybnp.model.rows import Rows, log_sigma_prior, principal_axes
from pybnp.model.unit_sigmas import Centring, Conditional
from pybnp.population.scale import Scale

# Integrating out costs a factorisation for each distinct design, so units must share them.
_UNITS_PER_DESIGN = 10


class Statistics(NamedTuple):
    """All that the likelihood needs of each unit's rows."""

    squares: Floats  # (p, p, n) X'X
    crosses: Floats  # (p, n) X'y
    total: Floats  # (n,) y'y


class Linear(NormalErrors):
    """outcome ~ Normal(design * coefficients, the unit's sigma)."""

    program = "linear"
    quadratic = True
    _latest: tuple[Floats, Floats, Floats] | None = None

    def __init__(self, rows: Rows, outcome: Floats, scale: Scale) -> None:
        super().__init__(rows, outcome, np.ones(len(outcome), dtype=bool), scale)
        if rows.offsets is not None:
            # Offsets change the sufficient statistics, so Stan takes the rows, with none censored.
            vars(self).update(program="censored")

    @cached_property
    def _statistics(self) -> Statistics:
        rows, outcome = self._rows, self._outcome
        return Statistics(
            np.array([rows.gradient(column.copy()) for column in rows.design.T]),
            rows.gradient(outcome),
            rows.totals(outcome**2),
        )

    def _errors(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """Each unit's sum of squared errors, and X' times its errors."""
        (squares, crosses, total), rows = self._statistics, self._rows
        if rows.offsets is not None:
            latest, offsets = self._latest, rows.offsets.at(parameters)
            if latest is None or latest[0] is not offsets:
                net = self._outcome - offsets
                latest = self._latest = (offsets, rows.gradient(net), rows.totals(net**2))
            _, crosses, total = latest
        return _errors(squares, crosses, total, np.ascontiguousarray(coefficients))

    def evaluate(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        squared, pull = self._errors(coefficients, parameters)
        log_sigmas = self._log_sigmas(parameters)
        precision = np.exp(-2 * log_sigmas)
        constant = self._n_seen * self._log_normalizer(log_sigmas)
        return -0.5 * precision * squared - constant, precision * pull

    def log_sigma_terms(self, fit: Floats, parameters: Parameters) -> tuple[float, Floats]:
        log_sigma, own = parameters["log_sigma"][0], self._log_sigmas(parameters)
        slopes = -2 * fit - self._n_seen * (1 + 2 * self._log_normalizer(own))
        slopes *= 1 - self.scale.sigma_floor**2 * np.exp(-2 * own)
        shape, scale = self.noise_prior
        slopes += 2 * (scale * np.exp(-2 * log_sigma) - shape) / self.n_units
        return float(log_sigma_prior(log_sigma, self.noise_prior)), slopes

    def row_slopes(
        self, coefficients: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats, Floats]:
        errors = self._outcome - self._rows.predictors(coefficients, parameters)
        slopes = errors * self._by_row(np.exp(-2 * self._log_sigmas(parameters)))
        return *self.evaluate(coefficients, parameters), slopes

    def row_weights(self, coefficients: Floats, parameters: Parameters) -> Floats:
        return np.ones(len(self._outcome)) * self._by_row(np.exp(-2 * self._log_sigmas(parameters)))

    def information(self, coefficients: Floats, parameters: Parameters) -> Floats:
        return self._statistics.squares * np.exp(-2 * self._log_sigmas(parameters))

    def _draw_log_sigma(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        shape, scale = self.noise_prior
        scale += self._errors(coefficients, parameters)[0].sum() / 2
        return 0.5 * np.log(scale / rng.standard_gamma(shape + len(self._outcome) / 2, 1))

    def _conditional(self, coefficients: Floats, parameters: Parameters) -> Conditional:
        squares, floor = self._errors(coefficients, parameters)[0], self.scale.sigma_floor
        centring = Centring.of(squares, self._n_seen, floor)
        return Conditional(partial(self._seen_terms, squares), centring, floor)

    def expected(self, coefficients: Floats, parameters: Parameters) -> Floats:
        return self._rows.to_user(self._rows.predictors(coefficients, parameters))

    def simulate(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        return rng.normal(self.expected(coefficients, parameters), self.row_sigmas(parameters))

    def pointwise(self, coefficients: Floats, parameters: Parameters) -> Floats:
        log_sigmas = self._by_row(self._log_sigmas(parameters))
        z = (self._outcome - self._rows.predictors(coefficients, parameters)) * np.exp(-log_sigmas)
        return -0.5 * z**2 - self._log_normalizer(log_sigmas)

    def _log_normalizer(self, log_sigmas: Floats) -> Floats:
        return log_sigmas + (np.log(self.scale.outcome) + LOG_ROOT_TWO_PI)

    @cached_property
    def _designs(self) -> tuple[Floats, Any]:
        """The distinct (d, p, p) X'X, and which of them each unit has."""
        squares = self._statistics.squares.transpose(2, 0, 1)
        keys = squares.reshape(self.n_units, -1).round(9)
        _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        return squares[first], which.ravel()

    @property
    def stan_integrates(self) -> bool:
        if self._rows.offsets is not None:
            return False
        return len(self._designs[0]) * _UNITS_PER_DESIGN <= self.n_units

    def stan_data(self) -> dict[str, Any]:
        if self._rows.offsets is not None:
            return self._row_data(np.zeros(len(self._outcome)))
        (squares, which), statistics = self._designs, self._statistics
        vectors, lengths, inverse_lengths = principal_axes(squares)
        along = np.einsum("nab,an->nb", vectors[which], statistics.crosses)
        projected = along * inverse_lengths[which]
        return {
            "n_designs": len(squares),
            "design_root": (vectors * lengths[:, None]).transpose(0, 2, 1),
            "unit_design": which + 1,
            "projected": projected,
            "leftover": statistics.total - (projected**2).sum(axis=1),
            "n_rows": self._n_seen,
            **self._noise_data(),
        }

    def stan_cost(self) -> float:
        if self._rows.offsets is not None:
            return 0.004 * self._rows.design.size + 0.02 * len(self._outcome)
        return 0.004 * self._statistics.squares.size


@kernel
def _errors(
    squares: Floats, crosses: Floats, total: Floats, coefficients: Floats
) -> tuple[Floats, Floats]:
    p, n = coefficients.shape
    squared, pull = total.copy(), crosses.copy()
    for a in range(p):
        for b in range(p):
            for i in range(n):
                pull[a, i] -= squares[a, b, i] * coefficients[b, i]
        for i in range(n):
            squared[i] -= coefficients[a, i] * (crosses[a, i] + pull[a, i])
    return squared, pull
