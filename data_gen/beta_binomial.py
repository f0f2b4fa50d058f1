"""Successes in trials, where each unit has its own rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .checks import check_counts, check_positive
from .population import numbered
from .simulation import Simulation


@dataclass(frozen=True, eq=False)
class RatesTruth:
    """The ``rates``, by unit, and the Beta(alpha, beta) that they were drawn from."""

    alpha: float
    beta: float
    rates: pd.Series

    @property
    def mean(self) -> float:
        """The population's mean rate."""
        return self.alpha / (self.alpha + self.beta)


def rates(
    n_units: int = 100,
    trials: int | Sequence[int] = 50,
    alpha: float = 10.0,
    beta: float = 30.0,
    *,
    seed: int | None = None,
) -> Simulation[RatesTruth]:
    """Simulate a beta-binomial. ``trials`` is one number, or one for each unit.

    The columns are unit, successes and trials.
    """
    check_counts(n_units=n_units)
    check_positive(alpha=alpha, beta=beta)
    counts = np.asarray(trials)
    if counts.shape not in {(), (n_units,)} or counts.dtype.kind != "i" or (counts < 0).any():
        raise ValueError(f"trials must be one count, or one for each of the {n_units} units.")
    rng = np.random.default_rng(seed)
    ids = numbered(n_units, "unit")
    unit_rates = rng.beta(alpha, beta, n_units)
    return Simulation(
        pd.DataFrame(
            {"unit": ids, "successes": rng.binomial(counts, unit_rates), "trials": counts}
        ),
        RatesTruth(alpha, beta, pd.Series(unit_rates, index=ids, name="rate")),
        {"unit": "unit", "successes": "successes", "trials": "trials"},
    )
