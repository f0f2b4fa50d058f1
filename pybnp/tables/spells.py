"""A funnel table's spells: how long each lead has been in a stage, and how that ended."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybnp.arrays import Bools, Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.dates import DAY, Clock, day_of, is_date, surely_before
from pybnp.tables.ids import keys, lookup

STATUSES = ("moved", "open", "lost")
MOVED, OPEN, LOST = range(3)
_MOST_STAGES = 50


@dataclass(frozen=True)
class FunnelColumns:
    unit: str | None
    lead: str
    stage: str
    entered: str
    exited: str
    status: str


@dataclass(frozen=True)
class Spells:
    """R rows as they stood at as_of. Times are as in `dates`."""

    cells: Cells
    entered: Floats  # (R,)
    exited: Floats  # (R,) NaN if open, or if the exit has no date
    status: Ints  # (R,) MOVED, OPEN or LOST

    def take(self, rows: Ints | Bools) -> "Spells":
        return Spells(
            self.cells.take(rows), self.entered[rows], self.exited[rows], self.status[rows]
        )

    def durations(self, clock: Clock, resolution: float) -> tuple[Floats, Floats]:
        """Days (R,) to as_of, and days (R,) to the exit, NaN if open."""
        now = np.full(len(self.status), clock.now)
        times = np.stack([self.entered, np.fmin(self.exited, now), now])
        start, end, now = day_of(times) if resolution else times
        to_exit, age = np.maximum(end - start, 0) / DAY, np.maximum(now - start, 0) / DAY
        return age, np.where(self.status == OPEN, np.nan, to_exit)


def read_spells(
    cells: Cells, columns: FunnelColumns, clock: Clock, *, outcomes: bool
) -> tuple[Spells, list[str]]:
    """The spells and notes. Without `outcomes` every row stays, and any column may be absent."""
    names = [name for name in (columns.entered, columns.exited) if name in cells]
    times = dict(zip(names, clock.read(cells, names) if names else [], strict=True))
    entered = times.get(columns.entered, np.full(len(cells), clock.now))
    exited = times.get(columns.exited, np.full(len(cells), np.nan))
    cells.refuse(np.isnan(entered), columns.entered, "the cell is blank")
    notes = clock.notes
    later = entered > clock.now
    if outcomes and later.any():
        if later.all():
            raise DataError(f"Every row of {cells.title} was entered after as_of, {clock.label}.")
        notes.append(f"Left out {_rows(later)} entered after as_of, {clock.label}.")
        cells, entered, exited = cells.take(~later), entered[~later], exited[~later]

    if columns.status in cells:
        status = read_status(cells, columns.status)
    else:
        status = np.where(np.isnan(exited), OPEN, MOVED)
    if columns.entered in cells:
        early = surely_before(exited, entered) if clock.dated else exited < entered
        cells.refuse(early, columns.exited, "the exit, {cell}, is before the entry")
    if outcomes:
        undated = (status == MOVED) & np.isnan(exited)
        cells.refuse(undated, columns.exited, "the lead moved, but the cell is blank")
        # Some tables close their open rows with the date of the extract, which is harmless.
        cells.refuse(
            (status == OPEN) & (exited < day_of(np.array(clock.now))),
            columns.exited,
            "the lead is open, but it has an exit, {cell}, before as_of",
        )
        if (undated := (status == LOST) & np.isnan(exited)).any():
            notes.append(f"{_rows(undated)} lost with no date: taken as lost at as_of.")
    status = np.where((exited > clock.now) | (entered > clock.now), OPEN, status)
    return Spells(cells, entered, np.where(status == OPEN, np.nan, exited), status), notes


def read_status(cells: Cells, name: str) -> Ints:
    """Codes (R,) into STATUSES, in any case."""
    codes, labels = cells.labels(name)
    status = lookup(STATUSES, [text.casefold() for text in keys(labels)])[codes]
    cells.refuse(status < 0, name, f"the status {{cell}} is not one of {listing(STATUSES)}")
    return status


def learn_resolution(spells: Spells, row_stage: Ints, clock: Clock) -> float:
    """1.0 if durations are known only in whole days, else 0.0."""
    moved = spells.status == MOVED
    ends = [(spells.entered, row_stage), (spells.exited[moved], row_stage[moved])]
    if not clock.dated:
        return float(all(is_date(times).all() for times, _ in ends))
    # A date at one end of a stay makes the time of day at the other end worthless.
    return float(any(pd.Series(is_date(times)).groupby(stage).all().any() for times, stage in ends))


def learn_stages(spells: Spells, name: str, row_lead: Ints) -> tuple[pd.Index, list[str]]:
    """The stages in funnel order, and a note if the data leave the order open."""
    row_stage, stages = spells.cells.levels(name)
    if len(stages) > _MOST_STAGES:
        raise DataError(f"Column {name!r} has {len(stages):,} values, too many to be the stages.")
    dtype = spells.cells.column(name).dtype
    # `astype("category")` sorts by the alphabet, which says nothing about the funnel.
    if isinstance(dtype, pd.CategoricalDtype) and (
        dtype.ordered or not dtype.categories.is_monotonic_increasing
    ):
        return stages[np.argsort(lookup(keys(dtype.categories), keys(stages)))], []
    if spells.cells.holds_numbers(name):
        return stages, []

    # Of two stages entered on the same day, the earlier was left that day.
    middle = np.full((row_lead.max() + 1, len(stages)), np.nan)
    last = max(spells.entered.max(), np.fmax.reduce(spells.exited, initial=-np.inf)) + DAY
    middle[row_lead, row_stage] = spells.entered + np.fmin(spells.exited, last)
    votes = np.array([(column[:, None] < middle).sum(axis=0) for column in middle.T])
    precedes = votes > votes.T
    advice = f"Make {name!r} an ordered Categorical to state the order."
    order: list[int] = []
    guessed = False
    while left := [at for at in range(len(stages)) if at not in order]:
        ready = [at for at in left if not precedes[left, at].any()]
        if not ready:
            raise DataError(f"Leads pass {listing(stages[left])} in no common order. {advice}")
        guessed |= len(ready) > 1
        order.append(ready[0])
    note = f"The dates do not settle the order of the stages, taken as {listing(stages[order])}."
    return stages[order], [f"{note} {advice}"] * guessed


def _rows(which: Bools) -> str:
    count = int(which.sum())
    return f"{count:,} row{'s' * (count > 1)}"
