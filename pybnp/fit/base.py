"""What every fit offers, and what a family's fit class fills in."""

import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import pandas as pd

from pybnp.core import arviz_bridge
from pybnp.core.labels import Labels
from pybnp.fit.arviz_groups import data_groups
from pybnp.fit.family import Family
from pybnp.fit.integration.marginal import marginal_likelihood
from pybnp.inference.sampling import Posterior
from pybnp.io.atomic import FilePath, atomic_path
from pybnp.io.read import Data
from pybnp.model.likelihood import Likelihood
from pybnp.plots import chains, density, drift, markets, segments, shrinkage
from pybnp.population.scale import Scale
from pybnp.reports import checks, method, page, population
from pybnp.reports import drift as drift_section
from pybnp.reports import segments as segment_sections
from pybnp.reports.blocks import Options, Section, Text, Words
from pybnp.reports.vocabulary import Vocabulary
from pybnp.results.findings import segment_notes
from pybnp.results.fitted import Fitted
from pybnp.results.mixture import Mixture
from pybnp.results.privacy import shareable
from pybnp.results.segments.probes import Probes
from pybnp.tables.covariates import COVARIATES, covariate_source
from pybnp.tables.groups import Target
from pybnp.tables.term_words import term_words

FIT_FIELDS = (
    "layout terms units heterogeneity posterior data_notes specification probes grouping=found "
    "marginal"
)
"""What is stored of a `Fit`."""


class BaseFit(Fitted):
    """A fit of any family, with its plots of chains, its report and its saved file."""

    family: ClassVar[Family]
    report_options: ClassVar[tuple[str, ...]] = ()
    """The arguments of `report` that only some families take."""
    shared_tables: ClassVar[tuple[str, ...]] = (
        "coefficients",
        "spread",
        "parameters",
        "unit_coefficients",
    )

    # Each plot takes the fit first, and imports matplotlib when it is called.
    plot_trace = chains.plot_trace
    plot_posterior = chains.plot_posterior
    plot_autocorrelation = chains.plot_autocorrelation
    plot_running_quantiles = chains.plot_running_quantiles

    def report(
        self,
        path: FilePath,
        overwrite: bool = False,
        *,
        title: str | None = None,
        labels: Mapping[Any, str] | None = None,
        name_units: bool = False,
        profiles: Data | None = None,
        products: Data | None = None,
        price: str | None = None,
        leads: Data | None = None,
        value: str | None = None,
    ) -> None:
        """Write one self-contained HTML page: the findings, what they rest on, and the method.

        Args:
            labels: The words to show for columns and levels, by name. The label of a column of ids
                is what one of them is called, as in `{"hh": "household"}`.
            name_units: Whether the page may name units, respondents or leads.
            profiles: A table of units by which to describe segments, as in `segment_profiles`.
            products, price: For choices, the market to show, and the column of prices.
            leads, value: For a funnel, its table if the fit was loaded, and a column of what each
                lead is worth.
        """
        own: dict[str, Any] = {"products": products, "price": price, "leads": leads, "value": value}
        self.check_report(title, labels, own | {"profiles": profiles})
        # Entering first refuses a bad path before any plot is drawn.
        with atomic_path(path, overwrite) as temporary, warnings.catch_warnings():
            # A label that no installed font can draw is still in the tables.
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            fit, say = shareable(self, name_units), self._vocabulary(Labels(labels))
            results = fit._sections(Options(name_units, profiles, say, **own))
            plain = [note for note in fit.notes if note not in fit._method_notes()]
            notes = [Text(say.sentence(note), caution=True) for note in plain]
            sections = [section.worded(say) for section in results]
            sections += [Section("Notes", notes), checks.checks(fit), fit._method()]
            verdict = checks.verdict(fit.diagnostics)
            html = page.render(title or fit._title(say), fit._subject(say), verdict, sections)
            temporary.write_bytes(html.encode(errors="replace"))

    @classmethod
    def check_report(cls, title: Any, labels: Any, options: Mapping[str, Any]) -> None:
        """Refuse arguments of `report` that no fit of this family could take."""
        Labels(labels)
        if not isinstance(title, str | None):
            raise TypeError(f"title must be text, not {title!r}.")
        for name, given in options.items():
            if given is not None and name not in cls.report_options:
                lacking = "segments" if name == "profiles" else "use for it"
                raise ValueError(f"The report was given {name}, and this model has no {lacking}.")

    def to_arviz(
        self,
        data: Data | None = None,
        *,
        target: Target = "task",
        draws: int | None = None,
        seed: int = 0,
    ) -> Any:
        """The label-free draws, and the groups that ArviZ's `loo` and predictive plots need.

        It is a `DataTree`, or an `InferenceData` if the installed ArviZ is older than 1.0.

        Args:
            data: The fitted rows, which a loaded fit does not hold. Without them it has only
                `posterior` and `sample_stats`.
            target: What `log_likelihood` has a value for, and so what `loo` leaves out: each
                "task" (row, lead), "unit" or "market".
            draws: The most draws per chain in `log_likelihood` and `posterior_predictive`. By
                default they are limited by memory, and 0 leaves out all that needs the data.
            seed: Of the predictive draws and the integrals.
        """
        tree = self._draws_tree()
        tree.update(data_groups(self, data, target, draws, seed))
        return arviz_bridge.for_installed_arviz(tree)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write one NetCDF file, which `pybnp.load` and ArviZ open."""
        from pybnp.saving.files import save  # xarray is slow to import.

        save(self, path, overwrite)

    def has_table(self, name: str) -> bool:
        """Whether one of the tables that the commands write applies to this fit."""
        return name != "parameters" or bool(self.posterior.shared_names)

    def column(self, role: str | None) -> str | None:
        """The column that has a role, such as "unit" or "market"."""
        if role == "market":
            return getattr(self.specification.arguments.get("heterogeneity"), role, None)
        # The layout also knows the columns that were left to their defaults.
        names = getattr(self.layout, "columns", self.layout)
        name = role and getattr(names, role, self.specification.arguments.get(role))
        return name if isinstance(name, str) else None

    def new_data_columns(self) -> tuple[list[str], list[str | None]]:
        """The columns that `predict` needs, and those that the fit's arguments do not show."""
        return [], []

    def refit_arguments(self) -> dict[str, Any]:
        """What makes the fit function fit this model to other rows."""
        stated = self.specification.arguments if self.study is None else self.study.arguments
        return {name: value for name, value in stated.items() if name != "data"}

    @abstractmethod
    def _sections(self, options: Options) -> list[Section]:
        """The report's results, which its notes and checks follow."""

    @abstractmethod
    def _method(self) -> Section:
        """The report's last section."""

    def _vocabulary(self, labels: Labels, unit: str = "unit") -> Vocabulary:
        nouns = labels.noun(self.column("unit"), unit), labels.noun(self.column("market"), "market")
        return Vocabulary(labels, self.term_words(labels), *nouns)

    def _method_notes(self) -> list[str]:
        """Those of the notes that the report leaves to its method."""
        return []

    def _title(self, say: Vocabulary) -> str:
        """The report's title, if the user gives none."""
        return self.title

    def _subject(self, say: Vocabulary) -> str:
        """What the report says that the model was fitted to."""
        return (
            say.unit.counted(len(self.units.ids))
            if len(self.units.ids) > 1
            else "all rows together"
        )


class Fit(Mixture, BaseFit):
    """A fitted mixture: a family's likelihood crossed with a population."""

    words: ClassVar[Words] = Words.raising("the outcome")
    report_options: ClassVar[tuple[str, ...]] = ("profiles",)
    segments_lead: ClassVar[bool] = False
    """Whether the report starts with the segments, because the family's tables are by segment."""
    shared_tables = (
        *BaseFit.shared_tables,
        *("covariate_effects", "segments", "segment_coefficients", "segment_descriptions"),
        "segment_effects",
        *("memberships", "markets", "market_types", "drift", "drift_changes"),
    )

    plot_density = density.plot_density
    plot_segments = segments.plot_segments
    plot_segment_options = segments.plot_segment_options
    plot_drift = drift.plot_drift
    plot_markets = markets.plot_markets
    plot_shrinkage = shrinkage.plot_shrinkage

    @classmethod
    @abstractmethod
    def likelihood(cls, table: Any, scale: Scale) -> Likelihood:
        """The likelihood of a prepared table, on the fitted scale."""

    @classmethod
    def sampled_likelihood(cls, table: Any, scale: Scale) -> Likelihood:
        """The same, in the form that the engines sample."""
        return cls.likelihood(table, scale)

    @classmethod
    def probes_of(cls, table: Any, terms: Sequence[str], posterior: Posterior) -> Probes | None:
        """The situations in which a prepared table's units are compared, to segment them."""
        return None

    def _settle(self) -> None:
        if self.marginal is None and self.study is not None:
            observed = self.family.observed(self, pd.DataFrame(), self.study.table, fitted=True)
            self.marginal = marginal_likelihood(observed)

    def has_table(self, name: str) -> bool:
        weights = self.posterior.population.weights
        return {
            "covariate_effects": bool(self.units.covariate_names),
            "drift": self.drifts,
            "drift_changes": self.drifts,
            "segment_effects": bool(self.units.segment_covariate_names),
            "markets": weights.by_market,
            "market_types": weights.by_type,
            "segment_descriptions": len(self.segmentation.names) > 1,
        }.get(name, super().has_table(name))

    def refit_arguments(self) -> dict[str, Any]:
        stated = super().refit_arguments()
        coded = self.layout.units.covariates, self.layout.units.segment_covariates
        for name, own in zip(COVARIATES, coded, strict=True):
            given = stated.get(name)
            if isinstance(given, str) and (given == "a table" or covariate_source(given) is given):
                stated[name] = own.known
        return stated

    def _vocabulary(self, labels: Labels, unit: str = "unit") -> Vocabulary:
        say, terms = super()._vocabulary(labels, self.words.unit), dict[str, str]()
        for own in (self.layout.units.covariates, self.layout.units.segment_covariates):
            terms |= {} if own is None else term_words(own.coding, labels)
        return replace(say, terms=terms | dict(say.terms))

    def _method_notes(self) -> list[str]:
        return [*self.posterior.notes, *segment_notes(self)]

    def _words(self, say: Vocabulary) -> Words:
        """`words`, with any that depend on the data."""
        return self.words

    def _sections(self, options: Options) -> list[Section]:
        say, own = options.say, self.sliced._own_sections(options)
        words, leading = self._words(say), not any(section.findings for section in own)
        means = population.means(self, words, say, leading=leading)
        kinds = segment_sections.segments(self, words, say, options.profiles)
        mixes = segment_sections.markets(self, say)
        body = [kinds, *own, mixes] if self.segments_lead else [*own, kinds, mixes]
        sections = [means, *body] if leading else [*body, means]
        return [*sections, drift_section.drift(self, say), self._differences(say)]

    def _own_sections(self, options: Options) -> list[Section]:
        """What the family has to say beyond its coefficients. Any findings replace theirs."""
        return []

    def _differences(self, say: Vocabulary) -> Section:
        return population.differences(self, say)

    def _method(self) -> Section:
        return method.mixture_method(self)

    def _subject(self, say: Vocabulary) -> str:
        by_market = self.posterior.population.weights.by_market
        return self._whom(say) + f" in {say.market.counted(len(self.units.markets))}" * by_market

    _whom = BaseFit._subject
