"""MaxDiff tables: a row per unit, task and item shown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.families.choice.tables.long import ChoiceLayout, ChoiceTable, prepare_choices
from pybnp.io.ids import keys, match_levels
from pybnp.io.read import Data
from pybnp.population.scale import Scale


@dataclass(frozen=True)
class ItemLayout(ChoiceLayout):
    """The terms are the utilities of all items but the first, whose own makes them add up to 0."""

    items: pd.Index  # (K,) as given
    shown: float  # the number of items in a task, on average

    @property
    def utilities(self) -> Floats:
        """The (K, p) matrix from coefficients to every item's utility."""
        count = len(self.items) - 1
        return np.vstack([-np.ones(count), np.eye(count)])

    def read(
        self, data: Data, *, outcomes: bool, unit_covariates: Data | None = None
    ) -> ChoiceTable:
        return self.centred(super().read(data, outcomes=outcomes, unit_covariates=unit_covariates))

    def centred(self, table: ChoiceTable) -> ChoiceTable:
        """The table with its dummies turned into effects codes."""
        design = table.design - (1 - table.design.sum(axis=1, keepdims=True))
        return replace(table, layout=self, terms=tuple(keys(self.items[1:])), design=design)


def prepare_items(
    data: Data, unit: str | None, task: str, item: str, best: str, worst: str | None, **reading: Any
) -> ChoiceTable:
    """Check and code a long table of best and worst picks. `reading` goes to `prepare_choices`."""
    stated = {"task": task, "item": item, "best": best, "worst": best if worst is None else worst}
    for role, name in stated.items():
        if not isinstance(name, str):
            raise TypeError(f"{role} must be the name of a column, not {name!r}.")
    formula = f"Q({best!r}) ~ Q({item!r})"
    table = prepare_choices(
        data, formula, unit=unit, task=task, alternative=item, none=False, worst=worst, **reading
    )
    (levels,) = table.layout.coding.levels.values()
    items = table.alternatives[match_levels(keys(table.alternatives), levels)].rename("item")
    shown = float(np.diff(table.task_start).mean())
    return ItemLayout(**vars(table.layout), items=items, shown=shown).centred(table)


def item_scale(table: ChoiceTable) -> Scale:
    """Orthogonal contrasts that put any two items 1 apart, and are each nearly one item's utility.

    So a diagonal covariance gives each item a variance of its own, except for one, which takes the
    others' average. The answers decide which that is, and the contrasts' order, so that the items'
    names and order do not.
    """
    count = len(table.terms) + 1
    item = np.where(table.design[:, 0] < 0, 0, table.design.argmax(axis=1) + 1)
    best = np.bincount(item[table.chosen], minlength=count)
    worst = np.bincount(item[np.flatnonzero(table.turn == 2)], minlength=count)
    order = np.lexsort((np.bincount(item, table.row_task), best, best - worst))
    contrasts = np.full((count, count - 1), -(count**-0.5))
    contrasts[np.delete(order, count // 2)] = np.eye(count - 1) - (1 - count**-0.5) / (count - 1)
    terms = np.zeros(count - 1, np.int64)
    return Scale(np.zeros(count - 1), contrasts[1:] / np.sqrt(2), attribute=terms)
