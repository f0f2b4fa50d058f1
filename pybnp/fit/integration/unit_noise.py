"""Integrating each unit's own error SD out of its likelihood.

It works on the raw values of `Centring`, whose posterior is nearly the same in every draw of
the population, whether the spread of SDs is large or next to nothing.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import hermite_e

from pybnp.core.arrays import Floats
from pybnp.core.normal_tail import LOG_ROOT_TWO_PI
from pybnp.model.model import Draws
from pybnp.model.parameters import UNIT_SCORES, Parameters, with_scores
from pybnp.model.unit_sigmas import Centring, split

_NODES, _WEIGHTS = hermite_e.hermegauss(9)
# The variance of a unit's raw value is shrunk towards 1 by this many draws' worth.
_PRIOR_DRAWS = 4


class NoiseQuadrature:
    """Adaptive Gauss-Hermite quadrature, placed by posterior draws of the units' scores."""

    def __init__(self, centring: Centring, draws: Draws) -> None:
        raw = centring.to_raw(draws.parameters)[UNIT_SCORES]
        self._centring, self._centre = centring, raw.mean(axis=0)
        squares = len(raw) * raw.var(axis=0) + _PRIOR_DRAWS
        self._width = np.sqrt(squares / (len(raw) + _PRIOR_DRAWS))

    def normal(self, parameters: Parameters) -> tuple[Floats, Floats]:
        """For one draw's population of SDs: the (n,) means and SDs of the units' scores."""
        mean, sd = self._centring.normal(*split(parameters)[:2])
        return mean + sd * self._centre, sd * self._width

    def nodes(self, parameters: Parameters) -> Iterator[tuple[Parameters, Floats]]:
        """For one draw's population of SDs: the parameters at each node, and (n,) log weights."""
        mean, sd = self.normal(parameters)
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            scores = mean + sd * node
            volume = np.log(weight * sd) + 0.5 * node**2
            yield with_scores(parameters, scores), volume - 0.5 * scores**2 - LOG_ROOT_TWO_PI
