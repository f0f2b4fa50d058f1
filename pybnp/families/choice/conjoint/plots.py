"""Plots of shares, price curves and importances."""

from typing import Any

import numpy as np
import pandas as pd

from pybnp.families.choice.conjoint.attributes import Attributes
from pybnp.families.choice.conjoint.partworths import importances
from pybnp.families.choice.conjoint.respondents import By, per_respondent
from pybnp.fit.base import Fit
from pybnp.io.ids import key
from pybnp.plots import Axes, Figure
from pybnp.plots.figures import BLUE, GREY, INK, colour, finished, legend_label, panels, short

_MOST_PANELS = 24
_SHARES = {"preference": "Share of preference", "first_choice": "Share of first choices"}


def plot_importances(
    fit: Fit, *, by: By = None, attributes: Attributes | None = None, level: float = 0.95
) -> Figure:
    """Bars of `importances`, which takes the same arguments, with the most important on top."""
    if per_respondent(by):
        raise ValueError("There is no plot by respondent. Use importances(by='respondent').")
    table = importances(fit, by=by, attributes=attributes, level=level)
    order = table["mean"].groupby(level=-1, sort=False).mean().sort_values(ascending=False).index
    return bars(table, "mean", order, "Importance: share of the range of utility")


def plot_shares(shares: pd.DataFrame, rule: str = "preference") -> Figure:
    """Bars of a table from `Simulator.shares`."""
    return bars(shares, "share", shares.index.unique(-1), _SHARES[rule])


def plot_price_curve(curve: pd.DataFrame, product: Any, rule: str = "preference") -> Figure:
    """Lines of a table from `Simulator.price_curve`, with that of the repriced product in bold."""
    figure, parts = _panels(curve, 2, 2.6, sharey=True)
    for axes, part in parts:
        for number, name in enumerate(part.index.unique(0), 1):
            own, bold = part[part.index.isin([name], level=0)], key(name) == key(product)
            prices, paint = own.index.get_level_values(1), colour(number)
            label = legend_label(name)
            axes.plot(prices, own["share"], color=paint, lw=2.4 if bold else 1.1, label=label)
            axes.fill_between(prices, own["lower"], own["upper"], color=paint, alpha=0.18, lw=0)
        axes.yaxis.set_major_formatter(_percent)
    parts[0][0].set_ylim(bottom=0)
    return finished(figure, x=f"{curve.index.names[-1]} of {short(product)}", y=_SHARES[rule])


def bars(table: pd.DataFrame, column: str, order: pd.Index, label: str) -> Figure:
    """A column of shares, from the top in this order, with a panel for each group."""
    height = 0.3 * len(order) + 0.8
    figure, parts = _panels(table, 1, height, sharex=True, sharey=True)
    if len(parts) == 1:
        figure.set_figheight(height + 0.4)
    rows, reach = np.arange(len(order)), table["upper"].max()
    for axes, part in parts:
        part = part.reindex(order)
        axes.barh(rows, part[column], 0.62, color=[GREY if at == "None" else BLUE for at in order])
        axes.hlines(rows, part["lower"], part["upper"], color=INK, lw=1.2)
        for row, (value, end) in enumerate(part[[column, "upper"]].to_numpy()):
            if np.isfinite(value):
                place = max(value, end) + 0.02 * reach
                axes.text(place, row, f"{value:.1%}", va="center", fontsize=8, color=INK)
        axes.set_yticks(rows, [short(name) for name in order])
        axes.set(xlim=(0, 1.2 * reach), ylim=(len(order) - 0.5, -0.5))
        axes.xaxis.set_major_formatter(_percent)
    return finished(figure, x=label)


def _panels(
    table: pd.DataFrame, depth: int, height: float, **sharing: bool
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each group, where the index has one more level than the `depth` of its own."""
    parts = {"": table}
    if table.index.nlevels > depth:
        groups = table.groupby(level=0, sort=False)
        parts = {f"{table.index.names[0]} {name}": part.droplevel(0) for name, part in groups}
    if len(parts) > _MOST_PANELS:
        raise ValueError(
            f"{len(parts)} groups are too many to plot; the limit is {_MOST_PANELS}. Pass coarser "
            "labels as by=, or read the table."
        )
    figure, grid = panels(list(parts), height=height, **sharing)
    return figure, list(zip(grid, parts.values(), strict=True))


def _percent(value: float, _: Any) -> str:
    return f"{100 * value:g}%"
