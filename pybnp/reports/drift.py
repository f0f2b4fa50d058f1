"""The section on how the population's means moved."""

from pybnp.core.wording import number
from pybnp.io.cells import listing
from pybnp.plots.drift import plot_drift
from pybnp.reports.blocks import Block, Cell, Section, Text, estimates, picture, table
from pybnp.reports.vocabulary import Vocabulary
from pybnp.results.mixture import Mixture

_PANELS = 12


def drift(fit: Mixture, say: Vocabulary) -> Section:
    """Which means moved and by how much, with their paths. It is empty for a fit without drift."""
    if not fit.drifts:
        return Section("Change over time", [])
    changes = fit.drift_changes()
    moved = changes.index[changes["moved"]]
    text = "No mean has clearly moved over the period."
    if len(moved):
        named = listing(map(say, moved), most=_PANELS)
        text = f"The mean of {named} has clearly moved over the period."
    finding = text
    text += " Everything else on this page is the average over that period."
    columns: dict[str, list[Cell] | list[str]] = {
        "At the start": [number(x) for x in changes["first"]],
        "At the end": [number(x) for x in changes["last"]],
        "Change": estimates(changes, column="change"),
    }
    shown = changes["moved"].sort_values(ascending=False, kind="stable").index[:_PANELS]
    figure = plot_drift(fit, [term for term in changes.index if term in shown])
    blocks: list[Block] = [Text(text), table("From start to end", changes.index, columns)]
    blocks.append(picture(figure, "The population's mean coefficients over time, with 95% bands."))
    return Section("Change over time", blocks, [finding])
