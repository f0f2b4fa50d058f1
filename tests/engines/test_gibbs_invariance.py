"""Geweke's joint-distribution test of the Gibbs sweep, against draws straight from the prior."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from oracle import with_base
from prior_draws import draw_state, tame_default
from scipy import stats

import pybnp as bnp
from pybnp.core import arviz_bridge
from pybnp.inference.gibbs.starts import one_segment_start, scattered_start
from pybnp.inference.gibbs.sweep import Sweep, tuning
from pybnp.model.likelihood import Likelihood
from pybnp.model.model import Model
from pybnp.population.base_measure import BaseMeasure
from pybnp.population.scale import Scale

N, P = 6, 3
ATTRIBUTE = np.array([0, 0, 1])
STATED = BaseMeasure(np.array([0.5, -1.0, 0]), 0.7, 6.0, np.eye(P) + 1, np.array([1.0, 3.0, 0.5]))
MARKET = np.array([0, 0, 0, 1, 1, 2])
COVARIATES = np.array([[-0.3, 0.1, 0.2, 0.0, 0.3, -0.3]])
TILTING = np.array([[1.0, -1.2, 0.3, 1.5, -0.4, -1.2], [-0.5, -0.5, 2.0, 0.0, -0.5, -0.5]])
NOISE = np.array([[1.5, 0, 0], [-1.0, 1.2, 0], [0.3, 0.4, 0.9]])


class Noisy(Likelihood):
    """Each unit's coefficients plus correlated normal noise. The test redraws the noise."""

    n_units, scale = N, Scale(np.zeros(P), np.eye(P), attribute=ATTRIBUTE)

    def __init__(self):
        self.values = np.zeros((P, N))

    def redraw(self, state, rng):
        self.values = state.coefficients + NOISE @ rng.normal(size=(P, N))

    def draw_prior(self, rng):
        return {}

    def evaluate(self, coefficients, shared):
        errors = self.values - coefficients
        pull = np.linalg.solve(NOISE @ NOISE.T, errors)
        return -0.5 * (errors * pull).sum(axis=0), pull

    def stan_data(self):
        return {}

    def stan_cost(self):
        return 0.0


class Quadratic(Noisy):
    """The noise is times sigma, whose log is Normal(0, 0.5²). Only the joint move changes it."""

    quadratic = True

    def first_parameters(self):
        return {"log_sigma": np.zeros(1)}

    def draw_prior(self, rng):
        return {"log_sigma": rng.normal(0, 0.5, 1)}

    def redraw(self, state, rng):
        sigma = np.exp(state.parameters["log_sigma"])
        self.values = state.coefficients + sigma * NOISE @ rng.normal(size=(P, N))

    def evaluate(self, coefficients, shared):
        (fit, pull), log = super().evaluate(coefficients, shared), shared["log_sigma"][0]
        return fit * np.exp(-2 * log) - P * log, pull * np.exp(-2 * log)

    def log_sigma_terms(self, fit, shared):
        log = shared["log_sigma"][0]
        return -2 * log**2, -2 * (fit + P * log) - P - 4 * log / N


def shape(scale):
    """A scale's log diagonal and squared correlations."""
    if not scale.size:
        return []
    squares = scale**2 / np.outer(np.diag(scale), np.diag(scale))
    return [*np.log(np.diag(scale)), *squares[np.triu_indices(P, 1)]]


def features(state):
    labels, mixes = state.labels, state.market_mix
    first, second = state.coefficients[:, 0], state.coefficients[:, 3]
    return [
        *np.tanh(first / 2),
        *np.tanh((first - STATED.mean) / 2) ** 2,
        np.tanh(np.prod(first - STATED.mean) / 2),
        *np.tanh((first - second) / 2) ** 2,
        labels[0] == labels[1],
        labels[0] == labels[3],
        labels[0] == 0,
        mixes[0] == mixes[1],
        *np.log(state.concentrations),
        *state.log_stretch,
        np.exp(state.log_mixes[mixes[0], labels[0]]),
        *(np.reshape(state.segment_effects, (-1, len(state.means)))[:, labels[[0, 2]]].ravel()),
        *np.square(np.reshape(state.segment_effects, (-1, len(state.means)))[:, labels[0]]),
        *state.log_stretch**2,
        *(x[0] ** power for x in state.parameters.values() for power in (1, 2)),
        *state.base_mean,
        *state.base_mean**2,
        *np.log([*np.ravel(state.base_kappa), *state.strengths]),
        *np.log((state.roots[labels[0]] ** 2).sum(axis=1)),
        *np.tanh(state.effects.ravel()) ** 2,
        *(x for scale in (state.base_scale, state.attribute_scale) for x in shape(scale)),
    ]


def from_the_prior(model, rng):
    state = draw_state(model.population, MARKET, COVARIATES, rng, model.segment_covariates)
    return features(replace(state, parameters=model.likelihood.draw_prior(rng)))


def gaps(
    heterogeneity,
    n_sweeps,
    base=None,
    likelihood=None,
    sweep_of=Sweep,
    tilting=TILTING[:0],
    **changes,
):
    """Geweke's test: redrawing the data between sweeps must reproduce the prior."""
    rng, likelihood = np.random.default_rng(0), likelihood or Noisy()
    population = tame_default(heterogeneity, 3, P, attribute=ATTRIBUTE)
    model = Model(likelihood, population, MARKET, COVARIATES, tilting)
    if base:
        model = with_base(model, replace(base, block=P, attributes=ATTRIBUTE))
    model = with_base(model, replace(model.base, **changes))
    sweep = sweep_of(model)
    chain = scattered_start(model, one_segment_start(model), rng)

    def step():
        likelihood.redraw(chain.state, rng)
        chain.refresh(model)
        sweep(chain)
        return features(chain.state)

    for _ in tuning(model, chain, 100):
        step()
    sampled = np.array([step() for _ in range(n_sweeps)], dtype=float)
    direct = np.array([from_the_prior(model, rng) for _ in range(n_sweeps)], dtype=float)
    varies = np.ptp(direct, axis=0) > 0
    sampled, direct = sampled[:, varies], direct[:, varies]
    error = np.hypot(arviz_bridge.mcse(sampled[None]), stats.sem(direct))
    return (sampled.mean(axis=0) - direct.mean(axis=0)) / error


STRUCTURES = [
    bnp.FiniteMixture(2, "none"),
    bnp.FiniteMixture(3, "diagonal", market="market", types=True, type_truncation=3),
    bnp.DP(truncation=4),
    bnp.HDP("market", truncation=3, covariance="diagonal"),
    bnp.HDP("market", types=True, truncation=3, type_truncation=3),
]


@pytest.mark.parametrize("heterogeneity", STRUCTURES, ids=repr)
@pytest.mark.parametrize("n_sweeps", [1500, pytest.param(60_000, marks=pytest.mark.slow)])
def test_the_sweep_leaves_the_joint_distribution_invariant(heterogeneity, n_sweeps):
    assert np.abs(gaps(heterogeneity, n_sweeps)).max() < 4


@pytest.mark.slow
def test_so_do_latent_classes_with_types_which_mix_too_slowly_for_a_short_run():
    classes = bnp.FiniteMixture(3, "none", market="market", types=True, type_truncation=3)
    assert np.abs(gaps(classes, 60_000)).max() < 4


@pytest.mark.parametrize("n_sweeps", [2000, pytest.param(60_000, marks=pytest.mark.slow)])
def test_so_do_the_exact_draws_for_a_quadratic_likelihood(n_sweeps):
    assert np.abs(gaps(bnp.Normal(), n_sweeps, likelihood=Quadratic())).max() < 4


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("n_sweeps", [1500, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("settled", [True, False], ids=["joint", "separate"])
def test_so_do_both_sweeps_of_one_normal(covariance, settled, n_sweeps):
    # Redrawn data would take too long to come back from a Cauchy effect's far tail.
    options = {"sweep_of": partial(Sweep, settled=settled), "cauchy_effects": False}
    assert np.abs(gaps(bnp.Normal(covariance), n_sweeps, **options)).max() < 4


@pytest.mark.parametrize("n_sweeps", [1500, pytest.param(60_000, marks=pytest.mark.slow)])
def test_so_do_a_stated_prior_and_the_further_turns_of_a_large_panel(n_sweeps, monkeypatch):
    monkeypatch.setattr("pybnp.inference.gibbs.units._UNITS_PER_TURN", N)
    assert np.abs(gaps(bnp.DP(truncation=3), n_sweeps, STATED)).max() < 4


@pytest.mark.parametrize("heterogeneity", [STRUCTURES[0], STRUCTURES[-1]], ids=repr)
@pytest.mark.parametrize("n_sweeps", [1500, pytest.param(60_000, marks=pytest.mark.slow)])
def test_so_do_covariates_on_membership(heterogeneity, n_sweeps):
    assert np.abs(gaps(heterogeneity, n_sweeps, tilting=TILTING)).max() < 4


def test_a_broken_move_is_caught():
    def shrink(model, chain):
        chain.state.roots = 1.2 * chain.state.roots

    def broken(model):
        sweep = Sweep(model)
        sweep.moves.append(shrink)
        return sweep

    assert np.nanmax(np.abs(gaps(bnp.Normal(), 600, sweep_of=broken))) > 4
