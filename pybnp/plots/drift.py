"""The paths of a population's means over time."""

from typing import Any

import numpy as np

from pybnp.plots import Figure
from pybnp.plots.figures import GREY, Names, band, chosen, finished, panels
from pybnp.results.mixture import Mixture

_FORECAST_POINTS = 25


def plot_drift(
    fit: Mixture, terms: Names = None, *, until: Any = None, level: float = 0.95
) -> Figure:
    """Each term's population mean over time, with its band and its average over the period.

    `until` is a later time, up to which the paths are forecast.
    """
    table, names, column = fit.drift(level=level), chosen(terms, fit.terms), fit.layout.time
    times = table.loc[names[0]].index
    if until is not None:
        last, end = column.given(times[-1])[0], column.given(until)[0]
        if end <= last:
            raise ValueError(f"until must come after the last fitted time, {times[-1]}.")
        later = column.labels(np.linspace(last, end, _FORECAST_POINTS)[1:])
        table = fit.drift([*times, *later], level=level)
    figure, grid = panels(names, sharex=True)
    averages = fit.coefficients()["mean"]
    for axes, name in zip(grid, names, strict=True):
        band(axes, table.loc[[name]].droplevel("term"), level)
        axes.axhline(averages[name], color=GREY, lw=1, ls="--", label="Average")
        if until is not None:
            axes.axvline(times[-1], color=GREY, lw=1, ls=":", label="End of the data")
        if column.dated:
            from matplotlib import dates

            locator = dates.AutoDateLocator(minticks=3, maxticks=6)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    return finished(figure, x=column.name, y="Population mean")
