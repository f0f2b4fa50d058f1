from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pybnp as bnp
from pybnp import data_gen


def check(fit, *arguments, **options):
    return bnp.predictive_check(fit, *arguments, replicates=200, **options)


def test_replicated_shares_are_the_predicted_ones(logits, choices):
    fit, data = logits["normal"], choices.data
    shares = check(fit).table.loc["share"]
    np.testing.assert_allclose(shares["observed"], data.groupby("item")["chosen"].mean())
    expected = fit.predict(data)["mean"].groupby(data["item"]).mean()
    np.testing.assert_allclose(shares["mean"], expected, atol=0.007)


def test_a_pooled_logit_misses_loyalty(quick):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [range(40), range(8), ["a", "b"]], names=["id", "task", "item"]
    )
    taste = np.repeat(rng.normal(0, 2, (40, 1, 2)), 8, axis=1)
    utility = np.dstack([taste, np.zeros((40, 8))]) + rng.gumbel(size=(40, 8, 3))
    picked = utility.argmax(axis=2)
    data = index.to_frame(index=False).assign(chosen=(picked[..., None] == [0, 1]).ravel())
    options = {"formula": "chosen ~ item", "unit": "id", "task": "task", "alternative": "item"}
    tables = [
        check(quick(bnp.fit_choice, data, **options, none=True, heterogeneity=each)).table
        for each in (bnp.Pooled(), bnp.Normal())
    ]
    assert [table["outside"]["loyalty", ""] for table in tables] == [True, False]
    same = (picked[:, :, None] == picked[:, None]).sum() - 40 * 8
    assert tables[0]["observed"]["loyalty", ""] == pytest.approx(same / (40 * 8 * 7))
    assert tables[0]["observed"]["None rate", ""] == pytest.approx(np.mean(picked == 2))


def test_a_pooled_regression_misses_the_spread_between_units(linear, panel):
    name = "between-unit SD", "y"
    assert check(linear["pooled"]).table["tail_probability"][name] == 0
    for new_units in (False, True):
        row = check(linear["hdp"], new_units=new_units).table.loc[name]
        assert row["observed"] == pytest.approx(panel.data.groupby("unit")["y"].mean().std(ddof=0))
        assert not row["outside"]


def test_new_units_in_new_markets_vary_more(linear, panel):
    data = panel.data
    new = data.assign(unit=data["unit"] + 1000, market=data["market"] + 100)
    spreads = [
        check(linear["hdp"], rows, new_units=fresh).replicates["mean", "y"].std()
        for rows, fresh in ((data, False), (data, True), (new, False))
    ]
    assert spreads == sorted(spreads)


def test_a_tobit_replicates_its_censoring(tobit):
    data = tobit.study.arguments["data"]
    row = check(tobit).table.loc["share censored", "lower"]
    assert row["observed"] == np.mean(data["y"] == 0)
    expected = tobit.predict(data, kind="censored")["mean"].mean()
    assert row["mean"] == pytest.approx(expected, abs=0.01)


def test_a_probit_replicates_its_share(quick):
    sim = data_gen.probit_panel(20, 10, seed=1)
    fit = quick(bnp.fit_probit, sim.data, **sim.arguments, heterogeneity=bnp.Pooled())
    expected = fit.predict(sim.data)["mean"].mean()
    assert check(fit).table["mean"]["mean", "y"] == pytest.approx(expected, abs=0.01)


def test_one_normal_misses_two_peaks(densities, points):
    tables = [check(fit).table for fit in densities.values()]
    assert [table["outside"]["kurtosis", "x"] for table in tables] == [True, False]
    assert tables[0]["observed"]["skewness", "x"] == pytest.approx(stats.skew(points["x"]))


def test_a_funnel_replicates_the_moves_seen_by_its_date(quick):
    sim = data_gen.simple_funnel(1500, seed=1)
    table = check(quick(bnp.fit_funnel, sim.data, **sim.arguments)).table
    moved = table.loc["share moved"].iloc[0]
    assert moved["observed"] == np.mean(sim.data["status"] == "moved") < 0.4
    assert moved["mean"] == pytest.approx(moved["observed"], abs=0.01)
    assert not table["outside"].any()


def test_rates_replicate_their_spread(rates):
    for new_units in (False, True):
        row = check(rates, new_units=new_units).table.loc["SD", "rate"]
        assert row["mean"] == pytest.approx(row["observed"], rel=0.15)


def test_a_loaded_fit_takes_its_data(linear, panel):
    loaded = copy(linear["normal"])
    loaded.study = None
    with pytest.raises(bnp.DataError, match="as data="):
        check(loaded)
    found = check(loaded, panel.data.iloc[::-1]).table
    pd.testing.assert_frame_equal(found, check(linear["normal"]).table)


def test_the_plot_marks_the_observed_values(linear):
    result = check(linear["pooled"])
    figure = result.plot(["mean", "between-unit SD"])
    expected = result.table["observed"][[("mean", "y"), ("between-unit SD", "y")]]
    assert [axes.lines[0].get_xdata()[0] for axes in figure.axes] == list(expected)
    with pytest.raises(ValueError, match="no statistics"):
        result.plot("median")
