"""Where chains begin: the pooled optimum, and random partitions of a one-segment fit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import expand, sum_by_group
from pybnp.inference.gibbs.chain import Chain, curvature
from pybnp.inference.gibbs.common import climb_fixed
from pybnp.inference.gibbs.sweep import Sweep, tuning
from pybnp.model.model import Model, State
from pybnp.model.with_common import WithCommon
from pybnp.population.components import Components, DiagonalComponents, PointComponents
from pybnp.population.normal import covariances_of
from pybnp.population.population import Population
from pybnp.population.prior import default_base, vague_base
from pybnp.population.weights import Dirichlet

_ONE_SEGMENT_SWEEPS = 100


def one_segment_start(
    model: Model, on_sweep: Callable[[], object] = lambda: None, effort: float = 1.0
) -> Chain:
    """A chain for all others to start near. It is the same for every seed."""
    p, observed = model.n_terms, model.likelihood.observed is not None
    model = replace(model, segment_covariates=model.segment_covariates[:0])
    chain = pooled_peak(model)
    if model.population.pooled:
        return chain
    kind = DiagonalComponents if model.components.diagonal else Components
    one = kind(replace(default_base(kind, False, p, observed), attributes=model.base.attributes))
    single = replace(model, population=Population(Dirichlet(1), one))
    state = replace(chain.state, **one.first_base(chain.state.means[0]))
    chain = Chain.at(single, state, chain.information, chain.rng)
    sweep = Sweep(single, settled=False)
    state.roots = np.linalg.cholesky(one.typical_precision(state))[None]
    for _ in tuning(single, chain, round(effort * _ONE_SEGMENT_SWEEPS)):
        sweep(chain)
        on_sweep()
    return chain


def pooled_peak(model: Model) -> Chain:
    """`pooled_start` for any model's likelihood, under a vague prior."""
    pooled = Population(Dirichlet(1), PointComponents(vague_base(model.n_terms)))
    single = replace(model, population=pooled, segment_covariates=model.segment_covariates[:0])
    return pooled_start(single, np.random.default_rng(0))


def pooled_start(model: Model, rng: np.random.Generator) -> Chain:
    """A one-component chain with every unit at the pooled posterior's peak, by Newton's method."""
    likelihood, p, n = model.likelihood, model.n_terms, model.n_units
    prior = model.base.kappa * model.base.precision
    mean, parameters = np.zeros(p), likelihood.first_parameters()

    def everyone(mean: Floats) -> Floats:
        return np.repeat(mean[:, None], n, axis=1)

    def climb(mean: Floats) -> tuple[float, Floats]:
        fit, gradient = likelihood.evaluate(everyone(mean), parameters)
        pull = prior @ (model.base.mean - mean)
        return fit.sum() + 0.5 * pull @ (mean - model.base.mean), gradient.sum(axis=1) + pull

    coefficients = likelihood.observed
    information: Floats = np.zeros((p, p, 0))
    if coefficients is None:
        for _ in range(30):
            if isinstance(likelihood, WithCommon):
                parameters = climb_fixed(likelihood, everyone(mean), parameters)
            information = curvature(likelihood, everyone(mean), parameters)
            height, slope = climb(mean)
            step = np.linalg.solve(expand(information.sum(axis=2)) + prior, slope)
            while not climb(mean + step)[0] >= height - 1e-6:
                step /= 2
            mean = mean + step
            parameters = likelihood.draw_parameters(everyone(mean), parameters, rng)
            if slope @ step < 0.5:
                break
        coefficients = everyone(mean)
    state = State(
        coefficients=coefficients,
        labels=np.zeros(n, dtype=np.int64),
        means=mean[None],
        roots=np.linalg.cholesky(model.base.precision)[None],
        effects=np.zeros((len(model.covariates), p)),
        log_top_weights=np.zeros(1),
        log_mixes=np.zeros((1, 1)),
        market_mix=np.zeros(len(model.market_sizes), dtype=np.int64),
        log_type_weights=np.zeros(1),
        concentrations=np.ones(3),
        parameters=parameters,
        **model.components.first_base(mean),
    )
    return Chain.at(model, state, information, rng)


def scattered_start(model: Model, origin: Chain, rng: np.random.Generator) -> Chain:
    """A chain that starts apart from others: its own spread, segments and types.

    It begins with too many segments rather than too few, because a sampler empties a needless
    component far more easily than it discovers a missing one.
    """
    population = model.population
    variances = covariances_of(origin.state.roots)[0].diagonal()
    state = replace(origin.state, **model.components.first_base(origin.state.means[0], variances))
    count, shifts = population.n_components, state.shifts(model.covariates)
    points = state.residuals(model)
    if model.likelihood.observed is None:
        centre = points.mean(axis=1, keepdims=True)
        precision = expand(origin.information.sum(axis=2)) + model.components.typical_precision(
            state
        )
        nudge = np.linalg.solve(np.linalg.cholesky(precision).T, rng.standard_normal(len(centre)))
        points = centre + 2 * nudge[:, None] + rng.uniform(0.7, 1.3) * (points - centre)
        state.coefficients = points + shifts
    n_clusters = (
        int(rng.integers((count + 1) // 2, count + 1)) if population.weights.infers_count else count
    )
    state.labels, centres = _clusters(points, n_clusters, rng)
    state.means = np.resize(centres, (count, model.n_terms))
    state.roots = np.repeat(
        np.linalg.cholesky(model.components.typical_precision(state))[None], count, axis=0
    )
    if not population.components.has_spread:
        state.coefficients = np.take(state.means.T, state.labels, axis=1) + shifts
    else:
        model.components.draw(state, state.residuals(model), state.labels, rng, learn=False)
    population.weights.start(state, rng)
    if r := len(model.segment_covariates):
        state.segment_effects = np.zeros((r + 1, count))
    model.draw_weights(state, rng)
    return Chain.at(model, state, origin.information, rng)


def _clusters(points: Floats, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A few rounds of k-means on (p, n) points from random ones. Centres are (count, p)."""
    n = points.shape[1]
    centres = points[:, rng.choice(n, count, replace=count > n)]
    for _ in range(8):
        labels = np.argmax(centres.T @ points - 0.5 * (centres**2).sum(axis=0)[:, None], axis=0)
        sizes = np.bincount(labels, minlength=count)
        centres = np.where(sizes, sum_by_group(points, labels, count) / sizes.clip(1), centres)
    return labels, centres.T.copy()
