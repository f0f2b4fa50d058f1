"""One Hamiltonian trajectory of a single normal and all its units together.

A unit's coefficients are mu + W z. Alternating between the two levels is a random walk, and a
trajectory of both is not (Betancourt and Girolami, 2015). Each z follows the maps [mu, W] as its
rough posterior mean would, which is partial non-centring (Papaspiliopoulos, Roberts and Sköld,
2007). W is each attribute's size, the mean of its diagonal, times a shape. The stretch keeps in
proportion to the size, and the base mean goes along like one more unit.

Under a quadratic log-likelihood the units are integrated out instead. The error SD, for which the
spreads can stand in, then moves too.
"""

from typing import Any

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import (
    cholesky,
    expand,
    fill_cholesky,
    invert_lower,
    kernel,
    solve,
    solve_both,
)
from pybnp.inference.gibbs.chain import Chain, JointTuning
from pybnp.inference.gibbs.hamiltonian import Leapfrog, ScoreMetric
from pybnp.inference.gibbs.integrated import integrated
from pybnp.model.assignments import draw_integrated
from pybnp.model.model import Model
from pybnp.population.base_measure import wishart_freedom, wishart_weight

# Whitened units forget where they were in about a quarter of a turn. Without them, steps are few
# and twice that pays.
_DURATION, _MOST_STEPS = 1.65, 64
# The population's parameters are far fewer than the units', so they can take longer steps.
_HASTE = 2.3
_MOST_PARAMETERS, _TUNED_EVERY = 600, 5
# A matrix F with this many degrees of freedom is an inverse Wishart.
_UNLIMITED = 1e8


def suits(model: Model) -> bool:
    """Whether the population is one normal with a learned mean and scale, and not too large."""
    base, kind = model.base, model.components
    learned = base.stretches and base.mean_sd > 0 and not base.kappa_floor
    one = model.population.n_components == 1 and kind.has_spread
    small = kind.n_parameters <= _MOST_PARAMETERS
    return learned and one and small and model.likelihood.observed is None


def move_jointly(model: Model, chain: Chain) -> None:
    """One transition with `base_scale` integrated out, then the conjugate draws that renew it."""
    state, base, shifts = chain.state, model.base, chain.state.shifts(model.covariates)
    maps = np.column_stack([state.means[0], invert_lower(state.roots)[0].T])
    first = state.roots[0].T @ (state.coefficients - shifts - maps[:, :1])
    outsider = np.append(1, (state.base_mean - maps[:, 0]) @ state.roots[0])
    sizes, shape = _split(model, maps)
    logs = state.log_stretch - np.log(sizes)[base.attribute]
    scale, freedom = base.scale, _UNLIMITED
    if base.shape_strength:
        own = wishart_freedom(state.strengths[0], model.n_terms)
        freedom = base.nu + own
        scale = state.attribute_scale * freedom / wishart_weight(own, model.n_terms)
    scale = scale * np.exp(logs[:, None] + logs) * (np.eye(len(logs)) if base.block == 1 else 1)
    prior: Any = (outsider, base.mean, base.mean_sd, base.per_attribute(logs))
    prior += (base.stretch_precision, scale, base.freedom, freedom)
    tuning = chain.joint
    if tuning is None or chain.adaptation:
        tuning = chain.joint = _tuned(model, chain, maps, first)
    knees, count = tuning.knees, len(tuning.factor)
    softened = sizes + knees * np.log(-np.expm1(-sizes / knees))
    origin = np.concatenate([shape.flat[tuning.cells], softened, [0.0]])
    frame = (tuning.factor, tuning.cells, base.attribute, knees)
    guide = (tuning.whitener, tuning.features, tuning.root)

    def with_units(position: Floats, known: tuple[Floats, Floats] | None = None) -> Point:
        moved, sizes, _ = _maps_at(position[:count], origin, *frame)
        standard = _follow(position[count:].reshape(first.shape), first, moved - maps, *guide)
        coefficients = moved @ standard + shifts if len(model.covariates) else moved @ standard
        fit, gradient = known or model.likelihood.evaluate(coefficients, state.parameters)
        slope = np.empty(len(position))
        height, by_maps = _of_units(fit, gradient, moved, standard, slope[count:], *guide)
        log_prior, slope[:count] = _of_population(by_maps, 0.0, moved, sizes, *frame, *prior)
        byproducts = (moved, sizes, state.parameters, coefficients, fit, gradient)
        return Point(position, height + log_prior, slope, byproducts)

    def without_units(position: Floats) -> Point:
        (moved, sizes, change), own = _maps_at(position, origin, *frame), state.parameters
        own = own | {"log_sigma": own["log_sigma"] + change} if change else own
        height, by_maps, by_sigma = integrated(model, moved, shifts, own, state.labels)
        log_prior, slope = _of_population(by_maps[0], by_sigma.sum(), moved, sizes, *frame, *prior)
        return Point(position, height + log_prior, slope, (moved, sizes, own))

    if quadratic := model.likelihood.quadratic:
        start = without_units(np.zeros(count))
    else:
        start = with_units(np.zeros(count + first.size), (chain.log_likelihood, chain.gradient))
    target = without_units if quadratic else with_units
    end, accepted = tuning.steps.propose(start, target, None, chain.rng, chain.adaptation)
    if accepted[0]:
        maps, sizes, state.parameters, *units = end.byproducts
        state.means, state.base_mean = maps[None, :, 0].copy(), maps @ outsider
        state.roots = invert_lower(maps[None, :, 1:].swapaxes(1, 2).copy())
        state.log_stretch = logs + np.log(sizes)[base.attribute]
        if units:
            state.coefficients, chain.log_likelihood, chain.gradient = units
    if quadratic:
        draw_integrated(model, state, chain.rng)
        chain.refresh(model)
    model.components.draw(state, state.residuals(model), state.labels, chain.rng)


def _split(model: Model, maps: Floats) -> tuple[Floats, Floats]:
    """The attributes' sizes, and the maps with the shape in place of W."""
    sizes = model.base.by_attribute @ maps.diagonal(1) / model.base.by_attribute.sum(axis=1)
    return sizes, np.hstack([maps[:, :1], maps[:, 1:] / sizes[model.base.attribute, None]])


def _tuned(model: Model, chain: Chain, maps: Floats, standard: Floats) -> JointTuning:
    """The chain's tuning, moved towards these maps and (p, n) z if it is time."""
    base, old, p, ones = model.base, chain.joint, model.n_terms, np.ones(model.n_units)
    if old is not None:
        old.sweeps += 1
        old.maps = old.maps + 3 / (old.sweeps + 3) * (maps - old.maps)
        if old.sweeps % _TUNED_EVERY:
            return old
    typical, by = old.maps if old else maps, base.by_attribute
    information = expand(chain.information)
    linear, whitener = typical[:, 1:], np.linalg.inv(typical[:, 1:])
    root = cholesky(linear.T @ np.tensordot(linear.T, information, 1), np.eye(p), dtype=np.float32)
    shifts = chain.state.shifts(model.covariates)
    slopes = chain.rough_slope(typical[:, :1] + shifts)
    features = np.vstack([ones, solve_both(root, linear.T @ slopes)])
    # The data tell one size from another only above this knee, so below it sizes move in logs.
    sizes, shape = _split(model, typical)
    sharpness = by @ (chain.sharpness * (shape[:, 1:] ** 2).sum(axis=1)[:, None])
    knees = (1 + 4 * ((sharpness / by.sum(axis=1)[:, None]) ** 2).sum(axis=1)) ** -0.25

    # The units' scores vary as much as the target curves.
    if quadratic := model.likelihood.quadratic:
        units = np.arange(model.n_units)
        _, by_maps, by_sigma = integrated(model, maps, shifts, chain.state.parameters, units)
        scores = by_maps.transpose(1, 2, 0)
    else:
        pull, by_sigma = maps[:, 1:].T @ chain.gradient - standard, 0 * ones
        response = solve_both(root, pull)
        scores = (whitener.T @ (response - pull))[:, None] * features
        scores += chain.gradient[:, None] * np.vstack([ones, standard])
        scores[:, 1:] += (whitener.T @ features[1:])[:, None] * response
    own_sizes, own_shape = _split(model, maps)
    by_size = by @ np.einsum("abn,ab->an", scores[:, 1:], own_shape[:, 1:])
    scores[:, 1:] *= own_sizes[base.attribute, None, None]
    rows, columns = np.nonzero(np.c_[np.ones(p), np.eye(p) if base.block == 1 else np.tri(p).T])
    by_size *= -np.expm1(-own_sizes / knees)[:, None]
    scores = np.vstack([scores[rows, columns], by_size, by_sigma])
    dimension = 100 + model.n_units * p * (not quadratic)
    untuned = Leapfrog(_MOST_STEPS, np.log([dimension**-0.25]), _DURATION * (1 + quadratic))
    sweeps, steps = (old.sweeps, old.steps) if old else (0, untuned)
    metric = old.metric if old else ScoreMetric(np.eye(len(scores)))
    metric.learn(scores, 3 / (sweeps / _TUNED_EVERY + 3))

    diagonal, speeds = columns == rows + 1, -np.expm1(-sizes / knees) / sizes
    firmness = base.freedom / (1 + bool(base.shape_strength)) * (1 + diagonal)
    firmness *= (np.linalg.inv(shape[:, 1:]) ** 2).sum(axis=0)[rows]
    by_log = (base.stretch_precision.diagonal() + 0.25) * speeds**2
    restraint = np.diag([*np.where(columns, firmness, base.mean_sd**-2), *by_log, 1])
    factor = invert_lower(metric.root(restraint)[None, :, :, 0].copy())[0].T
    factor *= 1 if quadratic else _HASTE
    # Each attribute's diagonal of the shape keeps its mean of 1.
    held = np.linalg.qr((by[:, rows] * diagonal @ factor[: len(rows)]).T)[0]
    factor = factor - factor @ held @ held.T
    factor[-1] *= by_sigma.any()
    guide, cells = (whitener, features, root), rows * (p + 1) + columns
    return JointTuning(typical, *guide, knees, cells, metric, factor, steps, sweeps)


@kernel
def _maps_at(
    white: Floats, origin: Floats, factor: Floats, cells: Ints, attribute: Ints, knees: Floats
) -> tuple[Floats, Floats, float]:
    """The maps, the sizes and the change in log sigma.

    The coordinates are the `cells` of [mu, shape], each size's inverse softplus, and that change.
    """
    p, values = len(attribute), origin + factor @ white
    sizes, maps = knees * np.logaddexp(0.0, values[len(cells) : -1] / knees), np.zeros((p, p + 1))
    for at, cell in enumerate(cells):
        a, b = divmod(cell, p + 1)
        maps[a, b] = values[at] * (sizes[attribute[a]] if b else 1.0)
    return maps, sizes, values[-1]


@kernel
def _mirrored(maps: Floats) -> Floats:
    """[m, E + E'], from [m, E]."""
    result = maps.copy()
    for a in range(len(maps)):
        for b in range(len(maps)):
            result[a, b + 1] += maps[b, a + 1]
    return result


@kernel
def _follow(
    white: Floats, first: Floats, change: Floats, whitener: Floats, features: Floats, root: Floats
) -> Floats:
    """Ones above the (p, n) z, after the maps' `change` and the units' own `white` moves."""
    (p, n), relative = first.shape, whitener @ change
    pushes = solve(root, _mirrored(relative) @ features, False)
    for a in range(p):
        for i in range(n):
            pushes[a, i] += white[a, i]
    moved, undone, standard = solve(root, pushes, True), relative @ features, np.ones((p + 1, n))
    for a in range(p):
        for i in range(n):
            standard[a + 1, i] = first[a, i] + moved[a, i] - undone[a, i]
    return standard


@kernel
def _of_units(
    fit: Floats,
    gradient: Floats,
    maps: Floats,
    standard: Floats,
    slope: Floats,
    whitener: Floats,
    features: Floats,
    root: Floats,
) -> tuple[float, Floats]:
    """The units' log density, and its gradient by the maps. That by their moves fills `slope`."""
    (p, n), pull, height = gradient.shape, maps[:, 1:].copy().T @ gradient, fit.sum()
    for a in range(p):
        for i in range(n):
            pull[a, i] -= standard[a + 1, i]
            height -= 0.5 * standard[a + 1, i] ** 2
    white = solve(root, pull, False)
    for at, value in enumerate(white.ravel()):
        slope[at] = value
    followed = _mirrored(solve(root, white, True) @ features.T) - pull @ features.T
    return height, gradient @ standard.T + whitener.T @ followed


@kernel
def _of_population(
    by_maps: Floats,
    by_sigma: float,
    maps: Floats,
    sizes: Floats,
    factor: Floats,
    cells: Ints,
    attribute: Ints,
    knees: Floats,
    outsider: Floats,
    mean: Floats,
    mean_sd: float,
    log_ratios: Floats,
    precision: Floats,
    scale: Floats,
    nu: float,
    freedom: float,
) -> tuple[float, Floats]:
    """The log prior, and the whole gradient by the whitened coordinates.

    The shape's square is an inverse Wishart whose scale is Wishart: a matrix F (Mulder and
    Pericchi, 2018).
    """
    p, offset, logs = len(maps), (maps @ outsider - mean) / mean_sd, np.log(sizes) + log_ratios
    inward, speeds = precision @ logs, -np.expm1(-sizes / knees)
    height = np.log(speeds / sizes).sum() - 0.5 * (inward @ logs + offset @ offset)
    by_size, slope = (1 - speeds) / (knees * speeds) - (1 + inward) / sizes, np.empty(len(factor))
    shape = maps[:, 1:].T / sizes[attribute]
    root = invert_lower(shape.copy().reshape(1, p, p))[0]
    relative, wide = root.T @ scale @ root, np.eye(p).reshape(p, p, 1)
    fill_cholesky(relative.reshape(p, p, 1) / freedom, wide.copy(), np.zeros(0, np.int64), wide)
    narrow = invert_lower(wide.reshape(1, p, p))[0]
    by_shape = root @ relative @ narrow.T @ narrow
    for a in range(p):
        # The Jacobian from the square to the shape adds one for each free entry of the row.
        power = nu + (p - a if len(cells) > 2 * p else 1)
        height += power * np.log(root[a, a]) + freedom * np.log(narrow[a, a])
        by_shape[a, a] -= power * root[a, a]
    for at, cell in enumerate(cells):
        a, b = divmod(cell, p + 1)
        slope[at] = by_maps[a, b] - offset[a] / mean_sd * outsider[b]
        if b:
            by_size[attribute[a]] += slope[at] * shape[b - 1, a]
            slope[at] = slope[at] * sizes[attribute[a]] + by_shape[a, b - 1]
    slope[len(cells) : -1], slope[-1] = by_size * speeds, by_sigma
    return height, slope @ factor
