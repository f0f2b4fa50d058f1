import warnings

import numpy as np
import pandas as pd
import pytest

import pybnp as bnp
from pybnp import DataError

QUICK = {"engine": "gibbs", "chains": 1, "draws": 200, "seed": 1, "progress": False}


@pytest.fixture(scope="module")
def weights(fit):
    """The 69 who like acme count a quarter as much as the other 51."""
    return pd.Series(np.where(fit.units.ids < 170, 1, 4), fit.units.ids)


@pytest.fixture(scope="module")
def weighted(fit, weights):
    return fit.weighted(weights.sample(frac=1, random_state=0))


@pytest.fixture(scope="module")
def points():
    """Three quarters of the points lie around 0 and the rest around 6, and their weights."""
    rng = np.random.default_rng(3)
    high = np.arange(400) % 4 == 0
    data = pd.DataFrame({"x": rng.normal(6 * high), "w": np.where(high, 3.0, 1.0)})
    with warnings.catch_warnings(action="ignore", category=bnp.ConvergenceWarning):
        return data, bnp.fit_density(data, "x", **QUICK)


def average(table, weights):
    return np.average(table, axis=0, weights=weights)


def test_population_summaries_are_weighted_averages_of_the_units(fit, weighted, weights, betas):
    expected = average(fit.unit_coefficients(), weights)
    assert np.abs(fit.coefficients()["mean"] - expected).max() > 1
    np.testing.assert_allclose(weighted.coefficients()["mean"], expected, atol=0.12)
    each = [np.cov(draw.T, aweights=weights, bias=True) for draw in betas(fit)]
    spreads = np.sqrt(np.diagonal(each, axis1=1, axis2=2)).mean(axis=0)
    np.testing.assert_allclose(weighted.spread()["mean"], spreads, rtol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.diag(weighted.covariance())), spreads, atol=0.15)
    term = fit.terms[0]
    assert weighted.contrast(term).loc["population", "mean"] == pytest.approx(
        weighted.coefficients().loc[term, "mean"]
    )


def test_segments_keep_their_members_and_change_their_sizes(fit, weighted, weights):
    for count in (2, 4):
        plain, own = fit.segmented(count), weighted.segmented(count)
        chances = plain.memberships(probabilities=True).filter(like="segment_")
        pd.testing.assert_frame_equal(own.memberships(), plain.memberships())
        np.testing.assert_allclose(own.segments()["share"], average(chances, weights), atol=0.03)
        pd.testing.assert_frame_equal(own.segments(), plain.weighted(weights).segments())
        means = own.segment_coefficients()["mean"].unstack()[fit.terms]
        whole = average(means, own.segments()["share"])
        np.testing.assert_allclose(whole, own.coefficients()["mean"], atol=0.12)


def test_markets_and_profiles(fit, weighted, weights, survey):
    people = survey.groupby("id")[["city", "income"]].first()
    own = weighted.segmented(2)
    chances = own.memberships(probabilities=True).filter(like="segment_")
    for city, members in people.groupby("city").groups.items():
        expected = average(chances.loc[members], weights[members])
        np.testing.assert_allclose(own.markets(None).loc[city], expected, atol=0.05)
    profiles = own.segment_profiles(people).xs("income", level="trait")
    expected = [average(people["income"], weights * chances[name]) for name in chances]
    np.testing.assert_allclose(profiles["mean"], expected)
    np.testing.assert_allclose(profiles["overall"], average(people["income"], weights))


def test_conjoint_tables_and_shares(fit, weighted, weights, products):
    worths = average(fit.partworths(by="respondent"), weights)
    np.testing.assert_allclose(weighted.partworths()["mean"], worths, atol=0.12)
    importances = average(fit.importances(by="respondent"), weights)
    np.testing.assert_allclose(weighted.importances()["mean"], importances)
    shares = weighted.simulator().shares(products)
    pd.testing.assert_frame_equal(shares, fit.simulator(weights=weights).shares(products))
    core = ("brand", "core")
    assert fit.willingness_to_pay().loc[core, "mean"] < 0
    assert (weighted.willingness_to_pay().loc[core, ["mean", "median"]] > 0).all()


def test_weights_are_saved_reported_and_removed(fit, weighted, tmp_path):
    weighted.segmented(3).save(tmp_path / "fit.nc")
    loaded = bnp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.segments(), weighted.segmented(3).segments())
    pd.testing.assert_frame_equal(loaded.partworths(), weighted.partworths())
    # (69 + 4 * 51) ** 2 / (69 + 16 * 51)
    assert "as precise as 84 equally" in " ".join(loaded.summary().split())
    assert f"{weighted.coefficients()['mean'].iloc[0]:.4g}" in loaded.summary()
    loaded.report(tmp_path / "report.html")
    assert "as precise as 84 equally" in (tmp_path / "report.html").read_text()
    pd.testing.assert_frame_equal(loaded.weighted(None).coefficients(), fit.coefficients())
    assert not any("weight" in note for note in fit.notes)


def test_a_note_says_when_the_model_does_not_know_the_weighting_variables(fit, weighted, fitted):
    ids, partial = fit.units.ids, "correct only part of a bias"
    assert partial in weighted.notes[0]
    assert partial not in fit.weighted(pd.Series(1 + (ids % 3 == 0), ids)).notes[0]
    informed = fitted("brand + price", unit_covariates=["income"])
    assert partial not in informed.weighted(pd.Series(1 + ids % 7, ids)).notes[0]


def test_equal_weights_change_nothing(fit):
    equal = fit.weighted(dict.fromkeys(fit.units.ids, 2.5))
    pd.testing.assert_frame_equal(equal.coefficients(), fit.coefficients())


def test_weights_come_from_a_file_or_a_column_of_the_data(fit, weighted, weights, survey, tmp_path):
    weights.rename("wt").to_csv(tmp_path / "weights.csv", sep=";")
    long = survey.assign(wt=survey["id"].map(weights) * 100)
    for own in (fit.weighted(tmp_path / "weights.csv"), fit.weighted(long, "wt")):
        np.testing.assert_allclose(own.units.weights, weighted.units.weights)


def test_bad_weights_are_refused_by_name(fit, weights, survey):
    for given, message in [
        ((weights.iloc[1:],), "no entry for respondent '101'"),
        ((weights.where(weights.index != 105),), "unit 105.*blank"),
        ((weights - 2,), "unit 101.*cannot be negative"),
        ((weights * 0,), "all 0"),
        ((weights * np.inf,), "infinite"),
        ((pd.concat([weights, weights.iloc[:1]]),), "more than one row"),
        ((survey,), "Say with column="),
        ((survey, "price"), "unit 101.*not the one in the unit's first row"),
    ]:
        with pytest.raises(DataError, match=message):
            fit.weighted(*given)
    with pytest.raises(TypeError, match="does not say whose"):
        fit.weighted(weights.to_numpy())


def test_a_pooled_fit_says_that_weights_cannot_act(fitted, weights):
    pooled = fitted("brand + price")
    with pytest.warns(UserWarning, match="the weights change no"):
        own = pooled.weighted(weights)
    assert any("the weights change no" in note for note in own.notes)
    np.testing.assert_allclose(own.coefficients()["mean"], pooled.coefficients()["mean"])


def test_a_weighted_density_has_the_survey_estimate_and_its_error(points):
    data, fit = points
    own, shares = fit.weighted(data, "w"), data["w"] / data["w"].sum()
    mean = shares @ data["x"]
    error = np.sqrt(shares**2 @ (data["x"] - mean) ** 2)
    found = own.coefficients().loc["x"]
    assert found["mean"] == pytest.approx(mean, abs=error / 2)
    assert found["sd"] == pytest.approx(error, rel=0.2)
    np.testing.assert_allclose(own.segments()["share"], 0.5, atol=0.03)
    grid = np.linspace(-6, 12, 361)
    density = own.density(grid=grid)["mean"]
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(density * grid, grid) == pytest.approx(mean, abs=error / 2)
    assert own.plot_density().axes


def test_weights_within_one_peak_move_and_narrow_it(points):
    data, fit = points
    kept = data["x"].between(0, 2)
    own, grid = fit.weighted(kept), np.linspace(-6, 12, 361)
    assert own.segments()["share"].tolist() == pytest.approx([1, 0], abs=0.01)
    density = own.density(grid=grid)["mean"]
    centre = np.trapezoid(density * grid, grid)
    assert centre == pytest.approx(data["x"][kept].mean(), abs=0.1)
    assert own.segment_coefficients()["mean"].iloc[0] == pytest.approx(centre, abs=0.1)
    assert own.spread().loc["x", "mean"] == pytest.approx(data["x"][kept].std(), rel=0.05)


def test_maxdiff_scores_and_fixed_terms(fitted, weights):
    sim = bnp.data_gen.maxdiff_study(40, seed=1)
    with warnings.catch_warnings(action="ignore", category=bnp.ConvergenceWarning):
        fit = bnp.fit_maxdiff(sim.data, **sim.arguments | {"heterogeneity": bnp.Normal()}, **QUICK)
    each = fit.respondent_scores()
    keen = 1 + 9 * (each.iloc[:, -1] > each.iloc[:, -1].median())
    expected = pd.Series(average(each, keen), each.columns)
    assert (fit.scores()["mean"] - expected).abs().max() > 1
    assert (fit.weighted(keen).scores()["mean"] - expected).abs().max() < 0.4

    fit = fitted("brand + price", fixed=["price"], heterogeneity=bnp.Normal())
    means = fit.weighted(weights).coefficients()["mean"]
    np.testing.assert_allclose(means, average(fit.unit_coefficients(), weights), atol=0.15)


def too_many_young(seed, n=300, tasks=10):
    """Half of the sample is young, and a fifth of the population, whose mean taste is 0.3."""
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(n), tasks * 3)
    young, x = unit % 2, rng.normal(size=(2, len(unit)))
    taste, other = 0.5 * rng.normal(size=(2, n))[:, unit]
    utility = (1.5 * young + taste) * x[0] + (other - 1) * x[1] + rng.gumbel(size=len(unit))
    chosen = utility == utility.reshape(-1, 3).max(axis=1).repeat(3)
    columns = {"unit": unit, "task": np.arange(len(unit)) // 3, "chosen": 1 * chosen}
    return pd.DataFrame(columns | {"x": x[0], "z": x[1], "young": young, "weight": 4 - 3 * young})


@pytest.mark.slow
def test_weights_remove_the_whole_bias_only_with_their_variables_as_covariates():
    options = {"unit": "unit", "task": "task", "heterogeneity": bnp.Normal(), "engine": "gibbs"}
    options |= {"formula": "chosen ~ x + z", "chains": 1, "draws": 300, "progress": False}
    rows = {}
    for seed in range(20):
        data = too_many_young(seed)
        plain = bnp.fit_choice(data, **options, seed=seed)
        told = bnp.fit_choice(data, **options, unit_covariates=["young"], seed=seed)
        fits = {"plain": plain, "weighted": plain.weighted(data), "told": told.weighted(data)}
        rows |= {(name, seed): fit.coefficients().loc["x"] for name, fit in fits.items()}
    table = pd.DataFrame(rows).T.eval("held = lower < 0.3 < upper").groupby(level=0).mean()
    print(table.round(2))
    assert table.loc["plain", "mean"] > table.loc["weighted", "mean"] > 0.4
    assert table.loc["told", "mean"] == pytest.approx(0.3, abs=0.05)
    assert table.loc["told", "held"] >= 0.85
