"""Checks on the single numbers that users pass."""

import math
from numbers import Integral, Real
from typing import Any

from pybnp.core.errors import DataError


def finite_number(value: Any, what: str, *, positive: bool = False) -> float:
    """The value as a float. `what` opens the message if it is not a fitting number."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise DataError(f"{what} must be a finite number, not {value!r}.")
    if positive and float(value) <= 0:
        raise DataError(f"{what} must be above 0, not {value!r}.")
    return float(value)


def check_whole(value: Any, name: str, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        end = "up" if most == math.inf else f"to {most}"
        raise ValueError(f"{name} must be a whole number from {least} {end}, not {value!r}.")
    return int(value)
