"""The map from Stan's raw parameters to the units' coefficients, fitted to a pilot's draws.

Where a unit's data say little about a direction, its coefficients must follow the population's.
Otherwise Stan could change a spread or a mean only by moving every unit, a little in each draw.
stan/reparameterization/units.stan states the map.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.inference.stan.coordinates import Coordinates, means_follow
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters

# A draw is left out if its units' mean square in some direction is this many times the median.
_OUTLYING = 10.0


@dataclass(frozen=True)
class Followed:
    """What units follow in one draw, whitened. The first axis has each candidate, or each unit."""

    means: Floats  # (c, p)
    precisions: Floats  # (c, p) 1 / d²
    upper: Floats  # (c, p, p) N
    shifts: Floats  # (n, p) that each unit's covariates add to the mean
    gap: Floats  # (p,) from the mean to the base mean, where the components' means follow that

    @classmethod
    def each(
        cls, model: Model, axes: Coordinates, draws: Parameters, by_component: bool
    ) -> Iterator["Followed"]:
        """For each draw of Stan's parameters, on the leading axis."""
        weights = np.exp(model.population.weights.from_stan(draws)["log_top_weights"])[:, None]
        means, roots = axes.averages(
            model, draws, np.eye(weights.shape[2]) if by_component else weights
        )
        follows = means_follow(model) and not by_component
        gaps = draws["base_mean_raw"] - means[:, 0] if follows else 0 * means[:, 0]
        diagonals = roots.diagonal(axis1=2, axis2=3)
        uppers = np.triu(np.linalg.inv(roots).swapaxes(2, 3) * diagonals[:, :, None], 1)
        for draw, effects in enumerate(draws["white_effects"]):
            shifts = model.covariates.T @ effects
            yield cls(means[draw], diagonals[draw] ** 2, uppers[draw], shifts, gaps[draw])

    def at(self, labels: Ints) -> "Followed":
        """For units that have these labels, or one label for all."""
        if len(self.means) == 1:
            return self
        own = self.means[labels], self.precisions[labels], self.upper[labels]
        return Followed(*own, self.shifts, self.gap)

    @property
    def unit_means(self) -> Floats:
        return self.means + self.shifts


@dataclass(frozen=True)
class UnitMap:
    """Each unit's posterior as a normal, at a typical population. Only `centre` is not whitened."""

    centre: Floats  # (n, p) of the unit's components, or (0, p) if units are not sampled
    offset: Floats  # (n, p) of the posterior's mean from there
    shrinkage: Floats  # (n, p) from 0 where the data fix a coefficient to 1 where the prior does
    root: Floats  # (n, p, p) the lower factor of the posterior's covariance
    by_component: bool = False
    """Whether a unit has coefficients in each component, all from the same raw values."""

    @classmethod
    def empty(cls, p: int) -> "UnitMap":
        return cls(np.zeros((0, p)), np.zeros((0, p)), np.zeros((0, p)), np.zeros((0, p, p)))

    @classmethod
    def from_pilot(
        cls,
        centre: Floats,
        curvature: Floats,
        torn: Floats,
        whitener: Floats,
        coefficients: Floats,
        followed: Sequence[Followed],
    ) -> "UnitMap":
        """From the posteriors' whitened (n, p, p) curvature, and (draw, p, n) coefficients.

        `torn` is the (n, p) whitened variance of the mean that a unit has but does not follow.
        """
        local, p = np.linalg.inv(curvature), len(whitener)
        variance = local.diagonal(axis1=1, axis2=2)
        # For a normal posterior, this leaves the raw values least dependent on the spread.
        shrinkage = 2 * variance / (1 + curvature.diagonal(axis1=1, axis2=2) * variance)
        # The gaps between a unit's components do not stretch.
        shrinkage = shrinkage.clip(0, 1) * variance / (variance + shrinkage**2 * torn)
        units = cls(centre, 0 * centre, shrinkage, local)
        # The base mean wanders slowly, so a root that took in its gap would be too wide.
        pairs = [
            (x, replace(at, gap=0 * at.gap)) for x, at in zip(coefficients, followed, strict=True)
        ]
        deviations = np.stack([units._deviations(x, at, whitener) for x, at in pairs], axis=2)
        factors = np.stack([units._factors(at) for _, at in pairs], axis=2)
        # The map suits a spread of all but zero so badly that one such draw can outweigh the rest.
        sizes = (deviations**2 / np.median(deviations**2, axis=2, keepdims=True)).mean(axis=0)
        usual = (sizes < _OUTLYING * np.median(sizes, axis=1, keepdims=True)).all(axis=0)
        pairs = list(compress(pairs, usual))
        units = replace(units, offset=(deviations @ usual) / (factors @ usual))
        deviations = np.stack([units._deviations(x, at, whitener) for x, at in pairs], axis=2)
        # A few draws' worth of the local curvature keeps the estimate positive definite.
        scatter = deviations @ deviations.swapaxes(1, 2) + 2 * p * local
        return replace(units, root=np.linalg.cholesky(scatter / (len(pairs) + 2 * p)))

    def coefficients(self, raw: Floats, at: Followed, unwhitener: Floats) -> Floats:
        """The (p, n) coefficients at (n, p) raw values."""
        factors = self._factors(at)
        own = factors * (self._middle(at, factors) + (self.root @ raw[..., None])[..., 0])
        white = at.unit_means + own + self.shrinkage * (_times(own, at.upper.swapaxes(1, 2)))
        return np.ascontiguousarray((self.centre + white @ unwhitener).T)

    def log_jacobians(self, at: Followed) -> Floats:
        """Each unit's, less a constant of its own."""
        return np.log(self._factors(at)).sum(axis=1)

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
        own = (state.coefficients.T - self.centre) @ whitener - at.unit_means
        middle = factors**2 * (self.offset - (1 - s) * at.unit_means)
        moved = (slope * s)[:, :, None] * own[:, None]
        moved += (middle / factors**2)[:, :, None] * (slope * s * factors**2)[:, None]
        moved = np.triu(moved, 1)
        moved[:, range(p), range(p)] = s * factors**2 * at.precisions * (slope * (own + middle) + 1)
        by_factor = moved - np.triu(inward[:, :, None] * (gaps @ whitener)[:, None]) - np.eye(p)
        by_factor *= np.sqrt(at.precisions[:, None] / at.precisions[:, :, None])
        # Term c's stretch adds J + J' to the whitened covariance, for J = outer(L[c], L^-1[:, c]).
        moved += np.triu(moved, 1).swapaxes(1, 2)
        by_stretch = ((moved @ unwhitener) * whitener.T).sum(axis=1) - pull * gaps - 1
        return slope * (1 - factors**2 * (1 - s)) - inward, by_factor, by_stretch

    def _factors(self, at: Followed) -> Floats:
        return 1 / np.sqrt(1 + self.shrinkage * (at.precisions - 1))

    def _middle(self, at: Followed, factors: Floats) -> Floats:
        middle = self.offset - (1 - self.shrinkage) * at.unit_means
        return factors * middle + self.shrinkage * (factors * (_times(middle, at.upper)) + at.gap)

    def _deviations(self, coefficients: Floats, at: Followed, whitener: Floats) -> Floats:
        """The roots times the raw values."""
        own, factors = (coefficients.T - self.centre) @ whitener - at.unit_means, self._factors(at)
        for a in reversed(np.flatnonzero(at.upper.any(axis=(0, 2)))):
            own[:, a] -= self.shrinkage[:, a] * _times(own, at.upper[:, a, :, None])[:, 0]
        return own / factors - self._middle(at, factors)


def _times(rows: Floats, matrices: Floats) -> Floats:
    """Each row times its own matrix, or times the only one."""
    return rows @ matrices[0] if len(matrices) == 1 else (rows[:, None] @ matrices)[:, 0]
