"""Read a table from a file as people save it, or take it from a frame of any library."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.io import formats
from pybnp.io.atomic import FilePath, user_path
from pybnp.io.cells import Cells, Origin, missing_column, two_readings
from pybnp.io.grids import Grid, plain_name, spelt_as_asked, text_grid, workbook_grid
from pybnp.io.other_rows import footers, more_headers
from pybnp.io.spelling import Column
from pybnp.io.totals import TOTAL_WORDS, find_totals, is_statistic, sums_up, total_word

Data = pd.DataFrame | FilePath
"""Also a pyarrow table, a Polars frame or the like."""


def read_table(
    path: FilePath,
    columns: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    ids: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read every column of a CSV, Excel, Parquet, Arrow, Stata or SPSS file, compressed or not.

    The header is the first row that holds `columns`, whatever their case and spacing, and they
    come back spelt as asked. So do `optional` and `ids`, if present. `ids` are labels: they become
    numbers only if they are plain whole numbers. `decimal` is "." or ",", and is needed only when
    a column does not settle it. `sheet` names a workbook's sheet. Empty rows are skipped. Totals,
    footers and further header rows are left out, and listed in `.attrs["notes"]`.
    """
    frame = read_file(path, columns, optional=optional, ids=ids, decimal=decimal, sheet=sheet)
    del frame.attrs["origin"]
    return frame


def read_file(
    path: FilePath,
    columns: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    ids: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    refuse_cut: bool = False,
) -> pd.DataFrame:
    """`read_table`, with the `Origin` that lets errors name a line.

    With `refuse_cut`, a last line that stops short of the header is an error.
    """
    file = user_path(path)
    needed, optional, ids = (
        [names] if isinstance(names, str) else list(names) for names in (columns, optional, ids)
    )
    wanted = list(dict.fromkeys([*needed, *optional, *ids]))
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    try:
        table = _open(file, needed, wanted, ids, decimal, sheet)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # Each reader has its own errors for a damaged file.
        raise DataError(f"Cannot read {file.name}: {str(error).strip()}") from error
    names = [own.name if isinstance(own, Column) else own for own in table.columns]
    for name in needed:
        if name not in names:
            raise missing_column(name, filter(None, names), file.name)
    if isinstance(table, pd.DataFrame):
        _refuse_total(table, file.name)
        table.attrs = table.attrs | {"origin": Origin(file.name, np.arange(len(table)) + 1, "row")}
        return table
    return _typed(table, file.name, wanted if needed else names, ids, decimal, refuse_cut)


def as_frame(
    data: Data,
    columns: Sequence[str | None] = (),
    *,
    optional: Sequence[str | None] = (),
    ids: Sequence[str | None] = (),
) -> pd.DataFrame:
    """`data` as a pandas frame, or else the file that it names. Names may be None."""
    needed, extra, labels = (
        [name for name in names if name is not None] for names in (columns, optional, ids)
    )
    if isinstance(data, str | os.PathLike):
        return read_file(data, needed, optional=extra, ids=labels)
    frame = to_pandas(data)
    if not isinstance(frame, pd.DataFrame):
        raise DataError(
            f"Expected a path, or a frame from pandas, Polars or Arrow, not {type(data).__name__}."
        )
    # An optional column has a default, which would hide that "Available" was meant as "available".
    others = {plain_name(name) for name in frame.columns if name not in [*needed, *extra]}
    for name in extra:
        if name not in frame.columns and plain_name(name) in others:
            raise missing_column(name, frame.columns, "the table")
    _refuse_total(frame, "the data")
    return frame


def to_pandas(data: Any) -> Any:
    """Another library's frame as pandas'. Anything else comes back as it is."""
    if not hasattr(data, "to_pandas") or not hasattr(data, "columns"):
        return data
    if not hasattr(data, "__arrow_c_stream__"):
        return data.to_pandas()
    import pyarrow

    return formats.from_arrow(pyarrow.table(data))


def located_cells(
    data: Data, title: str, columns: Sequence[str] = (), ids: Sequence[str] = ()
) -> Cells:
    """All of a frame, or of a file that must not be cut off."""
    if isinstance(data, str | os.PathLike):
        return Cells.of(read_file(data, columns, ids=ids, refuse_cut=True), title)
    return Cells.of(as_frame(data), title)


def reading_notes(frame: pd.DataFrame) -> tuple[str, ...]:
    """What the reader that made this frame had to say."""
    notes = frame.attrs.get("notes", ())
    return tuple(map(str, notes)) if isinstance(notes, list | tuple) else ()


def _open(
    file: Path,
    needed: list[str],
    wanted: list[str],
    ids: list[str],
    decimal: str | None,
    sheet: str | None,
) -> Grid | pd.DataFrame:
    content, suffix = formats.read_bytes(file)
    if not content:
        raise DataError(f"{file.name} is empty.")
    if suffix in formats.WORKBOOKS:
        return workbook_grid(formats.read_sheets(content, suffix), file.name, needed, wanted, sheet)
    if sheet is not None:
        raise DataError(f"{file.name} is not a workbook, so it has no sheet {sheet!r}.")
    if suffix not in formats.TYPED:
        return text_grid(formats.as_utf8(content), file.name, needed, wanted)
    if decimal is not None:
        raise DataError(f"{file.name} stores numbers as numbers, so decimal does not apply to it.")
    frame = formats.read_typed(content, suffix, ids)
    frame = frame.reset_index([name for name in frame.index.names if name in wanted])
    return frame.set_axis(spelt_as_asked(list(frame.columns), wanted), axis=1)


def _typed(
    grid: Grid, source: str, used: list[str], ids: list[str], decimal: str | None, refuse_cut: bool
) -> pd.DataFrame:
    """The rows that hold data, with each column as numbers or labels."""
    rows = np.flatnonzero(~np.all([column.blank for column in grid.columns], axis=0))
    notes = []
    for what, find in (("more header rows", more_headers), ("a footer", footers)):
        if (found := find(grid.columns[: grid.width + 1], rows)).any():
            notes.append(_left_out(source, grid.lines[rows[found]], what))
            rows = rows[~found]
    _check_widths(grid, source, rows, refuse_cut)
    columns = [column.take(rows) for column in grid.columns[: grid.width]]
    columns = [column for column in columns if column.name or not column.blank.all()]

    def typed() -> list[Any]:
        return [column.values(column.name in ids, grid.separator, decimal) for column in columns]

    lines, values = grid.lines[rows], typed()
    totals, word = _totals(columns, values, ids)
    if totals:
        what = "totals or averages of other rows" + f" ({word!r})" * bool(word)
        notes.append(_left_out(source, lines[totals], what))
        rows = np.delete(np.arange(len(lines)), totals)
        lines, columns = lines[rows], [column.take(rows) for column in columns]
        values = typed()
    for at, (column, own) in enumerate(zip(columns, values, strict=True)):
        if isinstance(own, str):
            if column.name in used:
                line = lines[column.where(own.__eq__, "[.,]").argmax()]
                place = f"In {source}, line {line}, column {column.name!r}"
                raise DataError(f"{place}: {two_readings(own)}.")
            values[at] = column.labels()
    names = [column.name or f"Unnamed: {at}" for at, column in enumerate(columns)]
    frame = pd.DataFrame(dict(enumerate(values)), copy=False)
    frame.columns = pd.Index(names)
    frame.attrs = {"origin": Origin(source, lines)} | ({"notes": notes} if notes else {})
    return frame


def _check_widths(grid: Grid, source: str, rows: Ints, refuse_cut: bool) -> None:
    for column in grid.columns[grid.width :]:
        if len(spilled := rows[~column.blank[rows]]):
            raise DataError(
                f"In {source}, line {grid.lines[spilled[0]]} has more cells than the header's "
                f"{grid.width}. A value that holds the separator must be in quotes."
            )
    if refuse_cut and grid.short_last and grid.short_last[0] in grid.lines[rows[-1:]]:
        raise DataError(
            f"In {source}, line {grid.short_last[0]} has {grid.short_last[1]} of the header's "
            f"{grid.width} cells, and the file ends there. It seems to be cut off."
        )


def _totals(columns: list[Column], values: list[Any], ids: list[str]) -> tuple[list[int], str]:
    """The rows that sum up others, and the word that labels one of them."""
    count = len(columns[0].cells) if columns else 0
    words: dict[int, str] = {}
    numbers = []
    for column, own in zip(columns, values, strict=True):
        is_numeric = not isinstance(own, str) and own.dtype.kind in "if"
        if not is_numeric and column.may_hold_words():
            for row in np.flatnonzero(
                column.where(lambda own: total_word([own]), TOTAL_WORDS)
            ).tolist():
                words[row] = total_word([column.text(row)])
        if column.name not in ids and (is_numeric or getattr(own, "dtype", None) == np.dtype("O")):
            numbers.append(own if type(own) is np.ndarray and is_numeric else _floats(own))
    last = range(max(count - 8, 0), count)
    statistics = [row for row in last if is_statistic(column.text(row) for column in columns)]
    found = find_totals(numbers, count, words, statistics) if count > 2 else []
    # A total's formula may never have been calculated.
    if count - 1 in words and formats.UNCALCULATED in (own.text(count - 1) for own in columns):
        found = sorted({*found, count - 1})
    return found, next((words[row] for row in found if row in words), "")


def _floats(values: Any) -> Floats:
    return pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(float, na_value=np.nan)


def _left_out(source: str, lines: Ints, what: str) -> str:
    more = f" and {len(lines) - 8:,} more" * (len(lines) > 8)
    listed = ", ".join(map(str, lines[:8])) + more
    return f"Left out line{'s' * (len(lines) > 1)} {listed} of {source}: {what}."


def _refuse_total(frame: pd.DataFrame, title: str) -> None:
    """Results are matched to a frame row by row, so its totals cannot just be left out."""
    if len(frame) > 3 and (word := total_word([frame.index[-1], *frame.iloc[-1]])):
        numbers = [_floats(column) for _, column in frame.items() if column.dtype.kind in "iuf"]
        if sums_up(numbers, len(frame) - 1, np.ones(len(frame) - 1, dtype=bool), labelled=True):
            raise DataError(
                f"The last row of {title} ({word!r}) sums up the other rows. Remove it."
            )
