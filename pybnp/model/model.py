"""A posterior, fully specified, and points in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.model.likelihood import Likelihood
from pybnp.model.parameters import Parameters
from pybnp.population.base_measure import BaseMeasure
from pybnp.population.components import Components
from pybnp.population.population import Population, PopulationState

PARAMETER = "parameters."
"""Among a draw's arrays, the names of the likelihood's parameters start with this."""


@dataclass(frozen=True)
class Model:
    """A likelihood crossed with a population, on standardised data.

    `market` (n,) holds each unit's market, `covariates` (q, n) the covariates that shift its
    coefficients, and `segment_covariates` (r, n) those that tilt its weights.
    """

    likelihood: Likelihood
    population: Population
    market: Ints
    covariates: Floats
    segment_covariates: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @property
    def components(self) -> Components:
        return self.population.components

    @property
    def base(self) -> BaseMeasure:
        return self.population.components.base

    @property
    def stan_integrates(self) -> bool:
        """Whether Stan integrates the units' coefficients out."""
        # Where a learned spread nears zero, a regression's components mix only beside their units.
        funnel = self.population.n_components > 1 and self.base.stretches
        return self.likelihood.stan_integrates and not (self.likelihood.quadratic and funnel)

    @property
    def n_terms(self) -> int:
        return len(self.base.mean)

    @property
    def n_units(self) -> int:
        return len(self.market)

    @cached_property
    def market_sizes(self) -> Ints:
        return np.bincount(self.market)

    @cached_property
    def _segment_axes(self) -> tuple[Floats, Floats]:
        return np.linalg.eigh(self.segment_covariates @ self.segment_covariates.T / self.n_units)

    def draw_weights(self, state: "State", rng: np.random.Generator) -> None:
        """Draw all weights, given the labels."""
        self.population.draw_weights(
            state, self.market, self.segment_covariates, self._segment_axes, rng
        )


@dataclass(kw_only=True)
class State(PopulationState):
    """Every parameter of a model, with p terms, n units and q covariates.

    Samplers replace these arrays and never write into them, so a shallow copy is a snapshot.
    """

    coefficients: Floats  # (p, n)
    effects: Floats  # (q, p) of the unit covariates
    parameters: Parameters  # the likelihood's own

    def arrays(self) -> dict[str, Any]:
        """Every array by name, as `Draws` has them."""
        own = {PARAMETER + name: values for name, values in self.parameters.items()}
        return {name: x for name, x in vars(self).items() if name != "parameters"} | own

    def shifts(self, covariates: Floats) -> Floats | float:
        """What (q, n) covariates add to each unit's mean, (p, n)."""
        return self.effects.T @ covariates if len(covariates) else 0.0

    def residuals(self, model: Model) -> Floats:
        """The coefficients less the covariates' part, (p, n): what the mixture describes."""
        return self.coefficients - self.shifts(model.covariates)

    def unit_log_weights(self, model: Model) -> Floats:
        """Each unit's log prior weights, (k, n), or (k, 1) where all units share them."""
        return self.log_weights_in(model.market, model.segment_covariates)


@dataclass(frozen=True)
class Draws:
    """States from the posterior, chain after chain: `State`'s arrays with a leading draw axis."""

    arrays: dict[str, Any]

    @cached_property
    def parameters(self) -> Parameters:
        """The likelihood's own, each as (draw, size)."""
        own = [name for name in self.arrays if name.startswith(PARAMETER)]
        return {name.removeprefix(PARAMETER): self.arrays[name] for name in own}

    def without(self, parameters: tuple[str, ...]) -> "Draws":
        """Less some of the likelihood's parameters."""
        dropped = [PARAMETER + name for name in parameters]
        return Draws({name: x for name, x in self.arrays.items() if name not in dropped})

    def __len__(self) -> int:
        return len(self.arrays["means"])

    def __getitem__(self, draw: int) -> State:
        fields = {key: x[draw] for key, x in self.arrays.items() if not key.startswith(PARAMETER)}
        state = State(**fields, parameters={name: x[draw] for name, x in self.parameters.items()})
        state.coefficients = state.coefficients.astype(np.float64)
        state.labels = state.labels.astype(np.int64)
        return state

    def __iter__(self) -> Iterator[State]:
        return (self[draw] for draw in range(len(self)))
