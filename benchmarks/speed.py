"""Effective draws per second of wall time, beside the peer in the same run."""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from cases import CASES, Case
from peers import command_line, run_numpyro, run_peer

import pybnp as bnp
from pybnp import cmdstan
from pybnp.core import arviz_bridge
from pybnp.inference.sampling import likely_program


def figures(
    seconds: float, draws: np.ndarray, log_scores: np.ndarray, peer_scores: np.ndarray
) -> dict[str, float]:
    """From (chain, draw, quantity) draws of the coefficients' means and SDs over units."""
    draws = draws[:, :, np.ptp(draws, axis=(0, 1)) > 0]
    sizes = arviz_bridge.bulk_ess(draws)
    return {
        "seconds": seconds,
        "min ESS/s": sizes.min() / seconds,
        "median ESS/s": np.median(sizes) / seconds,
        "R-hat": arviz_bridge.rhat(draws).max(),
        "log score": log_scores.mean() if len(log_scores) else np.nan,
        "SE of gap": pd.Series(log_scores - peer_scores).sem(),
    }


def ours(case: Case, engine: str, draws: int, seed: int) -> tuple[float, np.ndarray, np.ndarray]:
    """The whole call is timed: preparing, scaling the prior, the pilot and the labels too."""
    options = case.arguments | {"engine": engine, "chains": 2, "progress": False}
    start = time.perf_counter()
    fit = case.function(case.data[~case.held], **options, draws=draws, seed=seed)
    seconds = time.perf_counter() - start
    trace = np.concatenate([fit.posterior.trace[name] for name in ("coef_mean", "coef_sd")], axis=2)
    scores = fit.log_scores(case.data[case.held]) if case.held.any() else []
    return seconds, trace, np.asarray(scores)


def main() -> None:
    parser = command_line(__doc__, CASES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--gibbs-draws", type=int, default=3000)
    parser.add_argument("--stan-draws", type=int, default=1000)
    parser.add_argument("--numpyro", help="a Python with NumPyro, which is then the peer")
    options = parser.parse_args()
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)
    lengths = {"gibbs": options.gibbs_draws, "stan": options.stan_draws}
    lengths = {engine: draws for engine, draws in lengths.items() if draws}
    for name in options.cases:
        case, rows = CASES[name](options.data), []
        # One-time compilation stays out of the timings.
        study = case.function.study(case.data, **case.arguments)
        model, own = study.model(), {engine: case.longer * n for engine, n in lengths.items()}
        if "stan" in lengths:
            cmdstan.executable(likely_program(model))
        ours(case, "gibbs", 8, 0)
        for seed in options.seeds:
            table, sampler = case.peer_table(), "NumPyro" if options.numpyro else case.peer
            if options.numpyro:
                peer = run_numpyro(options.numpyro, table, 1000, seed)
            else:
                peer = run_peer(options.rscript, sampler, table, case.peer_sweeps, seed)
            theirs = peer.log_scores[case.peer_order()]
            rows.append({"sampler": sampler} | figures(peer.seconds, peer.draws, theirs, theirs))
            for engine, draws in own.items():
                run = ours(case, engine, draws, seed)
                rows.append({"sampler": engine} | figures(*run, theirs))
        print(pd.DataFrame(rows).round(3).to_string(), file=sys.stderr, flush=True)
        table = pd.DataFrame(rows).groupby("sampler", sort=False).median()
        for kind in ("min", "median"):
            table[f"{kind} ratio"] = table[f"{kind} ESS/s"] / table[f"{kind} ESS/s"].iloc[0]
        print(
            f"\n{name}: medians of seeds {options.seeds}\n{table.round(3).to_string()}", flush=True
        )


if __name__ == "__main__":
    main()
