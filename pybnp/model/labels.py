"""The discrete parameters given all the others: each market's type and each unit's component."""

import numpy as np

from pybnp.arrays import Floats
from pybnp.model.model import Model, State
from pybnp.model.normal import log_densities
from pybnp.numerics import normalize, pick, sum_by_group


def component_fits(model: Model, state: State) -> Floats:
    """How well each component explains each unit, as (k, n) log densities."""
    if model.mixture.covariance != "none":
        return log_densities(state.residuals(model), state.means, state.roots)
    shifts = state.shifts(model.covariates) + np.zeros((model.n_terms, model.n_units))
    return np.array(
        [model.likelihood.evaluate(shifts + mean[:, None], state.shared)[0] for mean in state.means]
    )


def draw_labels(model: Model, state: State, fits: Floats, rng: np.random.Generator) -> Floats:
    """Draw the types with the labels summed out, then the labels.

    Latent classes take their new class's coefficients. Returns each unit's log mixture density.
    """
    if model.mixture.markets == "types":
        n_markets = len(model.market_sizes)
        by_type = np.log(np.exp(state.log_mixes) @ normalize(fits)[0] + 1e-300)
        by_market = sum_by_group(by_type, model.market, n_markets)
        probabilities, _ = normalize(by_market + state.log_type_weights[:, None])
        state.market_mix = pick(probabilities, rng.random(n_markets))
    memberships, log_mixture = normalize(fits + state.unit_log_weights(model))
    state.labels = pick(memberships, rng.random(model.n_units))
    if model.mixture.covariance == "none":
        own = np.take(state.means.T, state.labels, axis=1)
        state.coefficients = own + state.shifts(model.covariates)
    return log_mixture
