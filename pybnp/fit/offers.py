"""What an offer would earn from each unit, from its rows without the offer and with it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import finite_number
from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.core.numerics import one_thread
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import positions
from pybnp.io.read import Data, as_frame
from pybnp.model.parameters import Parameters
from pybnp.results.intervals import tails
from pybnp.results.targets import mailing_list

if TYPE_CHECKING:
    from pybnp.fit.predictive import PredictiveFit

# What one sale earns: a number, a column of the tables or, for choices, one for each alternative.
Margin = float | str | Mapping[Any, float]


@dataclass(frozen=True)
class Side:
    """The rows without an offer, or those with it."""

    cells: Cells
    table: Any


class Offers:
    """How a family turns rows into money. The defaults suit one with an outcome in each row."""

    def __init__(self, fit: "PredictiveFit") -> None:
        if fit.family.no_targets:
            raise DataError(fit.family.no_targets)
        self.fit, self.unit = fit, fit.column("unit")

    def frame(self, data: Data, extra: list[str]) -> pd.DataFrame:
        """A table as it was given, with any `extra` columns."""
        layout = self.fit.layout
        optional = [self.unit, *layout.units.columns, *extra]
        return as_frame(data, optional=optional, ids=[self.unit, layout.units.market])

    def amounts(self, table: Any) -> Callable[[Floats, Parameters], Floats]:
        """From a draw to what each row is expected to sell."""
        return self.fit.likelihood(table, self.fit.posterior.scale).expected

    def recipients(self, side: Side) -> tuple[pd.Index, Ints]:
        """Those who might be sent the offer, and each row's place among them."""
        if self.unit is None:
            return side.cells.frame.index, side.table.source_row
        return side.table.units.ids, self.fit._row_units(side.table)

    def margins(self, margin: Margin, side: Side, other: Side) -> Floats:
        """What a sale in each row of the prepared table earns."""
        rows = side.table.source_row
        if not isinstance(margin, str):
            return np.full(len(rows), finite_number(margin, "margin, if it names no column,"))
        values = np.zeros(len(rows))
        values[rows >= 0] = side.cells.take(rows[rows >= 0]).numbers(margin)
        return values

    def targets(
        self,
        before: Data,
        after: Data,
        margins: tuple[Margin, Margin],
        cost: float | pd.Series,
        history: Data | None,
        unit_covariates: Data | None,
        level: float,
    ) -> pd.DataFrame:
        tails(level)
        sides = [
            self._side(data, name, margin, unit_covariates)
            for data, name, margin in zip(
                (before, after), ("before", "after"), margins, strict=True
            )
        ]
        (ids, first), (others, second) = map(self.recipients, sides)
        second = _matched(ids, others)[second]
        worth = [self.margins(margins[0], *sides), self.margins(margins[1], *sides[::-1])]
        amounts, costs = [self.amounts(side.table) for side in sides], _costs(cost, ids)
        units = [side.table.units for side in sides]
        if not units[0].ids.equals(units[1].ids):
            raise DataError("before and after must write the units' ids in the same way.")
        if not np.allclose(units[0].covariates, units[1].covariates):
            raise DataError("A unit's covariates must be the same in before and after.")
        source = self.fit.unit_source(units[0], history, unit_covariates)

        def gains() -> Iterator[Floats]:
            for draw in source:
                without = np.bincount(first, worth[0] * amounts[0](*draw), len(ids))
                yield np.bincount(second, worth[1] * amounts[1](*draw), len(ids)) - without - costs

        basis = np.empty(len(ids), dtype=object)
        basis[first] = source.basis()[self.fit._row_units(sides[0].table)]
        with one_thread():
            return mailing_list(gains(), len(source), pd.DataFrame({"basis": basis}, ids), level)

    def _side(self, data: Data, name: str, margin: Margin, unit_covariates: Data | None) -> Side:
        column = [margin] if isinstance(margin, str) else []
        frame = self.frame(pd.DataFrame(data) if isinstance(data, dict) else data, column)
        Cells.of(frame, name).require(column)
        if self.unit is not None and self.unit not in frame:
            ids = self.fit.units.ids
            everyone = frame.iloc[np.tile(np.arange(len(frame)), len(ids))]
            frame = everyone.assign(**{self.unit: ids.repeat(len(frame))})
            frame.attrs = {}
        table = self.fit.layout.read(frame, outcomes=False, unit_covariates=unit_covariates)
        return Side(Cells.of(frame, name), table)


def _matched(ids: pd.Index, others: pd.Index) -> Ints:
    """The place of each of after's recipients among before's."""
    if ids.equals(others):
        return np.arange(len(ids))
    place = positions(ids, others)
    if lone := [*others[place < 0], *ids[positions(others, ids) < 0]]:
        raise DataError(
            f"before and after must cover the same units. Only one has {listing(lone)}."
        )
    if not (ids.is_unique and others.is_unique):
        raise DataError("before and after must have the same rows, with the same index.")
    return place


def _costs(cost: float | pd.Series, ids: pd.Index) -> Floats | float:
    if not isinstance(cost, pd.Series):
        return finite_number(cost, "cost")
    if not cost.index.is_unique:
        raise DataError("The index of cost must hold each unit's id once.")
    if ((rows := positions(cost.index, ids)) < 0).any():
        raise DataError(f"cost has no entry for {listing(ids[rows < 0])}.")
    return Cells(cost.to_frame("cost"), rows, {}, "the Series cost", "unit").numbers("cost")
