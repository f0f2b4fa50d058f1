"""From a model to its posterior: calibrate, run a pilot, pick the engine, and sample."""

import secrets
from dataclasses import dataclass, replace

import numpy as np
from tqdm.auto import tqdm

from pybnp.arrays import Floats, Ints
from pybnp.cmdstan import build
from pybnp.engines.calibration import calibrate
from pybnp.engines.choose import STAN_MINUTES, hopeless, stan_minutes
from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.sampler import GibbsSampler
from pybnp.engines.nuts.data import Preconditioner
from pybnp.engines.nuts.sampler import StanSampler
from pybnp.engines.run import Run
from pybnp.engines.settings import Settings
from pybnp.engines.truncation import grown, truncation_notes
from pybnp.engines.verdict import Verdict
from pybnp.engines.workers import Workers, workers
from pybnp.model.heterogeneity import Mixture
from pybnp.model.model import Draws, Model
from pybnp.model.prior import BaseMeasure, Prior
from pybnp.model.scale import Scale
from pybnp.numerics import expand, one_thread


@dataclass(frozen=True)
class Posterior:
    """All that sampling leaves behind. It holds none of the data's rows."""

    mixture: Mixture
    base: BaseMeasure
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


def sample(model: Model, prior: Prior, terms: tuple[str, ...], settings: Settings) -> Posterior:
    """Sample a model whose base measure is yet to be set."""
    seed = secrets.randbits(31) if settings.seed is None else int(settings.seed)
    prior.applied_to(model.base, model.likelihood.scale, terms)
    with one_thread(), workers(settings.chains, settings.executor) as pool:
        if pool.local and (settings.engine == "stan" or _surely_stan(model, settings)):
            # Compile while the pilot runs. A failure comes back when a chain asks for the program.
            pool.stan.submit(build.executable, model.likelihood.program, cancel=pool.cancel)
        model, origin = with_prior(model, prior, terms, settings)
        asked = model.mixture
        while True:
            pilot = run_pilot(model, origin, seed, settings, pool)
            run, reason = _choose(pilot, settings)
            verdict = _until_done(run, settings, pool)
            if (
                settings.engine == "auto"
                and run is not pilot
                and verdict.failures
                and not settings.draws
            ):
                run, reason = pilot, f"Stan mixed too slowly to finish in {STAN_MINUTES:g} minutes"
                verdict = _until_done(run, settings, pool)
            model = run.sampler.model
            larger = grown(model.mixture, run.trace(), final=True)
            if larger is None:
                return finish(run, verdict, asked, reason, seed)
            model = replace(model, mixture=larger)


def with_prior(
    model: Model, prior: Prior, terms: tuple[str, ...], settings: Settings
) -> tuple[Model, Chain]:
    """The model with its base measure, and a chain for the others to start near."""
    with tqdm(
        desc="Scaling the prior", unit=" sweeps", leave=False, disable=not settings.progress
    ) as bar:
        model, origin = calibrate(model, learn=not prior.complete, on_sweep=bar.update)
    return replace(model, base=prior.applied_to(model.base, model.likelihood.scale, terms)), origin


def run_pilot(model: Model, origin: Chain, seed: int, settings: Settings, pool: Workers) -> Run:
    """Warm up Gibbs chains and take their first draws, at a truncation that does not bind."""
    while True:
        sampler = GibbsSampler(model)
        seeds = np.random.SeedSequence(seed).spawn(settings.chains)
        starts = [pool.gibbs.submit(sampler.warm_up, origin, own) for own in seeds]
        waiting = tqdm(
            starts, "Warming up", leave=False, unit=" chains", disable=not settings.progress
        )
        run = Run(sampler, [start.result() for start in waiting])
        run.advance(sampler.first_draws, pool, settings.progress)
        larger = grown(model.mixture, run.trace(), final=False)
        if larger is None:
            return run
        model = replace(model, mixture=larger)


def stan_run(pilot: Run) -> Run:
    """Stan chains, each where its own pilot stopped."""
    model = pilot.sampler.model
    information = expand(np.mean([chain.information for chain in pilot.chains], axis=0))
    sampler = StanSampler(model, Preconditioner.from_pilot(model, pilot.draws(), information))
    return Run(
        sampler, [sampler.start(chain.state, chain.rng.spawn(1)[0]) for chain in pilot.chains]
    )


def finish(run: Run, verdict: Verdict, asked: Mixture, reason: str, seed: int) -> Posterior:
    """Package a run. `asked` is the mixture before any truncation grew."""
    model, trace = run.sampler.model, run.trace()
    return Posterior(
        mixture=model.mixture,
        base=model.base,
        scale=model.likelihood.scale,
        market_sizes=model.market_sizes,
        shared_names=tuple(model.likelihood.report_shared(model.likelihood.first_shared())),
        trace=trace,
        draws=run.draws(),
        unit_means=run.unit_means(),
        verdict=verdict,
        engine=run.sampler.name,
        reason=reason,
        draws_per_chain=run.kept,
        seed=seed,
        notes=truncation_notes(asked, model.mixture, trace),
    )


def _surely_stan(model: Model, settings: Settings) -> bool:
    return settings.engine == "auto" and stan_minutes(model, settings, 100) < STAN_MINUTES


def _choose(pilot: Run, settings: Settings) -> tuple[Run, str]:
    engine, reason = settings.engine, "as asked"
    if engine == "auto":
        autocorrelation = pilot.kept * settings.chains / max(pilot.verdict(100).min_ess, 1)
        minutes = stan_minutes(pilot.sampler.model, settings, autocorrelation)
        engine = "stan" if minutes <= STAN_MINUTES else "gibbs"
        need = "under a minute" if minutes < 1 else f"about {minutes:,.0f} minutes"
        reason = (
            f"Stan was estimated to need {need} on two cores, against a limit of {STAN_MINUTES:g}"
        )
    if engine == "stan":
        return stan_run(pilot), reason
    # A stated number of draws starts a fresh record, and the pilot's become warm-up.
    return (Run(pilot.sampler, pilot.chains) if settings.draws else pilot), reason


def _until_done(run: Run, settings: Settings, pool: Workers) -> Verdict:
    run.min_ess = settings.min_ess
    if not run.taken:
        first = settings.draws or run.sampler.first_draws
        run.advance(first, pool, settings.progress, keep_all=bool(settings.draws))
    while True:
        verdict = run.verdict(settings.min_ess)
        total = None if settings.draws or not verdict.failures else run.next_total(verdict)
        if total is None or (settings.engine == "auto" and hopeless(run, verdict, settings)):
            return verdict
        run.advance(total, pool, settings.progress)
