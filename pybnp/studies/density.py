"""Density estimation and clustering of points."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pybnp.arrays import Floats
from pybnp.engines.gibbs.weights import log_dirichlet
from pybnp.engines.posterior import Posterior
from pybnp.likelihoods.points import Points
from pybnp.model.heterogeneity import DP, Heterogeneity, Normal, Pooled
from pybnp.model.model import Draws
from pybnp.model.normal import log_densities
from pybnp.model.prior import Prior
from pybnp.numerics import normalize, one_thread
from pybnp.results.fit import Fit
from pybnp.results.intervals import mean_and_bounds
from pybnp.results.new_units import NEW_MARKET, market_basis, market_codes, market_weights
from pybnp.results.segmentation import membership_table
from pybnp.studies.functions import FitFunction
from pybnp.studies.study import Study, market_column
from pybnp.tables.covariates import UnitCovariates
from pybnp.tables.points import PointTable, prepare_points
from pybnp.tables.read import Data


class DensityFit(Fit):
    """A fitted density. Its units are the points, and its terms are their columns."""

    title = "Density"

    def predict(
        self, data: Data, *, unit_covariates: Data | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The density at each row, with its index: `mean`, `lower`, `upper` and `basis`."""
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
        probabilities: bool = False,
    ) -> pd.DataFrame:
        """Each point's likeliest `segment` and that `probability`; on request, every segment's.

        The points are the fitted ones or the rows of `data`, in their order and with their index.
        """
        if data is None:
            if unit_covariates is not None:
                raise ValueError("unit_covariates describes the points of data, so pass that too.")
            return super().memberships(probabilities=probabilities)
        table = self.layout.read(data, unit_covariates)
        of_component = self.segmentation.found.of_component
        total = np.zeros((of_component.shape[2], len(table.index)))
        with one_thread():
            for segments, terms in zip(of_component, self._terms(table), strict=True):
                total += segments.T @ normalize(terms)[0]
        in_order = total[:, np.argsort(table.source_row)] / len(of_component)
        return membership_table(in_order, table.index, probabilities)

    def _terms(self, table: PointTable, drawn: bool = False) -> Iterator[Floats]:
        """For each draw, log weight plus log density in the user's units, (k, n).

        A new market has its expected weights or, if `drawn`, a draw of them, which widens a band.
        """
        posterior, scale = self.posterior, self.posterior.scale
        points = scale.inverse().to_user(table.values).T.copy()
        market = market_codes(self.units, table.units, posterior)
        rng, log_units = np.random.default_rng(posterior.seed), np.log(np.diag(scale.matrix)).sum()
        for state in posterior.draws:
            log_weights = np.log(market_weights(posterior, state) + 1e-300)
            if drawn and posterior.mixture.markets == "own":
                shapes = state.concentrations[1] * np.exp(state.log_top_weights)
                log_weights[NEW_MARKET] = log_dirichlet(shapes, rng)
            elif drawn and posterior.mixture.markets == "types":
                noisy = state.log_type_weights + rng.gumbel(size=len(state.log_mixes))
                log_weights[NEW_MARKET] = state.log_mixes[noisy.argmax()]
            residuals = points - state.shifts(table.units.covariates.T)
            fits = log_densities(residuals, state.means, state.roots)
            yield fits + np.take(log_weights.T, market, axis=1) - log_units


class PointStudy(Study[DensityFit]):
    """Points are sampled in sorted order, and reported in the order they came in."""

    def result(self, posterior: Posterior) -> DensityFit:
        order = np.argsort(self.table.source_row)
        arrays = posterior.draws.arrays
        by_unit = {name: arrays[name][..., order] for name in ("labels", "coefficients")}
        posterior = replace(
            posterior, draws=Draws(arrays | by_unit), unit_means=self.table.values[order]
        )
        table = replace(self.table, units=self.table.units.take(order))
        fit = Study.result(replace(self, table=table), posterior)
        fit.specification = replace(fit.specification, data_hash=self.data_hash())
        return fit


@FitFunction
def fit_density(
    data: Data,
    columns: str | Sequence[str],
    *,
    heterogeneity: Heterogeneity | None = None,
    unit_covariates: UnitCovariates | None = None,
    prior: Prior | None = None,
) -> Study[DensityFit]:
    """Fit a mixture of normals to one column or several. Each row is a unit.

    `Pooled()` and `Normal()` both give one normal. The other arguments are those of `fit_choice`.
    """
    heterogeneity = Normal() if isinstance(heterogeneity, Pooled) else heterogeneity or DP()
    market = market_column(heterogeneity)
    if heterogeneity.covariance == "none":
        raise ValueError(
            "Segments without a covariance are single points, which have no density. "
            "Use covariance='diagonal' or 'full'."
        )
    table = prepare_points(data, columns, market=market, unit_covariates=unit_covariates)
    return PointStudy(DensityFit, table, table.terms, Points(table.values), heterogeneity, prior)
