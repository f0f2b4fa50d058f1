"""Tables with one outcome per row, for regression, probit, tobit and counts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.io.cells import Cells
from pybnp.io.read import Data, as_frame, reading_notes
from pybnp.tables.coding import Coding, learn_coding, spelling_notes
from pybnp.tables.covariates import UnitCovariates, covariate_source, source_columns
from pybnp.tables.expressions import State, parse_expression
from pybnp.tables.formula import parse_formula
from pybnp.tables.order import content_order
from pybnp.tables.rank import largest_size
from pybnp.tables.times import TimeColumn, check_name, time_names
from pybnp.tables.units import UnitLayout, Units, code_or_pool, learn_units

Limit = float | str | None
Kind = Literal["number", "binary", "count"]

# Stan's integers have 32 bits.
_LARGEST_COUNT = 2**31 - 1


@dataclass(frozen=True)
class Outcome:
    """How to read the left side of the formula, and its censoring limits or its exposure."""

    text: str
    kind: Kind
    lower: Limit
    upper: Limit
    state: State  # filled by the first read
    exposure: str | None = None

    @property
    def name(self) -> str:
        return parse_expression(self.text).name

    @property
    def columns(self) -> list[str]:
        return list(parse_expression(self.text).columns)

    @property
    def limit_columns(self) -> list[str]:
        return [limit for limit in (self.lower, self.upper) if isinstance(limit, str)]

    @property
    def given_columns(self) -> list[str]:
        """Those that a prediction needs too."""
        return [*self.limit_columns, self.exposure] if self.exposure else self.limit_columns

    def read(self, cells: Cells, *, outcomes: bool) -> Floats:
        """(3 or 4, R): the outcome, lower limit, upper limit and, for counts, exposure."""
        lower, upper = _limit(cells, self.lower, -np.inf), _limit(cells, self.upper, np.inf)
        crossed = lower >= upper
        if crossed.any():
            at = crossed.argmax()
            cause = f"the lower limit {lower[at]:g} is not below the upper limit {upper[at]:g}"
            if not self.limit_columns:
                raise DataError(f"{cause.capitalize()}.")
            cells.refuse(crossed, self.limit_columns[0], cause)
        values = self._values(cells) if outcomes else np.full(len(cells), np.nan)
        for outside, side, limit in (
            (values < lower, "below its lower", lower),
            (values > upper, "above its upper", upper),
        ):
            at = outside.argmax()
            cause = f"the outcome {values[at]} is {side} limit {limit[at]}"
            cells.refuse(outside, self.name, cause)
        exposure = [self._exposure(cells)] if self.kind == "count" else []
        return np.stack([values, lower, upper, *exposure])

    def _exposure(self, cells: Cells) -> Floats:
        if self.exposure is None:
            return np.ones(len(cells))
        values = cells.numbers(self.exposure)
        cause = "the exposure {cell} is not above 0. Give it unlogged, and remove rows without any"
        cells.refuse(values <= 0, self.exposure, cause)
        return values

    def _values(self, cells: Cells) -> Floats:
        expression = parse_expression(self.text)
        if self.kind == "binary" and expression.column is not None:
            return cells.yes(expression.column).astype(float)
        values = expression.evaluate(cells, self.state)
        if self.kind == "binary":
            cells.refuse((values != 0) & (values != 1), self.name, "the outcome must be 0 or 1")
        if self.kind == "count":
            cause = (
                "a count must be a whole number, 0 or more. For a rate, give the count itself and "
                "name its base with exposure="
            )
            cells.refuse((values < 0) | (values != values.round()), self.name, cause)
            cause = f"a count can be at most {_LARGEST_COUNT:,}. Use fit_regression on its log"
            cells.refuse(values > _LARGEST_COUNT, self.name, cause)
        return values


@dataclass(frozen=True)
class RowLayout:
    """What the fit learned about its table, so that new data is prepared the same way."""

    outcome: Outcome
    unit: str | None
    coding: Coding
    units: UnitLayout
    time: TimeColumn | None = None

    def read(
        self, data: Data, *, outcomes: bool, unit_covariates: Data | None = None
    ) -> "RowTable":
        """Prepare new data. Its terms need not be identified."""
        needed = [*self.coding.columns, *self.outcome.given_columns]
        needed += self.outcome.columns * outcomes + time_names(self.time)
        optional = [self.unit, *self.outcome.columns, *self.units.columns]
        frame = as_frame(data, needed, optional=optional, ids=[self.unit, self.units.market])
        cells = Cells.of(frame, unit=self.unit)
        cells.require(needed)
        row_unit, ids = code_or_pool(cells, self.unit)
        observed = self.outcome.read(cells, outcomes=outcomes)
        units = self.units.read(cells, row_unit, ids, unit_covariates)
        return _table(self, frame, self.coding.design(cells), observed, row_unit, units, notes=())


@dataclass(frozen=True)
class RowTable:
    """R rows, sorted by unit and then by content."""

    layout: RowLayout
    terms: tuple[str, ...]
    design: Floats  # (R, p) in the user's units
    outcome: Floats  # (R,) NaN when read without outcomes
    lower: Floats  # (R,) -inf where there is no limit
    upper: Floats  # (R,) inf where there is no limit
    row_unit: Ints  # (R,) codes into units.ids
    source_row: Ints  # (R,) positions in the input
    index: pd.Index  # the input's
    units: Units
    notes: tuple[str, ...]
    exposure: Floats | None = None  # (R,) of counts
    time: Floats | None = None  # (R,) where the means drift


def prepare_rows(
    data: Data,
    formula: str,
    *,
    outcome: Kind = "number",
    unit: str | None = None,
    lower: Limit = None,
    upper: Limit = None,
    exposure: str | None = None,
    market: str | None = None,
    unit_covariates: UnitCovariates | None = None,
    drift: str | None = None,
) -> RowTable:
    """Check a table and code it for fitting. With `unit=None` all rows are one unit."""
    parsed = parse_formula(formula, outcome=True)
    if not parsed.terms and not parsed.intercept:
        raise DataError(f"The formula {formula!r} has no terms.")
    source = covariate_source(unit_covariates)
    if unit is None and (market is not None or source is not None):
        raise DataError("Markets and unit covariates describe units, so a unit column is needed.")
    if not isinstance(exposure, str | None):
        raise TypeError(f"exposure must be the name of a column, not {type(exposure).__name__}.")
    left = Outcome(str(parsed.outcome), outcome, lower, upper, {}, exposure)
    named = [unit, market, *left.columns, *left.given_columns, *parsed.columns]
    named += [*source_columns(source), check_name(drift)]
    frame = as_frame(data, named, ids=[unit, market])
    cells = Cells.of(frame, unit=unit)
    cells.require([name for name in named if name is not None])

    row_unit, ids = code_or_pool(cells, unit)
    observed = left.read(cells, outcomes=True)
    largest_size(observed[0], left.name)
    notes = reading_notes(frame)
    if np.ptp(observed[0]) == 0:
        constant = f"The outcome {left.name!r} is constant: it is {observed[0, 0]:g} in every row"
        if outcome != "binary":
            raise DataError(f"{constant}, so there is nothing to explain.")
        notes += (f"{constant}. The size of the coefficients comes from the prior.",)
    coding, design = learn_coding(parsed, cells, "over all rows")
    unit_layout, units = learn_units(cells, row_unit, ids, market, source)
    notes += spelling_notes(coding, cells) + unit_layout.notes(units)
    layout = RowLayout(left, unit, coding, unit_layout, TimeColumn.learn(cells, drift))
    return _table(layout, frame, design, observed, row_unit, units, notes)


def _limit(cells: Cells, limit: Limit, default: float) -> Floats:
    if isinstance(limit, str):
        values = cells.numbers(limit, finite=False)
    else:
        values = np.full(len(cells), np.nan if limit is None else float(limit))
    return np.where(np.isnan(values), default, values)


def _table(
    layout: RowLayout,
    frame: pd.DataFrame,
    design: Floats,
    observed: Floats,
    row_unit: Ints,
    units: Units,
    notes: tuple[str, ...],
) -> RowTable:
    times = [] if layout.time is None else [layout.time.read(Cells.of(frame, unit=layout.unit))]
    order = content_order([row_unit, *design.T, *observed, *times], len(design))
    outcome, lower, upper, *exposure = (values[order] for values in observed)
    return RowTable(
        layout=layout,
        terms=tuple(layout.coding.terms),
        design=design[order],
        outcome=outcome,
        lower=lower,
        upper=upper,
        row_unit=row_unit[order],
        source_row=order,
        index=frame.index,
        units=units,
        time=times[0][order] if times else None,
        notes=notes,
        exposure=exposure[0] if exposure else None,
    )
