"""Densities of the normal components, for many points at once."""

import math

import numpy as np

from pybnp.arrays import Floats
from pybnp.cores import joined, side_by_side
from pybnp.numerics import kernel, normalize

# Beyond this many values, the temporaries of one matrix product leave the processor's cache.
_BLOCK = 60_000


class Normals:
    """k normal log densities, each a quadratic polynomial, so that one product evaluates them all.

    `roots` (k, p, p) are the lower factors of the precisions. If they are `diagonal`, the cross
    terms are left out, and the cost grows with p and not its square.
    """

    def __init__(self, means: Floats, roots: Floats, diagonal: bool = False) -> None:
        self._width = 1 if diagonal else means.shape[1]
        self._polynomials = _polynomials(means, roots, self._width)
        self._step = max(_BLOCK // self._polynomials.shape[1], 64)

    def log_densities(self, points: Floats) -> Floats:
        """Each component's log density at (p, n) points, as (k, n)."""

        def of_run(run: slice) -> Floats:
            own = np.ascontiguousarray(points[:, run])
            return self._polynomials @ _monomials(own, self._width)

        return joined(side_by_side(of_run, self._runs(points)))

    def mixture(self, points: Floats, log_weights: Floats) -> tuple[Floats, Floats, Floats]:
        """At (p, n) points: `log_densities`, the mixture's (n,) log density, and its gradient.

        `log_weights` is (k, n), or (k, 1) for all points.
        """

        def of_run(run: slice) -> tuple[Floats, Floats, Floats]:
            own = np.ascontiguousarray(points[:, run])
            fits = self._polynomials @ _monomials(own, self._width)
            weights = log_weights[:, run] if log_weights.shape[1] > 1 else log_weights
            shares, total = normalize(fits + weights)
            return fits, total, _slopes(self._polynomials.T @ shares, own, self._width)

        fits, totals, slopes = zip(*side_by_side(of_run, self._runs(points)), strict=True)
        return joined(fits), joined(totals), joined(slopes)

    def _runs(self, points: Floats) -> list[slice]:
        return [slice(at, at + self._step) for at in range(0, points.shape[1], self._step)]


class OneNormal:
    """`Normals` for a lone component, where whitening the points is cheaper than a polynomial."""

    def __init__(self, mean: Floats, root: Floats) -> None:
        self._mean, self._root = mean[:, None], root
        self._constant = np.log(root.diagonal() / math.sqrt(2 * math.pi)).sum()

    def log_densities(self, points: Floats) -> Floats:
        return self._of_whitened(self._root.T @ (points - self._mean))[None]

    def mixture(self, points: Floats, log_weights: Floats) -> tuple[Floats, Floats, Floats]:
        whitened = self._root.T @ (points - self._mean)
        total = self._of_whitened(whitened)
        return total[None], total, -self._root @ whitened

    def _of_whitened(self, whitened: Floats) -> Floats:
        return self._constant - 0.5 * np.einsum("an,an->n", whitened, whitened)


def log_densities(points: Floats, means: Floats, roots: Floats) -> Floats:
    """log Normal(point | component) for (p, n) points and k components. Returns (k, n)."""
    return Normals(means, roots).log_densities(points)


# The monomials run 1, then for each term a: x[a], and x[a] x[b] for the `width` b up to a.


@kernel
def _polynomials(means: Floats, roots: Floats, width: int) -> Floats:
    count, p = means.shape
    result = np.zeros((count, 1 + p + p * (width + 1) // 2))
    pull = np.empty(p)
    for k in range(count):
        column = 1
        for a in range(p):
            pull[a] = 0.0
        for a in range(p):
            column += 1
            for b in range(max(a + 1 - width, 0), a + 1):
                precision = 0.0
                for c in range(b + 1):
                    precision += roots[k, a, c] * roots[k, b, c]
                result[k, column] = -0.5 * precision if a == b else -precision
                pull[a] += precision * means[k, b]
                pull[b] += precision * means[k, a] * (a != b)
                column += 1
        column = 1
        for a in range(p):
            result[k, column] = pull[a]
            result[k, 0] += math.log(roots[k, a, a] / math.sqrt(2 * math.pi))
            result[k, 0] -= 0.5 * pull[a] * means[k, a]
            column += 1 + min(a + 1, width)
    return result


@kernel
def _monomials(points: Floats, width: int) -> Floats:
    p, n = points.shape
    result = np.empty((1 + p + p * (width + 1) // 2, n))
    for i in range(n):
        result[0, i] = 1.0
    row = 1
    for a in range(p):
        for i in range(n):
            result[row, i] = points[a, i]
        row += 1
        for b in range(max(a + 1 - width, 0), a + 1):
            for i in range(n):
                result[row, i] = points[a, i] * points[b, i]
            row += 1
    return result


@kernel
def _slopes(polynomials: Floats, points: Floats, width: int) -> Floats:
    """The gradient of each point's own polynomial, from (monomials, n) coefficients."""
    p, n = points.shape
    result = np.empty((p, n))
    row = 1
    for a in range(p):
        for i in range(n):
            result[a, i] = polynomials[row, i]
        row += 1
        for b in range(max(a + 1 - width, 0), a + 1):
            for i in range(n):
                result[a, i] += polynomials[row, i] * points[b, i]
            for i in range(n):
                result[b, i] += polynomials[row, i] * points[a, i]
            row += 1
    return result
