"""Choice tables whose alternatives belong to brands, as a probit's errors do."""

from dataclasses import dataclass, replace

import numpy as np

from pybnp.core.arrays import Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.likelihoods.brand_errors import BrandErrors
from pybnp.families.choice.tables.long import ChoiceLayout, ChoiceTable
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import keys
from pybnp.io.read import Data, as_frame
from pybnp.tables.coding import codes_among

# The covariance grows with the square of the brands, and each alternative deepens an integral.
MAX_BRANDS = 20
MAX_ALTERNATIVES = 12


@dataclass(frozen=True)
class BrandLayout(ChoiceLayout):
    """A choice layout, with the column of brands and those that the fit met."""

    brand: str
    brands: tuple[str, ...]
    repeats: bool  # whether a fitted task showed a brand twice

    def read(
        self, data: Data, *, outcomes: bool, unit_covariates: Data | None = None
    ) -> "BrandTable":
        table = super().read(data, outcomes=outcomes, unit_covariates=unit_covariates)
        return _with_brands(table, self, self.codes(_branded_rows(table, data, self.brand)))

    def codes(self, cells: Cells) -> Ints:
        """Each row's place among the brands."""
        codes, known = codes_among(cells, self.brand, self.brands), listing(self.brands, MAX_BRANDS)
        cells.refuse(codes < 0, self.brand, f"the brand {{cell}} is not among the model's, {known}")
        return codes

    @property
    def errors(self) -> BrandErrors:
        return BrandErrors(tuple(self.brands), self.columns.none_label is not None, self.repeats)


@dataclass(frozen=True)
class BrandTable(ChoiceTable):
    layout: BrandLayout
    input_brand: Ints  # by row of the input, and once more for an added None

    @property
    def brand(self) -> Ints:
        """(R,) codes into `layout.brands`. None is one past them."""
        return self.input_brand[self.source_row]


def learn_brands(table: ChoiceTable, data: Data, column: str) -> BrandTable:
    """Add the brands in a column of `data`, from which `table` was prepared."""
    sizes, task = np.diff(table.task_start), table.row_task[~table.is_none]
    cells = _branded_rows(table, data, column)
    if sizes.max() > MAX_ALTERNATIVES:
        place = cells.place(int(sizes[task].argmax()))
        raise DataError(
            f"A task offers {sizes.max():,} alternatives ({place}), "
            f"and kernel='probit' takes at most {MAX_ALTERNATIVES}. Use kernel='logit'."
        )
    codes, labels = cells.levels(column)
    if len(labels) > MAX_BRANDS:
        raise DataError(
            f"Column {column!r} holds {len(labels):,} brands, and kernel='probit' takes at most "
            f"{MAX_BRANDS}. Name a column of fewer brands with brand=, or use kernel='logit'."
        )
    if len(labels) == 1 and table.layout.columns.none_label is None:
        raise DataError(
            f"Column {column!r} holds one brand, whose error cancels in every task. "
            "Name another column with brand=, or leave it out."
        )
    shown = np.zeros((len(sizes), len(labels)))
    shown[task, codes] = 1
    brands, repeats = tuple(keys(labels)), bool(shown.sum() < len(codes))
    layout = BrandLayout(**vars(table.layout), brand=column, brands=brands, repeats=repeats)
    apart = np.argwhere(np.triu(shown.T @ shown == 0))
    if len(apart):
        pairs = listing(f"{brands[a]} with {brands[b]}" for a, b in apart)
        note = f"No task shows {pairs}. How their errors move together comes from the prior."
        table = replace(table, notes=(*table.notes, note))
    return _with_brands(table, layout, codes)


def _branded_rows(table: ChoiceTable, data: Data, column: str) -> Cells:
    columns = table.layout.columns
    needed = [columns.alternative, column, *table.layout.coding.columns]
    frame = as_frame(data, list(dict.fromkeys(needed)), ids=[*columns.ids, column])
    return columns.cells(frame).take(table.source_row[~table.is_none])


def _with_brands(table: ChoiceTable, layout: BrandLayout, codes: Ints) -> BrandTable:
    brand = np.full(len(table.index) + 1, len(layout.brands))
    brand[table.source_row[~table.is_none]] = codes
    return BrandTable(**vars(replace(table, layout=layout)), input_brand=brand)
