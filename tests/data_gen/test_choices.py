import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from pybnp.data_gen import Population, cheese_panel, choice_panel, thesis_logit


def fit_logit(attributes, chosen):
    """Maximum likelihood. Both arrays are tasks x alternatives; attributes adds the terms."""

    def loss(coefficients):
        return -special.log_softmax(attributes @ coefficients, axis=1)[chosen == 1].mean()

    return optimize.minimize(loss, np.zeros(attributes.shape[2])).x


def test_maximum_likelihood_recovers_a_common_coefficient():
    means = {"price": -1.5, "organic": 1.0, "rating": 0.5}
    data = choice_panel(500, 12, 3, Population(means, spread=0), seed=1).data
    attributes = data[list(means)].to_numpy().reshape(-1, 3, 3)
    estimate = fit_logit(attributes, data["chosen"].to_numpy().reshape(-1, 3))
    assert_allclose(estimate, list(means.values()), atol=0.1)


@pytest.mark.parametrize(
    ("generate", "n_alternatives"),
    [
        (lambda: thesis_logit(200, 30, seed=1), 4),
        (lambda: choice_panel(500, seed=1), 4),
        (lambda: cheese_panel(500, 10, seed=1), 8),
    ],
)
def test_choices_are_logit_in_each_units_own_coefficients(generate, n_alternatives):
    sim = generate()
    data, unit, truth = sim.data, sim.arguments["unit"], sim.truth.unit_coefficients
    assert sim.arguments["formula"] == "chosen ~ " + " + ".join(truth.columns)
    tasks = data.groupby([unit, sim.arguments["task"]])["chosen"]
    assert (tasks.sum() == 1).all()
    assert (tasks.size() == n_alternatives).all()
    utility = (data[truth.columns].to_numpy() * truth.loc[data[unit]].to_numpy()).sum(axis=1)
    chosen = data["chosen"].to_numpy().reshape(-1, n_alternatives)
    assert fit_logit(utility.reshape(-1, n_alternatives, 1), chosen) == pytest.approx(1, abs=0.06)


def test_thesis_logit_is_equation_2_18():
    sim = thesis_logit(20_000, 1, seed=1)
    assert list(sim.data) == ["unit", "task", "alternative", "x", "chosen"]
    assert sim.data["x"].between(1, 3).all()
    assert_allclose(sim.truth.unit_coefficients["x"].agg(["mean", "var"]), [2.2, 1.052], atol=0.03)


def test_cheese_resembles_the_thesis_tables():
    sim = cheese_panel(2000, seed=1)
    data = sim.data
    items = data.groupby("item", sort=False)
    assert data["chosen"].sum() == round(2000 * 136_772 / 10_462)
    assert data.groupby("household").size().nunique() > 20
    assert sim.truth.market_types.value_counts().to_dict() == {1: 44, 2: 12, 3: 17}
    assert data["market"].nunique() == 73
    assert_allclose(
        items["price"].mean(), [2.13, 2.37, 2.77, 2.68, 2.72, 2.17, 1.74, 1.82], atol=0.01
    )
    # The shares are not an input, and the spreads are assumed, so they agree only roughly.
    shares = [28.09, 9.44, 11.52, 3.11, 5.52, 10.26, 21.84, 10.21]
    assert_allclose(100 * items["chosen"].mean(), shares, atol=9)

    promotions = ["display", "feature", "display_and_feature"]
    assert data[promotions].sum(axis=1).max() == 1
    leader = items.get_group("brand1_regular_12")
    assert (leader["brand1_regular_12"] == 1).all()
    assert_allclose(100 * leader[promotions].mean(), [1.377, 3.351, 1.489], atol=0.35)
    assert leader.query("price_cut > 0")["price_cut"].mean() == pytest.approx(0.114, abs=0.003)


def test_cheese_with_a_fixed_number_of_purchases():
    data = cheese_panel(30, 5, purchases=13, seed=1).data
    assert (data.groupby("household")["chosen"].sum() == 13).all()
