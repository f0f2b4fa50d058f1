"""Gives every fit function the same arguments for its population and its sampling."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

import pandas as pd

from pybnp.core.interrupts import interruptible
from pybnp.fit.base import BaseFit
from pybnp.fit.family import Named
from pybnp.fit.study import BaseStudy
from pybnp.inference.settings import Settings
from pybnp.io.read import to_pandas
from pybnp.tables.covariates import COVARIATES, covariate_source

F = TypeVar("F", bound=BaseFit)


class FitFunction(Generic[F]):
    """Decorates a function that prepares a study, so that it also takes `Settings` and fits it.

    In place of a last parameter `structure`, it takes the fields of that parameter's class.
    """

    def __init__(self, prepare: Callable[..., BaseStudy[F]]) -> None:
        functools.update_wrapper(self, prepare)
        self._prepare, signature = prepare, inspect.signature(prepare)
        own, texts = dict(signature.parameters), [inspect.getdoc(prepare)]
        self._structure = own.pop("structure").annotation if "structure" in own else None
        if self._structure:
            own |= inspect.signature(self._structure).parameters
            texts.append("\n".join(map(str, map(inspect.getdoc, self._structure.__mro__[-2::-1]))))
        self.__doc__ = "\n\n".join(map(str, [*texts, inspect.getdoc(Settings)]))
        self.kind: type[F] = get_args(signature.return_annotation)[0]
        self._own = inspect.Signature(list(own.values()))
        self._shared = inspect.signature(Settings).parameters
        parameters = [*own.values(), *self._shared.values()]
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
        if self._structure:
            names = [own.name for own in fields(self._structure) if own.name in keywords]
            keywords["structure"] = self._structure(**{name: keywords.pop(name) for name in names})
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
