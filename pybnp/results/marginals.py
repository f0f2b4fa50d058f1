"""The population's density over one or two terms, in the user's units, draw by draw."""

from collections.abc import Iterator

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.inference.sampling import Posterior
from pybnp.population.normal import covariances_of
from pybnp.results.segments.partition import spaced
from pybnp.results.weighting import Weighting
from pybnp.tables.units import Units

_DRAWS = 400
_COVARIATE_GROUPS = 16
_NEGLIGIBLE_WEIGHT = 1e-6


class Marginals:
    """Margins of the fitted mixture over the units' markets and covariates, as a histogram is."""

    def __init__(self, posterior: Posterior, units: Units) -> None:
        self._posterior, self._units = posterior, units
        self.draws = spaced(len(posterior.draws), _DRAWS)
        self._weights = np.array([posterior.draws[at].market_weights() for at in self.draws])
        roots = posterior.draws.arrays["roots"][self.draws]
        self._covariances = np.array([covariances_of(own) for own in roots])
        self._means = posterior.draws.arrays["means"][self.draws]
        if units.weights is not None:
            self._reweigh(Weighting(posterior, units))

    def _reweigh(self, weighting: Weighting) -> None:
        """Resize, move and stretch each component as the survey weights do to its members."""
        for at, draw in enumerate(self.draws):
            labels = self._posterior.draws.arrays["labels"][draw]
            self._weights[at] = weighting.in_markets(draw, self._weights[at], labels)
            shifts, stretches = weighting.components(draw)
            self._means[at] += shifts
            self._covariances[at] *= stretches[:, :, None] * stretches[:, None, :]

    def densities(self, terms: list[int], points: Floats, market: int | None = None) -> Floats:
        """The (draws, n) density of r terms at (r, n) points, in one market or in all."""
        arrays = self._posterior.draws.arrays
        rows, free, stretch = self._free(terms, points)
        means = self._means @ rows.T
        covariances = rows @ self._covariances @ rows.T
        effects = arrays["effects"][self.draws] @ rows.T
        margin = self._posterior.scale.margin(terms, points, free)
        total = np.zeros((len(self.draws), points.shape[1]))
        for markets, centre, spread in self._groups(effects.mean(axis=0), market):
            weights, centres = markets @ self._weights, means + (centre @ effects)[:, None]
            added = effects.transpose(0, 2, 1) @ spread @ effects
            spreads = covariances + added[:, None]
            for draw, used in enumerate(weights > _NEGLIGIBLE_WEIGHT):
                if used.any():
                    fits = margin(centres[draw, used], spreads[draw, used])
                    total[draw] += weights[draw, used] @ np.exp(fits)
        return total * stretch

    def _free(self, terms: list[int], points: Floats) -> tuple[Floats, Floats, Floats]:
        """Map the points to where they are linear in the standardised coefficients.

        Returns that (r, p) linear map, the (r, n) mapped points and their (n,) Jacobian.
        """
        scale = self._posterior.scale
        lengths = np.linalg.norm(scale.matrix[terms], axis=1, keepdims=True)
        free = (points - scale.offset[terms, None]) / lengths
        stretch = np.full(points.shape[1], 1 / lengths.prod())
        for row, sign in enumerate([] if scale.linear else scale.signs[terms]):
            if sign:
                size = np.maximum(sign * free[row], 1e-12)
                slope = -np.expm1(-size)
                stretch *= (sign * free[row] > 0) / slope
                free[row] = sign * (size + np.log(slope))
        return scale.matrix[terms] / lengths, free, stretch

    def _groups(
        self, effects: Floats, market: int | None
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Groups of units that the covariates shift alike, each of which is taken as normal.

        Yields a group's (m,) share of units by market, and its covariates' mean and covariance.
        """
        units, n_markets = self._units, len(self._posterior.market_sizes)
        members = np.flatnonzero(units.market == (units.market if market is None else market))
        # A market with no weight at all is shown as it was sampled.
        counts = units.counts if units.counts[members].any() else np.ones(len(units.ids))
        members = members[counts[members] > 0]
        groups = [members]
        if len(effects):
            shifts = units.covariates @ effects
            for shift in shifts.T:
                cuts = round(_COVARIATE_GROUPS ** (1 / len(shifts.T)))
                ordered = [group[np.argsort(shift[group])] for group in groups]
                groups = [part for group in ordered for part in np.array_split(group, cuts)]
        for group in filter(len, groups):
            own = counts[group] / counts[group].sum()
            centre = own @ units.covariates[group]
            offsets = units.covariates[group] - centre
            shares = np.bincount(units.market[group], counts[group], n_markets)
            yield shares / counts[members].sum(), centre, offsets.T * own @ offsets


def span(posterior: Posterior, term: int, count: int = 200) -> Floats:
    """Points across the population, which is wider than its units' shrunken means."""
    values, trace = posterior.unit_means[:, term], posterior.trace
    mean, sd = (trace[name][..., term].mean() for name in ("coef_mean", "coef_sd"))
    # One far outlier must not squeeze all the rest into a line.
    low, high = np.clip([values.min(), values.max()], mean - 8 * sd, mean + 8 * sd)
    reach = 0 if "density" in trace else 2.8 * sd
    margin = (high - low) / 8
    if grid := posterior.scale.grid(term):
        # A rounded column has only its own values. The one past each end closes the curve.
        first, last = grid.place(grid.recorded(np.array([low - margin, high + margin])))
        stride = np.ceil((last - first + 3) / count)
        return grid.value(np.arange(first - stride, last + 2 * stride, stride))
    return np.linspace(min(low - margin, mean - reach), max(high + margin, mean + reach), count)
