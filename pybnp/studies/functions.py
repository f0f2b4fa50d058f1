"""Gives every fit function the same sampling arguments."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar, get_args

import pandas as pd

from pybnp.engines.settings import Settings
from pybnp.results.fit import Fit
from pybnp.studies.study import Study

F = TypeVar("F", bound=Fit)


class FitFunction(Generic[F]):
    """Decorates a function that prepares a study, so that it also takes `Settings` and fits it."""

    def __init__(self, prepare: Callable[..., Study[F]]) -> None:
        functools.update_wrapper(self, prepare)
        self._prepare, self._own = prepare, inspect.signature(prepare)
        self._shared = inspect.signature(Settings).parameters
        self.__doc__ = f"{inspect.getdoc(prepare)}\n\n{inspect.getdoc(Settings)}"
        self.__signature__ = inspect.Signature(
            [*self._own.parameters.values(), *self._shared.values()],
            return_annotation=get_args(self._own.return_annotation)[0],
        )

    def __call__(self, *arguments: Any, **options: Any) -> F:
        settings = Settings(**{name: options.pop(name) for name in self._shared if name in options})
        return self.study(*arguments, **options).fit(settings)

    def study(self, *arguments: Any, **options: Any) -> Study[F]:
        """Check and prepare the data, and stop short of sampling."""
        study = self._prepare(*arguments, **options)
        given = {
            # The user may go on to edit a frame, and a refit must see it as it was.
            name: value.copy() if isinstance(value, pd.DataFrame) else value
            for name, value in self._own.bind(*arguments, **options).arguments.items()
        }
        return replace(study, function=self._prepare.__name__, arguments=given)

    def __reduce__(self) -> str:
        return self._prepare.__name__
