import numpy as np
import pytest
from scipy import stats

from pybnp import data_gen


def test_the_study_has_lenks_shape():
    sim = data_gen.lenk_conjoint(seed=1)
    tasks = sim.data.groupby(["respondent", "task"])
    assert tasks.ngroups == 326 * 8
    assert (tasks["brand"].nunique() == 4).all()
    assert (tasks["brand"].last() == "None").all()
    assert (tasks["chosen"].sum() == 1).all()
    assert sim.truth.error_covariance.loc["E", "E"] == 1
    assert sim.truth.covariate_effects.loc["pays_little", "price4"] == -0.661
    assert sim.data.equals(data_gen.lenk_conjoint(seed=1).data)


def test_none_is_chosen_as_often_as_the_correlated_errors_imply():
    sim = data_gen.lenk_conjoint(1, 60_000, spread=0, seed=2)
    tastes, products = sim.truth.unit_coefficients.iloc[0], sim.data.query("brand != 'None'")
    levels = tastes.index[5:]
    utility = products[levels] @ tastes[levels] + tastes["brand[" + products["brand"] + "]"].array
    shown = (products["brand"].to_numpy().reshape(-1, 3) == ["C", "D", "E"]).all(axis=1)
    leads = -utility.to_numpy().reshape(-1, 3)[shown]
    errors = stats.multivariate_normal(cov=sim.truth.error_covariance.iloc[2:, 2:])
    draws = errors.rvs(1000, random_state=0)
    expected = (draws[:, None] < leads).all(axis=2).mean()
    observed = sim.data["chosen"].to_numpy()[3::4][shown].mean()
    assert observed == pytest.approx(expected, abs=0.02)
    assert np.prod(stats.norm.cdf(leads), axis=1).mean() > observed + 0.02


@pytest.mark.parametrize("bad", [{"n_units": 0}, {"spread": -1}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        data_gen.lenk_conjoint(**bad)
