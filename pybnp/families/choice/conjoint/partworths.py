"""Part-worths and attribute importance."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.errors import DataError
from pybnp.families.choice.conjoint.attributes import (
    Attribute,
    Attributes,
    find_attributes,
    level_contrasts,
)
from pybnp.families.choice.conjoint.respondents import By, Groups, coefficient_draws, per_respondent
from pybnp.fit.base import Fit
from pybnp.io.atomic import FilePath
from pybnp.io.csv_files import write_csv
from pybnp.io.ids import key
from pybnp.results.intervals import ordered_index


def partworths(
    fit: Fit,
    *,
    coding: str = "effects",
    by: By = None,
    attributes: Attributes | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """By attribute and level: `mean`, `sd`, `lower` and `upper` of its utility.

    Interactions and None have rows of their own, so that a product's part-worths add up to a
    utility that compares with None's.

    Args:
        coding: "effects" centres each attribute on 0. "dummy" puts its first level at 0.
        by: "segment", "market" or a Series of labels by id. "respondent" gives a row of posterior
            means for each.
        attributes: By name: the 0/1 columns that make up one attribute, the values at which to
            show a numeric one, or a DataFrame with a row per level that sets several columns.
    """
    found = find_attributes(fit.layout.coding, attributes)
    effects = level_contrasts(fit.layout.coding, found, coding, interactions=True)
    reference = effects.pop(())
    labels = [
        (":".join(found[at].name for at in involved), ":".join(levels))
        for involved in effects
        for levels in itertools.product(*(found[at].settings.index for at in involved))
    ]
    blocks = list(effects.values())
    if (none := fit.layout.columns.none_label) is not None:
        labels.append(("None", key(none)))
        blocks.append(-reference)
    index, contrasts = level_index(labels), np.vstack(blocks).T
    if per_respondent(by, level):
        return pd.DataFrame(fit.posterior.whole_unit_means @ contrasts, fit.units.ids, index)
    groups = Groups(fit, by)
    means: Any
    if by is None:
        means = fit.whole_population_means
    elif isinstance(by, str) and by == "segment":
        means = fit.segmentation.whole_means
    else:
        means = np.array([groups.average(*draw) for draw in coefficient_draws(fit)])
    return groups.describe(means @ contrasts, index, level)


def importances(
    fit: Fit, *, by: By = None, attributes: Attributes | None = None, level: float = 0.95
) -> pd.DataFrame:
    """By attribute: `mean`, `sd`, `lower` and `upper` of its share of the range of utility.

    The shares are taken for each respondent in each draw and then averaged, so an attribute on
    which people disagree is not mistaken for one that they ignore. Arguments are as for
    `partworths`.
    """
    main = main_effects(fit, attributes)
    index = pd.Index([attribute.name for attribute, _ in main], name="attribute")

    def shares(coefficients: Floats) -> Floats:
        ranges = np.array([np.ptp(effect @ coefficients.T, axis=0) for _, effect in main])
        # An interaction alone may leave no range at all.
        return (ranges / ranges.sum(axis=0).clip(1e-300)).T

    if per_respondent(by, level):
        total, count = np.zeros((len(fit.units.ids), len(index))), 0
        for _, coefficients in coefficient_draws(fit):
            total, count = total + shares(coefficients), count + 1
        return pd.DataFrame(total / count, fit.units.ids, index)
    groups = Groups(fit, by)
    draws = [groups.average(draw, shares(values)) for draw, values in coefficient_draws(fit)]
    return groups.describe(draws, index, level)


def export_partworths(
    fit: Fit,
    path: FilePath,
    *,
    coding: str = "effects",
    attributes: Attributes | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Write a CSV with a row per respondent: segment, any market, part-worths and importances.

    It is safe to open in a spreadsheet. Returns the table.
    """
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".txt", ""):
        raise ValueError(
            f"The export is a CSV file, which Excel opens. Name it .csv, not {suffix}."
        )
    table = respondent_table(fit, coding, attributes)
    write_csv(table, path, overwrite=overwrite)
    return table


def respondent_table(
    fit: Fit, coding: str = "effects", attributes: Attributes | None = None
) -> pd.DataFrame:
    """What `export_partworths` writes."""
    table = fit.memberships().rename(columns={"probability": "segment probability"})
    if fit.layout.units.market is not None:
        table["market"] = fit.units.markets[fit.units.market]
    worths = partworths(fit, coding=coding, by="respondent", attributes=attributes)
    worths.columns = pd.Index([": ".join(dict.fromkeys(pair)) for pair in worths.columns])
    shares = importances(fit, by="respondent", attributes=attributes).add_prefix("importance: ")
    return pd.concat([table, worths, shares], axis=1)


def main_effects(fit: Fit, attributes: Attributes | None) -> list[tuple[Attribute, Floats]]:
    """Each attribute with its (levels, p) contrasts, averaged over the others' levels."""
    found = find_attributes(fit.layout.coding, attributes)
    effects = level_contrasts(fit.layout.coding, found, "effects", interactions=False)
    if len(effects) == 1:
        raise DataError("No column of the formula differs within a task. Name some in attributes=.")
    return [(found[involved[0]], effect) for involved, effect in effects.items() if involved]


def level_index(labels: list[tuple[str, str]]) -> pd.MultiIndex:
    return ordered_index(labels, ["attribute", "level"])
