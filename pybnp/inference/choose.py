"""The rule behind `engine="auto"`. It looks at sizes and at draws, never at a clock."""

from typing import Any

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.numerics import expand
from pybnp.inference.run import Run
from pybnp.inference.settings import Settings
from pybnp.inference.stan.coordinates import coefficient_role
from pybnp.inference.stan.data import Preconditioner
from pybnp.inference.stan.sampler import FIRST_DRAWS, WARMUP_ITERATIONS, StanSampler, draw_cost
from pybnp.inference.stan.tabulated import may_tabulate, tabulated
from pybnp.inference.verdict import Verdict
from pybnp.model.model import Draws, Model
from pybnp.model.with_common import WithCommon

STAN_MINUTES = 10.0
# Leapfrog steps in a typical trajectory of NUTS. As many are taken to mix like one Gibbs sweep.
_STEPS = 40
# Beyond this many steps for each effective draw, Stan takes minutes where Gibbs takes seconds.
_SLOWEST_MIXING = 750


def choose_engine(pilot: Run[Any], settings: Settings) -> tuple[str, str]:
    """The engine, and the reason for it."""
    if settings.engine != "auto":
        return settings.engine, "as asked"
    model, information = pilot.sampler.model, pilot.chains[0].information
    if may_tabulate(model):
        model = tabulated(model, pilot.draws(), information)
    steps = _STEPS * pilot.kept * settings.chains / max(pilot.verdict(100).min_ess, 1)
    steps = max(steps, _offset_steps(model, pilot))
    if stan_minutes(model, settings, steps) <= STAN_MINUTES and steps <= _SLOWEST_MIXING:
        steps = max(steps, _centred_steps(model, pilot.draws(), expand(information)))
    minutes = stan_minutes(model, settings, steps)
    if minutes <= STAN_MINUTES and steps > _SLOWEST_MIXING:
        return "gibbs", f"Stan was estimated to take {steps:,.0f} steps for each effective draw"
    need = "under a minute" if minutes < 1 else f"about {minutes:,.0f} minutes"
    reason = f"Stan was estimated to need {need} on two cores, against a limit of {STAN_MINUTES:g}"
    return "stan" if minutes <= STAN_MINUTES else "gibbs", reason


def _offset_steps(model: Model, pilot: Run[Any]) -> float:
    """Stan's steps per effective draw where fixed terms or drift are correlated with much else.

    Its steps must be as short as the narrowest direction with all else held still. The pilot's
    moves take the rest along, so it is not slowed.
    """
    if not isinstance(likelihood := model.likelihood, WithCommon):
        return 0.0
    parameters, offsets = pilot.draws().parameters, likelihood.offsets
    sds = np.hstack([parameters[name] for name in offsets.names]).std(axis=0)
    curvature = likelihood.curvature(pilot.chains[0].common.weights).of_offsets(offsets)
    return float(20 * np.sqrt(np.linalg.eigvalsh(sds[:, None] * curvature * sds)[-1]))


def _centred_steps(model: Model, draws: Draws, information: Floats) -> float:
    """Stan's steps per effective draw from two causes that do not slow the pilot.

    To change a spread it must move every unit. And a unit that may belong to either of two distant
    components must cross the gap, which shows as a posterior much wider than its curvature.
    """
    if coefficient_role(model) != "sampled":
        return 0.0
    weights = np.array([state.overall_weights(model.market_sizes) for state in draws])
    log_precisions = np.log((draws.arrays["roots"] ** 2).sum(axis=-1))
    log_sds = -0.5 * np.einsum("dk,dka->da", weights, log_precisions)
    maps = Preconditioner.from_pilot(model, draws, information)
    curvature = information.transpose(2, 0, 1) + maps.whitener @ maps.whitener.T
    widths = np.linalg.eigvalsh(maps.units.root.swapaxes(1, 2) @ curvature @ maps.units.root)
    return float(20 * model.n_units * log_sds.var(axis=0).max() + 35 * widths.max())


def gradient_microseconds(model: Model) -> float:
    """Roughly what one gradient of the Stan program costs."""
    n, p, count = model.n_units, model.n_terms, model.population.n_components
    pairs = p + len(model.components.below[0])
    cost = 20 + count * (2 + 0.1 * p * p) + 0.015 * n * count
    points = model.likelihood.observed is not None and model.likelihood.stan_integrates
    if points or not model.components.has_spread:
        return cost + count * (model.likelihood.stan_cost() + 0.005 * n * p)
    return cost + model.likelihood.stan_cost() + n * (0.005 * pairs + 0.002 * p * p + 0.02 * p)


def stan_minutes(model: Model, settings: Settings, steps: float) -> float:
    """How long Stan should take on two cores, given its leapfrog steps per effective draw."""
    needed = max(1.5 * settings.min_ess * steps / settings.chains, FIRST_DRAWS * _STEPS)
    if settings.draws:
        needed = settings.draws * _STEPS * draw_cost(model)
    return _minutes(model, settings.chains * (WARMUP_ITERATIONS * _STEPS + needed))


def will_overrun(run: Run[Any], settings: Settings, verdict: Verdict) -> bool:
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
