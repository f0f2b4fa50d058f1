"""The choice-based conjoint study in Lenk's Introduction to Bayesian Modeling and Inference."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .checks import check_counts
from .population import numbered
from .simulation import Simulation

_BRANDS = ("A", "B", "C", "D", "E")
# As published, with brand E's variance fixed at 1.
_ERROR_COVARIANCE = (
    (1.02, 0.01, -0.12, -0.16, -0.41),
    (0.01, 0.95, 0.08, -0.13, -0.45),
    (-0.12, 0.08, 1.18, -0.44, -0.53),
    (-0.16, -0.13, -0.44, 1.21, -0.08),
    (-0.41, -0.45, -0.53, -0.08, 1.00),
)
# Each attribute's levels after its base level, as columns of 0 and 1.
_ATTRIBUTES = (
    ("low_performance", "high_performance"),
    ("buy_by_phone", "buy_on_site"),
    ("short_warranty", "long_warranty"),
    ("maker_fixes", "fixed_on_site"),
    ("price2", "price3", "price4"),
)
_COVARIATES = ("pays_little", "pays_much", "expert", "female", "small_firm", "large_firm")
# Lenk's posterior means, a row per term: the constant, then each covariate. His blanks are 0.
_THETA = (
    (0.768, 0, 0, 0, -0.421, 0, 0.302),
    (0.882, 0, -0.382, 0, -0.406, 0, 0),
    (0.459, 0.455, -0.458, 0, -0.471, 0, 0),
    (0.400, 0, -0.584, 0, -0.544, 0, 0),
    (0, 0, -0.597, -0.354, -0.691, 0, 0),
    (-1.574, 0, 0, 0, 0, 0, -0.326),
    (0.566, 0, 0.267, 0, 0, 0.371, 0),
    (-0.192, 0.231, 0, 0, 0, 0, 0),
    (0, 0.328, 0, 0, 0, 0, 0),
    (0, 0, 0, 0, 0, 0, 0),
    (0.401, 0, 0, 0, 0, 0, 0),
    (-0.679, -0.399, 0, 0, 0, 0, 0),
    (0.342, 0, 0, 0, 0, 0, 0),
    (0.315, 0, 0, -0.291, 0, 0, -0.291),
    (-0.723, -0.296, 0, 0, 0, 0, 0),
    (-0.977, -0.661, 0, 0, 0.287, 0, 0),
)
_SHOWN = 3


@dataclass(frozen=True, eq=False)
class LenkTruth:
    """The values that generated the study, on Lenk's scale: brand E's error variance is 1.

    Attributes
    ----------
    error_covariance : brand x brand.
    constants : by term; the mean coefficient at covariates of zero.
    covariate_effects : covariate x term.
    coefficients : by term; the mean coefficient at the respondents' average covariates.
    unit_coefficients : respondent x term.
    """

    error_covariance: pd.DataFrame
    constants: pd.Series
    covariate_effects: pd.DataFrame
    coefficients: pd.Series
    unit_coefficients: pd.DataFrame

    @property
    def error_sd(self) -> float:
        """The root of the brands' average variance. A fit's coefficients are these over it."""
        return float(np.sqrt(np.diag(self.error_covariance).mean()))


def lenk_conjoint(
    n_units: int = 326, n_tasks: int = 8, *, spread: float = 0.5, seed: int | None = None
) -> Simulation[LenkTruth]:
    """Simulate probit choices among three of five brands of computer, and None.

    The columns are respondent, six covariates of 0 and 1, task, brand, eleven attribute levels of
    0 and 1, and chosen. The error covariance and Theta are Lenk's. He gives neither the design nor
    the unexplained spread, so levels are drawn evenly and each term has the SD ``spread``.
    """
    check_counts(n_units=n_units, n_tasks=n_tasks)
    if not 0 <= spread < np.inf:
        raise ValueError(f"spread must be zero or more; got {spread!r}.")
    rng = np.random.default_rng(seed)
    ids, levels = numbered(n_units, "respondent"), [name for own in _ATTRIBUTES for name in own]
    terms = pd.Index([f"brand[{brand}]" for brand in _BRANDS] + levels, name="term")
    theta = np.array(_THETA).T
    budget, firm = np.eye(3, dtype=np.int64)[rng.integers(3, size=(2, n_units)), 1:]
    covariates = np.hstack([budget, rng.random((n_units, 2)) < (0.4, 0.3), firm])
    means = theta[0] + covariates @ theta[1:]
    coefficients = rng.normal(means, spread)

    # Each task is three brands and then None, whose attributes and error stay 0.
    shape = (n_units, n_tasks, _SHOWN)
    shown = np.sort(rng.random((n_units, n_tasks, len(_BRANDS))).argsort()[..., :_SHOWN])
    dummies = [
        np.eye(len(own) + 1)[rng.integers(len(own) + 1, size=shape), 1:] for own in _ATTRIBUTES
    ]
    design = np.concatenate([np.eye(len(_BRANDS))[shown], *dummies], axis=3)
    errors = rng.multivariate_normal(
        np.zeros(len(_BRANDS)), _ERROR_COVARIANCE, shape[:2], method="cholesky"
    )
    utility = np.einsum("utap,up->uta", design, coefficients) + np.take_along_axis(errors, shown, 2)
    with_none = [(0, 0), (0, 0), (0, 1)]
    chosen = np.pad(utility, with_none).argmax(axis=2)[..., None] == np.arange(_SHOWN + 1)

    owners = np.repeat(np.arange(n_units), n_tasks * (_SHOWN + 1))
    data = pd.DataFrame(covariates, ids, _COVARIATES).iloc[owners].reset_index()
    data["task"] = np.tile(np.repeat(np.arange(1, n_tasks + 1), _SHOWN + 1), n_units)
    data["brand"] = np.array([*_BRANDS, "None"])[
        np.pad(shown, with_none, constant_values=-1).ravel()
    ]
    rows = np.pad(design, [*with_none, (0, 0)]).reshape(len(data), -1)
    data[levels] = rows[:, len(_BRANDS) :].astype(np.int64)
    data["chosen"] = chosen.ravel().astype(np.int64)

    brands = pd.Index(_BRANDS, name="brand")
    truth = LenkTruth(
        error_covariance=pd.DataFrame(_ERROR_COVARIANCE, brands, brands),
        constants=pd.Series(theta[0], terms),
        covariate_effects=pd.DataFrame(theta[1:], pd.Index(_COVARIATES, name="covariate"), terms),
        coefficients=pd.Series(means.mean(axis=0), terms),
        unit_coefficients=pd.DataFrame(coefficients, ids, terms),
    )
    arguments = {
        "formula": "chosen ~ brand + " + " + ".join(levels),
        "unit": "respondent",
        "task": "task",
        "alternative": "brand",
        "kernel": "probit",
        "none": "None",
        "unit_covariates": list(_COVARIATES),
    }
    return Simulation(data, truth, arguments)
