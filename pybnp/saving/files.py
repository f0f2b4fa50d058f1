"""Saving a fit as one NetCDF file, and loading it. docs/saving.md describes the format."""

import json
import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from pybnp.core.errors import DataError
from pybnp.io.atomic import FilePath
from pybnp.results.fitted import Fitted
from pybnp.results.privacy import shareable
from pybnp.results.segmented import Segmented
from pybnp.saving import netcdf
from pybnp.saving.format_1 import restore_segments
from pybnp.saving.schema import schema

_HOLDS = "a fit"
_LIBRARIES = ("numpy", "scipy", "pandas", "numba", "xarray", "arviz-stats")


def save(fit: Fitted, path: FilePath, overwrite: bool = False) -> None:
    """Write a fit atomically. An existing file raises `FileExistsError` unless `overwrite`."""
    if type(fit) not in [own.kind for own in schema().values()]:
        raise TypeError(f"Only pybnp's own fits can be saved, not a {type(fit).__name__}.")
    fit = shareable(fit)
    tree, specification = _portable(fit._draws_tree()), fit.specification
    versions = {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
    tree.attrs = {
        "function": specification.function,
        "arguments": specification.arguments_in_words(),
        "data_hash": specification.data_hash,
        # As text, because a seed may be too large for any of NetCDF's integers.
        "seed": str(fit.posterior.seed),
        "engine": fit.posterior.engine,
        "converged": int(fit.diagnostics.converged),
        "versions": json.dumps(versions),
    }
    netcdf.write(path, _HOLDS, {"fit": fit}, schema(), overwrite, tree)


def load(path: FilePath) -> Any:
    """Open a saved fit. It needs no toolchain, and nothing in the file is run as code."""
    value = netcdf.read(path, _HOLDS, schema())
    fit = value.get("fit") if isinstance(value, dict) else None
    if not isinstance(fit, Fitted):
        raise DataError(f"{path} holds no fit.")
    if isinstance(fit, Segmented) and fit.found is None:
        restore_segments(fit)
    return fit


def _portable(tree: Any) -> Any:
    """ArviZ's groups, with only such names and labels as NetCDF allows."""
    for name, group in tree.children.items():
        data = group.to_dataset()
        labels = {
            axis: np.array([str(label).replace("\0", "") for label in along.to_numpy()])
            for axis, along in data.coords.items()
            if along.dtype.kind not in "iuf"
        }
        tree[name].dataset = data.assign_coords(labels)
    return tree
