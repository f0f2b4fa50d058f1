"""A move of the components' means that takes each unit along as far as its data allow.

A conjugate draw leaves the units where they are, and a non-centred move shifts them all in full.
Where a component holds both well and poorly informed units, each is held back by one kind. This is
partial non-centring (Papaspiliopoulos, Roberts and Sköld, 2007).
"""

from dataclasses import replace

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import cholesky, expand, solve_both, sum_by_group, summed_inverses
from pybnp.inference.gibbs.chain import Chain
from pybnp.model.model import Model


def move_means(model: Model, chain: Chain, precisions: Floats, root: Floats) -> Floats:
    """`precisions` (p, width, k) are the components', and `root` is `Chain.posterior_root`.

    Returns each unit's log density in its component.
    """
    state, count = chain.state, len(chain.state.means)
    base, labels, first = model.base.at(state), state.labels, state.means.T.copy()
    blocks, whole = expand(precisions).transpose(2, 0, 1), state.precisions
    normals = model.components.own_normals(replace(state, means=0 * state.means), labels)
    shifts = state.shifts(model.covariates)

    def point(means: Floats, coefficients: Floats, fit: Floats, gradient: Floats) -> Point:
        log_prior, pull = normals.at(coefficients - shifts - np.take(means, labels, axis=1))
        offsets = base.mean[:, None] - means
        inward = base.kappa * np.einsum("kab,bk->ak", whole, offsets)
        carried = sum_by_group(solve_both(root, gradient + pull), labels, count)
        slope = np.einsum("kab,bk->ak", blocks, carried) - sum_by_group(pull, labels, count)
        total = np.bincount(labels, fit + log_prior, count) - 0.5 * (inward * offsets).sum(axis=0)
        return Point(means, total, slope + inward, (coefficients, fit, gradient, log_prior))

    def target(means: Floats) -> Point:
        pulls = np.einsum("kab,bk->ak", blocks, means - first)
        coefficients = state.coefficients + solve_both(root, np.take(pulls, labels, axis=1))
        return point(
            means, coefficients, *model.likelihood.evaluate(coefficients, state.parameters)
        )

    covariances = expand(summed_inverses(root, labels, count)).transpose(2, 0, 1)
    # The roots are rounded, so a little is left of each unit's precision even where it has no data.
    sizes = 1.001 * np.bincount(labels, minlength=count)[:, None, None]
    metric = sizes * blocks - blocks @ covariances @ blocks + base.kappa * whole
    start = point(first, state.coefficients, chain.log_likelihood, chain.gradient)
    end, accepted = chain.mean_steps.propose(
        start, target, cholesky(metric.transpose(1, 2, 0).copy()), chain.rng, chain.adaptation
    )
    chain.move_units(accepted[labels], *end.byproducts[:3])
    state.means = np.where(accepted, end.position, first).T.copy()
    return np.where(accepted[labels], end.byproducts[3], start.byproducts[3])
