"""A posterior's segments and market types, as tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.inference.sampling import Posterior
from pybnp.io.cells import listing
from pybnp.results.intervals import bounds, describe
from pybnp.results.segments.behaviour import Behaviour
from pybnp.results.segments.grouping import Grouper, Grouping
from pybnp.results.segments.partition import spaced
from pybnp.results.segments.probes import Probes
from pybnp.results.segments.working import composition
from pybnp.results.weighting import Weighting
from pybnp.tables.units import Units

# A name for each segment in order, or new names for some by their numbers or their present names.
SegmentNames = Sequence[str] | Mapping[Any, str]


@dataclass(eq=False)
class Segmentation:
    """Lays a grouping out for people."""

    _posterior: Posterior
    _units: Units
    _probes: Probes
    _grouper: Grouper
    _grouping: Grouping
    _weighting: Weighting | None

    def __post_init__(self) -> None:
        grouping, self.working = self._grouping, self._grouping.working
        self.found = (grouping.working or grouping.peaks).segments
        if grouping.merged:
            self.found = self.found.merged()
        numbers = pd.RangeIndex(1, self.found.shares.shape[1] + 1)
        self.names = (pd.Index(grouping.names) if grouping.names else numbers).rename("segment")

    @cached_property
    def sizes(self) -> Floats:
        """Each segment's share of the population in each draw, (d, s)."""
        shares = self.found.shares
        return self._weighting.shares(shares, self.of_unit) if self._weighting else shares

    @cached_property
    def means(self) -> Floats:
        """Each segment's mean coefficients in each draw, (d, s, p); NaN where it is absent."""
        if self.working is not None:
            means = self.working.means
        else:
            scale, components = self._posterior.scale, self._posterior.population.components
            each = [components.means(state, scale) for state in self._posterior.draws]
            means = self.found.average(self._grouper.weights, np.array(each))
        return self._weighting.group_means(means, self.of_unit) if self._weighting else means

    @property
    def whole_means(self) -> Floats:
        """`means` with any fixed terms in their places, (d, s, P)."""
        whole = self._posterior.scale.whole(self.means, self._posterior.draws.parameters)
        return np.where(np.isnan(self.means[..., :1]), np.nan, whole)

    def of_unit(self, draw: int) -> Ints:
        """Each fitted unit's segment in a draw, from 0. One past the last is too small to name."""
        if self.working is not None:
            return self.working.of_unit[draw].astype(np.int64)
        belongs = self.found.of_component[draw]
        segment = np.where(belongs.any(axis=1), belongs.argmax(axis=1), len(self.names))
        return segment[self._posterior.draws.arrays["labels"][draw]]

    def nearest(self, coefficients: Floats) -> Floats:
        """The working segment of each of (p, n) standardised coefficients, as (s, n) 0s and 1s."""
        assert self.working is not None
        nearest = self._behaviour.nearest(coefficients, self.working.centres)
        return np.eye(len(self.names))[:, nearest]

    @cached_property
    def _behaviour(self) -> Behaviour:
        assert self.working is not None
        return Behaviour(self._probes.ignoring(self.working.ignored), self._posterior)

    def place(self, segment: Any) -> int:
        """The position of a segment, given by its name or its number."""
        for labels in (list(self.names), range(1, len(self.names) + 1)):
            if segment in labels:
                return labels.index(segment)
        raise ValueError(f"There is no segment {segment!r}. The segments are {list(self.names)}.")

    def checked_names(self, given: SegmentNames) -> tuple[str, ...]:
        """New names for all the segments."""
        names: list[Any] = [given] if isinstance(given, str) else list(given)
        if isinstance(given, Mapping):
            names = list(map(str, self.names))
            for segment, name in given.items():
                names[self.place(segment)] = name
        if len(names) != len(self.names):
            raise ValueError(
                f"names has {len(names)} entries, but there are {len(self.names)} segments. "
                "Give one for each, largest first, or state their number as k."
            )
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise ValueError(f"Each segment's name must be some text, but they are {names}.")
        taken = ["population", *(f"{name}_{end}" for name in names for end in ("lower", "upper"))]
        if clashing := {name for name in names if names.count(name) > 1 or name in taken}:
            raise ValueError(
                f"The name {listing(sorted(clashing))} would stand for two things in the tables."
            )
        return tuple(map(str, names))

    def shares(self, level: float) -> pd.DataFrame:
        table = describe(self.sizes, self.names, level).drop(columns="sd")
        table = table.rename(columns={"mean": "share"})
        table.attrs["remainder"] = max(round(1 - float(table["share"].sum()), 12), 0.0)
        table.attrs["kind"] = self._grouping.kind
        return table

    def memberships(self, chances: Floats, index: pd.Index, probabilities: bool) -> pd.DataFrame:
        """The likeliest segment of each item, from (s, items) chances, or all of them."""
        chances = chances.clip(0, 1)
        likeliest = self.names.to_numpy()[chances.argmax(axis=0)]
        columns = {"segment": likeliest, "probability": chances.max(axis=0)}
        if probabilities:
            columns |= dict(zip(self.columns, chances, strict=True))
        return pd.DataFrame(columns, index=index)

    @property
    def columns(self) -> list[str]:
        return [f"segment_{name}" for name in self.names]

    @cached_property
    def _market_mixes(self) -> Floats:
        """Each market's mix of the segments, (d, m, s)."""
        mixes = self._sample_mixes()
        return self._weighting.market_shares(mixes, self.of_unit) if self._weighting else mixes

    def _sample_mixes(self) -> Floats:
        arrays, units = self._posterior.draws.arrays, self._units
        if self.working is not None and units.covariate_names:
            # Covariates move a unit between working segments, and the weights know nothing of them.
            shape = len(units.markets), len(self.names)
            own = self.working.of_unit
            return np.array([composition(units.market, shape[0], row, shape[1]) for row in own])
        if units.segment_covariate_names:
            return arrays["average_weights"] @ self.found.of_component
        mixes = np.exp(arrays["log_mixes"]) @ self.found.of_component
        return np.take_along_axis(mixes, arrays["market_mix"][:, :, None], axis=1)

    def markets(self, level: float | None) -> pd.DataFrame:
        leading = {}
        if (types := self._grouping.types) is not None:
            chances = types.memberships
            leading = {"type": chances.argmax(0) + 1, "probability": chances.max(0).clip(0, 1)}
        return self._with_mix(leading, self._market_mixes, self._units.markets, level)

    def market_types(self, level: float | None) -> pd.DataFrame:
        types, sizes = self._grouping.types, self._posterior.market_sizes
        assert types is not None
        count, draws = len(types.memberships), spaced(len(self.found.shares), len(types.of_market))
        belongs = (types.of_market[:, None, :] == np.arange(count)[:, None]).astype(float)
        units = belongs @ sizes
        # A type whose markets have no weight at all keeps its unweighted mix.
        counted = belongs * (np.bincount(self._units.market, self._units.counts) + 1e-100 * sizes)
        with np.errstate(invalid="ignore"):
            mixes = counted @ self._market_mixes[draws] / counted.sum(axis=2, keepdims=True)
        share = belongs.mean(axis=2)
        size = share.mean(axis=0)
        leading = {"size": size, "markets": size * len(sizes), "units": units.mean(axis=0)}
        table = self._with_mix(leading, mixes, pd.RangeIndex(1, count + 1, name="type"), level)
        if level is not None:
            table["size_lower"], table["size_upper"] = bounds(share, level)
        table.attrs["explained"] = types.explained
        return table

    def _with_mix(
        self, leading: dict[str, Floats], mixes: Floats, index: pd.Index, level: float | None
    ) -> pd.DataFrame:
        columns = leading | dict(zip(self.columns, np.nanmean(mixes, axis=0).T, strict=True))
        if level is not None:
            ends = bounds(mixes, level).transpose(2, 0, 1)
            for name, (lower, upper) in zip(self.columns, ends, strict=True):
                columns |= {f"{name}_lower": lower, f"{name}_upper": upper}
        return pd.DataFrame(columns, index=index)
