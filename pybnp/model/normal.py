"""Densities of the normal components, for many points at once."""

import math

import numpy as np

from pybnp.arrays import Floats
from pybnp.numerics import kernel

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
        return _joined(
            [self._polynomials @ _monomials(part, self._width) for part in self._split(points)]
        )

    def gradient(self, points: Floats, memberships: Floats) -> Floats:
        """Gradient of a mixture's log density at (p, n) points, given their (k, n) memberships."""
        parts = zip(self._split(points), self._split(memberships), strict=True)
        return _joined(
            [_slopes(self._polynomials.T @ shares, part, self._width) for part, shares in parts]
        )

    def _split(self, values: Floats) -> list[Floats]:
        starts = range(0, values.shape[1], self._step)
        return [np.ascontiguousarray(values[:, start : start + self._step]) for start in starts]


def log_densities(points: Floats, means: Floats, roots: Floats) -> Floats:
    """log Normal(point | component) for (p, n) points and k components. Returns (k, n)."""
    return Normals(means, roots).log_densities(points)


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.hstack(parts)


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
