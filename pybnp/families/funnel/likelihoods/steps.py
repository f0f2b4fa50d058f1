"""The Gibbs engine's update of one stage's shared parameters, and where they start."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point, transition
from pybnp.families.funnel.likelihoods.stage import Stage
from pybnp.families.funnel.likelihoods.terms import QUICK, WAITING
from pybnp.model.rows import log_sigma_prior

_LEAPFROG_STEPS = 2
_WALKS = 3
# The share of trajectories whose steps are shrunk at random, so that a chain can come in from far
# away, where the metric is wrong.
_CAUTIOUS_SHARE = 0.15


class StageSteps:
    """Hamiltonian Monte Carlo, whose metric is the information if every lead's fate were known.

    The metric reads the data and the firms' coefficients, but not the parameters that move.
    """

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    @cached_property
    def start(self) -> Floats:
        """Bends that make the moves' times normal, and hazards as if open leads were half dead."""
        stage = self._stage
        start = stage.prior[0].copy()
        if stage.form.knots and stage.time[stage.seen].size:
            times, quick = stage.time[stage.seen], np.sum(stage.outcome == QUICK)
            below = np.searchsorted(np.sort(times), stage.spline.knots) / len(times)
            # The two outer pieces are measured up to three quarters of their moves.
            shares = np.array([below[0] / 4, *below, (below[-1] + 3) / 4])
            low, high = np.quantile(times, shares[[0, -1]])
            widths = np.abs(np.diff([low, *stage.spline.knots, high]))
            rises = np.diff(ndtri((quick + shares * len(times) + 0.5) / (quick + len(times) + 1)))
            start[stage.bends] = np.diff(np.log((rises + 1e-3) / (widths + 1e-3)))
        if stage.form.hazard_starts:
            weight, pieces = self._losses
            share = np.where(stage.outcome == WAITING, 0.5, 0)
            share = share if stage.weight is None else share * stage.weight
            share[stage.lost], losses = weight, weight @ pieces
            days = share @ stage.ages.overlaps(stage.unmarked_at) + weight @ stage.loss_overlaps / 2
            prior_days = 0.5 * np.exp(-start[stage.log_hazards])
            start[stage.log_hazards] = np.log((losses + 0.5) / (days + prior_days))
        return start

    def draw(
        self,
        linear: tuple[Floats, Floats],
        parameters: Floats,
        noise_prior: tuple[float, float],
        rng: np.random.Generator,
    ) -> Floats:
        """One transition, given each row's probit and mean time."""
        stage, (mean, sd) = self._stage, self._stage.prior

        def target(point: Floats) -> Point:
            log_density, gradient = stage.score(linear, point)
            gradient -= (point - mean) / sd**2
            gradient[0] += 2 * noise_prior[1] * np.exp(-2 * point[0]) - 2 * noise_prior[0]
            log_density += float(log_sigma_prior(point[:1], noise_prior)[0])
            return Point(point, log_density - 0.5 * np.sum(((point - mean) / sd) ** 2), gradient)

        root = np.linalg.cholesky(self._metric(linear[1], noise_prior))
        unroot = solve_triangular(root, np.eye(stage.size), lower=True)
        size = min(1.6 * stage.size**-0.25, 0.9) * rng.uniform(0.7, 1.1)
        if rng.random() < _CAUTIOUS_SHARE:
            size /= np.sqrt(len(stage.time) + 1) ** rng.random()
        here = transition(target, parameters, unroot.T, size, _LEAPFROG_STEPS, rng)
        for at in self._one_sided * _WALKS:
            point = here.position.copy()
            point[at] += sd[at] * 0.05 ** rng.random() * rng.standard_normal()
            if (
                -rng.standard_exponential()
                < (there := target(point)).log_density - here.log_density
            ):
                here = there
        return here.position

    @cached_property
    def _one_sided(self) -> list[int]:
        """The parameters that also take random-walk steps, far longer than the metric allows.

        Where a deadline marks nearly every dead lead on one day, the data bound that hazard only
        from below, and say little of the terms' effects on it.
        """
        stage, places = self._stage, np.arange(self._stage.size)
        if not len(stage.lost):
            return []
        met = stage.loss_overlaps.max(axis=0) * np.exp(self.start[stage.log_hazards])
        sudden = places[stage.log_hazards][met > 1]
        return [*sudden, *places[stage.effects]] if len(sudden) else []

    def _metric(self, means: Floats, noise_prior: tuple[float, float]) -> Floats:
        stage = self._stage
        fixed, spread, time = self._information
        metric = fixed.copy()
        metric[0, 0] += 4 * noise_prior[0]
        if stage.form.knots and len(time):
            variance = np.mean((time - means[stage.seen]) ** 2)
            metric[stage.bends, stage.bends] += spread / (variance + 1e-6)
        return metric

    @cached_property
    def _losses(self) -> tuple[Floats, Floats]:
        """Each loss's weight, and its share in each piece of age."""
        stage, spans = self._stage, self._stage.loss_overlaps
        weight = np.ones(len(spans)) if stage.weight is None else stage.weight[stage.lost]
        return weight, spans / spans.sum(axis=1, keepdims=True)

    @cached_property
    def _information(self) -> tuple[Floats, Floats, Floats]:
        """The fixed part, the bends' part times the times' variance, and the moves' bent times."""
        stage = self._stage
        metric, moves = np.diag(stage.prior[1] ** -2.0), stage.moves_by_piece
        metric[0, 0] = 2 * moves.sum()
        metric[stage.bends, stage.bends] += stage.slope_map.T * moves @ stage.slope_map
        if stage.form.hazard_starts:
            (weight, pieces), own = self._losses, slice(stage.log_hazards.start, None)
            scores = np.hstack([pieces, stage.rows.design[stage.lost, 1:]])
            metric[own, own] += scores.T * weight @ scores
            # A piece or a term without a loss is still held from above by the open leads.
            metric[own, own] += np.diag(2 * stage.prior[1, own] ** -2.0)
        slopes = np.exp(stage.slope_map @ self.start[stage.bends])
        overlaps = stage.spline.overlaps(stage.time[stage.seen]) * slopes
        shifts = overlaps @ stage.slope_map
        return metric, shifts.T @ shifts, stage.spline.origin + overlaps.sum(axis=1)
