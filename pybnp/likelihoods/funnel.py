"""The sales funnel: in each stage, a probit for ever moving and a censored time to move."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from pybnp.arrays import Floats, Ints
from pybnp.likelihoods.base import Likelihood
from pybnp.likelihoods.normal_tail import LOG_ROOT_TWO_PI, log_phi
from pybnp.likelihoods.rows import NOISE_PRIOR, Rows, learn_scale, step_log_sigmas
from pybnp.model.scale import Scale
from pybnp.numerics import exp_nonpositive, kernel
from pybnp.tables.ids import keys
from pybnp.tables.leads import LeadTable

PARTS = ("moves", "time")
# Of a quicker move, only that it was quicker is used: dates do not say more, and stamps that are
# seconds apart record data entry.
SAME_DAY = 0.5
# What is known of a row: it moved at its time, or before it; it had not moved by it; it never
# moves; or nothing, since it has only just entered.
_SEEN, _QUICK, _WAITING, _NEVER, _FRESH = range(1, 6)


class Predictors(NamedTuple):
    """For each row: the probit of ever moving, and the mean and SD of its time if it does."""

    probit: Floats
    location: Floats
    sigma: Floats


class Funnel(Likelihood):
    """A lead that moved at t contributes p f(t), and one waiting at age c, 1 - p + p S(c).

    Time is normal in log days, and a lost lead waits until the table's date. In the hurdle it is
    normal in days, and a lost lead never moves. The coefficients run by stage, part and term, and
    `shared` is each stage's log sigma. New tables take the fitted table's `scale`.
    """

    program = "funnel"
    shared_name = "log_sigma"

    def __init__(self, table: LeadTable, scale: Scale | None = None) -> None:
        hurdle = table.layout.hurdle
        outcome = np.select(
            [table.moved & (table.days < SAME_DAY), table.moved, table.lost & hurdle],
            [_QUICK, _SEEN, _NEVER],
            np.where(table.days > 0, _WAITING, _FRESH),
        ).astype(np.int8)
        days = np.where(np.isin(outcome, (_SEEN, _WAITING)), table.days, SAME_DAY)
        time = days if hurdle else np.log(days)
        self.n_units, self.n_blocks = len(table.units.ids), len(table.stages)
        self.scale = scale or _learn_scale(table, time)
        self._names, self._n_rows = keys(table.stages), len(time)
        self._stages = [_Stage(table, at, self.scale, outcome, time) for at in range(self.n_blocks)]
        self._shape = (self.n_blocks, len(PARTS), table.design.shape[1], self.n_units)

    def evaluate(self, coefficients: Floats, shared: Floats) -> tuple[Floats, Floats]:
        total, gradients = np.zeros(self.n_units), []
        for stage, (moves, time), log_sigma in self._each(coefficients, shared):
            terms, *slopes = stage.terms(stage.moving(moves), stage.margins(time), log_sigma)
            total += stage.rows.totals(terms)
            gradients.append(map(stage.rows.gradient, slopes))
        return total, np.concatenate(list(chain(*gradients)))

    def pointwise(self, coefficients: Floats, shared: Floats) -> Floats:
        return self._in_table_order(
            stage.terms(stage.moving(moves), stage.margins(time), log_sigma)[0]
            for stage, (moves, time), log_sigma in self._each(coefficients, shared)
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
        fixed = [
            (stage, stage.moving(moves), stage.margins(time))
            for stage, (moves, time), _ in self._each(coefficients, shared)
        ]

        def log_likelihood(log_sigmas: Floats) -> Floats:
            pairs = zip(fixed, log_sigmas, strict=True)
            return np.array([stage.terms(*own, value)[0].sum() for (stage, *own), value in pairs])

        n_seen = np.array([np.sum(stage.outcome == _SEEN) for stage in self._stages], float)
        return step_log_sigmas(shared, log_likelihood, n_seen, rng)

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
            "noise_prior": NOISE_PRIOR,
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
        self.time_unit = float(scale.matrix[own.start, own.start])
        time_scale = Scale(scale.offset[own], scale.matrix[own, own], outcome=self.time_unit)
        self.place = place = np.flatnonzero(table.row_stage == at)
        n_units = len(table.units.ids)
        self.rows = Rows(table.design[place], table.row_unit[place], n_units, time_scale)
        self.outcome, self.time = outcome[place], self.rows.standardise(time[place])
        self._side = np.where(table.moved[place], 1.0, -1.0)
        # With this, a seen row's term is the density of its days.
        per_day = 0.0 if table.layout.hurdle else time[place]
        self._constant = np.zeros(len(place)) - np.log(self.time_unit) - LOG_ROOT_TWO_PI - per_day

    def moving(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The log chance of ever moving, or of never for rows that have not, and its slope."""
        return log_phi(self._side * self.rows.predictors(coefficients))

    def margins(self, coefficients: Floats) -> Floats:
        """How far each predicted time lies on the observed side of its row's time."""
        return self._side * (self.time - self.rows.predictors(coefficients))

    def terms(
        self, moving: tuple[Floats, Floats], margins: Floats, log_sigma: float
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's log-likelihood, and its derivatives by the probit and by the time."""
        z = margins * np.exp(-log_sigma)
        factor, exponent, by_probit, by_time = _combine(
            self.outcome, *moving, *log_phi(z), z, self._constant, log_sigma
        )
        return np.log(factor) + exponent, by_probit, by_time


@kernel
def _combine(
    outcome: Ints,
    log_a: Floats,
    slope_a: Floats,
    log_b: Floats,
    slope_b: Floats,
    z: Floats,
    constant: Floats,
    log_sigma: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each row's likelihood as factor * exp(exponent), and the two derivatives of its log.

    For a waiting row A = Phi(-probit) and B = S(age), and 1 - p + p S = A + B - A B. With the
    larger of the two taken out, the factor lies between 1 and 2 however small they are.
    """
    n, inverse_sigma = len(z), np.exp(-log_sigma)
    factor, exponent, by_probit, by_time = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    for r in range(n):
        a, b, kind = log_a[r], log_b[r], outcome[r]
        ratio = exp_nonpositive(-abs(a - b))
        only_a = (1.0 if a > b else ratio) * (1 - exp_nonpositive(b))
        only_b = (ratio if a > b else 1.0) * (1 - exp_nonpositive(a))
        either = only_a + (ratio if a > b else 1.0)
        density = constant[r] - log_sigma - 0.5 * z[r] * z[r]
        seen, moved, waiting, never = (
            kind == _SEEN,
            kind <= _QUICK,
            kind == _WAITING,
            kind == _NEVER,
        )

        factor[r] = either if waiting else 1.0
        unmoved = (a if a > b else b) if waiting else (a if never else 0.0)
        exponent[r] = a + (density if seen else b) if moved else unmoved
        pull_a = -only_a / either if waiting else (-1.0 if never else 0.0)
        by_probit[r] = slope_a[r] * (1.0 if moved else pull_a)
        pull_b = only_b / either if waiting else (-1.0 if moved else 0.0)
        by_time[r] = inverse_sigma * (z[r] if seen else slope_b[r] * pull_b)
    return factor, exponent, by_probit, by_time


def _learn_scale(table: LeadTable, time: Floats) -> Scale:
    """Standardise each stage on its own rows, and its times on the leads that moved."""
    parts = []
    for at in range(len(table.stages)):
        within = table.row_stage == at
        moved = within & table.moved
        times = time[moved if moved.any() else within]
        # Equal times have no spread to scale by, only rounding error.
        times = times if np.ptp(times) > 0 else times[0] + np.array([-1.0, 1.0])
        parts += [learn_scale(table.design[within], outcome) for outcome in (None, times)]
    offset = np.concatenate([part.offset for part in parts])
    return Scale(offset, block_diag(*(part.matrix for part in parts)))
