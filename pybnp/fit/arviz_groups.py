"""ArviZ's groups that need a fit's data: the outcomes, their replicates and their likelihoods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from pybnp.core.arguments import check_whole
from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError, warn_user
from pybnp.core.numerics import one_thread
from pybnp.fit.observed import Observed
from pybnp.fit.pointwise import MOST_DRAWS, pointwise
from pybnp.fit.sources import fitted_frame, holds_data
from pybnp.io.read import Data
from pybnp.tables.groups import Columns, Groups, Target, find_groups

if TYPE_CHECKING:
    from pybnp.fit.base import BaseFit

# The numbers in each variable, and the draws below which they would be of no use.
_MOST_VALUES, _FEWEST_DRAWS = 20_000_000, 100
_SAMPLE = ("chain", "draw")


def data_groups(
    fit: BaseFit, data: Data | None, target: Target, draws: int | None, seed: int
) -> dict[str, Any]:
    """Datasets by the name of their group, or none. The arguments are those of `to_arviz`."""
    import xarray as xr

    columns = _id_columns(fit, target)
    check_whole(seed, "seed", 0)
    if draws is not None:
        check_whole(draws, "draws", 0)
    asked = data is not None or draws is not None or target != "task"
    if draws == 0 or not (asked or holds_data(fit)):
        return {}
    try:
        frame = fitted_frame({"the fit": fit}, data, [columns.unit, columns.market])
        observed = Observed.read(fit, frame, fitted=True)
        draws = draws or _affordable(len(observed.rows), fit.posterior.n_chains)
    except (DataError, OSError) as error:
        if asked:
            raise
        warn_user(f"to_arviz gives only the posterior. {error}")
        return {}
    groups, rng = find_groups(frame, observed.rows, columns, target), np.random.default_rng(seed)
    order = np.argsort(observed.rows)
    with one_thread():
        observed, places, likelihoods = _likelihoods(observed, groups, draws, rng)
        replicates = _replicates(observed, likelihoods.shape[:2], order, rng)
    rows = {"row": observed.rows[order]}
    sample = {"chain": np.arange(len(likelihoods)), "draw": places}
    levels = {"levels": observed.levels} if observed.levels else {}
    actual = {
        _name(name): ("row", values[order], levels)
        for name, values in observed.variables(observed.outcome).items()
    }
    predicted = {_name(name): ((*_SAMPLE, "row"), x, levels) for name, x in replicates.items()}
    if target == "task" and not fit.family.lasting_tasks:
        likelihoods, pieces = likelihoods[..., groups.of_row[rows["row"]]], rows
    else:
        pieces = {str(fit.family.task) if target == "task" else target: _labels(groups.labels)}
    # ArviZ pairs a likelihood with the outcome of the same name.
    scored = {
        next(iter(actual)) if len(actual) == 1 else "joint": ((*_SAMPLE, *pieces), likelihoods)
    }
    ids = {
        role: ("row", frame[name].to_numpy()[rows["row"]])
        for role, name in vars(columns).items()
        if name in frame
    }
    found = {
        "log_likelihood": xr.Dataset(scored, sample | pieces),
        "posterior_predictive": xr.Dataset(predicted, sample | rows),
        "observed_data": xr.Dataset(actual, rows),
        "constant_data": xr.Dataset(ids, rows),
    }
    return {name: xr.DataTree(group) for name, group in found.items() if group}


def _id_columns(fit: BaseFit, target: Target) -> Columns:
    if not isinstance(target, str) or target not in get_args(Target):
        raise ValueError(f"target must be one of {get_args(Target)}, not {target!r}.")
    named = (
        target == "task" or fit.column(target) or (target == "unit" and fit.family.rows_are_units)
    )
    if not named:
        raise ValueError(f"The fit names no column of {target}s. Use target='task'.")
    return Columns(fit.column(fit.family.task), fit.column("unit"), fit.column("market"))


def _affordable(n_observations: int, n_chains: int) -> int:
    """Draws per chain."""
    if (total := min(_MOST_VALUES // n_observations, MOST_DRAWS)) < _FEWEST_DRAWS:
        raise DataError(
            f"Each draw of {n_observations:,} observations takes {16e-6 * n_observations:,.0f} MB "
            "or more. Say with draws= how many of each chain to take."
        )
    return max(total // n_chains, 1)


def _likelihoods(
    observed: Observed, groups: Groups, count: int, rng: np.random.Generator
) -> tuple[Observed, Ints, Floats]:
    """What `at_draws` gives, and the (chain, draw, g) log-likelihoods."""
    chains = observed.fit.posterior.n_chains
    while True:
        fewer, places = observed.at_draws(count)
        values, _ = pointwise(fewer, groups, rng)
        if len(values) == chains * len(places):
            return fewer, places, values.reshape(chains, len(places), -1)
        # The integrals could not afford them all, and what they kept is uneven between chains.
        count = len(values) // chains


def _replicates(
    observed: Observed, shape: tuple[int, ...], order: Ints, rng: np.random.Generator
) -> dict[str, Any]:
    """One for each draw, by variable, as (chain, draw, observation)."""
    drawn = list(map(observed.variables, observed.replicates(shape[0] * shape[1], False, rng)))
    return {
        name: np.array([own.pop(name)[order] for own in drawn]).reshape(*shape, -1)
        for name in list(drawn[0])
    }


def _name(column: object) -> str:
    """A variable's name cannot hold a slash, nor be a dimension's."""
    name = str(column).replace("/", "|")
    return f"{name}_" if name in (*_SAMPLE, "row", *get_args(Target)) else name


def _labels(labels: pd.Index) -> Any:
    """A lead's own id, with its unit's only where units reuse them."""
    if isinstance(labels, pd.MultiIndex):
        own = labels.get_level_values(-1)
        labels = own if own.is_unique else pd.Index([", ".join(map(str, x)) for x in labels])
    return labels.to_numpy()
