"""The firms behind the simulated CRM logs: the thesis's Tables 4.6 to 4.9, on a log-day scale."""

import numpy as np
from scipy import stats

from .population import Population

STAGES = ("contacted", "qualified", "proposal")
END = "won"
PARTS = ("moves", "time")
ACTIVITIES = ("downloads", "trade_shows", "conferences", "requests")
TERMS = ("Intercept", *ACTIVITIES, "rank", "price")
COEFFICIENTS = [f"{stage}:{part}:{term}" for stage in STAGES for part in PARTS for term in TERMS]

# Effects on the probit of ever moving, by segment. Those whose interval in the thesis spans zero
# are zero here. As there, segment 2 responds least except to price, and segment 3 most, with
# conferences counting a stage later.
_EFFECTS = {
    "contacted": {
        "downloads": (0.15, 0.05, 0.35),
        "trade_shows": (0.30, 0.10, 0.60),
        "conferences": (0.30, 0.10, 0.0),
    },
    "qualified": {"conferences": (0.0, 0.0, 0.30), "requests": (0.25, 0.10, 0.45)},
    "proposal": {"rank": (-0.20, -0.05, -0.30), "price": (-0.50, -0.90, -1.00)},
}
# In the thesis, whatever makes a move likelier also makes it sooner.
_TIME_PER_PROBIT = -0.6

# The thesis gives no intercepts. They follow from how a typical lead fares in each segment.
_TYPICAL = {
    "downloads": 1.5,
    "trade_shows": 0.6,
    "conferences": 0.7,
    "requests": 0.9,
    "rank": 3.0,
    "price": 1.0,
}
_CHANCE = {
    "contacted": (0.75, 0.40, 0.55),
    "qualified": (0.70, 0.45, 0.50),
    "proposal": (0.65, 0.40, 0.50),
}
_MEDIAN_DAYS = {"contacted": (20, 90, 45), "qualified": (25, 80, 55), "proposal": (25, 75, 45)}

# How many of each activity a lead has, on average, when it is first contacted.
ACTIVITY_AT_CONTACT = np.array([_TYPICAL[name] for name in ACTIVITIES])


def _means() -> dict[str, tuple[float, ...]]:
    means = {}
    typical = np.array([_TYPICAL[term] for term in TERMS[1:]])
    for stage in STAGES:
        effects = np.array([_EFFECTS[stage].get(term, (0.0,) * 3) for term in TERMS[1:]])
        for part, level, slopes in (
            ("moves", stats.norm.ppf(_CHANCE[stage]), effects),
            ("time", np.log(_MEDIAN_DAYS[stage]), _TIME_PER_PROBIT * effects + 0.0),
        ):
            for term, values in zip(TERMS, [level - typical @ slopes, *slopes], strict=True):
                means[f"{stage}:{part}:{term}"] = tuple(values.round(3).tolist())
    return means


FUNNEL_MARKET_TYPES = Population(
    means=_means(),
    spread={name: 0.1 if name.endswith("Intercept") else 0.02 for name in COEFFICIENTS},
    n_markets=20,
    type_mix=((0.26, 0.37, 0.37), (0.55, 0.29, 0.16), (0.41, 0.24, 0.35), (0.63, 0.27, 0.10)),
    type_shares=(0.514, 0.122, 0.214, 0.15),
)
