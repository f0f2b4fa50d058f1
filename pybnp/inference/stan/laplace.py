"""Changes of variables for a run that has no pilot, from a Laplace approximation.

One normal is fitted to the units by EM, in which each unit's posterior is the normal that has its
peak and curvature. Draws from that stand in for a pilot's. It need only be roughly right, because
any choice leaves the posterior as it is.
"""

from dataclasses import dataclass, replace

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.numerics import expand
from pybnp.inference.gibbs.chain import curvature
from pybnp.inference.gibbs.common import climb_fixed
from pybnp.inference.gibbs.starts import pooled_peak
from pybnp.inference.recording import Records, snapshot
from pybnp.inference.stan.data import Preconditioner
from pybnp.model.model import Draws, Model, State
from pybnp.model.parameters import Parameters
from pybnp.model.with_common import WithCommon

_ROUNDS, _HALVINGS, _PAIRS = 30, 8, 32


@dataclass
class _Approximation:
    """One normal, and its n units."""

    coefficients: Floats  # (p, n) at each unit's peak
    roots: Floats  # (n, p, p) lower factors of the units' covariances
    information: Floats  # (p, p, n)
    slopes: Floats  # (1 + q, p) the mean, and then the covariates' effects
    covariance: Floats  # (p, p)
    parameters: Parameters


@np.errstate(all="ignore")
def without_pilot(model: Model) -> tuple[Preconditioner, State]:
    """The changes of variables and a typical state, which depend on the model alone."""
    rng, peak = np.random.default_rng(0), pooled_peak(model)
    (p, n), q = peak.state.coefficients.shape, len(model.covariates)
    fit = _Approximation(
        peak.state.coefficients,
        np.zeros((n, p, p)),
        expand(peak.information),
        np.vstack([peak.state.means, np.zeros((q, p))]),
        np.eye(p),
        peak.state.parameters,
    )
    features = np.vstack([np.ones(n), model.covariates])
    for _ in range(0 if model.population.pooled else _ROUNDS):
        if model.likelihood.observed is None:
            _update_units(model, fit, fit.slopes.T @ features, rng)
        _update_normal(model, fit, features)
    typical = _as_state(model, fit, peak.state, rng)
    # Pairs of opposite draws have exactly the mean that was fitted.
    states = [
        replace(
            typical,
            coefficients=fit.coefficients + sign * deviations,
            means=typical.means + sign * deviations.mean(axis=1),
        )
        for deviations in (_deviations(fit, rng) for _ in range(_PAIRS))
        for sign in (1, -1)
    ]
    draws = Draws(Records.of(dict(enumerate(map(snapshot, states)))).arrays)
    return Preconditioner.from_pilot(model, draws, fit.information, may_vanish=True), typical


def _update_units(
    model: Model, fit: _Approximation, centres: Floats, rng: np.random.Generator
) -> None:
    """A step of Newton's method for each unit, and a draw of what they all share."""
    likelihood, precision = model.likelihood, np.linalg.inv(fit.covariance)

    def climb(coefficients: Floats) -> tuple[Floats, Floats]:
        height, slope = likelihood.evaluate(coefficients, fit.parameters)
        pull = precision @ (centres - coefficients)
        return height + 0.5 * (pull * (coefficients - centres)).sum(axis=0), slope + pull

    fit.information = expand(curvature(likelihood, fit.coefficients, fit.parameters))
    covariances = np.linalg.inv(fit.information.transpose(2, 0, 1) + precision)
    height, slope = climb(fit.coefficients)
    step = np.einsum("nab,bn->an", covariances, slope)
    for _ in range(_HALVINGS):
        if (rose := climb(fit.coefficients + step)[0] >= height - 1e-6).all():
            break
        step = np.where(rose, step, step / 2)
    fit.coefficients = np.ascontiguousarray(fit.coefficients + np.where(rose, step, 0))
    fit.roots = np.linalg.cholesky(covariances)
    if isinstance(likelihood, WithCommon):
        fit.parameters = climb_fixed(likelihood, fit.coefficients, fit.parameters)
    drawn = fit.coefficients + _deviations(fit, rng)
    fit.parameters = likelihood.draw_parameters(drawn, fit.parameters, rng)


def _update_normal(model: Model, fit: _Approximation, features: Floats) -> None:
    """EM's step. A scale that is learned counts for one unit, and a stated one for what it says."""
    base = model.base
    fit.slopes = np.linalg.lstsq(features.T, fit.coefficients.T)[0]
    residuals = fit.coefficients - fit.slopes.T @ features
    scatter = residuals @ residuals.T + np.einsum("nac,nbc->ab", fit.roots, fit.roots)
    weight = 1 if base.stretches else base.nu
    fit.covariance = (scatter + weight * np.linalg.inv(base.precision)) / (model.n_units + weight)
    if model.components.diagonal:
        fit.covariance = np.diag(fit.covariance.diagonal())


def _deviations(fit: _Approximation, rng: np.random.Generator) -> Floats:
    noise = rng.standard_normal(fit.coefficients.shape)
    return np.ascontiguousarray(np.einsum("nab,bn->an", fit.roots, noise))


def _as_state(model: Model, fit: _Approximation, peak: State, rng: np.random.Generator) -> State:
    """A state in which every component is the fitted normal."""
    count, mean = model.population.n_components, fit.slopes[0]
    state = replace(
        peak,
        coefficients=fit.coefficients,
        means=np.tile(mean, (count, 1)),
        roots=np.tile(np.linalg.cholesky(np.linalg.inv(fit.covariance)), (count, 1, 1)),
        effects=fit.slopes[1:],
        parameters=fit.parameters,
        **model.components.first_base(mean, fit.covariance.diagonal()),
    )
    model.population.weights.start(state, rng)
    if r := len(model.segment_covariates):
        state.segment_effects = np.zeros((r + 1, count))
    model.draw_weights(state, rng)
    return state
