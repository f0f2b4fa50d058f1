"""Survey weights in a posterior's population summaries.

The model describes the population that the sample came from. In each draw, a summary is moved by
the difference that the weights make among the fitted units. Those units are resampled by the
Bayesian bootstrap (Rubin 1981), so that intervals widen as the weights grow uneven.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.numerics import one_thread, sum_by_group
from pybnp.inference.sampling import Posterior
from pybnp.model.curvature import definite
from pybnp.results.segments.behaviour import unit_draws
from pybnp.tables.units import Units

# Each unit's group in a draw, (n,).
Groups = Callable[[int], Ints]
POOLED = (
    "This model gives all units the same coefficients, so the weights change no estimate. Fit it "
    "with unit= and a heterogeneity other than Pooled()."
)
_PARTIAL = (
    " Each unit's estimate leans on the sample as it was drawn, so weights correct only part of a "
    "bias. To correct the rest, fit with what they were made from as unit_covariates."
)
# Raked weights are products of margins, so covariates that add up never explain all of them.
_UNEXPLAINED = 0.25


class Weighting:
    """The weighted population of units that have survey weights, over a posterior's d draws."""

    def __init__(self, posterior: Posterior, units: Units) -> None:
        assert units.weights is not None
        self._posterior, self._units, self._weights = posterior, units, units.weights
        self._coefficients = unit_draws(posterior)
        # Points keep the order of their rows, which must not decide their random numbers.
        self._places = np.argsort(np.lexsort([units.weights, *posterior.unit_means.T]))

    def note(self, units_differ: bool, latent: bool) -> str:
        """What a reader should know of the weights. `latent` values are estimates, and not data."""
        if not units_differ:
            return POOLED
        weights = self._weights
        size = weights.sum() ** 2 / (weights**2).sum()  # Kish's effective sample size.
        return (
            f"Summaries of the population use survey weights, from {weights.min():.2g} to "
            f"{weights.max():.2g} times their average. The {len(weights):,} units are then about "
            f"as precise as {size:,.0f} equally weighted ones."
        ) + _PARTIAL * (latent and not self._modelled())

    def _modelled(self) -> bool:
        """Whether the model knows what the weights were made from: markets or covariates."""
        units, weights = self._units, self._weights
        parts = [weights[None], units.covariates.T]
        parts += [units.segment_covariates.T] * bool(units.segment_covariate_names)
        table = pd.DataFrame(np.vstack(parts).T)
        within = (table - table.groupby(units.market).transform("mean")).to_numpy()
        known, left = within[:, 1:], within[:, 0]
        if known.size:
            left = left - known @ np.linalg.lstsq(known, left)[0]
        return bool(left.var() < _UNEXPLAINED * weights.var())

    def masses(self, draw: int) -> tuple[Floats, Floats]:
        """Each unit's share (n,) of the population in a draw, without the weights and with them."""
        posterior = self._posterior
        labels = posterior.draws.arrays["labels"][draw]
        rng = np.random.default_rng([posterior.seed, int(draw)])
        plain = rng.standard_exponential(len(labels))[self._places]
        plain *= self._component_weights(draw)[labels] / np.bincount(labels, plain)[labels]
        weighted = plain * self._weights
        return plain / plain.sum(), weighted / weighted.sum()

    def _component_weights(self, draw: int) -> Floats:
        posterior = self._posterior
        return posterior.draws[draw].overall_weights(posterior.market_sizes).clip(1e-100)

    def _values(self, draw: int) -> Floats:
        """The units' (n, p) coefficients in the user's units."""
        return self._posterior.scale.to_user(self._coefficients[draw].T.astype(np.float64))

    def _draws(self) -> Iterator[int]:
        with one_thread():
            yield from range(len(self._posterior.draws))

    @cached_property
    def means(self) -> Floats:
        """The population's mean coefficients, (d, p)."""
        posterior, each = self._posterior, []
        for draw in self._draws():
            centres = posterior.population.components.means(posterior.draws[draw], posterior.scale)
            plain, weighted = self.masses(draw)
            shift = (weighted - plain) @ self._values(draw)
            each.append(self._component_weights(draw) @ centres + shift)
        return np.array(each)

    @cached_property
    def spreads(self) -> Floats:
        """The SD of each coefficient over the units, (d, p)."""
        # Observed points never move, so only resampling gives their SD an interval.
        observed, each = "density" in self._posterior.trace, []
        for draw in self._draws():
            shares = self.masses(draw)[1] if observed else self._weights / self._weights.sum()
            values = self._values(draw)
            values -= values[0].copy()  # Equal coefficients then have an SD of exactly 0.
            each.append(np.sqrt(shares @ (values - shares @ values) ** 2))
        return np.array(each)

    def _residuals(self, draw: int) -> Floats:
        """The (p, n) standardised coefficients, less what the covariates add."""
        state = self._posterior.draws[draw]
        return state.coefficients - state.shifts(self._units.covariates.T)

    def covariance(self, plain_covariance: Floats) -> Floats:
        """The (p, p) covariance that covariates leave unexplained, from its unweighted value."""
        change = np.zeros_like(plain_covariance)
        for draw in self._draws():
            residuals = self._residuals(draw)
            for sign, shares in zip((-1, 1), self.masses(draw), strict=True):
                offsets = residuals - (residuals @ shares)[:, None]
                change += sign * (offsets * shares) @ offsets.T
        change = self._posterior.scale.covariance_to_user(change / len(self._posterior.draws))
        # Where the weights leave next to no spread, chance may take the sum just below none.
        return definite(plain_covariance + change)

    def shares(self, shares: Floats, groups: Groups) -> Floats:
        """Groups' (d, g) shares, from their unweighted ones. Group g holds what is left."""
        whole = _with_remainder(shares)
        for draw in self._draws():
            whole[draw] *= self._factors(draw, groups(draw), np.ones(whole.shape[1]))
        return (whole / whole.sum(axis=1, keepdims=True))[:, :-1]

    def market_shares(self, mixes: Floats, groups: Groups) -> Floats:
        """As `shares`, within each market, (d, m, g)."""
        whole = _with_remainder(mixes)
        each = [self.in_markets(draw, whole[draw], groups(draw)) for draw in self._draws()]
        return np.array(each)[:, :, :-1]

    def in_markets(self, draw: int, mixes: Floats, group: Ints) -> Floats:
        """One draw's (m, g) mixes of groups, weighted. A market with no weight stays as it is."""
        market, (count, size) = self._units.market, mixes.shape
        usual = self._factors(draw, market, np.ones(count)).repeat(size)
        weighted = mixes * self._factors(draw, market * size + group, usual).reshape(count, size)
        totals = weighted.sum(axis=1, keepdims=True)
        return np.divide(weighted, totals, out=mixes.copy(), where=totals > 0)

    def _factors(self, draw: int, group: Ints, usual: Floats) -> Floats:
        """By how much the weights multiply each group's share. An empty group takes the `usual`."""
        plain, weighted = (np.bincount(group, own, len(usual)) for own in self.masses(draw))
        return np.divide(weighted, plain, out=usual.copy(), where=plain > 0)

    def group_means(self, means: Floats, groups: Groups) -> Floats:
        """Groups' (d, g, p) mean coefficients, from their unweighted ones."""
        count, result = means.shape[1], means.copy()
        for draw in self._draws():
            plain, weighted = self._averages(draw, self._values(draw).T, groups(draw), count + 1)
            result[draw] += (weighted - plain)[:count]
        return result

    def components(self, draw: int) -> tuple[Floats, Floats]:
        """How the weights move each component's mean, and multiply its SDs: both (k, p)."""
        state, residuals = self._posterior.draws[draw], self._residuals(draw)
        labels, count = state.labels.astype(np.int64), len(state.means)
        means = self._averages(draw, residuals, labels, count)
        squares = self._averages(draw, residuals**2, labels, count)
        plain, weighted = (
            (own - mean**2).clip(1e-12) for own, mean in zip(squares, means, strict=True)
        )
        # The unweighted spread counts as one more member, or a single heavy one would leave none.
        totals, squared = (np.bincount(labels, self._weights**power, count) for power in (1, 2))
        members = (totals**2 / squared.clip(1e-300))[:, None]
        return means[1] - means[0], np.sqrt((members * weighted / plain + 1) / (members + 1))

    def _averages(self, draw: int, values: Floats, group: Ints, count: int) -> list[Floats]:
        """Each group's plain and weighted mean of (p, n) values, both (g, p).

        A group with no weight has its plain mean for both, and an empty one has 0.
        """
        means, found = np.zeros((count, len(values))), list[Floats]()
        for shares in self.masses(draw):
            totals = sum_by_group(np.ascontiguousarray(values * shares), group, count).T
            sizes = np.bincount(group, shares, count)[:, None]
            means = np.divide(totals, sizes, out=means.copy(), where=sizes > 0)
            found.append(means)
        return found


def _with_remainder(shares: Floats) -> Floats:
    return np.concatenate([shares, (1 - shares.sum(axis=-1, keepdims=True)).clip(0)], axis=-1)
