"""Covariates on membership: the concomitant variables of Dayton and Macready (1988).

A unit's weights are its market's, times exp(tilts), made to add up to 1. A tilt is linear in the
unit's covariates. Its offset makes the exponentials average 1 over the fitted units, so that a
component's weight stays close to its share of them, and its prior keeps its meaning.
"""

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.hamiltonian import Point, transition
from pybnp.core.numerics import normalize, sum_by_group
from pybnp.population.weights import WeightState

Axes = tuple[Floats, Floats]
"""The eigenvalues and eigenvectors of the covariates' covariance."""
EFFECT_SD = 1.0
"""Of the normal prior on what one SD of a covariate adds to a component's log weight."""
_STEPS, _STEP_SIZES = 4, (0.25, 1.1)


def with_offsets(effects: Floats, covariates: Floats) -> Floats:
    """(r, k) effects, centred over the components, above a row of offsets for (r, n) covariates."""
    centred = effects - effects.mean(axis=1, keepdims=True)
    totals = normalize(covariates.T @ centred)[1]
    return np.vstack([centred, np.log(covariates.shape[1]) - totals])


def draw_effects(
    state: WeightState,
    covariates: Floats,
    axes: Axes,
    market: Ints,
    labels: Ints,
    rng: np.random.Generator,
) -> None:
    """One Hamiltonian transition, given the labels. Their counts give the metric."""
    (r, n), k = covariates.shape, len(state.log_top_weights)
    counts, members = np.bincount(labels, minlength=k), sum_by_group(covariates, labels, k)
    variances, directions = axes
    spread = (np.outer(variances, counts * (1 - counts / n)) + EFFECT_SD**-2) ** -0.5
    log_weights = state.log_weights_in(market)

    def log_posterior(position: Floats) -> Point:
        effects = position.reshape(r, k)
        centred = effects - effects.mean(axis=1, keepdims=True)
        linear = covariates.T @ centred
        over_units, totals = normalize(linear)
        chances, levels = normalize(np.ascontiguousarray((linear - totals).T + log_weights))
        height = np.sum(members * centred) - counts @ totals - levels.sum()
        slope = members - covariates @ chances.T
        slope -= covariates @ over_units * (counts - chances.sum(axis=1))
        slope -= slope.mean(axis=1, keepdims=True) + effects / EFFECT_SD**2
        return Point(position, height - 0.5 * position @ position / EFFECT_SD**2, slope.ravel())

    # What all components share has no part in the likelihood, so it is drawn from its prior.
    position = state.segment_effects[:-1] + rng.normal(0, EFFECT_SD / np.sqrt(k), (r, 1))
    size = np.exp(rng.uniform(*np.log(_STEP_SIZES))) / (r * k) ** 0.125
    factor = np.kron(directions, np.eye(k)) * spread.ravel()
    end = transition(log_posterior, position.ravel(), factor, size, _STEPS, rng)
    state.segment_effects = with_offsets(end.position.reshape(r, k), covariates)


def latent_counts(
    state: WeightState, covariates: Floats, market: Ints, rng: np.random.Generator
) -> Ints:
    """(m, k) counts that, beside the units', make any prior on the weights conjugate again.

    An exponential variable for each unit turns the normalizer into exp(-weights' rates). Weights
    add up to 1, so that is a Poisson mixture of their powers (Rao, Lin and Dunson, 2016).
    """
    tilts, weights = state.tilts(covariates), np.exp(state.log_mixes)[state.market_mix]
    levels = normalize(tilts + state.log_weights_in(market))[1]
    waits = rng.standard_exponential(len(market)) * np.exp(tilts - levels)
    rates = sum_by_group(waits, market, len(weights)).T
    return rng.poisson(np.minimum(weights * (rates.max(axis=1, keepdims=True) - rates), 1e7))


def average_weights(state: WeightState, covariates: Floats, market: Ints) -> Floats:
    """Each market's (m, k) weights, averaged over its units."""
    own = np.exp(state.log_weights_in(market, covariates))
    return (sum_by_group(own, market, len(state.market_mix)) / np.bincount(market)).T
