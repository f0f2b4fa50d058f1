"""What fits of choices and of MaxDiff share: their observations are tasks."""

import numpy as np
import pandas as pd

from pybnp.core.arrays import Ints
from pybnp.core.errors import DataError
from pybnp.families.choice.careless import respondent_fit
from pybnp.families.choice.conjoint.holdout import holdout
from pybnp.families.choice.tables.long import ChoiceTable
from pybnp.families.choice.tables.turns import choice_sets
from pybnp.fit.predictive import PredictiveFit
from pybnp.io.read import Data
from pybnp.population.heterogeneity import Heterogeneity, Pooled
from pybnp.tables.separation import choice_separation_notes


class TaskFit(PredictiveFit):
    """A fit to a table with a row per unit, task and alternative."""

    holdout = holdout

    unit_codes = "task_unit"

    def respondent_fit(
        self,
        data: Data | None = None,
        *,
        level: float = 0.95,
        unit_covariates: Data | None = None,
    ) -> pd.DataFrame:
        """By respondent: how well the model fits their answers, and how well it fits random ones.

        `root_likelihood` is the geometric mean of the probabilities of a respondent's answers,
        under coefficients that are fitted to them. `chance` is what guessing would give. Random
        answers to as many tasks typically reach `random`, and stay below `cutoff` with probability
        `level`. A respondent who does no better than that is `flagged`.

        `data` is the fitted table by default, which a loaded fit does not hold. It may also hold
        new respondents, whose covariates can come in `unit_covariates`.
        """
        if data is not None:
            table = self.layout.read(data, outcomes=True, unit_covariates=unit_covariates)
        elif self.study is None:
            raise DataError("A loaded fit does not hold its data. Pass the answers as data=.")
        else:
            table = self.study.table
        return respondent_fit(self, table, level)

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
