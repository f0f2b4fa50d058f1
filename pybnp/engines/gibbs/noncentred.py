"""Moves of the population that carry the units along, judged by the likelihood.

Where units have little data, the conjugate draws creep: the population cannot leave the units,
nor they the population. These moves hold each unit's standardised residual fixed instead. They are
also the only way to move a component that has no covariance.
"""

from functools import cache

import numpy as np

from pybnp.arrays import Bools, Floats
from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.hamiltonian import Point
from pybnp.model.heterogeneity import Covariance
from pybnp.model.model import Model
from pybnp.model.prior import EFFECT_SD
from pybnp.numerics import apply_by_group, cholesky, invert_lower, products_by_group, sum_by_group


def move_components(model: Model, chain: Chain) -> None:
    """Move each component's map [mu, U], where coefficients = mu + U e and Sigma = U U'."""
    state, p, count = chain.state, model.n_terms, len(chain.state.means)
    labels, shifts = state.labels, state.shifts(model.covariates)
    maps, features = state.means[:, :, None], np.ones((1, model.n_units))
    if model.mixture.covariance != "none":
        maps = np.concatenate([maps, invert_lower(state.roots).transpose(0, 2, 1)], axis=2)
        deviations = state.residuals(model) - np.take(state.means.T, labels, axis=1)
        whiteners = state.roots.transpose(0, 2, 1).copy()
        features = np.vstack([features, apply_by_group(whiteners, deviations, labels)])
    free = _free_entries(p, count, model.mixture.covariance)

    def with_prior(maps: Floats, coefficients: Floats, fit: Floats, gradient: Floats) -> Point:
        log_prior, pull = _map_prior(model, maps)
        pull += products_by_group(gradient, features, labels, count)
        log_density = log_prior + np.bincount(labels, fit, count)
        byproducts = (coefficients, fit, gradient)
        return Point(_side_by_side(maps), log_density, free * _side_by_side(pull), byproducts)

    def target(position: Floats) -> Point:
        maps = _stacked(position, count)
        coefficients = apply_by_group(maps, features, labels) + shifts
        return with_prior(
            maps, coefficients, *model.likelihood.evaluate(coefficients, state.shared)
        )

    start = with_prior(maps, state.coefficients, chain.log_likelihood, chain.gradient)
    end, accepted = chain.component_steps.propose(
        start, target, _metric_root(model, chain, free), chain.rng, chain.adaptation, free
    )
    chain.move_units(accepted[labels], *end.byproducts)
    maps = np.where(accepted[:, None, None], _stacked(end.position, count), maps)
    state.means = maps[:, :, 0].copy()
    if model.mixture.covariance != "none":
        state.roots = invert_lower(maps[:, :, 1:].transpose(0, 2, 1).copy())


def move_effects(model: Model, chain: Chain) -> None:
    """Move the covariates' effects, and every unit's coefficients with them."""
    state, covariates = chain.state, model.covariates
    residuals = state.residuals(model)

    def with_prior(effects: Floats, coefficients: Floats, fit: Floats, gradient: Floats) -> Point:
        log_density = fit.sum(keepdims=True) - 0.5 * np.sum(effects**2) / EFFECT_SD**2
        pull = (covariates @ gradient.T).reshape(-1, 1) - effects / EFFECT_SD**2
        return Point(effects, log_density, pull, (coefficients, fit, gradient))

    def target(effects: Floats) -> Point:
        coefficients = residuals + effects.reshape(state.effects.shape).T @ covariates
        fit = model.likelihood.evaluate(coefficients, state.shared)
        return with_prior(effects, coefficients, *fit)

    effects = state.effects.reshape(-1, 1)
    start = with_prior(effects, state.coefficients, chain.log_likelihood, chain.gradient)
    metric = np.tensordot(covariates[:, None] * covariates, chain.information, (2, 2))
    metric = metric.transpose(0, 2, 1, 3).reshape(len(effects), -1)
    root = np.linalg.cholesky(metric + np.eye(len(effects)) / EFFECT_SD**2)[:, :, None]
    end, accepted = chain.effect_steps.propose(start, target, root, chain.rng, chain.adaptation)
    if accepted[0]:
        state.effects = end.position.reshape(state.effects.shape)
        state.coefficients, chain.log_likelihood, chain.gradient = end.byproducts


def _map_prior(model: Model, maps: Floats) -> tuple[Floats, Floats]:
    """The base measure as a density of (k, p, 1 + p) or (k, p, 1) maps, with its gradient."""
    base, p = model.base, model.n_terms
    offsets = maps[:, :, :1] - base.mean[:, None]
    if model.mixture.covariance == "none":
        pull = -base.kappa * model.prior_precision @ offsets
        return 0.5 * (pull * offsets).sum(axis=(1, 2)), pull
    roots = invert_lower(maps[:, :, 1:].transpose(0, 2, 1).copy())
    precisions = roots @ roots.transpose(0, 2, 1)
    scatter = base.scale + base.kappa * offsets * offsets.transpose(0, 2, 1)
    # The inverse Wishart's determinant, the mean's, and the Jacobian from Sigma to U.
    powers = base.nu + 2 + (1 - p if model.mixture.covariance == "diagonal" else np.arange(p)[::-1])
    diagonals = roots.diagonal(axis1=1, axis2=2)
    log_density = (powers * np.log(diagonals)).sum(axis=1)
    log_density -= 0.5 * np.einsum("kab,kab->k", precisions, scatter)
    factor_pull = precisions @ scatter @ roots
    factor_pull.reshape(len(maps), -1)[:, :: p + 1] -= powers * diagonals
    return log_density, np.concatenate([-base.kappa * precisions @ offsets, factor_pull], axis=2)


def _metric_root(model: Model, chain: Chain, free: Bools) -> Floats:
    """For each column of each map: its members' information, plus the prior's, on free entries."""
    p, count = model.n_terms, len(chain.state.means)
    members = sum_by_group(chain.information.reshape(p * p, -1), chain.state.labels, count)
    strength = np.full((free.shape[1] // count, 1), 2.0 * model.base.nu)
    strength[0] = model.base.kappa
    metric = members.reshape(p, p, 1, count) + model.prior_precision[:, :, None, None] * strength
    coupled = (free[:, None] & free) | np.eye(p, dtype=bool)[:, :, None]
    return cholesky(metric.reshape(p, p, -1) * coupled)


@cache
def _free_entries(p: int, count: int, covariance: Covariance) -> Bools:
    factor = {"full": np.triu(np.ones((p, p))), "diagonal": np.eye(p), "none": np.empty((p, 0))}
    return np.repeat(np.hstack([np.ones((p, 1)), factor[covariance]]) > 0, count, axis=1)


def _side_by_side(maps: Floats) -> Floats:
    return np.ascontiguousarray(maps.transpose(1, 2, 0)).reshape(maps.shape[1], -1)


def _stacked(position: Floats, count: int) -> Floats:
    return position.reshape(len(position), -1, count).transpose(2, 0, 1).copy()
