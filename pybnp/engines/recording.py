"""What is kept of a chain's draws, whichever engine made them.

Memory is bounded in two tiers. The trace holds a few label-free numbers for many draws. Snapshots
hold every parameter for fewer. The units' means are summed over all draws.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pybnp.arrays import Floats
from pybnp.model.model import Model, State
from pybnp.model.population import component_means, mixture_covariance
from pybnp.numerics import normalize, sum_by_group

_GRID_POINTS = 15


@dataclass(frozen=True)
class Thinning:
    """Which draws enter the trace, and which become snapshots. Both are powers of two."""

    trace: int
    snapshots: int


@dataclass
class Batch:
    """Draws `first` to `first + count` of one chain, counted from the end of warm-up."""

    first: int
    count: int = 0
    trace: dict[int, dict[str, Floats]] = field(default_factory=dict)
    snapshots: dict[int, State] = field(default_factory=dict)
    coefficient_sum: Floats | float = 0.0
    divergences: int = 0

    def add(
        self, model: Model, state: State, log_likelihood: Floats, thinning: Thinning, **extra: float
    ) -> None:
        """Record the next draw, given each unit's log-likelihood and any figures of the sampler."""
        self.count += 1
        number = self.first + self.count
        coefficients = model.likelihood.scale.to_user(state.coefficients.T)
        self.coefficient_sum += coefficients
        self.divergences += int(extra.get("diverging", 0))
        if number % thinning.trace == 0:
            measured = _measure(model, state, coefficients, log_likelihood)
            self.trace[number] = measured | {name: np.array(value) for name, value in extra.items()}
        if number % thinning.snapshots == 0:
            self.snapshots[number] = replace(
                state,
                coefficients=state.coefficients.astype(np.float32),
                labels=state.labels.astype(np.int8),
            )

    def absorb(self, following: "Batch") -> None:
        """Take in the draws that come next."""
        self.count += following.count
        self.trace |= following.trace
        self.snapshots |= following.snapshots
        self.coefficient_sum += following.coefficient_sum
        self.divergences += following.divergences

    def thin(self, thinning: Thinning) -> None:
        """Drop what a coarser thinning would not have kept."""
        self.trace = {n: row for n, row in self.trace.items() if n % thinning.trace == 0}
        self.snapshots = {n: s for n, s in self.snapshots.items() if n % thinning.snapshots == 0}


def stack_traces(chains: list[list[Batch]]) -> dict[str, Floats]:
    """Each traced quantity as (chain, draw, ...)."""
    rows = [[row for batch in chain for row in batch.trace.values()] for chain in chains]
    return {name: np.array([[row[name] for row in chain] for chain in rows]) for name in rows[0][0]}


def _measure(
    model: Model, state: State, coefficients: Floats, log_likelihood: Floats
) -> dict[str, Floats]:
    """The label-free quantities of one draw, in the user's units. `coefficients` is (n, p)."""
    mixture, likelihood, sizes = model.mixture, model.likelihood, model.market_sizes
    weights = state.overall_weights(sizes)
    means = component_means(state, likelihood.scale, mixture.covariance)
    row: dict[str, Floats] = {"population_mean": weights @ means}
    if likelihood.observed is None:
        row["coef_mean"], row["coef_sd"] = coefficients.mean(axis=0), coefficients.std(axis=0)
        if mixture.covariance == "none" and not len(model.covariates) and len(weights) == 1:
            row["coef_sd"] = np.zeros(model.n_terms)
        row["log_likelihood"] = log_likelihood.sum()
        if mixture.markets != "same":
            row["market_mean"] = (sum_by_group(coefficients.T, model.market, len(sizes)) / sizes).T
    else:
        # The points never move, so the mixture's own moments stand in for theirs.
        row["coef_mean"] = row["population_mean"]
        covariance = mixture_covariance(state, weights, likelihood.scale, mixture.covariance)
        row["coef_sd"] = np.sqrt(np.diag(covariance))
        fits = state.normals(model).log_densities(state.residuals(model))
        log_density = normalize(fits + state.unit_log_weights(model))[1]
        log_density -= np.linalg.slogdet(likelihood.scale.matrix)[1]
        row["log_likelihood"] = log_density.sum()
        # Points are sorted, so these lie across the data.
        grid = ((np.arange(_GRID_POINTS) + 0.5) * model.n_units / _GRID_POINTS).astype(int)
        row["density"] = np.exp(log_density[grid])
        if mixture.markets != "same":
            row["market_mean"] = np.exp(state.log_mixes)[state.market_mix] @ means
    if len(model.covariates):
        row["effects"] = likelihood.scale.differences_to_user(state.effects)
    if len(state.shared):
        row["shared"] = np.array(list(likelihood.report_shared(state.shared).values()))
    if mixture.sticks:
        row["concentration"] = state.concentrations
        row["last_weights"] = np.exp([state.log_top_weights[-1], state.log_type_weights[-1]])
    return row
