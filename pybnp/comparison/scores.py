"""One fit's log predictive score for each task, unit or market."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from pybnp import arviz_bridge
from pybnp.arrays import Bools, Floats
from pybnp.comparison.groups import Groups, nest
from pybnp.comparison.integrals import FEWEST_DRAWS, integrate
from pybnp.comparison.markets import market_likelihoods
from pybnp.comparison.observed import Observed, thinned
from pybnp.numerics import one_thread, sum_by_group

# With fewer effective points, the log of a unit's integral is off by more than about a quarter.
FEWEST_POINTS = 16
_MOST_DRAWS = 1600
_VALUES = 4e7


@dataclass(frozen=True)
class Scores:
    """For g groups. `pareto_k` is NaN where the rows were held out."""

    values: Floats
    pareto_k: Floats
    unreliable: Bools


def leave_one_out(observed: Observed, groups: Groups, seed: int) -> Scores:
    """By Pareto-smoothed importance sampling from the one fit."""
    rng = np.random.default_rng(seed)
    with one_thread():
        if groups.target == "task" and not observed.points:
            draws, thin = _fitted_tasks(observed, groups, rng)
        else:
            draws, thin = marginal(observed, groups, rng)
        values, shapes = arviz_bridge.psis_loo(draws)
    limit = min(1 - 1 / np.log10(len(draws)), 0.7)
    return Scores(values, shapes, thin | ~(shapes <= limit) | ~np.isfinite(values))


def held_out(observed: Observed, groups: Groups, seed: int) -> Scores:
    """The log of each group's joint likelihood, averaged over the draws."""
    with one_thread():
        if groups.target == "task" and not observed.points:
            source = observed.fit.unit_source(observed.table.units)
            total: Any = -np.inf
            for each in _conditional(observed, groups, source):
                total = np.logaddexp(total, each)
            values, thin = total - np.log(len(source)), np.zeros(len(groups), dtype=bool)
        else:
            draws, thin = marginal(observed, groups, np.random.default_rng(seed))
            values = logsumexp(draws, axis=0) - np.log(len(draws))
    return Scores(values, np.full(len(groups), np.nan), thin)


def marginal(
    observed: Observed, groups: Groups, rng: np.random.Generator, most_draws: int = _MOST_DRAWS
) -> tuple[Floats, Bools]:
    """(draws, g) log-likelihoods of new units or markets, and which rest on too few points."""
    posterior, group = observed.fit.posterior, groups.of_row[observed.rows]
    if observed.pooled:
        posterior = thinned(posterior, min(most_draws, max(_VALUES / len(groups), FEWEST_DRAWS)))
        zero = np.zeros((len(posterior.base.mean), len(observed.market)))
        source = (
            (zero + state.means.T + state.shifts(observed.covariates), state.shared)
            for state in posterior.draws
        )
        return np.array(list(_conditional(observed, groups, source))), np.zeros(len(groups), bool)
    integrals = integrate(observed, most_draws, rng)
    owner = nest(observed.unit, group, "unit", groups.target)
    thin = np.bincount(owner, integrals.effective < FEWEST_POINTS, len(groups)) > 0
    if groups.target == "market" and posterior.mixture.markets != "same":
        market = observed.table.units.market
        parts = market_likelihoods(integrals, market, rng)
        owner = nest(market, owner, "market", groups.target)
    else:
        parts = integrals.by_unit(observed)
    return sum_by_group(parts, owner, len(groups)), thin


def _conditional(
    observed: Observed, groups: Groups, source: Iterable[tuple[Floats, Floats]]
) -> Iterator[Floats]:
    """Each group's log-likelihood at each draw of the coefficients and the shared parameters."""
    group = groups.of_row[observed.rows]
    for coefficients, shared in source:
        yield np.bincount(group, observed.likelihood.pointwise(coefficients, shared), len(groups))


def _fitted_tasks(
    observed: Observed, groups: Groups, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """Given the unit's coefficients, unless the task is all that is known of them."""
    group, count = groups.of_row[observed.rows], len(groups)
    unit = nest(group, observed.unit, "task", "unit")
    alone = (np.bincount(unit) == 1) & (not observed.pooled)
    most = int(np.clip(_VALUES / count, FEWEST_DRAWS, _MOST_DRAWS))
    integrals = integrate(observed, most, rng, alone) if alone.any() else None
    posterior = integrals.posterior if integrals else thinned(observed.fit.posterior, most)
    source = ((state.coefficients, state.shared) for state in posterior.draws)
    draws = np.array(list(_conditional(observed, groups, source)))
    if integrals is None:
        return draws, np.zeros(count, dtype=bool)
    draws[:, alone[unit]] = integrals.by_unit(observed)[:, unit[alone[unit]]]
    return draws, (integrals.effective < FEWEST_POINTS)[unit]
