"""The multinomial logit."""

import math
from typing import Any, NamedTuple

import numpy as np

from pybnp.arrays import Floats, Ints
from pybnp.likelihoods.base import Likelihood
from pybnp.model.scale import Scale
from pybnp.numerics import exp_nonpositive, kernel

_WIDTH = 128


class Tiles(NamedTuple):
    """Tasks packed `_WIDTH` to a tile, so that one instruction works on several tasks.

    A slot is an alternative's position in its task. A strip holds one term's values in one slot
    across a tile; strips of zeros, which dummies make plenty of, are left out.
    """

    unit: Ints  # (tiles, width)
    size: Ints  # (tiles, width) alternatives in each task; padding has one
    chosen: Ints  # (tiles, width) slot
    first_strip: Ints  # (tiles + 1,)
    strip_slot: Ints
    strip_term: Ints
    strips: Floats  # (strips, width)


class Logit(Likelihood):
    """Tasks in which the alternative of highest utility, plus Gumbel noise, is chosen.

    `design` (rows, p) is in the user's units. `task_start` (tasks + 1,) delimits each task's rows,
    and `chosen` (tasks,) is its chosen row. New tables take the fitted table's `scale`.
    """

    program = "logit"

    def __init__(
        self,
        design: Floats,
        task_start: Ints,
        task_unit: Ints,
        chosen: Ints,
        scale: Scale | None = None,
    ) -> None:
        sizes = np.diff(task_start)
        shifted, self.scale = within_tasks(design, task_start, scale)
        standardised = (shifted @ self.scale.matrix).astype(np.float32)
        self.n_units = int(task_unit.max()) + 1
        chosen_slot = np.maximum(chosen - task_start[:-1], 0)
        self.tiles, self._row_cell = _pack(standardised, sizes, task_unit, chosen_slot)
        self._sizes, self._task_unit, self._chosen = sizes, task_unit, chosen

    def evaluate(self, coefficients: Floats, shared: Floats) -> tuple[Floats, Floats]:
        return _evaluate(coefficients, *self.tiles, np.empty((0, _WIDTH)))

    def expected(self, coefficients: Floats, shared: Floats) -> Floats:
        """Each row's probability of being chosen."""
        probabilities = np.empty((self.tiles.size[:, 0].sum(), _WIDTH))
        _evaluate(coefficients, *self.tiles, probabilities)
        return probabilities.ravel()[self._row_cell]

    def pointwise(self, coefficients: Floats, shared: Floats) -> Floats:
        return np.log(self.expected(coefficients, shared)[self._chosen] + 1e-260)

    def stan_data(self) -> dict[str, Any]:
        tiles = self.tiles
        depth = tiles.size[:, 0].astype(np.int64)
        line = np.repeat(depth.cumsum() - depth, np.diff(tiles.first_strip)) + tiles.strip_slot
        design = np.zeros((depth.sum(), _WIDTH, len(self.scale.offset)))
        design[line, :, tiles.strip_term] = tiles.strips
        return {
            "n_tasks": len(self._sizes),
            "task_unit": self._task_unit + 1,
            "task_size": self._sizes,
            "chosen": self._chosen - (self._sizes.cumsum() - self._sizes) + 1,
            "design": design.reshape(-1, design.shape[2])[self._row_cell],
            "signs": np.zeros(design.shape[2], dtype=int),
        }

    def stan_cost(self) -> float:
        return 0.004 * np.count_nonzero(self.tiles.strips) + 0.015 * len(self._row_cell)


def within_tasks(design: Floats, task_start: Ints, scale: Scale | None) -> tuple[Floats, Scale]:
    """The design with each task's rows brought near zero, and `scale` or one that suits them."""
    low = np.minimum.reduceat(design, task_start[:-1])
    high = np.maximum.reduceat(design, task_start[:-1])
    # Only differences within a task matter. This shift removes large levels and keeps zeros.
    shifted = design - np.repeat(np.clip(0, low, high), np.diff(task_start), axis=0)
    return shifted, scale or _typical_ranges(high - low)


def _typical_ranges(ranges: Floats) -> Scale:
    """Scale each term by its range in the tasks where it varies: a dummy, however rare, keeps 1."""
    typical = np.sqrt((ranges**2).sum(axis=0) / np.count_nonzero(ranges, axis=0))
    return Scale(np.zeros(len(typical)), np.diag(1 / typical))


def _pack(design: Floats, sizes: Ints, task_unit: Ints, chosen: Ints) -> tuple[Tiles, Ints]:
    """Tile the tasks. Also returns each row's flat position in a (slots, width) array."""
    n_tasks, p = len(sizes), design.shape[1]
    n_tiles = -(-n_tasks // _WIDTH)
    # Like sizes together waste no slots; neighbours from different units write to different sums.
    turn = np.arange(n_tasks) - np.searchsorted(task_unit, task_unit)
    place = np.argsort(np.lexsort((task_unit, turn, -sizes)))

    def tiled(values: Ints, padding: int) -> Ints:
        padded = np.full(n_tiles * _WIDTH, padding, dtype=np.uint32)
        padded[place] = values
        return padded.reshape(n_tiles, _WIDTH)

    size = tiled(sizes, 1)
    first_line = np.concatenate([[0], np.cumsum(size.max(axis=1), dtype=np.int64)])
    tile, lane = np.divmod(np.repeat(place, sizes), _WIDTH)
    row_line = first_line[tile] + np.arange(len(design)) - np.repeat(sizes.cumsum() - sizes, sizes)
    dense = np.zeros((first_line[-1], p, _WIDTH), dtype=np.float32)
    dense[row_line, :, lane] = design
    line, term = np.nonzero(dense.any(axis=2))
    slot = line - first_line[np.searchsorted(first_line, line, side="right") - 1]
    tiles = Tiles(
        tiled(task_unit, 0),
        size,
        tiled(chosen, 0),
        np.searchsorted(line, first_line),
        slot.astype(np.uint32),
        term.astype(np.uint32),
        dense[line, term],
    )
    return tiles, row_line * _WIDTH + lane


@kernel
def _evaluate(
    coefficients: Floats,
    unit: Ints,
    size: Ints,
    chosen: Ints,
    first_strip: Ints,
    strip_slot: Ints,
    strip_term: Ints,
    strips: Floats,
    probabilities: Floats,
) -> tuple[Floats, Floats]:
    """Log-likelihoods and gradients. Fills `probabilities` (slots, width) unless it is empty."""
    p, n_units = coefficients.shape
    width = unit.shape[1]
    log_likelihood, gradient = np.zeros(n_units), np.zeros((p, n_units))
    # One log of a product of many denominators is cheaper than a log for each.
    product = np.ones(n_units)
    by_slot, by_term = np.empty((size[0, 0], width)), np.empty((p, width))
    largest, total = np.empty(width), np.empty(width)
    line = 0
    for tile in range(len(unit)):
        depth = size[tile, 0]
        for a in range(p):
            for t in range(width):
                by_term[a, t] = coefficients[a, unit[tile, t]]
        for slot in range(depth):
            for t in range(width):
                by_slot[slot, t] = 0.0 if slot < size[tile, t] else -np.inf
        for strip in range(first_strip[tile], first_strip[tile + 1]):
            slot, a = strip_slot[strip], strip_term[strip]
            for t in range(width):
                by_slot[slot, t] += strips[strip, t] * by_term[a, t]

        for t in range(width):
            largest[t], total[t] = by_slot[0, t], 0.0
        for slot in range(1, depth):
            for t in range(width):
                largest[t] = by_slot[slot, t] if by_slot[slot, t] > largest[t] else largest[t]
        for t in range(width):
            log_likelihood[unit[tile, t]] += by_slot[chosen[tile, t], t] - largest[t]
        for slot in range(depth):
            for t in range(width):
                by_slot[slot, t] = exp_nonpositive(by_slot[slot, t] - largest[t])
                total[t] += by_slot[slot, t]
        for t in range(width):
            i = unit[tile, t]
            product[i] *= total[t]
            if product[i] > 1e200:
                log_likelihood[i] -= math.log(product[i])
                product[i] = 1.0
        for t in range(width):
            total[t] = 1 / total[t]

        if len(probabilities):
            for slot in range(depth):
                for t in range(width):
                    probabilities[line + slot, t] = by_slot[slot, t] * total[t]
            line += depth
            continue
        for slot in range(depth):
            for t in range(width):
                by_slot[slot, t] = (slot == chosen[tile, t]) - by_slot[slot, t] * total[t]
        for a in range(p):
            for t in range(width):
                by_term[a, t] = 0.0
        for strip in range(first_strip[tile], first_strip[tile + 1]):
            slot, a = strip_slot[strip], strip_term[strip]
            for t in range(width):
                by_term[a, t] += strips[strip, t] * by_slot[slot, t]
        for a in range(p):
            for t in range(width):
                gradient[a, unit[tile, t]] += by_term[a, t]
    for i in range(n_units):
        log_likelihood[i] -= math.log(product[i])
    return log_likelihood, gradient
