import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from pybnp.data_gen import rates


def test_successes_are_beta_binomial():
    successes = rates(20_000, 10, 2.0, 5.0, seed=1).data["successes"]
    assert_allclose(
        np.bincount(successes) / 20_000, stats.betabinom(10, 2, 5).pmf(range(11)), atol=0.008
    )


def test_many_trials_reveal_each_units_rate():
    sim = rates(3, [10**6, 10**7, 10**8], seed=1)
    assert_allclose(sim.data["successes"] / sim.data["trials"], sim.truth.rates, atol=0.002)
    assert sim.truth.mean == 0.25
