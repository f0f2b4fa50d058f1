"""How the average lead's outlook differs when one of its columns does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pybnp.arrays import Floats
from pybnp.funnel.forecast import Draw, Forecast
from pybnp.funnel.indexes import in_given_order
from pybnp.model.scale import Scale
from pybnp.results.intervals import describe
from pybnp.tables.cells import Cells, listing, missing_column
from pybnp.tables.coding import Coding
from pybnp.tables.expressions import parse_expression
from pybnp.tables.ids import keys
from pybnp.tables.leads import LeadTable

ASSOCIATION = (
    "These are associations, not effects. Leads choose their own activities, so keen leads may "
    "both do more and move on more. Only an experiment shows what causing an activity would return."
)
Measure = Callable[[Forecast, Draw], Floats]


class Change(NamedTuple):
    """A column's change in words, and the (R, p) designs before and after it."""

    column: str
    label: str
    before: Floats
    after: Floats


def one_more(cells: Cells, coding: Coding, column: str) -> Change:
    """One more of a numeric column, through every term that reads it."""
    if column not in coding.columns:
        raise missing_column(column, coding.columns, "the formula")
    after = _design_with(cells, coding, column, cells.numbers(column) + 1)
    return Change(column, "+1", coding.design(cells), after)


def all_changes(cells: Cells, coding: Coding) -> list[Change]:
    """One more of each count, and each level of a factor or a 0/1 column against its base."""
    changes = []
    for column in coding.columns:
        labels = cells.labels(column)[1]
        names, base = keys(labels), None
        for text, levels in coding.levels.items():
            if list(parse_expression(text).columns) == [column] and len(names) <= len(levels):
                base = names.index(levels[0]) if levels[0] in names else 0
        if base is None and names != ["0", "1"] and labels.dtype.kind != "b":
            changes.append(one_more(cells, coding, column))
            continue
        base = base or 0
        designs = [_design_with(cells, coding, column, label) for label in labels]
        changes += [
            Change(column, f"{name} against {names[base]}", designs[base], design)
            for name, design in zip(names, designs, strict=True)
            if name != names[base]
        ]
    if not changes:
        raise ValueError(f"There is nothing to compare in the terms {listing(coding.terms)}.")
    return changes


def _design_with(cells: Cells, coding: Coding, column: str, values: object) -> Floats:
    frame = cells.frame[coding.columns].iloc[cells.rows].copy()
    frame[column] = values  # type: ignore[call-overload]
    return coding.design(Cells.of(frame))


def stage_means(table: LeadTable, values: Floats) -> Floats:
    """The mean over each stage's rows, for the stages that have any."""
    counts = np.bincount(table.row_stage)
    return np.bincount(table.row_stage, values)[counts > 0] / counts[counts > 0]


def stages_present(table: LeadTable) -> pd.Index:
    return table.stages[np.unique(table.row_stage)].rename("stage")


def average_changes(
    table: LeadTable,
    scale: Scale,
    changes: Sequence[Change],
    measure: Measure,
    draws: Iterable[Draw],
) -> Floats:
    """The mean change in a measure over each stage's leads, as (draws, stages, changes)."""
    designs = {_digest(design): design for change in changes for design in change[2:]}
    forecasts = {name: Forecast(replace(table, design=x), scale) for name, x in designs.items()}
    pairs = [(_digest(change.before), _digest(change.after)) for change in changes]
    averages = []
    for draw in draws:
        means = {name: stage_means(table, measure(own, draw)) for name, own in forecasts.items()}
        averages.append([means[after] - means[before] for before, after in pairs])
    return np.array(averages).transpose(0, 2, 1)


def _digest(design: Floats) -> int:
    """Most changes start from the same design, which then needs measuring only once."""
    return hash(design.tobytes())


def association_table(
    table: LeadTable,
    changes: Sequence[Change],
    draws: Floats,
    level: float,
    leading: Mapping[str, Floats] | None = None,
) -> pd.DataFrame:
    """Summaries of (draws, stages, changes), after any (stages, changes) leading columns."""
    index = pd.MultiIndex.from_tuples(
        [(stage, *change[:2]) for stage in stages_present(table) for change in changes],
        names=["stage", "activity", "change"],
    )
    frame = in_given_order(describe(draws, index, level))
    for at, (name, values) in enumerate((leading or {}).items()):
        frame.insert(at, name, np.broadcast_to(values, draws.shape[1:]).ravel())
    frame["probability_positive"] = (draws > 0).mean(axis=0).ravel()
    frame["reading"] = "association"
    frame.attrs["note"] = ASSOCIATION
    return frame
