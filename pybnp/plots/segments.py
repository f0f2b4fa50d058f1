"""Who the segments are, and how many to have."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np

from pybnp.core.labels import Labels
from pybnp.core.wording import number, percent, segment_label
from pybnp.plots import Figure, Target
from pybnp.plots.figures import (
    BLUE,
    GREY,
    INK,
    PALE,
    Names,
    chosen,
    colour,
    finished,
    new_figure,
    panels,
    quiet,
    short,
)
from pybnp.results.intervals import bounds
from pybnp.results.mixture import Mixture
from pybnp.results.traits import Trait

# Terms share one scale while the smallest would still have a visible bar.
_SHARED_SCALE_RATIO = 15
_LETTER_INCHES = 0.075


def plot_segments(
    fit: Mixture,
    terms: Names = None,
    *,
    labels: Mapping[Any, str] | None = None,
    level: float = 0.95,
    figure: Target = None,
) -> Figure:
    """Segment profiles: a column for each segment, and in it a bar and an interval for each term.

    A choice model's rows are its centred part-worths, with None apart from them.

    Args:
        terms: One term or several, or a choice model's attributes. By default, all.
        labels: The words to show for columns and levels, by name.
        level: The share of the posterior in an interval.
        figure: A matplotlib figure or subfigure to draw in.
    """
    shares, traits = fit.segments()["share"], _rows(fit, terms)
    words = Labels(labels)
    names = [trait.worded(words, fit.term_words(words)).label for trait in traits]
    weights = np.array([trait.weights for trait in traits])
    values = fit.segmentation.whole_means @ weights.T
    means, (lower, upper) = np.nanmean(values, axis=0).T, bounds(values, level).swapaxes(1, 2)
    # Zero means "no effect" for a coefficient, but nothing special for a column of data.
    from_mean = not fit.latent and len(shares) > 1
    origin = from_mean * weights @ fit.coefficients()[["mean"]].to_numpy()
    ends = np.array([means, lower, upper]) - origin
    reach = np.abs(ends).max(axis=(0, 2))[:, None].clip(1e-300)
    # Part-worths are all utilities, and a small one should look small.
    worths = not {trait.label for trait in traits} <= set(fit.all_terms)
    alike = reach.max() <= _SHARED_SCALE_RATIO * reach.min() and not from_mean
    same_scale = len(names) == 1 or worths or alike
    sizes = np.full_like(reach, reach.max()) if same_scale else reach
    ends /= sizes
    texts = [[number(x, size) for x in row] for row, size in zip(means, sizes[:, 0], strict=True)]
    names, rows = [short(name, 38) for name in names], np.arange(len(names))
    inches = np.clip(2.1 * len(shares), 5, 0.75 * len(shares) + 4.2)
    # A segment's numbers stand beside its bars, which fill what is left of the column.
    text_inches = 0.15 + _LETTER_INCHES * max(len(text) for row in texts for text in row)
    room = np.clip(1 - text_inches * len(shares) / inches, 0.3, 0.62)
    left, right = min(ends.min(), 0), max(ends.max(), 0)
    ends, zero = (room * (x - left) / (right - left) + 0.03 for x in (ends, 0.0))

    width = inches + _LETTER_INCHES * max(map(len, names))
    target = new_figure(width, 1.1 + len(rows) * (0.36 if len(rows) <= 15 else 0.23), figure)
    axes = target.subplots()
    for row in rows[::2]:
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f7", lw=0, zorder=0)
    for column in range(len(shares)):
        mean, low, high = ends[:, :, column]
        axes.barh(rows, mean - zero, 0.62, left=column + zero, color=colour(column + 1))
        axes.hlines(rows, column + low, column + high, color=INK, lw=1)
        axes.axvline(column + zero, color=GREY, lw=0.6)
        axes.axvline(column, color="white", lw=4, zorder=0.5)
        for row, own in enumerate(texts):
            style = {"ha": "right", "va": "center", "size": 8.5, "color": INK, "in_layout": False}
            axes.text(column + 0.95, row, own[column], **style)
    quiet(axes, keep=())
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelsize=9.5)
    axes.grid(False)
    letters = int(inches / len(shares) / _LETTER_INCHES / 1.2)
    lines = [textwrap.wrap(short(segment_label(own), 2 * letters), letters) for own in shares.index]
    headings = ["\n".join([*own, percent(share)]) for own, share in zip(lines, shares, strict=True)]
    axes.set_xticks(np.arange(len(shares)) + 0.5, headings, fontweight="bold")
    axes.set_yticks(rows, names)
    axes.set(xlim=(0, len(shares)), ylim=(len(rows) - 0.5, -0.5))
    caption = f"Means with {100 * level:g}% intervals."
    if worths:
        caption = f"Part-worths with {100 * level:g}% intervals. A level is against its "
        caption += "attribute's average."
    caption += " Bars start at the overall mean." if from_mean else ""
    return finished(target, x=caption + ("" if same_scale else " Each row has its own scale."))


def _rows(fit: Mixture, wanted: Names) -> list[Trait]:
    """The part-worths of the attributes that are named, and the terms that are."""
    traits = [trait for trait in fit.traits() if trait.partworth]
    if traits and wanted is None:
        return traits
    names = chosen(wanted, dict.fromkeys([*fit.all_terms, *(trait.attribute for trait in traits)]))
    rows = []
    for name in names:
        term = Trait(name, name, name, "slope", 1.0 * (fit.all_terms == name), partworth=False)
        rows += (
            [term] if name in fit.all_terms else [own for own in traits if own.attribute == name]
        )
    return rows


def plot_segment_options(fit: Mixture, most: int = 8, ignore: Any = ()) -> Figure:
    """`segment_options`, which takes the same arguments, with the suggested number marked."""
    table = fit.segment_options(most, ignore)
    titles = {
        "explained": "Differences explained",
        "certainty": "Certainty of membership",
        "stability": "Agreement between chains",
        "smallest": "The smallest segment",
    }
    figure, grid = panels(list(titles.values()), sharex=True)
    for axes, name in zip(grid, titles, strict=True):
        axes.plot(table.index, table[name].to_numpy(), "o-", color=BLUE, lw=1.6, clip_on=False)
        if (suggested := table.attrs["suggested"]) in table.index:
            axes.axvline(suggested, color=PALE, lw=8, zorder=0, label="Suggested")
        axes.set_xticks(table.index)
        axes.set_ylim(min(table[name].min(), 0), 0.5 if name == "smallest" else 1)
        if name != "stability":
            axes.yaxis.set_major_formatter(lambda value, _: percent(value))
    return finished(figure, x="Number of segments")
