"""One pass over all parameters, as a list of moves, and the warm-up that tunes them."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pybnp.inference.gibbs import joint
from pybnp.inference.gibbs.chain import Chain, curvature
from pybnp.inference.gibbs.common import move_common
from pybnp.inference.gibbs.effects import update_effects
from pybnp.inference.gibbs.noncentred import move_components
from pybnp.inference.gibbs.population import move_population
from pybnp.inference.gibbs.small_spreads import move_small_spreads
from pybnp.inference.gibbs.stretch import carry_stretch
from pybnp.inference.gibbs.units import update_mixture, update_units
from pybnp.model.assignments import component_fits, draw_integrated, draw_labels
from pybnp.model.model import Model

Move = Callable[[Model, Chain], None]
"""Leaves the posterior invariant, and the chain's likelihood up to date."""

_INFORMATION_UPDATES = 12


class Sweep:
    """The moves that suit a model. Calling it updates every parameter of a chain once."""

    def __init__(self, model: Model, settled: bool = True) -> None:
        """A chain that is not yet `settled` near the posterior takes only short trajectories."""
        self._model, likelihood = model, model.likelihood
        self.moves: list[Move] = [partial(_of_state, move) for move in likelihood.gibbs_moves()]
        if likelihood.observed is not None:
            self.moves += _for_points(model)
        elif not model.components.has_spread:
            self.moves += [*_for_points(model), move_components]
        elif settled and joint.suits(model):
            self.moves += [update_units] * (not likelihood.quadratic) + [joint.move_jointly]
            self.moves += [update_effects] * bool(len(model.covariates))
        else:
            self.moves += _for_normals(model)
        self.moves += [_draw_parameters] * bool(likelihood.first_parameters())
        self.moves += [move_common] * (likelihood.scale.common is not None)

    # A proposal far in the tails may overflow. Its NaN is rejected like any other bad proposal.
    @np.errstate(all="ignore")
    def __call__(self, chain: Chain) -> None:
        for move in self.moves:
            move(self._model, chain)


def _for_points(model: Model) -> list[Move]:
    """The blocked Gibbs sampler (Ishwaran and James, 2001)."""
    return [_draw_labels] * (model.population.n_components > 1) + _conjugate(model)


def _for_normals(model: Model) -> list[Move]:
    """Units move within the population, and then the population moves with its units."""
    base, several = model.base, model.population.n_components > 1
    alone = _draw_integrated if model.likelihood.quadratic else update_units
    moves: list[Move] = [update_mixture if several else alone]
    if not base.stretches:
        return [*moves, *_conjugate(model), move_components]
    moves += [_sometimes(0.5, move_population)] * bool(base.mean_sd)
    moves += [_sometimes(0.7, carry_stretch)]
    moves += [move_small_spreads] * bool(base.mean_sd and several)
    # A mixture's means have a move of their own, which leaves this one only the correlations.
    last = _sometimes(0.3, move_components, tuned=True) if several else move_components
    return [*moves, *_conjugate(model), last]


def _conjugate(model: Model) -> list[Move]:
    return [_draw_components, update_effects] if len(model.covariates) else [_draw_components]


def _sometimes(share: float, move: Move, tuned: bool = False) -> Move:
    """A costly move, in a share of the sweeps. If it is `tuned`, all of warm-up's take it."""

    def at_random(model: Model, chain: Chain) -> None:
        if (tuned and chain.adaptation) or chain.rng.random() < share:
            move(model, chain)

    return at_random


def _of_state(move: Callable[..., None], model: Model, chain: Chain) -> None:
    move(model, chain.state, chain.rng)


def _draw_integrated(model: Model, chain: Chain) -> None:
    draw_integrated(model, chain.state, chain.rng)
    chain.refresh(model)


def _draw_labels(model: Model, chain: Chain) -> None:
    draw_labels(model, chain.state, component_fits(model, chain.state), chain.rng)
    chain.refresh(model)
    model.draw_weights(chain.state, chain.rng)


def _draw_components(model: Model, chain: Chain) -> None:
    model.components.draw(chain.state, chain.state.residuals(model), chain.state.labels, chain.rng)


def _draw_parameters(model: Model, chain: Chain) -> None:
    state = chain.state
    state.parameters = model.likelihood.draw_parameters(
        state.coefficients, state.parameters, chain.rng
    )
    chain.refresh(model)


def tuning(model: Model, chain: Chain, n_sweeps: int) -> Iterator[int]:
    """Count `n_sweeps` warm-up sweeps, for the caller to take, and tune the chain between them."""
    every = max(n_sweeps // _INFORMATION_UPDATES, 1)
    for done in range(n_sweeps):
        chain.adaptation = 1 / (2 + done) ** 0.6
        model.likelihood.anneal(chain.state, done / n_sweeps)
        yield done
        # Later values count for more, so that the start is forgotten.
        chain.centre = chain.centre + 3 / (done + 3) * (chain.state.coefficients - chain.centre)
        chain.slope = chain.slope + 3 / (done + 3) * (chain.gradient - chain.slope)
        if done % every == every - 1 and model.likelihood.observed is None:
            latest = curvature(model.likelihood, chain.state.coefficients, chain.state.parameters)
            weight = 2 / (done // every + 3)
            chain.information = (1 - weight) * chain.information + weight * latest
    chain.adaptation = 0.0
