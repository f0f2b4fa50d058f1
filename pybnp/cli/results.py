"""`pybnp fit`, `export` and `collect`: from a study file to a folder of results."""

import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pybnp.cli.exits import Exit
from pybnp.cli.folders import make_writable, refuse_existing
from pybnp.cli.study_file import StudyFile, read_study
from pybnp.engines.settings import Settings
from pybnp.errors import ConvergenceWarning
from pybnp.storage import export as exports
from pybnp.storage.atomic import write_text
from pybnp.storage.csv_files import write_csv

FIT = "fit.nc"
_REPORT, _SUMMARY = "report.html", "summary.txt"
# Each is the name of a file, and of the method that makes its table where a fit has one.
_TABLES = (
    *("coefficients", "spread", "parameters", "covariate_effects", "unit_coefficients"),
    *("segments", "segment_coefficients", "memberships", "markets", "market_types"),
    *("unit_sigmas", "rates", "stage_coefficients", "call_list"),
)
_FILES = (FIT, _REPORT, _SUMMARY, "diagnostics.csv", *(f"{name}.csv" for name in _TABLES))


def fit(options: Namespace) -> Exit:
    paths = [options.out / name for name in _FILES]
    read = read_study(options.study)
    refuse_existing(paths, options.overwrite, read.inputs)
    make_writable(options.out)
    settings = replace(_settings(read, options), checkpoint=options.out)
    with _verdict_comes_later():
        # The draws go first, since all the rest can be made again from them.
        fitted = read.study.fit(
            settings, lambda own: own.save(options.out / FIT, options.overwrite)
        )
    return _deliver(fitted, options.out, options, "Raise or remove draws, or try a simpler model")


def export(options: Namespace) -> Exit:
    read = read_study(options.study)
    refuse_existing(exports.in_the_way(options.out), options.overwrite, read.inputs)
    # `collect` will write here too, and by then nothing says which files were inputs.
    refuse_existing([options.out / name for name in _FILES], options.overwrite, read.inputs)
    make_writable(options.out)
    exports.export(read.study, _settings(read, options), options.out, options.overwrite)
    if not options.quiet:
        script, folder = shlex.quote(str(options.out / "run.sh")), shlex.quote(str(options.out))
        print(f"Exported. Next:\n  sh {script}\n  pybnp collect {folder}")
    return Exit.DONE


def collect(options: Namespace) -> Exit:
    refuse_existing([options.folder / name for name in _FILES], options.overwrite)
    with _verdict_comes_later():
        fitted = exports.collect(options.folder)
    fitted.save(options.folder / FIT, options.overwrite)
    longer = f"For longer chains: sh run.sh --overwrite {4 * fitted.diagnostics.draws}"
    return _deliver(fitted, options.folder, options, longer)


def _settings(read: StudyFile, options: Namespace) -> Settings:
    """Progress bars are for a terminal, not a log."""
    shown = read.settings.progress and not options.quiet and sys.stderr.isatty()
    return replace(read.settings, progress=shown)


@contextmanager
def _verdict_comes_later() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def _deliver(fitted: Any, folder: Path, options: Namespace, advice: str) -> Exit:
    summary, tables = fitted.summary(), dict(_tables(fitted))
    write_text(f"{summary}\n", folder / _SUMMARY, options.overwrite)
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv", options.overwrite)
    fitted.report(folder / _REPORT, options.overwrite)
    if not options.quiet:
        print(f"{summary}\n\nWrote {FIT}, {_REPORT} and {len(tables)} tables to {folder}")
    for name in _TABLES:
        if name not in tables and (folder / f"{name}.csv").exists():
            warnings.warn(f"{folder / name}.csv is not from this fit.", stacklevel=1)
    if fitted.diagnostics.converged:
        return Exit.DONE
    failures = "; ".join(fitted.diagnostics.failures)
    print(f"pybnp: NOT CONVERGED: {failures}. Do not rely on it. {advice}.", file=sys.stderr)
    return Exit.NOT_CONVERGED


def _tables(fitted: Any) -> Iterator[tuple[str, pd.DataFrame]]:
    posterior = fitted.posterior
    markets = posterior.mixture.markets if hasattr(posterior, "mixture") else "same"
    applies = {
        "parameters": bool(posterior.shared_names),
        "unit_sigmas": "sigma_spread" in posterior.shared_names,
        "covariate_effects": bool(getattr(fitted.units, "covariate_names", ())),
        "markets": markets != "same",
        "market_types": markets == "types",
        "call_list": hasattr(fitted, "call_list") and _has_open_leads(fitted.study.table),
    }
    yield "diagnostics", fitted.diagnostics.table
    for name in _TABLES:
        if hasattr(fitted, name) and applies.get(name, True):
            yield name, getattr(fitted, name)()


def _has_open_leads(table: Any) -> bool:
    return bool((~table.moved & ~table.lost).any())
