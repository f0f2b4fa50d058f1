"""From the respondents' utilities for some products to the share that each product takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import one_thread
from pybnp.families.choice.conjoint.products import Products
from pybnp.families.choice.conjoint.respondents import Groups, coefficient_draws
from pybnp.families.choice.likelihoods.utility_differences import simulated_shares
from pybnp.families.choice.tables.brands import BrandLayout
from pybnp.fit.predictive import PredictiveFit
from pybnp.io.ids import positions

RULES = ("preference", "first_choice")
# A logit this sharp takes the highest utility, and splits a tie that only rounding has broken.
FIRST_CHOICE_SHARPNESS = 1e8


@dataclass(frozen=True)
class Demand:
    """How the fitted respondents choose, in each of some posterior draws."""

    fit: PredictiveFit
    draws: Ints
    rule: str = "preference"
    constants: pd.DataFrame | None = None
    """What calibration adds to utility: a row for each of `draws`, and a column per product."""

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"rule must be 'preference' or 'first_choice', not {self.rule!r}.")

    @property
    def simulates(self) -> bool:
        """Whether choices take simulated normal errors."""
        return self.rule == "preference" and isinstance(self.fit.layout, BrandLayout)

    def offsets(self, names: pd.Index) -> Floats:
        """Calibration's constants (draws, products), which are 0 for a product that it lacked."""
        if self.constants is None:
            return np.zeros((len(self.draws), len(names)))
        padded = np.pad(self.constants.to_numpy(), [(0, 0), (0, 1)])
        return padded[:, positions(self.constants.columns, names)]

    def errors(self, draw: int) -> tuple[Floats, Floats]:
        """A probit's covariance by brand, and each product's own variance."""
        free = self.fit.posterior.draws.parameters["error_covariance"][draw]
        return self.fit.layout.errors.split(free, extrapolate=True)

    def utilities(
        self, market: Products, design: Floats | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Each draw's number and its (alternatives, respondents) utilities."""
        rows, offsets = market.offered_design(design), self.offsets(market.offered)
        for own, (draw, coefficients) in zip(
            offsets, coefficient_draws(self.fit, self.draws), strict=True
        ):
            yield draw, rows @ coefficients.T + own[:, None]

    def chooser(self, market: Products) -> Callable[[int, Floats], Floats]:
        """From what `utilities` gives to the (respondents, alternatives) chances of a choice."""
        if not self.simulates:
            sharpness = FIRST_CHOICE_SHARPNESS if self.rule == "first_choice" else 1.0
            return lambda draw, utilities: softmax(sharpness * utilities, axis=0).T
        # Integrating takes seconds, which an average over respondents does not need, and simulating
        # lets any two scenarios share their errors.
        count, size = len(self.fit.units.ids), len(market.offered)
        brand = np.append(market.brands, len(self.fit.layout.brands))[:size]
        tasks = size * np.arange(count + 1), np.arange(count), np.tile(brand, count)

        def simulated(draw: int, utilities: Floats) -> Floats:
            shares = simulated_shares(
                (utilities - utilities[0]).T.ravel(), *tasks, *self.errors(draw)
            )
            return shares.reshape(-1, len(utilities))

        return simulated

    def shares(self, market: Products, groups: Groups, design: Floats | None = None) -> Floats:
        """Shares (draws, groups, alternatives), with another (J, p) `design` if given."""
        choose = self.chooser(market)
        with one_thread():
            draws = self.utilities(market, design)
            return np.array([groups.average(draw, choose(draw, own)) for draw, own in draws])
