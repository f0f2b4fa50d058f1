"""The prior: what a user may state, and the standardised base measure that the engines read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pybnp.arrays import Floats
from pybnp.model.scale import Scale

# Gamma(shape, rate) priors of the concentrations: top weights, markets' mixes, types' weights.
CONCENTRATION_PRIORS = np.array([[2.0, 4.0], [1.0, 0.05], [2.0, 4.0]])
# Prior SDs, on standardised data, of a pooled coefficient and of a unit covariate's effect.
POOLED_SD = 10.0
EFFECT_SD = 2.5


@dataclass(frozen=True)
class BaseMeasure:
    """Sigma ~ InvWishart(nu, ...) and mu | Sigma ~ Normal(mean, Sigma / kappa), standardised.

    Sigma's scale is D `scale` D, where the diagonal D stretches each term by a learned factor.
    A diagonal Sigma has independent variances with the same margins. Where segments have no
    covariance, Sigma is `scale / nu` in the prior of mu and plays no other part.
    """

    mean: Floats
    kappa: float
    nu: float
    scale: Floats
    effect_sd: Floats | float = EFFECT_SD
    """The prior SD of a unit covariate's effect, on each term or on all."""
    stretch_sd: float = 0.0
    """The prior SD of log D. At zero, `scale` is fixed."""

    @classmethod
    def centred_on(
        cls, mean: Floats, within: Floats, kappa: float, strength: float
    ) -> "BaseMeasure":
        """The measure with E[Sigma] = `within`, held as firmly as `strength` units would."""
        return cls(mean, kappa, len(mean) + 1 + strength, strength * within)

    @classmethod
    def of_points(cls, mean: Floats, spread: Floats, kappa: float) -> "BaseMeasure":
        """The measure for segments without covariance, whose means have covariance `spread`."""
        nu = len(mean) + 2.0
        return cls(mean, kappa, nu, nu * kappa * spread)

    def stretched(self, log_stretch: Floats) -> Floats:
        """D `scale` D."""
        return self.scale * np.exp(log_stretch[:, None] + log_stretch)

    @property
    def precision(self) -> Floats:
        """The prior mean of a segment's precision, (p, p)."""
        return self.nu * np.linalg.inv(self.scale)


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The base measure in the user's units. Whatever is left out keeps its default.

    Segments have Sigma ~ InvWishart(`nu`, `scale`) and mu ~ Normal(`mean`, Sigma / `kappa`).
    Without a covariance (`Pooled`, latent classes), mu ~ Normal(`mean`, `scale` / (`nu` `kappa`)).
    `mean` is a number, a value per term or a mapping from terms. `scale` is any of those, for a
    diagonal matrix, or the matrix itself. Unless `scale` is stated, the fit learns a factor on each
    term of it.
    """

    mean: ArrayLike | Mapping[str, float] | None = None
    kappa: float | None = None
    nu: float | None = None
    scale: ArrayLike | Mapping[str, float] | None = None

    @property
    def complete(self) -> bool:
        """Whether nothing is left to a default."""
        return all(value is not None for value in vars(self).values())

    def applied_to(self, default: BaseMeasure, units: Scale, terms: tuple[str, ...]) -> BaseMeasure:
        """The default with every stated part put in its place."""
        p = len(terms)
        base, standardise = default, units.inverse()
        if self.kappa is not None:
            if not 0 < self.kappa < np.inf:
                raise ValueError(f"The prior's kappa must be positive, not {self.kappa!r}.")
            base = replace(base, kappa=float(self.kappa))
        if self.nu is not None:
            if not p - 1 < self.nu < np.inf:
                raise ValueError(f"With {p} terms the prior's nu must exceed {p - 1}.")
            # The default's centre stays where it is.
            strength = max(self.nu - p - 1, 1.0) / (base.nu - p - 1)
            base = replace(base, nu=float(self.nu), scale=strength * base.scale)
        if self.mean is not None:
            mean = _by_term(self.mean, terms, "mean", [(p,)])
            base = replace(base, mean=standardise.to_user(mean))
        if self.scale is not None:
            scale = _by_term(self.scale, terms, "scale", [(p,), (p, p)])
            scale = np.diag(scale) if scale.ndim == 1 else scale
            if not np.allclose(scale, scale.T) or np.linalg.eigvalsh(scale).min() <= 0:
                raise ValueError("The prior's scale must be symmetric and positive definite.")
            base = replace(base, scale=standardise.covariance_to_user(scale), stretch_sd=0.0)
        return base


def _by_term(
    stated: Any, terms: tuple[str, ...], name: str, shapes: list[tuple[int, ...]]
) -> Floats:
    if hasattr(stated, "keys"):
        if set(stated.keys()) != set(terms):
            raise ValueError(f"The prior's {name} must name exactly these terms: {list(terms)}.")
        ordered = [stated[term] for term in terms]
        stated = [row[list(terms)] if hasattr(row, "keys") else row for row in ordered]
    values = np.asarray(stated, dtype=float)
    values = np.full(len(terms), values) if values.ndim == 0 else values
    if values.shape not in shapes or not np.isfinite(values).all():
        raise ValueError(f"The prior's {name} needs a finite value for each of {list(terms)}.")
    return values
