"""Everything public shows its arguments and says what it does."""

import inspect

import pytest

import pybnp as bnp
from pybnp.families.choice.conjoint.simulator import Simulator
from pybnp.fit.base import BaseFit
from pybnp.saving.schema import schema
from pybnp.tables.covariates import COVARIATES

FITS = [own.kind for own in schema().values() if issubclass(own.kind, BaseFit)]


def faults(name, member):
    if not inspect.getdoc(member):
        yield f"{name} has no docstring"
    if callable(member) and not (isinstance(member, type) and issubclass(member, Exception)):
        for own in inspect.signature(member).parameters.values():
            if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
                yield f"{name} hides its arguments in {own}"


def test_functions():
    assert not [fault for name in bnp.__all__ for fault in faults(name, getattr(bnp, name))]


@pytest.mark.parametrize("kind", [*FITS, Simulator])
def test_methods(kind):
    members = inspect.getmembers(kind, lambda x: inspect.isroutine(x) or isinstance(x, property))
    assert not [fault for name, own in members if name[0] != "_" for fault in faults(name, own)]


@pytest.mark.parametrize(
    ("model", "lacking"),
    [("choice", []), ("counts", []), ("maxdiff", ["fixed"]), ("density", ["drift", "fixed"])],
)
def test_a_fit_function_shows_and_describes_the_shared_arguments_that_it_takes(model, lacking):
    function = getattr(bnp, f"fit_{model}")
    for name in [*COVARIATES, "heterogeneity", "prior", "drift", "fixed"]:
        assert (name in inspect.signature(function).parameters) == (name not in lacking)
        assert (f"\n{name}: " in function.__doc__) == (name not in lacking)
