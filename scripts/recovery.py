"""Estimates beside the truth, for the studies whose data are simulated."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats


def estimated_clusters(fit: Any) -> pd.DataFrame:
    """By segment of a one-term fit: its `units`, `share` with an interval, `mean` and `sd`.

    `sd` is that of the units' posterior means, weighted by their chances of membership.
    """
    table, chances = fit.segments(), fit.memberships(probabilities=True)
    table.insert(0, "units", chances["segment"].value_counts().reindex(table.index, fill_value=0))
    values = fit.unit_coefficients().to_numpy().ravel()
    variances = [np.cov(values, aweights=chances[f"segment_{n}"], ddof=0) for n in table.index]
    return table.assign(mean=fit.segment_coefficients()["mean"].to_numpy(), sd=np.sqrt(variances))


def actual_clusters(truth: Any) -> pd.DataFrame:
    """By component of a one-term population: its `units`, `share`, `mean` and `sd`."""
    columns = {
        "units": truth.memberships.value_counts().reindex(truth.shares.index, fill_value=0),
        "share": truth.shares,
        "mean": truth.segment_coefficients.iloc[:, 0],
        "sd": truth.segment_spread.iloc[:, 0],
    }
    return pd.DataFrame(columns)


def density_errors(
    fit: Any, truth: Any, published: Sequence[tuple[float, float, float]]
) -> pd.Series:
    """The L1 distance from the true density, of the fit and of (weight, mean, SD) components."""
    grid = np.linspace(-8, 12, 1001)
    densities = {
        "this fit": fit.density(grid=grid)["mean"].to_numpy(),
        "the thesis": sum(share * stats.norm.pdf(grid, mean, sd) for share, mean, sd in published),
    }
    actual = truth.density(grid)
    errors = {name: np.trapezoid(np.abs(own - actual), grid) for name, own in densities.items()}
    return pd.Series(errors, name="l1_error").rename_axis("estimate")


def beside_true_segments(coefficients: pd.DataFrame, fit: Any, truth: Any) -> pd.DataFrame:
    """Add `true_segment` and `truth` to a table in the order of `fit.segment_coefficients()`.

    A fit numbers its segments by size, so each is matched to the true one of most of its members.
    """
    chances = fit.memberships(probabilities=True).filter(like="segment_")
    matches = chances.groupby(truth.memberships).sum().idxmax().to_numpy()
    return coefficients.assign(
        true_segment=np.repeat(matches, len(fit.terms)),
        truth=truth.segment_coefficients.loc[matches, fit.terms].to_numpy().ravel(),
    )


def true_market_types(truth: Any) -> pd.DataFrame:
    """By true type: its `size` as a share of the markets, and its mix of the true segments."""
    table = truth.type_mix.add_prefix("segment_")
    sizes = truth.market_types.value_counts(normalize=True)
    table.insert(0, "size", sizes.reindex(table.index, fill_value=0.0))
    return table
