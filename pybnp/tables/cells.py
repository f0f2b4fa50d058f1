"""A user's table, read a column at a time, with errors that name the cell."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Bools, Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.ids import code_labels, key, keys

_YES = {"1": 1.0, "yes": 1.0, "y": 1.0, "true": 1.0, "t": 1.0}
_FLAGS = _YES | {"0": 0.0, "no": 0.0, "n": 0.0, "false": 0.0, "f": 0.0}
_WRITTEN_NUMBER = re.compile(r"[-+]?[$€£]?\s?[\d.,]*\d(e[-+]?\d+)?\s?[%$€£]?", re.IGNORECASE)
_BROKEN = re.compile(r"^#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!)$|\0")
PADDED_CODE = re.compile(r"0\d+")


def listing(names: Iterable[Any], most: int = 8) -> str:
    """The first few names, quoted, for a message."""
    shown = [repr(key(name)) for name in names]
    more = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def missing_column(name: str, present: Iterable[Any], table: str) -> DataError:
    names = {str(column).casefold(): column for column in present}
    nearest = difflib.get_close_matches(str(name).casefold(), names, n=3, cutoff=0.5)
    hint = (
        f"The nearest names are {listing(names[near] for near in nearest)}."
        if nearest
        else f"Its columns are {listing(names.values(), most=20)}."
    )
    return DataError(f"There is no column {name!r} in {table}. {hint}")


@dataclass(frozen=True)
class Cells:
    """Some rows of a frame, in some order. The frame is only ever read."""

    frame: pd.DataFrame
    rows: Ints  # (R,) positions in the frame
    landmarks: Mapping[str, str]  # role ("unit", "task") -> the column that locates a row
    title: str = "the data"
    row_word: str = "row"  # what an index label stands for

    @classmethod
    def of(
        cls, frame: pd.DataFrame, title: str = "the data", /, **landmarks: str | None
    ) -> "Cells":
        if len(frame) == 0:
            raise DataError(f"There are no rows in {title}.")
        present = {role: name for role, name in landmarks.items() if name and name in frame}
        return cls(frame, np.arange(len(frame)), present, title)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str | None) -> bool:
        return name is not None and name in self.frame.columns

    def take(self, rows: Ints | Bools) -> "Cells":
        return replace(self, rows=self.rows[rows])

    def require(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self:
                raise missing_column(name, self.frame.columns, self.title)
            if isinstance(self.frame[name], pd.DataFrame):
                raise DataError(f"More than one column of {self.title} is named {name!r}.")

    def column(self, name: str) -> pd.Series:
        self.require([name])
        return pd.Series(self.frame[name].array.take(self.rows), name=name)

    def cell(self, row: int, name: str) -> str:
        """One cell as text; empty when blank."""
        return key(self.frame[name].iloc[self.rows[row]])

    def place(self, row: int) -> str:
        """Such as "unit 7 (household), task 2 (trip), row 31"; the row is the index label."""
        marks = [
            f"{role} {label}" + (f" ({name})" if name != role else "")
            for role, name in self.landmarks.items()
            if (label := self.cell(row, name))
        ]
        return ", ".join([*marks, f"{self.row_word} {self.frame.index[self.rows[row]]}"])

    def refuse(self, bad: Bools, name: str, cause: str) -> None:
        """Raise for the first bad row, if any. `{cell}` in the cause stands for its content."""
        if not bad.any():
            return
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        if name in self:
            text = self.cell(row, name)
            cause = cause.replace("{cell}", repr(text) if text else "a blank")
        what = "column" if name in self else "term"
        more = f" The same goes for {others:,} more row{'s' * (others > 1)}." if others else ""
        raise DataError(f"In {self.title}, {self.place(row)}, {what} {name!r}: {cause}.{more}")

    def labels(self, name: str) -> tuple[Ints, pd.Index]:
        """Codes (R,) into the column's labels in natural order. A blank is an error."""
        codes, labels = code_labels(self.column(name))
        self.refuse_bad_labels(name, codes, labels)
        return codes, labels

    def refuse_bad_labels(self, name: str, codes: Ints, labels: Any) -> None:
        """Given a column's distinct labels, and its (R,) codes with -1 where it is missing."""
        texts = ["number"] * len(labels) if labels.dtype.kind in "iuf" else keys(labels)
        blank = np.array([*(not text for text in texts), True])
        self.refuse(blank[codes], name, "the cell is blank")
        broken = np.array([*(bool(_BROKEN.search(text)) for text in texts), False])
        self.refuse(broken[codes], name, "{cell} is a spreadsheet's error or damage, not a label")

    def blank(self, name: str) -> Bools:
        column = self.column(name)
        if column.dtype.kind in "biuf":
            return column.isna().to_numpy()
        return code_labels(column)[0] < 0

    def numbers(self, name: str, *, finite: bool = True) -> Floats:
        """The column as floats (R,). With `finite=False`, blanks are NaN and infinities stay."""
        column = self.column(name)
        if column.dtype.kind in "mMc":
            raise DataError(f"Column {name!r} holds {column.dtype} values. Turn them into numbers.")
        if column.dtype.kind in "biuf":
            values = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            codes, found = pd.factorize(column)
            values = np.array([*map(_number, found.tolist()), np.nan])[codes]
            written = np.array([*map(bool, keys(found)), False])[codes]
            self.refuse(
                np.isnan(values) & written,
                name,
                "{cell} is not a number. Correct it, or write "
                f"C({name}) in a formula if the column holds categories",
            )
        if finite:
            self.refuse(np.isnan(values), name, "the cell is blank")
            self.refuse(np.isinf(values), name, "the value is infinite")
        return values

    def holds_numbers(self, name: str) -> bool:
        """Whether the column is meant as numbers, even if a few of its cells are not."""
        column = self.column(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            return False
        if column.dtype.kind in "biufmMc":
            return True
        counts = column.value_counts()
        counts = counts[[bool(text) for text in keys(counts.index)]]
        texts = keys(counts.index)
        if any(PADDED_CODE.fullmatch(text) for text in texts):
            return False
        numeric = [
            isinstance(label, bool | np.bool_) or bool(_WRITTEN_NUMBER.fullmatch(text))
            for label, text in zip(counts.index, texts, strict=True)
        ]
        return bool(2 * counts[numeric].sum() >= counts.sum())

    def flags(self, name: str) -> Floats:
        """0/1, booleans or yes/no in any case, as 0.0 and 1.0 (R,). Anything else is NaN."""
        codes, found = pd.factorize(self.column(name))
        meanings = [_FLAGS.get(text.casefold(), np.nan) for text in keys(found)]
        return np.array([*meanings, np.nan])[codes]

    def yes(self, name: str, excused: Bools | None = None) -> Bools:
        """Which rows say yes. Only the excused rows may be blank, and a blank is not a yes."""
        flags = self.flags(name)
        bad = np.isnan(flags)
        if excused is not None and bad.any():
            bad &= ~(excused & self.blank(name))
        self.refuse(bad, name, "expected 0/1, true/false or yes/no but found {cell}")
        return flags == 1


def _number(cell: Any) -> float:
    try:
        # Python reads "1_2" as 12, which no table means.
        return np.nan if isinstance(cell, str) and "_" in cell else float(cell)
    except (TypeError, ValueError):
        return np.nan
