"""Sampling a study with cmdstanpy, and handing the draws back."""

import os
import pickle

import cmdstanpy
import numpy as np
import pytest
from oracle import QUIET, disagreement, public
from small_studies import STUDIES, small_study

import pybnp as bnp

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
SILENT = {"seed": 1, "show_progress": False}
SHORT = {"iter_warmup": 30, "iter_sampling": 16, "max_treedepth": 4, "chains": 1}


@pytest.fixture(autouse=True, scope="module")
def _own_environment():
    """cmdstanpy keeps its settings in environment variables."""
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


def study_of(name, change=lambda data: data, **own):
    function, data, arguments = small_study(name)
    return function.study(change(data), **arguments | own)


def sample(study, **options):
    return study.stan_model().sample(study.stan_data(), **SILENT | options)


@pytest.fixture(scope="module")
def logit():
    return sample(study_of("logit"), **SHORT)


@pytest.mark.parametrize("name", STUDIES)
def test_every_family_comes_back_as_a_fit(name):
    study = study_of(name)
    mcmc = sample(study, **SHORT)
    # A study that was prepared again, as in another process, takes them as well.
    fit = study_of(name).from_cmdstanpy(mcmc)
    assert (fit.diagnostics.engine, fit.diagnostics.draws) == ("stan", 16)
    assert fit.diagnostics.reason == "sampled with cmdstanpy"
    np.testing.assert_array_equal(fit.posterior.trace["lp"].T, mcmc.method_variables()["lp__"])
    assert np.isfinite(fit.coefficients()).all(axis=None)


def test_thinning_saved_warmup_and_chains(tmp_path):
    study = study_of("regression")
    options = {"chains": 3, "thin": 3, "save_warmup": True, "iter_warmup": 31, "iter_sampling": 40}
    mcmc = sample(study, **SHORT | options, output_dir=tmp_path, metric="dense_e", sig_figs=5)
    fit = study.from_cmdstanpy(mcmc)
    assert (fit.diagnostics.chains, fit.diagnostics.draws) == (3, 14)
    np.testing.assert_array_equal(fit.posterior.trace["lp"].T, mcmc.draws()[..., 0])
    assert fit.segments()["share"].sum() == pytest.approx(1)
    fit.report(tmp_path / "report.html")
    assert "sampled with cmdstanpy" in (tmp_path / "report.html").read_text()
    fit.save(tmp_path / "fit.nc")
    assert bnp.load(tmp_path / "fit.nc").coefficients().equals(fit.coefficients())
    again = pickle.loads(pickle.dumps(study)).from_cmdstanpy(cmdstanpy.from_output_files(tmp_path))
    assert again.unit_coefficients().equals(fit.unit_coefficients())


def test_cmdstanpys_own_summary_works(logit):
    means = logit.stan_variable("population_mean").mean(axis=0)
    assert logit.summary().loc["population_mean[1]", "Mean"] == pytest.approx(means[0], rel=1e-4)


def test_the_order_of_the_rows_changes_nothing(logit):
    shuffled = study_of("logit", lambda data: data.sample(frac=1, random_state=1))
    expected = study_of("logit").from_cmdstanpy(logit).unit_coefficients()
    assert shuffled.from_cmdstanpy(logit).unit_coefficients().equals(expected)


def other_answer(data):
    chosen = data["chosen"].to_numpy(copy=True)
    chosen[:3] = np.roll(chosen[:3], 1)
    return data.assign(chosen=chosen)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: study_of("logit", other_answer), "log density"),
        (lambda: study_of("logit", signs={"price": "-"}), "log density|shape"),
        (lambda: study_of("logit", heterogeneity=bnp.DP()), "has shape"),
        (lambda: study_of("rates"), "another program"),
    ],
)
def test_another_studys_draws_are_refused(logit, other, cause):
    with pytest.raises(bnp.DataError, match=f"not this study's.*({cause})"):
        other().from_cmdstanpy(logit)


def test_edited_data_are_refused_and_do_not_reach_the_study():
    study = study_of("rates")
    data = study.stan_data()
    data["trials"][0] += 1
    with pytest.raises(bnp.DataError, match="log density"):
        study.from_cmdstanpy(study.stan_model().sample(data, **SHORT, **SILENT))


def test_a_chain_cannot_wander_to_where_rounding_makes_false_peaks(logit):
    study = study_of("logit")
    model, data = study.stan_model(), study.stan_data()
    point = {name: draws[-1] for name, draws in logit.stan_variables().items()}
    assert np.isfinite(model.log_prob(point, data)).all(axis=None)
    point["log_stretch"] = np.full_like(point["log_stretch"], -25)
    with pytest.raises(RuntimeError):
        model.log_prob(point, data)


def test_what_is_no_usable_run_is_refused():
    study = study_of("rates")
    with pytest.raises(TypeError, match="not a CmdStanMLE"):
        study.from_cmdstanpy(study.stan_model().optimize(study.stan_data(), seed=1))
    with pytest.raises(bnp.DataError, match="never move"):
        study.from_cmdstanpy(sample(study, chains=1, fixed_param=True, adapt_engaged=False))
    with pytest.raises(bnp.DataError, match="needs 8 draws"):
        study.from_cmdstanpy(sample(study, **SHORT, thin=4))
    mcmc = sample(study, **SHORT)
    with pytest.raises(ValueError, match="min_ess"):
        study.from_cmdstanpy(mcmc, min_ess=0)
    os.remove(mcmc.csv_files[0])  # noqa: PTH107
    with pytest.raises(bnp.DataError, match="output_dir"):
        study.from_cmdstanpy(mcmc)


def against_gibbs(function, data, arguments, **options):
    study = function.study(data, **arguments)
    fit = study.from_cmdstanpy(sample(study, **options))
    gibbs = function(data, **arguments, engine="gibbs", chains=2, draws=2000, **QUIET)
    gaps = disagreement(fit, gibbs)
    print(f"{fit.diagnostics} Largest of {len(gaps)} gaps: {gaps.max():.1f} standard errors.")
    return fit, gaps


def test_cmdstanpys_defaults_agree_with_gibbs():
    fit, gaps = against_gibbs(*small_study("pooled logit"), chains=2)
    assert fit.diagnostics.converged and gaps.max() < 4


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_every_family_agrees_with_gibbs_or_is_a_mixture_that_says_it_has_not_converged(name):
    fit, gaps = against_gibbs(*small_study(name), chains=2)
    mixed = fit.diagnostics.max_rhat < 1.05 and fit.diagnostics.min_ess > 100
    if mixed:
        assert gaps.max() < 4
    else:
        assert fit.posterior.population.n_components > 1 and not fit.diagnostics.converged


@pytest.mark.slow
def test_yogurt_agrees_with_gibbs():
    arguments = {"formula": "choice ~ brand + price + feat", "heterogeneity": bnp.Normal()}
    arguments |= {"unit": "id", "task": "obsID", "alternative": "alt"}
    fit, gaps = against_gibbs(bnp.fit_choice, public("choice/yogurt.csv"), arguments)
    assert fit.diagnostics.converged and gaps.max() < 4
