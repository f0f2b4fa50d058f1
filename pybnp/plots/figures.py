"""What all plots share: panels, colours, the choice of terms, and labels that stay plain text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.plots import Axes, Figure, Target

Names = str | Sequence[str] | None

INK, GREY, PALE = "#22272e", "#6b7480", "#d5d9de"
# The first seven are Okabe and Ito's, which colour-blind readers can tell apart.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9cc2f"),
    *("#5b3a9b", "#8c5a3c", "#8fb032", "#8a1c4a", "#1b4b52"),
)
BLUE, RED = _COLOURS[0], _COLOURS[5]
# matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Hiragino Sans"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_LEGEND_HEIGHT = 0.35


def colour(number: int) -> str:
    """The colour of a segment or a chain, counted from 1."""
    return _COLOURS[(number - 1) % len(_COLOURS)]


def chosen(wanted: Names, available: Iterable[str], what: str = "terms") -> list[str]:
    """The names that were asked for, checked against those that exist. None asks for all."""
    available = list(available)
    names = available if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    if unknown := [name for name in names if name not in available]:
        raise ValueError(f"The fit has no {what} {unknown}. It has {available}.")
    if not names:
        raise ValueError(f"Name at least one of the {what} {available}.")
    return list(dict.fromkeys(names))


def short(label: object, width: int = 34) -> str:
    """A label on one line, cut in the middle: long names tend to differ at their ends."""
    text = " ".join(str(label).split())
    return text if len(text) <= width else f"{text[: width // 2]}…{text[1 - width // 2 :]}"


def legend_label(label: object) -> str:
    """A short label that a legend keeps: matplotlib drops one that begins with an underscore."""
    text = short(label)
    return f" {text}" if text.startswith("_") else text


def new_figure(width: float, height: float, given: Target = None) -> Any:
    """An empty figure of this size in inches, unless the user has `given` one to draw in."""
    from pybnp.plots.canvas import Plot

    return Plot(figsize=(width, height), layout="constrained") if given is None else given


def panels(
    titles: Sequence[object], columns: int = 3, height: float = 2.3, **sharing: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with one titled panel for each title, in rows of about `columns`."""
    count = len(titles)
    columns = 2 if count == 4 else min(count, columns + (count > 12))
    rows = -(-count // columns)
    size = max(3.1 * columns, 8), height * rows + _LEGEND_HEIGHT
    figure = new_figure(6.4, 1.6 * max(height, 2.2)) if count == 1 else new_figure(*size)
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for number in range(count, len(grid)):
        grid[number].remove()
        grid[number - columns].tick_params(labelbottom=True)
    for axes, title in zip(grid, titles, strict=False):
        lines = title if isinstance(title, tuple) else (title,)
        # A stated height saves matplotlib a slow search for one.
        axes.set_title("\n".join(map(short, lines)), loc="left", fontsize=9.5, color=INK, y=1)
        axes.locator_params(nbins=5)
        quiet(axes)
    return figure, grid[:count]


def quiet(axes: Axes, keep: Sequence[str] = ("left", "bottom")) -> None:
    """Tone the frame down to the sides in `keep`."""
    for side, spine in axes.spines.items():
        spine.set(visible=side in keep, color=PALE)
    axes.tick_params(color=PALE, labelcolor=INK, labelsize=8.5)
    axes.xaxis.get_offset_text().set_fontsize(8)
    axes.yaxis.get_offset_text().set_fontsize(8)


def band(axes: Axes, curve: pd.DataFrame, level: float) -> None:
    """Draw `mean` between `lower` and `upper`, along the index."""
    x, lower, upper = np.asarray(curve.index), curve["lower"], curve["upper"]
    axes.plot(x, curve["mean"].to_numpy(), color=BLUE, lw=1.8, label="Fitted", zorder=3)
    axes.fill_between(x, lower, upper, color=BLUE, alpha=0.22, lw=0, label=f"{100 * level:g}% band")


def finished(figure: Any, *, x: str = "", y: str = "", columns: int = 5) -> Figure:
    """Label the axes, add one legend for all panels, and make every label plain text."""
    from matplotlib.font_manager import fontManager
    from matplotlib.text import Text

    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if entries:
        style = {"frameon": False, "fontsize": 9, "handlelength": 1.4, "columnspacing": 1.3}
        figure.legend(entries.values(), entries, loc="outside upper left", ncols=columns, **style)
    for text, place in ((x, figure.supxlabel), (y, figure.supylabel)):
        if text:
            place(text, fontsize=9, color=GREY)
    installed = sorted(set(_FALLBACK_FONTS) & {font.name for font in fontManager.ttflist})
    for label in figure.findobj(Text):
        # The numbers along an axis are still empty here, so they keep the user's own style.
        if label.get_text():
            label.set(parse_math=False, usetex=False)
        if not label.get_text().isascii():
            label.set_fontfamily([*label.get_fontfamily(), *installed])
    return figure.figure
