"""The tobit and the binary probit: normal outcomes that a limit may hide."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from pybnp.core.arrays import Floats
from pybnp.core.normal_tail import LOG_ROOT_TWO_PI, SERIES, log_phi
from pybnp.core.numerics import exp_nonpositive, kernel
from pybnp.families.regression.normal_errors import NormalErrors
from pybnp.model.parameters import Parameters, flattened
from pybnp.model.rows import Rows, log_sigma_prior, step_log_sigmas
from pybnp.model.unit_sigmas import Centring, Conditional
from pybnp.population.scale import Scale

# This many margins at once stay in the processor's cache.
_BLOCK = 16_000


class Censored(NormalErrors):
    """`side` is -1 or 1 where the latent outcome lay below or above `outcome`, and 0 if equal.

    There is no parameter where sigma is 1.
    """

    program = "censored"
    scores_in_blocks = True

    def __init__(self, rows: Rows, outcome: Floats, side: Floats, scale: Scale) -> None:
        super().__init__(rows, outcome, side == 0, scale)
        self.side, self._flip = side, np.where(side == 0, 1.0, side)
        self._seen, self._hidden = np.flatnonzero(side == 0), np.flatnonzero(side)

    def _margins(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """How far each prediction lies on the observed side of its row's outcome."""
        return self._flip * (self._rows.predictors(coefficients, parameters) - self._outcome)

    def _terms(self, margins: Floats, log_sigmas: Floats) -> tuple[Floats, Floats]:
        """Each row's log-likelihood, and its derivative by the margin in SDs."""
        z = margins * self._by_row(np.exp(-log_sigmas))
        terms, slopes = log_phi(z)
        seen = z[self._seen]
        own = log_sigmas[self._rows.unit[self._seen]] if log_sigmas.ndim else log_sigmas
        terms[self._seen] = -0.5 * seen**2 - own - np.log(self.scale.outcome) - LOG_ROOT_TWO_PI
        slopes[self._seen] = -seen
        return terms, slopes

    def evaluate(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        log_sigmas = self._log_sigmas(parameters)
        terms, slopes = self._terms(self._margins(coefficients, parameters), log_sigmas)
        gradient = self._rows.gradient(slopes * self._flip) * np.exp(-log_sigmas)
        return self._rows.totals(terms), gradient

    def row_slopes(
        self, coefficients: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats, Floats]:
        log_sigmas = self._log_sigmas(parameters)
        terms, slopes = self._terms(self._margins(coefficients, parameters), log_sigmas)
        slopes *= self._flip * self._by_row(np.exp(-log_sigmas))
        return self._rows.totals(terms), self._rows.gradient(slopes), slopes

    def row_weights(self, coefficients: Floats, parameters: Parameters) -> Floats:
        inverse_sds = self._by_row(np.exp(-self._log_sigmas(parameters)))
        z = self._margins(coefficients, parameters) * inverse_sds
        hazard = log_phi(z)[1]
        return np.where(self._is_seen, 1, (hazard * (hazard + z)).clip(0, 1)) * inverse_sds**2

    def _conditional(self, coefficients: Floats, parameters: Parameters) -> Conditional:
        margins, unit = self._margins(coefficients, parameters), self._rows.unit[self._hidden]
        squares, hidden = self._rows.totals(margins**2 * self._is_seen), margins[self._hidden]

        def log_likelihood(log_sigmas: Floats) -> Floats:
            terms, _ = log_phi(hidden * np.exp(-log_sigmas)[unit])
            return self._seen_terms(squares, log_sigmas) + np.bincount(unit, terms, self.n_units)

        return Conditional(log_likelihood, self._centre(squares, hidden), self.scale.sigma_floor)

    def _centre(self, squares: Floats, hidden: Floats) -> Centring:
        """From the seen rows' sums of squares and the hidden rows' margins.

        Seen errors alone are a biased sample. So a unit's hidden rows count as the seen ones that
        would give its log SD the same slope and information, at a first guess of it.
        """
        counts, floor, unit = self._n_seen, self.scale.sigma_floor, self._rows.unit[self._hidden]
        # Each unit's guess is shrunk towards the average by one row's worth.
        weighted = counts * np.log(squares / counts.clip(1) + floor**2)
        variances = np.exp((weighted + weighted.sum() / max(counts.sum(), 1)) / (counts + 1))
        z = hidden / np.sqrt(variances)[unit]
        hazard = log_phi(z)[1]
        slope = np.bincount(unit, -hazard * z, self.n_units)
        information = np.bincount(unit, z**2 * hazard * (hazard + z).clip(0), self.n_units)
        extra = np.maximum(information / 2 - slope, 0)
        return Centring.of(squares + variances * (extra + slope), counts + extra, floor)

    def _draw_log_sigma(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        margins = self._margins(coefficients, parameters)

        def log_likelihood(log_sigma: Floats) -> Floats:
            return self._terms(margins, log_sigma[0])[0].sum(keepdims=True)

        n_seen = np.array([len(self._seen)], float)
        return step_log_sigmas(
            parameters["log_sigma"], log_likelihood, n_seen, rng, self.noise_prior
        )

    def score_block(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        log_sigma = flattened(parameters, coefficients.shape[1:]).sum(axis=1)
        design = self._rows.design
        # With the outcome as one more column, one product gives every margin in SDs.
        rows = np.column_stack([design, self._outcome]) * self._flip[:, None]
        points = (np.vstack([coefficients, -np.ones(len(log_sigma))]) * np.exp(-log_sigma)).T
        seen, hidden = rows[self._seen], rows[self.side != 0].T.copy()
        total = -0.5 * (points @ (seen.T @ seen) * points).sum(axis=1)
        total -= len(seen) * (log_sigma + np.log(self.scale.outcome) + LOG_ROOT_TWO_PI)
        step = max(_BLOCK // len(design), 1)
        for at in range(0, len(points), step):
            z = points[at : at + step] @ hidden
            total[at : at + step] += log_phi(z.ravel())[0].reshape(z.shape).sum(axis=1)
        return total, log_sigma_prior(log_sigma, self.noise_prior)

    def pointwise(self, coefficients: Floats, parameters: Parameters) -> Floats:
        return self._terms(self._margins(coefficients, parameters), self._log_sigmas(parameters))[0]

    def stan_data(self) -> dict[str, Any]:
        return self._row_data(self.side)

    def stan_cost(self) -> float:
        return 0.004 * self._rows.design.size + 0.05 * len(self.side)


class Probit(Censored):
    """The outcome is 1 where the latent one, of SD 1, is positive."""

    def __init__(self, rows: Rows, outcome: Floats, scale: Scale) -> None:
        super().__init__(rows, np.zeros(len(outcome)), np.where(outcome == 1, 1.0, -1.0), scale)

    def first_parameters(self) -> Parameters:
        return {}

    def expected(self, coefficients: Floats, parameters: Parameters) -> Floats:
        return ndtr(self._rows.predictors(coefficients, parameters))

    def simulate(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        return 1.0 * (rng.random(len(self.side)) < self.expected(coefficients, parameters))


class Tobit(Censored):
    """The outcome is the latent one, clipped to each row's limits, which may be infinite."""

    def __init__(
        self, rows: Rows, outcome: Floats, lower: Floats, upper: Floats, scale: Scale
    ) -> None:
        super().__init__(rows, outcome, 1.0 * (outcome >= upper) - (outcome <= lower), scale)
        self._lower, self._upper = lower, upper

    def latent(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """The mean of each row's outcome before it is clipped."""
        return self._rows.to_user(self._rows.predictors(coefficients, parameters))

    def simulate(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        latent = rng.normal(self.latent(coefficients, parameters), self.row_sigmas(parameters))
        return np.clip(latent, self._lower, self._upper)

    def censoring(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """The chance that each row's outcome is at one of its limits."""
        mean, sigma = self.latent(coefficients, parameters), self.row_sigmas(parameters)
        return ndtr((self._lower - mean) / sigma) + ndtr((mean - self._upper) / sigma)

    def expected(self, coefficients: Floats, parameters: Parameters) -> Floats:
        mean, sigma = self.latent(coefficients, parameters), self.row_sigmas(parameters)
        expected, sigma = np.clip(mean, self._lower, self._upper), sigma + np.zeros(len(mean))
        for sign, limit in ((1.0, self._lower), (-1.0, self._upper)):
            if np.isfinite(limit).any():
                _add_spill(expected, sign, limit, mean, sigma)
        return expected


@kernel
def _add_spill(total: Floats, sign: float, limit: Floats, mean: Floats, sigma: Floats) -> None:
    """The mean distance by which the noise crosses a limit, from whichever side."""
    for i in range(len(total)):
        z = min(abs(limit[i] - mean[i]) / sigma[i], 40.0)
        t, series = 4 / (4 + z), 0.0
        for power in range(len(SERIES)):
            series = series * (2 * t - 1) + SERIES[power]
        loss = exp_nonpositive(-0.5 * z * z) * (1 / np.sqrt(2 * np.pi) - z * series * t)
        total[i] += sign * sigma[i] * loss
