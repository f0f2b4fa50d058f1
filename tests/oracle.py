"""The posterior written naively with SciPy, and the means to hold both engines to it."""

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import stan_density
from prior_draws import log_limits, tame_default, tilted, wishart_terms
from scipy import stats
from scipy.special import expit, logsumexp

import pybnp as bnp
from pybnp import cmdstan
from pybnp.core import arviz_bridge
from pybnp.inference.stan.coordinates import Coordinates, coefficient_role
from pybnp.inference.stan.data import Information, Preconditioner, stan_data
from pybnp.inference.stan.parameters import to_states
from pybnp.inference.stan.units import UnitMap
from pybnp.model.parameters import flattened, unflattened
from pybnp.population.base_measure import GAMMA_SHAPE, BaseMeasure
from pybnp.population.weights import CONCENTRATION_PRIORS

SHARED = Path(__file__).parents[2] / "shared" / "data"
QUIET = {"seed": 1, "progress": False}

# Between them these reach every branch of the shared Stan code. The market column is "market".
STRUCTURES = [
    bnp.Pooled(),
    bnp.Normal(),
    bnp.FiniteMixture(3, concentration=1.7),
    bnp.FiniteMixture(2, "none"),
    bnp.FiniteMixture(3, "none", market="market", concentration=0.8),
    bnp.DP(truncation=3),
    bnp.DP(truncation=3, covariance="diagonal", concentration=0.7),
    bnp.HDP("market", truncation=3),
    bnp.HDP("market", types=True, truncation=3, type_truncation=2),
    bnp.HDP("market", types=True, truncation=2, type_truncation=3, covariance="none"),
]


def public(name):
    """A public data set that is not part of this repository."""
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not at hand")
    return pd.read_csv(SHARED / name)


def with_base(model, base):
    components = replace(model.components, base=base)
    return replace(model, population=replace(model.population, components=components))


def random_model(study, rng):
    """The study's model under an arbitrary base measure, and arbitrary changes of variables."""
    model = study.model()
    p, n = model.n_terms, model.n_units
    weights, observed = model.population.weights, model.likelihood.observed is not None
    base = tame_default(study.heterogeneity, len(model.market_sizes), p, observed).components.base
    base = replace(base, effect_sd=np.linspace(0.5, 2, p), attributes=model.base.attributes)
    # One structure has a fixed base measure, as a stated prior does.
    if weights.concentrations[0] == 1.7 or not base.stretch_sd:
        root = np.tril(rng.normal(0, 0.3, (p, p))) + 1.5 * np.eye(p)
        fixed = rng.normal(0, 0.3, p), 0.6, p + 2.5, root @ root.T, base.effect_sd
        base = BaseMeasure(*fixed, block=base.block)
    # In two of them the first and last terms are contrasts of one attribute.
    if (weights.by_market and not weights.by_type) or study.heterogeneity == bnp.Normal():
        base = replace(base, attributes=np.arange(p) % max(p - 1, 1))
    model = with_base(model, base)
    # Three have covariates on membership.
    if weights.by_type or (weights.n_components == 2 and not weights.by_market):
        model = replace(model, segment_covariates=rng.normal(size=(2, n)))
    origin = rng.normal(0, 0.3, p) if base.mean_sd else base.mean
    logs = rng.normal(0, 0.3 * model.base.stretches, p)[model.base.attribute]
    whitener = np.diag(rng.uniform(0.7, 1.4, p))
    if not model.components.diagonal:
        whitener += np.tril(rng.normal(0, 0.3, (p, p)), -1)
    n_latent = n if coefficient_role(model) == "sampled" else 0
    unit_root = np.tril(rng.normal(0, 0.1, (n_latent, p, p))) + 0.5 * np.eye(p)
    centre, lead = rng.normal(0, 0.5, (2, n_latent, p))
    # Two give each unit coefficients in every component.
    apart = bool(n_latent) and (weights.by_type or model.components.diagonal)
    units = UnitMap(centre, lead, rng.random((n_latent, p)), unit_root, apart)
    shared = model.likelihood.to_stan(model.likelihood.first_parameters())
    if n_latent and not model.components.diagonal:
        whitener = whitener @ np.linalg.qr(rng.normal(size=(p, p)))[0]
    axes = Coordinates(whitener, origin, logs, rng.random(p))
    return model, Preconditioner(axes, units, Information(*np.ones((3, p))), shared)


def random_parameters(model, maps, rng):
    population, p = model.population, model.n_terms
    base, shaped = model.base, model.base.shape_strength > 0
    k, j = population.n_components, population.weights.n_mixes
    spread = 0 if not population.components.has_spread else k
    shapes = {
        "unit_raw": maps.units.centre.shape,
        "white_mean": (k, p),
        "root_log_diagonal": (spread, p),
        "root_below": (spread, p * (p - 1) // 2 if model.components.covariance == "full" else 0),
        "log_stretch": (model.base.attribute.max() + 1 if base.stretch_sd else 0,),
        "base_mean_raw": (p if base.mean_sd else 0,),
        "log_kappa": (int(base.learns_kappa),),
        "scale_log_diagonal": (p * shaped,),
        "scale_below": (p * (p - 1) // 2 * shaped,),
        "attribute_log_diagonal": (p * shaped,),
        "attribute_below": (np.tril(model.base.same_attribute, -1).sum() * shaped,),
        "log_strength": (2 * shaped,),
        "white_effects": (len(model.covariates), p),
        "segment_effects": (len(model.segment_covariates), k),
        "breaks": (k - 1,),
        "mix_raw": (0 if not population.weights.by_market else j, k),
        "type_breaks": (j - 1 if population.weights.by_type else 0,),
        "log_concentration": (population.weights.concentrations.count(None),),
    }
    shapes |= {name: values.shape for name, values in maps.variances.items()}
    return {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}


def log_jacobian(function, point):
    """log |det| of a map's derivative, by central differences."""
    steps = 1e-5 * np.eye(len(point))
    rows = [(function(point + step) - function(point - step)) / 2e-5 for step in steps]
    return np.linalg.slogdet(np.array(rows).reshape(len(point), len(point)))[1]


def _sticks(breaks, concentration):
    shares = expit(breaks)
    return np.sum(stats.beta(1, concentration).logpdf(shares) + np.log(shares * (1 - shares)))


def _weights_prior(model, state, parameters):
    population, (top, within, types) = model.population, state.concentrations
    total = _sticks(parameters["type_breaks"], types)
    if population.weights.sticks:
        total += _sticks(parameters["breaks"], top)
    elif population.n_components > 1:

        def leading(breaks):
            return expit(breaks) * np.cumprod(np.append(1, expit(-breaks)))[:-1]

        dirichlet = stats.dirichlet(np.full(population.n_components, top))
        total += dirichlet.logpdf(np.exp(state.log_top_weights))
        total += log_jacobian(leading, parameters["breaks"])
    raw, shapes = parameters["mix_raw"], within * np.exp(state.log_top_weights)
    total += stats.loggamma(shapes).logpdf(raw - np.exp(-raw) / shapes).sum()
    total += np.log1p(np.exp(-raw) / shapes).sum()
    for fixed, value, (shape, rate) in zip(
        population.weights.concentrations, state.concentrations, CONCENTRATION_PRIORS, strict=True
    ):
        if fixed is None:
            total += stats.gamma(shape, scale=1 / rate).logpdf(value) + np.log(value)
    return total


def _jacobian(model, maps, parameters, names, entries):
    """Of the `entries` of a state, with respect to the parameters that have these names."""

    def at(point):
        parts = np.split(point, np.cumsum([parameters[name].size for name in names])[:-1])
        values = {n: x.reshape(parameters[n].shape) for n, x in zip(names, parts, strict=True)}
        return entries(_state_at(model, maps, parameters | values)).ravel()

    return log_jacobian(at, np.concatenate([parameters[name].ravel() for name in names]))


def _component_prior(base, kind, mean, sigma):
    if kind == "none":
        return stats.multivariate_normal(base.mean, base.scale / base.nu / base.kappa).logpdf(mean)
    total = stats.multivariate_normal(base.mean, sigma / base.kappa).logpdf(mean)
    if kind == "full":
        return total + stats.invwishart(base.nu, base.scale).logpdf(sigma)
    margins = stats.invgamma((base.nu - len(mean) + 1) / 2, scale=np.diag(base.scale) / 2)
    return total + margins.logpdf(np.diag(sigma)).sum()


def _covariances(state):
    return np.linalg.inv(state.roots @ state.roots.swapaxes(1, 2))


def _hyperprior(model, maps, parameters, state):
    """The log density of the base measure's learned parts, and the measure that they make."""
    base, total, logs = model.base, 0.0, model.base.per_attribute(state.log_stretch)
    mean, kappa, scale, linked = base.mean, base.kappa, base.scale, model.base.same_attribute

    def gamma(values, prior_mean):
        prior = stats.gamma(GAMMA_SHAPE, scale=prior_mean / GAMMA_SHAPE)
        return np.sum(prior.logpdf(values) + np.log(values))

    jacobian = partial(_jacobian, model, maps, parameters)
    if base.stretch_sd:
        covariance = base.stretch_sd**2 * np.eye(len(logs)) + base.common_stretch_sd**2
        total += stats.multivariate_normal(cov=covariance).logpdf(logs)
    if base.mean_sd:
        mean = state.base_mean
        total += stats.norm(base.mean, base.mean_sd).logpdf(mean).sum()
        total += jacobian(["base_mean_raw"], lambda state: state.base_mean)
    if base.learns_kappa:
        kappa = state.base_kappa
        total += gamma(kappa, base.kappa)
    if base.shape_strength:
        scale, blocks = state.base_scale, state.attribute_scale
        freedom, weight = wishart_terms(state.strengths[0], len(scale))
        total += gamma(state.strengths, base.shape_strength)
        total += stats.wishart(freedom, blocks / weight).logpdf(scale)
        for members in model.base.by_attribute > 0:
            own = np.ix_(members, members)
            freedom, weight = wishart_terms(state.strengths[1], members.sum())
            total += stats.invwishart(freedom, weight * base.scale[own]).logpdf(blocks[own])
        for name, field, free in [
            ("scale", "base_scale", np.tri(len(scale), dtype=bool)),
            ("attribute", "attribute_scale", np.tril(linked)),
        ]:
            names = [f"{name}_log_diagonal", f"{name}_below"]
            total += jacobian(names, lambda state, at=(field, free): getattr(state, at[0])[at[1]])
    stretch = np.diag(np.exp(state.log_stretch))
    scale = stretch @ scale @ stretch
    total += log_limits(base, model.components.covariance, scale, kappa, logs)
    return total, replace(base, mean=mean, kappa=kappa, scale=scale)


def _effects_prior(model, effects):
    scaled = effects / model.base.effect_sd
    if not model.base.cauchy_effects:
        return stats.norm.logpdf(scaled).sum()
    return sum(
        stats.multivariate_t(np.zeros(members.sum()), df=1).logpdf(row[members])
        for row in scaled
        for members in model.base.by_attribute > 0
    )


def _state_at(model, maps, parameters):
    """Its `candidates` are the units' coefficients, in each component or in all."""
    draws = {name: x[None] for name, x in parameters.items()}
    state, state.candidates, _ = next(to_states(model, maps, draws))
    return state


def _summed_over_labels(model, state, fits, effects):
    """Enumerate every assignment of types to markets and of components to units."""
    population, (count, n) = model.population, fits.shape
    labels = np.array(list(product(range(count), repeat=n)))
    assignments = [state.market_mix]
    if population.weights.by_type:
        assignments = product(range(population.weights.n_mixes), repeat=len(model.market_sizes))
    terms = []
    for mixes in map(np.array, assignments):
        weights = tilted(
            np.exp(state.log_mixes[mixes[model.market]]), effects, model.segment_covariates
        )
        by_unit = np.log(weights + 1e-300)[np.arange(n), labels] + fits[labels, np.arange(n)]
        chance = state.log_type_weights[mixes].sum() if population.weights.by_type else 0
        terms.append(chance + by_unit.sum(axis=1))
    return logsumexp(terms)


def naive_log_density(model, maps, parameters, unit_terms, shared_prior, integrated):
    state = _state_at(model, maps, parameters)
    # The naive versions take a likelihood's parameters as one vector.
    state.parameters = parameters.get("box_levels", flattened(state.parameters))
    total = _weights_prior(model, state, parameters) + shared_prior(state.parameters)
    total += _effects_prior(model, state.effects)
    hyperprior, base = _hyperprior(model, maps, parameters, state)
    kind, jacobian = model.components.covariance, partial(_jacobian, model, maps, parameters)
    total += hyperprior + jacobian(["white_mean"], lambda state: state.means)
    if kind != "none":
        free = (np.tri if kind == "full" else np.eye)(model.n_terms, dtype=bool)
        names = ["root_log_diagonal", "root_below"]
        total += jacobian(names, lambda state: _covariances(state)[:, free])
    if coefficient_role(model) == "sampled":
        # The map is affine, unit by unit, so a step in each raw value gives its derivative.
        steps = [
            parameters | {"unit_raw": parameters["unit_raw"] + e} for e in np.eye(model.n_terms)
        ]
        slopes = np.array([_state_at(model, maps, step).candidates for step in steps])
        log_jacobians = np.linalg.slogdet((slopes - state.candidates).transpose(1, 3, 0, 2))[1]
    fits = []
    for k, (mean, sigma) in enumerate(zip(state.means, _covariances(state), strict=True)):
        total += _component_prior(base, kind, mean, sigma)
        centres = mean + model.covariates.T @ state.effects
        if not model.components.has_spread:
            fits.append(unit_terms(centres, state.parameters))
        elif coefficient_role(model) == "summed out":
            fits.append(integrated(centres, sigma, state.parameters))
        else:
            coefficients, own = state.coefficients.T, 0.0
            if coefficient_role(model) == "sampled":
                k *= maps.units.by_component
                coefficients, own = state.candidates[k].T, log_jacobians[k]
            own = own + stats.multivariate_normal(cov=sigma).logpdf(coefficients - centres)
            fits.append(own + unit_terms(coefficients, state.parameters))
    total += stats.norm.logpdf(parameters["segment_effects"]).sum()
    return total + _summed_over_labels(model, state, np.array(fits), parameters["segment_effects"])


def assert_stan_matches(
    study, unit_terms, shared_prior=lambda shared: 0.0, integrated=None, wide=1
):
    """Stan's log density is the naive one plus a constant, and so is its gradient.

    `unit_terms(coefficients (n, p), shared)` is each unit's naive log-likelihood at standardised
    coefficients. The study must be tiny, since all labels are enumerated. `wide` stretches the
    units' coefficients, to reach the tails.
    """
    rng = np.random.default_rng(0)
    model, maps = random_model(study, rng)
    executable, data = cmdstan.executable(model.likelihood.program), stan_data(model, maps)

    def naive(parameters):
        return naive_log_density(model, maps, parameters, unit_terms, shared_prior, integrated)

    gaps, sizes = [], []
    for _ in range(3):
        parameters = random_parameters(model, maps, rng)
        parameters["unit_raw"] *= wide
        value, gradient = stan_density.log_density(executable, data, parameters, jacobian=True)
        gaps.append(value - naive(parameters))
        sizes.append(abs(value))
    assert np.ptp(gaps) < 1e-6 + 1e-7 * max(sizes), gaps

    direction = random_parameters(model, maps, rng)
    ends = [
        naive({name: value + step * direction[name] for name, value in parameters.items()})
        for step in (1e-4, -1e-4)
    ]
    by_column = ("unit_raw", "white_effects", "segment_effects", "mix_raw")
    flat = [value.ravel("F" if name in by_column else "C") for name, value in direction.items()]
    slope = gradient @ np.concatenate(flat)
    assert slope == pytest.approx((ends[0] - ends[1]) / 2e-4, rel=1e-3, abs=1e-3), (slope, ends)


def assert_python_matches(likelihood, unit_terms, wide=1):
    """The Python likelihood is the naive one, and its gradient is that of differences."""
    rng = np.random.default_rng(0)
    p, first = len(likelihood.scale.offset), likelihood.first_parameters()
    coefficients = wide * rng.normal(size=(p, likelihood.n_units))
    shared = rng.normal(flattened(first), 0.3)
    values, gradient = likelihood.evaluate(coefficients, unflattened(shared, first))
    np.testing.assert_allclose(values, unit_terms(coefficients.T, shared), rtol=1e-5, atol=1e-5)
    for term, step in enumerate(1e-5 * np.eye(p)):
        ends = [unit_terms(coefficients.T + sign * step, shared) for sign in (1, -1)]
        np.testing.assert_allclose(gradient[term], (ends[0] - ends[1]) / 2e-5, rtol=1e-3, atol=1e-3)


def disagreement(first, second, names=("coef_mean", "coef_sd", "log_likelihood")):
    """The gaps between two fits' posterior means, in Monte Carlo standard errors."""
    gaps = []
    for name in names:
        traces = [np.atleast_3d(fit.posterior.trace[name]) for fit in (first, second)]
        if np.ptp(traces[0]) > 0:
            error = np.hypot(*map(arviz_bridge.mcse, traces))
            gaps.append((traces[0].mean(axis=(0, 1)) - traces[1].mean(axis=(0, 1))) / error)
    return np.abs(np.concatenate([gap.ravel() for gap in gaps]))
