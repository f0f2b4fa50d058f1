"""Finding terms that separate the outcomes, so that the data bound them on one side only."""

import numpy as np
from scipy.optimize import linprog

from pybnp.arrays import Floats

_FIRST_ROWS = 2000


def separation_notes(design: Floats, side: Floats, terms: tuple[str, ...]) -> tuple[str, ...]:
    """A note if some direction raises the likelihood of censored rows without end.

    `side` is -1 or 1 for a row that is known only to lie below or above a limit, and 0 if seen.
    """
    if not side.any():
        return ()
    scaled = design / np.abs(design).max(axis=0)
    flipped = scaled * np.where(side == 0, 1, side)[:, None]
    # A few rows rule most directions out. Others join only when a direction fails on them.
    rows = np.arange(0, len(side), -(-len(side) // _FIRST_ROWS))
    while True:
        seen = flipped[rows[side[rows] == 0]]
        limits = np.vstack([-flipped[rows], seen])
        gain = flipped[side != 0].sum(axis=0)
        direction = linprog(-gain, limits, np.zeros(len(limits)), bounds=(-1, 1)).x
        if direction is None or gain @ direction < 1e-5:
            return ()
        margins = flipped @ direction
        broken = np.flatnonzero((margins < -1e-6) | ((side == 0) & (margins > 1e-6)))
        broken = np.setdiff1d(broken, rows)
        if not len(broken):
            break
        rows = np.append(rows, broken[:_FIRST_ROWS])
    named = [term for term, size in zip(terms, direction, strict=True) if abs(size) > 1e-6]
    return (
        f"The data are separated: a combination of {named} predicts some outcomes perfectly. The "
        "data give its direction only, and its size comes from the prior.",
    )
