"""Total unduplicated reach and frequency: the items that together appeal to the most people."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import check_whole
from pybnp.core.arrays import Ints
from pybnp.core.errors import DataError, warn_user
from pybnp.families.choice.conjoint.respondents import Groups, coefficient_draws, used_draws
from pybnp.families.choice.maxdiff.coverage import best_sets
from pybnp.fit.base import Fit
from pybnp.io.cells import listing
from pybnp.io.ids import keys, match_levels

_MOST_SETS = 1000
Items = Sequence[Any] | str


def turf(
    fit: Fit,
    k: int,
    *,
    top: int | None = None,
    include: Items = (),
    exclude: Items = (),
    sets: int = 5,
    level: float = 0.95,
) -> pd.DataFrame:
    """The sets of k items that reach the most people, best first.

    The columns are the `items`, their `reach` as a share of respondents with its `lower` and
    `upper`, and `frequency`, the average number of a respondent's top items in the set.

    Args:
        top: A set reaches someone if it holds one of their `top` items. It is 3 by default,
            or a third of the items if there are fewer than nine.
        include, exclude: Items that every set must hold, or must not.
        sets: How many sets to give.
    """
    if not fit.divisible:
        raise ValueError(
            "This model gives everyone the same utilities, so every set reaches all or none. Fit "
            "it with unit= and a heterogeneity other than Pooled()."
        )
    items, everyone = fit.layout.items, Groups(fit, None)
    kept, barred = _codes(items, include, "include"), _codes(items, exclude, "exclude")
    if len(both := np.intersect1d(kept, barred)):
        raise ValueError(f"{listing(items[both])} is in both include and exclude.")
    top = int(np.clip(len(items) // 3, 1, 3)) if top is None else top
    check_whole(k, "k", max(len(kept), 1), len(items) - len(barred))
    check_whole(top, "top", 1, len(items) - 1)
    check_whole(sets, "sets", 1, _MOST_SETS)

    to_items = fit.layout.utilities.T
    favourites = np.array(
        [
            np.sort(np.argpartition(-coefficients @ to_items, top - 1)[:, :top]).astype(np.int16)
            for _, coefficients in coefficient_draws(fit)
        ]
    )
    free = np.setdiff1d(np.arange(len(items)), [*kept, *barred])
    added: list[list[int]] = [[]]
    complete = True
    if k > len(kept):
        weights = everyone.weights * ~np.isin(favourites, kept).any(axis=2)
        place = np.full(len(items), -1, np.int16)
        place[free] = range(len(free))
        lists = pd.DataFrame(place[favourites].reshape(-1, top))
        totals = pd.Series(weights.ravel()).groupby([lists[at] for at in lists]).sum()
        distinct = totals.index.to_frame().to_numpy()
        added, complete = best_sets(distinct, totals.to_numpy(), len(free), k - len(kept), sets)
    if not complete:
        warn_user(
            f"There are too many sets of {k} items to rule all others out. These are the best that "
            "the search found. Fewer items, by exclude= or include=, would let it finish."
        )

    chosen = [[*kept, *free[own]] for own in added]
    member = np.array([np.isin(range(len(items)), own) for own in chosen]).T
    ranks, draws = pd.RangeIndex(1, len(chosen) + 1, name="rank"), used_draws(fit)
    reached = zip(draws, (member[own].max(axis=1).astype(float) for own in favourites), strict=True)
    table = everyone.resampled(reached, ranks, level).rename(columns={"mean": "reach"})
    table.insert(0, "items", pd.Series([tuple(items[own]) for own in chosen], ranks))
    held = zip(draws, (1.0 * member[own].sum(axis=1) for own in favourites), strict=True)
    table["frequency"] = np.mean([everyone.average(*draw) for draw in held], axis=0).ravel()
    table.attrs = {"top": top, "complete": complete}
    return table


def _codes(items: pd.Index, given: Items, name: str) -> Ints:
    wanted = keys(pd.Index(np.atleast_1d(np.array(given, dtype=object))))
    codes = match_levels(keys(items), wanted)
    if (codes < 0).any():
        raise DataError(
            f"{name} names {wanted[codes.argmin()]!r}, which is not an item. The items are "
            f"{listing(items, most=30)}."
        )
    return np.unique(codes)
