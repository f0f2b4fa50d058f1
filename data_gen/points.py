"""Points from a normal mixture, for density estimation."""

import numpy as np
import pandas as pd

from .checks import check_counts
from .population import Population
from .presets import THREE_SEGMENTS
from .simulation import Simulation, Truth
from .units import draw_units

_THESIS_DENSITY = Population(
    {"x": (-1.0, 0.0, 1.0)}, shares=(0.1, 0.5, 0.4), spread=(0.2, 1.0, 0.4)
)


def thesis_density(n: int = 1000, *, seed: int | None = None) -> Simulation[Truth]:
    """Simulate the thesis's eq. 2.16: three overlapping normals, in the column x."""
    return mixture_points(n, _THESIS_DENSITY, seed=seed)


def mixture_points(
    n: int = 1000, population: Population | None = None, *, seed: int | None = None
) -> Simulation[Truth]:
    """Simulate ``n`` points, from ``THREE_SEGMENTS`` unless a population is given.

    The columns are any market and covariates, then the terms. Each row is a unit, so the truth
    shares the data's index.
    """
    check_counts(n=n)
    population = population or THREE_SEGMENTS
    units = draw_units(population, pd.RangeIndex(n), np.random.default_rng(seed))
    return units.simulation([units.traits, units.truth.unit_coefficients], columns=population.terms)
