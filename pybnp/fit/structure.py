"""The arguments that say how units differ. A family takes one of these classes for all of them."""

from dataclasses import dataclass
from typing import Any

from pybnp.population.heterogeneity import DP, Heterogeneity, Pooled
from pybnp.population.prior import Prior
from pybnp.tables.covariates import UnitCovariates, paired
from pybnp.tables.fixed import Fixed


@dataclass(frozen=True, kw_only=True)
class Structure:
    """Population:
    heterogeneity: `DP()` by default, or `Pooled()` where no column of units is named.
    unit_covariates: Columns, a formula or a table of things that shift a unit's coefficients.
    segment_covariates: Things that make a unit likelier to be in one segment than another, in
        any of the same forms. `segment_effects()` reports on them.
    prior: Any part of the base measure that should be fixed, and not learned.
    """

    heterogeneity: Heterogeneity | None = None
    unit_covariates: UnitCovariates | None = None
    segment_covariates: UnitCovariates | None = None
    prior: Prior | None = None

    def __post_init__(self) -> None:
        if not isinstance(given := self.heterogeneity, Heterogeneity | None):
            names = ", ".join(f"{kind.__name__}()" for kind in Heterogeneity.__subclasses__())
            raise TypeError(f"heterogeneity must be one of {names}, not {given!r}.")

    def heterogeneity_for(self, unit: str | None) -> Heterogeneity:
        """By default a Dirichlet process, unless there are no units to differ."""
        return self.heterogeneity or (Pooled() if unit is None else DP())

    @property
    def reading(self) -> dict[str, Any]:
        """What the function that prepares a table must read for them."""
        covariates = paired(self.unit_covariates, self.segment_covariates)
        own = {"market": getattr(self.heterogeneity, "market", None), "unit_covariates": covariates}
        return own | ({"drift": drift} if (drift := vars(self).get("drift")) is not None else {})


@dataclass(frozen=True, kw_only=True)
class WithDrift(Structure):
    """drift: A column of times, such as weeks or survey waves, over which the means may move."""

    drift: str | None = None


@dataclass(frozen=True, kw_only=True)
class WithFixed(WithDrift):
    """fixed: Terms of the formula whose coefficient all units share, as in `["price"]`."""

    fixed: Fixed = None
