"""The log-likelihood of each task, unit or market in each draw."""

from collections.abc import Iterable, Iterator

import numpy as np

from pybnp.core.arrays import Bools, Floats
from pybnp.core.numerics import sum_by_group
from pybnp.fit.integration.integrals import FEWEST_DRAWS, integrate, thinned
from pybnp.fit.observed import ClosedForm, Mixed, Observed
from pybnp.model.parameters import Parameters
from pybnp.tables.groups import Groups, nest

MOST_DRAWS = 1600
_VALUES = 4e7


def pointwise(observed: Observed, groups: Groups, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """(draws, g) log-likelihoods of fitted rows, and which rest on too few points.

    The draws are evenly spaced, and fewer where groups are many.
    """
    exact = np.zeros(len(groups), dtype=bool)
    if isinstance(observed, ClosedForm):
        return observed.likelihoods(groups), exact
    assert isinstance(observed, Mixed)
    if not takes_coefficients(observed, groups):
        return marginal(observed, groups, rng)
    draws = thinned(observed.fit.posterior, affordable(groups)).draws
    source = ((state.coefficients, state.parameters) for state in draws)
    return np.array(list(conditional(observed, groups, source))), exact


def takes_coefficients(observed: Mixed, groups: Groups) -> bool:
    """Whether `pointwise` takes each unit's own coefficients as given."""
    pooled = observed.fit.posterior.population.pooled
    return groups.target == "task" and observed.latent and not pooled


def affordable(groups: Groups) -> float:
    """How many draws to score."""
    return np.clip(_VALUES / len(groups), FEWEST_DRAWS, MOST_DRAWS)


def marginal(observed: Mixed, groups: Groups, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """(draws, g) log-likelihoods of new units or markets, and which rest on too few points."""
    posterior, group = observed.fit.posterior, groups.of_row[observed.rows]
    if posterior.population.pooled:
        posterior = thinned(posterior, affordable(groups))
        zero = np.zeros((len(posterior.population.components.base.mean), len(observed.market)))
        source = (
            (zero + state.means.T + state.shifts(observed.covariates), state.parameters)
            for state in posterior.draws
        )
        return np.array(list(conditional(observed, groups, source))), np.zeros(len(groups), bool)
    owner = nest(observed.unit, group, "unit", groups.target)
    integrals = integrate(observed, MOST_DRAWS, rng)
    thin = np.bincount(owner, integrals.thin, len(groups)) > 0
    if groups.target == "market" and posterior.population.weights.by_market:
        market = observed.table.units.market
        parts = integrals.by_market(observed.table.units, rng)
        owner = nest(market, owner, "market", groups.target)
    else:
        parts = integrals.by_unit()
    return sum_by_group(parts, owner, len(groups)), thin


def conditional(
    observed: Mixed, groups: Groups, source: Iterable[tuple[Floats, Parameters]]
) -> Iterator[Floats]:
    """Each group's log-likelihood at each draw of the coefficients and the shared parameters."""
    group = groups.of_row[observed.rows]
    for coefficients, parameters in source:
        terms = observed.likelihood.pointwise(coefficients, parameters)
        yield sum_by_group(terms[None], group, len(groups))[0]
