"""What a Dirichlet process looks like before any data."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy import stats

from pybnp.plots import Figure
from pybnp.plots.figures import BLUE, GREY, INK, RED, finished, new_figure, quiet
from pybnp.population.dirichlet_process import Seed, draw_dp


def plot_prior_draws(
    concentration: float | Sequence[float] = (1, 10, 100),
    base: Any = None,
    *,
    method: Literal["stick", "urn"] = "stick",
    truncation: int | None = None,
    n: int | None = None,
    draws: int = 15,
    seed: Seed = None,
) -> Figure:
    """Random distributions from a Dirichlet process, in a column for each concentration.

    The top row has one draw's atoms and weights. The bottom row has every draw's distribution
    function around that of the base. The other arguments are those of `draw_dp`.
    """
    values, rng = np.ravel(concentration).tolist(), np.random.default_rng(seed)
    if not values:
        raise ValueError("Give at least one concentration.")
    base = stats.norm() if base is None else base
    tables = [
        draw_dp(value, base, method=method, truncation=truncation, n=n, draws=draws, seed=rng)
        for value in values
    ]
    low, high = base.ppf([0.002, 0.998])
    grid = np.linspace(low - (high - low) / 20, high + (high - low) / 20, 400)
    figure = new_figure(max(3.1 * len(values), 5.5), 4.8)
    columns = figure.subplots(2, len(values), sharex=True, squeeze=False).T
    for (top, bottom), value, table in zip(columns, values, tables, strict=True):
        first = table[table["draw"] == 0].groupby("atom")["weight"].sum()
        top.vlines(first.index, 0, first, color=BLUE, lw=1.5)
        top.set_title(f"Concentration {value:g}", loc="left", fontsize=9.5, color=INK)
        top.set_ylim(bottom=0)
        for draw, atoms in table.sort_values("atom").groupby("draw"):
            steps = [min(grid[0], atoms["atom"].min()), *atoms["atom"]]
            heights = [0, *atoms["weight"].cumsum()]
            style = {"color": GREY, "lw": 0.7, "alpha": 0.5, "label": "Other draws"}
            if draw == 0:
                style = {"color": BLUE, "lw": 1.5, "zorder": 3, "label": "One draw"}
            bottom.step([*steps, max(grid[-1], steps[-1])], [*heights, 1], where="post", **style)
        bottom.plot(grid, base.cdf(grid), color=RED, ls="--", lw=1.4, zorder=4, label="Base")
        bottom.set_xlim(grid[0], grid[-1])
        quiet(top)
        quiet(bottom)
    for axes, label in zip(columns[0], ("Weight", "Cumulative probability"), strict=True):
        axes.set_ylabel(label, size=9, color=GREY)
    return finished(figure)
