"""The columns that a fit function's arguments name, for reading a file as that function would."""

from collections.abc import Mapping
from typing import Any

from pybnp.tables.covariates import covariate_source, source_columns
from pybnp.tables.expressions import parse_expression
from pybnp.tables.formula import parse_formula

_IDS = ("unit", "task", "alternative", "brand", "lead", "stage")
_OTHERS = ("available", "lower", "upper", "successes", "trials", "entered", "exited", "status")


def with_defaults(arguments: Mapping[str, Any], function: str) -> dict[str, Any]:
    """The arguments, and the columns that the named fit function assumes unless it is told."""
    assumed = ("lead", "stage", "entered", "exited", "status") if function == "fit_funnel" else ()
    return {name: name for name in assumed} | dict(arguments)


def id_columns(arguments: Mapping[str, Any]) -> list[str]:
    """Those whose cells are labels."""
    market = getattr(arguments.get("heterogeneity"), "market", None)
    return _texts([*map(arguments.get, _IDS), market])


def predictor_columns(arguments: Mapping[str, Any]) -> list[str]:
    """Those that even a table without outcomes must have."""
    if "formula" in arguments:
        return parse_formula(arguments["formula"], outcome=_has_outcome(arguments)).columns
    columns = arguments.get("columns", ())
    return _texts([columns] if isinstance(columns, str) else columns)


def all_columns(arguments: Mapping[str, Any]) -> list[str]:
    """All that a table to be fitted must have."""
    names = [*id_columns(arguments), *predictor_columns(arguments), *map(arguments.get, _OTHERS)]
    if _has_outcome(arguments):
        outcome = parse_formula(arguments["formula"], outcome=True).outcome
        names += parse_expression(str(outcome)).columns
    if (covariates := arguments.get("unit_covariates")) is not None:
        names += source_columns(covariate_source(covariates))
    return list(dict.fromkeys(_texts(names)))


def _has_outcome(arguments: Mapping[str, Any]) -> bool:
    left, tilde, _ = arguments.get("formula", "").partition("~")
    return bool(tilde and left.strip())


def _texts(values: Any) -> list[str]:
    return [value for value in values if isinstance(value, str)]
