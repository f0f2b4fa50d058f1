"""Draws of the coefficients and SDs of new data's units, whether the fit has met them or not."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import pick
from pybnp.inference.gibbs.chain import Chain, curvature
from pybnp.inference.gibbs.sweep import tuning
from pybnp.inference.gibbs.units import update_units
from pybnp.inference.sampling import Posterior
from pybnp.io.ids import positions
from pybnp.model.assignments import component_fits, draw_labels
from pybnp.model.likelihood import Likelihood
from pybnp.model.model import Model, State
from pybnp.model.parameters import UNIT_SCORES, Parameters, with_scores
from pybnp.population.weights import Dirichlet
from pybnp.tables.units import Units

NEW_MARKET, NO_MARKET = -2, -1
# A new unit's coefficients vary far more than a known one's, so their average takes more draws.
_NEW_UNIT_DRAWS = 4000
# This many quasi-random ones are about as exact.
_SOBOL_DRAWS = 1024
_WARMUP_SWEEPS, _SWEEPS_PER_DRAW = 150, 3


def market_codes(fitted: Units, units: Units, posterior: Posterior) -> Ints:
    """Each unit's market among the fitted ones, `NEW_MARKET` or `NO_MARKET`."""
    if not posterior.population.weights.by_market:
        return np.full(len(units.ids), NO_MARKET)
    known = positions(fitted.markets, units.markets)
    return np.append(np.where(known < 0, NEW_MARKET, known), NO_MARKET)[units.market]


def market_basis(market: Ints) -> NDArray[np.str_]:
    """The mixture that each market code stands for, in words."""
    return np.select([market >= 0, market == NEW_MARKET], ["market", "new market"], "population")


def market_weights(posterior: Posterior, state: State, tilting: Floats) -> Floats:
    """(m + 2, k) weights by market code. The last two are a new market's, then everyone's.

    They await the tilts of any (r, n) segment covariates. Without those, they are averages.
    """
    own = np.exp(state.log_mixes)[state.market_mix] if len(tilting) else state.market_weights()
    new, sizes = posterior.population.weights.new_market(state), posterior.market_sizes
    return np.vstack([own, new, sizes @ own / sizes.sum()])


def unit_log_weights(posterior: Posterior, state: State, market: Ints, tilting: Floats) -> Floats:
    """The (k, n) log weights of units with these market codes and (r, n) segment covariates."""
    by_code = np.log(market_weights(posterior, state, tilting) + 1e-300)
    return state.tilted(np.take(by_code.T, market, axis=1), tilting)


@dataclass(frozen=True)
class History:
    """Earlier rows of units that the fit has not met."""

    likelihood: Likelihood
    market: Ints
    covariates: Floats  # (q, n)
    tilting: Floats  # (r, n) segment covariates

    def states(self, posterior: Posterior) -> Iterator[State]:
        """For each posterior draw, these units' coefficients, labels and SDs given that population.

        One chain runs through the draws, which are all close to one another. The history does
        not feed back into the population.
        """
        codes, market = np.unique(self.market, return_inverse=True)
        # Each state brings its markets' weights, so their own prior plays no part.
        given = replace(posterior.population, weights=Dirichlet(posterior.population.n_components))
        model = Model(self.likelihood, given, market, self.covariates, self.tilting)
        rng, n = np.random.default_rng(posterior.seed), model.n_units
        spread, own_sigmas = model.components.has_spread, UNIT_SCORES in posterior.draws.parameters

        def population(draw: State, coefficients: Floats, parameters: Parameters) -> State:
            return replace(
                draw,
                coefficients=coefficients,
                labels=np.zeros(n, dtype=np.int64),
                log_mixes=np.log(market_weights(posterior, draw, self.tilting)[codes] + 1e-300),
                market_mix=np.arange(len(codes)),
                parameters=with_scores(draw.parameters, parameters.get(UNIT_SCORES)),
            )

        def update(chain: Chain) -> None:
            state = chain.state
            if own_sigmas:
                state.parameters = self.likelihood.draw_unit_scores(
                    state.coefficients, state.parameters, rng
                )
                chain.refresh(model)
            if spread:
                update_units(model, chain)
            else:
                draw_labels(model, state, component_fits(model, state), rng)

        first = posterior.draws[0]
        centre = first.overall_weights(posterior.market_sizes) @ first.means
        start = np.repeat(centre[:, None], n, 1)
        state = population(first, start, self.likelihood.first_parameters())
        information = curvature(self.likelihood, state.coefficients, state.parameters)
        chain = Chain.at(model, state, information, rng)
        # Given everything else, a latent class is drawn exactly.
        exact = not spread and not own_sigmas
        with np.errstate(all="ignore"):
            for _ in tuning(model, chain, 0 if exact else _WARMUP_SWEEPS):
                update(chain)
        for draw in posterior.draws:
            state = chain.state = population(draw, chain.state.coefficients, chain.state.parameters)
            with np.errstate(all="ignore"):
                if not exact:
                    chain.refresh(model)
                for _ in range(1 if exact else _SWEEPS_PER_DRAW):
                    update(chain)
            yield state


@dataclass(frozen=True)
class UnitSource:
    """Where each of n units' coefficients come from."""

    posterior: Posterior
    fitted: Ints  # (n,) its place among the fitted units, or -1
    in_history: Ints  # (n,) its place in the history, or -1
    market: Ints  # (n,) market codes
    covariates: Floats  # (q, n)
    tilting: Floats  # (r, n) segment covariates
    history: History | None
    brief: bool = False  # for a long table, which takes fewer draws if it has new units

    @cached_property
    def _new(self) -> Ints:
        return np.flatnonzero((self.fitted < 0) & (self.in_history < 0))

    @cached_property
    def kinds(self) -> Ints:
        """(n,) codes from 0: the fitted units, those with a history, and then each kind of new one.

        New units are of a kind if they have the same market and covariates.
        """
        known, updated = self.fitted >= 0, self.in_history >= 0
        source = np.select([known, updated], [0, 1], 2)
        own = np.where(known | updated, np.arange(len(known)), 0)
        traits = np.vstack([source, own, self.market, self.tilting, self.covariates])
        return pd.DataFrame(traits.T).groupby(list(range(len(traits)))).ngroup().to_numpy()

    def __len__(self) -> int:
        count, varies = len(self.posterior.draws), not self.posterior.population.pooled
        if not (varies and len(self._new)):
            return count
        return _SOBOL_DRAWS if self.brief else count * -(-_NEW_UNIT_DRAWS // count)

    def basis(self) -> NDArray[np.str_]:
        """What each unit's prediction rests on, in words."""
        own = [self.fitted >= 0, self.in_history >= 0]
        return np.select(own, ["own posterior", "history"], market_basis(self.market))

    def bounded(self) -> Iterator[tuple[Floats, Parameters]]:
        """The draws, with a new unit's coefficients held within those of the fitted units' draws.

        The population's tails are Student's, under which an exponential has no mean. Where units
        are few, one draw in thousands would otherwise outweigh all the others.
        """
        fitted = self.posterior.draws.arrays["coefficients"]
        return self._draws((fitted.min(axis=(0, 2))[:, None], fitted.max(axis=(0, 2))[:, None]))

    def __iter__(self) -> Iterator[tuple[Floats, Parameters]]:
        """(p, n) coefficients, with the same draw's other parameters of the likelihood."""
        return self._draws((-np.inf, np.inf))

    def _draws(self, limits: tuple[Any, Any]) -> Iterator[tuple[Floats, Parameters]]:
        posterior, count = self.posterior, len(self.posterior.draws)
        known, updated = self.fitted[self.fitted >= 0], self.in_history[self.in_history >= 0]
        new = np.unique(self.kinds, return_index=True)[1][len(known) + len(updated) :]
        market, tilting, traits = self.market[new], self.tilting[:, new], self.covariates[:, new]
        histories = self.history.states(posterior) if self.history else repeat(None)
        noise = self._noise(own_sigmas := UNIT_SCORES in posterior.draws.parameters)
        # Sobol points cover the components evenly if those are lined up along the units' main axis.
        spread = np.atleast_2d(np.cov(posterior.draws[0].coefficients, ddof=0))
        axis = np.linalg.eigh(spread)[1][:, -1] if self.brief else np.zeros(len(spread))
        simulate = posterior.population.components.simulate
        repeats = np.diff(np.arange(count + 1) * len(self) // count)
        for state, earlier, times in zip(posterior.draws, histories, repeats, strict=False):
            sources = [(state, known), *([(earlier, updated)] if earlier else [])]
            given = [own.coefficients[:, at] for own, at in sources]
            scores = [own.parameters[UNIT_SCORES][at] for own, at in sources if own_sigmas]
            order, drawn = np.argsort(axis @ state.means.T, stable=True), given[0][:, :0]
            if len(new):
                weights = np.exp(unit_log_weights(posterior, state, market, tilting))[order]
            for uniform, normals in islice(noise, times):
                if len(new):
                    members = simulate(
                        state, order, np.tile(normals[: len(axis), None], len(order))
                    )
                    drawn = members.take(pick(weights, np.full(len(new), uniform)), axis=1)
                    drawn = np.clip(drawn + state.shifts(traits), *limits)
                own = np.concatenate([*scores, np.full(len(new), normals[-1])])
                parameters = with_scores(state.parameters, own[self.kinds] if own_sigmas else None)
                yield np.hstack([*given, drawn]).take(self.kinds, axis=1), parameters

    def _noise(self, own_sigmas: bool) -> Iterator[tuple[float, Floats]]:
        """For each draw: a uniform for the component, and normals for the coefficients and any SD.

        All new units share them, so none depends on which others are in the table.
        """
        rng = np.random.default_rng(self.posterior.seed)
        width = self.posterior.draws[0].means.shape[1] + own_sigmas
        if not (self.brief and len(self) == _SOBOL_DRAWS):
            return ((rng.random(), rng.standard_normal(width)) for _ in range(len(self)))
        from scipy.stats import qmc

        # Neighbouring draws are alike, so they share a balanced block of points. Intervals take
        # every so many of them, so each block is shuffled.
        points = qmc.Sobol(1 + width, seed=rng).random(_SOBOL_DRAWS).clip(1e-10)
        points = points[rng.permuted(np.arange(_SOBOL_DRAWS).reshape(-1, 16), axis=1).ravel()]
        return zip(points[:, 0], ndtri(points[:, 1:]), strict=True)
