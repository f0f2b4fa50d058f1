"""Lenk's "HB Model for Weekly Spending"."""

import numpy as np
import pandas as pd
from runner import Run, main

import pybnp as bnp
from pybnp.plots.figures import finished, panels
from pybnp.plots.shrinkage import draw_shrinkage

WEEKS = (2, 20)
# Even a quick run needs this many, or two weeks cannot tell the two variances apart.
HOUSEHOLDS = 200
# Assumed, since the slides give no numbers: dollars a week, and the SD of a vague prior on MEAN.
MEAN, BETWEEN_SD, WITHIN_SD, PRIOR_SD = 100.0, 15.0, 25.0, 1000.0


def closed_form(averages: pd.Series, weeks: int) -> pd.Series:
    """Each household's posterior mean when both variances are known, as on the slides."""
    population = bnp.normal_update(
        averages,
        variance=BETWEEN_SD**2 + WITHIN_SD**2 / weeks,
        prior_mean=0,
        prior_variance=PRIOR_SD**2,
    )
    known = {"variance": WITHIN_SD**2, "prior_variance": BETWEEN_SD**2, "n": weeks}
    return averages.map(
        lambda own: bnp.normal_update(mean=own, prior_mean=population.mean, **known).mean
    )


def study(run: Run) -> None:
    """Shrink households' mean spending, with 2 and with 20 weeks of each."""
    run.say("Data: simulated. The slides give the model and no data.")
    population = bnp.data_gen.Population({"Intercept": MEAN}, spread=BETWEEN_SD)
    figure, grid = panels([f"{weeks} weeks a household" for weeks in WEEKS], height=3.2)
    tables = {}
    for axes, weeks in zip(grid, WEEKS, strict=True):
        sim = bnp.data_gen.regression_panel(HOUSEHOLDS, weeks, population, WITHIN_SD, seed=run.seed)
        fit = bnp.fit_regression(
            sim.data,
            **sim.arguments,
            heterogeneity=bnp.Normal(),
            shared_sigma=True,
            **run.sampling(),
        )
        run.verdict(f"{weeks} weeks", fit)
        averages = sim.data.groupby("unit")["y"].mean()
        fitted = fit.unit_coefficients()["Intercept"]
        columns = {
            "truth": sim.truth.unit_coefficients["Intercept"],
            "own_average": averages,
            "pooled": averages.mean(),
            "known_variances": closed_form(averages, weeks),
            "fitted": fitted,
        }
        tables[weeks] = pd.DataFrame(columns)
        draw_shrinkage(axes, averages.to_numpy(), fitted.to_numpy(), fitted.mean())

    households = pd.concat(tables, names=["weeks", "household"])
    errors = households.drop(columns="truth").sub(households["truth"], axis="index")
    run.table("households", households)
    run.table("rmse", errors.pow(2).groupby("weeks").mean().transform(np.sqrt))
    run.figure("shrinkage", finished(figure, x="Household's own average", y="Posterior mean"))


if __name__ == "__main__":
    raise SystemExit(main(study))
