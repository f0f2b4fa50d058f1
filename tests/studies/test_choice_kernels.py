"""Signs and the probit kernel, as users reach them."""

import numpy as np
import pandas as pd
import pytest
from oracle import QUIET
from scipy import stats

import pybnp as bnp

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
TINY = {"engine": "gibbs", "chains": 1, "draws": 40, **QUIET}
SIM = bnp.data_gen.lenk_conjoint(40, 6, seed=1)
# The true effect of high performance is positive, so the data push against this sign.
SIGNS = {"high_performance": "-"}
ARGUMENTS = SIM.arguments | {
    "formula": "chosen ~ brand + high_performance",
    "unit_covariates": None,
}


@pytest.fixture(scope="module")
def probit():
    return bnp.fit_choice(SIM.data, **ARGUMENTS, signs=SIGNS, heterogeneity=bnp.Normal(), **TINY)


@pytest.fixture(scope="module")
def logit():
    arguments = ARGUMENTS | {"kernel": "logit", "signs": SIGNS}
    return bnp.fit_choice(SIM.data, **arguments, heterogeneity=bnp.Normal(), **TINY)


def study(data=SIM.data, **changes):
    return bnp.fit_choice.study(data, **ARGUMENTS | changes)


def scenario(brands="ABC", respondent=1, high=0):
    return pd.DataFrame({"respondent": respondent, "brand": list(brands), "high_performance": high})


@pytest.mark.parametrize("kernel", ["logit", "probit"])
def test_a_sign_holds_in_every_draw_and_for_new_units(kernel, request):
    fit = request.getfixturevalue(kernel)
    history = SIM.data.query("respondent == 1").assign(respondent="met")
    rows = pd.concat([scenario("A", who) for who in (1, "new", "met")])
    source = fit.unit_source(fit.layout.read(rows, outcomes=False).units, history)
    assert set(source.basis()) == {"own posterior", "population", "history"}
    assert max(fit.posterior.scale.to_user(own.T)[:, -1].max() for own, _ in source) < 0
    assert fit.unit_coefficients()["high_performance"].max() < 0
    assert fit.coefficients().loc["high_performance", "upper"] < 0
    plain, high = (fit.predict(scenario(high=[level, 0, 0]))["mean"][0] for level in (0, 1))
    # The held coefficient may round to zero here. The free one would raise the share.
    assert high <= plain


def test_a_long_table_is_simulated_to_the_integrated_answer(probit, monkeypatch):
    rows = SIM.data.query("respondent <= 3")
    integrated = probit.predict(rows)["mean"]
    monkeypatch.setattr(type(probit), "many_rows", 10)
    # One draw's simulation is off by about 0.015, and the draws average that out.
    errors = probit.predict(rows)["mean"] - integrated
    assert 0 < errors.std() < 0.025 / np.sqrt(len(probit.posterior.draws))


def test_predictions_average_scipys_probability_over_the_draws(probit):
    chances = []
    for state, sigma in zip(probit.posterior.draws, probit._covariances(), strict=True):
        tastes = probit.posterior.scale.to_user(state.coefficients[:, 0])
        contrast = np.array([[-1, 0, 1, 0, 0], [-1, 0, 0, 0, 1], [-1, 0, 0, 0, 0]])
        normal = stats.multivariate_normal(cov=contrast @ sigma @ contrast.T, seed=0)
        chances.append(normal.cdf(-contrast @ tastes[:5]))
    assert probit.predict(scenario("ACE"))["mean"][0] == pytest.approx(np.mean(chances), abs=1e-3)


def test_scores_are_the_predictions_of_what_was_chosen(probit):
    rows = SIM.data.query("respondent <= 3")
    predicted = probit.predict(rows)["mean"][rows["chosen"] == 1]
    np.testing.assert_allclose(np.exp(probit.log_scores(rows)), predicted, atol=2e-3)


def test_the_covariance_is_reported_by_brand_on_either_scale(probit):
    table = probit.error_covariance()
    matrix = table["mean"].unstack()
    assert list(matrix.index) == list(matrix.columns) == list("ABCDE")
    assert np.diag(matrix).mean() == pytest.approx(1)
    fixed = probit.error_covariance(reference="E").loc[("E", "E")]
    assert fixed.tolist() == pytest.approx([1, 0, 1, 1])
    with pytest.raises(ValueError, match="reference must be one of"):
        probit.error_covariance(reference="Z")
    traced = probit.parameters()["mean"]["error_cov[A, C]"]
    assert matrix.loc["C", "A"] == pytest.approx(traced)
    assert probit.error_correlation()["mean"].abs().max() == pytest.approx(1)
    assert {name: x.shape for name, x in probit.posterior.draws.parameters.items()} == {
        "error_covariance": (40, 14)
    }


def test_a_saved_fit_predicts_the_same(probit, tmp_path):
    probit.save(tmp_path / "fit.nc")
    loaded = bnp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(scenario()), probit.predict(scenario()))
    pd.testing.assert_frame_equal(loaded.error_covariance(), probit.error_covariance())


def test_without_none_the_differences_are_reported():
    errors = study(**without_none()).likelihood.errors
    assert errors.identified == ("B - A", "C - A", "D - A", "E - A")
    np.testing.assert_allclose(errors.covariance(np.zeros(9)), (np.eye(4) + 1) / 2)


def without_none():
    products = SIM.data.query("brand != 'None'")
    answered = products.groupby(["respondent", "task"])["chosen"].transform("sum") == 1
    return {"data": products[answered], "none": None}


def by_position():
    data = SIM.data.assign(position=np.arange(len(SIM.data)) % 4 + 1)
    options = {"alternative": "position", "brand": "brand", "none": 4}
    return data, options | {"formula": "chosen ~ high_performance"}


def test_brands_may_have_their_own_column_in_a_shuffled_file(tmp_path):
    data, options = by_position()
    data.sample(frac=1, random_state=0).to_csv(tmp_path / "study.csv", index=False)
    read, plain = study(tmp_path / "study.csv", **options).table, study().table
    assert read.layout.brands == tuple("ABCDE")
    np.testing.assert_array_equal(read.brand, plain.brand)
    with pytest.raises(bnp.DataError, match=r"column 'brand': the brand 'Z' is not among"):
        read.layout.read(data.replace({"brand": {"C": "Z"}}), outcomes=False)


def test_twins_split_their_share_although_no_fitted_task_had_any():
    data, options = by_position()
    prepared = study(data, **options)
    twins = pd.DataFrame({"position": [1, 2, 3], "brand": list("AAB"), "high_performance": 0})
    table = prepared.table.layout.read(twins, outcomes=False)
    likelihood = prepared.kind.likelihood(table, prepared.likelihood.scale)
    # Independent errors stay independent: None wins only if all three fall below zero.
    shares = likelihood.expected(np.zeros((1, 1)), {"error_covariance": np.zeros(14)})
    np.testing.assert_allclose(shares, [7 / 24] * 3 + [1 / 8], atol=1e-3)


def test_brands_that_never_meet_are_noted():
    shown = SIM.data.groupby(["respondent", "task"])["brand"].transform("sum")
    apart = SIM.data[~(shown.str.contains("A") & shown.str.contains("B"))]
    assert "No task shows 'A with B'" in " ".join(study(apart).table.notes)


def many(n_brands, size, n_tasks=30):
    rng = np.random.default_rng(0)
    shown = rng.random((n_tasks, n_brands)).argsort()[:, :size].ravel()
    task, slot = np.divmod(np.arange(len(shown)), size)
    columns = {"respondent": task // 5, "task": task, "brand": shown, "chosen": slot == 0}
    data = pd.DataFrame(columns).assign(price=rng.random(len(shown)))
    return {"data": data, "formula": "chosen ~ price", "none": None}


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"signs": {"cost": "-"}}, bnp.DataError, "'cost', which is not a term.*high_perf"),
        ({"signs": {"high_performance": "up"}}, ValueError, r"must be '\+' or '-'"),
        ({"signs": ["high_performance"]}, TypeError, "must map terms"),
        ({"kernel": "nested"}, ValueError, "'logit' or 'probit'"),
        ({"kernel": "logit", "brand": "brand"}, ValueError, "takes kernel='probit'"),
        ({"brand": "brnad"}, bnp.DataError, "nearest names are 'brand'"),
        (many(13, 13), bnp.DataError, "offers 13 alternatives"),
        (many(25, 6), bnp.DataError, "holds 25 brands"),
        (many(20, 10, 1200), bnp.DataError, "too many combinations"),
        (
            many(3, 2) | {"data": many(3, 2)["data"].assign(make="x"), "brand": "make"},
            bnp.DataError,
            "one brand",
        ),
    ],
)
def test_bad_arguments_are_refused_before_sampling(changes, error, message):
    with pytest.raises(error, match=message):
        study(**changes)
