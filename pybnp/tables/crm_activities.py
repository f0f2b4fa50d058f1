"""Count each lead's activities up to the moment a prediction would be made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.crm_files import find_leads, join, known_rows
from pybnp.tables.dates import DAY, Clock, surely_before
from pybnp.tables.ids import code_levels, key, keys, match_levels


def read_activities(
    files: Sequence[Cells],
    clock: Clock,
    ids: pd.Index,
    columns: tuple[str, str, str],
    kinds: Sequence[Any] | None,
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The log up to as_of as codes (lead, time, kind), the names of the kinds, and notes."""
    lead, time, activity = columns
    known = [known_rows(cells, time, clock) for cells in files]
    labelled = [cells.labels(activity) for cells, _ in known]
    seen = keys(code_levels(join([cells.column(activity) for cells, _ in known]))[1])
    names = seen if kinds is None else list(dict.fromkeys(key(kind) for kind in kinds))
    parts = [
        pd.DataFrame(
            {
                "lead": find_leads(cells, lead, ids),
                "time": times,
                "kind": match_levels(names, keys(labels))[codes],
            }
        )
        for (cells, times), (codes, labels) in zip(known, labelled, strict=True)
    ]

    notes = []
    strays = sum(int((part["lead"] < 0).sum()) for part in parts)
    if strays and strays == sum(map(len, parts)):
        examples = join([cells.column(lead) for cells, _ in known]).drop_duplicates().head(3)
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


def count_activities(log: pd.DataFrame, kinds: int, start: Floats, window: float | None) -> Ints:
    """Counts (N, S, kinds) of the activities surely before `start` (N, S), within the window."""
    lead, time, kind = (log[name].to_numpy() for name in ("lead", "time", "kind"))
    reach = np.inf if window is None else window * DAY
    counts = []
    for stage_start in start.T:
        cutoff = stage_start[lead]
        counted = surely_before(time, cutoff) & (time >= cutoff - reach)
        tally = np.bincount((lead * kinds + kind)[counted], minlength=len(start) * kinds)
        counts.append(tally.reshape(len(start), kinds))
    return np.stack(counts, axis=1)


def _merge(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Keep as many copies of a row as the file with the most of them holds.

    Two downloads on one day are two equal rows in one file; an overlap repeats rows across files.
    """
    if len(parts) == 1:
        return parts[0]
    numbered = [part.assign(copy=part.groupby(list(part), sort=False).cumcount()) for part in parts]
    return pd.concat(numbered).drop_duplicates()
