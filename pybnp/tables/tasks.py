"""Group a long table's rows into choice tasks, and find what was chosen in each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybnp.arrays import Bools, Ints
from pybnp.tables.cells import Cells
from pybnp.tables.ids import code_labels, key, keys, lookup, recode
from pybnp.tables.units import code_units

NoneLabel = str | int | float | bool | None
# pandas reads these labels as missing, so a blank alternative may have been one of them.
_READ_AS_BLANK = {"none", "na", "n/a", "nan", "null"}


@dataclass(frozen=True)
class TaskColumns:
    """The columns that give a long table its shape."""

    chosen: str
    unit: str | None
    task: str
    alternative: str
    available: str | None
    none: NoneLabel

    @property
    def ids(self) -> list[str | None]:
        return [self.unit, self.task, self.alternative]

    @property
    def none_label(self) -> NoneLabel:
        """The None alternative's label, or None if the model has no such alternative."""
        if isinstance(self.none, bool):
            return "None" if self.none else None
        return self.none

    def cells(self, frame: pd.DataFrame) -> Cells:
        return Cells.of(frame, unit=self.unit, task=self.task, alternative=self.alternative)


@dataclass(frozen=True)
class Tasks:
    """The R available alternatives of T tasks, sorted by unit, task and alternative."""

    ids: pd.Index  # (N,)
    input_unit: Ints  # codes into ids, for every row of the input
    task_start: Ints  # (T + 1,)
    task_unit: Ints  # (T,)
    row_task: Ints  # (R,)
    chosen: Ints  # (T,) rows; -1 without outcomes
    alternative: Ints  # (R,) codes into alternatives
    alternatives: pd.Index  # None comes last
    source_row: Ints  # (R,) -1 for an added None
    is_none: Bools  # (R,)

    def real_rows(self, cells: Cells) -> Cells:
        """The input's rows for the alternatives other than None, in sorted order."""
        return cells.take(self.source_row[~self.is_none])

    def unit_rows(self, cells: Cells) -> tuple[Cells, Ints]:
        """The rows to read markets and covariates from, and their units.

        Padded rows and None rows may be blank, so they count only for a unit that has no other.
        """
        real = np.zeros(len(cells), dtype=bool)
        real[self.source_row[~self.is_none]] = True
        rows = real | (np.bincount(self.input_unit, real) == 0)[self.input_unit]
        return cells.take(rows), self.input_unit[rows]


def find_tasks(cells: Cells, columns: TaskColumns, *, outcomes: bool) -> Tasks:
    """Check the table's shape. Absent unit, task and availability columns take their defaults."""
    input_unit, ids = code_units(cells, columns.unit or columns.task)
    number, _ = code_units(cells, columns.task)
    _, first, task = np.unique(
        input_unit * (number.max() + 1) + number, return_index=True, return_inverse=True
    )
    label, labels = code_labels(cells.column(columns.alternative))
    is_none = _none_rows(label, labels, columns)
    offered = np.ones(len(cells), dtype=bool)
    if columns.available is not None and columns.available in cells:
        offered = cells.yes(columns.available, excused=is_none)
        offered |= is_none & cells.blank(columns.available)
    cells.refuse(offered & ~is_none & (label < 0), columns.alternative, "the cell is blank")

    real = np.unique(label[offered & ~is_none])
    alternative = np.where(is_none, len(real), np.searchsorted(real, label))
    alternatives = labels[real]
    if columns.none_label is not None:
        alternatives = pd.Index([*alternatives, columns.none_label], name=columns.alternative)
    adds_none = columns.none_label is not None and not is_none.any()
    added = np.arange(len(first) if adds_none else 0)

    source_row = np.concatenate([np.flatnonzero(offered), np.full(len(added), -1)])
    slot = np.concatenate([task[offered], added]) * (len(real) + 1)
    slot += np.concatenate([alternative[offered], np.full(len(added), len(real))])
    order = np.argsort(slot, kind="stable")
    source_row, slot = source_row[order], slot[order]
    row_task, alternative = np.divmod(slot, len(real) + 1)
    cause = "the alternative is repeated within the task"
    if columns.task not in cells:
        cause += f". Add the column {columns.task!r} to tell the tasks apart"
    cells.take(source_row[1:]).refuse(slot[1:] == slot[:-1], columns.alternative, cause)
    sizes = np.bincount(row_task, minlength=len(first))
    cells.take(first).refuse(sizes == 0, str(columns.available), "no alternative is available")
    task_start = np.concatenate([[0], np.cumsum(sizes)])

    chosen = np.full(len(first), -1)
    if outcomes:
        picked = _picked(cells, columns, task, first, (label, labels), is_none, offered)
        _check_choices(cells, columns, task, first, picked, offered, may_abstain=adds_none)
        chosen = task_start[1:] - 1  # An added None is last, and takes the unanswered tasks.
        rows = np.flatnonzero(picked[source_row] & (source_row >= 0))
        chosen[row_task[rows]] = rows
    return Tasks(
        ids=ids,
        input_unit=input_unit,
        task_start=task_start,
        task_unit=input_unit[first],
        row_task=row_task,
        chosen=chosen,
        alternative=alternative,
        alternatives=alternatives,
        source_row=source_row,
        is_none=alternative == len(real),
    )


def _none_rows(label: Ints, labels: pd.Index, columns: TaskColumns) -> Bools:
    """Which cells name the None alternative, given their codes (R,) into `labels`."""
    if columns.none_label is None:
        return np.zeros(len(label), dtype=bool)
    wanted = key(columns.none_label).casefold()
    named = [text.casefold() == wanted for text in keys(labels)]
    return np.array([*named, wanted in _READ_AS_BLANK and not any(named)])[label]


def _picked(
    cells: Cells,
    columns: TaskColumns,
    task: Ints,
    first: Ints,
    alternatives: tuple[Ints, pd.Index],
    is_none: Bools,
    offered: Bools,
) -> Bools:
    """Which input rows were chosen, whether the column flags them or repeats the chosen label."""
    label, labels = alternatives
    answer, answers = code_labels(cells.column(columns.chosen))
    named = recode(answer, lookup(keys(labels), keys(answers)))
    # Padded rows may leave the answer blank.
    counted = offered | (answer >= 0)
    task_answer = np.full(len(first), -1)
    np.maximum.at(task_answer, task, answer)
    differs = counted & (answer != task_answer[task])
    varies = np.bincount(task, differs) > 0
    sizes = np.bincount(task, ~is_none)
    flags = cells.flags(columns.chosen)[answer >= 0]
    if np.isnan(flags).any():
        mostly_no = (flags == 0).mean() > 0.5 and "0" not in keys(labels)
        repeats_label = varies.mean() < 0.5 and not mostly_no
    else:
        # Labels 0 and 1 look like flags, but flags that agree throughout every task make no sense.
        repeats_label = not varies.any() and sizes.max() > 1 and (named[answer >= 0] >= 0).all()
    if not repeats_label or not len(answers):
        return cells.yes(columns.chosen, excused=~offered)

    says_none = _none_rows(answer, answers, columns)
    cells.refuse(counted & (answer < 0) & ~says_none, columns.chosen, "the cell is blank")
    cause = "the chosen label must be the same on each row of the task, but here it is {cell}"
    cells.refuse(differs, columns.chosen, cause)
    if columns.none_label is not None:
        number = np.array([*(int(text) if text.isdecimal() else -1 for text in keys(answers)), -1])
        past_end = (number[answer] == sizes[task] + 1) | (
            number[answer] == len(np.unique(label[~is_none & (label >= 0)])) + 1
        )
        says_none |= past_end & (named < 0)
    says_none &= counted
    picked = np.where(says_none, is_none, (named >= 0) & (named == label))
    settled = np.bincount(task, picked | says_none) > 0
    cause = "the answer {cell} is not one of the task's alternatives"
    if columns.none_label is None:
        cause += ". If it means none of them, pass it as none="
    cells.refuse(counted & ~settled[task], columns.chosen, cause)
    return picked


def _check_choices(
    cells: Cells,
    columns: TaskColumns,
    task: Ints,
    first: Ints,
    picked: Bools,
    offered: Bools,
    *,
    may_abstain: bool,
) -> None:
    cause = f"the chosen alternative is marked unavailable in column {columns.available!r}"
    cells.refuse(picked & ~offered, columns.chosen, cause)
    counts = np.bincount(task, picked)
    cause = "more than one alternative is chosen in the task"
    cells.refuse(picked & (counts[task] > 1), columns.chosen, cause)
    if not may_abstain:
        cause = "no alternative is chosen in the task"
        if columns.none_label is None:
            cause += ". If that means none of them, pass none=True"
        cells.take(first).refuse(counts == 0, columns.chosen, cause)
