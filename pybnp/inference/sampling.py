"""From a model to its posterior: run a pilot, pick the engine, and sample."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import loky
import numpy as np
from tqdm.auto import tqdm

from pybnp.cmdstan import build
from pybnp.core.arrays import Floats, Ints
from pybnp.core.cores import using_cores
from pybnp.core.numerics import expand, one_thread
from pybnp.inference.checkpoint import Checkpoint
from pybnp.inference.choose import (
    STAN_MINUTES,
    estimate,
    obstacle,
    offset_steps,
    stan_minutes,
    sweeps_per_draw,
    will_overrun,
)
from pybnp.inference.gibbs.chain import Chain
from pybnp.inference.gibbs.sampler import GibbsSampler
from pybnp.inference.gibbs.starts import one_segment_start
from pybnp.inference.run import Run
from pybnp.inference.settings import Settings
from pybnp.inference.stan.data import Preconditioner
from pybnp.inference.stan.sampler import StanSampler, duration_for
from pybnp.inference.stan.tabulated import Tabulated, may_tabulate, tabulated
from pybnp.inference.truncation import grown, truncation_notes
from pybnp.inference.verdict import Verdict
from pybnp.inference.workers import Workers, workers
from pybnp.model.model import Draws, Model
from pybnp.population.common import FIXED
from pybnp.population.population import Population
from pybnp.population.scale import Scale
from pybnp.population.weights import Weights

MixtureRun = Run[GibbsSampler | StanSampler]


@dataclass(frozen=True)
class Posterior:
    """All that sampling leaves behind. It holds none of the data's rows."""

    population: Population
    scale: Scale
    market_sizes: Ints
    shared_names: tuple[str, ...]
    trace: dict[str, Floats]
    draws: Draws
    unit_means: Floats
    verdict: Verdict
    engine: str
    reason: str
    draws_per_chain: int
    seed: int
    notes: tuple[str, ...]

    @property
    def n_chains(self) -> int:
        return len(self.trace["coef_mean"])

    # These have all the formula's P terms, fixed ones included, in the user's units.

    def whole_trace(self, name: str = "population_mean") -> Floats:
        """A trace of mean coefficients, as (chain, draw, ..., P)."""
        if (common := self.scale.common) is None or not self.scale.n_fixed:
            return self.trace[name]
        return common.whole(self.trace[name], self.trace[FIXED])

    @property
    def whole_unit_means(self) -> Floats:
        """The units' (n, P) posterior means."""
        if (common := self.scale.common) is None or not self.scale.n_fixed:
            return self.unit_means
        return common.whole(self.unit_means, self.trace[FIXED].mean(axis=(0, 1)))

    def whole_coefficients(self, draw: int) -> Floats:
        """The units' (n, P) coefficients in one of the `draws`."""
        state = self.draws[draw]
        return self.scale.whole(self.scale.to_user(state.coefficients.T), state.parameters)


@dataclass(frozen=True)
class Job:
    """How one fit is sampled, and where."""

    settings: Settings
    seed: int
    pool: Workers
    checkpoint: Checkpoint = field(default_factory=Checkpoint)


def sample(
    model: Model,
    settings: Settings,
    checkpoint: Checkpoint,
    doubts: Callable[[Posterior], bool] = lambda posterior: False,
) -> Posterior:
    """Sample a model until its chains pass the checks and raise no `doubts`, or reach their cap."""
    with one_thread(), workers(settings.chains, settings.executor) as pool:
        job = Job(settings, checkpoint.seed(settings), pool, checkpoint)
        if pool.local and (settings.engine == "stan" or _surely_stan(model, settings)):
            # Compile while the pilot runs. A failure comes back when a chain asks for the program.
            pool.stan.submit(build.executable, likely_program(model), cancel=pool.cancel)
        origin, asked = find_origin(model, job), model.population.weights
        while True:
            pilot = run_pilot(model, origin, job)
            model = pilot.sampler.model
            run, reason = _chosen_run(pilot, job)
            spare = pilot if settings.engine == "auto" and run.sampler.name == "stan" else None
            del pilot  # Its snapshots take as much memory as the run's.
            verdict = _until_done(run, job, doubts)
            if spare is not None and verdict.failures and not settings.draws:
                run = _gibbs_run(spare, settings)
                reason = "Stan mixed too slowly to finish in a few minutes"
                verdict = _until_done(run, job, doubts)
            larger = grown(model.population, run.trace(), final=True)
            if larger is None:
                return finish(run, verdict, asked, reason, job.seed)
            model = replace(model, population=larger)


def find_origin(model: Model, job: Job) -> Chain:
    """A chain for the others to start near."""
    if (origin := job.checkpoint.recall("origin")) is None:
        # No chain is running yet, so this stage may take the cores of all of them.
        cores, quiet = loky.cpu_count() if job.pool.local else 1, not job.settings.progress
        bar = tqdm(desc="Finding a start", unit=" sweeps", leave=False, disable=quiet)
        with bar, using_cores(cores):
            origin = one_segment_start(model, bar.update, job.settings.effort)
        job.checkpoint.keep("origin", origin)
    return origin


def run_pilot(model: Model, origin: Chain, job: Job) -> MixtureRun:
    """Warm up Gibbs chains and take their first draws, at a truncation that does not bind."""
    pool, progress = job.pool, job.settings.progress
    while True:
        sampler = GibbsSampler(model, pool.cores, job.settings.effort)
        run = Run(sampler, [])
        run.resume(job.checkpoint, _stage("pilot", model, job))
        if not run.chains:
            seeds = np.random.SeedSequence(job.seed).spawn(job.settings.chains)
            starts = [pool.gibbs.submit(sampler.warm_up, origin, own) for own in seeds]
            waiting = tqdm(starts, "Warming up", leave=False, unit=" chains", disable=not progress)
            run.chains = [start.result() for start in waiting]
        if not run.taken:
            run.advance(sampler.first_draws, pool, progress)
        larger = grown(model.population, run.trace(), final=False)
        if larger is None:
            return run
        model = replace(model, population=larger)


def _chosen_run(pilot: MixtureRun, job: Job) -> tuple[MixtureRun, str]:
    """The chains that follow the pilot, and the reason for their engine."""
    settings, model = job.settings, pilot.sampler.model
    if settings.engine != "auto":
        run = stan_run(pilot) if settings.engine == "stan" else _gibbs_run(pilot, settings)
        return run, "as asked"
    sweeps, least = sweeps_per_draw(pilot), offset_steps(pilot)
    minutes = stan_minutes(model, settings, sweeps, least=least)
    # A large model is ruled out by its size, before its changes of variables are worked out.
    if minutes <= STAN_MINUTES or may_tabulate(model):
        run = stan_run(pilot)
        assert isinstance(run.sampler, StanSampler)
        model, apart = run.sampler.model, run.sampler.maps.units.by_component
        if (minutes := stan_minutes(model, settings, sweeps, apart, least)) <= STAN_MINUTES:
            problem = obstacle(model.likelihood.program, job.pool)
            return (_gibbs_run(pilot, settings), problem) if problem else (run, estimate(minutes))
    return _gibbs_run(pilot, settings), estimate(minutes)


def stan_run(pilot: MixtureRun) -> MixtureRun:
    """Stan chains, each where its own pilot stopped."""
    draws = pilot.draws()
    information = expand(np.mean([chain.information for chain in pilot.chains], axis=0))
    model = tabulated(pilot.sampler.model, draws, information)
    maps = Preconditioner.from_pilot(model, draws, information)
    sampler = StanSampler(model, maps, duration_for(sweeps_per_draw(pilot)))
    # The pilot may yet carry on, so its own streams stay as they are.
    rngs = [np.random.default_rng(deepcopy(chain.rng).integers(2**63)) for chain in pilot.chains]
    starts = zip(pilot.chains, rngs, strict=True)
    return Run(sampler, [sampler.start(chain.state, rng) for chain, rng in starts])


def _gibbs_run(pilot: MixtureRun, settings: Settings) -> MixtureRun:
    """A stated number of draws starts a fresh record, and the pilot's become warm-up."""
    if settings.draws:
        return Run(pilot.sampler, list(pilot.chains))
    return replace(pilot, chains=list(pilot.chains))


def finish(run: MixtureRun, verdict: Verdict, asked: Weights, reason: str, seed: int) -> Posterior:
    """Package a run. `asked` are the weights before any truncation grew."""
    model, trace, scale = run.sampler.model, run.trace(), run.sampler.model.likelihood.scale
    return Posterior(
        population=model.population,
        scale=scale,
        market_sizes=model.market_sizes,
        shared_names=tuple(model.likelihood.report_parameters(model.likelihood.first_parameters())),
        trace=trace,
        draws=model.likelihood.kept(run.draws(), seed),
        unit_means=scale.offset + scale.differences_to_user(run.coefficient_means().T),
        verdict=verdict,
        engine=run.sampler.name,
        reason=reason,
        draws_per_chain=run.kept,
        seed=seed,
        notes=truncation_notes(asked, model.population.weights, trace),
    )


def likely_program(model: Model) -> str | Path:
    """The program that Stan will run, unless the pilot shows that a table would be too large."""
    return Tabulated.program if may_tabulate(model) else model.likelihood.program


def _surely_stan(model: Model, settings: Settings) -> bool:
    return settings.engine == "auto" and stan_minutes(model, settings, 200) < STAN_MINUTES


def _stage(role: str, model: Model, job: Job) -> str:
    weights = model.population.weights
    return f"{job.seed}-{role}-{weights.n_components}-{weights.n_mixes}"


def _until_done(run: MixtureRun, job: Job, doubts: Callable[[Posterior], bool]) -> Verdict:
    def doubted(verdict: Verdict) -> bool:
        return doubts(finish(run, verdict, run.sampler.model.population.weights, "", job.seed))

    settings = job.settings
    run.resume(job.checkpoint, _stage(run.sampler.name, run.sampler.model, job))
    gives_up = partial(will_overrun, run, settings) if settings.engine == "auto" else None
    return run.until_done(settings, job.pool, gives_up, doubted)
