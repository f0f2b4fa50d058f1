"""Counts, as comparisons and predictive checks see them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betaln, gammaln

from pybnp.core import arviz_bridge
from pybnp.core.arrays import Floats, Ints
from pybnp.families.rates.chains import RatesPosterior
from pybnp.families.rates.table import CountRows
from pybnp.fit.observed import ClosedForm, Generator, Statistics, shape, spaced
from pybnp.io.ids import positions
from pybnp.results.log_likelihood import MarginalLikelihood
from pybnp.tables.groups import Groups, nest

_VALUES, _FEWEST_DRAWS = 2e7, 200


class Successes(ClosedForm):
    """The units' rates integrate out exactly."""

    @cached_property
    def rows(self) -> Ints:
        return np.arange(len(self.frame))

    @property
    def outcome(self) -> Floats:
        return self.table.successes

    def predicted(self) -> list[Floats]:
        return [self.table.successes, self.table.trials]

    def _earlier(self) -> Floats:
        """The successes and failures (2, n) that the fit has seen of each of the table's units."""
        fit, ids = self.fit, self.table.ids
        counts = np.array([fit.units.successes, fit.units.trials - fit.units.successes])
        if fit.layout.unit is None:
            totals = self.table.totals()
            return np.array([totals.successes, totals.trials - totals.successes]) * self.fitted
        return np.pad(counts, ((0, 0), (0, 1)))[:, positions(fit.units.ids, ids)]

    def likelihoods(self, groups: Groups) -> Floats:
        table = self.table
        counts = np.array([table.successes, table.trials - table.successes])
        if groups.target == "task":
            others = self._earlier()[:, table.row_unit] - counts * self.fitted
            owner = groups.of_row
        else:
            counts = np.array([np.bincount(table.row_unit, each) for each in counts])
            others = np.zeros_like(counts)
            owner = nest(table.row_unit, groups.of_row, "unit", groups.target)
        constant = np.bincount(groups.of_row, _log_choose(table.trials, table.successes))
        shapes = self.fit.posterior.trace["shared"].reshape(-1, 2, 1)
        every = -(-len(shapes) // max(int(_VALUES / len(groups)), _FEWEST_DRAWS))
        each = (
            betaln(*(own + others + counts)) - betaln(*(own + others)) for own in shapes[::every]
        )
        return constant + np.array([np.bincount(owner, values) for values in each])

    def replicates(self, count: int, new_units: bool, rng: Generator) -> Iterator[Ints]:
        table, shapes = self.table, self.fit.posterior.trace["shared"].reshape(-1, 2, 1)
        earlier = self._earlier() * (not new_units)
        for own in shapes[np.arange(count) * len(shapes) // count]:
            rates = rng.beta(*(own + earlier))
            yield rng.binomial(table.trials.astype(np.int64), rates[table.row_unit])

    def at_draws(self, count: int) -> tuple[Self, Ints]:
        posterior = self.fit.posterior
        kept = spaced(posterior.draws_per_chain, count)
        trace = {name: values[:, kept] for name, values in posterior.trace.items()}
        return self._with_posterior(replace(posterior, trace=trace)), kept

    def marginal_likelihood(self) -> MarginalLikelihood:
        return marginal_of(self.fit.posterior, arrangements(self.table))

    def variables(self, successes: Floats) -> dict[str, Ints]:
        return {self.fit.layout.successes: successes.astype(np.int64)}

    def statistics(self, successes: Floats) -> Statistics:
        table = self.table
        hits, trials = (np.bincount(table.row_unit, own) for own in (successes, table.trials))
        rates = hits[trials > 0] / trials[trials > 0]
        return shape(rates, "rate") | {("units without a success", ""): np.mean(rates == 0)}


def arrangements(rows: CountRows) -> float:
    """What the rows' log-likelihood adds to that of the units' totals, which is traced."""
    each, whole = (_log_choose(own.trials, own.successes).sum() for own in (rows, rows.totals()))
    return float(each - whole)


def marginal_of(posterior: RatesPosterior, arranged: float) -> MarginalLikelihood:
    """Given the rows' `arrangements`."""
    draws = posterior.trace["log_likelihood"]
    error = arviz_bridge.mcse(draws[..., None]).item()
    return MarginalLikelihood(float(draws.mean()) + arranged, error, 2)


def _log_choose(trials: Floats, successes: Floats) -> Floats:
    return gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
