"""Updates of the base measure: its mean, kappa and scale.

Each step sums out whatever lies just below its parameter, which would otherwise hold it in place
(partially collapsed Gibbs, van Dyk and Park, 2008). The empty components are left out for the same
reason. So the components must be drawn afresh straight afterwards.
"""

import math

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.numerics import kernel
from pybnp.population.base_measure import (
    GAMMA_SHAPE,
    BaseMeasure,
    ComponentState,
    wishart_freedom,
    wishart_weight,
)
from pybnp.population.normal_wishart import Members
from pybnp.population.stretch import floor_accepts, walk_stretch
from pybnp.population.wishart import Level

_KAPPA_STEPS = 6


def update_base(
    base: BaseMeasure, state: ComponentState, members: Members, rng: np.random.Generator
) -> None:
    """Draw every learned part of the base measure, given the occupied components."""
    occupied = members.counts > 0
    members, precisions = members.take(occupied), state.precisions[occupied]
    if base.mean_sd or base.learns_kappa:
        _update_centre(base, state, members.means, 1 / members.counts, precisions, rng)
    if base.shape_strength:
        _update_shapes(base, state, precisions, rng)
    elif base.stretches:
        powers = np.full(len(base.mean), len(precisions) * base.freedom)
        form = base.scale * precisions.sum(axis=0)
        logs = walk_stretch(base, state, rng, 2 * powers, powers=powers, form=form)
        if floor_accepts(base, state, rng, log_stretch=logs):
            state.log_stretch = logs


def update_class_base(base: BaseMeasure, state: ComponentState, rng: np.random.Generator) -> None:
    """The same for components without a covariance, whose means alone come from the measure."""
    count = len(state.means)
    if base.mean_sd:
        precisions = np.repeat(base.at(state).precision[None], count, axis=0)
        _update_centre(base, state, state.means, np.zeros(count), precisions, rng)
    if base.stretches:
        offsets, powers = state.means - base.at(state).mean, np.full(len(base.mean), -1.0 * count)
        distances = base.kappa * base.precision * (offsets.T @ offsets)
        terms = {"powers": powers, "distances": distances}
        state.log_stretch = walk_stretch(base, state, rng, -2 * powers, **terms)
        root = np.linalg.cholesky(base.at(state).precision)
        state.roots = np.repeat(root[None], count, axis=0)


def _update_centre(
    base: BaseMeasure,
    state: ComponentState,
    means: Floats,
    blur: Floats,
    precisions: Floats,
    rng: np.random.Generator,
) -> None:
    """The mean and kappa, where (k, p) `means` ~ Normal(mean, Sigma (1 / kappa + `blur`))."""
    p = len(base.mean)
    if base.mean_sd:
        kappa = state.base_kappa if base.learns_kappa else base.kappa
        weighted = precisions / (1 / kappa + blur)[:, None, None]
        total = weighted.sum(axis=0) + np.eye(p) / base.mean_sd**2
        pull = np.einsum("kab,kb->a", weighted, means - base.mean)
        noise = np.linalg.cholesky(total) @ rng.standard_normal(p)
        state.base_mean = base.mean + np.linalg.solve(total, pull + noise)
    if base.learns_kappa:
        offsets = means - (state.base_mean if base.mean_sd else base.mean)
        distances = np.einsum("ka,kab,kb->k", offsets, precisions, offsets)
        steps = rng.standard_normal(_KAPPA_STEPS) * 2.4 / math.sqrt(GAMMA_SHAPE + means.size / 2)
        exponentials = rng.standard_exponential(_KAPPA_STEPS)
        terms = (base.kappa_penalty(state), distances, blur, p)
        walked = _walk_kappa(state.base_kappa, base.kappa, *terms, steps, exponentials)
        state.base_kappa = np.float64(walked)


@kernel
def _walk_kappa(
    kappa: float,
    prior_mean: float,
    penalty: float,
    distances: Floats,
    blur: Floats,
    p: int,
    steps: Floats,
    exponentials: Floats,
) -> float:
    first, current = kappa, -np.inf
    for turn in range(len(steps)):
        proposed = kappa * math.exp(steps[turn] * (turn > 0))
        density = GAMMA_SHAPE * (math.log(proposed) - proposed / prior_mean)
        density -= penalty * (first / proposed) ** 4
        for k in range(len(blur)):
            variance = 1 / proposed + blur[k]
            density -= 0.5 * (p * math.log(variance) + distances[k] / variance)
        if density - current > -exponentials[turn]:
            kappa, current = proposed, density
    return kappa


def _update_shapes(
    base: BaseMeasure, state: ComponentState, precisions: Floats, rng: np.random.Generator
) -> None:
    """The components' scale, each attribute's own, and the stretch, in that order.

    Wishart and inverse Wishart levels alternate, so each is conjugate to the one below.
    """
    p, linked = len(base.mean), base.same_attribute
    stretches = np.exp(state.log_stretch[:, None] + state.log_stretch)
    centre, scatter = np.linalg.inv(state.attribute_scale), precisions.sum(axis=0) * stretches
    level = Level(centre, scatter, len(precisions) * base.nu, np.ones_like(linked))
    outer, scale = level.draw(state.strengths[0], base.shape_strength, rng)
    if not floor_accepts(base, state, rng, base_scale=scale):
        outer, scale = state.strengths[0], state.base_scale

    freedom = wishart_freedom(outer, p)
    level = Level(base.scale, wishart_weight(freedom, p) * scale, freedom, linked)
    inner, inverse = level.draw(state.strengths[1], base.shape_strength, rng)

    # Both matrices give way to the stretch, so that they stay as they are once stretched.
    sizes = linked.sum(axis=0)
    powers = wishart_freedom(inner, sizes)
    form = wishart_weight(powers, sizes) * base.scale * inverse / stretches
    state.log_stretch = logs = walk_stretch(base, state, rng, 2 * powers, powers=powers, form=form)
    ratios = stretches / np.exp(logs[:, None] + logs)
    state.base_scale, state.attribute_scale = scale * ratios, np.linalg.inv(inverse) * ratios
    state.strengths = np.array([outer, inner])
