import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracle import QUIET, disagreement
from scipy import stats

import pybnp as bnp
from pybnp import cmdstan, data_gen
from pybnp.inference import choose
from pybnp.inference.gibbs.sampler import GibbsSampler
from pybnp.inference.recording import Records
from pybnp.inference.settings import Settings
from pybnp.inference.verdict import judge
from pybnp.results.segments.components import Segments

POINTS = data_gen.thesis_density(150, seed=2).data


def test_the_verdict_passes_mixed_chains_and_names_what_fails():
    draws = np.random.default_rng(0).normal(size=(4, 500, 2))
    assert not judge({"coef_mean": draws, "coef_sd": 0 * draws}, 100, 0).failures
    apart = draws + np.array([0, 0, 0, 1.0])[:, None, None]
    assert "R-hat" in judge({"coef_mean": apart}, 100, 0).failures[0]
    assert "ESS" in judge({"coef_mean": draws}, 5000, 0).failures[-1]
    assert "diverged" in judge({"coef_mean": draws}, 100, 0.05).failures[0]
    assert judge({"coef_mean": 0 * draws}, 100, 0).failures


def test_a_higher_ess_tightens_rhat():
    draws = np.random.default_rng(0).normal(size=(4, 2000, 1))
    draws[0] += 0.45
    assert judge({"coef_mean": draws}, 399, 0).allowed_rhat == 1.05
    assert "above 1.01" in judge({"coef_mean": draws}, 400, 0).failures[0]


def test_sampling_goes_on_until_the_checks_pass():
    fit = bnp.fit_density(POINTS, "x", engine="gibbs", min_ess=1000, **QUIET)
    assert fit.diagnostics.converged
    assert fit.diagnostics.draws > 512
    assert fit.diagnostics.table["ess"].min() >= 1000


def test_sampling_goes_on_while_the_chains_disagree_on_a_peak(monkeypatch):
    plain = bnp.fit_density(POINTS, "x", engine="gibbs", **QUIET)
    answers = iter([True, True])
    monkeypatch.setattr(
        Segments, "disputed", lambda self, _: np.full(self.shares.shape[1], next(answers, False))
    )
    fit = bnp.fit_density(POINTS, "x", engine="gibbs", **QUIET)
    assert fit.diagnostics.converged
    assert fit.diagnostics.draws > 1.4 * plain.diagnostics.draws


def test_a_fit_that_reaches_the_cap_warns_and_is_marked(monkeypatch):
    monkeypatch.setattr(GibbsSampler, "max_draws", 8)
    with pytest.warns(bnp.ConvergenceWarning, match="ESS") as caught:
        fit = bnp.fit_density(POINTS, "x", engine="gibbs", min_ess=5000, **QUIET)
    assert caught[0].filename == __file__
    assert not fit.diagnostics.converged
    assert "NOT CONVERGED" in fit.summary()


def test_a_binding_truncation_grows_and_says_so():
    data = pd.DataFrame({"x": np.random.default_rng(0).normal(np.repeat([0, 10, 20, 30], 40))})
    fit = bnp.fit_density(data, "x", heterogeneity=bnp.DP(truncation=2), engine="gibbs", **QUIET)
    assert len(fit.segments()) == 4
    assert any("truncation bound at 2" in note for note in fit.notes)


def test_thinning_later_equals_thinning_from_the_start():
    parts = [Records.of({n: {"x": -n} for n in range(*ends)}) for ends in [(1, 4), (4, 17)]]
    thinned = Records.joined(part.every(4) for part in parts).every(8)
    assert (list(thinned.numbers), list(thinned.arrays["x"])) == ([8, 16], [-8, -16])


@pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
@pytest.mark.parametrize("engine", ["gibbs", "stan"])
def test_the_seed_fixes_the_draws_whatever_the_row_order_or_executor(engine):
    options = {"engine": engine, "draws": 40, "chains": 2, "progress": False}
    first = bnp.fit_density(POINTS, "x", seed=5, **options)
    with ThreadPoolExecutor(1) as executor:
        shuffled = POINTS.sample(frac=1, random_state=0)
        second = bnp.fit_density(shuffled, "x", seed=5, executor=executor, **options)
    other = bnp.fit_density(POINTS, "x", seed=6, **options)
    traces = [fit.posterior.trace["coef_mean"] for fit in (first, second, other)]
    np.testing.assert_array_equal(traces[0], traces[1])
    assert not np.array_equal(traces[0], traces[2])
    pd.testing.assert_frame_equal(first.memberships(), second.memberships().sort_index())


@pytest.mark.parametrize("engine", ["gibbs", "stan"])
def test_a_stated_prior_gives_the_closed_form_posterior(engine):
    points = np.random.default_rng(0).normal([10, -200], [2, 30], (12, 2))
    mean, kappa, nu, scale = np.array([8.0, -150]), 3.0, 7.0, np.array([[20.0, 50], [50, 2000]])
    fit = bnp.fit_density(
        pd.DataFrame(points, columns=["a", "b"]),
        ["a", "b"],
        heterogeneity=bnp.Normal(),
        prior=bnp.Prior(mean={"b": -150, "a": 8}, kappa=kappa, nu=nu, scale=scale),
        engine=engine,
        draws=1500,
        **QUIET,
    )
    gap, n = points.mean(axis=0) - mean, len(points)
    scale = scale + (n - 1) * np.cov(points.T) + kappa * n / (kappa + n) * np.outer(gap, gap)
    freedom = nu + n - 1
    margins = stats.t(
        freedom, mean + n / (kappa + n) * gap, np.sqrt(np.diag(scale) / (kappa + n) / freedom)
    )
    table = fit.coefficients()
    np.testing.assert_allclose((table["mean"] - margins.mean()) / margins.std(), 0, atol=0.06)
    np.testing.assert_allclose(table["sd"], margins.std(), rtol=0.05)
    np.testing.assert_allclose(fit.covariance(), scale / (nu + n - 3), rtol=0.06, atol=1)


def test_the_engines_agree_on_an_hdp_with_types():
    population = data_gen.Population(
        {"x": (-3, 0, 4)}, spread=0.7, n_markets=8, type_mix=((0.7, 0.2, 0.1), (0.1, 0.2, 0.7))
    )
    data = data_gen.mixture_points(240, population, seed=1).data
    structure = bnp.HDP("market", types=True)
    gibbs, stan = (
        bnp.fit_density(data, "x", heterogeneity=structure, engine=engine, **QUIET)
        for engine in ("gibbs", "stan")
    )
    assert stan.diagnostics.converged
    assert disagreement(gibbs, stan, ["coef_mean", "coef_sd", "market_mean", "density"]).max() < 4
    pd.testing.assert_frame_equal(gibbs.markets(None), stan.markets(None), atol=0.06)


def test_auto_takes_stan_for_a_small_job_and_gibbs_for_a_long_one():
    options = {"heterogeneity": bnp.Normal(), **QUIET}
    assert bnp.fit_density(POINTS, "x", **options).diagnostics.engine == "stan"
    study = bnp.fit_density.study(POINTS, "x", heterogeneity=bnp.DP())
    short, long = (
        choose.stan_minutes(study.model(), Settings(min_ess=asked), 20) for asked in (100, 100_000)
    )
    assert short < choose.STAN_MINUTES < long


def test_auto_takes_gibbs_where_stan_would_be_slow(monkeypatch):
    monkeypatch.setattr(choose, "SECONDS_PER_COST", 1.0)
    diagnostics = bnp.fit_density(POINTS, "x", heterogeneity=bnp.Normal(), **QUIET).diagnostics
    assert diagnostics.engine == "gibbs"
    assert "minutes" in diagnostics.reason


@pytest.mark.parametrize("rates", [False, True])
def test_auto_carries_on_with_gibbs_where_there_is_no_toolchain(monkeypatch, tmp_path, rates):
    for name in ("CMDSTAN", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "PYBNP_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PYBNP_NO_INSTALL", "1")
    counts = pd.DataFrame({"won": [1, 4, 2, 7, 3], "tried": 10})
    call = partial(bnp.fit_density, POINTS, "x", heterogeneity=bnp.Normal(), **QUIET)
    if rates:
        call = partial(bnp.fit_rates, counts, successes="won", trials="tried", **QUIET)
    diagnostics = call().diagnostics
    assert (diagnostics.engine, diagnostics.converged) == ("gibbs", True)
    assert "No working CmdStan" in diagnostics.reason
    with pytest.raises(bnp.ToolchainError):
        call(engine="stan")


def test_stan_converges_where_units_are_torn_between_distant_segments():
    panel = data_gen.choice_panel(120, 8, seed=11)
    options = panel.arguments | {"heterogeneity": bnp.FiniteMixture(3), **QUIET}
    gibbs, stan = (bnp.fit_choice(panel.data, **options, engine=name) for name in ("gibbs", "stan"))
    assert stan.diagnostics.converged
    assert disagreement(gibbs, stan, ["coef_mean", "coef_sd", "log_likelihood"]).max() < 4


def test_auto_returns_to_gibbs_when_stan_proves_too_slow(monkeypatch):
    monkeypatch.setattr(choose, "_PATIENCE", 0.0)
    fit = bnp.fit_density(POINTS, "x", heterogeneity=bnp.Normal(), min_ess=8000, **QUIET)
    assert (fit.diagnostics.engine, fit.diagnostics.converged) == ("gibbs", True)
    assert "too slowly" in fit.diagnostics.reason


@pytest.mark.parametrize(
    "wrong", [{"engine": "nuts"}, {"chains": 0}, {"draws": 1.5}, {"min_ess": -1}, {"seed": -2}]
)
def test_bad_settings_are_refused_by_name(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        bnp.fit_density(POINTS, "x", **wrong)


def marked_processes(mark):
    """The commands of the live processes that inherited a variable of this value."""
    commands = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (folder / "environ").read_bytes():
                commands.append((folder / "cmdline").read_text())
        except OSError:
            continue
    return commands


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("engine", "shown"), [("gibbs", "Gibbs,"), ("stan", "Stan,")])
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_ctrl_c_or_a_kill_leaves_no_process_behind(stop, engine, shown, tmp_path):
    cmdstan.executable("density")
    script = (
        "import signal, pybnp as bnp; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "data = bnp.data_gen.thesis_density(300, seed=1).data;"
        f"bnp.fit_density(data, 'x', engine={engine!r}, draws=10**7)"
    )
    mark, log = str(tmp_path), tmp_path / "log"
    with log.open("w") as output:
        child = subprocess.Popen(
            [sys.executable, "-c", script], env=os.environ | {"MARK": mark}, stderr=output
        )
    try:
        assert eventually(lambda: shown in log.read_text() and "40000000" in log.read_text())
        if engine == "stan":
            assert eventually(lambda: any("num_samples" in line for line in marked_processes(mark)))
        child.send_signal(getattr(signal, stop))
        assert child.wait(60) != 0
    finally:
        child.kill()
    assert eventually(lambda: not marked_processes(mark), 20)
