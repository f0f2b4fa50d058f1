"""Reads CmdStan's CSV files."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from pybnp.core.arrays import Floats
from pybnp.core.errors import ToolchainError


def read_draws(
    csv_path: Path, variables: Mapping[str, tuple[int, ...]], chunk_bytes: int = 16_000_000
) -> Iterator[dict[str, Floats]]:
    """Yield the named variables, each of shape (draws, *shape), for consecutive runs of draws.

    A chunk comes from about `chunk_bytes` of text, and holds at least one draw. A scalar, such as
    `divergent__`, has shape (). Integers come back as floats. Any saved warm-up is left out.
    """
    # Slow to import, and the Gibbs engine never needs it.
    from cmdstanpy.stanfit import InferenceMetadata

    rows = (line for line in _lines(csv_path) if not line.startswith(b"#") and line.strip())
    if (header := next(rows, None)) is None:
        raise ToolchainError(f"{csv_path} has no header: the run did not start. Run it again.")
    layout = InferenceMetadata(header.decode().strip())
    columns = layout.method_vars | layout.stan_vars
    for name, shape in variables.items():
        if name in columns and (found := columns[name].dimensions) != tuple(shape):
            raise ToolchainError(f"{name} has shape {found} in {csv_path}, not {shape}.")
        if name not in columns and 0 not in shape:
            raise ToolchainError(f"{csv_path} has no variable {name}: another program wrote it.")
    kept = islice(rows, _saved_warmup(csv_path), None)
    for first in kept:
        chunk = [first, *islice(kept, chunk_bytes // len(first))]
        values = _numbers(csv_path, chunk, len(layout.column_names))
        yield {
            name: columns[name].extract_reshape(values).copy()
            if name in columns
            else np.empty((len(chunk), *shape))
            for name, shape in variables.items()
        }


def setting(words: Iterable[str], name: str) -> str:
    """The value of `name=value` among CmdStan's arguments, or "" if there is none."""
    found = next((word for word in words if word.startswith(f"{name}=")), "")
    return found.partition("=")[2].removesuffix("(Default)")


def read_setting(csv_path: Path, name: str) -> str:
    """An argument's value, from the account of them that opens a file of draws."""
    comments = (line.decode(errors="replace") for line in _lines(csv_path) if line.startswith(b"#"))
    return setting((line.replace(" ", "").strip("#\r\n") for line in comments), name)


def _lines(csv_path: Path) -> Iterator[bytes]:
    try:
        with csv_path.open("rb", buffering=1 << 20) as file:
            yield from file
    except OSError as error:
        raise ToolchainError(f"Cannot read {csv_path}: {error.strerror}.") from error


def _saved_warmup(csv_path: Path) -> int:
    if read_setting(csv_path, "save_warmup") not in ("true", "1"):
        return 0
    return math.ceil(
        int(read_setting(csv_path, "num_warmup")) / int(read_setting(csv_path, "thin"))
    )


def _numbers(csv_path: Path, rows: list[bytes], width: int) -> Floats:
    with suppress(ValueError):
        values = np.loadtxt(rows, delimiter=",", ndmin=2)
        if values.shape[1] == width and rows[-1].endswith(b"\n"):
            return values
    raise ToolchainError(
        f"{csv_path} has a damaged or incomplete draw: the run was stopped, or the disk filled up. "
        "Run it again."
    )
