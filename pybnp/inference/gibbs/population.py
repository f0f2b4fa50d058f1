"""A non-centred move of the whole population: the base measure, the components and the units.

Each level of the hierarchy holds the next in place, so conjugate draws move them all only slowly.
Here every level keeps its place relative to the one above, and the likelihood judges the move
(Papaspiliopoulos, Roberts and Sköld, 2007).
"""

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.hamiltonian import Point
from pybnp.core.numerics import cholesky, invert_lower
from pybnp.inference.gibbs.chain import Chain
from pybnp.model.model import Model, State
from pybnp.population.base_measure import wishart_freedom, wishart_weight
from pybnp.population.stretch import floor_accepts


def move_population(model: Model, chain: Chain) -> None:
    """One Hamiltonian transition of the population's centre and each attribute's linear map.

    The map is the stretch times U, the upper factor of the attribute's scale. A position holds
    the centre, the log stretches and then U's entries.
    """
    state, base, p, by = chain.state, model.base, model.n_terms, model.base.by_attribute
    factor, shifts = _Factor(model, state), state.shifts(model.covariates)
    residuals, (rows, columns) = state.coefficients - shifts, model.base.shape_entries
    centre = residuals.mean(axis=1, keepdims=True)
    inverse = _inverse(np.exp(state.log_stretch)[:, None] * factor.upper)
    # The base mean goes along like one more unit.
    standard = inverse @ (np.column_stack([residuals, state.base_mean]) - centre)

    def parts(position: Floats) -> tuple[Floats, Floats, Floats]:
        upper = np.eye(p)
        upper[rows, columns] = position[p + len(by) :, 0]
        return position[:p], position[p : p + len(by)], upper

    def point(position: Floats, known: tuple[Floats, Floats] | None = None) -> Point:
        shift, logs, upper = parts(position)
        stretch = np.exp(logs)[model.base.attribute]
        moved = (stretch * upper) @ standard
        coefficients = shift + moved[:, :-1] + shifts
        fit, gradient = known or model.likelihood.evaluate(coefficients, state.parameters)
        offset, inward = shift + moved[:, -1:] - base.mean[:, None], base.stretch_precision @ logs
        pulls = np.hstack([gradient, -offset / base.mean_sd**2])
        log_prior, by_entry = factor.prior(upper)
        by_entry += stretch * (pulls @ standard.T)
        by_log = by @ np.einsum("an,an->a", pulls, moved) - inward[:, 0]
        slope = np.concatenate([pulls.sum(axis=1), by_log, by_entry[rows, columns]])
        total = fit.sum(keepdims=True) + log_prior
        total -= 0.5 * (np.sum(inward * logs) + np.sum(offset**2) / base.mean_sd**2)
        return Point(position, total, slope[:, None], (coefficients, fit, gradient))

    first = np.concatenate(
        [centre[:, 0], model.base.per_attribute(state.log_stretch), factor.upper[rows, columns]]
    )
    start = point(first[:, None], (chain.log_likelihood, chain.gradient))
    if chain.adaptation:
        stretched = np.exp(state.log_stretch)[:, None] * chain.gradient
        by_log = by @ (chain.gradient * (residuals - centre))
        scores = np.vstack([chain.gradient, by_log, stretched[rows] * standard[columns, :-1]])
        chain.population_metric.learn(scores, chain.adaptation)
    firmness = factor.powers[rows] * (1 + (rows == columns))
    restraint = np.diag(np.concatenate([np.full(p, base.mean_sd**-2), np.zeros(len(by)), firmness]))
    restraint[p : p + len(by), p : p + len(by)] = base.stretch_precision
    end, accepted = chain.population_steps.propose(
        start, point, chain.population_metric.root(restraint), chain.rng, chain.adaptation
    )
    if not accepted[0]:
        return
    shift, logs, upper = parts(end.position)
    changes = {"log_stretch": logs[model.base.attribute, 0], **factor.scales(upper)}
    if floor_accepts(model.base, state, chain.rng, **changes):
        linear = np.exp(logs)[model.base.attribute] * upper @ inverse
        vars(state).update(changes)
        state.base_mean = shift[:, 0] + linear @ (state.base_mean - centre[:, 0])
        state.means = shift.T + (state.means - centre.T) @ linear.T
        state.roots = _inverse(linear).T @ state.roots
        state.coefficients, chain.log_likelihood, chain.gradient = end.byproducts


class _Factor:
    """U, where U U' is the attributes' scale over its centre. Without such a scale, U is I."""

    def __init__(self, model: Model, state: State) -> None:
        self._state, self._learned = state, bool(model.base.shape_strength)
        self.upper, self.powers = np.eye(model.n_terms), np.zeros(model.n_terms)
        if self._learned:
            linked = model.base.same_attribute
            self._sds = np.sqrt(model.base.scale.diagonal())[:, None]
            relative = state.attribute_scale / self._sds / self._sds.T
            self.upper = np.flip(cholesky(np.flip(relative)[:, :, None].copy())[:, :, 0])
            sizes = linked.sum(axis=0)
            freedom = wishart_freedom(state.strengths[1], sizes)
            self._weights = wishart_weight(freedom, sizes)
            # The inverse Wishart's determinant, and the Jacobian from the matrix to U.
            self.powers = freedom + np.triu(linked).sum(axis=1)

    def prior(self, upper: Floats) -> tuple[float, Floats]:
        """The log density of U, and its gradient."""
        if not self._learned:
            return 0.0, np.zeros_like(upper)
        root = _inverse(upper).T
        weighted = root @ root.T * self._weights
        gradient = weighted @ root - np.diag(self.powers / upper.diagonal())
        return -self.powers @ np.log(upper.diagonal()) - 0.5 * np.trace(weighted), gradient

    def scales(self, upper: Floats) -> dict[str, Floats]:
        """The state's two scales, once U has become `upper`."""
        if not self._learned:
            return {}
        linear = self._sds * (upper @ _inverse(self.upper)) / self._sds.T
        names = ("base_scale", "attribute_scale")
        return {name: linear @ getattr(self._state, name) @ linear.T for name in names}


def _inverse(upper: Floats) -> Floats:
    return invert_lower(upper.T[None].copy())[0].T
