"""The one module that knows ArviZ. It imports it on first use, which takes a second or two."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pybnp.arrays import Floats

_AXES = {"chain_axis": 0, "draw_axis": 1}


def _statistics() -> Any:
    from arviz_stats.base import array_stats

    return array_stats


def rhat(draws: Floats) -> Floats:
    """Rank-normalised split R-hat of (chain, draw, ...) draws. One chain is judged by its halves."""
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
