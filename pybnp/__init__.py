"""Bayesian nonparametric marketing models in Stan."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pybnp.errors import ConvergenceWarning, DataError, ToolchainError
from pybnp.model.heterogeneity import DP, HDP, FiniteMixture, Normal, Pooled

if TYPE_CHECKING:
    from pybnp.studies.choice import fit_choice

__version__ = "0.1.0"

# These load on first use, which keeps `import pybnp` and `pybnp --help` instant.
_HOMES = {
    "Prior": "model.prior",
    "activity_by_outcome": "tables.crm_summaries",
    "compare": "comparison.compare",
    "compare_funnels": "funnel.validation",
    "fit_funnel": "studies.funnel",
    "fit_rates": "rates.fit",
    "load": "storage.files",
    "plot_prior_draws": "plots.prior",
    "predictive_check": "comparison.checks",
    "prepare_funnel": "tables.crm",
    "read_cho": "tables.sawtooth",
    "read_sawtooth": "tables.sawtooth",
    "read_wide": "tables.wide",
    "time_in_stage": "tables.crm_summaries",
    "validate_funnel": "funnel.validation",
    "beta_prior": "conjugate",
    "concentration_for": "dirichlet_process",
    "describe_choices": "tables.descriptives",
    "draw_dp": "dirichlet_process",
    "expected_clusters": "dirichlet_process",
    "fit_choice": "studies.choice",
    "fit_density": "studies.density",
    "fit_probit": "studies.regression",
    "fit_regression": "studies.regression",
    "fit_tobit": "studies.regression",
    "normal_update": "conjugate",
    "point_estimate": "conjugate",
    "polya_urn": "dirichlet_process",
    "read_table": "tables.read",
    "stick_breaking": "dirichlet_process",
    "truncation_error": "dirichlet_process",
}


def __getattr__(name: str) -> Any:
    if name == "data_gen":
        return import_module("pybnp.data_gen")
    if name not in _HOMES:
        raise AttributeError(f"module 'pybnp' has no attribute {name!r}")
    return getattr(import_module(f"pybnp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
