"""`pybnp predict`."""

import inspect
import sys
import warnings
from argparse import Namespace
from contextlib import suppress

import pandas as pd

from pybnp.cli.columns import all_columns, id_columns, predictor_columns, with_defaults
from pybnp.cli.exits import Exit
from pybnp.cli.folders import refuse_existing
from pybnp.errors import DataError
from pybnp.storage.csv_files import csv_text, write_csv
from pybnp.storage.files import load
from pybnp.tables.read import read_file, reading_notes

_OPTIONS = ("history", "unit_covariates", "level", "kind", "horizon", "as_of")


def predict(options: Namespace) -> Exit:
    saved = options.fit / "fit.nc" if options.fit.is_dir() else options.fit
    if options.out is not None:
        inputs = [saved, options.data, options.history, options.unit_covariates]
        refuse_existing([options.out], options.overwrite, filter(None, inputs))
    fit = load(saved)
    given = {name: value for name in _OPTIONS if (value := getattr(options, name)) is not None}
    for name in given:
        if name not in inspect.signature(fit.predict).parameters:
            raise DataError(f"--{name.replace('_', '-')} does not apply to this fit ({fit.title}).")
    if "as_of" in given and not isinstance(fit.layout.as_of, str):
        with suppress(ValueError):  # This funnel counts in plain days.
            given["as_of"] = float(given["as_of"])

    arguments = with_defaults(fit.specification.arguments, fit.specification.function)
    needed = (
        predictor_columns(arguments) if "formula" not in arguments else fit.layout.coding.columns
    )
    if "formula" in arguments:  # Only its outcome matters here.
        arguments["formula"] = arguments["formula"].rpartition("~")[0] + "~ 1"
    covariates = getattr(getattr(fit.layout, "units", None), "columns", [])
    rows = read_file(
        options.data,
        needed,
        optional=[*all_columns(arguments), *filter(None, covariates)],
        ids=id_columns(arguments),
        decimal=options.decimal,
        sheet=options.sheet,
    )
    for note in reading_notes(rows):
        warnings.warn(note, stacklevel=1)
    predicted = fit.predict(rows, **given)
    rows.columns = pd.Index([f"{name}_given" if name in predicted else name for name in rows])
    table = pd.concat([part.reset_index(drop=True) for part in (rows, predicted)], axis=1)
    if options.out is None:
        sys.stdout.write(csv_text(table))
    else:
        write_csv(table, options.out, options.overwrite)
    if fit.diagnostics.converged:
        return Exit.DONE
    print("pybnp: NOT CONVERGED: these predictions rest on a fit that failed.", file=sys.stderr)
    return Exit.NOT_CONVERGED
