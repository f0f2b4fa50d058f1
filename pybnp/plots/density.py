"""The fitted population against the units and, where it is known, the truth."""

import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.labels import Labels
from pybnp.core.numerics import one_thread
from pybnp.core.wording import segment_label
from pybnp.io.ids import positions
from pybnp.plots import Axes, Figure
from pybnp.plots.figures import (
    BLUE,
    GREY,
    PALE,
    RED,
    Names,
    band,
    chosen,
    colour,
    finished,
    legend_label,
    panels,
    short,
)
from pybnp.results.intervals import describe
from pybnp.results.marginals import Marginals, span
from pybnp.results.mixture import Mixture
from pybnp.results.segments.grouping import Grouping

Truth = Callable[[pd.DataFrame], Any]

_GRID, _JOINT_GRID = 240, 56
_LARGEST_MARKETS = 12
_MOST_PANELS = 60
_MOST_DOTS = 3000
_CONTOUR_SHARES = (0.95, 0.8, 0.5)


def plot_density(
    fit: Mixture,
    terms: Names = None,
    *,
    truth: Any = None,
    markets: Any = False,
    joint: bool = False,
    labels: Mapping[Any, str] | None = None,
    level: float = 0.95,
) -> Figure:
    """The population's density with its band, over the data or the units' posterior means.

    Args:
        terms: One term or column, or several. By default, all.
        truth: A simulation's `truth`, or a function from a table of the terms to their density.
        markets: A market or a list of them to draw apart, or True for the 12 largest.
        joint: Draw two terms together, as contours that hold 50%, 80% and 95% of the population.
        labels: The words to show for columns and levels, by name.
        level: The share of the posterior in the band.
    """
    names, places = chosen(terms, fit.terms), _markets(fit, markets)
    words = fit.term_words(Labels(labels))
    truth = getattr(truth, "density", truth)
    if truth is not None and not callable(truth):
        raise TypeError("truth must be a simulation's truth, or a function of a table of terms.")
    if joint and len(names) != 2:
        raise ValueError(f"joint=True takes exactly two terms, not {names}.")
    if joint and level != 0.95:
        raise ValueError("joint=True draws contours without a band, so level does not apply.")
    if not fit.posterior.population.components.has_spread:
        if joint or truth is not None or places != [None]:
            raise ValueError(
                "Pooled and latent-class coefficients are single points, which have no density to "
                "draw jointly, by market or against a truth. Try plot_segments() or plot_markets()."
            )
        return _point_masses(fit, names, words, level)
    views = [(own, code) for own in ([names] if joint else [[n] for n in names]) for code in places]
    if len(views) > _MOST_PANELS:
        raise ValueError(f"That makes {len(views)} panels. Name fewer terms or markets.")
    # Markets are drawn apart to be compared, so they share their axes where they can.
    shared = joint or len(names) == 1
    titles = [
        _market_title(fit, code) + (() if shared else _lines(words[own[0]])) for own, code in views
    ]
    figure, grid = panels(titles, height=2.9 if joint else 2.3, sharex=shared, sharey=shared)
    with one_thread():
        marginals = Marginals(fit.posterior, fit.units)
        for axes, (own, code) in zip(grid, views, strict=True):
            if joint:
                _contours(axes, fit, marginals, own, code, truth)
            else:
                _curve(axes, fit, marginals, own[0], code, truth, level)
    if joint:
        return finished(figure, x=short(words[names[0]], 60), y=short(words[names[1]]), columns=3)
    return finished(figure, x=short(words[names[0]], 60) if shared else "", y="Density")


def _lines(title: str) -> tuple[str, ...]:
    """A panel's title in at most two lines."""
    first, *rest = textwrap.wrap(title, 32) or [""]
    return (first, " ".join(rest)) if rest else (first,)


def _markets(fit: Mixture, wanted: Any) -> list[int | None]:
    """The codes of the markets to draw. None stands for all together."""
    if wanted is False or wanted is None:
        return [None]
    if not fit.posterior.population.weights.by_market:
        raise ValueError("This model has no markets. Fit it with HDP(market=...).")
    if wanted is True:
        return sorted(np.argsort(-fit.posterior.market_sizes, kind="stable")[:_LARGEST_MARKETS])
    labels = pd.Index(list(wanted) if pd.api.types.is_list_like(wanted) else [wanted])
    codes = positions(fit.units.markets, labels)
    if labels.empty or (codes < 0).any():
        raise ValueError(f"The fit has no markets {list(labels[codes < 0])}.")
    return list(codes)


def _market_title(fit: Mixture, code: int | None) -> tuple[str, ...]:
    markets, sizes = fit.units.markets, fit.posterior.market_sizes
    return () if code is None else (f"{markets.name} {markets[code]} (n = {sizes[code]:,})",)


def _units(fit: Mixture, terms: list[int], market: int | None) -> tuple[Floats, str]:
    """The (n, r) points or posterior means of a market's units, and what to call them."""
    values = fit.posterior.unit_means[:, terms]
    values = values if market is None else values[fit.units.market == market]
    return values, "Individual estimates" if fit.latent else "Data"


def _true_label(market: int | None) -> str:
    return "Truth" if market is None else "Truth over all markets"


def _curve(
    axes: Axes,
    fit: Mixture,
    marginals: Marginals,
    name: str,
    market: int | None,
    truth: Truth | None,
    level: float,
) -> None:
    term = list(fit.terms).index(name)
    grid = span(fit.posterior, term, _GRID)
    densities = marginals.densities([term], grid[None], market)
    band(axes, describe(densities, pd.Index(grid), level), level)
    values, label = _units(fit, [term], market)
    bins = int(np.clip(2 * np.sqrt(len(values)), 12, 60))
    edges = np.linspace(grid[0], grid[-1], bins + 1)
    if rounded := fit.posterior.scale.grid(term):
        # Bins that held unequal numbers of steps would show a comb.
        width = rounded.step * np.ceil((edges[1] - edges[0]) / rounded.step)
        edges = np.arange(grid[0] - rounded.step / 2, grid[-1] + width, width)
    weights = fit.units.counts[slice(None) if market is None else fit.units.market == market]
    weights = weights if weights.any() else weights + 1
    heights = np.histogram(values[:, 0], edges, weights=weights)[0] / weights.sum() / np.diff(edges)
    axes.stairs(heights, edges, fill=True, color=PALE, label=label, zorder=0)
    if truth is not None:
        true = truth(pd.DataFrame({name: grid}))
        axes.plot(grid, true, color=RED, ls="--", lw=1.4, label=_true_label(market), zorder=4)
    axes.margins(x=0)


def _contours(
    axes: Axes,
    fit: Mixture,
    marginals: Marginals,
    names: list[str],
    market: int | None,
    truth: Truth | None,
) -> None:
    terms = [list(fit.terms).index(name) for name in names]
    x, y = np.meshgrid(*(span(fit.posterior, term, _JOINT_GRID) for term in terms))
    points = np.array([x.ravel(), y.ravel()])
    values, label = _units(fit, terms, market)
    steps = [getattr(fit.posterior.scale.grid(term), "step", 0.0) for term in terms]
    if any(steps):
        # Equal points would hide one another.
        values = values + steps * np.random.default_rng(0).uniform(-0.4, 0.4, values.shape)
        label += ", jittered"
    every = -(-len(values) // _MOST_DOTS)
    label += f", one in {every}" if every > 1 else ""
    shown = values[::every]
    axes.scatter(shown[:, 0], shown[:, 1], s=7, color=GREY, alpha=0.5, lw=0, label=label)
    fitted = marginals.densities(terms, points, market).mean(axis=0)
    layers = [(fitted, BLUE, "-", "Fitted: 50%, 80% and 95%")]
    if truth is not None:
        true = np.asarray(truth(pd.DataFrame(points.T, columns=names)))
        layers.append((true, RED, "--", _true_label(market)))
    for density, ink, dashes, label in layers:
        falling = np.sort(density)[::-1]
        heights = falling[np.searchsorted(falling.cumsum() / falling.sum(), _CONTOUR_SHARES)]
        style: dict[str, Any] = {"colors": ink, "linestyles": dashes, "linewidths": [0.7, 1.1, 1.7]}
        axes.contour(x, y, density.reshape(x.shape), np.unique(heights), **style)
        axes.plot([], [], color=ink, ls=dashes, label=label)


def _point_masses(fit: Mixture, names: list[str], words: Mapping[str, str], level: float) -> Figure:
    """Where segments have no spread, each is a spike as tall as its share."""
    figure, grid = panels([_lines(words[name]) for name in names], sharey=True)
    # Working segments are averages over several points, and the model has no mass there.
    label: Callable[[object], str] = segment_label
    if fit.grouping.working is not None:
        fit, label = fit.with_grouping(Grouping("peaks", fit.grouping.peaks)), "Class {}".format
    table, shares = fit.segment_coefficients(level), fit.segments()["share"]
    for axes, name in zip(grid, names, strict=True):
        rows = table[["mean", "lower", "upper"]].xs(name, level="term").to_numpy()
        for number, (mean, lower, upper) in enumerate(rows):
            share, ink = shares.iloc[number], colour(number + 1)
            axes.plot([mean, mean, lower, upper], [0, share, share, share], color=ink)
            axes.plot(mean, share, "o", color=ink, label=legend_label(label(shares.index[number])))
        axes.set_ylim(0, 1.1 * shares.max())
    return finished(figure, x=f"Coefficient, with its {100 * level:g}% interval", y="Share")
