"""Turn concepts in level codes, and the answers to their tasks, into a long table."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.answers import answered_tasks, dual_response
from pybnp.families.choice.tables.none import all_zero
from pybnp.families.choice.tables.sawtooth_columns import whole_numbers
from pybnp.io.cells import NOT_SHOWN, Cells, listing
from pybnp.io.ids import key, keys
from pybnp.tables.formula import write_formula
from pybnp.tables.order import runs

Levels = Mapping[str, Sequence[Any]]


def read_attributes(
    concepts: Cells, n_tasks: int, names: list[str], levels: Levels | None, numeric: Collection[str]
) -> tuple[pd.DataFrame, Bools, list[str]]:
    """A column per attribute, which concepts are all 0 and so None, and notes.

    A column is a factor where it holds codes or words, and otherwise numbers.
    """
    levels, numeric = levels or {}, [numeric] if isinstance(numeric, str) else numeric
    if unknown := [name for name in [*levels, *numeric] if name not in names]:
        raise DataError(f"There is no attribute {listing(unknown)}, only {listing(names, 20)}.")
    empty = all_zero(concepts, names)
    # None stands in most tasks. A product that happens to be all 0 does not.
    empty &= n_tasks / 2 < empty.sum() <= n_tasks
    concepts, notes = concepts.take(~empty), []
    columns: dict[str, Any] = {}
    for name in names:
        if name in levels:
            columns[name] = _labelled(concepts, name, list(levels[name]))
        elif name not in numeric and not concepts.holds_numbers(name):
            codes, labels = concepts.levels(name)
            columns[name] = labels[codes]
        else:
            hidden, values = concepts.not_shown(name), np.full(len(concepts), np.nan)
            values[~hidden] = concepts.take(~hidden).numbers(name)
            columns[name] = _amounts(values)
            shown = np.unique(values[values != 0])
            if name not in numeric and not hidden.any() and _are_codes(shown):
                codes = np.where(values == 0, -1, np.searchsorted(shown, values))
                columns[name] = _factor(codes, keys(pd.Index(shown)))
                if shown[0] > 1:
                    notes.append(
                        f"{name!r} was read as level codes, although 1 never appears. If it holds "
                        "amounts, name it in numeric=."
                    )
            elif name not in numeric and (values == 0).any():
                notes.append(
                    f"In {name!r}, 0 was read as an amount. Where it means that the attribute was "
                    f"left out, write {NOT_SHOWN!r}."
                )
    frame = pd.DataFrame(columns).set_axis(np.flatnonzero(~empty))
    return frame, empty, notes


def _are_codes(shown: Floats) -> bool:
    """Whether these rising numbers count levels. A design need not use every level."""
    if not len(shown) or shown[0] < 1 or (shown != shown.round()).any():
        return False
    return bool(shown[0] == 1 or shown[-1] <= max(2 * len(shown), 9))


def _labelled(concepts: Cells, name: str, labels: list[Any]) -> Any:
    codes = whole_numbers(concepts, name) - 1
    cause = f"the code {{cell}} is beyond the {len(labels)} levels that were given"
    concepts.refuse(codes >= len(labels), name, cause)
    if not any(isinstance(label, str) for label in labels):
        return _amounts(np.array([*labels, np.nan], dtype=float)[codes])
    texts = [key(label) for label in labels]
    if len({*texts, "", NOT_SHOWN}) != len(texts) + 2:
        raise DataError(f"The levels of {name!r} need names of their own, not {listing(texts)}.")
    return _factor(codes, texts)


def _amounts(values: Floats) -> Any:
    """NaN is an amount that was not shown, which is not an amount of 0."""
    hidden = np.isnan(values)
    return np.where(hidden, NOT_SHOWN, values.astype(object)) if hidden.any() else values


def _factor(codes: Ints, labels: list[str]) -> Any:
    """Codes from 0, or -1 for a level that was not shown."""
    levels = pd.Index([*labels, *[NOT_SHOWN] * bool((codes < 0).any())])
    return pd.Categorical.from_codes(codes % len(levels), levels)


def long_table(
    tasks: pd.DataFrame, attributes: pd.DataFrame, empty: Bools, notes: list[str]
) -> pd.DataFrame:
    """A row for each concept of each answered task, and for None where it was offered.

    A task's concepts are `size` rows of `attributes` from `first`. An `answer` of 0 is missing.
    The `empty` concepts are None. A dual response has a column `would_buy`, and no rows for None.
    """
    answered = tasks["answer"].to_numpy() > 0
    if "would_buy" in tasks:
        answered &= tasks["would_buy"].notna().to_numpy()
    tasks, skipped = answered_tasks(tasks, answered)
    notes = [*notes, *skipped]
    shape = ["first", "size", "answer", "none"]
    first, size, answer, none = tasks[shape].to_numpy(dtype=np.int64).T
    task, place = runs(size + none)
    is_none = place == size[task]
    is_none[~is_none] = empty[(first[task] + place)[~is_none]]
    if 0 < is_none.sum() < len(tasks):
        notes.append(f"Only {is_none.sum():,} of {len(tasks):,} tasks offered None.")
    long = tasks.drop(columns=shape).iloc[task].reset_index(drop=True)
    long["concept"] = np.where(is_none, "None", (place + 1).astype(str)).astype(object)
    if clashes := [name for name in attributes if name in [*long, "chosen"]]:
        raise DataError(f"An attribute cannot be named {listing(clashes)}. Rename it.")
    shown = attributes.reindex(np.where(is_none, -1, first[task] + place)).reset_index(drop=True)
    long = pd.concat([long, shown], axis=1).assign(chosen=(place + 1 == answer[task]).astype(int))
    arguments = {
        "formula": write_formula("chosen", list(attributes.columns)),
        "unit": "respondent",
        "task": "task",
        "alternative": "concept",
    } | ({"none": "None"} if is_none.any() else {})
    long.attrs = {"arguments": arguments, "notes": notes}
    return dual_response(long) if "would_buy" in tasks else long
