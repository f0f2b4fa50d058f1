"""The rule behind `engine="auto"`. It looks at sizes and at the pilot's draws, never at a clock."""

from pybnp.engines.nuts.sampler import WARMUP_ITERATIONS, StanSampler
from pybnp.engines.settings import Settings
from pybnp.model.model import Model

STAN_MINUTES = 10.0
# Stan's draws per effective draw, for each of the Gibbs sampler's.
_RELATIVE_AUTOCORRELATION = 1.0


def stan_minutes(model: Model, settings: Settings, autocorrelation: float = 1.0) -> float:
    """Roughly how long Stan would take on two cores, given the pilot's draws per effective draw."""
    n, p, count = model.n_units, model.n_terms, model.mixture.n_components
    pairs = p * (p + 1) / 2 if model.mixture.covariance == "full" else p
    microseconds = 20 + count * (2 + 0.1 * pairs) + 0.02 * n * count
    if model.mixture.covariance == "none":
        microseconds += count * (model.likelihood.stan_cost() + 0.005 * n * p)
    else:
        microseconds += model.likelihood.stan_cost() + n * (0.01 * pairs + 0.02 * p)
    steps = 63 if count > 1 else 31
    needed = settings.min_ess * 1.5 * _RELATIVE_AUTOCORRELATION * autocorrelation / settings.chains
    draws = settings.draws or max(needed, StanSampler.first_draws)
    return settings.chains * (WARMUP_ITERATIONS + draws) * steps * microseconds / 2 / 60e6
