"""What `engine="auto"` expects Stan to take, beside what the default call then takes.

The last lines are the constants of pybnp/inference/choose.py, as these cases would make them.
"""

import resource
import time
import warnings

import numpy as np
import pandas as pd
from cases import CASES, Case
from peers import case_arguments

import pybnp as bnp
from pybnp import cmdstan
from pybnp.inference import choose, sampling
from pybnp.inference.settings import Settings
from pybnp.inference.stan.sampler import StanSampler, uses_static_hmc
from pybnp.inference.workers import workers


def measure(case: Case, seed: int) -> dict[str, object]:
    """On all of a case's data. The estimate leaves out the pilot, and so does the time."""
    model = case.function.study(case.data, **case.arguments).model()
    settings = Settings(progress=False)
    with workers(settings.chains, None) as pool:
        job = sampling.Job(settings, seed, pool)
        pilot = sampling.run_pilot(model, sampling.find_origin(model, job), job)
        run, sweeps = sampling.stan_run(pilot), choose.sweeps_per_draw(pilot)
        sampler = run.sampler
        assert isinstance(sampler, StanSampler)
        model, apart = sampler.model, sampler.maps.units.by_component
        expected = 60 * choose.stan_minutes(model, settings, sweeps, apart)
        row: dict[str, object] = {"sweeps": sweeps, "by component": apart, "estimate": expected}
        if expected > 60 * choose.STAN_MINUTES:
            return row
        cmdstan.executable(model.likelihood.program)
        start, used = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        verdict = run.until_done(
            settings, pool, lambda got: choose.will_overrun(run, settings, got)
        )
        seconds = time.perf_counter() - start
        used = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - used
    steps = settings.chains * run.taken * run.trace()["n_steps"].mean()
    duration = sampler.duration * run.kept * settings.chains / verdict.min_ess
    return row | {
        "seconds": seconds,
        "over estimate": seconds / expected,
        "draws": run.taken,
        "converged": not verdict.failures,
        "microseconds per cost": 1e6 * used / steps / choose.gradient_cost(model, apart),
        "steps": run.trace()["n_steps"].mean(),
        "duration": duration if uses_static_hmc(model) else np.nan,
        "crossing": model.population.n_components > 1 and not apart,
    }


def constants(table: pd.DataFrame) -> None:
    print(f"Microseconds per cost: {table['microseconds per cost'].median():.2f}")
    table = table.dropna(subset="duration").astype({"crossing": bool})
    print(f"Duration where units cross: {table['duration'][table['crossing']].median():.0f}")
    if len(others := table[~table["crossing"]]) > 1:
        power, log_factor = np.polyfit(np.log(others["sweeps"]), np.log(others["duration"]), 1)
        print(f"Duration elsewhere: {np.exp(log_factor):.1f} times the sweeps to the {power:.2f}")


def main() -> None:
    parser = case_arguments(__doc__, CASES)
    parser.add_argument("--seed", type=int, default=1)
    options, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)
    for name in options.cases:
        rows[name] = measure(CASES[name](options.data), options.seed)
        print(name, rows[name], flush=True)
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(table.round(2).to_string())
    if "duration" in table:
        constants(table)


if __name__ == "__main__":
    main()
