"""Parameters drawn straight from the prior, naively, to check that samplers give it back."""

from dataclasses import replace

import numpy as np
from scipy import stats

from pybnp.model.model import State
from pybnp.model.prior import CONCENTRATION_PRIORS


def sticks(concentration, count, rng):
    breaks = np.append(rng.beta(1, concentration, count - 1), 1)
    return breaks * np.cumprod(np.append(1, 1 - breaks[:-1]))


def component_root(base, covariance, rng):
    """A lower factor of one component's covariance."""
    p = len(base.mean)
    if covariance == "none":
        return np.linalg.cholesky(base.scale / base.nu)
    if covariance == "diagonal":
        return np.diag(np.sqrt(np.diag(base.scale) / rng.chisquare(base.nu - p + 1, p)))
    return np.linalg.cholesky(stats.invwishart.rvs(base.nu, base.scale, random_state=rng))


def draw_state(mixture, base, market, covariates, rng):
    """Everything but the likelihood's own parameters."""
    count, p, n_markets = mixture.n_components, len(base.mean), market.max() + 1
    top, within, types = concentrations = [
        fixed or rng.gamma(shape, 1 / rate)
        for fixed, (shape, rate) in zip(mixture.concentrations, CONCENTRATION_PRIORS, strict=True)
    ]
    weights = sticks(top, count, rng) if mixture.sticks else rng.dirichlet(np.full(count, top))
    rows, mixes, type_weights = weights[None], np.arange(n_markets) % mixture.n_mixes, np.ones(1)
    if mixture.markets != "same":
        rows = rng.dirichlet(within * weights + 1e-12, mixture.n_mixes)
    if mixture.markets == "types":
        type_weights = sticks(types, mixture.n_mixes, rng)
        mixes = rng.choice(mixture.n_mixes, n_markets, p=type_weights)
    labels = (rows[mixes[market]].cumsum(axis=1)[:, :-1] < rng.random((len(market), 1))).sum(axis=1)
    log_stretch = rng.normal(0, base.stretch_sd * (mixture.covariance != "none"), p)
    stretch = np.diag(np.exp(log_stretch))
    base = replace(base, scale=stretch @ base.scale @ stretch)
    roots = np.array([component_root(base, mixture.covariance, rng) for _ in range(count)])
    means = base.mean + (roots @ rng.normal(size=(count, p, 1)))[..., 0] / np.sqrt(base.kappa)
    effects = rng.normal(0, base.effect_sd, (len(covariates), p))
    own = (roots[labels] @ rng.normal(size=(len(market), p, 1)))[..., 0]
    own *= mixture.covariance != "none"
    return State(
        coefficients=(means[labels] + own + covariates.T @ effects).T.copy(),
        labels=labels,
        means=means,
        roots=np.linalg.cholesky(np.linalg.inv(roots @ roots.swapaxes(1, 2))),
        log_stretch=log_stretch,
        effects=effects,
        log_top_weights=np.log(weights + 1e-300),
        log_mixes=np.log(rows + 1e-300),
        market_mix=mixes,
        log_type_weights=np.log(type_weights + 1e-300),
        concentrations=np.array(concentrations),
        shared=np.empty(0),
    )
