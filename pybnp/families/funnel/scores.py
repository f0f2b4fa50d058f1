"""Out-of-time predictions beside what happened, as scores, tables and plots."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from pybnp.core.arguments import check_whole
from pybnp.core.arrays import Floats
from pybnp.families.funnel.fit import FunnelFit
from pybnp.families.funnel.outlook import ALL_STAGES
from pybnp.plots.figures import PALE, colour, finished, panels
from pybnp.results.fitted import as_text
from pybnp.results.intervals import ordered_index

Leads = Literal["all", "new", "waiting"]
# Keeps the log score of a confident miss finite.
_SMALLEST = 1e-12


@dataclass(frozen=True, repr=False)
class Validation:
    """Models that were fitted up to a split, and the leads that came after it.

    `outcomes` has a row per lead and stage that was open at the split or entered later: its `age`
    when predicted, whether it `moved` within the horizon, its censoring `weight`, and the further
    `days` to any move. `predictions` holds each model's for the same rows, and `fits` the funnels.
    Tables cover "all" these `leads`, the "new" ones, or those already "waiting" at the split.
    """

    outcomes: pd.DataFrame
    predictions: dict[str, pd.DataFrame]
    fits: dict[str, FunnelFit]
    horizon: float

    def scores(self, leads: Leads = "all") -> pd.DataFrame:
        """By stage and model: each score, its `_change` from the row above, and that one's `_se`.

        `brier` and `log_score` are at the horizon. `log_likelihood` is per row, for its whole
        follow-up, and `rmse_days` is over the leads that moved. Errors allow for shared firms.
        """
        tables = {}
        for stage, by_model in self._by_stage(leads):
            rows, earlier = {}, None
            for model, frame in by_model.items():
                rows[model] = {"leads": len(frame), **_scores(frame, earlier)}
                earlier = frame
            tables[stage] = pd.DataFrame.from_dict(rows, orient="index")
        return pd.concat(tables, names=["stage", "model"])

    def calibration(self, bins: int = 10, leads: Leads = "all") -> pd.DataFrame:
        """By stage, model and bin of like chances: `leads`, `predicted`, `actual` and its `se`."""

        def figures(own: pd.DataFrame) -> tuple[float, ...]:
            return _mean(own, own["chance"])[0], *_mean(own, own["moved"])

        return self._by_bin(figures, "chance", bins, leads)

    def times(self, bins: int = 10, leads: Leads = "all") -> pd.DataFrame:
        """As `calibration`, for the mean days to move of the leads that moved."""

        def figures(own: pd.DataFrame) -> tuple[float, ...]:
            return own["predicted_days"].mean(), *_mean(own, own["days"], weighted=False)

        return self._by_bin(figures, "predicted_days", bins, leads)

    def lift(self, bins: int = 10, leads: Leads = "all") -> pd.DataFrame:
        """For the best share of leads `called`: the share of moves `captured`, and their ratio."""

        def table(frame: pd.DataFrame) -> pd.DataFrame:
            called = np.arange(1, bins + 1) / bins
            captured = _captured(frame, called)
            return pd.DataFrame({"called": called, "captured": captured, "lift": captured / called})

        return self._binned_tables(table, "chance", bins, leads)

    def plot_calibration(self, bins: int = 10, leads: Leads = "all") -> Any:
        """The actual share that moved within the horizon against the predicted, by stage."""
        what = f"share moving within {self.horizon:g} days"
        return self._plot_actual(self.calibration(bins, leads), what)

    def plot_times(self, bins: int = 10, leads: Leads = "all") -> Any:
        """Actual mean days to move against the predicted, by stage."""
        return self._plot_actual(self.times(bins, leads), "mean days to move")

    def plot_lift(self, leads: Leads = "all") -> Any:
        """The share of moves captured against the share of leads called, by stage."""
        figure, curves = _panels_by_stage(self.lift(50, leads), self.predictions)
        for axes, own, style in curves:
            axes.plot(np.append(0, own["called"]), np.append(0, own["captured"]), **style)
        return finished(figure, x="Share of leads called, best first", y="Share of moves captured")

    def __repr__(self) -> str:
        split = next(iter(self.fits.values())).layout.as_of
        heading = f"Fitted up to {split}; moves within {self.horizon:g} days"
        for model, fit in self.fits.items():
            if not fit.diagnostics.converged:
                heading += f"\nNOT CONVERGED: {model}"
        shown = self.scores().drop(columns=["brier_change", "brier_se"])
        notes = dict.fromkeys(note for fit in self.fits.values() for note in fit.data_notes)
        return as_text(heading, {"Out-of-time scores": shown}, tuple(notes))

    def _by_stage(self, leads: Leads) -> Iterator[tuple[Any, dict[str, pd.DataFrame]]]:
        """For each stage and then for all, each model's predictions beside the outcomes."""
        waiting = self.outcomes["age"].to_numpy() > 0
        choices = {"all": waiting | True, "new": ~waiting, "waiting": waiting}
        if leads not in choices:
            raise ValueError(f"leads must be one of {list(choices)}, not {leads!r}.")
        if not (wanted := choices[leads]).any():
            raise ValueError(f"No {leads} leads follow the split.")
        stages, base = self.outcomes["stage"], self.outcomes.reset_index(drop=True)
        # A table without firms has one unit, and then its leads are what is independent.
        base["cluster"] = pd.factorize(base["unit" if base["unit"].nunique() > 1 else "lead"])[0]
        joined = {
            model: base.join(own.reset_index(drop=True).rename(columns={"days": "predicted_days"}))
            for model, own in self.predictions.items()
        }
        masks = {stage: (stages == stage).to_numpy() & wanted for stage in stages.cat.categories}
        for stage, rows in (masks | {ALL_STAGES: wanted} if len(masks) > 1 else masks).items():
            if rows.any():
                yield stage, {model: frame[rows] for model, frame in joined.items()}

    def _plot_actual(self, table: pd.DataFrame, what: str) -> Any:
        """Each bin's actual value, two standard errors either way, against its predicted one."""
        figure, curves = _panels_by_stage(table, self.predictions)
        for axes, own, style in curves:
            errors = 2 * own["se"]
            axes.errorbar(own["predicted"], own["actual"], errors, marker="o", ms=3.5, **style)
        return finished(figure, x=f"Predicted {what}", y=f"Actual {what}")

    def _by_bin(
        self, figures: Callable[..., tuple[float, ...]], column: str, bins: int, leads: Leads
    ) -> pd.DataFrame:
        """Bins are of about equal size, from the lowest predictions up. Ties stay together."""

        def table(frame: pd.DataFrame) -> pd.DataFrame:
            number = (frame[column].rank(method="min") - 1) * bins // len(frame)
            rows = [(len(own), *figures(own)) for _, own in frame.groupby(number)]
            return pd.DataFrame(rows, columns=["leads", "predicted", "actual", "se"])

        return self._binned_tables(table, column, bins, leads)

    def _binned_tables(
        self, table: Callable[[pd.DataFrame], pd.DataFrame], column: str, bins: int, leads: Leads
    ) -> pd.DataFrame:
        check_whole(bins, "bins", 1)
        tables = {}
        for stage, by_model in self._by_stage(leads):
            for model, frame in by_model.items():
                usable = frame[column].notna() & ((frame["weight"] > 0) | (column != "chance"))
                if usable.any():
                    tables[stage, model] = table(frame[usable]).rename(index=lambda at: at + 1)
        if not tables:
            raise ValueError("None of these leads has an outcome to compare with.")
        whole = pd.concat(tables)
        return whole.set_axis(ordered_index(whole.index, ["stage", "model", "bin"]))


def _losses(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Each row's part in each score."""
    miss = (frame["moved"] - frame["chance"]).abs()
    return {
        "brier": miss**2,
        "log_score": (1 - miss).clip(lower=_SMALLEST).transform(np.log),
        "log_likelihood": frame["log_likelihood"],
        "rmse_days": (frame["days"] - frame["predicted_days"]) ** 2,
    }


def _scores(frame: pd.DataFrame, earlier: pd.DataFrame | None) -> dict[str, float]:
    figures: dict[str, float] = {}
    before = None if earlier is None else _losses(earlier)
    for name, values in _losses(frame).items():
        weighted = name in ("brier", "log_score")
        score, change, error = _mean(frame, values, weighted)[0], np.nan, np.nan
        if before is not None:
            change, error = _mean(frame, values - before[name], weighted)
        if name == "rmse_days":
            # A difference of roots is the difference of their squares over their sum.
            roots = np.sqrt(score) + np.sqrt(max(score - change, 0))
            score, change, error = np.sqrt(score), change / roots, error / roots
        figures |= {name: score, f"{name}_change": change, f"{name}_se": error}
    return figures | {"top_tenth_lift": 10 * float(_captured(frame, np.array([0.1]))[0])}


def _mean(frame: pd.DataFrame, values: pd.Series, weighted: bool = True) -> tuple[float, float]:
    """The mean of the values that exist, and its standard error with rows clustered."""
    weights = (frame["weight"] if weighted else 1.0) * values.notna().to_numpy()
    weights, numbers = np.asarray(weights), values.to_numpy(float, na_value=0.0)
    if not weights.any():
        return np.nan, np.nan
    mean, clusters = np.average(numbers, weights=weights), frame["cluster"].to_numpy()
    influence = np.bincount(clusters, weights * (numbers - mean)) / weights.sum()
    count = len(np.unique(clusters[weights > 0]))
    variance = influence @ influence * count / (count - 1) if count > 1 else np.nan
    return float(mean), float(np.sqrt(variance))


def _captured(frame: pd.DataFrame, called: Floats) -> Floats:
    """The share of moves among the best-ranked shares of leads. Ties are called at random."""
    weights = pd.DataFrame({"leads": frame["weight"], "moves": frame["weight"] * frame["moved"]})
    totals = weights.groupby(-frame["chance"]).sum().cumsum().to_numpy()
    if not totals[:, 1].any():
        return np.full(len(called), np.nan)
    shares = np.vstack([[0, 0], totals / totals[-1]])
    return np.interp(called, *shares.T)


def _panels_by_stage(
    table: pd.DataFrame, models: Iterable[str]
) -> tuple[Any, Iterator[tuple[Any, pd.DataFrame, dict[str, Any]]]]:
    """A figure with the diagonal in each panel, and each curve's panel, rows and style."""
    stages = list(table.index.unique("stage"))
    figure, grid = panels(stages, height=2.9)
    for axes in grid:
        axes.axline((0, 0), slope=1, color=PALE, lw=1, zorder=0)
    styles = {
        model: {"color": colour(number), "label": model, "lw": 1.2}
        for number, model in enumerate(models, 1)
    }
    groups: Any = table.groupby(level=["stage", "model"], sort=False)
    return figure, ((grid[stages.index(at)], own, styles[model]) for (at, model), own in groups)
