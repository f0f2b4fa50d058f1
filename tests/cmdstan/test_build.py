import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace

import pytest

from pybnp.cmdstan import build, executable, read_sources
from pybnp.errors import ToolchainError


@pytest.fixture(autouse=True)
def stan(cmdstan, tmp_path):
    folder = tmp_path / "stan"
    (folder / "functions").mkdir()
    (folder / "main.stan").write_text("#include functions/a.stan\n// #include unused.stan\n")
    (folder / "functions/a.stan").write_text('  #include "functions/b.stan"\n')
    (folder / "functions/b.stan").write_text("/*\n#include unused.stan\n*/")
    (folder / "unused.stan").write_text("")
    return folder


def test_includes_are_followed_outside_comments():
    assert list(read_sources("main").includes) == ["functions/a.stan", "functions/b.stan"]


def test_key_follows_what_shapes_the_executable(stan, make_tree, tmp_path, monkeypatch):
    first = executable("main")
    (stan / "unused.stan").write_text("changed")
    assert executable("main") == executable(stan / "main.stan") == first
    paths = [first, executable("main", optimize=False)]
    (stan / "functions/b.stan").write_text("changed")
    paths.append(executable("main"))
    monkeypatch.setenv("CMDSTAN", str(make_tree(tmp_path / "other")))
    paths.append(executable("main"))
    flags_for = build.flags_for
    monkeypatch.setattr(build, "flags_for", lambda main: replace(flags_for(main), processor="new"))
    paths.append(executable("main"))
    assert len(set(paths)) == 5


def test_our_flags_come_after_the_toolchains(tmp_path):
    executable("main")
    words = (tmp_path / "tools/calls").read_text().splitlines()[0].split()
    assert [word for word in words if word.startswith("-O")] == ["-O2", "-O3"]
    assert "-DSTAN_NO_RANGE_CHECKS" in words


def test_racing_callers_compile_once(capsys):
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(executable, ["main"] * 4))
    assert path.read_text() == "finished\n"
    assert capsys.readouterr().err.count("compiling") == 1


def test_cancel_stops_a_compile_and_a_wait_for_it(tmp_path, wait_until):
    (tmp_path / "tools/stall").touch()
    stop_compile, stop_wait = threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        try:
            compiling = pool.submit(executable, "main", cancel=stop_compile)
            wait_until((tmp_path / "tools/calls").exists)
            waiting = pool.submit(executable, "main", cancel=stop_wait)
            for stop, call in ((stop_wait, waiting), (stop_compile, compiling)):
                stop.set()
                assert isinstance(call.exception(timeout=10), CancelledError)
            assert not list(tmp_path.glob("cache/programs/*/*"))
        finally:
            (tmp_path / "tools/stall").unlink()
    assert executable("main").read_text() == "finished\n"


@pytest.mark.parametrize(
    ("output", "advice"),
    [("No space left on device", "disk is full"), ("Killed signal terminated cc1plus", "memory")],
)
def test_failed_compile_explains_and_leaves_nothing(output, advice, tmp_path):
    (tmp_path / "tools/fail").write_text(output)
    with pytest.raises(ToolchainError, match=f"(?s){advice}.*{output}"):
        executable("main")
    assert not list(tmp_path.glob("cache/programs/*/*"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mistake", "Syntax error"),
        ("#include gone.stan", "gone"),
        ("#include ../up.stan", "inside"),
    ],
)
def test_bad_program_is_explained(text, message, stan):
    (stan / "main.stan").write_text(text)
    with pytest.raises(ToolchainError, match=message):
        executable("main")


def test_unwritable_cache_is_explained(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ToolchainError, match=r"Cannot write.*PYBNP_CACHE"):
        executable("main")


def test_cache_may_have_spaces(tmp_path, monkeypatch):
    monkeypatch.setenv("PYBNP_CACHE", str(tmp_path / "my cache"))
    assert executable("main").read_text() == "finished\n"
