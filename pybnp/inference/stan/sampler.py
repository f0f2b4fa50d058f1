"""The Stan engine: run CmdStan from a pilot's state, and record what it wrote.

NUTS turns back once the units' many fast directions have, long before the population's few slow
ones. So where units are sampled it only finds the step size, and the draws come from trajectories
of a fixed duration, which is longer where the pilot mixed more slowly.
"""

import tempfile
import threading
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np

from pybnp.cmdstan import build, process
from pybnp.cmdstan.inputs import write_json
from pybnp.cmdstan.output import read_draws
from pybnp.core.arrays import Floats
from pybnp.core.numerics import one_thread
from pybnp.inference.recording import Batch, Recorder, Thinning, thinning_for
from pybnp.inference.stan.coordinates import coefficient_role
from pybnp.inference.stan.data import Preconditioner, stan_data
from pybnp.inference.stan.metric import inverse_metric
from pybnp.inference.stan.parameters import Parameters, drawn_states, to_parameters
from pybnp.inference.verdict import MAX_DIVERGENT_SHARE
from pybnp.model.model import Model, State

WARMUP_ITERATIONS = 60
TUNING = "_tuning"
_TARGET_ACCEPTANCE = 0.75
# A whitened unit has a period of 2 pi, and forgets its start in a quarter of that. A direction
# whose period is the duration would always come back to its start, so steps vary widely.
_SHORTEST, _LONGEST, _JITTER = 2.2, 8.0, 0.3
MAX_STEPS = 255
_LEAST_ACCEPTANCE = 0.55
FIGURES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "energy__": "energy",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
}
_NUTS_ONLY = ("n_leapfrog__", "divergent__")


def uses_static_hmc(model: Model) -> bool:
    """Whether the model's tuned chains take trajectories of a fixed duration, and not NUTS's."""
    return coefficient_role(model) == "sampled"


def duration_for(sweeps: float) -> float:
    """That of a trajectory, where Gibbs takes this many sweeps for an effective draw.

    A sweep is a random step, so the slowest direction is about the square root of that wide.
    """
    return float(np.clip(1.3 * np.sqrt(sweeps), _SHORTEST, _LONGEST))


def first_draws(model: Model) -> int:
    """Per chain, before the first check."""
    return 128 if uses_static_hmc(model) else 256


@dataclass(frozen=True)
class StanChain:
    """Where a chain stands. Its step size is None until warm-up has found one."""

    parameters: Parameters
    inverse_metric: Floats
    step_size: float | None
    rng: np.random.Generator


@dataclass(frozen=True)
class StanSampler:
    """A `Sampler` whose chains are runs of CmdStan."""

    model: Model
    maps: Preconditioner
    duration: float = _SHORTEST
    name: ClassVar[str] = "stan"
    piece: ClassVar[int] = 512
    max_draws: ClassVar[int] = 8192

    @property
    def first_draws(self) -> int:
        return first_draws(self.model)

    def start(self, state: State, rng: np.random.Generator) -> StanChain:
        """A chain at a pilot's state."""
        parameters = to_parameters(self.model, self.maps, state)
        return StanChain(parameters, inverse_metric(self.model, self.maps, state), None, rng)

    def thinning(self, draws: int, n_chains: int, min_ess: float) -> Thinning:
        return thinning_for(self.model, draws, n_chains, min_ess)

    def advance(
        self,
        chain: StanChain,
        first: int,
        count: int,
        thinning: Thinning,
        on_draw: Callable[[], object] = lambda: None,
        cancel: threading.Event | None = None,
    ) -> tuple[StanChain, Batch]:
        """Take `count` draws after the `first` that the chain has taken."""

        def count_draw(line: str) -> None:
            if line.startswith("Iteration:") and "Sampling" in line:
                on_draw()

        chain = deepcopy(chain)
        executable = build.executable(self.model.likelihood.program, cancel=cancel)
        with tempfile.TemporaryDirectory(prefix="pybnp-") as name:
            folder = Path(name)
            write_json(folder / "data.json", stan_data(self.model, self.maps))
            run = partial(process.run, executable, cancel=cancel, folder=folder)
            if uses_static_hmc(self.model) and chain.step_size is None:
                run(self.prepare(chain, 1, folder, "chain", TUNING))
                (tuned,) = read_draws(folder / f"chain{TUNING}.csv", {"stepsize__": ()})
                chain = replace(chain, step_size=float(tuned["stepsize__"][0]))
            run(self.prepare(chain, count, folder, "chain"), on_line=count_draw)
            with one_thread():
                return self.collect(chain, folder / "chain.csv", first, thinning)

    def _fixed_steps(self, chain: StanChain) -> int:
        """The leapfrog steps of the chain's next trajectories, or 0 if NUTS decides."""
        if chain.step_size is None or not uses_static_hmc(self.model):
            return 0
        return min(max(int(self.duration / chain.step_size), 1), MAX_STEPS)

    def prepare(
        self, chain: StanChain, count: int, folder: Path, stem: str, suffix: str = ""
    ) -> list[str]:
        """Write a chain's start and metric beside data.json. Returns CmdStan's arguments.

        The output is named after the `stem` and the `suffix`.
        """
        # JSON cannot give an empty matrix its shape, so those are left out.
        start = {name: value for name, value in chain.parameters.items() if value.size}
        write_json(folder / f"{stem}_init.json", start)
        write_json(folder / f"{stem}_metric.json", {"inv_metric": chain.inverse_metric})
        warmup = ["num_warmup=0", "adapt", "engaged=0"]
        if chain.step_size is None:
            # Spending all of warm-up in the last buffer tunes the step size and keeps our metric.
            warmup = [f"num_warmup={WARMUP_ITERATIONS}", "adapt", f"delta={_TARGET_ACCEPTANCE}"]
            warmup += ["init_buffer=0", "window=0", f"term_buffer={WARMUP_ITERATIONS}"]
        # A few steps show the error of many, which is all that tuning a fixed duration needs.
        depth = 3 if uses_static_hmc(self.model) else self.model.likelihood.max_depth
        size, engine = chain.step_size or 0.1, ["engine=nuts", f"max_depth={depth}"]
        if steps := self._fixed_steps(chain):
            # CmdStan rounds the number of steps down.
            engine = ["engine=static", f"int_time={(steps + 0.5) * size!r}"]
            engine += [f"stepsize_jitter={_JITTER}"]
        return [
            *("sample", f"num_samples={count}", *warmup),
            *("algorithm=hmc", *engine, "metric=diag_e"),
            *(f"metric_file={stem}_metric.json", f"stepsize={size!r}"),
            *("data", "file=data.json", f"init={stem}_init.json"),
            *("random", f"seed={chain.rng.integers(2**31)}"),
            *("output", f"file={stem}{suffix}.csv", "refresh=1", "sig_figs=9"),
        ]

    def collect(
        self, chain: StanChain, csv: Path, first: int, thinning: Thinning
    ) -> tuple[StanChain, Batch]:
        """Record a run's draws, drawing the labels that Stan summed out."""
        model, recorder = self.model, Recorder(self.model, first, thinning)
        shapes = {name: value.shape for name, value in chain.parameters.items()}
        steps, accepted = self._fixed_steps(chain), 0.0
        written = [name for name in FIGURES if not steps or name not in _NUTS_ONLY]
        for chunk in read_draws(csv, shapes | dict.fromkeys(written, ())):
            accepted += chunk["accept_stat__"].sum()
            if steps:
                chunk["n_leapfrog__"] = np.full_like(chunk["lp__"], steps)
                # The chance underflows at an energy error of 745. NUTS flags one of 1,000.
                chunk["divergent__"] = (chunk["accept_stat__"] == 0).astype(float)
            for draw, state in enumerate(drawn_states(model, self.maps, chunk, chain.rng)):
                figures = {ours: float(chunk[theirs][draw]) for theirs, ours in FIGURES.items()}
                log_likelihood, _ = model.likelihood.evaluate(state.coefficients, state.parameters)
                recorder.add(state, log_likelihood, **figures)
        batch = recorder.batch()
        # Smaller steps are the cure for divergences, and the draws so far will be outgrown.
        shrink = 0.6 if batch.divergences > MAX_DIVERGENT_SHARE * batch.count / 2 else 1.0
        if steps and accepted < _LEAST_ACCEPTANCE * batch.count:
            shrink = min(shrink, 0.75)
        following = replace(
            chain,
            parameters={name: chunk[name][-1].copy() for name in shapes},
            inverse_metric=inverse_metric(model, self.maps, state),
            step_size=shrink * (chain.step_size or figures["step_size"]),
        )
        return following, batch
