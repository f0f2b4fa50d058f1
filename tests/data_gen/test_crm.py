"""The funnel generators follow the model that they state."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pybnp import data_gen

TERMS = ["Intercept", "downloads", "trade_shows", "conferences", "requests", "rank", "price"]


@pytest.fixture(scope="module")
def sim():
    return data_gen.crm_logs(600, seed=1)


def index_of(rows, coefficients, stage, part):
    design = rows.assign(Intercept=1.0)[TERMS].to_numpy()
    return (design * coefficients[[f"{stage}:{part}:{term}" for term in TERMS]].to_numpy()).sum(1)


def test_the_seed_fixes_the_logs():
    one, again, other = (data_gen.crm_logs(30, seed=seed) for seed in (1, 1, 2))
    for name in ("data", "activities", "stage_log", "stage_dates", "leads"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(again, name))
        assert not getattr(one, name).equals(getattr(other, name))


def test_the_logs_are_as_untidy_as_promised(sim):
    sizes = sim.leads.drop_duplicates().groupby("firm").size()
    assert (len(sizes), sizes.sum()) == (600, 8100)
    assert sizes.max() > 10 * sizes.min()
    assert sim.stage_log.duplicated().any() and sim.leads.duplicated().any()
    assert sum(map(len, sim.activity_files)) > len(sim.activities)
    assert max(sim.stage_log["time"].max(), sim.activities["time"].max()) <= sim.as_of
    won = sim.activities["lead"].map(sim.stage_dates.set_index("lead")["won"])
    assert (sim.activities["time"] > won).any()
    assert sim.truth.market_types.value_counts().sort_index().tolist() == [10, 3, 4, 3]


@pytest.mark.parametrize("stage", ["contacted", "qualified", "proposal"])
def test_moves_and_times_follow_the_true_coefficients(sim, stage):
    rows = sim.data[sim.data["stage"] == stage]
    own = sim.truth.unit_coefficients.loc[rows["firm"]]
    centre, sigma = index_of(rows, own, stage, "time"), sim.truth.stage_sigma[stage]

    def share_by(times):
        return stats.norm.cdf(np.log((times - rows["entered"]) / pd.Timedelta("1D")), centre, sigma)

    chance = stats.norm.cdf(index_of(rows, own, stage, "moves")) * share_by(sim.as_of)
    moved = (rows["status"] == "moved").to_numpy()
    for half in (chance > np.median(chance), chance <= np.median(chance)):
        error = np.sqrt((chance * (1 - chance))[half].sum())
        assert abs((moved - chance)[half].sum()) < 3.5 * error
    uniform = (share_by(rows["exited"]) / share_by(sim.as_of))[moved]
    assert stats.kstest(uniform, "uniform").pvalue > 0.001


def test_the_true_model_tells_the_segments_apart(sim):
    scores = pd.DataFrame(0.0, sim.truth.memberships.index, sim.truth.shares.index)
    for stage, rows in sim.data.groupby("stage", observed=True):
        moved = rows["status"] == "moved"
        days = (rows["exited"].where(moved, sim.as_of) - rows["entered"]) / pd.Timedelta("1D")
        for segment in scores:
            means = sim.truth.segment_coefficients.loc[[segment]]
            chance = stats.norm.cdf(index_of(rows, means, stage, "moves"))
            time = stats.norm(index_of(rows, means, stage, "time"), sim.truth.stage_sigma[stage])
            terms = np.where(
                moved, chance * time.pdf(np.log(days)), 1 - chance * time.cdf(np.log(days))
            )
            by_firm = pd.Series(np.log(terms)).groupby(rows["firm"].to_numpy()).sum()
            scores[segment] = scores[segment].add(by_firm, fill_value=0)
    assert (scores.idxmax(axis=1) == sim.truth.memberships).mean() > 0.85


def test_a_simple_funnel_has_its_share_and_median():
    data = data_gen.simple_funnel(follow_up=1e6, lost_share=0.4, seed=1).data
    shares = data["status"].value_counts(normalize=True)
    assert shares[["moved", "lost"]].tolist() == pytest.approx([0.5, 0.2], abs=0.012)
    days = (data["exited"] - data["entered"])[data["status"] == "moved"]
    assert days.median() == pytest.approx(60, rel=0.03)
    assert np.log(days).std() == pytest.approx(0.8, rel=0.03)


def test_by_default_many_future_movers_are_still_open():
    status = data_gen.simple_funnel(seed=1).data["status"]
    assert set(status) == {"moved", "open"}
    assert 0.3 < (status == "moved").mean() < 0.38


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_leads": 5}, "n_leads"),
        ({"lost_share": 2}, "lost_share"),
        ({"sigma": 1.0}, "sigma"),
        ({"population": data_gen.THREE_SEGMENTS}, "FUNNEL_MARKET_TYPES"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        data_gen.crm_logs(30, **arguments)
