"""Seeded generators that return simulated data with its truth.

They import nothing from the rest of pybnp, so a fit that recovers their truth is checked against
independent code.
"""

from .beta_binomial import RatesTruth, rates
from .cheese import cheese_panel
from .choices import choice_panel, thesis_logit
from .points import mixture_points, thesis_density
from .population import Population
from .presets import ONE_NORMAL, REGRESSION_SEGMENTS, SKEWED, THREE_MARKET_TYPES, THREE_SEGMENTS
from .regressions import probit_panel, regression_panel, tobit_panel
from .simulation import Simulation, Truth

__all__ = [
    "ONE_NORMAL",
    "REGRESSION_SEGMENTS",
    "SKEWED",
    "THREE_MARKET_TYPES",
    "THREE_SEGMENTS",
    "Population",
    "RatesTruth",
    "Simulation",
    "Truth",
    "cheese_panel",
    "choice_panel",
    "mixture_points",
    "probit_panel",
    "rates",
    "regression_panel",
    "thesis_density",
    "thesis_logit",
    "tobit_panel",
]
