"""The thesis's section 2.1.2."""

from recovery import actual_clusters, density_errors, estimated_clusters
from runner import Run, main

import pybnp as bnp

# Table 2.3 as published: weight, mean and SD.
PUBLISHED = [(0.60, 2.97, 0.47), (0.36, 1.02, 0.29), (0.04, 1.13, 1.38)]


def study(run: Run) -> None:
    """Recover the coefficients of eq. 2.18 from choices, by a mixed logit with a DP."""
    sim = bnp.data_gen.thesis_logit(*run.size((1500, 100), (50, 40)), seed=run.seed)
    run.say("Data: simulated from eq. 2.18, as in the thesis.")
    fit = bnp.fit_choice(sim.data, **sim.arguments, heterogeneity=bnp.DP(), **run.sampling())
    run.verdict("DP", fit)
    run.table("table_2_3", estimated_clusters(fit))
    run.table("table_2_4", actual_clusters(sim.truth))
    run.table("density_error", density_errors(fit, sim.truth, PUBLISHED))
    run.table("units", fit.unit_coefficients().assign(truth=sim.truth.unit_coefficients["x"]))
    run.figure("figure_2_10", fit.plot_density(truth=sim.truth))
    run.figure("figure_2_11", fit.plot_trace(["coef_mean", "coef_sd"]))


if __name__ == "__main__":
    raise SystemExit(main(study))
