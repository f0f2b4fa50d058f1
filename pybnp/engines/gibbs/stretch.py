"""Moves of the stretch: the factor by which the base measure widens or narrows each term.

Both leave out the empty components, which would only hold the stretch where it is. So the
components must be drawn afresh straight afterwards.
"""

import math
from dataclasses import replace

import numpy as np

from pybnp.arrays import Floats
from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.hamiltonian import Point
from pybnp.model.model import Model
from pybnp.numerics import kernel

_PASSES = 8


def update_stretch(model: Model, chain: Chain, carry: bool) -> None:
    """Draw the stretch given the components. With `carry`, then move it with them and the units."""
    state, base, p = chain.state, model.base, model.n_terms
    occupied = np.bincount(state.labels, minlength=len(state.means)) > 0
    roots, offsets = state.roots[occupied], state.means[occupied] - base.mean
    precisions = roots @ roots.transpose(0, 2, 1)
    each = model.freedom + base.scale.diagonal() * model.prior_precision.diagonal()
    power, form = len(roots) * model.freedom, base.scale * precisions.sum(axis=0)
    walk_stretch(model, chain, len(roots) * each, power, np.zeros(p), form, np.zeros((p, p)))
    if carry:
        distances = base.kappa * np.einsum("ka,kab,kb->ab", offsets, precisions, offsets)
        _carry_units(model, chain, distances, len(roots))


def walk_stretch(
    model: Model,
    chain: Chain,
    sharpness: Floats,
    power: float,
    slope: Floats,
    form: Floats,
    distances: Floats,
) -> None:
    """Metropolis steps on the stretch d, term by term. With g = 1 / d, its prior is multiplied by

        prod(d)^power exp(slope' d - d' form d / 2 - g' distances g / 2).

    `sharpness` is roughly how that curves in log d, and must not depend on d.
    """
    sd, shape = model.base.stretch_sd, (_PASSES, model.n_terms)
    steps = chain.rng.standard_normal(shape) * (2.4 / np.sqrt(sharpness + sd**-2))
    bars, logs = chain.rng.standard_exponential(shape), chain.state.log_stretch.copy()
    chain.state.log_stretch = _walked(logs, power, slope, form, distances, sd, steps, bars)


@kernel
def _walked(
    logs: Floats,
    power: float,
    slope: Floats,
    form: Floats,
    distances: Floats,
    sd: float,
    steps: Floats,
    bars: Floats,
) -> Floats:
    stretch, inverse = np.exp(logs), np.exp(-logs)
    for turn in range(len(steps)):
        for a in range(len(logs)):
            proposed = logs[a] + steps[turn, a]
            factor = math.exp(proposed)
            change, fall = factor - stretch[a], 1 / factor - inverse[a]
            gain = power * steps[turn, a] - (proposed**2 - logs[a] ** 2) / (2 * sd**2)
            gain += slope[a] * change - 0.5 * (form[a, a] * change**2 + distances[a, a] * fall**2)
            for b in range(len(logs)):
                gain -= form[a, b] * stretch[b] * change + distances[a, b] * inverse[b] * fall
            if gain > -bars[turn, a]:
                logs[a], stretch[a], inverse[a] = proposed, factor, 1 / factor
    return logs


def _carry_units(model: Model, chain: Chain, distances: Floats, n_occupied: int) -> None:
    """Stretch the components, and keep each unit at its place in a rough posterior, term by term.

    Holding either the units or their standardised residuals fixed would pin a small spread far more
    tightly than the data do. `distances` sums the terms of the quadratic forms in the means' prior.
    """
    state, restraint, p = chain.state, model.base.stretch_sd**-2, model.n_terms
    first, shifts = state.log_stretch[:, None], state.shifts(model.covariates)
    means = np.take(state.means.T, state.labels, axis=1) + shifts
    normals = replace(state, means=0 * state.means).own_normals(model, state.labels)
    sharpness = chain.information[np.arange(p), np.arange(p) % chain.information.shape[1]]
    firmness = np.take((state.roots**2).sum(axis=2).T, state.labels, axis=1)
    rough = (state.coefficients - means, chain.rough_slope(means), sharpness, firmness)

    def point(logs: Floats, known: tuple[Floats, Floats] | None = None) -> Point:
        factors = np.exp(logs - first)
        deviations, speeds, volumes, swellings = _carried(*rough, factors[:, 0])
        coefficients = means + deviations
        fit, gradient = known or model.likelihood.evaluate(coefficients, state.shared)
        deviations /= factors
        log_prior, pull = normals.at(deviations)
        scores = _scores(gradient, pull, deviations, speeds, swellings, factors[:, 0])
        far = distances @ (1 / factors) / factors
        count = model.n_units + n_occupied
        total = fit.sum(keepdims=True) + log_prior.sum() + 0.5 * np.log(volumes).sum()
        total -= (0.5 * far + count * (logs - first) + 0.5 * restraint * logs**2).sum()
        slope = scores.sum(axis=1, keepdims=True) + far - n_occupied - restraint * logs
        return Point(logs, total, slope, (coefficients, fit, gradient, scores))

    start = point(first, (chain.log_likelihood, chain.gradient))
    if chain.adaptation:
        # The units' scores vary as much as the target curves.
        latest = start.byproducts[3] @ start.byproducts[3].T
        chain.stretch_metric += chain.adaptation * (latest - chain.stretch_metric)
    root = np.linalg.cholesky(chain.stretch_metric + (restraint + 2 * n_occupied) * np.eye(p))
    end, accepted = chain.stretch_steps.propose(
        start, point, root[:, :, None], chain.rng, chain.adaptation
    )
    if accepted[0]:
        state.log_stretch = end.position[:, 0]
        state.coefficients, chain.log_likelihood, chain.gradient = end.byproducts[:3]


@kernel
def _carried(
    deviations: Floats, slopes: Floats, sharpness: Floats, firmness: Floats, factors: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The (p, n) deviations once each term's prior SD has grown by its factor.

    A deviation has a likelihood with this slope at zero and precision `sharpness`, and a prior of
    precision `firmness`. Also returns its derivative by the log factor, the ratio of its new
    posterior variance to the old, and the derivative of half the log of that.
    """
    moved, speeds = np.empty_like(deviations), np.empty_like(deviations)
    volumes, swellings = np.empty_like(deviations), np.empty_like(deviations)
    for a in range(len(factors)):
        loosening = factors[a] ** -2
        for i in range(deviations.shape[1]):
            before = sharpness[a, i] + firmness[a, i]
            variance = 1 / (sharpness[a, i] + firmness[a, i] * loosening)
            volumes[a, i] = variance * before
            swellings[a, i] = variance * firmness[a, i] * loosening
            centre = variance * slopes[a, i]
            rest = (deviations[a, i] - slopes[a, i] / before) * math.sqrt(volumes[a, i])
            moved[a, i], speeds[a, i] = centre + rest, swellings[a, i] * (2 * centre + rest)
    return moved, speeds, volumes, swellings


@kernel
def _scores(
    gradient: Floats,
    pull: Floats,
    shrunk: Floats,
    speeds: Floats,
    swellings: Floats,
    factors: Floats,
) -> Floats:
    """The (p, n) derivatives of each unit's log density by the log factors."""
    scores = np.empty_like(gradient)
    for a in range(len(factors)):
        for i in range(gradient.shape[1]):
            carried = (gradient[a, i] + pull[a, i] / factors[a]) * speeds[a, i]
            scores[a, i] = carried + swellings[a, i] - pull[a, i] * shrunk[a, i] - 1
    return scores
