"""What a user does with `import arviz as az`, whichever release their Python has."""

import warnings
from functools import cache
from importlib import metadata

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from oracle import QUIET
from scipy import stats
from small_studies import STUDIES, small_study

import pybnp as bnp
from pybnp.fit import arviz_groups
from pybnp.fit.integration import integrals
from pybnp.inference import recording

pytestmark = [
    pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:Estimated shape parameter"),
    pytest.mark.filterwarnings("ignore:Importance sampling is unreliable"),
]
OLD = az.__version__.startswith("0.")
GIBBS = {"engine": "gibbs", "chains": 2, **QUIET}


@cache
def fitted(name, draws=40):
    function, data, arguments = small_study(name)
    return function(data, **arguments, **GIBBS, draws=draws)


def groups(tree):
    return set(tree.groups() if OLD else tree.children)


def loo(tree):
    result = az.loo(tree, pointwise=True)
    return result.loo_i if OLD else result.elpd_i


@pytest.mark.parametrize("name", STUDIES)
def test_every_family_has_a_summary_traces_loo_and_predictive_plots(name):
    fit = fitted(name)
    tree = fit.to_arviz()
    summary = az.summary(tree, round_to="none")
    term = fit.terms[0]
    expected = fit.coefficients().loc[term, "mean"]
    assert summary.loc[f"population_mean[{term}]", "mean"] == pytest.approx(expected)
    assert np.isfinite(loo(tree)).all()
    for outcome, observed in tree["observed_data"].data_vars.items():
        drawn = tree["posterior_predictive"][outcome]
        assert drawn.shape == (2, 40, len(observed)) and drawn.dtype == observed.dtype
        means = drawn.mean("row")
        assert abs(observed.mean() - means.mean()) < 4 * means.std()
    az.plot_trace(tree, var_names=["population_mean"])
    if OLD:
        az.plot_ppc(tree, num_pp_samples=5)
    else:
        az.plot_ppc_dist(tree, num_samples=5, kind="ecdf")
    assert all(plt.figure(number).axes[0].has_data() for number in plt.get_fignums())
    plt.close("all")


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("pooled logit", "task"),
        ("logit", "task"),
        ("funnel", "task"),
        ("density", "task"),
        ("rates", "task"),
        ("logit", "unit"),
        ("regression", "unit"),
        ("market types", "market"),
    ],
)
def test_loo_is_that_of_compare_wherever_it_is_reliable(name, target):
    fit = fitted(name, 100 if target == "market" else 200)
    ours = bnp.compare({"fit": fit}, target, method="loo", pointwise=True)["fit"]
    tree = fit.to_arviz(target=target)
    theirs, shapes = loo(tree), az.loo(tree, pointwise=True).pareto_k.values
    (piece,) = theirs.dims
    if piece == "row" and ours.index.nlevels > 1:
        labels = list(
            zip(*(tree["constant_data"][x].values for x in ("unit", "task")), strict=True)
        )
    elif piece == "row":
        labels = small_study(name)[1].index[theirs["row"].values]
    else:
        labels, ours.index = theirs[piece].values, ours.index.get_level_values(-1)
    reliable = shapes < (0.5 if target == "task" else np.inf)
    assert reliable.mean() > 0.7
    gaps = np.abs(theirs.values - ours.loc[labels].to_numpy())[reliable]
    # `compare` also integrates a few tasks whose Pareto k it happens to estimate higher.
    assert gaps.max() < 0.3
    # Each of three markets has a heavy tail, which the two smooth over different lengths.
    assert np.quantile(gaps, 0.9) < 0.02 or target == "market"


def test_rows_and_draws_line_up_with_the_table_and_the_posterior(monkeypatch):
    monkeypatch.setattr(recording, "_SNAPSHOTS", 60)
    data = small_study("regression")[1].sample(frac=1, random_state=1).assign(x=lambda t: t["unit"])
    fit = bnp.fit_regression(data, "I(y / 2) ~ x", **GIBBS, draws=100)
    tree = fit.to_arviz(draws=10)
    (scores,) = tree["log_likelihood"].data_vars.values()
    assert scores.shape == (2, 10, len(data)) and scores.name == "I(y | 2)"
    np.testing.assert_allclose(tree["observed_data"][scores.name], data["y"] / 2)
    draws = {name: x.sel(draw=scores["draw"]) for name, x in tree["posterior"].data_vars.items()}
    means = draws["population_mean"].values @ [np.ones(len(data)), data["x"]]
    expected = stats.norm.logpdf(data["y"] / 2, means, draws["sigma"].values[..., None])
    np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_choices_are_codes_of_the_alternatives():
    _, data, arguments = small_study("logit")
    tree = fitted("logit").to_arviz()
    choice, scores = tree["observed_data"]["choice"], tree["log_likelihood"]["choice"]
    rows = data.iloc[choice["row"].values]
    assert rows["chosen"].all() and len(rows) == data["chosen"].sum()
    labels = np.array(choice.attrs["levels"])[choice]
    assert list(labels) == list(rows[arguments["alternative"]].astype(str))
    total = tree["posterior"]["total_log_likelihood"]
    np.testing.assert_allclose(scores.sum("row"), total, rtol=1e-5)


def test_chains_stay_whole_where_the_integrals_afford_fewer_draws(monkeypatch):
    monkeypatch.setattr(integrals, "_EXACT_VALUES", 1)
    tree = fitted("regression", 200).to_arviz(target="unit")
    assert tree["log_likelihood"]["y"].shape == (2, 100, 12)


def test_a_saved_fit_holds_no_outcomes_and_takes_its_data_again(tmp_path):
    fit, data = fitted("tobit"), small_study("tobit")[1]
    before = fit.to_arviz()
    fit.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as saved:
        assert set(saved.children) == {"posterior", "pybnp"}
    loaded = bnp.load(tmp_path / "fit.nc")
    assert groups(loaded.to_arviz()) == groups(fit.to_arviz(draws=0)) == {"posterior"}
    after = loaded.to_arviz(data)
    for group in ("log_likelihood", "posterior_predictive", "observed_data"):
        xr.testing.assert_equal(after[group]["y"], before[group]["y"])
    with pytest.raises(bnp.DataError, match="does not hold its data"):
        loaded.to_arviz(target="unit")
    with pytest.raises(bnp.DataError, match="not the data"):
        loaded.to_arviz(data[1:])


def test_the_posterior_is_still_given_if_the_data_are_gone_or_huge(tmp_path, monkeypatch):
    function, data, arguments = small_study("rates")
    data.to_csv(path := tmp_path / "rates.csv", index=False)
    fit = function(path, **arguments, **GIBBS, draws=20)
    monkeypatch.setattr(arviz_groups, "_MOST_VALUES", 100)
    with pytest.warns(UserWarning, match="only the posterior.*draws="):
        assert groups(fit.to_arviz()) == {"posterior"}
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert "log_likelihood" in groups(fit.to_arviz(draws=5))
    path.unlink()
    with pytest.warns(UserWarning, match="only the posterior"):
        assert groups(fit.to_arviz()) == {"posterior"}


@pytest.mark.parametrize("options", [{"target": "row"}, {"target": "market"}, {"draws": -1}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(ValueError, match=r"target|draws"):
        fitted("tobit").to_arviz(**options)


def test_without_arviz_itself_it_is_a_tree(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    fit = fitted("rates")
    monkeypatch.setattr(metadata, "version", absent)
    assert isinstance(fit.to_arviz(), xr.DataTree)
