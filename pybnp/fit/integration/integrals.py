"""Each unit's likelihood under each component, with its coefficients and own SD integrated out."""

from dataclasses import dataclass, replace

import numpy as np

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.fit.integration.sandwich import Sandwich, quadratic_integral
from pybnp.fit.integration.unit_noise import NoiseQuadrature
from pybnp.fit.observed import Mixed
from pybnp.inference.recording import Records, snapshot
from pybnp.inference.sampling import Posterior
from pybnp.model.model import Draws, State
from pybnp.population.markets import MarketWeights
from pybnp.results.new_units import History, unit_log_weights
from pybnp.tables.units import Units

FEWEST_DRAWS = 200
# Bounds on draws times components times units, for exact integrals and for sampled ones.
_EXACT_VALUES, _SAMPLED_VALUES = 1e7, 2.4e6
# Points for each unit: over all draws together, and at least in each.
_POINTS, _FEWEST_POINTS = 6400, 8
_FEWEST_EFFECTIVE, _MAD_PER_SD = 16, 0.6745


@dataclass(frozen=True)
class Integrals:
    """For s draws, k components and n units."""

    posterior: Posterior  # with only those draws
    by_component: Floats  # (s, k, n) log-likelihoods
    log_weights: Floats  # (s, k, n)
    effective: Floats  # (n,) the draws that remain, allowing for the points' noise; inf if exact
    gap: Floats  # (s, n) how far each integral lies above its lower bound

    @property
    def thin(self) -> Bools:
        """The units whose scores may be off by a quarter or more, for want of effective draws."""
        return self.effective < min(_FEWEST_EFFECTIVE, len(self.by_component) / 4)

    def by_unit(self) -> Floats:
        """(s, n) log-likelihoods with the labels summed out as well."""
        return np.logaddexp.reduce(self.by_component + self.log_weights, axis=1)

    def by_market(self, units: Units, rng: np.random.Generator) -> Floats:
        """(s, m) log-likelihoods of new markets, with their weights or types integrated out too."""
        weights, given = self.posterior.population.weights, (units.market, units.tilting, rng)
        assert isinstance(weights, MarketWeights)
        pairs = zip(self.posterior.draws, self.by_component, strict=True)
        return np.array([weights.market_likelihoods(state, fits, *given) for state, fits in pairs])


def thinned(posterior: Posterior, most: float) -> Posterior:
    """The posterior with at most this many draws, evenly spaced."""
    count = len(posterior.draws)
    if count <= most:
        return posterior
    kept = np.arange(int(most)) * count // int(most)
    arrays = {name: values[kept] for name, values in posterior.draws.arrays.items()}
    return replace(posterior, draws=Draws(arrays))


def is_exact(observed: Mixed) -> bool:
    """Whether the units integrate out without any sampling."""
    has_spread = observed.latent and observed.fit.posterior.population.components.has_spread
    return not has_spread or observed.likelihood.quadratic


def integrate(
    observed: Mixed,
    most_draws: int,
    rng: np.random.Generator,
    known: Ints | None = None,
    n_points: int | None = None,
) -> Integrals:
    """Exactly or by quadrature where that is possible, and else by importance sampling.

    `known` has each unit's place among the fitted ones if it has just the same rows, and else -1.
    Sampling then gives the upper bound, whose reciprocal is unbiased, as leaving the unit out
    needs. For other units the integral itself is unbiased, as predicting them needs.
    """
    posterior, n, exact = observed.fit.posterior, len(observed.market), is_exact(observed)
    room = (_EXACT_VALUES if exact else _SAMPLED_VALUES) / (n * posterior.population.n_components)
    most_draws = most_draws if exact else min(most_draws, _POINTS // _FEWEST_POINTS)
    posterior = thinned(posterior, min(most_draws, max(room, FEWEST_DRAWS)))
    draws, given = posterior.draws, (observed.market, observed.table.units.tilting)
    log_weights = np.array([unit_log_weights(posterior, state, *given) for state in draws])
    noise = None
    if posterior.scale.sigma_floor or not exact:
        own = _unit_draws(observed)
        noise = NoiseQuadrature(observed.centring, own) if posterior.scale.sigma_floor else None
    if exact:
        fits = [_over_sigmas(observed, x, noise) if noise else _exact(observed, x) for x in draws]
        return Integrals(
            posterior, np.array(fits), log_weights, np.full(n, np.inf), np.zeros((1, n))
        )

    if known is None:
        known = np.arange(n) if observed.fitted else np.full(n, -1)
    sandwich = Sandwich(observed, own, noise, known, n_points or _POINTS // len(draws), rng)
    bounds = zip(*map(sandwich.bounds, draws, log_weights), strict=True)
    rough, lower, upper, errors = map(np.array, bounds)
    # Lognormal noise leaves exp(-variance) of the draws. One wild draw costs only itself.
    effective = len(draws) * np.exp(-((np.median(np.abs(errors), axis=0) / _MAD_PER_SD) ** 2))
    return Integrals(posterior, rough + upper[:, None], log_weights, effective, upper - lower)


def _over_sigmas(observed: Mixed, state: State, rule: NoiseQuadrature) -> Floats:
    terms = [
        _exact(observed, replace(state, parameters=parameters)) + log_weights
        for parameters, log_weights in rule.nodes(state.parameters)
    ]
    return np.logaddexp.reduce(terms)


def _exact(observed: Mixed, state: State) -> Floats:
    posterior = observed.fit.posterior
    if not observed.latent:
        return observed.component_fits(state)
    shifts = np.zeros((state.means.shape[1], len(observed.market)))
    shifts += state.shifts(observed.covariates)
    likelihood, centres = observed.likelihood, shifts + state.means[:, :, None]
    if not posterior.population.components.has_spread:
        return np.array([likelihood.evaluate(centre, state.parameters)[0] for centre in centres])
    # A quadratic log-likelihood is its own Laplace approximation.
    information = likelihood.information(shifts, state.parameters)
    expansions = (likelihood.evaluate(centre, state.parameters) for centre in centres)
    pairs = zip(expansions, state.roots, strict=True)
    return np.array([quadratic_integral(*own, information, root) for own, root in pairs])


def _unit_draws(observed: Mixed) -> Draws:
    """Some draws in which the coefficients and SDs are those of these units, given their rows."""
    posterior = thinned(observed.fit.posterior, FEWEST_DRAWS)
    if observed.fitted:
        return posterior.draws
    given = observed.market, observed.covariates, observed.table.units.tilting
    states = History(observed.likelihood, *given).states(posterior)
    return Draws(Records.of(dict(enumerate(map(snapshot, states)))).arrays)
