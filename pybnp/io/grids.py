"""Find the table in a text file or a workbook: its header, and the cells under it."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from pybnp.core.arrays import Ints
from pybnp.core.errors import DataError
from pybnp.io.cells import listing
from pybnp.io.formats import Sheets
from pybnp.io.ids import fold, key
from pybnp.io.spelling import Column

# A file of one column fits them all. The semicolon comes first so that "1,5" then stays whole.
_SEPARATORS = ";\t|,"
_HEADER_ROWS = 100
_WORD = re.compile(r"(?<![\d.])[^\W\d]")


@dataclass(frozen=True)
class Grid:
    """Everything under a header, empty rows included."""

    columns: list[Column]  # those past `width` hold what spills over the header
    width: int
    lines: Ints  # (R,) where each row starts
    separator: str  # as `read_amounts` takes it
    short_last: tuple[int, int] | None = None  # the last line and its cells, if it stops short


def text_grid(text: bytes, source: str, needed: list[str], wanted: list[str]) -> Grid:
    # The parsers take Windows' line ends as they are, but not within quotes.
    if b"\r" in text and (b'"' in text or re.search(rb"\r(?!\n)", text)):
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    top = [line.decode() for line in itertools.islice(io.BytesIO(text), _HEADER_ROWS)]
    if top and "\0" in top[0]:
        raise DataError(
            f"{source} is not a table of text. Save it as CSV in UTF-8 or, if it is a workbook or "
            "an archive, give it that suffix."
        )
    rows = []
    for separator in _SEPARATORS:
        reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
        rows += [(reader.line_num, separator, row) for row in reader]
    rows.sort(key=lambda found: (found[0], -len(found[2])))
    if not any(key(cell) for _, _, row in rows for cell in row):
        raise DataError(f"{source} is empty.")
    line, separator, header = max(rows, key=lambda found: _header_score(found[2], needed, wanted))
    tail = text[-10_000:].decode(errors="ignore").rstrip("\r\n \x1a").split("\n")[-20:]
    sizes = [len(row) for row in csv.reader(tail, delimiter=separator, skipinitialspace=True)]
    width = max(*sizes, *(len(row) for _, other, row in rows if other == separator))
    if not re.search(rb"[^\r\n\x1a]\r?\n\Z", text[-3:]):
        text = text.rstrip(b"\r\n\x1a") + b"\n"
    start = len("".join(top[:line]).encode())
    body, quoted = memoryview(text)[start:], text.find(b'"', start) >= 0
    cells = _even_rows(body, separator, len(header), quoted)
    if cells is None:
        # Blank lines stand in for the title and header, so that pandas' errors count lines rightly.
        padded, names = io.BytesIO(b"\n" * line + body), range(width + 1)
        how: dict[str, Any] = {"na_filter": False, "skip_blank_lines": False, "dtype": object}
        frame = pd.read_csv(padded, sep=separator, names=names, skipinitialspace=True, **how)
        cells = pa.Table.from_pandas(frame[line:].astype("string"), preserve_index=False)
    titles = itertools.chain(spelt_as_asked(header, wanted), itertools.repeat(""))
    columns = list(map(Column, titles, cells.columns))
    lines = np.arange(line + 1, line + 1 + len(cells))
    # A quoted cell may run over several lines.
    if quoted and text.count(b"\n") > line + len(cells):
        breaks = sum(np.asarray(pc.count_substring(own, "\n")) for own in cells.columns)
        lines[1:] += np.cumsum(breaks)[:-1]
    short = len(cells) > 0 and sizes[-1] < len(header) - (not key(header[-1]))
    short_last = (int(lines[-1]), sizes[-1]) if short else None
    return Grid(columns, len(header), lines, separator if len(header) > 1 else "\n", short_last)


def _even_rows(body: memoryview, separator: str, width: int, quoted: bool) -> pa.Table | None:
    """The cells by Arrow's parser, which is several times as fast as pandas' but less forgiving."""
    names = list(map(str, range(width)))
    reading = arrow_csv.ReadOptions(column_names=names, use_threads=False)
    parsing = arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=quoted)
    texts = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, "large_string"))
    parsing.ignore_empty_lines = texts.check_utf8 = False
    try:
        cells = arrow_csv.read_csv(pa.py_buffer(body), reading, parsing, texts)
    except pa.ArrowInvalid:
        return None
    # It takes a quote after a space as text, and lets the file end within quotes.
    spaced = quoted and any(pc.any(pc.starts_with(own, " ")).as_py() for own in cells.columns)
    if spaced or cells.columns[-1][-1].as_py().endswith("\n"):
        return None
    # A `Grid` of text has a column past the header's, here an empty one.
    return cells.append_column("spilled", pa.repeat("", len(cells)))


def workbook_grid(
    sheets: Sheets, source: str, needed: list[str], wanted: list[str], sheet: str | None
) -> Grid:
    if sheet is not None and sheet not in sheets:
        raise DataError(f"There is no sheet {sheet!r} in {source}, only {listing(sheets)}.")
    headers = [
        ((*_header_score(row, needed, wanted), visible), name, at)
        for name, (visible, rows) in sheets.items()
        if sheet in (None, name)
        for at, row in enumerate(rows[:_HEADER_ROWS])
    ]
    if not headers:
        raise DataError(f"{source} is empty.")
    best, name, at = max(headers, key=lambda found: found[0])
    rivals = list(dict.fromkeys(other for score, other, _ in headers if score == best))
    if len(rivals) > 1 and best[0] == len(set(needed)):
        raise DataError(
            f"In {source}, the sheets {listing(rivals)} could each be the table. "
            "Choose one with read_table(..., sheet=...)."
        )
    columns = []
    cells = list(itertools.zip_longest(*sheets[name][1][at:], fillvalue=""))
    for title, own in zip(spelt_as_asked([own[0] for own in cells], wanted), cells, strict=True):
        columns.append(Column.of(title, own[1:]))
    return Grid(columns, len(columns), np.arange(len(cells[0]) - 1) + at + 2, "")


@lru_cache(maxsize=4096, typed=True)
def plain_name(name: Any) -> str:
    return re.sub(r"[\s_]+", " ", fold(key(name))).casefold()


def spelt_as_asked(header: Sequence[Any], wanted: list[str]) -> list[str]:
    names = [key(name) for name in header]
    asked = {plain_name(name): name for name in wanted if name not in names}
    return [name if name in wanted else asked.get(plain_name(name), name) for name in names]


def _header_score(row: Sequence[Any], needed: list[str], wanted: list[str]) -> tuple[int, int, int]:
    """Higher for a likelier header. Rows that hold all the needed columns tie, so the first wins.

    Failing that, a header is the row with the most wanted names, and then with the most words.
    """
    names = {plain_name(cell) for cell in row}
    held = sum(plain_name(name) in names for name in set(needed))
    if needed and held == len(set(needed)):
        return held, 0, 0
    words = sum(bool(_WORD.search(key(cell))) for cell in row)
    # R and pandas leave the first name blank when they write row labels.
    words += len(row) > 1 and not key(row[0]) and all(map(key, row[1:]))
    return held, sum(plain_name(name) in names for name in wanted), words
