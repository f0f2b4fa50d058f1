"""The sales funnel: in each stage, a probit for ever moving and a censored time to move."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pybnp.arrays import Floats, Ints
from pybnp.cores import side_by_side
from pybnp.likelihoods.base import Likelihood
from pybnp.likelihoods.funnel_terms import FRESH, NEVER, QUICK, SEEN, WAITING, row_terms
from pybnp.likelihoods.normal_tail import LOG_ROOT_TWO_PI
from pybnp.likelihoods.rows import NOISE_PRIOR, Rows, learn_scale, step_log_sigmas
from pybnp.model.contrasts import with_contrasts
from pybnp.model.scale import Scale
from pybnp.tables.ids import keys
from pybnp.tables.leads import LeadTable

PARTS = ("moves", "time")
# Of a quicker move, only that it was quicker is used: dates do not say more, and stamps that are
# seconds apart record data entry.
SAME_DAY = 0.5
_ROWS_WORTH_THREADS = 20_000


class Predictors(NamedTuple):
    """For each row: the probit of ever moving, and the mean and SD of its time if it does."""

    probit: Floats
    location: Floats
    sigma: Floats


class Funnel(Likelihood):
    """A lead that moved at t contributes p f(t), and one waiting at age c, 1 - p + p S(c).

    Time is normal in log days, and a lost lead waits until the table's date. In the hurdle it is
    normal in days, and a lost lead never moves. The coefficients run by stage, part and term, and
    `shared` is each stage's log sigma. New tables take the fitted table's `scale`. A learned
    one makes a standardised coefficient of 1 worth `step` probits, or `step` SDs of time. If it
    `recodes`, its factors become orthonormal contrasts.
    """

    program = "funnel"
    shared_name = "log_sigma"
    noise_prior = NOISE_PRIOR

    def __init__(
        self, table: LeadTable, scale: Scale | None = None, step: float = 1.0, recodes: bool = False
    ) -> None:
        hurdle = table.layout.hurdle
        outcome = np.select(
            [table.moved & (table.days < SAME_DAY), table.moved, table.lost & hurdle],
            [QUICK, SEEN, NEVER],
            np.where(table.days > 0, WAITING, FRESH),
        )
        days = np.where(np.isin(outcome, (SEEN, WAITING)), table.days, SAME_DAY)
        time = days if hurdle else np.log(days)
        self.n_units, self.n_blocks = len(table.units.ids), len(table.stages)
        self.scale = scale or _learn_scale(table, time, step, recodes)
        self._names, self._n_rows = keys(table.stages), len(time)
        self._stages = [_Stage(table, at, self.scale, outcome, time) for at in range(self.n_blocks)]
        self._shape = (self.n_blocks, len(PARTS), table.design.shape[1], self.n_units)

    def evaluate(self, coefficients: Floats, shared: Floats) -> tuple[Floats, Floats]:
        def of_stage(given: tuple[_Stage, Floats, float]) -> tuple[Floats, list[Floats]]:
            stage, own, log_sigma = given
            terms, *slopes = stage.terms(stage.linear(own), log_sigma)
            return stage.rows.totals(terms), [stage.rows.gradient(own) for own in slopes]

        run = side_by_side if self._n_rows > _ROWS_WORTH_THREADS else map
        totals, gradients = zip(*run(of_stage, list(self._each(coefficients, shared))), strict=True)
        return np.sum(totals, axis=0), np.concatenate([part for two in gradients for part in two])

    def pointwise(self, coefficients: Floats, shared: Floats) -> Floats:
        return self._in_table_order(
            stage.terms(stage.linear(own), log_sigma)[0]
            for stage, own, log_sigma in self._each(coefficients, shared)
        )

    def probits(self, coefficients: Floats) -> Floats:
        """Each row's probit of ever moving."""
        blocks = zip(self._stages, coefficients.reshape(self._shape), strict=True)
        return self._in_table_order(stage.rows.predictors(own[0]) for stage, own in blocks)

    def predictors(self, coefficients: Floats, shared: Floats) -> Predictors:
        """Each row's distribution, with times in log days or, for the hurdle, in days."""
        each = self._each(coefficients, shared)
        locations = (stage.rows.to_user(stage.rows.predictors(own[1])) for stage, own, _ in each)
        return Predictors(
            self.probits(coefficients),
            self._in_table_order(locations),
            self._in_table_order(self._sigmas(shared)),
        )

    def first_shared(self) -> Floats:
        return np.zeros(self.n_blocks)

    def draw_shared(self, coefficients: Floats, shared: Floats, rng: np.random.Generator) -> Floats:
        fixed = [(stage, stage.linear(own)) for stage, own, _ in self._each(coefficients, shared)]

        def log_likelihood(log_sigmas: Floats) -> Floats:
            pairs = zip(fixed, log_sigmas, strict=True)
            return np.array([stage.terms(own, value)[0].sum() for (stage, own), value in pairs])

        n_seen = np.array([np.sum(stage.outcome == SEEN) for stage in self._stages], float)
        return step_log_sigmas(shared, log_likelihood, n_seen, rng, self.noise_prior)

    def report_shared(self, shared: Floats) -> dict[str, float]:
        # These become the names of ArviZ variables, which cannot hold a slash.
        names = (f"{name}:sigma".replace("/", "|") for name in self._names)
        return dict(zip(names, self._sigmas(shared), strict=True))

    def stan_data(self) -> dict[str, Any]:
        stages, gather = self._stages, self._in_table_order
        order = np.argsort(np.concatenate([stage.place for stage in stages]))
        return {
            "n_stages": self.n_blocks,
            "n_rows": self._n_rows,
            "row_unit": gather(stage.rows.unit for stage in stages).astype(int) + 1,
            "row_stage": gather(range(self.n_blocks)).astype(int) + 1,
            "design": np.vstack([stage.rows.design for stage in stages])[order],
            "time": gather(stage.time for stage in stages),
            "outcome": gather(stage.outcome for stage in stages).astype(int),
            "noise_prior": self.noise_prior,
        }

    def stan_cost(self) -> float:
        return self._n_rows * (0.008 * self._shape[2] + 0.15)

    def _each(self, coefficients: Floats, shared: Floats) -> Any:
        """Each stage with its (2, q, n) coefficients and its log sigma."""
        blocks = np.ascontiguousarray(coefficients).reshape(self._shape)
        return zip(self._stages, blocks, shared, strict=True)

    def _sigmas(self, shared: Floats) -> Floats:
        return np.array([stage.time_unit for stage in self._stages]) * np.exp(shared)

    def _in_table_order(self, by_stage: Any) -> Floats:
        result = np.empty(self._n_rows)
        for stage, values in zip(self._stages, by_stage, strict=True):
            result[stage.place] = values
        return result


class _Stage:
    """One stage's rows. Both parts read the same standardised design."""

    def __init__(
        self, table: LeadTable, at: int, scale: Scale, outcome: Ints, time: Floats
    ) -> None:
        q = table.design.shape[1]
        own = slice((2 * at + 1) * q, (2 * at + 2) * q)
        per_probit, per_time = scale.matrix.diagonal()[[own.start - q, own.start]]
        self.time_unit = float(per_time / per_probit)
        time_scale = Scale(scale.offset[own], scale.matrix[own, own], outcome=self.time_unit)
        self.place = place = np.flatnonzero(table.row_stage == at)
        n_units = len(table.units.ids)
        self.rows = Rows(table.design[place], table.row_unit[place], n_units, time_scale)
        self.outcome, self.time = outcome[place], self.rows.standardise(time[place])
        # With this, a seen row's term is the density of its days.
        per_day = 0.0 if table.layout.hurdle else time[place]
        self._constant = np.zeros(len(place)) - np.log(self.time_unit) - LOG_ROOT_TWO_PI - per_day

    def linear(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """Each row's probit, and its time less its mean time, from (2, q, n) coefficients."""
        probits, means = map(self.rows.predictors, coefficients)
        return probits, self.time - means

    def terms(self, linear: tuple[Floats, Floats], log_sigma: float) -> tuple[Floats, ...]:
        """Each row's log-likelihood, and its derivatives by its two predictors."""
        return row_terms(self.outcome, *linear, self._constant, log_sigma)


def _learn_scale(table: LeadTable, time: Floats, step: float, recodes: bool) -> Scale:
    """Standardise each stage on its own rows, and its times on the leads that moved."""
    parts = []
    for at in range(len(table.stages)):
        within = table.row_stage == at
        moved = within & table.moved
        times = time[moved if moved.any() else within]
        # Equal times have no spread to scale by, only rounding error.
        times = times if np.ptp(times) > 0 else times[0] + np.array([-1.0, 1.0])
        design, products = table.design[within], table.layout.coding.products
        for part in (learn_scale(design, outcome) for outcome in (None, times)):
            parts.append(with_contrasts(part, design, products) if recodes else part)
    offset, q = np.concatenate([part.offset for part in parts]), table.design.shape[1]
    own = [part.attribute if len(part.attribute) else np.arange(q) for part in parts]
    attribute = np.unique(q * np.arange(len(parts))[:, None] + own, return_inverse=True)[1].ravel()
    return Scale(offset, step * block_diag(*(part.matrix for part in parts)), attribute=attribute)
