"""Whether default fits' 95% intervals hold the truth on ordinary work. Run with `-m slow -s`."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, product

import loky
import numpy as np
import pandas as pd
import pytest
from oracle import public

import pybnp as bnp
from pybnp import data_gen

INTERVALS = 200
# Of 200 intervals, the share held errs by two points, so a quick case near a bound takes more.
MORE_INTERVALS = {"one normal": 1000}
FIRST_SEED = 300


def panel(seed):
    return bnp.fit_choice, data_gen.choice_panel(population=data_gen.ONE_NORMAL, seed=seed)


def conjoint(n_attributes, seed):
    return bnp.fit_choice, data_gen.conjoint_study(levels=(5,) * n_attributes, seed=seed)


def uneven_conjoint(seed):
    """Each level has its own SD, and two common factors correlate them all."""
    rng = np.random.default_rng([seed, 1])
    loadings = rng.normal(0, 0.55, (30, 2))
    shape = loadings @ loadings.T + np.eye(30)
    sizes = rng.uniform(0.25, 1.1, 30) / np.sqrt(np.diag(shape))
    covariance = shape * np.outer(sizes, sizes)
    return bnp.fit_choice, data_gen.conjoint_study(covariance=covariance, seed=seed)


def unequal_noise(seed):
    means = {"Intercept": 1.0} | {f"x{number}": 0.5 * (-1) ** number for number in range(5)}
    spread = dict(zip(means, [0.8, 0.15, 0.25, 0.4, 0.5, 0.7], strict=True))
    population = data_gen.Population(means, spread=spread)
    simulation = data_gen.regression_panel(300, 12, population, sigma_spread=1.0, seed=seed)
    return bnp.fit_regression, simulation


def orange_juice(seed):
    """One brand's real prices and promotions, with sales from stores that hardly differ on two."""
    data = public("panels/orange_juice/sales.csv").query("brand == 1")
    means = {"Intercept": 1.0, "log(price)": -2.5, "deal": 0.05, "feat": 0.55}
    spread = dict(zip(means, [0.5, 0.15, 0.02, 0.05], strict=True))
    store, stores = pd.factorize(data["store"], sort=True)
    population = data_gen.Population(means, spread=spread)
    truth = data_gen.regression_panel(len(stores), 1, population, seed=seed).truth
    design = np.column_stack([np.ones(len(data)), np.log(data["price"]), data[["deal", "feat"]]])
    expected = (design * truth.unit_coefficients.to_numpy()[store]).sum(axis=1)
    data = data.assign(y=np.random.default_rng([seed, 1]).normal(expected, 0.4))
    arguments = {"formula": "y ~ log(price) + deal + feat", "unit": "store"}
    return bnp.fit_regression, data_gen.Simulation(data, truth, arguments)


CASES = {
    "one normal": panel,
    "24 terms": partial(conjoint, 6),
    "40 terms": partial(conjoint, 10),
    "uneven spreads": uneven_conjoint,
    "orange juice": orange_juice,
    "unequal noise": unequal_noise,
}
# test_default_prior.py fits `DP()` to that normal, and to two populations that are not normal.
FITS = [fit for fit in product(CASES, ["Normal", "DP"]) if fit != ("one normal", "DP")]


def trial(case, heterogeneity, seed):
    function, simulation = CASES[case](seed)
    with ThreadPoolExecutor(1) as thread, warnings.catch_warnings():
        warnings.simplefilter("ignore", bnp.ConvergenceWarning)
        options = {"engine": "gibbs", "seed": seed, "progress": False, "executor": thread}
        fit = function(
            simulation.data, **simulation.arguments, heterogeneity=heterogeneity, **options
        )
    truth = simulation.truth
    tables = {
        "means": (fit.coefficients(), truth.shares @ truth.segment_coefficients),
        "spreads": (fit.spread(), truth.unit_coefficients.std(ddof=0)),
    }
    held = {
        name: true[fit.terms].between(table["lower"], table["upper"])
        for name, (table, true) in tables.items()
    }
    ratio = fit.spread()["mean"] / tables["spreads"][1]
    figures = {"converged": fit.diagnostics.converged, "draws": fit.posterior.draws_per_chain}
    return pd.DataFrame(held).assign(ratio=ratio, **figures)


def seeds(case):
    total = 0
    for seed in count(FIRST_SEED):
        if total >= MORE_INTERVALS.get(case, INTERVALS):
            return
        total += CASES[case](seed)[1].truth.unit_coefficients.shape[1]
        yield seed


@pytest.mark.slow
@pytest.mark.parametrize(("case", "kind"), FITS)
def test_intervals_hold_the_truth(case, kind):
    heterogeneity = getattr(bnp, kind)()
    with loky.ProcessPoolExecutor() as executor:
        rows = pd.concat(executor.map(partial(trial, case, heterogeneity), list(seeds(case))))
    print(f"\n{case}, {kind}, {len(rows)} intervals: {rows.mean().round(3).to_dict()}")
    if case in MORE_INTERVALS:
        print(rows.groupby(level=0).mean().round(3))
    assert rows[["means", "spreads"]].mean().between(0.9, 0.98).all()
