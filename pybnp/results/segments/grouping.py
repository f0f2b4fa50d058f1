"""Which segments a fit shows: its peaks where the posterior settles them, or working segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.numerics import one_thread
from pybnp.inference.sampling import Posterior
from pybnp.results.segments.components import Peaks, find_peaks
from pybnp.results.segments.probes import Probes
from pybnp.results.segments.types import Types, behaviour_mixes, find_types
from pybnp.results.segments.working import Search, WorkingSegments

MOST_SEGMENTS = 30


def chance_to_settle(n_peaks: int) -> float:
    """The chance that a number of peaks needs. One needs more: it leaves nothing to act on."""
    return 0.6 if n_peaks == 1 else 0.5


@dataclass(frozen=True)
class Grouping:
    """A fit's segments and market types. A saved fit keeps them, so no later method moves them."""

    kind: Literal["peaks", "working", "stated"]
    peaks: Peaks
    working: WorkingSegments | None = None
    """Shown in place of the peaks."""
    merged: bool = False
    """Whether all peaks are shown as one segment."""
    names: tuple[str, ...] = ()
    types: Types | None = None


def chains_disagree(posterior: Posterior) -> bool:
    """Whether a sizeable peak is nearly always in one chain, and seldom in another."""
    if posterior.n_chains < 2 or posterior.population.n_components < 2:
        return False
    segments = _peaks(posterior, _overall_weights(posterior)).segments
    return bool(segments.disputed(posterior.n_chains).any())


def _overall_weights(posterior: Posterior) -> Floats:
    return np.array([own.overall_weights(posterior.market_sizes) for own in posterior.draws])


def _peaks(posterior: Posterior, weights: Floats) -> Peaks:
    # The prior keeps the spreads of observed points away from zero.
    widen, prior = "density" not in posterior.trace, posterior.population.weights
    with one_thread():
        return find_peaks(posterior.draws, prior, weights, posterior.scale, widen)


class Grouper:
    """Makes one posterior's groupings, and keeps the work that they share."""

    def __init__(self, posterior: Posterior, probes: Probes, peaks: Peaks | None = None) -> None:
        self._posterior, self._probes, self._peaks = posterior, probes, peaks
        self._searches: dict[tuple[str, ...], Search] = {}
        self._found: dict[tuple[int | None, tuple[str, ...]], WorkingSegments] = {}

    @cached_property
    def weights(self) -> Floats:
        """The components' weights over all markets, (d, k)."""
        return _overall_weights(self._posterior)

    @property
    def peaks(self) -> Peaks:
        if self._peaks is None:
            self._peaks = _peaks(self._posterior, self.weights)
        return self._peaks

    def search(self, ignored: tuple[str, ...] = ()) -> Search:
        if ignored not in self._searches:
            self._searches[ignored] = Search(self._posterior, self._probes, ignored)
        return self._searches[ignored]

    @property
    def n_natural(self) -> int:
        """How many segments the model has by itself: stated ones, or settled peaks. Else 0."""
        segments, chances = self.peaks.segments, self.peaks.count_probabilities
        count = segments.shares.shape[1]
        if not self._posterior.population.weights.infers_count:
            return count
        if chances[:2].sum() >= chance_to_settle(1):
            return 1
        expected = chances[count : count + 1].sum() >= chance_to_settle(count)
        return count if expected and not segments.unstable().any() else 0

    def default(self) -> Grouping:
        """The segments that a new fit shows, and its types."""
        population, types = self._posterior.population, None
        if population.weights.by_type:
            with one_thread():
                mixes = behaviour_mixes(self._posterior, self.search())
                types = find_types(mixes, self._posterior.market_sizes)
        if self.n_natural or not self.search().units_differ:
            stated = not population.weights.infers_count and population.n_components > 1
            return replace(self._natural(), kind="stated" if stated else "peaks", types=types)
        return Grouping("working", self.peaks, self._working(None, ()), types=types)

    def segmented(self, count: int | None, ignored: tuple[str, ...]) -> Grouping:
        """Exactly `count` segments, or the suggested number above one."""
        natural = 0 if ignored else self.n_natural
        if count is not None:
            if count == natural:
                return replace(self._natural(), kind="stated")
            return Grouping("stated", self.peaks, self._working(count, ignored))
        if natural > 1:
            inferred = self._posterior.population.weights.infers_count
            return Grouping("peaks" if inferred else "stated", self.peaks)
        return Grouping("working", self.peaks, self._working(None, ignored))

    def _natural(self) -> Grouping:
        several = self.peaks.segments.shares.shape[1] > 1
        return Grouping("peaks", self.peaks, merged=several and self.n_natural <= 1)

    def _working(self, count: int | None, ignored: tuple[str, ...]) -> WorkingSegments:
        if (count, ignored) not in self._found:
            self._found[count, ignored] = self.search(ignored).segments(count, self.weights)
        return self._found[count, ignored]

    def ignored(self, given: str | Sequence[str | None] | None) -> tuple[str, ...]:
        """The attributes that the user named, checked and in a fixed order."""
        probes = self._probes
        if given is None:
            given = probes.none[:1]
        listed = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        names = {str(name) for name in listed}
        offered = probes.attributes
        names = {"None" if own in probes.none and own not in offered else own for own in names}
        if unknown := sorted(names - set(offered)):
            raise ValueError(f"ignore names {unknown}, but the model has only {offered}.")
        if names and not set(offered) - names:
            raise ValueError("ignore names every attribute, so nothing is left to segment on.")
        return tuple(name for name in offered if name in names)
