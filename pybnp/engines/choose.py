"""The rule behind `engine="auto"`. It looks at sizes and at draws, never at a clock."""

import numpy as np

from pybnp.engines.nuts.data import Preconditioner, coefficient_role
from pybnp.engines.nuts.sampler import WARMUP_ITERATIONS, StanSampler
from pybnp.engines.run import Run
from pybnp.engines.settings import Settings
from pybnp.engines.verdict import Verdict
from pybnp.model.model import Model
from pybnp.numerics import expand

STAN_MINUTES = 10.0
# Leapfrog steps in a typical trajectory, and Stan's draws per effective draw for each of Gibbs's.
_STEPS = 40
_RELATIVE_AUTOCORRELATION = 6.0
# Beyond this many draws per effective draw, four chains would need over half of Stan's cap.
_SLOWEST_MIXING = 110


def choose_engine(pilot: Run, settings: Settings) -> tuple[str, str]:
    """The engine, and the reason for it."""
    if settings.engine != "auto":
        return settings.engine, "as asked"
    model = pilot.sampler.model
    lag = _RELATIVE_AUTOCORRELATION * pilot.kept * settings.chains
    lag /= max(pilot.verdict(100).min_ess, 1)
    if stan_minutes(model, settings, lag) <= STAN_MINUTES:
        lag = max(lag, _centred_lag(pilot))
    minutes = stan_minutes(model, settings, lag)
    if minutes <= STAN_MINUTES and lag > _SLOWEST_MIXING:
        return "gibbs", f"Stan was estimated to take {lag:,.0f} draws for each effective one"
    need = "under a minute" if minutes < 1 else f"about {minutes:,.0f} minutes"
    reason = f"Stan was estimated to need {need} on two cores, against a limit of {STAN_MINUTES:g}"
    return "stan" if minutes <= STAN_MINUTES else "gibbs", reason


def _centred_lag(pilot: Run) -> float:
    """Stan's draws per effective draw from two causes that do not slow the pilot.

    To change a spread it must move every unit. And a unit that may belong to either of two distant
    components must cross the gap, which shows as a posterior much wider than its curvature.
    """
    model, draws = pilot.sampler.model, pilot.draws()
    if coefficient_role(model) != "sampled":
        return 0.0
    weights = np.array([state.overall_weights(model.market_sizes) for state in draws])
    log_precisions = np.log((draws.arrays["roots"] ** 2).sum(axis=-1))
    log_sds = -0.5 * np.einsum("dk,dka->da", weights, log_precisions)
    information = expand(pilot.chains[0].information)
    maps = Preconditioner.from_pilot(model, draws, information)
    curvature = information.transpose(2, 0, 1) + maps.whitener @ maps.whitener.T
    widths = np.linalg.eigvalsh(maps.units.root.swapaxes(1, 2) @ curvature @ maps.units.root)
    return float(3 * model.n_units * log_sds.var(axis=0).max() + 5 * widths.max())


def gradient_microseconds(model: Model) -> float:
    """Roughly what one gradient of the Stan program costs."""
    n, p, count = model.n_units, model.n_terms, model.mixture.n_components
    pairs = p * (p + 1) / 2 if model.mixture.covariance == "full" else p
    cost = 20 + count * (2 + 0.1 * p * p) + 0.015 * n * count
    if model.mixture.covariance == "none":
        return cost + count * (model.likelihood.stan_cost() + 0.005 * n * p)
    return cost + model.likelihood.stan_cost() + n * (0.005 * pairs + 0.002 * p * p + 0.02 * p)


def stan_minutes(model: Model, settings: Settings, lag: float) -> float:
    """How long Stan should take on two cores, given its draws per effective draw."""
    needed = 1.5 * settings.min_ess * lag / settings.chains
    draws = settings.draws or max(needed, StanSampler.first_draws)
    return _minutes(model, settings.chains * (WARMUP_ITERATIONS + draws) * _STEPS)


def hopeless(run: Run, verdict: Verdict, settings: Settings) -> bool:
    """Whether a Stan run's own draws show that it will overrun the limit, or its cap on draws.

    One round says too little: ESS is underestimated until chains are much longer than their memory.
    """
    if not isinstance(run.sampler, StanSampler) or run.taken <= run.sampler.first_draws:
        return False
    needed = run.taken * max(settings.min_ess / max(verdict.min_ess, 1), 1.4)
    if needed > 0.75 * run.cap(settings.min_ess):
        return True
    steps = settings.chains * needed * run.trace()["n_steps"].mean()
    return _minutes(run.sampler.model, steps) > 1.5 * STAN_MINUTES


def _minutes(model: Model, steps: float) -> float:
    return steps * gradient_microseconds(model) / 2 / 60e6
