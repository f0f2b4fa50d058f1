"""The seam between a likelihood and everything else."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import sparse

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import expand
from pybnp.model import assignments
from pybnp.model.parameters import Parameters
from pybnp.population.scale import Scale

if TYPE_CHECKING:
    from pybnp.model.model import Draws, Model, State
    from pybnp.model.rows import Rows


class Likelihood(ABC):
    """One table's rows as a function of each unit's p standardised coefficients.

    A likelihood knows nothing of segments or markets. Its own `parameters`, such as a log error SD,
    go by name. The defaults here suit one that has none.
    """

    program: ClassVar[str | Path]
    """The name of a program in stan/, or the path of any other."""

    auxiliary: ClassVar[tuple[str, ...]] = ()
    """The parameters that only serve the samplers. A fit does not keep them."""

    max_depth: ClassVar[int] = 7
    """Of NUTS's trees."""

    n_units: int
    scale: Scale
    """From standardised coefficients to the user's."""

    n_blocks: int = 1
    """The terms fall into this many equal runs, which the log-likelihood does not couple."""

    observed: Floats | None = None
    """The (p, n) coefficients themselves, where they are the data."""

    quadratic: ClassVar[bool] = False
    """Whether the log-likelihood is quadratic in the coefficients, with `information` exact."""

    scores_in_blocks: ClassVar[bool] = False
    """Whether it has `score_block`, and its `report_parameters` takes many draws at once."""

    @property
    def stan_integrates(self) -> bool:
        """Whether Stan integrates the coefficients out, which needs a quadratic or a table."""
        return False

    @abstractmethod
    def evaluate(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """Each unit's log-likelihood (n,) and its gradient (p, n) at (p, n) coefficients."""

    def score_block(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        """For d columns that all units take: the log-likelihood, and (d, ...) parameters' prior."""
        raise NotImplementedError

    def expected(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """The prediction for each of the table's rows."""
        raise NotImplementedError

    def simulate(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        """A new outcome for each row, where a row has one."""
        raise NotImplementedError

    def pointwise(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """Each observation's log-likelihood in the user's units, in the order of their units."""
        raise NotImplementedError

    def stan_data(self) -> dict[str, Any]:
        """The data that the Stan program declares for itself. One that only predicts has none."""
        raise NotImplementedError

    def stan_cost(self) -> float:
        """Roughly the microseconds that each evaluation adds to a gradient in Stan."""
        raise NotImplementedError

    def first_parameters(self) -> Parameters:
        """A value of the parameters to start from."""
        return {}

    def draw_parameters(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Parameters:
        """An update of the parameters that keeps their conditional posterior."""
        return parameters

    def draw_unit_scores(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Parameters:
        """Like `draw_parameters`, but only the units' own scores move."""
        return parameters

    def log_sigma_terms(self, fit: Floats, parameters: Parameters) -> tuple[float, Floats]:
        """The log prior of `log_sigma`, and the units' shares of its gradient. Zeros hold it."""
        return 0.0, np.zeros(len(fit))

    def to_stan(self, parameters: Parameters) -> Parameters:
        """The program's own parameters, in their order, for one draw or along a leading axis."""
        return parameters

    def from_stan(self, values: Parameters) -> Parameters:
        """The inverse of `to_stan`, from draws of all the program's parameters."""
        return {name: values[name] for name in self.first_parameters()}

    def stan_variances(self, draws: Parameters) -> Parameters:
        """Those of the program's own parameters, from a pilot's draws."""
        return {name: x.var(axis=0) + 1e-12 for name, x in self.to_stan(draws).items()}

    def draw_summed_out(
        self, model: "Model", state: "State", values: Parameters, rng: np.random.Generator
    ) -> None:
        """Complete one of Stan's draws, whose parameters have these `values`, with the labels."""
        if model.stan_integrates and model.components.has_spread:
            assignments.draw_integrated(model, state, rng)
        elif len(state.means) > 1 or not model.components.has_spread:
            assignments.draw_labels(model, state, assignments.component_fits(model, state), rng)

    def gibbs_moves(self) -> list[Callable[["Model", "State", np.random.Generator], None]]:
        """Moves of any latent data, which open each sweep."""
        return []

    def anneal(self, state: "State", progress: float) -> None:
        """Steer a state before a sweep of warm-up, whose `progress` runs from 0 to 1."""
        return

    def observed_densities(self, model: "Model", state: "State") -> Floats:
        """Where the coefficients are the data: each component's (k, n) log density of them."""
        return assignments.component_fits(model, state)

    def report_parameters(self, parameters: Parameters) -> dict[str, float]:
        """The parameters that users see, by name and in their units."""
        return {}

    def reported(self, state: "State") -> "State":
        """A sampler's state, with its coefficients and means as users have them."""
        return state

    def trace(self, parameters: Parameters) -> dict[str, Floats]:
        """Any arrays to follow from draw to draw, besides `report_parameters`."""
        return {}

    def kept(self, draws: "Draws", seed: int) -> "Draws":
        """A sampler's draws, as a fit keeps them."""
        return draws.without(self.auxiliary)

    def information(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """Minus each unit's Hessian, (p, p, n). It only tunes samplers, so differences suffice."""
        step, p = 1e-5, len(coefficients)
        width = p // self.n_blocks
        _, gradient = self.evaluate(coefficients, parameters)
        # Blocks do not interact, so one evaluation can nudge a term in each.
        nudges = step * np.tile(np.eye(width), self.n_blocks)
        changes = [
            gradient - self.evaluate(coefficients + by[:, None], parameters)[1] for by in nudges
        ]
        hessians = expand(np.stack(changes, axis=1))
        return (hessians + hessians.transpose(1, 0, 2)) / (2 * step)

    # The rest serves fixed terms and drift, which add offsets to the rows' linear predictors.

    @property
    def rows(self) -> "Rows":
        """The standardised design, with its offsets."""
        raise NotImplementedError

    @property
    def task_start(self) -> Ints | None:
        """Where the rows form tasks, within which only differences count: the tasks' bounds."""
        return None

    def row_slopes(
        self, coefficients: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats, Floats]:
        """What `evaluate` gives, and then each row's derivative by its predictor."""
        raise NotImplementedError

    def row_weights(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """The weights of a `Curvature`. They only tune samplers."""
        raise NotImplementedError

    def rough_row_weights(self) -> Floats:
        """A guess at `row_weights` before anything is sampled."""
        zero = np.zeros((len(self.scale.offset), self.n_units))
        return self.row_weights(zero, self.first_parameters())

    def stan_rows(self, columns: sparse.csr_array) -> sparse.csr_array:
        """A matrix with a row for each of `rows`, as the Stan program takes the offsets'."""
        return columns
