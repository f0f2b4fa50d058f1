"""Rank fits of the same data by how well they predict what they have not seen."""

import warnings
from collections.abc import Mapping
from concurrent.futures import Executor
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from pybnp.comparison.refits import cross_validate, refit_settings
from pybnp.comparison.scores import Scores, held_out, in_sample, leave_one_out
from pybnp.comparison.targets import check_holdout, check_outcomes, id_columns
from pybnp.core.arguments import check_whole
from pybnp.core.errors import ConvergenceWarning
from pybnp.fit.base import BaseFit, Fit
from pybnp.fit.observed import Observed
from pybnp.fit.sources import fitted_frame, read_frame
from pybnp.io.cells import listing
from pybnp.io.read import Data
from pybnp.tables.groups import Groups, Target, find_groups

Method = Literal["auto", "loo", "kfold"]
# Pareto k is itself an estimate, so among many points a few exceed its limit by chance.
TOLERATED_SHARE = 0.01
# Fits that predict alike have a tiny standard error, which leaves out the noise of their draws.
_SMALLEST_SE = 2.0
_FOLDS = 5


def compare(
    fits: Mapping[str, BaseFit],
    target: Target = "task",
    holdout: Data | None = None,
    *,
    data: Data | None = None,
    method: Method = "auto",
    folds: int | None = None,
    within: float = 2.0,
    unit: str | None = None,
    market: str | None = None,
    unit_covariates: Data | None = None,
    refit: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
    pointwise: bool = False,
    seed: int = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """By fit, best first: its log predictive `score`, its `difference` from the best, and more.

    `.attrs["notes"]` lists what a reader of the table should know.

    Args:
        fits: Fits of the same outcomes, by name.
        target: What is to be predicted: a new "task" (row, lead) of a known unit, or all rows of
            a new "unit" or "market" together.
        holdout: Rows that no fit has seen. Without them, each task, unit or market is left out.
        data: The fitted rows, which a loaded fit does not hold.
        method: "loo" for importance sampling, "kfold" for refits, or "auto" for the first unless
            it is unreliable for some fit.
        folds: How many refits each model takes: 5, and at most one for each task, unit or market.
        within: `chosen` marks the simplest fit within this many standard errors of the best.
        unit, market: The columns of ids, where no fit names them.
        unit_covariates: A table of covariates for the holdout's new units.
        refit: Sampling arguments for the refits, such as `{"engine": "gibbs"}`.
        executor: A `concurrent.futures` executor to run the refits on.
        pointwise: Return each task's, unit's or market's score instead, with a column per fit.
        seed: Of the folds, the refits and the integrals.
        progress: Whether refits show a progress bar.
    """
    for name, value in {"folds": folds, "refit": refit, "executor": executor}.items():
        if value is not None and (holdout is not None or method == "loo"):
            raise ValueError(f"{name} is for refits, and a holdout or method='loo' takes none.")
    folds = _FOLDS if folds is None else folds
    _check_arguments(fits, target, holdout, method, folds, within)
    if holdout is None and unit_covariates is not None:
        raise ValueError("unit_covariates describes the units of a holdout, so pass that too.")
    settings = {name: refit_settings(fit, seed, refit or {}) for name, fit in fits.items()}
    columns = id_columns(fits, target, unit, market)
    frame = fitted_frame(fits, data, [columns.unit, columns.market])
    fitted = {name: Observed.read(fit, frame, fitted=True) for name, fit in fits.items()}
    check_outcomes(fitted)
    converged = {name: bool(fit.diagnostics.converged) for name, fit in fits.items()}
    first, notes = next(iter(fits)), []

    if holdout is not None:
        new = read_frame(holdout, list(fits.values()), [columns.unit, columns.market])
        seen = {
            name: Observed.read(fit, new, fitted=False, unit_covariates=unit_covariates)
            for name, fit in fits.items()
        }
        check_holdout(seen, fitted, new, frame, columns, target)
        groups, used = find_groups(new, seen[first].rows, columns, target), "holdout"
        scores = {name: held_out(each, groups, seed) for name, each in seen.items()}
    else:
        groups, used, scores = find_groups(frame, fitted[first].rows, columns, target), "loo", {}
        if len(groups) < 2:
            raise ValueError(f"The data hold one {target}, so none can be left out.")
        count = min(folds, len(groups))
        for name in fits if method != "kfold" else ():
            scores[name] = leave_one_out(fitted[name], groups, seed)
            if method == "auto" and (failure := _failure(name, scores[name], target)):
                notes.append(f"{failure} All fits are scored by {count} refits each instead.")
                warnings.warn(notes[-1], stacklevel=2)
                method = "kfold"
                break
        if method == "kfold":
            fold, used = groups.folds(count, np.random.default_rng(seed)), f"{count}-fold"
            results = cross_validate(fits, frame, groups, fold, settings, executor, progress)
            for name, result in results.items():
                scores[name] = result.scores
                if result.unconverged:
                    converged[name] = False
                    notes.append(f"{result.unconverged} refits of {name!r} did not converge.")
                if result.recoded:
                    notes.append(
                        f"In {result.recoded} refits of {name!r} the other rows lacked a level or "
                        "did not identify a term, so its coefficient came from the prior."
                    )

    cautions = [failure for name in fits if (failure := _failure(name, scores[name], target))]
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    if stuck := [name for name in fits if not converged[name]]:
        cautions.append(f"The scores of {listing(stuck)} rest on chains that have not converged.")
        warnings.warn(cautions[-1], ConvergenceWarning, stacklevel=2)
    if pointwise:
        table = pd.DataFrame({name: scores[name].values for name in fits}, groups.labels)
    else:
        table = _table(fitted, scores, groups, within, used, converged)
    table.attrs = {"target": target, "method": used, "n": len(groups), "notes": notes + cautions}
    return table


def _check_arguments(
    fits: Any, target: str, holdout: Data | None, method: str, folds: Any, within: Any
) -> None:
    if not isinstance(fits, Mapping) or not fits:
        raise TypeError("compare takes fits by name, as in {'normal': fit, 'dp': other}.")
    for name, fit in fits.items():
        if not isinstance(fit, BaseFit):
            raise TypeError(f"{name!r} is not a fit, but a {type(fit).__name__}.")
    for name, value, allowed in (("target", target, Target), ("method", method, Method)):
        if not isinstance(value, str) or value not in get_args(allowed):
            raise ValueError(f"{name} must be one of {get_args(allowed)}, not {value!r}.")
    if holdout is not None and method != "auto":
        raise ValueError(f"method={method!r} scores the fitted rows, so it takes no holdout.")
    check_whole(folds, "folds", 2)
    if not isinstance(within, Real) or not float(within) >= 0:
        raise ValueError(f"within must be a number of standard errors, not {within!r}.")


def _failure(name: str, scores: Scores, target: Target) -> str | None:
    """Why these scores should not be used, if so."""
    if scores.unreliable.mean() <= TOLERATED_SHARE:
        return None
    causes = ["too few effective points"] * bool(scores.thin.any())
    if (heavy := scores.unreliable & ~scores.thin).any():
        causes.append(f"Pareto k up to {scores.pareto_k[heavy].max():.2f}")
    return (
        f"Importance sampling is unreliable for {scores.unreliable.sum():,} of "
        f"{len(scores.values):,} {target}s of {name!r} ({'; '.join(causes)})."
    )


def _table(
    fitted: Mapping[str, Observed],
    scores: Mapping[str, Scores],
    groups: Groups,
    within: float,
    used: str,
    converged: Mapping[str, bool],
) -> pd.DataFrame:
    best = max((each.values for each in scores.values()), key=np.sum)
    rows = {
        name: {
            "score": scores[name].values.sum(),
            "se": groups.standard_error(scores[name].values),
            "difference": (scores[name].values - best).sum(),
            "difference_se": groups.standard_error(scores[name].values - best),
            "chosen": False,
            "method": used,
            "converged": converged[name],
            "unreliable": int(scores[name].unreliable.sum()),
            "max_pareto_k": scores[name].pareto_k.max(),
            **in_sample(observed),
        }
        for name, observed in fitted.items()
    }
    ranked = sorted(rows, key=lambda name: -rows[name]["score"])
    reach = {name: within * np.fmax(rows[name]["difference_se"], _SMALLEST_SE) for name in rows}
    tied = [name for name in ranked if -rows[name]["difference"] <= reach[name]]
    simplest = min(
        tied, key=lambda name: (_depth(fitted[name].fit), rows[name]["extra_parameters"])
    )
    rows[simplest]["chosen"] = True
    return pd.DataFrame([rows[name] for name in ranked], pd.Index(ranked, name="model"))


def _depth(fit: BaseFit) -> int:
    """A structure's place in the order pooled, normal, finite mixture, DP, HDP, HDP with types."""
    if not isinstance(fit, Fit):
        return 1
    population, weights = fit.posterior.population, fit.posterior.population.weights
    if population.n_components == 1:
        return int(population.components.has_spread)
    return 2 + weights.infers_count + weights.by_market + weights.by_type
