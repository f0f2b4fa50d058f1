from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

from pybnp.data_gen import (
    SKEWED,
    THREE_MARKET_TYPES,
    THREE_SEGMENTS,
    Population,
    mixture_points,
    thesis_density,
)


def test_thesis_density_is_equation_2_16():
    parts = [(0.1, stats.norm(-1, 0.2)), (0.5, stats.norm(0, 1)), (0.4, stats.norm(1, 0.4))]
    sim = thesis_density(20_000, seed=1)
    grid = np.linspace(-4, 4, 50)
    assert_allclose(sim.truth.density(grid), sum(share * part.pdf(grid) for share, part in parts))
    test = stats.kstest(sim.data["x"], lambda x: sum(share * part.cdf(x) for share, part in parts))
    assert test.pvalue > 0.01


def test_units_follow_their_segments():
    population = Population({"a": (-3, 3), "b": 1}, (0.7, 0.3), {"a": (0.2, 1.0), "b": 0.5})
    sim = mixture_points(20_000, population, seed=1)
    segments = sim.data.groupby(sim.truth.memberships)
    assert_allclose(segments.size() / 20_000, [0.7, 0.3], atol=0.01)
    assert_allclose(segments.mean(), [[-3, 1], [3, 1]], atol=0.04)
    assert_allclose(segments.std(), [[0.2, 0.5], [1.0, 0.5]], rtol=0.03)


def test_latent_classes_sit_on_their_means_and_have_no_density():
    truth = mixture_points(50, replace(THREE_SEGMENTS, spread=0), seed=1).truth
    assert_allclose(truth.unit_coefficients, truth.segment_coefficients.loc[truth.memberships])
    with pytest.raises(ValueError, match="point masses"):
        truth.density(truth.unit_coefficients)


def test_types_are_dealt_in_proportion_and_set_the_mix():
    population = replace(THREE_MARKET_TYPES, type_shares=(0.5, 0.25, 0.25), market_size_spread=1)
    sim = mixture_points(30_000, population, seed=1)
    truth, markets = sim.truth, sim.data["market"]
    assert truth.market_types.value_counts().to_dict() == {1: 12, 2: 6, 3: 6}
    seen = pd.crosstab(markets.map(truth.market_types), truth.memberships, normalize="index")
    assert_allclose(seen, population.type_mix, atol=0.025)
    assert_allclose(truth.shares, truth.market_mix.loc[markets].mean())


def test_mixes_vary_between_markets_as_a_dirichlet():
    population = replace(THREE_SEGMENTS, n_markets=3000, market_concentration=9)
    truth = mixture_points(3000, population, seed=1).truth
    assert_allclose(truth.market_mix.var(), stats.dirichlet([4.5, 2.7, 1.8]).var(), rtol=0.1)
    assert truth.market_types is None


def test_covariates_move_the_coefficients_and_widen_the_density():
    effects = {"income": {"a": 0.6, "b": -0.8}}
    sim = mixture_points(
        10_000, Population({"a": 1, "b": 2}, spread=0.5, covariate_effects=effects), seed=1
    )
    assert sim.arguments == {"columns": ["a", "b"], "unit_covariates": ["income"]}
    assert_allclose(
        np.polyfit(sim.data["income"], sim.data[["a", "b"]], 1), [[0.6, -0.8], [1, 2]], atol=0.02
    )
    expected = stats.multivariate_normal([1, 2], [[0.61, -0.48], [-0.48, 0.89]])
    assert_allclose(sim.truth.density(sim.data), expected.pdf(sim.data[["a", "b"]]))


def test_the_skewed_population_has_one_peak():
    truth = mixture_points(5000, SKEWED, seed=1).truth
    density = truth.density(pd.DataFrame({"price": np.linspace(-7, 2, 2000)}))
    assert len(signal.find_peaks(density)[0]) == 1
    assert truth.unit_coefficients["price"].skew() < -0.8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"means": {}}, "at least one term"),
        ({"means": {"a": (1, 2, 3), "b": (1, 2)}}, "means for 'b'"),
        ({"shares": (0.5, 0.3, 0.3)}, "sum to 1"),
        ({"spread": -1}, "negative"),
        ({"spread": {"price": 1}}, "must cover"),
        ({"market_concentration": 5}, "need n_markets"),
        ({"n_markets": 4, "type_mix": [(1, 0, 0)]}, "leave out shares"),
        ({"type_shares": (1,)}, "needs type_mix"),
        ({"covariate_effects": {"income": {"cost": 1}}}, "unknown terms"),
    ],
)
def test_a_bad_population_is_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        replace(THREE_SEGMENTS, **changes)
