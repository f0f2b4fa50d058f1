"""A task's answer as choices made in turn, each from what the earlier ones left.

A ranking picks the best that is left, again and again (Beggs, Cardell and Hausman 1981). MaxDiff
picks the best, and then the worst of the others (Marley and Louviere 2005). A dual response picks
from the alternatives and None and, if None wins, from the alternatives alone (Diener, Orme and
Yardley 2006).
"""

from dataclasses import dataclass

import numpy as np

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.long import ChoiceTable
from pybnp.tables.order import runs
from pybnp.tables.times import timed_design

# A ranking of J alternatives takes J² / 2 rows, and a few copies of them are alive at once.
_MAX_ENTRIES = 100_000_000


@dataclass(frozen=True)
class ChoiceSets:
    """S plain choices, task by task and turn by turn."""

    design: Floats  # (rows, p), negated where the worst is picked
    start: Ints  # (S + 1,) set s is rows start[s]:start[s + 1]
    chosen: Ints  # (S,) rows
    task: Ints  # (S,)
    first_turn: Ints  # the rows of each task's first set, which are the table's own


def choice_sets(table: ChoiceTable) -> ChoiceSets:
    """The sets of a table whose answers come in turns."""
    rows, turn = _members(table)
    if len(rows) * len(table.terms) > max(_MAX_ENTRIES, 2 * table.design.size):
        raise DataError(
            f"These rankings make {len(rows):,} rows of {len(table.terms)} terms, and the limit is "
            f"{_MAX_ENTRIES:,} cells. Leave the lower ranks blank, or fit a sample of the units."
        )
    task, design = table.row_task[rows], timed_design(table)[rows]
    if table.layout.columns.worst is not None:
        design[turn == 2, : len(table.terms)] *= -1
    start = _set_starts(task, turn)
    chosen = np.flatnonzero(table.turn[rows] == turn)
    return ChoiceSets(design, start, chosen, task[start[:-1]], np.flatnonzero(turn == 1))


def log_chances(table: ChoiceTable) -> Floats:
    """The log probability (T,) of each task's answer, for someone who answers at random."""
    sizes = np.diff(table.task_start)
    if not len(table.turn):
        return -np.log(sizes)
    rows, turn = _members(table)
    task, odds = table.row_task[rows], np.exp(random_utilities(table))[rows]
    starts = _set_starts(task, turn)[:-1]
    chances = odds[table.turn[rows] == turn] / np.add.reduceat(odds, starts)
    return np.bincount(task[starts], np.log(chances)).astype(float)


def random_utilities(table: ChoiceTable) -> Floats:
    """The utilities (R,) of someone who guesses, and tosses a coin on whether to buy."""
    others = np.diff(table.task_start)[table.row_task] - 1
    return np.log(np.where(_is_follow_up(table), others, 1))


def simulate_turns(table: ChoiceTable, utilities: Floats, rng: np.random.Generator) -> Ints:
    """New answers (R,) like `table.turn`, from each row's utility. Rankings keep their depth."""
    task, follow_up = table.row_task, _is_follow_up(table)
    place = _places(table, utilities + rng.gumbel(size=len(task)))
    if not len(table.turn):
        return 1 * (place == 1)
    if table.layout.columns.worst is not None:
        dislike = np.where(place == 1, -np.inf, rng.gumbel(size=len(task)) - utilities)
        return np.where(place == 1, 1, 2 * (_places(table, dislike) == 1))
    depth = np.bincount(task, (table.turn > 0) & ~follow_up)[task]
    of_none = np.bincount(task, place * follow_up)[task]
    # A dual response says only whether None comes first.
    turn = place - ((of_none > 1) & (place > of_none))
    asked = np.where(follow_up, place == 1, turn <= depth + (of_none == 1))
    return turn * asked


def _is_follow_up(table: ChoiceTable) -> Bools:
    """The rows of a dual response's None."""
    return table.is_none & (table.layout.columns.would_buy is not None)


def _members(table: ChoiceTable) -> tuple[Ints, Ints]:
    """The table's rows in each set, one set after another, and the turn of each."""
    task, starts = table.row_task, table.task_start[:-1]
    follow_up = _is_follow_up(table)
    # The last one left is no choice.
    most = np.diff(table.task_start) - 1
    most -= np.add.reduceat(1 * (follow_up & (table.turn == 0)), starts)
    turns = np.minimum(np.maximum.reduceat(table.turn, starts), most.clip(1))[task]
    stays = np.where(follow_up, 1, np.where(table.turn > 0, np.minimum(table.turn, turns), turns))
    rows, turn = runs(stays, 1)
    order = np.lexsort((turn, task[rows]))
    return rows[order], turn[order]


def _set_starts(task: Ints, turn: Ints) -> Ints:
    opens = (np.diff(task, prepend=-1) != 0) | (np.diff(turn, prepend=-1) != 0)
    return np.append(np.flatnonzero(opens), len(task))


def _places(table: ChoiceTable, values: Floats) -> Ints:
    """Each row's place in its task, with 1 for the highest value."""
    task, place = table.row_task, np.empty(len(values), dtype=np.intp)
    place[np.lexsort((-values, task))] = np.arange(len(task)) - table.task_start[task] + 1
    return place
