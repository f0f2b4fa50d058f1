import pytest

from pybnp.cli import main


@pytest.fixture
def run(capsys):
    """Runs a command in this process. Returns its exit code, output and errors."""

    def command(*words):
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return command
