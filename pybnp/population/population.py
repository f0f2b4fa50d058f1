"""A population: weights crossed with components."""

from dataclasses import dataclass

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import pick
from pybnp.population import membership
from pybnp.population.base_measure import ComponentState
from pybnp.population.components import Components
from pybnp.population.weights import Weights, WeightState


@dataclass(kw_only=True)
class PopulationState(WeightState, ComponentState):
    """The weights, the components, and the component that each of n units belongs to."""

    labels: Ints


@dataclass(frozen=True)
class Population:
    """How coefficients vary between units, on standardised data."""

    weights: Weights
    components: Components

    @property
    def n_components(self) -> int:
        return self.weights.n_components

    @property
    def pooled(self) -> bool:
        """Whether all units are alike, covariates aside."""
        return self.n_components == 1 and not self.components.has_spread

    def draw_weights(
        self,
        state: PopulationState,
        market: Ints,
        covariates: Floats,
        axes: membership.Axes,
        rng: np.random.Generator,
    ) -> None:
        """Draw all weights given the units' labels, markets and (r, n) segment covariates.

        The components may change places.
        """
        k, n_markets = self.n_components, len(state.market_mix)
        counts = np.bincount(market * k + state.labels, minlength=n_markets * k).reshape(-1, k)
        if len(covariates):
            membership.draw_effects(state, covariates, axes, market, state.labels, rng)
            counts += membership.latent_counts(state, covariates, market, rng)
        state.concentrations = state.concentrations.copy()
        order = self.weights.draw(state, counts, rng)
        state.means, state.roots = state.means[order], state.roots[order]
        state.labels = np.argsort(order)[state.labels]
        if len(covariates):
            state.segment_effects = state.segment_effects[:, order]

    def simulate(
        self, state: PopulationState, weights: Floats, uniforms: Floats, normals: Floats
    ) -> Floats:
        """New units' (p, n) residuals, from their (k, n) weights and (n,) and (p, n) noise."""
        return self.components.simulate(state, pick(weights, uniforms), normals)
