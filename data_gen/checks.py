"""Argument checks that the generators share."""

from numbers import Integral

import numpy as np


def check_counts(minimum: int = 1, **counts: object) -> None:
    """Raise a ValueError unless every value is a whole number of at least ``minimum``."""
    for name, count in counts.items():
        if not isinstance(count, Integral) or int(count) < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}; got {count!r}.")


def check_positive(**values: float) -> None:
    """Raise a ValueError unless every value is positive and finite."""
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive and finite; got {value!r}.")
