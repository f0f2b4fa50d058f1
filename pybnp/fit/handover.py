"""A study, cut in two around its Stan run: what starts the chains, and what follows."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from pybnp.cmdstan.output import read_setting
from pybnp.core.arrays import Floats
from pybnp.fit.base import BaseFit, Fit
from pybnp.inference.choose import offset_steps, stan_draws, sweeps_per_draw
from pybnp.inference.run import Run
from pybnp.inference.sampling import Job, find_origin, finish, run_pilot, stan_run
from pybnp.inference.settings import Settings
from pybnp.inference.stan.data import Preconditioner, stan_data
from pybnp.inference.stan.parameters import Parameters
from pybnp.inference.stan.sampler import TUNING, StanChain, StanSampler, uses_static_hmc
from pybnp.inference.stan.tabulated import Tabulated
from pybnp.inference.workers import workers
from pybnp.population.population import Population
from pybnp.population.scale import Scale

if TYPE_CHECKING:
    from pybnp.fit.study import Study

F = TypeVar("F", bound=Fit)
REASON = "exported and run by CmdStan"
# An exported run cannot go on until it passes, so it takes this many times the estimate.
_ROOM, LEAST_DRAWS = 2, 1000


@dataclass(frozen=True)
class Start:
    """What CmdStan needs: a program, its data, and each chain's arguments by name."""

    program: str | Path
    data: dict[str, Any]
    arguments: dict[str, list[str]]
    draws: int
    tuning: dict[str, list[str]] = field(default_factory=dict)
    """The runs, if any, that must first find each chain's step size."""
    duration: float = 0.0
    """Of the trajectories that follow those runs."""


class Pending(Protocol):
    """A study that waits for CmdStan's output."""

    def finish(self, outputs: Sequence[Path], draws: int, seed: int, min_ess: float) -> BaseFit:
        """The fit, from each chain's CSV file of `draws` draws."""


@dataclass(frozen=True)
class PendingMixture:
    """A mixture's study, less its likelihood, which the table and the scale make again."""

    study_class: type
    study_fields: dict[str, Any]
    scale: Scale
    population: Population
    maps: Preconditioner
    parameters: Parameters  # any chain's, for their shapes
    grid: tuple[Floats, Floats] | None  # the nodes and widths of a tabulated likelihood
    duration: float

    @classmethod
    def start(
        cls, study: "Study[Any]", settings: Settings, seed: int, folder: Path, names: Sequence[str]
    ) -> tuple["PendingMixture", Start]:
        """Run each chain's pilot, and write its start and metric into `folder`."""
        with workers(settings.chains, settings.executor) as pool:
            job, model = Job(settings, seed, pool), study.model()
            pilot = run_pilot(model, find_origin(model, job), job)
        run = stan_run(pilot)
        sampler, model = run.sampler, run.sampler.model
        assert isinstance(sampler, StanSampler)
        sweeps, apart = sweeps_per_draw(pilot), sampler.maps.units.by_component
        needed = _ROOM * stan_draws(model, settings, sweeps, apart, offset_steps(pilot))
        draws = settings.draws or int(np.clip(needed, LEAST_DRAWS, run.cap(settings.min_ess)))
        arguments, tuning = {}, {}
        for name, chain in zip(names, run.chains, strict=True):
            if uses_static_hmc(model):
                tuning[name + TUNING] = sampler.prepare(chain, 1, folder, name, TUNING)
            # The script puts the step size that it finds in place of this one.
            tuned = replace(chain, step_size=1.0 if tuning else None)
            arguments[name] = sampler.prepare(tuned, draws, folder, name)
        # The folder travels, so the columns that the model does not use stay behind.
        study = replace(study, arguments=study.specification.arguments)
        fields = {name: getattr(study, name) for name in inspect.signature(type(study)).parameters}
        del fields["likelihood"]
        likelihood = model.likelihood
        pending = cls(
            type(study),
            fields,
            likelihood.scale,
            model.population,
            sampler.maps,
            run.chains[0].parameters,
            (likelihood.nodes, likelihood.widths) if isinstance(likelihood, Tabulated) else None,
            sampler.duration,
        )
        data = stan_data(model, sampler.maps)
        return pending, Start(likelihood.program, data, arguments, draws, tuning, sampler.duration)

    def finish(self, outputs: Sequence[Path], draws: int, seed: int, min_ess: float) -> BaseFit:
        table, kind = self.study_fields["table"], self.study_fields["kind"]
        likelihood = kind.sampled_likelihood(table, self.scale)
        study = self.study_class(likelihood=likelihood, **self.study_fields)
        asked = study.model()
        ran = Tabulated(likelihood, *self.grid) if self.grid else asked.likelihood
        model = replace(asked, likelihood=ran, population=self.population)
        steps = [float(read_setting(output, "stepsize")) for output in outputs]
        sampler = StanSampler(model, self.maps, self.duration)
        return collected(
            study, sampler, self.parameters, outputs, draws, seed, min_ess, steps=steps
        )


def collected(
    study: "Study[F]",
    sampler: StanSampler,
    parameters: Parameters,
    outputs: Sequence[Path],
    draws: int,
    seed: int,
    min_ess: float,
    *,
    steps: Sequence[float] = (),
    reason: str = REASON,
) -> F:
    """The fit from finished chains. Without their step sizes, they are taken to have run NUTS."""
    thinning = sampler.thinning(draws, len(outputs), min_ess)
    chains = [
        StanChain(parameters, np.empty(0), step, rng)
        for step, rng in zip_longest(steps, output_rngs(seed, outputs))
    ]
    batches = [
        [sampler.collect(chain, output, 0, thinning)[1]]
        for chain, output in zip(chains, outputs, strict=True)
    ]
    run, asked = Run(sampler, chains, batches, draws), study.model().population.weights
    return study.result(finish(run, run.verdict(min_ess), asked, reason, seed))


def output_rngs(seed: int, outputs: Sequence[Path]) -> list[np.random.Generator]:
    """A stream for each chain's labels, apart from those that started the chains."""
    return np.random.default_rng([seed, 1]).spawn(len(outputs))
