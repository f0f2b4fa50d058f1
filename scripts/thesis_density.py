"""The thesis's section 2.1.1."""

from recovery import actual_clusters, density_errors, estimated_clusters
from runner import Run, main

import pybnp as bnp

# Table 2.1 as published: weight, mean and SD.
PUBLISHED = [(0.51, 0.27, 0.92), (0.31, 0.93, 0.39), (0.16, -1.08, 0.20), (0.02, -1.79, 0.62)]


def study(run: Run) -> None:
    """Estimate the density of eq. 2.16 under the thesis's prior, from 20 starting points."""
    sim = bnp.data_gen.thesis_density(run.size(1000, 150), seed=run.seed)
    run.say("Data: simulated from eq. 2.16, as in the thesis.")
    fit = bnp.fit_density(
        sim.data,
        "x",
        heterogeneity=bnp.DP(concentration=1, truncation=25),
        prior=bnp.Prior(mean=0, kappa=0.01, nu=1, scale=1),
        **run.sampling(chains=20),
    )
    run.verdict("DP", fit)
    run.table("table_2_1", estimated_clusters(fit))
    run.table("table_2_2", actual_clusters(sim.truth))
    run.table("density_error", density_errors(fit, sim.truth, PUBLISHED))
    run.figure("figure_2_6", fit.plot_density(truth=sim.truth))
    run.figure("figure_2_7", fit.plot_trace("total_log_likelihood"))
    # Under this prior an empty component has no finite variance, so the mixture's SD is no guide.
    run.figure("figure_2_8", fit.plot_trace("density", most=run.size(6, 2)))


if __name__ == "__main__":
    raise SystemExit(main(study))
