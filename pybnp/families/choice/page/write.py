"""Assembles the simulator's page and writes it."""

import base64
import hashlib
from importlib import resources
from typing import Any

import pandas as pd

from pybnp.core.errors import DataError
from pybnp.core.labels import Labels, Noun
from pybnp.core.wording import percent, segment_label
from pybnp.families.choice.conjoint.attributes import Attributes
from pybnp.families.choice.conjoint.demand import Demand
from pybnp.families.choice.conjoint.products import Products
from pybnp.families.choice.conjoint.respondents import Groups
from pybnp.families.choice.page.controls import controls
from pybnp.families.choice.page.draws import MAX_PRODUCTS, carried, probit_errors, respondents
from pybnp.families.choice.page.terms import Terms
from pybnp.families.choice.tables.brands import BrandLayout
from pybnp.fit.predictive import PredictiveFit
from pybnp.io.atomic import FilePath, atomic_path
from pybnp.io.cells import NOT_SHOWN, Cells
from pybnp.io.ids import keys
from pybnp.reports.page import templates
from pybnp.results.intervals import tails

_SCRIPTS = ("terms.js", "shares.js", "market.js", "csv.js", "elements.js", "view.js")


def write_page(
    demand: Demand,
    market: Products,
    groups: Groups,
    path: FilePath,
    title: str,
    words: Labels,
    attributes: Attributes | None,
    price: str,
    level: float,
    overwrite: bool,
) -> None:
    """Write the page that `Simulator.page` describes."""
    tails(level)
    fit = demand.fit
    if len(market.names) > MAX_PRODUCTS:
        raise DataError(f"A page takes at most {MAX_PRODUCTS} products, not {len(market.names):,}.")
    count = len(fit.units.ids)
    people = words.noun(fit.layout.columns.unit, "person")
    kept = carried(len(demand.draws), count, len(fit.layout.coding.terms))
    draws = demand.draws[kept]
    with atomic_path(path, overwrite) as temporary:
        model = _market(fit, market, attributes, words) | _groups(groups, words)
        model |= {"price": price, "level": level, "respondents": respondents(fit, draws, groups)}
        model["rule"] = demand.rule
        if demand.simulates:
            model["probit"] |= probit_errors(demand, draws)
        if demand.constants is not None:
            constants = demand.offsets(pd.Index([*market.names, "None"]))[kept].T.round(4)
            for product, own in zip([*model["products"], model["none"]], constants, strict=True):
                product["constants"] = own.tolist()
        text = _render(
            title=title,
            people=people.counted(count),
            converged=fit.diagnostics.converged,
            level=percent(level, decimals=int(round(100 * level, 6) % 1 > 0)),
            notes=_notes(demand, groups, people, len(draws)),
            model=model,
        )
        temporary.write_bytes(text.encode(errors="replace"))


def _notes(demand: Demand, groups: Groups, people: Noun, draws: int) -> list[str]:
    meaning = f"A share is the average chance that the {people.many} choose the product."
    if demand.rule == "first_choice":
        meaning = f"A share is the part of the {people.many} who like the product best."
    if groups.weights.min() < groups.weights.max():
        meaning += f" The {people.many} are weighted."
    if demand.constants is None:
        meaning += " It takes everyone to know and to find every product, so sales may differ."
    else:
        meaning += (
            " The shares are calibrated to a known market. A product keeps its adjustment when you "
            "change it, and one that you add has the average product's."
        )
    privacy = f"This file names no {people.one} and sends nothing anywhere."
    return [meaning, f"The intervals come from {draws} draws of the model's posterior. {privacy}"]


def _market(
    fit: PredictiveFit, market: Products, attributes: Attributes | None, labels: Labels
) -> dict[str, Any]:
    layout, terms = fit.layout, Terms(fit.layout)
    cells = Cells.of(market.frame, "the products")
    rows = zip(*(terms.values(cells, name) for name in terms.columns), strict=True)
    model: dict[str, Any] = {
        "columns": [{"name": name, "levels": terms.levels.get(name)} for name in terms.columns],
        "terms": terms.trees(),
        "fields": controls(layout, terms, cells, fit.probes.dummies, attributes, labels),
        "products": [
            {"name": labels(name), "values": values}
            for name, values in zip(keys(market.names), rows, strict=True)
        ],
        "none": {
            "possible": layout.columns.none_label is not None,
            "offered": len(market.offered) > len(market.names),
            "label": labels("None"),
        },
        "notShown": NOT_SHOWN,
        "mostProducts": MAX_PRODUCTS,
    }
    if isinstance(layout, BrandLayout):
        brands = Cells.of(pd.DataFrame({layout.brand: layout.brands}), "the brands")
        column = terms.columns.index(layout.brand)
        model["probit"] = {"column": column, "brands": terms.values(brands, layout.brand)}
    return model


def _groups(groups: Groups, labels: Labels) -> dict[str, Any]:
    if groups.names is None or len(groups) < 2:
        return {"groups": [], "groupLabel": "group"}
    kind = groups.names.name
    names = map(segment_label, groups.names) if kind == "segment" else keys(groups.names)
    return {"groups": list(map(labels, names)), "groupLabel": labels(kind)}


def _render(**values: Any) -> str:
    folder, page = resources.files(__package__), templates(__package__)
    script = "\n".join(['"use strict";', *((folder / x).read_text("utf-8") for x in _SCRIPTS)])
    # The page's policy lets this script run and no other.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return page.get_template("page.html").render(script=script, digest=digest, **values)
