import numpy as np
import pandas as pd
import pytest
from oracle import STRUCTURES, assert_python_matches, assert_stan_matches
from scipy.special import log_softmax

import pybnp as bnp


def ragged_study(heterogeneity, n_units=5, most_tasks=4, signs=None):
    """Uneven tasks of one to four alternatives, with a dummy that is mostly zero."""
    rng = np.random.default_rng(3)
    rows = []
    for unit in range(n_units):
        age = rng.normal()
        for task in range(rng.integers(1, most_tasks + 1)):
            size = 4 if task == 0 else rng.integers(1, 5)
            chosen = rng.integers(size)
            rows += [
                (unit, unit % 2, age, task, j, j == chosen, rng.normal(3, 1), j == 2, rng.random())
                for j in range(size)
            ]
    columns = ["unit", "market", "age", "task", "item", "chosen", "price", "third", "size"]
    return bnp.fit_choice.study(
        pd.DataFrame(rows, columns=columns).astype({"third": int}),
        "chosen ~ price + third + size",
        unit="unit",
        task="task",
        alternative="item",
        unit_covariates=["age"],
        heterogeneity=heterogeneity,
        signs=signs,
    )


def naive_terms(study):
    table = study.table

    def unit_terms(coefficients, shared):
        own, totals = study.likelihood.scale.to_user(coefficients), np.zeros(len(coefficients))
        for task, unit in enumerate(table.task_unit):
            start, end = table.task_start[task : task + 2]
            totals[unit] += log_softmax(table.design[start:end] @ own[unit])[
                table.chosen[task] - start
            ]
        return totals

    return unit_terms


@pytest.mark.parametrize("wide", [1, 2000])
def test_python_equals_the_naive_likelihood(wide):
    study = ragged_study(bnp.Normal(), n_units=60, most_tasks=12)
    assert_python_matches(study.likelihood, naive_terms(study), wide)


def test_a_unit_with_thousands_of_tasks_does_not_overflow():
    study = ragged_study(bnp.Normal(), n_units=3, most_tasks=3000)
    zero = np.zeros((3, 3))
    assert study.likelihood.evaluate(zero, None)[0] == pytest.approx(naive_terms(study)(zero, None))


def test_pointwise_terms_add_up_to_the_total():
    likelihood = ragged_study(bnp.Normal(), n_units=60).likelihood
    coefficients = np.random.default_rng(0).normal(size=(3, 60))
    total = likelihood.evaluate(coefficients, None)[0].sum()
    assert likelihood.pointwise(coefficients, None).sum() == pytest.approx(total)


@pytest.mark.parametrize("heterogeneity", STRUCTURES, ids=repr)
def test_stan_equals_the_naive_posterior(heterogeneity):
    study = ragged_study(heterogeneity)
    assert_stan_matches(study, naive_terms(study))


def test_python_holds_signs_like_the_naive_likelihood():
    study = ragged_study(bnp.Normal(), n_units=20, signs={"price": "-", "size": "+"})
    assert_python_matches(study.likelihood, naive_terms(study))


@pytest.mark.parametrize("heterogeneity", [bnp.Normal(), bnp.FiniteMixture(2, "none")], ids=repr)
def test_stan_holds_signs_like_the_naive_posterior(heterogeneity):
    study = ragged_study(heterogeneity, signs={"price": "-", "size": "+"})
    assert_stan_matches(study, naive_terms(study))


def test_stan_survives_utilities_that_overflow_exp():
    study = ragged_study(bnp.DP(truncation=2))
    assert_stan_matches(study, naive_terms(study), wide=3000)
