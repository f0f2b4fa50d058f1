import numpy as np
import pandas as pd
import pytest
from oracle import STRUCTURES, assert_python_matches, assert_stan_matches, log_jacobian
from scipy import integrate, stats
from scipy.special import log_ndtr

import pybnp as bnp
from pybnp.core.normal_tail import log_phi
from pybnp.model.model import Model
from pybnp.model.parameters import flattened, unflattened

KINDS = ["linear", "linear, one SD", "probit", "tobit", "tobit, one SD"]


def small_study(kind, heterogeneity):
    """Five units, of which one has fewer rows than terms and two share a design."""
    rng = np.random.default_rng(1)
    unit = np.repeat(range(5), [1, 4, 4, 6, 3])
    data = pd.DataFrame({"unit": unit, "x": rng.normal(50, 9, 18), "d": rng.integers(2, size=18)})
    data.iloc[5:9, 1:] = data.iloc[1:5, 1:].to_numpy()
    data = data.assign(
        market=unit % 2, age=unit**2, y=rng.normal(3, 4, 18), top=rng.uniform(4, 8, 18)
    )
    options = {"unit": "unit", "unit_covariates": ["age"], "heterogeneity": heterogeneity}
    if kind == "probit":
        return bnp.fit_probit.study(data.assign(y=data.y > 3), "y ~ x + d", **options)
    options["shared_sigma"] = kind.endswith("one SD")
    if kind.startswith("tobit"):
        data["y"] = data.y.clip(0, data.top)
        return bnp.fit_tobit.study(data, "y ~ x + d", upper="top", **options)
    return bnp.fit_regression.study(data, "y ~ x + d", **options)


def naive_sigmas(study, shared):
    """Each unit's error SD, in the user's units."""
    scale = study.likelihood.scale
    if len(shared) < 2:
        return np.full(5, scale.outcome * np.exp(shared.sum()))
    return scale.outcome * np.hypot(scale.sigma_floor, np.exp(shared[0] + shared[1] * shared[2:]))


def naive_terms(kind, study):
    table, scale = study.table, study.likelihood.scale

    def unit_terms(coefficients, shared):
        mean = (table.design * scale.to_user(coefficients)[table.row_unit]).sum(axis=1)
        latent = stats.norm(mean, naive_sigmas(study, shared)[table.row_unit])
        y = table.outcome
        if kind == "probit":
            rows = np.where(y == 1, latent.logsf(0), latent.logcdf(0))
        else:
            limits = [y <= table.lower, y >= table.upper]
            rows = np.select(limits, [latent.logcdf(y), latent.logsf(y)], latent.logpdf(y))
        return np.bincount(table.row_unit, rows)

    return unit_terms


def noise_prior(study):
    shape, scale = study.likelihood.noise_prior
    variance = stats.invgamma(shape, scale=scale)

    def log_prior(shared):
        total = np.sum(variance.logpdf(np.exp(2 * shared[:1])) + 2 * shared[:1])
        if len(shared) > 1:
            total += stats.halfnorm.logpdf(shared[1]) + stats.norm.logpdf(shared[2:]).sum()
            likelihood = study.likelihood
            raw = likelihood.to_stan(unflattened(shared, likelihood.first_parameters()))
            total += log_jacobian(
                lambda x: flattened(likelihood.from_stan({"unit_noise": x})), raw["unit_noise"]
            )
        return total

    return log_prior


def test_log_phi_matches_scipy_far_into_both_tails():
    z = np.concatenate([np.linspace(-40, 40, 4001), -np.logspace(2, 5, 20)])
    values, slopes = log_phi(z)
    np.testing.assert_allclose(values, log_ndtr(z), rtol=1e-11, atol=1e-12)
    hazard = np.exp(stats.norm.logpdf(z) - log_ndtr(z))
    np.testing.assert_allclose(slopes, hazard, rtol=1e-5, atol=1e-100)


@pytest.mark.parametrize("wide", [1, 100])
@pytest.mark.parametrize("kind", KINDS)
def test_python_equals_the_naive_likelihood(kind, wide):
    study = small_study(kind, bnp.Normal())
    assert_python_matches(study.likelihood, naive_terms(kind, study), wide)


@pytest.mark.parametrize("kind", KINDS)
def test_pointwise_terms_add_up_to_the_total(kind):
    likelihood = small_study(kind, bnp.Normal()).likelihood
    point = (
        np.random.default_rng(0).normal(size=(3, 5)),
        {name: x + 0.3 for name, x in likelihood.first_parameters().items()},
    )
    assert likelihood.pointwise(*point).sum() == pytest.approx(likelihood.evaluate(*point)[0].sum())


@pytest.mark.parametrize("kind", ["tobit", "tobit, one SD"])
def test_the_tobit_expects_the_mean_of_the_clipped_outcome(kind):
    study, rng = small_study(kind, bnp.Normal()), np.random.default_rng(0)
    tobit = study.likelihood
    point = (
        rng.normal(size=(3, 5)),
        {name: rng.uniform(0.2, 1, len(x)) for name, x in tobit.first_parameters().items()},
    )
    for mean, sigma, top, expected, censoring in zip(
        tobit.latent(*point),
        naive_sigmas(study, flattened(point[1]))[study.table.row_unit],
        study.table.upper,
        tobit.expected(*point),
        tobit.censoring(*point),
        strict=True,
    ):
        latent = stats.norm(mean, sigma)
        assert expected == pytest.approx(integrate.quad(latent.sf, 0, top)[0])
        assert censoring == pytest.approx(latent.cdf(0) + latent.sf(top))


@pytest.mark.parametrize("heterogeneity", STRUCTURES, ids=repr)
@pytest.mark.parametrize("kind", KINDS)
def test_stan_equals_the_naive_posterior(kind, heterogeneity):
    study = small_study(kind, heterogeneity)
    assert_stan_matches(study, naive_terms(kind, study), noise_prior(study))


@pytest.mark.parametrize("kind", ["probit", "tobit", "tobit, one SD"])
def test_stan_is_exact_far_into_the_tails(kind):
    study = small_study(kind, bnp.Normal())
    assert_stan_matches(study, naive_terms(kind, study), noise_prior(study), wide=200)


@pytest.mark.parametrize("heterogeneity", STRUCTURES, ids=repr)
@pytest.mark.parametrize("kind", ["linear", "linear, one SD"])
def test_stan_integrates_the_coefficients_out_exactly(kind, heterogeneity, monkeypatch):
    monkeypatch.setattr(Model, "stan_integrates", True)
    study = small_study(kind, heterogeneity)
    table, scale = study.table, study.likelihood.scale

    def integrated(centres, covariance, shared):
        totals = []
        for unit, centre in enumerate(scale.to_user(centres)):
            design, y = (values[table.row_unit == unit] for values in (table.design, table.outcome))
            spread = design @ scale.covariance_to_user(covariance) @ design.T
            spread += naive_sigmas(study, shared)[unit] ** 2 * np.eye(len(y))
            totals.append(stats.multivariate_normal(design @ centre, spread).logpdf(y))
        return np.array(totals)

    assert_stan_matches(study, naive_terms(kind, study), noise_prior(study), integrated)


@pytest.mark.parametrize(("heterogeneity", "role"), [(bnp.Normal(), 2), (bnp.DP(), 0)], ids=repr)
def test_a_shared_design_is_summed_out_for_one_normal_only(heterogeneity, role):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"unit": np.repeat(range(20), 4), "x": [0, 1, 2, 3] * 20})
    data["y"] = rng.normal(data["x"])
    study = bnp.fit_regression.study(data, "y ~ x", unit="unit", heterogeneity=heterogeneity)
    assert study.stan_data()["coefficient_role"] == role
