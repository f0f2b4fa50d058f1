"""The Gibbs engine: warm a chain up, and advance it piece by piece."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pybnp.engines.gibbs.chain import Chain
from pybnp.engines.gibbs.starts import scattered_start
from pybnp.engines.gibbs.sweep import sweep, tuning
from pybnp.engines.recording import Batch, Thinning
from pybnp.model.model import Model
from pybnp.numerics import one_thread

_WARMUP_SWEEPS = 400
_PIECE_MICROSECONDS = 2e6


@dataclass(frozen=True)
class GibbsSampler:
    """Takes a chain and returns it further on, so that pieces can run on any executor."""

    model: Model
    name: ClassVar[str] = "gibbs"
    first_draws: ClassVar[int] = 512
    max_draws: ClassVar[int] = 16_384

    @property
    def piece(self) -> int:
        """How many draws one task takes: about two seconds' worth, judged by size alone."""
        model = self.model
        mixture_cost = 4e-4 * model.n_units * model.n_terms**2 * (10 + model.mixture.n_components)
        cost = 500 + 2 * model.likelihood.stan_cost() + mixture_cost
        return max(int(_PIECE_MICROSECONDS / cost), 32)

    def warm_up(self, origin: Chain, seed: np.random.SeedSequence) -> Chain:
        """A tuned chain, from its own start near `origin`."""
        with one_thread():
            chain = scattered_start(self.model, origin, np.random.default_rng(seed))
            for _ in tuning(self.model, chain, _WARMUP_SWEEPS):
                sweep(self.model, chain)
        return chain

    def advance(
        self, chain: Chain, first: int, count: int, thinning: Thinning
    ) -> tuple[Chain, Batch]:
        """Take `count` draws after the `first` that the chain has taken."""
        batch = Batch(first)
        with one_thread():
            for _ in range(count):
                sweep(self.model, chain)
                batch.add(self.model, chain.state, chain.log_likelihood, thinning)
        return chain, batch
