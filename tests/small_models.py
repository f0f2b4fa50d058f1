"""Small models and data simulated from their prior with NumPy alone.

Scales are the identity and the noise prior is stated, so nothing here is learned from the data.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from prior_draws import draw_state, tame_default
from scipy import stats

import pybnp as bnp
from pybnp.families.choice.likelihoods.augmented_probit import AugmentedProbit
from pybnp.families.choice.likelihoods.brand_errors import BrandErrors
from pybnp.families.choice.likelihoods.exploded import logit_of
from pybnp.families.choice.likelihoods.logit import Logit
from pybnp.families.counts.negative_binomial import NegativeBinomial
from pybnp.families.density.points import Points, RoundedPoints
from pybnp.families.density.rounded_scale import RoundedScale
from pybnp.families.funnel.likelihoods.funnel import Funnel
from pybnp.families.funnel.tables.stage_forms import StageForm
from pybnp.families.regression.censored import Probit, Tobit
from pybnp.families.regression.linear import Linear
from pybnp.model.model import Model
from pybnp.model.parameters import unflattened
from pybnp.model.rows import Rows
from pybnp.population.scale import Scale
from pybnp.tables.rounding import Grid

N, EACH, P = 20, 4, 2
NOISE_PRIOR = (4.0, 2.0)
MARKET = np.arange(N) * 4 // N
COVARIATES = np.linspace(-1, 1, N)[None]
UNIT = np.repeat(np.arange(N), EACH)
SAME = Scale(np.zeros(P), np.eye(P))
FLOORED = replace(SAME, sigma_floor=0.1)


def log_sigma(rng):
    return 0.5 * np.log(NOISE_PRIOR[1] / rng.gamma(NOISE_PRIOR[0], size=1))


def noise(own_sigmas, rng):
    """The scale, the errors' parameters, and each row's SD."""
    shared = log_sigma(rng)
    if not own_sigmas:
        return SAME, shared, np.exp(shared)
    spread, scores = abs(rng.normal()), rng.normal(size=N)
    sigmas = np.hypot(FLOORED.sigma_floor, np.exp(shared + spread * scores))
    return FLOORED, np.array([*shared, spread, *scores]), sigmas[UNIT]


def with_noise_prior(likelihood):
    likelihood.noise_prior = NOISE_PRIOR
    return likelihood


def density(coefficients, rng):
    return Points(coefficients.T, SAME), np.empty(0)


def rounded_density(coefficients, rng):
    """A scale of four points, beside a column in steps of 0.8 without ends."""
    values = np.column_stack(
        [coefficients[0].round().clip(-1, 2), 0.8 * (coefficients[1] / 0.8).round()]
    )
    scale = RoundedScale(SAME.offset, SAME.matrix, grids=(Grid(1, 0, -1, 2), Grid(0.8, 0)))
    return RoundedPoints(values, scale), np.empty(0)


def latent_rows(coefficients, sigma, rng, design=None):
    design = rng.normal(size=(N * EACH, P)) if design is None else design
    latent = (design * coefficients.T[UNIT]).sum(axis=1) + sigma * rng.normal(size=N * EACH)
    return Rows(design, UNIT, N, SAME), latent


def linear(coefficients, rng, own_sigmas=False):
    """All units share one design, so Stan integrates their coefficients out."""
    scale, shared, sigmas = noise(own_sigmas, rng)
    design = np.tile(rng.normal(size=(EACH, P)), (N, 1))
    rows, outcome = latent_rows(coefficients, sigmas, rng, design)
    return with_noise_prior(Linear(rows, outcome, scale)), shared


def probit(coefficients, rng):
    rows, latent = latent_rows(coefficients, 1, rng)
    return Probit(rows, 1.0 * (latent > 0), SAME), np.empty(0)


def tobit(coefficients, rng, own_sigmas=False):
    scale, shared, sigmas = noise(own_sigmas, rng)
    lower, upper = np.full(N * EACH, -0.5), np.full(N * EACH, 1.5)
    rows, latent = latent_rows(coefficients, sigmas, rng)
    return with_noise_prior(Tobit(rows, latent.clip(lower, upper), lower, upper, scale)), shared


def counts(coefficients, rng):
    design, exposure = rng.uniform(-1, 1, (N * EACH, P)), rng.uniform(1, 4, N * EACH)
    means = exposure * np.exp((design * coefficients.T[UNIT]).sum(axis=1))
    dispersion = rng.exponential() ** 2
    # NumPy refuses a far larger mean. Counts of this size are redrawn in any case.
    chances = 1 / (1 + dispersion * means.clip(max=1e14))
    outcome = 1.0 * rng.negative_binomial(1 / dispersion, chances)
    likelihood = NegativeBinomial(Rows(design, UNIT, N, SAME), outcome, exposure, SAME)
    return likelihood, np.log([dispersion])


def choices(coefficients, design, errors):
    """The arguments of a choice likelihood, from a (tasks, 3, p) design and (tasks, 3) errors."""
    utilities = np.einsum("tja,at->tj", design, coefficients[:, UNIT]) + errors
    starts = 3 * np.arange(len(design) + 1)
    return design.reshape(-1, P), starts, UNIT, starts[:-1] + utilities.argmax(axis=1)


def logit(coefficients, rng):
    design, errors = rng.normal(size=(N * EACH, 3, P)), rng.gumbel(size=(N * EACH, 3))
    return Logit(*choices(coefficients, design, errors), SAME), np.empty(0)


def answers(**columns):
    """A long table of (tasks, alternatives) columns."""
    task, item = np.indices(next(iter(columns.values())).shape).reshape(2, -1)
    flat = {name: values.ravel() for name, values in columns.items()}
    return pd.DataFrame({"unit": UNIT[task], "task": task, "item": item} | flat)


def maxdiff(coefficients, rng):
    """Three items, whose utilities add up to 0."""
    utilities = np.vstack([-coefficients.sum(axis=0), coefficients]).T[UNIT]
    best = np.eye(3)[(utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)]
    others = np.where(best, np.inf, utilities - rng.gumbel(size=utilities.shape))
    data = answers(best=best, worst=np.eye(3)[others.argmin(axis=1)])
    study = bnp.fit_maxdiff.study(data, **{name: name for name in data})
    return logit_of(study.table, SAME), np.empty(0)


def dual_response(coefficients, rng):
    x, (appeal, slope) = rng.normal(size=(N * EACH, 3)), coefficients[:, UNIT, None]
    utilities = appeal + slope * x + rng.gumbel(size=x.shape)
    best = utilities.max(axis=1, keepdims=True).repeat(3, axis=1)
    data = answers(x=x, y=utilities == best, buy=best > rng.gumbel(size=(len(x), 1)))
    study = bnp.fit_choice.study(data, "y ~ x", unit="unit", task="task", would_buy="buy")
    return logit_of(study.table, SAME), np.empty(0)


def ranking(coefficients, rng):
    """Each task ranks from one to all of its four alternatives."""
    design = rng.normal(size=(P, N * EACH, 4))
    utilities = (coefficients[:, UNIT, None] * design).sum(axis=0) + rng.gumbel(size=(N * EACH, 4))
    ranks, depth = stats.rankdata(-utilities, axis=1), rng.integers(1, 5, (N * EACH, 1))
    data = answers(a=design[0], b=design[1], y=np.where(ranks <= depth, ranks, np.nan))
    study = bnp.fit_choice.study(data, "y ~ a + b", unit="unit", task="task", ranked=True)
    return logit_of(study.table, SAME), np.empty(0)


def multinomial_probit(coefficients, rng):
    """Two brands and None."""
    brands = BrandErrors(("A", "B"), has_none=True, repeats=False)
    drawn = stats.invwishart.rvs(brands.nu, np.eye(2), random_state=rng)
    sigma, root = np.flip(2 * drawn / np.trace(drawn)), np.linalg.cholesky(drawn)
    errors = np.pad(rng.multivariate_normal(np.zeros(2), sigma, N * EACH), [(0, 0), (0, 1)])
    design = np.pad(rng.normal(size=(N * EACH, 2, P)), [(0, 0), (0, 1), (0, 0)])
    brand = np.tile(np.arange(3), N * EACH)
    likelihood = AugmentedProbit(*choices(coefficients, design, errors), brand, brands, SAME)
    return likelihood, np.array([np.log(root[1, 1] / root[0, 0]), root[1, 0] / root[1, 1]])


@cache
def _leads():
    lead = np.arange(N * EACH)
    data = pd.DataFrame({"lead": lead, "firm": UNIT, "stage": "first", "entered": 0.0})
    data = data.assign(exited=1.0 + lead % 5, status="moved", x=np.cos(lead))
    return bnp.fit_funnel.study(data, "~ x", unit="firm", as_of=10).table


def funnel(coefficients, rng):
    """One stage with a term, a bend at one day, and three hazards. Losses are in steps of 0.2."""
    table, form = _leads(), StageForm((0, 1), 0.1, knots=(0.0,), hazard_starts=(0.0, 0.5, 1.5))
    log_hazards = rng.normal(-2, 2, 3) - np.log([0.5, 1, 1.5])
    shared = np.array([*log_sigma(rng), rng.normal(), *log_hazards, rng.normal()])
    moves, time = np.einsum("rt,ptr->pr", table.design, coefficients.reshape(2, 2, N)[..., UNIT])
    bent = rng.normal(time, np.exp(shared[0]))
    days = np.exp(bent / np.exp(np.sign(bent) * shared[1] / 2))
    # Each piece's own exponential wait counts if it ends within the piece.
    rates = np.exp(log_hazards + shared[-1] * table.design[:, 1:])
    waits = form.hazard_starts + rng.exponential(1 / rates)
    lost_at = np.where(waits < [0.5, 1.5, np.inf], waits, np.inf).min(axis=1)
    age, alive = 0.2 * rng.integers(3, 25, len(days)) + 0.1, rng.normal(moves) > 0
    moved, lost = alive & (days < age), ~alive & (lost_at < age)
    table = replace(
        table,
        layout=replace(table.layout, forms=(form,)),
        moved=moved,
        lost=lost,
        days=np.where(moved, days, age),
        age=age,
        days_to_exit=np.select([moved, lost], [days, 0.2 * np.round(lost_at / 0.2)], np.nan),
    )
    return with_noise_prior(Funnel(table, Scale(np.zeros(2 * P), np.eye(2 * P)))), shared


def simulate(likelihood, heterogeneity, covariates, rng):
    """A model of simulated data, and the state that made them.

    `covariates` is whether units have one, or "membership" for one that tilts their weights.
    """
    tilting, covariates = COVARIATES[: int(covariates == "membership")], covariates is True
    # A logit's two terms are the contrasts of one attribute.
    attribute = np.arange(2 * P if likelihood is funnel else P) * (likelihood is not logit)
    observed, covariates = likelihood in (density, rounded_density), COVARIATES[: int(covariates)]
    population = tame_default(heterogeneity, 4, len(attribute), observed, attribute)
    market = MARKET * population.weights.by_market
    truth = draw_state(population, market, covariates, rng, tilting)
    data, values = likelihood(truth.coefficients, rng)
    # A table may hold no larger count. Choosing by the data alone changes no posterior.
    while likelihood is counts and data.stan_data()["counts"].max() >= 2**31:
        truth = draw_state(population, market, covariates, rng, tilting)
        data, values = likelihood(truth.coefficients, rng)
    truth.parameters = unflattened(values, data.first_parameters())
    if "task_scores" in truth.parameters:
        truth.parameters["task_scores"] = data.first_parameters()["task_scores"]
    return Model(data, population, market, covariates, tilting), truth
