"""Linear, probit and tobit panels: one latent outcome, observed in three ways."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .checks import check_counts, check_positive
from .population import Population, numbered
from .presets import REGRESSION_SEGMENTS
from .simulation import Simulation, Truth
from .units import draw_units


def regression_panel(
    n_units: int = 300,
    n_rows: int = 20,
    population: Population | None = None,
    sigma: float = 1.0,
    *,
    sigma_spread: float = 0.0,
    seed: int | None = None,
) -> Simulation[Truth]:
    """Simulate ``n_rows`` rows for each unit, with normal errors of standard deviation ``sigma``.

    With ``sigma_spread``, each unit's is ``sigma`` times exp(Normal(0, ``sigma_spread``)).
    The population is ``REGRESSION_SEGMENTS`` unless one is given. The columns are unit, any
    market and covariates, a standard normal column for each term but "Intercept", and y.
    """
    check_counts(n_units=n_units, n_rows=n_rows)
    check_positive(sigma=sigma)
    if not 0 <= sigma_spread < np.inf:
        raise ValueError(f"sigma_spread must be finite and at least 0; got {sigma_spread!r}.")
    population = population or REGRESSION_SEGMENTS
    rng = np.random.default_rng(seed)
    units = draw_units(population, numbered(n_units, "unit"), rng)
    owners = np.repeat(np.arange(n_units), n_rows)

    slopes = [term for term in population.terms if term != "Intercept"]
    predictors = pd.DataFrame(rng.standard_normal((len(owners), len(slopes))), columns=slopes)
    design = predictors.assign(Intercept=1.0)[population.terms].to_numpy()
    errors = rng.standard_normal(len(owners))
    # These come last, so that a seed gives the same units and rows at any spread.
    sigmas = sigma * np.exp(sigma_spread * rng.standard_normal(n_units))
    outcome = (design * units.coefficients[owners]).sum(axis=1) + sigmas[owners] * errors

    right_side = slopes if "Intercept" in population.terms else ["0", *slopes]
    simulation = units.simulation(
        [units.rows(owners), predictors, pd.DataFrame({"y": outcome})],
        formula="y ~ " + (" + ".join(right_side) or "1"),
        unit="unit",
    )
    unit_sigmas = pd.Series(sigmas, units.traits.index, name="sigma")
    truth = replace(simulation.truth, sigma=sigma, unit_sigmas=unit_sigmas)
    return replace(simulation, truth=truth)


def probit_panel(
    n_units: int = 300,
    n_rows: int = 40,
    population: Population | None = None,
    *,
    seed: int | None = None,
) -> Simulation[Truth]:
    """Simulate ``regression_panel`` with y = 1 where the outcome is positive, and 0 elsewhere.

    ``sigma`` is 1, since a probit identifies only the coefficients divided by it.
    """
    latent = regression_panel(n_units, n_rows, population, 1.0, seed=seed)
    return replace(latent, data=latent.data.assign(y=(latent.data["y"] > 0).astype(np.int64)))


def tobit_panel(
    n_units: int = 300,
    n_rows: int = 20,
    population: Population | None = None,
    sigma: float = 1.0,
    lower: float | None = 0.0,
    upper: float | None = None,
    *,
    sigma_spread: float = 0.0,
    seed: int | None = None,
) -> Simulation[Truth]:
    """Simulate ``regression_panel`` with y censored at ``lower`` and ``upper`` (None: no limit)."""
    if not (-np.inf if lower is None else lower) < (np.inf if upper is None else upper):
        raise ValueError(f"lower must be below upper; got {lower} and {upper}.")
    latent = regression_panel(
        n_units, n_rows, population, sigma, sigma_spread=sigma_spread, seed=seed
    )
    return replace(
        latent,
        data=latent.data.assign(y=latent.data["y"].clip(lower, upper)),
        arguments={**latent.arguments, "lower": lower, "upper": upper},
    )
