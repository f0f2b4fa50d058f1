"""The beta-binomial's two samplers: NUTS in Stan, and slice sampling."""

import tempfile
import threading
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from pybnp.cmdstan import executable, read_draws, run, write_json
from pybnp.core.arrays import Floats
from pybnp.families.rates.model import BetaBinomial
from pybnp.inference.recording import Batch, Records, Thinning
from pybnp.inference.stan.sampler import FIGURES
from pybnp.inference.verdict import Verdict

PROGRAM = "rates"
PARAMETERS = ("log_odds", "log_size")
_SLICE_WARMUP = 150
_MOST_WIDTHS = 20
Chain = tuple[Floats, np.random.Generator]
"""A point, and its stream. Two parameters are cheap, so every piece warms up from there anew."""


@dataclass(frozen=True)
class RatesPosterior:
    """All that sampling leaves behind. `trace` is (chain, draw, ...), named as for other models."""

    trace: dict[str, Floats]
    verdict: Verdict
    engine: str
    reason: str
    seed: int
    shared_names: ClassVar[tuple[str, ...]] = ("alpha", "beta")

    @property
    def n_chains(self) -> int:
        return self.trace["shared"].shape[0]

    @property
    def draws_per_chain(self) -> int:
        return self.trace["shared"].shape[1]


@dataclass(frozen=True)
class SliceSampler:
    """A `Sampler` that sweeps along two directions, which warm-up makes uncorrelated."""

    model: BetaBinomial
    name: ClassVar[str] = "gibbs"
    first_draws: ClassVar[int] = 1000
    max_draws: ClassVar[int] = 8000
    piece: ClassVar[int] = 4000

    def thinning(self, draws: int, n_chains: int, min_ess: float) -> Thinning:
        return Thinning(1, 1)

    @np.errstate(all="ignore")
    def advance(
        self, chain: Chain, first: int, count: int, thinning: Thinning
    ) -> tuple[Chain, Batch]:
        start, rng = deepcopy(chain)

        def sweeps(point: Floats, directions: Floats, number: int) -> Floats:
            points, height = np.empty((number, 2)), self.model.log_density(point)
            for row in points:
                for direction in directions:
                    point, height = _slice(self.model.log_density, point, height, direction, rng)
                row[:] = point
            return points

        warmup = sweeps(start, np.eye(2), _SLICE_WARMUP)
        directions = 3 * np.linalg.cholesky(np.cov(warmup[_SLICE_WARMUP // 3 :].T)).T
        return self._record(sweeps(warmup[-1], directions, count), {}, rng, first, thinning)

    def _record(
        self,
        points: Floats,
        figures: dict[str, Floats],
        rng: np.random.Generator,
        first: int,
        thinning: Thinning,
    ) -> tuple[Chain, Batch]:
        trace = Records(first + 1 + np.arange(len(points)), self.model.trace(points, rng) | figures)
        divergences = int(np.sum(figures.get("diverging", 0)))
        kept = trace.every(thinning.trace), Records.of({}), np.zeros(0)
        return (points[-1], rng), Batch(first, len(points), *kept, divergences)


class NutsSampler(SliceSampler):
    """The same posterior, from stan/rates.stan."""

    name = "stan"

    def advance(
        self,
        chain: Chain,
        first: int,
        count: int,
        thinning: Thinning,
        on_draw: Callable[[int], object] = lambda count: None,
        cancel: threading.Event | None = None,
    ) -> tuple[Chain, Batch]:
        program, chain = executable(PROGRAM, cancel=cancel), deepcopy(chain)
        with tempfile.TemporaryDirectory(prefix="pybnp-") as name:
            folder = Path(name)
            write_json(folder / "data.json", self.model.stan_data())
            run(program, self.prepare(chain, count, folder, "chain"), cancel=cancel, folder=folder)
            on_draw(count)
            return self.collect(chain, folder / "chain.csv", first, thinning)

    def prepare(self, chain: Chain, count: int, folder: Path, stem: str) -> list[str]:
        """Write a chain's start beside data.json. Returns CmdStan's arguments."""
        write_json(folder / f"{stem}_init.json", dict(zip(PARAMETERS, chain[0], strict=True)))
        return [
            *("sample", f"num_samples={count}", "num_warmup=500", "adapt", "delta=0.95"),
            *("data", "file=data.json", f"init={stem}_init.json"),
            *("random", f"seed={chain[1].integers(2**31)}"),
            *("output", f"file={stem}.csv", "sig_figs=9"),
        ]

    def collect(
        self, chain: Chain, csv: Path, first: int, thinning: Thinning
    ) -> tuple[Chain, Batch]:
        """Record a finished run."""
        chunks = list(read_draws(csv, dict.fromkeys([*PARAMETERS, *FIGURES], ())))
        columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        figures = {ours: columns[theirs] for theirs, ours in FIGURES.items()}
        points = np.column_stack([columns[name] for name in PARAMETERS])
        return self._record(points, figures, chain[1], first, thinning)


def _slice(
    log_density: Callable[[Floats], float],
    point: Floats,
    height: float,
    direction: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, float]:
    """Neal's (2003) stepping out and shrinkage, in multiples of `direction`."""
    level = height - rng.standard_exponential()
    low = -rng.random()
    high, downwards = low + 1, int(rng.integers(_MOST_WIDTHS))
    for _ in range(downwards):
        if not log_density(point + low * direction) >= level:
            break
        low -= 1
    for _ in range(_MOST_WIDTHS - 1 - downwards):
        if not log_density(point + high * direction) >= level:
            break
        high += 1
    while True:
        step = rng.uniform(low, high)
        height = log_density(point + step * direction)
        if height >= level:
            return point + step * direction, height
        low, high = (step, high) if step < 0 else (low, step)
