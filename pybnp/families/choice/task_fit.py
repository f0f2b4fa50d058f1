"""What fits of choices and of MaxDiff share: their observations are tasks."""

import numpy as np
import pandas as pd

from pybnp.core.arrays import Ints
from pybnp.families.choice.careless import respondent_fit
from pybnp.families.choice.conjoint.holdout import holdout
from pybnp.families.choice.tables.long import ChoiceTable
from pybnp.families.choice.tables.turns import choice_sets
from pybnp.fit.predictive import PredictiveFit
from pybnp.population.heterogeneity import Heterogeneity, Pooled
from pybnp.tables.separation import choice_separation_notes


class TaskFit(PredictiveFit):
    """A fit to a table with a row per unit, task and alternative."""

    unit_codes = "task_unit"
    # Each of these takes the fit first.
    holdout = holdout
    respondent_fit = respondent_fit

    def _known(self, ids: pd.Index) -> Ints:
        # Without a unit column the ids are tasks, and a task of the same number is another one.
        return np.full(len(ids), -1) if self.layout.columns.unit is None else super()._known(ids)

    def _row_units(self, table: ChoiceTable) -> Ints:
        return table.task_unit[table.row_task]

    def _outcome_rows(self, table: ChoiceTable) -> Ints:
        # A chosen None may have no row, and then the task's first row stands for it.
        chosen = table.source_row[table.chosen]
        return np.where(chosen < 0, table.source_row[table.task_start[:-1]], chosen)


def evidence_notes(table: ChoiceTable, heterogeneity: Heterogeneity) -> tuple[str, ...]:
    """What these tasks leave to the prior."""
    design, start, chosen = table.design, table.task_start, table.chosen
    if len(table.turn):
        sets = choice_sets(table)
        design, start, chosen = sets.design[:, : len(table.terms)], sets.start, sets.chosen
    notes = choice_separation_notes(design, start, chosen, table.terms)
    if len(table.chosen) == len(table.units.ids) and not isinstance(heterogeneity, Pooled):
        notes += (
            "Each unit has one task, so the data say little about how units differ. The spread, "
            "and with it the size of the coefficients, rests largely on the prior.",
        )
    return notes
