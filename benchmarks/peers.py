"""Runs bayesm and MCMCpack through peer.R, and NumPyro, with one chain on each core."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class PeerRun:
    seconds: float
    draws: np.ndarray  # (chain, draw, quantity)
    log_scores: np.ndarray


def case_arguments(description: str | None, cases: Iterable[str]) -> argparse.ArgumentParser:
    """The arguments of every benchmark that runs on named cases."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", nargs="+", choices=list(cases))
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    return parser


def command_line(description: str | None, cases: Iterable[str]) -> argparse.ArgumentParser:
    """The arguments of every benchmark that runs beside a peer."""
    parser = case_arguments(description, cases)
    parser.add_argument("--rscript", default="Rscript", help="an R with bayesm and MCMCpack")
    return parser


def peer_table(design: np.ndarray, holdout: np.ndarray, unit=1, task=1, y=0) -> pd.DataFrame:
    """The layout that peer.R reads. Units are numbered from 1."""
    leading = pd.DataFrame({"unit": unit, "task": task, "y": y, "holdout": holdout.astype(int)})
    return leading.join(pd.DataFrame(design).add_prefix("x"))


def run_peer(
    rscript: str, sampler: str, table: pd.DataFrame, sweeps: int, seed: int, chains: int = 2
) -> PeerRun:
    """The time is the slower chain's, without R's start-up or any post-processing."""
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(chains) as threads:
        folder = Path(name)
        table.to_csv(folder / "table.csv", index=False)

        def chain(number: int) -> tuple[float, np.ndarray, np.ndarray]:
            words = [
                sampler,
                folder / "table.csv",
                sweeps,
                100 * seed + number,
                folder / str(number),
            ]
            printed = subprocess.run(
                [rscript, Path(__file__).with_name("peer.R"), *map(str, words)],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                capture_output=True,
                text=True,
                check=True,
            ).stdout
            draws, densities = (
                pd.read_csv(folder / f"{number}_{part}.csv").to_numpy(float)
                for part in ("draws", "densities")
            )
            return float(printed.split()[-1]), draws, densities.ravel()

        seconds, draws, densities = zip(*threads.map(chain, range(chains)), strict=True)
    return PeerRun(max(seconds), np.array(draws), np.log(np.mean(densities, axis=0)))


def run_numpyro(python: str, table: pd.DataFrame, draws: int, seed: int) -> PeerRun:
    """The time is that of compiling and of both chains, after 500 iterations of warm-up."""
    with tempfile.TemporaryDirectory() as name:
        source, out = Path(name, "table.csv"), Path(name, "out.npz")
        table.to_csv(source, index=False)
        script = Path(__file__).with_name("peer_numpyro.py")
        subprocess.run([python, script, source, str(draws), str(seed), out], check=True)
        with np.load(out) as saved:
            return PeerRun(float(saved["seconds"]), saved["draws"], saved["log_scores"])
