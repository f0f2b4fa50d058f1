"""Funnel tables, with one row per lead and stage entered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Bools, Floats, Ints
from pybnp.errors import DataError
from pybnp.tables.cells import Cells, listing
from pybnp.tables.coding import Coding, learn_coding, spelling_notes
from pybnp.tables.covariates import UnitCovariates, covariate_source, first_rows, source_columns
from pybnp.tables.dates import DAY, Clock, Moment, day_of
from pybnp.tables.formula import parse_formula
from pybnp.tables.ids import code_labels, key, keys, match_levels
from pybnp.tables.order import content_order
from pybnp.tables.rank import Span
from pybnp.tables.read import Data, as_frame, reading_notes
from pybnp.tables.spells import (
    LOST,
    MOVED,
    OPEN,
    FunnelColumns,
    Spells,
    learn_resolution,
    learn_stages,
    read_spells,
)
from pybnp.tables.units import UnitLayout, Units, code_units, learn_units


@dataclass(frozen=True)
class LeadLayout:
    """What the fit learned about its table, so that new data is prepared the same way."""

    columns: FunnelColumns
    stages: pd.Index
    coding: Coding
    units: UnitLayout
    as_of: str | float  # ISO text, or a number of days
    resolution: float
    dayfirst: bool | None
    timezone: str | None
    hurdle: bool = False  # whether every outcome is final

    def clock(self, as_of: Moment | None = None) -> Clock:
        """The reader of times at `as_of`, which defaults to the fit's."""
        return Clock(self.as_of if as_of is None else as_of, self.dayfirst, self.timezone)

    def days_until(self, as_of: Moment) -> float:
        """The days from the fit's as_of to another, counted as durations are."""
        start, end = self.clock(), self.clock(as_of)
        if start.dated != end.dated:
            raise DataError(f"{self.as_of!r} and {as_of!r} must be both dates or both numbers.")
        times = np.array([start.now, end.now])
        return float(np.diff(day_of(times) if self.resolution else times)[0] / DAY)

    def read(
        self,
        data: Data,
        *,
        outcomes: bool,
        as_of: Moment | None = None,
        unit_covariates: Data | None = None,
        dayfirst: bool | None = None,
    ) -> "LeadTable":
        """Prepare new data. Its terms need not be identified.

        Without `outcomes` no row is merged or left out, and only the formula's columns and the
        stage, if there are several, are needed. A lead with no entry, or a later one, has age 0.
        """
        names = self.columns
        spell = [names.lead, names.entered, names.exited, names.status]
        needed = [*self.coding.columns, *spell * outcomes, *[names.stage] * (len(self.stages) > 1)]
        optional = [names.unit, names.stage, *spell, *self.units.columns]
        cells = _open(data, names, needed, optional, self.units.market)
        clock = Clock(
            self.as_of if as_of is None else as_of,
            self.dayfirst if dayfirst is None else dayfirst,
            self.timezone,
        )
        spells, notes = read_spells(cells, names, clock, outcomes=outcomes)
        rows = _identify(spells, names, self.stages)
        if outcomes:
            rows, merged = _merge_repeats(rows, [*self.coding.columns, *self.units.columns])
            notes += merged
        cells = rows.spells.cells
        units = self.units.read(cells, rows.unit, rows.unit_ids, unit_covariates)
        return _table(self, rows, self.coding.design(cells), units, clock, notes)


@dataclass(frozen=True)
class LeadTable:
    """R rows, sorted by unit, lead and stage, as they stood at as_of."""

    layout: LeadLayout
    terms: tuple[str, ...]  # "Intercept" first
    design: Floats  # (R, p) in the user's units
    stages: pd.Index  # (S,) in funnel order
    row_stage: Ints  # (R,) codes into stages
    row_unit: Ints  # (R,) codes into units.ids
    leads: pd.Index  # (R,) as given; the input's index where new data names no leads
    moved: Bools  # (R,)
    lost: Bools  # (R,)
    days: Floats  # (R,) from entry to the move, or else to as_of, even if lost; may be 0
    age: Floats  # (R,) from entry to as_of, whatever happened since
    days_to_exit: Floats  # (R,) NaN if open; up to as_of for an exit with no date
    resolution: float  # 1.0 when days are differences of whole dates, else 0.0
    source_row: Ints  # (R,) positions in the input
    index: pd.Index  # the input's
    units: Units
    notes: tuple[str, ...]

    def take(self, rows: Bools) -> "LeadTable":
        """Some of the rows, with all the units."""
        by_row = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        taken: dict[str, Any] = {name: values[rows] for name, values in by_row.items()}
        return replace(self, leads=self.leads[rows], **taken)


def prepare_leads(
    data: Data,
    formula: str,
    *,
    unit: str | None,
    lead: str,
    stage: str,
    entered: str,
    exited: str,
    status: str,
    as_of: Moment,
    market: str | None = None,
    unit_covariates: UnitCovariates | None = None,
    dayfirst: bool | None = None,
    timezone: str | None = None,
    hurdle: bool = False,
) -> LeadTable:
    """Check a funnel table and code it for fitting. With `unit=None` all rows are one unit."""
    parsed = parse_formula(formula, outcome=False)
    if not parsed.intercept:
        raise DataError(f"A funnel needs an intercept, which the formula {formula!r} removes.")
    if leaks := [name for name in parsed.columns if name in (exited, status)]:
        raise DataError(f"Column {leaks[0]!r} is the outcome, so it cannot be in the formula.")
    source = covariate_source(unit_covariates)
    if unit is None and (market is not None or source is not None):
        raise DataError("Markets and unit covariates describe units, so a unit column is needed.")
    names = FunnelColumns(unit, lead, stage, entered, exited, status)
    described = [market, *parsed.columns, *source_columns(source)]
    cells = _open(data, names, [unit, lead, stage, entered, exited, status, *described], [], market)

    clock = Clock(as_of, dayfirst, timezone)
    spells, notes = read_spells(cells, names, clock, outcomes=True)
    coded_leads = spells.cells.ids(lead)
    stages, unsettled = learn_stages(spells, stage, coded_leads[0])
    rows, merged = _merge_repeats(_identify(spells, names, stages, coded_leads), described)
    notes = [*reading_notes(cells.frame), *notes, *unsettled, *merged]

    cells = rows.spells.cells
    if hurdle:
        cause = (
            f"the lead is open on {clock.label}. The hurdle takes every outcome as final, and "
            "would count it as never moving. Fit without hurdle=True"
        )
        cells.refuse(rows.spells.status == OPEN, status, cause)
    scope = "over all rows" if len(stages) > 1 else f"in stage {key(stages[0])!r}"
    coding, design = learn_coding(parsed, cells, scope)
    for at, name in enumerate(keys(stages)):
        within = rows.stage == at
        _demand_terms(design[within], coding.terms, name)
        moved = rows.spells.status[within] == MOVED
        if moved.all() or not moved.any():
            who = "Every" if moved.any() else "No"
            notes.append(f"{who} lead moved on from {name!r}, so its estimates lean on the prior.")
    unit_layout, units = learn_units(cells, rows.unit, rows.unit_ids, market, source)
    notes += [*spelling_notes(coding, cells), *unit_layout.notes(units)]
    resolution = learn_resolution(rows.spells, rows.stage, clock)
    layout = LeadLayout(
        names, stages, coding, unit_layout, clock.label, resolution, dayfirst, timezone, hurdle
    )
    return _table(layout, rows, design, units, clock, notes)


@dataclass(frozen=True)
class _Rows:
    """Spells with the codes (R,) of whose and where they are."""

    spells: Spells
    unit: Ints
    lead: Ints
    stage: Ints
    unit_ids: pd.Index
    lead_ids: pd.Index | None


def _open(
    data: Data,
    names: FunnelColumns,
    needed: Sequence[str | None],
    optional: Sequence[str | None],
    market: str | None,
) -> Cells:
    frame = as_frame(data, needed, optional=optional, ids=[names.unit, names.lead, market])
    cells = Cells.of(frame, unit=names.unit, lead=names.lead, stage=names.stage)
    cells.require([name for name in needed if name is not None])
    return cells


def _identify(
    spells: Spells,
    names: FunnelColumns,
    stages: pd.Index,
    coded_leads: tuple[Ints, pd.Index] | None = None,
) -> _Rows:
    cells = spells.cells
    unit, unit_ids = code_units(cells, names.unit)
    if names.unit is None:
        unit_ids = pd.Index(["all"], name="unit")
    stage: Ints = np.zeros(len(cells), dtype=np.intp)
    if names.stage in cells:
        codes, labels = cells.labels(names.stage)
        stage = match_levels(keys(stages), keys(labels))[codes]
        cause = f"{{cell}} is not among the model's stages, {listing(stages, most=20)}"
        cells.refuse(stage < 0, names.stage, cause)
    if names.lead not in cells:
        return _Rows(spells, unit, np.zeros_like(unit), stage, unit_ids, None)
    lead, lead_ids = coded_leads or cells.ids(names.lead)
    home = unit[first_rows(lead)][lead]
    if (away := unit != home).any():
        other = key(unit_ids[home[away.argmax()]])
        cells.refuse(away, str(names.unit), f"the lead is in two units, {other!r} and {{cell}}")
    return _Rows(spells, unit, lead, stage, unit_ids, lead_ids)


def _merge_repeats(rows: _Rows, described: Sequence[str | None]) -> tuple[_Rows, list[str]]:
    """Keep one row for each lead and stage, once its repeats are seen to say the same."""
    spells, cells = rows.spells, rows.spells.cells
    pair = rows.lead * (rows.stage.max() + 1) + rows.stage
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
                f"{cells.line(first[row])}, but {what} differs. "
                "Keep one row for each lead and stage."
            )
    codes = rows.unit[kept], rows.lead[kept], rows.stage[kept]
    note = f"Merged rows that repeat another's lead and stage: {len(pair) - len(kept):,}."
    return _Rows(spells.take(kept), *codes, rows.unit_ids, rows.lead_ids), [note]


def _demand_terms(design: Floats, terms: Sequence[str], stage: str) -> None:
    """Each stage has its own coefficients, so its own rows must identify them."""
    span = Span(design, np.zeros(len(design), dtype=np.intp), terms, f"in stage {stage!r}")
    for column in range(1, len(terms)):
        span.demand(column)


def _table(
    layout: LeadLayout, rows: _Rows, design: Floats, units: Units, clock: Clock, notes: list[str]
) -> LeadTable:
    spells, index = rows.spells, rows.spells.cells.frame.index
    age, days_to_exit = spells.durations(clock, layout.resolution)
    days = np.where(spells.status == MOVED, days_to_exit, age)
    sort_keys = [rows.unit, rows.lead, rows.stage, *design.T, days, spells.status]
    order = content_order(sort_keys, len(design))
    source_row = spells.cells.rows[order]
    return LeadTable(
        layout=layout,
        terms=tuple(layout.coding.terms),
        design=design[order],
        stages=layout.stages,
        row_stage=rows.stage[order],
        row_unit=rows.unit[order],
        leads=index[source_row] if rows.lead_ids is None else rows.lead_ids[rows.lead[order]],
        moved=spells.status[order] == MOVED,
        lost=spells.status[order] == LOST,
        days=days[order],
        age=age[order],
        days_to_exit=days_to_exit[order],
        resolution=layout.resolution,
        source_row=source_row,
        index=index,
        units=units,
        notes=tuple(notes),
    )
