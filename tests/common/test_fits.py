"""Fixed terms and drift, as users meet them."""

import os
import subprocess

import numpy as np
import pandas as pd
import pytest
from oracle import QUIET
from scipy import stats
from scipy.special import softmax

import pybnp as bnp
from pybnp import data_gen
from pybnp.cli import main
from pybnp.cmdstan import executable
from pybnp.export.folder import export
from pybnp.inference.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
TINY = {"engine": "gibbs", "chains": 1, "draws": 200, "heterogeneity": bnp.Normal(), **QUIET}
WEEKS = np.linspace(0, 1, 12)
PRODUCTS = pd.DataFrame({"quality": [1, 0, -1], "price": [1, 0, -1], "cost": [2.5, 2, 1]})


@pytest.fixture(scope="module")
def choices():
    return data_gen.weekly_panel(
        "logit", 80, 12, fixed={"cost": -0.8}, drift={"price": 2 * WEEKS}, seed=1
    )


@pytest.fixture(scope="module")
def fit(choices):
    return bnp.fit_choice(choices.data, **choices.arguments, **TINY)


@pytest.fixture(scope="module")
def sales():
    return data_gen.weekly_panel(
        "regression", 40, 12, fixed={"cost": 0.7}, drift={"price": WEEKS}, seed=2
    )


def tastes(fit):
    """(draws, units, terms), from the draws themselves."""
    return np.array(
        [fit.posterior.whole_coefficients(at) for at in range(len(fit.posterior.draws))]
    )


def test_a_fixed_term_is_in_every_table_of_coefficients(fit):
    assert (list(fit.terms), list(fit.fixed_terms)) == (["quality", "price"], ["cost"])
    row = fit.coefficients().loc["cost"]
    assert abs(row["mean"] + 0.8) < 3 * row["sd"] < 0.3
    assert not fit.spread().loc["cost"].any()
    np.testing.assert_allclose(fit.unit_coefficients()["cost"], row["mean"])
    for table in fit.unit_coefficients(0.95), fit.segmented(2).segment_coefficients():
        np.testing.assert_allclose(table.xs("cost", level="term") - row, 0, atol=1e-9)
    assert fit.contrast("cost").loc["population", "mean"] == pytest.approx(row["mean"])
    assert fit.relevance().loc["cost", "relevance"] == pytest.approx(-row["mean"])
    assert ("fixed", "cost") in fit.diagnostics.table.index
    assert "cost" not in " ".join(fit.segmented(2).segment_descriptions())
    assert "Fixed terms" in fit.summary() and "Drift over week" in fit.summary()
    with pytest.raises(ValueError, match="'cost' is fixed"):
        fit.density("cost")


def test_conjoint_results_use_the_fixed_term(fit):
    draws, levels = tastes(fit), {"quality": [0, 1], "price": [0, 1], "cost": [1, 3]}
    worths = fit.partworths(coding="dummy", attributes=levels)["mean"]
    assert worths["cost", "3"] == pytest.approx(2 * draws[..., 2].mean())
    ranges = np.abs(draws) * [1, 1, 2]
    shares = (ranges / ranges.sum(axis=2, keepdims=True)).mean(axis=(0, 1))
    np.testing.assert_allclose(fit.importances(attributes=levels)["mean"], shares)
    worth = fit.willingness_to_pay("cost", attributes=levels).loc[("quality", "1"), "mean"]
    assert worth == pytest.approx(-draws[..., 0].mean() / draws[..., 2].mean())
    expected = softmax(draws @ PRODUCTS.to_numpy().T, axis=2).mean(axis=(0, 1))
    np.testing.assert_allclose(fit.simulator().shares(PRODUCTS)["share"], expected, atol=1e-5)


def test_the_paths_follow_the_truth_and_forecasts_widen(fit, choices):
    paths, truth = fit.drift(), choices.truth
    assert list(paths.loc["price"].index) == list(range(1, 13))
    true = (truth.drift + truth.unit_coefficients.mean()).T.stack().to_numpy()
    assert (np.abs(paths["mean"] - true) < 3.5 * paths["sd"]).all()
    averages = paths["mean"].groupby("term").mean()
    np.testing.assert_allclose(averages[fit.terms], fit.coefficients()["mean"][fit.terms])
    assert fit.drift_changes()["moved"].to_dict() == {"quality": False, "price": True}
    assert fit.drift([12, 15, 30]).loc["price", "sd"].diff().min() > 0.1


@pytest.mark.parametrize("week", [3, 20])
def test_the_fit_at_a_time_predicts_as_the_whole_fit_does_then(choices, week):
    # With so few weeks there are no shocks, which the fit at a time leaves out.
    fit = bnp.fit_choice(
        choices.data.query("week < 7"), **choices.arguments, **TINY | {"draws": 30}
    )
    then, rows = fit.at_time(week), choices.data.query("week == 1").assign(week=week)
    np.testing.assert_allclose(then.predict(rows)["mean"], fit.predict(rows)["mean"], atol=1e-5)
    expected = fit.drift(week).xs(week, level="week")
    np.testing.assert_allclose(then.coefficients().loc[fit.terms], expected)
    assert not then.drifts and f"at week {week}" in then.notes[0]


def test_a_saved_fit_gives_the_same_answers(fit, choices, tmp_path):
    for name, own in {"whole": fit, "then": fit.at_time(14)}.items():
        own.save(tmp_path / f"{name}.nc")
        loaded, rows = bnp.load(tmp_path / f"{name}.nc"), choices.data.head(36)
        assert loaded.summary() == own.summary()
        pd.testing.assert_series_equal(loaded.log_scores(rows), own.log_scores(rows))


def test_the_report_and_the_plot_show_the_drift(fit, tmp_path):
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "has clearly moved" in page and "cost" in page
    (axes,) = fit.plot_drift("price", until=20).axes
    assert axes.lines[0].get_xdata()[[0, -1]].tolist() == [1, 20]


def test_a_random_intercept_model_equals_generalised_least_squares():
    """One term never varies within a unit, and one is far from zero."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(150), 8)
    data = pd.DataFrame({"unit": unit, "size": rng.normal(size=150)[unit]})
    data["year"] = rng.integers(2018, 2026, len(unit))
    data["y"] = 2 * rng.normal(size=150)[unit] + data["size"] + 0.3 * data["year"]
    data["y"] += rng.normal(0, 0.2, len(unit))
    options = TINY | {"draws": 1000, "shared_sigma": True}
    fit = bnp.fit_regression(
        data, "y ~ size + year", unit="unit", fixed=["size", "year"], **options
    )
    within = fit.parameters().loc["sigma", "mean"] ** 2 * np.eye(8) + fit.covariance().iloc[0, 0]
    design, inverse = (
        np.column_stack([np.ones(1200), data[["size", "year"]]]),
        np.kron(np.eye(150), np.linalg.inv(within)),
    )
    covariance = np.linalg.inv(design.T @ inverse @ design)
    table = fit.coefficients()
    assert (
        np.abs(table["mean"] - covariance @ design.T @ inverse @ data["y"]) < 0.2 * table["sd"]
    ).all()
    np.testing.assert_allclose(table["sd"], np.sqrt(covariance.diagonal()), rtol=0.12)
    assert fit.diagnostics.table.loc["fixed", "ess"].min() > 400
    assert fit.segmented(2).memberships()["probability"].mean() > 0.9


def test_log_scores_are_those_of_the_draws(sales):
    fit = bnp.fit_regression(
        sales.data, **sales.arguments | {"drift": None}, shared_sigma=True, **TINY
    )
    rows = sales.data.query("unit == 3")
    means = tastes(fit)[:, 2] @ rows.assign(one=1)[["one", "price", "cost"]].to_numpy().T
    expected = stats.norm.pdf(rows["y"], means, fit.posterior.trace["shared"][0]).mean(axis=0)
    np.testing.assert_allclose(fit.log_scores(rows), np.log(expected), atol=1e-5)


def test_dates_and_the_order_of_rows_change_nothing(sales):
    days = pd.Timestamp("2026-01-05") + pd.to_timedelta(7 * sales.data["week"], "D")
    dated = sales.data.assign(week=days.dt.strftime("%Y-%m-%d")).sample(frac=1, random_state=0)
    plain, other = (
        bnp.fit_regression(data, **sales.arguments, **TINY | {"draws": 20})
        for data in (sales.data.assign(week=7 * sales.data["week"]), dated)
    )
    np.testing.assert_allclose(plain.drift(), other.drift(), atol=1e-6)
    assert other.drift().loc["price"].index[0] == pd.Timestamp("2026-01-12")
    np.testing.assert_allclose(plain.drift(98), other.drift("2026-04-13"), atol=1e-6)
    assert len(other.plot_drift(until="2026-06-01").axes) == 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("week", [f"week[T.{week}]" for week in range(2, 13)]),
        ("C(week)", [f"week[T.{week}]" for week in range(2, 13)]),
        ("week[T.3]", ["week[T.3]"]),
        ("price", ["price"]),
        ("cost:price", ["price:cost"]),
        ("Intercept", ["Intercept"]),
    ],
)
def test_what_a_name_fixes(sales, name, expected):
    study = bnp.fit_regression.study(
        sales.data, "y ~ price * cost + C(week)", unit="unit", fixed=name
    )
    assert study.likelihood.scale.common.fixed_terms == expected
    assert len(study.terms) == 15 - len(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": ["size"]}, "'size', which is not a term of the formula"),
        ({"fixed": [1]}, "must be a list of terms"),
        ({"fixed": ["quality", "price", "cost"]}, "Every term is fixed"),
        ({"signs": {"cost": "-"}}, "'cost' is fixed, .* cannot be held to a sign"),
        ({"signs": {"quality": "+", "price": "-"}}, "there is no other"),
        ({"drift": True}, "must name the column of times"),
        ({"drift": "month"}, "no column 'month'"),
        ({"drift": "item"}, "the task's rows differ in their time"),
        ({"drift": "once"}, "holds one time"),
        ({"drift": "wave"}, "is not a date .* numbers or of dates"),
        ({"drift": "gappy"}, "the time is blank"),
    ],
)
def test_bad_arguments_are_refused(choices, options, message):
    data = choices.data.assign(once=1, wave="spring", gappy=lambda d: d.week.where(d.week > 1))
    with pytest.raises((ValueError, TypeError), match=message):
        bnp.fit_choice.study(data, **choices.arguments | options)


def test_new_rows_need_their_time_and_a_static_fit_has_no_paths(sales):
    fit = bnp.fit_regression(sales.data, **sales.arguments, **TINY | {"draws": 20})
    with pytest.raises(bnp.DataError, match="week"):
        fit.predict(sales.data.drop(columns="week"))
    with pytest.raises(ValueError, match="fitted without drift"):
        fit.at_time(1).drift()
    with pytest.raises(ValueError, match="does not take drift="):
        bnp.fit_funnel(sales.data, "~ cost", drift="week")


def test_a_pooled_model_may_fix_every_term(sales):
    study = bnp.fit_regression.study(sales.data, "y ~ cost", fixed=["Intercept", "cost"])
    assert study.terms == ("Intercept", "cost")


def test_weights_shift_the_paths_and_leave_a_fixed_term(fit):
    weighted = fit.weighted(np.exp(fit.unit_coefficients()["quality"]))
    gain = (weighted.coefficients() - fit.coefficients())["mean"]
    assert gain["quality"] > 0.02 and gain["cost"] == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(
        (weighted.drift() - fit.drift()).loc["quality", "mean"], gain["quality"]
    )
    assert weighted.spread().loc["cost", "mean"] == 0


def test_new_units_are_scored_from_their_history(fit, choices):
    rows = choices.data.query("unit <= 20").assign(unit=lambda data: data["unit"] + 1000)
    history, later = rows.query("week <= 9"), rows.query("week > 9")
    assert fit.log_scores(later, history=history).mean() > np.log(1 / 3) + 0.1
    assert len(fit.segmented(2).memberships(history)) == 20


@pytest.mark.parametrize("study", [data_gen.ranking_study, data_gen.dual_response_study])
def test_surveys_with_a_fixed_price_score_as_their_draws_do(study):
    survey = study(30, 6, seed=1)
    fit = bnp.fit_choice(
        survey.data, **survey.arguments, fixed="price", drift="task", **TINY | {"draws": 30}
    )
    row = fit.coefficients().loc["price"]
    assert abs(row["mean"] - survey.truth.unit_coefficients["price"].mean()) < 4 * row["sd"]
    first = survey.data.query("task == 2")
    expected = fit.at_time(2).log_scores(first)
    np.testing.assert_allclose(fit.log_scores(first), expected, atol=1e-5)


def test_maxdiff_utilities_drift():
    survey = data_gen.maxdiff_study(60, 8, items=5, seed=1)
    data = survey.data.assign(wave=1 + (survey.data["task"] > 4))
    # In the second wave, everyone's answers are the other way round.
    late = data["wave"] == 2
    data.loc[late, ["best", "worst"]] = data.loc[late, ["worst", "best"]].to_numpy()
    fit = bnp.fit_maxdiff(data, **survey.arguments, drift="wave", **TINY | {"draws": 50})
    first, second = (fit.at_time(wave).scores()["mean"] for wave in (1, 2))
    assert first.corr(second) < -0.8
    np.testing.assert_allclose(
        fit.log_scores(data[late]), fit.at_time(2).log_scores(data[late]), atol=1e-5
    )


def test_a_study_file_fits_and_predicts(sales, tmp_path):
    sales.data.assign(spare=1).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "study.toml").write_text(
        """model = "regression"
        data = "data.csv"
        formula = "y ~ price + cost"
        unit = "unit"
        fixed = ["cost"]
        drift = "week"
        engine = "gibbs"
        chains = 1
        draws = 30
        heterogeneity = { kind = "Normal" }"""
    )
    out = tmp_path / "out"
    main(["fit", str(tmp_path / "study.toml"), "--out", str(out)])
    assert list(pd.read_csv(out / "coefficients.csv")["term"]) == ["Intercept", "price", "cost"]
    assert len(pd.read_csv(out / "drift.csv")) == 24
    words = [out / "fit.nc", tmp_path / "data.csv", "--out", tmp_path / "predicted.csv"]
    main(["predict", *map(str, words)])
    expected = bnp.load(out / "fit.nc").predict(sales.data)["mean"]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "predicted.csv")["mean"], expected, atol=1e-4)


def test_an_export_runs_in_stan_and_is_collected(sales, tmp_path):
    study = bnp.fit_regression.study(sales.data, **sales.arguments, heterogeneity=bnp.Normal())
    folder, cmdstan = tmp_path / "run", tmp_path / "cmdstan"
    export(study, Settings(chains=1, draws=100, **QUIET), folder)
    # This make copies the program that is already compiled.
    cmdstan.mkdir()
    (cmdstan / "makefile").write_text(f"%: %.stan\n\tcp '{executable('censored')}' $@\n")
    environment = os.environ | {"CMDSTAN": str(cmdstan)}
    subprocess.run(["sh", folder / "run.sh"], env=environment, check=True, capture_output=True)
    main(["collect", str(folder), "--quiet"])
    fit, direct = (
        bnp.load(folder / "fit.nc"),
        bnp.fit_regression(sales.data, **sales.arguments, **TINY),
    )
    for table, other in (fit.coefficients(), direct.coefficients()), (fit.drift(), direct.drift()):
        assert (abs(table["mean"] - other["mean"]) < 0.6 * other["sd"]).all()


def test_shocks_that_pass_are_not_taken_for_drift():
    panel = data_gen.weekly_panel("regression", 40, 30, shocks=0.8, seed=1)
    fit = bnp.fit_regression(panel.data, **panel.arguments, drift="week", **TINY)
    assert not fit.drift_changes()["moved"].any()
    assert fit.drift().loc["Intercept", "mean"].std() < 0.2
    # A fitted week's prediction has that week's shock, and a new week's has room for its own.
    predicted = fit.predict(panel.data)["mean"].groupby(panel.data["week"]).mean()
    assert predicted.corr(panel.data.groupby("week")["y"].mean()) > 0.99
    later = fit.predict(panel.data.head(1).assign(week=31, price=0))
    assert 3 < (later["upper"] - later["lower"]).item() < 4.5


def test_auto_counts_how_hard_the_offsets_are_for_stan():
    """The intercepts are so well known that they pin a term which is constant within units."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(30), 6)
    data = pd.DataFrame({"unit": unit, "size": rng.normal(size=30)[unit]})
    data["y"] = data["size"] + rng.normal(size=30)[unit] + rng.normal(0, 0.01, len(unit))
    options = TINY | {"engine": "auto", "draws": 30, "shared_sigma": True}
    fit = bnp.fit_regression(data, "y ~ size", unit="unit", fixed="size", **options)
    assert fit.diagnostics.engine == "gibbs" and "more draws than" in fit.diagnostics.reason


def test_a_pooled_model_may_fix_some_terms(sales):
    options = sales.arguments | TINY | {"heterogeneity": bnp.Pooled(), "drift": None}
    fixed = bnp.fit_regression(sales.data, **options)
    plain = bnp.fit_regression(sales.data, **options | {"fixed": None}).coefficients()
    assert len(fixed.fixed_terms)
    assert ((fixed.coefficients()["mean"] - plain["mean"]).abs() < plain["sd"]).all()
