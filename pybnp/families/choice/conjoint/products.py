"""A table of products, checked and coded as the fit coded its own."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.errors import DataError, warn_user
from pybnp.families.choice.conjoint.attributes import amounts
from pybnp.families.choice.tables.brands import BrandLayout
from pybnp.families.choice.tables.long import ChoiceLayout
from pybnp.families.choice.tables.none import all_zero
from pybnp.io.cells import NOT_SHOWN, Cells, listing
from pybnp.io.ids import key, keys
from pybnp.io.read import Data, as_frame


class Products:
    """J products, and None after them if it is on offer. Files are read for `extra` columns too."""

    def __init__(
        self, layout: ChoiceLayout, data: Data, none: bool | None, extra: Sequence[str] = ()
    ) -> None:
        columns, coding = layout.columns, layout.coding
        if none and columns.none_label is None:
            raise ValueError("This model was fitted without a None alternative.")
        # A probit needs each product's brand, whether or not the formula does.
        brands = {layout.brand: layout.brands} if isinstance(layout, BrandLayout) else {}
        self.columns = list(dict.fromkeys([*coding.columns, *brands]))
        frame = as_frame(
            pd.DataFrame(data) if isinstance(data, dict | list) else data,
            self.columns,
            optional=["product", columns.alternative, columns.available, *extra],
            ids=["product", columns.alternative, *brands],
        )
        cells = Cells.of(frame, "the products")
        cells.require(self.columns)
        if columns.none_label is not None and columns.alternative and columns.alternative in cells:
            labels = np.array([text.casefold() for text in keys(cells.column(columns.alternative))])
            cells = Cells.of(frame[labels != key(columns.none_label).casefold()], cells.title)
        if columns.zero_for_none:
            empty = all_zero(cells, columns.zero_for_none)
            if empty.any():
                cells = Cells.of(cells.frame[~empty], cells.title)
        if columns.available is not None and columns.available in cells:
            cause = "the product is not available. Leave its row out"
            cells.refuse(~cells.yes(columns.available), columns.available, cause)
        self._layout, self.cells, self._none = layout, cells, none
        self.tested = brands | dict(coding.tested)
        """Each column's levels or rising numbers in the fitted data."""
        self.design: Floats = coding.design(cells)
        """(J, p) in the user's units."""
        self.names = _names(cells, columns.alternative)
        self.offered = self.names
        named = ["product"] * ("product" in cells and "product" not in self.columns)
        self.frame = cells.frame.drop(columns=named).set_axis(self.names)
        """The products' rows, indexed by name."""
        self.frame.attrs = {}
        if columns.none_label is not None and none is not False:
            if "None" in self.names:
                raise DataError("A product cannot be named 'None'.")
            self.offered = pd.Index([*self.names, "None"], name="product")
        self.brands = layout.codes(cells) if isinstance(layout, BrandLayout) else np.zeros(0, int)
        """(J,) codes into a probit's brands."""
        for name in coding.columns:
            if not isinstance(coding.tested[name][0], str):
                self.warn_outside(name, cells.take(~cells.not_shown(name)).numbers(name))

    def like(self, frame: pd.DataFrame) -> "Products":
        """Other products, with the same offer of None."""
        return Products(self._layout, frame, self._none)

    def changed(self, settings: Iterable[tuple[Any, str, Any]]) -> pd.DataFrame:
        """The frame with each product's column set to a value."""
        frame = self.frame.copy()
        for product, column, value in settings:
            values = list(frame[column])
            values[self.position(product)] = value
            frame[column] = values
        return frame

    def design_of(self, frame: pd.DataFrame) -> Floats:
        return self._layout.coding.design(Cells.of(frame, "the products"))

    def brands_of(self, frame: pd.DataFrame) -> Floats:
        """Dummies (rows, brands) for the brands that a probit's errors belong to."""
        if not isinstance(own := self._layout, BrandLayout):
            return np.zeros((len(frame), 0))
        return np.eye(len(own.brands))[own.codes(Cells.of(frame))]

    def offered_design(self, design: Floats | None = None) -> Floats:
        """The design, or another of its shape, and then any None's row of zeros."""
        rows = self.design if design is None else design
        return np.pad(rows, [(0, len(self.offered) - len(self.names)), (0, 0)])

    def position(self, product: Any) -> int:
        if key(product) not in keys(self.names):
            raise DataError(f"There is no product {product!r}, only {listing(self.names, 20)}.")
        return keys(self.names).index(key(product))

    def tested_prices(self, price: str) -> Floats:
        """The prices that the fit saw, rising."""
        tested = self._layout.coding.tested
        if price not in tested:
            raise DataError(
                f"The formula has no column {price!r}. Pass one of {listing(tested, 20)} as price=."
            )
        return np.sort(amounts([at for at in tested[price] if at != NOT_SHOWN], price))

    def prices(self, price: str) -> Floats:
        self.tested_prices(price)
        return self.cells.numbers(price)

    def has_levels(self, price: str) -> bool:
        """Whether the price was fitted as a factor."""
        return isinstance(self.tested[price][0], str)

    def repriced(self, price: str, product: int, values: Floats) -> Floats:
        """A design (values, J, p) for each of one product's prices.

        A price that was fitted as a factor is interpolated between its levels.
        """
        coding, tested = self._layout.coding, self.tested_prices(price)

        def rows(prices: Any) -> Floats:
            frame = self.cells.frame.iloc[[product] * len(prices)].assign(**{price: prices})
            return coding.design(Cells.of(frame, self.cells.title))

        designs = np.repeat(self.design[None], len(values), axis=0)
        if not self.has_levels(price):
            designs[:, product] = rows(values)
            return designs
        if values.min() < tested[0] or values.max() > tested[-1]:
            raise DataError(
                f"{price!r} was fitted as a factor, so the model says nothing outside "
                f"{tested[0]:g} to {tested[-1]:g}."
            )
        shown = [at for at in coding.tested[price] if at != NOT_SHOWN]
        levels = [shown[at] for at in amounts(shown, price).argsort()]
        designs[:, product] = np.transpose([np.interp(values, tested, at) for at in rows(levels).T])
        return designs

    def warn_outside(self, name: str, values: Floats) -> None:
        low, high = self.tested_prices(name)[[0, -1]]
        if len(outside := values[(values < low) | (values > high)]):
            warn_user(
                f"{name!r} is {outside[0]:g}, outside the {low:g} to {high:g} in the fitted data. "
                "The shares rest on extrapolation.",
            )


def _names(cells: Cells, alternative: str | None) -> pd.Index:
    """From a column `product`, else an index of names, else the alternatives, else the index."""
    index = cells.frame.index.to_flat_index()
    if "product" in cells and alternative != "product":
        codes, labels = cells.labels("product")
        index = labels[codes]
    elif index.dtype.kind == "i" and index.name is None and alternative and alternative in cells:
        codes, labels = cells.labels(alternative)
        turns = pd.Series(codes).groupby(codes).cumcount()
        pairs = zip(labels[codes], turns, strict=True)
        index = pd.Index([f"{key(label)} ({turn + 1})" if turn else label for label, turn in pairs])
    if not index.is_unique:
        raise DataError(
            f"More than one product is named {listing(index[index.duplicated()].unique())}."
        )
    return index.rename("product")
