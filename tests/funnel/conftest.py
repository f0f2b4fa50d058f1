from concurrent.futures import ThreadPoolExecutor

import pytest
from oracle import QUIET

import pybnp as bnp
from pybnp import data_gen


@pytest.fixture(scope="package")
def quick():
    """Sampling arguments for fits whose convergence does not matter."""
    with ThreadPoolExecutor(1) as executor:
        yield {"engine": "gibbs", "chains": 1, "draws": 64, "executor": executor, **QUIET}


@pytest.fixture(scope="package")
def sim():
    return data_gen.crm_logs(40, days=600, seed=1)


@pytest.fixture(scope="package")
def comparison(sim, quick):
    models = {"I": bnp.Pooled(), "normal": bnp.Normal()}
    options = {"unit": "firm", "as_of": sim.as_of, "split": "2023-02-28", "horizon": 45, **quick}
    with pytest.warns(bnp.ConvergenceWarning):
        return bnp.compare_funnels(sim.data, "~ log1p(downloads) + price", models=models, **options)


@pytest.fixture(scope="package")
def fit(comparison):
    """Coefficients for each firm, as things stood at the split."""
    return comparison.fits["normal"]
