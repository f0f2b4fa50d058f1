"""Regressions and tobits whose units each have an error SD, from the fit to its predictions."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import QUIET, disagreement, public
from scipy import stats
from scipy.special import logsumexp

import pybnp as bnp
from pybnp import data_gen
from pybnp.cli import main
from pybnp.fit import sources
from pybnp.fit.integration.marginal import count_parameters
from pybnp.population.normal import covariances_of

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
FIXTURES = Path(__file__).parents[1] / "storage" / "fixtures" / "format-1"
MODELS = {
    "regression": (bnp.fit_regression, data_gen.regression_panel),
    "tobit": (bnp.fit_tobit, data_gen.tobit_panel),
}
ALIKE = data_gen.Population({"Intercept": 1.0, "price": -1.0}, spread=0)
VARIED = data_gen.Population({"Intercept": 1.0}, spread=0.7)
STRUCTURES = {"normal": bnp.Normal(), "classes": bnp.FiniteMixture(2, "none")}


def quick(model, data, **options):
    with ThreadPoolExecutor(1) as thread:
        settings = {"engine": "gibbs", "chains": 1, "draws": 512, "executor": thread, **QUIET}
        return MODELS[model][0](data, **settings | {"heterogeneity": bnp.Normal()} | options)


@cache
def means(model, structure="normal"):
    """A fit of one term, which a grid can integrate, and its simulation."""
    sim = MODELS[model][1](60, 8, VARIED, 2.0, sigma_spread=0.6, seed=2)
    options = {"heterogeneity": STRUCTURES[structure], "draws": 1024}
    return quick(model, sim.data, **sim.arguments, **options), sim


@pytest.mark.parametrize("model", MODELS)
def test_unequal_noise_is_not_taken_for_unequal_coefficients(model):
    sim = MODELS[model][1](300, 12, ALIKE, sigma_spread=1, seed=1)
    fit, truth = quick(model, sim.data, **sim.arguments), sim.truth.unit_sigmas
    assert fit.spread()["mean"].max() < 0.05
    assert list(fit.parameters().index) == ["sigma", "sigma_spread"]
    np.testing.assert_allclose(fit.parameters()["mean"], 1, atol=0.15)
    table = fit.unit_sigmas()
    assert 0.91 < truth.between(table["lower"], table["upper"]).mean() < 0.99


@pytest.mark.slow
def test_one_sd_invents_a_spread():
    sim = data_gen.tobit_panel(300, 12, ALIKE, sigma_spread=1, seed=1)
    options = sim.arguments | {"chains": 2, "draws": None}
    fits = [quick("tobit", sim.data, **options, shared_sigma=shared) for shared in (False, True)]
    own, shared = (fit.spread()["mean"].max() for fit in fits)
    print(f"Largest spread: {own:.2f} with own SDs, {shared:.2f} with one")
    assert own < 0.05 < shared / 4


@pytest.mark.slow
def test_own_sds_score_better_on_lenks_holdout_profiles():
    data = public("regression/lenk_computers.csv")
    formula, held = "like ~ " + " + ".join(data.loc[:, "hotline":"price"]), data["holdout"] == 1
    options, scores = {"formula": formula, "unit": "subject", "chains": 2, "draws": None}, []
    for shared in (False, True):
        fit = quick("regression", data[~held], **options, shared_sigma=shared)
        error = np.sqrt(np.mean((fit.predict(data[held])["mean"] - data["like"][held]) ** 2))
        scores.append(fit.log_scores(data[held]).mean())
        print(f"shared_sigma={shared}: log score {scores[-1]:.3f}, RMSE {error:.3f}")
    assert scores[0] > scores[1] + 0.03


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("sigma", [1, 1e-3])
@pytest.mark.slow
def test_equal_noise_gives_a_spread_near_zero_that_mixes(model, sigma):
    sim = MODELS[model][1](300, 12, sigma=sigma, seed=1)
    fit = quick(model, sim.data, **sim.arguments)
    assert fit.parameters().loc["sigma_spread", "mean"] < 0.08
    assert fit.diagnostics.table.loc[("shared", "sigma_spread"), "ess"] > 40
    np.testing.assert_allclose(fit.unit_sigmas()["mean"], sigma, rtol=0.15)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_the_engines_agree_with_units_that_are_constant_or_short(model):
    sim = MODELS[model][1](60, 8, data_gen.Population(ALIKE.means), sigma_spread=0.4, seed=3)
    data, unit = sim.data, sim.data["unit"]
    data["y"] = data["y"].mask(unit <= 3, 2.0).mask(unit.between(4, 6), 0.0)
    data = data[(unit < 55) | ~unit.duplicated()]
    gibbs, stan = (
        quick(model, data, **sim.arguments, engine=engine, chains=2, draws=None)
        for engine in ("gibbs", "stan")
    )
    assert gibbs.diagnostics.converged
    assert stan.diagnostics.converged
    assert disagreement(gibbs, stan, ("coef_mean", "coef_sd", "shared")).max() < 3.5
    sigmas = gibbs.unit_sigmas()
    assert sigmas["lower"].min() > 0.03
    assert sigmas.loc[:3, "mean"].max() < 0.1
    assert sigmas.loc[7:, "mean"].median() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("model", MODELS)
def test_one_sd_is_kept_on_request_or_without_units_that_differ(model):
    sim = MODELS[model][1](10, 6, seed=1)
    pooled = {"heterogeneity": bnp.Pooled()}
    for options in ({"shared_sigma": True}, pooled, {"unit": None, "heterogeneity": None}):
        fit = quick(model, sim.data, **sim.arguments | options, draws=16)
        assert list(fit.parameters().index) == ["sigma"]
        assert (fit.unit_sigmas() == fit.parameters().loc["sigma"]).all(axis=None)
    with pytest.raises(TypeError, match="shared_sigma must be True or False"):
        MODELS[model][0].study(sim.data, **sim.arguments, shared_sigma="no")


def new_unit_grid(fit, state):
    """A new unit's mean and SD at the points of a grid, and their log weights."""
    scale, nodes = fit.posterior.scale, np.linspace(-5, 5, 61)
    log_weights = stats.norm.logpdf(nodes) - logsumexp(stats.norm.logpdf(nodes))
    centres, weights = scale.to_user(state.means)[:, 0], state.log_top_weights
    if fit.posterior.population.components.has_spread:
        sd = np.sqrt(scale.covariance_to_user(covariances_of(state.roots)).item())
        centres, weights = centres + sd * nodes, log_weights
    own = np.exp(state.parameters["log_sigma"][0] + state.parameters["sigma_spread"][0] * nodes)
    sigmas = scale.outcome * np.hypot(scale.sigma_floor, own)
    return centres[:, None], sigmas, weights[:, None] + log_weights


def log_likelihood(model, y, mean, sigma):
    return (stats.norm.logcdf if model == "tobit" and y == 0 else stats.norm.logpdf)(y, mean, sigma)


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("model", MODELS)
def test_known_new_and_updated_units_are_scored_with_their_own_sds(model, structure):
    fit, sim = means(model, structure)
    noisy, outcomes = sim.truth.unit_sigmas.idxmax(), [0.0, 1.2, 2.5]
    earlier = {901: [1.1, 1.5, 0.4, 0.9, 2.0, 1.3], 902: [0.0, 7.0, 0.0, 4.0, 0.0], 903: []}
    history = pd.DataFrame(
        [(u, y) for u, own in earlier.items() for y in own], columns=["unit", "y"]
    )
    data = pd.DataFrame({"unit": np.repeat([noisy, *earlier], 3), "y": outcomes * 4})
    scale, place, expected = fit.posterior.scale, fit.units.ids.get_loc(noisy), []
    for number, state in enumerate(fit.posterior.draws):
        own = np.exp(
            state.parameters["log_sigma"][0]
            + state.parameters["sigma_spread"][0] * state.parameters["unit_scores"][place]
        )
        sigma = scale.outcome * np.hypot(scale.sigma_floor, own)
        mean = scale.to_user(state.coefficients[:, place]).item()
        if number % 16 == 0:
            *grid, prior = new_unit_grid(fit, state)
            new = []
            for rows in earlier.values():
                weights = prior + sum(log_likelihood(model, y, *grid) for y in rows)
                weights -= logsumexp(weights)
                new += [logsumexp(weights + log_likelihood(model, y, *grid)) for y in outcomes]
        expected.append([log_likelihood(model, y, mean, sigma) for y in outcomes] + new)
    expected = logsumexp(expected, axis=0) - np.log(len(expected))
    found = fit.log_scores(data, history=history)
    np.testing.assert_allclose(found[:3], expected[:3], atol=1e-5)
    np.testing.assert_allclose(found[3:], expected[3:], atol=0.08)


def test_a_tobit_predicts_a_new_unit_over_the_population_of_sds():
    (fit, _), expected = means("tobit"), []
    for draw in range(0, len(fit.posterior.draws), 8):
        mean, sigma, log_weights = new_unit_grid(fit, fit.posterior.draws[draw])
        seen = stats.norm.cdf(mean / sigma)
        kinds = [mean * seen + sigma * stats.norm.pdf(mean / sigma), mean, 1 - seen]
        expected.append([(np.exp(log_weights) * kind).sum() for kind in kinds])
    new = pd.DataFrame({"unit": [901]})
    found = [fit.predict(new, kind=k)["mean"].item() for k in ("observed", "latent", "censored")]
    np.testing.assert_allclose(found, np.mean(expected, axis=0), rtol=0.03)


@pytest.mark.parametrize("new_units", [False, True])
def test_replicates_have_the_heavy_tails_that_one_sd_cannot_give(new_units):
    own, sim = means("regression")
    shared = quick("regression", sim.data, **sim.arguments, shared_sigma=True)
    outside = [
        bnp.predictive_check(fit, new_units=new_units, replicates=200).table["outside"]
        for fit in (own, shared)
    ]
    assert [each["kurtosis", "y"] for each in outside] == [False, True]


@pytest.mark.parametrize("target", ["task", "unit"])
@pytest.mark.parametrize("model", MODELS)
def test_compare_prefers_own_sds_where_noise_differs(model, target):
    own, sim = means(model)
    fits = {"own": own, "shared": quick(model, sim.data, **sim.arguments, shared_sigma=True)}
    table = bnp.compare(fits, target=target, method="loo")
    assert table.loc["shared", "difference"] < -2 * table.loc["shared", "difference_se"]
    assert count_parameters(own.posterior) == 4


def test_a_saved_fit_keeps_its_sds_and_the_report_explains_them(tmp_path):
    fit, sim = means("tobit")
    fit.save(tmp_path / "fit.nc")
    loaded = bnp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.unit_sigmas(), fit.unit_sigmas(), check_exact=True)
    pd.testing.assert_series_equal(loaded.log_scores(sim.data), fit.log_scores(sim.data))
    again = bnp.fit_tobit.study(sim.data, **loaded.refit_arguments())
    assert again.likelihood.scale.sigma_floor == fit.posterior.scale.sigma_floor
    loaded.report(tmp_path / "report.html")
    assert "Each unit has its own error SD" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("model", MODELS)
def test_a_fit_from_before_the_option_is_refitted_with_its_shared_sd(model):
    old = bnp.load(FIXTURES / f"{model}.nc")
    sizes = {"regression": {"n_units": 12}, "tobit": {"n_units": 10, "upper": 2.0}}[model]
    data = MODELS[model][1](**sizes, n_rows=8, seed=1).data
    assert sources.fitted_to(old, data)
    likelihood = getattr(bnp, f"fit_{model}").study(data, **old.refit_arguments()).likelihood
    assert list(likelihood.report_parameters(likelihood.first_parameters())) == ["sigma"]


@pytest.mark.parametrize("shared", [False, True])
def test_a_study_file_takes_the_option(shared, tmp_path):
    means("regression")[1].data.to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(
        'model = "regression"\ndata = "data.csv"\nformula = "y ~ 1"\nunit = "unit"\n'
        'heterogeneity = "Normal"\nengine = "gibbs"\nchains = 1\ndraws = 32\nseed = 1\n'
        f"shared_sigma = {str(shared).lower()}\n"
    )
    main(["fit", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--quiet"])
    assert len(pd.read_csv(tmp_path / "out" / "parameters.csv")) == 2 - shared
    assert (tmp_path / "out" / "unit_sigmas.csv").exists() != shared
