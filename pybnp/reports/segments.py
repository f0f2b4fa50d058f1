"""The sections on segments and markets."""

import re

import numpy as np
import pandas as pd

from pybnp.core.wording import number, percent, segment_label
from pybnp.io.read import Data
from pybnp.plots.markets import plot_markets
from pybnp.plots.segments import plot_segments
from pybnp.reports.blocks import (
    Block,
    Cell,
    Facts,
    Section,
    Text,
    Words,
    by_segment,
    estimates,
    picture,
    table,
)
from pybnp.reports.vocabulary import Vocabulary, capital
from pybnp.results.findings import about_types, segment_notes
from pybnp.results.mixture import Mixture


def segments(
    whole: Mixture, words: Words, say: Vocabulary, profiles: Data | None, with_means: bool = True
) -> Section:
    """How many segments there are, how large, what sets them apart, and who is in them."""
    fit = whole.sliced
    sizes, text = fit.segments(), _origin(fit, whole, say)
    if sizes.attrs["remainder"] >= 0.005:
        text += f" Groups too small to name hold {percent(sizes.attrs['remainder'])}."
    who = [] if profiles is None else [_profiles(fit, profiles, say)]
    if len(sizes) == 1:
        said = [text] * (fit.posterior.population.n_components > 1)
        return Section("Segments", [*map(Text, said), *who], said)
    who += [_membership(fit, say)] if fit.units.segment_covariate_names else []
    members = fit.memberships().groupby("segment")["probability"]
    columns: dict[str, list[Cell] | list[str]] = {
        "Share": estimates(sizes, percent, "share"),
        capital(say.unit.many): [
            f"{n:,}" for n in members.size().reindex(sizes.index, fill_value=0)
        ],
        "Certainty": [percent(chance) for chance in members.mean().reindex(sizes.index)],
    }
    note = f"Each {say.unit.one} is counted in the likeliest segment. Certainty is the average "
    note += "chance of belonging to it."
    described = fit.segment_descriptions(say.labels.given)
    lines = {
        f"{segment_label(name)} ({percent(share)})": f"{line}."
        for name, share, line in zip(sizes.index, sizes["share"], described, strict=True)
    }
    unsettled = bool(segment_notes(fit))
    caution = "The data do not settle these segments, so another sample may give others."
    line = described.iloc[0]
    finding = (
        f"The {say.unit.many} {'can be divided' if fit.grouping.kind != 'peaks' else 'fall'} into "
        f"{len(sizes)} segments{', which the data do not settle' * unsettled}. The largest holds "
        f"{percent(sizes['share'].iloc[0])} of them: {line[0].lower()}{line[1:]}."
    )
    title, means = "Segment means, with their intervals", by_segment(fit.segment_coefficients())
    return Section(
        "Segments",
        [
            Text(text),
            *[Text(caution, caution=True)] * unsettled,
            Facts(lines),
            picture(plot_segments(fit, labels=say.labels.given), words.bars),
            table("Sizes", pd.Index(map(segment_label, sizes.index)), columns, note),
            *[table(title, fit.all_terms, means, folded=True)] * with_means,
            *who,
        ],
        [finding],
    )


def _origin(fit: Mixture, whole: Mixture, say: Vocabulary) -> str:
    """Whether the segments are a finding or a convenience. The method has the evidence."""
    count, units = len(fit.segmentation.names), say.unit.many
    if fit.grouping.kind == "stated":
        return f"The number of segments, {count}, was stated and is not a finding."
    if count == 1:
        return f"The data show no separate segments of {units}."
    if fit is not whole or fit.grouping.working is not None:
        return (
            f"These {count} segments group {units} that are alike. They are a useful way to divide "
            "the population, and not a count of distinct kinds."
        )
    return f"The data show {count} distinct segments of {units}."


def _membership(fit: Mixture, say: Vocabulary) -> Block:
    points = 100 * fit.segment_effects()
    note = (
        "Percentage points that one more of each trait adds to a segment's share, for the average "
        f"{say.unit.one}. A level is set against its base."
    )
    traits = points.index.unique("covariate").map(
        lambda name: _level_words(name.replace("[T.", "["), say)
    )
    return table("What makes a segment likelier", traits, by_segment(points.swaplevel()), note)


def _profiles(fit: Mixture, units: Data, say: Vocabulary) -> Block:
    frame, columns = fit.segment_profiles(units), dict[str, list[Cell]]()
    is_share = frame.index.isin(frame.attrs["shares"], level="trait")
    for name in fit.segmentation.names:
        rows = frame.index.get_level_values("segment") == name
        own = zip(
            estimates(frame[rows], percent), estimates(frame[rows]), is_share[rows], strict=False
        )
        columns[segment_label(name)] = [part if share else plain for part, plain, share in own]
    traits = frame.index.unique("trait")
    traits = traits.map(
        lambda name: _level_words(name, say) if name in frame.attrs["shares"] else name
    )
    overall = zip(frame["overall"][rows], is_share[rows], strict=True)
    columns["Everyone"] = [Cell(percent(x) if share else number(x)) for x, share in overall]
    note = say.sentence(
        "Each row uses the units that have a value. Where memberships are uncertain, the segments "
        "look more alike here than they are."
    )
    return table("Who is in each segment", traits, columns, note)


def _level_words(trait: str, say: Vocabulary) -> str:
    column, bracket, level = trait.partition("[")
    return f"{say(column)}: {say(level[:-1])}" if bracket else say(trait)


def markets(whole: Mixture, say: Vocabulary) -> Section:
    """How the mix of segments differs between markets, and the types that they fall into."""
    weights, sizes = whole.posterior.population.weights, whole.posterior.market_sizes
    if not weights.by_market:
        return Section("Markets", [])
    fit, one, many = whole.sliced, say.market.one, say.market.many
    each, blocks = fit.markets(), list[Block]()

    def mix(frame: pd.DataFrame) -> dict[str, list[Cell]]:
        cells = {}
        for name, own in zip(fit.segmentation.names, fit.segmentation.columns, strict=True):
            ends = frame.assign(lower=frame[f"{own}_lower"], upper=frame[f"{own}_upper"])
            cells[segment_label(name)] = estimates(ends, percent, own)
        return cells

    # The largest come first, since a very long table is cut.
    order = np.argsort(-sizes, kind="stable")
    each = each.iloc[order]
    columns = {capital(say.unit.many): [f"{size:,}" for size in sizes[order]]}
    text = f"The {many} share the same segments, and each has its own mix of them."
    findings = _widest_gap(fit, each, say)
    if weights.by_type:
        types = fit.market_types()
        sorted_as = say.sentence(
            re.sub(r"\bmarket(s?)\b", lambda m: many if m[1] else one, about_types(fit))
        )
        text += f" {sorted_as}"
        findings.append(sorted_as.partition(". ")[0].removesuffix(".") + ".")
        placed = each.assign(units=sizes[order]).groupby("type")["units"].agg(["size", "sum"])
        placed = placed.reindex(types.index, fill_value=0)
        leading = {
            capital(many): [f"{count:,}" for count in placed["size"]],
            capital(say.unit.many): [f"{count:,}" for count in placed["sum"]],
        }
        note = f"Each {one} is counted under its likeliest type."
        blocks.append(table(f"Types of {one}", types.index, leading | mix(types), note))
        columns["Type"] = [str(own) for own in each["type"]]
        columns["Certainty"] = [percent(chance) for chance in each["probability"]]
    if len(fit.segmentation.names) > 1:
        blocks.append(
            picture(
                plot_markets(whole, labels=say.labels.given),
                f"Each bar is one {one}'s mix of segments.",
            )
        )
    blocks.append(table(f"Each {one}, largest first", each.index, columns | mix(each), folded=True))
    return Section(capital(many), [Text(text), *blocks], findings)


def _widest_gap(fit: Mixture, each: pd.DataFrame, say: Vocabulary) -> list[str]:
    """The segment whose estimated share varies most between the markets."""
    if len(fit.segmentation.names) < 2 or len(each) < 2:
        return []
    mixes = each[fit.segmentation.columns]
    at = int((mixes.max() - mixes.min()).argmax())
    own = mixes.iloc[:, at]
    return [
        f"The mix varies most in {segment_label(fit.segmentation.names[at])}, whose estimated "
        f"share runs from {percent(own.min())} in one {say.market.one} to {percent(own.max())} in "
        "another."
    ]
