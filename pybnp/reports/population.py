"""The sections that every mixture shares: segments, markets, means and differences."""

import numpy as np
import pandas as pd

from pybnp.model.heterogeneity import Pooled
from pybnp.plots.density import is_density
from pybnp.reports.blocks import (
    Block,
    Cell,
    Section,
    Text,
    by_segment,
    estimates,
    picture,
    shares,
    table,
)
from pybnp.reports.models import outcome
from pybnp.results.fit import Fit
from pybnp.results.wording import counted, percent

_DENSITY_PANELS = 9


def segments(fit: Fit) -> Section:
    """How many segments there are, how large, and what sets them apart."""
    if fit.posterior.mixture.n_components == 1:
        return Section("Segments", [])
    sizes, count = fit.segments(), fit.segment_count()
    several = len(sizes) > 1
    text = "The data show one group, not several distinct kinds."
    if several:
        text = f"The data show {len(sizes)} segments. The largest holds "
        text += f"{percent(sizes['share'].iloc[0])} of the population."
    if sizes.attrs["remainder"] >= 0.005:
        text += f" Groups too small to name hold {percent(sizes.attrs['remainder'])}."
    chances = [
        f"{peaks} with a chance of {percent(chance)}"
        for peaks, chance in count.nlargest(3).items()
        if chance >= 0.01
    ]
    text += f" The number of distinct groups is {', or '.join(chances)}."
    if not several:
        return Section("Segments", [Text(text)])
    members = fit.memberships().groupby("segment")["probability"]
    columns: dict[str, list[Cell] | list[str]] = {
        "Share": estimates(sizes.rename(columns={"share": "mean"}), percent),
        "Members": [f"{n:,}" for n in members.size().reindex(sizes.index, fill_value=0)],
        "Certainty": [percent(chance) for chance in members.mean().reindex(sizes.index)],
    }
    note = "Members are those for whom it is the likeliest segment. Certainty is their average "
    note += "chance of belonging to it."
    caption = f"What sets the segments apart. A bar to the right raises {outcome(fit)}."
    if is_density(fit):
        caption = "Where each segment lies, against the overall mean."
    means = by_segment(fit.segment_coefficients())
    return Section(
        "Segments",
        [
            Text(text),
            table("Sizes", sizes.index, columns, note),
            picture(fit.plot_segments(), caption),
            table("Segment means, with their intervals", fit.terms, means, folded=True),
        ],
    )


def markets(fit: Fit) -> Section:
    """How the mix of segments differs between markets, and the types that they fall into."""
    kind, sizes = fit.posterior.mixture.markets, fit.posterior.market_sizes
    if kind == "same":
        return Section("Markets", [])
    each, blocks = fit.markets(), list[Block]()

    def mix(frame: pd.DataFrame) -> dict[str, list[Cell]]:
        return {f"Segment {s}": shares(frame, f"segment_{s}") for s in fit.segmentation.names}

    # The largest come first, since a very long table is cut.
    order = np.argsort(-sizes, kind="stable")
    each = each.iloc[order]
    columns = {"Units": [f"{size:,}" for size in sizes[order]]}
    text = "Markets share the same segments, and each has its own mix of them."
    if kind == "types":
        types = fit.market_types()
        text = f"The data show {counted(len(types), 'type')} of market. "
        text += "Markets of one type have the same mix of segments."
        placed = each.assign(units=sizes[order]).groupby("type")["units"].agg(["size", "sum"])
        placed = placed.reindex(types.index, fill_value=0)
        leading = {
            "Markets": [f"{count:,}" for count in placed["size"]],
            "Units": [f"{count:,}" for count in placed["sum"]],
        }
        note = "Each market is counted under its likeliest type."
        blocks.append(table("Types of market", types.index, leading | mix(types), note))
        columns["Type"] = [str(own) for own in each["type"]]
        columns["Certainty"] = [percent(chance) for chance in each["probability"]]
    if len(fit.segmentation.names) > 1:
        blocks.append(picture(fit.plot_markets(), "Each bar is one market's mix of segments."))
    else:
        text += " With only one segment, there is little for them to differ in."
    blocks.append(table("Each market, largest first", each.index, columns | mix(each), folded=True))
    return Section("Markets", [Text(text), *blocks])


def means(fit: Fit) -> Section:
    """The population's coefficients, what moves them, and what all units share."""
    overall = fit.coefficients()
    columns = {"Mean": estimates(overall)}
    text = (
        f"A positive coefficient means that more of the term raises {outcome(fit)}, and a negative "
        "one that it lowers it. Where the interval includes zero, the direction is not settled."
    )
    if is_density(fit):
        text = "The mean of each column in the population that the data come from."
    note = ""
    if not isinstance(fit.heterogeneity, Pooled) or fit.units.covariate_names:
        columns["Spread"] = estimates(fit.spread())
        note = "Spread is the standard deviation between units."
    blocks: list[Block] = [Text(text), table("The whole population", fit.terms, columns, note)]
    if fit.units.covariate_names:
        effects = fit.covariate_effects()
        note = "The change in a unit's coefficient that goes with one more of the covariate."
        blocks.append(table("Unit covariates", effects.index, {"Change": estimates(effects)}, note))
    if fit.posterior.shared_names:
        shared = fit.parameters()
        note = "They describe the noise that the terms leave unexplained."
        if fit.posterior.scale.sigma_floor:
            note += (
                " Each unit has its own error SD: sigma is the median unit's, and sigma_spread is "
                "the standard deviation of their logs."
            )
        blocks.append(table("Shared by all", shared.index, {"Estimate": estimates(shared)}, note))
    return Section("Means" if is_density(fit) else "Coefficients", blocks)


def differences(fit: Fit) -> Section:
    """The population's density over the terms on which it varies most."""
    if fit.posterior.mixture.covariance == "none":
        return Section("Differences between units", [])
    # On the standardised scale, terms in different units can be compared.
    spread = fit.spread()["mean"].to_numpy() / np.linalg.norm(fit.posterior.scale.matrix, axis=1)
    widest = np.argsort(-spread, kind="stable")[:_DENSITY_PANELS]
    terms = list(fit.terms[np.sort(widest)])
    caption = (
        "How each coefficient varies over the population. The grey bars are the estimates for "
        "single units, which bunch more than the population does where each unit has little data."
    )
    if is_density(fit):
        caption = "The fitted density over a histogram of the data."
    if len(terms) < len(fit.terms):
        caption += f" These are the {len(terms)} of {len(fit.terms)} terms that vary most."
    blocks: list[Block] = [picture(fit.plot_density(terms), caption)]
    if not is_density(fit):
        return Section("Differences between units", blocks)
    if len(terms) > 1:
        caption = "Two columns together. The lines enclose 50%, 80% and 95% of the population."
        blocks.append(picture(fit.plot_density(terms[:2], joint=True), caption))
    if fit.posterior.mixture.markets != "same":
        caption = f"The density of {terms[0]} by market, for the 12 largest at most."
        blocks.append(picture(fit.plot_density(terms[0], markets=True), caption))
    return Section("Density", blocks)
