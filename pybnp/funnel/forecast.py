"""From one draw of the firms' coefficients to what each lead will do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from numbers import Real

import numpy as np
from scipy.special import expit, ndtr, ndtri_exp

from pybnp.arrays import Bools, Floats
from pybnp.likelihoods.funnel import Funnel
from pybnp.likelihoods.normal_tail import log_phi
from pybnp.model.scale import Scale
from pybnp.numerics import one_thread
from pybnp.results.new_units import UnitSource
from pybnp.tables.leads import LeadTable

Days = Floats | float
Draw = tuple[Floats, Floats]
"""(p, n) standardised coefficients, and the shared parameters."""

# Stands for an infinite z, so that differences of log tails stay defined.
_FAR = 1e6


def check_horizon(horizon: float, *, finite: bool = False) -> None:
    if not (isinstance(horizon, Real) and horizon > 0) or (finite and np.isinf(horizon)):
        raise ValueError(f"horizon must be a positive number of days, not {horizon!r}.")


@dataclass(frozen=True)
class Curves:
    """Each row's chance of moving as time passes. An `age` is days waited without moving."""

    probit: Floats
    location: Floats
    sigma: Floats
    hurdle: bool

    def chance(self, age: Days, horizon: Days) -> Floats:
        """The chance of moving within `horizon` more days, which may be infinite."""
        slower = self._log_slower(age)
        ever = expit(self._log_moves + slower - self._log_never)
        if np.isinf(horizon).all():
            return ever
        return ever * (1 - np.exp(np.minimum(self._log_slower(age + horizon) - slower, 0)))

    def log_waiting(self, age: Days) -> Floats:
        """The log chance that a lead reaches this age without moving."""
        return np.logaddexp(self._log_never, self._log_moves + self._log_slower(age))

    def median_days(self, age: Days) -> Floats:
        """The median of the further days to the move, if there is one."""
        time = self.location - self.sigma * ndtri_exp(self._log_slower(age) - np.log(2))
        return np.maximum((time if self.hurdle else np.exp(np.minimum(time, 100))) - age, 0)

    def mean_days(self, age: Floats, window: Floats) -> Floats:
        """The mean of the further days to a lognormal move, if it comes within `window` days."""
        start, end = self._z(age), self._z(age + window)
        log_mean = self.location + self.sigma**2 / 2 - _log_between(start, end)
        log_mean += _log_between(start - self.sigma, end - self.sigma)
        return np.clip(np.exp(np.minimum(log_mean, 100)) - age, 0, window)

    @cached_property
    def _log_moves(self) -> Floats:
        return log_phi(self.probit)[0]

    @cached_property
    def _log_never(self) -> Floats:
        return log_phi(-self.probit)[0]

    def _log_slower(self, days: Days) -> Floats:
        return log_phi(-self._z(days))[0]

    def _z(self, days: Days) -> Floats:
        with np.errstate(divide="ignore"):
            # The hurdle's negative times are moves on the first day, so none precede day 0.
            time = np.where(days > 0, days, -np.inf) if self.hurdle else np.log(days)
        return np.clip((time - self.location) / self.sigma, -_FAR, _FAR)


def _log_between(low: Floats, high: Floats) -> Floats:
    """log(Phi(high) - Phi(low)), from whichever tail is the smaller."""
    right = low > 0
    larger, smaller = (log_phi(np.where(right, -a, b))[0] for a, b in ((low, high), (high, low)))
    return larger + np.log(np.maximum(-np.expm1(smaller - larger), 1e-300))


class Forecast:
    """A table's rows under a fit's scale."""

    def __init__(self, table: LeadTable, scale: Scale) -> None:
        self.table, self._scale, self.funnel = table, scale, Funnel(table, scale)

    def curves(self, draw: Draw) -> Curves:
        return Curves(*self.funnel.predictors(*draw), self.table.layout.hurdle)

    def onward(self, draw: Draw) -> Floats:
        """Each row's chance of passing all the later stages, with its predictors as they are."""
        chance = np.ones(len(self.table.days))
        for earlier, funnel in self._later_stages:
            chance[earlier] *= ndtr(funnel.probits(draw[0]))
        return chance

    @cached_property
    def _later_stages(self) -> list[tuple[Bools, Funnel]]:
        later = []
        for at in range(1, len(self.table.stages)):
            earlier = self.table.row_stage < at
            there = replace(self.table.take(earlier), row_stage=np.full(earlier.sum(), at))
            later.append((earlier, Funnel(there, self._scale)))
        return later


def spaced_draws(source: UnitSource, count: int) -> Iterator[Draw]:
    """About `count` evenly spaced draws: an average over many leads needs fewer than one lead."""
    with one_thread():
        yield from islice(source, 0, None, max(len(source) // count, 1))


def resampled(weighted: Iterable[tuple[Floats, Floats]], seed: int) -> Iterator[Floats]:
    """Turn draws of each row's value, with log weights, into draws of equal weight.

    Each row runs an independence sampler, so nothing is stored. Rows share their random numbers,
    so none depends on which others are in the table.
    """
    rng = np.random.default_rng([seed, 1])
    for number, (values, log_weights) in enumerate(weighted):
        if number == 0:
            held, held_weights = values, log_weights
        accepted = log_weights - held_weights >= -rng.standard_exponential()
        held = np.where(accepted, values, held)
        held_weights = np.where(accepted, log_weights, held_weights)
        yield held
