"""Moves of the units' coefficients and labels, and of what must move with them in a mixture."""

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import compact
from pybnp.inference.gibbs.chain import Chain
from pybnp.inference.gibbs.jumps import Jumps
from pybnp.inference.gibbs.means import move_means
from pybnp.model.assignments import component_fits, draw_labels, prior_labels
from pybnp.model.model import Model

_MARKET_JUMP_SHARE = 0.25
_MOST_TURNS = 3
_UNITS_PER_TURN = 1000


def update_units(model: Model, chain: Chain) -> None:
    """Draw each unit's label, move it within that component, then offer it another."""
    precisions, root = _relabel(model, chain)
    _jump(model, chain, precisions, root, _hamiltonian_step(model, chain, root))


def update_mixture(model: Model, chain: Chain) -> None:
    """Move the units, their labels, the components' means and the weights.

    The last three diffuse together, and the more slowly the more units there are and the less
    their data say. So they may take several turns. Units say little if they often accept a redraw.
    """
    state, most = chain.state, min(1 + model.n_units // _UNITS_PER_TURN, _MOST_TURNS)
    # A diagonal mixture's slowest quantities are its spreads, which further turns do not help.
    most = 1 if model.components.diagonal else most
    redraws = min(round(10 * chain.redraw_rate), most)
    for turn in range(max(redraws, 1)):
        precisions, root = _relabel(model, chain)
        log_prior = move_means(model, chain, precisions, root)
        log_prior = log_prior if turn else _hamiltonian_step(model, chain, root)
        _jump(model, chain, precisions, root, log_prior)
        if redraws or chain.adaptation:
            _redraw(model, chain)
        model.draw_weights(state, chain.rng)


def _relabel(model: Model, chain: Chain) -> tuple[Floats, Floats]:
    """Draw the labels. Returns the components' `compact` precisions and the units' roots."""
    state = chain.state
    if len(state.means) > 1:
        draw_labels(model, state, component_fits(model, state), chain.rng)
    precisions = compact(state.precisions.T, chain.information.shape[1])
    # The metric must follow the current precisions: a frozen one makes acceptance swing.
    return precisions, chain.posterior_root(precisions, state.labels)


def _jump(model: Model, chain: Chain, precisions: Floats, root: Floats, log_prior: Floats) -> None:
    if len(chain.state.means) > 1:
        jumps = Jumps(model, chain, precisions, root, log_prior)
        if model.population.weights.by_type and chain.rng.random() < _MARKET_JUMP_SHARE:
            jumps.move_markets()
        else:
            jumps.move_units()


def _redraw(model: Model, chain: Chain) -> None:
    """An independence Metropolis step for each unit, which the population proposes.

    A few choices make a likelihood that is far from quadratic, which misleads the other moves. But
    they also rule out so little that this one is often accepted.
    """
    state, rng, n = chain.state, chain.rng, model.n_units
    labels = prior_labels(model, state, rng)
    coefficients = model.components.simulate(state, labels, rng.standard_normal((model.n_terms, n)))
    coefficients += state.shifts(model.covariates)
    fit, gradient = model.likelihood.evaluate(coefficients, state.parameters)
    accepted = -rng.standard_exponential(n) < fit - chain.log_likelihood
    chain.move_units(accepted, coefficients, fit, gradient)
    state.labels = np.where(accepted, labels, state.labels)
    if chain.adaptation:
        chain.redraw_rate += chain.adaptation * (accepted.mean() - chain.redraw_rate)


def _hamiltonian_step(model: Model, chain: Chain, metric_root: Floats) -> Floats:
    """One Hamiltonian transition for every unit. Returns its log density in its component."""
    state, shifts = chain.state, chain.state.shifts(model.covariates)
    normals = model.components.own_normals(state, state.labels)

    def with_prior(coefficients: Floats, log_likelihood: Floats, gradient: Floats) -> Point:
        log_prior, pull = normals.at(coefficients - shifts)
        byproducts = (log_likelihood, gradient, log_prior)
        return Point(coefficients, log_likelihood + log_prior, gradient + pull, byproducts)

    def target(coefficients: Floats) -> Point:
        return with_prior(coefficients, *model.likelihood.evaluate(coefficients, state.parameters))

    start = with_prior(state.coefficients, chain.log_likelihood, chain.gradient)
    end, accepted = chain.unit_steps.propose(
        start, target, metric_root, chain.rng, chain.adaptation
    )
    chain.move_units(accepted, end.position, *end.byproducts[:2])
    return np.where(accepted, end.byproducts[2], start.byproducts[2])
