"""Each respondent's fit beside what random answers would score (Orme 2019).

A respondent's own coefficients adapt to their answers, so even random answers fit better than
chance. They are therefore simulated, and scored exactly as the real ones are.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.core.numerics import one_thread
from pybnp.families.choice.tables.long import ChoiceTable
from pybnp.families.choice.tables.turns import log_chances, random_utilities, simulate_turns
from pybnp.fit.integration.integrals import thinned
from pybnp.fit.predictive import PredictiveFit
from pybnp.io.read import Data
from pybnp.results.intervals import tails
from pybnp.results.new_units import History, market_codes
from pybnp.tables.order import runs

_DRAWS = 100
_RANDOM_RESPONDENTS, _FEWEST_IN_A_BAND = 2000, 300
# Respondents whose numbers of tasks lie within this ratio share their random counterparts.
_BAND_RATIO = 1.15


def respondent_fit(
    fit: PredictiveFit,
    data: Data | None = None,
    *,
    level: float = 0.95,
    unit_covariates: Data | None = None,
) -> pd.DataFrame:
    """By respondent: how well the model fits their answers, and how well it fits random ones.

    `root_likelihood` is the geometric mean of the probabilities of a respondent's answers,
    under coefficients that are fitted to them. `chance` is what guessing would give. Random
    answers to as many tasks typically reach `random`, and stay below `cutoff` with probability
    `level`. A respondent who does no better than that is `flagged`.

    `data` is the fitted table by default, which a loaded fit does not hold. It may also hold
    new respondents, whose covariates can come in `unit_covariates`.
    """
    if data is not None:
        table = fit.layout.read(data, outcomes=True, unit_covariates=unit_covariates)
    elif fit.study is None:
        raise DataError("A loaded fit does not hold its data. Pass the answers as data=.")
    else:
        table = fit.study.table
    tails(level)
    rng, tasks = np.random.default_rng(fit.posterior.seed), np.bincount(table.task_unit)
    band = np.unique(np.log(tasks) // np.log(_BAND_RATIO), return_inverse=True)[1]
    each = max(_RANDOM_RESPONDENTS // (band.max() + 1), _FEWEST_IN_A_BAND)
    originals = [rng.choice(np.flatnonzero(band == at), each) for at in range(band.max() + 1)]
    copies = _random_copies(table, np.concatenate(originals), rng)
    own, random = _gains(fit, table), _gains(fit, copies).reshape(-1, each)
    chance, cutoff = _chance(table), np.quantile(random, level, axis=1)[band]
    return pd.DataFrame(
        {
            "tasks": tasks,
            "root_likelihood": np.exp(chance + own),
            "chance": np.exp(chance),
            "random": np.exp(chance + np.median(random, axis=1)[band]),
            "cutoff": np.exp(chance + cutoff),
            "flagged": own <= cutoff + 1e-9,
        },
        table.units.ids,
    )


def _chance(table: ChoiceTable) -> Floats:
    return np.bincount(table.task_unit, log_chances(table)) / np.bincount(table.task_unit)


def _gains(fit: PredictiveFit, table: ChoiceTable) -> Floats:
    """Each unit's log-likelihood a task above chance, once its coefficients fit its answers."""
    posterior, units = thinned(fit.posterior, _DRAWS), table.units
    likelihood = fit.likelihood(table, posterior.scale)
    market = market_codes(fit.units, units, posterior)
    states = History(likelihood, market, units.covariates.T.copy(), units.tilting).states(posterior)
    with one_thread():
        total = sum(likelihood.evaluate(s.coefficients, s.parameters)[0] for s in states)
    return total / len(posterior.draws) / np.bincount(table.task_unit) - _chance(table)


def _random_copies(table: ChoiceTable, units: Ints, rng: np.random.Generator) -> ChoiceTable:
    """A table in which a new unit answers each of these units' tasks at random."""
    counts = np.bincount(table.task_unit)
    task_unit, tasks = runs(counts[units], (counts.cumsum() - counts)[units])
    sizes = np.diff(table.task_start)[tasks]
    rows = runs(sizes, table.task_start[tasks])[1]
    copies = replace(
        table,
        design=table.design[rows],
        task_start=np.append(0, sizes.cumsum()),
        task_unit=task_unit,
        alternative=table.alternative[rows],
        source_row=table.source_row[rows],
        units=table.units.take(units),
        time=None if table.time is None else table.time[rows],
        turn=table.turn[rows] if len(table.turn) else table.turn,
    )
    return copies.answered(simulate_turns(copies, random_utilities(copies), rng))
