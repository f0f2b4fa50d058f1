"""Lenk's "Do it with Data" and "Less Informative Prior"."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from runner import Run, main
from scipy import stats

import pybnp as bnp
from pybnp.plots.figures import colour, finished, panels

N, AVERAGE, VARIANCE = 5, 10.9, 16
PRIOR_MEAN, PRIOR_VARIANCES = 5, (2, 10)


def study(run: Run) -> None:
    """Update two normal priors on a mean, in closed form."""
    run.say(f"Data: the slides' {N} observations, which average {AVERAGE}.")
    figure, grid = panels([f"Prior variance {variance}" for variance in PRIOR_VARIANCES])
    points, rows = np.linspace(-3, 18, 400), {}
    for axes, variance in zip(grid, PRIOR_VARIANCES, strict=True):
        posterior = bnp.normal_update(
            n=N, mean=AVERAGE, variance=VARIANCE, prior_mean=PRIOR_MEAN, prior_variance=variance
        )
        lower, upper = posterior.interval()
        rows[variance] = asdict(posterior) | {"lower": lower, "upper": upper}
        curves = {
            "Prior": stats.norm(PRIOR_MEAN, np.sqrt(variance)),
            "Likelihood": stats.norm(AVERAGE, np.sqrt(VARIANCE / N)),
            "Posterior": stats.norm(posterior.mean, posterior.sd),
        }
        for number, (label, curve) in enumerate(curves.items(), 1):
            axes.plot(points, curve.pdf(points), color=colour(number), label=label)
    run.table("posterior", pd.DataFrame(rows).T.rename_axis("prior_variance"))
    run.figure("updates", finished(figure, x="Mean", y="Density"))


if __name__ == "__main__":
    raise SystemExit(main(study))
