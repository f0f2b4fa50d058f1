"""A regression's density with the units integrated out, against SciPy and differences."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, stats

from pybnp.families.regression.linear import Linear
from pybnp.inference.gibbs.integrated import integrated
from pybnp.model.rows import Rows
from pybnp.model.unit_sigmas import joined
from pybnp.population.scale import Scale

UNIT, SCORES = np.repeat(range(3), [1, 4, 6]), np.array([-1.0, 0.2, 1.5])
DESIGN, OUTCOME = np.split(np.random.default_rng(0).integers(-8, 8, (len(UNIT), 3)) / 4, [2], 1)
POINT = np.array([0.3, 0.8, -0.4, -0.5, 0.0, 0.6, -0.2])  # The maps [mu, W], and log sigma.


@pytest.mark.parametrize("floor", [0.0, 0.1])
def test_the_density_and_its_gradient(floor):
    scale = Scale(np.zeros(2), np.eye(2), sigma_floor=floor)
    likelihood = Linear(Rows(DESIGN, UNIT, 3, scale), OUTCOME[:, 0], scale)
    model = SimpleNamespace(likelihood=likelihood, n_terms=2, n_units=3)

    def naive(point):
        maps, (shape, rate) = point[:-1].reshape(2, 3), likelihood.noise_prior
        sigmas = np.hypot(floor, np.exp(point[-1] + 0.5 * SCORES * bool(floor)))
        spread = DESIGN @ maps[:, 1:]
        covariance = spread @ spread.T * (UNIT[:, None] == UNIT) + np.diag(sigmas[UNIT] ** 2)
        prior = stats.invgamma(shape, scale=rate).logpdf(np.exp(2 * point[-1])) + 2 * point[-1]
        return prior + stats.multivariate_normal(DESIGN @ maps[:, 0], covariance).logpdf(OUTCOME.T)

    def ours(point, group):
        own = joined(point[-1], 0.5, SCORES) if floor else {"log_sigma": point[-1:]}
        return integrated(model, point[:-1].reshape(2, 3), 0.0, own, group)

    each, other = np.arange(3), POINT * 1.4
    height, by_maps, by_sigma = ours(POINT, each)
    assert ours(other, each)[0] - height == pytest.approx(naive(other) - naive(POINT))
    slopes = optimize.approx_fprime(POINT, naive)
    # W is upper triangular, so its entry below the diagonal has no slope to check.
    assert np.delete(by_maps.sum(axis=0), 4) == pytest.approx(np.delete(slopes, [4, 6]), abs=1e-4)
    assert by_sigma.sum() == pytest.approx(slopes[-1], abs=1e-4)
    assert ours(POINT, 0 * each)[1][0] == pytest.approx(by_maps.sum(axis=0))
