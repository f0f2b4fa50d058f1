"""The errors and warnings that pybnp raises on purpose."""


class DataError(ValueError):
    """The data cannot be used as given. The message names the place and the cause."""


class ToolchainError(RuntimeError):
    """CmdStan could not be found, installed, compiled with or run."""


class ConvergenceWarning(UserWarning):
    """The chains did not pass the convergence checks."""
