"""Fits whose units are seen through rows of outcomes, and so can predict and score new rows."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar

import loky
import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.cores import side_by_side, using_cores
from pybnp.core.errors import DataError
from pybnp.core.numerics import one_thread
from pybnp.fit.base import Fit
from pybnp.fit.offers import Margin, Offers
from pybnp.io.cells import listing
from pybnp.io.ids import positions
from pybnp.io.read import Data
from pybnp.model.likelihood import Likelihood
from pybnp.model.parameters import Parameters
from pybnp.plots.targets import plot_targets
from pybnp.population.scale import Scale
from pybnp.results.intervals import mean_and_bounds
from pybnp.results.new_units import NO_MARKET, History, UnitSource, market_codes
from pybnp.results.segments.behaviour import steadying
from pybnp.tables.covariates import paired
from pybnp.tables.units import Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CORES = 8


class PredictiveFit(Fit):
    """A subclass says how its kind of table becomes a likelihood; the rest is the same for all."""

    offers: ClassVar[type[Offers]] = Offers
    many_rows: ClassVar[int] = 50_000
    """A longer table is predicted by quicker means."""
    unit_codes: ClassVar[str] = "row_unit"
    """The field of its table that says whose each observation is."""
    kinds: ClassVar[dict[str, str]] = {"mean": "expected"}
    """What `predict` can give, and the likelihood's method for each."""
    exponential_kinds: ClassVar[tuple[str, ...]] = ()
    """Those that grow so fast with the coefficients that a new unit's must be bounded."""

    def new_data_columns(self) -> tuple[list[str], list[str | None]]:
        times = [self.layout.time.name] if self.drifts else []
        return [*self.layout.coding.columns, *times], self.layout.units.columns

    @classmethod
    @abstractmethod
    def likelihood(cls, table: Any, scale: Scale | None = None) -> Likelihood:
        """The likelihood of a prepared table. New data takes the fitted `scale`."""

    def predict(
        self,
        data: Data,
        *,
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """For each row of `data`, with its index: `mean`, `lower`, `upper` and their `basis`.

        A known unit uses its own posterior. A new unit uses its market's mixture, or the
        population's, updated by its rows in `history` if it has any.
        """
        return self._predict(data, "mean", history, unit_covariates, level)

    def log_scores(
        self, data: Data, *, history: Data | None = None, unit_covariates: Data | None = None
    ) -> pd.Series:
        """The log predictive density of each outcome in `data`, indexed like its row.

        On rows that were held out of the fit, their mean is the held-out log score.
        """
        table = self.layout.read(data, outcomes=True, unit_covariates=unit_covariates)
        likelihood = self.likelihood(table, self.posterior.scale)
        source = self.unit_source(table.units, history, unit_covariates)
        total: Any = -np.inf
        with one_thread():
            for coefficients, parameters in source:
                total = np.logaddexp(total, likelihood.pointwise(coefficients, parameters))
        rows = self._outcome_rows(table)
        order = np.argsort(rows, kind="stable")
        scores = total[order] - np.log(len(source))
        return pd.Series(scores, table.index[rows[order]], name="log_score")

    def targets(
        self,
        before: Data,
        after: Data,
        margin: Margin,
        *,
        margin_after: Margin | None = None,
        cost: float | pd.Series = 0.0,
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By unit, best first: the `gain` in profit from an offer, with `lower` and `upper`.

        `send` marks the units whose mean gain is positive. `total`, with `total_lower` and
        `total_upper`, is the gain from mailing every unit down to this one, `mailed` in all.

        Args:
            before, after: Rows as for `predict`, without the offer and with it. A table without
                the unit's column is shown to every fitted unit.
            margin: What one sale earns: a number, or a column. For choices, it can also map your
                alternatives to their margins, and a number belongs to the one that changes.
            margin_after: The margin with the offer, where a discount lowers it.
            cost: Of sending the offer to a unit: a number, or a Series indexed by id.
        """
        margins = margin, margin if margin_after is None else margin_after
        offers = self.offers(self)
        return offers.targets(before, after, margins, cost, history, unit_covariates, level)

    def plot_targets(self, table: pd.DataFrame) -> "Figure":
        """Plot the gain in profit against the number mailed, from a table that `targets` gave."""
        return plot_targets(table)

    def memberships(
        self,
        history: Data | None = None,
        *,
        unit_covariates: Data | None = None,
        segment_covariates: Data | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """By unit id: its likeliest `segment` and that `probability`; on request, every segment's.

        The units are the fitted ones or, given a `history`, the new units in it. Given only a table
        of `segment_covariates`, they are its people, typed from those alone.
        """
        if history is None:
            if unit_covariates is not None:
                raise ValueError(
                    "unit_covariates describes the new units of a history, so pass that too. "
                    "To type people from covariates alone, use segment_covariates."
                )
            return super().memberships(
                segment_covariates=segment_covariates, probabilities=probabilities
            )
        ids, earlier = self._history(history, paired(unit_covariates, segment_covariates))
        own, total = self.segmentation, np.zeros((len(self.segmentation.names), len(ids)))
        with one_thread():
            states = zip(own.found.of_component, earlier.states(self.posterior), strict=True)
            for (segments, state), shift in zip(states, steadying(self.posterior), strict=True):
                total += (
                    own.nearest(state.coefficients + shift)
                    if own.working
                    else segments[state.labels].T
                )
        return own.memberships(total / len(self.posterior.draws), ids, probabilities)

    def unit_source(
        self, units: Units, history: Data | None = None, unit_covariates: Data | None = None
    ) -> UnitSource:
        """Draws of the coefficients of a prepared table's units."""
        market = market_codes(self.units, units, self.posterior)
        earlier, in_history = None, np.full(len(units.ids), -1)
        if history is not None:
            ids, earlier = self._history(history, unit_covariates)
            in_history = positions(ids, units.ids)
            if list(ids) == [None] == list(units.ids):
                in_history[:] = 0
            if (in_history < 0).all():
                raise DataError(f"No unit of the history ({listing(ids)}) is in the data.")
            # A history need not repeat the market that the data give.
            unsaid = (in_history >= 0) & (earlier.market[in_history] == NO_MARKET)
            earlier.market[in_history[unsaid]] = market[unsaid]
        known = self._known(units.ids)
        covariates = units.covariates.T, units.tilting
        return UnitSource(self.posterior, known, in_history, market, *covariates, earlier)

    def _known(self, ids: pd.Index) -> Ints:
        return positions(self.units.ids, ids)

    def _row_units(self, table: Any) -> Ints:
        return table.row_unit

    def _outcome_rows(self, table: Any) -> Ints:
        """The input's row that stands for each observation."""
        return table.source_row

    def _history(self, history: Data, unit_covariates: Data | None) -> tuple[pd.Index, History]:
        table = self.layout.read(history, outcomes=True, unit_covariates=unit_covariates)
        units = table.units
        if (known := self._known(units.ids) >= 0).any():
            raise DataError(
                f"history is for new units, but {listing(units.ids[known])} took part in the fit. "
                "Leave their rows out, or fit again with them."
            )
        likelihood = self.likelihood(table, self.posterior.scale)
        market = market_codes(self.units, units, self.posterior)
        return units.ids, History(likelihood, market, units.covariates.T.copy(), units.tilting)

    def _quantity(self, table: Any, kind: str) -> Callable[[Floats, Parameters], Floats]:
        """From a draw to each row's prediction."""
        return getattr(self.likelihood(table, self.posterior.scale), self.kinds[kind])

    def _predict(
        self,
        data: Data,
        kind: str,
        history: Data | None,
        unit_covariates: Data | None,
        level: float,
    ) -> pd.DataFrame:
        if kind not in list(self.kinds):
            raise ValueError(f"kind must be one of {list(self.kinds)}, not {kind!r}.")
        table = self.layout.read(data, outcomes=False, unit_covariates=unit_covariates)
        if history is None:
            # New units that follow one another, and that nothing tells apart, count as one.
            opens = np.diff(self.unit_source(table.units).kinds, prepend=-1) != 0
            codes = {self.unit_codes: (np.cumsum(opens) - 1)[getattr(table, self.unit_codes)]}
            table = replace(table, units=table.units.take(np.flatnonzero(opens)), **codes)
        quantity, bounded = self._quantity(table, kind), kind in self.exponential_kinds
        source = self.unit_source(table.units, history, unit_covariates)
        source = replace(source, brief=len(table.index) > self.many_rows)
        draws = source.bounded() if bounded else iter(source)
        cores = min(loky.cpu_count(), _MOST_CORES) if source.brief else 1
        with using_cores(cores):
            batches = iter(lambda: list(islice(draws, cores)), [])
            values = (side_by_side(lambda draw: quantity(*draw), batch) for batch in batches)
            frame = mean_and_bounds(chain.from_iterable(values), len(source), level)
        frame["basis"] = source.basis()[self._row_units(table)]
        frame = frame.set_axis(table.source_row)[table.source_row >= 0]
        # Rows that the table leaves out are unavailable alternatives.
        absent = {"mean": 0.0, "lower": 0.0, "upper": 0.0, "basis": "unavailable"}
        return frame.reindex(range(len(table.index))).fillna(absent).set_axis(table.index)
