"""A non-centred move of the spreads that are all but zero.

The log of such a spread ranges over several units, and the likelihood's curvature in it over many
orders of magnitude, so no one Hamiltonian metric suits it. But the likelihood is nearly quadratic
in so small a spread. So a walk on that quadratic proposes, and the likelihood itself judges the
whole walk: Liu's (2001) surrogate transitions.
"""

import numpy as np

from pybnp.core.arrays import Bools
from pybnp.inference.gibbs.chain import Chain
from pybnp.model.model import Model
from pybnp.population.stretch import floor_accepts, walk_stretch

# An attribute's spread is small if the units' differences on it add less than this to a chi-square.
_SMALL = 50.0
_FROZEN = 1e300


def _small_terms(model: Model, chain: Chain) -> Bools:
    """Judged on warm-up's averages, so that the choice does not depend on the state."""
    gaps = chain.centre - chain.centre.mean(axis=1, keepdims=True)
    return model.base.same_attribute @ (chain.sharpness * gaps**2).sum(axis=1) < _SMALL


def move_small_spreads(model: Model, chain: Chain) -> None:
    """Stretch the units, the components and the base mean about the units' mean, in those terms."""
    if not (small := _small_terms(model, chain)).any():
        return
    state, base, width = chain.state, model.base, chain.information.shape[1]
    residuals, before = state.residuals(model), np.exp(state.log_stretch)
    centre = residuals.mean(axis=1)
    standard = (residuals - centre[:, None]) * (small / before)[:, None]
    # The move leaves this point where it is, so the way back meets the same quadratic.
    collapsed = state.coefficients - before[:, None] * standard
    slope = (model.likelihood.evaluate(collapsed, state.parameters)[1] * standard).sum(axis=1)
    form = np.zeros((model.n_terms, model.n_terms))
    for term in np.flatnonzero(small):
        block = slice(term - term % width, term - term % width + width)
        form[term, block] = (chain.information[term] * standard[block]) @ standard[term]
    sharpness = np.where(small, 1.0, _FROZEN)
    logs = walk_stretch(
        model.base, state, chain.rng, sharpness, powers=0 * slope, slope=slope, form=form
    )
    logs = np.where(small, logs, state.log_stretch)

    after = np.exp(logs)
    coefficients, factors = collapsed + after[:, None] * standard, after / before
    base_mean = centre + factors * (state.base_mean - centre)
    fit, gradient = model.likelihood.evaluate(coefficients, state.parameters)
    gain = (fit - chain.log_likelihood).sum() - slope @ (after - before)
    gain += 0.5 * (after @ form @ after - before @ form @ before)
    distances = np.square([base_mean - base.mean, state.base_mean - base.mean]).sum(axis=1)
    gain -= 0.5 * (distances[0] - distances[1]) / base.mean_sd**2
    if -chain.rng.standard_exponential() < gain and floor_accepts(
        model.base, state, chain.rng, log_stretch=logs
    ):
        state.log_stretch, state.base_mean = logs, base_mean
        state.means = centre + factors * (state.means - centre)
        state.roots = state.roots / factors[:, None]
        state.coefficients, chain.log_likelihood, chain.gradient = coefficients, fit, gradient
