"""Writes data, initial values and metrics as CmdStan's JSON."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pybnp.core.errors import ToolchainError


def write_json(path: Path, mapping: Mapping[str, Any]) -> None:
    """Write numbers and rectangular arrays, indexed as in Stan. Booleans become 0 and 1."""
    from cmdstanpy import write_stan_json  # slow to import, and the Gibbs engine never needs it

    try:
        write_stan_json(str(path), as_arrays(mapping))
    except OSError as error:
        raise ToolchainError(
            f"Cannot write {path}: {error.strerror}. Free some space or use another folder."
        ) from error


def as_arrays(mapping: Mapping[str, Any]) -> dict[str, Any]:
    """For cmdstanpy, which would take a tuple for a Stan tuple. Any empty variable is `[]`."""
    arrays = {name: np.asarray(value) for name, value in mapping.items()}
    return {name: x.copy()[()] if x.size else [] for name, x in arrays.items()}
