"""A move of the components that carries the units along, judged by the likelihood.

Where units have little data, the conjugate draws creep: the population cannot leave the units,
nor they the population. This move holds each unit's standardised residual fixed instead, and the
two are interwoven (Yu and Meng, 2011). It is also the only way to move a latent class.
"""

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import cholesky, expand
from pybnp.inference.gibbs.chain import Chain
from pybnp.model.model import Model
from pybnp.population.maps import PointMaps


def move_components(model: Model, chain: Chain) -> None:
    """Move each component's map from standardised residuals to coefficients."""
    state, count = chain.state, len(chain.state.means)
    labels, shifts = state.labels, state.shifts(model.covariates)
    form = model.components.maps(model.base, state, state.residuals(model), labels)
    free = np.repeat(form.free, count, axis=1)

    def with_prior(maps: Floats, coefficients: Floats, fit: Floats, gradient: Floats) -> Point:
        log_prior, pull = form.prior(maps)
        pull += form.gather(gradient)
        log_density = log_prior + np.bincount(labels, fit, count)
        byproducts = (coefficients, fit, gradient)
        return Point(_side_by_side(maps), log_density, free * _side_by_side(pull), byproducts)

    def target(position: Floats) -> Point:
        maps = _stacked(position, count)
        coefficients = form.apply(maps) + shifts
        fit = model.likelihood.evaluate(coefficients, state.parameters)
        return with_prior(maps, coefficients, *fit)

    start = with_prior(form.maps, state.coefficients, chain.log_likelihood, chain.gradient)
    end, accepted = chain.component_steps.propose(
        start, target, _metric_root(model, chain, form), chain.rng, chain.adaptation, free
    )
    chain.move_units(accepted[labels], *end.byproducts)
    form.store(np.where(accepted[:, None, None], _stacked(end.position, count), form.maps))


def _metric_root(model: Model, chain: Chain, form: PointMaps) -> Floats:
    """For each column of each map: its members' information, plus the prior's."""
    p, width, n = chain.information.shape
    count = len(chain.state.means)
    members = chain.information.reshape(-1, n) @ np.eye(count)[chain.state.labels]
    base = model.base.at(chain.state)
    strength = np.full((form.free.shape[1], 1), 2.0 * model.base.freedom)
    strength[0] = base.kappa
    metric = expand(members.reshape(p, width, 1, count))
    metric = metric + model.components.typical_precision(chain.state)[:, :, None, None] * strength
    return cholesky((metric * form.coupled[..., None]).reshape(p, p, -1))


def _side_by_side(maps: Floats) -> Floats:
    return np.ascontiguousarray(maps.transpose(1, 2, 0)).reshape(maps.shape[1], -1)


def _stacked(position: Floats, count: int) -> Floats:
    return position.reshape(len(position), -1, count).transpose(2, 0, 1).copy()
