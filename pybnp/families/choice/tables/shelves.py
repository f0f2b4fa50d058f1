"""A table of prices and promotions, as the brands that each store had on its shelf in each week."""

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.errors import DataError
from pybnp.io.cells import Cells
from pybnp.tables.order import runs

_MAX_ROWS = 50_000_000


class Shelves:
    """`rows` holds the table's rows that were on sale, sorted by store, week and brand."""

    def __init__(
        self, cells: Cells, store: Ints, week: Floats, alternative: str, on_sale: Bools
    ) -> None:
        self.cells = cells
        self.brand, self.brands = cells.levels(alternative)
        places = pd.MultiIndex.from_arrays([store, week])
        self._places = places.unique()
        self._slots = self._places.get_indexer(places) * len(self.brands) + self.brand
        cause = "{cell} has another row for this store and week. Keep one row for each"
        cells.refuse(pd.Index(self._slots).duplicated(), alternative, cause)
        self.rows = np.flatnonzero(on_sale)[np.argsort(self._slots[on_sale])]
        shelf = self._slots[self.rows] // len(self.brands)
        self._first = np.searchsorted(shelf, np.arange(len(self._places) + 1))

    def find(self, store: Ints, week: Floats) -> Ints:
        """The shelf of each store and week, or -1 if the table has none."""
        return self._places.get_indexer(pd.MultiIndex.from_arrays([store, week]))

    def holds(self, shelf: Ints, brand: Ints) -> Bools:
        """Whether each brand was on sale on its shelf."""
        on_sale = np.isin(shelf * len(self.brands) + brand, self._slots[self.rows])
        return on_sale & (shelf >= 0) & (brand >= 0)

    def offers(self, shelf: Ints) -> tuple[Ints, Ints]:
        """For everything on these shelves: which of them it is on, and its row of the table."""
        sizes = np.diff(self._first)[shelf]
        if sizes.sum() > _MAX_ROWS:
            raise DataError(
                f"{len(shelf):,} purchases among up to {sizes.max():,} alternatives make "
                f"{sizes.sum():,} rows, and the limit is {_MAX_ROWS:,}. Group the items into "
                "brands, or take a sample of the households."
            )
        owner, places = runs(sizes, self._first[shelf])
        return owner, self.rows[places]


def on_sale(cells: Cells, price: str, available: str | None) -> Bools:
    """The rows that have a price, or those that the `available` column marks."""
    values = cells.numbers(price, finite=False)
    offered = ~np.isnan(values) if available is None else cells.yes(available)
    cause = (
        "the price is {cell}, and must be above 0. For an item that was not on the shelf, leave "
        "out its row or its price, or mark it in a column that available= names"
    )
    cells.refuse(offered & ~((values > 0) & np.isfinite(values)), price, cause)
    return offered
