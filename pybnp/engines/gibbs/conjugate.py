"""Exact draws of the components and the covariates' effects, given the units' coefficients."""

import math

import numpy as np
from scipy import linalg

from pybnp.arrays import Floats
from pybnp.model.model import Model, State
from pybnp.numerics import fill_cholesky, invert_lower, kernel, products_by_group


def draw_components(model: Model, state: State, rng: np.random.Generator) -> None:
    """Draw every mean and precision from its normal-inverse-Wishart posterior."""
    base, p, count = model.base, model.n_terms, len(state.means)
    centred = np.vstack([state.residuals(model) - base.mean[:, None], np.ones(model.n_units)])
    moments = products_by_group(centred, centred, state.labels, count)
    diagonal = model.mixture.covariance == "diagonal"
    freedom = base.nu + moments[:, p, p, None] - (np.full(p, p - 1) if diagonal else np.arange(p))
    offsets, state.roots = _normal_wishart(
        moments,
        base.stretched(state.log_stretch),
        base.kappa,
        diagonal,
        rng.chisquare(freedom),
        rng.standard_normal((count, p, p)),
    )
    state.means = base.mean + offsets


@kernel
def _normal_wishart(
    moments: Floats, scale: Floats, kappa: float, diagonal: bool, squares: Floats, normals: Floats
) -> tuple[Floats, Floats]:
    """Bartlett's construction from (k, p + 1, p + 1) moments about the prior mean.

    The lower triangle of `normals` serves the precision, and its diagonal the mean.
    """
    count, p = squares.shape
    # Factoring the posterior scale back to front gives the lower factor of its inverse.
    reversed_scale = np.zeros((p, p, count))
    for k in range(count):
        for a in range(p):
            for b in range(a if diagonal else 0, a + 1):
                explained = moments[k, a, p] * moments[k, b, p] / (kappa + moments[k, p, p])
                reversed_scale[p - 1 - b, p - 1 - a, k] = scale[a, b] + moments[k, a, b] - explained
    factor = np.zeros((p, p, count))
    fill_cholesky(reversed_scale, np.zeros((p, p, 1)), np.zeros(0, np.int64), factor)
    roots = np.zeros((count, p, p))
    for k in range(count):
        for b in range(p):
            for a in range(b, b + 1 if diagonal else p):
                rest = math.sqrt(squares[k, a]) if a == b else normals[k, a, b]
                for c in range(b, a):
                    rest -= factor[p - 1 - c, p - 1 - a, k] * roots[k, c, b]
                roots[k, a, b] = rest / factor[p - 1 - a, p - 1 - a, k]
    spreads = invert_lower(roots)
    offsets = np.empty((count, p))
    for k in range(count):
        weight = kappa + moments[k, p, p]
        for a in range(p):
            offsets[k, a] = moments[k, a, p] / weight
            for b in range(a, p):
                offsets[k, a] += spreads[k, b, a] * normals[k, b, b] / math.sqrt(weight)
    return offsets, roots


def draw_effects(model: Model, state: State, rng: np.random.Generator) -> None:
    """Draw the covariates' effects: a multivariate regression with a precision per component."""
    covariates, count = model.covariates, len(state.means)
    precisions = state.roots @ state.roots.transpose(0, 2, 1)
    deviations = state.coefficients - np.take(state.means.T, state.labels, axis=1)
    squares = products_by_group(covariates, covariates, state.labels, count)
    crosses = products_by_group(covariates, deviations, state.labels, count)
    size = state.effects.size
    precision = np.tensordot(squares, precisions, (0, 0)).transpose(0, 2, 1, 3).reshape(size, size)
    root = np.linalg.cholesky(precision + np.diag(model.effect_precisions))
    pull = (crosses @ precisions).sum(axis=0).ravel() + root @ rng.standard_normal(size)
    effects = linalg.cho_solve((root, True), pull, check_finite=False)
    state.effects = effects.reshape(state.effects.shape)
