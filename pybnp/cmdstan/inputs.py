"""Writes data, initial values and metrics as CmdStan's JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pybnp.errors import ToolchainError


def write_json(path: Path, mapping: Mapping[str, Any]) -> None:
    """Write numbers and rectangular arrays, indexed as in Stan. Booleans become 0 and 1."""
    # `dumps` runs in C. cmdstanpy's writer streams through the pure-Python encoder.
    plain = {name: _plain(value) for name, value in mapping.items()}
    text = json.dumps(plain, separators=(",", ":"))
    try:
        path.write_text(text)
    except OSError as error:
        raise ToolchainError(
            f"Cannot write {path}: {error.strerror}. Free some space or use another folder."
        ) from error


def _plain(value: Any) -> Any:
    array = np.asarray(value)
    if array.size == 0:
        return []  # CmdStan takes this for an empty variable of any shape
    return (array.astype(int) if array.dtype == bool else array).tolist()
