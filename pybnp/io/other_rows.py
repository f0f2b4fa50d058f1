"""Rows of a file that are not data: more headers under the first, and footers."""

import re
from collections.abc import Sequence

import numpy as np

from pybnp.core.arrays import Bools, Ints
from pybnp.io.amounts import MISSING, is_amount
from pybnp.io.cells import BROKEN
from pybnp.io.grids import plain_name
from pybnp.io.spelling import Column
from pybnp.io.totals import total_word

_MOST_HEADERS, _MOST_FOOTERS, _SAMPLE = 3, 30, 50
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]+\d{2,4}\b.*|\w{3,9}\.? \d\d?,? \d{4}\b.*")
# A unit in brackets, a sign such as $, or a question.
_HEADING = re.compile(r"[(\[].*[)\]]|[^\w\s?.-]{1,2}|\w+ .*\?")
_REMARK = re.compile(
    r"(sources?|notes?|quelle|base|filters?)( ?:|$)|(generated|exported|printed|downloaded|created"
    r"|run) (by|on|at|from|with)\b|copyright\b|confidential\b|end of \w+|page \d+( of \d+)?$"
    r"|\(?\d+ (rows?|records?)\b|[#*†]+ |[*†][^\W\d]|©|```|[-=_]{3,}$|[^\W\d][^\d:]*:( |$)",
    re.IGNORECASE,
)


def more_headers(columns: Sequence[Column], rows: Ints) -> Bools:
    """Which of the rows repeat the header, or stand under it with questions or units."""
    named = sorted((own for own in columns if own.name), key=lambda own: len(own.texts))
    found = np.full(len(rows), bool(named))
    for column in named:
        if found.any():
            found &= _names_itself(column)[rows]
    top = [[column.text(row) for column in columns] for row in rows[:_SAMPLE]]
    for at, cells in enumerate(top[:_MOST_HEADERS]):
        if any(text.startswith('{"ImportId"') for text in cells):  # Qualtrics ends its header so.
            found[: at + 1] = True
            return found
    for at, cells in enumerate(top[:_MOST_HEADERS]):
        if not (found[at] or _describes(cells, top[at + 1 :])):
            break
        found[at] = True
    return found


def _names_itself(column: Column) -> Bools:
    name = plain_name(column.name)
    pattern = re.escape(name.split(" ")[0]) + r"|[^\x00-\x7f]"
    return column.where(lambda text: plain_name(text) == name, pattern)


def _describes(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row has words wherever the rows below it have numbers or dates."""
    if below and all(text in ("", "-") for text in cells):
        return True
    over_values = []
    for text, under in zip(cells, zip(*below, strict=True), strict=False):
        filled = [own for own in under if own.casefold() not in MISSING]
        if 2 * sum(map(_is_value, filled)) > len(filled):
            over_values.append(text)
        elif text.casefold() not in MISSING and text in under:
            return False
    words = [text for text in over_values if text.casefold() not in MISSING]
    if any(_is_value(text) or BROKEN.search(text) for text in words) or total_word(cells):
        return False
    # One word, such as "refused", is more likely an answer, which an error will name.
    unlabelled = len(over_values) < len(cells) and all(
        text in words or text.casefold() in MISSING for text in cells
    )
    return len(set(words)) > 1 or any(unlabelled or _HEADING.fullmatch(text) for text in words)


def _is_value(text: str) -> bool:
    return is_amount(text) or bool(_DATE.fullmatch(text))


def footers(columns: Sequence[Column], rows: Ints) -> Bools:
    """Which of the rows are remarks below the table. `rows` leaves out the empty ones."""
    found = np.zeros(len(rows), dtype=bool)
    width = sum(bool(column.name) for column in columns)
    for at in range(len(rows) - 1, max(len(rows) - 1 - _MOST_FOOTERS, 0), -1):
        cells = [text for column in columns if (text := column.text(rows[at]))]
        first, apart = cells[0], rows[at] - rows[at - 1] > 1
        remark = bool(_REMARK.match(first))
        if len(cells) > 1:
            # A remark may hold the separator, but a row of data fills its columns with values.
            remark &= " " in first or first.endswith(":")
            brief = len(first.split()) < 3 and not first.endswith(":")
            doubtful = brief or (": " in first and not apart)
            if not remark or (doubtful and any(map(_is_value, cells[1:]))):
                break
        elif _is_value(first):
            break
        elif width > 1:
            words = len(first.split())
            remark |= words > 4 or (apart and words > 1) or bool(total_word(cells))
        if remark:
            found[at:] = True
    return found
