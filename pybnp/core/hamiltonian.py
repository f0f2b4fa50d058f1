"""The leapfrog integrator of Hamiltonian Monte Carlo (Neal, 2011)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pybnp.core.arrays import Floats


class Point(NamedTuple):
    """g independent targets, which vary fastest in the position. One may have any shape."""

    position: Floats
    log_density: Any  # (g,), or a number
    gradient: Floats  # like position
    byproducts: tuple[Any, ...] = ()


def trajectory(
    start: Point,
    target: Callable[[Floats], Point],
    momentum: Floats,
    size: Floats | float,
    n_steps: int,
    spread: Callable[[Floats, bool], Floats],
) -> tuple[Point, Floats]:
    """The end of a trajectory, and the (g,) log odds of accepting it.

    `spread` multiplies by a factor of the inverse metric if `forwards`, and else by its transpose.
    The momentum is standard normal, and is overwritten.
    """

    def energy(point: Point) -> Floats:
        by_target = momentum.reshape(-1, np.size(point.log_density))
        return 0.5 * np.einsum("ag,ag->g", by_target, by_target) - point.log_density

    first, end = energy(start), start
    for step in range(n_steps):
        momentum += (size if step else size / 2) * spread(end.gradient, False)
        end = target(end.position + size * spread(momentum, True))
    momentum += size / 2 * spread(end.gradient, False)
    return end, first - energy(end)


def transition(
    target: Callable[[Floats], Point],
    position: Floats,
    factor: Floats,
    size: float,
    n_steps: int,
    rng: np.random.Generator,
) -> Point:
    """Where one transition leaves a vector. `factor` times its transpose is the inverse metric."""

    def spread(values: Floats, forwards: bool) -> Floats:
        return factor @ values if forwards else values @ factor

    start, momentum = target(position), rng.standard_normal(len(position))
    end, log_odds = trajectory(start, target, momentum, size, n_steps, spread)
    return end if -rng.standard_exponential() < log_odds[0] else start
