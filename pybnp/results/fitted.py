"""What every fit holds, and the tables that it gives whatever its population."""

import json
import textwrap
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, is_dataclass
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from pybnp.core import arviz_bridge
from pybnp.core.arrays import Floats
from pybnp.core.labels import Labels
from pybnp.inference.stan.sampler import FIGURES
from pybnp.results.diagnostics import Diagnostics
from pybnp.results.intervals import describe
from pybnp.results.log_likelihood import MarginalLikelihood


class Summary(str):
    """Text that a console or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)


def with_errors(draws: Floats, index: pd.Index) -> pd.DataFrame:
    """Summaries of (chain, draw, n) draws, with their Monte Carlo error, ESS and R-hat."""
    return describe(draws, index, 0.95).assign(
        mcse=arviz_bridge.mcse(draws),
        ess=arviz_bridge.bulk_ess(draws).round(),
        rhat=arviz_bridge.rhat(draws),
    )


def as_text(heading: str, tables: dict[str, pd.DataFrame], notes: tuple[str, ...]) -> Summary:
    """A heading, titled tables and notes."""
    parts = [heading]
    for title, table in tables.items():
        text = table.to_string(float_format=lambda value: f"{value:.4g}")
        parts.append(f"{textwrap.fill(title, 100)}\n{text}")
    parts += [textwrap.fill(f"Note: {note}", 100) for note in notes]
    return Summary("\n\n".join(parts))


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


@dataclass(kw_only=True, eq=False, repr=False)
class Fitted(ABC):
    """Tables are in the user's units, and intervals are central, 95% by default."""

    title: ClassVar[str] = "Model"
    terms: pd.Index = field(init=False)
    layout: Any
    """How the family reads a table. It also gives `units` and `posterior` their types."""
    units: Any
    posterior: Any
    data_notes: tuple[str, ...]
    specification: Specification
    marginal: MarginalLikelihood | None = None
    """Computed from the data when it is first needed, and saved."""
    study: Any = field(default=None, init=False)
    """The prepared data, while this is the process that fitted them. It is not saved."""

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The verdict on convergence: `.converged`, `.engine` and the figures behind it."""
        return Diagnostics.of(self.posterior, self._axes(), self._failures())

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the results should know about the data and the fit."""
        return self.data_notes

    def term_words(self, labels: Labels) -> dict[str, str]:
        """By term: what plots and reports call it."""
        return {term: labels(term) for term in self.terms}

    @property
    def population_means(self) -> Floats:
        """Draws of the population's mean coefficients, (chain, draw, p)."""
        return self.posterior.trace["population_mean"]

    def coefficients(self, level: float = 0.95) -> pd.DataFrame:
        """By term: `mean`, `sd`, `lower` and `upper` of the population's mean coefficient."""
        return describe(self.population_means, self.terms, level)

    def spread(self, level: float = 0.95) -> pd.DataFrame:
        """By term: `mean`, `sd`, `lower` and `upper` of the coefficient's SD over the units."""
        return describe(self.posterior.trace["coef_sd"], self.terms, level)

    def parameters(self, level: float = 0.95) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` of what all units share, such as `sigma`."""
        index = pd.Index(self.posterior.shared_names, name="parameter")
        if index.empty:
            raise ValueError("This model has no parameters besides its coefficients.")
        return describe(self.posterior.trace["shared"], index, level)

    def marginal_log_likelihood(self) -> pd.Series:
        """The log-likelihood of the population's parameters, with the units integrated out.

        `mean` is its posterior mean, and `mcse` the Monte Carlo error of that. `maximum` adds half
        the number of `parameters`, and estimates what a maximum-likelihood fit would report.
        """
        self._settle()
        if self.marginal is None:
            raise ValueError(
                "This fit was saved without its marginal log-likelihood. Fit it again, or read "
                "extra_log_likelihood from compare(..., data=...)."
            )
        return self.marginal.as_series()

    def _settle(self) -> None:
        """Compute what needs the data, which a saved fit no longer has."""
        return

    @abstractmethod
    def main_tables(self) -> dict[str, pd.DataFrame]:
        """The tables that a summary shows, by title."""

    def summary(self) -> Summary:
        """The verdict and the main tables, as text."""
        heading = f"{self._heading()}: {len(self.units.ids):,} units\n{self.diagnostics}"
        self._settle()
        heading += f"\n{self.marginal}" if self.marginal else ""
        return as_text(heading, self.main_tables(), self.notes)

    def _draws_tree(self) -> Any:
        """The label-free draws as a `DataTree`. It holds nothing of the data's rows."""
        traces, axes = self._traces(), self._axes()
        variables = {name: traces[name] for name in axes if name in traces and name != "shared"}
        for number, name in enumerate(self.posterior.shared_names):
            variables[name] = traces["shared"][:, :, number]
        # ArviZ reserves the plain name for pointwise values.
        variables["total_log_likelihood"] = variables.pop("log_likelihood")
        groups: dict[str, dict[str, Any]] = {"posterior": variables}
        if "lp" in traces:
            groups["sample_stats"] = {name: traces[name] for name in FIGURES.values()}
            groups["sample_stats"]["diverging"] = traces["diverging"] > 0
        dims = {name: [str(axis.name) for axis in own] for name, own in axes.items()}
        coords = {str(axis.name): axis.to_numpy() for own in axes.values() for axis in own}
        return arviz_bridge.to_tree(groups, dims, coords)

    def _traces(self) -> dict[str, Floats]:
        """Each traced quantity as (chain, draw, ...), in the user's units."""
        return dict(self.posterior.trace)

    def _axes(self) -> dict[str, list[pd.Index]]:
        """The labels along each traced quantity, after chain and draw."""
        by_term = {name: [self.terms] for name in ("coef_mean", "coef_sd", "population_mean")}
        shared = pd.Index(self.posterior.shared_names, name="parameter")
        return by_term | {"log_likelihood": [], "shared": [shared]}

    def _failures(self) -> list[str]:
        """Reasons to distrust the fit that its traces do not show."""
        return []

    def _heading(self) -> str:
        return self.title

    def _counts(self) -> str:
        return f"{len(self.units.ids):,} units"

    def __repr__(self) -> str:
        verdict = "converged" if self.diagnostics.converged else "NOT CONVERGED"
        return f"<{self.title}: {self._counts()}, {verdict}>"
