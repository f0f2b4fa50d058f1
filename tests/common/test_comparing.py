"""Likelihoods with the units integrated out, where each draw has its own offsets."""

import numpy as np
import pytest
from oracle import QUIET
from scipy import stats
from scipy.special import logsumexp

import pybnp as bnp
from pybnp import data_gen
from pybnp.fit.integration.integrals import integrate
from pybnp.fit.observed import Observed
from pybnp.model.parameters import with_scores

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
TINY = {"engine": "gibbs", "chains": 1, "draws": 200, "heterogeneity": bnp.Normal(), **QUIET}


@pytest.mark.parametrize("outcome", ["probit", "tobit", "regression"])
def test_integrals_equal_those_on_a_grid(outcome):
    """The fixed term is far from zero, so the intercepts swing with it from draw to draw."""
    population = data_gen.Population({"Intercept": (-1.0,)}, spread=0.7)
    panel = data_gen.weekly_panel(
        outcome, 40, 6, population, fixed={"year": 0.5}, drift={"Intercept": 0.7}, seed=1
    )
    data = panel.data.assign(year=panel.data["year"] + 2000)
    fit = getattr(bnp, f"fit_{outcome}")(data, **panel.arguments, **TINY)
    observed = Observed.read(fit, data, fitted=True)
    found = integrate(observed, 200, np.random.default_rng(0), n_points=64)
    grid, scores = np.linspace(-5, 5, 61), np.linspace(-4, 4, 1 if outcome == "probit" else 17)
    weights = [stats.norm.logpdf(own) - logsumexp(stats.norm.logpdf(own)) for own in (grid, scores)]
    for draw in (0, 70, 140):
        state, everyone = found.posterior.draws[draw], np.ones((1, 40))
        fits = [
            observed.likelihood.evaluate(
                (state.means[0] + z / state.roots[0]) * everyone,
                with_scores(state.parameters, score * everyone[0]),
            )[0]
            for z in grid
            for score in scores
        ]
        expected = logsumexp(fits + np.add.outer(*weights).reshape(-1, 1), axis=0)
        errors = found.by_component[draw, 0] - expected
        assert abs(errors.mean()) < 0.03 and errors.std() < 0.1


def test_compare_prefers_drift_where_there_is_some():
    rising = {"price": np.linspace(0, 2, 10)}
    panel = data_gen.weekly_panel("logit", 60, 10, fixed={"cost": -0.8}, drift=rising, seed=1)
    early, late = panel.data.query("week < 10"), panel.data.query("week == 10")
    fits = {
        str(drift): bnp.fit_choice(early, **panel.arguments | {"drift": drift}, **TINY)
        for drift in (None, "week")
    }
    for options in {"holdout": late}, {"target": "unit", "method": "loo"}:
        table = bnp.compare(fits, progress=False, **options)
        assert table.index[0] == "week" and table["difference"].abs().max() > 3
    held_out = bnp.compare(fits, holdout=late, progress=False).loc["week", "score"]
    assert held_out == pytest.approx(fits["week"].log_scores(late).sum())
