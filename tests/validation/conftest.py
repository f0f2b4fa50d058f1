import pytest


@pytest.fixture(autouse=True)
def _importable_by_workers(request, monkeypatch):
    """Worker processes must import these modules by the names that pytest gave them."""
    monkeypatch.syspath_prepend(request.config.rootpath)
