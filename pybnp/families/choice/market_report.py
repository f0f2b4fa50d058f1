"""What a choice model's report says of a market: its products' shares, and their prices."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pybnp.core.errors import DataError
from pybnp.core.wording import number, percent, segment_label
from pybnp.families.choice.conjoint.plots import plot_shares
from pybnp.families.choice.conjoint.products import Products
from pybnp.families.choice.conjoint.simulator import Simulator
from pybnp.families.choice.report import dummy_sets
from pybnp.families.choice.typical import typical_products
from pybnp.io.cells import NOT_SHOWN
from pybnp.io.ids import key
from pybnp.plots import Figure
from pybnp.plots.figures import GREY, band, finished, panels
from pybnp.reports.blocks import (
    Block,
    Options,
    Section,
    Text,
    by_segment,
    estimates,
    picture,
    table,
    within,
)
from pybnp.reports.vocabulary import Vocabulary

if TYPE_CHECKING:
    from pybnp.families.choice.fit import ChoiceFit

# Prices take a scenario for each point, so they get fewer draws and only the leading products.
_PRICE_DRAWS, _MOST_CURVES, _POINTS = 100, 6, 7
_REACH = 0.5
_PRICE_WORDS = ("price", "cost", "fare")


def sections(fit: "ChoiceFit", options: Options) -> list[Section]:
    """Shares and price response, for the stated products or for typical ones."""
    say, price = options.say, options.price or _price_column(fit)
    if options.products is not None:
        return _sections(fit, options.products, "These are the stated products.", price, say)
    probes = fit.probes
    shown = probes.design[probes.block >= 0] / fit.logits_per_utility
    try:
        products, brand = typical_products(fit.layout, shown, dummy_sets(fit, say.labels), price)
        text = "Two typical products stand in for a market. They are alike."
        if brand is not None:
            text = f"There is a product for each level of {say(brand)}, as typically offered."
        found = _sections(fit, products, text, price, say)
    except DataError as error:
        if options.price is not None:
            raise
        return [Section("Shares", [Text(f"Shares are left out. {error}", caution=True)])]
    return found if brand is not None else found[1:]


def _sections(
    fit: "ChoiceFit", products: Any, text: str, price: str | None, say: Vocabulary
) -> list[Section]:
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        market = Products(fit.layout, products, None)
    cautions = [Text(say.sentence(str(own.message)), caution=True) for own in raised]
    offer = [Text(text), *cautions, _products(market, say)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        shares = _percentages(fit.simulator().shares(market.frame))
        leaders = shares["mean"].iloc[: len(market.names)].nlargest(_MOST_CURVES).index.tolist()
        found = [_shares(fit, market, shares, offer, say)]
        if price is not None:
            found.append(_prices(fit, market, leaders, price, say))
    return found


def _price_column(fit: "ChoiceFit") -> str | None:
    coding = fit.layout.coding
    columns = [name for name in coding.columns if name not in coding.context]
    named = [name for word in _PRICE_WORDS for name in columns if word in name.casefold()]
    return min(named, key=lambda name: name.casefold() not in _PRICE_WORDS, default=None)


def _percentages(frame: pd.DataFrame, name: str = "share") -> pd.DataFrame:
    return frame.rename(columns={name: "mean"})


def _products(market: Products, say: Vocabulary) -> Block:
    def written(column: str) -> list[str]:
        values = [key(value) for value in market.frame[column]]
        if list(market.tested[column]) == [0, 1]:
            return [{"0": "No", "1": "Yes"}.get(own, own) for own in values]
        return [say(own) if isinstance(market.tested[column][0], str) else own for own in values]

    return table("The products", market.names, {name: written(name) for name in market.columns})


def _shares(
    fit: "ChoiceFit", market: Products, shares: pd.DataFrame, offer: list[Any], say: Vocabulary
) -> Section:
    columns = {"Everyone": estimates(shares, percent)}
    if len(fit.segmentation.names) > 1:
        columns |= by_segment(
            _percentages(fit.simulator().shares(market.frame, by="segment")), percent
        )
    caption = (
        f"The average chance that the {say.unit.many} choose each. It takes everyone to know and "
        "to find every product, so sales may differ."
    )
    drawn = plot_shares(shares.rename(columns={"mean": "share"}, index=say))
    blocks = [*offer, picture(drawn, caption), table("Shares", shares.index, columns)]
    best: Any = shares["mean"].iloc[: len(market.names)].idxmax()
    finding = (
        f"In the market shown below, {say(best)} would take the largest share, "
        f"{within(shares.loc[best], percent)}"
    )
    if len(market.offered) > len(market.names):
        finding += f", and {percent(shares['mean'].iloc[-1])} would choose none"
    return Section("Shares", blocks, [f"{finding}."] * (len(market.names) > 1))


def _prices(
    fit: "ChoiceFit", market: Products, leaders: list[Any], price: str, say: Vocabulary
) -> Section:
    simulator, tested = fit.simulator(draws=_PRICE_DRAWS), market.tested_prices(price)
    twins = len(market.frame.drop_duplicates()) == 1
    leaders = [own for own in leaders if market.frame.loc[own, price] != NOT_SHOWN][
        : 1 if twins else None
    ]
    if len(market.offered) < 2 or not leaders or tested[0] < 0:
        return Section("Price response", [])
    curves, prices = {}, market.like(market.frame.loc[leaders]).prices(price)
    for name, now in zip(leaders, prices, strict=True):
        low, high = np.clip(now * np.array([1 - _REACH, 1 + _REACH]), tested[0], tested[-1])
        grid = (
            tested if market.has_levels(price) or low == high else np.linspace(low, high, _POINTS)
        )
        curve = simulator.price_curve(market.frame, name, grid, price=price)
        curves[name] = _percentages(pd.DataFrame(curve.xs(name, level=0)))
    caption = f"Each product's share as its own {say(price)} moves and all else stays."
    caption += " It faces one rival, which is like it." * twins
    drawn = _plot_curves(curves, prices, price, say)
    rises = _elasticities(fit, simulator, market, leaders, price)
    note = (
        f"The change in a product's share, in percent of it, when its own {say(price)} rises by "
        "1%. The further below zero, the more it matters."
    )
    columns = {head: estimates(own, lambda x: number(x, 1)) for head, own in rises.items()}
    blocks: list[Block] = [
        picture(drawn, caption),
        table("Price elasticities", pd.Index(leaders, name="product"), columns, note),
    ]
    first = rises["Everyone"].iloc[0]
    who = "a typical product" if twins else say(leaders[0])
    finding = f"The data do not show that a rise in {say(price)} costs {who} any share."
    if first["upper"] < 0:
        lost = -first.rename({"lower": "upper", "upper": "lower"})
        amount = within(lost, lambda x: f"{number(x, 10 * lost['mean'])}%")
        finding = f"A 1% rise in {say(price)} costs {who} {amount} of its share."
    return Section("Price response", blocks, [finding])


def _elasticities(
    fit: "ChoiceFit", simulator: Simulator, market: Products, leaders: list[Any], price: str
) -> dict[str, pd.DataFrame]:
    """The leaders' own elasticities, for everyone and for each segment."""

    def own(frame: pd.DataFrame) -> pd.DataFrame:
        return _percentages(frame.loc[[(name, name) for name in leaders]], "elasticity")

    found = {"Everyone": own(simulator.elasticities(market.frame, price=price))}
    if len(fit.segmentation.names) > 1:
        each = simulator.elasticities(market.frame, price=price, by="segment")
        for segment, rows in each.groupby(level=0, sort=False):
            found[segment_label(segment)] = own(rows.droplevel(0))
    return found


def _plot_curves(
    curves: dict[Any, pd.DataFrame], prices: Any, price: str, say: Vocabulary
) -> Figure:
    figure, grid = panels([say(name) for name in curves], height=2.1, sharey=True)
    for axes, curve, now in zip(grid, curves.values(), prices, strict=True):
        band(axes, curve, 0.95)
        axes.axvline(now, color=GREY, lw=0.8, ls="--", label="As offered")
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    grid[0].set_ylim(bottom=0)
    return finished(figure, x=say(price), y="Share")
