"""One fit's log predictive score for each task, unit or market, and its in-sample figures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core import arviz_bridge
from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.numerics import one_thread, sum_by_group
from pybnp.fit.integration.integrals import FEWEST_DRAWS, integrate, thinned
from pybnp.fit.integration.marginal import marginal_likelihood
from pybnp.fit.observed import ClosedForm, Mixed, Observed
from pybnp.io.ids import recode
from pybnp.model.parameters import Parameters
from pybnp.tables.groups import Groups, nest

_MOST_DRAWS = 1600
_VALUES = 4e7
# Integrating takes a copy of the unit for each task. Beyond these sizes, refits are quicker.
_COPIES, _FEW_TASKS = 3, 20_000
# With no more rows than this beyond its terms, one row can decide a unit's own SD. Scores given
# that SD then run high, and their Pareto k does not show it.
_FEW_SPARE_ROWS = 3


@dataclass(frozen=True)
class Scores:
    """For g groups. `pareto_k` is NaN where the rows were held out."""

    values: Floats
    pareto_k: Floats
    unreliable: Bools
    thin: Bools
    """Which are unreliable because an integral has too few effective points."""


def leave_one_out(observed: Observed, groups: Groups, seed: int) -> Scores:
    """By Pareto-smoothed importance sampling from the one fit."""
    rng = np.random.default_rng(seed)
    with one_thread():
        if isinstance(observed, ClosedForm):
            return _smoothed(observed.likelihoods(groups))
        assert isinstance(observed, Mixed)
        pooled = observed.fit.posterior.population.pooled
        if groups.target == "task" and observed.latent and not pooled:
            return _fitted_tasks(observed, groups, rng)
        return _smoothed(*marginal(observed, groups, rng))


def held_out(observed: Observed, groups: Groups, seed: int) -> Scores:
    """The log of each group's joint likelihood, averaged over the draws."""
    draws: Iterable[Floats]
    thin = np.zeros(len(groups), dtype=bool)
    with one_thread():
        if isinstance(observed, ClosedForm):
            draws = observed.likelihoods(groups)
        elif not isinstance(observed, Mixed):
            raise TypeError(f"A {type(observed).__name__} cannot be scored.")
        elif groups.target == "task" and observed.latent:
            draws = _conditional(observed, groups, observed.fit.unit_source(observed.table.units))
        else:
            draws, thin = marginal(observed, groups, np.random.default_rng(seed))
        total, count = np.full(len(groups), -np.inf), 0
        for each in draws:
            total, count = np.logaddexp(total, each), count + 1
    return Scores(total - np.log(count), np.full(len(groups), np.nan), thin, thin)


def _smoothed(draws: Floats, thin: Bools | bool = False) -> Scores:
    values, shapes = arviz_bridge.psis_loo(draws)
    thin = np.zeros(len(values), dtype=bool) | thin
    limit = min(1 - 1 / np.log10(len(draws)), 0.7)
    return Scores(values, shapes, thin | ~(shapes <= limit) | ~np.isfinite(values), thin)


def marginal(observed: Mixed, groups: Groups, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """(draws, g) log-likelihoods of new units or markets, and which rest on too few points."""
    posterior, group = observed.fit.posterior, groups.of_row[observed.rows]
    if posterior.population.pooled:
        posterior = thinned(posterior, np.clip(_VALUES / len(groups), FEWEST_DRAWS, _MOST_DRAWS))
        zero = np.zeros((len(posterior.population.components.base.mean), len(observed.market)))
        source = (
            (zero + state.means.T + state.shifts(observed.covariates), state.parameters)
            for state in posterior.draws
        )
        return np.array(list(_conditional(observed, groups, source))), np.zeros(len(groups), bool)
    owner = nest(observed.unit, group, "unit", groups.target)
    integrals = integrate(observed, _MOST_DRAWS, rng)
    thin = np.bincount(owner, integrals.thin, len(groups)) > 0
    if groups.target == "market" and posterior.population.weights.by_market:
        market = observed.table.units.market
        parts = integrals.by_market(observed.table.units, rng)
        owner = nest(market, owner, "market", groups.target)
    else:
        parts = integrals.by_unit()
    return sum_by_group(parts, owner, len(groups)), thin


def _conditional(
    observed: Mixed, groups: Groups, source: Iterable[tuple[Floats, Parameters]]
) -> Iterator[Floats]:
    """Each group's log-likelihood at each draw of the coefficients and the shared parameters."""
    group = groups.of_row[observed.rows]
    for coefficients, parameters in source:
        terms = observed.likelihood.pointwise(coefficients, parameters)
        yield sum_by_group(terms[None], group, len(groups))[0]


def _fitted_tasks(observed: Mixed, groups: Groups, rng: np.random.Generator) -> Scores:
    """Given the unit's coefficients, and with them integrated out where that is unreliable.

    One task can decide a unit's segment, and then the draws of its coefficients hardly visit the
    places that its other tasks would allow. The population's draws still do.
    """
    posterior = thinned(
        observed.fit.posterior, np.clip(_VALUES / len(groups), FEWEST_DRAWS, _MOST_DRAWS)
    )
    source = ((state.coefficients, state.parameters) for state in posterior.draws)
    scores = _smoothed(np.array(list(_conditional(observed, groups, source))))
    unit = nest(groups.of_row[observed.rows], observed.unit, "task", "unit")
    sizes = np.bincount(unit)[unit]
    # A unit's only task is never reliable this way, whatever its Pareto k happens to be.
    needed, room = scores.unreliable | (sizes == 1), max(_COPIES * len(groups), _FEW_TASKS)
    if posterior.scale.sigma_floor:
        wanted = needed | (sizes <= len(observed.fit.terms) + _FEW_SPARE_ROWS)
        needed = wanted if sizes[wanted].sum() <= room else needed
    hard = np.flatnonzero(needed)
    if len(hard) and sizes[hard].sum() <= room:
        mended = _smoothed(*_integrated_tasks(observed, groups, unit, hard, rng))
        for name, values in vars(scores).items():
            values[hard] = getattr(mended, name)
    return scores


def _integrated_tasks(
    observed: Mixed, groups: Groups, unit: Ints, hard: Ints, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """Each hard task's likelihood given its unit's others: that of all, over that of the others."""
    units, whole = np.unique(unit[hard], return_inverse=True)
    with_others = np.flatnonzero(np.bincount(unit)[unit[hard]] > 1)
    unit_of_row = recode(groups.of_row, unit)
    rows_of: Any = pd.Series(unit_of_row).groupby(unit_of_row).indices
    copies = [rows_of[own] for own in units]
    for task in hard[with_others]:
        rows = rows_of[unit[task]]
        copies.append(rows[groups.of_row[rows] != task])
    copied = observed.copies(copies, np.append(units, unit[hard[with_others]]))
    known = np.append(units, np.full(len(with_others), -1))
    integrals = integrate(copied, _MOST_DRAWS, rng, known)
    draws, thin = integrals.by_unit(), integrals.thin
    result, lacking = draws[:, whole], thin[whole]
    result[:, with_others] -= draws[:, len(units) :]
    lacking[with_others] |= thin[len(units) :]
    return result, lacking


def in_sample(observed: Observed) -> dict[str, float]:
    """The posterior mean of the log-likelihood of the population's parameters, and the BIC."""
    found = observed.fit.marginal or marginal_likelihood(observed)
    count = found.n_parameters
    bic = -2 * found.maximum + count * np.log(len(observed.rows))
    return {"extra_parameters": count, "extra_log_likelihood": found.mean, "extra_bic": bic}
