"""The arguments that every fit function takes to control sampling."""

import secrets
from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from pybnp.core.arguments import check_whole
from pybnp.io.atomic import FilePath

Engine = Literal["auto", "stan", "gibbs"]
_FULL_EFFORT, _LEAST_EFFORT = 400, 0.125


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Sampling:
    engine: "stan", "gibbs", or "auto" for Stan unless it would take over about three minutes
        on two cores, or cannot run on this machine.
    chains: How many chains to run. They share the cores.
    draws: Draws per chain. Unset, sampling goes on until the checks pass or a cap is reached.
        Under 400, warm-up is shortened in proportion.
    min_ess: The bulk ESS that every label-free quantity must reach.
    seed: The same seed gives the same fit. Unset, one is drawn and recorded.
    executor: A `concurrent.futures` executor to run the chains on.
    checkpoint: A folder where a long fit notes its progress. Call again to carry on from it.
    progress: Whether to show progress bars.
    """

    engine: Engine = "auto"
    chains: int = 4
    draws: int | None = None
    min_ess: float = 100
    seed: int | None = None
    executor: Executor | None = None
    checkpoint: FilePath | None = None
    progress: bool = True

    @property
    def effort(self) -> float:
        """The share of a full warm-up that is taken. A few stated draws get a short one."""
        return min(max((self.draws or _FULL_EFFORT) / _FULL_EFFORT, _LEAST_EFFORT), 1.0)

    def chosen_seed(self) -> int:
        """The stated seed, or else a fresh one."""
        return secrets.randbits(31) if self.seed is None else int(self.seed)

    def __post_init__(self) -> None:
        if self.engine not in get_args(Engine):
            raise ValueError(f"engine must be one of {get_args(Engine)}, not {self.engine!r}.")
        check_whole(self.chains, "chains", 1)
        if self.draws is not None:
            check_whole(self.draws, "draws", 8)
        if self.seed is not None:
            check_whole(self.seed, "seed", 0)
        if not isinstance(self.min_ess, Real) or not 0 < self.min_ess <= 1e5:
            raise ValueError(f"min_ess must be between 0 and 100,000, not {self.min_ess!r}.")
