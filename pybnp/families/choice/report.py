"""What a choice model's report says of its attributes, and of a probit's errors."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from pybnp.core.errors import DataError
from pybnp.core.labels import Labels
from pybnp.core.wording import number, percent
from pybnp.families.choice.conjoint.attributes import Attributes
from pybnp.families.choice.conjoint.partworths import importances, partworths
from pybnp.fit.base import Fit
from pybnp.plots import Figure
from pybnp.plots.intervals import plot_intervals
from pybnp.reports.blocks import (
    Block,
    Options,
    Section,
    Text,
    by_segment,
    estimates,
    picture,
    table,
)
from pybnp.reports.vocabulary import Vocabulary, listed

_MOST_BARS = 70
_LONG_NUMBER = re.compile(r"-?\d+\.\d{7,}")


def dummy_sets(fit: Fit, labels: Labels) -> dict[str, list[str]]:
    """The 0/1 columns that exclude one another, as attributes named after their levels."""
    return {" / ".join(map(labels, own)): list(own) for own in fit.probes.dummies}


def plot_partworths(
    fit: Fit,
    *,
    attributes: Attributes | None = None,
    labels: Mapping[Any, str] | None = None,
    level: float = 0.95,
) -> Figure:
    """Bars of `partworths` under their attributes, without interactions and None.

    `labels` maps the names of columns and levels to the words to show.
    """
    words = Labels(labels)
    attributes = dummy_sets(fit, words) if attributes is None else attributes
    worths = partworths(fit, attributes=attributes, level=level)
    main = [*attributes, *fit.layout.coding.columns]
    groups = {
        words(name): own for name, own in _by_attribute(worths, words).items() if name in main
    }
    largest = max(own["mean"].abs().max() for own in groups.values())
    axis = f"Appeal against the attribute's average, with {100 * level:g}% intervals"
    return plot_intervals(groups, axis, lambda worth: number(worth, max(largest, 1)))


def attributes(fit: Fit, options: Options) -> Section:
    """Importances and part-worths."""
    title, say = "What drives choice", options.say
    sets = dummy_sets(fit, say.labels)
    try:
        overall = importances(fit, attributes=sets)
    except DataError as error:
        return Section(title, [Text(f"Importances are left out. {error}", caution=True)])
    overall = overall.sort_values("mean", ascending=False, kind="stable")
    worths, blocks = partworths(fit, attributes=sets), list[Block]()
    if len(overall) > 1:
        columns = {"Everyone": estimates(overall, percent)}
        if len(fit.segmentation.names) > 1:
            each = importances(fit, by="segment", attributes=sets)
            columns |= by_segment(each.reindex(overall.index, level=-1), percent)
        text = (
            "An attribute's importance is its share of the gap in appeal between the best and the "
            f"worst product, for the average {say.unit.one}. It depends on the levels in the data: "
            "a wider range of prices makes price more important."
        )
        blocks += [Text(text), table("Importance", overall.index, columns)]
    charted = worths.index.isin(overall.index, level=0).sum() <= _MOST_BARS
    if charted:
        caption = f"What the average {say.unit.one} likes. A bar to the right adds to the appeal."
        blocks.append(picture(plot_partworths(fit, labels=say.labels.given), caption))
    largest, named = worths["mean"].abs().max(), _by_attribute(worths, Labels())
    index = pd.concat(named, names=["attribute", "level"]).index
    levels = {"Mean": estimates(worths, lambda worth: number(worth, largest))}
    note = "The appeal of each level, against the attribute's average."
    blocks.append(table("Part-worths", index, levels, note, folded=charted))
    return Section(title, blocks, _findings(fit, overall["mean"], named, say))


def _by_attribute(worths: pd.DataFrame, labels: Labels) -> dict[str, pd.DataFrame]:
    parts = {}
    for name, rows in worths.groupby(level=0, sort=False):
        levels = list(rows.index.get_level_values(1))
        levels = ["No", "Yes"] if levels in (["0", "1"], ["-1", "1"]) else levels
        # A quartile of a continuous column has all the digits of a float.
        levels = [number(float(own)) if _LONG_NUMBER.fullmatch(own) else own for own in levels]
        parts[str(name)] = rows.set_axis(list(map(labels, levels)))
    return parts


def _findings(
    fit: Fit, importance: pd.Series, worths: dict[str, pd.DataFrame], say: Vocabulary
) -> list[str]:
    findings = []
    if len(importance) > 1:
        first, *others = (f"{say(name)} ({percent(own)})" for name, own in importance[:3].items())
        findings.append(f"What matters most to a choice is {first}, followed by {listed(others)}.")
    tested, liked = fit.layout.coding.tested, []
    for name in importance.index[:4]:
        rows = worths[name].sort_values("mean", ascending=False)
        is_factor = isinstance(tested.get(name, [""])[0], str)
        if is_factor and len(rows) > 1 and rows["lower"].iloc[0] > rows["mean"].iloc[1]:
            liked.append(
                f"{say(rows.index[0])} ({say(name)})" if name in tested else say(rows.index[0])
            )
    if liked:
        findings.append(
            f"On average, the clear favourite{'s are' if liked[1:] else ' is'} {listed(liked)}."
        )
    return findings


def errors(covariance: pd.DataFrame, correlation: pd.DataFrame) -> Section:
    """A multinomial probit's errors, by pair of brands."""
    text = (
        "Brands whose errors go together appeal on the same occasions, so they take more of each "
        "other's share. Their average variance is held at 1, which sets the scale. Without a None "
        "option, each error is taken less the first brand's."
    )
    blocks: list[Block] = [Text(text)]
    for name, pairs in (("covariance", covariance), ("correlation", correlation)):
        rows = pairs.groupby(level=0, sort=False)
        columns = {str(brand): estimates(own, lambda x: number(x, 1)) for brand, own in rows}
        blocks.append(table(f"Error {name}", pairs.index.unique(0), columns))
    return Section("Similar brands", blocks)
