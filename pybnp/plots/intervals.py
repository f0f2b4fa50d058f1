"""Estimates as bars from zero with their intervals, under headings."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from pybnp.plots import Figure
from pybnp.plots.figures import BLUE, GREY, INK, RED, finished, new_figure, quiet, short

_ROW_INCHES = 0.235


def plot_intervals(
    groups: Mapping[str, pd.DataFrame], axis: str, write: Callable[[float], str]
) -> Figure:
    """A bar for each row's `mean`, between `lower` and `upper`. A heading of "" is left out."""
    count = sum(len(rows) + bool(heading) for heading, rows in groups.items())
    figure = new_figure(7.5, 0.8 + _ROW_INCHES * count)
    axes, top, labels, headings = figure.subplots(), 0, list[str](), []
    ends = pd.concat(groups.values())[["mean", "lower", "upper"]].to_numpy()
    left, right = min(np.nanmin(ends), 0), max(np.nanmax(ends), 0)
    span = (right - left) or 1.0
    for number, (heading, rows) in enumerate(groups.items()):
        first = top
        if heading:
            headings.append(top)
            labels.append(short(heading, 38))
            top += 1
        places, means = top + np.arange(len(rows)), rows["mean"].to_numpy()
        axes.barh(places, means, 0.66, color=[BLUE if mean >= 0 else RED for mean in means])
        axes.hlines(places, rows["lower"], rows["upper"], color=INK, lw=1)
        for place, mean in zip(places, means, strict=True):
            axes.text(right + 0.13 * span, place, write(mean), ha="right", va="center", size=8.5)
        labels += [short(name, 38) for name in rows.index]
        top += len(rows)
        if number % 2 == 0:
            axes.axhspan(first - 0.5, top - 0.5, color="#f3f5f7", lw=0, zorder=0)
    axes.axvline(0, color=GREY, lw=0.7)
    quiet(axes, keep=("bottom",))
    axes.grid(False)
    axes.set_yticks(range(count), labels)
    axes.tick_params(axis="y", length=0)
    for heading_row in headings:
        axes.get_yticklabels()[heading_row].set_fontweight("bold")
    axes.set(xlim=(left - 0.03 * span, right + 0.15 * span), ylim=(count - 0.5, -0.5))
    return finished(figure, x=axis)
