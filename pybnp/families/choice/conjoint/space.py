"""The markets that a search may choose from.

A market is a row of codes, with one for each varied column of each varied product.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.conjoint.products import Products
from pybnp.io.cells import NOT_SHOWN, Cells, listing
from pybnp.io.ids import key, keys, match_levels
from pybnp.tables.coding import codes_among

# By product: each column's values to try, or a list of columns, to try all their tested values.
Vary = Mapping[Any, Mapping[str, Any] | Sequence[str] | str]
# Combinations of levels by column, or a function that marks the forbidden rows of a frame.
Forbid = Sequence[Mapping[str, Any]] | Mapping[str, Any] | Callable[[pd.DataFrame], Any] | None

_BATCH = 1024
_MOST_VALUES = 10_000
_MOST_PAIRED_CHANGES = 3000


@dataclass(frozen=True)
class Candidates:
    """The u different products in m markets of k varied ones."""

    frame: pd.DataFrame  # (u,) rows, indexed by name
    design: Floats  # (u, p)
    rows: Ints  # (m, k) into the frame
    allowed: Bools  # (m,)


class Space:
    """The varied products with the values that each may take, and what rules a market out."""

    def __init__(self, market: Products, vary: Vary, forbid: Forbid, price: str) -> None:
        if not isinstance(vary, Mapping) or not vary:
            raise DataError(
                "vary must give the values to try for at least one product, as in "
                "{'ours': {'price': [2, 3], 'zoom': [0, 1]}}."
            )
        self.market, self._price = market, price
        self.products = [market.position(name) for name in vary]
        self.options = [tried_values(market, own, f"vary[{name!r}]") for name, own in vary.items()]
        self.sizes = np.array([len(values) for own in self.options for values in own.values()])
        ends = np.cumsum([0, *map(len, self.options)])
        self._blocks = [slice(*pair) for pair in itertools.pairwise(ends)]
        self._forbidden = _forbidding(market, forbid)
        self._twins: list[list[int]] = []
        self._apart: list[tuple[int, int]] = []
        self._beside: list[int] = []

    def keep_distinct(self, fixed: Sequence[int]) -> None:
        """Rule out a product that differs in price alone from a varied or a `fixed` one."""
        designed = [set(own) != {self._price} for own in self.options] + [False] * len(fixed)
        pairs = itertools.combinations(range(len(designed)), 2)
        self._apart = [pair for pair in pairs if designed[pair[0]] or designed[pair[1]]]
        self._beside = list(fixed)

    def match_twins(self, columns: Sequence[str], traits: Sequence[Any]) -> None:
        """Count a line once whatever its order, where products have the same choices.

        Such products also agree in these `columns` and in their entry of `traits`.
        """
        groups: dict[Any, list[int]] = {}
        for slot, (at, own) in enumerate(zip(self.products, self.options, strict=True)):
            row = self.market.frame.iloc[at]
            rest = [key(row[name]) for name in columns if name not in own]
            tried = [(name, *keys(values)) for name, values in own.items()]
            groups.setdefault((*tried, *rest, traits[slot]), []).append(slot)
        self._twins = [slots for slots in groups.values() if len(slots) > 1]

    @property
    def count(self) -> int:
        """How many different markets there are, before any is ruled out."""
        total = math.prod(self.sizes.tolist())
        for slots in self._twins:
            each = math.prod(self.sizes[self._blocks[slots[0]]].tolist())
            total = total // each ** len(slots) * math.comb(each + len(slots) - 1, len(slots))
        return total

    def ordered(self, codes: Ints) -> Ints:
        """The same markets, with interchangeable products in a fixed order."""
        codes = codes.copy()
        for slots in self._twins:
            blocks = np.stack([codes[:, self._blocks[slot]] for slot in slots], axis=1)
            order = np.lexsort(blocks.transpose(2, 0, 1)[::-1])
            for place, slot in enumerate(slots):
                codes[:, self._blocks[slot]] = blocks[np.arange(len(codes)), order[:, place]]
        return codes

    def everything(self) -> Iterator[Ints]:
        """Every market once, in batches."""
        paired = [slot for slots in self._twins for slot in slots]
        groups = [*self._twins, *([s] for s in range(len(self.products)) if s not in paired)]
        slots = [slot for group in groups for slot in group]
        shapes = [self.sizes[block] for block in self._blocks]
        picks = itertools.product(
            *(
                itertools.combinations_with_replacement(range(shapes[own[0]].prod()), len(own))
                for own in groups
            )
        )
        while batch := [sum(pick, ()) for pick in itertools.islice(picks, _BATCH)]:
            codes = np.empty((len(batch), len(self.sizes)), dtype=np.intp)
            for slot, flat in zip(slots, np.transpose(batch), strict=True):
                codes[:, self._blocks[slot]] = np.transpose(np.unravel_index(flat, shapes[slot]))
            yield codes

    def neighbours(self, codes: Ints) -> Ints:
        """A market with one or two of a product's values changed, or one swapped with another's."""
        found = [codes[None]]
        for block in self._blocks:
            genes = range(block.start, block.stop)
            pairs = list(itertools.combinations(genes, 2))
            if sum(self.sizes[list(pair)].prod() for pair in pairs) > _MOST_PAIRED_CHANGES:
                pairs = []
            for changed in map(list, [*zip(genes), *pairs]):
                values = np.indices(self.sizes[changed].tolist()).reshape(len(changed), -1).T
                found.append(np.tile(codes, (len(values), 1)))
                found[-1][:, changed] = values
        tried = [(name, *keys(values)) for own in self.options for name, values in own.items()]
        for first, second in itertools.combinations(range(len(tried)), 2):
            if tried[first] == tried[second]:
                found.append(codes[None].copy())
                found[-1][0, [first, second]] = codes[[second, first]]
        return np.unique(self.ordered(np.vstack(found)), axis=0)

    def settings(self, codes: Ints) -> Iterator[tuple[Any, str, Any]]:
        """One market's product, column and value, for each that varies."""
        for at, own, block in zip(self.products, self.options, self._blocks, strict=True):
            for (column, values), code in zip(own.items(), codes[block], strict=True):
                yield self.market.names[at], column, values.iloc[code]

    def frame(self, codes: Ints) -> pd.DataFrame:
        """One market as a table of products."""
        return self.market.changed(self.settings(codes))

    def candidates(self, codes: Ints) -> Candidates:
        frames, rows, count = [], [], 0
        for at, own, block in zip(self.products, self.options, self._blocks, strict=True):
            unique, inverse = np.unique(codes[:, block], axis=0, return_inverse=True)
            frame = self.market.frame.iloc[np.full(len(unique), at)].copy()
            for (column, values), picked in zip(own.items(), unique.T, strict=True):
                frame[column] = values.to_numpy()[picked]
            frames.append(frame)
            rows.append(inverse.ravel() + count)
            count += len(unique)
        frame, place = pd.concat(frames), np.stack(rows, axis=1)
        allowed = self._forbidden(frame)[place].sum(axis=1) == 0
        if self._apart:
            kinds = self._kinds(pd.concat([frame, self.market.frame.iloc[self._beside]]))
            line = np.hstack([kinds[place], np.tile(kinds[count:], (len(codes), 1))])
            for first, second in self._apart:
                allowed &= line[:, first] != line[:, second]
        return Candidates(frame, self.market.design_of(frame), place, allowed)

    def _kinds(self, frame: pd.DataFrame) -> Ints:
        """Codes that products share if respondents can tell them apart by price alone."""
        if self._price in self.market.tested:
            frame = frame.assign(**{self._price: self.market.tested[self._price][-1]})
        rows = np.hstack([self.market.design_of(frame), self.market.brands_of(frame)])
        return pd.DataFrame(rows).groupby(list(range(rows.shape[1]))).ngroup().to_numpy()


def tried_values(
    market: Products, stated: Mapping[str, Any] | Sequence[str] | str, place: str
) -> dict[str, pd.Series]:
    """By column, in the formula's order: the different values to try. None means those tested."""
    if not isinstance(stated, Mapping):
        stated = dict.fromkeys(as_list(stated))
    if not stated:
        raise DataError(f"{place} names no column.")
    if unknown := [name for name in stated if name not in market.columns]:
        raise DataError(
            f"{place} names {listing(unknown)}, but the model has only the columns "
            f"{listing(market.columns, 20)}."
        )
    found = {}
    for name in filter(stated.__contains__, market.columns):
        given = stated[name]
        tested = [level for level in market.tested[name] if level != NOT_SHOWN]
        values = tested if given is None else as_list(given)
        if not 0 < len(values) <= _MOST_VALUES:
            raise DataError(f"{place} must give {name!r} from 1 to {_MOST_VALUES:,} values.")
        found[name] = _as_fitted(market, name, values, place).drop_duplicates()
        if not market.has_levels(name):
            market.warn_outside(name, found[name].to_numpy())
    return found


def as_list(given: Any) -> list[Any]:
    if isinstance(given, set | frozenset):
        return sorted(given, key=key)
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(itertools.islice(given, _MOST_VALUES + 1))
    return [given]


def _as_fitted(market: Products, column: str, values: Sequence[Any], place: str) -> pd.Series:
    """Values as the fit knows them: numbers, or its own spelling of levels."""
    if not market.has_levels(column):
        given = pd.DataFrame({column: values}, index=[place] * len(values))
        numbers = Cells(given, np.arange(len(given)), {}, place, "in").numbers(column)
        # A grid from np.arange may pass the last tested value by a rounding error.
        numbers = np.array([float(f"{number:.12g}") for number in numbers])
        whole = market.frame[column].dtype.kind in "biu" and not (numbers % 1).any()
        return pd.Series(numbers.astype(int) if whole else numbers)
    levels = list(market.tested[column])
    codes = match_levels(levels, [key(value) for value in values])
    if (codes < 0).any():
        raise DataError(
            f"{place} gives {column!r} the level {values[int(codes.argmin())]!r}, not one of "
            f"{listing(levels, 20)}."
        )
    # Levels such as 1.99 stay numbers, so that they can sit in the column that they came from.
    return pd.Series(
        [levels[at] if isinstance(own, str) else own for own, at in zip(values, codes, strict=True)]
    )


def _forbidding(market: Products, forbid: Forbid) -> Callable[[pd.DataFrame], Bools]:
    """From a frame of products to those that cannot be made."""
    if callable(forbid):

        def asked(frame: pd.DataFrame) -> Bools:
            marks = np.asarray(forbid(frame.copy()))
            if marks.shape != (len(frame),) or marks.dtype != bool:
                raise ValueError("forbid must return True or False for each row of its frame.")
            return marks

        return asked
    rules = []
    for rule in [forbid] if isinstance(forbid, Mapping) else forbid or ():
        if not isinstance(rule, Mapping) or not rule:
            raise DataError(
                f"Each entry of forbid maps columns to levels, as in {{'zoom': 1, 'size': 'small'}}"
                f", not {rule!r}."
            )
        if unknown := [name for name in rule if name not in market.columns]:
            raise DataError(
                f"forbid names {listing(unknown)}, but the model has only the columns "
                f"{listing(market.columns, 20)}."
            )
        rules.append(
            {name: _as_fitted(market, name, as_list(own), "forbid") for name, own in rule.items()}
        )

    def among(cells: Cells, column: str, values: pd.Series) -> Bools:
        if market.has_levels(column):
            levels = list(market.tested[column])
            return np.isin(codes_among(cells, column, levels), match_levels(levels, keys(values)))
        marks = ~cells.not_shown(column)
        numbers = cells.take(marks).numbers(column)
        marks[marks] = np.isclose(numbers[:, None], values.to_numpy(), 1e-9, 0).any(axis=1)
        return marks

    def matched(frame: pd.DataFrame) -> Bools:
        cells, marks = Cells.of(frame, "the products"), np.zeros(len(frame), dtype=bool)
        for rule in rules:
            marks |= np.all([among(cells, *pair) for pair in rule.items()], axis=0)
        return marks

    return matched
