"""Moves of the fixed terms' coefficients and of the drift, which take the units along.

A unit's coefficients can make up for part of an offset: all of it, where a fixed term is constant
within units. Holding them still would then pin the offsets far more tightly than the data do. So
each unit keeps its place in a rough normal posterior given the offsets, which is partial
non-centring (Papaspiliopoulos, Roberts and Sköld, 2007). The drift's SDs are interwoven (Yu and
Meng, 2011), with a sign that lets them pass through zero (Frühwirth-Schnatter and Wagner, 2010).
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from pybnp.core.arrays import Floats, Ints
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import cholesky, solve_both
from pybnp.inference.gibbs.chain import Chain, CommonTuning
from pybnp.inference.gibbs.hamiltonian import Leapfrog
from pybnp.model.model import Model, State
from pybnp.model.parameters import Parameters
from pybnp.model.with_common import WithCommon
from pybnp.population.common import DRIFT, DRIFT_PRIOR_SD, DRIFT_SD

# The sweeps of a warm-up in which the curvature is measured. That costs several sweeps.
_MEASURED_AT = (0, 3, 10, 30, 70, 150, 250)
_SETTLED_AT = 70


def move_common(model: Model, chain: Chain) -> None:
    """Move the offsets' values given the drift's SDs, and then those SDs."""
    likelihood, state = model.likelihood, chain.state
    assert isinstance(likelihood, WithCommon)
    tuning = _tuned(model, likelihood, chain)
    move = _Carried(model, likelihood, chain, tuning)

    # In units of their prior SDs, which may be all but zero.
    sds = likelihood.prior_sds(state.parameters)
    move.transition(
        tuning.steps[0],
        likelihood.offsets.values(state.parameters) / sds,
        lambda position: sds * position,
        lambda slope: sds * slope,
        sds[:, None] * tuning.metric * sds,
    )
    if (drift := likelihood.drift) is None:
        return
    state.parameters = state.parameters | _draw_sds(state.parameters, drift.groups, chain.rng)
    kinds = np.split(drift.attribute, [len(drift.terms)])
    for steps, kind in zip(tuning.steps[1:], kinds, strict=True):
        if len(kind):
            _stretch(likelihood, state, move, steps, tuning.metric, np.unique(kind))


def _stretch(
    likelihood: WithCommon,
    state: State,
    move: "_Carried",
    steps: Leapfrog,
    metric: Floats,
    which: Ints,
) -> None:
    """Move some SDs, and their values in proportion. The other values make up for it, as units do.

    Shocks can stand in for a walk, so holding either still would pin the SD of the other.
    """
    assert likelihood.drift is not None
    values = likelihood.offsets.values(state.parameters)
    sds = likelihood.prior_sds(state.parameters)
    first = state.parameters[DRIFT_SD][which] / DRIFT_PRIOR_SD
    belongs = np.pad(likelihood.drift.groups[:, None] == which, [(likelihood.n_fixed, 0), (0, 0)])
    shapes, others = belongs * values[:, None] / first, ~belongs.any(axis=1)
    if others.any():
        own = sds[others, None]
        root = _root(own * metric[others][:, others] * own.T)
        pushes = own * (metric @ shapes)[others]
        shapes[others] = -own * linalg.cho_solve((root, True), pushes, check_finite=False)
    restraint = others / sds**2
    last = move.transition(
        steps,
        first,
        lambda position: values + shapes @ (position - first),
        lambda slope: slope @ shapes,
        shapes.T @ (metric @ shapes + restraint[:, None] * shapes),
        restraint,
    )
    moved = state.parameters[DRIFT_SD].copy()
    moved[which] = DRIFT_PRIOR_SD * np.abs(last)
    state.parameters = state.parameters | {DRIFT_SD: moved}


def _root(metric: Floats) -> Floats:
    """The lower factor of the metric plus a standard normal prior's. The metric is overwritten."""
    metric[np.diag_indices_from(metric)] += 1
    return linalg.lapack.dpotrf(metric.T, lower=True, overwrite_a=True)[0]


def _draw_sds(parameters: Parameters, groups: Ints, rng: np.random.Generator) -> Parameters:
    """An independence step given the paths. It proposes as if the prior were flat in the logs."""
    old, squares = parameters[DRIFT_SD], np.bincount(groups, parameters[DRIFT] ** 2)
    new = np.sqrt(squares / rng.chisquare(np.bincount(groups)))
    gain = np.log(new / old) - 0.5 * (new**2 - old**2) / DRIFT_PRIOR_SD**2
    return {DRIFT_SD: np.where(-rng.standard_exponential(len(old)) < gain, new, old)}


def _tuned(model: Model, likelihood: WithCommon, chain: Chain) -> CommonTuning:
    """The chain's tuning, with the curvature measured again if it is time."""
    state, old = chain.state, chain.common
    if old is not None:
        old.sweeps += bool(chain.adaptation)
        if not chain.adaptation or old.sweeps not in _MEASURED_AT:
            return old
    weights = likelihood.row_weights(state.coefficients, state.parameters)
    if old is not None and old.sweeps >= _SETTLED_AT:
        weights = (weights + old.weights) / 2
    curvature = likelihood.curvature(weights)
    units = curvature.of_units()
    if model.components.has_spread:
        own = units + state.precisions.T[:, :, state.labels]
        metric = curvature.beyond_units(likelihood.offsets, own)
    else:
        metric = curvature.of_offsets(likelihood.offsets)
    untuned = [Leapfrog.for_dimension(len(metric)), Leapfrog.untuned(2), Leapfrog.untuned(2)]
    steps, sweeps = (untuned, 0) if old is None else (old.steps, old.sweeps)
    chain.common = CommonTuning(weights, units, metric, steps, sweeps)
    return chain.common


class _Carried:
    """Hamiltonian transitions of the offsets' values, in which the units follow."""

    def __init__(
        self, model: Model, likelihood: WithCommon, chain: Chain, tuning: CommonTuning
    ) -> None:
        self._likelihood, self._chain, state = likelihood, chain, chain.state
        self._curvature = likelihood.curvature(tuning.weights)
        self._follows = model.components.has_spread
        if self._follows:
            self._root = cholesky(tuning.units, state.precisions.T, state.labels)
            self._normals = model.components.own_normals(state, state.labels)
            self._shifts = state.shifts(model.covariates)
        # The log density but for the values' prior, and its gradient, where the chain stands.
        self._here = self._at(state.coefficients, state.parameters)

    def _at(self, coefficients: Floats, parameters: Parameters) -> tuple[Floats, ...]:
        fit, gradient, slopes = self._likelihood.row_slopes(coefficients, parameters)
        total = fit.sum(keepdims=True)
        if self._follows:
            log_prior, pull = self._normals.at(coefficients - self._shifts)
            undone = self._curvature.rows.unit_part(solve_both(self._root, gradient + pull))
            total, slopes = total + log_prior.sum(), slopes - self._curvature.times(undone)
        return total, self._likelihood.offsets.gradient(slopes), coefficients, fit, gradient

    def transition(
        self,
        steps: Leapfrog,
        first: Floats,
        to_values: Callable[[Floats], Floats],
        from_slope: Callable[[Floats], Floats],
        metric: Floats,
        restraint: Floats | float = 0.0,
    ) -> Floats:
        """Of a position with a standard normal prior, in which the values are linear.

        `from_slope` is the transpose of that map, and `restraint` is the precision of any further
        prior of the values. Returns the position that the chain ends at.
        """
        likelihood, chain, state = self._likelihood, self._chain, self._chain.state
        before, root = likelihood.offsets.values(state.parameters), _root(metric)

        def position_at(white: Floats) -> Floats:
            return first + linalg.blas.dtrsv(root, white, lower=True, trans=True)

        def point(white: Floats, known: tuple[Floats, ...] | None = None) -> Point:
            position = position_at(white)
            values = to_values(position)
            found = known or self._carried_to(values, values - before)
            density = found[0] - 0.5 * (position @ position + values @ (restraint * values))
            slope = from_slope(found[1] - restraint * values) - position
            return Point(white, density, linalg.blas.dtrsv(root, slope, lower=True), found)

        # The trajectory is whitened here, since BLAS is quicker with one large factor.
        start = point(np.zeros(len(first)), self._here)
        end, accepted = steps.propose(start, point, None, chain.rng, chain.adaptation)
        if not accepted[0]:
            return first
        self._here, last = end.byproducts, position_at(end.position)
        state.coefficients, chain.log_likelihood, chain.gradient = end.byproducts[2:]
        state.parameters = likelihood.with_values(state.parameters, to_values(last))
        return last

    def _carried_to(self, values: Floats, change: Floats) -> tuple[Floats, ...]:
        likelihood, state = self._likelihood, self._chain.state
        coefficients = state.coefficients
        if self._follows:
            pushes = self._curvature.times(likelihood.offsets.times(change))
            coefficients = coefficients - solve_both(
                self._root, self._curvature.rows.gradient(pushes)
            )
        return self._at(coefficients, likelihood.with_values(state.parameters, values))


def climb_fixed(likelihood: WithCommon, coefficients: Floats, parameters: Parameters) -> Parameters:
    """One step of Newton's method for the fixed terms alone, to find a start."""
    if not (count := likelihood.n_fixed):
        return parameters
    variance = likelihood.fixed_prior_sd**2
    offsets, values = likelihood.offsets, likelihood.offsets.values(parameters)
    fit, _, slopes = likelihood.row_slopes(coefficients, parameters)
    metric = likelihood.curvature(likelihood.row_weights(coefficients, parameters)).of_offsets(
        offsets
    )
    slope, step = offsets.gradient(slopes) - values / variance, np.zeros(len(values))
    step[:count] = np.linalg.solve(metric[:count, :count] + np.eye(count) / variance, slope[:count])
    for length in 0.5 ** np.arange(20):
        moved = values + length * step
        proposed = likelihood.with_values(parameters, moved)
        gain = (likelihood.evaluate(coefficients, proposed)[0] - fit).sum()
        if gain > 0.5 * (moved @ moved - values @ values) / variance:
            return proposed
    return parameters
