"""Stan's diagonal metric, worked out from a state and not adapted."""

from typing import Any

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.inference.stan.coordinates import LEARNED, SHAPES, below, means_follow
from pybnp.inference.stan.data import Preconditioner
from pybnp.inference.stan.parameters import to_parameters
from pybnp.model.model import Model, State
from pybnp.population import membership
from pybnp.population.base_measure import GAMMA_SHAPE, wishart_freedom

# Stan flattens these column by column, and the rest row by row.
_MATRICES = ("unit_raw", "white_effects", "segment_effects", "mix_raw")
# Where units are sampled, their many directions set the step size, and the population's few slow
# ones can be made lighter cheaply. Each gets this power of a factor that grows with the units.
_LIGHTENED = {
    **dict.fromkeys(["white_mean", "base_mean_raw", "white_effects", "breaks"], 1.0),
    **dict.fromkeys(["log_stretch", "log_kappa"], 1.0),
    **dict.fromkeys(["root_log_diagonal", "scale_log_diagonal"], 0.75),
    **dict.fromkeys(["root_below", "scale_below"], 0.5),
}


def inverse_metric(model: Model, maps: Preconditioner, state: State) -> Floats:
    """Each parameter's variance given all the others, roughly, in Stan's flat order.

    Components grow and shrink as a chain runs, so no size counts as less than the average.
    """
    base, n, told = model.base.at(state), model.n_units, maps.information
    count, sampled = len(state.means), len(maps.units.centre) > 0
    weights = np.maximum(state.overall_weights(model.market_sizes), 1 / count)
    sizes, spreads = n * weights, count * model.components.has_spread
    # Sampled units follow a component only as far as it moves the average of them all.
    averaged = sampled and not maps.units.by_component
    shares = weights[:spreads, None, None] if averaged else 1.0
    roots = sizes[:spreads, None, None] * (1 - shares * (1 - told.covariance)) + base.nu
    means = sizes[:, None] * (1.0 if averaged and count > 1 else told.mean)
    effects = 2 * ((maps.axes.unwhitener / model.base.effect_sd) ** 2).sum(axis=1)
    variances: dict[str, Any] = {
        "unit_raw": 1.0,
        "white_mean": 1 / (means + base.kappa * bool(spreads)),
        "root_log_diagonal": 0.5 / roots.diagonal(axis1=1, axis2=2),
        "root_below": (1 / roots)[:, *model.components.below],
        **{name: 1 / value for name, value in _base_precisions(model, maps, state).items()},
        "white_effects": 1 / (n * told.mean + effects),
        "segment_effects": 1 / (sizes * (1 - 1 / count) + membership.EFFECT_SD**-2),
        **model.population.weights.stan_variances(state, sizes, model.market_sizes),
        **maps.variances,
    }
    for name, power in _LIGHTENED.items():
        variances[name] = variances[name] * np.clip(np.sqrt(sampled * n / 20), 1, 5) ** power
    return np.concatenate(
        [
            np.broadcast_to(variances[name], value.shape).ravel("F" if name in _MATRICES else "C")
            for name, value in to_parameters(model, maps, state).items()
        ]
    )


def _base_precisions(model: Model, maps: Preconditioner, state: State) -> dict[str, Floats]:
    """Those of the base measure's learned parts."""
    base, count, p, n = model.base, len(state.means), model.n_terms, model.n_units
    precisions: dict[str, Floats] = dict.fromkeys(LEARNED, np.zeros(0))
    axes, told = maps.axes, maps.information
    # The floor under kappa curves this much in log kappa.
    limit = 16 * (1 + base.kappa_penalty(state)) * bool(base.kappa_floor)
    if base.stretches:
        by_term = 2 * n * told.stretch + 2 * count + 4 * limit / p
        precisions["log_stretch"] = base.by_attribute @ by_term + base.stretch_sd**-2
    if means_follow(model):
        precisions["base_mean_raw"] = n * told.mean + ((axes.unwhitener / base.mean_sd) ** 2).sum(1)
    elif base.mean_sd:
        held = base.at(state).kappa * (state.roots**2).sum(axis=(0, 2)) + base.mean_sd**-2
        logs = (state.log_stretch - axes.log_stretch) * (count == 1)
        precisions["base_mean_raw"] = held * np.exp(2 * logs)
    if base.learns_kappa:
        precisions["log_kappa"] = np.array([GAMMA_SHAPE + count * p / 2 + limit])
    if base.shape_strength:
        sizes, freedom = base.same_attribute.sum(axis=0), wishart_freedom(state.strengths[0], p)
        outer = freedom + count + n * told.covariance
        factor = axes.shape_factors(model, state)[1]
        weight = freedom + wishart_freedom(state.strengths[1], sizes)
        by_row = weight * np.linalg.inv(factor @ factor.T).diagonal()
        values = [2 * outer.diagonal(), outer[below(model, False)]]
        values += [weight + by_row * factor.diagonal() ** 2, by_row[below(model, True)[0]]]
        values.append(GAMMA_SHAPE + np.array([p * (p + 1), (sizes + 1).sum()]) / 4)
        precisions.update(zip(SHAPES, values, strict=True))
    return precisions
