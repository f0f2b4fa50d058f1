"""The raw rows behind fits, and the proof that several fits saw the same ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from pybnp.catalog import fit_function
from pybnp.core.errors import DataError
from pybnp.io.read import Data, as_frame

if TYPE_CHECKING:
    from pybnp.fit.base import BaseFit


def read_frame(data: Data, fits: Sequence[BaseFit], ids: Sequence[str | None] = ()) -> pd.DataFrame:
    """`data` as one frame that serves all these fits, so that its rows mean the same to each."""
    if isinstance(data, pd.DataFrame):
        return data
    named = [fit_function(fit.specification.function).named(fit.refit_arguments()) for fit in fits]
    needed = dict.fromkeys(name for own in named for name in (*own.predictors, *own.outcomes))
    optional = [name for own in named for name in own.others]
    labels = [*ids, *(name for own in named for name in own.ids)]
    return as_frame(data, list(needed), optional=optional, ids=labels)


def holds_data(fit: BaseFit) -> bool:
    """Whether a fit knows its table or its path. A loaded or a collected one does not."""
    return fit.study is not None and "data" in fit.study.arguments


def fitted_frame(
    fits: Mapping[str, BaseFit], data: Data | None, ids: Sequence[str | None] = ()
) -> pd.DataFrame:
    """One frame that gives every fit exactly the numbers it was fitted to."""
    first, *others = fits
    function = fits[first].specification.function
    for name in others:
        if (other := fits[name].specification.function) != function:
            raise DataError(
                f"{first!r} comes from {function} and {name!r} from {other}. They read the "
                "outcome differently, so their scores are on different scales."
            )
    strangers: list[str] = []
    for frame in _candidates(fits, data, ids):
        failing = [name for name, fit in fits.items() if not fitted_to(fit, frame)]
        if not failing:
            return frame
        strangers = strangers or failing
    if data is not None:
        raise DataError(f"data= is not the data that {strangers[0]!r} was fitted to.")
    source = next(name for name, fit in fits.items() if holds_data(fit))
    if strangers[0] == source:
        raise DataError(f"The file that {source!r} was fitted to has changed since. Pass data=.")
    raise DataError(
        f"{strangers[0]!r} and {source!r} were fitted to different data, so their scores cannot be "
        "compared. Fit every model to one table."
    )


def _candidates(
    fits: Mapping[str, BaseFit], data: Data | None, ids: Sequence[str | None]
) -> Iterator[pd.DataFrame]:
    if data is not None:
        yield read_frame(data, list(fits.values()), ids)
        return
    frames = []
    for fit in fits.values():
        if holds_data(fit):
            frames.append(read_frame(fit.study.arguments["data"], [fit], ids))
            yield frames[-1]
    if not frames:
        raise DataError("A loaded fit does not hold its data. Pass the fitted rows as data=.")
    # Each fit may have had its own columns of one table, or its own typing of one file.
    if len(frames) > 1 and all(frame.index.equals(frames[0].index) for frame in frames):
        joined = frames[0].copy()
        for frame in frames[1:]:
            for name in frame.columns.difference(joined.columns):
                joined[name] = frame[name].array
        yield joined


def fitted_to(fit: BaseFit, frame: pd.DataFrame) -> bool:
    """Whether the frame gives the numbers whose hash the fit holds."""
    try:
        study = fit_function(fit.specification.function).study(frame, **fit.refit_arguments())
    except DataError:
        return False
    return study.data_hash() == fit.specification.data_hash
