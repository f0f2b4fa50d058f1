"""A small study of every family, which between them have every kind of population."""

from dataclasses import replace
from functools import cache

import pybnp as bnp
from pybnp import data_gen

FEW = {"concentration": 0.3, "truncation": 4}
MARKETS = replace(
    data_gen.THREE_SEGMENTS, n_markets=3, covariate_effects={"income": {"price": 0.3}}
)
NORMAL, DP = {"heterogeneity": bnp.Normal()}, {"heterogeneity": bnp.DP(**FEW)}
TYPES = bnp.HDP("market", types=True, type_concentration=0.3, type_truncation=3, **FEW)


def _choices():
    return data_gen.choice_panel(18, 8, 3, MARKETS, seed=1)


def _rounded():
    points = data_gen.mixture_points(40, seed=1)
    return replace(points, data=points.data.round())


def _weekly():
    return data_gen.weekly_panel("logit", 15, 8, seed=1)


# By name: the family, its simulation, and the arguments that differ from the simulation's.
STUDIES = {
    "pooled logit": ("choice", _choices, {"heterogeneity": bnp.Pooled()}),
    "logit": ("choice", _choices, NORMAL | {"unit_covariates": ["income"]}),
    "latent classes": (
        "choice",
        _choices,
        {"heterogeneity": bnp.FiniteMixture(2, "none"), "segment_covariates": ["income"]},
    ),
    "market types": ("choice", _choices, {"heterogeneity": TYPES, "signs": {"price": "-"}}),
    "fixed terms and drift": ("choice", _weekly, NORMAL | {"fixed": ["price"], "drift": "week"}),
    "multinomial probit": (
        "choice",
        lambda: data_gen.choice_panel(10, 6, 3, seed=1),
        NORMAL | {"kernel": "probit"},
    ),
    "dual response": ("choice", lambda: data_gen.dual_response_study(10, 6, 3, seed=1), NORMAL),
    "maxdiff": ("maxdiff", lambda: data_gen.maxdiff_study(10, 6, 4, 5, seed=1), NORMAL),
    "regression": ("regression", lambda: data_gen.regression_panel(12, 8, seed=1), DP),
    "one term": (
        "probit",
        lambda: data_gen.probit_panel(10, 12, seed=1),
        NORMAL | {"formula": "y ~ 1", "prior": bnp.Prior(mean=0, kappa=0.1, nu=6, scale=2)},
    ),
    "tobit": ("tobit", lambda: data_gen.tobit_panel(10, 8, upper=2.0, seed=1), NORMAL),
    "counts": ("counts", lambda: data_gen.count_panel(10, 8, seed=1), NORMAL),
    "density": ("density", lambda: data_gen.mixture_points(40, seed=1), DP),
    "rounded density": ("density", _rounded, NORMAL),
    "funnel": ("funnel", lambda: data_gen.crm_logs(20, 120, seed=1), NORMAL | {"formula": "~ 1"}),
    "rates": ("rates", lambda: data_gen.rates(12, seed=1), {}),
}


@cache
def small_study(name):
    """The fit function, its data and its arguments."""
    family, simulate, own = STUDIES[name]
    simulation = simulate()
    return getattr(bnp, f"fit_{family}"), simulation.data, simulation.arguments | own
