"""Sawtooth's single CSV: a row per respondent, task and concept, with the choice marked last."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.concepts import Levels, long_table, read_attributes
from pybnp.families.choice.tables.none import is_stray
from pybnp.families.choice.tables.sawtooth_columns import (
    answer_numbers,
    by_position,
    in_task_order,
    whole_numbers,
)
from pybnp.io.cells import Cells, listing
from pybnp.io.read import Data, reading_notes
from pybnp.tables.order import runs


def read_single_csv(
    data: Data,
    levels: Levels | None,
    numeric: Collection[str],
    none: bool | None,
    fixed: Sequence[int] | None,
    missing: Any,
) -> pd.DataFrame:
    """`read_sawtooth` without responses."""
    cells = by_position(data, "the data", ["id", "task", "concept", "an attribute"])
    id_column, task_column, concept_column, *names, response = cells.frame.columns
    cells, first, size = in_task_order(cells, cells.ids(id_column)[0])
    task, place = runs(size, 1)
    marks = answer_numbers(cells, response, missing)
    cells.refuse(
        ~np.isin(marks, (0, 1)) & ~np.isnan(marks),
        response,
        "expected 1 for the chosen concept and 0 for the others, but found {cell}. Chip "
        "allocations and best-worst answers are not read. If this is a design, pass its responses",
    )
    attributes, empty, notes = read_attributes(cells, len(first), names, levels, numeric)
    if none is False:
        cells.refuse(empty, concept_column, "all codes are 0, which stands for None")
    product, declined = (
        np.bincount(task, (marks == 1) & rows, len(first)) for rows in (~empty, empty)
    )
    twice = (marks == 1) & (product > 1)[task]
    cells.refuse(twice, response, "more than one concept of this task is marked as chosen")
    numbers = whole_numbers(cells.take(first), task_column)
    if unknown := sorted(set(fixed or ()) - set(numbers)):
        raise DataError(f"fixed= names task {listing(unknown)}, which {cells.title} does not have.")
    tasks = pd.DataFrame(
        {
            "respondent": cells.column(id_column).array.take(first),
            "task": numbers,
            "fixed": np.isin(numbers, fixed or ()),
            "first": first,
            "size": size,
            "answer": np.bincount(task, place * (marks == 1)).astype(np.int64),
            "none": False,
        }
    )
    if (product * declined).any():
        _check_dual(cells, empty, first + size - 1, declined > product)
        answer = np.bincount(task, place * ((marks == 1) & ~empty)).astype(np.int64)
        would_buy = 1 - marks[first + size - 1]
        tasks = tasks.assign(size=size - 1, answer=answer, would_buy=would_buy)
    elif not empty.any():
        all_zeros = np.bincount(task, marks == 0) == size
        if none is None and all_zeros.any() and not is_stray(int(all_zeros.sum()), len(first)):
            cause = (
                "no concept of this task is chosen. Pass none=True if that is a choice of None, "
                "or none=False if it is no answer"
            )
            cells.take(first).refuse(all_zeros, response, cause)
        if none:
            tasks = tasks.assign(none=True, answer=np.where(all_zeros, size + 1, tasks["answer"]))
    return long_table(tasks, attributes, empty, [*reading_notes(cells.frame), *notes])


def _check_dual(cells: Cells, empty: Bools, last: Ints, none_alone: Bools) -> None:
    """A concept marked together with None is one that would not be bought."""
    ends, (*_, response) = cells.take(last), cells.frame.columns
    dual = "other tasks mark both a concept and None, as in a dual response"
    ends.refuse(~empty[last], response, f"this task does not end with None, but {dual}")
    ends.refuse(none_alone, response, f"this task marks only None, but {dual}")
