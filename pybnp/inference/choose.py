"""The rule behind `engine="auto"`. It looks at sizes and at draws, never at a clock.

benchmarks/auto.py measures the constants, and sets each estimate beside the time that it took.
"""

from pathlib import Path
from typing import Any

import numpy as np

from pybnp.cmdstan import build
from pybnp.core.errors import ToolchainError
from pybnp.inference.run import Run
from pybnp.inference.settings import Settings
from pybnp.inference.stan.coordinates import coefficient_role
from pybnp.inference.stan.sampler import StanSampler, duration_for, first_draws, uses_static_hmc
from pybnp.inference.verdict import Verdict
from pybnp.inference.workers import Workers
from pybnp.model.model import Model
from pybnp.model.with_common import WithCommon

STAN_MINUTES = 3.0
# A run that is under way is left only if it will take this many times the limit.
_PATIENCE = 2.0
# The time of a gradient for each microsecond of `gradient_cost`.
SECONDS_PER_COST = 0.55e-6
# The duration of trajectories for an effective draw is a power of the pilot's sweeps for one.
_DURATION, _POWER = 2.3, 0.9
# Units that must cross between components take about this long, whatever the pilot's sweeps, so
# long as those are between a twentieth of it and all of it.
_CROSSING = 180.0
# A step's size is this over the fourth root of the dimension (Beskos and others, 2013).
_STEP_SIZE = 1.3
# The leapfrog steps in one of NUTS's trajectories. A mixture's reach the greatest depth.
_POOLED_STEPS, _NORMAL_STEPS = 7, 40
# Rounds overshoot, and the first quarter of a run that grew is dropped.
_OVERSHOOT = 1.5
# The steps that tuning, and writing and reading one draw, cost as much as.
_TUNING_STEPS, _WRITING_STEPS = 600, 5


def sweeps_per_draw(pilot: Run[Any]) -> float:
    """The pilot's sweeps for each effective draw of its slowest quantity."""
    return pilot.kept * len(pilot.chains) / max(pilot.verdict(100).min_ess, 1)


def stan_minutes(
    model: Model, settings: Settings, sweeps: float, by_component: bool = False, least: float = 0
) -> float:
    """How long Stan should take on two cores. Past its cap on draws it never ends."""
    steps, _ = _steps_and_draws(model, sweeps, by_component)
    draws = stan_draws(model, settings, sweeps, by_component, least)
    if draws > StanSampler.max_draws * max(settings.min_ess / 100, 1):
        return np.inf
    draws = max(draws, settings.draws or first_draws(model))
    total = settings.chains * (_TUNING_STEPS + draws * (steps + _WRITING_STEPS))
    return _minutes(model, by_component, total)


def stan_draws(
    model: Model, settings: Settings, sweeps: float, by_component: bool, least: float
) -> float:
    """The draws that a Stan chain should need, where Gibbs takes `sweeps` for an effective draw.

    It is taken to need no fewer than `least` steps for one.
    """
    steps, draws = _steps_and_draws(model, sweeps, by_component)
    return _OVERSHOOT * settings.min_ess * max(draws, least / steps) / settings.chains


def _steps_and_draws(model: Model, sweeps: float, by_component: bool) -> tuple[float, float]:
    """Stan's steps for each draw, and its draws for each effective one."""
    several = model.population.n_components > 1
    if not uses_static_hmc(model):
        steps = _NORMAL_STEPS if model.components.has_spread else _POOLED_STEPS
        return 2**model.likelihood.max_depth if several else steps, np.sqrt(sweeps) / 2
    duration, needed = duration_for(sweeps), _DURATION * sweeps**_POWER
    if several and not by_component:
        needed = float(np.clip(_CROSSING, sweeps, 20 * sweeps))
    return duration * (model.n_units * model.n_terms) ** 0.25 / _STEP_SIZE, needed / duration


def estimate(minutes: float) -> str:
    """An estimate in words, as the reason for an engine."""
    if minutes == np.inf:
        return "Stan was estimated to need more draws than it may take"
    need = f"{60 * minutes:.0f} seconds" if minutes < 2 else f"{minutes:,.1f} minutes"
    return (
        f"Stan was estimated to need {need} on two cores, against {STAN_MINUTES:g} minutes allowed"
    )


def obstacle(program: str | Path, pool: Workers) -> str | None:
    """Why Stan cannot run this program where the chains will, or None once it is compiled."""
    try:
        if pool.local:
            build.executable(program, cancel=pool.cancel)
        else:
            pool.stan.submit(build.executable, program).result()
    except ToolchainError as error:
        return f"Stan cannot run here: {str(error).splitlines()[0]} `pybnp doctor` says more"
    return None


def offset_steps(pilot: Run[Any]) -> float:
    """Stan's steps per effective draw where fixed terms or drift are correlated with much else.

    Its steps must be as short as the narrowest direction with all else held still. The pilot's
    moves take the rest along, so it is not slowed.
    """
    if not isinstance(likelihood := pilot.sampler.model.likelihood, WithCommon):
        return 0.0
    parameters, offsets = pilot.draws().parameters, likelihood.offsets
    sds = np.hstack([parameters[name] for name in offsets.names]).std(axis=0)
    curvature = likelihood.curvature(pilot.chains[0].common.weights).of_offsets(offsets)
    return float(20 * np.sqrt(np.linalg.eigvalsh(sds[:, None] * curvature * sds)[-1]))


def gradient_cost(model: Model, by_component: bool) -> float:
    """Roughly what one gradient of the Stan program costs, in the unit of `stan_cost`."""
    n, p, count = model.n_units, model.n_terms, model.population.n_components
    cost, own = 20 + count * (6 + 0.15 * p * p) + 0.015 * n * count, model.likelihood.stan_cost()
    role = coefficient_role(model)
    if role == "summed out":
        return cost + count * (own + 0.005 * n * p)
    own += (role == "sampled") * n * p * (0.05 + 0.002 * p)
    return cost + (count if by_component else 1) * own + 0.005 * n * p * count


def will_overrun(run: Run[Any], settings: Settings, verdict: Verdict) -> bool:
    """Whether a Stan run's own draws show that it will overrun the limit, or its cap on draws.

    One round says too little: ESS is underestimated until chains are much longer than their memory.
    """
    if not isinstance(sampler := run.sampler, StanSampler) or run.taken <= sampler.first_draws:
        return False
    needed = run.taken * max(settings.min_ess / max(verdict.min_ess, 1), 1.4)
    if needed > 0.75 * run.cap(settings.min_ess):
        return True
    steps = settings.chains * needed * run.trace()["n_steps"].mean()
    minutes = _minutes(sampler.model, sampler.maps.units.by_component, steps)
    return minutes > _PATIENCE * STAN_MINUTES


def _minutes(model: Model, by_component: bool, steps: float) -> float:
    return steps * gradient_cost(model, by_component) * SECONDS_PER_COST / 2 / 60
