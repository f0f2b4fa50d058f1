"""Unit covariates: found in the data or joined by id, then coded, centred and scaled."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pybnp.arrays import Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.coding import Coding, learn_coding
from pybnp.tables.expressions import moments
from pybnp.tables.formula import Formula, parse_formula
from pybnp.tables.ids import code_labels, positions
from pybnp.tables.read import SUFFIXES, Data, as_frame

UnitCovariates = Data | Sequence[str]
_TABLE = "the unit_covariates table"


@dataclass(frozen=True)
class Covariates:
    """How the fit coded its unit covariates, and the raw values that it was given."""

    coding: Coding
    centre: Floats  # (q,)
    scale: Floats  # (q,)
    known: pd.DataFrame | None  # indexed by unit id

    def read(self, cells: Cells, row_unit: Ints, ids: pd.Index, table: Data | None) -> Floats:
        """Standardized covariates (N, q): from `table`, else the data, else the fit."""
        names = self.coding.columns
        values = np.full((len(ids), len(self.centre)), np.nan)

        def fill(source: Cells, rows: Ints) -> None:
            wanted = (rows >= 0) & np.isnan(values[:, 0])
            if wanted.any():
                values[wanted] = self.coding.design(source.take(rows[wanted]))

        if table is not None:
            given = _by_id(table, ids, names)
            fill(_cells(given), positions(given.index, ids))
        known = np.full(len(ids), -1) if self.known is None else positions(self.known.index, ids)
        if all(name in cells for name in names):
            rows = _row_per_unit(cells, row_unit, names)
            blank = np.any([cells.take(rows).blank(name) for name in names], axis=0)
            fill(cells, np.where(blank & (known >= 0), -1, rows))
        if self.known is not None:
            fill(_cells(self.known), known)
        lacking = ids[np.isnan(values[:, 0])]
        if len(lacking):
            who = "the new unit" if lacking.hasnans else f"the new unit {listing(lacking)}"
            raise DataError(
                f"There are no unit covariates for {who}. Add the columns {listing(names, most=20)}"
                " to the data, or pass a table with one row per unit as unit_covariates."
            )
        return (values - self.centre) / self.scale


def covariate_source(given: UnitCovariates | None) -> Formula | Data | None:
    """A formula over the data's own columns, or a table to join, or nothing."""
    if given is None or isinstance(given, pd.DataFrame | os.PathLike):
        return given
    if isinstance(given, pd.Series):
        return given.to_frame()
    if isinstance(given, str):
        if Path(given).suffix.lower() in SUFFIXES:
            return given
        formula = (
            parse_formula(given, outcome=False) if "~" in given else Formula.of_columns([given])
        )
    else:
        formula = Formula.of_columns(list(given))
    # Covariates are centred, so a factor loses a level whatever the formula says.
    return replace(formula, intercept=True) if formula.terms else None


def source_columns(source: Formula | Data | None) -> list[str]:
    """The columns of the main table that the covariates need."""
    return source.columns if isinstance(source, Formula) else []


def learn_covariates(
    source: Formula | Data, cells: Cells, row_unit: Ints, ids: pd.Index, *, lasting_ids: bool
) -> tuple[Covariates, Floats]:
    """The coding and the standardized covariates (N, q).

    Without `lasting_ids` the ids are only row or task numbers, which new data may use again for
    someone else, so values from the data's own columns are not remembered under them.
    """
    known: pd.DataFrame | None
    if isinstance(source, Formula):
        formula = source
        units = cells.take(_row_per_unit(cells, row_unit, formula.columns))
        known = cells.frame[formula.columns].iloc[units.rows].set_axis(ids) if lasting_ids else None
    else:
        known = _by_id(source, ids, [])
        rows = positions(known.index, ids)
        if (rows < 0).any():
            raise DataError(
                f"There is no row in {_TABLE} for unit {listing(ids[rows < 0])}. Its ids are "
                f"{listing(known.index, most=3)}; they are read from the unit column or the index."
            )
        if known.columns.empty:
            raise DataError(f"There are no columns in {_TABLE} besides the ids.")
        formula, units = Formula.of_columns(list(known.columns)), _cells(known).take(rows)
    coding, design = learn_coding(formula, units, "across units in unit_covariates")
    coding = replace(coding, terms=coding.terms[1:], products=coding.products[1:])
    centre, scale = moments(design[:, 1:])
    return Covariates(coding, centre, scale, known), (design[:, 1:] - centre) / scale


def first_rows(row_unit: Ints) -> Ints:
    """The first row (N,) of each unit, given codes (R,) that cover 0 to N - 1."""
    return np.unique(row_unit, return_index=True)[1]


def _row_per_unit(cells: Cells, row_unit: Ints, names: Sequence[str]) -> Ints:
    """A row (N,) that speaks for each unit, once the columns are seen to be constant within it."""
    first = first_rows(row_unit)
    for name in names:
        codes = code_labels(cells.column(name))[0]
        differs = codes != codes[first][row_unit]
        cells.refuse((codes < 0) & np.isin(row_unit, row_unit[differs]), name, "the cell is blank")
        cause = "a unit covariate must be constant within a unit, but this one changes to {cell}"
        cells.refuse(differs, name, cause)
    return first


def _by_id(table: Data, ids: pd.Index, columns: Sequence[str]) -> pd.DataFrame:
    """A copy of the table, indexed by unit id."""
    unit = None if ids.name is None else str(ids.name)
    frame = as_frame(table, columns, optional=[unit], ids=[unit]).rename(columns=str)
    cells = Cells.of(frame, _TABLE, unit=unit)
    if unit is not None and unit in cells:
        cells.labels(unit)
        frame = frame.set_index(unit)
    elif unit is not None and frame.index.name is None and frame.index.dtype.kind == "i":
        # Joining on row numbers when the ids sit under another name would be wrong in silence.
        for name, column in frame.items():
            if column.is_unique and (positions(pd.Index(column), ids) >= 0).all():
                raise DataError(
                    f"There is no column {unit!r} in {_TABLE}. If {name!r} holds the unit ids, "
                    f"rename it to {unit!r}; if the index does, give the index that name."
                )
    frame = frame.set_axis(frame.index.to_flat_index())
    codes, labels = code_labels(frame.index.to_series())
    repeated = labels[np.bincount(codes[codes >= 0], minlength=len(labels)) > 1]
    if len(repeated):
        raise DataError(f"There is more than one row in {_TABLE} for unit {listing(repeated)}.")
    return frame


def _cells(by_id: pd.DataFrame) -> Cells:
    return replace(Cells.of(by_id, _TABLE), row_word="unit")
