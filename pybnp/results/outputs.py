"""The plots of chains, the report and the saved file, which every kind of fit has."""

from importlib import import_module

from pybnp.plots import chains
from pybnp.storage.atomic import FilePath


class Outputs:
    """Each method imports its libraries when it is called."""

    plot_trace = chains.plot_trace
    plot_posterior = chains.plot_posterior
    plot_autocorrelation = chains.plot_autocorrelation
    plot_running_quantiles = chains.plot_running_quantiles

    def report(self, path: FilePath, overwrite: bool = False, *, name_units: bool = False) -> None:
        """Write one self-contained HTML page: the verdict, the results, plots and the method.

        It names no unit, respondent or lead unless `name_units`.
        """
        import_module("pybnp.reports.page").write_report(self, path, overwrite, name_units)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write one NetCDF file, which `pybnp.load` and ArviZ open."""
        import_module("pybnp.storage.files").save(self, path, overwrite)
