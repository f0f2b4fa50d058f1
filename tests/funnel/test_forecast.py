import numpy as np
import pytest
from scipy import stats

from pybnp.funnel.forecast import Curves, resampled


def curves(hurdle=False):
    rng = np.random.default_rng(0)
    location, sigma = rng.uniform(2, 4, 6), rng.uniform(0.4, 1.5, 6)
    if hurdle:
        location, sigma = 10 * location, 10 * sigma
    time = stats.norm(location, sigma) if hurdle else stats.lognorm(sigma, scale=np.exp(location))
    probit = rng.normal(size=6)
    return Curves(probit, location, sigma, hurdle), stats.norm.cdf(probit), time


@pytest.mark.parametrize("horizon", [7, 90, np.inf])
@pytest.mark.parametrize("age", [0, 3.5, 60])
@pytest.mark.parametrize("hurdle", [False, True])
def test_the_chance_of_moving_follows_the_closed_form(hurdle, age, horizon):
    own, p, time = curves(hurdle)
    slower = time.sf(age) if age else 1
    waiting = 1 - p + p * slower
    expected = p * (slower - time.sf(age + horizon)) / waiting
    np.testing.assert_allclose(own.chance(age, horizon), expected, rtol=1e-7)
    np.testing.assert_allclose(np.exp(own.log_waiting(age)), waiting)
    np.testing.assert_allclose(time.sf(age + own.median_days(age)), slower / 2)


@pytest.mark.parametrize(("age", "window"), [(0, 50), (20, 5), (300, 100)])
def test_mean_days_are_those_of_moves_within_the_window(age, window):
    own, _, _ = curves()
    expected = [
        stats.lognorm(sigma, scale=np.exp(mean)).expect(lb=age, ub=age + window, conditional=True)
        for mean, sigma in zip(own.location, own.sigma, strict=True)
    ]
    days = own.mean_days(np.full(6, float(age)), np.full(6, float(window)))
    np.testing.assert_allclose(days + age, expected, rtol=1e-5)


def test_far_tails_stay_finite():
    own = Curves(np.array([60.0, -60, 60]), np.array([0.0, 0, 50]), np.full(3, 0.05), False)
    assert ((own.chance(1e4, 30) >= 0) & (own.chance(1e4, 30) <= 1)).all()
    assert np.isfinite([own.median_days(1e4), own.log_waiting(1e4)]).all()


def test_resampling_follows_each_rows_weights():
    values = np.repeat(np.random.default_rng(0).normal(size=(10_000, 1)), 2, axis=1)
    draws = np.array(list(resampled(((row, row * [0, 0.5]) for row in values), seed=1)))
    np.testing.assert_array_equal(draws[:, 0], values[:, 0])
    # Tilting a standard normal by exp(x / 2) moves its mean to 1 / 2.
    assert draws[:, 1].mean() == pytest.approx(0.5, abs=0.05)
