"""What one Gibbs chain carries from sweep to sweep."""

from dataclasses import dataclass

import numpy as np

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.numerics import cholesky, compact, times_transposed
from pybnp.inference.gibbs.hamiltonian import Leapfrog, ScoreMetric
from pybnp.model.likelihood import Likelihood
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters


@dataclass
class CommonTuning:
    """What warm-up has learned about the m values of the fixed terms and the drift."""

    weights: Floats  # (rows,) of a `Curvature`
    units: Floats  # (p, p, n) information under those weights
    metric: Floats  # (m, m)
    steps: list[Leapfrog]  # of the values, the walks' SDs and the shocks' SDs
    sweeps: int


@dataclass
class JointTuning:
    """What warm-up has learned about one normal's maps [mu, W], which have d coordinates."""

    maps: Floats  # (p, 1 + p) averaged
    whitener: Floats  # (p, p) the inverse of that W
    features: Floats  # (1 + p, n) ones, above the units' rough posterior means of z
    root: Floats  # (p, p, n) of their rough posterior precisions
    knees: Floats  # (attributes,)
    cells: Ints  # the free entries of the flattened maps
    metric: ScoreMetric
    factor: Floats  # (d, d) from whitened moves to the coordinates'
    steps: Leapfrog
    sweeps: int


@dataclass
class Chain:
    """A state, the likelihood there, and the tuning that warm-up has reached."""

    state: State
    rng: np.random.Generator
    log_likelihood: Floats  # (n,)
    gradient: Floats  # (p, n)
    information: Floats  # (p, block width, n) averaged over warm-up
    centre: Floats  # (p, n) coefficients, likewise
    slope: Floats  # (p, n) gradient, likewise
    unit_steps: Leapfrog
    component_steps: Leapfrog
    effect_steps: Leapfrog
    mean_steps: Leapfrog
    stretch_steps: Leapfrog
    population_steps: Leapfrog
    stretch_metric: ScoreMetric
    population_metric: ScoreMetric
    adaptation: float = 0.0
    redraw_rate: float = 0.0  # the share of units that accept a draw from the population
    proposal: Floats | None = None  # of independent moves, where they replace the sweep
    common: CommonTuning | None = None
    joint: JointTuning | None = None

    @classmethod
    def at(
        cls, model: Model, state: State, information: Floats, rng: np.random.Generator
    ) -> "Chain":
        """An untuned chain at a state."""
        log_likelihood, gradient = model.likelihood.evaluate(state.coefficients, state.parameters)
        n_logs = len(model.base.by_attribute)
        n_moved = n_logs + model.n_terms + len(model.base.shape_entries[0])
        return cls(
            state,
            rng,
            log_likelihood,
            gradient,
            information,
            state.coefficients,
            gradient,
            unit_steps=Leapfrog.untuned(3, model.n_units),
            component_steps=Leapfrog.untuned(2),
            effect_steps=Leapfrog.untuned(2),
            mean_steps=Leapfrog.untuned(2),
            stretch_steps=Leapfrog.for_dimension(n_logs),
            population_steps=Leapfrog.for_dimension(n_moved),
            stretch_metric=ScoreMetric(model.n_units * np.eye(n_logs)),
            population_metric=ScoreMetric(model.n_units * np.eye(n_moved)),
        )

    def refresh(self, model: Model) -> None:
        """Evaluate the likelihood again, after something else has changed the state."""
        found = model.likelihood.evaluate(self.state.coefficients, self.state.parameters)
        self.log_likelihood, self.gradient = found

    @property
    def sharpness(self) -> Floats:
        """The (p, n) diagonals of the units' information."""
        terms = np.arange(len(self.information))
        return self.information[terms, terms % self.information.shape[1]]

    def rough_slope(self, coefficients: Floats | float) -> Floats:
        """The (p, n) gradient of the quadratics that warm-up fitted to the log-likelihoods."""
        return self.slope + times_transposed(self.information, self.centre - coefficients)

    def posterior_root(self, precisions: Floats, labels: Ints | None = None) -> Floats:
        """Factors of each unit's information plus one prior precision, or that of its label."""
        # Any such factor is exact, so it may be rounded, which halves the memory that is read.
        return cholesky(self.information, precisions, labels, np.float32)

    def move_units(
        self, moved: Bools, coefficients: Floats, log_likelihood: Floats, gradient: Floats
    ) -> None:
        """Take new coefficients, and the likelihood at them, for the units that moved."""
        self.state.coefficients = np.where(moved, coefficients, self.state.coefficients)
        self.log_likelihood = np.where(moved, log_likelihood, self.log_likelihood)
        self.gradient = np.where(moved, gradient, self.gradient)


def curvature(likelihood: Likelihood, coefficients: Floats, parameters: Parameters) -> Floats:
    """The units' information in `compact` form, with any negative part removed."""
    width = len(coefficients) // likelihood.n_blocks
    information = compact(likelihood.information(coefficients, parameters), width)
    for block in information.reshape(-1, width, width, likelihood.n_units):
        bent = ~np.isfinite(cholesky(block, 1e-4 * np.eye(width))[-1, -1])
        values, vectors = np.linalg.eigh(block[:, :, bent].T)
        block[:, :, bent] = ((vectors * values.clip(0)[:, None]) @ vectors.transpose(0, 2, 1)).T
    return information
