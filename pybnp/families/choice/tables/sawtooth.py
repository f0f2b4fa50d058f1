"""Sawtooth Software's choice files: a design with its responses, a single CSV, and `.cho`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.tables.answers import buying_answers
from pybnp.families.choice.tables.cho import parse_cho
from pybnp.families.choice.tables.concepts import Levels, long_table, read_attributes
from pybnp.families.choice.tables.none import is_stray
from pybnp.families.choice.tables.sawtooth_columns import (
    FIXED,
    answer_numbers,
    by_position,
    in_pairs,
    in_task_order,
    respondents,
    task_rows,
    whole_numbers,
)
from pybnp.families.choice.tables.single_csv import read_single_csv
from pybnp.io.atomic import FilePath, user_path
from pybnp.io.cells import Cells
from pybnp.io.read import Data, reading_notes

_FOLLOW_UP = "none|buy|dual"


def read_sawtooth(
    design: Data,
    responses: Data | None = None,
    *,
    levels: Levels | None = None,
    numeric: Collection[str] = (),
    none: bool | None = None,
    fixed: Sequence[int] | None = None,
    missing: Any = None,
) -> pd.DataFrame:
    """Read a design and its responses, or a single CSV, into a row per task and concept.

    `.attrs["arguments"]` holds what `fit_choice` needs, and `.attrs["notes"]` the skipped answers.

    Args:
        design: By position: version, task, concept, then each attribute's level codes from 1.
            Version 0 holds the fixed tasks, which the column `fixed` marks in the result. A single
            CSV has the respondent in place of the version, and a last column that marks the choice.
        responses: By position: id, version, then an answer per task. A blank is missing. With
            dual-response None, each answer is followed by 1 for would buy or 2 for would not.
        levels: By attribute, what the codes 1, 2, ... stand for. Numbers make it numeric.
        numeric: Attributes whose whole numbers are amounts and not codes.
        none: Whether None was on offer. By default, whether more than a stray few answered one
            past the last. A concept whose codes are all 0 is None.
        fixed: Which answers, counted from 1, are the fixed tasks', if the files do not say.
            In a single CSV, their task numbers.
        missing: The code, or codes, for no answer, besides a blank.
    """
    if responses is None:
        return read_single_csv(design, levels, numeric, none, fixed, missing)
    plan = by_position(design, "the design", ["version", "task", "concept"])
    given = by_position(responses, "the responses", ["id", "version"])
    concepts, planned = _planned_tasks(plan)
    version, headers = respondents(given, planned["version"].to_numpy(), plan.title)
    answer_columns, follow_ups = _choices_and_follow_ups(planned, headers)
    asked, notes = _asked(planned, version, answer_columns, fixed, given.title)

    sizes = planned["size"].to_numpy()[asked]
    answers = np.column_stack([answer_numbers(given, name, missing) for name in answer_columns])
    attributes, empty, read = read_attributes(
        concepts, len(planned), list(plan.frame.columns[3:]), levels, numeric
    )
    if follow_ups or none is False:
        because = ", but the answers are a dual response" * bool(follow_ups)
        cause = f"all codes are 0, which stands for None{because}"
        concepts.refuse(empty, plan.frame.columns[2], cause)
    if follow_ups or empty.any():
        none = False  # The choice is forced, or None has a concept's number of its own.
    elif none is None:
        none = _offers_none(given, answer_columns, answers == sizes + 1, np.isfinite(answers).sum())
    for name, answer, size in zip(answer_columns, answers.T, sizes.T, strict=True):
        valid = (answer >= 1) & (answer <= size + none) & (answer == answer.round())
        bad = ~np.isnan(answer) & ~valid
        cause = f"the answer {{cell}} is not one of the task's {size[bad.argmax()]} concepts"
        cause += " or None" * none + ". If it is a code for no answer, pass it as missing="
        if (answer[bad] == 0).any() and not (answers >= sizes).any():
            cause = "the answers seem to count from 0, and must count from 1. Add 1 to each"
        given.refuse(bad, name, cause)
    tasks = task_rows(given, version, len(answer_columns)).assign(
        fixed=planned["version"].to_numpy()[asked].ravel() == 0,
        first=planned["first"].to_numpy()[asked].ravel(),
        size=sizes.ravel(),
        answer=np.nan_to_num(answers).ravel().astype(np.int64),
        none=none,
    )
    if follow_ups:
        tasks["would_buy"] = buying_answers(given, follow_ups, missing).ravel()
    notes = [*reading_notes(plan.frame), *reading_notes(given.frame), *notes, *read]
    return long_table(tasks, attributes, empty, notes)


def read_cho(
    path: FilePath,
    *,
    attributes: Sequence[str] | None = None,
    levels: Levels | None = None,
    numeric: Collection[str] = (),
) -> pd.DataFrame:
    """Read a `.cho` file into a row per respondent, task and concept.

    `attributes` names them in order, in place of `attribute_1` and so on. The other arguments and
    `.attrs` are as for `read_sawtooth`. The columns `extra_1`, ... and `seconds` are carried along.
    """
    file = user_path(path)
    tasks, codes = parse_cho(file)
    names = [f"attribute_{number + 1}" for number in range(codes.shape[1])]
    if attributes is not None:
        if len(set(attributes)) != len(attributes) or len(attributes) != len(names):
            raise DataError(f"attributes must be {len(names)} different names, as {file.name} has.")
        names = list(attributes)
    concepts = replace(Cells.of(codes.set_axis(names, axis=1), file.name), row_word="line")
    return long_table(tasks, *read_attributes(concepts, len(tasks), names, levels, numeric))


def _offers_none(given: Cells, names: list[str], past_end: Bools, total: int) -> bool:
    """Whether the answers one past the last concept show that None was on offer."""
    count = int(past_end.sum())
    if is_stray(count, total):
        cause = (
            f"the answer {{cell}} is one past the last concept, as are only {count:,} of "
            f"{total:,}. Correct it if it is a slip. Only if None was on offer, pass none=True"
        )
        for name, own in zip(names, past_end.T, strict=True):
            given.refuse(own, name, cause)
    return count > 0


def _planned_tasks(plan: Cells) -> tuple[Cells, pd.DataFrame]:
    """The design's rows in order, and each task's `version`, `task`, `first` row and `size`."""
    names = list(plan.frame.columns[:3])
    plan, first, size = in_task_order(plan, whole_numbers(plan, names[0]))
    version, task = (whole_numbers(plan, name) for name in names[:2])
    tasks = pd.DataFrame({"version": version[first], "task": task[first], "first": first})
    counts = tasks.groupby("version")["task"].transform("size").to_numpy()
    most = counts[version[first] > 0].max(initial=0)
    short = (counts < most) & (version[first] > 0) & (np.diff(version[first], append=-1) != 0)
    cause = f"version {{cell}} ends here, with fewer than the others' {most} tasks"
    plan.take(first + size - 1).refuse(short, names[0], cause)
    return plan, tasks.assign(size=size)


def _task_counts(planned: pd.DataFrame) -> tuple[int, int]:
    """How many tasks a version has, and how many fixed tasks there are besides."""
    versions = planned["version"].to_numpy()
    return int((versions == versions[-1]).sum()), int((versions == 0).sum()) if versions[-1] else 0


def _choices_and_follow_ups(
    planned: pd.DataFrame, headers: list[str]
) -> tuple[list[str], list[str]]:
    """The columns of choices and, in a dual response, those that ask whether one would buy."""
    own, n_fixed = _task_counts(planned)
    named = 2 * sum(bool(re.search(_FOLLOW_UP, name.casefold())) for name in headers)
    twice = len(headers) in (2 * own, 2 * (own + n_fixed)) and len(headers) != own + n_fixed
    return in_pairs(headers, _FOLLOW_UP) if twice or named == len(headers) else (headers, [])


def _asked(
    planned: pd.DataFrame,
    version: Ints,
    headers: list[str],
    fixed: Sequence[int] | None,
    title: str,
) -> tuple[Ints, list[str]]:
    """The planned task behind each answer, (respondents, answers), and any notes."""
    versions, numbers = planned["version"].to_numpy(), planned["task"].to_numpy()
    own, n_fixed = _task_counts(planned)
    if n_fixed and (version == 0).any():
        raise DataError(f"In {title}, a respondent has version 0, which holds the fixed tasks.")
    if len(headers) not in (own, own + n_fixed):
        raise DataError(
            f"There are {len(headers)} columns of answers in {title}, but the design has {own} "
            f"tasks in a version{f' and {n_fixed} fixed tasks' if n_fixed else ''}. Keep only the "
            "id, the version and an answer for each task, or two with dual-response None."
        )
    tasks = np.searchsorted(versions, version)[:, None] + np.arange(own)
    if len(headers) == own:
        if fixed:
            raise DataError(f"fixed= is given, but {title} has no answers to fixed tasks.")
        note = f"There are no answers in {title} to the design's {n_fixed} fixed tasks."
        return tasks, [note] if n_fixed else []
    if fixed is None:
        fixed = [at + 1 for at, name in enumerate(headers) if re.search(FIXED, name)]
        if not fixed and sorted(set(numbers)) == list(range(1, len(headers) + 1)):
            fixed = numbers[:n_fixed].tolist()
    places = np.arange(1, len(headers) + 1)
    if len(fixed) != n_fixed or np.isin(places, fixed).sum() != n_fixed:
        raise DataError(
            f"Say which {n_fixed} of the {len(headers)} answers in {title} are the fixed tasks', "
            f"as in fixed={places[own:].tolist()} if they come last."
        )
    asked = np.empty((len(version), len(headers)), dtype=np.int64)
    asked[:, ~np.isin(places, fixed)] = tasks
    asked[:, np.array(fixed, dtype=np.int64) - 1] = np.arange(n_fixed)
    return asked, []
