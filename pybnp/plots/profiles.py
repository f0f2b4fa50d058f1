"""Who the segments are, and how the markets mix them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pybnp.plots.density import is_density
from pybnp.plots.figures import (
    GREY,
    INK,
    PALE,
    Names,
    chosen,
    colour,
    finished,
    new_figure,
    quiet,
    short,
)
from pybnp.results.wording import counted, number, percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure, FigureBase

    from pybnp.results.fit import Fit

# Terms share one scale while the smallest would still have a visible bar.
_SHARED_SCALE_RATIO = 15
_LETTER_INCHES = 0.075
_NAMED_MARKETS = 80


def plot_segments(
    fit: "Fit", terms: Names = None, *, level: float = 0.95, figure: "FigureBase | None" = None
) -> "Figure":
    """Segment profiles: a column for each segment, and in it a bar and an interval for each term.

    Args:
        terms: One term or several. By default, all.
        level: The share of the posterior in an interval.
        figure: A matplotlib figure or subfigure to draw in.
    """
    names, shares = chosen(terms, fit.terms), fit.segments()["share"]
    table = fit.segment_coefficients(level)
    means, lower, upper = (
        table[column].unstack("segment").loc[names].to_numpy()
        for column in ("mean", "lower", "upper")
    )
    # Zero means "no effect" for a coefficient, but nothing special for a column of data.
    from_mean = is_density(fit) and len(shares) > 1
    origin = from_mean * fit.coefficients().loc[names, ["mean"]].to_numpy()
    ends = np.array([means, lower, upper]) - origin
    reach = np.abs(ends).max(axis=(0, 2))[:, None].clip(1e-300)
    same_scale = len(names) == 1 or (
        reach.max() <= _SHARED_SCALE_RATIO * reach.min() and not from_mean
    )
    sizes = np.full_like(reach, reach.max()) if same_scale else reach
    ends /= sizes
    texts = [[number(x, size) for x in row] for row, size in zip(means, sizes[:, 0], strict=True)]
    labels, rows = [short(name) for name in names], np.arange(len(names))
    inches = np.clip(2.1 * len(shares), 5, 0.75 * len(shares) + 4.2)
    # A segment's numbers stand beside its bars, which fill what is left of the column.
    text_inches = 0.15 + _LETTER_INCHES * max(len(text) for row in texts for text in row)
    room = np.clip(1 - text_inches * len(shares) / inches, 0.3, 0.62)
    left, right = min(ends.min(), 0), max(ends.max(), 0)
    ends, zero = (room * (x - left) / (right - left) + 0.03 for x in (ends, 0.0))

    width = inches + _LETTER_INCHES * max(map(len, labels))
    target = new_figure(width, 1.1 + len(rows) * (0.36 if len(rows) <= 15 else 0.23), figure)
    axes = target.subplots()
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f7", lw=0, zorder=0)
    for column, segment in enumerate(fit.segmentation.names):
        mean, low, high = ends[:, :, column]
        axes.barh(rows, mean - zero, 0.62, left=column + zero, color=colour(segment))
        axes.hlines(rows, column + low, column + high, color=INK, lw=1)
        axes.axvline(column + zero, color=GREY, lw=0.6)
        axes.axvline(column, color="white", lw=4, zorder=0.5)
        for row, own in enumerate(texts):
            style = {"ha": "right", "va": "center", "size": 8.5, "color": INK, "in_layout": False}
            axes.text(column + 0.95, row, own[column], **style)
    quiet(axes, keep=())
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=9.5)
    axes.grid(False)
    headings = [f"Segment {segment}\n{percent(share)}" for segment, share in shares.items()]
    axes.set_xticks(np.arange(len(shares)) + 0.5, headings, fontweight="bold")
    axes.set_yticks(rows, labels)
    axes.set(xlim=(0, len(shares)), ylim=(len(rows) - 0.5, -0.5))
    caption = f"Means with {100 * level:g}% intervals."
    caption += " Bars start at the overall mean." if from_mean else ""
    return finished(target, x=caption + ("" if same_scale else " Each row has its own scale."))


def plot_markets(fit: "Fit", *, figure: "FigureBase | None" = None) -> "Figure":
    """Each market's mix of segments as one bar, grouped by type where the model has types.

    Up to 80 markets are named. `figure` is a matplotlib figure or subfigure to draw in.
    """
    groups, count = _market_groups(fit), len(fit.units.markets)
    named = count <= _NAMED_MARKETS
    gap = max(1.3, count / 24 * (not named)) if "" not in groups else 0.0
    length = count + gap * len(groups)
    row_height = float(np.clip(7 / length, 0.125, 0.3))
    target = new_figure(7.5, 1.1 + (row_height * length if named else 6), figure)
    axes = target.subplots()
    top, places, labels = 0.0, [], []
    for heading, mixes in groups.items():
        top += gap
        axes.text(0, top - 0.15 * gap, heading, va="bottom", size=9, weight="bold", color=INK)
        edges, before = top + np.arange(len(mixes) + 1), np.zeros(len(mixes))
        layers = [(f"Segment {s}", colour(s), mixes[s].to_numpy()) for s in fit.segmentation.names]
        rest = 1 - mixes.to_numpy().sum(axis=1)
        layers.append(("Smaller groups" if rest.max() > 0.005 else "", PALE, rest))
        for label, ink, share in layers:
            style = {"orientation": "horizontal", "fill": True, "color": ink, "lw": 0}
            axes.stairs(before + share, edges, baseline=before, label=label, **style)
            before = before + share
        if named:
            axes.hlines(edges[1:-1], 0, 1, color="white", lw=1)
            places += list(edges[:-1] + 0.5)
            labels += [short(market, 28) for market in mixes.index]
        top = edges[-1]
    quiet(axes, keep=())
    axes.grid(False)
    axes.set_yticks(places, labels, fontsize=8.5 if row_height > 0.15 else 7)
    axes.tick_params(axis="y", length=0)
    axes.set_xticks(np.linspace(0, 1, 5), [f"{quarter * 25}%" for quarter in range(5)])
    axes.set(xlim=(0, 1), ylim=(top, 0))
    side = short(fit.units.markets.name) if named else counted(count, "market")
    axes.set_ylabel(side, size=9, color=GREY)
    return finished(target, x="Share of the market")


def _market_groups(fit: "Fit") -> dict[str, pd.DataFrame]:
    """Markets by segment under each type's heading, ordered so that like lies beside like."""
    table, segments = fit.markets(None), fit.segmentation.names
    mixes = table[[f"segment_{segment}" for segment in segments]].set_axis(segments, axis=1)
    if "type" not in table:
        values = mixes.to_numpy()
        return {"": mixes.iloc[np.lexsort([-values.max(axis=1), values.argmax(axis=1)])]}
    return {
        f"Type {kind}: {counted(len(own), 'market')}": own.iloc[
            np.argsort(-own[own.mean().idxmax()].to_numpy(), kind="stable")
        ]
        for kind, own in mixes.groupby(table["type"].to_numpy())
    }
