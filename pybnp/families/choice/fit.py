"""Discrete choice from long tables."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Bools, Floats, Ints
from pybnp.core.errors import DataError
from pybnp.core.labels import Labels, Noun
from pybnp.families.choice import market_report, report
from pybnp.families.choice.commands import READERS, VIEWS
from pybnp.families.choice.conjoint import partworths as worths
from pybnp.families.choice.conjoint.plots import plot_importances
from pybnp.families.choice.conjoint.simulator import DRAWS, Simulator
from pybnp.families.choice.conjoint.traits import partworth_traits
from pybnp.families.choice.conjoint.willingness import willingness_to_pay
from pybnp.families.choice.likelihoods.augmented_probit import AugmentedProbit
from pybnp.families.choice.likelihoods.exploded import logit_of
from pybnp.families.choice.likelihoods.logit import typical_ranges
from pybnp.families.choice.likelihoods.multinomial_probit import MultinomialProbit
from pybnp.families.choice.likelihoods.signed import held, signs_by_term, with_signs
from pybnp.families.choice.observed import Choices
from pybnp.families.choice.offers import ChoiceOffers
from pybnp.families.choice.quality import quality
from pybnp.families.choice.study_file import Purchases
from pybnp.families.choice.tables.brands import BrandLayout, BrandTable, learn_brands
from pybnp.families.choice.tables.long import ChoiceLayout, ChoiceTable, prepare_choices
from pybnp.families.choice.tables.none import NoneLabel
from pybnp.families.choice.tables.tasks import TaskColumns
from pybnp.families.choice.task_fit import TaskFit, evidence_notes
from pybnp.fit.base import FIT_FIELDS
from pybnp.fit.common import Division
from pybnp.fit.family import Family
from pybnp.fit.functions import FitFunction
from pybnp.fit.structure import WithFixed
from pybnp.fit.study import Study, recodes
from pybnp.inference.sampling import Posterior
from pybnp.io.cells import Cells
from pybnp.io.ids import key
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.model.likelihood import Likelihood
from pybnp.model.parameters import Parameters
from pybnp.population.contrasts import exclusive_sets, with_contrasts
from pybnp.population.scale import Scale
from pybnp.reports.blocks import Options, Section, Words
from pybnp.reports.vocabulary import Vocabulary
from pybnp.results.intervals import describe, product_index
from pybnp.results.segments.probes import Probes, of_tasks
from pybnp.results.traits import Trait
from pybnp.tables.expressions import parse_expression
from pybnp.tables.term_words import term_words
from pybnp.tables.times import timed_design

# The size of the tasks that are made up for a file that kept none.
_TASKS, _CONCEPTS = 200, 4


class ChoiceFit(TaskFit):
    """A fitted choice model. `predict` gives each alternative's probability in its task."""

    title = "Multinomial logit"
    family = Family(
        Choices,
        ("unit", "task", "alternative", "brand"),
        outcomes=("would_buy",),
        others=("available",),
        task="task",
        views=VIEWS,
        readers=READERS,
        preparation=Purchases(),
    )
    words = Words.raising("a product's appeal", unit="person")
    report_options = ("profiles", "products", "price")
    segments_lead = True
    offers = ChoiceOffers
    logits_per_utility = 1.0

    @classmethod
    def likelihood(cls, table: ChoiceTable, scale: Scale | None = None) -> Likelihood:
        kernel = cls.kernel(table, scale)
        return with_signs(kernel, kernel.scale.signs)

    @classmethod
    def kernel(cls, table: Any, scale: Scale | None) -> Likelihood:
        """The likelihood of coefficients that already have their signs."""
        return logit_of(table, scale)

    @classmethod
    def probes_of(cls, table: ChoiceTable, terms: Sequence[str], posterior: Posterior) -> Probes:
        tasks = table.design, table.task_start, table.is_none
        return cls.probes_of_tasks(table.layout, *tasks, 1.0 * np.bincount(table.task_unit))

    @classmethod
    def probes_of_tasks(
        cls, layout: ChoiceLayout, design: Floats, task_start: Ints, is_none: Bools, counts: Floats
    ) -> Probes:
        """`probes_of` for any tasks in this layout, and the units' numbers of them."""
        coding, none = layout.coding, layout.columns.none_label
        found = of_tasks(design, task_start, is_none, coding.term_columns, counts)
        plain = [parse_expression(next(iter(own), "1")).column for own in coding.products]
        dummies = [
            tuple(str(plain[at]) for at in columns)
            for columns in exclusive_sets(design, coding.products)
            if len(columns) > 1
            and all(plain[at] and list(coding.tested[str(plain[at])]) == [0, 1] for at in columns)
        ]
        return replace(
            found,
            design=cls.logits_per_utility * found.design,
            none=() if none is None else ("None", key(none), "Intercept"),
            dummies=tuple(dummies),
        )

    def traits(self) -> list[Trait]:
        """Centred part-worths, unless the attributes have too many combinations for any."""
        with suppress(DataError):
            if found := partworth_traits(self.layout, self.probes.dummies):
                return self._differing(found)
        return super().traits()

    def simulator(
        self, *, weights: pd.Series | None = None, draws: int = DRAWS, rule: str = "preference"
    ) -> Simulator:
        """A market simulator: shares, profits and the best product, for any set of products.

        `weights` are survey weights by respondent, and `draws` is the most posterior draws to use.
        `rule="first_choice"` gives each respondent wholly to the product of highest utility.
        """
        return Simulator(self, weights=weights, draws=draws, rule=rule)

    # Each of these takes the fit first.
    partworths = worths.partworths
    importances = worths.importances
    willingness_to_pay = willingness_to_pay
    export_partworths = worths.export_partworths
    plot_importances = plot_importances
    plot_partworths = report.plot_partworths

    def term_words(self, labels: Labels) -> dict[str, str]:
        return term_words(self.layout.coding, labels)

    def _vocabulary(self, labels: Labels, unit: str = "unit") -> Vocabulary:
        say = super()._vocabulary(labels)
        return say if self.layout.columns.unit else replace(say, unit=Noun("choice"))

    def _title(self, say: Vocabulary) -> str:
        return f"What {say.unit.many if self.layout.columns.unit else 'people'} choose"

    def _own_sections(self, options: Options) -> list[Section]:
        sections = [report.attributes(self, options), *market_report.sections(self, options)]
        if self.layout.columns.in_turns:
            sections.append(quality(self, options.name_units))
        return sections

    def _default_probes(self) -> Probes:
        """Random tasks of the levels that the fit remembers, each as common as in the data."""
        coding, rng, columns = self.layout.coding, np.random.default_rng(0), {}
        for name, levels in coding.tested.items():
            chances = np.divide(coding.counts[name], sum(coding.counts[name]))
            picked = rng.choice(len(levels), (_TASKS, _CONCEPTS), p=chances)
            if name in coding.context:
                picked[:] = picked[:, :1]
            columns[name] = [levels[at] for at in picked.ravel()]
        size = _CONCEPTS + (self.layout.columns.none_label is not None)
        is_none = np.arange(_TASKS * size) % size == _CONCEPTS
        design = np.zeros((len(is_none), len(self.terms)))
        design[~is_none] = coding.design(Cells.of(pd.DataFrame(columns), "the fit's levels"))
        task_start, counts = size * np.arange(_TASKS + 1), np.ones(len(self.units.ids))
        return self.probes_of_tasks(self.layout, design, task_start, is_none, counts)


class MultinomialProbitFit(ChoiceFit):
    """A fitted choice model whose brands have correlated normal errors."""

    title = "Multinomial probit"
    # Units are grouped by the nearest logit, whose errors have this SD where a probit's have 1.
    logits_per_utility = np.pi / np.sqrt(6)

    @classmethod
    def kernel(
        cls,
        table: BrandTable,
        scale: Scale | None,
        kind: type[MultinomialProbit] = MultinomialProbit,
    ) -> MultinomialProbit:
        tasks = (table.task_start, table.task_unit, table.chosen)
        return kind(timed_design(table), *tasks, table.brand, table.layout.errors, scale)

    @classmethod
    def sampled_likelihood(cls, table: BrandTable, scale: Scale) -> Likelihood:
        return with_signs(cls.kernel(table, scale, AugmentedProbit), scale.signs)

    def _quantity(self, table: BrandTable, kind: str) -> Callable[[Floats, Parameters], Floats]:
        """Tasks are integrated, except in a long table whose draws each simulate other errors."""
        kernel = self.kernel(table, scale := self.posterior.scale)
        kernel.largest_exact = 2
        simulates = len(table.index) > self.many_rows and kernel.errors.n_free
        chances = kernel.expected if simulates else kernel.probabilities
        return lambda free, parameters: chances(held(scale, free), parameters)

    def error_covariance(self, level: float = 0.95, *, reference: Any = None) -> pd.DataFrame:
        """By pair of brands: `mean`, `sd`, `lower` and `upper` of their errors' covariance.

        It is on the coefficients' scale, where the average variance is 1, unless a `reference`
        names the row whose variance is 1 instead. Without None only differences are identified, so
        each error is taken less the first brand's. `["mean"].unstack()` gives the matrix.
        """
        covariances, labels = self._covariances(), self.layout.errors.identified
        if reference is not None:
            if key(reference) not in labels:
                raise ValueError(f"reference must be one of {list(labels)}, not {reference!r}.")
            row = labels.index(key(reference))
            covariances = covariances / covariances[:, row, row, None, None]
        return self._by_pair(covariances, level)

    def error_correlation(self, level: float = 0.95) -> pd.DataFrame:
        """`error_covariance` as correlations."""
        covariances = self._covariances()
        sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        return self._by_pair(covariances / (sds[:, None] * sds[:, :, None]), level)

    def _own_sections(self, options: Options) -> list[Section]:
        errors = report.errors(self.error_covariance(), self.error_correlation())
        return [*super()._own_sections(options), errors]

    def _covariances(self) -> Floats:
        return self.layout.errors.covariance(self.posterior.draws.parameters["error_covariance"])

    def _by_pair(self, matrices: Floats, level: float) -> pd.DataFrame:
        labels = self.layout.errors.identified
        return describe(matrices, product_index(labels, labels, ["brand", "other"]), level)


@FitFunction
def fit_choice(
    data: Data,
    formula: str,
    *,
    unit: str | None = None,
    task: str,
    alternative: str | None = None,
    kernel: str = "logit",
    brand: str | None = None,
    available: str | None = None,
    none: NoneLabel = None,
    would_buy: str | None = None,
    ranked: bool = False,
    signs: Mapping[str, str] | None = None,
    structure: WithFixed,
) -> Study[ChoiceFit]:
    """Fit a mixed logit or probit to a table with a row per unit, task and alternative.

    Args:
        data: A DataFrame or a path.
        formula: Such as `"chosen ~ item + price"`. A factor loses a level, and there is an
            intercept only where None needs one.
        unit, task, alternative: The columns of ids. Task numbers may restart for each unit.
            Without `alternative`, a task's rows are its alternatives.
        kernel: `"logit"`, or `"probit"` for normal errors that are correlated between brands.
        brand: The column that a probit's errors belong to, if it is not `alternative`.
        available: A column that is 0 where an alternative was not on offer.
        none: The label of the None alternative, or True where it has no rows.
        would_buy: For a dual-response None, the column that says whether the winner of the forced
            choice would be bought: 0/1 or yes/no, and the same throughout a task.
        ranked: Whether the left side holds ranks, with 1 for the best and a blank for unranked.
        signs: Terms whose coefficient has one sign for every unit, as in `{"price": "-"}`.
    """
    if kernel not in ("logit", "probit"):
        raise ValueError(f"kernel must be 'logit' or 'probit', not {kernel!r}.")
    if brand is not None and kernel != "probit":
        raise ValueError("brand= says whose errors are correlated, which takes kernel='probit'.")
    if kernel == "probit" and (ranked or would_buy is not None):
        raise ValueError("ranked= and would_buy= take kernel='logit'.")
    heterogeneity = structure.heterogeneity_for(unit)
    table = prepare_choices(
        data,
        formula,
        unit=unit,
        task=task,
        alternative=alternative,
        available=available,
        none=none,
        ranked=ranked,
        would_buy=would_buy,
        **structure.reading,
    )
    kind = ChoiceFit
    if kernel == "probit":
        if (brand := brand or alternative) is None:
            raise ValueError(
                "kernel='probit' needs the column of brands, as brand= or alternative=."
            )
        kind, table = MultinomialProbitFit, learn_brands(table, data, brand)
    division = Division(table, structure.fixed, heterogeneity)
    own, ranges = division.varying, typical_ranges(table.design, table.task_start)
    scale = typical_ranges(own.design, table.task_start)
    if (held_to := division.signs(signs_by_term(signs, table.terms))).any():
        scale = replace(scale, signs=held_to)
    if recodes(heterogeneity):
        scale = with_contrasts(scale, own.design, own.layout.coding.products, table.task_start)
    scale = division.scale(scale, ranges)
    likelihood = kind.sampled_likelihood(table, scale)
    notes = evidence_notes(table, heterogeneity) + division.notes(scale)
    return Study(kind, table, own.terms, likelihood, heterogeneity, structure.prior, notes)


STORED = {
    "choice fit": Stored(ChoiceFit, FIT_FIELDS),
    "multinomial probit fit": Stored(MultinomialProbitFit, FIT_FIELDS),
    "choice layout": Stored(ChoiceLayout, "columns coding units time"),
    "brand layout": Stored(BrandLayout, "columns coding units brand brands repeats time"),
    "task columns": Stored(
        TaskColumns,
        "chosen unit task alternative available none zero_for_none ranked would_buy worst",
    ),
}
EXPORTED = (ChoiceTable, BrandTable)
