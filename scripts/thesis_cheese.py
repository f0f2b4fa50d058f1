"""The thesis's chapter 3."""

from recovery import beside_true_segments, true_market_types
from runner import Run, main

import pybnp as bnp

MARKETING_MIX = ["price", "price_cut", "display", "feature", "display_and_feature"]


def study(run: Run) -> None:
    """Find segments of cheese buyers, and types of market, by a mixed logit with an HDP."""
    sim = bnp.data_gen.cheese_panel(*run.size((10_462, 73), (48, 6)), seed=run.seed)
    run.say("Data: simulated from Tables 3.1 to 3.3. The thesis's panel is proprietary.")
    ids = {role: sim.arguments[role] for role in ("unit", "task", "alternative")}
    described = bnp.describe_choices(sim.data, chosen="chosen", columns=MARKETING_MIX, **ids)
    run.table("table_3_1", described)

    heterogeneity = bnp.HDP("market", types=True)
    fit = bnp.fit_choice(sim.data, **sim.arguments, heterogeneity=heterogeneity, **run.sampling())
    run.verdict("HDP with market types", fit)
    run.table("table_3_2", fit.market_types())
    run.table("table_3_2_truth", true_market_types(sim.truth))
    run.table("table_3_3", beside_true_segments(fit.segment_coefficients(), fit, sim.truth))
    run.table("markets", fit.markets().assign(true_type=sim.truth.market_types))
    run.table("interaction", fit.contrast({"display_and_feature": 1, "display": -1, "feature": -1}))
    run.figure("segments", fit.plot_segments())
    run.figure("markets", fit.plot_markets())


if __name__ == "__main__":
    raise SystemExit(main(study))
