"""The distribution that components are drawn from, and the priors of its learned parts."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from pybnp.core.arrays import Bools, Floats, Ints

GAMMA_SHAPE = 2.0
"""Of the gamma priors of kappa and of the two learned strengths."""
_EMPTY = partial(np.zeros, 0)


@dataclass(kw_only=True)
class ComponentState:
    """k components of p terms, and the base measure's learned parts, which are empty if fixed."""

    means: Floats  # (k, p)
    roots: Floats  # (k, p, p) lower Cholesky factors of the components' precisions
    log_stretch: Floats  # (p,) of the base measure's scale
    base_mean: Floats = field(default_factory=_EMPTY)  # (p,)
    base_kappa: Any = field(default_factory=_EMPTY)  # ()
    base_scale: Floats = field(default_factory=_EMPTY)  # (p, p) before the stretch
    attribute_scale: Floats = field(default_factory=_EMPTY)  # (p, p) block diagonal: its centre
    strengths: Floats = field(default_factory=_EMPTY)  # (2,) that hold those two to their centres

    @property
    def precisions(self) -> Floats:
        """The components', (k, p, p)."""
        return self.roots @ self.roots.mT


@dataclass(frozen=True)
class BaseMeasure:
    """Sigma ~ InvWishart(nu, scale) and mu | Sigma ~ Normal(mean, Sigma / kappa), standardised.

    A diagonal Sigma has independent variances with the same margins. Where segments have no
    covariance, Sigma is `scale / nu` in the prior of mu and plays no other part.

    The later fields put priors on the mean, kappa and the scale, which are then only centres. At
    zero, each leaves its part fixed. `at` gives the measure at one draw.
    """

    mean: Floats
    kappa: float
    nu: float
    scale: Floats
    effect_sd: Floats | float = 2.5
    """The prior scale of a unit covariate's effect, on each term or on all."""
    stretch_sd: float = 0.0
    """Each attribute's SD is stretched by a factor, and this is the SD of its log's own part."""
    common_stretch_sd: float = 0.0
    """The SD of the part that all those logs share."""
    stretch_floor: float = 0.0
    """A stretch d has its prior density multiplied by exp(-(floor / d)² / 2)."""
    mean_sd: float = 0.0
    learns_kappa: bool = False
    kappa_floor: float = 0.0
    """With v the lesser of this and a typical variance, the prior is times exp(-(v / kappa)^4)."""
    shape_strength: float = 0.0
    """The prior mean of how firmly the scale is held to independent attributes of equal levels."""
    cauchy_effects: bool = False
    block: int = 1
    """How many terms one Wishart draw covers: all if Sigma is full, and else one."""
    attributes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The attribute that each term is a contrast of. Empty, each has its own."""

    @property
    def precision(self) -> Floats:
        """The prior mean of a segment's precision, (p, p)."""
        return self.nu * np.linalg.inv(self.scale)

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a segment's precision, or of each entry of a diagonal one."""
        return self.nu - len(self.mean) + self.block

    @property
    def stretches(self) -> bool:
        """Whether the scale is learned."""
        return self.stretch_sd > 0

    @cached_property
    def attribute(self) -> Ints:
        """The attribute that each term belongs to, (p,), counted from 0."""
        return self.attributes if len(self.attributes) else np.arange(len(self.mean))

    @cached_property
    def by_attribute(self) -> Floats:
        """The (g, p) matrix that sums terms by attribute."""
        return 1.0 * (np.arange(self.attribute.max() + 1)[:, None] == self.attribute)

    @cached_property
    def same_attribute(self) -> Bools:
        """Which pairs of terms belong to one attribute, (p, p)."""
        return self.attribute[:, None] == self.attribute

    @cached_property
    def shape_entries(self) -> tuple[Ints, ...]:
        """The rows and columns of the learned entries of `attribute_scale`, upper half."""
        return np.nonzero(np.triu(self.same_attribute) & bool(self.shape_strength))

    def per_attribute(self, values: Floats) -> Floats:
        """Of (p,) values that are equal within attributes, one for each."""
        return values[self.by_attribute.argmax(axis=1)]

    @cached_property
    def stretch_precision(self) -> Floats:
        """The prior precision of the attributes' log stretches, (g, g)."""
        own = self.stretch_sd**2 * np.eye(len(self.by_attribute))
        return np.linalg.inv(own + self.common_stretch_sd**2)

    @cached_property
    def scale_weight(self) -> float:
        """The scale over a typical component's covariance."""
        return wishart_weight(self.freedom, self.block)

    def at(self, state: ComponentState) -> "BaseMeasure":
        """The measure with each learned part fixed at its value in this state."""
        scale = state.base_scale if self.shape_strength else self.scale
        if self.stretches:
            scale = scale * np.exp(state.log_stretch[:, None] + state.log_stretch)
        kappa = float(state.base_kappa if self.learns_kappa else self.kappa)
        return BaseMeasure(state.base_mean if self.mean_sd else self.mean, kappa, self.nu, scale)

    def kappa_penalty(self, state: ComponentState) -> float:
        """What the floor under kappa takes from the log prior."""
        if not self.kappa_floor:
            return 0.0
        scale = state.base_scale if self.shape_strength else self.scale
        total = (scale.diagonal() * np.exp(2 * state.log_stretch)).sum()
        variance = total / (len(self.mean) * self.scale_weight)
        return (min(variance, self.kappa_floor) / state.base_kappa) ** 4


def wishart_freedom(strength: Any, size: Any) -> Any:
    """The degrees of freedom of a matrix of this size, with `strength` pseudo-units a row."""
    return size + 1 + size * strength


def wishart_weight(freedom: Any, size: Any) -> Any:
    """The c for which InvWishart(freedom, c V) has about V's log determinant, on average."""
    return np.maximum(freedom - (size + 1) / 2, 0.5)
