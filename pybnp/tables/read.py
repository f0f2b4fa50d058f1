"""Read a table from a file."""

import os
from collections.abc import Sequence

import pandas as pd

Data = pd.DataFrame | str | os.PathLike[str]
SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".parquet")


def as_frame(
    data: Data,
    columns: Sequence[str | None] = (),
    *,
    optional: Sequence[str | None] = (),
    ids: Sequence[str | None] = (),
) -> pd.DataFrame:
    return data if isinstance(data, pd.DataFrame) else pd.read_csv(data)
