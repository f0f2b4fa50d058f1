"""The units' likelihoods in one draw, by importance sampling between two bounds.

A quadratic stands in for each unit's log-likelihood, and integrates exactly. Points from the
posterior that it implies then correct it. The log of their mean weight is too low on average. If
one of them is the sampler's own draw of the unit, it is too high (Grosse, Ghahramani and Adams
2015), and to first order by as much.

Each draw takes new points. Where units are few or terms are many, the population moves so far from
draw to draw that no one set of points would serve them all.
"""

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import cholesky, expand, normalize, solve, times_transposed
from pybnp.fit.integration.unit_noise import NoiseQuadrature
from pybnp.fit.observed import Mixed
from pybnp.inference.gibbs.chain import curvature
from pybnp.model.model import Draws, State
from pybnp.model.parameters import UNIT_SCORES, with_scores

_CURVATURE_DRAWS = 16


def quadratic_integral(level: Floats, slope: Floats, information: Floats, root: Floats) -> Floats:
    """Each unit's log integral over a normal, from its quadratic's terms at the normal's mean."""
    factor = cholesky(information, root @ root.T)
    determinants = np.log(np.diag(root)).sum() - np.log(factor.diagonal()).sum(axis=1)
    return level + determinants + 0.5 * (solve(factor, slope, False) ** 2).sum(axis=0)


class Sandwich:
    """The quadratics have the mean curvature and slope over some of the units' `own` draws.

    `known` is as for `integrate`. The bounds of a unit that is not known are both the lower one.
    """

    def __init__(
        self,
        observed: Mixed,
        own: Draws,
        noise: NoiseQuadrature | None,
        known: Ints,
        n_points: int,
        rng: np.random.Generator,
    ) -> None:
        self._likelihood, self._covariates = observed.likelihood, observed.covariates
        self._noise, self._known, self._n_points, self._rng = noise, known, n_points, rng
        self._share = observed.fit.posterior.scale.offset_share
        shares = np.atleast_2d(self._share(own.parameters)).mean(axis=0)
        self._centre = own.arrays["coefficients"].mean(axis=0, dtype=np.float64) + shares[:, None]
        some = [own[at] for at in range(0, len(own), -(-len(own) // _CURVATURE_DRAWS))]
        total = sum(curvature(self._likelihood, x.coefficients, x.parameters) for x in some)
        self._information = expand(np.asarray(total) / len(some))
        self._excess = sum(
            self._likelihood.evaluate(x.coefficients, x.parameters)[1] - self._tangent(x)[1]
            for x in own
        ) / len(own)

    def _tangent(self, state: State) -> tuple[Floats, Floats]:
        """The (p, n) centre, which moves against a draw's offsets, and the gradient there."""
        centre = self._centre - self._share(state.parameters)[:, None]
        scores = self._noise.normal(state.parameters)[0] if self._noise else None
        return centre, self._likelihood.evaluate(centre, with_scores(state.parameters, scores))[1]

    def bounds(self, state: State, log_weights: Floats) -> tuple[Floats, ...]:
        """The quadratics' (k, n) log integrals, the lower and upper (n,) terms to add to them, and
        an error like the upper one's, from the two halves of the points."""
        centre, slope = self._tangent(state)
        slope = slope + self._excess

        def quadratic(coefficients: Floats) -> tuple[Floats, Floats]:
            offsets = coefficients - centre
            gradient = slope - times_transposed(self._information, offsets)
            return ((slope + gradient) * offsets).sum(axis=0) / 2, gradient

        def log_weight(point: Floats, scores: Floats | None = None) -> Floats:
            ratios = -quadratic(point)[0]
            if self._noise:
                mean, sd = self._noise.normal(state.parameters)
                scores = self._rng.normal(mean, sd) if scores is None else scores
                ratios += (((scores - mean) / sd) ** 2 - scores**2) / 2 + np.log(sd)
            fits = self._likelihood.evaluate(point, with_scores(state.parameters, scores))[0]
            return np.fmax(ratios + fits, -1e300)

        means = state.means[:, :, None] + state.shifts(self._covariates) + np.zeros(centre.shape)
        levels, slopes = zip(*map(quadratic, means), strict=True)
        parts = zip(levels, slopes, state.roots, strict=True)
        rough = np.array([quadratic_integral(x, g, self._information, r) for x, g, r in parts])
        points = self._propose(means, slopes, state.roots, normalize(rough + log_weights)[0])
        fresh = np.array([log_weight(point) for point in points])
        lower, known = normalize(fresh)[1], self._known
        if known.max() >= 0:
            scores = state.parameters[UNIT_SCORES][known] if self._noise else None
            own = log_weight(state.coefficients.take(known, axis=1), scores)
            fresh[0] = np.where(known < 0, fresh[0], own)
        first, second = (normalize(half)[1] for half in np.array_split(fresh, 2))
        upper, count = np.logaddexp(first, second), np.log(len(fresh))
        return rough, lower - count, upper - count, (first - second).clip(-99, 99) / 2

    def _propose(
        self, means: Floats, slopes: tuple[Floats, ...], roots: Floats, chances: Floats
    ) -> Floats:
        """(points, p, n) draws from the quadratics' posterior, given its (k, n) chances."""
        count, rng, (_, p, n) = self._n_points, self._rng, means.shape
        labels = (chances.cumsum(axis=0)[:-1, None] < rng.random((count, n))).sum(axis=0)
        points = np.empty((count, p, n))
        for k in np.unique(labels):
            units = np.flatnonzero((labels == k).any(axis=0))
            factor = cholesky(self._information.take(units, axis=2), roots[k] @ roots[k].T)
            white = solve(factor, slopes[k].take(units, axis=1), False)
            for point, taken in zip(points, labels[:, units] == k, strict=True):
                steps = solve(factor, white + rng.standard_normal(white.shape), True)
                point[:, units[taken]] = means[k][:, units[taken]] + steps[:, taken]
        return points
