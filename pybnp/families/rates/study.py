"""`fit_rates`, and the study that it prepares."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from pybnp.core.errors import DataError
from pybnp.families.rates.chains import (
    PARAMETERS,
    PROGRAM,
    NutsSampler,
    RatesPosterior,
    SliceSampler,
)
from pybnp.families.rates.fit import RatesFit
from pybnp.families.rates.model import BetaBinomial, default_prior
from pybnp.families.rates.observed import arrangements, marginal_of
from pybnp.families.rates.table import CountLayout, Counts
from pybnp.fit import by_hand
from pybnp.fit.functions import FitFunction
from pybnp.fit.handover import LEAST_DRAWS, REASON, Pending, Start, output_rngs
from pybnp.fit.study import BaseStudy
from pybnp.inference.checkpoint import Checkpoint
from pybnp.inference.choose import obstacle
from pybnp.inference.run import Run
from pybnp.inference.settings import Settings
from pybnp.inference.workers import workers
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.population.conjugate import BetaPrior

F = TypeVar("F", bound=RatesFit)


@dataclass(frozen=True)
class RatesStudy(BaseStudy[F]):
    """Two parameters need no pilot, and the `table` is the units' totals."""

    layout: CountLayout
    prior: BetaPrior
    notes: tuple[str, ...] = ()
    arranged: float = 0.0
    """What the rows add to the log-likelihood of the totals."""

    def model(self) -> BetaBinomial:
        """The posterior to sample."""
        return BetaBinomial(self.table, self.prior)

    def data_hash(self, precision: type = np.float32) -> str:
        pairs = np.array([self.table.successes, self.table.trials])
        return hashlib.sha256(pairs[:, np.lexsort(pairs)].tobytes()).hexdigest()

    def sample(self, settings: Settings, checkpoint: Checkpoint) -> RatesPosterior:
        model = self.model()
        seed = checkpoint.seed(settings)
        rngs = np.random.default_rng(seed).spawn(settings.chains)
        with workers(settings.chains, settings.executor, processes=False) as pool:
            stan, reason = settings.engine != "gibbs", "as asked"
            if settings.engine == "auto":
                problem = obstacle(PROGRAM, pool)
                stan, reason = not problem, problem or "it needs only seconds for rates"
            sampler = NutsSampler(model) if stan else SliceSampler(model)
            run = Run(sampler, [(model.start(rng), rng) for rng in rngs])
            run.resume(checkpoint, f"{seed}-{sampler.name}")
            verdict = run.until_done(settings, pool)
        return RatesPosterior(run.trace(), verdict, sampler.name, reason, seed)

    def result(self, posterior: RatesPosterior, settings: Settings | None = None) -> F:
        fit = self.kind(
            layout=self.layout,
            units=self.table,
            prior=self.prior,
            posterior=posterior,
            data_notes=self.notes + _notes(self.table),
            specification=self.specification,
            marginal=marginal_of(posterior, self.arranged),
        )
        fit.study = self
        fit.diagnostics.warn("a stated prior, from beta_prior")
        return fit

    def hand_over(
        self, settings: Settings, seed: int, folder: Path, names: Sequence[str]
    ) -> tuple[Pending, Start]:
        model = self.model()
        draws = settings.draws or max(LEAST_DRAWS, int(10 * settings.min_ess / settings.chains))
        # `collect` knows a run's output by CmdStan's seeds, so other counts must get other ones.
        rngs = np.random.default_rng([seed, int(self.data_hash(), 16)]).spawn(len(names))
        arguments = {
            name: NutsSampler(model).prepare((model.start(rng), rng), draws, folder, name)
            for name, rng in zip(names, rngs, strict=True)
        }
        travelling = replace(self, arguments=self.specification.arguments)
        return travelling, Start(PROGRAM, model.stan_data(), arguments, draws)

    def _stan_problem(self) -> by_hand.StanProblem[F]:
        data, finish = self.model().stan_data(), partial(self.finish, reason=by_hand.REASON)
        return by_hand.StanProblem(PROGRAM, data, dict.fromkeys(PARAMETERS, ()), finish)

    def finish(
        self, outputs: Sequence[Path], draws: int, seed: int, min_ess: float, reason: str = REASON
    ) -> F:
        """The fit, from the CSV files of a run that was made elsewhere."""
        sampler = NutsSampler(self.model())
        batches = [
            [sampler.collect((np.zeros(2), rng), output, 0, sampler.thinning(draws, 1, 100))[1]]
            for output, rng in zip(outputs, output_rngs(seed, outputs), strict=True)
        ]
        run = Run(sampler, list(outputs), batches, draws)
        return self.result(RatesPosterior(run.trace(), run.verdict(min_ess), "stan", reason, seed))


@FitFunction
def fit_rates(
    data: Data,
    *,
    unit: str | None = None,
    successes: str,
    trials: str,
    prior: BetaPrior | None = None,
) -> RatesStudy[RatesFit]:
    """Fit a beta-binomial, which shrinks each unit's success rate towards the population's.

    Args:
        data: A DataFrame or a path.
        unit: The column of ids. A unit's rows are added up. Without it, each row is a unit.
        successes, trials: The columns of counts.
        prior: From `beta_prior(guess, variance)`. The default is weak, and scaled to the data.
    """
    if not isinstance(prior, BetaPrior | None):
        raise TypeError(f"prior must come from pybnp.beta_prior, not be {prior!r}.")
    if successes == trials:
        raise DataError(f"successes and trials both name the column {trials!r}.")
    layout = CountLayout(unit, successes, trials)
    rows = layout.read(data, outcomes=True, fitting=True)
    counts = rows.totals()
    if not counts.trials.any():
        raise DataError(f"Column {trials!r} is 0 in every row, so there is nothing to learn from.")
    return RatesStudy(
        RatesFit,
        counts,
        ("rate",),
        layout,
        prior or default_prior(counts),
        rows.notes,
        arrangements(rows),
    )


def _notes(counts: Counts) -> tuple[str, ...]:
    successes, trials = counts.successes, counts.trials
    if successes.sum() in (0, trials.sum()):
        every, side = ("Every", "close to 1") if successes.any() else ("No", "close to 0")
        return (f"{every} trial succeeded. How {side} the rates are comes from the prior.",)
    if np.count_nonzero(trials) < 2 or trials.max() < 2:
        return (
            "Differences between units show only when several units have several trials. Here "
            "the spread, and so the shrinkage, comes from the prior.",
        )
    return ()


STORED = {
    "rates fit": Stored(
        RatesFit, "layout units prior posterior notes=data_notes specification marginal"
    ),
    "count layout": Stored(CountLayout, "unit successes trials"),
    "counts": Stored(Counts, "ids successes trials"),
    "rates posterior": Stored(RatesPosterior, "trace verdict engine reason seed"),
}
EXPORTED = (RatesStudy,)
