"""Each lead's activities: counted up to its entry to a stage, and listed from then on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.families.funnel.tables.crm_files import find_leads, join
from pybnp.families.funnel.tables.timeline import SINCE_ENTRY, write_since_entry
from pybnp.io.cells import Cells, listing
from pybnp.io.dates import DAY, Clock, latest_moment
from pybnp.io.ids import code_levels, key, keys, match_levels
from pybnp.tables.order import runs


def read_activities(
    files: Sequence[Cells],
    clock: Clock,
    ids: pd.Index,
    time: str,
    activity: str,
    kinds: Sequence[Any] | None,
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The log up to as_of as codes (lead, time, kind), the names of the kinds, and notes."""
    read = [_known_rows(cells, time, activity, clock) for cells in files]
    known = [(cells, times) for cells, times, _ in read]
    labelled = [cells.labels(activity) for cells, _ in known]
    seen = keys(code_levels(join([cells.column(activity) for cells, _ in known]))[1])
    names = seen if kinds is None else list(dict.fromkeys(key(kind) for kind in kinds))
    parts = []
    for (cells, times), (codes, labels) in zip(known, labelled, strict=True):
        kind = match_levels(names, keys(labels))[codes]
        parts.append(pd.DataFrame({"lead": find_leads(cells, ids), "time": times, "kind": kind}))

    notes = []
    if blank := sum(count for _, _, count in read):
        notes.append(f"Left out {blank:,} activity rows whose {time!r} or {activity!r} is blank.")
    strays = sum(int((part["lead"] < 0).sum()) for part in parts)
    if strays and strays == sum(map(len, parts)):
        leads = join([cells.column(cells.landmarks["lead"]) for cells, _ in known])
        examples = leads.drop_duplicates().head(3)
        raise DataError(
            f"No activity belongs to a lead that has a stage. The activities are of leads such as "
            f"{listing(examples)}, and the stages of leads such as {listing(ids[:3])}."
        )
    if strays:
        notes.append(f"Left out {strays:,} activity rows whose lead had entered no stage.")
    if unwanted := [name for name in seen if match_levels(names, [name])[0] < 0]:
        notes.append(f"Not counted, since kinds= leaves them out: {listing(unwanted)}.")
    if absent := [name for name in names if match_levels(seen, [name])[0] < 0]:
        notes.append(f"There is no activity of the kind {listing(absent)}, so its count is 0.")
    parts = [part[(part["lead"] >= 0) & (part["kind"] >= 0)] for part in parts]
    log = _merge(parts)
    if overlap := sum(map(len, parts)) - len(log):
        notes.append(f"Merged {overlap:,} activity rows that more than one file holds.")
    return log, names, notes


def count_activities(
    log: pd.DataFrame,
    kinds: Sequence[str],
    row_lead: Ints,
    spans: tuple[Floats, Floats],
    now: float,
    window: float | None,
) -> pd.DataFrame:
    """For rows sorted by lead, given their entries and exits: the activity in and before each."""
    lead, time, kind = (log[name].to_numpy() for name in ("lead", "time", "kind"))
    first, end = (np.searchsorted(row_lead, lead, side) for side in ("left", "right"))
    # Each activity is paired with each of its lead's rows.
    activity, row = runs(end - first, first)
    time, kind, entered, exited = time[activity], kind[activity], spans[0][row], spans[1][row]
    known, reach = latest_moment(time), np.inf if window is None else window * DAY
    before = (known < entered) & (time >= entered - reach)
    inside = (known >= entered) & (known <= now) & ~(known >= exited)
    tally = np.bincount((row * len(kinds) + kind)[before], minlength=len(row_lead) * len(kinds))
    counts = pd.DataFrame(tally.reshape(len(row_lead), len(kinds)), columns=list(kinds))
    cells = write_since_entry(row[inside], kind[inside], time[inside], kinds, len(row_lead))
    counts.insert(0, SINCE_ENTRY, pd.Series(cells, dtype=object), allow_duplicates=True)
    return counts


def _known_rows(cells: Cells, time: str, activity: str, clock: Clock) -> tuple[Cells, Floats, int]:
    """The rows up to as_of with their times, and how many rows lack a time or a kind."""
    (times,) = clock.read(cells, [time])
    due, blank = ~(times > clock.now), np.isnan(times) | cells.blank(activity)
    return cells.take(due & ~blank), times[due & ~blank], int(np.sum(due & blank))


def _merge(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep as many copies of a row as the file with the most of them holds.

    Two downloads on one day are two equal rows in one file; an overlap repeats rows across files.
    """
    if len(parts) == 1:
        return parts[0]
    numbered = [part.assign(copy=part.groupby(list(part), sort=False).cumcount()) for part in parts]
    return pd.concat(numbered).drop_duplicates()
