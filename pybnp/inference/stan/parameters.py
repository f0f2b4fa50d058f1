"""Between a `State` and the parameters of stan/blocks/parameters.stan."""

from collections.abc import Iterator

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.inference.stan.data import Preconditioner, population_parameters
from pybnp.inference.stan.units import Followed
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters
from pybnp.population import membership


def to_parameters(model: Model, maps: Preconditioner, state: State) -> Parameters:
    """The parameters at a state, in the order of their declaration."""
    unit_raw: Floats = np.zeros((0, model.n_terms))
    population = population_parameters(model, maps.axes, state)
    if len(maps.units.centre):
        (at,) = Followed.each(model, maps.axes, {name: x[None] for name, x in population.items()})
        unit_raw = maps.units.raw(state.coefficients, at, maps.axes.whitener)
    return {"unit_raw": unit_raw, **population, **model.likelihood.to_stan(state.parameters)}


def to_states(model: Model, maps: Preconditioner, draws: Parameters) -> Iterator[State]:
    """The state at each draw, on the leading axis. Its labels and types are yet to be drawn."""
    weights, unwhitener = model.population.weights, maps.axes.unwhitener
    by_draw = maps.axes.from_stan(model, draws) | weights.from_stan(draws)
    by_draw["effects"] = draws["white_effects"] @ unwhitener
    if len(tilting := model.segment_covariates):
        effects = [membership.with_offsets(own, tilting) for own in draws["segment_effects"]]
        by_draw["segment_effects"] = np.array(effects)
    own, followed = model.likelihood.from_stan(draws), Followed.each(model, maps.axes, draws)
    coefficients, shape = model.likelihood.observed, (model.n_terms, model.n_units)
    for draw, raw in enumerate(draws["unit_raw"]):
        if len(raw):
            coefficients = maps.units.coefficients(raw, next(followed), unwhitener)
        yield State(
            coefficients=np.zeros(shape) if coefficients is None else coefficients,
            labels=np.zeros(model.n_units, dtype=np.int64),
            market_mix=np.arange(len(model.market_sizes)) % weights.n_mixes,
            parameters={name: values[draw].copy() for name, values in own.items()},
            **{name: values[draw].copy() for name, values in by_draw.items()},
        )
