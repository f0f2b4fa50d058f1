"""A CRM's blank cells and new levels, which count as the fitted leads' typical values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats
from pybnp.core.errors import DataError
from pybnp.core.wording import counted
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import code_labels, code_levels, keys, match_levels, recode
from pybnp.io.read import Data, as_frame
from pybnp.tables.coding import Coding
from pybnp.tables.covariates import paired, unpaired
from pybnp.tables.expressions import parse_expression
from pybnp.tables.order import runs
from pybnp.tables.units import UnitLayout

Typical = Mapping[str, Mapping[Any, float]]
"""By column, the values that stand in for an unknown one, with their shares."""


def without_blanks(cells: Cells, names: Sequence[str]) -> Cells:
    """With each column's middle value in its blanks, which changes no level and no type."""
    frame = cells.frame.copy(deep=False)
    for name in names:
        if (blank := cells.blank(name)).any():
            if blank.all():
                raise DataError(f"Column {name!r} is blank for every lead. Remove it.")
            given = cells.take(~blank)
            sizes = given.numbers(name) if given.holds_numbers(name) else given.labels(name)[0]
            source = np.arange(len(frame))
            source[cells.rows[blank]] = given.rows[np.argsort(sizes)[len(sizes) // 2]]
            frame[name] = frame[name].array.take(source)
    return replace(cells, frame=frame)


def learn_typical(coding: Coding, cells: Cells) -> Typical:
    """A number's median, and the shares of anything else's levels."""
    typical: dict[str, dict[Any, float]] = {}
    for name in coding.columns:
        given = cells.take(~cells.blank(name))
        if name in _factors(coding) or not given.holds_numbers(name):
            codes, labels = code_levels(given.column(name))
            shares = np.bincount(codes) / len(codes)
            typical[name] = dict(zip(keys(labels), shares.tolist(), strict=True))
        else:
            typical[name] = {float(np.median(given.numbers(name))): 1.0}
    return typical


def unknown_cells(coding: Coding, cells: Cells) -> tuple[dict[str, Bools], list[str]]:
    """By column, the rows that are blank or hold a level that the fit has not met; and notes."""
    unknown, notes, factors = {}, [], _factors(coding)
    for name in (name for name in coding.columns if name in cells):
        rows = cells.blank(name)
        if rows.any():
            notes.append(f"{name!r} is blank in {_count(rows)}, where it is taken as typical.")
        if name in factors:
            codes, labels = code_labels(cells.column(name))
            cells.refuse_damage(name, codes, labels)
            level = match_levels(factors[name], keys(labels))
            if (new := ~rows & (recode(codes, level) < 0)).any():
                notes.append(
                    f"The fit has not met {listing(labels[level < 0])} in {name!r}, so in "
                    f"{_count(new)} it is taken as typical."
                )
            rows = rows | new
        if rows.any():
            unknown[name] = rows
    return unknown, notes


def design_with_stand_ins(
    coding: Coding, typical: Typical, cells: Cells
) -> tuple[Floats, list[str]]:
    """The (R, p) design, averaged over the stand-ins wherever a cell is unknown; and notes."""
    unknown, notes = unknown_cells(coding, cells)
    equal = {name: dict.fromkeys(own, 1 / len(own)) for name, own in _factors(coding).items()}
    stand_ins = {**equal, **typical}
    unknown = {name: rows for name, rows in unknown.items() if name in stand_ins}
    if not unknown:
        return coding.design(cells), []
    affected = np.any(list(unknown.values()), axis=0)
    design = np.zeros((len(cells), len(coding.terms)))
    if not affected.all():
        design[~affected] = coding.design(cells.take(~affected))
    # A term reads few columns, so taking terms apart keeps the combinations of stand-ins few.
    for variables in dict.fromkeys(map(tuple, coding.products)):
        terms = [at for at, product in enumerate(coding.products) if tuple(product) == variables]
        part, rows = coding.part(terms), np.flatnonzero(affected)
        weights, frame = np.ones(len(rows)), cells.frame[part.columns].iloc[cells.rows[rows]]
        for name in (name for name in part.columns if name in unknown):
            values, shares = np.array(list(stand_ins[name].items()), object).T
            source, which = runs(np.where(unknown[name][rows], len(values), 1))
            rows, weights, frame = rows[source], weights[source], frame.iloc[source].copy()
            filled = unknown[name][rows]
            given = cells.column(name).to_numpy(object)[rows]
            if isinstance(values[0], float):
                given = cells.numbers(name, finite=False)[rows]
            frame[name] = np.where(filled, values[which].astype(given.dtype), given)
            weights = weights * np.where(filled, shares[which].astype(float), 1)
        own = part.design(Cells(frame, np.arange(len(frame)), {}, cells.title))
        for term, column in zip(terms, own.T, strict=True):
            design[affected, term] = np.bincount(rows, weights * column, len(cells))[affected]
    return design, notes


def amounts_or_median(cells: Cells, name: str, wanted: Bools) -> tuple[Floats, list[str]]:
    """The `wanted` rows' amounts, with the median of all rows in the blanks; and a note."""
    blank = cells.blank(name)
    amounts = without_blanks(cells, [name]).take(wanted).numbers(name)
    note = f"{name!r} is blank in {_count(blank & wanted)}, where its median stands in."
    return amounts, [note] * bool((blank & wanted).any())


def with_typical_covariates(
    layout: UnitLayout, frame: pd.DataFrame, table: Data | None, unit: str | None
) -> tuple[UnitLayout, pd.DataFrame, Data | None, list[str]]:
    """A layout that takes any blank unit covariate as average, both tables for it, and notes."""
    if (covariates := layout.covariates) is None:
        return layout, frame, table, []
    frame, notes = _blanked(frame, covariates.coding)
    table, segment_table = unpaired(table)
    if table is not None:
        table, found = _blanked(as_frame(table, optional=[unit], ids=[unit]), covariates.coding)
        notes += found
    # A column that is missing altogether is still an error.
    given = [name for name in covariates.coding.columns if name in frame or table is not None]
    covariates = replace(covariates, blanks=dict.fromkeys(given, 0) | covariates.blanks)
    return replace(layout, covariates=covariates), frame, paired(table, segment_table), notes


def _blanked(frame: pd.DataFrame, coding: Coding) -> tuple[pd.DataFrame, list[str]]:
    """The frame with blanks in place of the levels that the fit has not met, and notes."""
    unknown, notes = unknown_cells(coding, Cells.of(frame))
    masked = {name: frame[name].astype(object).mask(rows) for name, rows in unknown.items()}
    return frame.assign(**masked) if masked else frame, notes


def _factors(coding: Coding) -> dict[str, Sequence[str]]:
    """The levels of each column that is a factor as it stands."""
    columns = {parse_expression(text).column: levels for text, levels in coding.levels.items()}
    return {name: levels for name, levels in columns.items() if name is not None}


def _count(rows: Bools) -> str:
    return counted(int(rows.sum()), "row")
