"""The logit's tasks, laid out so that one instruction works on several of them.

A lane is up to `_TURNS` tasks of one unit. A band is `_WIDTH` lanes, whose coefficients are fetched
once, and a tile is one task from each lane of a band. A slot is an alternative's position in its
task. A strip holds one term's values in one slot across a tile; strips of zeros, which dummies make
plenty of, are left out.
"""

import math
from typing import NamedTuple

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import exp_nonpositive, kernel

_WIDTH = 64
# A lane multiplies its denominators before taking one log. This many cannot overflow.
_TURNS = 16
NO_LINES = np.empty((0, _WIDTH))


class _Tiles(NamedTuple):
    unit: Ints  # (bands, width)
    first_tile: Ints  # (bands + 1,)
    first_line: Ints  # (tiles + 1,) counts the tiles' slots
    size: Ints  # (tiles, width) alternatives in each task; padding has one
    chosen: Ints  # (tiles, width) slot
    first_strip: Ints  # (tiles + 1,)
    strip_slot: Ints
    strip_term: Ints
    strips: Floats  # (strips, width)


class TiledTasks:
    """The tasks of a run of `units`, sorted by unit, with a standardised (rows, p) design."""

    def __init__(
        self, design: Floats, sizes: Ints, task_unit: Ints, chosen: Ints, units: slice
    ) -> None:
        self._units, self._n_terms = units, design.shape[1]
        task_lane, turn = _lanes(sizes, task_unit)
        band, lane = np.divmod(task_lane, _WIDTH)
        first_tile = _starts(_largest(turn + 1, band))
        tile = first_tile[band] + turn
        first_line = _starts(_largest(sizes, tile))

        def tiled(values: Ints, row: Ints, padding: int) -> Ints:
            padded = np.full((row.max(initial=-1) + 1, _WIDTH), padding, dtype=np.uint32)
            padded[row, lane] = values
            return padded

        row_line = np.repeat(first_line[tile] - _starts(sizes)[:-1], sizes) + np.arange(len(design))
        row_lane = np.repeat(lane, sizes)
        dense = np.zeros((first_line[-1], self._n_terms, _WIDTH), dtype=np.float32)
        dense[row_line, :, row_lane] = design
        line, term = np.nonzero(dense.any(axis=2))
        slot = line - first_line[np.searchsorted(first_line, line, side="right") - 1]
        self._tiles = _Tiles(
            tiled(task_unit - units.start, band, 0),
            first_tile,
            first_line,
            tiled(sizes, tile, 1),
            tiled(chosen, tile, 0),
            np.searchsorted(line, first_line),
            slot.astype(np.uint32),
            term.astype(np.uint32),
            dense[line, term],
        )
        self._row_cell = row_line * _WIDTH + row_lane
        self._depth, self.n_entries = int(sizes.max(initial=1)), int(np.count_nonzero(design))

    def tiled(self, offsets: Floats) -> Floats:
        """A value for each row, laid out as the methods below take their `offsets`."""
        by_line = np.zeros((self._tiles.first_line[-1], _WIDTH))
        by_line.ravel()[self._row_cell] = offsets
        return by_line

    def evaluate(self, coefficients: Floats, offsets: Floats = NO_LINES) -> tuple[Floats, Floats]:
        """These units' log-likelihoods and gradients, at all units' (p, n) coefficients."""
        return self._run(coefficients, offsets, NO_LINES, True)

    def probabilities(self, coefficients: Floats, offsets: Floats = NO_LINES) -> Floats:
        """Each row's chance of being chosen."""
        return self.with_probabilities(coefficients, offsets, evaluates=False)[2]

    def with_probabilities(
        self, coefficients: Floats, offsets: Floats, evaluates: bool = True
    ) -> tuple[Floats, Floats, Floats]:
        """Both of the above."""
        by_line = np.empty((self._tiles.first_line[-1], _WIDTH))
        found = self._run(coefficients, offsets, by_line, evaluates)
        return *found, by_line.ravel()[self._row_cell]

    def design(self) -> Floats:
        """The design that was given."""
        tiles = self._tiles
        line = np.repeat(tiles.first_line[:-1], np.diff(tiles.first_strip)) + tiles.strip_slot
        design = np.zeros((tiles.first_line[-1], _WIDTH, self._n_terms))
        design[line, :, tiles.strip_term] = tiles.strips
        return design.reshape(-1, self._n_terms)[self._row_cell]

    def _run(
        self, coefficients: Floats, offsets: Floats, probabilities: Floats, evaluates: bool
    ) -> tuple[Floats, Floats]:
        own = np.ascontiguousarray(coefficients[:, self._units])
        return _evaluate(own, *self._tiles, self._depth, offsets, probabilities, evaluates)


def _lanes(sizes: Ints, task_unit: Ints) -> tuple[Ints, Ints]:
    """Each task's lane and its turn there. Like sizes and lengths lie together, to save padding."""
    order = np.lexsort((sizes, task_unit))
    place = np.arange(len(order))
    opens = (np.diff(task_unit[order], prepend=-1) != 0) | (np.diff(sizes[order], prepend=-1) != 0)
    # A small table takes short lanes, or its last band would be mostly padding.
    longest = int(np.clip(len(sizes) // (8 * _WIDTH), 1, _TURNS))
    turn = (place - np.maximum.accumulate(place * opens)) % longest
    lane = np.cumsum(turn == 0) - 1
    rank = np.argsort(np.lexsort((-np.bincount(lane), -sizes[order][turn == 0])))
    back = np.argsort(order)
    return rank[lane][back], turn[back]


def _largest(values: Ints, group: Ints) -> Ints:
    largest = np.zeros(group.max(initial=-1) + 1, dtype=np.int64)
    np.maximum.at(largest, group, values)
    return largest


def _starts(counts: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


@kernel
def _evaluate(
    coefficients: Floats,
    unit: Ints,
    first_tile: Ints,
    first_line: Ints,
    size: Ints,
    chosen: Ints,
    first_strip: Ints,
    strip_slot: Ints,
    strip_term: Ints,
    strips: Floats,
    deepest: int,
    offsets: Floats,
    probabilities: Floats,
    evaluates: bool,
) -> tuple[Floats, Floats]:
    """Log-likelihoods and gradients. `offsets` and `probabilities` are (slots, width) or empty."""
    p, n_units = coefficients.shape
    width = _WIDTH
    log_likelihood, gradient = np.zeros(n_units), np.zeros((p, n_units))
    # A vector that straddles two pages is very slow to store, so the rows start on cache lines.
    space = np.empty((deepest + 2 * p + 5) * width)
    skipped = -np.int64(space.ctypes.data) % 64 // 8
    rows = space[skipped : skipped + len(space) - width].reshape(-1, width)
    own, slopes, by_slot = rows[:p], rows[p : 2 * p], rows[2 * p : -4]
    largest, total, lead, product = rows[-4], rows[-3], rows[-2], rows[-1]
    for band in range(len(unit)):
        for a in range(p):
            for t in range(width):
                own[a, t], slopes[a, t] = coefficients[a, unit[band, t]], 0.0
        for t in range(width):
            lead[t], product[t] = 0.0, 1.0

        for tile in range(first_tile[band], first_tile[band + 1]):
            depth = first_line[tile + 1] - first_line[tile]
            for slot in range(depth):
                for t in range(width):
                    by_slot[slot, t] = 0.0 if slot < size[tile, t] else -np.inf
            if len(offsets):
                for slot in range(depth):
                    for t in range(width):
                        by_slot[slot, t] += offsets[first_line[tile] + slot, t]
            for strip in range(first_strip[tile], first_strip[tile + 1]):
                slot, a = strip_slot[strip], strip_term[strip]
                for t in range(width):
                    by_slot[slot, t] += strips[strip, t] * own[a, t]

            for t in range(width):
                largest[t], total[t] = by_slot[0, t], 0.0
            for slot in range(1, depth):
                for t in range(width):
                    largest[t] = by_slot[slot, t] if by_slot[slot, t] > largest[t] else largest[t]
            for t in range(width):
                lead[t] += by_slot[chosen[tile, t], t] - largest[t]
            for slot in range(depth):
                for t in range(width):
                    by_slot[slot, t] = exp_nonpositive(by_slot[slot, t] - largest[t])
                    total[t] += by_slot[slot, t]
            for t in range(width):
                product[t] *= total[t]
                total[t] = 1 / total[t]

            if len(probabilities):
                for slot in range(depth):
                    for t in range(width):
                        probabilities[first_line[tile] + slot, t] = by_slot[slot, t] * total[t]
            if not evaluates:
                continue
            for slot in range(depth):
                for t in range(width):
                    by_slot[slot, t] = (slot == chosen[tile, t]) - by_slot[slot, t] * total[t]
            for strip in range(first_strip[tile], first_strip[tile + 1]):
                slot, a = strip_slot[strip], strip_term[strip]
                for t in range(width):
                    slopes[a, t] += strips[strip, t] * by_slot[slot, t]

        if not evaluates:
            continue
        for t in range(width):
            log_likelihood[unit[band, t]] += lead[t] - math.log(product[t])
        for a in range(p):
            for t in range(width):
                gradient[a, unit[band, t]] += slopes[a, t]
    return log_likelihood, gradient
