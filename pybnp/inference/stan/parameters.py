"""Between a `State` and the parameters of stan/blocks/parameters.stan."""

from collections.abc import Iterator

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.inference.stan.data import Preconditioner, population_parameters
from pybnp.inference.stan.units import Followed
from pybnp.model.assignments import draw_labels
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters
from pybnp.population import membership
from pybnp.population.normal import log_densities


def to_parameters(model: Model, maps: Preconditioner, state: State) -> Parameters:
    """The parameters at a state, in the order of their declaration."""
    unit_raw: Floats = np.zeros((0, model.n_terms))
    population = population_parameters(model, maps.axes, state)
    if len(maps.units.centre):
        draws = {name: x[None] for name, x in population.items()}
        (followed,) = Followed.each(model, maps.axes, draws, maps.units.by_component)
        unit_raw = maps.units.raw(state.coefficients, followed.at(state.labels), maps.axes.whitener)
    return {"unit_raw": unit_raw, **population, **model.likelihood.to_stan(state.parameters)}


def drawn_states(
    model: Model, maps: Preconditioner, draws: Parameters, rng: np.random.Generator
) -> Iterator[State]:
    """The state at each of Stan's draws, completed by a draw of all that Stan summed out."""
    for draw, (state, candidates, log_jacobians) in enumerate(to_states(model, maps, draws)):
        if maps.units.by_component:
            fits, shifts = log_jacobians, state.shifts(model.covariates)
            for k, own in enumerate(candidates):
                fits[k] += model.likelihood.evaluate(own, state.parameters)[0]
                fits[k] += log_densities(own - shifts, state.means[[k]], state.roots[[k]])[0]
            draw_labels(model, state, fits, rng)
            state.coefficients = np.take_along_axis(candidates, state.labels[None, None], 0)[0]
        else:
            values = {name: x[draw] for name, x in draws.items()}
            model.likelihood.draw_summed_out(model, state, values, rng)
        yield state


def to_states(
    model: Model, maps: Preconditioner, draws: Parameters
) -> Iterator[tuple[State, Floats, Floats]]:
    """The state at each draw, on the leading axis. Its labels and types are yet to be drawn.

    With it come the sampled units' (c, p, n) candidate coefficients and their log Jacobians.
    """
    weights, unwhitener = model.population.weights, maps.axes.unwhitener
    by_draw = maps.axes.from_stan(model, draws) | weights.from_stan(draws)
    by_draw["effects"] = draws["white_effects"] @ unwhitener
    if len(tilting := model.segment_covariates):
        effects = [membership.with_offsets(own, tilting) for own in draws["segment_effects"]]
        by_draw["segment_effects"] = np.array(effects)
    own, units = model.likelihood.from_stan(draws), maps.units
    followed = Followed.each(model, maps.axes, draws, units.by_component)
    for draw, raw in enumerate(draws["unit_raw"]):
        candidates, log_jacobians = np.zeros((1, model.n_terms, model.n_units)), np.zeros(0)
        if len(raw):
            every = next(followed)
            each = [every.at(np.array([k])) for k in range(len(every.means))]
            candidates = np.array([units.coefficients(raw, at, unwhitener) for at in each])
            log_jacobians = np.array([units.log_jacobians(at) for at in each])
        observed = model.likelihood.observed
        state = State(
            coefficients=candidates[0] if observed is None else observed,
            labels=np.zeros(model.n_units, dtype=np.int64),
            market_mix=np.arange(len(model.market_sizes)) % weights.n_mixes,
            parameters={name: values[draw].copy() for name, values in own.items()},
            **{name: values[draw].copy() for name, values in by_draw.items()},
        )
        yield state, candidates, log_jacobians
