"""The multinomial probit as the engines sample it, with GHK's levels as parameters."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pybnp.core.arrays import Floats, Ints
from pybnp.core.errors import DataError
from pybnp.core.hamiltonian import Point, transition
from pybnp.core.normal_tail import log_phi
from pybnp.core.numerics import products_by_group, sum_by_group
from pybnp.families.choice.likelihoods.ghk import Recursion
from pybnp.families.choice.likelihoods.multinomial_probit import MultinomialProbit
from pybnp.model.offsets import stan_switch
from pybnp.model.parameters import Parameters, unflattened

# The most numbers that the derivatives of all patterns' roots may take.
_MAX_DERIVATIVES = 20_000_000
_NUDGE = 1e-6
_STEPS, _STEP_SIZES = 3, (0.8, 2.0)
_TETHER = 0.22
# A trajectory that leaves this box has diverged, and exp would overflow soon after.
_FARTHEST = 50.0


class AugmentedProbit(MultinomialProbit):
    """The parameter `task_scores` holds the normal score of every task's levels, in Stan's order.

    `evaluate` is then one `Recursion`: cheap and smooth, and its average over the scores is the
    likelihood.
    """

    auxiliary = ("task_scores",)
    _latest: tuple[Floats, list[tuple[Floats, list[Floats]]]] | None = None

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        cells = sum(group.brands.size * len(group.brands) for group in self._choices)
        if cells * self.errors.n_free > _MAX_DERIVATIVES:
            raise DataError(
                f"The tasks show {len(self.errors.brands)} brands in too many combinations for "
                "kernel='probit'. Group the brands with brand=, or use kernel='logit'."
            )

    @cached_property
    def _turn_sizes(self) -> Ints:
        """How many tasks have a first rival, a second, and so on."""
        return np.array([np.sum(self._sizes > turn) for turn in range(1, self._sizes.max())])

    @cached_property
    def _score_places(self) -> list[Ints]:
        """Where each group's (m - 1, n) scores are in `task_scores`."""
        starts = np.cumsum([0, *self._turn_sizes[1:]])
        places, done = [], 0
        for group in self._choices:
            places.append(starts[: group.n_rivals - 1, None] + done + np.arange(len(group.place)))
            done += len(group.place)
        return places

    def first_parameters(self) -> Parameters:
        scores = np.zeros(self._turn_sizes[1:].sum())
        return {"error_covariance": np.zeros(self.errors.n_free), "task_scores": scores}

    def to_stan(self, parameters: Parameters) -> Parameters:
        return {"errors": np.hstack([parameters["error_covariance"], parameters["task_scores"]])}

    def from_stan(self, values: Parameters) -> Parameters:
        return unflattened(values["errors"], self.first_parameters())

    def _log_levels(self, scores: Floats) -> list[list[Floats]]:
        log_levels = log_phi(scores)[0]
        return [list(log_levels[places]) for places in self._score_places]

    def _geometry(self, parameters: Parameters) -> list[tuple[Floats, list[Floats]]]:
        """Each group's roots and log levels. A sweep asks for the same ones a dozen times."""
        latest, flat = self._latest, self.to_stan(parameters)["errors"]
        if latest is None or not np.array_equal(latest[0], flat):
            split = self._split(parameters)
            roots = [group.roots(*split) for group in self._choices]
            levels = self._log_levels(parameters["task_scores"])
            latest = self._latest = (flat, list(zip(roots, levels, strict=True)))
        return latest[1]

    def row_slopes(
        self, coefficients: Floats, parameters: Parameters
    ) -> tuple[Floats, Floats, Floats]:
        utilities = self._rows.predictors(coefficients, parameters)
        recursions = [
            Recursion(group.leads(utilities), *geometry)
            for group, geometry in zip(self._choices, self._geometry(parameters), strict=True)
        ]
        return self._by_unit([(own.log_weight, own.by_leads()) for own in recursions])

    def draw_parameters(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Parameters:
        """Offer each task fresh levels, then move the covariance given them."""
        utilities = self._rows.predictors(coefficients, parameters)
        leads = [group.leads(utilities) for group in self._choices]
        free, result = parameters["error_covariance"], parameters["task_scores"].copy()
        fresh = rng.standard_normal(len(result))
        for own, (roots, old), new, places in zip(
            leads,
            self._geometry(parameters),
            self._log_levels(fresh),
            self._score_places,
            strict=True,
        ):
            gain = Recursion(own, roots, new).log_weight - Recursion(own, roots, old).log_weight
            accepted = places[:, -rng.standard_exponential(len(gain)) < gain]
            result[accepted] = fresh[accepted]

        if len(free):
            free = self._hamiltonian_step(free, leads, self._log_levels(result), rng)
        return {"error_covariance": free, "task_scores": result}

    def _hamiltonian_step(
        self,
        free: Floats,
        leads: list[Floats],
        levels: list[list[Floats]],
        rng: np.random.Generator,
    ) -> Floats:
        """One Hamiltonian transition of the covariance's parameters, with nothing to tune.

        The metric is the sum of squares of the tasks' gradients at a random anchor nearby. A
        metric may not depend on where the chain is, but it may on an anchor that the move then
        conditions on. A random step size makes up for the distance between the two.
        """
        anchor = rng.normal(free, _TETHER)
        metric = np.diag(self.errors.prior_information + _TETHER**-2)
        for _, scores, pattern, jacobians in self._recursions(_nudged(anchor), leads, levels):
            squares = products_by_group(scores, scores, pattern, len(jacobians))
            metric += np.tensordot(jacobians, squares @ jacobians, ([0, 1], [0, 1]))
        spread = np.linalg.inv(np.linalg.cholesky(metric))

        def climb(position: Floats) -> Point:
            if not np.abs(position).max() < _FARTHEST:
                return Point(position, np.nan, position * np.nan)
            nudged = _nudged(position)
            prior = (
                self.errors.log_prior(nudged) - np.square((nudged - anchor) / _TETHER).sum(1) / 2
            )
            height, slope = prior[0], (prior[1:] - prior[0]) / _NUDGE
            for total, scores, pattern, jacobians in self._recursions(nudged, leads, levels):
                by_pattern = sum_by_group(scores, pattern, len(jacobians))
                height += total
                slope += by_pattern.T.ravel() @ jacobians.reshape(-1, len(free))
            return Point(position, height, slope)

        size = np.exp(rng.uniform(*np.log(_STEP_SIZES))) / len(free) ** 0.25
        return transition(climb, free, spread.T, size, _STEPS, rng).position

    def _recursions(
        self, nudged: Floats, leads: list[Floats], levels: list[list[Floats]]
    ) -> Iterator[tuple[float, Floats, Ints, Floats]]:
        """By group: its log weight, the (f, n) derivatives by its roots, and each task's pattern.

        Last come the roots' derivatives by the parameters, (patterns, f, n_free). Differences
        serve for those, since they only shape a proposal.
        """
        split = self.errors.split(nudged)
        for group, own, log_levels in zip(self._choices, leads, levels, strict=True):
            roots = group.pattern_roots(*split)
            recursion = Recursion(own, roots[..., 0].take(group.pattern, axis=2), log_levels)
            lower = roots[np.tri(group.n_rivals, dtype=bool)].swapaxes(0, 1)
            jacobians = (lower[..., 1:] - lower[..., :1]) / _NUDGE
            yield recursion.log_weight.sum(), recursion.by_roots(), group.pattern, jacobians

    def stan_cost(self) -> float:
        patterns = sum(group.brands.size * len(group.brands) for group in self._choices)
        return 0.004 * np.count_nonzero(self._rows.design) + 0.1 * (len(self._brand) + patterns)

    def _pairs(self) -> Ints:
        """The (2, rivals) rows of each winner and its rival, in Stan's order."""
        groups, depth = self._choices, len(self._turn_sizes)
        pairs = [
            group.rows[[0, r + 1]] for r in range(depth) for group in groups if r < group.n_rivals
        ]
        return np.concatenate(pairs, axis=1)

    def stan_rows(self, columns: sparse.csr_array) -> sparse.csr_array:
        winners, rivals = self._pairs()
        return columns[winners] - columns[rivals]

    def stan_data(self) -> dict[str, Any]:
        groups, depth, (winners, rivals) = self._choices, len(self._turn_sizes), self._pairs()
        counts = [group.brands.shape[1] for group in groups]
        firsts = np.cumsum([1, *counts[:-1]])
        padded = [np.pad(group.brands.T, [(0, 0), (0, depth - group.n_rivals)]) for group in groups]
        return self.errors.stan_data() | {
            "n_turns": depth,
            "turn_size": self._turn_sizes,
            "advantage": self._rows.design[winners] - self._rows.design[rivals],
            "rival_unit": self._rows.unit[rivals] + 1,
            "signs": np.full(len(self.scale.offset), stan_switch(self.scale)),
            "n_patterns": sum(counts),
            "pattern_rivals": np.repeat([group.n_rivals for group in groups], counts),
            "pattern_brands": np.concatenate(padded) + 1,
            "task_pattern": np.concatenate(
                [first + group.pattern for first, group in zip(firsts, groups, strict=True)]
            ),
        }


def _nudged(free: Floats) -> Floats:
    """The parameters, and then each of them a little larger in turn."""
    return free + _NUDGE * np.eye(len(free) + 1, len(free), -1)
