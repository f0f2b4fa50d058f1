import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pybnp import cmdstan
from pybnp.cmdstan.sources import program_names


@pytest.fixture(scope="session", autouse=True)
def _compile_ahead(request):
    """When the whole suite runs, compile the Stan programs two at a time before it starts."""
    if (
        request.config.args_source != pytest.Config.ArgsSource.TESTPATHS
        or request.config.option.keyword
    ):
        return
    cancel = threading.Event()
    with ThreadPoolExecutor(2) as threads:
        try:
            list(threads.map(lambda name: cmdstan.executable(name, cancel=cancel), program_names()))
        finally:
            cancel.set()
