"""From CRM exports to one row per lead and stage entered."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Bools
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.crm_activities import count_activities, read_activities
from pybnp.tables.crm_files import Files, file_notes, open_files, require_somewhere
from pybnp.tables.crm_stages import dated_events, logged_events, start_at_landmark, trace_paths
from pybnp.tables.crm_traits import read_traits, telling_columns
from pybnp.tables.dates import Clock, Moment, to_datetimes
from pybnp.tables.ids import key


def prepare_funnel(
    stages: Files,
    activities: Files | None = None,
    *,
    as_of: Moment,
    lead: str,
    order: Sequence[Any] | None = None,
    dates: Sequence[str] | Mapping[Any, str] | None = None,
    lost: Any = None,
    leads: Files | None = None,
    keep: Sequence[str] | None = None,
    stage: str = "stage",
    time: str = "time",
    activity: str = "activity",
    activity_time: str | None = None,
    kinds: Sequence[Any] | None = None,
    landmark: float = 0,
    window: float | None = None,
    drop_reversed: bool = False,
    dayfirst: bool | None = None,
    timezone: str | None = None,
) -> pd.DataFrame:
    """Turn CRM exports into the table that `fit_funnel` takes, as things stood at `as_of`.

    Parameters
    ----------
    stages, activities, leads : each a DataFrame, a path, or a list of them that may overlap.
        `stages` is a log or has a date column per stage; `leads` holds what never changes.
    as_of : everything later is ignored. A date takes in its whole day.
    lead : the column of lead ids, in every table.
    order : for a stage log, the stages from first to last. The last is the end, such as "won".
    dates : instead, the date columns from first to last, or a mapping from stage to column.
    lost : the stage values that mean lost or, with `dates`, a column of lost dates or flags.
    keep : the columns to carry. By default all those of `leads`, and none of `stages`.
    stage, time, activity, activity_time : the logs' columns. `activity_time` defaults to `time`.
    kinds : the activities to count. By default, all that had occurred by `as_of`.
    landmark : count activity, and start the clock, this many days after a stage's entry.
    window : count only the activity in this many days before the clock starts.
    drop_reversed : leave out, and name, leads with an exit before the entry, instead of refusing.
    dayfirst : whether 03/04/2026 is in April. Needed only when no date settles it.
    timezone : the zone of times that name none, and of the result. UTC by default.

    Returns
    -------
    The lead, the carried columns, stage, entered, exited, status ("moved", "open" or "lost") and
    a count for each activity. `.attrs["notes"]` says what was merged or left out.
    """
    clock = Clock(as_of, dayfirst, timezone)
    _check_times(clock, landmark, window)
    names = _stage_names(order, dates)
    for name, given in {"activity_time": activity_time, "kinds": kinds, "window": window}.items():
        if activities is None and given is not None:
            raise DataError(f"{name}= is about the activity log. Pass that as activities.")
    if dates is not None and stage != "stage":
        raise DataError("stage= is a column of a stage log, which takes order= and not dates=.")
    keep = None if keep is None else _several(keep)
    if dates is None:
        outcome_columns = [stage, time]
        files = open_files(stages, "the stage log", lead, outcome_columns, keep or ())
        read = file_notes(files)
        events, files = logged_events(files, clock, lead, stage, time, names, _several(lost))
    else:
        columns = list(dates.values() if isinstance(dates, Mapping) else dates)
        if not isinstance(lost, str | None):
            raise DataError("With dates=, lost= is the name of one column, of dates or flags.")
        outcome_columns = [*columns, *_several(lost)]
        files = open_files(stages, "the stage dates", lead, [], [*outcome_columns, *(keep or ())])
        read = file_notes(files)
        events = dated_events(files, clock, lead, columns, lost)
        # A file that only lists leads that got further, such as the deals, describes the future.
        files = [cells for cells in files if columns[0] in cells]

    paths = trace_paths(events, names, drop_reversed=drop_reversed)
    if landmark:
        paths = start_at_landmark(paths, events.ids, landmark, clock.now)
    notes = [f"Everything after {clock.label} is ignored.", *read, *paths.notes]
    who, where = np.nonzero(~np.isnan(paths.entered))
    if not len(who):
        raise DataError(" ".join([f"No lead had been in a stage by {clock.label}.", *paths.notes]))

    parts = [pd.DataFrame({lead: events.ids[who]})]
    if leads is not None or keep:
        if leads is not None:
            # Asking for the date columns finds them however a file spells its headers.
            optional = [*(keep or ()), *outcome_columns * (dates is not None)]
            files = open_files(leads, "the leads table", lead, [], optional)
            notes += file_notes(files)
        listed, row_lead = np.unique(who, return_inverse=True)
        traits, left_out = _carried(
            files, lead, events.ids[listed], keep, outcome_columns, paths.moved[listed]
        )
        parts.append(traits.iloc[row_lead].reset_index(drop=True))
        notes += left_out
    status = np.select([paths.moved, paths.lost], ["moved", "lost"], "open")
    spells = {
        "stage": pd.Categorical.from_codes(where, pd.Index(names[:-1]), ordered=True),
        "entered": to_datetimes(paths.entered[who, where]),
        "exited": to_datetimes(paths.exited[who, where]),
        "status": status[who, where],
    }
    parts.append(pd.DataFrame(spells))
    counted: list[str] = []
    if activities is not None:
        named = (lead, activity_time or time, activity)
        logs = open_files(activities, "the activity log", lead, named[1:])
        log, counted, merged = read_activities(logs, clock, events.ids, named, kinds)
        counts = count_activities(log, len(counted), paths.entered, window)
        parts.append(pd.DataFrame(counts[who, where], columns=counted))
        notes += [*file_notes(logs), *merged]

    table = pd.concat(parts, axis="columns")
    if table.columns.has_duplicates:
        raise DataError(
            f"The result would have two columns named "
            f"{listing(table.columns[table.columns.duplicated()])}. Rename the column or the "
            "activity, or leave it out with keep= or kinds=."
        )
    table.attrs = {"notes": notes + clock.notes, "activities": counted, "as_of": clock.label}
    return table


def _several(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if pd.api.types.is_list_like(given) else [given]


def _check_times(clock: Clock, landmark: Any, window: Any) -> None:
    if not clock.dated:
        raise DataError(f"as_of must be a date such as '2026-03-31', not {clock.as_of!r}.")
    if not (isinstance(landmark, Real) and 0 <= float(landmark) < np.inf):
        raise DataError(f"landmark must be a number of days, 0 or more, not {landmark!r}.")
    if window is not None and not (isinstance(window, Real) and float(window) > 0):
        raise DataError(f"window must be a positive number of days, not {window!r}.")


def _stage_names(order: Any, dates: Any) -> list[Any]:
    if (order is None) == (dates is None):
        raise DataError(
            "Name the stages from first to last, with either order= for a stage log or dates= "
            "for one date column per stage."
        )
    names = _several(dates if order is None else order)
    if len({key(name).casefold() for name in names}) < max(len(names), 2):
        raise DataError(
            f"A funnel needs two or more different stages, the last being its end, not {names}."
        )
    return names


def _carried(
    files: Sequence[Cells],
    lead: str,
    ids: pd.Index,
    keep: Sequence[str] | None,
    outcome_columns: Sequence[str],
    moved: Bools,
) -> tuple[pd.DataFrame, list[str]]:
    """The columns to carry, a row for each of `ids`, and a note on any that reveal the outcome."""
    if keep is not None:
        require_somewhere(files, keep, "the tables that list every lead")
    found: list[Any] = [name for cells in files for name in cells.frame]
    names = [name for name in dict.fromkeys(found if keep is None else keep) if name != lead]
    traits = read_traits(files, lead, ids, [name for name in names if name not in outcome_columns])
    passed = np.logical_or.accumulate(moved[:, ::-1], axis=1)[:, ::-1]
    traits = traits.drop(columns=telling_columns(traits, passed))
    left_out = [name for name in names if name not in traits]
    if not left_out:
        return traits, []
    cause = (
        f"{listing(left_out, most=20)} could give the outcome away, being recorded only for some "
        "leads or as they move on"
    )
    if keep is not None:
        raise DataError(f"Column {cause}. Remove it from keep=.")
    return traits, [f"Not carried: {cause}."]
