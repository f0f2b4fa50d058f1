"""A prepared table joined to a likelihood and a heterogeneity, ready to sample."""

import functools
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args

from pybnp.engines.calibration import vague_base
from pybnp.engines.posterior import Posterior, sample
from pybnp.engines.settings import Settings
from pybnp.errors import ConvergenceWarning, DataError
from pybnp.likelihoods.base import Likelihood
from pybnp.model.heterogeneity import DP, HDP, Heterogeneity, Pooled
from pybnp.model.model import Model
from pybnp.model.prior import Prior
from pybnp.numerics import on_grid
from pybnp.results.fit import Fit

F = TypeVar("F", bound=Fit)


def default_heterogeneity(given: Heterogeneity | None, unit: str | None) -> Heterogeneity:
    """A Dirichlet process, unless there are no units to differ."""
    if given is not None:
        return given
    return Pooled() if unit is None else DP()


def market_column(heterogeneity: Heterogeneity) -> str | None:
    """The column that the table must supply for this heterogeneity."""
    if not isinstance(heterogeneity, Heterogeneity):
        names = ", ".join(f"{kind.__name__}()" for kind in get_args(Heterogeneity))
        raise TypeError(f"heterogeneity must be one of {names}, not {heterogeneity!r}.")
    return heterogeneity.market if isinstance(heterogeneity, HDP) else None


@dataclass(frozen=True)
class Study(Generic[F]):
    """Everything about a fit but its draws."""

    kind: type[F]
    table: Any
    terms: tuple[str, ...]
    likelihood: Likelihood
    heterogeneity: Heterogeneity
    prior: Prior | None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior | None):
            raise TypeError(f"prior must be a pybnp.Prior, not {self.prior!r}.")
        if len(self.table.units.ids) < 2 and not isinstance(self.heterogeneity, Pooled):
            raise DataError(
                "The data hold one unit, and differences between units take several. Name the "
                "column of units with unit=, or pass heterogeneity=Pooled()."
            )

    def model(self) -> Model:
        """The model, with a placeholder for its base measure."""
        units = self.table.units
        mixture = self.heterogeneity.mixture(len(units.markets))
        covariates = on_grid(units.covariates.T.copy())
        return Model(
            self.likelihood, mixture, vague_base(len(self.terms)), units.market, covariates
        )

    def fit(self, settings: Settings) -> F:
        """Sample, and warn unless the chains pass."""
        return self.result(sample(self.model(), self.prior or Prior(), self.terms, settings))

    def result(self, posterior: Posterior) -> F:
        """The fit that these draws make."""
        table, notes = self.table, (*self.table.notes, *self.notes)
        fit = self.kind(table.layout, self.terms, table.units, self.heterogeneity, posterior, notes)
        if not fit.diagnostics.converged:
            warnings.warn(
                f"The chains have not converged: {'; '.join(fit.diagnostics.failures)}. "
                "Do not rely on this fit. Try more draws, engine='gibbs' or a simpler "
                "heterogeneity; fit.diagnostics.table shows which quantities lag.",
                ConvergenceWarning,
                stacklevel=_user_level(),
            )
        return fit


def fit_function(prepare: Callable[..., Study[F]]) -> Callable[..., F]:
    """Turn a function that prepares a study into one that also takes `Settings` and fits it.

    The plain function stays at hand as `.study`, for exporting and for refitting.
    """
    own, shared = inspect.signature(prepare), inspect.signature(Settings).parameters

    @functools.wraps(prepare)
    def fit(*arguments: Any, **options: Any) -> F:
        settings = Settings(**{name: options.pop(name) for name in shared if name in options})
        return prepare(*arguments, **options).fit(settings)

    parameters = [*own.parameters.values(), *shared.values()]
    returns = get_args(own.return_annotation)[0]
    vars(fit).update(
        study=prepare, __signature__=inspect.Signature(parameters, return_annotation=returns)
    )
    fit.__doc__ = f"{inspect.getdoc(prepare)}\n\n{inspect.getdoc(Settings)}"
    return fit


def _user_level() -> int:
    """The `stacklevel` at which the caller's warning points at the user's own line."""
    modules = (frame.frame.f_globals.get("__name__", "") for frame in inspect.stack(0))
    return next(level for level, name in enumerate(modules) if not name.startswith("pybnp."))
