"""What a family declares, so that comparisons and commands need not know which it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pandas as pd

from pybnp.fit.observed import Observed
from pybnp.io.study_keys import Files, Keys
from pybnp.population.prior import Prior
from pybnp.tables.covariates import COVARIATES, covariate_source, source_columns
from pybnp.tables.expressions import parse_expression
from pybnp.tables.formula import parse_formula


class Named(NamedTuple):
    """The columns that a fit function's arguments name."""

    ids: list[str]
    predictors: list[str]
    outcomes: list[str]
    others: list[str]


class Preparation(Protocol):
    """How a study file's [prepare] makes the family's table from raw exports."""

    def keys(self, keys: Keys, section: Keys, files: Files) -> Keys:
        """The fit function's arguments, data included, from the file's other keys and that."""

    def example(self, simulation: Any) -> tuple[dict[str, pd.DataFrame], Keys, Keys] | None:
        """A simulation's raw tables by name, the file's keys and its [prepare], if it has any."""


class Reader(NamedTuple):
    """A function that a study file's [read] may call to make the family's table.

    The table's `.attrs["arguments"]` are the fit function's, wherever the file gives no others.
    """

    function: Callable[..., pd.DataFrame]
    files: tuple[str, ...]
    """Its arguments that name files. The study's `data` may stand for the first."""
    shared: tuple[str, ...] = ()
    """Those that mean the same to the fit function, and so may stand at the top of the file."""


@dataclass(frozen=True)
class Family:
    """A fit class has one as `family`. Most of it names arguments of its fit function."""

    observed: type[Observed]
    """Its observations, for comparisons and predictive checks."""
    ids: tuple[str, ...] = ("unit",)
    """The arguments that name columns of labels."""
    predictors: tuple[str, ...] = ()
    """Those that name columns which, like a formula's, even new data must have."""
    outcomes: tuple[str, ...] = ()
    """Those that name outcomes, besides a formula's."""
    others: tuple[str, ...] = ()
    """Those that may name any other column."""
    task: str | None = None
    """The id whose rows are predicted as one piece. Without it, each row is."""
    lasting_tasks: bool = False
    """Whether a task keeps its id from table to table, and so cannot be in a holdout as well."""
    rows_are_units: bool = False
    """Whether each row is a unit where no column names them."""
    tables: tuple[str, ...] = ()
    """Its own methods whose tables the commands write, wherever the fit's `has_table` agrees."""
    views: Mapping[str, Callable[[Any], pd.DataFrame | None]] = field(default_factory=dict)
    """Further tables that the commands write, by name: from a fit to one, or to None."""
    unsaved: Mapping[str, str] = field(default_factory=dict)
    """Those of its `tables` that a loaded fit cannot make, with what it lacks."""
    no_targets: str = ""
    """Why its fits cannot say what an offer would earn, if they cannot."""
    prior: Callable[[Keys], Callable[..., object]] = field(default=lambda keys: Prior)
    """From a study file's [prior] to the function that takes those keys."""
    preparation: Preparation | None = None
    readers: Mapping[str, Reader] = field(default_factory=dict)
    """By their `layout` in a study file."""

    def named(self, arguments: Mapping[str, Any]) -> Named:
        """The columns to read from a file, given arguments with their defaults filled in."""

        def columns(roles: tuple[str, ...]) -> list[str]:
            given: list[Any] = [arguments.get(role) for role in roles]
            lists = (own if pd.api.types.is_list_like(own) else [own] for own in given)
            return [name for own in lists for name in own if isinstance(name, str)]

        others = (*self.others, "drift")
        named = Named(*map(columns, (self.ids, self.predictors, self.outcomes, others)))
        named.ids.extend(filter(None, [getattr(arguments.get("heterogeneity"), "market", None)]))
        for name in COVARIATES:
            named.others.extend(source_columns(covariate_source(arguments.get(name))))
        if "formula" in arguments:
            left, tilde, _ = arguments["formula"].partition("~")
            formula = parse_formula(arguments["formula"], outcome=bool(tilde and left.strip()))
            named.predictors.extend(formula.columns)
            named.outcomes.extend(parse_expression(formula.outcome or "1").columns)
        return named
