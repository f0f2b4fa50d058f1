"""The multinomial probit, integrated over its errors: what predicts and scores."""

from functools import cached_property

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.families.choice.likelihoods.brand_errors import BrandErrors
from pybnp.families.choice.likelihoods.ghk import integrate
from pybnp.families.choice.likelihoods.logit import typical_ranges
from pybnp.families.choice.likelihoods.utility_differences import (
    UtilityDifferences,
    simulated_shares,
    utility_differences,
)
from pybnp.model.likelihood import Likelihood
from pybnp.model.parameters import Parameters
from pybnp.model.rows import Rows
from pybnp.population.scale import Scale


class MultinomialProbit(Likelihood):
    """Tasks in which the alternative of highest utility, plus its brand's normal error, is chosen.

    The arguments are `Logit`'s, with each row's `brand` (rows,) among those of `errors`, or one
    past them for None. The parameter `error_covariance` holds the free entries of `errors`.
    `AugmentedProbit` adds what the engines need.
    """

    program = "multinomial_probit"
    largest_exact = 4
    """`expected` simulates tasks with more alternatives than this."""

    def __init__(
        self,
        design: Floats,
        task_start: Ints,
        task_unit: Ints,
        chosen: Ints,
        brand: Ints,
        errors: BrandErrors,
        scale: Scale | None = None,
    ) -> None:
        self.scale = scale or typical_ranges(design, task_start)
        self.n_units, self.errors = int(task_unit.max()) + 1, errors
        self._sizes = np.diff(task_start)
        self._rows = Rows(
            design, np.repeat(task_unit, self._sizes), self.n_units, self.scale, task_start
        )
        self._task_start, self._task_unit = task_start, task_unit
        self._chosen, self._brand = chosen, brand

    @cached_property
    def _choices(self) -> list[UtilityDifferences]:
        return utility_differences(self._task_start, self._brand, self._chosen)

    @cached_property
    def _all_rows(self) -> list[UtilityDifferences]:
        return utility_differences(self._task_start, self._brand, np.arange(len(self._brand)))

    @cached_property
    def _small_rows(self) -> list[UtilityDifferences]:
        small = np.repeat(self._sizes <= self.largest_exact, self._sizes)
        return utility_differences(self._task_start, self._brand, np.flatnonzero(small))

    def _split(self, parameters: Parameters) -> tuple[Floats, Floats]:
        by_brand, own = self.errors.split(parameters["error_covariance"], extrapolate=True)
        return by_brand, np.asarray(own)

    def evaluate(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, Floats]:
        return self.row_slopes(coefficients, parameters)[:2]

    def row_slopes(
        self, coefficients: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats, Floats]:
        utilities, split = self._rows.predictors(coefficients, parameters), self._split(parameters)
        return self._by_unit(
            [
                integrate(group.leads(utilities), group.roots(*split), gradient=True)
                for group in self._choices
            ]
        )

    @property
    def rows(self) -> Rows:
        return self._rows

    @property
    def task_start(self) -> Ints:
        return self._task_start

    def row_weights(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """Those of the logit whose errors have the same variance."""
        factor = np.pi / np.sqrt(6 * self.errors.own_variance)
        logits = factor * self._rows.predictors(coefficients, parameters)
        logits -= np.repeat(np.maximum.reduceat(logits, self._task_start[:-1]), self._sizes)
        return factor**2 * self._normalised(np.exp(logits))

    def _by_unit(self, parts: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats, Floats]:
        """Add up each group's log terms (n,) and their (m, n) derivatives by the leads."""
        terms, slopes = np.zeros(len(self._sizes)), np.zeros(len(self._brand))
        for group, (values, pulls) in zip(self._choices, parts, strict=True):
            terms[group.place] = values
            slopes[group.rows[0]], slopes[group.rows[1:]] = pulls.sum(axis=0), -pulls
        totals = np.bincount(self._task_unit, terms, self.n_units).astype(np.float64)
        return totals, self._rows.gradient(slopes), slopes

    def _log_chances(
        self, groups: list[UtilityDifferences], utilities: Floats, split: tuple[Floats, Floats]
    ) -> Floats:
        """By row: the log probability of the groups' winners, and 0 for the rest."""
        result = np.zeros(len(utilities))
        for group in groups:
            result[group.rows[0]] = integrate(group.leads(utilities), group.roots(*split))[0]
        return result

    def _normalised(self, chances: Floats) -> Floats:
        return chances / np.repeat(np.add.reduceat(chances, self._task_start[:-1]), self._sizes)

    def pointwise(self, coefficients: Floats, parameters: Parameters) -> Floats:
        utilities = self._rows.predictors(coefficients, parameters)
        return self._log_chances(self._choices, utilities, self._split(parameters))[self._chosen]

    def probabilities(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """Each row's probability of being chosen, integrated whatever the size of its task."""
        utilities, split = self._rows.predictors(coefficients, parameters), self._split(parameters)
        return self._normalised(np.exp(self._log_chances(self._all_rows, utilities, split)))

    def expected(self, coefficients: Floats, parameters: Parameters) -> Floats:
        """`probabilities` for small tasks, and a fast, unbiased simulation for large ones."""
        utilities, split = self._rows.predictors(coefficients, parameters), self._split(parameters)
        chances = np.exp(self._log_chances(self._small_rows, utilities, split))
        if (large := self._sizes > self.largest_exact).any():
            tasks = np.flatnonzero(large)
            shares = simulated_shares(utilities, self._task_start, tasks, self._brand, *split)
            chances = np.where(np.repeat(large, self._sizes), shares, chances)
        return self._normalised(chances)

    def first_parameters(self) -> Parameters:
        return {"error_covariance": np.zeros(self.errors.n_free)}

    def report_parameters(self, parameters: Parameters) -> dict[str, float]:
        return self.errors.report(parameters["error_covariance"])
