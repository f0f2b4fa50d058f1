"""The wall time of a whole call that runs until it converges, on all of a case's data."""

import time
import warnings

from cases import CASES
from peers import case_arguments

import pybnp as bnp
from pybnp import cmdstan
from pybnp.inference.sampling import likely_program


def main() -> None:
    parser = case_arguments(__doc__, CASES)
    parser.add_argument("--engine", choices=["auto", "stan", "gibbs"], default="auto")
    parser.add_argument("--min-ess", type=float, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore", bnp.ConvergenceWarning)
    settings = {"engine": options.engine, "min_ess": options.min_ess, "seed": options.seed}
    for name in options.cases:
        case = CASES[name](options.data)
        # One-time compilation stays out of the timings.
        if options.engine != "gibbs":
            model = case.function.study(case.data, **case.arguments).model()
            cmdstan.executable(likely_program(model))
        case.function(case.data, **case.arguments, engine="gibbs", draws=8, progress=False)
        start = time.perf_counter()
        fit = case.function(case.data, **case.arguments, **settings, progress=False)
        print(f"{name}: {time.perf_counter() - start:.0f} s. {fit.diagnostics}", flush=True)


if __name__ == "__main__":
    main()
