"""Does `compare` find the generating model, and do its shortcuts agree with refitting?

Run with `-m slow -s` to see the tables.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import pybnp as bnp
from pybnp import data_gen

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning", "ignore:Importance sampling"),
]
STRUCTURES = {
    "pooled": bnp.Pooled(),
    "normal": bnp.Normal(),
    "dp": bnp.DP(),
    "hdp": bnp.HDP("market"),
}
MODELS = {
    "choice": (bnp.fit_choice, data_gen.choice_panel, data_gen.THREE_SEGMENTS),
    "regression": (bnp.fit_regression, data_gen.regression_panel, data_gen.REGRESSION_SEGMENTS),
}
SHOWN = ["score", "difference", "difference_se", "chosen", "method", "converged", "unreliable"]


def population(segments, truth):
    """Ten markets, which differ only under the HDP."""
    if truth in ("dp", "hdp"):
        return replace(segments, n_markets=10, market_concentration=2 if truth == "hdp" else None)
    means = {term: np.dot(segments.shares, values) for term, values in segments.means.items()}
    return data_gen.Population(means=means, spread=0.8 * (truth == "normal"), n_markets=10)


@pytest.mark.parametrize("truth", STRUCTURES)
@pytest.mark.parametrize(("model", "seed"), [("choice", 1), ("regression", 2)])
def test_the_generating_model_is_chosen(model, seed, truth, quick):
    function, generate, segments = MODELS[model]
    sim = generate(200, 10, population=population(segments, truth), seed=seed)
    with ThreadPoolExecutor(1) as thread:
        options = sim.arguments | {"chains": 2, "draws": 768, "executor": thread}
        fits = {
            name: quick(function, sim.data, **options, heterogeneity=structure)
            for name, structure in STRUCTURES.items()
        }
    table = bnp.compare(fits, "unit", refit={"chains": 1, "draws": 512}, progress=False)
    print(f"\n{model}, seed {seed}, truth {truth}\n{table[SHOWN].round(1).to_string()}")
    assert table["chosen"].idxmax() == truth


SEGMENTS = data_gen.Population(means={"Intercept": (1.5, -0.5)}, spread=0.4)
# Refits rescale a default prior to their own rows. A stated one leaves only the sampling to differ.
PRIOR = bnp.Prior(mean=0.5, kappa=0.2, nu=6, scale=2)


@pytest.mark.parametrize(
    ("model", "structure", "target", "n_units", "n_rows"),
    [
        ("regression", bnp.Normal(), "task", 8, 3),
        ("tobit", bnp.DP(truncation=8), "unit", 16, 4),
        ("regression", bnp.HDP("market", truncation=8), "market", 24, 3),
    ],
)
def test_leave_one_out_agrees_with_refits(model, structure, target, n_units, n_rows, quick):
    markets = replace(SEGMENTS, n_markets=12, market_concentration=2)
    generate = getattr(data_gen, f"{model}_panel")
    sim = generate(n_units, n_rows, population=markets if target == "market" else SEGMENTS, seed=1)
    options = sim.arguments | {"heterogeneity": structure, "prior": PRIOR, "draws": 3200}
    fits = {"fit": quick(getattr(bnp, f"fit_{model}"), sim.data, **options)}
    short = bnp.compare(fits, target, method="loo", pointwise=True)["fit"]
    refits = {"folds": len(short), "refit": {"draws": 1000}, "progress": False}
    brute = bnp.compare(fits, target, method="kfold", pointwise=True, **refits)["fit"]
    gaps = short - brute
    print(
        f"\n{model}, {len(short)} {target}s: {short.sum():.2f} against {brute.sum():.2f} by refits;"
        f" largest gap {gaps.abs().max():.2f}, standard error {short.std() * len(short) ** 0.5:.1f}"
    )
    assert abs(gaps.sum()) < 0.6
    assert gaps.abs().max() < 0.3
