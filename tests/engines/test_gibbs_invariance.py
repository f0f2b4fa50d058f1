"""Geweke's joint-distribution test of the Gibbs sweep, against draws straight from the prior."""

import numpy as np
import pytest
from prior_draws import draw_state
from scipy import stats

import pybnp as bnp
from pybnp import arviz_bridge
from pybnp.engines.gibbs.starts import pooled_start, scattered_start
from pybnp.engines.gibbs.sweep import sweep, tuning
from pybnp.likelihoods.base import Likelihood
from pybnp.model.model import Model
from pybnp.model.prior import BaseMeasure
from pybnp.model.scale import Scale

N, P = 6, 2
BASE = BaseMeasure(
    np.array([0.5, -1.0]), 0.7, 6.0, np.array([[4.0, 1.5], [1.5, 2.0]]), np.array([1.0, 3.0]), 0.6
)
MARKET = np.array([0, 0, 0, 1, 1, 2])
COVARIATES = np.array([[-0.3, 0.1, 0.2, 0.0, 0.3, -0.3]])
NOISE = np.array([[2.0, 0.0], [-1.2, 1.6]])


class Noisy(Likelihood):
    """Each unit's coefficients plus correlated normal noise. The test redraws the noise."""

    n_units, scale = N, Scale(np.zeros(P), np.eye(P))

    def __init__(self):
        self.values = np.zeros((P, N))

    def evaluate(self, coefficients, shared):
        errors = self.values - coefficients
        pull = np.linalg.solve(NOISE @ NOISE.T, errors)
        return -0.5 * (errors * pull).sum(axis=0), pull

    def stan_data(self):
        return {}

    def stan_cost(self):
        return 0.0


def features(state):
    labels, mixes = state.labels, state.market_mix
    first, second = state.coefficients[:, 0], state.coefficients[:, 3]
    return [
        *np.tanh(first / 2),
        *np.tanh((first - BASE.mean) / 2) ** 2,
        np.tanh(np.prod(first - BASE.mean) / 2),
        *np.tanh((first - second) / 2) ** 2,
        labels[0] == labels[1],
        labels[0] == labels[3],
        labels[0] == 0,
        mixes[0] == mixes[1],
        *np.log(state.concentrations),
        *state.log_stretch,
        *state.log_stretch**2,
    ]


def from_the_prior(mixture, rng):
    return features(draw_state(mixture, BASE, MARKET, COVARIATES, rng))


def gaps(heterogeneity, n_sweeps):
    """Geweke's test: redrawing the data between sweeps must reproduce the prior."""
    rng, likelihood = np.random.default_rng(0), Noisy()
    model = Model(likelihood, heterogeneity.mixture(3), BASE, MARKET, COVARIATES)
    chain = scattered_start(model, pooled_start(model, rng), rng)

    def step():
        likelihood.values = chain.state.coefficients + NOISE @ rng.normal(size=(P, N))
        chain.refresh(model)
        sweep(model, chain)
        return features(chain.state)

    for _ in tuning(model, chain, 100):
        step()
    sampled = np.array([step() for _ in range(n_sweeps)], dtype=float)
    direct = np.array([from_the_prior(model.mixture, rng) for _ in range(n_sweeps)], dtype=float)
    varies = np.ptp(direct, axis=0) > 0
    sampled, direct = sampled[:, varies], direct[:, varies]
    error = np.hypot(arviz_bridge.mcse(sampled[None]), stats.sem(direct))
    return (sampled.mean(axis=0) - direct.mean(axis=0)) / error


STRUCTURES = [
    bnp.Normal(),
    bnp.FiniteMixture(2, "none"),
    bnp.DP(truncation=4),
    bnp.HDP("market", truncation=3, covariance="diagonal"),
    bnp.HDP("market", types=True, truncation=3, type_truncation=3),
]


@pytest.mark.parametrize("heterogeneity", STRUCTURES, ids=repr)
@pytest.mark.parametrize("n_sweeps", [4000, pytest.param(60_000, marks=pytest.mark.slow)])
def test_the_sweep_leaves_the_joint_distribution_invariant(heterogeneity, n_sweeps):
    assert np.abs(gaps(heterogeneity, n_sweeps)).max() < 4


@pytest.mark.parametrize("n_sweeps", [6000, pytest.param(60_000, marks=pytest.mark.slow)])
def test_so_do_the_shortcuts_for_a_quadratic_likelihood(n_sweeps, monkeypatch):
    monkeypatch.setattr(Noisy, "quadratic", True)
    assert np.abs(gaps(bnp.Normal(), n_sweeps)).max() < 4


def test_a_broken_move_is_caught(monkeypatch):
    from pybnp.engines.gibbs.maps import FullMaps

    prior = FullMaps.prior
    monkeypatch.setattr(FullMaps, "prior", lambda *given: [0.5 * part for part in prior(*given)])
    assert np.abs(gaps(bnp.Normal(), 4000)).max() > 4
