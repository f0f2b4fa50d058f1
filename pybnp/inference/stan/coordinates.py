"""Between the base measure and the components in a `State`, and their parameters in Stan.

stan/reparameterization/components.stan is the same map.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters

SHAPES = (
    *("scale_log_diagonal", "scale_below"),
    *("attribute_log_diagonal", "attribute_below", "log_strength"),
)
LEARNED = ("log_stretch", "base_mean_raw", "log_kappa", *SHAPES)


def coefficient_role(model: Model) -> Literal["sampled", "observed", "summed out"]:
    """What the Stan program does with each unit's coefficients."""
    if model.likelihood.observed is not None and not model.stan_integrates:
        return "observed"
    if not model.components.has_spread or model.stan_integrates:
        return "summed out"
    return "sampled"


def means_follow(model: Model) -> bool:
    """Whether the components' means are measured from the base mean, and so move with it."""
    several = model.population.n_components > 1
    return several and model.base.mean_sd > 0 and coefficient_role(model) == "sampled"


@dataclass(frozen=True)
class Coordinates:
    """What the population's parameters are measured from, and in. Any choice is exact."""

    whitener: Floats  # (p, p) a factor of a typical component's precision
    origin: Floats  # (p,) of the means
    log_stretch: Floats  # (p,) the origin of the log stretch
    mean_power: Floats  # (p,) of the stretch, in which means that follow are measured

    def to_stan(self, model: Model, state: State) -> Parameters:
        """The parameters at a state, in the order of their declaration."""
        base, logs = model.base, state.log_stretch - self.log_stretch
        learned: Parameters = dict.fromkeys(LEARNED, np.zeros(0))
        gaps, to_white = state.means - self.origin, np.linalg.inv(self.whitener) * np.exp(logs)
        if base.stretches:
            learned["log_stretch"] = base.per_attribute(logs)
        if means_follow(model):
            learned["base_mean_raw"] = (state.base_mean - self.origin) @ self.whitener
            gaps = (state.means - state.base_mean) * np.exp(-self.mean_power * logs)
        elif base.mean_sd and len(state.means) == 1:
            learned["base_mean_raw"] = (state.base_mean - state.means[0]) * np.exp(-logs)
        elif base.mean_sd:
            learned["base_mean_raw"] = state.base_mean - self.origin
        if base.learns_kappa:
            learned["log_kappa"] = np.log([state.base_kappa / base.kappa])
        if base.shape_strength:
            outer, inner = self.shape_factors(model, state)
            values = [*_free(outer, below(model, False)), *_free(inner, below(model, True))]
            learned.update(zip(SHAPES, [*values, np.log(state.strengths)], strict=True))
            to_white = outer @ to_white
        roots = to_white @ state.roots[: len(state.roots) * model.components.has_spread]
        log_diagonal, lower = _free(_triangular(roots), model.components.below)
        own = {"white_mean": gaps @ self.whitener, "root_log_diagonal": log_diagonal}
        return own | {"root_below": lower} | learned

    def from_stan(self, model: Model, draws: Parameters) -> dict[str, Floats]:
        """The fields of a `State` for each draw, on the leading axis."""
        base, count, unwhitener = model.base, draws["white_mean"].shape[1], self.unwhitener
        logs, means = _logs(model, draws), self.origin + self._gaps(model, draws)
        fields: dict[str, Floats] = {"means": means, "log_stretch": self.log_stretch + logs}
        if means_follow(model):
            fields["base_mean"] = self.origin + draws["base_mean_raw"] @ unwhitener
        elif base.mean_sd and count == 1:
            fields["base_mean"] = means[:, 0] + np.exp(logs) * draws["base_mean_raw"]
        elif base.mean_sd:
            fields["base_mean"] = self.origin + draws["base_mean_raw"]
        if base.learns_kappa:
            fields["base_kappa"] = base.kappa * np.exp(draws["log_kappa"][:, 0])
        if base.shape_strength:
            outer = _factor(draws["scale_log_diagonal"], draws["scale_below"], below(model, False))
            inner = _factor(
                draws["attribute_log_diagonal"], draws["attribute_below"], below(model, True)
            )
            outer, inner = outer @ unwhitener / np.exp(self.log_stretch), np.linalg.inv(inner)
            fields["base_scale"] = base.scale_weight * outer.swapaxes(1, 2) @ outer
            fields["attribute_scale"] = _sizes(model) * (inner.swapaxes(1, 2) @ inner)
            fields["strengths"] = np.exp(draws["log_strength"])
        if model.components.has_spread:
            own = _factor(draws["root_log_diagonal"], draws["root_below"], model.components.below)
            return fields | {"roots": _triangular(self._to_roots(model, draws)[:, None] @ own)}
        root = np.exp(-fields["log_stretch"])[..., None] * np.linalg.cholesky(base.precision)
        return fields | {"roots": np.repeat(root[:, None], count, axis=1)}

    def averages(self, model: Model, draws: Parameters, weights: Floats) -> tuple[Floats, Floats]:
        """The whitened mean and precision's lower factor under each of (draw, c, k) weights."""
        mean, log_diagonal, lower = (
            weights @ values
            for values in (
                self._gaps(model, draws),
                draws["root_log_diagonal"],
                draws["root_below"],
            )
        )
        own = _factor(log_diagonal, lower, model.components.below)
        root = self._to_roots(model, draws)[:, None] @ own
        return mean @ self.whitener, _triangular(self.unwhitener @ root)

    def shape_factors(self, model: Model, state: State) -> tuple[Floats, Floats]:
        """The lower factors K, where the whitened scale is K' K, and F of functions/scales.stan."""
        whitener = np.exp(self.log_stretch)[:, None] * self.whitener
        white = whitener.T @ state.base_scale @ whitener / model.base.scale_weight
        inner = np.linalg.cholesky(np.linalg.inv(state.attribute_scale / _sizes(model)))
        return np.linalg.inv(np.linalg.cholesky(np.linalg.inv(white))), inner

    @property
    def unwhitener(self) -> Floats:
        return np.linalg.inv(self.whitener)

    def _gaps(self, model: Model, draws: Parameters) -> Floats:
        """The components' (draw, k, p) means, less the origin."""
        gaps = draws["white_mean"] @ self.unwhitener
        if not means_follow(model):
            return gaps
        stretch = np.exp(self.mean_power * _logs(model, draws))
        return (draws["base_mean_raw"] @ self.unwhitener)[:, None] + stretch[:, None] * gaps

    def _to_roots(self, model: Model, draws: Parameters) -> Floats:
        """What takes a component's own factor to one of its precision, (draw, p, p)."""
        maps = np.exp(-_logs(model, draws))[..., None] * self.whitener
        if not model.base.shape_strength:
            return maps
        outer = _factor(draws["scale_log_diagonal"], draws["scale_below"], below(model, False))
        return maps @ np.linalg.inv(outer)


def below(model: Model, within_attributes: bool) -> tuple[Ints, Ints]:
    """Rows and columns of a scale's free entries below its diagonal, column by column."""
    columns, rows = np.nonzero(np.triu(model.base.same_attribute | (not within_attributes), 1))
    return rows, columns


def _logs(model: Model, draws: Parameters) -> Floats:
    """Each term's log stretch from its origin, (draw, p)."""
    if model.base.stretches:
        return draws["log_stretch"][:, model.base.attribute]
    return np.zeros((len(draws["white_mean"]), model.n_terms))


def _factor(log_diagonal: Floats, lower: Floats, entries: tuple[Ints, Ints]) -> Floats:
    factor = np.exp(log_diagonal)[..., None] * np.eye(log_diagonal.shape[-1])
    factor[..., *entries] = lower
    return factor


def _free(factor: Floats, entries: tuple[Ints, Ints]) -> tuple[Floats, Floats]:
    """The inverse of `_factor`."""
    return np.log(factor.diagonal(axis1=-2, axis2=-1)), factor[..., *entries]


def _triangular(factors: Floats) -> Floats:
    return np.linalg.cholesky(factors @ factors.swapaxes(-1, -2))


def _sizes(model: Model) -> Floats:
    sds = np.sqrt(model.base.scale.diagonal())
    return np.outer(sds, sds)
