"""The sections of a MaxDiff report."""

from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from pybnp.core.wording import counted, number, percent
from pybnp.io.ids import key
from pybnp.reports.blocks import (
    Block,
    Cell,
    Section,
    Text,
    by_segment,
    estimates,
    picture,
    table,
)
from pybnp.reports.vocabulary import Vocabulary, listed

if TYPE_CHECKING:
    from pybnp.families.choice.maxdiff.fit import MaxDiffFit

_LARGEST_SET = 5


def scores(fit: "MaxDiffFit", say: Vocabulary) -> Section:
    """The items in order, for everyone and by segment."""
    overall, worths = fit.scores(), fit.utilities()
    first, last = (say(key(own)) for own in overall.index[[0, -1]])
    finding = f"The item that matters most is {first}, and the one that matters least is {last}."
    rivals = overall.index[1:][overall["upper"].iloc[1:] > overall["mean"].iloc[0]]
    if len(rivals):
        finding += (
            f" First place is a close call with {listed([say(key(own)) for own in rivals[:5]])}."
        )
    text = (
        f"Scores add up to 100, so the average item has {100 / len(overall):.1f}. An item with "
        "twice the score is about twice as likely to be picked as the best beside average items."
    )
    utility = partial(number, like=1)
    points = {"Everyone": estimates(overall, "{:.1f}".format)}
    logits = {"Everyone": estimates(worths, utility)}
    if len(fit.segmentation.names) > 1:
        points |= by_segment(fit.scores("segment"), "{:.1f}".format)
        logits |= by_segment(fit.utilities("segment"), utility)
    note = "Each item's appeal on the logit scale, against the average item."
    blocks: list[Block] = [
        Text(text),
        picture(
            fit.plot_scores(labels=say.labels.given), "Each item's score, with its 95% interval."
        ),
        table("Scores", overall.index, points),
        table("Utilities", worths.index, logits, note, folded=True),
    ]
    if fit.units.covariate_names:
        effects = fit.covariate_effects()
        note = (
            "The change in an item's utility that goes with one more of the covariate. The change "
            f"for {key(fit.layout.items[0])} is minus the sum of the others."
        )
        blocks.append(table("Unit covariates", effects.index, {"Change": estimates(effects)}, note))
    return Section("What matters most", blocks, [finding])


def reach(fit: "MaxDiffFit", say: Vocabulary) -> Section:
    """The best set of each size."""
    title = "Items that reach the most people"
    if not fit.divisible:
        return Section(title, [])
    sizes = pd.RangeIndex(1, min(_LARGEST_SET, len(fit.layout.items) - 1) + 1, name="items")
    found = [fit.turf(k, sets=1) for k in sizes]
    best, top = pd.concat(found), found[0].attrs["top"]
    text = (
        f"A set reaches a person if it holds one of their top {counted(top, 'item')}. People "
        "differ, so the best set need not be made of the items with the highest scores."
    )
    columns: dict[str, list[Cell] | list[str]] = {
        "Best set": ["; ".join(say(key(item)) for item in own) for own in best["items"]],
        "Reach": estimates(best, percent, "reach"),
    }
    return Section(title, [Text(text), table("The best set of each size", sizes, columns)])
