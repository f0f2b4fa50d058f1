"""Turn a file's cells into numbers, labels and blanks, a column at a time."""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.io.amounts import CODE, MISSING, is_amount, read_amounts

_WHOLE = r"-?(0|[1-9]\d{0,17})"
_AS_FLOAT = r"(0|[1-9]\d{0,14})\.0|\d(\.\d+)?[eE]\+0?[0-4]"
_HEAD, _SAMPLE = 1000, 20_000


@dataclass(frozen=True)
class Column:
    """A column of text. Arrow goes through it, since a loop in Python would take seconds."""

    name: str
    cells: pa.ChunkedArray  # (R,) as they are written
    stored_fractions: bool = False  # A workbook's own numbers, which have no spelling to doubt.

    @classmethod
    def of(cls, name: str, cells: Any) -> "Column":
        """From a workbook's values."""
        texts = pa.chunked_array([list(map(cell_text, cells))], pa.large_string())
        return cls(name, texts, any(type(cell) is float and cell % 1 for cell in cells))

    def take(self, rows: Ints) -> "Column":
        """Some of the rows, in their order."""
        return self if len(rows) == len(self.cells) else replace(self, cells=self.cells.take(rows))

    def text(self, row: int) -> str:
        return self.cells[row].as_py().strip()

    @cached_property
    def _coded(self) -> tuple[Any, Any]:
        """The texts to look at, and each row's among them. Only repeated cells are worth coding."""
        if len(self.cells[:_SAMPLE].unique()) >= 0.9 * min(len(self.cells), _SAMPLE):
            return pc.utf8_trim_whitespace(self.cells), slice(None)
        coded = self.cells.dictionary_encode().combine_chunks()
        return pc.utf8_trim_whitespace(coded.dictionary), coded.indices.to_numpy()

    @property
    def texts(self) -> Any:
        return self._coded[0]

    def _by_row(self, by_text: Any) -> Any:
        return np.require(np.asarray(by_text)[self._coded[1]], requirements="W")

    @cached_property
    def blank(self) -> Bools:
        found = np.asarray(pc.binary_length(self.texts)) == 0
        return self._by_row(found) if found.any() else np.zeros(len(self.cells), dtype=bool)

    def may_hold_words(self) -> bool:
        """Whether three letters stand in a row anywhere, which in ids and dates they seldom do."""
        chunks = (np.frombuffer(own.buffers()[2] or b"", np.uint8) for own in self.cells.chunks)
        letters = (own >= ord("A") for own in chunks)
        return any((own[2:] & own[1:-1] & own[:-2]).any() for own in letters)

    def where(self, test: Callable[[str], Any], pattern: str) -> Bools:
        """The rows that pass a test, which only texts that hold the pattern can."""
        texts = self.texts
        found = np.asarray(pc.match_substring_regex(texts, pattern, ignore_case=True)).astype(bool)
        found[found] = [bool(test(text)) for text in texts.filter(found).to_pylist()]
        return self._by_row(found) if found.any() else np.zeros(len(self.cells), dtype=bool)

    @cached_property
    def _filled(self) -> Any:
        """The texts, with nulls for those that are blanks among numbers."""
        missing = np.asarray(pc.binary_length(self.texts)) <= max(map(len, MISSING))
        missing[missing] = pc.is_in(pc.ascii_lower(self.texts.filter(missing)), pa.array(MISSING))
        return pc.if_else(missing, None, self.texts) if missing.any() else self.texts

    def values(self, is_id: bool, separator: str, decimal: str | None) -> Any:
        """The column's array or, where it reads two ways, a text that does."""
        if not _all_match(self.texts, f"{_WHOLE}|(?i:{'|'.join(map(re.escape, MISSING))})"):
            numbers = None if is_id else self._numbers(separator, decimal)
            if numbers is not None:
                return numbers if isinstance(numbers, str) else self._by_row(numbers)
        elif (wholes := self._filled.cast(pa.int64())).null_count < len(wholes):
            # Floats, as pandas gives for a column with blanks, unless they would round an id.
            if wholes.null_count and pc.max(pc.abs(wholes)).as_py() > 2**53:
                return pd.array(wholes.to_pylist(), "Int64")[self._coded[1]]
            return self._by_row(wholes)
        return self.labels()

    def _numbers(self, separator: str, decimal: str | None) -> Any:
        """Each text's number, unless the column is mostly something else."""
        head = [text for text in self.texts[:_HEAD].to_pylist() if text.casefold() not in MISSING]
        if head and not any(map(is_amount, head)):
            return None
        decimal = "." if self.stored_fractions else decimal
        for mark in decimal or ".,":
            # These decimals are neither thousands nor the end of a list of codes.
            clear = re.compile(rf"[{mark}]([3-9]\d|\d{{4,}})$").search
            settled = decimal or (mark, separator) == (".", ",") or any(map(clear, head))
            if settled and (values := _plain(self._filled, mark)) is not None:
                return values
        codes, found = pd.factorize(np.asarray(self._filled.fill_null("")))
        texts = found.tolist()
        if any(map(CODE.fullmatch, texts)):
            return None
        read, filled = read_amounts(texts, separator, decimal), found != ""
        if read.doubtful or 2 * (~np.isnan(read.values)).sum() <= filled.sum():
            return read.doubtful or None
        # A stray word stays as it is, so that the error can name it if the column is used.
        strays = np.isnan(read.values) & filled
        return (np.where(strays, found, read.values) if strays.any() else read.values)[codes]

    def labels(self) -> Any:
        if self.blank.all():
            return np.full(len(self.cells), None)
        if _all_match(self.texts, _AS_FLOAT):
            with suppress(pa.ArrowInvalid):  # One has a fraction.
                return self._by_row(self.texts.cast(pa.float64()).cast(pa.int64()))
        if _all_match(self.texts, "(?i:true|false)"):
            return self.where(bool, "true")
        texts = self.texts if isinstance(self._coded[1], slice) else self.texts.take(self._coded[1])
        return (pc.if_else(self.blank, None, texts) if self.blank.any() else texts).to_pandas()


def _all_match(texts: Any, pattern: str) -> bool:
    """The first few texts rule out most columns."""
    matched = (pc.match_substring_regex(own, f"^({pattern})$") for own in (texts[:_HEAD], texts))
    return all(pc.all(own, min_count=0).as_py() for own in matched)


def _plain(texts: Any, mark: str) -> Floats | None:
    """The texts as numbers, if all are written as a program writes them."""
    if mark == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), ",", ".")
    with suppress(pa.ArrowInvalid):
        values = np.asarray(texts.cast(pa.float64()))
        # Arrow also takes codes such as 007, and words such as "infinity".
        if _all_match(texts.filter(~(np.floor(values) < values)), rf"{_WHOLE}([.eE].*)?"):
            return values
    return None


def cell_text(cell: Any) -> str:
    """A workbook's cell as a CSV file would hold it."""
    if isinstance(cell, float):
        if abs(cell) >= 1e15:  # A spreadsheet keeps 15 digits, and this spelling shows it.
            return f"{cell:.14E}"
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else repr(cell)
    if type(cell) is datetime.date:
        return f"{cell} 00:00:00"
    return str(cell).strip()
