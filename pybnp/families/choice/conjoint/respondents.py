"""The fitted respondents: their coefficients draw by draw, and the groups to report them in."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arguments import check_whole
from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.core.numerics import sum_by_group
from pybnp.fit.base import Fit
from pybnp.io.cells import Cells, listing
from pybnp.io.ids import code_labels, positions
from pybnp.results.intervals import describe
from pybnp.results.segments.partition import spaced
from pybnp.tables.survey_weights import read_weights

# None for everyone, "segment", "market", or any labels in a Series indexed by respondent id.
By = str | pd.Series | None
DRAWS = 400


def per_respondent(by: By, level: float = 0.95) -> bool:
    each = isinstance(by, str) and by in ("respondent", "unit")
    if each and level != 0.95:
        raise ValueError(f"by={by!r} gives means without intervals, so level does not apply.")
    return each


def used_draws(fit: Fit, count: int = DRAWS) -> Ints:
    """At most `count` draws, evenly spaced and the same in every call."""
    total = len(fit.posterior.draws)
    return spaced(total, min(check_whole(count, "draws", 2), total))


def coefficient_draws(fit: Fit, draws: Ints | None = None) -> Iterator[tuple[int, Floats]]:
    """Each used draw's number, and its (respondents, p) coefficients in the user's units."""
    for draw in used_draws(fit) if draws is None else draws:
        yield draw, fit.posterior.whole_coefficients(draw)


class Groups:
    """Respondents in groups. A segment's members change from draw to draw, as the model has it.

    They count by their `weights`, (respondents,): those given, else the fit's, else equally.
    """

    def __init__(self, fit: Fit, by: By, weights: pd.Series | None = None) -> None:
        self._fit = fit
        self._codes: Ints | None = None
        self.names: pd.Index | None = None
        self.weights = fit.units.counts if weights is None else read_weights(weights, fit.units.ids)
        if by is None:
            self._codes = np.zeros(len(fit.units.ids), dtype=np.intp)
        elif isinstance(by, pd.Series):
            self._codes, names = _by_respondent(fit, by).labels("by")
            self.names = names.rename("group" if by.name is None else by.name)
        elif by == "segment":
            self.names = fit.segmentation.names
        elif by != "market":
            raise ValueError(f"by must be 'segment', 'market' or a Series of labels, not {by!r}.")
        elif fit.layout.units.market is None:
            raise ValueError(
                "This model has no markets. Fit it with HDP(market=...), or pass each "
                "respondent's market as by=, in a Series indexed by id."
            )
        else:
            self._codes, self.names = fit.units.market, fit.units.markets.rename("market")

    def __len__(self) -> int:
        return 1 if self.names is None else len(self.names)

    def codes(self, draw: int) -> Ints:
        """Each respondent's group in this draw; `len(self)` for a segment too small to name."""
        return self._fit.segmentation.of_unit(draw) if self._codes is None else self._codes

    def average(self, draw: int, values: Floats) -> Floats:
        """Each group's mean (groups, k) of (respondents, k) values; NaN where it is empty."""
        codes, count = self.codes(draw), len(self) + 1
        totals = sum_by_group(np.ascontiguousarray(values.T * self.weights), codes, count)
        with np.errstate(invalid="ignore"):
            return (totals / np.bincount(codes, self.weights, count)).T[:-1]

    def index(self, index: pd.Index) -> pd.Index:
        """`index` within each group, if the groups have names."""
        if self.names is None:
            return index
        rows = pd.Series(0, index)
        return pd.concat([rows] * len(self), keys=self.names, names=[self.names.name]).index

    def describe(self, draws: Any, index: pd.Index, level: float) -> pd.DataFrame:
        """Summarise (draws, groups, ...) values whose last axes follow `index`."""
        return describe(np.asarray(draws), self.index(index), level)

    def resampled(
        self, draws: Iterable[tuple[int, Floats]], index: pd.Index, level: float
    ) -> pd.DataFrame:
        """`mean`, `lower` and `upper` by group, from each draw's (respondents, index) values.

        Another sample of people would give another average. So for the intervals, each draw weighs
        the respondents afresh: the Bayesian bootstrap (Rubin 1981).
        """
        rng = np.random.default_rng(self._fit.posterior.seed)
        plain, resampled = [], []
        for draw, values in draws:
            weights = rng.exponential(size=(len(values), 1))
            plain.append(self.average(draw, values))
            resampled.append(self.average(draw, weights * values) / self.average(draw, weights))
        table = self.describe(resampled, index, level).drop(columns="sd")
        return table.assign(mean=np.nanmean(plain, axis=0).ravel())


def _by_respondent(fit: Fit, by: pd.Series) -> Cells:
    if len(code_labels(by.index.to_series())[1]) < len(by):
        raise DataError("The index of by must hold each respondent's id once.")
    if ((rows := positions(by.index, fit.units.ids)) < 0).any():
        raise DataError(f"by has no entry for respondent {listing(fit.units.ids[rows < 0])}.")
    return Cells(by.to_frame("by"), rows, {}, "the Series by", "respondent")
