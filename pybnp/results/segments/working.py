"""Working segments: groups of units that would do the same, whether or not they form peaks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import loky
import numpy as np
import pandas as pd

from pybnp.core.arrays import Floats, Ints
from pybnp.core.cores import using_cores
from pybnp.core.numerics import sum_by_group
from pybnp.inference.sampling import Posterior
from pybnp.results.segments.behaviour import Behaviour, steadying, unit_draws
from pybnp.results.segments.components import Segments
from pybnp.results.segments.kmeans import k_means
from pybnp.results.segments.partition import adjusted_rand, frequencies, spaced
from pybnp.results.segments.probes import Probes

MOST_SUGGESTED = 8
# Each suggested segment must hold this share, and explain this many more percentage points of the
# differences. The sixth must explain six, and so on, since it gets ever harder to act on one more.
_SMALLEST, _POINTS = 0.05, 5
# Two numbers of segments whose merits are closer than this may swap with another seed.
_TIE = 0.005
# Units differ if their mean divergence from the average passes this, in nats for each outcome. It
# is that of chances of 47% and 53%, or of means that are a sixteenth of an error SD off.
_LEAST_DIFFERENCE = 0.002
_HEAVIEST = 20
_UNITS, _UNIT_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS = 4000, 400_000, 100, 800


@dataclass(frozen=True)
class WorkingSegments:
    """In each of d draws, a unit belongs to the segment whose centre is nearest to what it does."""

    segments: Segments
    of_unit: Ints  # (d, n)
    means: Floats  # (d, s, p) in the user's units; NaN where a segment is empty
    centres: Floats  # (s, f) predictions in the probes, less what is ignored
    ignored: tuple[str, ...]
    stability: float
    runner_up: int = 0
    """Another number of segments that was suggested almost as strongly, or 0."""


class Search:
    """Finds and judges working segments of any number, from a sample of units and draws."""

    def __init__(self, posterior: Posterior, probes: Probes, ignored: tuple[str, ...] = ()) -> None:
        self._posterior, self._ignored = posterior, ignored
        self._behaviour = Behaviour(probes.ignoring(ignored), posterior)
        self._divergence = self._behaviour.divergence
        self._order = probes.order if len(probes.order) else np.arange(len(probes.weights))
        self._units = self._order[spaced(len(self._order), _UNITS)]
        # Units count by their observations, as they do in sales, but no few may outweigh the rest.
        self._weights = probes.weights.clip(1, _HEAVIEST * np.median(probes.weights))[self._units]
        count = int(np.clip(_UNIT_DRAWS // len(self._units), _FEWEST_DRAWS, _MOST_DRAWS))
        self._draws = spaced(len(posterior.draws), count)
        self._coefficients, self._steadying = unit_draws(posterior), steadying(posterior)
        self._centres: dict[int, Floats] = {}

    def _sample(self, draw: int) -> Floats:
        return self._coefficients[draw][:, self._units] + self._steadying[draw]

    @cached_property
    def _halves(self) -> list[Floats]:
        """The units' mean predictions over the first half of the chains, and over the second."""
        halves = np.array_split(self._draws, 2) if len(self._draws) > 1 else [self._draws] * 2
        with using_cores(loky.cpu_count()):
            return [self._mean(half) for half in halves]

    def _mean(self, draws: Ints) -> Floats:
        total: Any = sum(self._behaviour.predictions(self._sample(draw)) for draw in draws)
        return total / len(draws)

    @cached_property
    def _points(self) -> Floats:
        return (self._halves[0] + self._halves[1]) / 2

    @cached_property
    def _total(self) -> float:
        return self._divergence.between(self._points, self._weights)

    @property
    def units_differ(self) -> bool:
        """Whether the data show differences between units that are large enough to act on."""
        return self._total > _LEAST_DIFFERENCE * self._behaviour.n_outcomes

    def centres(self, count: int) -> Floats:
        if count not in self._centres:
            points = self._points
            with using_cores(loky.cpu_count()):
                self._centres[count] = k_means(self._divergence, points, self._weights, count)
        return self._centres[count]

    def stability(self, count: int) -> float:
        """The adjusted Rand index between segments that each half of the chains finds alone."""
        halves, divergence = self._halves, self._divergence
        with using_cores(loky.cpu_count()):
            found = [
                divergence.closeness(k_means(divergence, half, self._weights, count), half)
                for half in halves
            ]
        return adjusted_rand(*(closeness.argmax(axis=0) for closeness in found))

    def options(self, most: int) -> pd.DataFrame:
        """By number of segments, from 2: `explained`, `certainty` and `smallest`."""
        counts = range(2, min(most, len(self._units)) + 1)
        linear = self._divergence.linear(np.vstack([self.centres(count) for count in counts]))
        labels = []
        with using_cores(loky.cpu_count()):
            for draw in self._draws[::2]:
                closeness = self._behaviour.closeness(self._sample(draw), linear)
                labels.append(
                    [own.argmax(0) for own in np.split(closeness, np.cumsum(counts)[:-1])]
                )
        drawn = zip(np.swapaxes(labels, 0, 1), counts, strict=True)
        rows = [self._judged(frequencies(own, count)) for own, count in drawn]
        return pd.DataFrame(rows, pd.Index(counts, name="k"))

    def judged(self, memberships: Floats) -> dict[str, float]:
        """A row of `options` for any segments, from all units' (s, n) memberships."""
        return self._judged(memberships[:, self._units])

    def _judged(self, memberships: Floats) -> dict[str, float]:
        kept = self._divergence.between(self._points, self._weights, memberships.argmax(axis=0))
        return {
            "explained": min(kept / (self._total or 1.0), 1.0),
            "certainty": float(memberships.max(axis=0).mean()),
            "smallest": float(memberships.mean(axis=1).min()),
        }

    @cached_property
    def suggested(self) -> tuple[int, int]:
        """The best number of segments, and another that is almost as good or else 0."""
        options = self.options(MOST_SUGGESTED)
        options = options[(options["smallest"] >= _SMALLEST) | (options.index == 2)]
        costs = np.arange(MOST_SUGGESTED + 1).clip(_POINTS).cumsum() / 100
        merit = (options["explained"] - costs[options.index]).nlargest(2)
        tied = len(merit) > 1 and merit.iloc[0] - merit.iloc[1] < _TIE
        return int(merit.index[0]), int(merit.index[1]) if tied else 0

    def assigned(self, count: int, draws: Ints) -> Ints:
        """Every unit's segment in these draws, (draws, n), in no particular order of size."""
        linear = self._divergence.linear(self.centres(count))
        of_unit = np.empty((len(draws), len(self._order)), np.int8)
        with using_cores(loky.cpu_count()):
            for row, draw in zip(of_unit, draws, strict=True):
                steady = self._coefficients[draw] + self._steadying[draw]
                closeness = self._behaviour.closeness(steady, linear)
                row[:] = closeness.argmax(axis=0)
        return of_unit

    def segments(self, count: int | None, weights: Floats) -> WorkingSegments:
        """That many segments, or the suggested number, given the components' (d, k) weights."""
        count, runner_up = self.suggested if count is None else (count, 0)
        posterior = self._posterior
        of_unit = self.assigned(count, np.arange(len(weights)))
        memberships = frequencies(of_unit, count)
        if (filled := int(memberships.any(axis=1).sum())) < count:
            raise ValueError(
                f"The units behave in only {filled} different way{'s' * (filled > 1)}, so they "
                f"cannot form {count} segments."
            )
        rng, places = np.random.default_rng(posterior.seed), np.argsort(self._order)
        of_component, means = [], []
        for draw, labels in enumerate(posterior.draws.arrays["labels"]):
            # The Bayesian bootstrap (Rubin 1981) takes a component's members as a sample of it.
            sizes, own = rng.standard_exponential(len(labels))[places], of_unit[draw]
            of_component.append(composition(labels, weights.shape[1], own, count, sizes))
            sizes *= weights[draw, labels] / np.bincount(labels, sizes)[labels]
            values = posterior.scale.to_user(self._coefficients[draw].T.astype(np.float64))
            with np.errstate(invalid="ignore"):
                totals = sum_by_group(np.ascontiguousarray(values.T * sizes), own, count)
                means.append((totals / np.bincount(own, sizes, count)).T)
        shares = np.einsum("dk,dks->ds", weights, of_component)
        order = np.argsort(-shares.mean(axis=0), kind="stable")
        return WorkingSegments(
            Segments(np.array(of_component)[:, :, order], shares[:, order], memberships[order]),
            np.argsort(order).astype(np.int8)[of_unit],
            np.array(means)[:, order],
            self.centres(count)[order],
            self._ignored,
            self.stability(count),
            runner_up,
        )


def composition(
    labels: Ints, n_labels: int, segment: Ints, count: int, sizes: Floats | None = None
) -> Floats:
    """The share of each label's units in each segment. A label with none has everyone's shares."""
    cells = labels.astype(np.int64) * count + segment
    table = np.bincount(cells, sizes, n_labels * count).reshape(n_labels, count)
    table = np.where(table.any(axis=1, keepdims=True), table, table.sum(axis=0))
    return table / table.sum(axis=1, keepdims=True)
