"""The default base measure, scaled to the data by two short runs with a fixed seed.

The hard question is how much of the population's spread lies within segments. A sampler that must
settle it as it goes mixes too slowly, and any fixed share is wrong somewhere: a high one blurs
distant segments, and a low one shatters a smooth population. So a run learns the within-segment
covariance once, and the prior is then set around it. Only each term's stretch is left to the fit.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pybnp.arrays import Floats
from pybnp.cores import using_cores
from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.starts import pooled_start, scattered_start
from pybnp.engines.gibbs.sweep import sweep, tuning
from pybnp.model.heterogeneity import Mixture
from pybnp.model.model import Model, State
from pybnp.model.prior import EFFECT_SD, POOLED_SD, BaseMeasure

_ONE_SEGMENT_SWEEPS = 300
_MIXTURE_SWEEPS = 600
# The Gamma(shape, rate) prior of the one-segment run's scales. This shape keeps them off zero.
_SCALE_PRIOR = (1.5, 0.1)
# A few noisy effects understate their own size, and most of it lies in one or two. A prior of just
# that size would shrink those too far for their intervals to hold.
_EFFECT_ROOM = 2.0
# The runs only estimate each term's spread, and a prior fixed at that estimate would leave its
# error out of every interval. This is several times that error, in logs.
_STRETCH_SD = 0.5


def vague_base(n_terms: int) -> BaseMeasure:
    """The prior of a pooled model's standardised coefficients."""
    return BaseMeasure.of_points(
        np.zeros(n_terms), POOLED_SD**2 * np.eye(n_terms), 1 / POOLED_SD**2
    )


def calibrate(
    model: Model, *, learn: bool, on_sweep: Callable[[], object], cores: int = 1
) -> tuple[BaseMeasure, Chain]:
    """The default base measure, and a one-segment chain for others to start near.

    Without `learn` the base measure is about to be replaced, and only the chain matters.
    """
    rng = np.random.default_rng(0)
    mixture, p = model.mixture, model.n_terms
    with using_cores(cores):
        single = replace(model, mixture=Mixture(), base=vague_base(p))
        origin = pooled_start(single, rng)
        if mixture.covariance == "none" and mixture.n_components == 1:
            return single.base, origin
        mean, total, effect_sd = _one_segment(single, origin, on_sweep)
        model = replace(
            model, base=replace(model.base, effect_sd=effect_sd if learn else EFFECT_SD)
        )
        if mixture.covariance == "none":
            # Classes within about half a population SD of each other are reported as one.
            base = BaseMeasure.of_points(mean, 2 * total, 1 / 50)
        elif mixture.n_components == 1 or not learn:
            base = BaseMeasure.centred_on(mean, total, 0.01, p + 1.0)
        else:
            base = _mixture_base(model, origin, mean, total, on_sweep)
    stretch_sd = _STRETCH_SD if model.likelihood.observed is None else 0.0
    return replace(base, effect_sd=model.base.effect_sd, stretch_sd=stretch_sd), origin


def _one_segment(
    model: Model, chain: Chain, on_sweep: Callable[[], object]
) -> tuple[Floats, Floats, Floats]:
    """The population's mean and covariance, and the prior SDs of the covariates' effects.

    The covariance has Huang and Wand's prior, whose scales are learned.
    """
    p, (shape, rate) = model.n_terms, _SCALE_PRIOR
    means, covariances, effect_sds = [], [], []
    base = BaseMeasure(chain.state.means[0], 0.01, p + 2.0, np.eye(p))
    for _ in tuning(model, chain, _ONE_SEGMENT_SWEEPS):
        sweep(replace(model, base=base), chain)
        precision = chain.state.roots[0] @ chain.state.roots[0].T
        scales = chain.rng.gamma(shape + base.nu / 2, 1 / (rate + np.diag(precision) / 2))
        effect_sds.append(_effect_sizes(chain.state.effects))
        base = replace(base, scale=np.diag(scales), effect_sd=effect_sds[-1])
        means.append(chain.state.means[0])
        covariances.append(np.linalg.inv(precision))
        on_sweep()
    return _late_mean(means), _late_mean(covariances), _EFFECT_ROOM * _late_mean(effect_sds)


def _effect_sizes(effects: Floats) -> Floats:
    """For each term, the root mean square of its (q, p) effects, pooled a little over the terms.

    A flat prior over many effects lets them fit noise, which inflates every coefficient of a model
    of choices. The last term keeps the prior from closing on zero.
    """
    if not len(effects):
        return np.full(effects.shape[1], EFFECT_SD)
    squares = effects**2
    return np.sqrt((squares.sum(axis=0) + squares.mean()) / (len(effects) + 1) + 0.05**2)


def _mixture_base(
    model: Model, origin: Chain, mean: Floats, total: Floats, on_sweep: Callable[[], object]
) -> BaseMeasure:
    """Run the mixture while its prior follows the pooled within-segment covariance."""
    p, n = model.n_terms, model.n_units
    observed = model.likelihood.observed is not None
    # Units that are seen only through a likelihood say little about a segment's own shape, and
    # chains converge only if the prior says more. Observed points speak for themselves.
    strength = 1.0 if observed else 3.0 * p
    # What a term's variance is given the other terms leaves out most of the gaps between segments.
    # It holds the directions on which the data are silent.
    anchor = np.diag(np.diag(np.linalg.inv(total)) ** -0.75 * np.diag(total) ** 0.25)

    def base(within: Floats, overall: Floats) -> BaseMeasure:
        within = np.diag(np.diag(within)) if model.mixture.covariance == "diagonal" else within
        # Segment means then spread half as widely as the population, on average over directions.
        kappa = (0.25 if observed else 2.0) * p / np.trace(np.linalg.solve(within, overall))
        centred = BaseMeasure.centred_on(mean, within, float(kappa), strength)
        return replace(centred, effect_sd=model.base.effect_sd)

    model = replace(model, base=base(anchor, total))
    chain = scattered_start(model, origin, origin.rng)
    withins, overalls = [], []
    for _ in tuning(model, chain, _MIXTURE_SWEEPS):
        sweep(model, chain)
        scatter, overall = _scatters(model, chain.state)
        withins.append((scatter + 2 * p * anchor) / (n + 2 * p))
        overalls.append(0.9 * overall / n + 0.1 * total)
        model = replace(model, base=base(withins[-1], overalls[-1]))
        on_sweep()
    return base(_late_mean(withins), _late_mean(overalls))


def _scatters(model: Model, state: State) -> tuple[Floats, Floats]:
    """Sums of squares about the units' own components, and about their common mean."""
    residuals = state.residuals(model)
    within = residuals - np.take(state.means.T, state.labels, axis=1)
    overall = residuals - residuals.mean(axis=1, keepdims=True)
    return within @ within.T, overall @ overall.T


def _late_mean(values: list[Floats]) -> Floats:
    return np.mean(values[len(values) // 2 :], axis=0)
