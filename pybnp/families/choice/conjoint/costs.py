"""What one unit of a product costs to make."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import finite_number
from pybnp.core.arrays import Floats
from pybnp.core.errors import DataError
from pybnp.families.choice.conjoint.products import Products
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import key, keys, match_levels
from pybnp.tables.coding import codes_among

# One cost for every product, or by column: the cost of each 1 in it, or of each of its levels.
Costs = float | Mapping[str, float | Mapping[Any, float] | pd.Series] | None


def cost_columns(costs: Costs) -> list[str]:
    """The columns of the products that these costs read."""
    return list(costs) if isinstance(costs, Mapping) else []


class UnitCosts:
    """Costs that have been checked against a market. The key "product" stands for the names."""

    def __init__(self, costs: Costs, market: Products) -> None:
        self._base, self._tested = 0.0, market.tested
        self._rates: dict[str, float] = {}
        self._levels: dict[str, dict[str, float]] = {}
        if isinstance(costs, Real):
            self._base = finite_number(costs, "costs")
        elif not isinstance(costs, Mapping | None):
            raise TypeError(
                "costs must be a number, or map columns to costs as in "
                f"{{'zoom': 20, 'brand': {{'acme': 5}}}}, not {costs!r}."
            )
        cells = Cells.of(self._named(market.frame), "the products")
        for column, cost in costs.items() if isinstance(costs, Mapping) else ():
            cells.require([column])
            if isinstance(cost, Mapping | pd.Series):
                self._levels[column] = {
                    key(level): finite_number(own, f"The cost of {level!r} in {column!r}")
                    for level, own in cost.items()
                }
                self._check_levels(cells, column)
            elif not cells.holds_numbers(column):
                raise DataError(
                    f"Column {column!r} holds labels, so give a cost for each, as in "
                    f"{{{column!r}: {{{cells.cell(0, column)!r}: {cost!r}}}}}."
                )
            else:
                self._rates[column] = finite_number(cost, f"The cost of {column!r}")

    def of(self, frame: pd.DataFrame) -> Floats:
        """The cost of each row of a frame that is indexed by the products' names."""
        cells = Cells.of(self._named(frame), "the products")
        total = np.full(len(frame), self._base)
        for column, rate in self._rates.items():
            shown = ~cells.not_shown(column)
            total[shown] += rate * cells.take(shown).numbers(column)
        for column, costs in self._levels.items():
            place = codes_among(cells, column, list(costs))
            if self._is_number(column):
                # A size between two that have costs is not free, as an unlisted label is.
                above = ~cells.not_shown(column)
                above[above] = cells.take(above).numbers(column) != self._tested[column][0]
                cells.refuse((place < 0) & above, column, "costs gives no cost for {cell}")
            total += np.array([*costs.values(), 0.0])[place]
        return total

    def _named(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if "product" in frame else frame.assign(product=frame.index)

    def _is_number(self, column: str) -> bool:
        return column in self._tested and not isinstance(self._tested[column][0], str)

    def _check_levels(self, cells: Cells, column: str) -> None:
        """Refuse a misspelt level, which would otherwise cost nothing."""
        if self._is_number(column):
            return
        known = list(self._tested.get(column) or keys(cells.labels(column)[1]))
        stated = list(self._levels[column])
        if unknown := [stated[at] for at in np.flatnonzero(match_levels(known, stated) < 0)]:
            raise DataError(
                f"costs names {listing(unknown)} in {column!r}, which has {listing(known, 20)}."
            )
