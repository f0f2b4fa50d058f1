from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, comb, logsumexp

import pybnp as bnp
from pybnp.fit.integration import sandwich
from pybnp.tables.groups import Columns, find_groups

pytestmark = pytest.mark.filterwarnings(
    "ignore::pybnp.ConvergenceWarning", "ignore:Importance sampling is unreliable"
)
QUICK = {"folds": 2, "refit": {"draws": 100}, "progress": False}


def without_data(fit):
    loaded = copy(fit)
    loaded.study = None
    return loaded


def pooled(quick, data, formula="y ~ x", **options):
    return quick(bnp.fit_regression, data, formula=formula, heterogeneity=bnp.Pooled(), **options)


def test_the_table_follows_from_the_pointwise_scores(logits):
    table, each = (bnp.compare(logits, method="loo", pointwise=flag) for flag in (False, True))
    assert list(table.index) == ["normal", "pooled"]
    assert each.index.names == ["household", "trip"]
    np.testing.assert_allclose(table["score"], each.sum()[table.index])
    by_unit = (each["pooled"] - each["normal"]).groupby("household").sum()
    assert table["difference"]["pooled"] == pytest.approx(by_unit.sum())
    assert table["difference_se"]["pooled"] == pytest.approx(by_unit.std() * np.sqrt(40))


@pytest.mark.parametrize(("within", "chosen"), [(0, "normal"), (100, "pooled")])
def test_chosen_is_the_simplest_that_ties(linear, within, chosen):
    fits = {name: linear[name] for name in ("pooled", "normal")}
    table = bnp.compare(fits, "unit", method="loo", within=within)
    assert list(table.index[table["chosen"]]) == [chosen]


def test_a_pooled_regression_matches_least_squares(panel, quick):
    data = panel.data
    table = bnp.compare({"fit": pooled(quick, data, draws=1000)}).iloc[0]
    design, n = np.column_stack([np.ones(len(data)), data["x"]]), len(data)
    hat = design @ np.linalg.pinv(design)
    errors, rest = data["y"] - hat @ data["y"], 1 - np.diag(hat)
    variances = (errors @ errors - errors**2 / rest) / (n - 3) / rest
    left_out = stats.t.logpdf(errors / rest, n - 3, scale=np.sqrt(variances))
    assert table["score"] == pytest.approx(left_out.sum(), abs=0.4)
    highest = stats.norm.logpdf(errors, scale=errors.std(ddof=0)).sum()
    assert table["extra_bic"] == pytest.approx(-2 * highest + 3 * np.log(n), abs=1)


def test_held_out_tasks_are_the_fits_own_log_scores(logits, choices):
    new = choices.data[choices.data["trip"] < 3].assign(price=lambda rows: 4 - rows["price"])
    table = bnp.compare(logits, holdout=new)
    for name, fit in logits.items():
        assert table["score"][name] == pytest.approx(fit.log_scores(new).sum())
    assert set(table["method"]) == {"holdout"}


def test_a_new_units_rows_are_scored_jointly(logits, choices):
    """By the chain rule, that is its first task, then the second given the first."""
    fit, data = logits["normal"], choices.data
    first = data[(data["household"] <= 10) & (data["trip"] == 1)].copy()
    first["household"] += 1000
    # The same choice again is what the first one says most about.
    second = first.assign(trip=2)
    alone = fit.log_scores(first).to_numpy()
    chain = alone + fit.log_scores(second, history=first).to_numpy()
    new = pd.concat([first, second])
    found = bnp.compare({"fit": fit}, "unit", new, pointwise=True)["fit"]
    np.testing.assert_allclose(found, chain, atol=0.15)
    assert np.abs(found - chain).mean() < np.abs(found - 2 * alone).mean() / 2


def test_new_markets_reward_the_hdp(linear, panel):
    new = panel.data.assign(unit=panel.data["unit"] + 1000, market=panel.data["market"] + 100)
    each = bnp.compare(linear, "market", new, pointwise=True)
    assert list(each.index) == [101, 102, 103, 104, 105]
    assert each["hdp"].sum() > each["normal"].sum() > each["pooled"].sum()


@pytest.mark.parametrize(
    ("target", "unit", "market", "message"),
    [
        ("task", 1000, 0, "units must be known, but '1001'"),
        ("unit", 0, 0, "units must be new, but '1'"),
        ("unit", 1000, 100, "markets must be known, but '101'"),
        ("market", 1000, 0, "markets must be new, but '1'"),
        ("market", 0, 100, "units must be new"),
    ],
)
def test_a_holdout_must_suit_the_target(linear, panel, target, unit, market, message):
    data = panel.data.iloc[1:]
    new = data.assign(unit=data["unit"] + unit, market=data["market"] + market)
    with pytest.raises(bnp.DataError, match=message):
        bnp.compare(linear, target, new)


def test_the_fitted_rows_are_no_holdout(linear, panel):
    with pytest.raises(bnp.DataError, match="is the fitted data"):
        bnp.compare(linear, holdout=panel.data.copy())


@pytest.mark.parametrize("unused", [{"folds": 3}, {"refit": {"draws": 50}}])
def test_arguments_for_refits_are_refused_where_there_are_none(linear, panel, unused):
    for way in ({"holdout": panel.data.head(20)}, {"method": "loo"}):
        with pytest.raises(ValueError, match="is for refits"):
            bnp.compare(linear, **way, **unused)


def test_different_data_are_refused(linear, logits, panel, quick):
    data = panel.data
    for other, message in [
        (pooled(quick, data.iloc[1:]), "different data"),
        (pooled(quick, data.assign(y=data["y"] + 1)), "different data"),
        (pooled(quick, data, "I(2 * y) ~ x"), "different outcomes"),
        (logits["pooled"], "different scales"),
    ]:
        with pytest.raises(bnp.DataError, match=message):
            bnp.compare({"normal": linear["normal"], "other": other})


def test_order_columns_and_files_do_not_make_data_different(panel, quick, tmp_path):
    data = panel.data.round(6)
    data.to_csv(tmp_path / "panel.csv", sep=";", index=False)
    same = {
        "frame": pooled(quick, data),
        "shuffled": pooled(quick, data.sample(frac=1, random_state=0)),
        "file": pooled(quick, tmp_path / "panel.csv"),
    }
    for names in (["frame", "shuffled", "file"], ["file", "shuffled"]):
        table = bnp.compare({name: same[name] for name in names}, "unit", unit="unit", method="loo")
        np.testing.assert_allclose(table["difference"], 0, atol=1e-6)
    own = {c: pooled(quick, data[["y", c]], f"y ~ {c}") for c in ("x", "income")}
    assert len(bnp.compare(own)) == 2


def test_a_loaded_fit_needs_its_data(linear, panel, tmp_path):
    linear["normal"].save(tmp_path / "fit.nc")
    fits = {"normal": bnp.load(tmp_path / "fit.nc")}
    with pytest.raises(bnp.DataError, match="as data="):
        bnp.compare(fits)
    with pytest.raises(bnp.DataError, match="not the data that 'normal'"):
        bnp.compare(fits, data=panel.data.iloc[1:])
    found = bnp.compare(fits, "unit", data=panel.data.iloc[::-1], method="loo")
    expected = bnp.compare({"normal": linear["normal"]}, "unit", method="loo")
    pd.testing.assert_frame_equal(found, expected)


def test_an_unconverged_fit_is_marked(panel, quick):
    fits = {"short": pooled(quick, panel.data, draws=40), "long": pooled(quick, panel.data)}
    with pytest.warns(bnp.ConvergenceWarning, match="'short'"):
        table = bnp.compare(fits, holdout=panel.data.iloc[::2])
    assert table["converged"].to_dict() == {"short": False, "long": True}


def test_a_high_pareto_k_sends_every_fit_to_refits(linear, panel, quick):
    fits = {"covariate": linear["pooled"], "plain": pooled(quick, panel.data)}
    with pytest.warns(UserWarning, match="Pareto k.*All fits are scored by 2 refits"):
        table = bnp.compare(fits, "market", market="market", **QUICK)
    assert set(table["method"]) == {"2-fold"}
    assert "unreliable" in table.attrs["notes"][0]
    with ThreadPoolExecutor(2) as pool:
        again = bnp.compare(fits, "market", market="market", method="kfold", executor=pool, **QUICK)
    np.testing.assert_array_equal(again["score"], table["score"])


def test_too_few_effective_points_count_as_unreliable(tobit, monkeypatch):
    """Points from quadratics that are far too sharp miss most of each unit's posterior."""
    curvature = sandwich.curvature
    monkeypatch.setattr(sandwich, "curvature", lambda *given: 100 * curvature(*given))
    with pytest.warns(UserWarning, match="20 of 20 units.*too few effective"):
        assert bnp.compare({"fit": tobit}, "unit", method="loo")["unreliable"].item() == 20


def test_refits_survive_a_level_and_a_covariate_of_one_unit(panel, quick):
    data = panel.data.assign(brand=np.where(panel.data["unit"] == 1, "rare", "usual"))
    covariates = pd.DataFrame({"unit": range(1, 51), "size": ["big"] + ["small"] * 49})
    fits = {
        "level": pooled(quick, data, "y ~ x + brand", unit="unit"),
        "covariate": without_data(pooled(quick, data, unit="unit", unit_covariates=covariates)),
    }
    table = bnp.compare(fits, "unit", method="kfold", **QUICK)
    assert np.isfinite(table["score"]).all()
    assert sum("from the prior" in note for note in table.attrs["notes"]) == 2


def test_folds_keep_pieces_whole_and_parents_present(choices):
    data, columns = choices.data, Columns("trip", "household", "market")
    for target, piece, parent in [
        ("task", ["household", "trip"], "household"),
        ("unit", ["household"], "market"),
    ]:
        groups = find_groups(data, np.flatnonzero(data["chosen"]), columns, target)
        folded = data.assign(fold=groups.folds(4, np.random.default_rng(0))[groups.of_row])
        assert (folded.groupby(piece)["fold"].nunique() == 1).all()
        assert (folded.groupby(parent)["fold"].nunique() == 4).all()


def test_a_probit_kernel_and_signs_compare_with_a_logit(logits, choices, quick):
    options = choices.arguments | {"heterogeneity": bnp.Pooled(), "signs": {"price": "-"}}
    probit = quick(bnp.fit_choice, choices.data, **options, kernel="probit")
    fits = {"logit": logits["pooled"], "probit": probit}
    table = bnp.compare(fits, method="loo")
    assert -6 < table["difference"].min() < 0
    assert table["extra_parameters"].to_dict() == {"logit": 4, "probit": 6}
    inside = probit.log_scores(choices.data).sum()
    assert 2 < inside - table["score"]["probit"] < 9
    assert not bnp.predictive_check(probit, replicates=100).table["outside"]["share"].any()


def test_a_density_scores_its_points(densities, points):
    new = points.iloc[::3]
    each = bnp.compare(densities, holdout=new, pointwise=True)
    for name, fit in densities.items():
        np.testing.assert_allclose(each[name][new.index], fit.log_scores(new))
    assert bnp.compare(densities, "unit", method="loo").index[0] == "types"


@pytest.mark.parametrize("target", ["task", "unit"])
def test_a_funnel_scores_whole_leads_and_firms(funnels, target):
    data = funnels["normal"].study.arguments["data"]
    left_out = bnp.compare(funnels, target, method="loo", pointwise=True)
    assert len(left_out) == data["lead" if target == "task" else "firm"].nunique()
    assert left_out["normal"].sum() > left_out["pooled"].sum()
    refitted = bnp.compare({"pooled": funnels["pooled"]}, target, method="kfold", **QUICK)
    assert refitted["score"].item() == pytest.approx(left_out["pooled"].sum(), rel=0.03)


def test_a_fitted_lead_is_no_holdout(funnels):
    with pytest.raises(bnp.DataError, match="leads must be new"):
        bnp.compare(funnels, holdout=funnels["normal"].study.arguments["data"].iloc[:50])


def test_rates_match_the_beta_binomial(rates):
    data = rates.study.arguments["data"]
    alpha, beta = rates.posterior.trace["shared"].reshape(-1, 2).T[:, :, None]
    hits, trials = (data[name].to_numpy().reshape(-1, 2) for name in ("successes", "trials"))
    wins, losses = hits.sum(axis=1), (trials - hits).sum(axis=1)
    whole = betaln(alpha + wins, beta + losses) - betaln(alpha, beta)
    whole += np.log(comb(trials, hits)).sum(axis=1)
    last = whole - stats.betabinom.logpmf(hits[:, 0], trials[:, 0], alpha, beta)
    for target, draws, rows in (("unit", whole, slice(None)), ("task", last, slice(1, None, 2))):
        found = bnp.compare({"fit": rates}, target, method="loo", pointwise=True)["fit"]
        expected = np.log(len(draws)) - logsumexp(-draws, axis=0)
        np.testing.assert_allclose(found.iloc[rows], expected, atol=0.05)
    table = bnp.compare({"fit": rates}, holdout=data.iloc[::3]).iloc[0]
    assert table["score"] == pytest.approx(rates.log_scores(data.iloc[::3]).sum())
    assert table["extra_log_likelihood"] == pytest.approx(whole.sum(axis=1).mean())
    assert bnp.compare({"fit": rates}, "unit", method="kfold", **QUICK)["score"].item() < 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "household"}, "target must be"),
        ({"target": "market"}, "as market="),
        ({"method": "waic"}, "method must be"),
        ({"folds": 1}, "folds must be"),
        ({"within": -1}, "within must be"),
        ({"method": "loo", "holdout": "new.csv"}, "takes no holdout"),
        ({"target": "market", "market": "trip"}, "two markets"),
    ],
)
def test_bad_arguments(logits, options, message):
    with pytest.raises(ValueError, match=message):
        bnp.compare(logits, **options)


def test_fits_come_by_name(logits):
    with pytest.raises(TypeError, match="by name"):
        bnp.compare(list(logits.values()))
