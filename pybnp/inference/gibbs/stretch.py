"""A partially non-centred move of the stretch (Papaspiliopoulos, Roberts and Sköld, 2007)."""

import math
from dataclasses import replace

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import kernel
from pybnp.inference.gibbs.chain import Chain
from pybnp.model.model import Model
from pybnp.population.base_measure import GAMMA_SHAPE
from pybnp.population.stretch import floor_accepts


def carry_stretch(model: Model, chain: Chain) -> None:
    """Stretch the components, and keep each unit at its place in a rough posterior, term by term.

    Holding either the units or their standardised residuals fixed would pin a small spread far more
    tightly than the data do. A learned kappa changes too, which keeps the spread of the
    components' means. The empty components are left out, as in `update_base`.
    """
    state, by, p = chain.state, model.base.by_attribute, model.n_terms
    base, occupied = model.base.at(state), np.bincount(state.labels, minlength=len(state.means)) > 0
    roots, offsets = state.roots[occupied], state.means[occupied] - base.mean
    precisions, sizes = roots @ roots.transpose(0, 2, 1), by.sum(axis=1, keepdims=True)
    # The terms of the quadratic forms in the means' prior.
    distances = base.kappa * np.einsum("ka,kab,kb->ab", offsets, precisions, offsets)
    first = model.base.per_attribute(state.log_stretch)[:, None]
    means = np.take(state.means.T, state.labels, axis=1) + state.shifts(model.covariates)
    normals = model.components.own_normals(replace(state, means=0 * state.means), state.labels)
    firmness = np.take((state.roots**2).sum(axis=2).T, state.labels, axis=1)
    rough = (state.coefficients - means, chain.rough_slope(means), chain.sharpness, firmness)

    # How log kappa changes with each log stretch, and its power in the prior.
    drag, power = 2 * sizes / p * model.base.learns_kappa, GAMMA_SHAPE + len(roots) * p / 2

    def point(logs: Floats, known: tuple[Floats, Floats] | None = None) -> Point:
        factors = np.exp(logs - first)[model.base.attribute]
        deviations, speeds, volumes, swellings = _carried(*rough, factors[:, 0])
        coefficients = means + deviations
        fit, gradient = known or model.likelihood.evaluate(coefficients, state.parameters)
        deviations /= factors
        log_prior, pull = normals.at(deviations)
        scores = by @ _scores(gradient, pull, deviations, speeds, swellings, factors[:, 0])
        log_gain, inward = np.sum(drag * (logs - first)), model.base.stretch_precision @ logs
        far = np.exp(log_gain) * by @ (distances @ (1 / factors) / factors)
        decay = GAMMA_SHAPE * np.exp(log_gain) * base.kappa / model.base.kappa
        count = sizes * (model.n_units + len(roots))
        total = fit.sum(keepdims=True) + log_prior.sum() + 0.5 * np.log(volumes).sum()
        total += power * log_gain - decay
        total -= (0.5 * far + count * (logs - first) + 0.5 * inward * logs).sum()
        slope = scores.sum(axis=1, keepdims=True) + far - sizes * len(roots) - inward
        slope += drag * (power - decay - 0.5 * far.sum())
        return Point(logs, total, slope, (coefficients, fit, gradient, scores))

    start = point(first, (chain.log_likelihood, chain.gradient))
    restraint = model.base.stretch_precision + 2 * len(roots) * np.diag(sizes[:, 0])
    restraint += (GAMMA_SHAPE - len(roots) * p / 2) * drag @ drag.T
    chain.stretch_metric.learn(start.byproducts[3], chain.adaptation)
    root = chain.stretch_metric.root(restraint)
    end, accepted = chain.stretch_steps.propose(start, point, root, chain.rng, chain.adaptation)
    changes = {"log_stretch": end.position[model.base.attribute, 0]}
    if model.base.learns_kappa:
        changes["base_kappa"] = base.kappa * np.exp(np.sum(drag * (end.position - first)))
    if accepted[0] and floor_accepts(model.base, state, chain.rng, **changes):
        vars(state).update(changes)
        state.roots = state.roots * np.exp(first - end.position)[model.base.attribute]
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
        loosening = 1 / (factors[a] * factors[a])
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
