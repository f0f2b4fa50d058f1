"""The Gibbs engine: warm a chain up, and advance it piece by piece."""

from copy import deepcopy
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pybnp.core.cores import using_cores
from pybnp.inference.gibbs import independent, joint
from pybnp.inference.gibbs.chain import Chain
from pybnp.inference.gibbs.search import search
from pybnp.inference.gibbs.starts import scattered_start
from pybnp.inference.gibbs.sweep import Sweep, tuning
from pybnp.inference.recording import Batch, Recorder, Thinning, thinning_for
from pybnp.model.model import Model

_WARMUP_SWEEPS, _FIRST_DRAWS = 400, 512
_PIECE_MICROSECONDS = 2e6


@dataclass(frozen=True)
class GibbsSampler:
    """A `Sampler` whose chains are sweeps of moves."""

    model: Model
    cores: int = 1
    """How many each chain may use."""
    effort: float = 1.0
    """The share of a full warm-up and first round that chains take."""
    name: ClassVar[str] = "gibbs"
    max_draws: ClassVar[int] = 16_384

    @property
    def _share(self) -> float:
        # A joint trajectory goes as far as several sweeps of the other moves.
        return min(self.effort, 0.5) if joint.suits(self.model) else self.effort

    @property
    def first_draws(self) -> int:
        return round(self._share * _FIRST_DRAWS)

    @property
    def piece(self) -> int:
        """How many draws one task takes: about two seconds' worth, judged by size alone."""
        model = self.model
        mixture_cost = (
            4e-4 * model.n_units * model.n_terms**2 * (10 + model.population.n_components)
        )
        cost = 500 + 2 * model.likelihood.stan_cost() + mixture_cost
        return max(int(_PIECE_MICROSECONDS / cost), 32)

    def warm_up(self, origin: Chain, seed: np.random.SeedSequence) -> Chain:
        """A tuned chain, from its own start near `origin`."""
        with using_cores(self.cores):
            chain = scattered_start(self.model, origin, np.random.default_rng(seed))
            visited, sweep, count = [], Sweep(self.model), round(self._share * _WARMUP_SWEEPS)
            for done in tuning(self.model, chain, count):
                sweep(chain)
                if self.model.population.weights.infers_count:
                    search(self.model, chain, done, count)
                visited.append(independent.point_of(chain.state))
            if independent.applies(self.model):
                settled = np.array(visited[count // 4 :]).T
                chain.proposal = independent.fit_proposal(self.model, settled, chain.rng)
        return chain

    def thinning(self, draws: int, n_chains: int, min_ess: float) -> Thinning:
        return thinning_for(self.model, draws, n_chains, min_ess)

    def advance(
        self, chain: Chain, first: int, count: int, thinning: Thinning
    ) -> tuple[Chain, Batch]:
        """Take `count` draws after the `first` that the chain has taken."""
        # An executor may run a task twice, and a checkpoint may be reading the chain.
        chain, recorder = deepcopy(chain), Recorder(self.model, first, thinning)
        with using_cores(self.cores):
            if chain.proposal is not None:
                return chain, independent.advance(self.model, chain, first, count, thinning)
            sweep = Sweep(self.model)
            for _ in range(count):
                sweep(chain)
                recorder.add(chain.state, chain.log_likelihood)
        return chain, recorder.batch()
