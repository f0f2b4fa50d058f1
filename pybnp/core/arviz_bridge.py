"""The one module that knows ArviZ. It imports it on first use, which takes a second or two."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any, Literal

import numpy as np

from pybnp.core.arrays import Floats

_AXES = {"chain_axis": 0, "draw_axis": 1}


def _statistics() -> Any:
    from arviz_stats.base import array_stats

    return array_stats


def rhat(draws: Floats) -> Floats:
    """Rank-normalised split R-hat of (chain, draw, ...) draws. A lone chain is split in two."""
    if len(draws) == 1:
        draws = draws[0, : draws.shape[1] // 2 * 2].reshape(2, -1, *draws.shape[2:])
    with np.errstate(divide="ignore", invalid="ignore"):
        return _statistics().rhat(draws, **_AXES)


def bulk_ess(draws: Floats) -> Floats:
    """Bulk effective sample size of (chain, draw, ...) draws."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return _statistics().ess(draws, method="bulk", **_AXES)


def mcse(draws: Floats) -> Floats:
    """Monte Carlo standard error of the mean of (chain, draw, ...) draws."""
    return _statistics().mcse(draws, method="mean", **_AXES)


def to_tree(
    groups: Mapping[str, Mapping[str, Any]],
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, Any],
) -> Any:
    """A DataTree from groups of (chain, draw, ...) arrays."""
    from arviz_base import from_dict

    return from_dict(
        groups,
        dims={name: list(names) for name, names in dims.items()},
        coords=coords,
        sample_dims=["chain", "draw"],
        check_conventions=False,
    )


def for_installed_arviz(tree: Any) -> Any:
    """A DataTree in the form that `import arviz` takes. Python 3.11 has no ArviZ 1."""
    try:
        takes_trees = not metadata.version("arviz").startswith("0.")
    except metadata.PackageNotFoundError:
        takes_trees = True
    if takes_trees:
        return tree
    import arviz

    return arviz.from_datatree(tree)


def psis_loo(log_likelihoods: Floats) -> tuple[Floats, Floats]:
    """Each point's leave-one-out log score and its Pareto k, from (draw, point) log-likelihoods."""
    values = np.asarray(log_likelihoods, dtype=np.float64)[None]
    sample = values[..., :: max(values.shape[2] // 20, 1)]
    efficiency = min(np.median(np.nan_to_num(bulk_ess(sample), nan=np.inf)) / values.shape[1], 1.0)
    # ArviZ cannot fit a tail of equal values, which rounding and repeated draws produce.
    values = values + np.linspace(0, 1e-8, values.shape[1])[:, None]
    with np.errstate(all="ignore"):
        scores, shapes, _ = _statistics().loo(values, r_eff=max(efficiency, 0.05), **_AXES)
    return scores, shapes


def plot(
    kind: Literal["trace", "dist", "autocorr"],
    draws: Floats,
    axes: Sequence[Any],
    colours: Sequence[str],
    **options: Any,
) -> None:
    """Have ArviZ draw (chain, draw, n) draws on n matplotlib axes, without any text.

    There is a colour for each chain, or one for a density, which pools them. Handing ArviZ the axes
    keeps pyplot out of it, and the user's own ArviZ settings change nothing.
    """
    import arviz_plots
    import xarray as xr

    tree = to_tree({"posterior": {"x": draws}}, {"x": ["panel"]}, {"panel": range(len(axes))})
    cells = {"figure": np.array(axes[0].figure, dtype=object), "plot": ("panel", np.array(axes))}
    layout = xr.DataTree(xr.Dataset(cells, {"panel": range(len(axes))}))
    unwanted = {
        "trace": ("xlabel", "ticklabels", "divergence"),
        "dist": ("credible_interval", "point_estimate", "point_estimate_text", "remove_axis"),
        # Its band is as wide as if there were only `max_lag` draws.
        "autocorr": ("xlabel", "ref_line", "credible_interval"),
    }
    visuals: dict[str, Any] = dict.fromkeys(("title", *unwanted[kind]), False)
    by_chain: dict[str, Any] = {"aes": {"color": ["chain"]}, "color": list(colours)}
    if kind == "dist":
        visuals |= {"dist": {"color": colours[0]}, "face": {"color": colours[0], "alpha": 0.2}}
        by_chain, options = {}, options | {"kind": "kde"}
    elif kind == "trace":
        visuals["trace"] = {"width": 0.6 if draws.shape[1] > 200 else 1.0, "alpha": 0.8}
    else:
        visuals["lines"] = {"width": 1.1}
    data = tree["posterior"].to_dataset()
    collection = arviz_plots.PlotCollection(data, layout, backend="matplotlib", **by_chain)
    getattr(arviz_plots, f"plot_{kind}")(
        tree, plot_collection=collection, sample_dims=["chain", "draw"], visuals=visuals, **options
    )
