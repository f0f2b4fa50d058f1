"""The items' scores and utilities."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import log_expit, softmax

from pybnp.core.arrays import Floats
from pybnp.families.choice.conjoint.respondents import (
    By,
    Groups,
    coefficient_draws,
    per_respondent,
    used_draws,
)
from pybnp.fit.base import Fit
from pybnp.results.intervals import mean_and_bounds, product_index

Rescaling = Literal["probability", "share"]


def scores(
    fit: Fit, by: By = None, *, rescaling: Rescaling = "probability", level: float = 0.95
) -> pd.DataFrame:
    """By item, highest first: `mean`, `lower` and `upper` of scores that add up to 100.

    Each respondent's scores are taken in each draw, and then averaged. A group's interval is
    for the population that its respondents stand for.

    Args:
        by: "segment", "market", "respondent", or a Series of labels indexed by id.
        rescaling: With "probability", a score is in proportion to the item's chance of being
            the best in a task whose other items are average, as in Sawtooth. With "share", it
            is its chance of being the best of all items.
    """
    if rescaling not in ("probability", "share"):
        raise ValueError(f"rescaling must be 'probability' or 'share', not {rescaling!r}.")

    def rescaled(utilities: Floats) -> Floats:
        if rescaling == "probability":
            utilities = log_expit(utilities - np.log(fit.layout.shown - 1))
        return 100 * softmax(utilities, axis=1)

    return _by_item(fit, rescaled, by, level)


def utilities(fit: Fit, by: By = None, *, level: float = 0.95) -> pd.DataFrame:
    """As `scores`, for the items' logit utilities, which add up to 0."""
    return _by_item(fit, lambda values: values, by, level)


def _by_item(fit: Fit, convert: Callable[[Floats], Floats], by: By, level: float) -> pd.DataFrame:
    """Summarise a function of (respondents, items) utilities, with the highest item first."""
    to_items, everyone = fit.layout.utilities.T, Groups(fit, None)
    overall = sum(everyone.average(at, convert(c @ to_items)) for at, c in coefficient_draws(fit))
    order = np.argsort(-np.ravel(overall), kind="stable")
    items, to_items = fit.layout.items[order], to_items[:, order]
    draws = ((at, convert(coefficients @ to_items)) for at, coefficients in coefficient_draws(fit))
    if per_respondent(by):
        ids = fit.units.ids
        index = product_index(ids, items, [ids.name, "item"])
        each = (values.ravel() for _, values in draws)
        return mean_and_bounds(each, len(used_draws(fit)), level).set_axis(index)
    return Groups(fit, by).resampled(draws, items, level)
