"""Sawtooth Software's MaxDiff files: a design of sets, and each respondent's best and worst."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.answers import answered_tasks
from pybnp.families.choice.tables.sawtooth_columns import (
    answer_numbers,
    by_position,
    in_pairs,
    respondents,
    task_rows,
    whole_numbers,
)
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import fold, key
from pybnp.io.read import Data, reading_notes

_WORST = r"worst|least|(?<![a-z])w(?![a-z])"
_READINGS = {"items": "item numbers", "positions": "positions in the set"}


def read_maxdiff(
    design: Data,
    responses: Data,
    *,
    items: Sequence[str] | None = None,
    answers: Literal["items", "positions"] | None = None,
    missing: Any = None,
) -> pd.DataFrame:
    """Join a MaxDiff design and its responses into a row per respondent, task and item shown.

    `.attrs["arguments"]` holds what `fit_maxdiff` needs, and `.attrs["notes"]` the skipped answers.

    Args:
        design: By position: version, set, then the number of the item shown in each position.
        responses: By position: id, version, then each set's best and worst, or its best alone.
        items: What the numbers 1, 2, ... stand for.
        answers: Whether an answer is an item's number or its position in the set. By default,
            whichever the answers fit.
        missing: The code, or codes, for no answer, besides a blank.
    """
    if answers not in (None, *_READINGS):
        raise DataError(f"answers must be 'items' or 'positions', not {answers!r}.")
    plan = by_position(design, "the design", ["version", "set", "an item"])
    given = by_position(responses, "the responses", ["id", "version"])
    versions, sets = _sets(plan, None if items is None else len(items))
    version, headers = respondents(given, versions, plan.title)
    shown = sets[np.searchsorted(versions, version)]
    n_tasks = shown.shape[1]
    if len(headers) not in (n_tasks, 2 * n_tasks):
        raise DataError(
            f"There are {len(headers)} columns of answers in {given.title}, but the design has "
            f"{n_tasks} sets in a version. Keep only the id, the version and each set's best and "
            "worst, or its best alone."
        )
    columns = in_pairs(headers, _WORST) if len(headers) > n_tasks else (headers,)
    marks, answers = _marks(given, columns, shown, answers, missing)
    if len(columns) == 2:
        for name, same in zip(columns[1], (marks[0] & marks[1]).any(axis=2).T, strict=True):
            given.refuse(same, name, "the answer {cell} is both the best and the worst")

    tasks = task_rows(given, version, n_tasks)
    shown, marks = shown.reshape(len(tasks), -1), marks.reshape(len(columns), len(tasks), -1)
    tasks, skipped = answered_tasks(tasks, marks.sum(axis=(0, 2)) == len(columns))
    kept, position = np.nonzero(shown[tasks.index])
    task = tasks.index.to_numpy()[kept]
    roles = ["best", "worst"][: len(columns)]
    long = tasks.iloc[kept].reset_index(drop=True)
    long = long.assign(position=position + 1, item=_named(shown[task, position], items))
    long[roles] = marks[:, task, position].T.astype(np.int64)
    long.attrs = {
        "arguments": {"unit": "respondent", "task": "task", "item": "item"}
        | {role: role for role in roles},
        "notes": [
            *reading_notes(plan.frame),
            *reading_notes(given.frame),
            f"The answers were read as {_READINGS[answers]}.",
            *skipped,
        ],
    }
    return long


def _sets(plan: Cells, n_items: int | None) -> tuple[Ints, Ints]:
    """The versions in order, and their items, (versions, sets, positions), with 0 for no item."""
    version_column, set_column, *places = plan.frame.columns
    version, number = whole_numbers(plan, version_column), whole_numbers(plan, set_column)
    repeated = pd.MultiIndex.from_arrays([version, number]).duplicated()
    plan.refuse(repeated, set_column, "set {cell} is repeated within the version")
    shown = np.zeros((len(plan), len(places)), dtype=np.int64)
    for at, name in enumerate(places):
        # A smaller set leaves its last positions blank.
        filled = ~plan.blank(name) | (at < 2)
        shown[filled, at] = whole_numbers(plan.take(filled), name)
        own = shown[:, at]
        plan.refuse(filled & (own == 0), name, "items are numbered from 1, not from {cell}")
        again = filled & (shown[:, :at] == own[:, None]).any(axis=1)
        plan.refuse(again, name, "item {cell} is shown twice in the set")
        if n_items is not None:
            plan.refuse(own > n_items, name, f"item {{cell}} is beyond the {n_items} given")
    versions, place, counts = np.unique(version, return_inverse=True, return_counts=True)
    cause = f"version {{cell}} has fewer than the others' {counts.max()} sets"
    plan.refuse(counts[place] < counts.max(), version_column, cause)
    return versions, shown[np.lexsort([number, version])].reshape(len(versions), counts[0], -1)


def _marks(
    given: Cells, columns: Sequence[list[str]], shown: Ints, reading: str | None, missing: Any
) -> tuple[Bools, Any]:
    """The best and any worst, (1 or 2, respondents, sets, positions), and how they were read."""
    answers: Floats = np.array(
        [[answer_numbers(given, name, missing) for name in own] for own in columns]
    ).transpose(0, 2, 1)
    codes = {"items": shown, "positions": np.arange(shown.shape[2]) + 1}
    marks = {name: (answers[..., None] == own) & (shown > 0) for name, own in codes.items()}
    unmatched = {name: ~np.isnan(answers) & ~own.any(axis=3) for name, own in marks.items()}
    if reading is None:
        reading = min(unmatched, key=lambda name: unmatched[name].sum())
        both_fit = not any(own.any() for own in unmatched.values())
        if both_fit and (marks["items"] != marks["positions"]).any():
            raise DataError(
                f"The answers in {given.title} could be item numbers or positions in the set. "
                "Pass answers='items' or answers='positions'."
            )
    cause = (
        f"the answers are read as {_READINGS[reading]}, but this set has no {reading[:-1]} "
        "{cell}. If it is a code for no answer, pass it as missing="
    )
    for names, bad in zip(columns, unmatched[reading], strict=True):
        for name, own in zip(names, bad.T, strict=True):
            given.refuse(own, name, cause)
    return marks[reading], reading


def _named(numbers: Ints, items: Sequence[str] | None) -> Any:
    if items is None:
        return numbers
    names = [key(item) for item in items]
    if isinstance(items, str) or len({*map(fold, names), ""}) != len(names) + 1:
        raise DataError(f"items must be a list of different names, not {listing(names)}.")
    return pd.Categorical.from_codes(numbers - 1, pd.Index(names))
