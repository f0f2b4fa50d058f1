"""What the linear model, the tobit and the probit share: rows with normal errors, and their SDs."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from pybnp.core.arrays import Bools, Floats
from pybnp.model import unit_sigmas
from pybnp.model.likelihood import Likelihood
from pybnp.model.offsets import stan_switch
from pybnp.model.parameters import Parameters, unflattened
from pybnp.model.rows import LEAST_VARIANCE, NOISE_PRIOR, Rows
from pybnp.model.unit_sigmas import Centring, Conditional
from pybnp.population.scale import Scale

_FIRST_SPREAD = 0.3


class NormalErrors(Likelihood):
    """The parameter is `log_sigma` or, if the scale has a `sigma_floor`, those of `unit_sigmas`.

    `seen` marks the rows whose outcomes no limit hides.
    """

    def __init__(self, rows: Rows, outcome: Floats, seen: Bools, scale: Scale) -> None:
        self.scale, self.n_units = scale, rows.n_units
        self._rows, self._outcome, self._is_seen = rows, rows.standardise(outcome), seen

    @abstractmethod
    def _draw_log_sigma(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Floats:
        """`draw_parameters`, where all units have one SD."""

    @abstractmethod
    def _conditional(self, coefficients: Floats, parameters: Parameters) -> Conditional:
        """The posterior of the units' SDs, given their coefficients."""

    @property
    def rows(self) -> Rows:
        return self._rows

    @cached_property
    def _net_outcome(self) -> Floats:
        """For first guesses at the errors, which fixed terms may make far smaller."""
        return self._rows.without_offsets(self._outcome)

    def rough_row_weights(self) -> Floats:
        if not self.first_parameters():
            return super().rough_row_weights()
        return np.full(
            len(self._outcome), (unit_sigmas.FLOOR_SHARE / self.learn_sigma_floor()) ** 2
        )

    @cached_property
    def noise_prior(self) -> tuple[float, float]:
        if not self.scale.sigma_floor:
            return self._rows.noise_prior(self._net_outcome)
        # Pooled errors can be far above the units' own. A prior on their scale would hold sigma
        # up, and a large spread would then be invented to let the units down.
        typical = self.scale.sigma_floor / unit_sigmas.FLOOR_SHARE
        return NOISE_PRIOR[0], NOISE_PRIOR[1] * typical**2

    @cached_property
    def _n_seen(self) -> Floats:
        return self._rows.totals(1.0 * self._is_seen)

    @cached_property
    def _own_errors(self) -> tuple[Floats, Floats]:
        return self._rows.own_errors(self._net_outcome, self._is_seen)

    def learn_sigma_floor(self) -> float:
        """A share of the median error SD of the units that least squares does not fit exactly.

        Pooled errors serve only if there are none, since they hold the units' differences too.
        """
        squares, freedom = self._own_errors
        inexact = (freedom > 0) & (squares > LEAST_VARIANCE * freedom)
        if inexact.any():
            variance = float(np.median(squares[inexact] / freedom[inexact]))
        else:
            variance = self._rows.pooled_variance(self._net_outcome)
        return unit_sigmas.FLOOR_SHARE * float(np.sqrt(variance))

    @cached_property
    def centring(self) -> Centring:
        """Of the units' scores, where their coefficients are not given."""
        return Centring.of(*self._own_errors, self.scale.sigma_floor)

    def _log_sigmas(self, parameters: Parameters) -> Floats:
        """Each unit's standardised log SD, or one number for them all."""
        if floor := self.scale.sigma_floor:
            return unit_sigmas.log_sigmas(parameters, floor)
        return parameters.get("log_sigma", np.zeros(1)).sum()

    def _by_row(self, values: Floats) -> Floats:
        """Spread what `_log_sigmas` gives, or a function of it, over the rows."""
        return values[self._rows.unit] if self.scale.sigma_floor else values

    def row_sigmas(self, parameters: Parameters) -> Floats:
        """In the user's units."""
        return self._by_row(self.scale.outcome * np.exp(self._log_sigmas(parameters)))

    def first_parameters(self) -> Parameters:
        if not self.scale.sigma_floor:
            return {"log_sigma": np.zeros(1)}
        return unit_sigmas.joined(0.0, _FIRST_SPREAD, np.zeros(self.n_units))

    def draw_parameters(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Parameters:
        if "log_sigma" not in parameters:
            return parameters
        if not self.scale.sigma_floor:
            return {"log_sigma": self._draw_log_sigma(coefficients, parameters, rng)}
        return self._conditional(coefficients, parameters).draw(parameters, rng, self.noise_prior)

    def draw_unit_scores(
        self, coefficients: Floats, parameters: Parameters, rng: np.random.Generator
    ) -> Parameters:
        if not self.scale.sigma_floor:
            return parameters
        return self._conditional(coefficients, parameters).draw(parameters, rng, None)

    def _seen_terms(self, squares: Floats, log_sigmas: Floats) -> Floats:
        """The log-likelihood of each unit's seen rows, less a constant, from their errors."""
        return -self._n_seen * log_sigmas - 0.5 * squares * np.exp(-2 * log_sigmas)

    def report_parameters(self, parameters: Parameters) -> dict[str, Any]:
        if "log_sigma" not in parameters:
            return {}
        log_sigma, floor = parameters["log_sigma"][..., 0], self.scale.sigma_floor
        if not floor:
            return {"sigma": self.scale.outcome * np.exp(log_sigma)}
        median = self.scale.outcome * np.exp(unit_sigmas.floored(log_sigma, floor))
        return {"sigma": median, "sigma_spread": parameters["sigma_spread"][0]}

    def to_stan(self, parameters: Parameters) -> Parameters:
        if not self.scale.sigma_floor:
            return parameters
        return {"unit_noise": np.hstack(unit_sigmas.split(self.centring.to_raw(parameters)))}

    def from_stan(self, values: Parameters) -> Parameters:
        if not self.scale.sigma_floor:
            return super().from_stan(values)
        return self.centring.from_raw(unflattened(values["unit_noise"], self.first_parameters()))

    def _row_data(self, side: Floats) -> dict[str, Any]:
        """The data of censored.stan."""
        has_sigma = int(len(self.first_parameters()) > 0)
        return {
            "n_rows": len(side),
            "row_unit": self._rows.unit + 1,
            "design": self._rows.design,
            "outcome": self._outcome,
            "side": side.astype(int),
            "has_sigma": has_sigma + stan_switch(self.scale),
            **self._noise_data(),
        }

    def _noise_data(self) -> dict[str, Any]:
        """The data that both Stan programs declare for the errors' SDs."""
        floor = self.scale.sigma_floor
        data = {"noise_prior": self.noise_prior, "has_unit_sigmas": int(floor > 0)}
        if not floor:
            return data
        return data | {
            "sigma_floor": [floor],
            "spread_prior_sd": [unit_sigmas.SPREAD_PRIOR_SD],
            "noise_estimate": self.centring.estimate,
            "noise_precision": self.centring.precision,
        }
