"""Densities of the normal components, for many units at once."""

import math

import numpy as np

from pybnp.arrays import Floats
from pybnp.numerics import kernel

# Beyond this many values the temporaries of one matrix product leave the processor's cache.
_BLOCK = 60_000


def log_densities(points: Floats, means: Floats, roots: Floats) -> Floats:
    """log Normal(point | component) for (p, n) points and k components. Returns (k, n)."""
    count, p = means.shape
    stacked = roots.transpose(0, 2, 1).reshape(count * p, p)
    step = max(_BLOCK // (count * p), 64)
    blocks = [
        _from_whitened(stacked @ points[:, start : start + step], means, roots)
        for start in range(0, points.shape[1], step)
    ]
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


@kernel
def _from_whitened(whitened: Floats, means: Floats, roots: Floats) -> Floats:
    count, p = means.shape
    n = whitened.shape[1]
    result = np.empty((count, n))
    for k in range(count):
        constant = -0.5 * p * math.log(2 * math.pi)
        for a in range(p):
            constant += math.log(roots[k, a, a])
        for i in range(n):
            result[k, i] = constant
        for a in range(p):
            centre = 0.0
            for b in range(a, p):
                centre += roots[k, b, a] * means[k, b]
            for i in range(n):
                result[k, i] -= 0.5 * (whitened[k * p + a, i] - centre) ** 2
    return result


def mixture_gradient(
    points: Floats, means: Floats, precisions: Floats, memberships: Floats
) -> Floats:
    """Gradient of a mixture's log density at (p, n) points, given their (k, n) memberships."""
    count, p = means.shape
    pulls = np.einsum("kab,kb->ak", precisions, means)
    return _less_products(
        pulls @ memberships, precisions.reshape(count, p * p).T @ memberships, points
    )


@kernel
def _less_products(start: Floats, matrices: Floats, points: Floats) -> Floats:
    p, n = points.shape
    for a in range(p):
        for b in range(p):
            for i in range(n):
                start[a, i] -= matrices[a * p + b, i] * points[b, i]
    return start
