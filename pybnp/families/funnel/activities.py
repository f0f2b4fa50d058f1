"""How the average lead's outlook differs when one of its columns does."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.families.funnel.forecast import Draw, Forecast
from pybnp.families.funnel.landmarks import LandmarkModel
from pybnp.families.funnel.tables.leads import LeadLayout, LeadTable
from pybnp.families.funnel.tables.stand_ins import design_with_stand_ins, unknown_cells
from pybnp.fit.observed import group_means
from pybnp.io.cells import Cells, listing, missing_column
from pybnp.io.ids import keys
from pybnp.population.scale import Scale
from pybnp.results.intervals import describe, ordered_index
from pybnp.tables.expressions import parse_expression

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


def one_step(cells: Cells, layout: LeadLayout, column: str, step: float = 1) -> Change:
    """A step up in a numeric column, through every term that reads it."""
    if column in layout.activities and column not in layout.coding.columns:
        raise ValueError(
            f"{column!r} has no coefficients at the entry to a stage. See "
            "moving_on(since_entry=True) for what goes with it afterwards."
        )
    if column not in layout.coding.columns:
        raise missing_column(column, layout.coding.columns, "the formula")
    given = cells.numbers(column, finite=False)
    before, after = (_design_with(cells, layout, column, given + more) for more in (0, step))
    return Change(column, f"+{step:,.12g}", before, after)


def sensible_step(values: Floats) -> float:
    """The power of ten that is nearest the values' SD, but 1 for small whole numbers."""
    spread = float(np.std(values))
    if not spread > 0 or (spread < 10 and (values % 1 == 0).all()):
        return 1
    return 10.0 ** round(np.log10(spread))


def all_changes(cells: Cells, layout: LeadLayout, steps: Mapping[str, float]) -> list[Change]:
    """A step in each number, and each level of a factor or a 0/1 column against its base."""
    changes, coding = [], layout.coding
    for column, step in steps.items():
        if column not in coding.columns:
            raise missing_column(column, coding.columns, "the formula")
        if not (isinstance(step, Real) and 0 < float(step) < np.inf):
            raise ValueError(f"The step of {column!r} must be a positive number, not {step!r}.")
    unknown = unknown_cells(coding, cells)[0]
    for column in coding.columns:
        given = cells.take(~unknown[column]) if column in unknown else cells
        labels = given.levels(column)[1]
        names, base = keys(labels), None
        for text, levels in coding.levels.items():
            if list(parse_expression(text).columns) == [column] and len(names) <= len(levels):
                base = names.index(levels[0]) if levels[0] in names else 0
        counted = column in layout.activities
        if base is None and (counted or names != ["0", "1"]) and labels.dtype.kind != "b":
            step = steps.get(column) or (1 if counted else sensible_step(given.numbers(column)))
            changes.append(one_step(cells, layout, column, step))
            continue
        base = base or 0
        designs = [_design_with(cells, layout, column, label) for label in labels]
        changes += [
            Change(column, f"{name} against {names[base]}", designs[base], design)
            for name, design in zip(names, designs, strict=True)
            if name != names[base]
        ]
    if not changes:
        raise ValueError(f"There is nothing to compare in the terms {listing(coding.terms)}.")
    return changes


def _design_with(cells: Cells, layout: LeadLayout, column: str, values: object) -> Floats:
    frame = cells.frame[layout.coding.columns].iloc[cells.rows].copy()
    frame[column] = values  # type: ignore[call-overload]
    return design_with_stand_ins(layout.coding, layout.typical, Cells.of(frame))[0]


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
        means = {
            name: group_means(measure(own, draw), table.row_stage)
            for name, own in forecasts.items()
        }
        averages.append([means[after] - means[before] for before, after in pairs])
    return np.array(averages).transpose(0, 2, 1)


def _digest(design: Floats) -> int:
    """Most changes start from the same design, which then needs measuring only once."""
    return hash(design.tobytes())


def since_entry_changes(
    table: LeadTable, scale: Scale, landmarks: LandmarkModel, horizon: float, draws: Iterable[Draw]
) -> Floats:
    """The mean rise in open leads' chance with one more of each activity, as (draws, stages, A)."""
    forecast, age, count = Forecast(table, scale), table.age, len(table.layout.activities)
    streams = [landmarks.shifts(table, age, more) for more in np.eye(count + 1, count, -1)]
    averages = []
    for draw, *shifts in zip(draws, *streams, strict=False):
        curves = forecast.curves(draw)
        before, *after = (replace(curves, shifts=own).chance(age, horizon) for own in shifts)
        averages.append([group_means(own - before, table.row_stage) for own in after])
    return np.array(averages).transpose(0, 2, 1)


def association_table(
    table: LeadTable,
    changes: Sequence[tuple[Any, ...]],
    draws: Floats,
    level: float,
    leading: Mapping[str, Floats] | None = None,
) -> pd.DataFrame:
    """Summaries of (draws, stages, changes), after any (stages, changes) leading columns.

    A change starts with its column and its label. It has no row in a stage that cannot measure it.
    """
    labels = [(stage, *change[:2]) for stage in stages_present(table) for change in changes]
    frame = describe(draws, ordered_index(labels, ["stage", "activity", "change"]), level)
    for at, (name, values) in enumerate((leading or {}).items()):
        frame.insert(at, name, np.broadcast_to(values, draws.shape[1:]).ravel())
    frame["probability_positive"] = (draws > 0).mean(axis=0).ravel()
    frame["reading"] = "association"
    frame = frame[np.ptp(draws, axis=0).ravel() > 0]
    frame.attrs["note"] = ASSOCIATION
    return frame
