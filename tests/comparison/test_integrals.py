"""Integrated likelihoods against closed forms, quadrature and enumeration."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, log_ndtr, logsumexp

import pybnp as bnp
from pybnp import data_gen
from pybnp.comparison import scores
from pybnp.core import arviz_bridge
from pybnp.fit.integration.integrals import integrate, thinned
from pybnp.fit.observed import Observed
from pybnp.model.parameters import flattened
from pybnp.model.unit_sigmas import split
from pybnp.population.markets import urn_likelihoods
from pybnp.population.normal import covariances_of
from pybnp.tables.groups import Columns, find_groups

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")


def observe(fit, fitted=True):
    return Observed.read(fit, fit.study.arguments["data"], fitted=fitted)


@pytest.fixture(scope="module")
def one_sd(linear, panel, quick):
    arguments = linear["hdp"].study.arguments | {"shared_sigma": True}
    return quick(bnp.fit_regression, **arguments)


def components(fit, state, unit):
    """A unit's (k, p) means and (k, p, p) covariances in the user's units, and sigma."""
    scale = fit.posterior.scale
    means = scale.to_user(state.means + fit.units.covariates[unit] @ state.effects)
    sigma = scale.outcome * np.exp(flattened(state.parameters)[0])
    return means, scale.covariance_to_user(covariances_of(state.roots)), sigma


def linear_fits(fit, state, rows):
    """The log-likelihood of some rows of one unit under each component."""
    means, covariances, sigma = components(fit, state, fit.units.ids.get_loc(rows["unit"].iloc[0]))
    design = np.column_stack([np.ones(len(rows)), rows["x"]])
    noise = sigma**2 * np.eye(len(rows))
    return np.array(
        [
            stats.multivariate_normal.logpdf(rows["y"], design @ m, design @ c @ design.T + noise)
            for m, c in zip(means, covariances, strict=True)
        ]
    )


def test_a_linear_unit_is_multivariate_normal(one_sd, panel):
    fit = one_sd
    found = integrate(observe(fit), 3, np.random.default_rng(0))
    units = [rows for _, rows in panel.data.groupby("unit")]
    expected = [[linear_fits(fit, s, rows) for rows in units] for s in found.posterior.draws]
    np.testing.assert_allclose(found.by_component, np.swapaxes(expected, 1, 2), rtol=1e-5)


def test_a_task_given_its_units_others(one_sd, panel):
    fit, data = one_sd, panel.data
    observed = observe(fit)
    groups = find_groups(data, observed.rows, Columns(None, "unit", None), "task")
    hard = np.array([0, 3, 171])
    draws, _ = scores._integrated_tasks(
        observed, groups, observed.unit, hard, np.random.default_rng(0)
    )
    state = fit.posterior.draws[7]
    for found, task in zip(draws[7], hard, strict=True):
        label = groups.labels[task]
        rows = data[data["unit"] == data["unit"][label]]
        weights = state.log_mixes[fit.units.markets.get_loc(rows["market"].iloc[0])]
        both = [logsumexp(linear_fits(fit, state, r) + weights) for r in (rows, rows.drop(label))]
        assert found == pytest.approx(both[0] - both[1], abs=1e-4)


@pytest.mark.parametrize("fitted", [True, False])
def test_importance_sampling_matches_quadrature(tobit, fitted):
    """Each draw has its own sigma and covariate effects. New units get quadratics from a chain."""
    observed, data = observe(tobit, fitted), tobit.study.arguments["data"]
    found = integrate(observed, 200, np.random.default_rng(0), n_points=128)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    grid = np.array(list(product(nodes, nodes)))
    log_weights = np.log(np.outer(weights, weights).ravel() / (2 * np.pi))
    errors = []
    for draw, (unit, (_, rows)) in product(range(0, 200, 40), enumerate(data.groupby("unit"))):
        state, y = found.posterior.draws[draw], rows["y"].to_numpy()
        means, covariances, sigma = components(tobit, state, unit)
        betas = means[:, None] + grid @ np.linalg.cholesky(covariances).transpose(0, 2, 1)
        latent = betas @ np.array([np.ones(len(rows)), rows["x"]])
        each = np.where(
            y > 0, stats.norm.logpdf(y, latent, sigma), stats.norm.logcdf(0, latent, sigma)
        )
        terms = each.sum(axis=2) + log_weights + state.log_top_weights[:, None]
        errors.append(found.by_unit()[draw, unit] - logsumexp(terms))
    assert abs(np.mean(errors)) < 0.025
    assert np.std(errors) < 0.06
    assert found.effective.min() >= 64


@pytest.fixture(scope="module")
def many_terms(quick):
    """A tobit of 30 terms on 12 of 16 units. No row is censored, so the integrals are normal."""
    rng, names = np.random.default_rng(0), [f"x{at}" for at in range(29)]
    data = pd.DataFrame(rng.normal(size=(640, 29)), columns=names).assign(unit=np.arange(640) // 40)
    slopes = rng.normal(size=29) + 0.1 * rng.normal(size=(16, 29))
    data["y"] = (data[names] * slopes[data["unit"]]).sum(axis=1) + rng.normal(size=640)
    options = {"unit": "unit", "lower": -99, "shared_sigma": True}
    options |= {"formula": f"y ~ {' + '.join(names)}", "heterogeneity": bnp.Normal("diagonal")}
    return quick(bnp.fit_tobit, data.query("unit < 12"), **options), data


@pytest.mark.filterwarnings("ignore:Importance sampling is unreliable")
@pytest.mark.parametrize("fitted", [True, False])
def test_scores_hold_with_many_terms_and_few_units(many_terms, fitted):
    fit, data = many_terms
    data = data[(data["unit"] < 12) == fitted]
    expected = np.empty((len(fit.posterior.draws), data["unit"].nunique()))
    for unit, (_, rows) in enumerate(data.groupby("unit")):
        design = rows.assign(Intercept=1.0)[list(fit.terms)].to_numpy()
        for draw, state in enumerate(fit.posterior.draws):
            (mean,), (covariance,), sigma = components(fit, state, 0)
            covariance = design @ covariance @ design.T + sigma**2 * np.eye(40)
            expected[draw, unit] = stats.multivariate_normal.logpdf(
                rows["y"], design @ mean, covariance
            )
    options = {"method": "loo"} if fitted else {"holdout": data}
    found = bnp.compare({"fit": fit}, "unit", pointwise=True, **options)["fit"]
    held_out = logsumexp(expected, axis=0) - np.log(len(expected))
    np.testing.assert_allclose(
        found, arviz_bridge.psis_loo(expected)[0] if fitted else held_out, atol=0.2
    )


def test_default_scores_of_skewed_likelihoods_match_quadrature(quick):
    """A unit whose outcomes are all alike has a likelihood that is far from any quadratic."""
    population = data_gen.Population({"Intercept": 0.5}, spread=1.5)
    data = data_gen.probit_panel(150, 4, population, seed=1).data
    old, new = data.query("unit <= 100"), data.query("unit > 100")
    fit = quick(bnp.fit_probit, old, formula="y ~ 1", unit="unit", heterogeneity=bnp.Normal())
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    arrays = fit.posterior.draws.arrays
    levels = fit.posterior.scale.to_user(arrays["means"] + nodes[:, None] / arrays["roots"][:, 0])

    def likelihoods(rows):
        signs = 2 * rows["y"].to_numpy().reshape(-1, 4) - 1
        terms = log_ndtr(levels[..., None] * signs).sum(axis=-1)
        return logsumexp(terms, axis=1, b=weights[:, None] / weights.sum())

    left_out = bnp.compare({"fit": fit}, "unit", method="loo")["score"].item()
    assert left_out == pytest.approx(arviz_bridge.psis_loo(likelihoods(old))[0].sum(), abs=0.5)
    held_out = bnp.compare({"fit": fit}, "unit", new)["score"].item()
    assert held_out == pytest.approx(np.log(np.exp(likelihoods(new)).mean(axis=0)).sum(), abs=0.5)


def over_a_grid(fit, state, unit, y):
    """The log-likelihood of a unit's outcomes, with its mean and SD integrated out."""
    nodes, scale = np.linspace(-6, 6, 161), fit.posterior.scale
    log_weights = stats.norm.logpdf(nodes) + np.log(nodes[1] - nodes[0])
    means, covariances, _ = components(fit, state, unit)
    spread = np.sqrt(covariances[:, 0]) * (fit.posterior.population.components.has_spread)
    log_sigma, sigma_spread, _ = split(state.parameters)
    own = np.exp(log_sigma + sigma_spread * nodes)
    mean, sd = (means + spread * nodes)[..., None], scale.outcome * np.hypot(scale.sigma_floor, own)
    hidden = (y == 0) & (fit.title == "Tobit")
    squares = ((y[~hidden] - mean) ** 2).sum(axis=-1, keepdims=True)
    terms = -squares / (2 * sd**2) - (~hidden).sum() * np.log(sd * np.sqrt(2 * np.pi))
    if hidden.any():
        terms += hidden.sum() * log_ndtr(-mean / sd)
    terms += state.log_top_weights[:, None, None] + log_weights[:, None] + log_weights
    return logsumexp(terms)


def noisy_means(model, sigma_spread, structure, quick):
    """Units of 1 to 12 rows, of which one is constant where the noise differs."""
    population = data_gen.Population(
        {"Intercept": 0.7}, covariate_effects={"age": {"Intercept": 1}}
    )
    sim = getattr(data_gen, f"{model}_panel")(24, 12, population, sigma_spread=sigma_spread, seed=1)
    data = sim.data[sim.data.index % 12 < (sim.data["unit"] + 1) // 2]
    data = data.assign(y=data["y"].mask((data["unit"] == 9) & (sigma_spread > 0), 1.0))
    options = sim.arguments | {"heterogeneity": structure, "draws": 400}
    return quick(getattr(bnp, f"fit_{model}"), data, **options), data


@pytest.mark.parametrize("sigma_spread", [0, 0.7])
@pytest.mark.parametrize(
    ("model", "covariance", "bias", "error"),
    [
        ("regression", "full", 0.003, 0.01),
        ("tobit", "none", 0.003, 0.01),
        ("tobit", "full", 0.025, 0.06),
    ],
)
def test_a_units_own_sd_is_integrated_out(model, covariance, bias, error, sigma_spread, quick):
    """By quadrature, or by importance sampling where the coefficients need it."""
    fit, data = noisy_means(model, sigma_spread, bnp.FiniteMixture(2, covariance), quick)
    units = [rows["y"].to_numpy() for _, rows in data.groupby("unit")]
    states = list(thinned(fit.posterior, 200).draws)[::100]
    expected = [[over_a_grid(fit, state, *each) for each in enumerate(units)] for state in states]
    for fitted in (True, False):
        observed = observe(fit, fitted)
        found = integrate(observed, 200, np.random.default_rng(0), n_points=128)
        errors = found.by_unit()[::100] - expected
        assert abs(errors.mean()) < bias
        assert errors.std() < error
        assert found.effective.min() >= 64


def test_a_task_given_its_units_others_and_their_sd(quick):
    fit, data = noisy_means("regression", 0.7, bnp.Normal(), quick)
    observed, hard = observe(fit), np.array([0, 30, 150])
    groups = find_groups(data, observed.rows, Columns(None, "unit", None), "task")
    draws, _ = scores._integrated_tasks(
        observed, groups, observed.unit, hard, np.random.default_rng(0)
    )
    for found, label, unit in zip(draws[7], groups.labels[hard], observed.unit[hard], strict=True):
        y, state = data["y"][data["unit"] == data["unit"][label]], fit.posterior.draws[7]
        both = [over_a_grid(fit, state, unit, own.to_numpy()) for own in (y, y.drop(label))]
        assert found == pytest.approx(both[0] - both[1], abs=0.01)


def test_latent_classes_are_summed(choices, quick):
    structure = bnp.FiniteMixture(2, "none")
    fit = quick(bnp.fit_choice, choices.data, **choices.arguments, heterogeneity=structure)
    found, data = integrate(observe(fit), 2, np.random.default_rng(0)), choices.data
    for state, fits in zip(found.posterior.draws, found.by_component, strict=True):
        odds = np.exp(data[list(fit.terms)] @ fit.posterior.scale.to_user(state.means).T)
        shares = odds / odds.groupby([data["household"], data["trip"]]).transform("sum")
        expected = np.log(shares[data["chosen"] == 1]).groupby(data["household"]).sum()
        np.testing.assert_allclose(fits.T, expected, rtol=1e-5)


def test_a_new_market_draws_one_type_for_all_its_points(densities, points):
    fit = densities["types"]
    observed, rng = observe(fit), np.random.default_rng(0)
    found = integrate(observed, 1, rng).by_market(observed.table.units, rng)[0]
    state, scale = thinned(fit.posterior, 1).draws[0], fit.posterior.scale
    pairs = scale.to_user(state.means), scale.covariance_to_user(covariances_of(state.roots))
    values = points[list(fit.terms)]
    fits = [stats.multivariate_normal.pdf(values, *pair) for pair in zip(*pairs, strict=True)]
    by_type = pd.DataFrame(np.log(np.exp(state.log_mixes) @ fits).T).groupby(points["market"])
    np.testing.assert_allclose(found, logsumexp(by_type.sum() + state.log_type_weights, axis=1))


def test_the_urn_matches_enumeration():
    rng, shapes = np.random.default_rng(0), np.array([1.5, 0.4, 0.02])
    fits = rng.dirichlet([0.4] * 3, 7)
    labels = np.array(list(product(range(3), repeat=7)))
    counts = (labels[:, :, None] == np.arange(3)).sum(axis=1)
    prior = (gammaln(shapes + counts) - gammaln(shapes)).sum(axis=1)
    prior += gammaln(shapes.sum()) - gammaln(shapes.sum() + 7)
    expected = logsumexp(prior + np.log(fits[np.arange(7), labels]).sum(axis=1))
    found = urn_likelihoods(np.tile(fits, (50, 1)), 7 * np.arange(51), shapes, rng.random(350))
    assert found.mean() == pytest.approx(expected, abs=0.01)
    assert found.std() < 0.03


def test_the_urn_copes_with_a_large_market():
    rng, shapes = np.random.default_rng(1), np.array([3.0, 1.0])
    values = rng.normal(np.where(rng.random(500) < 0.2, 0, 1.5))
    fits = stats.norm.pdf(values[:, None], [0, 1.5])
    share = (np.arange(2000) + 0.5) / 2000
    terms = np.log(fits @ [share, 1 - share]).sum(axis=0) + stats.beta.logpdf(share, *shapes)
    found = urn_likelihoods(np.tile(fits, (20, 1)), 500 * np.arange(21), shapes, rng.random(10_000))
    assert found.mean() == pytest.approx(logsumexp(terms) - np.log(2000), abs=0.2)


def test_psis_matches_the_leave_one_out_of_a_normal_mean():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20)
    means = rng.normal(y.mean(), 20**-0.5, (4000, 1))
    draws = np.column_stack([stats.norm.logpdf(y, means), np.zeros(4000)])
    values, shapes = arviz_bridge.psis_loo(draws)
    expected = stats.norm.logpdf(y, (y.sum() - y) / 19, np.sqrt(20 / 19))
    np.testing.assert_allclose(values, [*expected, 0], atol=0.03)
    assert shapes.max() < 0.5
