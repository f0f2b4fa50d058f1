import copy
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pybnp as bnp
from pybnp import DataError
from pybnp.model.model import Draws
from tests.oracle import public


def test_dummy_coding_gives_back_the_coefficients(fit):
    worths, mean = fit.partworths(coding="dummy")["mean"], fit.coefficients()["mean"]
    assert worths["brand", "acme"] == 0
    assert worths["brand", "core"] == pytest.approx(mean["brand[core]"] - mean["brand[acme]"])
    np.testing.assert_allclose(worths["price"], mean["price"] * np.arange(4))
    assert worths["None", "None"] == pytest.approx(-mean["brand[acme]"] - mean["price"])


def test_effects_coding_centres_each_attribute(fit):
    effects, dummy = (fit.partworths(coding=c)["mean"].drop("None") for c in ("effects", "dummy"))
    np.testing.assert_allclose(effects, dummy - dummy.groupby("attribute").transform("mean"))


def test_by_segment_and_market(fit):
    brand = fit.partworths(by="segment")["mean"].xs(("brand", "acme"), level=[1, 2])
    np.testing.assert_allclose(brand.iloc[:2], [2.5, -2.5], atol=0.8)
    each = fit.partworths(by="respondent")
    west = fit.partworths(by="market").loc["west", "mean"]
    np.testing.assert_allclose(west, each[each.index % 3 == 0].mean(), atol=1e-5)


@pytest.mark.parametrize("coding", ["effects", "dummy"])
def test_partworths_add_up_to_utility_through_transforms_and_interactions(fitted, coding):
    fit = fitted('brand * log(price) + I(price**2) + I(brand == "core"):wifi')
    worths = fit.partworths(coding=coding, by="respondent").iloc[0]
    levels = itertools.product(["acme", "bolt", "core"], "1234", "01")
    rows = pd.DataFrame(levels, columns=["brand", "price", "wifi"])
    table = fit.layout.read(rows.assign(concept=range(24)), outcomes=False)
    total = np.full(24, -worths["None", "None"])
    for name in worths.index.unique("attribute").drop("None"):
        total += worths[name][rows[name.split(":")].agg(":".join, axis=1)].to_numpy()
    np.testing.assert_allclose(total, table.design[:24] @ fit.posterior.unit_means[0], atol=1e-10)
    assert list(fit.importances().index) == ["brand", "price", "wifi"]


def test_importance_is_taken_per_respondent_and_draw(fit, betas):
    beta = betas(fit)
    ranges = np.stack([np.ptp(beta[..., :3], axis=2), abs(beta[..., 3]), 3 * abs(beta[..., 4])], 2)
    shares = ranges / ranges.sum(axis=2, keepdims=True)
    table = fit.importances()
    np.testing.assert_allclose(table["mean"], shares.mean(axis=(0, 1)))
    np.testing.assert_allclose(table["upper"], np.quantile(shares.mean(axis=1), 0.975, axis=0))
    np.testing.assert_allclose(fit.importances(by="respondent"), shares.mean(axis=0))
    # The segments' tastes for brands nearly cancel in the mean.
    np.testing.assert_allclose(table["mean"], np.array([5, 1, 3]) / 9, atol=0.07)


def test_a_respondents_trait_is_not_an_attribute(fitted, survey):
    fit = fitted("brand + price + price:income")
    assert list(fit.importances().index) == ["brand", "price"]
    mean = fit.coefficients()["mean"]
    slope = mean["price"] + mean["price:income"] * survey["income"].mean()
    assert fit.partworths(coding="dummy").loc[("price", "2"), "mean"] == pytest.approx(slope)


def test_columns_coded_by_hand_can_be_grouped(fitted, survey):
    data = survey.join(pd.get_dummies(survey["brand"], dtype=int)).assign(square=survey.price**2)
    fit = fitted("bolt + core + price + square", data)
    mean = fit.coefficients()["mean"]
    cost = pd.DataFrame({"price": [1, 4], "square": [1, 16]}, index=[1, 4])
    attributes = {"brand": ["bolt", "core"], "cost": cost}
    worths = fit.partworths(coding="dummy", attributes=attributes)["mean"]
    assert worths["brand"].to_dict() == pytest.approx({"other": 0, **mean[["bolt", "core"]]})
    assert worths["cost", "4"] == pytest.approx(3 * mean["price"] + 15 * mean["square"])
    assert list(fit.partworths(attributes={"price": [1.5, 2]}).loc["price"].index) == ["1.5", "2"]
    for message, bad in {
        "not 0/1": {"brand": ["bolt", "price"]},
        "no column 'acme'": {"brand": ["acme", "bolt"]},
        "in two attributes": {"a": ["bolt"], "b": ["bolt"]},
    }.items():
        with pytest.raises(DataError, match=message):
            fit.partworths(attributes=bad)


def with_prices(fit, slopes):
    """The fit with made-up draws: wifi is worth 1 to everyone, and price has these slopes."""
    arrays = dict(fit.posterior.draws.arrays)
    user = np.zeros((120, 5))
    user[:, 3], user[:, 4] = 1, slopes
    raw = fit.posterior.scale.inverse().to_user(user).T
    arrays["coefficients"] = np.broadcast_to(raw, arrays["coefficients"].shape)
    made = copy.copy(fit)
    made.posterior = replace(fit.posterior, draws=Draws(arrays), unit_means=user)
    return made


def test_willingness_to_pay_recovers_the_truth(fit):
    table = fit.willingness_to_pay(by="segment")
    assert table.loc[(1, "wifi", "1"), "mean"] == pytest.approx(1, abs=0.4)
    assert table.loc[(2, "brand", "core"), "mean"] == pytest.approx(5, abs=1.5)


def test_willingness_to_pay_is_a_ratio_of_means_beside_the_median_ratio(fit, betas):
    gain, loss = betas(fit)[..., 3], -betas(fit)[..., 4]
    row = fit.willingness_to_pay(level=0.8).loc["wifi", "1"]
    ratios = gain.mean(axis=1) / loss.mean(axis=1)
    assert row["mean"] == pytest.approx(gain.mean() / loss.mean())
    assert row["sd"] == pytest.approx(ratios.std(), rel=0.1)
    ends = np.quantile(ratios, [0.1, 0.9])
    np.testing.assert_allclose(row[["lower", "upper"]], ends, atol=0.02)
    medians = np.median(np.where(loss > 0, gain / loss, np.inf * gain), axis=1)
    expected = np.quantile(medians, [0.5, 0.1, 0.9])
    np.testing.assert_allclose(row[["median", "median_lower", "median_upper"]], expected, atol=0.02)


def test_a_small_but_clear_price_effect_meets_no_floor(fit):
    slopes = np.resize([-0.02, -2], 120)
    made = with_prices(fit, slopes)
    table = made.willingness_to_pay(by=pd.Series(slopes, fit.units.ids)).xs("1", level="level")
    np.testing.assert_allclose(table[["mean", "median", "upper"]].T, [[0.5, 50]] * 3)
    assert not table["insensitive"].any()
    np.testing.assert_allclose(made.willingness_to_pay(by="respondent")["wifi", "1"], -1 / slopes)


def test_willingness_to_pay_survives_flat_and_rising_prices(fit):
    made = with_prices(fit, np.resize([-2, -2, -2, 0, 1e-12, -2, -2, 2], 120))
    row = made.willingness_to_pay().loc["wifi", "1"]
    assert (row["mean"], row["median"], row["insensitive"]) == pytest.approx((1, 0.5, 3 / 8))
    each = made.willingness_to_pay(by="respondent")["wifi", "1"]
    assert (each.min(), each.max()) == pytest.approx((0.5, 1 / 0.15))
    with pytest.warns(UserWarning, match="67% of the respondents hardly mind 'price'"):
        row = with_prices(fit, np.resize([-1e-9, -1e-9, -3], 120)).willingness_to_pay().iloc[-1]
    assert row["mean"] == pytest.approx(1) and np.isnan(row["median"])
    with pytest.warns(UserWarning, match="is not determined"):
        row = with_prices(fit, 1.0).willingness_to_pay().iloc[-1]
    assert np.isfinite(row["mean"]) and row["upper"] == np.inf


def test_export_keeps_text_as_text_and_overwrites_nothing(fitted, survey, tmp_path):
    data = survey.assign(id="=" + survey["id"].astype(str)).rename(columns={"brand": "@brand"})
    fit, path = fitted("`@brand` + price", data), tmp_path / "worths.csv"
    table = fit.export_partworths(path)
    written = pd.read_csv(path, index_col="id")
    assert written.index[0] == "'=101" and "'@brand: acme" in written
    np.testing.assert_allclose(written, table)
    np.testing.assert_allclose(written["None"], fit.partworths(by="respondent")["None", "None"])
    with pytest.raises(FileExistsError):
        fit.export_partworths(path, coding="dummy")
    fit.export_partworths(path, coding="dummy", overwrite=True)
    assert (pd.read_csv(path)["price: 1"] == 0).all()
    with pytest.raises(ValueError, match="is a CSV file"):
        fit.export_partworths(tmp_path / "worths.xlsx")


def test_bad_options_are_named(fit):
    with pytest.raises(ValueError, match="coding must be"):
        fit.partworths(coding="helmert")
    with pytest.raises(DataError, match="no attribute 'cost'"):
        fit.willingness_to_pay("cost")


@pytest.mark.slow
def test_the_value_of_time_on_swiss_routes():
    """The largest of three classes minds cost a tenth as much as the average traveller does."""
    fit = bnp.fit_choice(
        public("surveys/swiss_route/swiss_route.csv"),
        "chosen ~ tt + tc + hw + ch",
        **{"unit": "respondent", "task": "task", "alternative": "route"},
        heterogeneity=bnp.FiniteMixture(3, covariance="none"),
        **{"engine": "gibbs", "chains": 2, "draws": 500, "seed": 1, "progress": False},
    )
    table = fit.willingness_to_pay("tc", by="segment", attributes={"tt": [60, 0]})
    hour = table.xs(("tt", "0"), level=[1, 2]).sort_values("mean").iloc[-1]
    print(hour.round(2))
    assert hour["lower"] < 54 < hour["upper"] and hour["mean"] == pytest.approx(54, abs=4)


@pytest.mark.slow
def test_a_sign_on_price_loses_the_median_worth_of_fair_trade():
    data = public("surveys/dual_response_chocolate/chocolate.csv")
    formula = "chosen ~ brand + price + cocoa_strength + sugar + origin + nuts + ethical"
    options = {"unit": "respondent", "task": "task", "alternative": "alternative"}
    options |= {"would_buy": "would_buy", "engine": "gibbs", "chains": 2, "draws": 1500}
    rows = []
    for signs in ({}, {"price": "-"}):
        fit = bnp.fit_choice(data, formula, **options, signs=signs, seed=1, progress=False)
        rows.append(fit.willingness_to_pay("price").loc[("ethical", "Fair trade")])
        print(fit.diagnostics, rows[-1].round(2), sep="\n")
    free, signed = rows
    assert 0 < free["lower"] < signed["mean"] < free["upper"]
    assert free["lower"] < free["median"] < free["upper"]
    assert signed["insensitive"] > 0.5 and np.isnan(signed["median"])
