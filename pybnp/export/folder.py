"""A folder that CmdStan runs alone, and the fit that its output makes."""

import hashlib
import re
import tempfile
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

import pybnp
from pybnp.catalog import declared
from pybnp.cmdstan import find_toolchain, read_sources, write_json
from pybnp.cmdstan.output import read_setting, setting
from pybnp.core.errors import DataError, ToolchainError
from pybnp.export.script import run_script
from pybnp.fit.base import BaseFit
from pybnp.fit.handover import Pending, PendingMixture
from pybnp.fit.study import BaseStudy, Study
from pybnp.inference.settings import Settings
from pybnp.inference.stan.coordinates import Coordinates
from pybnp.inference.stan.data import Information, Preconditioner
from pybnp.inference.stan.units import UnitMap
from pybnp.io.atomic import atomic_path, write_text
from pybnp.io.values import Schema, short_lived
from pybnp.saving import netcdf
from pybnp.saving.schema import schema

_RECORD, _DATA, _SCRIPT, _SOURCES = "export.nc", "data.json", "run.sh", "stan"
_CHAIN_FILE = re.compile(r"chain\d+(\.csv|_tuning\.csv|_init\.json|_metric\.json)")
_HOLDS = "an export"


@dataclass(frozen=True)
class Export:
    """What `collect` needs besides CmdStan's output."""

    version: str
    pending: Pending
    seed: int
    min_ess: float
    chain_seeds: dict[str, str]  # by chain name, as CmdStan repeats them in its output
    data_digest: str
    weights: pd.Series | None = None


def _schema() -> Schema:
    """An export is collected by the release that wrote it, so its own classes may change."""
    own = (Coordinates, Export, Information, PendingMixture, Preconditioner, Study, UnitMap)
    return schema() | short_lived(*own, *chain(*declared("EXPORTED")))


def in_the_way(folder: Path) -> list[Path]:
    """What an export into `folder` would replace, or leave out of date."""
    names = (_RECORD, _DATA, _SCRIPT, _SOURCES)
    return [
        path
        for path in sorted(folder.glob("*"))
        if path.name in names or _CHAIN_FILE.fullmatch(path.name)
    ]


def export(
    study: BaseStudy[Any],
    settings: Settings,
    folder: Path,
    overwrite: bool = False,
    weights: pd.Series | None = None,
) -> None:
    """Write the Stan sources, the data, each chain's start and metric, and run.sh.

    Nothing is compiled, so no toolchain is needed here. `settings.engine` plays no part. `collect`
    gives its fit any survey `weights`.
    """
    if not overwrite and (found := in_the_way(folder)):
        raise FileExistsError(f"{found[0]} already exists. Choose another folder, or overwrite it.")
    seed = settings.chosen_seed()
    names = [f"chain{number}" for number in range(1, settings.chains + 1)]
    with tempfile.TemporaryDirectory(prefix="pybnp-") as name:
        # The folder is touched only once the pilots, which take the time, have succeeded.
        staged = Path(name)
        pending, start = study.hand_over(settings, seed, staged, names)
        write_json(staged / _DATA, start.data)
        seeds = {name: setting(words, "seed") for name, words in start.arguments.items()}
        digest = _digest(staged / _DATA)
        record = Export(pybnp.__version__, pending, seed, settings.min_ess, seeds, digest, weights)
        netcdf.write(staged / _RECORD, _HOLDS, record, _schema(), overwrite=False)
        for path in in_the_way(folder):
            if _CHAIN_FILE.fullmatch(path.name):
                path.unlink()  # An earlier export's output must not pass for this one's.
        for path in staged.iterdir():
            with atomic_path(folder / path.name, overwrite) as temporary:
                temporary.write_bytes(path.read_bytes())
    sources = read_sources(start.program)
    for name, text in {**sources.includes, f"{sources.name}.stan": sources.text}.items():
        write_text(text, folder / _SOURCES / name, overwrite)
    with atomic_path(folder / _SCRIPT, overwrite) as temporary:
        script = run_script(start, _own_cmdstan())
        temporary.write_bytes(script.encode())
        temporary.chmod(temporary.stat().st_mode | 0o100)


def collect(folder: Path) -> BaseFit:
    """The fit that a finished run in an exported folder makes."""
    if not (folder / _RECORD).is_file():
        raise DataError(f"{folder} has no {_RECORD}. Name a folder that `pybnp export` wrote.")
    record = netcdf.read(folder / _RECORD, _HOLDS, _schema())
    if record.version != pybnp.__version__:
        raise DataError(f"pybnp {record.version} exported {folder}. Collect it with that release.")
    if (folder / _DATA).exists() and _digest(folder / _DATA) != record.data_digest:
        raise DataError(
            f"{folder / _DATA} has changed since the export, so the draws cannot be related to "
            "the study. Change the study file, and export again."
        )
    outputs = {folder / f"{name}.csv": seed for name, seed in record.chain_seeds.items()}
    lengths = {_finished_draws(path, seed) for path, seed in outputs.items()}
    if len(lengths) > 1:
        raise DataError(f"The chains in {folder} differ in length. Run run.sh --overwrite.")
    fit = record.pending.finish(list(outputs), lengths.pop(), record.seed, record.min_ess)
    return fit if record.weights is None else fit.weighted(record.weights)


def _finished_draws(output: Path, seed: str) -> int:
    """How many draws a chain's file has, once it is seen to be whole and from this export."""
    if not output.is_file():
        raise DataError(f"There is no {output}. Run run.sh in that folder first.")
    with output.open("rb") as lines:
        whole = (line for line in lines if line.endswith(b"\n") and not line.isspace())
        rows = sum(not line.startswith(b"#") for line in whole) - 1
    asked = read_setting(output, "num_samples")
    if str(rows) != asked:
        raise DataError(
            f"{output} has {max(rows, 0):,} of its {asked or 'planned'} draws. The run is still "
            "going, or was stopped. Wait for it, or run run.sh --overwrite."
        )
    if read_setting(output, "seed") != seed:
        raise DataError(f"{output} is from another export. Run run.sh --overwrite.")
    return rows


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _own_cmdstan() -> Path | None:
    try:
        toolchain = find_toolchain()
    except ToolchainError:
        return None
    return toolchain.path if toolchain else None
