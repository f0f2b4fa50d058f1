"""Posterior means and central intervals, as tables."""

import numpy as np
import pandas as pd

from pybnp.arrays import Floats


def bounds(draws: Floats, level: float) -> Floats:
    """The lower and upper ends over the first axis, ignoring draws that are NaN."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    quantile = np.nanquantile if np.isnan(draws).any() else np.quantile
    return quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)


def describe(draws: Floats, index: pd.Index, level: float) -> pd.DataFrame:
    """`mean`, `sd`, `lower` and `upper` of draws whose last axes, flattened, follow `index`."""
    draws = draws.reshape(-1, len(index))
    lower, upper = bounds(draws, level)
    mean, sd = np.nanmean(draws, axis=0), np.nanstd(draws, axis=0)
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, index=index)
