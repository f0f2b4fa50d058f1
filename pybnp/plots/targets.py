"""The profit of a mailing against the number of units mailed."""

import numpy as np
import pandas as pd

from pybnp.plots import Figure
from pybnp.plots.figures import BLUE, GREY, INK, PALE, finished, panels


def plot_targets(table: pd.DataFrame) -> Figure:
    """The curve of a table from `targets`, beside that of mailing as many at random."""
    if "send" not in getattr(table, "attrs", ()) or not (
        np.array_equal(table["mailed"], np.arange(1, len(table) + 1))
    ):
        raise ValueError("Pass the table that targets() gave, in its own order.")
    figure, (axes,) = panels([""])
    mailed, total, lower, upper = (
        np.append(0, table[name]) for name in ("mailed", "total", "total_lower", "total_upper")
    )
    band = f"{100 * table.attrs['level']:g}% band"
    axes.axhline(0, color=PALE, lw=1)
    axes.plot(mailed, total, color=BLUE, lw=1.8, label="Best first")
    axes.fill_between(mailed, lower, upper, color=BLUE, alpha=0.22, lw=0, label=band)
    axes.plot(mailed[[0, -1]], total[[0, -1]], color=GREY, lw=1.2, ls="--", label="At random")
    sent = int(table["send"].sum())
    gain = f"{total[sent]:,.0f}" if total[sent] >= 100 else f"{total[sent]:.3g}"
    label = f"Send {sent:,} to gain {gain}" if sent else "Send none"
    axes.plot(sent, total[sent], "o", color=INK, ms=5, label=label, clip_on=False)
    axes.set_xlim(0, mailed[-1])
    axes.locator_params(axis="x", integer=True)
    return finished(figure, x="Number mailed", y="Gain in profit")
