"""Updates of the unit covariates' effects: centred and non-centred in turn (Yu and Meng, 2011)."""

import numpy as np
from scipy import linalg

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import expand, products_by_group
from pybnp.inference.gibbs.chain import Chain
from pybnp.model.model import Model, State


def update_effects(model: Model, chain: Chain) -> None:
    """Draw the effects given the units' coefficients, then move the two together."""
    precisions = _effect_precisions(model, chain.state, chain.rng)
    if model.components.has_spread:
        _draw_effects(model, chain.state, precisions, chain.rng)
    if model.likelihood.observed is None:
        _move_effects(model, chain, precisions)


def _effect_precisions(model: Model, state: State, rng: np.random.Generator) -> Floats:
    """The prior precisions of the (q, p) effects, flattened.

    A Cauchy prior is a normal one whose precision has a gamma prior, so that is drawn. An
    attribute's terms share it.
    """
    precisions = np.broadcast_to(np.power(model.base.effect_sd, -2.0), state.effects.shape)
    if model.base.cauchy_effects:
        squares = (precisions * state.effects**2) @ model.base.by_attribute.T
        factors = rng.gamma((1 + model.base.by_attribute.sum(axis=1)) / 2, 2 / (1 + squares))
        precisions = precisions * factors[:, model.base.attribute]
    return precisions.ravel()


def _draw_effects(model: Model, state: State, restraint: Floats, rng: np.random.Generator) -> None:
    """Draw the covariates' effects: a multivariate regression with a precision per component."""
    covariates, count, precisions = model.covariates, len(state.means), state.precisions
    deviations = state.coefficients - np.take(state.means.T, state.labels, axis=1)
    squares = products_by_group(covariates, covariates, state.labels, count)
    crosses = products_by_group(covariates, deviations, state.labels, count)
    size = state.effects.size
    precision = np.tensordot(squares, precisions, (0, 0)).transpose(0, 2, 1, 3).reshape(size, size)
    root = np.linalg.cholesky(precision + np.diag(restraint))
    pull = (crosses @ precisions).sum(axis=0).ravel() + root @ rng.standard_normal(size)
    effects = linalg.cho_solve((root, True), pull, check_finite=False)
    state.effects = effects.reshape(state.effects.shape)


def _move_effects(model: Model, chain: Chain, precisions: Floats) -> None:
    """Move the covariates' effects, and every unit's coefficients with them."""
    state, covariates = chain.state, model.covariates
    residuals = state.residuals(model)

    def with_prior(effects: Floats, coefficients: Floats, fit: Floats, gradient: Floats) -> Point:
        restraint = precisions[:, None] * effects
        log_density = fit.sum(keepdims=True) - 0.5 * np.sum(restraint * effects)
        pull = (covariates @ gradient.T).reshape(-1, 1) - restraint
        return Point(effects, log_density, pull, (coefficients, fit, gradient))

    def target(effects: Floats) -> Point:
        coefficients = residuals + effects.reshape(state.effects.shape).T @ covariates
        fit = model.likelihood.evaluate(coefficients, state.parameters)
        return with_prior(effects, coefficients, *fit)

    effects = state.effects.reshape(-1, 1)
    start = with_prior(effects, state.coefficients, chain.log_likelihood, chain.gradient)
    metric = np.tensordot(covariates[:, None] * covariates, chain.information, (2, 2))
    metric = expand(metric.transpose(2, 3, 0, 1)).transpose(2, 0, 3, 1).reshape(len(effects), -1)
    root = np.linalg.cholesky(metric + np.diag(precisions))[:, :, None]
    end, accepted = chain.effect_steps.propose(start, target, root, chain.rng, chain.adaptation)
    if accepted[0]:
        state.effects = end.position.reshape(state.effects.shape)
        state.coefficients, chain.log_likelihood, chain.gradient = end.byproducts
