"""The units of a table (households, respondents, firms), with their markets and covariates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.io.cells import Cells
from pybnp.io.ids import code_labels, code_levels, fold, key, keys, lookup, recode
from pybnp.io.read import Data
from pybnp.tables.covariates import Covariates, by_id, learn_covariates, unpaired
from pybnp.tables.formula import Formula


@dataclass(frozen=True)
class Units:
    ids: pd.Index  # (N,) as given, named after the unit column
    market: Ints  # (N,) codes into markets; -1 where new data gives no market
    markets: pd.Index  # those present in this table
    covariates: Floats  # (N, q) centred and scaled as at fit time
    covariate_scale: Floats  # (q,)
    covariate_names: tuple[str, ...]
    segment_covariates: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # (N, r), likewise
    segment_covariate_scale: Floats = field(default_factory=lambda: np.zeros(0))  # (r,)
    segment_covariate_names: tuple[str, ...] = ()
    weights: Floats | None = None  # (N,) a weighted fit's survey weights, with a mean of 1

    @property
    def counts(self) -> Floats:
        """How much each unit counts in a population summary, (N,)."""
        return np.ones(len(self.ids)) if self.weights is None else self.weights

    @property
    def tilting(self) -> Floats:
        """The segment covariates as a model takes them, (r, N)."""
        return self.segment_covariates.T.reshape(-1, len(self.ids)).copy()

    def take(self, order: Ints) -> "Units":
        tilting = self.segment_covariates
        return replace(
            self,
            ids=self.ids[order],
            market=self.market[order],
            covariates=self.covariates[order],
            segment_covariates=tilting[order] if self.segment_covariate_names else tilting,
            weights=None if self.weights is None else self.weights[order],
        )


@dataclass(frozen=True)
class UnitLayout:
    """Where the fit found its markets and covariates."""

    market: str | None
    covariates: Covariates | None
    markets: Sequence[str] = ()  # as the fit spelt them
    segment_covariates: Covariates | None = None

    @property
    def _kinds(self) -> list[Covariates]:
        return [own for own in (self.covariates, self.segment_covariates) if own is not None]

    @property
    def columns(self) -> list[str | None]:
        """The columns that new data may bring."""
        return [self.market, *(name for own in self._kinds for name in own.coding.columns)]

    def notes(self, units: Units) -> tuple[str, ...]:
        """What a fit to these units should say about their covariates."""
        return tuple(dict.fromkeys(x for own in self._kinds for x in own.notes(len(units.ids))))

    def read(self, cells: Cells, row_unit: Ints, ids: pd.Index, table: Data | None) -> Units:
        """The units of new data. `row_unit` (R,) holds codes into `ids`.

        One `table` serves both kinds of covariates, unless each has its own. Units of whom no
        segment covariate is known have none, and count as average.
        """
        shifting, tilting = unpaired(table)
        if tilting is not None and self.segment_covariates is None:
            raise DataError("segment_covariates was given, but the model was fitted without any.")
        if shifting is not None and not self._kinds:
            raise DataError("unit_covariates was given, but the model was fitted without any.")
        layout, tilting = self, shifting if tilting is None else tilting
        if (own := self.segment_covariates) and tilting is None and not own.describes(cells, ids):
            layout = replace(self, segment_covariates=None)
        given = [(self.covariates, shifting), (layout.segment_covariates, tilting)]
        values = [None if own is None else own.read(cells, row_unit, ids, x) for own, x in given]
        return layout._units(cells, row_unit, ids, values)

    def read_people(self, table: Data, unit: pd.Index) -> Units:
        """A table of segment covariates alone, and perhaps markets, with a row a person."""
        if (own := self.segment_covariates) is None:
            raise DataError("segment_covariates was given, but the model was fitted without any.")
        cells = by_id(
            table, unit[:0], own.coding.columns, "the segment_covariates table", [self.market]
        )
        ids, rows = cells.frame.index, np.arange(len(cells))
        values = replace(own, known=None).read(cells, rows, ids, None)
        return replace(self, covariates=None)._units(cells, rows, ids, [None, values])

    def _units(
        self, cells: Cells, row_unit: Ints, ids: pd.Index, values: list[Floats | None]
    ) -> Units:
        market, markets = _markets(cells, row_unit, len(ids), self.market, self.markets)
        fields: list[Any] = [np.zeros((len(ids), 0)), np.ones(0), ()]
        if own := self.covariates:
            fields = [values[0], own.scale, own.names]
        if own := self.segment_covariates:
            fields += [values[1], own.scale, own.names]
        return Units(ids, market, markets, *fields)


def learn_units(
    cells: Cells,
    row_unit: Ints,
    ids: pd.Index,
    market: str | None,
    source: Formula | Data | None,
    *,
    lasting_ids: bool = True,
) -> tuple[UnitLayout, Units]:
    """The units of the data being fitted. `source` comes from `covariate_source`."""
    if market is not None:
        cells.require([market])
        cells.refuse(cells.blank(market), market, "the market is blank")
    learned = [
        (None, None) if own is None else learn_covariates(own, cells, row_unit, ids, lasting_ids)
        for own in unpaired(source)
    ]
    (covariates, tilting), values = zip(*learned, strict=True)
    spelt = () if market is None else tuple(keys(code_levels(cells.column(market))[1]))
    layout = UnitLayout(market, covariates, spelt, tilting)
    return layout, layout._units(cells, row_unit, ids, list(values))


def code_units(cells: Cells, unit: str | None) -> tuple[Ints, pd.Index]:
    """Codes (R,) into the ids. Without the column there is one unit, whose id None matches none."""
    if unit is not None and unit in cells:
        return cells.ids(unit)
    return np.zeros(len(cells), dtype=np.intp), pd.Index([None], name=unit)


def code_or_pool(cells: Cells, unit: str | None) -> tuple[Ints, pd.Index]:
    """`code_units`, but a model without units has one, which new data belongs to as well."""
    row_unit, ids = code_units(cells, unit)
    return row_unit, pd.Index(["all"], name="unit") if unit is None else ids


def _markets(
    cells: Cells, row_unit: Ints, count: int, name: str | None, fitted: Sequence[str]
) -> tuple[Ints, pd.Index]:
    if name is None:
        return np.zeros(count, dtype=np.intp), pd.Index(["all"], name="market")
    if name not in cells:
        return np.full(count, -1), pd.Index([], name=name)
    codes, markets = code_labels(cells.column(name))
    cells.refuse_damage(name, codes, markets)
    same = lookup(map(fold, fitted), map(fold, keys(markets)))
    if any(at >= 0 and fitted[at] != text for at, text in zip(same, keys(markets), strict=True)):
        spelt = [own if at < 0 else fitted[at] for at, own in zip(same, markets, strict=True)]
        joined, markets = code_labels(pd.Series(spelt, name=name))
        codes = recode(codes, joined)
    market = np.full(count, -1)
    np.maximum.at(market, row_unit, codes)
    moved = (codes >= 0) & (codes != market[row_unit])
    if moved.any():
        other = key(markets[market[row_unit[moved.argmax()]]])
        cells.refuse(moved, name, f"the unit is in two markets, {{cell}} and {other!r}")
    return market, markets
