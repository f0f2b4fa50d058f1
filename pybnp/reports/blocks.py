"""What a page is made of. Every string here is plain text, which the template escapes."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from pybnp.core.wording import number, segment_label
from pybnp.io.read import Data
from pybnp.plots import Figure
from pybnp.reports.vocabulary import Vocabulary

MOST_ROWS = 500
_OPEN_ROWS = 25
_INTERVALS_BESIDE = 2
_DPI, _SCREEN_DPI = 130, 96
Write = Callable[[float], str] | None


class Cell(NamedTuple):
    """A value, with small print such as its interval."""

    value: str
    small: str = ""


@dataclass(frozen=True)
class Text:
    text: str
    caution: bool = False
    kind: ClassVar[str] = "text"


@dataclass(frozen=True)
class Facts:
    """Named statements."""

    items: Mapping[str, str]
    kind: ClassVar[str] = "facts"


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    label_heads: list[str]
    value_heads: list[str]
    rows: list[tuple[list[str], list[Cell]]]
    folded: bool
    kind: ClassVar[str] = "table"


@dataclass(frozen=True)
class Picture:
    caption: str
    png: str  # base64
    width: int  # CSS pixels
    kind: ClassVar[str] = "picture"


Block = Text | Facts | Table | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    findings: Sequence[str] = ()
    """Sentences for the top of the page."""

    def worded(self, say: Vocabulary) -> "Section":
        """The same, with the names in its tables' margins in the user's words."""

        def worded(block: Block) -> Block:
            if not isinstance(block, Table):
                return block
            rows = [(list(map(say, labels)), cells) for labels, cells in block.rows]
            heads = (list(map(say, own)) for own in (block.label_heads, block.value_heads))
            return replace(block, label_heads=next(heads), value_heads=next(heads), rows=rows)

        return replace(self, blocks=list(map(worded, self.blocks)))


@dataclass(frozen=True)
class Options:
    """What the user asked of a report. Every family's sections receive it."""

    name_units: bool
    profiles: Data | None
    say: Vocabulary
    products: Data | None = None
    price: str | None = None
    leads: Data | None = None
    value: str | None = None


class Words(NamedTuple):
    """How the sections that all mixtures share speak of one family."""

    meaning: str
    """How to read the population's means."""
    bars: str
    """The caption of the segments' plot."""
    heading: str = "Coefficients"
    outcome: str = ""
    """What a positive coefficient raises."""
    unit: str = "unit"
    """What to call a unit if its column's name does not say."""

    @classmethod
    def raising(cls, outcome: str, unit: str = "unit") -> "Words":
        """For a family in which a positive coefficient raises this."""
        return cls(
            f"A positive coefficient means that more of the term raises {outcome}, and a negative "
            "one that it lowers it. Where the interval includes zero, the direction is not "
            "settled.",
            f"What sets the segments apart. A bar to the right raises {outcome}.",
            outcome=outcome,
            unit=unit,
        )


def picture(figure: Figure, caption: str) -> Picture:
    """One of pybnp's plots, inline."""
    png = figure.png(_DPI)  # type: ignore[attr-defined]
    return Picture(
        caption, base64.b64encode(png).decode(), int(figure.get_figwidth() * _SCREEN_DPI)
    )


def table(
    title: str,
    index: pd.Index,
    columns: Mapping[str, Sequence[Cell | str]],
    note: str = "",
    *,
    folded: bool = False,
) -> Table:
    """A table labelled by `index`. A long one is folded. A very long one says where it stops."""
    if len(index) > MOST_ROWS:
        note = f"{note} These are the first {MOST_ROWS} of {len(index):,} rows.".strip()
    heads, values = _spread_out(columns)
    labels = index[:MOST_ROWS].to_frame().to_numpy(dtype=object)
    rows, above = [], list[str]()
    for own, *cells in zip(labels, *values, strict=False):
        # A label that heads several rows is written once.
        outer = list(map(str, own[:-1]))
        shown = [
            "" if outer[: place + 1] == above[: place + 1] else label
            for place, label in enumerate(outer)
        ]
        rows.append(([*shown, str(own[-1])], cells))
        above = outer
    names = [str(name or "") for name in index.names]
    return Table(title, note, names, heads, rows, folded or len(rows) > _OPEN_ROWS)


def _spread_out(columns: Mapping[str, Sequence[Cell | str]]) -> tuple[list[str], list[list[Cell]]]:
    """Heads and cells. Where there is room, intervals stand beside their values, not under them."""
    cells = [[Cell(x) if isinstance(x, str) else x for x in own] for own in columns.values()]
    ranged = [any(cell.small for cell in own) for own in cells]
    if sum(ranged) > _INTERVALS_BESIDE:
        return list(columns), cells
    heads, values = [], []
    for head, own, has_interval in zip(columns, cells, ranged, strict=True):
        heads.append(head)
        values.append([Cell(cell.value) for cell in own])
        if has_interval:
            heads.append("95% interval")
            values.append([Cell("", cell.small) for cell in own])
    return heads, values


def estimates(frame: pd.DataFrame, write: Write = None, column: str = "mean") -> list[Cell]:
    """Each row's `column`, with `lower` and `upper` as small print and to the same decimals."""
    cells = []
    for values in frame[[column, "lower", "upper"]].to_numpy()[:MOST_ROWS]:
        if np.isnan(values).any():
            cells.append(Cell(""))
            continue
        # A figure that is fixed by design has ends that differ only by rounding.
        size = np.abs(values).max()
        width = (values[2] - values[1]) * (values[2] - values[1] > 1e-12 * size)
        # Enough decimals to tell the ends apart, and no more than the size needs.
        like = min(size, 10 * width or np.inf)
        mean, lower, upper = (write(x) if write else number(x, like) for x in values)
        cells.append(Cell(mean, f"{lower} to {upper}" if width > 0 else ""))
    return cells


def within(row: pd.Series, write: Write = None) -> str:
    """A row's `mean` for a sentence, as in "31% (28% to 34%)"."""
    (cell,) = estimates(row[["mean", "lower", "upper"]].to_frame().T.astype(float), write)
    return f"{cell.value} ({cell.small})" if cell.small else cell.value


def by_segment(frame: pd.DataFrame, write: Write = None) -> dict[str, list[Cell]]:
    """A column of estimates for each segment, from a table whose index starts with the segment."""
    groups: Any = frame.groupby(level=0, sort=False)
    return {segment_label(segment): estimates(own, write) for segment, own in groups}
