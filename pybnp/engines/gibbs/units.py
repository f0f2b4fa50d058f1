"""Moves of the units' coefficients and labels, with the population held fixed."""

import numpy as np

from pybnp.arrays import Floats
from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.hamiltonian import Point
from pybnp.model.labels import draw_labels
from pybnp.model.model import Model
from pybnp.model.normal import Normals, OneNormal
from pybnp.numerics import cholesky, compact, expand, pick, solve


def update_units(model: Model, chain: Chain) -> None:
    """Move each unit with its label summed out, draw the label, then offer it another component."""
    state = chain.state
    normals, precisions = state.normals(model), state.roots @ state.roots.transpose(0, 2, 1)
    # The metric must follow the current precisions: a frozen one makes acceptance swing.
    typical = np.einsum("k,kab->ab", state.overall_weights(model.market_sizes), precisions)
    typical = compact(typical, chain.information.shape[1])
    # Any metric is exact, so it may be rounded, which halves the memory that each step reads.
    metric_root = cholesky(chain.information, typical, np.float32)
    fits = _glide(model, chain, normals, metric_root)
    if len(state.means) > 1:
        draw_labels(model, state, fits, chain.rng)
        _jump(model, chain, normals, fits, expand(typical), metric_root)


def _glide(model: Model, chain: Chain, normals: Normals | OneNormal, metric_root: Floats) -> Floats:
    """One Hamiltonian transition for every unit. Returns the (k, n) component densities."""
    state = chain.state
    shifts, log_weights = state.shifts(model.covariates), state.unit_log_weights(model)

    def with_prior(coefficients: Floats, log_likelihood: Floats, gradient: Floats) -> Point:
        fits, log_prior, pull = normals.mixture(coefficients - shifts, log_weights)
        byproducts = (log_likelihood, gradient, fits)
        return Point(coefficients, log_likelihood + log_prior, gradient + pull, byproducts)

    def target(coefficients: Floats) -> Point:
        return with_prior(coefficients, *model.likelihood.evaluate(coefficients, state.shared))

    start = with_prior(state.coefficients, chain.log_likelihood, chain.gradient)
    end, accepted = chain.unit_steps.propose(
        start, target, metric_root, chain.rng, chain.adaptation
    )
    chain.move_units(accepted, end.position, *end.byproducts[:2])
    return np.where(accepted, end.byproducts[2], start.byproducts[2])


def _jump(
    model: Model,
    chain: Chain,
    normals: Normals | OneNormal,
    fits: Floats,
    typical: Floats,
    metric_root: Floats,
) -> None:
    """Propose a component from the weights, and carry the unit as far as its data would let it go.

    A trajectory cannot cross the gap between distant components. This translation can, and the
    reverse proposal undoes it exactly.
    """
    state, rng, units = chain.state, chain.rng, np.arange(model.n_units)
    weights = np.exp(state.unit_log_weights(model)) + np.zeros(model.n_units)
    proposed = pick(weights, rng.random(model.n_units))
    pulls = typical @ state.means.T
    change = np.take(pulls, proposed, axis=1) - np.take(pulls, state.labels, axis=1)
    coefficients = state.coefficients + solve(metric_root, solve(metric_root, change, False), True)
    log_likelihood, gradient = model.likelihood.evaluate(coefficients, state.shared)
    residuals = coefficients - state.shifts(model.covariates)
    new_fit = normals.log_densities(residuals)[proposed, units]
    log_ratio = log_likelihood + new_fit - chain.log_likelihood - fits[state.labels, units]
    accepted = -rng.standard_exponential(model.n_units) < log_ratio
    chain.move_units(accepted, coefficients, log_likelihood, gradient)
    state.labels = np.where(accepted, proposed, state.labels)
