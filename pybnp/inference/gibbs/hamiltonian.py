"""Many independent Hamiltonian Monte Carlo transitions, taken side by side (Neal, 2011)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from pybnp.core.arrays import Bools, Floats
from pybnp.core.hamiltonian import Point, trajectory
from pybnp.core.numerics import solve

_TARGET_ACCEPTANCE = 0.75


@dataclass
class Leapfrog:
    """A number of steps, and a step size for each target or one for all."""

    n_steps: int
    log_size: Floats
    duration: float = 0.0
    """If there is one, a trajectory takes the steps that it needs, and `n_steps` at most."""

    @classmethod
    def untuned(cls, n_steps: int, n_sizes: int = 1) -> "Leapfrog":
        return cls(n_steps, np.full(n_sizes, np.log(0.4)))

    @classmethod
    def for_dimension(cls, dimension: int) -> "Leapfrog":
        """A step's size must fall as the fourth root of the dimension."""
        return cls.untuned(max(round(1.2 * dimension**0.25), 2))

    def propose(
        self,
        start: Point,
        target: Callable[[Floats], Point],
        metric_root: Floats | None,
        rng: np.random.Generator,
        adaptation: float,
        free: Bools | None = None,
    ) -> tuple[Point, Bools]:
        """Follow one trajectory, and decide which targets accept its end.

        `metric_root` (p, p, f * g) factors the metric, if there is one. `adaptation` is how far the
        step sizes may move, which is 0 after warm-up. Only the entries in `free` get a momentum.
        """

        def spread(values: Floats, forwards: bool) -> Floats:
            return values if metric_root is None else solve(metric_root, values, forwards)

        momentum = rng.standard_normal(start.position.shape)
        if free is not None:
            momentum *= free
        size = np.exp(self.log_size) * rng.uniform(0.7, 1.3)
        needed = round(self.duration * np.exp(-self.log_size[0])) if self.duration else self.n_steps
        n_steps = min(needed, self.n_steps)
        end, log_ratio = trajectory(start, target, momentum, size, n_steps, spread)
        accepted = -rng.standard_exponential(len(log_ratio)) < log_ratio
        if adaptation:
            self._adapt(np.exp(np.minimum(np.fmax(log_ratio, -np.inf), 0)), adaptation)
        return end, accepted

    def _adapt(self, acceptance: Floats, rate: float) -> None:
        miss = (acceptance if len(self.log_size) > 1 else acceptance.mean()) - _TARGET_ACCEPTANCE
        # On a whitened normal, a trajectory much longer than pi / 2 starts to come back.
        largest = self.duration / 3 or 1.9 / self.n_steps
        self.log_size = np.minimum(self.log_size + rate * miss, np.log(largest))


@dataclass
class ScoreMetric:
    """A dense metric that warm-up learns. The units' scores vary as much as the target curves."""

    information: Floats  # (d, d)

    def learn(self, scores: Floats, rate: float) -> None:
        """Move towards the latest (d, n) scores."""
        if rate and np.isfinite(latest := scores @ scores.T).all():
            self.information = self.information + rate * (latest - self.information)

    def root(self, restraint: Floats) -> Floats:
        """A (d, d, 1) factor, given the prior's precision."""
        factor, failed = lapack.dpotrf(self.information + restraint, lower=True)
        # A trajectory of NaN is rejected like any other bad proposal.
        return np.ascontiguousarray(factor * (np.nan if failed else 1.0))[:, :, None]
