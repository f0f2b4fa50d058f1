"""Posterior means and central intervals, as tables."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats

# Means use every draw. Intervals of a long table use as many as fit in this many numbers.
_INTERVAL_VALUES = 40_000_000
_FEWEST_INTERVAL_DRAWS = 100
_VALUES_AT_ONCE = 200_000


def tails(level: float) -> list[float]:
    """The probabilities at the two ends of a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return [(1 - level) / 2, (1 + level) / 2]


def bounds(draws: Floats, level: float) -> Floats:
    """The lower and upper ends over the first axis, ignoring draws that are NaN."""
    quantile = np.nanquantile if np.isnan(draws).any() else np.quantile
    return quantile(draws, tails(level), axis=0)


def mean_and_bounds(draws: Iterable[Floats], count: int, level: float) -> pd.DataFrame:
    """`mean`, `lower` and `upper` for each entry of `count` vectors, in bounded memory."""
    for number, values in enumerate(draws):
        if number == 0:
            fitting = -(-count * len(values) // _INTERVAL_VALUES)
            every = max(min(fitting, count // _FEWEST_INTERVAL_DRAWS), 1)
            total, kept = np.zeros(len(values)), np.empty((-(-count // every), len(values)))
        total += values
        if number % every == 0:
            kept[number // every] = values
    # A quantile copies what it is given.
    parts = np.array_split(kept, max(kept.size // _VALUES_AT_ONCE, 1), axis=1)
    lower, upper = np.hstack([bounds(part, level) for part in parts])
    return pd.DataFrame({"mean": total / count, "lower": lower, "upper": upper})


def describe(draws: Floats, index: pd.Index, level: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower` and `upper` of draws whose last axes, flattened, follow `index`."""
    draws = draws.reshape(-1, len(index))
    lower, upper = bounds(draws, level)
    mean, sd = np.nanmean(draws, axis=0), np.nanstd(draws, axis=0)
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, index=index)


def open_bounds(draws: Floats, level: float) -> Floats:
    """`bounds` of draws that may be infinite, or all NaN. Each end is one of the draws."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanquantile(draws, tails(level), axis=0, method="inverted_cdf")


def open_median(draws: Floats) -> Floats:
    """The median, on the same terms as `open_bounds`."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanquantile(draws, 0.5, axis=0, method="inverted_cdf")


def ordered_index(labels: Iterable[Any], names: list[Any]) -> pd.MultiIndex:
    """These tuples, with each level in order of appearance and not of the alphabet.

    pandas then knows that the rows are grouped, and picks them by several labels without a warning.
    """
    columns = (pd.Index(own).factorize() for own in zip(*labels, strict=True))
    codes, levels = zip(*columns, strict=True)
    return pd.MultiIndex(levels, codes, names=names)


def product_index(outer: Iterable[Any], inner: Iterable[Any], names: list[Any]) -> pd.MultiIndex:
    """All pairs. Unlike in `from_product`, each level keeps its order when it is unstacked."""
    levels = [list(outer), list(inner)]
    codes = np.indices([len(level) for level in levels]).reshape(2, -1)
    return pd.MultiIndex(levels, list(codes), names=names)
