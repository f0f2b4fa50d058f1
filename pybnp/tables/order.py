"""An order for rows that have no id of their own, and runs of rows."""

from collections.abc import Iterable

import numpy as np

from pybnp.core.arrays import Floats, Ints


def content_order(columns: Iterable[Floats | Ints], count: int) -> Ints:
    """The order (count,) that sorts by the first column, then the second, and so on.

    Equal to `np.lexsort` on the reversed columns, but it sorts only the rows that are still tied,
    which after one continuous column is hardly any.
    """
    order = np.arange(count)
    tied, run = np.arange(count), np.zeros(count, dtype=np.intp)
    for column in columns:
        if not len(tied):
            break
        distinct, rank = np.unique(column[order[tied]], return_inverse=True)
        combined = run * len(distinct) + rank
        within = np.argsort(combined, kind="stable")
        order[tied] = order[tied[within]]
        run = np.concatenate([[0], np.cumsum(np.diff(combined[within]) > 0)])
        still = np.bincount(run)[run] > 1
        tied, run = tied[still], run[still]
    return order


def runs(lengths: Ints, starts: Ints | int = 0) -> tuple[Ints, Ints]:
    """Ranges of these lengths, end to end: which range each entry is of, and its value."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(lengths) + lengths)[owner]
