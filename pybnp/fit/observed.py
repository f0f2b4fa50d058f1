"""A frame's outcomes as one fit reads them: what comparisons and predictive checks work on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.inference.sampling import Posterior
from pybnp.io.ids import code_labels
from pybnp.io.read import Data
from pybnp.model.likelihood import Likelihood
from pybnp.model.model import Draws, State
from pybnp.model.parameters import UNIT_SCORES, Parameters, with_scores
from pybnp.model.unit_sigmas import Centring
from pybnp.results.log_likelihood import MarginalLikelihood
from pybnp.results.new_units import NEW_MARKET, market_codes, market_weights
from pybnp.tables.covariates import COVARIATES
from pybnp.tables.groups import Groups
from pybnp.tables.units import UnitLayout

Generator = np.random.Generator
Statistics = dict[tuple[str, str], float]
"""By the statistic's name and what it is of."""

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class Observed(ABC):
    """A prepared table's observations: choices, rows, stages of leads, or points."""

    fit: Any
    frame: pd.DataFrame
    table: Any
    fitted: bool
    """Whether these are the rows that the fit was made from."""
    latent: ClassVar[bool] = True
    """Whether units lie behind the observations. If not, each observation is a new unit."""

    @staticmethod
    def read(
        fit: Any, frame: pd.DataFrame, *, fitted: bool, unit_covariates: Data | None = None
    ) -> "Observed":
        """A frame as the fit's family reads it. `unit_covariates` goes only to a fit with any."""
        kind, options = fit.family.observed, {}
        stated = [fit.specification.arguments.get(name) for name in COVARIATES]
        if unit_covariates is not None and any(own is not None for own in stated):
            options["unit_covariates"] = unit_covariates
        return kind(fit, frame, kind.prepare(fit.layout, frame, **options), fitted)

    @staticmethod
    def prepare(layout: Any, frame: pd.DataFrame, **options: Data) -> Any:
        """A frame with its outcomes, prepared as the layout's own table was."""
        return layout.read(frame, outcomes=True, **options)

    @cached_property
    def rows(self) -> Ints:
        """The frame's row that stands for each observation."""
        return self.fit._outcome_rows(self.table)

    @property
    @abstractmethod
    def outcome(self) -> Any:
        """What was observed, in the form of a replicate."""

    def predicted(self) -> list[Any]:
        """The columns, by observation, on which fits must agree if they are to be compared."""
        return [self.outcome]

    @abstractmethod
    def replicates(self, count: int, new_units: bool, rng: Generator) -> Iterator[Any]:
        """Outcomes as the posterior would have produced them, for these units or for new ones."""

    def variables(self, outcome: Any) -> dict[str, Any]:
        """An outcome as named numbers, with one of each for every observation."""
        return {"outcome": outcome}

    @property
    def unit(self) -> Ints:
        """Each observation's unit in this table."""
        return self.table.row_unit

    @property
    def levels(self) -> list[str]:
        """Where the `variables` are codes, what each stands for."""
        return []

    @abstractmethod
    def at_draws(self, count: int) -> tuple[Self, Ints]:
        """These under at most `count` draws of each chain, and the draws' places in the trace."""

    def _with_posterior(self, posterior: Any) -> Self:
        fit = copy(self.fit)
        fit.posterior = posterior
        return replace(self, fit=fit)

    @abstractmethod
    def statistics(self, outcome: Any) -> Statistics:
        """The features of an outcome that a good model must reproduce."""


class ClosedForm(Observed):
    """Observations whose units integrate out exactly, so that the family scores them itself."""

    @abstractmethod
    def likelihoods(self, groups: Groups) -> Floats:
        """(draws, g) log-likelihoods of each group's rows, given any other rows of their units."""

    @abstractmethod
    def marginal_likelihood(self) -> MarginalLikelihood:
        """That of the rows that the fit was made from."""


class Mixed(Observed):
    """Observations of a mixture's units. Several that share a task are predicted as one."""

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.fit.likelihood(self.table, self.fit.posterior.scale)

    @cached_property
    def known(self) -> Ints:
        """Each unit's place among the fitted ones, or -1."""
        ids = self.table.units.ids
        return np.arange(len(ids)) if self.fitted else self.fit._known(ids)

    @cached_property
    def market(self) -> Ints:
        """Each unit's market code."""
        return market_codes(self.fit.units, self.table.units, self.fit.posterior)

    @cached_property
    def covariates(self) -> Floats:
        """(q, n), standardised."""
        return self.table.units.covariates.T.copy()

    @property
    def centring(self) -> Centring:
        """Where units have their own error SDs: the scale on which to integrate these."""
        raise NotImplementedError

    def component_fits(self, state: State) -> Floats:
        """Where nothing is `latent`: each component's (k, n) log densities of the observations."""
        raise NotImplementedError

    def copies(self, rows: Sequence[Ints], original: Ints) -> Self:
        """New units 0, 1, ..., each made of some of the frame's `rows` of its `original` unit."""
        frame = self.frame.iloc[np.concatenate(list(rows))].reset_index(drop=True)
        number = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        if self.fit.family.lasting_tasks and (task := self.fit.column(self.fit.family.task)):
            frame[task] = code_labels(frame[task])[0] * len(rows) + number
        frame[self.table.units.ids.name] = number
        # The copies' ids are in no table of covariates, so they take their originals' afterwards.
        table = self.prepare(replace(self.fit.layout, units=UnitLayout(None, None)), frame)
        units = replace(self.table.units.take(original), ids=table.units.ids)
        return type(self)(self.fit, frame, replace(table, units=units), fitted=False)

    def at_draws(self, count: int) -> tuple[Self, Ints]:
        posterior = self.fit.posterior
        each = len(posterior.draws) // posterior.n_chains
        kept = spaced(each, count)
        chosen = (each * np.arange(posterior.n_chains)[:, None] + kept).ravel()
        draws = Draws({name: values[chosen] for name, values in posterior.draws.arrays.items()})
        return self._with_posterior(replace(posterior, draws=draws)), _in_trace(posterior)[kept]

    def simulate(self, coefficients: Floats, parameters: Parameters, rng: Generator) -> Any:
        """One replicate, given the units' coefficients."""
        return self.likelihood.simulate(coefficients, parameters, rng)

    def replicates(self, count: int, new_units: bool, rng: Generator) -> Iterator[Any]:
        draws = self.fit.posterior.draws
        for state in (draws[at] for at in np.arange(count) * len(draws) // count):
            coefficients = self._coefficients(state, new_units, rng)
            yield self.simulate(coefficients, self._parameters(state, new_units, rng), rng)

    def _coefficients(self, state: State, new_units: bool, rng: Generator) -> Floats:
        """(p, n): a known unit's own, and for every other unit a fresh draw from its market."""
        known, posterior = self.known, self.fit.posterior
        if not new_units and known.min() >= 0:
            return np.ascontiguousarray(state.coefficients[:, known])
        weights = market_weights(posterior, state, self.table.units.tilting)[self.market]
        if (strange := self.market == NEW_MARKET).any():
            market = self.table.units.market[strange]
            log_mixes = posterior.population.weights.draw_new_markets(state, market.max() + 1, rng)
            weights[strange] = np.exp(log_mixes)[market]
        if len(tilting := self.table.units.tilting):
            weights = np.exp(state.tilted(np.log(weights.T.copy() + 1e-300), tilting)).T
        noise = rng.random(len(known)), rng.standard_normal((state.means.shape[1], len(known)))
        fresh = posterior.population.simulate(state, weights.T.copy(), *noise)
        fresh += state.shifts(self.covariates)
        if not new_units:
            fresh[:, known >= 0] = state.coefficients[:, known[known >= 0]]
        return fresh

    def _parameters(self, state: State, new_units: bool, rng: Generator) -> Parameters:
        """Where units have their own SDs, they come from where their coefficients do."""
        if UNIT_SCORES not in state.parameters:
            return state.parameters
        known, fresh = self.known, rng.standard_normal(len(self.known))
        own = state.parameters[UNIT_SCORES][known]
        return with_scores(state.parameters, np.where((known < 0) | new_units, fresh, own))


def spaced(total: int, most: int) -> Ints:
    """At most this many evenly spaced places among `total`."""
    return np.arange(min(total, most)) * total // min(total, most)


def _in_trace(posterior: Posterior) -> Ints:
    """The place in its chain's trace of each of a chain's `draws`.

    They are every so many of the traced ones. Where they begin is not stored, but the population's
    mean, which both hold, shows it.
    """
    traced, count = posterior.trace["population_mean"], len(posterior.draws) // posterior.n_chains
    step = 2 ** round(np.log2(traced.shape[1] / count))
    means = [
        state.overall_weights(posterior.market_sizes)
        @ posterior.population.components.means(state, posterior.scale)
        for state in (posterior.draws[count * chain] for chain in range(posterior.n_chains))
    ]
    gaps = np.abs(traced[:, :step] - np.array(means)[:, None]).sum(axis=(0, 2))
    return gaps.argmin() + step * np.arange(count)


def shape(values: Floats, name: str) -> Statistics:
    """Moments and quantiles."""
    mean, sd = values.mean(), values.std()
    z = (values - mean) / sd
    moments = {"mean": mean, "SD": sd, "skewness": np.mean(z**3), "kurtosis": np.mean(z**4)}
    quantiles = zip(_QUANTILES, np.quantile(values, _QUANTILES), strict=True)
    named = moments | {f"{share:.0%} quantile": value for share, value in quantiles}
    return {(statistic, name): value for statistic, value in named.items()}


def group_means(values: Floats | Bools, group: Ints) -> Floats:
    """By unit or stage, for those that have rows."""
    counts = np.bincount(group)
    return np.bincount(group, values)[counts > 0] / counts[counts > 0]
