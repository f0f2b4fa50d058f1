"""An offer in a choice: only some alternatives earn a margin."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import finite_number
from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.fit.offers import Margin, Offers, Side
from pybnp.io.cells import listing
from pybnp.io.ids import key, keys, match_levels
from pybnp.io.read import Data, as_frame


class ChoiceOffers(Offers):
    """A sale is a choice. Without a unit column, each task is a recipient."""

    def frame(self, data: Data, extra: list[str]) -> pd.DataFrame:
        layout = self.fit.layout
        columns = layout.columns
        optional = [*columns.ids, columns.available, *layout.units.columns, *extra]
        frame = as_frame(data, optional=optional, ids=[*columns.ids, layout.units.market])
        # The simulator's products have names where the fitted table had numbered concepts.
        if columns.alternative not in [None, *frame, *layout.coding.columns]:
            names = frame.get("product", frame.index)
            frame = frame.assign(**{columns.alternative: names})
        return frame

    def recipients(self, side: Side) -> tuple[pd.Index, Ints]:
        return side.table.units.ids, self.fit._row_units(side.table)

    def margins(self, margin: Margin, side: Side, other: Side) -> Floats:
        """A number is the margin of the one alternative that the offer changes."""
        if isinstance(margin, str):
            return super().margins(margin, side, other)
        if self.fit.layout.columns.alternative is None:
            raise DataError(
                "This fit has no column of alternatives, so margin must name a column that holds "
                "each row's margin, with 0 for competitors."
            )
        if not isinstance(margin, Mapping | pd.Series):
            margin = {_changed(side.table, other.table): margin}
        stated = {
            key(name): finite_number(own, f"The margin of {name!r}") for name, own in margin.items()
        }
        labels = keys(side.table.alternatives)
        known = list(dict.fromkeys([*labels, *keys(other.table.alternatives)]))
        if unknown := [name for name in stated if match_levels(known, [name])[0] < 0]:
            raise DataError(
                f"margin names {listing(unknown)}, but the alternatives are {listing(known, 20)}."
            )
        values = np.array([*stated.values(), 0.0])
        return values[match_levels(list(stated), labels)][side.table.alternative]


def _changed(first: Any, second: Any) -> str:
    """The one alternative whose rows differ between two prepared tables."""

    def rows(table: Any) -> dict[str, Floats]:
        labels = keys(table.alternatives)
        return {name: table.design[table.alternative == at] for at, name in enumerate(labels)}

    ours, theirs = rows(first), rows(second)
    changed = [
        name
        for name in ours | theirs
        if name not in ours or name not in theirs or not np.array_equal(ours[name], theirs[name])
    ]
    if len(changed) != 1:
        example = (changed or list(ours))[0]
        raise DataError(
            f"before and after differ in {listing(changed) or 'no alternative'}, so one number "
            f"does not say whose margin it is. Give yours by name, as in margin={{{example!r}: "
            "0.5}, or name a column of margins."
        )
    return changed[0]
