"""A likelihood of one coefficient, tabulated so that Stan can sum the coefficient out."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.numerics import kernel, normalize
from pybnp.model.assignments import draw_labels
from pybnp.model.likelihood import Likelihood
from pybnp.model.model import Draws, Model, State
from pybnp.model.parameters import Parameters
from pybnp.population.normal import log_densities

# Far below a unit's best node, and far enough above the subnormal numbers, which are slow.
_LOG_FLOOR = -300.0
_MAX_CELLS = 2_000_000
# A spread that may be near zero would take more, and then sampling the units is cheaper.
_MAX_NODES = 4000
# Beyond the even nodes come this many more, whose gaps grow by e in every `_FLARE` of them.
_OUTER_NODES = 24
_FLARE = 3.0


def may_tabulate(model: Model) -> bool:
    """Whether a unit's likelihood and prior are both functions of its one coefficient alone."""
    likelihood = model.likelihood
    latent = likelihood.observed is None and model.components.has_spread
    alone = not len(model.covariates) and not len(likelihood.first_parameters())
    return latent and alone and model.n_terms == 1


def tabulated(model: Model, pilot: Draws, information: Floats) -> Model:
    """The model with its likelihood as a table, or as it is if none suits.

    The gap is the SD that the best-informed unit has in the pilot's narrowest component. The
    trapezoid rule errs there by 2 exp(-2 pi²) = 5e-9, and elsewhere by less.
    """
    if not may_tabulate(model):
        return model
    gap = (information.max() + pilot.arrays["roots"].max() ** 2) ** -0.5
    low, high = (float(end(pilot.arrays["coefficients"])) for end in (np.min, np.max))
    reach = np.ceil((high - low) / gap / 2) + 2 * _FLARE
    if 2 * (reach + _OUTER_NODES) > min(_MAX_CELLS / model.n_units, _MAX_NODES):
        return model
    steps = np.arange(-reach - _OUTER_NODES, reach + _OUTER_NODES + 1)
    # The rule keeps its accuracy under any smooth map of evenly spaced steps.
    upper, lower = np.exp((steps - reach) / _FLARE), np.exp((-steps - reach) / _FLARE)
    nodes = (low + high) / 2 + gap * (steps + _FLARE * (upper - lower))
    return replace(model, likelihood=Tabulated(model.likelihood, nodes, gap * (1 + upper + lower)))


class Tabulated(Likelihood):
    """`original` at increasing `nodes`, whose `widths` are their weights in the trapezoid rule."""

    program = "tabulated"
    # A table's gradients are dear, and deeper trees gave no more effective draws.
    max_depth = 5
    stan_integrates = True

    def __init__(self, original: Likelihood, nodes: Floats, widths: Floats) -> None:
        self.original, self.nodes, self.widths = original, nodes, widths
        self.n_units, self.scale = original.n_units, original.scale

    def evaluate(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        return self.original.evaluate(coefficients, parameters)

    @cached_property
    def _logs(self) -> Floats:
        """Each unit's log-likelihood at each node less its largest, (n, nodes)."""
        every = np.ones((1, self.n_units))
        logs = np.column_stack([self.evaluate(node * every, {})[0] for node in self.nodes])
        return np.fmax(logs - np.nanmax(logs, axis=1, keepdims=True), _LOG_FLOOR)

    @cached_property
    def _table(self) -> Floats:
        return np.exp(self._logs)

    def fits(self, log_densities: Floats) -> Floats:
        """Each unit's log-likelihood averaged over each of (nodes, k) densities, as (k, n)."""
        masses = normalize(log_densities + np.log(self.widths)[:, None])[0]
        return np.log(self._table @ (masses + 1e-100)).T

    def draw(self, log_densities: Floats, rng: np.random.Generator) -> Floats:
        """(1, n) coefficients, given each unit's log prior density at the nodes, (n, nodes)."""
        uniforms = rng.random(self.n_units)
        return _between_nodes(self.nodes, self._logs + log_densities, uniforms)[None]

    def draw_summed_out(
        self, model: Model, state: State, values: Parameters, rng: np.random.Generator
    ) -> None:
        at_nodes = log_densities(self.nodes[None], state.means, state.roots)
        draw_labels(model, state, self.fits(at_nodes.T.copy()), rng)
        state.coefficients = self.draw(at_nodes[state.labels], rng)

    def stan_data(self) -> dict[str, Any]:
        return {
            "n_nodes": len(self.nodes),
            "nodes": self.nodes,
            "widths": self.widths,
            "likelihoods": self._table,
        }

    def stan_cost(self) -> float:
        return 0.001 * self.n_units * len(self.nodes)


@kernel
def _between_nodes(nodes: Floats, logs: Floats, uniforms: Floats) -> Floats:
    """A draw from each density whose (n, nodes) logs run straight from node to node.

    Over a normal, that makes an error that repeats in every cell, and so leaves the moments exact.
    """
    values, below = np.empty(len(logs)), np.zeros(len(nodes))
    for i in range(len(logs)):
        own = logs[i] - logs[i].max()
        for g in range(len(nodes) - 1):
            top, fall = max(own[g], own[g + 1]), abs(own[g + 1] - own[g]) + 1e-9
            height = np.exp(top) * -np.expm1(-fall) / fall if top > -30 else 0.0
            below[g + 1] = below[g] + height * (nodes[g + 1] - nodes[g])
        mass = uniforms[i] * below[-1]
        g = min(np.searchsorted(below, mass, side="right"), len(nodes) - 1) - 1
        share, fall = (mass - below[g]) / (below[g + 1] - below[g]), abs(own[g + 1] - own[g]) + 1e-9
        high, low = (g, g + 1) if own[g] > own[g + 1] else (g + 1, g)
        part = -np.log1p(share * np.expm1(-fall)) / fall
        values[i] = nodes[high] + part * (nodes[low] - nodes[high])
    return values
