"""A prepared table joined to a likelihood and a heterogeneity, ready to sample."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

import pybnp
from pybnp.core.errors import DataError
from pybnp.core.numerics import expand, on_grid
from pybnp.fit.base import BaseFit, Fit
from pybnp.fit.by_hand import REASON, ByHand, StanProblem
from pybnp.fit.handover import Pending, PendingMixture, Start, collected
from pybnp.inference.checkpoint import Checkpoint
from pybnp.inference.gibbs.chain import curvature
from pybnp.inference.sampling import Posterior, sample
from pybnp.inference.settings import Settings
from pybnp.inference.stan.data import stan_data
from pybnp.inference.stan.laplace import without_pilot
from pybnp.inference.stan.parameters import to_parameters
from pybnp.inference.stan.sampler import StanSampler
from pybnp.model.likelihood import Likelihood
from pybnp.model.model import Model
from pybnp.model.with_common import WithCommon
from pybnp.population.heterogeneity import Heterogeneity, Pooled
from pybnp.population.population import Population
from pybnp.population.prior import Prior
from pybnp.results.fitted import Specification
from pybnp.results.segments.grouping import chains_disagree

B = TypeVar("B", bound=BaseFit)
F = TypeVar("F", bound=Fit)

# Each unit has a matrix of terms by terms, and a few copies of it are alive in each chain.
_MAX_UNIT_ENTRIES = 300_000_000
_BYTES_PER_ENTRY = 50


def recodes(heterogeneity: Heterogeneity) -> bool:
    """Whether terms may become contrasts. A diagonal covariance is one of the user's own terms."""
    return getattr(heterogeneity, "covariance", None) != "diagonal"


@dataclass(frozen=True)
class BaseStudy(ByHand[B]):
    """Everything about a fit but its draws."""

    kind: type[B]
    table: Any
    terms: tuple[str, ...]
    function: str = field(default="", kw_only=True)
    """The name of the fit function that prepared this."""
    arguments: dict[str, Any] = field(default_factory=dict, kw_only=True)
    """What it was given, data included, so that the study can be prepared again on other rows."""

    @abstractmethod
    def data_hash(self, precision: type = np.float32) -> str:
        """A hash of the prepared numbers, which the order of the input's rows does not enter."""

    @abstractmethod
    def sample(self, settings: Settings, checkpoint: Checkpoint) -> Any:
        """The posterior."""

    @abstractmethod
    def result(self, posterior: Any, settings: Settings | None = None) -> B:
        """The fit that these draws make. `settings` are for any further model that it needs."""

    @abstractmethod
    def hand_over(
        self, settings: Settings, seed: int, folder: Path, names: Sequence[str]
    ) -> tuple[Pending, Start]:
        """Write the starts of the named chains into `folder`, for CmdStan to run alone."""

    def fit(self, settings: Settings, save: Callable[[B], object] = lambda fit: None) -> B:
        """Sample, and warn unless the chains pass. A checkpoint stays until `save` is done."""
        fingerprint = "" if settings.checkpoint is None else self._fingerprint(settings)
        with Checkpoint(settings.checkpoint, fingerprint) as checkpoint:
            fit = self.result(self.sample(settings, checkpoint), settings)
            save(fit)
        return fit

    @cached_property
    def specification(self) -> Specification:
        """What was asked for, without the tables."""
        stated = {
            name: "a table" if isinstance(value, pd.DataFrame | Path) else value
            for name, value in self.arguments.items()
            if name != "data"
        }
        return Specification(self.function, stated, self.data_hash())

    def _fingerprint(self, settings: Settings) -> str:
        """A hash of all that decides the draws."""
        deciding = (
            pybnp.__version__,
            self.function,
            self.specification.arguments_in_words(),
            self.data_hash(np.float64),
            self.terms,
            replace(settings, executor=None, checkpoint=None, progress=False),
        )
        return hashlib.sha256(repr(deciding).encode()).hexdigest()


@dataclass(frozen=True)
class Study(BaseStudy[F]):
    """That of a mixture."""

    likelihood: Likelihood
    heterogeneity: Heterogeneity
    prior: Prior | None
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior | None):
            raise TypeError(f"prior must be a pybnp.Prior, not {self.prior!r}.")
        n_units, n_terms = len(self.table.units.ids), len(self.terms)
        if (entries := n_units * n_terms**2) > _MAX_UNIT_ENTRIES:
            raise DataError(
                f"{n_units:,} units with {n_terms} terms would need about "
                f"{entries * _BYTES_PER_ENTRY / 1e9:,.0f} GB for each chain. The limit is "
                f"{_MAX_UNIT_ENTRIES // n_terms**2:,} units: fit a sample of them."
            )
        if (
            self.table.units.segment_covariate_names
            and self.heterogeneity.weights(1).n_components < 2
        ):
            raise ValueError(
                "segment_covariates say who is in which segment, but this heterogeneity has only "
                "one. Use DP() or FiniteMixture(k), or pass them as unit_covariates."
            )
        if n_units < 2 and not isinstance(self.heterogeneity, Pooled):
            raise DataError(
                "The data hold one unit, and differences between units take several. Name the "
                "column of units with unit=, or pass heterogeneity=Pooled()."
            )

    def model(self) -> Model:
        """The posterior to sample, on standardised data."""
        units, likelihood, kind = self.table.units, self.likelihood, self.heterogeneity.components
        weights = self.heterogeneity.weights(len(units.markets))
        observed, prior = likelihood.observed is not None, self.prior or Prior()
        base = prior.base_measure(
            kind, weights.n_components > 1, likelihood.scale, self.terms, observed
        )
        population = Population(weights, kind(base))
        if likelihood.scale.common is not None:
            # Centring would move what a stated prior says about the population's mean.
            vague = bool(base.mean_sd) or all(value is None for value in vars(prior).values())
            likelihood = WithCommon(likelihood, centred=vague)
        covariates = on_grid(units.covariates.T.copy()), on_grid(units.tilting)
        return Model(likelihood, population, units.market, *covariates)

    @np.errstate(over="ignore")
    def data_hash(self, precision: type = np.float32) -> str:
        """At single precision it survives a trip through a file."""
        digest = hashlib.sha256()
        for name, value in (vars(self.table) | vars(self.table.units)).items():
            if (
                isinstance(value, np.ndarray)
                and value.dtype.kind in "biuf"
                and name != "source_row"
            ):
                digest.update(value.astype(precision).tobytes())
        return digest.hexdigest()

    def sample(self, settings: Settings, checkpoint: Checkpoint) -> Posterior:
        return sample(self.model(), settings, checkpoint, chains_disagree)

    def hand_over(
        self, settings: Settings, seed: int, folder: Path, names: Sequence[str]
    ) -> tuple[Pending, Start]:
        return PendingMixture.start(self, settings, seed, folder, names)

    def _stan_problem(self) -> StanProblem[F]:
        model = self.model()
        maps, state = without_pilot(model)
        typical = to_parameters(model, maps, state)
        shapes = {name: values.shape for name, values in typical.items()}
        finish = partial(collected, self, StanSampler(model, maps), typical, reason=REASON)
        return StanProblem(model.likelihood.program, stan_data(model, maps), shapes, finish)

    def result(self, posterior: Posterior, settings: Settings | None = None) -> F:
        return self._fit_of(posterior)

    def _fit_of(self, posterior: Posterior, **further: Any) -> F:
        table, notes = self.table, (*self.table.notes, *self.notes)
        notes += confounding_notes(self.model(), self.terms, table.units.covariate_names)
        if probes := self.kind.probes_of(table, self.terms, posterior):
            further["probes"] = probes
        fit = self.kind(
            layout=table.layout,
            terms=pd.Index(self.terms),
            units=table.units,
            heterogeneity=self.heterogeneity,
            posterior=posterior,
            data_notes=notes,
            specification=self.specification,
            **further,
        )
        fit.study = self
        fit.diagnostics.warn()
        return fit


def confounding_notes(
    model: Model, terms: tuple[str, ...], covariates: tuple[str, ...]
) -> tuple[str, ...]:
    """A note if some mix of population means and effects leaves the likelihood as it is."""
    likelihood = model.likelihood
    if not covariates or likelihood.observed is not None:
        return ()
    zero = np.zeros((model.n_terms, model.n_units))
    features = np.vstack([np.ones(model.n_units), model.covariates])
    information = curvature(likelihood, zero, likelihood.first_parameters())
    total = expand(np.tensordot(information, features[:, None] * features, (2, 2)))
    total = total.transpose(2, 0, 3, 1).reshape(len(features) * model.n_terms, -1)
    lengths = np.sqrt(np.diag(total)) + 1e-150
    values, vectors = np.linalg.eigh(total / np.outer(lengths, lengths))
    # The curvature comes from differences, so an exact zero shows as about this much.
    involved = np.linalg.norm(vectors[:, values < 1e-5], axis=1) > 0.1
    names = [*terms, *(f"{name}'s effect on {term}" for name in covariates for term in terms)]
    named = [name for name, flagged in zip(names, involved, strict=True) if flagged]
    if not named:
        return ()
    return (
        f"The data cannot tell these apart, so the prior splits them: {', '.join(named)}. "
        "Is a unit covariate also a term of the formula?",
    )
