"""One stage's log-likelihood row by row, in a single pass that vectorises."""

import math

import numpy as np

from pybnp.arrays import Floats, Ints
from pybnp.likelihoods.normal_tail import SERIES
from pybnp.numerics import exp_nonpositive, inlined, kernel

# What is known of a row: it moved at its time, or before it; it had not moved by it; it never
# moves; or nothing, since it has only just entered.
SEEN, QUICK, WAITING, NEVER, FRESH = range(1, 6)


def row_terms(
    outcome: Ints, probits: Floats, residuals: Floats, constants: Floats, log_sigma: float
) -> tuple[Floats, Floats, Floats]:
    """Each row's log-likelihood, and its derivatives by the probit and by the mean time.

    `residuals` are the rows' times less their means, and `constants` complete the log densities.
    """
    terms, exponent, by_probit, by_time = _terms(outcome, probits, residuals, constants, log_sigma)
    np.log(terms, out=terms)
    terms += exponent
    return terms, by_probit, by_time


@inlined
def _phi(z: float) -> tuple[float, float, float, float]:
    """Phi(z) as a factor, an exponent and their product; and phi(z) / exp(exponent)."""
    t, half_square = 4 / (4 + abs(z)), -0.5 * z * z
    series, bell = 0.0, exp_nonpositive(half_square)
    for power in range(len(SERIES)):
        series = series * (2 * t - 1) + SERIES[power]
    tail, below = series * t, z < 0
    return (
        tail if below else 1 - tail * bell,
        half_square if below else 0.0,
        tail * bell if below else 1 - tail * bell,
        (1.0 if below else bell) / math.sqrt(2 * math.pi),
    )


@kernel
def _terms(
    outcome: Ints, probits: Floats, residuals: Floats, constants: Floats, log_sigma: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's likelihood as factor * exp(exponent), and the two derivatives of its log.

    With A and B the chances of the observed side of the probit and of the time, a quick move has
    A B, and a wait has 1 - p + p S = A + B - A B. The larger exponent is taken out of that sum, so
    it cannot underflow.
    """
    n, inverse_sigma = len(outcome), math.exp(-log_sigma)
    factor, exponent, by_probit, by_time = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for r in range(n):
        kind, z = outcome[r], residuals[r] * inverse_sigma
        seen, quick, waiting, fresh = kind == SEEN, kind == QUICK, kind == WAITING, kind == FRESH
        side = 1.0 if kind <= QUICK else -1.0
        factor_a, exponent_a, a, height_a = _phi(side * probits[r])
        factor_b, exponent_b, b, height_b = _phi(side * z)

        gap = exp_nonpositive(-abs(exponent_a - exponent_b))
        a_leads = exponent_a > exponent_b
        part_a, part_b = (1.0 if a_leads else gap), (gap if a_leads else 1.0)
        # The factor's derivatives by factor_a and by factor_b.
        per_a = part_a * (1 - b) if waiting else (factor_b if quick else 1.0)
        per_b = part_b * (1 - a) if waiting else (factor_a if quick else 0.0)
        total = factor_a * per_a + (factor_b * part_b if waiting else 0.0)
        of_time = constants[r] - log_sigma - 0.5 * z * z if seen else (exponent_b if quick else 0.0)
        power = (exponent_a if a_leads else exponent_b) if waiting else exponent_a + of_time

        scale = 0.0 if fresh else side / total
        factor[r], exponent[r] = (1.0 if fresh else total), (0.0 if fresh else power)
        by_probit[r] = scale * per_a * height_a
        by_time[r] = inverse_sigma * (z if seen else -scale * per_b * height_b)
    return factor, exponent, by_probit, by_time
