"""Open a file with the library for its format."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import pandas as pd

from pybnp.core.errors import DataError
from pybnp.io.cells import listing
from pybnp.io.ids import code_labels

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_ARROW = (".parquet", ".pq", ".feather", ".arrow")
_STATISTICAL = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav"}
TYPED = (*_ARROW, *_STATISTICAL)
_STREAMS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *WORKBOOKS, *TYPED, *_STREAMS, ".zip")
Sheets = dict[str, tuple[bool, list[list[Any]]]]
UNCALCULATED = "#UNCALCULATED!"
MAX_UNPACKED = 2_000_000_000
_NO_VALUE = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>')


def read_bytes(file: Path) -> tuple[bytes, str]:
    """A file's content, unpacked if it is compressed, and the suffix that gives its format."""
    if not file.is_file():
        raise DataError(f"There is no file {str(file)!r}.")
    suffix = file.suffix.lower()
    if suffix in _STREAMS:
        name, opened = file.stem, _STREAMS[suffix](file)
    elif suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            # macOS adds hidden files of its own.
            names = [n for n in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX)|/$", n)]
            if len(names) != 1:
                raise DataError(
                    f"The archive {file.name} must hold one file, but holds "
                    f"{listing(names) or 'none'}. Unpack it, and name the table."
                )
            name, opened = names[0], archive.open(names[0])
    else:
        return file.read_bytes(), suffix
    content = io.BytesIO()
    with opened:
        while chunk := opened.read(2**24):
            if content.write(chunk) and content.tell() > MAX_UNPACKED:
                raise DataError(
                    f"{file.name} unpacks to over {MAX_UNPACKED / 1e9:g} GB, the limit. "
                    "Unpack it first."
                )
    return content.getvalue(), PurePath(name).suffix.lower()


def as_utf8(content: bytes) -> bytes:
    """Text by its byte-order mark, else as UTF-8 if it is that, else as Windows-1252."""
    if content.isascii():
        return content
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return (text or "").encode()


def open_text(file: Path) -> io.StringIO:
    """A text file's content, whatever its encoding and line ends."""
    return io.StringIO(as_utf8(read_bytes(file)[0]).decode(), newline=None)


def read_sheets(content: bytes, suffix: str) -> Sheets:
    """By sheet: whether it is visible, and its rows from the first. An error cell is its text."""
    import python_calamine as calamine

    book, sheets = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content)), {}
    for about in book.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=suffix != ".ods")
        rows = [
            [cell.value if type(cell) is calamine.CellError else cell for cell in row]
            for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
        ]
        # A cell that is merged down several rows speaks for each of them.
        for (top, left), (bottom, right) in [] if suffix == ".ods" else sheet.merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                if left == right < len(row):
                    row[left] = rows[top][left]
        sheets[about.name] = (about.visible == calamine.SheetVisibleEnum.Visible, rows)
    if suffix in (".xlsx", ".xlsm") and zipfile.is_zipfile(io.BytesIO(content)):
        _mark_uncalculated(content, {name: rows for name, (_, rows) in sheets.items()})
    return sheets


def _mark_uncalculated(content: bytes, sheets: dict[str, list[list[Any]]]) -> None:
    """A program that writes formulas leaves their values out, and calamine takes them as blank."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
        if not any(_NO_VALUE.search(archive.read(name)) for name in parts):
            return
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True)
    for name, rows in sheets.items():
        for row, cells in zip(rows, book[name].iter_rows(), strict=False):
            for at, cell in enumerate(cells):
                row.extend([""] * (at + 1 - len(row)) * (cell.data_type == "f"))
                if cell.data_type == "f" and row[at] == "":
                    row[at] = UNCALCULATED


def read_typed(content: bytes, suffix: str, ids: list[str]) -> pd.DataFrame:
    """A file whose columns have types of their own."""
    if suffix in _ARROW:
        from pyarrow import feather, parquet

        library = parquet if suffix in (".parquet", ".pq") else feather
        return from_arrow(library.read_table(io.BytesIO(content)))
    import pyreadstat

    frame, about = getattr(pyreadstat, _STATISTICAL[suffix])(io.BytesIO(content))
    for name, labels in about.variable_value_labels.items():
        codes = set(frame[name].dropna())
        # A scale with names at its ends holds numbers, and so does a flag.
        if codes <= set(labels) and (name in ids or not codes <= {0, 1}):
            order = dict.fromkeys(labels[code] for code in sorted(codes))
            frame[name] = pd.Categorical(frame[name].map(labels), list(order))
    for name, column in frame.items():
        if column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all():
            frame[name] = column.astype("int64")
    return frame


def from_arrow(table: Any) -> pd.DataFrame:
    """A pyarrow table as a frame, whose levels do not follow the order of the rows."""
    frame = table.to_pandas()
    described = (table.schema.pandas_metadata or {}).get("columns", [])
    stated = {own["name"] for own in described if own["pandas_type"] == "categorical"}
    for at, (name, column) in enumerate(frame.items()):
        kind = column.dtype
        if isinstance(kind, pd.CategoricalDtype) and not kind.ordered and name not in stated:
            rank = code_labels(kind.categories.to_series())[0]
            frame.isetitem(at, column.cat.reorder_categories(kind.categories[rank.argsort()]))
    return frame
