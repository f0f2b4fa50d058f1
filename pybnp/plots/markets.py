"""How the markets mix the segments."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.labels import Labels, Noun
from pybnp.core.wording import segment_label
from pybnp.plots import Figure, Target
from pybnp.plots.figures import (
    GREY,
    INK,
    PALE,
    colour,
    finished,
    legend_label,
    new_figure,
    quiet,
    short,
)
from pybnp.results.mixture import Mixture

_NAMED_MARKETS = 80


def plot_markets(
    fit: Mixture, *, labels: Mapping[Any, str] | None = None, figure: Target = None
) -> Figure:
    """Each market's mix of segments as one bar, grouped by type where the model has types.

    A fit with one peak is drawn with its working segments, as slices of that peak. Up to 80 markets
    are named. `figure` is a matplotlib figure or subfigure to draw in, and `labels` maps names,
    such as the column of markets, to the words to show.
    """
    whole, fit = fit, fit.sliced
    words = Labels(labels)
    market = words.noun(str(fit.units.markets.name), "market")
    groups, count = _market_groups(fit, market), len(fit.units.markets)
    named = count <= _NAMED_MARKETS
    gap = max(1.3, count / 16 * (not named)) if "" not in groups else 0.0
    length = count + gap * len(groups)
    row_height = float(np.clip(7 / length, 0.125, 0.3))
    target = new_figure(7.5, 1.1 + (row_height * length if named else 6), figure)
    axes = target.subplots()
    top, places, names = 0.0, [], []
    for heading, mixes in groups.items():
        top += gap
        axes.text(0, top - 0.15 * gap, heading, va="bottom", size=9, weight="bold", color=INK)
        edges, before = top + np.arange(len(mixes) + 1), np.zeros(len(mixes))
        layers = [
            (legend_label(segment_label(name)), colour(number), mixes[name].to_numpy())
            for number, name in enumerate(fit.segmentation.names, 1)
        ]
        rest = 1 - mixes.to_numpy().sum(axis=1)
        layers.append(("Smaller groups" if rest.max() > 0.005 else "", PALE, rest))
        for label, ink, share in layers:
            style = {"orientation": "horizontal", "fill": True, "color": ink, "lw": 0}
            axes.stairs(before + share, edges, baseline=before, label=label, **style)
            before = before + share
        if named:
            axes.hlines(edges[1:-1], 0, 1, color="white", lw=1)
            places += list(edges[:-1] + 0.5)
            names += [short(words(name), 28) for name in mixes.index]
        top = edges[-1]
    quiet(axes, keep=())
    axes.grid(False)
    axes.set_yticks(places, names, fontsize=8.5 if row_height > 0.15 else 7)
    axes.tick_params(axis="y", length=0)
    axes.set_xticks(np.linspace(0, 1, 5), [f"{quarter * 25}%" for quarter in range(5)])
    axes.set(xlim=(0, 1), ylim=(top, 0))
    side = short(words(fit.units.markets.name)) if named else market.counted(count)
    axes.set_ylabel(side, size=9, color=GREY)
    caption = f"Share of the {market.one}" + ", in slices of one peak" * (fit is not whole)
    return finished(target, x=caption, columns=5 if figure is None else 3)


def _market_groups(fit: Mixture, market: Noun) -> dict[str, pd.DataFrame]:
    """Markets by segment under each type's heading, ordered so that like lies beside like."""
    table, segments = fit.markets(None), fit.segmentation.names
    mixes = table[fit.segmentation.columns].set_axis(segments, axis=1)
    if "type" not in table:
        values = mixes.to_numpy()
        return {"": mixes.iloc[np.lexsort([-values.max(axis=1), values.argmax(axis=1)])]}
    return {
        f"Type {kind}: {market.counted(len(own))}": own.iloc[
            np.argsort(-own[own.mean().idxmax()].to_numpy(), kind="stable")
        ]
        for kind, own in mixes.groupby(table["type"].to_numpy())
    }
