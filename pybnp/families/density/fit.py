"""Density estimation and clustering of points."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats
from pybnp.core.numerics import normalize, one_thread
from pybnp.families.density.observed import ObservedPoints
from pybnp.families.density.points import Points, RoundedPoints, point_scale, point_scorer
from pybnp.families.density.rounded_scale import RoundedScale
from pybnp.families.density.table import PointLayout, PointTable, prepare_points
from pybnp.fit.base import FIT_FIELDS, Fit
from pybnp.fit.family import Family
from pybnp.fit.functions import FitFunction
from pybnp.fit.structure import Structure
from pybnp.fit.study import Study
from pybnp.inference.sampling import Posterior
from pybnp.inference.settings import Settings
from pybnp.io.read import Data
from pybnp.io.values import Stored
from pybnp.model.model import Draws
from pybnp.population.heterogeneity import DP, Normal, Pooled
from pybnp.population.scale import Scale
from pybnp.reports.blocks import Section, Words, picture
from pybnp.reports.population import densities
from pybnp.reports.vocabulary import Vocabulary
from pybnp.results.intervals import mean_and_bounds
from pybnp.results.new_units import NEW_MARKET, market_basis, market_codes, market_weights
from pybnp.results.segments.probes import Probes, of_coefficients
from pybnp.tables.covariates import paired
from pybnp.tables.rounding import Rounding, find_grids, rounding_notes


class DensityFit(Fit):
    """A fitted density. Its units are the points, and its terms are their columns."""

    title = "Density"
    family = Family(ObservedPoints, ids=(), predictors=("columns",), rows_are_units=True)
    latent = False
    words = Words(
        "The mean of each column in the population that the data come from.",
        "Where each segment lies, against the overall mean.",
        "Means",
        unit="point",
    )

    @classmethod
    def likelihood(cls, table: PointTable, scale: Scale) -> Points:
        if isinstance(scale, RoundedScale):
            return RoundedPoints(table.values, scale)
        return Points(table.values, scale)

    def predict(
        self, data: Data, *, unit_covariates: Data | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The density at each row, with its index: `mean`, `lower`, `upper` and `basis`.

        In a rounded column, that is the probability of the value's interval per unit of width.
        """
        table = self.layout.read(data, unit_covariates)
        market = market_codes(self.units, table.units, self.posterior)
        densities = (np.exp(normalize(terms)[1]) for terms in self._terms(table, drawn=True))
        with one_thread():
            frame = mean_and_bounds(densities, len(self.posterior.draws), level)
        frame["basis"] = market_basis(market)
        return frame.iloc[np.argsort(table.source_row)].set_axis(table.index)

    def log_scores(self, data: Data, *, unit_covariates: Data | None = None) -> pd.Series:
        """The log predictive density of each row. Its mean on held-out rows is the log score."""
        table = self.layout.read(data, unit_covariates)
        total = np.full(len(table.index), -np.inf)
        with one_thread():
            for terms in self._terms(table):
                total = np.logaddexp(total, normalize(terms)[1])
        scores = total[np.argsort(table.source_row)] - np.log(len(self.posterior.draws))
        return pd.Series(scores, table.index, name="log_score")

    def memberships(
        self,
        data: Data | None = None,
        *,
        unit_covariates: Data | None = None,
        segment_covariates: Data | None = None,
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """Each point's likeliest `segment` and that `probability`; on request, every segment's.

        The points are the fitted ones or the rows of `data`, in their order and with their index.
        """
        if data is None:
            if unit_covariates is not None:
                raise ValueError("unit_covariates describes the points of data, so pass that too.")
            return super().memberships(
                segment_covariates=segment_covariates, probabilities=probabilities
            )
        table = self.layout.read(data, paired(unit_covariates, segment_covariates))
        own = self.segmentation
        if own.working:
            total = own.nearest(self.posterior.scale.inverse().to_user(table.values).T)
        else:
            total = np.zeros((len(own.names), len(table.index)))
            of_component = own.found.of_component
            with one_thread():
                for segments, terms in zip(of_component, self._terms(table), strict=True):
                    total += segments.T @ normalize(terms)[0] / len(of_component)
        return own.memberships(total[:, np.argsort(table.source_row)], table.index, probabilities)

    def new_data_columns(self) -> tuple[list[str], list[str | None]]:
        return list(self.terms), self.layout.units.columns

    def refit_arguments(self) -> dict[str, Any]:
        # A part of the rows might show other steps or ends, and its scores would not add up.
        grids = {name: self.posterior.scale.grid(at) or False for at, name in enumerate(self.terms)}
        return super().refit_arguments() | {"rounding": grids}

    def _default_probes(self) -> Probes:
        points, columns = self.posterior.unit_means, [(term,) for term in self.terms]
        probes = of_coefficients(self.posterior.scale, columns, len(points))
        return replace(probes, order=np.lexsort(points.T))

    def _differences(self, say: Vocabulary) -> Section:
        terms, *blocks = densities(self, "The fitted density over a histogram of the data.", say)
        if len(terms) > 1:
            caption = "Two columns together. The lines enclose 50%, 80% and 95% of the population."
            blocks.append(
                picture(self.plot_density(terms[:2], joint=True, labels=say.labels.given), caption)
            )
        if self.posterior.population.weights.by_market:
            caption = (
                f"The density of {say(terms[0])} by {say.market.one}, for the 12 largest at most."
            )
            blocks.append(
                picture(self.plot_density(terms[0], markets=True, labels=say.labels.given), caption)
            )
        return Section("Density", blocks)

    def _terms(self, table: PointTable, drawn: bool = False) -> Iterator[Floats]:
        """For each draw, log weight plus log density in the user's units, (k, n).

        A new market has its expected weights or, if `drawn`, a draw of them, which widens a band.
        """
        posterior, score = self.posterior, point_scorer(table.values, self.posterior.scale)
        market = market_codes(self.units, table.units, posterior)
        rng, weights = np.random.default_rng(posterior.seed), posterior.population.weights
        for state in posterior.draws:
            log_weights = np.log(market_weights(posterior, state, table.units.tilting) + 1e-300)
            if drawn:
                log_weights[NEW_MARKET] = weights.draw_new_markets(state, 1, rng)[0]
            own = state.tilted(np.take(log_weights.T, market, axis=1), table.units.tilting)
            yield score(state, table.units.covariates.T) + own


class PointStudy(Study[DensityFit]):
    """Points are sampled in sorted order, and reported in the order they came in."""

    def result(self, posterior: Posterior, settings: Settings | None = None) -> DensityFit:
        order = np.argsort(self.table.source_row)
        arrays = posterior.draws.arrays
        by_unit = {name: arrays[name][..., order] for name in ("labels", "coefficients")}
        posterior = replace(
            posterior, draws=Draws(arrays | by_unit), unit_means=self.table.values[order]
        )
        table = replace(self.table, units=self.table.units.take(order))
        fit = replace(self, table=table)._fit_of(posterior)
        fit.specification = replace(fit.specification, data_hash=self.data_hash())
        return fit


@FitFunction
def fit_density(
    data: Data,
    columns: str | Sequence[str],
    *,
    rounding: Rounding = True,
    structure: Structure,
) -> Study[DensityFit]:
    """Fit a mixture of normals to one column or several. Each row is a unit.

    The default is `DP()`, and `Pooled()` and `Normal()` both give one normal.

    Args:
        rounding: A rounded value stands for its interval, so that ties make no segments. True finds
            each column's step, and the ends of its scale, from the data. False takes all values as
            exact, and a number is the step of every column. A mapping gives any of these, or
            `(step, lowest, highest)`, for the columns that it names.
    """
    given = structure.heterogeneity
    heterogeneity = Normal() if isinstance(given, Pooled) else given or DP()
    if not heterogeneity.components.has_spread:
        raise ValueError(
            "Segments without a covariance are single points, which have no density. "
            "Use covariance='diagonal' or 'full'."
        )
    table = prepare_points(data, columns, **structure.reading)
    grids = find_grids(table.values, table.terms, rounding)
    likelihood = DensityFit.likelihood(table, point_scale(table.values, grids))
    notes = rounding_notes(table.values, table.terms, grids)
    return PointStudy(
        DensityFit, table, table.terms, likelihood, heterogeneity, structure.prior, notes
    )


STORED = {
    "density fit": Stored(DensityFit, FIT_FIELDS),
    "point layout": Stored(PointLayout, "columns units"),
    "rounded scale": Stored(
        RoundedScale, "offset matrix signs outcome attribute sigma_floor common grids"
    ),
}
EXPORTED = (PointStudy, PointTable)
