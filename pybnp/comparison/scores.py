"""One fit's log predictive score for each task, unit or market, and its in-sample figures."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core import arviz_bridge
from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.numerics import one_thread
from pybnp.fit.integration.integrals import integrate
from pybnp.fit.integration.marginal import marginal_likelihood
from pybnp.fit.observed import ClosedForm, Mixed, Observed
from pybnp.fit.pointwise import (
    MOST_DRAWS,
    conditional,
    marginal,
    pointwise,
    takes_coefficients,
)
from pybnp.io.ids import recode
from pybnp.tables.groups import Groups, nest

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
        scores = _smoothed(*pointwise(observed, groups, rng))
        if isinstance(observed, Mixed) and takes_coefficients(observed, groups):
            return _mended(scores, observed, groups, rng)
        return scores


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
            draws = conditional(observed, groups, observed.fit.unit_source(observed.table.units))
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


def _mended(scores: Scores, observed: Mixed, groups: Groups, rng: np.random.Generator) -> Scores:
    """Tasks' scores, with the unit's coefficients integrated out where they are unreliable.

    One task can decide a unit's segment, and then the draws of its coefficients hardly visit the
    places that its other tasks would allow. The population's draws still do.
    """
    unit = nest(groups.of_row[observed.rows], observed.unit, "task", "unit")
    sizes = np.bincount(unit)[unit]
    # A unit's only task is never reliable this way, whatever its Pareto k happens to be.
    needed, room = scores.unreliable | (sizes == 1), max(_COPIES * len(groups), _FEW_TASKS)
    if observed.fit.posterior.scale.sigma_floor:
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
    integrals = integrate(copied, MOST_DRAWS, rng, known)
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
