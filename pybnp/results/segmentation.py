"""A posterior's segments and market types, as tables."""

from functools import cached_property

import numpy as np
import pandas as pd

from pybnp.arrays import Floats
from pybnp.engines.posterior import Posterior
from pybnp.labels.segments import MIN_SHARE, find_segments
from pybnp.labels.types import Types, find_types
from pybnp.model.population import component_means
from pybnp.numerics import one_thread
from pybnp.results.intervals import bounds, describe
from pybnp.tables.units import Units


class Segmentation:
    """Aligns the draws once, and lays the result out for people."""

    def __init__(self, posterior: Posterior, units: Units) -> None:
        self._posterior, self._units = posterior, units
        draws, mixture = posterior.draws, posterior.mixture
        weights = np.array([state.overall_weights(posterior.market_sizes) for state in draws])
        means = np.array([component_means(s, posterior.scale, mixture.covariance) for s in draws])
        with one_thread():
            self.found = find_segments(draws, mixture, weights, posterior.scale)
        self.names = pd.RangeIndex(1, self.found.shares.shape[1] + 1, name="segment")
        self.means = self.found.average(weights, means)
        """Each segment's mean coefficients in each draw, (d, s, p); NaN where it is absent."""

    def shares(self, level: float) -> pd.DataFrame:
        table = describe(self.found.shares, self.names, level).drop(columns="sd")
        table = table.rename(columns={"mean": "share"})
        table.attrs["remainder"] = max(1 - float(table["share"].sum()), 0.0)
        return table

    def count(self) -> pd.Series:
        probabilities = pd.Series(self.found.count_probabilities, name="probability")
        return probabilities[probabilities > 0].rename_axis("segments")

    def memberships(self, probabilities: bool) -> pd.DataFrame:
        return membership_table(self.found.memberships, self._units.ids, probabilities)

    @property
    def unstable(self) -> list[int]:
        """Segments that come and go between draws, or whose members are largely unknown."""
        found = self.found
        presence = found.presence(1)[0]
        # The chance that a segment's member in one draw is its member in another.
        loyalty = (found.memberships**2).sum(axis=1) / found.memberships.sum(axis=1).clip(1e-12)
        share = found.shares.mean(axis=0)
        shaky = (presence < 0.9) | (loyalty - share < 0.25 * (1 - share))
        return list(self.names[shaky]) if len(share) > 1 else []

    @property
    def disputed(self) -> list[int]:
        """Sizeable segments that one chain nearly always has and another seldom does."""
        presence = self.found.presence(self._posterior.n_chains)
        split = np.ptp(presence, axis=0) > 0.75
        return list(self.names[split & (self.found.shares.mean(axis=0) >= 2 * MIN_SHARE)])

    @cached_property
    def _mixes(self) -> Floats:
        """Each row of weights as a mix of the named segments, (d, j, s)."""
        return np.exp(self._posterior.draws.arrays["log_mixes"]) @ self.found.of_component

    @cached_property
    def _market_mixes(self) -> Floats:
        rows = self._posterior.draws.arrays["market_mix"]
        return np.take_along_axis(self._mixes, rows[:, :, None], axis=1)

    @cached_property
    def types(self) -> Types:
        labels = self._posterior.draws.arrays["market_mix"]
        return find_types(labels, self._mixes, self._posterior.market_sizes)

    def markets(self, level: float | None) -> pd.DataFrame:
        leading = {}
        if self._posterior.mixture.markets == "types":
            memberships = self.types.memberships
            leading = {
                "type": memberships.argmax(0) + 1,
                "probability": memberships.max(0).clip(0, 1),
            }
        return self._with_mix(leading, self._market_mixes, self._units.markets, level)

    def market_types(self, level: float | None) -> pd.DataFrame:
        sizes, count = self._posterior.market_sizes, len(self.types.memberships)
        belongs = (self.types.of_market[:, None, :] == np.arange(count)[:, None]).astype(float)
        units = belongs @ sizes
        with np.errstate(invalid="ignore"):
            mixes = (belongs * sizes) @ self._market_mixes / units[:, :, None]
        share = belongs.mean(axis=2)
        leading = {
            "size": share.mean(axis=0),
            "markets": share.mean(axis=0) * len(sizes),
            "units": units.mean(axis=0),
        }
        table = self._with_mix(leading, mixes, pd.RangeIndex(1, count + 1, name="type"), level)
        if level is not None:
            table["size_lower"], table["size_upper"] = bounds(share, level)
        return table

    def _with_mix(
        self, leading: dict[str, Floats], mixes: Floats, index: pd.Index, level: float | None
    ) -> pd.DataFrame:
        names = [f"segment_{name}" for name in self.names]
        columns = leading | dict(zip(names, np.nanmean(mixes, axis=0).T, strict=True))
        if level is not None:
            for name, (lower, upper) in zip(
                names, bounds(mixes, level).transpose(2, 0, 1), strict=True
            ):
                columns |= {f"{name}_lower": lower, f"{name}_upper": upper}
        return pd.DataFrame(columns, index=index)


def membership_table(memberships: Floats, index: pd.Index, probabilities: bool) -> pd.DataFrame:
    """The likeliest segment of each item, from (s, items) probabilities, or all of them."""
    memberships = memberships.clip(0, 1)
    columns = {"segment": memberships.argmax(axis=0) + 1, "probability": memberships.max(axis=0)}
    if probabilities:
        columns |= {f"segment_{number}": row for number, row in enumerate(memberships, 1)}
    return pd.DataFrame(columns, index=index)
