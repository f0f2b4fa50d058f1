"""Qualtrics' row per respondent, turned into a row per task."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.answers import buying_answers, unanswered
from pybnp.io.amounts import is_amount
from pybnp.io.cells import NOT_SHOWN, Cells, listing
from pybnp.io.grids import plain_name
from pybnp.io.ids import code_levels, keys, lookup
from pybnp.io.read import Data, located_cells, reading_notes

# R, SPSS and Stata write the hyphens and full stops of a header in their own ways.
_NUMBER = r"[-._ ](\d{1,3})"
# The Conjoint Survey Design Tool's F-task-profile-row, whose attribute F-task-row names.
_DESIGN_TOOL = re.compile(rf"([^\W\d_]+){_NUMBER * 3}")
# Qualtrics' own feature.task.profile_CBCONJOINT, whose attribute feature.DISPLAY_NAME may name.
_FEATURE = re.compile(rf"(.+){_NUMBER * 2}([_ ]CBCONJOINT)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Row:
    """One row of the grid that a task shows."""

    task: int
    label: str  # the column that names its attribute or, failing that, the attribute
    levels: dict[int, str]  # profile -> column


def stack_tasks(
    data: Data,
    choice: Sequence[str],
    unit: str | None,
    attributes: Mapping[str, str] | None,
    would_buy: Sequence[str] | None,
    missing: Any,
) -> tuple[Cells, dict[str, dict[str, str]], str, str]:
    """A row per respondent and task, with the columns `task` and any `would_buy`.

    Also the column of each attribute and profile, and the columns of answers and of ids.
    """
    questions = [*choice, *(would_buy or ())]
    if not choice or len(set(questions)) < len(questions):
        raise DataError("choice= must list the column of each task's answer, once and in order.")
    if would_buy is not None and len(would_buy) != len(choice):
        raise DataError(f"would_buy= must list {len(choice)} columns, as choice= does.")
    needed = [*questions, *([] if unit is None else [unit])]
    names = list(located_cells(data, "the data", needed, needed).frame.columns)
    rows = _grid_rows([name for name in names if isinstance(name, str)], attributes)
    shown = [name for row in rows for name in [row.label, *row.levels.values()] if name in names]
    # One column may hold prices for some respondents and brands for others, so it stays as written.
    cells = located_cells(data, "the data", needed, [*needed, *shown])
    cells.require([*needed, *cells.frame.columns])
    tasks = sorted({row.task for row in rows})
    if len(tasks) != len(choice):
        raise DataError(
            f"The columns of {cells.title} describe {len(tasks)} tasks, but choice= names "
            f"{len(choice)}. List the column of each task's answer, in order."
        )
    frame = cells.frame.drop(columns=[*questions, *shown]).reset_index(drop=True)
    usual = ("responseid", "response id")
    unit = unit or next((str(name) for name in frame if plain_name(name) in usual), None)
    if unit is None:
        raise DataError("Name the column of the respondents' ids with unit=.")
    cells.refuse(pd.Index(cells.ids(unit)[0]).duplicated(), unit, "the id {cell} is repeated")

    answered = ~np.column_stack([unanswered(cells, name, missing) for name in choice])
    # When the script that draws the profiles fails, an answer is recorded for an empty grid.
    drawn = np.zeros_like(answered)
    for row in rows:
        for name in row.levels.values():
            drawn[:, tasks.index(row.task)] |= ~cells.blank(name)
    notes = list(reading_notes(cells.frame))
    if empty := int((answered & ~drawn).sum()):
        notes.append(f"Tasks whose levels are all blank count as unanswered: {empty:,} of them.")
    answered &= drawn
    given = np.array([keys(cells.column(name)) for name in choice], dtype=object).T
    levels = _renamed(_levels(cells, rows, tasks, answered), attributes, cells.title)
    answer = choice[0] if len(choice) == 1 else f"{choice[0]} to {choice[-1]}"
    added: dict[str, Any] = {
        "task": np.tile(np.arange(len(tasks)) + 1, len(cells)),
        answer: np.where(answered, given, "").ravel(),
    }
    if would_buy is not None:
        added["would_buy"] = buying_answers(cells, would_buy, missing).ravel()
    profiles = sorted(rows[0].levels)
    grid = {name: {str(own): f"{name}, profile {own}" for own in profiles} for name in levels}
    for name, texts in levels.items():
        added |= zip(grid[name].values(), _typed(texts, name).T, strict=True)
    if clashes := [name for name in added if name in frame]:
        raise DataError(f"The long table would have two columns {listing(clashes)}. Rename one.")
    who = np.repeat(np.arange(len(cells)), len(tasks))
    stacked = pd.concat([frame.iloc[who].reset_index(drop=True), pd.DataFrame(added)], axis=1)
    stacked.index, stacked.attrs = cells.frame.index[who], {"notes": notes}
    origin = cells.origin and replace(cells.origin, lines=cells.origin.lines[who])
    landmarks = {"unit": unit, "task": "task"}
    located = Cells(stacked, np.arange(len(who)), landmarks, cells.title, origin=origin)
    return located, grid, answer, unit


def refuse_row_per_respondent(cells: Cells) -> None:
    """Such a table would otherwise be read as one task with very many alternatives."""
    names = {_parts(str(name)): name for name in cells.frame}
    for parts, name in names.items():
        tool = _DESIGN_TOOL.fullmatch(str(name)) and (*parts[:2], parts[3]) in names
        if tool or (parts[-1] == "cbconjoint" and _FEATURE.fullmatch(str(name))):
            raise DataError(
                f"Columns such as {name!r} show that {cells.title} has a row per respondent. Pass "
                "choice= as a list of the columns that hold each task's answer."
            )


def _grid_rows(names: list[str], attributes: Mapping[str, str] | None) -> list[_Row]:
    spelling = {_parts(name): name for name in names}
    stems = {_parts(stem) for stem in (attributes or {}).values()}
    found: dict[str, dict[tuple[int, str], dict[int, str]]] = defaultdict(dict)
    for name in names:
        match = _DESIGN_TOOL.fullmatch(name.strip())
        if match and (label := spelling.get((match[1].casefold(), match[2], match[4]))):
            study = match[1].upper()
        elif (match := _FEATURE.fullmatch(name.strip())) and (
            match[4] or _parts(match[1]) in stems
        ):
            study, label = "", spelling.get((*_parts(match[1]), "display", "name"), match[1])
        else:
            continue
        levels = found[study].setdefault((int(match[2]), label), {})
        if levels.setdefault(int(match[3]), name) != name:
            raise DataError(f"Both {levels[int(match[3])]!r} and {name!r} could hold one level.")
    if not found:
        raise DataError(
            "A list as choice= is for a row per respondent, with columns such as 'F-1-2-1' or "
            f"'feature0.1.2_CBCONJOINT', but the columns are {listing(names, 20)}. For columns "
            "such as 'price_1_2', which is task 1 and profile 2, pass attributes=['price']."
        )
    examples = [next(iter(next(iter(own.values())).values())) for own in found.values()]
    if len(found) > 1:
        raise DataError(
            f"The columns {listing(examples)} belong to different conjoint exercises. Read the "
            "file with read_table, and drop the columns of all but one."
        )
    (own,) = found.values()
    rows = [_Row(task, label, levels) for (task, label), levels in own.items()]
    profiles = {profile for row in rows for profile in row.levels}
    for row in rows:
        if lacking := sorted(profiles - set(row.levels)):
            beside = next(iter(row.levels.values()))
            raise DataError(f"There is no column for profile {lacking[0]} beside {beside!r}.")
    return rows


def _parts(name: str) -> tuple[str, ...]:
    return tuple(re.split(r"[-._ ]+", name.strip().casefold()))


def _levels(cells: Cells, rows: list[_Row], tasks: list[int], answered: Bools) -> dict[str, Any]:
    """By attribute, its levels as text, (respondents * tasks, profiles). Unanswered is blank."""
    labels = [
        cells.column(row.label) if row.label in cells else pd.Series([row.label] * len(cells))
        for row in rows
    ]
    asked = answered.T[[tasks.index(row.task) for row in rows]]
    codes, names = code_levels(pd.concat(labels, ignore_index=True).where(asked.ravel()))
    shape = (len(names), len(cells), len(tasks), len(rows[0].levels))
    texts = np.full(shape, "", dtype=object)
    for row, code, used in zip(rows, codes.reshape(asked.shape), asked, strict=True):
        own, who, task = cells.take(used), np.flatnonzero(used), tasks.index(row.task)
        if row.label in cells:
            own.labels(row.label)
        again = texts[code[used], who, task, 0] != ""
        own.refuse(again, row.label, "the attribute {cell} is shown twice in the task")
        for at, profile in enumerate(sorted(row.levels)):
            shown, levels = own.labels(row.levels[profile])
            texts[code[used], who, task, at] = np.array(keys(levels), dtype=object)[shown]
    texts[(texts == "") & answered[:, :, None]] = NOT_SHOWN
    return {name: own.reshape(-1, shape[3]) for name, own in zip(keys(names), texts, strict=True)}


def _renamed(levels: dict[str, Any], attributes: Mapping[str, str] | None, title: str) -> Any:
    if not levels:
        raise DataError("No task has an answer.")
    if attributes is None:
        return levels
    found = lookup(map(plain_name, levels), map(plain_name, attributes.values()))
    if unknown := [stem for stem, at in zip(attributes.values(), found, strict=True) if at < 0]:
        raise DataError(
            f"There is no attribute {listing(unknown)} in {title}, only {listing(levels, 20)}."
        )
    return {name: [*levels.values()][at] for name, at in zip(attributes, found, strict=True)}


def _typed(texts: Any, name: str) -> Any:
    """An attribute's levels as numbers if they all are, now that they stand together."""
    cells = Cells.of(pd.DataFrame({name: texts.ravel()}))
    if all(map(is_amount, set(texts.ravel()) - {""})) and cells.holds_numbers(name):
        try:
            return cells.numbers(name, finite=False).reshape(texts.shape)
        except DataError:
            pass  # Such as two currencies. They can still be fitted as a factor.
    return texts
