"""A study that its user samples with cmdstanpy, and the way back from the `CmdStanMCMC`."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from pybnp.cmdstan import ensure_toolchain, executable, read_draws, write_json
from pybnp.cmdstan.inputs import as_arrays
from pybnp.cmdstan.output import read_setting
from pybnp.core.errors import DataError, ToolchainError
from pybnp.core.numerics import one_thread
from pybnp.fit.base import BaseFit
from pybnp.inference.settings import Settings

if TYPE_CHECKING:
    from cmdstanpy import CmdStanMCMC, CmdStanModel

B = TypeVar("B", bound=BaseFit)
REASON = "sampled with cmdstanpy"
_FEWEST_DRAWS = 8
# CmdStan writes at least this many digits unless it is told otherwise.
_DEFAULT_DIGITS = 6


@dataclass(frozen=True)
class StanProblem(Generic[B]):
    """A program with its data, and its parameters' shapes."""

    program: str | Path
    data: dict[str, Any]
    shapes: dict[str, tuple[int, ...]]
    finish: Callable[[Sequence[Path], int, int, float], B]
    """As `Pending.finish`."""


class ByHand(ABC, Generic[B]):
    """What every study offers to those who know cmdstanpy."""

    @abstractmethod
    def _stan_problem(self) -> StanProblem[B]:
        """It must be the same every time, so that another process can take the draws back."""

    @cached_property
    def _problem(self) -> StanProblem[B]:
        with one_thread():
            return self._stan_problem()

    def stan_model(self) -> "CmdStanModel":
        """The study's Stan program, which is compiled if this is its first use.

        If cmdstanpy knows of no CmdStan, it is told of pybnp's, which its `summary` needs.
        """
        import cmdstanpy  # slow to import, and the Gibbs engine never needs it

        program = executable(self._problem.program)
        try:
            cmdstanpy.cmdstan_path()
        except ValueError:
            cmdstanpy.set_cmdstan_path(str(ensure_toolchain().path))
        return cmdstanpy.CmdStanModel(exe_file=program)

    def stan_data(self) -> dict[str, Any]:
        """The `data` for `stan_model()`. They are standardised, and need no pilot run."""
        return as_arrays(self._problem.data)

    def from_cmdstanpy(
        self, mcmc: "CmdStanMCMC", *, min_ess: float = 100, seed: int | None = None
    ) -> B:
        """The fit that these draws make. It warns unless they pass the checks.

        Args:
            mcmc: What `stan_model().sample(stan_data())` returned, with its CSV files in place.
            min_ess: The bulk ESS that every label-free quantity must reach.
            seed: For drawing what Stan summed out, such as the labels. By default, CmdStan's.
        """
        from cmdstanpy import CmdStanMCMC

        if not isinstance(mcmc, CmdStanMCMC):
            raise TypeError(
                f"from_cmdstanpy takes the CmdStanMCMC that sample returns, not a "
                f"{type(mcmc).__name__}."
            )
        Settings(min_ess=min_ess, seed=seed)
        outputs, draws = [Path(name) for name in mcmc.csv_files], mcmc.num_draws_sampling
        if mcmc.config.method_config.algorithm != "hmc":
            raise DataError("With fixed_param=True the chains never move. Sample without it.")
        if draws < _FEWEST_DRAWS:
            raise DataError(f"A fit needs {_FEWEST_DRAWS} draws in each chain, not {draws}.")
        self._check_origin(outputs)
        seed = int(read_setting(outputs[0], "seed")) if seed is None else seed
        with one_thread():
            return self._problem.finish(outputs, draws, seed, min_ess)

    def _check_origin(self, outputs: Sequence[Path]) -> None:
        """Refuse a chain unless this study has the log density that it recorded at a draw."""
        problem, model = self._problem, self.stan_model()
        advice = "Sample this study's stan_model() with its stan_data(), unchanged."
        with tempfile.TemporaryDirectory(prefix="pybnp-") as folder:
            write_json(data := Path(folder, "data.json"), problem.data)
            for output in outputs:
                if not output.is_file():
                    raise DataError(f"{output} is gone. To keep draws, give sample an output_dir.")
                try:
                    draw = next(read_draws(output, problem.shapes | {"lp__": ()}, chunk_bytes=1))
                except ToolchainError as error:
                    raise DataError(f"These draws are not this study's. {error} {advice}") from None
                recorded = draw.pop("lp__")[0]
                point = {name: values[0] for name, values in draw.items() if values.size}
                found, *gradient = model.log_prob(point, data, sig_figs=18).to_numpy(float)[0]
                # The draw was rounded when it was written, and this bounds the effect of that.
                size = np.linalg.norm(np.concatenate([x.ravel() for x in point.values()]))
                digits = int(read_setting(output, "sig_figs"))
                rounding = 10.0 ** (1 - (digits if digits > 0 else _DEFAULT_DIGITS))
                allowed = rounding * (abs(recorded) + size * np.linalg.norm(gradient)) + 1e-4
                if not abs(found - recorded) <= allowed:
                    raise DataError(
                        f"These draws are not this study's. {output.name} has a log density of "
                        f"{recorded:.8g} where this study has {found:.8g}, so the data, the model "
                        f"or the prior differ. {advice}"
                    )
