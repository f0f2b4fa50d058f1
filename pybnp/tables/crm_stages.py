"""When each lead entered and left each stage, from a stage log or from date columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Bools, Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.crm_files import join, known_rows, lead_note, require_somewhere
from pybnp.tables.dates import DAY, Clock, surely_before, to_datetimes
from pybnp.tables.ids import code_labels, fold, key, keys, lookup, recode

_LOST = -1


@dataclass(frozen=True)
class Events:
    """E arrivals in a stage, and losses, up to as_of."""

    ids: pd.Index  # (N,) the leads, in natural order
    lead: Ints  # (E,) codes into ids
    stage: Ints  # (E,) the position in the funnel, or _LOST
    time: Floats  # (E,) NaN for a loss that has only a flag
    logged: bool  # a log can show a move backwards, which date columns cannot

    @classmethod
    def of(cls, parts: Sequence[tuple[pd.Series, Ints, Floats]], *, logged: bool) -> "Events":
        leads, stages, times = zip(*parts, strict=True)
        codes, ids = code_labels(join(leads))
        return cls(
            ids.infer_objects(), codes, np.concatenate(stages), np.concatenate(times), logged
        )


@dataclass(frozen=True)
class Paths:
    """N leads through the S stages that can be left. Times are NaN where there is none."""

    entered: Floats  # (N, S)
    exited: Floats  # (N, S)
    moved: Bools  # (N, S)
    lost: Bools  # (N, S)
    notes: list[str]


def logged_events(
    files: Sequence[Cells],
    clock: Clock,
    lead: str,
    stage: str,
    time: str,
    order: Sequence[Any],
    lost: Sequence[Any],
) -> tuple[Events, list[Cells]]:
    """The events of a stage log, and the rows that they came from."""
    names = [fold(key(name)) for name in (*order, *lost)]
    parts, used = [], []
    for file in files:
        cells, times = known_rows(file, time, clock)
        codes, labels = cells.labels(stage)
        place = recode(codes, lookup(names, map(fold, keys(labels))))
        cells.refuse(
            place < 0,
            stage,
            f"{{cell}} is not among the stages {listing(order, most=20)}. "
            "Add it to order=, or to lost= if it means that the lead was lost",
        )
        parts.append((_leads(cells, lead), np.where(place < len(order), place, _LOST), times))
        used.append(cells)
    return Events.of(parts, logged=True), used


def dated_events(
    files: Sequence[Cells], clock: Clock, lead: str, columns: Sequence[str], lost: str | None
) -> Events:
    """The events in date columns. Each file may hold any of the columns."""
    places = {name: at for at, name in enumerate(columns)} | ({lost: _LOST} if lost else {})
    require_somewhere(files, list(places), "the stage dates")
    parts = []
    for cells in files:
        names = [name for name in places if name in cells]
        if not names:
            raise DataError(f"None of the columns {listing(places)} is in {cells.title}.")
        flagged = np.zeros(len(cells), dtype=bool)
        if lost in names and _holds_flags(cells, lost):
            names.remove(lost)
            flagged = cells.yes(lost, excused=np.ones(len(cells), dtype=bool))
        for name, times in zip(names, clock.read(cells, names) if names else [], strict=True):
            known = times <= clock.now
            stage = np.full(known.sum(), places[name])
            parts.append((_leads(cells.take(known), lead), stage, times[known]))
            # A lead that was still moving after as_of had not been lost by then.
            flagged &= ~(times > clock.now)
        undated = np.full(flagged.sum(), np.nan)
        parts.append((_leads(cells.take(flagged), lead), np.full(len(undated), _LOST), undated))
    return Events.of(parts, logged=False)


def trace_paths(events: Events, order: Sequence[Any], *, drop_reversed: bool) -> Paths:
    """Follow each lead forwards: a stage runs from its first entry to that of any later stage."""
    first, last, repeats = _arrivals(events, len(order))
    onward = np.full_like(first, np.nan)
    onward[:, :-1] = np.fmin.accumulate(first[:, :0:-1], axis=1)[:, ::-1]
    arrived = ~np.isnan(first)
    has_earlier = np.cumsum(arrived, axis=1) > arrived
    overtaken = surely_before(onward, first)
    # In a log, a lead may go back to a stage that it skipped, but not to before its first.
    returned = overtaken & has_earlier & events.logged
    current = arrived & np.isnan(onward)
    lost_on, is_lost, reopened, first_loss = _losses(events, np.fmax.reduce(last, axis=1))
    lost_early = arrived & ~has_earlier & surely_before(first_loss[:, None], first)

    backwards = (overtaken & ~returned) | lost_early
    if backwards.any() and not drop_reversed:
        exits = np.where(lost_early, first_loss[:, None], onward)
        raise _exit_before_entry(events.ids, order, backwards, first, exits)
    kept, won = ~_by_lead(backwards), arrived[:, -1]
    stays = (arrived & ~returned & kept[:, None])[:, :-1]
    moved = stays & ~current[:, :-1]
    lost = stays & current[:, :-1] & is_lost[:, None]

    notes = [f"Merged {repeats:,} repeated stage entries, keeping the earliest."] * (repeats > 0)
    dropped = events.ids[~kept]
    if len(dropped):
        names = listing(dropped, most=len(dropped))
        notes.append(f"Dropped for an exit before the entry: lead {names}.")
    skipped = has_earlier & ~np.isnan(onward) & (~arrived | returned)
    went_back = surely_before(onward, last) & events.logged
    for which, what in (
        (_by_lead(skipped), "skipped a stage, which gets no row"),
        (_by_lead(went_back), "moved backwards, which is ignored"),
        (reopened, "came back after being marked lost, so that loss is ignored"),
        (won & is_lost, f"reached {key(order[-1])!r}, so a loss is ignored"),
        (~_by_lead(stays), "ended with no earlier stage on record, so there is no row"),
        (
            _by_lead(lost) & np.isnan(lost_on),
            "had a lost flag with no date, which is taken to hold at as_of",
        ),
    ):
        notes += lead_note(events.ids[which & kept], what)
    return Paths(
        entered=np.where(stays, first[:, :-1], np.nan),
        exited=np.select([moved, lost], [onward[:, :-1], lost_on[:, None]], np.nan),
        moved=moved,
        lost=lost,
        notes=notes,
    )


def _by_lead(by_stage: Bools) -> Bools:
    """Which leads (N,) something holds for in any stage (N, S)."""
    return np.asarray(by_stage.any(axis=1))


def _leads(cells: Cells, lead: str) -> pd.Series:
    column = cells.column(lead)
    # Cheaper than `cells.labels`, which would sort the ids of every file.
    coded = pd.factorize(column)
    cells.refuse_bad_labels(lead, *coded)
    cells.refuse_rounded_ids(lead, *coded)
    return column


def _holds_flags(cells: Cells, name: str) -> bool:
    filled = cells.take(~cells.blank(name))
    return bool(2 * np.isnan(filled.flags(name)).sum() <= len(filled))


def _arrivals(events: Events, count: int) -> tuple[Floats, Floats, int]:
    """The first and last arrival (N, count) in each stage, and the number of repeats."""
    first, last = np.full((2, len(events.ids), count), np.nan)
    arrival = events.stage != _LOST
    cell = events.lead[arrival], events.stage[arrival]
    np.fmin.at(first, cell, events.time[arrival])
    np.fmax.at(last, cell, events.time[arrival])
    return first, last, int(arrival.sum() - np.isfinite(first).sum())


def _losses(events: Events, last_arrival: Floats) -> tuple[Floats, Bools, Bools, Floats]:
    """By lead (N,): when it was lost for good, whether it was, whether it ever came back from a
    loss, and its first loss of either kind."""
    loss = events.stage == _LOST
    lead, time = events.lead[loss], events.time[loss]
    final = ~surely_before(time, last_arrival[lead])
    lost_on, first_loss = np.full((2, len(events.ids)), np.nan)
    np.fmin.at(lost_on, lead[final], time[final])
    np.fmin.at(first_loss, lead, time)
    everyone = np.arange(len(events.ids))
    return lost_on, np.isin(everyone, lead[final]), np.isin(everyone, lead[~final]), first_loss


def _exit_before_entry(
    ids: pd.Index, order: Sequence[Any], bad: Bools, entered: Floats, exited: Floats
) -> DataError:
    lead, stage = np.argwhere(bad)[0]
    times = to_datetimes(np.array([entered[lead, stage], exited[lead, stage]]))
    start, end = (str(pd.Timestamp(time)).removesuffix(" 00:00:00") for time in times)
    others = ids[_by_lead(bad)][1:]
    more = f" The same goes for {listing(others)}." if len(others) else ""
    return DataError(
        f"Lead {key(ids[lead])!r} left stage {key(order[stage])!r} on {end}, before it entered on "
        f"{start}.{more} Correct the dates, or pass drop_reversed=True to leave such leads out."
    )


def start_at_landmark(paths: Paths, ids: pd.Index, days: float, now: float) -> Paths:
    """Start each stage's clock `days` after its entry, for the leads still in it by then."""
    start = paths.entered + round(days * DAY)
    left = paths.exited < start
    young = (start > now) & ~left
    notes = [
        *lead_note(ids[_by_lead(left)], f"left a stage before day {days:g}, which gets no row"),
        *lead_note(ids[_by_lead(young)], f"had not reached day {days:g}, so there is no row yet"),
    ]
    return replace(paths, entered=np.where(left | young, np.nan, start), notes=paths.notes + notes)
