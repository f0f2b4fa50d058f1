"""Read a table from a file as people save it: CSV of any dialect, a workbook or Parquet."""

import csv
import io
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd

from pybnp.errors import DataError
from pybnp.paths import user_path
from pybnp.tables.cells import Cells, listing, missing_column
from pybnp.tables.ids import key
from pybnp.tables.spelling import type_columns

Data = pd.DataFrame | str | os.PathLike[str]
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", *_WORKBOOKS, *_PARQUET)
# A file of one column fits them all. The semicolon comes first so that "1,5" then stays whole.
_SEPARATORS = ";\t|,"
_HEADER_ROWS = 100
_WORD = re.compile(r"(?<![\d.])[^\W\d]")


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] = (),
    *,
    optional: Sequence[str] = (),
    ids: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    by_line: bool = False,
) -> pd.DataFrame:
    """Read every column of a CSV, Excel or Parquet file.

    The header is the first row that holds `columns`, whatever their case and spacing, and they
    come back spelt as asked. So do `optional` and `ids`, if present. `ids` are labels: they become
    numbers only if they are plain whole numbers. `decimal` is "." or ",", and is needed only when
    the file does not settle it. `sheet` names a workbook's sheet. Empty rows are skipped.
    With `by_line`, the index holds the file's line numbers, and a last line that stops short of the
    header is refused as cut off.
    """
    file = user_path(path)
    needed, optional, ids = (
        [names] if isinstance(names, str) else list(names) for names in (columns, optional, ids)
    )
    wanted = list(dict.fromkeys([*needed, *optional, *ids]))
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    _require_file(file)
    suffix, separator = file.suffix.lower(), None
    try:
        if suffix in _PARQUET:
            frame = pd.read_parquet(file)
            frame = frame.reset_index([name for name in frame.index.names if name in needed])
        elif suffix in _WORKBOOKS:
            frame = _read_workbook(file, needed, wanted, sheet)
        else:
            frame, separator = _read_text(file, needed, wanted, by_line)
    except DataError:
        raise
    except Exception as error:  # Each reader has its own errors for a damaged file.
        raise DataError(f"Cannot read {file.name}: {str(error).strip()}") from error
    frame.columns = pd.Index(_spelt_as_asked(list(frame.columns), wanted))
    for name in needed:
        if name not in frame.columns:
            raise missing_column(name, frame.columns, file.name)
    if suffix in _PARQUET:
        return frame
    plain = separator == "," or frame.shape[1] == 1
    typed = type_columns(
        frame, file.name, ids=ids, used=wanted if needed else None, decimal=decimal, plain=plain
    )
    if by_line:
        filled = [any(map(key, row)) for row in frame.to_numpy()]
        typed.index = frame.index[filled].rename("line")
    return typed


def as_frame(
    data: Data,
    columns: Sequence[str | None] = (),
    *,
    optional: Sequence[str | None] = (),
    ids: Sequence[str | None] = (),
) -> pd.DataFrame:
    """`data` itself if it is a frame, or else the file that it names. Names may be None."""
    needed, extra, labels = (
        [name for name in names if name is not None] for names in (columns, optional, ids)
    )
    if isinstance(data, str | os.PathLike):
        return read_table(data, needed, optional=extra, ids=labels)
    if not isinstance(data, pd.DataFrame):
        raise DataError(f"Expected a pandas DataFrame or a path, not {type(data).__name__}.")
    # An optional column has a default, which would hide that "Available" was meant as "available".
    others = {_plain(name) for name in data.columns if name not in [*needed, *extra]}
    for name in extra:
        if name not in data.columns and _plain(name) in others:
            raise missing_column(name, data.columns, "the table")
    return data


def located_cells(
    data: Data, title: str, columns: Sequence[str] = (), ids: Sequence[str] = ()
) -> Cells:
    """All of a frame or a file, such that errors in a file name it and the line."""
    if not isinstance(data, str | os.PathLike):
        return Cells.of(as_frame(data), title)
    frame = read_table(data, columns, ids=ids, by_line=True)
    word = "line" if frame.index.name == "line" else "row"
    return replace(Cells.of(frame, Path(data).name), row_word=word)


def open_text(file: Path) -> io.StringIO:
    """A text file's content, whatever its encoding and line ends."""
    _require_file(file)
    decoded = charset_normalizer.from_bytes(
        file.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if decoded is None:
        raise DataError(f"{file.name} is not text in UTF-8, UTF-16 or Windows-1252.")
    return io.StringIO(str(decoded), newline=None)


def _require_file(file: Path) -> None:
    if not file.is_file():
        raise DataError(f"There is no file {str(file)!r}.")


def _read_text(
    file: Path, needed: list[str], wanted: list[str], refuse_cut: bool
) -> tuple[pd.DataFrame, str]:
    """The cells as text, indexed by line number, and the separator."""
    stream = open_text(file)
    top = list(itertools.islice(stream, _HEADER_ROWS))
    rows = []
    for separator in _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        rows += [(reader.line_num, separator, row) for row in reader]
    rows.sort(key=lambda found: (found[0], -len(found[2])))
    if not any(key(cell) for _, _, row in rows for cell in row):
        raise DataError(f"{file.name} is empty.")
    line, separator, header = max(rows, key=lambda found: _header_score(found[2], needed, wanted))
    width = max(len(row) for _, other, row in rows if other == separator)
    stream.seek(0)
    # Blank lines stand in for the title and header, so that pandas' errors count lines rightly.
    body = "\n" * line + "".join(itertools.islice(stream, line, None))
    if refuse_cut:
        reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True)
        sizes = [(reader.line_num, len(row)) for row in reader if any(map(key, row))]
        if sizes and sizes[-1][1] < len(header) - (not key(header[-1])):
            raise DataError(
                f"In {file.name}, line {sizes[-1][0]} has {sizes[-1][1]} of the header's "
                f"{len(header)} cells, and the file ends there. It seems to be cut off."
            )
    cells = pd.read_csv(
        io.StringIO(body),
        sep=separator,
        names=range(width + 1),
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    cells.index += 1
    cells = cells.iloc[line:]
    for column in range(len(header), width + 1):
        spilled = cells[column][cells[column] != ""].str.strip()
        if (spilled != "").any():
            raise DataError(
                f"In {file.name}, line {(spilled != '').idxmax()} has more cells than the header's "
                f"{len(header)}. A value that holds {separator!r} must be in quotes."
            )
    return cells.iloc[:, : len(header)].set_axis(header, axis=1), separator


def _read_workbook(
    file: Path, needed: list[str], wanted: list[str], sheet: str | None
) -> pd.DataFrame:
    """The cells under the header, indexed by row number."""
    sheets = pd.read_excel(
        file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    if sheet is not None and sheet not in sheets:
        raise DataError(f"There is no sheet {sheet!r} in {file.name}, only {listing(sheets)}.")
    headers = [
        (_header_score(row, needed, wanted), str(name), at)
        for name, cells in sheets.items()
        if sheet in (None, name)
        for at, row in enumerate(cells.head(_HEADER_ROWS).to_numpy().tolist())
    ]
    if not headers:
        raise DataError(f"{file.name} is empty.")
    best, name, at = max(headers, key=lambda found: found[0])
    rivals = list(dict.fromkeys(other for score, other, _ in headers if score == best))
    if len(rivals) > 1 and best[0] == len(set(needed)):
        raise DataError(
            f"In {file.name}, the sheets {listing(rivals)} could each be the table. "
            "Choose one with read_table(..., sheet=...)."
        )
    cells = sheets[name]
    cells.index += 1
    return cells.iloc[at + 1 :].set_axis(cells.iloc[at].tolist(), axis=1)


def _plain(name: Any) -> str:
    return re.sub(r"[\s_]+", " ", key(name)).casefold()


def _header_score(row: Sequence[Any], needed: list[str], wanted: list[str]) -> tuple[int, int, int]:
    """Higher for a likelier header. Rows that hold all the needed columns tie, so the first wins.

    Failing that, a header is the row with the most wanted names, and then with the most words.
    """
    names = {_plain(cell) for cell in row}
    held = sum(_plain(name) in names for name in set(needed))
    if needed and held == len(set(needed)):
        return held, 0, 0
    words = sum(bool(_WORD.search(key(cell))) for cell in row)
    # R and pandas leave the first name blank when they write row labels.
    words += len(row) > 1 and not key(row[0]) and all(map(key, row[1:]))
    return held, sum(_plain(name) in names for name in wanted), words


def _spelt_as_asked(header: list[Any], wanted: list[str]) -> list[str]:
    names = [key(name) for name in header]
    asked = {_plain(name): name for name in wanted if name not in names}
    return [name if name in wanted else asked.get(_plain(name), name) for name in names]
