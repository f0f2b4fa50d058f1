"""The chains' label-free draws: traces, densities, autocorrelations and running quantiles."""

from typing import Any, NamedTuple

import numpy as np

from pybnp.core import arviz_bridge
from pybnp.core.arguments import check_whole
from pybnp.core.arrays import Floats
from pybnp.plots import Axes, Figure
from pybnp.plots.figures import BLUE, GREY, INK, Names, chosen, colour, finished, panels, short
from pybnp.results.fitted import Fitted
from pybnp.results.intervals import bounds

_CHECKPOINTS = 100
_MEAN = ("population_mean",)
_DETAIL = ("market_mean", "density", "effects", "concentration", "drift_change")


class Quantity(NamedTuple):
    """One number's (chain, draw) draws. R-hat and ESS are NaN where it is not judged."""

    name: str
    element: str
    draws: Floats
    rhat: float
    ess: float


def plot_trace(
    fit: Fitted, quantities: Names = None, terms: Names = None, *, most: int = 12
) -> Figure:
    """Each chain's draws in order. Healthy chains overlap, and neither drift nor stick.

    Args:
        quantities: Variables in the posterior of `to_arviz()`. By default, the coefficients' means
            and SDs, the shared parameters and the log-likelihood.
        terms: Only these terms.
        most: Of more numbers than this, those with the fewest effective draws are shown.
    """
    figure, grid, draws = _laid_out(fit, quantities, terms, most)
    _, diverged = np.nonzero(fit.posterior.trace.get("diverging", [[]]))
    arviz_bridge.plot("trace", draws, grid, colours=_chain_colours(grid[0], draws))
    for axes in grid:
        axes.margins(x=0)
        if len(diverged):
            edge = axes.get_xaxis_transform()
            axes.vlines(diverged, 0, 0.06, color=INK, transform=edge, label="Divergence")
    return finished(figure, x="Recorded draw")


def plot_posterior(
    fit: Fitted,
    quantities: Names = None,
    terms: Names = None,
    *,
    most: int = 48,
    level: float = 0.95,
) -> Figure:
    """Posterior densities, each with its mean and central interval.

    The default is the population's means and the shared parameters. See `plot_trace`.
    """
    skipped = ("coef_mean", "coef_sd", "total_log_likelihood")
    figure, grid, draws = _laid_out(fit, quantities, terms, most, skipped)
    lower, upper = bounds(draws.reshape(-1, len(grid)), level)
    arviz_bridge.plot("dist", draws, grid, colours=[BLUE])
    for axes, mean, *ends in zip(grid, draws.mean(axis=(0, 1)), lower, upper, strict=True):
        axes.plot(ends, [0, 0], color=INK, lw=2.5, label=f"{100 * level:g}% interval")
        axes.plot(mean, 0, "o", color=INK, mfc="white", label="Mean")
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
    return finished(figure)


def plot_autocorrelation(
    fit: Fitted, quantities: Names = None, terms: Names = None, *, most: int = 12, lags: int = 50
) -> Figure:
    """Each chain's autocorrelation up to `lags`. The sooner it dies out, the more a draw is worth.

    See `plot_trace` for the other arguments.
    """
    check_whole(lags, "lags", 1)
    figure, grid, draws = _laid_out(fit, quantities, terms, most)
    length, colours = draws.shape[1], _chain_colours(grid[0], draws)
    arviz_bridge.plot("autocorr", draws, grid, colours=colours, max_lag=min(lags + 1, length))
    for axes in grid:
        noise = 1.96 / np.sqrt(length)
        axes.axhspan(-noise, noise, color=GREY, alpha=0.18, lw=0, label="Independent draws")
        axes.set_ylim(min(-0.3, axes.get_ylim()[0]), 1.03)
        axes.margins(x=0)
    return finished(figure, x="Lag, in recorded draws", y="Autocorrelation")


def plot_running_quantiles(
    fit: Fitted,
    quantities: Names = None,
    terms: Names = None,
    *,
    most: int = 12,
    level: float = 0.95,
) -> Figure:
    """Each chain's median and interval over its draws so far. They should level off and agree.

    See `plot_trace` for the other arguments.
    """
    figure, grid, draws = _laid_out(fit, quantities, terms, most)
    ends = np.unique(np.linspace(0, draws.shape[1], _CHECKPOINTS + 1).astype(int).clip(2))
    for chain, ink in zip(draws, _chain_colours(grid[0], draws), strict=True):
        medians = np.array([np.median(chain[:end], axis=0) for end in ends])
        intervals = np.array([bounds(chain[:end], level) for end in ends])
        for place, axes in enumerate(grid):
            axes.plot(ends, medians[:, place], color=ink, lw=1.4)
            axes.plot(ends, intervals[:, :, place], color=ink, lw=0.9, ls="--")
            axes.margins(x=0)
    return finished(figure, x="Recorded draws so far", y=f"Median and {100 * level:g}% interval")


def _laid_out(
    fit: Fitted, quantities: Names, terms: Names, most: int, skipped: tuple[str, ...] = _MEAN
) -> tuple[Figure, list[Axes], Floats]:
    """A panel for each number to show, and their (chain, draw, panel) draws."""
    check_whole(most, "most", 1)
    variables = dict(fit._draws_tree()["posterior"].data_vars)
    if quantities is None:
        quantities = [name for name in variables if name not in (*skipped, *_DETAIL)]
    wanted = [variables[name] for name in chosen(quantities, variables, "quantities")]
    if terms is not None:
        names = chosen(terms, fit.terms)
        wanted = [variable.sel(term=names) for variable in wanted if "term" in variable.dims]
    table = fit.diagnostics.table
    judged = dict(zip(table.index, table[["rhat", "ess"]].to_numpy(), strict=True))
    found = [quantity for variable in wanted for quantity in _numbers(variable, judged)]
    if not found:
        raise ValueError(f"{quantities} has nothing to plot: no such term, or no draw that varies.")
    slowest = np.argsort([quantity.ess for quantity in found], kind="stable")[:most]
    shown = [found[place] for place in sorted(slowest)]
    figure, grid = panels([_title(quantity) for quantity in shown], height=1.9)
    if len(shown) < len(found):
        text = f"The {len(shown)} slowest of {len(found):,}"
        figure.suptitle(text, x=0.99, ha="right", size=9, color=GREY)
    return figure, grid, np.stack([quantity.draws for quantity in shown], axis=-1)


def _numbers(variable: Any, judged: dict[Any, Floats]) -> list[Quantity]:
    """A (chain, draw, ...) variable's numbers, but for those that are constant by design."""
    name, values = str(variable.name), variable.values
    axes, found = [variable[dimension].values for dimension in variable.dims[2:]], []
    for place in np.ndindex(values.shape[2:]):
        element = ", ".join(str(axis[i]) for axis, i in zip(axes, place, strict=True))
        keys = [(name.removeprefix("total_"), element), ("shared", name)]
        figures = next((judged[key] for key in keys if key in judged), (np.nan, np.nan))
        if np.ptp(draws := values[:, :, *place]) > 0:
            found.append(Quantity(name, element, draws, *figures))
    return found


def _title(quantity: Quantity) -> tuple[str, ...]:
    label = f"{quantity.name}: {quantity.element}" if quantity.element else quantity.name
    lines = (label,) if short(label) == label else (quantity.name, quantity.element)
    figures = f"R-hat {quantity.rhat:.2f}, ESS {quantity.ess:,.0f}"
    return tuple(filter(None, (*lines, "" if np.isnan(quantity.ess) else figures)))


def _chain_colours(axes: Axes, draws: Floats) -> list[str]:
    """A colour for each chain, entered in the legend."""
    colours = [colour(chain + 1) for chain in range(len(draws))]
    for chain, ink in enumerate(colours, 1):
        axes.plot([], [], color=ink, label=f"Chain {chain}")
    return colours
