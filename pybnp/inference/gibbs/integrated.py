"""A quadratic log-likelihood with the units of one normal integrated out."""

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import cholesky, invert_lower, products_by_group, solve, summed_inverses
from pybnp.model.model import Model
from pybnp.model.parameters import Parameters


def integrated(
    model: Model, maps: Floats, shifts: Floats | float, parameters: Parameters, group: Ints
) -> tuple[float, Floats, Floats]:
    """The log density at [mu, W], where W W' is the covariance, and the prior of any log sigma.

    Then its gradient by the maps, for one `group` of all units or one of each, (g, p, 1 + p),
    and each unit's by log sigma. They are posterior means of those given the units (Louis, 1982).
    """
    likelihood, p, n, count = model.likelihood, model.n_terms, model.n_units, group[-1] + 1
    centres, root = (
        maps[:, :1].repeat(n, axis=1) + shifts,
        invert_lower(maps[None, :, 1:].mT.copy())[0],
    )
    precision, (fit, gradient) = root @ root.T, likelihood.evaluate(centres, parameters)
    factor = cholesky(likelihood.information(centres, parameters), precision)
    white = solve(factor, gradient, False)
    height = (
        fit.sum() + 0.5 * np.vdot(white, white) - np.log(factor.diagonal() / root.diagonal()).sum()
    )

    gaps, spreads = solve(factor, white, True), precision @ summed_inverses(factor, group, count).T
    pulls = precision @ gaps
    by_maps = products_by_group(pulls, np.vstack([np.ones(n), root.T @ gaps]), group, count)
    lacking = n / count * np.eye(p) - spreads
    by_maps[:, :, 1:] -= lacking @ root
    fit = fit + 0.5 * (((gradient + pulls) * gaps).sum(axis=0) - lacking.trace(0, 1, 2) * count / n)
    log_prior, by_sigma = likelihood.log_sigma_terms(fit, parameters)
    return height + log_prior, by_maps, by_sigma
