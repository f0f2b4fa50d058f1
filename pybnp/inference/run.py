"""Chains of one engine, advanced in rounds until they pass the checks."""

import math
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from tqdm.auto import tqdm

from pybnp.core.arrays import Floats
from pybnp.inference.checkpoint import Checkpoint
from pybnp.inference.recording import Batch, Records, Thinning
from pybnp.inference.settings import Settings
from pybnp.inference.verdict import Verdict, judge
from pybnp.inference.workers import Workers
from pybnp.model.model import Draws

_ROUNDING = 64
_LONG_RUN = 2048


class Sampler(Protocol):
    """Takes a chain and returns it further on, so that pieces can run on any executor."""

    @property
    def name(self) -> str:
        """The engine. A Stan sampler's `advance` also takes `on_draw` and `cancel`."""

    @property
    def first_draws(self) -> int:
        """Per chain, before the first check."""

    @property
    def max_draws(self) -> int:
        """Per chain, for a required ESS of 100."""

    @property
    def piece(self) -> int:
        """The most draws that one task takes."""

    def thinning(self, draws: int, n_chains: int, min_ess: float) -> Thinning:
        """What to keep of this many draws per chain."""

    def advance(self, chain: Any, first: int, count: int, thinning: Thinning) -> tuple[Any, Batch]:
        """Take `count` draws after the `first` that the chain has taken."""


S = TypeVar("S", bound=Sampler, covariant=True)


@dataclass
class Run(Generic[S]):
    """The chains' positions and what they have recorded."""

    sampler: S
    chains: list[Any]
    batches: list[list[Batch]] = field(default_factory=list)
    taken: int = 0
    goal: int = 0
    """The draws per chain that the round under way will end with."""
    min_ess: float = 100
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    stage: str = ""

    def resume(self, checkpoint: Checkpoint, stage: str) -> None:
        """Go to where the checkpoint left this run, if anywhere, and keep it informed."""
        self.checkpoint, self.stage = checkpoint, stage
        if (recalled := checkpoint.recall(self.stage)) is not None:
            self.chains, self.batches, self.taken, self.goal = recalled

    def _keep(self) -> None:
        batches = [list(own) for own in self.batches]
        self.checkpoint.keep(self.stage, (list(self.chains), batches, self.taken, self.goal))

    @property
    def kept(self) -> int:
        """Draws per chain that count, once early ones have been outgrown."""
        return sum(batch.count for batch in self.batches[0])

    def advance(self, total: int, workers: Workers, progress: bool, keep_all: bool = False) -> None:
        """Bring every chain to `total` draws. With `keep_all`, each enters the trace."""
        # A run that had to grow was slow to mix, so its first quarter is more warm-up.
        self.batches = [
            [batch for batch in own if batch.first >= self.taken or 4 * batch.last > total]
            for own in self.batches or [[] for _ in self.chains]
        ]
        self.goal = total
        kept = total - min([self.taken, *(batch.first for batch in self.batches[0])])
        thinning = self.sampler.thinning(kept, len(self.chains), self.min_ess)
        thinning = Thinning(1, thinning.snapshots) if keep_all else thinning
        for batches in self.batches:
            for number, batch in enumerate(batches):
                batches[number] = batch.thinned(thinning)
        with tqdm(
            desc=f"{self.sampler.name.capitalize()}, {len(self.chains)} chains",
            initial=sum(self._reached()),
            total=total * len(self.chains),
            unit=" draws",
            leave=False,
            disable=not progress,
        ) as bar:
            self._run_pieces(total, thinning, workers, bar)
        self.taken = total
        self._keep()

    def _reached(self) -> list[int]:
        return [own[-1].last if own else self.taken for own in self.batches]

    def _run_pieces(self, total: int, thinning: Thinning, workers: Workers, bar: Any) -> None:
        sampler = self.sampler
        executor = workers.stan if sampler.name == "stan" else workers.gibbs
        task: Any = sampler.advance
        live = sampler.name == "stan" and workers.local
        if live:
            task = partial(task, on_draw=bar.update, cancel=workers.cancel)
        running: dict[Future[Any], int] = {}

        def submit(number: int, first: int) -> None:
            if first < total:
                count = math.ceil((total - first) / math.ceil((total - first) / sampler.piece))
                running[executor.submit(task, self.chains[number], first, count, thinning)] = number

        try:
            for number, first in enumerate(self._reached()):
                submit(number, first)
            while running:
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    number = running.pop(future)
                    self.chains[number], batch = future.result()
                    self._file(self.batches[number], batch, total)
                    bar.update(0 if live else batch.count)
                    submit(number, batch.last)
                    self._keep()
        finally:
            # Our own pools are shut down as a whole; the user's must only be rid of our tasks.
            for future in () if workers.local else running:
                future.cancel()

    def _file(self, batches: list[Batch], batch: Batch, total: int) -> None:
        # Each batch holds a sum for every unit, so a round keeps only a few.
        if batches and batches[-1].first >= self.taken and 8 * batches[-1].count < total:
            batches[-1] = batches[-1].followed_by(batch)
        else:
            batches.append(batch)

    def trace(self) -> dict[str, Floats]:
        """Each traced quantity as (chain, draw, ...)."""
        chains = [Records.joined(batch.trace for batch in own).arrays for own in self.batches]
        return {name: np.array([chain[name] for chain in chains]) for name in chains[0]}

    def verdict(self, required_ess: float) -> Verdict:
        divergences = sum(batch.divergences for chain in self.batches for batch in chain)
        return judge(self.trace(), required_ess, divergences / (self.kept * len(self.chains)))

    def draws(self) -> Draws:
        snapshots = (batch.snapshots for own in self.batches for batch in own)
        return Draws(Records.joined(snapshots).arrays)

    def coefficient_means(self) -> Floats:
        """Each unit's standardised posterior mean, (p, n)."""
        total: Any = sum(batch.coefficient_sum for chain in self.batches for batch in chain)
        return total / (self.kept * len(self.chains))

    def until_done(
        self,
        settings: Settings,
        workers: Workers,
        gives_up: Callable[[Verdict], bool] | None = None,
        doubts: Callable[[Verdict], bool] = lambda verdict: False,
    ) -> Verdict:
        """Take the stated draws, or else rounds until the checks pass or the cap is reached.

        `doubts` is a costlier check, made once the traces have passed theirs.
        """
        self.min_ess = settings.min_ess
        total: int | None = self.goal or settings.draws or self.sampler.first_draws
        while total is not None:
            if total > self.taken:
                self.advance(total, workers, settings.progress, keep_all=bool(settings.draws))
            verdict = self.verdict(settings.min_ess)
            done = bool(settings.draws) or not (verdict.failures or doubts(verdict))
            done = done or (gives_up is not None and gives_up(verdict))
            total = None if done else self.next_total(verdict)
        return verdict

    def cap(self, required_ess: float) -> int:
        """The most draws that a chain may take."""
        return int(self.sampler.max_draws * max(required_ess / 100, 1))

    def next_total(self, verdict: Verdict) -> int | None:
        """How many draws per chain should pass, or None at the cap."""
        cap = self.cap(verdict.required_ess)
        if self.taken >= cap:
            return None
        growth = max(
            1.15 * verdict.required_ess / max(verdict.min_ess, 1),
            (verdict.max_rhat - 1) / (verdict.allowed_rhat - 1),
        )
        # Early estimates of ESS are noisy, so a round at most doubles the run. A long run takes
        # smaller steps, since a check then costs little beside the draws that it may save.
        total = self.taken * min(max(growth, 1.4), 2 if self.taken < _LONG_RUN else 1.4)
        return min(_ROUNDING * math.ceil(total / _ROUNDING), cap)
