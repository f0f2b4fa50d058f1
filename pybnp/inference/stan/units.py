"""The map from Stan's raw parameters to the units' coefficients, fitted to a pilot's draws.

Where a unit's data say little about a direction, its coefficients must follow the population's.
Otherwise Stan could change a spread or a mean only by moving every unit, a little in each draw.
stan/reparameterization/units.stan states the map.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.inference.stan.coordinates import Coordinates, means_follow
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters


@dataclass(frozen=True)
class Followed:
    """What the units follow in one draw, whitened."""

    means: Floats  # (n, p) the population's mean, and what each unit's covariates add
    gap: Floats  # (p,) from that mean to the base mean, where the components' means follow it
    precisions: Floats  # (p,) 1 / d²
    upper: Floats  # (p, p) N

    @classmethod
    def each(cls, model: Model, axes: Coordinates, draws: Parameters) -> Iterator["Followed"]:
        """For each draw of Stan's parameters, on the leading axis."""
        weights = np.exp(model.population.weights.from_stan(draws)["log_top_weights"])
        means, roots = axes.averages(model, draws, weights)
        gaps = draws["base_mean_raw"] - means if means_follow(model) else 0 * means
        diagonals = roots.diagonal(axis1=1, axis2=2)
        uppers = np.triu(np.linalg.inv(roots).swapaxes(1, 2) * diagonals[:, None], 1)
        for draw, effects in enumerate(draws["white_effects"]):
            own = means[draw] + model.covariates.T @ effects
            yield cls(own, gaps[draw], diagonals[draw] ** 2, uppers[draw])


@dataclass(frozen=True)
class UnitMap:
    """Each unit's posterior as a normal, at a typical population. Only `centre` is not whitened."""

    centre: Floats  # (n, p) of the unit's components, or (0, p) if units are not sampled
    offset: Floats  # (n, p) of the posterior's mean from there
    shrinkage: Floats  # (n, p) from 0 where the data fix a coefficient to 1 where the prior does
    root: Floats  # (n, p, p) the lower factor of the posterior's covariance

    @classmethod
    def empty(cls, p: int) -> "UnitMap":
        return cls(np.zeros((0, p)), np.zeros((0, p)), np.zeros((0, p)), np.zeros((0, p, p)))

    @classmethod
    def from_pilot(
        cls,
        centre: Floats,
        curvature: Floats,
        whitener: Floats,
        coefficients: Floats,
        followed: Sequence[Followed],
    ) -> "UnitMap":
        """From the posteriors' whitened (n, p, p) curvature, and (draw, p, n) coefficients."""
        local, p = np.linalg.inv(curvature), len(whitener)
        variance = local.diagonal(axis1=1, axis2=2)
        # For a normal posterior, this leaves the raw values least dependent on the spread.
        shrinkage = 2 * variance / (1 + curvature.diagonal(axis1=1, axis2=2) * variance)
        units = cls(centre, 0 * centre, shrinkage.clip(0, 1), local)
        # The base mean wanders slowly, so a root that took in its gap would be too wide.
        pairs = [
            (x, replace(at, gap=0 * at.gap)) for x, at in zip(coefficients, followed, strict=True)
        ]
        total: Any = sum(units._deviations(x, at, whitener) for x, at in pairs[::2])
        units = replace(units, offset=total / sum(units._factors(at) for _, at in pairs[::2]))
        deviations = np.stack([units._deviations(x, at, whitener) for x, at in pairs], axis=2)
        # A few draws' worth of the local curvature keeps the estimate positive definite.
        scatter = deviations @ deviations.swapaxes(1, 2) + 2 * p * local
        return replace(units, root=np.linalg.cholesky(scatter / (len(pairs) + 2 * p)))

    def coefficients(self, raw: Floats, at: Followed, unwhitener: Floats) -> Floats:
        """The (p, n) coefficients at (n, p) raw values."""
        factors = self._factors(at)
        own = factors * (self._middle(at, factors) + (self.root @ raw[..., None])[..., 0])
        white = at.means + own + self.shrinkage * (own @ at.upper.T)
        return np.ascontiguousarray((self.centre + white @ unwhitener).T)

    def raw(self, coefficients: Floats, at: Followed, whitener: Floats) -> Floats:
        """The inverse of `coefficients`."""
        deviations = self._deviations(coefficients, at, whitener)
        return np.linalg.solve(self.root, deviations[..., None])[..., 0]

    def scores(
        self, model: Model, state: State, at: Followed, whitener: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """How each unit's log density changes with the population, at fixed raw values.

        That is with the whitened mean (n, p), the upper factor of the whitened covariance
        (n, p, p), and each term's log stretch (n, p). Terms of second order in N are left out.
        """
        unwhitener, factors, s = np.linalg.inv(whitener), self._factors(at), self.shrinkage
        residuals, p = state.residuals(model), len(whitener)
        pull = model.components.own_normals(state, state.labels).at(residuals)[1].T
        gaps = residuals.T - state.means[state.labels]
        slope = model.likelihood.evaluate(state.coefficients, state.parameters)[1].T + pull
        slope, inward = slope @ unwhitener.T, pull @ unwhitener.T
        own = (state.coefficients.T - self.centre) @ whitener - at.means
        middle = factors**2 * (self.offset - (1 - s) * at.means)
        moved = (slope * s)[:, :, None] * own[:, None]
        moved += (middle / factors**2)[:, :, None] * (slope * s * factors**2)[:, None]
        moved = np.triu(moved, 1)
        moved[:, range(p), range(p)] = s * factors**2 * at.precisions * (slope * (own + middle) + 1)
        by_factor = moved - np.triu(inward[:, :, None] * (gaps @ whitener)[:, None]) - np.eye(p)
        by_factor *= np.sqrt(at.precisions / at.precisions[:, None])
        # Term c's stretch adds J + J' to the whitened covariance, for J = outer(L[c], L^-1[:, c]).
        moved += np.triu(moved, 1).swapaxes(1, 2)
        by_stretch = ((moved @ unwhitener) * whitener.T).sum(axis=1) - pull * gaps - 1
        return slope * (1 - factors**2 * (1 - s)) - inward, by_factor, by_stretch

    def _factors(self, at: Followed) -> Floats:
        return 1 / np.sqrt(1 + self.shrinkage * (at.precisions - 1))

    def _middle(self, at: Followed, factors: Floats) -> Floats:
        middle = self.offset - (1 - self.shrinkage) * at.means
        return factors * middle + self.shrinkage * (factors * (middle @ at.upper) + at.gap)

    def _deviations(self, coefficients: Floats, at: Followed, whitener: Floats) -> Floats:
        """The roots times the raw values."""
        own, factors = (coefficients.T - self.centre) @ whitener - at.means, self._factors(at)
        for a in reversed(np.flatnonzero(at.upper.any(axis=1))):
            own[:, a] -= self.shrinkage[:, a] * (own @ at.upper[a])
        return own / factors - self._middle(at, factors)
