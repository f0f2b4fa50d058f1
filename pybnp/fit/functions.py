"""Gives every fit function the same sampling arguments."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

import pandas as pd

from pybnp.core.interrupts import interruptible
from pybnp.fit.base import BaseFit
from pybnp.fit.family import Named
from pybnp.fit.study import BaseStudy
from pybnp.inference.settings import Settings
from pybnp.io.read import to_pandas
from pybnp.tables.covariates import COVARIATES, covariate_source, paired

F = TypeVar("F", bound=BaseFit)
_SEGMENT_COVARIATES = """Membership:
segment_covariates: Things that make a unit likelier to be in one segment than another, in
    any of the forms of `unit_covariates`. `segment_effects()` reports on them."""


class FitFunction(Generic[F]):
    """Decorates a function that prepares a study, so that it also takes `Settings` and fits it."""

    def __init__(self, prepare: Callable[..., BaseStudy[F]]) -> None:
        functools.update_wrapper(self, prepare)
        self._prepare, self._own = prepare, inspect.signature(prepare)
        self._shared, texts = inspect.signature(Settings).parameters, [inspect.getdoc(prepare)]
        # Any family that takes covariates on coefficients takes them on membership too.
        if shifting := self._own.parameters.get("unit_covariates"):
            added = shifting.replace(name="segment_covariates")
            self._own = self._own.replace(parameters=[*self._own.parameters.values(), added])
            texts.append(_SEGMENT_COVARIATES)
        self.__doc__ = "\n\n".join(map(str, [*texts, inspect.getdoc(Settings)]))
        self.kind: type[F] = get_args(self._own.return_annotation)[0]
        parameters = [*self._own.parameters.values(), *self._shared.values()]
        self.__signature__ = inspect.Signature(parameters, return_annotation=self.kind)

    def __call__(self, *arguments: Any, **options: Any) -> F:
        settings = Settings(**{name: options.pop(name) for name in self._shared if name in options})
        with interruptible():
            return self.study(*arguments, **options).fit(settings)

    def study(self, *arguments: Any, **options: Any) -> BaseStudy[F]:
        """Check and prepare the data, and stop short of sampling. See the study's `stan_model`."""
        bound = self._own.bind(*arguments, **options)
        for name in {"data", *COVARIATES} & set(bound.arguments):
            bound.arguments[name] = _as_table(name, bound.arguments[name])
        keywords = bound.kwargs
        if (tilting := keywords.pop("segment_covariates", None)) is not None:
            keywords["unit_covariates"] = paired(keywords.get("unit_covariates"), tilting)
        study = self._prepare(*bound.args, **keywords)
        given = {
            # The user may go on to edit a frame, and a refit must see it as it was.
            name: value.copy() if isinstance(value, pd.DataFrame) else value
            for name, value in bound.arguments.items()
        }
        return replace(study, function=self._prepare.__name__, arguments=given)

    def named(self, arguments: dict[str, Any]) -> Named:
        """The columns that these arguments name, or leave to their defaults."""
        defaults = {name: own.default for name, own in self._own.parameters.items()}
        assumed = {name: value for name, value in defaults.items() if isinstance(value, str)}
        return self.kind.family.named(assumed | arguments)

    def __reduce__(self) -> str:
        return self._prepare.__name__


def _as_table(name: str, given: Any) -> Any:
    """Any table as a DataFrame or a Path, which a fit's specification knows to leave out."""
    source = covariate_source(given) if name in COVARIATES else to_pandas(given)
    if isinstance(source, str | os.PathLike):
        return Path(source)
    return source if isinstance(source, pd.DataFrame) else given
