"""Bayesian nonparametric marketing models in Stan."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pybnp.catalog import MODELS as _MODELS
from pybnp.errors import ConvergenceWarning, DataError, ToolchainError
from pybnp.model.heterogeneity import DP, HDP, FiniteMixture, Normal, Pooled

__version__ = "0.1.0"

# The wheel carries stan/ and data_gen/ inside this package. In a clone they lie beside it.
if (Path(__file__).parents[1] / "stan" / "blocks").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# These load on first use, which keeps `import pybnp` and `pybnp --help` instant.
_HOMES = {
    "Prior": "model.prior",
    "activity_by_outcome": "tables.crm_summaries",
    "beta_prior": "conjugate",
    "compare": "comparison.compare",
    "compare_funnels": "funnel.validation",
    "concentration_for": "dirichlet_process",
    "describe_choices": "tables.descriptives",
    "draw_dp": "dirichlet_process",
    "expected_clusters": "dirichlet_process",
    "load": "storage.files",
    "normal_update": "conjugate",
    "plot_prior_draws": "plots.prior",
    "point_estimate": "conjugate",
    "polya_urn": "dirichlet_process",
    "predictive_check": "comparison.checks",
    "prepare_funnel": "tables.crm",
    "read_cho": "tables.sawtooth",
    "read_sawtooth": "tables.sawtooth",
    "read_table": "tables.read",
    "read_wide": "tables.wide",
    "stick_breaking": "dirichlet_process",
    "time_in_stage": "tables.crm_summaries",
    "truncation_error": "dirichlet_process",
    "validate_funnel": "funnel.validation",
}
__all__ = [
    "DP",
    "HDP",
    "ConvergenceWarning",
    "DataError",
    "FiniteMixture",
    "Normal",
    "Pooled",
    "ToolchainError",
]
__all__ += [*_HOMES, *(f"fit_{model}" for model in _MODELS)]


def __getattr__(name: str) -> Any:
    if name == "data_gen":
        return import_module("pybnp.data_gen")
    if name.startswith("fit_") and (model := _MODELS.get(name.removeprefix("fit_"))):
        return getattr(import_module(model.module), name)
    if name not in _HOMES:
        raise AttributeError(f"module 'pybnp' has no attribute {name!r}")
    return getattr(import_module(f"pybnp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
