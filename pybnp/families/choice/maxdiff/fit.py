"""MaxDiff from long tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.labels import Labels
from pybnp.families.choice.conjoint.plots import bars
from pybnp.families.choice.conjoint.respondents import By, per_respondent
from pybnp.families.choice.likelihoods.exploded import logit_of
from pybnp.families.choice.maxdiff import report
from pybnp.families.choice.maxdiff.scores import Rescaling, scores, utilities
from pybnp.families.choice.maxdiff.table import ItemLayout, item_scale, prepare_items
from pybnp.families.choice.maxdiff.turf import turf
from pybnp.families.choice.observed import Choices
from pybnp.families.choice.quality import quality
from pybnp.families.choice.tables.long import ChoiceTable
from pybnp.families.choice.tables.sawtooth_maxdiff import read_maxdiff
from pybnp.families.choice.task_fit import TaskFit, evidence_notes
from pybnp.fit.base import FIT_FIELDS
from pybnp.fit.common import Division
from pybnp.fit.family import Family, Reader
from pybnp.fit.functions import FitFunction
from pybnp.fit.structure import WithDrift
from pybnp.fit.study import Study
from pybnp.inference.sampling import Posterior
from pybnp.io.ids import keys
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.model.likelihood import Likelihood
from pybnp.plots import Figure
from pybnp.population.scale import Scale
from pybnp.reports import drift as drift_section
from pybnp.reports.blocks import Options, Section, Words
from pybnp.reports.segments import markets, segments
from pybnp.results.segments.probes import Probes, of_tasks
from pybnp.results.traits import Trait


class MaxDiffFit(TaskFit):
    """A fitted MaxDiff. `predict` gives each item's probability of being its task's best.

    The terms are the utilities of all items but the first, against the average item. `utilities`
    and `scores` show every item.
    """

    title = "MaxDiff"
    family = Family(
        Choices,
        ("unit", "task", "item"),
        outcomes=("best", "worst"),
        task="task",
        tables=("scores", "utilities", "segment_scores", "respondent_scores", "respondent_fit"),
        unsaved={"respondent_fit": "answers"},
        readers={"sawtooth": Reader(read_maxdiff, ("design", "responses"))},
        no_targets="A MaxDiff has no targets, since its items are only compared with one another "
        "and nothing is bought. scores(by='respondent') says what appeals to whom.",
    )
    words = Words.raising("an item's appeal", unit="respondent")

    @classmethod
    def likelihood(cls, table: ChoiceTable, scale: Scale | None = None) -> Likelihood:
        return logit_of(table, scale or item_scale(table))

    @classmethod
    def probes_of(cls, table: ChoiceTable, terms: Sequence[str], posterior: Posterior) -> Probes:
        columns, counts = table.layout.coding.term_columns, 1.0 * np.bincount(table.task_unit)
        return of_tasks(table.design, table.task_start, table.is_none, columns, counts)

    # Each of these takes the fit first.
    scores = scores
    utilities = utilities
    turf = turf

    def segment_scores(self) -> pd.DataFrame:
        """By segment and item: `mean`, `lower` and `upper` of the score."""
        return self.scores("segment")

    def respondent_scores(self) -> pd.DataFrame:
        """A row per respondent and a column per item: the posterior mean of the score."""
        return self.scores("respondent")["mean"].unstack("item")

    def plot_scores(
        self,
        by: By = None,
        *,
        rescaling: Rescaling = "probability",
        labels: Mapping[Any, str] | None = None,
        level: float = 0.95,
    ) -> Figure:
        """Bars of `scores`, with the highest on top and a panel for each group."""
        if per_respondent(by):
            raise ValueError("There is no plot by respondent. Use scores(by='respondent').")
        table = self.scores(by, rescaling=rescaling, level=level).rename(index=Labels(labels).given)
        return bars(table / 100, "mean", table.index.unique(-1), "Score: share of the total")

    def traits(self) -> list[Trait]:
        """Each item's utility against the average item, highest first."""
        names, weights = keys(self.layout.items), self.layout.utilities
        order = np.argsort(-weights @ self.posterior.unit_means.mean(axis=0), kind="stable")
        return [Trait(names[at], names[at], names[at], "item", weights[at]) for at in order]

    def main_tables(self) -> dict[str, pd.DataFrame]:
        """The scores stand in for the means of the coefficients, which lack an item."""
        _, *others = super().main_tables().items()
        tables = {"Scores, which add up to 100, with 95% intervals": self.scores(), **dict(others)}
        if tables.pop("Segment means", None) is not None:
            tables["Scores by segment"] = self.sliced.segment_scores()["mean"].unstack("segment")
        return tables

    def has_table(self, name: str) -> bool:
        return {
            "segment_scores": len(self.segmentation.names) > 1,
            "respondent_scores": self.divisible,
            "respondent_fit": self.layout.columns.unit is not None and self.study is not None,
        }.get(name, super().has_table(name))

    def _sections(self, options: Options) -> list[Section]:
        # The table of the segments' coefficients lacks an item, and the utilities stand in for it.
        return [
            report.scores(self.sliced, options.say),
            report.reach(self, options.say),
            segments(self, self.words, options.say, options.profiles, with_means=False),
            drift_section.drift(self, options.say),
            markets(self, options.say),
            quality(self, options.name_units),
        ]


@FitFunction
def fit_maxdiff(
    data: Data,
    *,
    unit: str | None = None,
    task: str,
    item: str,
    best: str,
    worst: str | None = None,
    structure: WithDrift,
) -> Study[MaxDiffFit]:
    """Fit a MaxDiff, or best-worst scaling, to a table with a row per unit, task and item shown.

    The best item is a logit choice from those shown. The worst is a logit choice from the others,
    with their utilities negated.

    Args:
        data: A DataFrame or a path.
        unit, task, item: The columns of ids. Task numbers may restart for each unit.
        best, worst: Columns that are 1 for the item that was picked, or that repeat its label on
            each row of the task. Leave `worst` out if only the best was asked for.
    """
    heterogeneity = structure.heterogeneity_for(unit)
    table = prepare_items(data, unit, task, item, best, worst, **structure.reading)
    scale = Division(table, None, heterogeneity).scale(item_scale(table))
    likelihood, notes = MaxDiffFit.likelihood(table, scale), evidence_notes(table, heterogeneity)
    return Study(MaxDiffFit, table, table.terms, likelihood, heterogeneity, structure.prior, notes)


STORED = {
    "maxdiff fit": Stored(MaxDiffFit, FIT_FIELDS),
    "item layout": Stored(ItemLayout, "columns coding units items shown time"),
}
