"""What every fit offers, whatever its likelihood."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybnp.arrays import Floats
from pybnp.engines.posterior import Posterior
from pybnp.model.heterogeneity import Heterogeneity
from pybnp.model.population import mixture_covariance
from pybnp.plots import profiles, shrinkage
from pybnp.plots.density import plot_density
from pybnp.results.contrasts import contrast
from pybnp.results.diagnostics import Diagnostics
from pybnp.results.intervals import describe
from pybnp.results.marginals import density_table
from pybnp.results.outputs import Outputs
from pybnp.results.relevance import relevance
from pybnp.results.segmentation import Segmentation
from pybnp.results.summary import Summary, summarize
from pybnp.results.traces import as_tree, trace_axes, user_traces
from pybnp.tables.units import Units


@dataclass(frozen=True)
class Specification:
    """What was asked for: the fit function, its arguments but the data, and the data's hash."""

    function: str
    arguments: dict[str, Any]
    data_hash: str

    def arguments_in_words(self) -> str:
        """The arguments as JSON, for people and for fingerprints. Nothing reads it back."""
        return json.dumps(self.arguments, default=_in_words, skipkeys=True)


def _in_words(value: Any) -> Any:
    if is_dataclass(value):
        return {"kind": type(value).__name__, **vars(value)}
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.to_dict()
    return value.tolist() if hasattr(value, "tolist") else str(value)


class Fit(Outputs):
    """A fitted model. Tables are in the user's units, and intervals are central, 95% by default."""

    title = "Model"
    study: Any = None
    """The prepared data, while this is the process that fitted them. It is not saved."""

    def __init__(
        self,
        layout: Any,
        terms: tuple[str, ...],
        units: Units,
        heterogeneity: Heterogeneity,
        posterior: Posterior,
        data_notes: tuple[str, ...],
        specification: Specification,
    ) -> None:
        self.layout = layout
        self.terms = pd.Index(terms, name="term")
        self.units = units
        self.heterogeneity = heterogeneity
        self.posterior = posterior
        self.data_notes = data_notes
        self.specification = specification

    @cached_property
    def segmentation(self) -> Segmentation:
        return Segmentation(self.posterior, self.units)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The verdict on convergence: `.converged`, `.engine` and the figures behind it."""
        failures = []
        if disputed := self.segmentation.disputed:
            failures.append(f"the chains disagree on whether segments {disputed} exist")
        axes = trace_axes(self.posterior, self.terms, self.units)
        return Diagnostics.of(self.posterior, axes, failures)

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the results should know about the data and the fit."""
        notes = [*self.data_notes, *self.posterior.notes]
        likeliest, named = self.segment_count().nlargest(1).index[0], len(self.segmentation.names)
        if likeliest > named:
            notes.append(
                f"Single draws tend to show {likeliest} peaks, but only {named} can be named: the "
                "others lie in different places from draw to draw. Predictions use them all."
            )
        if unstable := self.segmentation.unstable:
            notes.append(
                f"Segments {unstable} are too unstable to name: they come and go between draws, or "
                "the data say little about who is in them. Predictions do not depend on them."
            )
        return tuple(notes)

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """By term: `mean`, `sd`, `lower` and `upper` of the population's mean coefficient."""
        return describe(self.posterior.trace["population_mean"], self.terms, level)

    def spread(self, level: float = 0.95) -> pd.DataFrame:
        """By term: `mean`, `sd`, `lower` and `upper` of the coefficient's SD over the units."""
        return describe(self.posterior.trace["coef_sd"], self.terms, level)

    def covariate_effects(self, level: float = 0.95) -> pd.DataFrame:
        """By unit covariate and term: how much one more of the covariate moves the coefficient."""
        if not self.units.covariate_names:
            raise ValueError("This model was fitted without unit_covariates.")
        axes = trace_axes(self.posterior, self.terms, self.units)["effects"]
        draws = user_traces(self.posterior, self.units)["effects"]
        return describe(draws, pd.MultiIndex.from_product(axes), level)

    def parameters(self, level: float = 0.95) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` of what all units share, such as `sigma`."""
        index = pd.Index(self.posterior.shared_names, name="parameter")
        if index.empty:
            raise ValueError("This model has no parameters besides its coefficients.")
        return describe(self.posterior.trace["shared"], index, level)

    def relevance(self, level: float = 0.95) -> pd.DataFrame:
        """By term: whether it matters through its mean, the unit covariates, or units' own tastes.

        A mean near zero does not make a term irrelevant: units may differ on it in both directions.
        """
        effects = self.covariate_effects(level) if self.units.covariate_names else None
        return relevance(
            self.coefficients(level), self.covariance(), effects, self.posterior, self.units
        )

    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients between units that covariates leave unexplained.

        A term that is held to a sign enters as the free coefficient behind it.
        """
        posterior = self.posterior
        each = [
            mixture_covariance(
                state,
                state.overall_weights(posterior.market_sizes),
                posterior.scale,
                posterior.mixture.covariance,
            )
            for state in posterior.draws
        ]
        return pd.DataFrame(np.mean(each, axis=0), self.terms, self.terms)

    def density(
        self,
        term: str | None = None,
        grid: Sequence[float] | Floats | None = None,
        *,
        market: object = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Along a grid: `mean`, `lower` and `upper` of the population's density of one term."""
        term = self.terms[0] if term is None and len(self.terms) == 1 else term
        if term is None or term not in self.terms:
            raise ValueError(f"term must be one of {list(self.terms)}, not {term!r}.")
        place = list(self.terms).index(term)
        table = density_table(self.posterior, self.units, place, grid, market, level)
        return table.rename_axis(term)

    def segments(self, level: float = 0.95) -> pd.DataFrame:
        """By segment, largest first: `share`, `lower` and `upper`.

        Groups too small to name hold the rest of the weight, which is in `.attrs["remainder"]`.
        """
        return self.segmentation.shares(level)

    def segment_count(self) -> pd.Series:
        """The posterior of the number of peaks that hold at least 2.5% of the population."""
        return self.segmentation.count()

    def segment_coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """By segment and term: `mean`, `sd`, `lower` and `upper` of the segment's mean."""
        index = pd.MultiIndex.from_product([self.segmentation.names, self.terms])
        return describe(self.segmentation.means, index, level)

    def unit_coefficients(self) -> pd.DataFrame:
        """By unit id: the posterior mean of each term."""
        return pd.DataFrame(self.posterior.unit_means, self.units.ids, self.terms, copy=True)

    def memberships(self, *, probabilities: bool = False) -> pd.DataFrame:
        """By unit id: its likeliest `segment` and that `probability`; on request, all of them."""
        return self.segmentation.memberships(probabilities)

    def markets(self, level: float | None = 0.95) -> pd.DataFrame:
        """By market: its share of each segment and, with types, its `type` and `probability`.

        `level=None` leaves out the intervals.
        """
        if self.posterior.mixture.markets == "same":
            raise ValueError("This model has no markets. Fit it with HDP(market=...).")
        return self.segmentation.markets(level)

    def market_types(self, level: float | None = 0.95) -> pd.DataFrame:
        """By type: its `size` as a share of markets, its `markets`, `units` and segment mix.

        `level=None` leaves out the intervals.
        """
        if self.posterior.mixture.markets != "types":
            raise ValueError("This model has no types. Fit it with HDP(market=..., types=True).")
        return self.segmentation.market_types(level)

    def contrast(
        self,
        terms: str | Mapping[str, float],
        *,
        between: tuple[int, int] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """A term, or a weighted sum of terms, with the posterior probability that it is positive.

        It is given for the population and each segment, or as the difference `between` two of them.
        """
        population = self.posterior.trace["population_mean"]
        return contrast(self.terms, population, self.segmentation, terms, between, level)

    def summary(self) -> Summary:
        """The verdict and the main tables, as text."""
        return summarize(self)

    def to_arviz(self) -> Any:
        """The label-free draws as a `DataTree`, with `coef_mean` and `coef_sd` in its posterior."""
        return as_tree(self.posterior, self.terms, self.units)

    # Each of these takes the fit first, and imports matplotlib when it is called.
    plot_density = plot_density
    plot_segments = profiles.plot_segments
    plot_markets = profiles.plot_markets
    plot_shrinkage = shrinkage.plot_shrinkage

    def __repr__(self) -> str:
        verdict = "converged" if self.diagnostics.converged else "NOT CONVERGED"
        count = len(self.segmentation.names)
        return f"<{self.title}: {len(self.units.ids):,} units, {count} segments, {verdict}>"
