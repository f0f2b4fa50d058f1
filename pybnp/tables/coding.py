"""Turn a formula's terms into design columns, the same way at fit time and for new data."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.io.amounts import is_amount, read_amounts
from pybnp.io.cells import NOT_SHOWN, Cells, listing
from pybnp.io.ids import code_labels, code_levels, key, keys, lookup, match_levels
from pybnp.tables.expressions import Expression, State, parse_expression, stand_in_key
from pybnp.tables.formula import MAX_TERMS, Formula, refuse_many_terms
from pybnp.tables.rank import Span, constant_term

# One design column: variable -> the position of its level, or None for a number.
Product = dict[str, int | None]
# A numeric column with more values than this is remembered by its extremes and quartiles.
_MOST_VALUES = 12


@dataclass(frozen=True)
class Coding:
    """Everything learned at fit time, as plain data.

    `dataclasses.asdict` gives JSON, and `Coding(**loaded)` takes it back.
    """

    terms: Sequence[str]
    products: Sequence[Product]  # one per term; the intercept's is empty
    levels: Mapping[str, Sequence[str]]  # by factor, base level first
    state: State
    # The rest is learned for choices only, by column.
    tested: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # labels, or rising numbers
    counts: Mapping[str, Sequence[int]] = field(default_factory=dict)  # rows at or nearest each
    context: Sequence[str] = ()  # columns that never differ within a task, such as income

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(text for product in self.products for text in product))

    @property
    def columns(self) -> list[str]:
        return Formula(None, (tuple(self.variables),), intercept=False).columns

    @property
    def term_columns(self) -> list[list[str]]:
        """The columns behind each term."""
        return [self.part([at]).columns for at in range(len(self.terms))]

    def part(self, terms: Sequence[int]) -> "Coding":
        """The coding of only these terms."""
        products = [self.products[at] for at in terms]
        return replace(self, terms=[self.terms[at] for at in terms], products=products)

    def design(self, cells: Cells) -> Floats:
        """The design (R, p) of new rows."""
        values: dict[str, Any] = {}
        state = dict(self.state)
        for text in self.variables:
            expression = parse_expression(text)
            if text in self.levels:
                found = _labels(expression, cells, state)
                values[text] = _level_codes(expression, cells, found, self.levels[text])
            else:
                values[text] = expression.evaluate(cells, state)
        return np.ascontiguousarray(_multiply(self.products, self.terms, values, cells))


def learn_coding(
    formula: Formula,
    cells: Cells,
    scope: str,
    *,
    group: Ints | None = None,
    factors: Collection[str] = (),
) -> tuple[Coding, Floats]:
    """Learn the coding and return it with the design (R, p), whose columns are all identified.

    With `group` (R,), only differences within a group count, except in rows marked -1, and there
    is an intercept only if those rows need one. `factors` names columns that are categories even
    if they hold numbers.

    A factor's base level gets a column only where the other columns do not already span it. That
    one rule covers an intercept, a None alternative and interactions with a task's own variables.
    """
    cells.require(formula.columns)
    for_choices = group is not None
    intercept = formula.intercept and not for_choices
    if group is None:
        group = np.full(len(cells), 0 if intercept else -1)
    state = _stand_ins(formula, cells) if for_choices else {}
    # Whether a number was shown at all has an effect of its own, where the data identify one.
    optional: list[Product] = [
        {f"I(Q({name!r}) == {NOT_SHOWN!r})": None}
        for name in formula.columns
        if stand_in_key(name) in state
    ]
    levels: dict[str, list[str]] = {}
    values: dict[str, Any] = {}
    for text in [*formula.variables, *(text for product in optional for text in product)]:
        expression = parse_expression(text)
        column = expression.column
        if expression.categorical or (
            column is not None and (column in factors or not cells.holds_numbers(column))
        ):
            found = _labels(expression, cells, state)
            levels[text] = _learn_levels(expression, cells, found)
            values[text] = _level_codes(expression, cells, found, levels[text])
        else:
            values[text] = expression.evaluate(cells, state)

    candidates = _candidates(formula, levels, has_constant=bool(group.min() >= 0))
    # Without a constant, the other terms would have to stand in for the appeal of None.
    optional += [{}] * (for_choices and bool(group.min() < 0))
    names = _names([*candidates, *optional], levels)
    design = _multiply([*candidates, *optional], names, values, cells)
    span = Span(design, group, names, scope)
    kept = _identified(candidates, levels, span)
    kept += [at for at in range(len(candidates), len(names)) if span.offer(at)]
    candidates += optional
    kept.sort(key=lambda at: bool(candidates[at]))
    products = [candidates[at] for at in kept]
    for term in formula.terms:
        if not any(tuple(product) == term for product in products):
            raise constant_term(":".join(parse_expression(text).name for text in term), scope)
    products = [{}] * intercept + products
    refuse_many_terms(len(products))
    names = _names(products, levels)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise DataError(f"Two terms are both named {repeated[0]!r}. Rename the column.")
    result = np.ones((len(cells), len(products)))
    result[:, int(intercept) :] = (
        design if kept == list(range(len(candidates))) else design[:, kept]
    )
    coding = Coding(names, products, levels, state)
    return (_with_tested(coding, cells) if for_choices else coding), result


def codes_among(cells: Cells, name: str, levels: Sequence[str]) -> Ints:
    """Each row's place among these levels, or -1."""
    codes, labels = cells.labels(name)
    return match_levels(levels, keys(labels))[codes]


def spelling_notes(coding: Coding, cells: Cells) -> tuple[str, ...]:
    """A note for each factor in which several spellings were taken as one level."""
    notes = []
    for text, levels in coding.levels.items():
        if (name := parse_expression(text).column) is not None:
            others = [own for own in keys(cells.labels(name)[1]) if own not in levels]
            if others:
                meant = [levels[at] for at in match_levels(levels, others)]
                notes.append(
                    f"In column {name!r}, {listing(others)} was read as {listing(meant)}, which "
                    "differs only in how it is written."
                )
    return tuple(notes)


def _stand_ins(formula: Formula, cells: Cells) -> State:
    """For each numeric column that some concepts leave out, the average of what was shown."""
    state: State = {}
    factors = {own.column for own in map(parse_expression, formula.variables) if own.categorical}
    for name in formula.columns:
        hidden = cells.not_shown(name)
        if hidden.any() and name not in factors and cells.holds_numbers(name):
            state[stand_in_key(name)] = [float(np.sort(cells.take(~hidden).numbers(name)).mean())]
    return state


def _with_tested(coding: Coding, cells: Cells) -> Coding:
    """Remember what each column held, for part-worths and simulations. Rows are sorted by task."""
    factors = {parse_expression(text).column: levels for text, levels in coding.levels.items()}
    same_task = np.ones(len(cells) - 1, dtype=bool)
    for role in {"unit", "task"} & set(cells.landmarks):
        same_task &= np.diff(code_labels(cells.column(cells.landmarks[role]))[0]) == 0
    tested: dict[str, list[Any]] = {}
    counts, context = {}, []
    for name in coding.columns:
        values: Any
        if name in factors or not cells.holds_numbers(name):
            tested[name] = list(factors.get(name) or keys(cells.levels(name)[1]))
            values = codes = codes_among(cells, name, tested[name])
        else:
            hidden = cells.not_shown(name)
            values, shown = np.zeros(len(cells)), cells.take(~hidden).numbers(name)
            values[~hidden] = shown
            kept = np.unique(shown)
            if len(kept) > _MOST_VALUES:
                kept = np.unique(np.quantile(shown, np.linspace(0, 1, 5), method="nearest"))
            tested[name] = kept.tolist()
            codes = np.searchsorted((kept[1:] + kept[:-1]) / 2, shown)
        counts[name] = np.bincount(codes, minlength=len(tested[name])).tolist()
        if same_task.any() and not np.diff(values)[same_task].any():
            context.append(name)
    return replace(coding, tested=tested, counts=counts, context=context)


def _labels(expression: Expression, cells: Cells, state: State) -> tuple[Ints, pd.Index]:
    if expression.column is not None:
        return cells.labels(expression.column)
    return code_labels(pd.Series(expression.evaluate(cells, state)))


def _learn_levels(expression: Expression, cells: Cells, found: tuple[Ints, pd.Index]) -> list[str]:
    levels = keys(found[1])
    if expression.levels is not None:
        used = set(match_levels(expression.levels, levels).tolist())
        levels = [level for at, level in enumerate(expression.levels) if at in used]
    elif expression.column is not None:
        levels = keys(code_levels(cells.column(expression.column))[1])
        dtype = cells.frame[expression.column].dtype
        if isinstance(dtype, pd.CategoricalDtype):
            order = keys(dtype.categories)
            levels = [levels[at] for at in np.argsort(lookup(order, levels))]
        elif (
            all(map(is_amount, levels)) and not np.isnan(sizes := read_amounts(levels).values).any()
        ):
            levels = [levels[at] for at in np.argsort(sizes, kind="stable")]
    if expression.base is None:
        return levels
    (base,) = match_levels(levels, [expression.base])
    if base < 0:
        raise DataError(
            f"The base level {expression.base!r} does not occur in {expression.name!r}, whose "
            f"levels are {listing(levels)}."
        )
    return [levels.pop(base), *levels]


def _level_codes(
    expression: Expression, cells: Cells, found: tuple[Ints, pd.Index], levels: Sequence[str]
) -> Ints:
    codes = match_levels(levels, keys(found[1]))[found[0]]
    if (codes < 0).any():
        unseen = key(found[1][found[0][codes.argmin()]])
        cause = f"the level {unseen!r} is not among the model's levels, {listing(levels, most=20)}"
        cells.refuse(codes < 0, expression.name, cause)
    return codes


def _candidates(
    formula: Formula, levels: Mapping[str, Sequence[str]], has_constant: bool
) -> list[Product]:
    """Every column that might be needed, less the base levels that the formula plainly spans."""
    spanned = {frozenset(term) for term in formula.terms}
    if has_constant:
        spanned.add(frozenset())
    choices: list[list[Sequence[int | None]]] = [
        [
            range(int(frozenset(term) - {text} in spanned), len(levels[text]))
            if text in levels
            else [None]
            for text in term
        ]
        for term in formula.terms
    ]
    cause = ""
    if levels:
        widest = max(levels, key=lambda text: len(levels[text]))
        cause = f" {parse_expression(widest).name!r} has {len(levels[widest]):,} levels."
    certain = sum(
        math.prod(len(levels[text]) - 1 for text in term if text in levels)
        for term in formula.terms
    )
    refuse_many_terms(certain, cause)
    possible = sum(math.prod(map(len, choice)) for choice in choices)
    refuse_many_terms(possible, cause, limit=2 * MAX_TERMS)
    return [
        dict(zip(term, picked, strict=True))
        for term, choice in zip(formula.terms, choices, strict=True)
        for picked in itertools.product(*choice)
    ]


def _identified(
    candidates: Sequence[Product], levels: Mapping[str, Sequence[str]], span: Span
) -> list[int]:
    # Like a base level, "not shown" needs a column only where the others do not span it.
    bases = [
        sum(at is not None and (at == 0 or levels[text][at] == NOT_SHOWN) for text, at in own)
        for own in map(dict.items, candidates)
    ]
    for at in sorted(range(len(candidates)), key=bases.__getitem__):
        if bases[at]:
            span.offer(at)
        else:
            span.demand(at)
    return sorted(span.accepted)


def _names(products: Sequence[Product], levels: Mapping[str, Sequence[str]]) -> list[str]:
    """As formulaic writes them: `brand[T.b]` against a base level, `brand[b]` without one."""
    whole = {
        (tuple(product), text) for product in products for text in product if not product[text]
    }

    def part(product: Product, text: str) -> str:
        name, level = parse_expression(text).name, product[text]
        if level is None:
            return name
        return f"{name}[{'' if (tuple(product), text) in whole else 'T.'}{levels[text][level]}]"

    return [
        ":".join(part(product, text) for text in product) or "Intercept" for product in products
    ]


def _multiply(
    products: Sequence[Product], names: Sequence[str], values: Mapping[str, Any], cells: Cells
) -> Floats:
    design = np.ones((len(cells), len(products)), order="F")
    for column, name, product in zip(design.T, names, products, strict=True):
        with np.errstate(all="ignore"):
            for text, level in product.items():
                column *= values[text] if level is None else values[text] == level
        cells.refuse(~np.isfinite(column), name, "the product is infinite")
        column += 0.0  # -0.0 becomes 0.0
    return design
