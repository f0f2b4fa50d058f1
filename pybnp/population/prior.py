"""The prior: its defaults, and what a user may state."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pybnp.core.arrays import Floats
from pybnp.population.base_measure import BaseMeasure, wishart_weight
from pybnp.population.components import Components
from pybnp.population.scale import Scale

# The constants of the default base measure, on standardised data. docs/models.md gives the reasons.

# The SD of the base mean, and so of a pooled coefficient.
POOLED_SD = 10.0
# An attribute's SD within a component is lognormal about this. The log has a part of its own and a
# part that all attributes share, with these SDs.
TYPICAL_SD = 0.5
STRETCH_SDS = (2.0, 1.5)
# Tied points would pull a density's scale to zero, so its prior falls away below this share of it.
STRETCH_FLOOR = 0.05
# The fewest pseudo-units a term that hold a component's covariance to the typical one. Components
# that are freer grow without limit around units that choose without error.
LEAST_STRENGTH = 5.0
# For the same reason, kappa can hardly fall below a component's typical variance, which keeps the
# SD of the components' means near 1 or less. A kappa this high is always allowed.
KAPPA_FLOOR = 1.5
# The mean of kappa's gamma prior.
TYPICAL_KAPPA = 2.0
# The kappa of a lone component and of latent classes, which the data could not tell from the rest.
LOOSE_KAPPA = 0.02
# The scale of a unit covariate's Cauchy effect, and its normal SD where the user states the rest.
EFFECT_SCALE = 0.2
EFFECT_SD = 2.5


def vague_base(n_terms: int) -> BaseMeasure:
    """The prior of a pooled model's standardised coefficients."""
    nu = n_terms + 2.0
    return BaseMeasure(np.zeros(n_terms), POOLED_SD**-2, nu, nu * np.eye(n_terms))


def default_base(kind: type[Components], several: bool, p: int, observed: bool) -> BaseMeasure:
    """The default prior of one component or `several`. Only standardising brings in the data."""
    spread = kind.has_spread
    if not several and not spread:
        return vague_base(p)
    size = kind.block_size(p)
    # A large matrix has more entries for each term, and chance variation in those is paid for by
    # shrinking them all. So it is held more firmly.
    strength = max(LEAST_STRENGTH, size / 2)
    nu = strength * p + 1 if spread and not observed else p + 2.0
    # Latent classes differ only in their means, so it is those that have the typical SD.
    weight = wishart_weight(nu - p + size, size) if spread else nu * LOOSE_KAPPA
    return BaseMeasure(
        mean=np.zeros(p),
        kappa=TYPICAL_KAPPA if several and spread else LOOSE_KAPPA,
        nu=nu,
        scale=weight * TYPICAL_SD**2 * np.eye(p),
        effect_sd=EFFECT_SCALE,
        stretch_sd=STRETCH_SDS[0],
        common_stretch_sd=STRETCH_SDS[1],
        stretch_floor=STRETCH_FLOOR * observed,
        mean_sd=POOLED_SD,
        learns_kappa=several and spread,
        kappa_floor=KAPPA_FLOOR * (several and spread and not observed),
        shape_strength=strength * (size > 1 and not observed),
        cauchy_effects=True,
        block=size,
    )


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The base measure in the user's units. What is stated is fixed, and the rest is learned.

    Segments have Sigma ~ InvWishart(`nu`, `scale`) and mu ~ Normal(`mean`, Sigma / `kappa`).
    Without a covariance (`Pooled`, latent classes), mu ~ Normal(`mean`, `scale` / (`nu` `kappa`)).
    `mean` is a number, a value per term or a mapping from terms. `scale` is any of those, for a
    diagonal matrix, or the matrix itself. A stated `scale` fixes `nu` as well.
    """

    mean: ArrayLike | Mapping[str, float] | None = None
    kappa: float | None = None
    nu: float | None = None
    scale: ArrayLike | Mapping[str, float] | None = None

    @property
    def complete(self) -> bool:
        """Whether nothing is left to a default."""
        return all(value is not None for value in vars(self).values())

    def base_measure(
        self,
        kind: type[Components],
        several: bool,
        units: Scale,
        terms: tuple[str, ...],
        observed: bool,
    ) -> BaseMeasure:
        """The default with every stated part put in its place."""
        p, standardise = len(terms), units.inverse()
        base = replace(default_base(kind, several, p, observed), attributes=units.attribute)
        if self.kappa is not None:
            if not 0 < self.kappa < np.inf:
                raise ValueError(f"The prior's kappa must be positive, not {self.kappa!r}.")
            base = replace(base, kappa=float(self.kappa), learns_kappa=False, kappa_floor=0.0)
        if self.nu is not None:
            if not p - 1 < self.nu < np.inf:
                raise ValueError(f"With {p} terms the prior's nu must exceed {p - 1}.")
            # The default's centre stays where it is.
            weights = wishart_weight(np.array([self.nu, base.nu]) - p + base.block, base.block)
            scale = weights[0] / weights[1] * base.scale
            base = replace(base, nu=float(self.nu), scale=scale)
        if self.mean is not None:
            mean = _by_term(self.mean, terms, "mean", [(p,)])
            base = replace(base, mean=standardise.to_user(mean), mean_sd=0.0)
        if self.scale is not None:
            scale = _by_term(self.scale, terms, "scale", [(p,), (p, p)])
            scale = np.diag(scale) if scale.ndim == 1 else scale
            if not np.allclose(scale, scale.T) or np.linalg.eigvalsh(scale).min() <= 0:
                raise ValueError("The prior's scale must be symmetric and positive definite.")
            base = replace(
                base,
                nu=float(self.nu or _nu_for_a_stated_scale(kind, several, p, observed)),
                scale=standardise.covariance_to_user(scale),
                stretch_sd=0.0,
                kappa_floor=0.0,
                shape_strength=0.0,
            )
        return replace(base, effect_sd=EFFECT_SD, cauchy_effects=False) if self.complete else base


def _nu_for_a_stated_scale(kind: type[Components], several: bool, p: int, observed: bool) -> int:
    """A scale says how large Sigma is only beside a nu, so that cannot be left to the data."""
    if not kind.has_spread or (several and observed):
        return p + 2
    return 4 * p + 1 if several else 2 * p + 2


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
