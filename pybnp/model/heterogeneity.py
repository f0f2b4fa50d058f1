"""How coefficients vary between units: the structures that users choose from."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Literal, get_args

Covariance = Literal["full", "diagonal", "none"]

MAX_COMPONENTS = 100
_FIRST_TRUNCATION = 10
_FIRST_TYPE_TRUNCATION = 8


@dataclass(frozen=True)
class Mixture:
    """Any heterogeneity, in the one form that the engines read.

    Each market takes its weights from one of `n_mixes` rows: the only row where markets do not
    differ, its own in a plain HDP, and its type's with types. `concentrations` belong to the top
    weights, the rows around them and the types' weights; None means learned.
    """

    n_components: int = 1
    covariance: Covariance = "full"
    sticks: bool = False
    markets: Literal["same", "own", "types"] = "same"
    n_mixes: int = 1
    concentrations: tuple[float | None, float | None, float | None] = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Pooled:
    """One set of coefficients for all units."""

    def mixture(self, n_markets: int) -> Mixture:
        return Mixture(covariance="none")


@dataclass(frozen=True)
class Normal:
    """One normal population of coefficients: classic hierarchical Bayes."""

    covariance: Covariance = "full"

    def __post_init__(self) -> None:
        _check(self)

    def mixture(self, n_markets: int) -> Mixture:
        return Mixture(covariance=self.covariance)


@dataclass(frozen=True)
class FiniteMixture:
    """Exactly `k` segments, with Dirichlet(`concentration`) weights.

    With `covariance="none"` this is the latent-class model.
    """

    k: int
    covariance: Covariance = "full"
    concentration: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        _check(self)

    def mixture(self, n_markets: int) -> Mixture:
        return Mixture(self.k, self.covariance, concentrations=(self.concentration, 1.0, 1.0))


@dataclass(frozen=True, kw_only=True)
class DP:
    """A Dirichlet-process mixture: the data decide how many segments there are.

    `concentration` is learned unless given. `truncation` is the number of components to start
    from; it grows when it binds.
    """

    covariance: Covariance = "full"
    concentration: float | None = None
    truncation: int = _FIRST_TRUNCATION

    def __post_init__(self) -> None:
        _check(self)

    def mixture(self, n_markets: int) -> Mixture:
        concentrations = (self.concentration, 1.0, 1.0)
        return Mixture(self.truncation, self.covariance, True, concentrations=concentrations)


@dataclass(frozen=True)
class HDP:
    """A hierarchical Dirichlet process: markets share segments, and mix them differently.

    `market` names the column. With `types=True` each market draws a type, and the markets of one
    type have the same mix. A larger `market_concentration` makes mixes more alike, and a larger
    `type_concentration` makes more types. Concentrations are learned unless given, and both
    truncations grow when they bind.
    """

    market: str
    types: bool = False
    covariance: Covariance = field(default="full", kw_only=True)
    concentration: float | None = field(default=None, kw_only=True)
    market_concentration: float | None = field(default=None, kw_only=True)
    type_concentration: float | None = field(default=None, kw_only=True)
    truncation: int = field(default=_FIRST_TRUNCATION, kw_only=True)
    type_truncation: int = field(default=_FIRST_TYPE_TRUNCATION, kw_only=True)

    def __post_init__(self) -> None:
        _check(self)

    def mixture(self, n_markets: int) -> Mixture:
        return Mixture(
            self.truncation,
            self.covariance,
            sticks=True,
            markets="types" if self.types else "own",
            n_mixes=self.type_truncation if self.types else n_markets,
            concentrations=(
                self.concentration,
                self.market_concentration,
                self.type_concentration if self.types else 1.0,
            ),
        )


Heterogeneity = Pooled | Normal | FiniteMixture | DP | HDP


def _check(structure: Heterogeneity) -> None:
    for name, value in vars(structure).items():
        if name == "covariance" and value not in get_args(Covariance):
            raise ValueError(f"covariance must be one of {get_args(Covariance)}, not {value!r}.")
        if name.endswith("concentration") and not (
            value is None or (isinstance(value, Real) and 0 < float(value) < float("inf"))
        ):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")
        if name == "k" or name.endswith("truncation"):
            least = 1 if name == "k" else 2
            if not isinstance(value, Integral) or not least <= int(value) <= MAX_COMPONENTS:
                raise ValueError(
                    f"{name} must be a whole number from {least} to {MAX_COMPONENTS}, "
                    f"not {value!r}."
                )
