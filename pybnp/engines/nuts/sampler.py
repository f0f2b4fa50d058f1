"""The Stan engine: run CmdStan's NUTS from a pilot's state, and record what it wrote."""

import tempfile
import threading
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from pybnp.arrays import Floats
from pybnp.cmdstan import build, process
from pybnp.cmdstan.inputs import write_json
from pybnp.cmdstan.output import read_draws
from pybnp.engines.nuts.data import Preconditioner, stan_data
from pybnp.engines.nuts.parameters import Parameters, inverse_metric, to_parameters, to_states
from pybnp.engines.recording import Batch, Recorder, Thinning
from pybnp.engines.verdict import MAX_DIVERGENT_SHARE
from pybnp.model.labels import component_fits, draw_integrated, draw_labels
from pybnp.model.model import Model, State
from pybnp.numerics import one_thread

WARMUP_ITERATIONS = 60
_MAX_DEPTH = 7
_TARGET_ACCEPTANCE = 0.75
FIGURES = {
    "lp__": "lp",
    "accept_stat__": "acceptance_rate",
    "stepsize__": "step_size",
    "n_leapfrog__": "n_steps",
    "divergent__": "diverging",
    "energy__": "energy",
}


@dataclass(frozen=True)
class StanChain:
    """Where a chain stands. Its step size is None until warm-up has found one."""

    parameters: Parameters
    inverse_metric: Floats
    step_size: float | None
    rng: np.random.Generator


@dataclass(frozen=True)
class StanSampler:
    """Takes a chain and returns it further on, so that pieces can run on any executor."""

    model: Model
    maps: Preconditioner
    name: ClassVar[str] = "stan"
    first_draws: ClassVar[int] = 256
    max_draws: ClassVar[int] = 8192
    piece: ClassVar[int] = 512

    def start(self, state: State, rng: np.random.Generator) -> StanChain:
        """A chain at a pilot's state."""
        parameters = to_parameters(self.model, self.maps, state)
        return StanChain(parameters, inverse_metric(self.model, self.maps, state), None, rng)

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
        chain = deepcopy(chain)
        executable = build.executable(self.model.likelihood.program, cancel=cancel)
        with tempfile.TemporaryDirectory(prefix="pybnp-") as name:
            folder = Path(name)
            write_json(folder / "data.json", stan_data(self.model, self.maps))
            process.run(
                executable,
                self.prepare(chain, count, folder, "chain"),
                on_line=lambda line: _count_draw(line, on_draw),
                cancel=cancel,
                folder=folder,
            )
            with one_thread():
                return self.collect(chain, folder / "chain.csv", first, thinning)

    def prepare(self, chain: StanChain, count: int, folder: Path, stem: str) -> list[str]:
        """Write a chain's start and metric beside data.json. Returns CmdStan's arguments."""
        # JSON cannot give an empty matrix its shape, so those are left out.
        start = {name: value for name, value in chain.parameters.items() if value.size}
        write_json(folder / f"{stem}_init.json", start)
        write_json(folder / f"{stem}_metric.json", {"inv_metric": chain.inverse_metric})
        warmup = ["num_warmup=0", "adapt", "engaged=0"]
        if chain.step_size is None:
            # Spending all of warm-up in the last buffer tunes the step size and keeps our metric.
            warmup = [f"num_warmup={WARMUP_ITERATIONS}", "adapt", f"delta={_TARGET_ACCEPTANCE}"]
            warmup += ["init_buffer=0", "window=0", f"term_buffer={WARMUP_ITERATIONS}"]
        return [
            *("sample", f"num_samples={count}", *warmup),
            *("algorithm=hmc", "engine=nuts", f"max_depth={_MAX_DEPTH}", "metric=diag_e"),
            *(f"metric_file={stem}_metric.json", f"stepsize={chain.step_size or 0.1!r}"),
            *("data", "file=data.json", f"init={stem}_init.json"),
            *("random", f"seed={chain.rng.integers(2**31)}"),
            *("output", f"file={stem}.csv", "refresh=1", "sig_figs=9"),
        ]

    def collect(
        self, chain: StanChain, csv: Path, first: int, thinning: Thinning
    ) -> tuple[StanChain, Batch]:
        """Record a run's draws, drawing the labels that Stan summed out."""
        model, recorder = self.model, Recorder(self.model, first, thinning)
        shapes = {name: value.shape for name, value in chain.parameters.items()}
        for chunk in read_draws(csv, shapes | dict.fromkeys(FIGURES, ())):
            for draw, state in enumerate(to_states(model, self.maps, chunk)):
                figures = {ours: float(chunk[theirs][draw]) for theirs, ours in FIGURES.items()}
                if model.likelihood.stan_integrates and model.mixture.covariance != "none":
                    draw_integrated(model, state, chain.rng)
                elif len(state.means) > 1 or model.mixture.covariance == "none":
                    draw_labels(model, state, component_fits(model, state), chain.rng)
                log_likelihood, _ = model.likelihood.evaluate(state.coefficients, state.shared)
                recorder.add(state, log_likelihood, **figures)
        batch = recorder.batch()
        # Smaller steps are the cure for divergences, and the draws so far will be outgrown.
        shrink = 0.6 if batch.divergences > MAX_DIVERGENT_SHARE * batch.count / 2 else 1.0
        following = replace(
            chain,
            parameters={name: chunk[name][-1].copy() for name in shapes},
            inverse_metric=inverse_metric(model, self.maps, state),
            step_size=shrink * figures["step_size"],
        )
        return following, batch


def _count_draw(line: str, on_draw: Callable[[], object]) -> None:
    if line.startswith("Iteration:") and "Sampling" in line:
        on_draw()
