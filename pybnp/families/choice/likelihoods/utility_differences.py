"""A probit's utility differences, and its accept-reject simulator (Train 2009, chapter 5)."""

import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import cholesky, kernel
from pybnp.families.choice.likelihoods.ghk import sobol_points

# Each task is run on one block of the pool of errors, and neighbours take different blocks.
_BLOCK, _BLOCKS = 256, 32
# Scenarios of different sizes share their errors if they share a pool.
_POOL_DIMENSIONS = 64


@dataclass(frozen=True)
class UtilityDifferences:
    """n winners that each face m rivals. Those of one pattern have the same brands in order."""

    place: Ints  # (n,) among the winners that were asked for
    rows: Ints  # (m + 1, n) the winner's, then its rivals'
    pattern: Ints  # (n,)
    brands: Ints  # (m + 1, patterns)

    @property
    def n_rivals(self) -> int:
        return len(self.rows) - 1

    def leads(self, utilities: Floats) -> Floats:
        """The winner's utility less each rival's, (m, n)."""
        own = utilities[self.rows]
        return own[0] - own[1:]

    def pattern_roots(self, by_brand: Floats, own: Floats) -> Floats:
        """Factors of the covariance of the rivals' errors less the winner's, (m, m, patterns, v).

        The arguments are v values of `BrandErrors.split`.
        """
        brands, places = self.brands, np.arange(len(self.brands))
        shown = by_brand.transpose(1, 2, 0)[brands[:, None], brands]
        shown[places, places] += np.multiply.outer(brands < by_brand.shape[1] - 1, own)
        differences = shown[1:, 1:] - shown[:1, 1:] - shown[1:, :1] + shown[0, 0]
        flat = np.ascontiguousarray(differences).reshape(self.n_rivals, self.n_rivals, -1)
        return cholesky(flat).reshape(differences.shape)

    def roots(self, by_brand: Floats, own: Floats) -> Floats:
        """Each winner's factor at one value of `BrandErrors.split`, (m, m, n)."""
        return self.pattern_roots(by_brand[None], own[None])[..., 0].take(self.pattern, axis=2)


def utility_differences(task_start: Ints, brand: Ints, winners: Ints) -> list[UtilityDifferences]:
    """Group winning rows by the size of their task, largest first. A lone alternative has none."""
    task = np.searchsorted(task_start, winners, side="right") - 1
    sizes, groups = np.diff(task_start)[task], []
    for size in np.unique(sizes[sizes > 1])[::-1]:
        place = np.flatnonzero(sizes == size)
        rows = task_start[task[place]] + np.arange(size)[:, None]
        # Rivals in the order of their brands make for the fewest patterns.
        rank = np.where(rows == winners[place], -1, brand[rows])
        rows = np.take_along_axis(rows, np.argsort(rank, axis=0, kind="stable"), axis=0)
        brands, pattern = np.unique(brand[rows], axis=1, return_inverse=True)
        groups.append(UtilityDifferences(place, rows, pattern.ravel(), brands))
    return groups


def simulated_shares(
    utilities: Floats, task_start: Ints, tasks: Ints, brand: Ints, by_brand: Floats, own: Floats
) -> Floats:
    """How often each row of `tasks` wins under quasi-random errors. Other rows get 0.

    The covariance seeds the errors. So each posterior draw has others, and their noise averages
    out, while two scenarios have the same, and their difference is sharp.
    """
    count, depth = len(by_brand), int(np.diff(task_start).max())
    pool = _pool(max(count + depth, _POOL_DIMENSIONS))[: count + depth]
    rng = np.random.default_rng(zlib.crc32(by_brand.tobytes() + own.tobytes()))
    blocks = (tasks + rng.integers(_BLOCKS)) % _BLOCKS
    flips = np.where(rng.random(len(pool)) < 0.5, -1, 1)
    values, vectors = np.linalg.eigh(by_brand)
    root = vectors * np.sqrt(values.clip(0)) * flips[:count]
    brand_errors = root.astype(np.float32) @ pool[:count]
    own_errors = (np.sqrt(own) * flips[count:, None]).astype(np.float32) * pool[count:]
    return _count_wins(utilities, task_start, tasks, blocks, brand, brand_errors, own_errors)


@cache
def _pool(dimensions: int) -> Floats:
    return np.ascontiguousarray(ndtri(sobol_points(_BLOCK * _BLOCKS, dimensions)), np.float32)


@kernel
def _count_wins(
    utilities: Floats,
    task_start: Ints,
    tasks: Ints,
    blocks: Ints,
    brand: Ints,
    brand_errors: Floats,
    own_errors: Floats,
) -> Floats:
    shares = np.zeros(len(utilities))
    best, winner = np.empty(_BLOCK, np.float32), np.zeros(_BLOCK, np.int32)
    for at, task in enumerate(tasks):
        first, size = task_start[task], task_start[task + 1] - task_start[task]
        start = blocks[at] * _BLOCK
        best[:] = -np.inf
        for slot in range(size):
            utility, code = np.float32(utilities[first + slot]), np.int32(slot)
            real = np.float32(brand[first + slot] < len(brand_errors) - 1)
            common = brand_errors[brand[first + slot], start : start + _BLOCK]
            own = own_errors[slot, start : start + _BLOCK]
            for i in range(_BLOCK):
                total, leader, highest = utility + common[i] + real * own[i], winner[i], best[i]
                winner[i] = code if total > highest else leader
                best[i] = total if total > highest else highest
        for slot in range(size):
            wins, code = np.int32(0), np.int32(slot)
            for i in range(_BLOCK):
                wins = np.int32(wins + np.int32(winner[i] == code))
            shares[first + slot] = wins / _BLOCK
    return shares
