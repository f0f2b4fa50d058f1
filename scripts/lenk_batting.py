"""Lenk's "Baseball Example"."""

import numpy as np
import pandas as pd
from runner import Run, main

import pybnp as bnp

PUBLIC = "regression/batting.csv"
# In Efron and Morris's table, `r` is the hits in this many at-bats, and `p` the later average.
PUBLIC_AT_BATS = 45
# Lenk's posterior means, and about as many later at-bats as the five players that he lists.
ALPHA, BETA, LATER_AT_BATS = 26.2, 68.2, 460


def simulate(n_players: int, seed: int) -> pd.DataFrame:
    """Players with a month's `at_bats` and hits `r`, and their average `p` afterwards."""
    rng = np.random.default_rng([seed, 1])
    at_bats = rng.integers(50, 111, n_players)
    sim = bnp.data_gen.rates(n_players, at_bats, ALPHA, BETA, seed=seed)
    later = rng.binomial(LATER_AT_BATS, sim.truth.rates) / LATER_AT_BATS
    names = {"unit": "name", "successes": "r", "trials": "at_bats"}
    return sim.data.rename(columns=names).assign(p=later)


def study(run: Run) -> None:
    """Predict batting averages from the start of a season, by a beta-binomial."""
    if (players := run.public(["name", "r", "p"])) is None:
        players = simulate(run.size(90, 30), run.seed)
    else:
        players = players.assign(at_bats=PUBLIC_AT_BATS)
    prior = bnp.beta_prior(guess=0.25, variance=0.01)
    fit = bnp.fit_rates(
        players, unit="name", successes="r", trials="at_bats", prior=prior, **run.sampling()
    )
    run.verdict("beta-binomial", fit)
    shapes, rates = np.array([prior.r, prior.u]), np.array([prior.s, prior.v])
    before = {"prior_mean": shapes / rates, "prior_sd": np.sqrt(shapes) / rates}
    run.table("parameters", fit.parameters().assign(**before))

    table = fit.rates().assign(later=players.set_index("name")["p"])
    run.table("players", table)
    misses = table[["raw", "mean"]].sub(table["later"], axis="index").abs()
    errors = {
        "rmse": misses.pow(2).mean() ** 0.5,
        "mape": 100 * misses.div(table["later"], axis="index").mean(),
    }
    names = {"raw": "MLE", "mean": "Bayes"}
    run.table("prediction", pd.DataFrame(errors).rename(index=names).rename_axis("estimate"))
    run.figure("trace", fit.plot_trace(["alpha", "beta"]))
    run.figure("posterior", fit.plot_posterior(["alpha", "beta"]))
    run.figure("density", fit.plot_density())
    run.figure("shrinkage", fit.plot_shrinkage())


if __name__ == "__main__":
    raise SystemExit(main(study, PUBLIC))
