"""Stan's fixed trajectories: their length, their divergences and how their steps shrink."""

from dataclasses import replace

import numpy as np
import pytest

import pybnp as bnp
from pybnp import data_gen
from pybnp.inference.recording import Thinning
from pybnp.inference.sampling import Job, find_origin, run_pilot, stan_run
from pybnp.inference.settings import Settings
from pybnp.inference.stan.sampler import MAX_STEPS
from pybnp.inference.workers import workers


@pytest.fixture(scope="module")
def advance():
    panel = data_gen.choice_panel(30, 8, population=data_gen.ONE_NORMAL, seed=1)
    study = bnp.fit_choice.study(panel.data, **panel.arguments, heterogeneity=bnp.Normal())
    with workers(1, None) as pool:
        job = Job(Settings(chains=1, progress=False), 1, pool)
        run = stan_run(run_pilot(study.model(), find_origin(study.model(), job), job))

    def from_the_start(step_size):
        start = replace(run.chains[0], step_size=step_size)
        chain, batch = replace(run.sampler, duration=4).advance(start, 0, 60, Thinning(1, 1))
        return chain.step_size, batch.trace.arrays

    return from_the_start


def test_tuned_trajectories_last_the_stated_time_and_are_mostly_accepted(advance):
    step_size, trace = advance(None)
    assert trace["n_steps"] * step_size == pytest.approx(4, abs=step_size)
    assert trace["acceptance_rate"].mean() > 0.6
    assert np.ptp(trace["step_size"]) > 0.2 * step_size
    assert not trace["diverging"].any()


def test_tiny_steps_are_capped_in_number(advance):
    assert set(advance(1e-6)[1]["n_steps"]) == {MAX_STEPS}


def test_unstable_steps_are_flagged_and_shrink(advance):
    step_size, trace = advance(4)
    assert trace["diverging"].mean() > 0.9
    assert step_size < 3
