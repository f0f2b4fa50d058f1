"""A fit's marginal log-likelihood, at a small share of the cost of its sampling."""

import numpy as np

from pybnp.core.numerics import one_thread
from pybnp.fit.integration.integrals import integrate
from pybnp.fit.observed import ClosedForm, Mixed, Observed
from pybnp.inference.sampling import Posterior
from pybnp.model.parameters import UNIT_SCORES
from pybnp.population.common import BEYOND, DRIFT
from pybnp.results.log_likelihood import MarginalLikelihood

# One in this many of the sampler's draws is scored, and between the fewest and the most.
_EVERY, _FEWEST_DRAWS, _MOST_DRAWS = 64, 16, 64
# Draws are this many times cheaper where units have no spread to integrate over.
_CHEAPER = 8
# Points for each unit in each draw. A draw of the sampler evaluates the likelihood about ten times.
_FEWEST_POINTS, _MOST_POINTS = 8, 64


def marginal_likelihood(observed: Observed) -> MarginalLikelihood:
    """Of the rows that the fit was made from. The fit's seed decides any randomness."""
    if isinstance(observed, ClosedForm):
        return observed.marginal_likelihood()
    assert isinstance(observed, Mixed)
    # Draws that are far from converged may be degenerate, and such a fit must still be saved.
    try:
        with np.errstate(all="ignore"):
            return _integrated(observed)
    except np.linalg.LinAlgError:
        return MarginalLikelihood(np.nan, np.nan, count_parameters(observed.fit.posterior))


def _integrated(observed: Mixed) -> MarginalLikelihood:
    posterior = observed.fit.posterior
    population, sampled = posterior.population, posterior.n_chains * posterior.draws_per_chain
    # A drifting path is shrunk by a learned amount, so its weights are no free parameters.
    drifts, count = DRIFT in posterior.draws.parameters, count_parameters(posterior)
    parametric = not (population.weights.infers_count or drifts)
    draws = int(np.clip(sampled // _EVERY, _FEWEST_DRAWS, _MOST_DRAWS))
    draws *= 1 if observed.latent and population.components.has_spread else _CHEAPER
    rng = np.random.default_rng(posterior.seed)
    n_points = int(np.clip(sampled // draws, _FEWEST_POINTS, _MOST_POINTS))
    with one_thread():
        integrals = integrate(observed, draws, rng, n_points=n_points)
        by_market = population.weights.by_market
        parts = integrals.by_market(observed.table.units, rng) if by_market else integrals.by_unit()
    # The truth lies between the bounds, so within two of these errors of their middle.
    gaps = integrals.gap.sum(axis=-1)
    middles, error = parts.sum(axis=1) - gaps / 2, max(gaps.mean(), 0) / 4
    return MarginalLikelihood.of_draws(middles, count, parametric, error)


def count_parameters(posterior: Posterior) -> int:
    """Those of the population, for as many components as a typical draw occupies.

    The units' coefficients and SDs and the markets' weights are integrated out, and do not count.
    """
    population, arrays = posterior.population, posterior.draws.arrays

    def occupied(name: str) -> int:
        return int(np.median([len(np.unique(labels)) for labels in arrays[name][::8]]))

    k = occupied("labels") if population.weights.infers_count else population.n_components
    weights = population.weights.n_parameters(k, occupied("market_mix"))
    parameters = posterior.draws.without((UNIT_SCORES, BEYOND)).parameters
    own = sum(values[0].size for values in parameters.values())
    weights += (k - 1) * len(arrays.get("segment_effects", [[]])[0][:-1])
    return k * population.components.n_parameters + weights + arrays["effects"][0].size + own
