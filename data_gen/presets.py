"""Ready populations."""

from dataclasses import replace

from .population import Population

# Bargain hunters, premium buyers and organic buyers.
THREE_SEGMENTS = Population(
    means={
        "price": (-2.5, -0.5, -1.0),
        "premium": (-0.5, 2.5, -1.0),
        "organic": (-0.5, 0.0, 3.0),
        "promotion": (2.0, 0.0, 0.5),
    },
    shares=(0.5, 0.3, 0.2),
    spread=0.3,
)

ONE_NORMAL = Population(
    means={"price": -1.5, "premium": 0.8, "organic": 0.5, "promotion": 1.0},
    spread={"price": 0.6, "premium": 1.0, "organic": 1.0, "promotion": 0.5},
)

# The components overlap into one peak with a long price-sensitive tail: they are not segments.
SKEWED = Population(
    means={"price": (-1.0, -1.6, -2.6), "premium": 0.8, "organic": 0.5, "promotion": 1.0},
    shares=(0.5, 0.3, 0.2),
    spread={"price": (0.35, 0.55, 0.9), "premium": 0.5, "organic": 0.5, "promotion": 0.5},
)

THREE_MARKET_TYPES = replace(
    THREE_SEGMENTS,
    shares=None,
    n_markets=24,
    type_mix=((0.8, 0.1, 0.1), (0.2, 0.7, 0.1), (0.25, 0.15, 0.6)),
)

# Small enough for a probit, whose outcome says little once the index is far from zero.
REGRESSION_SEGMENTS = Population(
    means={
        "Intercept": (0.5, -1.0, 1.0),
        "price": (-1.5, 0.0, 0.5),
        "advertising": (0.0, 1.5, -1.0),
    },
    shares=(0.5, 0.3, 0.2),
    spread=0.2,
)
