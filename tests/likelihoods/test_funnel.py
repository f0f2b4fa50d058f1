import numpy as np
import pandas as pd
import pytest
from oracle import STRUCTURES, assert_python_matches, assert_stan_matches
from scipy import stats

import pybnp as bnp
from pybnp.likelihoods.rows import NOISE_PRIOR


def small_study(heterogeneity, hurdle=False):
    """Four firms, one absent from the second stage, and every kind of outcome."""
    rng = np.random.default_rng(1)
    status = ["moved", "open", "lost", "moved", "moved", "open"] * 3
    data = pd.DataFrame(
        {
            "lead": range(18),
            "firm": [0, 0, 0, 1, 1, 2, 2, 3, 3, 3, 0, 0, 2, 2, 2, 3, 3, 3],
            "stage": np.repeat([1, 2], [10, 8]),
            "x": rng.normal(50, 9, 18),
            "entered": rng.uniform(0, 50, 18),
            "status": np.where(np.equal(status, "open") & hurdle, "lost", status),
        }
    )
    days = rng.uniform(1, 45, 18)
    days[[3, 12]] = 0, 0.2
    data["exited"] = (data.entered + days).where(data.status != "open")
    if not hurdle:
        data.loc[5, "entered"] = 100
    data = data.assign(market=data.firm % 2, size=data.firm**2)
    options = {"unit_covariates": ["size"], "heterogeneity": heterogeneity, "hurdle": hurdle}
    return bnp.fit_funnel.study(data, "~ x", unit="firm", as_of=100, **options)


def naive_rows(study, coefficients, shared):
    table, likelihood = study.table, study.likelihood
    own = likelihood.scale.to_user(coefficients).reshape(-1, 2, 2, 2)
    probit, location = np.einsum("rt,rpt->pr", table.design, own[table.row_unit, table.row_stage])
    sigma = np.array(list(likelihood.report_shared(shared).values()))[table.row_stage]
    moves, never = stats.norm.logcdf(probit), stats.norm.logsf(probit)
    time, days, quick = stats.norm(location, sigma), table.days, table.days < 0.5
    if table.layout.hurdle:
        moved, others = np.where(quick, time.logcdf(0.5), time.logpdf(days)), never
    else:
        log_days = np.log(np.where(days > 0, days, 1))
        moved = np.where(quick, time.logcdf(np.log(0.5)), time.logpdf(log_days) - log_days)
        others = np.where(days > 0, np.logaddexp(never, moves + time.logsf(log_days)), 0)
    return np.where(table.moved, moves + moved, others)


def naive_terms(study):
    return lambda *point: np.bincount(study.table.row_unit, naive_rows(study, *point))


def noise_prior(shared):
    prior = stats.invgamma(NOISE_PRIOR[0], scale=NOISE_PRIOR[1])
    return np.sum(prior.logpdf(np.exp(2 * shared)) + 2 * shared)


@pytest.mark.parametrize("wide", [1, 100])
@pytest.mark.parametrize("hurdle", [False, True])
def test_python_equals_the_naive_likelihood(hurdle, wide):
    study = small_study(bnp.Normal(), hurdle)
    assert_python_matches(study.likelihood, naive_terms(study), wide)


@pytest.mark.parametrize("hurdle", [False, True])
def test_pointwise_terms_follow_the_rows(hurdle):
    study = small_study(bnp.Normal(), hurdle)
    coefficients, shared = np.random.default_rng(0).normal(size=(8, 4)), np.array([0.3, -0.2])
    expected = naive_rows(study, coefficients.T, shared)
    np.testing.assert_allclose(study.likelihood.pointwise(coefficients, shared), expected, 1e-5)


def test_stages_are_blocks_that_do_not_interact():
    study = small_study(bnp.Normal())
    assert study.terms[1:5] == ("1:moves:x", "1:time:Intercept", "1:time:x", "2:moves:Intercept")
    assert study.likelihood.n_blocks == 2
    first, shared = np.random.default_rng(0).normal(size=(8, 4)), np.zeros(2)
    second = first + (np.arange(8) >= 4)[:, None]
    gradients = [study.likelihood.evaluate(point, shared)[1] for point in (first, second)]
    np.testing.assert_array_equal(gradients[0][:4], gradients[1][:4])
    assert not gradients[0][4:, 1].any()


def test_sigmas_are_drawn_from_their_conditional_posterior():
    study, rng = small_study(bnp.Normal()), np.random.default_rng(0)
    coefficients, shared, draws = rng.normal(0, 0.3, (8, 4)), np.zeros(2), []
    for _ in range(1500):
        draws.append(shared := study.likelihood.draw_shared(coefficients, shared, rng))
    grid = np.linspace(-3, 4, 71)
    by_stage = [
        np.bincount(study.table.row_stage, naive_rows(study, coefficients.T, np.full(2, value)))
        + noise_prior(value)
        for value in grid
    ]
    weights = np.exp(by_stage - np.max(by_stage, axis=0))
    np.testing.assert_allclose(np.mean(draws, axis=0), grid @ weights / weights.sum(0), atol=0.05)


@pytest.mark.parametrize("heterogeneity", [*STRUCTURES, bnp.Normal("full")], ids=repr)
def test_stan_equals_the_naive_posterior(heterogeneity):
    study = small_study(heterogeneity)
    assert_stan_matches(study, naive_terms(study), noise_prior)


@pytest.mark.parametrize(("hurdle", "wide"), [(True, 1), (True, 100), (False, 100)])
def test_stan_is_exact_for_the_hurdle_and_far_into_the_tails(hurdle, wide):
    study = small_study(bnp.Normal(), hurdle)
    assert_stan_matches(study, naive_terms(study), noise_prior, wide=wide)
