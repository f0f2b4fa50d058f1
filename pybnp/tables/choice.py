"""Long choice tables: a row per unit, task and alternative."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybnp.arrays import Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.coding import Coding, learn_coding
from pybnp.tables.covariates import UnitCovariates, covariate_source, source_columns
from pybnp.tables.expressions import parse_expression
from pybnp.tables.formula import parse_formula
from pybnp.tables.read import Data, as_frame
from pybnp.tables.tasks import NoneLabel, TaskColumns, Tasks, find_tasks
from pybnp.tables.units import UnitLayout, Units, learn_units


@dataclass(frozen=True)
class ChoiceLayout:
    """What the fit learned about its table, so that new data is prepared the same way."""

    columns: TaskColumns
    coding: Coding
    units: UnitLayout

    def read(
        self, data: Data, *, outcomes: bool, unit_covariates: Data | None = None
    ) -> "ChoiceTable":
        """Prepare new data. Its terms need not be identified."""
        columns = self.columns
        needed = [columns.alternative, *self.coding.columns, *[columns.chosen] * outcomes]
        optional = [columns.unit, columns.task, columns.available, columns.chosen]
        frame = as_frame(
            data,
            needed,
            optional=[*optional, *self.units.columns],
            ids=[*columns.ids, self.units.market],
        )
        cells = columns.cells(frame)
        cells.require(needed)
        tasks = find_tasks(cells, columns, outcomes=outcomes)
        design = self.coding.design(tasks.real_rows(cells))
        units = self.units.read(*tasks.unit_rows(cells), tasks.ids, unit_covariates)
        return _table(self, frame, tasks, design, units, notes=())


@dataclass(frozen=True)
class ChoiceTable:
    """R available alternatives in T tasks, sorted by unit, task and alternative."""

    layout: ChoiceLayout
    terms: tuple[str, ...]
    design: Floats  # (R, p) in the user's units; 0 for None
    task_start: Ints  # (T + 1,) task t is rows task_start[t]:task_start[t + 1]
    task_unit: Ints  # (T,) codes into units.ids
    chosen: Ints  # (T,) rows of design; -1 when read without outcomes
    alternative: Ints  # (R,) codes into alternatives
    alternatives: pd.Index  # those in this table, with None last
    source_row: Ints  # (R,) positions in the input; -1 for an added None
    index: pd.Index  # the input's
    units: Units
    notes: tuple[str, ...]


def prepare_choices(
    data: Data,
    formula: str,
    *,
    unit: str | None,
    task: str,
    alternative: str,
    available: str | None = None,
    none: NoneLabel = None,
    market: str | None = None,
    unit_covariates: UnitCovariates | None = None,
) -> ChoiceTable:
    """Check a long table and code it for fitting. With `unit=None` each task is its own unit."""
    parsed = parse_formula(formula, outcome=True)
    chosen = parse_expression(str(parsed.outcome)).column
    if chosen is None:
        raise DataError(f"The left side of {formula!r} must be the column that holds the choice.")
    if not parsed.terms:
        raise DataError(f"The formula {formula!r} has no terms, and a choice has no intercept.")
    columns = TaskColumns(chosen, unit, task, alternative, available, none)
    source = covariate_source(unit_covariates)
    named = [*columns.ids, chosen, available, market, *parsed.columns, *source_columns(source)]
    frame = as_frame(data, named, ids=[*columns.ids, market])
    cells = columns.cells(frame)
    cells.require([name for name in named if name is not None])

    tasks = find_tasks(cells, columns, outcomes=True)
    if tasks.is_none.all():
        raise DataError("No task offers an alternative other than None.")
    # None's utility is 0, so where it is offered the level of a term counts, not only differences.
    offers_none = tasks.is_none[tasks.task_start[1:] - 1]
    group = np.where(offers_none[tasks.row_task], -1, tasks.row_task)[~tasks.is_none]
    coding, design = learn_coding(
        parsed, tasks.real_rows(cells), "within every task", group=group, factors=[alternative]
    )
    _refuse_undeclared_none(tasks, design)
    unit_layout, units = learn_units(
        *tasks.unit_rows(cells), tasks.ids, market, source, lasting_ids=unit is not None
    )
    layout = ChoiceLayout(columns, coding, unit_layout)
    return _table(layout, frame, tasks, design, units, _notes(tasks, cells, layout))


def _table(
    layout: ChoiceLayout,
    frame: pd.DataFrame,
    tasks: Tasks,
    real_design: Floats,
    units: Units,
    notes: tuple[str, ...],
) -> ChoiceTable:
    design = real_design
    if tasks.is_none.any():
        design = np.zeros((len(tasks.is_none), real_design.shape[1]))
        design[~tasks.is_none] = real_design
    return ChoiceTable(
        layout=layout,
        terms=tuple(layout.coding.terms),
        design=design,
        task_start=tasks.task_start,
        task_unit=tasks.task_unit,
        chosen=tasks.chosen,
        alternative=tasks.alternative,
        alternatives=tasks.alternatives,
        source_row=tasks.source_row,
        index=frame.index,
        units=units,
        notes=notes,
    )


def _refuse_undeclared_none(tasks: Tasks, real_design: Floats) -> None:
    """Catch a None that was added beside the table's own, which goes by another label."""
    if (tasks.source_row >= 0).all() or tasks.is_none[tasks.chosen].any():
        return
    described = np.bincount(tasks.alternative[~tasks.is_none], real_design.any(axis=1))
    if (described == 0).any():
        label = listing(tasks.alternatives[:-1][described == 0])
        raise DataError(
            f"No task chose None, and every term is 0 for alternative {label} in column "
            f"{tasks.alternatives.name!r}. If that is None, pass its label as none=."
        )


def _notes(tasks: Tasks, cells: Cells, layout: ChoiceLayout) -> tuple[str, ...]:
    notes = []
    unchosen = np.bincount(tasks.alternative[tasks.chosen], minlength=len(tasks.alternatives)) == 0
    never = {layout.columns.alternative: list(tasks.alternatives[unchosen])}
    real = tasks.real_rows(cells)
    picked = np.isin(real.rows, tasks.source_row[tasks.chosen])
    for text in layout.coding.levels:
        name = parse_expression(text).column
        if name is not None and name not in never:
            codes, labels = real.labels(name)
            never[name] = list(labels[np.bincount(codes, picked) == 0])
    for name, levels in never.items():
        if levels:
            notes.append(
                f"In column {name!r}, {listing(levels)} was never chosen. The data say only that "
                "its utility is low; how low comes from the prior."
            )
    always_none = np.bincount(tasks.task_unit, ~tasks.is_none[tasks.chosen]) == 0
    if always_none.any() and layout.columns.unit is not None:
        notes.append(
            f"{always_none.sum():,} of {len(always_none):,} units always chose None "
            f"({listing(tasks.ids[always_none])}). Their tastes come mostly from the population."
        )
    return tuple(notes)
