"""What Sawtooth's tables share: columns that are read by position, and a row per respondent."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.answers import unanswered
from pybnp.io.cells import Cells
from pybnp.io.ids import key
from pybnp.io.read import Data, located_cells

# What the header of a fixed task's answer holds.
FIXED = "(?i)fix|hold"


def by_position(data: Data, title: str, leading: list[str]) -> Cells:
    cells = located_cells(data, title)
    names = [key(name) for name in cells.frame.columns]
    if len(names) <= len(leading):
        raise DataError(f"Expected {', '.join(leading)} and then more columns in {cells.title}.")
    if not isinstance(data, pd.DataFrame) and names[1].isdecimal():
        raise DataError(f"There is no row of column names at the top of {cells.title}. Add one.")
    names = [
        f"{name} ({at + 1})" if names.count(name) > 1 else name for at, name in enumerate(names)
    ]
    return replace(cells, frame=cells.frame.set_axis(names, axis=1))


def _by_number(headers: list[str]) -> list[str]:
    """Headers that differ only in a number follow it, even if sorted as 1, 10, 2."""
    places: dict[str, list[int]] = {}
    for at, name in enumerate(headers):
        places.setdefault(re.sub(r"\d+", "#", name.casefold()), []).append(at)
    ordered = list(headers)
    for own in places.values():
        names = sorted(
            (headers[at] for at in own), key=lambda n: [*map(int, re.findall(r"\d+", n))]
        )
        for at, name in zip(own, names, strict=True):
            ordered[at] = name
    return ordered


def answer_numbers(given: Cells, name: str, missing: Any) -> Floats:
    """One column of answers, with NaN where there is none."""
    skipped = unanswered(given, name, missing)
    answers = np.full(len(given), np.nan)
    answers[~skipped] = given.take(~skipped).numbers(name, finite=False)
    return answers


def whole_numbers(cells: Cells, name: str) -> Ints:
    values = cells.numbers(name)
    bad = (values < 0) | (values > 2**53) | (values != values.round())
    cells.refuse(bad, name, "expected a whole number from 0 up but found {cell}")
    return values.astype(np.int64)


def respondents(given: Cells, versions: Ints, design: str) -> tuple[Ints, list[str]]:
    """Each respondent's version, one of the design's, and the columns of answers in order."""
    id_column, version_column, *headers = given.frame.columns
    codes = given.ids(id_column)[0]
    given.refuse(pd.Index(codes).duplicated(), id_column, "the id {cell} is repeated")
    version = whole_numbers(given, version_column)
    unknown = ~np.isin(version, versions)
    given.refuse(unknown, version_column, f"there is no version {{cell}} in {design}")
    return version, _by_number(headers)


def task_rows(given: Cells, version: Ints, n_tasks: int) -> pd.DataFrame:
    """Each `respondent`, with their `version`, once for each `task`."""
    who, task = np.divmod(np.arange(len(given) * n_tasks), n_tasks)
    ids = given.column(given.frame.columns[0]).array.take(who)
    return pd.DataFrame({"respondent": ids, "version": version[who], "task": task + 1})


def in_pairs(headers: Sequence[str], second: str) -> tuple[list[str], list[str]]:
    """Each task's first and second answer. They alternate, unless the headers say otherwise.

    `second` is a pattern that the headers of second answers may hold.
    """
    shapes = [re.sub(r"\d+", "#", name.casefold()) for name in headers]
    is_second = np.array([bool(re.search(second, shape)) for shape in shapes])
    if 2 * is_second.sum() != len(headers):
        is_second = np.array(shapes) != shapes[0]
        kinds_of_task = any(re.search(FIXED, shape) for shape in shapes)
        if kinds_of_task or len(set(shapes)) != 2 or 2 * is_second.sum() != len(headers):
            is_second = np.arange(len(headers)) % 2 == 1
    names = np.array(headers, dtype=object)
    return list(names[~is_second]), list(names[is_second])


def in_task_order(cells: Cells, owner: Ints) -> tuple[Cells, Ints, Ints]:
    """Concepts sorted by their version or respondent (R,), task and number.

    Also each task's first row and its size.
    """
    names = list(cells.frame.columns[:3])
    numbers = np.array([owner, *(whole_numbers(cells, name) for name in names[1:])])
    order = np.lexsort(numbers[::-1])
    cells, (owner, task, concept) = cells.take(order), numbers[:, order]
    starts = np.append(True, (np.diff(owner) != 0) | (np.diff(task) != 0))
    step = np.diff(concept, prepend=0)
    cells.refuse(~starts & (step == 0), names[2], "concept {cell} is repeated within the task")
    # Some designs number their concepts on through all tasks.
    skips = np.where(starts, (concept > 1) & (step != 1), step > 1)
    cells.refuse(skips, names[2], "the concept before {cell} is missing")
    first = np.flatnonzero(starts)
    size = np.diff(first, append=len(cells))
    end = int(order.argmax())
    last = np.searchsorted(first, end, side="right") - 1
    others = np.delete(size, last)
    if len(others) > 1 and size[last] < others.min() == others.max():
        cause = f"the last task has {size[last]} concepts and all others {others[0]}. Is it cut off"
        raise DataError(f"In {cells.title}, {cells.place(end)}: {cause}?")
    return cells, first, size
