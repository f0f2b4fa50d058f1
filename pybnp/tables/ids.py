"""Ids and labels: when two are the same, and what order they come in."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Ints

_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_WHOLE_FLOAT = re.compile(r"-?(0|[1-9]\d*)\.0")
_DIGITS = re.compile(r"(\d+)")


def key(label: Any) -> str:
    """The text that decides whether two labels are the same; empty for a blank.

    7, 7.0 and "7" share a key, because one blank or one trip through a file changes a column's
    type. "007" has its own.
    """
    if isinstance(label, str):
        text = label.strip()
        return text[:-2] if _WHOLE_FLOAT.fullmatch(text) else text
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    return "" if pd.isna(label) is True else str(label)


def keys(labels: pd.Index | pd.Series) -> list[str]:
    return [key(label) for label in labels.tolist()]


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
