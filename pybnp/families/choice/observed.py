"""Choices, as comparisons and predictive checks see them."""

from typing import Any

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.families.choice.tables.turns import simulate_turns
from pybnp.fit.observed import Generator, Mixed, Statistics, group_means
from pybnp.io.ids import keys
from pybnp.model.parameters import Parameters

# Longer lists would bury the other statistics.
_MOST_ALTERNATIVES, _MOST_TERMS = 20, 12


class Choices(Mixed):
    """An observation is a task, and its outcome the turn at which each of its rows was picked."""

    @property
    def unit(self) -> Ints:
        return self.table.task_unit

    @property
    def outcome(self) -> Ints:
        return self.table.turn if len(self.table.turn) else self._only(self.table.chosen)

    def predicted(self) -> list[Any]:
        table, turn = self.table, self.outcome
        later = np.bincount(table.row_task, (turn > 1) * turn * (table.source_row + 2))
        return [table.source_row[table.chosen], np.diff(table.task_start), later]

    def simulate(self, coefficients: Floats, parameters: Parameters, rng: Generator) -> Ints:
        start, chances = self.table.task_start, self.likelihood.expected(coefficients, parameters)
        if len(self.table.turn):
            return simulate_turns(self.table, np.log(chances + 1e-300), rng)
        edges = np.append(0, np.cumsum(chances))
        wanted = rng.uniform(edges[start[:-1]], edges[start[1:]])
        rows = np.searchsorted(edges, wanted, side="right") - 1
        return self._only(np.clip(rows, start[:-1], start[1:] - 1))

    def _only(self, chosen: Ints) -> Ints:
        return np.bincount(chosen, minlength=len(self.table.alternative))

    def variables(self, turn: Ints) -> dict[str, Ints]:
        table = self.table
        found = {"choice": table.alternative[turn == 1]}
        if table.layout.columns.worst is not None:
            # A task that lacks a worst pick has -1.
            picks = np.bincount(table.row_task, (turn == 2) * (table.alternative + 1))
            found = {"best": found["choice"], "worst": picks.astype(int) - 1}
        return found

    @property
    def levels(self) -> list[str]:
        return list(keys(self.table.alternatives))

    def statistics(self, turn: Ints) -> Statistics:
        table, columns = self.table, self.table.layout.columns
        found = self._of_choices(np.flatnonzero(turn == 1))
        name, rows = "second", turn == 2
        if columns.worst is not None:
            name = "worst"
        elif columns.would_buy is not None and not columns.ranked:
            name, rows = "forced", (turn > 0) & ~table.is_none
        if rows.any():
            found |= self._shares(f"{name} share", table.alternative[rows])
        if rows.any() and columns.worst is None:
            means = zip(table.terms[:_MOST_TERMS], table.design[rows].mean(axis=0), strict=False)
            found |= {(f"mean of {name}", term): x for term, x in means if term != "Intercept"}
        return found

    def _shares(self, name: str, picked: Ints) -> Statistics:
        """Of the commonest alternatives other than None."""
        table, labels = self.table, keys(self.table.alternatives)
        shares = np.bincount(picked, minlength=len(labels)) / len(picked)
        offered = np.bincount(table.alternative[~table.is_none])
        common = np.sort(np.argsort(-offered, kind="stable")[:_MOST_ALTERNATIVES])
        return {(name, labels[at]): shares[at] for at in common}

    def _of_choices(self, chosen: Ints) -> Statistics:
        table = self.table
        unit, labels, picked = table.task_unit, keys(table.alternatives), table.alternative[chosen]
        has_none = table.layout.columns.none_label is not None
        found = self._shares("share", picked)
        if has_none:
            found["None rate", ""] = float(table.is_none[chosen].mean())
        tasks = np.bincount(unit)
        if len(tasks) > 1 and tasks.max() > 1:
            same = np.unique(unit * len(labels) + picked, return_counts=True)[1]
            found["loyalty", ""] = float(same @ (same - 1) / (tasks @ (tasks - 1)))
            if has_none:
                found["units always None", ""] = float(
                    np.mean(group_means(picked == len(labels) - 1, unit) == 1)
                )
            for term, values in zip(
                table.terms[:_MOST_TERMS], table.design[chosen].T, strict=False
            ):
                found["between-unit SD of chosen", term] = group_means(values, unit).std()
        return found
