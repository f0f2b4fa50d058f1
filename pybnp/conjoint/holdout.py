"""How well a choice fit predicts tasks that it has not seen."""

from typing import Any

import numpy as np
import pandas as pd

from pybnp.conjoint.respondents import per_respondent
from pybnp.numerics import one_thread
from pybnp.results.predictive import PredictiveFit
from pybnp.tables.read import Data


def holdout(
    fit: PredictiveFit,
    data: Data,
    *,
    by: str | None = None,
    history: Data | None = None,
    unit_covariates: Data | None = None,
) -> pd.Series | pd.DataFrame:
    """`tasks`, `hit_rate`, `root_likelihood` and `log_score`, with what guessing would reach.

    A hit is a task whose chosen alternative had the highest predicted probability; a tie shares
    the credit. The root likelihood is the geometric mean of the chosen alternatives' probabilities,
    and the log score is its log. `by="respondent"` gives a row for each. Respondents are predicted
    as in `predict`.
    """
    if by is not None and not per_respondent(by):
        raise ValueError(f"by must be None or 'respondent', not {by!r}.")
    table = fit.layout.read(data, outcomes=True, unit_covariates=unit_covariates)
    likelihood = fit.likelihood(table, fit.posterior.scale)
    source = fit.unit_source(table.units, history, unit_covariates)
    with one_thread():
        total: Any = sum(likelihood.expected(*draw) for draw in source)
    probability, starts, sizes = (
        total / len(source),
        table.task_start[:-1],
        np.diff(table.task_start),
    )
    best = probability >= np.repeat(np.maximum.reduceat(probability, starts), sizes) * (1 - 1e-9)
    tasks = pd.DataFrame(
        {
            "hit": best[table.chosen] / np.add.reduceat(best.astype(int), starts),
            "log": np.log(probability[table.chosen].clip(1e-300)),
            "guess": 1 / sizes,
            "log_guess": -np.log(sizes),
        }
    ).groupby(table.task_unit * (by is not None))
    means = tasks.mean()
    result = pd.DataFrame(
        {
            "tasks": tasks.size(),
            "hit_rate": means["hit"],
            "root_likelihood": np.exp(means["log"]),
            "log_score": means["log"],
            "chance_hit_rate": means["guess"],
            "chance_root_likelihood": np.exp(means["log_guess"]),
        }
    )
    return result.iloc[0].rename("holdout") if by is None else result.set_axis(table.units.ids)
