"""The market types that a fit reports. They are found after the segments, whose mix they are."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pybnp.arrays import Floats, Ints
from pybnp.labels.partition import align, best_draw, expected_loss, indicators, information

# Two mixes are one type if a typical market's units would give a smaller chi-square than this.
_TELLING = 4.0


@dataclass(frozen=True)
class Types:
    """t types, from most markets to fewest, over d draws of m markets."""

    of_market: Ints  # (d, m)
    memberships: Floats  # (t, m) probabilities


def find_types(labels: Ints, mixes: Floats, market_sizes: Ints) -> Types:
    """Name the types from (d, m) drawn types and their (d, j, s) mixes of the named segments."""
    n_labels, typical = mixes.shape[1], float(np.median(market_sizes))
    if mixes.shape[2] == 1:
        return Types(np.zeros_like(labels), np.ones((1, labels.shape[1])))
    merged = np.array(
        [_alike(row, mix, typical)[row] for row, mix in zip(labels, mixes, strict=True)]
    )
    memberships = align(merged, n_labels, indicators(best_draw(merged, information)))[1]
    partition = _coarsen(memberships.argmax(axis=0), merged)
    group, memberships = align(merged, n_labels, indicators(partition), rounds=1)
    # Most markets first, then by their first market, so that the draws' noise decides no tie.
    placed = memberships.argmax(axis=0) == np.arange(len(memberships))[:, None]
    order = np.lexsort((placed.argmax(axis=1), -placed.sum(axis=1)))
    return Types(np.argsort(order)[np.take_along_axis(group, merged, axis=1)], memberships[order])


def _alike(labels: Ints, mixes: Floats, market_size: float) -> Ints:
    """For each of one draw's types, the largest type that a market could not tell from it."""
    by_size = np.argsort(-np.bincount(labels, minlength=len(mixes)), kind="stable")
    roots = np.sqrt(mixes)
    chi_square = 4 * market_size * ((roots[:, None] - roots[by_size]) ** 2).sum(axis=2)
    leader = by_size[np.argmax(chi_square < _TELLING, axis=1)]
    return leader[leader]


def _coarsen(partition: Ints, labels: Ints) -> Ints:
    """Merge pairs of groups, or all of them, while that lowers the expected loss."""
    while True:
        options = [partition, np.zeros_like(partition)]
        options += [
            np.where(partition == b, a, partition) for a, b in combinations(np.unique(partition), 2)
        ]
        best = int(np.argmin([expected_loss(option, labels, information) for option in options]))
        if best == 0:
            return partition
        partition = options[best]
