"""What every generator promises."""

import ast
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from pybnp import data_gen

GENERATORS = [
    partial(data_gen.thesis_logit, 10, 3),
    partial(data_gen.choice_panel, 30, population=data_gen.THREE_MARKET_TYPES),
    partial(data_gen.conjoint_study, 30),
    partial(data_gen.cheese_panel, 20, 4),
    data_gen.thesis_density,
    data_gen.mixture_points,
    data_gen.regression_panel,
    data_gen.probit_panel,
    data_gen.tobit_panel,
    data_gen.rates,
]


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_seed_fixes_the_data(generate):
    data = generate(seed=1).data
    pd.testing.assert_frame_equal(data, generate(seed=1).data)
    assert not data.equals(generate(seed=2).data)
    assert data.notna().all(axis=None)


@pytest.mark.parametrize("generate", GENERATORS)
def test_the_arguments_name_columns_of_the_data(generate):
    sim = generate(seed=1)
    keys = {"unit", "task", "alternative", "successes", "trials"} & set(sim.arguments)
    named = [sim.arguments[key] for key in keys] + sim.arguments.get("columns", [])
    assert named
    assert set(named) <= set(sim.data)


def test_generators_import_nothing_from_the_models():
    for path in Path(data_gen.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "pybnp" not in ast.unparse(node), path
                assert getattr(node, "level", 0) <= 1, path


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data_gen.choice_panel(0), "n_units"),
        (lambda: data_gen.choice_panel(n_alternatives=1), "n_alternatives"),
        (lambda: data_gen.choice_panel(population=data_gen.REGRESSION_SEGMENTS), "Intercept"),
        (lambda: data_gen.choice_panel(population=data_gen.Population({"trip": 1})), "already"),
        (lambda: data_gen.cheese_panel(10), "10 units cannot fill 73 markets"),
        (lambda: data_gen.cheese_panel(100, purchases=1.5), "purchases"),
        (lambda: data_gen.regression_panel(sigma=0), "sigma"),
        (lambda: data_gen.tobit_panel(lower=1, upper=1), "lower must be below"),
        (lambda: data_gen.rates(3, [5, 5]), "trials"),
        (lambda: data_gen.rates(alpha=-1), "alpha"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
