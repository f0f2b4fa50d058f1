"""A choice model's columns and terms as plain data, from which the page builds a design row.

The page holds every value as a number: an amount, a level's position, or null for "not shown".
"""

import ast
from typing import Any

import numpy as np
import pandas as pd

from pybnp.families.choice.tables.brands import BrandLayout
from pybnp.families.choice.tables.long import ChoiceLayout
from pybnp.io.cells import NOT_SHOWN, Cells
from pybnp.io.ids import match_levels
from pybnp.tables.coding import codes_among
from pybnp.tables.expressions import Expression, parse_expression, stand_in_key

# An operation's name, then its arguments. terms.js evaluates it, so no formula becomes code.
Tree = list[Any]


class Terms:
    """The columns that describe a product, and the arithmetic that turns them into terms."""

    def __init__(self, layout: ChoiceLayout) -> None:
        self._coding = coding = layout.coding
        self.levels = {
            name: list(tested)
            for name, tested in coding.tested.items()
            if isinstance(tested[0], str)
        }
        """By column of labels."""
        self.columns = list(coding.columns)
        if isinstance(layout, BrandLayout) and layout.brand not in self.columns:
            self.columns.insert(0, layout.brand)
            self.levels[layout.brand] = list(layout.brands)

    def values(self, cells: Cells, name: str) -> list[float | None]:
        """A column of products or levels, as the page holds it."""
        if name in self.levels:
            found = codes_among(cells, name, self.levels[name])
            cells.refuse(found < 0, name, "the level {cell} is not among the model's")
            return found.tolist()
        hidden = cells.not_shown(name)
        shown = iter(cells.take(~hidden).numbers(name).tolist())
        return [None if own else next(shown) for own in hidden]

    def can_hide(self, name: str) -> bool:
        """Whether some concepts left this number out."""
        return stand_in_key(name) in self._coding.state

    def trees(self) -> list[list[Tree]]:
        """For each term, the factors whose product it is."""
        return [
            [self._factor(text, level) for text, level in product.items()]
            for product in self._coding.products
        ]

    def _factor(self, text: str, level: int | None) -> Tree:
        expression = parse_expression(text)
        if level is None:
            return self._tree(expression.tree)
        label = self._coding.levels[text][level]
        if (name := expression.column) is None:
            return ["Eq", self._tree(expression.tree), ["constant", float(label)]]
        same = match_levels(self._coding.levels[text], self.levels[name]) == level
        return ["lookup", self.columns.index(name), (1 * same).tolist()]

    def _tree(self, node: ast.expr) -> Tree:
        state = self._coding.state
        match node:
            case ast.Name(name) | ast.Compare(ast.Name(name), _, [ast.Constant(str())]) if (
                name in self.levels
            ):
                cells = Cells.of(pd.DataFrame({name: self.levels[name]}), "the levels")
                by_level = Expression(node, (name,)).evaluate(cells, dict(state))
                return ["lookup", self.columns.index(name), by_level.tolist()]
            case ast.Name(name):
                return ["column", self.columns.index(name), *state.get(stand_in_key(name), [])]
            case ast.Compare(ast.Name(name), [test], [ast.Constant(str(label))]):
                value = None if label == NOT_SHOWN else float(label)
                same = ["is", self.columns.index(name), value]
                return [type(test).__name__, same, ["constant", 1]]
            case ast.Constant(int(number) | float(number)):
                return ["constant", float(number)]
            case ast.UnaryOp(sign, operand):
                return [type(sign).__name__, self._tree(operand)]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return [type(op).__name__, self._tree(left), self._tree(right)]
            case ast.Call(_, [part]) if ast.unparse(node) in state:
                centre, spread = np.asarray(state[ast.unparse(node)]).tolist()
                return [
                    "Div",
                    ["Sub", self._tree(part), ["constant", centre]],
                    ["constant", spread],
                ]
            case ast.Call(ast.Name(name), parts):
                return [name.rpartition(".")[2], *map(self._tree, parts)]
        raise AssertionError(f"{ast.dump(node)} passed the allow-list")
