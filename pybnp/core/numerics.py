"""Compiled building blocks. The last axis of every array runs over units, so loops vectorise."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar, cast

import numba
import numpy as np
from threadpoolctl import threadpool_limits

from pybnp.core.arrays import Floats, Ints
from pybnp.core.kernel_cache import follow_imports

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would assume that NaN never occurs, and a sampler must be able to reject one.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}
_RUN = 256
_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


def kernel(function: Function) -> Function:
    """Compile a function on first use and keep the result on disk."""
    return _compiled(function, _OPTIONS)


def inlined(function: Function) -> Function:
    """Compile a scalar function into the loops that call it."""
    return _compiled(function, _OPTIONS | {"forceinline": True})


def _compiled(function: Function, options: dict[str, Any]) -> Function:
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache can be written.
        return cast(Function, numba.njit(**options)(function))
    follow_imports(dispatcher)
    return cast(Function, dispatcher)


@inlined
def exp_nonpositive(x: float) -> float:
    """exp(x) for x <= 0, to 13 digits. A call to libm's exp would stop a loop from vectorising."""
    bounded = x if x > -600.0 else -600.0
    twos = np.int32(bounded * 1.4426950408889634 - 0.5)
    rest = bounded - twos * 0.6931471805599453
    series = 0.0
    for coefficient in _TAYLOR:
        series = series * rest + coefficient
    power = np.int64((np.int64(twos) + 1023) << 52).view(np.float64)
    return series * power if x > -600.0 else 0.0


def compact(matrices: Floats, width: int) -> Floats:
    """The diagonal blocks of (p, p, ...) matrices, one under the other as (p, width, ...)."""
    starts = range(0, len(matrices), width)
    return np.concatenate([matrices[at : at + width, at : at + width] for at in starts])


def expand(blocks: Floats) -> Floats:
    """The (p, p, ...) matrices that have these (p, width, ...) diagonal blocks."""
    p, width = blocks.shape[:2]
    matrices = np.zeros((p, p, *blocks.shape[2:]))
    for at in range(0, p, width):
        matrices[at : at + width, at : at + width] = blocks[at : at + width]
    return matrices


def cholesky(
    matrices: Floats,
    added: Floats | None = None,
    group: Ints | None = None,
    dtype: type = np.float64,
) -> Floats:
    """Lower Cholesky factors of (p, p, n) or `compact` matrices; NaN if not positive definite.

    One matrix may be `added` to all of them first or, of (p, p, g), that of each one's `group`.
    """
    factor: Floats = np.zeros(matrices.shape, dtype)
    added = np.zeros(matrices.shape[:2]) if added is None else added
    group = np.zeros(0, np.int64) if group is None else group
    fill_cholesky(matrices, np.ascontiguousarray(np.atleast_3d(added)), group, factor)
    return factor


@kernel
def fill_cholesky(matrices: Floats, added: Floats, group: Ints, factor: Floats) -> None:
    """`cholesky` for compiled callers. It takes a few units at a time, to stay in the cache."""
    p, width, n = matrices.shape
    own = np.empty((width, width, min(n, _RUN)))
    for start in range(0, n, _RUN):
        count, first = min(n - start, _RUN), np.uint64(start)
        for block in range(0, p, width):
            for a in range(width):
                for b in range(a + 1):
                    rest, extra = own[a, b], added[block + a, b]
                    if len(extra) == 1:
                        rest[:count] = extra[0]
                    else:
                        for i in range(count):
                            rest[i] = extra[np.uint64(group[first + np.uint64(i)])]
                    for i in range(count):
                        rest[i] += matrices[block + a, b, first + np.uint64(i)]
                    for c in range(b):
                        for i in range(count):
                            rest[i] -= own[a, c, i] * own[b, c, i]
                    if a == b:
                        for i in range(count):
                            rest[i] = math.sqrt(rest[i])
                    else:
                        for i in range(count):
                            rest[i] /= own[b, b, i]
                    for i in range(count):
                        factor[block + a, b, first + np.uint64(i)] = rest[i]


@kernel
def solve(factor: Floats, right: Floats, transposed: bool) -> Floats:
    """Solve L x = right, or L' x = right, for factors L from `cholesky` and (p, n) vectors."""
    p, width, n = factor.shape
    solution = np.empty((p, n))
    rest = np.empty(n)
    for step in range(p):
        a = p - 1 - step if transposed else step
        block = a - a % width
        for i in range(n):
            rest[i] = right[a, i]
        for b in range(a + 1 if transposed else block, block + width if transposed else a):
            row, column = max(a, b), min(a, b) - block
            for i in range(n):
                rest[i] -= factor[row, column, i] * solution[b, i]
        for i in range(n):
            solution[a, i] = rest[i] / factor[a, a - block, i]
    return solution


def solve_both(factor: Floats, right: Floats) -> Floats:
    """Solve L L' x = right."""
    return solve(factor, solve(factor, right, False), True)


@kernel
def times_transposed(matrices: Floats, vectors: Floats) -> Floats:
    """M' x, for (p, p, n) or `compact` matrices and (p, n) vectors."""
    p, width, n = matrices.shape
    result = np.zeros((p, n))
    for a in range(p):
        block = a - a % width
        for b in range(width):
            for i in range(n):
                result[block + b, i] += matrices[a, b, i] * vectors[a, i]
    return result


@kernel
def summed_inverses(factor: Floats, group: Ints, n_groups: int) -> Floats:
    """Each group's sum of inverse(L L'), from `compact` factors L. Returns (p, width, g)."""
    p, width, n = factor.shape
    result = np.zeros((p, width, n_groups))
    inverse, entry = np.empty((width, width, n)), np.empty(n)
    for block in range(0, p, width):
        for a in range(width):
            for b in range(a + 1):
                entry[:] = 1.0 * (a == b)
                for c in range(b, a):
                    for i in range(n):
                        entry[i] -= factor[block + a, c, i] * inverse[c, b, i]
                for i in range(n):
                    inverse[a, b, i] = entry[i] / factor[block + a, a, i]
        for a in range(width):
            for b in range(a + 1):
                entry[:] = 0.0
                for c in range(a, width):
                    for i in range(n):
                        entry[i] += inverse[c, a, i] * inverse[c, b, i]
                sums = result[block + a, b]
                if n_groups == 1:
                    sums[0] = entry.sum()
                for i in range(n * (n_groups > 1)):
                    sums[np.uint64(group[i])] += entry[i]
                for g in range(n_groups):
                    result[block + b, a, g] = sums[g]
    return result


@kernel
def invert_lower(factors: Floats) -> Floats:
    """Inverses of (k, p, p) lower triangular matrices."""
    count, p, _ = factors.shape
    inverse = np.zeros((count, p, p))
    for k in range(count):
        for a in range(p):
            inverse[k, a, a] = 1 / factors[k, a, a]
            for b in range(a):
                total = 0.0
                for c in range(b, a):
                    total += factors[k, a, c] * inverse[k, c, b]
                inverse[k, a, b] = -total * inverse[k, a, a]
    return inverse


def apply_by_group(maps: Floats, features: Floats, group: Ints) -> Floats:
    """Each unit's (f, n) features times its group's map, from (g, p, f) maps. Returns (p, n)."""
    return maps[0] @ features if len(maps) == 1 else _apply_by_group(maps, features, group)


@kernel
def _apply_by_group(maps: Floats, features: Floats, group: Ints) -> Floats:
    _, p, n_features = maps.shape
    result = np.empty((p, len(group)))
    own = np.empty(n_features)
    for i in range(len(group)):
        g = np.uint64(group[i])
        for f in range(n_features):
            own[f] = features[f, i]
        for a in range(p):
            total = 0.0
            for f in range(n_features):
                total += maps[g, a, f] * own[f]
            result[a, i] = total
    return result


def products_by_group(values: Floats, features: Floats, group: Ints, n_groups: int) -> Floats:
    """Sum over each group's units of (p, n) values times (f, n) features. Returns (g, p, f)."""
    if n_groups == 1:
        return (values @ features.T)[None]
    return _products_by_group(values, features, group, n_groups)


@kernel
def _products_by_group(values: Floats, features: Floats, group: Ints, n_groups: int) -> Floats:
    p, n_features = len(values), len(features)
    result = np.zeros((n_groups, p, n_features))
    own = np.empty(n_features)
    for i in range(len(group)):
        g = np.uint64(group[i])
        for f in range(n_features):
            own[f] = features[f, i]
        for a in range(p):
            value = values[a, i]
            for f in range(n_features):
                result[g, a, f] += value * own[f]
    return result


@kernel
def sum_by_group(values: Floats, group: Ints, n_groups: int) -> Floats:
    """Sum (p, n) values over each group's units. Returns (p, g)."""
    result = np.zeros((len(values), n_groups))
    # A few rows at once hide the wait for each sum, and many would thrash the cache.
    for start in range(0, len(values), 8):
        rows, sums = values[start : start + 8], result[start : start + 8]
        for i in range(len(group)):
            g = np.uint64(group[i])
            for a in range(len(rows)):
                sums[a, g] += rows[a, i]
    return result


@kernel
def normalize(log_terms: Floats) -> tuple[Floats, Floats]:
    """Turn (k, n) log terms into probabilities over k. Also returns the n log totals."""
    count, n = log_terms.shape
    largest = np.full(n, -np.inf)
    total = np.zeros(n)
    probabilities = np.empty((count, n))
    for k in range(count):
        for i in range(n):
            largest[i] = log_terms[k, i] if log_terms[k, i] > largest[i] else largest[i]
    for k in range(count):
        for i in range(n):
            probabilities[k, i] = exp_nonpositive(log_terms[k, i] - largest[i])
            total[i] += probabilities[k, i]
    for k in range(count):
        for i in range(n):
            probabilities[k, i] /= total[i]
    for i in range(n):
        total[i] = largest[i] + math.log(total[i])
    return probabilities, total


@kernel
def pick(probabilities: Floats, uniforms: Floats) -> Ints:
    """One category for each column of (k, n) probabilities, by inverting its distribution."""
    count, n = probabilities.shape
    picked = np.zeros(n, np.int64)
    below = np.zeros(n)
    for k in range(count - 1):
        for i in range(n):
            below[i] += probabilities[k, i]
            picked[i] += below[i] <= uniforms[i]
    return picked


def on_grid(values: Floats) -> Floats:
    """Round standardised data to single precision.

    Cents and dollars standardise to numbers that differ in the last bits. Rounding makes them
    equal, so that a change of units changes no draw.
    """
    return values.astype(np.float32).astype(np.float64)


def one_thread() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread: chains fill the cores, and threads would change the rounding."""
    return threadpool_limits(1, user_api="blas")
