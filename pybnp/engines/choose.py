"""The rule behind `engine="auto"`. It looks at sizes and at draws, never at a clock."""

from pybnp.engines.nuts.sampler import WARMUP_ITERATIONS, StanSampler
from pybnp.engines.run import Run
from pybnp.engines.settings import Settings
from pybnp.engines.verdict import Verdict
from pybnp.model.model import Model

STAN_MINUTES = 10.0
# Leapfrog steps in a typical trajectory, and Stan's draws per effective draw for each of Gibbs's.
_STEPS = 40
_RELATIVE_AUTOCORRELATION = 6.0


def gradient_microseconds(model: Model) -> float:
    """Roughly what one gradient of the Stan program costs."""
    n, p, count = model.n_units, model.n_terms, model.mixture.n_components
    pairs = p * (p + 1) / 2 if model.mixture.covariance == "full" else p
    cost = 20 + count * (2 + 0.1 * p * p) + 0.015 * n * count
    if model.mixture.covariance == "none":
        return cost + count * (model.likelihood.stan_cost() + 0.005 * n * p)
    return cost + model.likelihood.stan_cost() + n * (0.005 * pairs + 0.002 * p * p + 0.02 * p)


def stan_minutes(model: Model, settings: Settings, autocorrelation: float) -> float:
    """How long Stan should take on two cores, given the pilot's draws per effective draw."""
    needed = 1.5 * settings.min_ess * _RELATIVE_AUTOCORRELATION * autocorrelation / settings.chains
    draws = settings.draws or max(needed, StanSampler.first_draws)
    return _minutes(model, settings.chains * (WARMUP_ITERATIONS + draws) * _STEPS)


def hopeless(run: Run, verdict: Verdict, settings: Settings) -> bool:
    """Whether a Stan run's own draws show that it will overrun the limit, or its cap on draws.

    One round says too little: ESS is underestimated until chains are much longer than their memory.
    """
    if not isinstance(run.sampler, StanSampler) or run.taken <= run.sampler.first_draws:
        return False
    needed = run.taken * max(settings.min_ess / max(verdict.min_ess, 1), 1.4)
    if needed > 1.5 * run.cap(settings.min_ess):
        return True
    steps = settings.chains * needed * run.trace()["n_steps"].mean()
    return _minutes(run.sampler.model, steps) > 1.5 * STAN_MINUTES


def _minutes(model: Model, steps: float) -> float:
    return steps * gradient_microseconds(model) / 2 / 60e6
