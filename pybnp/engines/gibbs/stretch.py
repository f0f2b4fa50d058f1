"""Moves of the stretch: the factor by which the base measure widens or narrows each term.

Both leave out the empty components, which would only hold the stretch where it is. So the
components must be drawn afresh straight afterwards.
"""

import math

import numpy as np

from pybnp.arrays import Floats
from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.hamiltonian import Point
from pybnp.model.model import Model
from pybnp.numerics import expand, kernel

_PASSES = 8


def update_stretch(model: Model, chain: Chain) -> None:
    """Draw the stretch given the components, then move it with the components and their units."""
    state, base, p = chain.state, model.base, model.n_terms
    occupied = np.bincount(state.labels, minlength=len(state.means)) > 0
    roots, offsets = state.roots[occupied], state.means[occupied] - base.mean
    precisions = roots @ roots.transpose(0, 2, 1)
    state.log_stretch = _given_components(
        state.log_stretch.copy(),
        base.scale * precisions.sum(axis=0),
        len(roots) * model.freedom,
        base.stretch_sd,
        2.4 / np.sqrt(model.stretch_precision(len(roots))),
        chain.rng.standard_normal((_PASSES, p)),
        chain.rng.standard_exponential((_PASSES, p)),
    )
    if model.likelihood.observed is None:
        distances = base.kappa * np.einsum("ka,kab,kb->ab", offsets, precisions, offsets)
        _carry_units(model, chain, distances, len(roots))


@kernel
def _given_components(
    logs: Floats, form: Floats, power: float, sd: float, steps: Floats, normals: Floats, bars: Floats
) -> Floats:
    """Metropolis steps, term by term, on prod(d)^power exp(-d' form d / 2) and the prior."""
    stretch = np.exp(logs)
    for turn in range(len(normals)):
        for a in range(len(logs)):
            proposed = logs[a] + steps[a] * normals[turn, a]
            change = math.exp(proposed) - stretch[a]
            slope = 0.5 * form[a, a] * change
            for b in range(len(logs)):
                slope += form[a, b] * stretch[b]
            gain = power * (proposed - logs[a]) - slope * change
            if gain - (proposed**2 - logs[a] ** 2) / (2 * sd**2) > -bars[turn, a]:
                logs[a], stretch[a] = proposed, math.exp(proposed)
    return logs


def _carry_units(model: Model, chain: Chain, distances: Floats, n_occupied: int) -> None:
    """Stretch every component about its own mean, and let the likelihood judge.

    `distances` sums, over the components, the terms of the quadratic form in their means' prior.
    """
    state, restraint = chain.state, model.base.stretch_sd**-2
    first = state.log_stretch[:, None]
    deviations = state.residuals(model) - np.take(state.means.T, state.labels, axis=1)

    def with_prior(logs: Floats, coefficients: Floats, fit: Floats, gradient: Floats) -> Point:
        factors = np.exp(logs - first)
        far = distances @ (1 / factors) / factors
        log_prior = -(0.5 * far + (n_occupied + 0.5 * restraint * logs) * logs).sum()
        pull = factors * np.einsum("an,an->a", gradient, deviations)[:, None]
        pull += far - n_occupied - restraint * logs
        return Point(logs, fit.sum(keepdims=True) + log_prior, pull, (coefficients, fit, gradient))

    def target(logs: Floats) -> Point:
        coefficients = state.coefficients + np.expm1(logs - first) * deviations
        fit = model.likelihood.evaluate(coefficients, state.shared)
        return with_prior(logs, coefficients, *fit)

    start = with_prior(first, state.coefficients, chain.log_likelihood, chain.gradient)
    metric = expand(chain.information.sum(axis=2)) * np.linalg.inv(model.prior_precision)
    root = np.linalg.cholesky(metric + (restraint + 2 * n_occupied) * np.eye(len(metric)))
    end, accepted = chain.stretch_steps.propose(
        start, target, root[:, :, None], chain.rng, chain.adaptation
    )
    if accepted[0]:
        state.log_stretch = end.position[:, 0]
        state.coefficients, chain.log_likelihood, chain.gradient = end.byproducts
