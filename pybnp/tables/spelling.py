"""Turn a file's cells into numbers, labels and blanks, without guessing what "1.234" means."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Bools, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import PADDED_CODE

# These are blanks among numbers. Among words they are words: a brand may be called "NA".
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", ".", "-"}
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})")
_TOO_LONG = re.compile(r"\d{19,}")  # An id, which a float would round.
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACES = " \u00a0\u202f'\u2019"
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}
_NUMBER = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[-+]?\d+)?|[-+]?inf",
        re.IGNORECASE,
    )
    for mark, grouping in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}


@dataclass(frozen=True)
class _Column:
    name: str
    codes: Ints  # (R,) into texts
    texts: list[str]
    stored_numbers: bool  # A workbook's own numbers, which have no spelling to doubt.

    @classmethod
    def of(cls, name: str, cells: pd.Series) -> "_Column":
        codes, found = pd.factorize(cells.to_numpy(), use_na_sentinel=False)
        texts = ["" if cell != cell else str(cell).strip() for cell in found]
        return cls(name, codes, texts, any(isinstance(cell, float) for cell in found))

    @cached_property
    def filled(self) -> list[str]:
        return [text for text in self.texts if text.casefold() not in _MISSING]

    @cached_property
    def whole(self) -> bool:
        return bool(self.filled) and all(map(_WHOLE.fullmatch, self.filled))

    @cached_property
    def marks(self) -> str:
        """The decimal marks that read most of the column: none, one, or both if they tie."""
        if any(PADDED_CODE.fullmatch(text) or _TOO_LONG.fullmatch(text) for text in self.filled):
            return ""
        read = {mark: sum(1 for _ in filter(_NUMBER[mark].fullmatch, self.filled)) for mark in ".,"}
        most = max(read.values())
        if 2 * most <= len(self.filled):
            return ""
        return "." if self.stored_numbers else "".join(m for m in read if read[m] == most)

    def rows(self, values: Sequence[Any], dtype: Any = None) -> Any:
        """One value per distinct text, spread over the rows."""
        return pd.Series(values, dtype=dtype).array.take(self.codes)

    def numbers(self, mark: str) -> Any:
        # A stray word stays as it is, so that the error can name it if the column is used.
        number, table = _NUMBER[mark].fullmatch, _TO_PYTHON[mark]
        return self.rows(
            [
                float(text.translate(table))
                if number(text)
                else (np.nan if text.casefold() in _MISSING else text)
                for text in self.texts
            ]
        )

    def labels(self) -> Any:
        if self.whole:
            wholes = [int(text) if _WHOLE.fullmatch(text) else None for text in self.texts]
            if None not in wholes:
                return self.rows(wholes, "int64")
            # Floats, as pandas gives for a column with blanks, unless they would round an id.
            exact = all(abs(whole or 0) <= 2**53 for whole in wholes)
            return self.rows(wholes, "float64" if exact else "Int64")
        if {text.casefold() for text in self.texts} <= {"true", "false"}:
            return self.rows([text.casefold() == "true" for text in self.texts])
        return self.rows([text or None for text in self.texts])


def type_columns(
    cells: pd.DataFrame,
    source: str,
    *,
    ids: Collection[str],
    used: Collection[str] | None,
    decimal: str | None,
    plain: bool,
) -> pd.DataFrame:
    """A typed frame without the empty rows, from raw cells indexed by line number.

    A column that reads two ways follows the rest of the file. If that says nothing, a point is a
    decimal point in a `plain` CSV, and otherwise it is an error in the `used` columns (None for
    all) and left as text in the others.
    """
    empty: Bools = np.ones(len(cells), dtype=bool)
    for _, raw in cells.items():
        empty[empty] = _blank(raw[empty])
    cells = cells[~empty]
    columns = [_Column.of(str(name), raw) for name, raw in cells.items()]
    columns = [column for column in columns if column.name or any(column.texts)]
    numeric = [c for c in columns if c.name not in ids and not c.whole and c.marks]
    settled = {c.marks for c in numeric if len(c.marks) == 1 and not c.stored_numbers}
    typed = []
    for column in columns:
        mark: str | None = None
        if any(column is other for other in numeric):
            doubtful = next(filter(_EITHER.fullmatch, column.filled), "")
            if column.stored_numbers:
                mark = "."
            elif decimal or len(column.marks) == 1:
                mark = decimal or column.marks
            elif len(settled) == 1:
                mark = min(settled)
            elif not doubtful or (plain and not any("," in text for text in column.filled)):
                mark = "."
            elif used is None or column.name in used:
                line = cells.index[(column.codes == column.texts.index(doubtful)).argmax()]
                raise DataError(
                    f"In {source}, line {line}, column {column.name!r}: {doubtful!r} could be "
                    f"{doubtful.replace(',', '.')} or {re.sub('[.,]', '', doubtful)}, and nothing "
                    "in the file says which. Read it with read_table(..., decimal='.') or "
                    "decimal=',' and pass the result as the data."
                )
        typed.append(column.labels() if mark is None else column.numbers(mark))
    names = [column.name or f"Unnamed: {at}" for at, column in enumerate(columns)]
    return pd.DataFrame(dict(enumerate(typed))).set_axis(names, axis=1)


def _blank(cells: pd.Series) -> Bools:
    column = _Column.of("", cells)
    return np.array([not text for text in column.texts], dtype=bool)[column.codes]
