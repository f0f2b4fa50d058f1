"""The part of a fit that is about its segments and markets."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from pybnp.core.arguments import check_whole
from pybnp.core.errors import warn_user
from pybnp.core.labels import Labels
from pybnp.inference.sampling import Posterior
from pybnp.io.read import Data
from pybnp.population.heterogeneity import Heterogeneity
from pybnp.results.fitted import Fitted
from pybnp.results.intervals import describe
from pybnp.results.profiles import segment_profiles
from pybnp.results.segment_effects import prior_chances, segment_effects
from pybnp.results.segmentation import Segmentation, SegmentNames
from pybnp.results.segments.grouping import MOST_SEGMENTS, Grouper, Grouping
from pybnp.results.segments.probes import Probes, of_coefficients
from pybnp.results.segments.working import MOST_SUGGESTED, Search
from pybnp.results.traits import Trait, descriptions, term_traits
from pybnp.results.weighting import POOLED, Weighting
from pybnp.tables.survey_weights import SurveyWeights, read_weights
from pybnp.tables.unit_traits import read_unit_traits
from pybnp.tables.units import Units

Ignored = str | Sequence[str | None] | None


@dataclass(kw_only=True, eq=False, repr=False)
class Segmented(Fitted):
    """Segments are found when they are first asked for, unless a saved fit brought its own."""

    latent: ClassVar[bool] = True
    """Whether the units' values are coefficients behind their rows, and not themselves data."""
    terms: pd.Index
    units: Units
    heterogeneity: Heterogeneity
    posterior: Posterior
    probes: Probes = field(default=cast(Probes, None))
    found: Grouping | None = None

    def __post_init__(self) -> None:
        self.terms = pd.Index(self.terms, name="term")
        self.probes = self.probes or self._default_probes()

    @property
    def fixed_terms(self) -> pd.Index:
        """The terms whose coefficient all units share. `terms` are those that vary."""
        return self.all_terms.difference(self.terms, sort=False)

    @property
    def all_terms(self) -> pd.Index:
        """The terms that vary and the fixed ones, in the formula's order."""
        common = self.posterior.scale.common
        return self.terms if common is None else pd.Index(common.terms, name="term")

    def _default_probes(self) -> Probes:
        """The situations in which units are compared where the rows give none: term by term."""
        columns = [() if own.rpartition(":")[2] == "Intercept" else (own,) for own in self.terms]
        return of_coefficients(self.posterior.scale, columns, len(self.units.ids))

    @cached_property
    def grouper(self) -> Grouper:
        """The search for peaks, working segments and types."""
        return Grouper(self.posterior, self.probes, self.found.peaks if self.found else None)

    @property
    def grouping(self) -> Grouping:
        """The segments and types that this fit shows."""
        self.found = self.found or self.grouper.default()
        return self.found

    @cached_property
    def segmentation(self) -> Segmentation:
        """The segments' draws, from which their tables are made."""
        parts = self.posterior, self.units, self.probes, self.grouper, self.grouping
        return Segmentation(*parts, self.weighting)

    @cached_property
    def weighting(self) -> Weighting | None:
        """What the survey weights do to the population, if the fit has any."""
        return None if self.units.weights is None else Weighting(self.posterior, self.units)

    def weighted(self, weights: SurveyWeights | None, column: str | None = None) -> Self:
        """The same fit, with survey weights in every summary of the population.

        Nothing is fitted again. Units keep their estimates, predictions and segments, and the
        segments keep their numbers. The weights replace any that the fit had.

        Args:
            weights: A Series or a mapping by unit id, or a table or file with the unit's column,
                which may be the fitted data. Only their ratios matter. None removes the weights.
            column: The table's column of weights, unless it is the only one or is named "weight".
        """
        own = None if weights is None else read_weights(weights, self.units.ids, column)
        result = self.with_grouping(self.grouping)
        vars(result).pop("weighting", None)
        result.units = replace(self.units, weights=own if own is not None and np.ptp(own) else None)
        if result.units.weights is not None and not self.divisible:
            warn_user(POOLED)
        return result

    def segments(self, level: float = 0.95) -> pd.DataFrame:
        """By segment, largest in the sample first: `share`, `lower` and `upper`.

        `.attrs["kind"]` says where they come from: "peaks" of the population, "working" segments
        where the data do not settle its peaks, or a "stated" number. Groups too small to name hold
        the rest of the weight, which is in `.attrs["remainder"]`.
        """
        return self.segmentation.shares(level)

    def segmented(
        self, k: int | None = None, ignore: Ignored = (), names: SegmentNames | None = None
    ) -> Self:
        """The same fit with other segments, which all its tables, plots and files then follow.

        Units are grouped by what they would do. Nothing is fitted again, and no prediction changes.

        Args:
            k: The number of segments. Left out, it is the suggested one. If the fit has settled
                peaks or stated classes of that number, they are the segments.
            ignore: Attributes that should not shape the segments: columns of the formula, "None"
                for the None alternative, or "Intercept" for a regression's overall level.
            names: One for each segment, largest first, or a mapping from some of their numbers.
                Given alone, they name the segments that the fit already has.
        """
        ignored, count = self.grouper.ignored(ignore), None if k is None else self._count("k", k, 1)
        several = len(self.segmentation.names) > 1
        result = self.with_grouping(self.grouping)
        if names is None or k is not None or ignored or not several:
            self._search(ignored)
            grouping = self.grouper.segmented(count, ignored)
            result = self.with_grouping(replace(grouping, types=self.grouping.types))
        if names is None:
            return result
        checked = result.segmentation.checked_names(names)
        return self.with_grouping(replace(result.grouping, names=checked))

    def segment_options(self, most: int = MOST_SUGGESTED, ignore: Ignored = ()) -> pd.DataFrame:
        """By number of segments, from 2 to `most`: how well `segmented(k)` would serve.

        `explained` is the share of the differences in units' predicted behaviour that the segments
        keep. `certainty` is the average unit's chance of being in its likeliest segment.
        `stability` is the adjusted Rand index between the segments that each half of the chains
        finds alone. `smallest` is the smallest share. `.attrs["suggested"]` is the k that
        `segmented()` takes. What the fit's own segments ignore stays ignored, unless you say.
        """
        working = self.grouping.working
        ignored = self.grouper.ignored(ignore) or (working.ignored if working else ())
        search = self._search(ignored)
        table = search.options(self._count("most", min(most, len(self.units.ids)), 2))
        natural = 0 if ignored else self.grouper.n_natural
        table.insert(2, "stability", [search.stability(count) for count in table.index])
        if natural in table.index:
            peaks, labels = self.grouper.peaks.segments, self.posterior.draws.arrays["labels"]
            row = search.judged(peaks.memberships) | {"stability": peaks.stability(labels)}
            table.loc[natural] = pd.Series(row)
        table.attrs["suggested"] = natural if natural > 1 else search.suggested[0]
        return table

    def segment_count(self) -> pd.Series:
        """The posterior of the number of peaks that hold at least 2.5% of the population."""
        probabilities = pd.Series(self.grouper.peaks.count_probabilities, name="probability")
        return probabilities[probabilities > 0].rename_axis("segments")

    def segment_coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """By segment and term: `mean`, `sd`, `lower` and `upper` of the segment's mean."""
        names, terms = self.segmentation.names, self.all_terms
        index = pd.MultiIndex.from_product([range(len(names)), terms], names=["segment", "term"])
        index = index.set_levels(list(names), level=0)
        return describe(self.segmentation.whole_means, index, level)

    def segment_descriptions(self, labels: Mapping[Any, str] | None = None) -> pd.Series:
        """By segment: the few things that most clearly set it apart from the average, in words.

        `labels` maps the names of columns and levels to the words to use.
        """
        own, traits = self.segmentation, self.traits()
        ignored = set(own.working.ignored if own.working else ())
        traits = [trait for trait in traits if trait.attribute not in ignored] or traits
        words = Labels(labels)
        terms = self.term_words(words)
        traits = [trait.worded(words, terms) for trait in traits]
        return descriptions(traits, own.whole_means, own.sizes, own.names)

    def segment_profiles(self, table: Data | pd.Series, level: float = 0.95) -> pd.DataFrame:
        """By segment and `trait`: `mean`, `lower`, `upper`, `overall` and `units`.

        `table` has a row for each unit, with its id in the unit's column or the index. A column of
        numbers is one trait, and any other has a trait `column[level]` for each level's share.
        A unit with a blank, or with no row, is left out of that trait only. `overall` is the mean
        of all units, and `units` is the expected number of the segment's that have a value.
        """
        traits, weights = read_unit_traits(table, self.units.ids), self.units.counts
        return segment_profiles(self.segmentation, traits, weights, self.posterior.seed, level)

    def memberships(
        self, *, segment_covariates: Data | None = None, probabilities: bool = False
    ) -> pd.DataFrame:
        """By unit id: its likeliest `segment` and that `probability`; on request, all of them.

        Given a table of `segment_covariates`, the units are its people, typed from those alone.
        """
        own = self.segmentation
        if segment_covariates is None:
            return own.memberships(own.found.memberships, self.units.ids, probabilities)
        people = self.layout.units.read_people(segment_covariates, self.units.ids)
        chances = prior_chances(self.posterior, self.units, people, own)
        return own.memberships(chances, people.ids, probabilities)

    def segment_effects(self, level: float = 0.95) -> pd.DataFrame:
        """By segment covariate and segment: what one more of it adds to the segment's share.

        The effect is averaged over the fitted units. For a 0/1 column or a factor's level, it is
        the difference from 0 or from the base level.
        """
        if (coded := self.layout.units.segment_covariates) is None:
            raise ValueError("This model was fitted without segment_covariates.")
        return segment_effects(self.posterior, self.units, coded, self.segmentation, level)

    def markets(self, level: float | None = 0.95) -> pd.DataFrame:
        """By market: its share of each segment and, with types, its `type` and `probability`.

        `level=None` leaves out the intervals.
        """
        if not self.posterior.population.weights.by_market:
            raise ValueError("This model has no markets. Fit it with HDP(market=...).")
        return self.segmentation.markets(level)

    def market_types(self, level: float | None = 0.95) -> pd.DataFrame:
        """By type: its `size` as a share of markets, its `markets`, `units` and segment mix.

        `.attrs["explained"]` is the share of the differences between markets that the types keep.
        `level=None` leaves out the intervals.
        """
        if not self.posterior.population.weights.by_type:
            raise ValueError("This model has no types. Fit it with HDP(market=..., types=True).")
        return self.segmentation.market_types(level)

    def traits(self) -> list[Trait]:
        """The sums of coefficients by which segments are described."""
        return self._differing(term_traits(list(self.all_terms), self.probes, not self.latent))

    def _differing(self, traits: list[Trait]) -> list[Trait]:
        """Without those that read only fixed terms."""
        fixed = self.all_terms.isin(self.fixed_terms)
        return [own for own in traits if own.weights[~fixed].any() or not own.weights.any()]

    @property
    def sliced(self) -> Self:
        """The fit itself or, if it has one peak whose units differ, its working segments."""
        whole = len(self.segmentation.names) == 1 and self.grouping.kind != "stated"
        # Without markets, slices of one peak of points say no more than their histogram.
        plain = not self.latent and not self.posterior.population.weights.by_market
        if whole and not plain and self.divisible and self.grouper.search().units_differ:
            return self.segmented()
        return self

    @property
    def divisible(self) -> bool:
        """Whether the model lets its units differ."""
        differ = not self.posterior.population.pooled
        return len(self.units.ids) > 1 and (differ or bool(self.units.covariate_names))

    def _search(self, ignored: tuple[str, ...]) -> Search:
        if not self.divisible:
            raise ValueError(
                "This model gives all units the same coefficients, so it has no segments. Fit it "
                "with unit= and a heterogeneity other than Pooled()."
            )
        return self.grouper.search(ignored)

    def _count(self, name: str, value: Any, least: int) -> int:
        return check_whole(value, name, least, min(MOST_SEGMENTS, max(len(self.units.ids), least)))

    def with_grouping(self, grouping: Grouping) -> Self:
        """A copy that shares the draws, and shows these segments."""
        result = copy(self)
        vars(result).pop("segmentation", None)
        result.found = grouping
        return result
