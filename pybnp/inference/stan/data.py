"""A model as the Stan programs' data, and the changes of variables that precondition it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.inference.stan.coordinates import Coordinates, coefficient_role, means_follow
from pybnp.inference.stan.units import Followed, UnitMap
from pybnp.model.model import Draws, Model, State
from pybnp.model.parameters import Parameters
from pybnp.population import membership

_FITTED_DRAWS, _SCORED_DRAWS = 512, 16
# A log stretch whose variance is well under this makes no funnel.
_STEADY_STRETCH = 0.02
# A unit whose component's mean has this variance, in that of its own posterior, faces a gap of nine
# SDs or more. Narrower gaps are crossed often enough not to repay a likelihood for each component.
_FAR_APART = 20.0
# A log stretch with this SD visits spreads of all but zero, beside which any gap is wide.
_NEAR_ZERO = 0.75
# With this SD it makes a deep funnel, which is shallower on axes that do not mix the terms.
_OFTEN_ZERO = 1.5


@dataclass(frozen=True)
class Information:
    """What an average unit tells of the population, with all else held still.

    It is 1 for each parameter where units are seen sharply and stay where they are.
    """

    mean: Floats  # (p,) whitened
    covariance: Floats  # (p, p) whitened
    stretch: Floats  # (p,) each term's part of its attribute's


@dataclass(frozen=True)
class Preconditioner:
    """Maps under which the posterior is roughly a standard normal. Any choice is exact."""

    axes: Coordinates
    units: UnitMap
    information: Information
    variances: dict[str, Floats]  # of the likelihood's own parameters

    @classmethod
    def from_pilot(
        cls, model: Model, pilot: Draws, information: Floats, may_vanish: bool = False
    ) -> "Preconditioner":
        """Estimate the maps from Gibbs draws and the units' (p, p, n) information.

        With `may_vanish`, they allow for spreads near zero that the draws do not show.
        """
        p, arrays, by_unit = model.n_terms, pilot.arrays, information.transpose(2, 0, 1)
        variances = model.likelihood.stan_variances(pilot.parameters)
        weights = np.array([state.overall_weights(model.market_sizes) for state in pilot])
        means = np.einsum("dk,dka->da", np.exp(arrays["log_top_weights"]), arrays["means"])
        origin = means.mean(axis=0) if model.base.mean_sd else model.base.mean
        logs, seen = arrays["log_stretch"].mean(axis=0), np.ones(p)
        if model.components.has_spread:
            # The draws of a small spread would otherwise dominate the mean precision.
            roots = arrays["roots"] * np.exp(arrays["log_stretch"] - logs)[:, None, :, None]
            typical = np.einsum("dk,dkac,dkbc->ab", weights, roots, roots, optimize=True) / len(
                pilot
            )
        else:
            # Here it is the data that hold a component's mean, one unit's worth at a time.
            prior = model.base.kappa * model.base.precision / np.exp(logs[:, None] + logs)
            typical = (information.sum(axis=2) + prior) / model.n_units
        whitener = np.linalg.cholesky(typical)
        if model.components.has_spread and model.likelihood.observed is None:
            blur = whitener.T @ np.linalg.inv(by_unit + typical).mean(axis=0) @ whitener
            # A component sees its members through their data, and so less sharply.
            seen = (1 - blur.diagonal()).clip(0.05)
            if coefficient_role(model) == "sampled" and not model.components.diagonal:
                if may_vanish or _has_funnel(model, arrays["log_stretch"]):
                    whitener = np.diag(np.linalg.inv(typical).diagonal() ** -0.5)
                else:
                    # On these axes a typical unit's coefficients are independent, vaguest first.
                    whitener = whitener @ np.linalg.eigh(blur)[1][:, ::-1]
        axes = Coordinates(whitener, origin, logs, _mean_power(model, pilot, weights, means))
        if coefficient_role(model) == "sampled":
            return cls(axes, *_fitted_units(model, axes, pilot, by_unit, means), variances)
        stretch = seen**2 * model.components.has_spread
        return cls(
            axes, UnitMap.empty(p), Information(seen, np.outer(seen, seen), stretch), variances
        )


def population_parameters(model: Model, axes: Coordinates, state: State) -> Parameters:
    """Those of stan/blocks/parameters.stan but the units', in the order of their declaration."""
    return {
        **axes.to_stan(model, state),
        "white_effects": state.effects @ axes.whitener,
        "segment_effects": state.segment_effects[:-1].reshape(-1, len(state.means)),
        **model.population.weights.to_stan(state),
    }


def _mean_power(model: Model, pilot: Draws, weights: Floats, means: Floats) -> Floats:
    """The slope of the log SD between components on the log stretch, for each term."""
    if not means_follow(model):
        return np.zeros(model.n_terms)
    between = np.einsum("dk,dka->da", weights, (pilot.arrays["means"] - means[:, None]) ** 2)
    logs = pilot.arrays["log_stretch"] - pilot.arrays["log_stretch"].mean(axis=0)
    covariance = (logs * 0.5 * np.log(between + 1e-300)).mean(axis=0)
    return (covariance / (logs.var(axis=0) + _STEADY_STRETCH)).clip(0, 1)


def _has_funnel(model: Model, log_stretch: Floats) -> bool:
    return model.population.n_components == 1 and bool(log_stretch.std(axis=0).max() > _OFTEN_ZERO)


def _must_cross(model: Model, torn: Floats, curvature: Floats, log_stretch: Floats) -> bool:
    """Whether units are torn between components too far apart for them to cross in good time."""
    distances = (torn * curvature.diagonal(axis1=1, axis2=2)).max(axis=1)
    far = np.quantile(distances, 0.99) > _FAR_APART or log_stretch.std(axis=0).max() > _NEAR_ZERO
    return model.population.n_components > 1 and bool(far)


def _fitted_units(
    model: Model, axes: Coordinates, pilot: Draws, information: Floats, means: Floats
) -> tuple[UnitMap, Information]:
    taken = list(range(0, len(pilot), -(-len(pilot) // _FITTED_DRAWS)))
    states, arrays, unwhitener = [pilot[draw] for draw in taken], pilot.arrays, axes.unwhitener
    rows = [population_parameters(model, axes, state) for state in states]
    draws = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    own = np.array([arrays["means"][draw, arrays["labels"][draw]] - means[draw] for draw in taken])
    curvature = unwhitener @ information @ unwhitener.T + np.eye(model.n_terms)
    torn, centre = (own @ axes.whitener).var(axis=0), (1 - axes.mean_power) * own.mean(axis=0)
    if apart := _must_cross(model, torn, curvature, arrays["log_stretch"]):
        torn, centre = 0 * torn, 0 * centre
    every = zip(Followed.each(model, axes, draws, apart), states, strict=True)
    followed = [at.at(state.labels) for at, state in every]
    fitted = (curvature, torn, axes.whitener, arrays["coefficients"][taken], followed)
    units = replace(UnitMap.from_pilot(axes.origin + centre, *fitted), by_component=apart)
    squares, by_attribute = [], model.base.same_attribute
    for draw in np.linspace(0, len(taken) - 1, _SCORED_DRAWS).astype(int):
        mean, factor, stretch = units.scores(model, states[draw], followed[draw], axes.whitener)
        factor = (factor**2).mean(axis=0)
        stretch = ((stretch @ by_attribute) ** 2).mean(axis=0) / (2 * by_attribute.sum(axis=0))
        covariance = (factor + factor.T) / (1 + 3 * np.eye(model.n_terms))
        squares.append(((mean**2).mean(axis=0), covariance, stretch))
    return units, Information(*(np.median(part, axis=0) for part in zip(*squares, strict=True)))


def stan_data(model: Model, maps: Preconditioner) -> dict[str, Any]:
    """Everything that the program's data block declares."""
    pooled, axes, tilting = model.population.pooled, maps.axes, model.segment_covariates
    return {
        "n_units": model.n_units,
        "n_terms": model.n_terms,
        "coefficient_role": ["sampled", "observed", "summed out"].index(coefficient_role(model)),
        "n_markets": len(model.market_sizes),
        "market": model.market + 1,
        "n_covariates": len(model.covariates),
        "covariates": model.covariates,
        "n_segment_covariates": [len(tilting)] * (model.population.n_components > 1),
        "segment_covariates": tilting,
        "segment_effect_sd": [membership.EFFECT_SD] * bool(len(tilting)),
        **model.population.weights.stan_data(),
        **model.components.stan_data(axes.origin, axes.log_stretch, pooled),
        "whitener": axes.whitener,
        "mean_power": [] if pooled else axes.mean_power,
        "units_by_component": [int(maps.units.by_component)] * (model.population.n_components > 1),
        "unit_centre": maps.units.centre,
        "unit_lead": maps.units.offset,
        "unit_give": maps.units.shrinkage,
        "unit_root": maps.units.root,
        **model.likelihood.stan_data(),
    }
