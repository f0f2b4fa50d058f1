"""A beta-binomial's plots, and its section of a report."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from pybnp.core.wording import percent
from pybnp.plots import Figure
from pybnp.plots.figures import PALE, RED, band, finished, panels
from pybnp.plots.shrinkage import draw_shrinkage
from pybnp.reports.blocks import MOST_ROWS, Cell, Section, Text, estimates, picture, table, within
from pybnp.reports.vocabulary import Vocabulary, capital

if TYPE_CHECKING:
    from pybnp.families.rates.fit import RatesFit


def plot_density(fit: "RatesFit", *, truth: Any = None, level: float = 0.95) -> Figure:
    """The density of the units' rates with its band, over a histogram of their raw rates.

    `truth` is a simulation's truth, or a function from an array of rates to their density.
    """
    tried = fit.units.trials > 0
    raw, span = fit.units.successes[tried] / fit.units.trials[tried], fit.density().index
    low, high = min(raw.min(), span[0]), max(raw.max(), span[-1])
    # The ends are left out, since a beta density may be infinite at 0 and 1.
    grid = np.linspace(low, high, 242)[1:-1]
    figure, (axes,) = panels([""])
    band(axes, fit.density(grid, level=level), level)
    bins = int(np.clip(np.sqrt(len(raw)), 8, 30))
    axes.hist(raw, bins, range=(low, high), density=True, color=PALE, label="Raw rates", zorder=0)
    if truth is not None:
        true = truth(grid) if callable(truth) else stats.beta.pdf(grid, truth.alpha, truth.beta)
        axes.plot(grid, true, color=RED, ls="--", lw=1.4, label="Truth", zorder=4)
    axes.margins(x=0)
    return finished(figure, x="Rate", y="Density")


def plot_shrinkage(fit: "RatesFit") -> Figure:
    """Each unit's raw rate against its shrunken one. Units without trials have no raw rate."""
    tried = fit.units.trials > 0
    raw = fit.units.successes[tried] / fit.units.trials[tried]
    shrunken = fit.unit_coefficients().to_numpy()[tried, 0]
    figure, (axes,) = panels([""])
    draw_shrinkage(axes, raw, shrunken, fit.coefficients()["mean"].iloc[0])
    return finished(figure, x="Raw rate", y="Shrunken rate")


def section(fit: "RatesFit", name_units: bool, say: Vocabulary) -> Section:
    """The population's rate and each unit's."""
    mean = fit.coefficients()
    write = partial(percent, decimals=int(np.clip(-np.floor(np.log10(mean["mean"].iloc[0])), 1, 6)))
    overall = {"Mean": estimates(mean, write), "Spread": estimates(fit.spread(), write)}
    rates, note = _ranked(fit, name_units)
    columns: dict[str, list[Cell] | list[str]] = {
        "Successes": [f"{count:,}" for count in rates["successes"]],
        "Trials": [f"{count:,}" for count in rates["trials"]],
        "Raw rate": [write(rate) for rate in rates["raw"]],
        "Shrunken rate": estimates(rates, write),
        "Weight on the population": [percent(weight) for weight in rates["shrinkage"]],
    }
    text = say.sentence(
        "A rate from few trials is partly luck. Each unit's shrunken rate is pulled towards the "
        "population's, and the fewer its trials, the further. It is the better guide to the future."
    )
    shrunken = fit.plot_shrinkage()
    shrunken.legends[0].get_texts()[0].set(text=capital(say.unit.many), parse_math=False)
    shared, raw = fit.parameters(), fit.rates()["raw"]
    return Section(
        "Rates",
        [
            Text(text),
            table(
                "The whole population",
                mean.index,
                overall,
                f"Spread is the SD between {say.unit.many}.",
            ),
            picture(shrunken, say.sentence("Each dot is a unit.")),
            table(f"Each {say.unit.one}, highest first", rates.index, columns, say.sentence(note)),
            picture(fit.plot_density(), "Luck makes raw rates vary more than true ones."),
            table(
                "Rates are Beta(alpha, beta)",
                shared.index,
                {"Estimate": estimates(shared)},
                folded=True,
            ),
        ],
        [
            f"The average {say.unit.one}'s rate is {within(mean.iloc[0], write)}.",
            f"With luck taken out, the rates run from {write(rates['mean'].min())} to "
            f"{write(rates['mean'].max())}. The raw ones run from {write(raw.min())} to "
            f"{write(raw.max())}.",
        ],
    )


def _ranked(fit: "RatesFit", name_units: bool) -> tuple[pd.DataFrame, str]:
    """The units by falling rate. Of very many, both ends matter, and the middle is left out."""
    rates, half = fit.rates().sort_values("mean", ascending=False, kind="stable"), MOST_ROWS // 2
    if not name_units:
        rates.index = pd.RangeIndex(1, len(rates) + 1, name="rank")
    if len(rates) <= MOST_ROWS:
        return rates, ""
    note = f"These are the {half} highest and the {half} lowest of {len(rates):,} units."
    return pd.concat([rates.head(half), rates.tail(half)]), note
