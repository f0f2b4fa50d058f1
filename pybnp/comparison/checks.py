"""Posterior predictive checks: does the model produce data that look like the data?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import check_whole
from pybnp.core.numerics import one_thread
from pybnp.fit.base import BaseFit
from pybnp.fit.observed import Observed
from pybnp.fit.sources import fitted_frame, fitted_to, read_frame
from pybnp.io.read import Data
from pybnp.plots import figures
from pybnp.results.intervals import bounds

_MOST_PANELS = 24


@dataclass(frozen=True, eq=False)
class PredictiveCheck:
    """Statistics of the data beside those of replicates."""

    table: pd.DataFrame
    """By statistic: `observed`; the replicates' `mean`, `lower` and `upper`; `tail_probability`,
    the share of them at or beyond the observed value on its side; and whether that is `outside`."""
    replicates: pd.DataFrame
    """A row per replicate, and a column per statistic."""
    converged: bool

    def plot(self, statistics: str | Sequence[str] | None = None) -> Any:
        """A histogram of each statistic's replicates, with a line at the observed value.

        Of more than 24 statistics it shows those with the smallest tail probabilities.
        """
        names = self.table.index.get_level_values("statistic")
        shown = self.table[names.isin(figures.chosen(statistics, names.unique(), "statistics"))]
        shown = shown[shown["tail_probability"].rank(method="first") <= _MOST_PANELS]
        titles = [tuple(filter(None, name)) for name in shown.index]
        figure, grid = figures.panels(titles, height=1.9)
        for axes, (name, row) in zip(grid, shown.iterrows(), strict=True):
            values = self.replicates[name].dropna()
            bins = min(values.nunique(), 24)
            axes.hist(values, bins, color=figures.BLUE, alpha=0.35, label="Replicated")
            colour, label = figures.INK, "Observed"
            if row["outside"]:
                colour, label = figures.RED, "Observed, outside the interval"
            axes.axvline(row["observed"], color=colour, lw=1.8, label=label)
            axes.set_yticks([])
            figures.quiet(axes, keep=("bottom",))
        return figures.finished(figure)

    def __repr__(self) -> str:
        heading = (
            f"{self.table['outside'].sum()} of {len(self.table)} statistics lie outside the "
            f"interval of {len(self.replicates):,} replicates."
        )
        caution = "" if self.converged else " The fit has NOT CONVERGED."
        return f"{heading}{caution}\n{self.table.to_string(float_format='{:.4g}'.format)}"


def predictive_check(
    fit: BaseFit,
    data: Data | None = None,
    *,
    new_units: bool = False,
    replicates: int = 500,
    level: float = 0.95,
    unit_covariates: Data | None = None,
    seed: int = 0,
) -> PredictiveCheck:
    """Replicate the outcomes under the posterior, and compare statistics that suit the model.

    Args:
        fit: Any fit.
        data: The rows to check: by default the fitted ones, which a loaded fit does not hold.
            They may also be rows that the fit has not seen.
        new_units: Draw every unit afresh from the population. That tests the heterogeneity, which
            units' own coefficients would hide.
        replicates: How many data sets to draw.
        level: Of the interval.
        unit_covariates: A table of covariates for new units in `data`.
        seed: The same seed gives the same check.
    """
    if not isinstance(fit, BaseFit):
        raise TypeError(f"predictive_check takes one fit, not a {type(fit).__name__}.")
    check_whole(replicates, "replicates", 20)
    frame = fitted_frame({"the fit": fit}, None) if data is None else read_frame(data, [fit])
    # Where units have no ids, only the fitted rows as a whole show that they are the same units.
    fitted = data is None or (fit.column("unit") is None and fitted_to(fit, frame))
    observed = Observed.read(fit, frame, fitted=fitted, unit_covariates=unit_covariates)
    others = observed.replicates(replicates, new_units, np.random.default_rng(seed))
    with one_thread(), np.errstate(divide="ignore", invalid="ignore"):
        actual = pd.Series(observed.statistics(observed.outcome), dtype=float).dropna()
        drawn = pd.DataFrame([pd.Series(observed.statistics(each)) for each in others])
    actual = actual.rename_axis(["statistic", "of"])
    drawn = drawn.reindex(columns=actual.index)
    lower, upper = bounds(drawn.to_numpy(), level)
    tails = np.minimum((drawn >= actual).sum(), (drawn <= actual).sum()) / drawn.count()
    table = pd.DataFrame({"observed": actual, "mean": drawn.mean(), "lower": lower, "upper": upper})
    table["tail_probability"], table["outside"] = tails, (actual < lower) | (actual > upper)
    return PredictiveCheck(table, drawn, bool(fit.diagnostics.converged))
