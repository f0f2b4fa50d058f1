"""A posterior, fully specified, and one point in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pybnp.arrays import Floats, Ints
from pybnp.likelihoods.base import Likelihood
from pybnp.model.heterogeneity import Mixture
from pybnp.model.normal import Normals, OwnNormals
from pybnp.model.prior import BaseMeasure


@dataclass(frozen=True)
class Model:
    """A likelihood crossed with a heterogeneity, on standardised data.

    `market` (n,) holds each unit's market, and `covariates` (q, n) its centred covariates.
    """

    likelihood: Likelihood
    mixture: Mixture
    base: BaseMeasure
    market: Ints
    covariates: Floats

    @property
    def n_terms(self) -> int:
        return len(self.base.mean)

    @property
    def n_units(self) -> int:
        return len(self.market)

    @cached_property
    def market_sizes(self) -> Ints:
        return np.bincount(self.market)

    @cached_property
    def effect_precisions(self) -> Floats:
        """The prior precisions of the (q, p) effects, flattened."""
        return np.resize(np.power(self.base.effect_sd, -2.0), len(self.covariates) * self.n_terms)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a segment's precision, or of each entry of a diagonal one."""
        return self.base.nu - (self.n_terms - 1) * (self.mixture.covariance == "diagonal")

    @property
    def stretches(self) -> bool:
        """Whether the base measure's scale is learned."""
        return self.base.stretch_sd > 0 and self.mixture.covariance != "none"

    @cached_property
    def prior_precision(self) -> Floats:
        """A typical segment precision under the prior, (p, p)."""
        if self.mixture.covariance == "diagonal":
            return np.diag(self.freedom / np.diag(self.base.scale))
        return self.base.precision


@dataclass
class State:
    """Every parameter of a model: p terms, n units, k components, j mixes, m markets.

    Samplers replace these arrays and never write into them, so a shallow copy is a snapshot.
    """

    coefficients: Floats  # (p, n)
    labels: Ints  # (n,) each unit's component
    means: Floats  # (k, p)
    roots: Floats  # (k, p, p) lower Cholesky factors of the components' precisions
    log_stretch: Floats  # (p,) of the base measure's scale
    effects: Floats  # (q, p) of the unit covariates
    log_top_weights: Floats  # (k,)
    log_mixes: Floats  # (j, k)
    market_mix: Ints  # (m,) each market's row of log_mixes
    log_type_weights: Floats  # (j,)
    concentrations: Floats  # (3,)
    shared: Floats  # the likelihood's own parameters

    def log_densities(self, model: Model) -> Floats:
        """Each component's log density at each unit's residual, (k, n)."""
        diagonal = model.mixture.covariance == "diagonal"
        return Normals(self.means, self.roots, diagonal).log_densities(self.residuals(model))

    def own_normals(self, model: Model, labels: Ints) -> OwnNormals:
        """Each unit's component under these labels."""
        return OwnNormals(self.means, self.roots, labels, model.mixture.covariance == "diagonal")

    def shifts(self, covariates: Floats) -> Floats | float:
        """What (q, n) covariates add to each unit's mean, (p, n)."""
        return self.effects.T @ covariates if len(covariates) else 0.0

    def residuals(self, model: Model) -> Floats:
        """The coefficients less the covariates' part, (p, n): what the mixture describes."""
        return self.coefficients - self.shifts(model.covariates)

    def unit_log_weights(self, model: Model) -> Floats:
        """Each unit's log prior weights, (k, n), or (k, 1) where all units share them."""
        if len(self.log_mixes) == 1:
            return self.log_mixes.T
        return np.take(self.log_mixes[self.market_mix].T, model.market, axis=1)

    def overall_weights(self, market_sizes: Ints) -> Floats:
        """The markets' weights averaged by their numbers of units, (k,)."""
        return market_sizes @ np.exp(self.log_mixes)[self.market_mix] / market_sizes.sum()


@dataclass(frozen=True)
class Draws:
    """States from the posterior, chain after chain: `State`'s arrays with a leading draw axis."""

    arrays: dict[str, Any]

    def __len__(self) -> int:
        return len(self.arrays["means"])

    def __getitem__(self, draw: int) -> State:
        state = State(**{name: values[draw] for name, values in self.arrays.items()})
        state.coefficients = state.coefficients.astype(np.float64)
        state.labels = state.labels.astype(np.int64)
        return state

    def __iter__(self) -> Iterator[State]:
        return (self[draw] for draw in range(len(self)))
