"""Whose each spell of a funnel table is, and where it lies on the lead's way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Ints
from pybnp.core.errors import DataError
from pybnp.core.wording import counted
from pybnp.families.funnel.tables.spells import BACK, MOVED, FunnelColumns, Spells, rounds
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import code_labels, key, keys, match_levels
from pybnp.tables.coding import codes_among
from pybnp.tables.covariates import first_rows
from pybnp.tables.units import code_or_pool


@dataclass(frozen=True)
class LeadRows:
    """Spells with the codes (R,) of whose and where they are."""

    spells: Spells
    unit: Ints
    lead: Ints
    stage: Ints
    unit_ids: pd.Index
    lead_ids: pd.Index | None


def with_units(cells: Cells, names: FunnelColumns, market: str | None) -> tuple[Cells, list[str]]:
    """The cells, in which a lead without a unit is a unit of its own; and a note on those."""
    if names.unit is None or names.unit not in cells or not cells.blank(names.unit).any():
        return cells, []
    blank = cells.blank(names.unit)
    leads = keys(cells.column(names.lead)[blank]) if names.lead in cells else ["lead"] * blank.sum()
    codes, labels = code_labels(cells.frame[names.unit])
    # A blank turns a column of whole numbers into floats.
    given = [int(x) if isinstance(x, float) and x.is_integer() else x for x in labels.tolist()]
    units = np.array([*given, None], dtype=object)[codes]
    units[cells.rows[blank]] = [f"{lead} (no {names.unit})" for lead in leads]
    columns: dict[str, Any] = {names.unit: units}
    if market is not None and market in cells:
        columns[market] = cells.frame[market].to_numpy(object, copy=True)
        columns[market][cells.rows[blank & cells.blank(market)]] = f"(no {market})"
    count = counted(len(set(leads)), "lead")
    note = f"{names.unit!r} is blank for {count}. Each counts as a {names.unit!r} of its own."
    return replace(cells, frame=cells.frame.assign(**columns)), [note]


def in_stages(frame: pd.DataFrame, name: str, stages: pd.Index) -> tuple[pd.DataFrame, list[str]]:
    """The frame less its rows in other stages than these, unless that is most of it; and a note."""
    if name not in frame:
        return frame, []
    codes, labels = Cells.of(frame).labels(name)
    known = match_levels(keys(stages), keys(labels)) >= 0
    if known.all() or known[codes].mean() <= 0.5:
        return frame, []
    note = (
        f"No fitted lead was in the stage {listing(labels[~known])}, so leads there cannot be "
        "ranked and are left out. Fit again to include them."
    )
    return frame[known[codes]], [note]


def identify(
    spells: Spells,
    names: FunnelColumns,
    stages: pd.Index,
    coded_leads: tuple[Ints, pd.Index] | None = None,
) -> LeadRows:
    cells = spells.cells
    unit, unit_ids = code_or_pool(cells, names.unit)
    stage: Ints = np.zeros(len(cells), dtype=np.intp)
    if names.stage in cells:
        stage = codes_among(cells, names.stage, keys(stages))
        cause = f"{{cell}} is not among the model's stages, {listing(stages, most=20)}"
        cells.refuse(stage < 0, names.stage, cause)
    if names.lead not in cells:
        return LeadRows(spells, unit, np.zeros_like(unit), stage, unit_ids, None)
    lead, lead_ids = coded_leads or cells.ids(names.lead)
    home = unit[first_rows(lead)][lead]
    if (away := unit != home).any():
        other = key(unit_ids[home[away.argmax()]])
        cells.refuse(away, str(names.unit), f"the lead is in two units, {other!r} and {{cell}}")
    return LeadRows(spells, unit, lead, stage, unit_ids, lead_ids)


def merge_repeats(rows: LeadRows, described: Sequence[str | None]) -> tuple[LeadRows, list[str]]:
    """Keep one row for each visit to a stage, once its repeats are seen to say the same."""
    spells, cells = rows.spells, rows.spells.cells
    pair = rounds(spells, rows.lead) * (rows.stage.max() + 1) + rows.stage
    _, kept, group = np.unique(pair, return_index=True, return_inverse=True)
    if len(kept) == len(pair):
        return rows, []
    facts = {
        "the entry": spells.entered,
        "the status": spells.status,
        "the exit": np.nan_to_num(spells.exited, nan=np.inf),
    }
    for name in described:
        if name is not None and name in cells:
            facts[repr(name)] = code_labels(cells.column(name))[0]
    first = kept[group]
    for what, values in facts.items():
        if (differs := values != values[first]).any():
            row = int(differs.argmax())
            raise DataError(
                f"In {cells.title}, {cells.place(row)} repeats the lead and stage of "
                f"{cells.line(first[row])}, but {what} differs. Keep one row for each lead and "
                "stage or, if the lead came back, the row whose status is 'back' as well."
            )
    codes = rows.unit[kept], rows.lead[kept], rows.stage[kept]
    note = f"Merged rows that repeat another's lead and stage: {len(pair) - len(kept):,}."
    return LeadRows(spells.take(kept), *codes, rows.unit_ids, rows.lead_ids), [note]


def following_rows(rows: LeadRows) -> Ints:
    """For each row (R,), the same lead's row that begins at its exit, or -1."""
    spells, following = rows.spells, np.full(len(rows.lead), -1)
    order = np.lexsort((rows.stage, rounds(spells, rows.lead)))
    earlier, later = order[:-1], order[1:]
    forward = rows.stage[later] > rows.stage[earlier]
    joined = spells.status[earlier] == np.where(forward, MOVED, BACK)
    joined &= rows.lead[earlier] == rows.lead[later]
    joined &= spells.exited[earlier] == spells.entered[later]
    following[earlier[joined]] = later[joined]
    return following
