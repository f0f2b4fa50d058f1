"""Simulation-based calibration: the truth's rank among a correct sampler's draws is uniform.

Run with `-m slow -s` to see the figures.
"""

from dataclasses import replace
from functools import partial

import loky
import numpy as np
import pandas as pd
import pytest
import small_common as common
import small_models as small
from scipy import stats

import pybnp as bnp
from pybnp.core.numerics import one_thread
from pybnp.families.rates.chains import NutsSampler, SliceSampler
from pybnp.families.rates.model import BetaBinomial
from pybnp.families.rates.table import Counts
from pybnp.inference.gibbs.sampler import GibbsSampler
from pybnp.inference.gibbs.starts import one_segment_start
from pybnp.inference.recording import Recorder, Thinning
from pybnp.inference.run import Run
from pybnp.inference.sampling import stan_run
from pybnp.inference.stan import sampler as nuts
from pybnp.population import components
from pybnp.population.conjugate import BetaPrior
from pybnp.population.normal_wishart import draw_normals

REPLICATIONS = {"gibbs": 200, "stan": 100}
DRAWS, EVERY = 256, 16
RANKED = ("coef_mean", "coef_sd", "population_mean", "log_likelihood", "market_mean", "effects")
RANKED += ("shared", "concentration", "membership_slope", "fixed", "drift_sd", "drift_change")
# Each case is a likelihood, a heterogeneity, and whether units have a covariate.
CASES = {
    "density, HDP with types": (
        small.density,
        bnp.HDP("market", types=True, truncation=4, type_truncation=3),
        False,
    ),
    "logit, DP": (small.logit, bnp.DP(truncation=4), True),
    "multinomial probit, normal": (small.multinomial_probit, bnp.Normal(), False),
    "linear, normal": (small.linear, bnp.Normal(), True),
    "probit, latent classes": (small.probit, bnp.FiniteMixture(2, "none"), False),
    "tobit, pooled": (small.tobit, bnp.Pooled(), False),
    "funnel, diagonal HDP": (
        small.funnel,
        bnp.HDP("market", covariance="diagonal", truncation=3),
        False,
    ),
    "rounded density, DP": (small.rounded_density, bnp.DP(truncation=4), True),
    "linear with units' SDs, normal": (partial(small.linear, own_sigmas=True), bnp.Normal(), True),
    "tobit with units' SDs, DP": (
        partial(small.tobit, own_sigmas=True),
        bnp.DP(truncation=4),
        False,
    ),
    "counts, DP": (small.counts, bnp.DP(truncation=4), True),
    "MaxDiff, normal": (small.maxdiff, bnp.Normal(), False),
    "dual response, DP": (small.dual_response, bnp.DP(truncation=4), False),
    "ranking, latent classes": (small.ranking, bnp.FiniteMixture(2, "none"), True),
    "logit with fixed terms and drift, DP": (common.logit, bnp.DP(truncation=4), False),
    "linear with fixed terms and drift, normal": (common.linear, bnp.Normal(), True),
    "probit with fixed terms and drift, latent classes": (
        common.probit,
        bnp.FiniteMixture(2, "none"),
        False,
    ),
    "counts with fixed terms and drift, normal": (common.counts, bnp.Normal(), False),
    "tobit with fixed terms and drift, pooled": (common.tobit, bnp.Pooled(), False),
    "multinomial probit with fixed terms and drift, normal": (
        common.multinomial_probit,
        bnp.Normal(),
        False,
    ),
    "logit with a segment covariate, HDP": (
        small.logit,
        bnp.HDP("market", truncation=3),
        "membership",
    ),
}


def ranks(trace, truth, rng):
    """Each varying quantity's rank, spread at random over its share of (0, 1)."""
    found = {}
    for name in truth.keys() & set(RANKED):
        draws, true = trace[name].reshape(len(trace[name]), -1), np.ravel(truth[name])
        for at in np.flatnonzero(np.ptp(draws, axis=0) > 0):
            found[f"{name}[{at}]"] = np.sum(draws[:, at] < true[at])
    return {name: (found[name] + rng.random()) / (len(draws) + 1) for name in sorted(found)}


def replicate(case, number, draws=DRAWS):
    """One data set's ranks on Gibbs and, for the first hundred, on Stan."""
    rng, thinning = np.random.default_rng([list(CASES).index(case), number]), Thinning(EVERY, 8)
    model, state = small.simulate(*CASES[case], rng)
    recorder = Recorder(model, 0, Thinning(1, 2))
    recorder.add(state, model.likelihood.evaluate(state.coefficients, state.parameters)[0])
    truth = dict(recorder.batch().trace.arrays)
    if CASES[case][0] in (small.multinomial_probit, common.multinomial_probit):
        del truth["log_likelihood"]  # The sampler's depends on scores that the truth lacks.

    sampler = GibbsSampler(model, effort=draws / 512)
    origin = one_segment_start(model, effort=sampler.effort)
    chain = sampler.warm_up(origin, np.random.SeedSequence(rng.integers(2**31)))
    chain, batch = sampler.advance(chain, 0, draws, thinning)
    result = {"gibbs": ranks(batch.trace.arrays, truth, rng)}
    if number < REPLICATIONS["stan"]:
        with one_thread():
            run = stan_run(Run(sampler, [chain], [[batch]], draws))
        _, batch = run.sampler.advance(run.chains[0], 0, draws // 2, Thinning(EVERY // 2, DRAWS))
        result["stan"] = ranks(batch.trace.arrays, truth, rng)
    return result


def replicate_rates(number):
    rng, prior = np.random.default_rng([99, number]), BetaPrior(r=3, s=1, u=4, v=0.5)
    alpha, beta = rng.gamma([prior.r, prior.u], [1 / prior.s, 1 / prior.v])
    rates, trials = rng.beta(alpha, beta, small.N), np.full(small.N, 10.0)
    counts = Counts(pd.RangeIndex(small.N), 1.0 * rng.binomial(10, rates), trials)
    truth = {"shared": [alpha, beta], "coef_mean": rates.mean(), "coef_sd": rates.std()}
    result = {}
    for engine, kind in {"gibbs": SliceSampler, "stan": NutsSampler}.items():
        if number < REPLICATIONS[engine]:
            model = BetaBinomial(counts, prior)
            _, batch = kind(model).advance((model.start(rng), rng), 0, 192, Thinning(4, 4))
            result[engine] = ranks(batch.trace.arrays, truth, rng)
    return result


def evidence(rows):
    """The least p-value of uniformity, times their number: for shifts, and for wrong widths."""
    table = pd.DataFrame(rows)
    each = {
        (name, kind): stats.kstest(values.dropna(), "uniform").pvalue
        for name, column in table.items()
        for kind, values in {"place": column, "width": abs(2 * column - 1)}.items()
    }
    worst = min(each, key=each.get)
    covered = table.stack().dropna().between(0.05, 0.95).mean()
    adjusted = min(each[worst] * len(each), 1)
    print(f"{len(table)} runs, {table.shape[1]} quantities, {covered:.1%} inside 90%", end=", ")
    print(f"adjusted p = {adjusted:.2g} {worst}")
    return adjusted


def in_parallel(function, count):
    with loky.ProcessPoolExecutor() as executor:
        return list(executor.map(function, range(count), chunksize=5))


@pytest.mark.slow
@pytest.mark.parametrize("case", [*CASES, "rates"])
def test_ranks_are_uniform(case):
    function = replicate_rates if case == "rates" else partial(replicate, case)
    results = in_parallel(function, REPLICATIONS["gibbs"])
    found = {}
    for engine in REPLICATIONS:
        print(f"\n{case}, {engine}:", end=" ")
        found[engine] = evidence([result[engine] for result in results if engine in result])
    assert min(found.values()) > 0.01 / 16


def widened(data):
    return data | {"base_scale": 3 * data["base_scale"]}


def draw_widely(base, *given):
    draw_normals(replace(base, scale=3 * base.scale), *given)


def replicate_broken(engine, number):
    """Stan, or Gibbs's draw of the components, is given three times the prior's scale."""
    stan_data = nuts.stan_data
    with pytest.MonkeyPatch.context() as patch:
        if engine == "gibbs":
            patch.setattr(components, "draw_normals", draw_widely)
            patch.setitem(REPLICATIONS, "stan", 0)
        else:
            patch.setattr(nuts, "stan_data", lambda *given: widened(stan_data(*given)))
        return replicate("logit, DP", number)[engine]


@pytest.mark.slow
@pytest.mark.parametrize("engine", REPLICATIONS)
def test_a_broken_sampler_is_caught(engine):
    print(f"\nbroken {engine}:", end=" ")
    assert (
        evidence(in_parallel(partial(replicate_broken, engine), REPLICATIONS[engine])) < 0.01 / 16
    )


@pytest.mark.parametrize("case", CASES)
def test_a_replication_ranks_the_same_quantities_on_both_engines(case):
    result = replicate(case, 0, DRAWS // 4)
    assert result["gibbs"].keys() == result["stan"].keys()
    assert "coef_mean[0]" in result["stan"]


def test_replications_run_in_worker_processes():
    assert in_parallel(replicate_rates, 1) == [replicate_rates(0)]


def test_a_stage_with_a_bend_and_no_timed_move_is_sampled():
    rng = np.random.default_rng([list(CASES).index("funnel, diagonal HDP"), 52])
    model, state = small.simulate(*CASES["funnel, diagonal HDP"], rng)
    (stage,) = model.likelihood.stages
    assert stage.form.knots and not len(stage.seen)
    drawn = model.likelihood.draw_parameters(state.coefficients, state.parameters, rng)
    assert np.isfinite(drawn["stage_parameters"]).all()
