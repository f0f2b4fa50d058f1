"""Rows that sum up other rows. A label alone proves nothing, since a brand may be called Total."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pybnp.core.arrays import Floats

_SUMS = (
    r"(?:grand |sub-? ?)?totals?|totale|totaal|totalt|totaux|sum|summe|summa|somme|gesamt\w*"
    r"|insgesamt|zwischensumme|ergebnis|overall|итого|合計|合计|总计"
)
_MEANS = r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|gemiddelde"
TOTAL_WORDS = f"(?:{_SUMS}|{_MEANS})"
_TOTAL = re.compile(rf"^{TOTAL_WORDS}\b|\b{TOTAL_WORDS}\W*$", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(median|min|max|count|n|s\.?d|std?|var)(imum|\.? ?dev\w*|iance)?\W*", re.I
)
_MOST_SUMMARIES = 8


def total_word(cells: Iterable[Any]) -> str:
    """The word in a row's cells that calls it a total or an average, if there is one."""
    texts = (cell for cell in cells if isinstance(cell, str) and len(cell) < 80)
    return next((found[0] for text in texts if (found := _TOTAL.search(text))), "")


def is_statistic(cells: Iterable[str]) -> bool:
    return any(map(_STATISTIC.fullmatch, cells))


def find_totals(
    numbers: Sequence[Floats], count: int, words: Mapping[int, str], statistics: Iterable[int]
) -> list[int]:
    """The rows, of `count`, that hold totals or averages of the others.

    `numbers` are the numeric columns. `words` holds the `total_word` of each row that has one, and
    `statistics` are the last rows that are labelled as a median or the like.
    """
    found: list[int] = []
    labelled = {*words, *statistics}
    end = count
    while end - 1 in labelled and count - end < _MOST_SUMMARIES:
        end -= 1
    inner = sorted(at for at in words if 0 < at < end)
    # Subtotals must all add up. A group may end with the table.
    for groups in ([*inner, end] * (end in words), inner):
        starts = [0, *(at + 1 for at in groups)]
        pairs = zip(starts, groups, strict=False)
        if inner and groups and all(_sums_up(numbers, at, slice(start, at)) for start, at in pairs):
            found, end = groups, max(end, groups[-1] + 1)
            break
    body = np.ones(count, dtype=bool)
    body[found] = False
    if 0 in words and sums_up(numbers, 0, np.append(False, body[1:end]), True, first=True):
        found, body[0] = [0, *found], False
    for at in range(min(end, count - 1), count):
        if body[at] and sums_up(numbers, at, body[:at], at in words):
            return [*found, *range(at, count)]
    return found


def sums_up(
    numbers: Sequence[Floats], row: int, others: Any, labelled: bool, first: bool = False
) -> bool:
    """Whether a row stands for `others`, a mask of the top rows. With no label, it takes more."""
    if (size := int(others.sum())) < 2:
        return False
    own = slice(size) if size == len(others) else np.flatnonzero(others)  # A slice copies nothing.
    sums, means, beyond, filled = _matches(numbers, row, own)
    if not labelled:
        return 2 * sums > filled and size >= (4 if sums > 1 else 10)
    # A total may be out of date, or stand beside a weighted average.
    clear = size >= 5 and (sums > 0 or (beyond > 0 and not first))
    return clear or 2 * (sums + means) > filled


def _sums_up(numbers: Sequence[Floats], row: int, group: slice) -> bool:
    sums, means, _, filled = _matches(numbers, row, group, single=True)
    return 2 * (sums + means) > filled or sums > 1


def _matches(
    numbers: Sequence[Floats], row: int, others: Any, single: bool = False
) -> tuple[int, int, int, int]:
    """In how many columns the row is the others' sum, their mean, far past them all, and filled."""
    sums = means = beyond = filled = 0
    for column in numbers:
        value, rest = np.float64(column[row]), column[others]
        rest = rest if (finite := np.isfinite(rest)).all() else rest[finite]
        if not np.isfinite(value) or not len(rest):
            continue
        # What is written is rounded to its last digit, and so is each row behind a sum.
        digits = next((n for n in range(7) if round(value, n) == value), 7)
        step = 0.5 * 10.0**-digits
        total, low, high = rest.sum(dtype=float), float(rest.min()), float(rest.max())
        is_sum = abs(total - value) <= min(step * (len(rest) + 1), 0.002 * abs(value))
        if is_sum and (abs(value) > max(-low, high) or (single and len(rest) == 1)):
            sums += 1
        elif low == value == high:
            continue  # A constant says nothing either way.
        elif is_sum and value not in rest:
            means += 1  # With both signs, a sum is of any size, and proves as little as a mean.
        elif abs(total / len(rest) - value) <= min(step * 1.001, 0.02 * (high - low)) and (
            digits or value not in rest
        ):
            means += 1
        beyond += float(value) > 2 * max(-low, high) > 0
        filled += 1
    return sums, means, beyond, filled
