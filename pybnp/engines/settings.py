"""The arguments that every fit function takes to control sampling."""

from concurrent.futures import Executor
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypedDict, get_args

Engine = Literal["auto", "stan", "gibbs"]


class Sampling(TypedDict, total=False):
    """Keyword arguments of every fit function. `Settings` has their meanings and defaults."""

    engine: Engine
    chains: int
    draws: int | None
    min_ess: float
    seed: int | None
    executor: Executor | None
    progress: bool


@dataclass(frozen=True, kw_only=True)
class Settings:
    engine: Engine = "auto"
    """Stan, the Gibbs sampler, or Stan unless it would take more than about ten minutes."""

    chains: int = 4

    draws: int | None = None
    """Draws per chain. Unset, sampling goes on until the checks pass or a cap is reached."""

    min_ess: float = 100
    """The bulk ESS that every label-free quantity must reach."""

    seed: int | None = None
    """Unset, one is drawn, and the fit records it."""

    executor: Executor | None = None
    """Where chains run. Unset, they share this machine's cores."""

    progress: bool = True

    def __post_init__(self) -> None:
        if self.engine not in get_args(Engine):
            raise ValueError(f"engine must be one of {get_args(Engine)}, not {self.engine!r}.")
        for name, least in {"chains": 1, "draws": 8, "seed": 0}.items():
            value = getattr(self, name)
            if value is None and name != "chains":
                continue
            if not isinstance(value, Integral) or value < least:
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")
        if not isinstance(self.min_ess, Real) or not 0 < self.min_ess <= 1e5:
            raise ValueError(f"min_ess must be between 0 and 100,000, not {self.min_ess!r}.")
