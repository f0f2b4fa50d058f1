"""A fitted funnel: forecasts for leads, and the manager's questions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.errors import DataError, warn_user
from pybnp.core.labels import Labels
from pybnp.families.funnel import activities, report
from pybnp.families.funnel.curves import Curves
from pybnp.families.funnel.forecast import Draw, Forecast, check_horizon, spaced_draws
from pybnp.families.funnel.landmarks import LandmarkModel
from pybnp.families.funnel.likelihoods.fixed import funnel_of
from pybnp.families.funnel.likelihoods.funnel import Funnel, coefficient_labels
from pybnp.families.funnel.observed import Moves
from pybnp.families.funnel.outlook import Kind, Outlook
from pybnp.families.funnel.study_file import Exports
from pybnp.families.funnel.tables.lead_rows import in_stages
from pybnp.families.funnel.tables.leads import LeadLayout, LeadTable
from pybnp.families.funnel.tables.spells import later_events_notes, own_date
from pybnp.families.funnel.tables.stand_ins import amounts_or_median
from pybnp.fit.family import Family
from pybnp.fit.observed import group_means
from pybnp.fit.predictive import PredictiveFit
from pybnp.inference.sampling import Posterior
from pybnp.io.cells import Cells
from pybnp.io.dates import Moment
from pybnp.io.read import Data
from pybnp.population.scale import Scale
from pybnp.reports.blocks import Options, Section, Words
from pybnp.reports.vocabulary import Vocabulary
from pybnp.results.intervals import describe, ordered_index
from pybnp.results.segments.probes import Probes, joined, of_means, of_probits, rows_like
from pybnp.tables.term_words import term_words

_AVERAGE_DRAWS = 400


@dataclass(kw_only=True, eq=False, repr=False)
class FunnelFit(PredictiveFit):
    """A fitted sales funnel.

    Methods whose `data` is optional use the fitted table, which a loaded fit no longer has. A table
    is read as it stood on the date that `as_of` or `at` gives, or else on the date that
    `prepare_funnel` left on it, or else on the fit's.
    """

    title = "Sales funnel"
    family = Family(
        Moves,
        ids=("unit", "lead", "stage"),
        others=("entered", "exited", "status"),
        task="lead",
        lasting_tasks=True,
        tables=("stage_coefficients", "call_list"),
        unsaved={"call_list": "leads"},
        preparation=Exports(),
        no_targets="A funnel has no targets, since leads and sellers choose their own activities "
        "and the fit cannot say what one causes. call_list() ranks the open leads, and returns() "
        "gives the return that goes with each activity.",
    )
    words = Words.raising("the chance of moving on, or the time that it takes", unit="account")
    report_options = ("profiles", "leads", "value")
    _pinned = False

    layout: LeadLayout
    landmarks: LandmarkModel | None = None
    days_later: float = 0.0
    """How far `at` has moved the date on from the fit's own."""

    @classmethod
    def likelihood(cls, table: LeadTable, scale: Scale | None = None) -> Funnel:
        return funnel_of(table, scale)

    @classmethod
    def probes_of(cls, table: LeadTable, terms: Sequence[str], posterior: Posterior) -> Probes:
        """In each stage: whether a lead moves and, as often as leads do, how long that takes."""
        counts = 1.0 * np.bincount(table.row_unit, minlength=len(table.units.ids))
        sigmas, parts = np.median(posterior.trace["shared"], axis=(0, 1)), []
        for at, form in enumerate(table.layout.stage_forms):
            own, columns = table.row_stage == at, table.layout.coding.part(form.terms).term_columns
            rows = rows_like(np.take(table.design[own], form.terms, axis=1))
            times = np.sqrt(table.moved[own].mean()) * rows / sigmas[at]
            parts += [of_probits(rows, columns, counts), of_means(times, columns, counts)]
        return joined(parts, own_terms=True)

    def at(self, as_of: Moment | None) -> Self:
        """The same posterior, reading tables as they stood on another date."""
        if as_of is None:
            return self
        later, days = copy(self), self.layout.days_until(as_of)
        later.layout = replace(self.layout, as_of=self.layout.clock(as_of).label)
        later._pinned, later.days_later = True, self.days_later + days
        later.study = None if days else self.study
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

        Given the lead's wait and activity up to `as_of`, `kind` asks for its chance that it "moves"
        within `horizon` more days (30 by default, `inf` for ever), its chance of reaching the
        "end", or the median further "days" if it moves. A lost lead's chances are 0. A row that has
        moved has 1 for its own stage. Neither has days. A row with no entry, or a later one, has
        age 0.
        """
        fit, given = self._opened(data, as_of)
        table = fit.layout.read(given, outcomes=False, unit_covariates=unit_covariates)
        cells = Cells.of(given).take(table.source_row)
        frame = fit._outlook(table, cells, history, unit_covariates).by_lead(kind, horizon, level)
        frame = frame.iloc[np.argsort(table.source_row)].set_axis(table.index)
        return _noted(frame, fit.layout.as_of, table.notes)

    def log_scores(
        self, data: Data, *, history: Data | None = None, unit_covariates: Data | None = None
    ) -> pd.Series:
        """The log predictive density of each row's outcome, as seen from its entry."""
        fit, frame = self._opened(data, None)
        return PredictiveFit.log_scores(
            fit, frame, history=history, unit_covariates=unit_covariates
        )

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
        notes: list[str] = []
        if data is not None:
            layout = self.layout
            data, notes = in_stages(layout.open(data, value), layout.columns.stage, layout.stages)
        fit, table, cells = self._leads(data, unit_covariates, value, as_of)
        is_open, notes = table.is_open, [*notes, *table.notes]
        if data is not None and not (fit._pinned or fit.days_later):
            notes += later_events_notes(cells, fit.layout.columns, fit.layout.clock())
        table = table.take(is_open)
        outlook = fit._outlook(table, cells.take(is_open), history, unit_covariates)
        frame = outlook.by_lead(by, horizon, level)
        if value is not None:
            worth, filled = amounts_or_median(cells, value, is_open)
            cells.take(is_open).refuse(worth < 0, value, "the value, {cell}, is negative")
            frame[["mean", "lower", "upper"]] *= worth[:, None]
            notes += filled
        frame = frame.drop(columns="status").set_axis(table.leads)
        frame.insert(0, "unit", table.units.ids[table.row_unit])
        frame.insert(1, "stage", table.stages[table.row_stage])
        frame = frame.sort_values("mean", ascending=False, kind="stable")
        in_unit = frame.groupby("unit", dropna=False).cumcount().to_numpy()
        frame = frame.assign(rank=np.arange(len(frame)) + 1, rank_in_unit=in_unit + 1)
        return _noted(frame, fit.layout.as_of, notes)

    def expected_wins(
        self,
        data: Data | None = None,
        *,
        value: str | None = None,
        as_of: Moment | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By stage and for "all stages": how many leads are `open`, and the `mean` number of wins.

        `lower` and `upper` bound the number itself, and not only its mean. With `value`, all three
        are of that column's total over the leads that will be won.
        """
        fit, table, cells = self._leads(data, unit_covariates, value, as_of)
        if not (is_open := table.is_open).any():
            raise DataError(f"No lead is open on {fit.layout.as_of}.")
        worth, notes = np.ones(is_open.sum()), list[str]()
        if value is not None:
            worth, notes = amounts_or_median(cells, value, is_open)
        outlook = fit._outlook(table.take(is_open), cells.take(is_open), None, unit_covariates)
        frame = outlook.wins(worth, _AVERAGE_DRAWS, level)
        return _noted(frame, fit.layout.as_of, [*table.notes, *notes])

    def stages(
        self, data: Data | None = None, *, unit_covariates: Data | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """By stage: the `share` of leads that ever move, and a typical mover's `median_days`."""
        _, table, _ = self._leads(data, unit_covariates)
        forecast, figures = Forecast(table, self.posterior.scale), []
        for curves in map(forecast.curves, self._draws(table)):
            chance = curves.chance(0, np.inf)
            share = group_means(chance, table.row_stage)
            days = curves.days_at(0.0)
            time = days if curves.hurdle else np.log(days + 1e-300)
            time = group_means(chance * time, table.row_stage) / share
            figures.append(np.column_stack([share, time if curves.hurdle else np.exp(time)]))
        names = pd.Index(["share", "median_days"], name="quantity")
        index = pd.MultiIndex.from_product([activities.stages_present(table), names])
        return describe(np.array(figures), index, level)

    def stage_coefficients(self, *, by_segment: bool = False, level: float = 0.95) -> pd.DataFrame:
        """`coefficients()` or `segment_coefficients()`, indexed by stage, part and term.

        "moves" is on the probit of ever moving, and "time" on log days (the hurdle's on days).
        """
        labels: list[tuple[Any, ...]] = [*coefficient_labels(self.layout)]
        if by_segment:
            labels = [(name, *label) for name in self.segmentation.names for label in labels]
        frame = self.segment_coefficients(level) if by_segment else self.coefficients(level)
        return frame.set_axis(
            ordered_index(labels, ["segment"] * by_segment + ["stage", "part", "term"])
        )

    def moving_on(
        self,
        data: Data | None = None,
        *,
        horizon: float = np.inf,
        steps: Mapping[str, float] | None = None,
        since_entry: bool = False,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By stage and activity: the rise in the chance of moving that goes with one more of it.

        It is averaged over the stage's leads, as they entered it, and is the chance of ever moving
        unless a `horizon` is given. A factor's levels are compared with its base. An amount rises
        by a round step near its SD, or by its entry in `steps`. With `since_entry`, it is the rise
        for the open leads, had they had one more of the activity since they entered the stage.
        """
        check_horizon(horizon)
        if not since_entry:
            return self._associations(
                data, unit_covariates, steps, level, lambda curves: curves.chance(0, horizon)
            )
        if steps is not None:
            raise ValueError("steps does not apply to since_entry, which adds one activity.")
        _, table, _ = self._leads(data, unit_covariates)
        table = table.take(table.is_open & (table.age > 0))
        if self.landmarks is None or not self.landmarks.fitted[table.row_stage].any():
            raise ValueError(
                "No lead is open in a stage where activity since the entry was fitted. That takes "
                "an activity log in prepare_funnel, and its activities in the formula."
            )
        scale, draws = self.posterior.scale, self._draws(table)
        rises = activities.since_entry_changes(table, scale, self.landmarks, horizon, draws)
        changes = [(name, "+1 since entry") for name in self.layout.activities]
        return activities.association_table(table, changes, rises, level)

    def moving_faster(
        self,
        data: Data | None = None,
        *,
        steps: Mapping[str, float] | None = None,
        unit_covariates: Data | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By stage and activity: the median days saved, if a lead moves, with one more of it."""
        return self._associations(data, unit_covariates, steps, level, lambda own: -own.days(0))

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
        _, table, cells = self._leads(data, unit_covariates, column)
        worth = amounts_or_median(cells, column, table.age >= 0)[0] if column else float(margin)
        changes = [activities.one_step(cells, self.layout, name) for name in dict(costs)]

        def revenue(own: Forecast, draw: Draw) -> Floats:
            curves = own.curves(draw)
            return worth * own.to_end(draw, curves, 0.0, curves.chance(0, np.inf))

        scale, cost = self.posterior.scale, np.array(list(amounts.values()), dtype=float)
        gains = activities.average_changes(table, scale, changes, revenue, self._draws(table))
        leading = {"cost": cost, "gain": gains.mean(axis=0)}
        return activities.association_table(table, changes, gains / cost - 1, level, leading)

    def has_table(self, name: str) -> bool:
        if name != "call_list":
            return super().has_table(name)
        return self.study is not None and bool(self.study.table.is_open.any())

    def new_data_columns(self) -> tuple[list[str], list[str | None]]:
        # A table has no column for an activity that never came.
        (needed, optional), logged = super().new_data_columns(), self.layout.activities
        return [name for name in needed if name not in logged], [*optional, *logged]

    def refit_arguments(self) -> dict[str, Any]:
        # The date may have come with the frame, and a file or a part of the frame does not say it.
        return super().refit_arguments() | {"as_of": self.layout.as_of}

    def _failures(self) -> list[str]:
        return [*super()._failures(), *(self.landmarks.failures if self.landmarks else ())]

    def _own_sections(self, options: Options) -> list[Section]:
        return report.sections(self, options)

    def _whom(self, say: Vocabulary) -> str:
        leads = report.lead_noun(self, say).many
        if self.column("unit") is None:
            return f"the {leads} up to {report.day(self)}"
        return f"the {leads} of {super()._whom(say)}"

    def term_words(self, labels: Labels) -> dict[str, str]:
        words, parts = term_words(self.layout.coding, labels), {"moves": "moving", "time": "time"}
        labelled = zip(self.all_terms, coefficient_labels(self.layout), strict=True)
        return {
            name: f"{labels(stage)}, {parts[part]}: {words[term]}"
            for name, (stage, part, term) in labelled
        }

    def _associations(
        self,
        data: Data | None,
        unit_covariates: Data | None,
        steps: Mapping[str, float] | None,
        level: float,
        measure: Callable[[Curves], Floats],
    ) -> pd.DataFrame:
        _, table, cells = self._leads(data, unit_covariates)
        changes = activities.all_changes(cells, self.layout, dict(steps or {}))
        scale, draws = self.posterior.scale, self._draws(table)
        rises = activities.average_changes(
            table, scale, changes, lambda own, draw: measure(own.curves(draw)), draws
        )
        return activities.association_table(table, changes, rises, level)

    def _opened(
        self, data: Data, as_of: Moment | None, extra: str | None = None
    ) -> tuple[Self, pd.DataFrame]:
        """The fit at the date that applies to a table, and the table as a frame."""
        frame, layout = self.layout.open(data, extra), self.layout
        if as_of is None and not (self._pinned or self.days_later):
            as_of = own_date(frame, layout.columns.entered, layout.dayfirst)
        return self.at(as_of), frame

    def _leads(
        self,
        data: Data | None,
        unit_covariates: Data | None,
        extra: str | None = None,
        as_of: Moment | None = None,
    ) -> tuple[Self, LeadTable, Cells]:
        """The fit at the rows' date, the prepared rows, and the same rows as they were given."""
        if data is None:
            fit = self.at(as_of)
            if fit.study is None:
                raise ValueError(
                    "Pass the leads as data. A fit has its own only until it is saved, and only "
                    "for its own as_of."
                )
            if unit_covariates is not None:
                raise ValueError("unit_covariates describes the units of data, so pass that too.")
            frame = self.layout.open(fit.study.arguments["data"], extra)
            table = replace(fit.study.table, notes=())
        else:
            fit, frame = self._opened(data, as_of, extra)
            table = fit.layout.read(frame, outcomes=True, unit_covariates=unit_covariates)
        return fit, table, Cells.of(frame, lead=self.layout.columns.lead).take(table.source_row)

    def _draws(self, table: LeadTable) -> Iterator[Draw]:
        return spaced_draws(self.unit_source(table.units), _AVERAGE_DRAWS)

    def _outlook(
        self, table: LeadTable, cells: Cells, history: Data | None, unit_covariates: Data | None
    ) -> Outlook:
        source = self.unit_source(table.units, history, unit_covariates)
        source = replace(source, brief=len(cells) > self.many_rows)
        return Outlook(table, cells, source, self.landmarks, self.days_later)


def _noted(frame: pd.DataFrame, as_of: str | float, notes: Sequence[str]) -> pd.DataFrame:
    """The answers, with their date and with what stood in for cells that could not be used."""
    frame.attrs = {"as_of": as_of, "notes": list(dict.fromkeys(notes))}
    for note in frame.attrs["notes"]:
        warn_user(note)
    return frame
