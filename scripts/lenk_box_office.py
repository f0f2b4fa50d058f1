"""Lenk's "Regression Example", the box office of 2004."""

import numpy as np
import pandas as pd
from runner import Run, main

import pybnp as bnp

PUBLISHED = pd.Series(
    {"Intercept": 5.739, "log_screens": -0.8058, "log_opening": 1.643, "sigma": 0.9789}
)
# Each coefficient is Normal(0, scale / (nu kappa)), which is the slides' SD of 100.
PRIOR = bnp.Prior(mean=0, kappa=1, nu=4, scale=4 * 100**2)


def simulate(n_films: int, seed: int) -> pd.DataFrame:
    """Log revenues from Lenk's estimates. The predictors span his ranges, and are collinear."""
    rng = np.random.default_rng(seed)
    screens = rng.uniform(2, 8.3, n_films)
    opening = rng.normal(1.1 * screens - 6, 0.8)
    expected = np.column_stack([np.ones(n_films), screens, opening]) @ PUBLISHED.to_numpy()[:3]
    total = rng.normal(expected, PUBLISHED["sigma"])
    return pd.DataFrame({"log_total": total, "log_screens": screens, "log_opening": opening})


def study(run: Run) -> None:
    """Regress films' revenue on their opening, and draw the plots that check a sampler."""
    films = simulate(run.size(349, 80), run.seed)
    run.say("Data: simulated from Lenk's estimates. The slides do not hold his table.")
    formula = "log_total ~ log_screens + log_opening"
    fit = bnp.fit_regression(films, formula, prior=PRIOR, **run.sampling())
    run.verdict("pooled", fit)
    estimates = pd.concat([fit.coefficients(), fit.parameters()]).rename_axis("term")
    run.table("estimates", estimates.assign(truth=PUBLISHED))
    shown = run.size(["population_mean", "sigma"], ["sigma"])
    run.figure("trace", fit.plot_trace(shown))
    run.figure("posterior", fit.plot_posterior(shown))
    run.figure("autocorrelation", fit.plot_autocorrelation(shown))
    run.figure("running_quartiles", fit.plot_running_quantiles(shown, level=0.5))


if __name__ == "__main__":
    raise SystemExit(main(study))
