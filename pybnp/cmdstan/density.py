"""Evaluates a compiled program's log density at one point."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pybnp.arrays import Floats
from pybnp.cmdstan.inputs import write_json
from pybnp.cmdstan.process import run


def log_density(
    executable: Path, data: Mapping[str, Any], parameters: Mapping[str, Any], *, jacobian: bool
) -> tuple[float, Floats]:
    """The log density at constrained `parameters`, and its gradient on the unconstrained scale.

    As in sampling, `~` statements and `_lupdf` calls drop their constants.
    """
    with tempfile.TemporaryDirectory(prefix="pybnp-") as name:
        folder = Path(name)
        write_json(folder / "data.json", data)
        write_json(folder / "point.json", parameters)
        arguments = [
            *("log_prob", "constrained_params=point.json", f"jacobian={int(jacobian)}"),
            *("data", "file=data.json"),
            *("output", "file=density.csv", "sig_figs=18"),
        ]
        run(executable.absolute(), arguments, folder=folder)
        lines = (folder / "density.csv").read_text().splitlines()
    _header, row = (line for line in lines if line and not line.startswith("#"))
    values = np.array(row.split(","), dtype=float)
    return float(values[0]), values[1:]
