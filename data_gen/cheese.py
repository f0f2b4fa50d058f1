"""A scanner panel of cheese slices, built from the thesis's Tables 3.1 to 3.3."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .checks import check_counts
from .choices import choose
from .population import Population, numbered
from .simulation import Simulation, Truth
from .units import apportion, draw_units

# Table 3.1: dollars per 12 oz., then percentages of trips. The last item is the base.
_SHELF = pd.DataFrame.from_dict(
    {
        "brand1_regular_12": (2.13, 0.114, 1.377, 3.351, 1.489),
        "brand1_regular_16": (2.37, 0.098, 0.209, 0.707, 0.151),
        "brand1_fat_free_12": (2.77, 0.067, 0.029, 0.537, 0.036),
        "brand1_light_12": (2.68, 0.069, 0.011, 0.167, 0.004),
        "brand2_fat_free_12": (2.72, 0.040, 0.004, 0.243, 0.003),
        "brand2_regular_12": (2.17, 0.134, 0.763, 0.931, 0.121),
        "private_regular_12": (1.74, 0.095, 0.780, 1.527, 0.429),
        "private_regular_16": (1.82, 0.064, 0.075, 0.650, 0.088),
    },
    orient="index",
    columns=["price", "price_cut", "display", "feature", "display_and_feature"],
).rename_axis("item")

# Table 3.3, segments I to IV.
_MEANS = {
    "brand1_regular_12": (3.77, -0.94, 1.55, 2.09),
    "brand1_regular_16": (3.45, -2.32, 0.35, 1.11),
    "brand1_fat_free_12": (0.57, -2.29, 4.65, 0.18),
    "brand1_light_12": (-0.82, -3.53, 2.97, -0.31),
    "brand2_fat_free_12": (-0.74, -3.33, 3.39, -0.36),
    "brand2_regular_12": (2.71, -1.45, 0.61, 0.90),
    "private_regular_12": (0.92, 0.89, 1.02, 0.48),
    "price": (-0.35, -0.98, -0.03, -0.61),
    "price_cut": (1.21, 1.79, 0.68, 1.51),
    "display": (1.14, 1.03, 0.79, 0.56),
    "feature": (1.36, 1.04, 0.79, 0.69),
    "display_and_feature": (2.08, 2.52, 2.01, 1.12),
}

# The types are Table 3.2's. The thesis gives neither spread, so both are assumptions.
_POPULATION = Population(
    means=_MEANS,
    spread={term: 0.7 if term in _SHELF.index else 0.3 for term in _MEANS},
    n_markets=73,
    type_mix=((0.19, 0.42, 0.28, 0.11), (0.33, 0.51, 0.16, 0.0), (0.31, 0.28, 0.22, 0.19)),
    type_shares=(0.604, 0.161, 0.235),
    market_size_spread=0.6,
)
_MEAN_PURCHASES = 136_772 / 10_462

# Assumptions: Table 3.1 gives mean prices and cuts, but not how they vary or how often cuts come.
_PRICE_SPREAD = 0.1
_CUT_RATE = 0.2


def cheese_panel(
    n_households: int = 10_462,
    n_markets: int = 73,
    purchases: int | None = None,
    *,
    seed: int | None = None,
) -> Simulation[Truth]:
    """Simulate purchases of 8 items by 4 segments in uneven markets of 3 types.

    Each household makes ``purchases`` purchases, or by default an uneven number that averages
    13.07. The columns are household, market, trip, item, a dummy for each item but the last,
    price, price_cut, display, feature, display_and_feature and chosen.
    """
    check_counts(n_households=n_households, n_markets=n_markets)
    rng = np.random.default_rng(seed)
    population = replace(_POPULATION, n_markets=n_markets)
    units = draw_units(population, numbered(n_households, "household"), rng)
    owners = np.repeat(np.arange(n_households), _count_purchases(n_households, purchases, rng))
    return choose(units, owners, _stock_shelves(len(owners), rng), "trip", _SHELF.index, rng)


def _count_purchases(
    n_households: int, purchases: int | None, rng: np.random.Generator
) -> NDArray[np.int64]:
    if purchases is not None:
        check_counts(purchases=purchases)
        return np.full(n_households, purchases)
    repeats = round(n_households * _MEAN_PURCHASES) - n_households
    return 1 + apportion(repeats, rng.gamma(2.0, size=n_households))


def _stock_shelves(n_trips: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """Return what each trip offers, shape (trips, items, terms), in the order of the terms."""
    n_items = len(_SHELF)
    shape = (n_trips, n_items)
    dummies = np.broadcast_to(np.eye(n_items)[:, :-1], (*shape, n_items - 1))
    # Both multipliers have mean 1, which keeps the table's averages.
    price = _SHELF["price"].to_numpy() * rng.lognormal(
        -(_PRICE_SPREAD**2) / 2, _PRICE_SPREAD, shape
    )
    cut = _SHELF["price_cut"].to_numpy() * rng.uniform(0.25, 1.75, shape)
    cut *= rng.random(shape) < _CUT_RATE

    # One draw among the three promotions and none keeps them exclusive.
    rates = _SHELF.loc[:, "display":].to_numpy() / 100
    promotions = rng.multinomial(1, np.column_stack([rates, 1 - rates.sum(axis=1)]), shape)
    return np.dstack([dummies, price.round(2), cut.round(2), promotions[..., :-1]])
