"""The multinomial probit on whole studies. Run with -s to see the figures."""

import numpy as np
import pandas as pd
import pytest
from oracle import QUIET, disagreement, public

import pybnp as bnp

pytestmark = pytest.mark.slow
LENK = bnp.data_gen.lenk_conjoint(seed=1)


@pytest.fixture(scope="module")
def lenk():
    return bnp.fit_choice(LENK.data, **LENK.arguments, **QUIET)


def covered(table, truth):
    return (table["lower"] <= truth) & (truth <= table["upper"])


def assert_recovers(fit):
    cells = np.triu(np.ones((5, 5), dtype=bool)).ravel()[:-1]
    truth = LENK.truth
    sigma = covered(fit.error_covariance(reference="E"), truth.error_covariance.to_numpy().ravel())[
        :-1
    ][cells]
    means = covered(fit.coefficients(), truth.coefficients / truth.error_sd)
    theta = truth.covariate_effects.to_numpy().ravel() / truth.error_sd
    effects = covered(fit.covariate_effects(), theta)
    print(f"Covered: Sigma {sigma.sum()}/14, means {means.sum()}/16, effects {effects.sum()}/96")
    # Independent 95% intervals miss more often than this in under one study in twenty.
    assert sigma.sum() >= 12
    assert means.sum() + effects.sum() >= 102


def test_the_default_call_converges_and_recovers_lenks_study(lenk):
    print(lenk.diagnostics)
    assert lenk.diagnostics.converged
    assert_recovers(lenk)


@pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
def test_the_engines_agree():
    arguments = LENK.arguments | {"heterogeneity": bnp.Normal()} | QUIET
    fits = [
        bnp.fit_choice(LENK.data, engine=engine, chains=2, draws=1000, **arguments)
        for engine in ("gibbs", "stan")
    ]
    print(*(fit.diagnostics for fit in fits), sep="\n")
    gaps = disagreement(*fits, ("coef_mean", "coef_sd", "effects", "shared"))
    print(
        f"{len(gaps)} gaps in standard errors: median {np.median(gaps):.2f}, most {gaps.max():.2f}"
    )
    assert gaps.max() < 4


def test_a_removed_brands_share_goes_to_its_near_substitute():
    """A and B are near twins, and C is as popular as each but unrelated."""
    rng, n_tasks = np.random.default_rng(1), 3000
    sigma, constants = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]]), np.array([1.5, 1.5, 1.3])

    def choices(prices):
        utility = constants - prices + rng.multivariate_normal(np.zeros(3), sigma, len(prices))
        return np.pad(utility, [(0, 0), (0, 1)]).argmax(axis=1)[:, None] == np.arange(4)

    prices = rng.uniform(0, 2.5, (n_tasks, 3))
    task = np.repeat(np.arange(n_tasks), 3)
    data = pd.DataFrame({"task": task, "brand": list("ABC") * n_tasks, "price": prices.ravel()})
    data["chosen"] = choices(prices)[:, :3].ravel()
    before, after = (choices(np.tile([a, 1, 1], (10**6, 1))).mean(axis=0) for a in (1, np.inf))
    diverted = {"truth": (after[1] - before[1]) / before[0]}
    market = pd.DataFrame({"brand": list("ABC"), "price": 1.0})
    for kernel in ("probit", "logit"):
        options = {"task": "task", "alternative": "brand", "none": True, "engine": "gibbs"}
        fit = bnp.fit_choice(data, "chosen ~ brand + price", kernel=kernel, **options, **QUIET)
        assert fit.diagnostics.converged
        before, after = (fit.predict(rows)["mean"] for rows in (market, market[1:]))
        diverted[kernel] = (after[1] - before[1]) / before[0]
    print("The part of A's share that goes to B:", diverted)
    assert diverted["probit"] == pytest.approx(diverted["truth"], abs=0.05)
    assert diverted["logit"] < diverted["truth"] - 0.15


def test_both_kernels_fit_the_computer_study():
    data = public("choice/computers.csv")
    training, held_out = data.query("setid <= 12"), data.query("setid > 12")
    formula = "choice ~ brand + compat + perform + reliab + learn + price"
    options = {"unit": "id", "task": "setid", "alternative": "brand", "engine": "gibbs", **QUIET}
    fits = {
        kernel: bnp.fit_choice(
            training, formula, kernel=kernel, heterogeneity=bnp.Normal(), **options
        )
        for kernel in ("logit", "probit")
    }
    scores = pd.DataFrame({kernel: fit.log_scores(held_out) for kernel, fit in fits.items()})
    scores["gap"] = scores["probit"] - scores["logit"]
    print(scores.agg(["mean", "sem"]), *(fit.diagnostics for fit in fits.values()), sep="\n")
    assert all(fit.diagnostics.converged for fit in fits.values())
    assert (scores[["logit", "probit"]].mean() > np.log(1 / 4) + 0.2).all()
