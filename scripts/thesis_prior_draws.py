"""The thesis's Figure 2.3."""

import pandas as pd
from runner import Run, main
from scipy import stats

import pybnp as bnp
from pybnp.plots.figures import BLUE, finished, panels

# A row of the figure each: the concentration, and the mean and SD of the normal base.
PROCESSES = [(1, 0, 1), (1, 1, 1.5), (10, 0, 1)]


def study(run: Run) -> None:
    """Draw from three Dirichlet processes by Polya urn, for 100 and for 1,000 points."""
    draws, titles = {}, []
    for concentration, mean, sd in PROCESSES:
        for n in (100, 1000):
            # One seed for all, as in the thesis, so that a new base only moves the atoms.
            drawn = bnp.draw_dp(
                concentration, stats.norm(mean, sd), method="urn", n=n, seed=run.seed
            )
            draws[concentration, mean, sd, n] = drawn.set_index("atom")["weight"]
            titles.append((f"alpha = {concentration}, H = N({mean}, {sd}²)", f"{n:,} points"))
    names = ["concentration", "base_mean", "base_sd", "n"]
    atoms = pd.concat(draws, names=names)
    run.table("atoms", atoms)

    counts = atoms.groupby(names).size().to_frame("clusters")
    counts["expected"] = [bnp.expected_clusters(alpha, n) for alpha, _, _, n in counts.index]
    run.table("clusters", counts)

    figure, grid = panels(titles, columns=2, sharex=True)
    for axes, weights in zip(grid, draws.values(), strict=True):
        axes.vlines(weights.index, 0, weights, color=BLUE)
        axes.set_ylim(bottom=0)
    run.figure("figure_2_3", finished(figure, x="Atom", y="Probability mass"))


if __name__ == "__main__":
    raise SystemExit(main(study))
