"""The map from Stan's raw parameters to the units' coefficients, as fitted to a pilot."""

import numpy as np

from pybnp.inference.stan.units import Followed, UnitMap


def test_one_wild_draw_does_not_set_the_units_scales():
    n, p, rng = 30, 2, np.random.default_rng(0)
    zeros, curvature = np.zeros((n, p)), np.tile(4 * np.eye(p), (n, 1, 1))
    at = Followed(np.zeros((1, p)), np.ones((1, p)), np.zeros((1, p, p)), zeros, np.zeros(p))
    coefficients = rng.normal(1, 0.5, (400, p, n))
    coefficients[7, 0] *= 1000
    units = UnitMap.from_pilot(zeros, curvature, zeros, np.eye(p), coefficients, [at] * 400)
    np.testing.assert_allclose(units.offset, 1, atol=0.1)
    np.testing.assert_allclose(units.root, np.tile(0.5 * np.eye(p), (n, 1, 1)), atol=0.1)
