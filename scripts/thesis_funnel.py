"""The thesis's chapter 4."""

from typing import Any

import pandas as pd
from recovery import beside_true_segments, true_market_types
from runner import Run, main

import pybnp as bnp

# The thesis's logs run from 28 June 2012 to 19 September 2015.
DAYS = 1178
# Assumed: the thesis gives no length of its validation sample, no horizon and no money.
HELD_OUT_DAYS, HORIZON = 365, 60
COSTS = {"downloads": 20, "trade_shows": 900, "conferences": 600, "requests": 100}
MARGIN = 10_000


def study(run: Run) -> None:
    """Fit Models I to III to a B2B sales funnel, and test them on its last year."""
    firms, leads, markets = run.size((10_000, 135_245, 20), (24, 400, 4))
    sim = bnp.data_gen.crm_logs(firms, leads, markets, days=DAYS, seed=run.seed)
    run.say("Data: simulated from Tables 4.6 to 4.9. The thesis's logs are proprietary.")
    table = bnp.prepare_funnel(
        sim.stage_log,
        sim.activity_files,
        leads=sim.leads,
        lead="lead",
        order=sim.order,
        lost="lost",
        as_of=sim.as_of,
    )
    activity = bnp.activity_by_outcome(table)
    run.table("table_4_3", activity.filter(regex="leads|share"))
    run.table("table_4_4", activity.filter(regex="mean|sd"))
    run.table("time_in_stage", bnp.time_in_stage(table, sim.as_of))

    models = bnp.compare_funnels(
        table,
        run.size(sim.arguments["formula"], "~ downloads"),
        unit="firm",
        market="market",
        split=sim.as_of - pd.Timedelta(days=HELD_OUT_DAYS),
        horizon=HORIZON,
        **run.sampling(),
    )
    for name, fit in models.fits.items():
        run.verdict(f"Model {name}", fit)
    scores, bins = models.scores(), run.size(10, 3)
    run.table("table_4_5", scores.filter(regex="^(leads|log_|brier)"))
    run.table("table_4_10", scores.filter(like="rmse_days"))
    run.figure("figures_4_7_to_4_9", models.plot_times(bins))
    run.figure("calibration", models.plot_calibration(bins))
    describe_model_three(run, models.fits["III"], sim.truth)


def describe_model_three(run: Run, fit: Any, truth: Any) -> None:
    """Its segments and market types, and its answers to the manager's questions."""
    coefficients = fit.stage_coefficients(by_segment=True)
    run.table("tables_4_6_to_4_8", beside_true_segments(coefficients, fit, truth))
    run.table("table_4_9", fit.market_types())
    run.table("table_4_9_truth", true_market_types(truth))
    run.figure("markets", fit.plot_markets())
    run.table("moving_on", fit.moving_on())
    run.table("moving_faster", fit.moving_faster())
    costs = run.size(COSTS, {"downloads": COSTS["downloads"]})
    run.table("returns", fit.returns(costs=costs, margin=MARGIN))
    run.table("call_list", fit.call_list(horizon=HORIZON))


if __name__ == "__main__":
    raise SystemExit(main(study))
