"""A fitted funnel: forecasts for leads, and the manager's questions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pybnp.arrays import Floats
from pybnp.funnel import activities
from pybnp.funnel.forecast import Draw, Forecast, check_horizon, resampled, spaced_draws
from pybnp.funnel.indexes import in_given_order
from pybnp.likelihoods.funnel import PARTS, Funnel
from pybnp.model.scale import Scale
from pybnp.numerics import one_thread
from pybnp.results.intervals import describe, mean_and_bounds
from pybnp.results.predictive import PredictiveFit
from pybnp.tables.cells import Cells
from pybnp.tables.dates import Moment
from pybnp.tables.leads import LeadLayout, LeadTable
from pybnp.tables.read import Data, as_frame

Kind = Literal["moves", "end", "days"]
_AVERAGE_DRAWS = 400


class FunnelFit(PredictiveFit):
    """A fitted sales funnel.

    Methods whose `data` is optional use the fitted table, which a loaded fit no longer has. Tables
    are read as they stood on the fit's date, unless `as_of` or `at` gives another.
    """

    title = "Sales funnel"
    layout: LeadLayout
    _days_later = 0.0

    @classmethod
    def likelihood(cls, table: LeadTable, scale: Scale | None = None) -> Funnel:
        return Funnel(table, scale)

    def at(self, as_of: Moment | None) -> Self:
        """The same posterior, reading tables as they stood on another date."""
        if as_of is None or (days := self.layout.days_until(as_of)) == 0:
            return self
        later = copy(self)
        later.layout = replace(self.layout, as_of=self.layout.clock(as_of).label)
        later.study, later._days_later = None, self._days_later + days
        return later

    def predict(
        self,
        data: Data,
        *,
        horizon: float | None = None,
        as_of: Moment | None = None,
        kind: Kind = "moves",
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """For each row, with its index: `mean`, `lower`, `upper`, `basis`, `status` and `age`.

        Given how long the lead has waited by `as_of`, `kind` asks for its chance that it "moves"
        within `horizon` more days (30 by default, `inf` for ever), its chance of reaching the
        "end", or the median further "days" if it moves. A lost lead's chances are 0. A row that has
        moved has 1 for its own stage. Neither has days. A row with no entry, or a later one, has
        age 0.
        """
        fit = self.at(as_of)
        table = fit.layout.read(data, outcomes=False, unit_covariates=unit_covariates)
        frame = fit._outlook(table, kind, horizon, history, unit_covariates, level)
        return frame.iloc[np.argsort(table.source_row)].set_axis(table.index)

    def call_list(
        self,
        data: Data | None = None,
        *,
        horizon: float | None = None,
        as_of: Moment | None = None,
        by: Literal["moves", "end"] = "moves",
        value: str | None = None,
        history: Data | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The open leads, best first, with their `rank` overall and their `rank_in_unit`.

        They are ranked `by` a chance as in `predict`, times the column `value` if one is named.
        """
        if by not in ("moves", "end"):
            raise ValueError(f"by must be 'moves' or 'end', not {by!r}.")
        fit = self.at(as_of)
        table, cells = fit._leads(data, unit_covariates, value)
        is_open = ~table.moved & ~table.lost
        table = table.take(is_open)
        frame = fit._outlook(table, by, horizon, history, unit_covariates, level)
        if value is not None:
            worth = cells.take(is_open).numbers(value)
            cells.take(is_open).refuse(worth < 0, value, "the value, {cell}, is negative")
            frame[["mean", "lower", "upper"]] *= worth[:, None]
        frame = frame.drop(columns="status").set_axis(table.leads)
        frame.insert(0, "unit", table.units.ids[table.row_unit])
        frame.insert(1, "stage", table.stages[table.row_stage])
        frame = frame.sort_values("mean", ascending=False, kind="stable")
        in_unit = frame.groupby("unit", dropna=False).cumcount().to_numpy()
        return frame.assign(rank=np.arange(len(frame)) + 1, rank_in_unit=in_unit + 1)

    def stages(
        self, data: Data | None = None, *, unit_covariates: Data | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """By stage: the `share` of leads that ever move, and a typical mover's `median_days`."""
        table, _ = self._leads(data, unit_covariates)
        forecast, figures = Forecast(table, self.posterior.scale), []
        for curves in map(forecast.curves, self._draws(table)):
            chance = curves.chance(0, np.inf)
            share = activities.stage_means(table, chance)
            time = activities.stage_means(table, chance * curves.location) / share
            figures.append(np.column_stack([share, time if curves.hurdle else np.exp(time)]))
        names = pd.Index(["share", "median_days"], name="quantity")
        index = pd.MultiIndex.from_product([activities.stages_present(table), names])
        return describe(np.array(figures), index, level)

    def stage_coefficients(self, *, by_segment: bool = False, level: float = 0.95) -> pd.DataFrame:
        """`coefficients()` or `segment_coefficients()`, indexed by stage, part and term.

        "moves" is on the probit of ever moving, and "time" on log days (the hurdle's on days).
        """
        layout = self.layout
        axes: dict[str, Any] = {"stage": layout.stages, "part": PARTS, "term": layout.coding.terms}
        if by_segment:
            axes = {"segment": self.segmentation.names, **axes}
        frame = self.segment_coefficients(level) if by_segment else self.coefficients(level)
        index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
        return in_given_order(frame.set_axis(index))

    def moving_on(
        self,
        data: Data | None = None,
        *,
        horizon: float = np.inf,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By stage and activity: the rise in the chance of moving that goes with one more of it.

        It is averaged over the stage's leads, as they entered it, and is the chance of ever moving
        unless a `horizon` is given. A factor's levels are compared with its base.
        """
        check_horizon(horizon)
        return self._associations(
            data, unit_covariates, level, lambda own, draw: own.curves(draw).chance(0, horizon)
        )

    def moving_faster(
        self, data: Data | None = None, *, unit_covariates: Data | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """By stage and activity: the median days saved, if a lead moves, with one more of it."""
        return self._associations(
            data, unit_covariates, level, lambda own, draw: -own.curves(draw).median_days(0)
        )

    def returns(
        self,
        data: Data | None = None,
        *,
        costs: Mapping[str, float],
        margin: float | str,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By stage and activity: the return, (gain - cost) / cost, that goes with one more of it.

        `costs` maps activities to the cost of one, and `margin` is what a lead that reaches the end
        is worth, as a number or a column. The `gain` is the margin times the rise in the chance of
        reaching the end, when the activity comes before this stage and counts in all later ones.
        """
        column = margin if isinstance(margin, str) else None
        amounts = {f"The cost of {name!r}": cost for name, cost in dict(costs).items()}
        if not amounts:
            raise ValueError("costs must give the cost of at least one activity.")
        for what, amount in (amounts if column else amounts | {"margin": margin}).items():
            if not (isinstance(amount, Real) and 0 < float(amount) < np.inf):
                raise ValueError(f"{what} must be a positive number, not {amount!r}.")
        table, cells = self._leads(data, unit_covariates, column)
        worth = cells.numbers(column) if column else float(margin)
        changes = [activities.one_more(cells, self.layout.coding, name) for name in dict(costs)]

        def revenue(own: Forecast, draw: Draw) -> Floats:
            return worth * own.curves(draw).chance(0, np.inf) * own.onward(draw)

        scale, cost = self.posterior.scale, np.array(list(amounts.values()), dtype=float)
        gains = activities.average_changes(table, scale, changes, revenue, self._draws(table))
        leading = {"cost": cost, "gain": gains.mean(axis=0)}
        return activities.association_table(table, changes, gains / cost - 1, level, leading)

    def _associations(
        self,
        data: Data | None,
        unit_covariates: Data | None,
        level: float,
        measure: activities.Measure,
    ) -> pd.DataFrame:
        table, cells = self._leads(data, unit_covariates)
        changes, scale = activities.all_changes(cells, self.layout.coding), self.posterior.scale
        draws = activities.average_changes(table, scale, changes, measure, self._draws(table))
        return activities.association_table(table, changes, draws, level)

    def _leads(
        self, data: Data | None, unit_covariates: Data | None, extra: str | None = None
    ) -> tuple[LeadTable, Cells]:
        """The prepared rows, and the same rows as they were given."""
        if data is None and self.study is None:
            raise ValueError(
                "Pass the leads as data. A fit has its own only until it is saved, and only for "
                "its own as_of."
            )
        if data is None and unit_covariates is not None:
            raise ValueError("unit_covariates describes the units of data, so pass that too.")
        names, given = self.layout.columns, self.study.arguments["data"] if data is None else data
        needed: Sequence[str | None] = [names.lead, *self.layout.coding.columns, extra]
        optional = [*vars(names).values(), *self.layout.units.columns]
        ids = [names.unit, names.lead, self.layout.units.market]
        frame = as_frame(given, needed, optional=optional, ids=ids)
        if data is None:
            table = self.study.table
        else:
            table = self.layout.read(frame, outcomes=True, unit_covariates=unit_covariates)
        return table, Cells.of(frame, lead=names.lead).take(table.source_row)

    def _draws(self, table: LeadTable) -> Iterator[Draw]:
        return spaced_draws(self.unit_source(table.units), _AVERAGE_DRAWS)

    def _outlook(
        self,
        table: LeadTable,
        kind: Kind,
        horizon: float | None,
        history: Data | None,
        unit_covariates: Data | None,
        level: float,
    ) -> pd.DataFrame:
        """`predict`, in the order of a prepared table."""
        if kind not in ("moves", "end", "days"):
            raise ValueError(f"kind must be 'moves', 'end' or 'days', not {kind!r}.")
        if horizon is not None and kind != "moves":
            raise ValueError(f"horizon applies only to 'moves', and {kind!r} looks ahead for ever.")
        horizon = 30 if horizon is None else horizon
        check_horizon(horizon)
        source = self.unit_source(table.units, history, unit_covariates)
        unsettled = ~table.lost if kind == "end" else ~table.lost & ~table.moved
        rows = table.take(unsettled)
        # The draws know a lead's wait up to the fit's date, or all of it through a history.
        known = np.clip(rows.age - self._days_later, 0, rows.age)
        known = known * (source.fitted[rows.row_unit] >= 0)
        known = np.where(rows.moved | (source.in_history[rows.row_unit] >= 0), rows.age, known)
        figures = np.full((len(unsettled), 3), np.nan if kind == "days" else 0.0)
        figures += table.moved[:, None]
        if unsettled.any():
            answer = _question(Forecast(rows, self.posterior.scale), kind, horizon, known)
            with one_thread():
                draws = resampled(map(answer, source), self.posterior.seed)
                figures[unsettled] = mean_and_bounds(draws, len(source), level)
        return pd.DataFrame(figures, columns=["mean", "lower", "upper"]).assign(
            basis=source.basis()[table.row_unit],
            status=np.select([table.moved, table.lost], ["moved", "lost"], "open"),
            age=np.where(table.moved | table.lost, np.nan, table.age),
        )


def _question(
    forecast: Forecast, kind: Kind, horizon: float, known: Floats
) -> Callable[[Draw], tuple[Floats, Floats]]:
    """Gives each row's answer under a draw, and the draw's log weight for that row.

    Waiting beyond the `known` age is news about the firm: it favours the draws that are slow.
    """
    age, moved = forecast.table.age, forecast.table.moved
    news = bool((known < age).any())

    def answer(draw: Draw) -> tuple[Floats, Floats]:
        curves, weights = forecast.curves(draw), np.zeros(len(age))
        if news:
            weights = curves.log_waiting(age) - curves.log_waiting(known)
        if kind == "moves":
            return curves.chance(age, horizon), weights
        if kind == "end":
            return np.where(moved, 1, curves.chance(age, np.inf)) * forecast.onward(draw), weights
        return curves.median_days(age), weights + np.log(curves.chance(age, np.inf) + 1e-300)

    return answer
