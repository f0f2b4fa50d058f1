"""Predictions for new units, against the closed form that a probit has."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import pybnp as bnp
from pybnp.fit import predictive

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")


@pytest.fixture(scope="module")
def study():
    sim = bnp.data_gen.probit_panel(80, 20, seed=1)
    unit = sim.data["unit"]
    data = sim.data.assign(market=unit % 2, age=unit % 3 - 1.0)
    quick = {"engine": "gibbs", "chains": 1, "draws": 50, "seed": 1}
    options = {"heterogeneity": bnp.HDP("market"), "unit_covariates": ["age"]}
    return bnp.fit_probit(data, **sim.arguments, **options, **quick), data


def closed_form(fit, rows):
    """Over a normal b, the mean of Phi(x'b) is Phi(x'mean / sqrt(1 + x' covariance x))."""
    table, total = fit.layout.read(rows, outcomes=False), 0
    x = table.design @ fit.posterior.scale.matrix
    traits, market = table.units.covariates[table.row_unit], table.units.market[table.row_unit]
    for state in fit.posterior.draws:
        means = x @ state.means.T + (x * (traits @ state.effects)).sum(axis=1, keepdims=True)
        covariances = np.linalg.inv(state.roots @ state.roots.transpose(0, 2, 1))
        variances = np.einsum("ra,kab,rb->rk", x, covariances, x)
        chances = norm.cdf(means / np.sqrt(1 + variances))
        total += (state.market_weights()[market] * chances).sum(axis=1)
    return pd.Series(total / len(fit.posterior.draws), rows.index[table.source_row]).sort_index()


@pytest.mark.parametrize("many_rows", [10, 10**6])
def test_new_units_match_the_closed_form_in_short_and_long_tables(study, many_rows, monkeypatch):
    fit, data = study
    monkeypatch.setattr(predictive.PredictiveFit, "many_rows", many_rows)
    # Runs of alike units are predicted as one.
    rows = data.iloc[::4].assign(unit=1000 + np.arange(400))
    exact, errors = closed_form(fit, rows), []
    # All rows share one seed's points, and so err together.
    for seed in range(6):
        monkeypatch.setattr(fit, "posterior", replace(fit.posterior, seed=seed))
        errors.append(fit.predict(rows)["mean"] - exact)
    # 1,024 random draws would miss by about 0.01, and 4,000 by half as much.
    assert np.sqrt(np.square(errors).mean()) < (0.005 if many_rows < len(rows) else 0.01)


def test_a_unit_is_predicted_as_it_would_be_alone(study):
    fit, data = study
    rows = data.iloc[:60:5].assign(unit=[1, 1, 500, 501, 502, 2, 503, 504, 505, 3, 3, 3])
    rows = rows.assign(market=rows["unit"] % 2 * (rows["unit"] < 500), age=rows["unit"] // 504)
    together, new = fit.predict(rows), rows["unit"] >= 500
    pd.testing.assert_frame_equal(together[new].iloc[[1, 4]], fit.predict(rows[new].iloc[[1, 4]]))
    assert np.allclose(together["mean"][~new], fit.predict(rows[~new])["mean"])


def test_the_cores_change_nothing(study, monkeypatch):
    fit, data = study
    monkeypatch.setattr(predictive.PredictiveFit, "many_rows", 10)
    rows, results = data.head(60).assign(unit=np.arange(60) // 20 * 500 + 1), []
    for cores in (1, 3):
        monkeypatch.setattr(predictive.loky, "cpu_count", lambda cores=cores: cores)
        results.append(fit.predict(rows))
    pd.testing.assert_frame_equal(*results, check_exact=True)
