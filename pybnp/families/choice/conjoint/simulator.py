"""The market simulator: what share each of a set of products would take."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import finite_number
from pybnp.core.arrays import Floats
from pybnp.core.errors import DataError
from pybnp.core.labels import Labels
from pybnp.families.choice.conjoint import plots
from pybnp.families.choice.conjoint.attributes import Attributes
from pybnp.families.choice.conjoint.calibration import KnownShares, calibrate
from pybnp.families.choice.conjoint.costs import Costs, UnitCosts, cost_columns
from pybnp.families.choice.conjoint.demand import Demand
from pybnp.families.choice.conjoint.optimum import OBJECTIVES, Goal, Optimum, optimum
from pybnp.families.choice.conjoint.premium import price_premiums
from pybnp.families.choice.conjoint.products import Products
from pybnp.families.choice.conjoint.respondents import DRAWS, By, Groups, used_draws
from pybnp.families.choice.conjoint.space import Forbid, Space, Vary, as_list, tried_values
from pybnp.families.choice.page.write import write_page
from pybnp.fit.predictive import PredictiveFit
from pybnp.io.atomic import FilePath
from pybnp.io.ids import positions
from pybnp.io.read import Data
from pybnp.plots import Figure
from pybnp.results.intervals import product_index, tails

# Elasticities compare prices above and below the product's by this share of it, or of the tested
# range if that is less. A probit's shares and first choices move in jumps, which swamp a small one.
_STEP, _WIDE_STEP = 0.01, 0.1
_CURVE_POINTS = 9
_MOST_RUNNERS_UP = 1000


class Simulator:
    """Shares of preference among the fitted respondents, with posterior intervals.

    In each of `draws` evenly spaced posterior draws, the respondents' choice probabilities are
    averaged, by `weights` (a Series indexed by id) if given. With `rule="first_choice"`, each
    respondent takes the product of highest utility instead. The methods take:

    - `products`: a DataFrame or a path with a row per product and the formula's columns.
    - `none`: whether None is on offer. By default it is, if the model has it.
    - `by`: "segment", "market" or a Series of labels indexed by id.
    """

    def __init__(
        self,
        fit: PredictiveFit,
        *,
        weights: pd.Series | None = None,
        draws: int = DRAWS,
        rule: str = "preference",
    ) -> None:
        self._fit, self._weights, self._draws = fit, weights, used_draws(fit, draws)
        self._none: bool | None = None
        self.demand = Demand(fit, self._draws, rule)
        Groups(fit, None, weights)  # Refuses bad weights here and not at the first question.

    def shares(
        self, products: Data, *, none: bool | None = None, by: By = None, level: float = 0.95
    ) -> pd.DataFrame:
        """By product: `share`, `lower` and `upper`."""
        market, groups = self._prepare(products, none, by)
        return _named(
            groups.describe(self.demand.shares(market, groups), market.offered, level), "share"
        )

    def difference(
        self,
        before: Data,
        after: Data,
        *,
        none: bool | None = None,
        by: By = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By product: its share `before` and `after`, and the `difference` with its interval.

        Both scenarios use the same draws, so what they have in common cancels. Products are matched
        by name, and one that is absent has a share of 0. `probability_positive` is that of a gain.
        """
        first, groups = self._prepare(before, none, by)
        second = self._prepare(after, none, None)[0]
        added = second.names[positions(first.names, second.names) < 0]
        names = pd.Index([*first.names, *added, *first.offered[len(first.names) :]], name="product")
        shares = np.zeros((2, len(self._draws), len(groups), len(names)))
        for own, market in zip(shares, (first, second), strict=True):
            own[..., positions(names, market.offered)] = self.demand.shares(market, groups)
        shares[:, np.isnan(shares).any(axis=(0, 3))] = np.nan
        change = shares[1] - shares[0]
        table = _named(groups.describe(change, names, level), "difference")
        table.insert(0, "before", np.nanmean(shares[0], axis=0).ravel())
        table.insert(1, "after", np.nanmean(shares[1], axis=0).ravel())
        gains = np.nanmean(np.heaviside(change, 0), axis=0)
        return table.assign(probability_positive=gains.ravel())

    def elasticities(
        self,
        products: Data,
        *,
        price: str = "price",
        none: bool | None = None,
        by: By = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By `product` and `price_of`: `elasticity`, `lower` and `upper`.

        It is the percentage change in the product's share for 1% more on the price of `price_of`.
        `result["elasticity"].unstack()` is the usual matrix, with own elasticities on its diagonal.
        """
        market, groups = self._prepare(products, none, by)
        ends, columns = market.tested_prices(price)[[0, -1]], []
        smooth = self.demand.rule == "preference" and not self.demand.simulates
        step = _STEP if smooth else _WIDE_STEP
        for product, value in enumerate(market.prices(price)):
            values = value + step * min(abs(value), np.ptp(ends)) * np.array([-1, 1])
            if market.has_levels(price):
                values = values.clip(*ends)
            low, high = (
                self.demand.shares(market, groups, design)
                for design in market.repriced(price, product, values)
            )
            change = 2 * (high - low) / (high + low).clip(1e-300)
            columns.append(change * value / (values[1] - values[0] or 1.0))
        index = product_index(market.offered, market.names, ["product", "price_of"])
        return _named(groups.describe(np.stack(columns, axis=-1), index, level), "elasticity")

    def price_curve(
        self,
        products: Data,
        product: Any,
        prices: Sequence[float] | Floats | None = None,
        *,
        price: str = "price",
        none: bool | None = None,
        by: By = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By product and price: `share`, `lower` and `upper` as the named product's price moves.

        `prices` span the tested range by default.
        """
        market, groups = self._prepare(products, none, by)
        if prices is None:
            prices = market.tested_prices(price)
            if not market.has_levels(price):
                prices = (
                    np.linspace(prices[0], prices[-1], _CURVE_POINTS)
                    .round(12)
                    .clip(*prices[[0, -1]])
                )
        values = np.unique(np.asarray(prices, dtype=float))
        if not len(values) or not np.isfinite(values).all():
            raise DataError(f"prices must be one or more finite numbers, not {prices!r}.")
        designs = market.repriced(price, market.position(product), values)
        market.warn_outside(price, values)
        shares = np.stack(
            [self.demand.shares(market, groups, design) for design in designs], axis=-1
        )
        index = product_index(market.offered, values, ["product", price])
        return _named(groups.describe(shares, index, level), "share")

    def profits(
        self,
        products: Data,
        costs: Costs = None,
        *,
        price: str = "price",
        size: float = 1.0,
        none: bool | None = None,
        by: By = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By product: `profit`, which is share x (price - cost) x `size`, with `lower` and `upper`.

        The table also has `share`, `price`, `cost`, and `revenue` with its own interval.

        Args:
            costs: The cost of making one. It maps a column to its cost per unit, or to a cost for
                each level, as in `{"zoom": 20, "brand": {"acme": 5}}`. A number is every product's.
            size: The number of choices in the market. Every group of `by` gets all of it.
        """
        market, groups = self._prepare(products, none, by, cost_columns(costs))
        size = finite_number(size, "size", positive=True)
        prices, cost = market.prices(price), UnitCosts(costs, market).of(market.frame)
        shares = self.demand.shares(market, groups)[..., : len(market.names)]
        profit = _named(
            groups.describe(size * shares * (prices - cost), market.names, level), "profit"
        )
        revenue = groups.describe(size * shares * prices, market.names, level)
        return profit.assign(
            share=np.nanmean(shares, axis=0).ravel(),
            price=np.tile(prices, len(groups)),
            cost=np.tile(cost, len(groups)),
            revenue=revenue["mean"],
            revenue_lower=revenue["lower"],
            revenue_upper=revenue["upper"],
        )

    def optimize(
        self,
        products: Data,
        vary: Vary,
        costs: Costs = None,
        *,
        objective: str = "profit",
        own: Sequence[Any] | str = (),
        forbid: Forbid = None,
        distinct: bool = True,
        price: str = "price",
        size: float = 1.0,
        none: bool | None = None,
        runners_up: int = 5,
        exact: bool | None = None,
        level: float = 0.95,
    ) -> Optimum:
        """The best product, line or prices against the other products, which stay as they are.

        Args:
            vary: By product, the values to try in each column: `{"ours": {"price": [2, 3]}}`. None
                for the values, or a list of columns, tries all that were tested.
            costs, size: As for `profits`.
            objective: "profit", "revenue" or "share", in total over your products.
            own: Products of yours that do not vary, so that sales taken from them are no gain.
            forbid: Combinations that a varied product cannot have, such as
                `[{"zoom": 1, "size": ["S", "M"]}]`, or a function that marks them in a frame.
            distinct: Whether two of your products must differ in more than price.
            runners_up: How many of the next best markets to report.
            exact: Whether to try every market. By default, it does if that takes only seconds.
        """
        if objective not in OBJECTIVES:
            raise ValueError(f"objective must be one of {list(OBJECTIVES)}, not {objective!r}.")
        if not isinstance(runners_up, int | np.integer) or not 0 <= runners_up <= _MOST_RUNNERS_UP:
            raise ValueError(
                f"runners_up must be a whole number up to {_MOST_RUNNERS_UP}, not {runners_up!r}."
            )
        tails(level)
        market, groups = self._prepare(products, none, None, cost_columns(costs))
        if objective != "share":
            market.tested_prices(price)
        space = Space(market, vary, forbid, price)
        fixed = sorted({market.position(name) for name in as_list(own)} - set(space.products))
        size = finite_number(size, "size", positive=True)
        goal = Goal(objective, [*space.products, *fixed], UnitCosts(costs, market), price, size)
        if distinct:
            space.keep_distinct(fixed)
        # Products that their names give other costs or constants cannot swap places.
        if "product" not in cost_columns(costs):
            offsets = self.demand.offsets(market.names)[0, space.products]
            space.match_twins([*market.columns, *cost_columns(costs)], list(offsets))
        return optimum(self.demand, groups, space, goal, runners_up, exact, level)

    def price_premium(
        self,
        products: Data,
        product: Any,
        features: Mapping[str, Any] | Sequence[str] | str,
        *,
        price: str = "price",
        none: bool | None = None,
        by: By = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By attribute and level: how much more the product could charge with it, at equal share.

        `features` maps columns to the levels to try one at a time, or lists columns to try all of
        theirs. `premium` is the posterior median. It, `lower` or `upper` is infinite where no price
        within reach brings the share back.
        """
        market, groups = self._prepare(products, none, by)
        tails(level)
        at, tried = market.position(product), tried_values(market, features, "features")
        return price_premiums(self.demand, market, groups, at, tried, price, level)

    def calibrated(
        self, products: Data, shares: KnownShares, *, none: bool | None = None
    ) -> "Simulator":
        """A simulator in which these products have these known shares, given by name.

        Each product gets a constant in its utility, for what the model leaves out, such as
        distribution. It keeps that constant, by its name, in other scenarios. If None is on offer
        and not named, it takes what the shares leave or, if they add up to 1, keeps its own.
        """
        market, groups = self._prepare(products, none, None)
        other = copy(self)
        other.demand = calibrate(self.demand, market, groups, shares)
        other._none = self._none if none is None else none
        return other

    def page(
        self,
        path: FilePath,
        products: Data,
        *,
        title: str = "Market simulator",
        labels: Mapping[Any, str] | None = None,
        attributes: Attributes | None = None,
        price: str = "price",
        none: bool | None = None,
        by: By = "segment",
        level: float = 0.95,
        overwrite: bool = False,
    ) -> None:
        """Write one offline HTML file in which a client can simulate, starting from `products`.

        `labels` maps the names of columns, levels and groups to the words to show. `attributes` is
        as for `partworths`, and `price` is the column whose curve is shown first. The file holds
        the respondents' coefficients, without their ids and in another order in every draw.
        """
        market, groups = self._prepare(products, none, by)
        if isinstance(by, str) and by == "segment":  # One peak is sliced, as in the report.
            groups = Groups(self._fit.sliced, by, self._weights)
        words = Labels(labels)
        write_page(
            self.demand, market, groups, path, title, words, attributes, price, level, overwrite
        )

    def plot_shares(
        self, products: Data, *, none: bool | None = None, by: By = None, level: float = 0.95
    ) -> Figure:
        """Plot `shares`, which takes the same arguments."""
        shares = self.shares(products, none=none, by=by, level=level)
        return plots.plot_shares(shares, self.demand.rule)

    def plot_price_curve(
        self,
        products: Data,
        product: Any,
        prices: Sequence[float] | Floats | None = None,
        *,
        price: str = "price",
        none: bool | None = None,
        by: By = None,
        level: float = 0.95,
    ) -> Figure:
        """Plot `price_curve`, which takes the same arguments."""
        own = self.price_curve(
            products, product, prices, price=price, none=none, by=by, level=level
        )
        return plots.plot_price_curve(own, product, self.demand.rule)

    def _prepare(
        self, products: Data, none: bool | None, by: By, extra: Sequence[str] = ()
    ) -> tuple[Products, Groups]:
        market = Products(self._fit.layout, products, self._none if none is None else none, extra)
        return market, Groups(self._fit, by, self._weights)


def _named(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table.drop(columns="sd").rename(columns={"mean": name})
