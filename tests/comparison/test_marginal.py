from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracle import public
from scipy import optimize, stats
from scipy.special import logsumexp

import pybnp as bnp
from pybnp import data_gen
from pybnp.fit.integration import marginal

QUICK = {"engine": "gibbs", "chains": 1, "draws": 300, "seed": 1, "progress": False}
pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
LOG_WEIGHTS = np.log(WEIGHTS / WEIGHTS.sum())
LEVELS = data_gen.Population({"Intercept": 0.5}, spread=0.8)


def highest(log_likelihood, start):
    return -optimize.minimize(lambda x: -log_likelihood(*x), start, method="Nelder-Mead").fun


def over_intercepts(rows):
    """Each unit's log-likelihood, from (units, rows, nodes) terms."""
    return logsumexp(rows.sum(axis=1) + LOG_WEIGHTS, axis=1)


@pytest.fixture(scope="module")
def counts():
    sim = data_gen.count_panel(150, 5, LEVELS, seed=1)
    return bnp.fit_counts(sim.data, "y ~ 1", unit="unit", heterogeneity=bnp.Normal(), **QUICK)


def test_counts_reach_the_maximum_of_quadrature(counts):
    y = counts.study.arguments["data"]["y"].to_numpy().reshape(150, 5, 1)

    def log_likelihood(mean, sd, log_shape):
        shape = np.exp(log_shape)
        chance = shape / (shape + np.exp(mean + sd * NODES))
        return over_intercepts(stats.nbinom.logpmf(y, shape, chance)).sum()

    found = counts.marginal_log_likelihood()
    assert found["parameters"] == 3
    assert found["maximum"] == pytest.approx(highest(log_likelihood, [0.5, 1, 1]), abs=1)
    assert found["mcse"] < 0.7


def test_a_fixed_term_is_one_more_parameter():
    population = data_gen.Population(
        {"Intercept": 0.0, "x": 0.6}, spread={"Intercept": 0.8, "x": 0}
    )
    data = data_gen.probit_panel(150, 6, population, seed=1).data.eval("x = x + 3")
    y, x = (data[name].to_numpy().reshape(150, 6, 1) for name in "yx")

    def log_likelihood(mean, sd, slope):
        return over_intercepts(
            stats.norm.logcdf((2 * y - 1) * (mean + sd * NODES + slope * x))
        ).sum()

    fit = bnp.fit_probit(
        data, "y ~ x", unit="unit", fixed=["x"], heterogeneity=bnp.Normal(), **QUICK
    )
    found = fit.marginal_log_likelihood()
    assert found["parameters"] == 3
    assert found["maximum"] == pytest.approx(highest(log_likelihood, [-2, 1, 1]), abs=1)


@pytest.mark.parametrize("unit", [None, "unit"])
def test_a_linear_model_reaches_its_closed_form(unit):
    data = data_gen.regression_panel(100, 4, LEVELS, seed=1).data.eval("y = 1000 * y")
    y = data["y"].to_numpy().reshape(100, 4) / 1000

    def log_likelihood(mean, sigma, sd):
        covariance = sigma**2 * np.eye(4) + sd**2 * bool(unit)
        return stats.multivariate_normal([mean] * 4, covariance).logpdf(y).sum()

    own = {"heterogeneity": bnp.Normal(), "shared_sigma": True} if unit else {}
    found = bnp.fit_regression(data, "y ~ 1", unit=unit, **own, **QUICK).marginal_log_likelihood()
    expected = highest(log_likelihood, [0, 1, 1]) - 400 * np.log(1000)
    assert found["maximum"] == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("family", ["probit", "tobit"])
def test_a_mixtures_draws_match_quadrature(family):
    """The tobit's units have their own SDs, which take a second integral."""
    population = data_gen.Population({"Intercept": (-0.5, 1.2)}, spread=0.3)
    data = getattr(data_gen, f"{family}_panel")(40, 8, population, seed=1).data
    options = QUICK | {"heterogeneity": bnp.FiniteMixture(2), "draws": 16}
    fit = getattr(bnp, f"fit_{family}")(data, "y ~ 1", unit="unit", **options)
    y, scale, totals = data["y"].to_numpy().reshape(40, 8, 1), fit.posterior.scale, []
    scores, chances = np.polynomial.hermite_e.hermegauss(12)

    def units(means, parameters):
        if family == "probit":
            return over_intercepts(stats.norm.logcdf((2 * y - 1) * means))
        logs = parameters["log_sigma"] + parameters["sigma_spread"] * scores
        each = [
            np.where(y > 0, stats.norm.logpdf(y, means, sd), stats.norm.logcdf(0, means, sd))
            for sd in scale.outcome * np.hypot(scale.sigma_floor, np.exp(logs))
        ]
        return logsumexp(list(map(over_intercepts, each)), 0, chances[:, None] / chances.sum())

    for state in fit.posterior.draws:
        points = scale.to_user((state.means + NODES / state.roots[:, 0])[..., None])[..., 0]
        fits = [units(own, state.parameters) for own in points]
        totals.append(logsumexp(fits + state.log_mixes.T, axis=0).sum())
    assert fit.marginal_log_likelihood()["mean"] == pytest.approx(np.mean(totals), abs=1)


def test_it_waits_until_it_is_needed_and_is_then_saved(counts, tmp_path):
    fresh = replace(counts, marginal=None)
    fresh.study = counts.study
    fresh.predict(counts.study.arguments["data"].head())
    assert fresh.marginal is None
    fresh.save(tmp_path / "fit.nc")
    loaded = bnp.load(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(
        loaded.marginal_log_likelihood(), counts.marginal_log_likelihood()
    )
    assert f"Marginal log-likelihood: {loaded.marginal.mean:,.1f}" in loaded.summary()


def test_a_file_without_it_still_has_a_summary(counts):
    old = replace(counts, marginal=None)
    assert "Marginal" not in old.summary()
    with pytest.raises(ValueError, match="saved without"):
        old.marginal_log_likelihood()


def test_a_fit_is_saved_even_if_its_integrals_fail(counts, tmp_path, monkeypatch):
    monkeypatch.setattr(marginal, "integrate", lambda *_, **__: np.linalg.inv(np.zeros((2, 2))))
    broken = copy(counts)
    broken.marginal = None
    broken.save(tmp_path / "fit.nc")
    assert "could not be computed" in bnp.load(tmp_path / "fit.nc").summary()


def test_a_dirichlet_process_claims_no_maximum():
    sim = data_gen.mixture_points(60, seed=1)
    fit = bnp.fit_density(sim.data, **sim.arguments, **QUICK | {"draws": 50})
    assert np.isnan(fit.marginal_log_likelihood()["maximum"])
    assert "no maximum" in " ".join(fit.summary().split())


def _yogurt():
    names = {"unit": "id", "task": "obsID", "alternative": "brand", "heterogeneity": bnp.Pooled()}
    return bnp.fit_choice, public("choice/yogurt.csv"), "choice ~ price + feat + brand", names


def _mroz():
    data = public("regression/mroz.csv").eval("other = (fincome - hours * wage) / 1000")
    terms = "other + education + experience + I(experience**2) + age + youngkids + oldkids"
    return bnp.fit_tobit, data, f"hours ~ {terms}", {}


def _routes(heterogeneity):
    names = {"unit": "respondent", "task": "task", "alternative": "route"}
    data, formula = public("surveys/swiss_route/swiss_route.csv"), "chosen ~ tt + tc + hw + ch"
    return bnp.fit_choice, data, formula, names | {"heterogeneity": heterogeneity}


def _simulated_maximum(fit, data):
    """Of a logit with independent normal coefficients, on 1,024 Sobol points for each person."""
    routes = data.sort_values(["respondent", "task", "chosen"])[list(fit.terms)].to_numpy()
    gaps = (routes[1::2] - routes[::2]).reshape(-1, 9, 4)
    points = stats.qmc.Sobol(4, seed=1).random(1024)
    z = stats.norm.ppf((points + np.random.default_rng(0).random((len(gaps), 1, 4))) % 1)
    size = fit.spread()["mean"].to_numpy()

    def loss(x):
        margins = gaps * size @ (x[:4] + x[4:] * z).mT
        logs = -np.logaddexp(0, -margins).sum(axis=1)
        totals = logsumexp(logs, axis=1, keepdims=True)
        slopes = (np.exp(logs - totals)[:, None] / (1 + np.exp(margins))).mT @ (gaps * size)
        gradient = np.append(slopes.sum(axis=(0, 1)), (slopes * z).sum(axis=(0, 1)))
        return -(totals - np.log(1024)).sum(), -gradient

    start = np.append(fit.coefficients()["mean"] / size, np.ones(4))
    return -optimize.minimize(loss, start, jac=True, method="L-BFGS-B").fun


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "published"),
    [
        (_yogurt, -2656.888),
        (_mroz, -3819.095),
        (lambda: _routes(bnp.FiniteMixture(2, "none")), -1551.5),
        (lambda: _routes(bnp.Normal("diagonal")), None),
    ],
    ids=["yogurt", "mroz", "two classes", "mixed logit"],
)
def test_it_is_close_to_maximum_likelihood_on_public_data(case, published):
    function, data, formula, options = case()
    fit = function(data, formula, **options, engine="gibbs", chains=2, seed=1, progress=False)
    found, best = fit.marginal_log_likelihood(), published or _simulated_maximum(fit, data)
    print(f"\n{found['maximum']:.1f} ({found['mcse']:.1f}) beside {best:.1f}")
    assert found["maximum"] == pytest.approx(best, abs=2)
