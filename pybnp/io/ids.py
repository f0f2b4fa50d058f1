"""Ids and labels: when two are the same, and what order they come in."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Ints
from pybnp.io.amounts import read_amounts

_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0")
_DIGITS = re.compile(r"(\d+)")
# Such as Salesforce's ids, which differ by case alone.
_GENERATED = re.compile(r"(?=\D*\d\D*\d\D*\d)[A-Za-z0-9]{12,}")
# Full-width digits are the same digits. NFKC would also join ids that differ, as 2² and 22 do.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF10, 0xFF1A)} | {0xA0: 0x20}
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--", "\u200b\ufeff\xad")


def key(label: Any) -> str:
    """The text that decides whether two labels are the same; empty for a blank.

    7, 7.0 and "7" share a key, because one blank or one trip through a file changes a column's
    type. "007" has its own.
    """
    if isinstance(label, str):
        text = label.strip()
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).translate(_PLAIN)
        return text[:-2] if _WHOLE_FLOAT.fullmatch(text) else text
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return "" if pd.isna(label) is True else str(label)


def fold(text: str) -> str:
    """What spellings of a level share, whatever their case, spacing, Unicode form or full stop."""
    if _GENERATED.fullmatch(text):
        return text
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).casefold().split())
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() else text


def keys(labels: pd.Index | pd.Series) -> list[str]:
    return list(map(str if labels.dtype == np.int64 else key, labels.tolist()))


def _natural(text: str) -> tuple[Any, ...]:
    if _DECIMAL.fullmatch(text):
        return (0, Decimal(text), text)
    parts: list[Any] = _DIGITS.split(text.casefold())
    parts[1::2] = map(int, parts[1::2])
    return (1, parts, text)


def code_labels(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Codes (R,) into the column's distinct labels in natural order; -1 for a blank."""
    codes, found = pd.factorize(column, sort=column.dtype.kind in "iuf")
    labels = pd.Index(found, name=column.name, tupleize_cols=False)
    if column.dtype.kind in "iuf":
        return codes, labels
    if isinstance(labels, pd.CategoricalIndex):
        labels = labels.astype(labels.categories.dtype)
    texts = keys(labels)
    spelling = {text: at for at, text in enumerate(texts) if text}
    ordered = sorted(spelling, key=_natural)
    return recode(codes, lookup(ordered, texts)), labels.take([spelling[text] for text in ordered])


def code_levels(column: pd.Series) -> tuple[Ints, pd.Index]:
    """As `code_labels`, with the spellings of a level joined under the commonest."""
    codes, labels = code_labels(column)
    if labels.dtype.kind in "biuf":
        return codes, labels
    folded = [fold(text) for text in keys(labels)]
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    commonest = {folded[at]: at for at in np.argsort(-counts, kind="stable")[::-1]}
    kept, new = np.unique([commonest[text] for text in folded], return_inverse=True)
    return recode(codes, new), labels.take(kept.astype(np.intp))


def match_levels(levels: Sequence[str], wanted: Sequence[str]) -> Ints:
    """Each wanted text's level: as spelt, else as folded, else as an amount. -1 when absent."""
    found = lookup(levels, wanted)
    if (found < 0).any():
        found = np.where(found < 0, lookup(map(fold, levels), map(fold, wanted)), found)
    if (found < 0).any():
        # A file gives 500 for "$500". Codes such as "007" have no sign, and stay apart from 7.
        ours, theirs = (
            [key(amount) for amount in read_amounts(own).values] for own in (levels, wanted)
        )
        by_amount = lookup(ours, theirs)
        for at in np.flatnonzero((found < 0) & (by_amount >= 0)):
            if not (levels[by_amount[at]] + wanted[int(at)]).replace(".", "").isdecimal():
                found[at] = by_amount[at]
    return found


def recode(codes: Ints, new: Ints) -> Ints:
    """`new[codes]`, with -1 left as -1."""
    return np.append(new, -1)[codes]


def lookup(known: Iterable[str], wanted: Iterable[str]) -> Ints:
    """Where each wanted key is among the known keys; -1 when absent or blank."""
    place = {text: at for at, text in enumerate(known) if text}
    return np.array([place.get(text, -1) for text in wanted], dtype=np.intp)


def positions(known: pd.Index, ids: pd.Index) -> Ints:
    """Where each id is in `known`, shape (len(ids),); -1 when unseen."""
    return lookup(keys(known), keys(ids))
