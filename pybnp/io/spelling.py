"""Turn a file's cells into numbers, labels and blanks, a column at a time."""

import datetime
import re
from collections.abc import Callable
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
_OR_MISSING = f"|(?i:{'|'.join(map(re.escape, MISSING))})"
_HEAD = 1000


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
        """The texts to look at, and each row's among them. Cells that seldom repeat are all kept."""
        texts, codes, head = self.cells, slice(None), self.cells[: 20 * _HEAD]
        if len(head.unique()) < 0.9 * len(head):
            coded = self.cells.dictionary_encode().combine_chunks()
            texts, codes = coded.dictionary, coded.indices.to_numpy()
        return pc.utf8_trim_whitespace(texts), codes

    @property
    def texts(self) -> Any:
        return self._coded[0]

    @cached_property
    def blank(self) -> Bools:
        return self._rows(np.asarray(pc.binary_length(self.texts)) == 0)

    def may_hold_words(self) -> bool:
        """Whether three letters stand in a row anywhere, which in ids and dates they seldom do."""
        chunks = (np.frombuffer(own.buffers()[2] or b"", np.uint8) for own in self.cells.chunks)
        letters = (own >= ord("A") for own in chunks)
        return any((own[2:] & own[1:-1] & own[:-2]).any() for own in letters)

    def where(self, test: Callable[[str], Any], pattern: str) -> Bools:
        """The rows that pass a test, which only texts that hold the pattern can."""
        found = np.asarray(pc.match_substring_regex(self.texts, pattern, ignore_case=True)).astype(
            bool
        )
        found[found] = [bool(test(text)) for text in self.texts.filter(found).to_pylist()]
        return self._rows(found)

    def _spread(self, by_text: Any) -> Any:
        return np.require(np.asarray(by_text)[self._coded[1]], requirements="W")

    def _rows(self, marked: Bools) -> Bools:
        return self._spread(marked) if marked.any() else np.zeros(len(self.cells), dtype=bool)

    @cached_property
    def _head(self) -> list[str]:
        return self.texts[:_HEAD].to_pylist()

    def _all(self, pattern: str) -> bool:
        if not all(map(re.compile(pattern, re.ASCII).fullmatch, self._head)):
            return False
        rest = self.texts[_HEAD:]
        return not len(rest) or pc.all(pc.match_substring_regex(rest, f"^({pattern})$")).as_py()

    @cached_property
    def _filled(self) -> Any:
        """The texts, with nulls for those that are blanks among numbers."""

        def missing(texts: Any) -> Any:
            return pc.is_in(pc.ascii_lower(texts), pa.array(MISSING))

        short = self.texts.filter(
            np.asarray(pc.binary_length(self.texts)) <= max(map(len, MISSING))
        )
        return (
            pc.if_else(missing(self.texts), None, self.texts)
            if pc.any(missing(short)).as_py()
            else self.texts
        )

    def values(self, is_id: bool, separator: str, decimal: str | None) -> Any:
        """The column's array or, where it reads two ways, a text that does."""
        whole = self._all(_WHOLE + _OR_MISSING)
        if whole and self._filled.null_count < len(self.texts):
            return self._wholes()
        if is_id or whole or (numbers := self._numbers(separator, decimal)) is None:
            return self.labels()
        return numbers if isinstance(numbers, str) else self._spread(numbers)

    def _wholes(self) -> Any:
        wholes = self._filled.cast(pa.int64())
        # Floats, as pandas gives for a column with blanks, unless they would round an id.
        if wholes.null_count and pc.max(pc.abs(wholes)).as_py() > 2**53:
            return pd.array(wholes.to_pylist(), "Int64")[self._coded[1]]
        return self._spread(wholes)

    def _numbers(self, separator: str, decimal: str | None) -> Any:
        """Each text's number, unless the column is mostly something else."""
        head = [text for text in self._head if text.casefold() not in MISSING]
        if head and not any(map(is_amount, head)):
            return None
        decimal = "." if self.stored_fractions else decimal
        for mark in decimal or ".,":
            # These decimals are neither thousands nor the end of a list of codes.
            clear = re.compile(rf"[{mark}]([3-9]\d|\d{{4,}})$").search
            settled = decimal or (mark, separator) == (".", ",") or any(map(clear, head))
            if settled and (values := self._plain(mark)) is not None:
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

    def _plain(self, mark: str) -> Floats | None:
        """The texts as numbers, if all are written as a program writes them."""
        texts = self._filled
        if mark == ",":
            texts = pc.replace_substring(pc.replace_substring(texts, ".", "!"), ",", ".")
        try:
            values = np.asarray(texts.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        # Arrow also takes codes such as 007, and words such as "infinity".
        odd = pc.invert(
            pc.match_substring_regex(
                texts.filter(~(np.floor(values) < values)), rf"^{_WHOLE}(\.\d+)?([eE].\d?\d?)?$"
            )
        )
        return None if pc.any(odd).as_py() else values

    def labels(self) -> Any:
        if self.blank.all():
            return np.full(len(self.cells), None)
        if self._all(_AS_FLOAT) and not (np.asarray(self.texts.cast(pa.float64())) % 1).any():
            return self._spread(self.texts.cast(pa.float64()).cast(pa.int64()))
        if self._all("(?i:true|false)"):
            return self.where(bool, "true")
        texts = self.texts if isinstance(self._coded[1], slice) else self.texts.take(self._coded[1])
        return (pc.if_else(self.blank, None, texts) if self.blank.any() else texts).to_pandas()


def cell_text(cell: Any) -> str:
    """A workbook's cell as a CSV file would hold it."""
    if isinstance(cell, float):
        if abs(cell) >= 1e15:  # A spreadsheet keeps 15 digits, and this spelling shows it.
            return f"{cell:.14E}"
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else repr(cell)
    if type(cell) is datetime.date:
        return f"{cell} 00:00:00"
    return str(cell).strip()
