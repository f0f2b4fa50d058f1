"""The best market that a search finds, with how sure that is."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.errors import warn_user
from pybnp.core.numerics import one_thread
from pybnp.families.choice.conjoint.attributes import amounts
from pybnp.families.choice.conjoint.costs import UnitCosts
from pybnp.families.choice.conjoint.demand import Demand
from pybnp.families.choice.conjoint.earnings import Earnings
from pybnp.families.choice.conjoint.products import Products
from pybnp.families.choice.conjoint.respondents import Groups
from pybnp.families.choice.conjoint.search import best_markets
from pybnp.families.choice.conjoint.space import Space
from pybnp.fit.base import Fit
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import key
from pybnp.results.intervals import bounds

OBJECTIVES = ("profit", "revenue", "share")
# A probit is searched with fewer simulated errors than it is reported with, so more go through.
_PROBIT_FINALISTS = 20


@dataclass(frozen=True, repr=False)
class Optimum:
    """What `Simulator.optimize` found. Amounts are totals over your own products."""

    products: pd.DataFrame
    """The best market, competitors included, ready for the simulator's other methods."""
    objective: str
    value: float
    """The objective's posterior mean, between `lower` and `upper`."""
    lower: float
    upper: float
    profit: float
    """NaN if the model has no price."""
    share: float
    gain: pd.Series
    """Over the products as they were given: `mean`, `lower`, `upper` and `probability_positive`."""
    ranking: pd.DataFrame
    """By rank: the varied columns, the objective with `lower` and `upper`, the `shortfall` from the
    winner, and `probability_beaten`, the chance that the winner does better."""
    tried: int
    """How many allowed markets were scored."""
    exact: bool
    """Whether those were all of them, each on all the simulator's draws."""
    notes: tuple[str, ...]

    @property
    def runners_up(self) -> pd.DataFrame:
        """`ranking` without the winner."""
        return self.ranking.iloc[1:]

    def __repr__(self) -> str:
        how = f"all {self.tried:,} markets" if self.exact else f"{self.tried:,} markets searched"
        mean, lower, upper, _ = self.gain
        ranking = self.ranking.map(lambda x: _amount(x) if isinstance(x, float) else x)
        return "\n".join(
            [
                f"The best of {how} has a {self.objective} of {_amount(self.value)} "
                f"({_amount(self.lower)} to {_amount(self.upper)}).",
                f"Against the products as given, it gains {_amount(mean)} "
                f"({_amount(lower)} to {_amount(upper)}).",
                *self.notes,
                "",
                ranking.T.to_string(max_colwidth=24),
            ]
        )


@dataclass(frozen=True)
class Goal:
    """What a search maximises: `size` times the total, over `own`, of share times margin."""

    objective: str
    own: list[int]
    costs: UnitCosts
    price: str
    size: float

    def margins(self, frame: pd.DataFrame, objective: str | None = None) -> Floats:
        objective = objective or self.objective
        if objective == "share":
            return np.ones(len(frame))
        prices = Cells.of(frame, "the products").numbers(self.price)
        return prices - self.costs.of(frame) if objective == "profit" else prices


def optimum(
    demand: Demand,
    groups: Groups,
    space: Space,
    goal: Goal,
    runners_up: int,
    exact: bool | None,
    level: float,
) -> Optimum:
    """Search the space, then judge the finalists as the simulator would, draw by draw."""
    market, own = space.market, goal.own
    earnings = Earnings(demand, space, goal.margins, own, groups.weights)
    keep = runners_up + 1 + _PROBIT_FINALISTS * demand.simulates
    with one_thread():
        found = best_markets(space, earnings, keep, exact)
    frames = [space.frame(codes) for codes in found.codes]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Given once, for `vary`.
        markets = [market.like(frame) for frame in frames]
    shares = [demand.shares(each, groups)[:, 0, own] for each in [*markets, market]]

    def total(at: int, objective: str) -> Floats:
        margins = goal.margins([*frames, market.frame][at].iloc[own], objective)
        return shares[at] @ margins * (1 if objective == "share" else goal.size)

    totals = np.array([total(at, goal.objective) for at in range(len(frames))])
    order = np.argsort(-totals.mean(axis=1), kind="stable")[: runners_up + 1]
    winner, totals = int(order[0]), totals[order]
    settings = [
        {f"{key(name)}: {column}": value for name, column, value in space.settings(codes)}
        for codes in found.codes[order]
    ]
    ranking = pd.DataFrame(settings, pd.RangeIndex(1, len(order) + 1, name="rank"))
    ranking[goal.objective] = totals.mean(axis=1)
    ranking["lower"], ranking["upper"] = bounds(totals.T, level)
    ranking["shortfall"] = (totals[0] - totals).mean(axis=1)
    ranking["probability_beaten"] = [np.nan, *np.heaviside(totals[0] - totals[1:], 0.5).mean(1)]
    gain = totals[0] - total(-1, goal.objective)
    notes = _notes(space, goal, markets[winner], totals[0].mean())
    notes += _untested_combinations(demand.fit, space, markets[winner])
    for note in notes:
        warn_user(note)
    value, lower, upper = ranking[[goal.objective, "lower", "upper"]].iloc[0].tolist()
    return Optimum(
        products=frames[winner],
        objective=goal.objective,
        value=value,
        lower=lower,
        upper=upper,
        profit=float(total(winner, "profit").mean()) if goal.price in market.tested else np.nan,
        share=float(total(winner, "share").mean()),
        gain=pd.Series(
            [gain.mean(), *bounds(gain, level), (gain > 0).mean()],
            ["mean", "lower", "upper", "probability_positive"],
        ),
        ranking=ranking,
        tried=found.tried,
        exact=found.exact,
        notes=notes,
    )


def _notes(space: Space, goal: Goal, best: Products, value: float) -> tuple[str, ...]:
    notes = []
    if len(goal.own) == len(best.offered):
        notes.append(
            "All the products are yours and None is not on offer, so everyone buys at any price. "
            "Add competitors to the products."
        )
    if goal.objective == "profit" and value < 0:
        notes.append("Even the best market loses money: its costs are above its prices.")
    for at, options in zip(space.products, space.options, strict=True):
        if len(options.get(goal.price, ())) > 1:
            tried = amounts(list(options[goal.price]), goal.price)
            chosen = Cells.of(best.frame.iloc[[at]]).numbers(goal.price)[0]
            if edge := _edge(chosen, tried, best.tested_prices(goal.price)):
                notes.append(
                    f"The best {goal.price} of {key(best.names[at])!r}, {chosen:g}, {edge}"
                )
    return tuple(notes)


def _untested_combinations(fit: Fit, space: Space, best: Products) -> tuple[str, ...]:
    """Dummies that were coded by hand vary freely, so a winner may have two brands, or none."""
    notes, counts = [], fit.layout.coding.counts
    for columns in fit.probes.dummies:
        always_one = sum(counts[name][-1] for name in columns) == sum(counts[columns[0]])
        for at, options in zip(space.products, space.options, strict=True):
            if set(columns) & set(options):
                ones = sum(best.cells.take(np.array([at])).numbers(name)[0] for name in columns)
                if ones > 1 or (always_one and ones == 0):
                    notes.append(
                        f"The best {key(best.names[at])!r} has {ones:g} of {listing(columns, 20)}, "
                        "which no product in the fitted data had. If it cannot exist, rule it out "
                        "with forbid=."
                    )
    return tuple(notes)


def _edge(price: float, tried: Floats, tested: Floats) -> str:
    """Why a best price may not be the best, or nothing."""
    if not tested[0] - 1e-9 <= price <= tested[-1] + 1e-9:
        return (
            f"lies beyond the edge of the {tested[0]:g} to {tested[-1]:g} that was tested, so it "
            "rests on extrapolation."
        )
    for end, further, pick in (("highest", "higher", np.max), ("lowest", "lower", np.min)):
        if np.isclose(price, pick(tested), 1e-9):
            return (
                f"is at the edge of what was tested: it is the {end} in the fitted data, which "
                f"cannot say whether a {further} one would do better."
            )
        if price == pick(tried):
            return f"is at the edge of the search: it is the {end} tried. Try {further} ones."
    return ""


def _amount(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
