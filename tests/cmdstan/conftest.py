"""Stand-ins for CmdStan: a folder with its layout, and scripts for stanc and the compiler."""

import os
import time

import pytest

from pybnp.cmdstan import sources

MAKEFILE = """\
CMDSTAN_VERSION := {version}
CXX = {compiler}
"""

# The machine may have no make of its own. The real query is covered by the real compile.
MAKE = """\
compiler=$(sed -n 's/^CXX = //p' makefile)
printf 'pybnp:%s\\n' "$compiler -march=nocona -O2 -c" "$compiler -Llib" -ltbb src/cmdstan/main.o
"""

STANC = """\
[ "$1" = --version ] && exit 0
for word; do case $word in --o=*) output=${word#--o=};; esac; done
if grep -q mistake "$word"; then echo "Syntax error in line 1" >&2; exit 1; fi
echo "$@" > "$output"
"""

# Files beside the script make it fail or stall, after it has begun to write its output.
COMPILER = """\
[ "$1" = --version ] && { echo "fake-c++ 1.0"; exit 0; }
here=$(dirname "$0")
for output; do :; done
echo partial > "$output"
echo "$@" >> "$here/calls"
if [ -f "$here/fail" ]; then cat "$here/fail" >&2; exit 1; fi
while [ -f "$here/stall" ]; do sleep 0.02; done
case $output in */main.o) while [ -f "$here/stall-main" ]; do sleep 0.02; done;; esac
echo finished > "$output"
"""


def _write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}")
    path.chmod(0o755)
    return path


@pytest.fixture
def script():
    return _write_script


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + 20
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.01)

    return wait


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """No CmdStan, an empty cache, an empty Stan folder, and no installing."""
    (tmp_path / "stan").mkdir()
    monkeypatch.setattr(sources, "stan_folder", lambda: tmp_path / "stan")
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYBNP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYBNP_NO_INSTALL", "1")


@pytest.fixture
def make_tree(bare_machine, tmp_path, monkeypatch):
    """Builds a fake CmdStan."""
    _write_script(tmp_path / "tools/fake-c++", COMPILER)
    _write_script(tmp_path / "tools/make", MAKE)
    monkeypatch.setenv("PATH", str(tmp_path / "tools"), prepend=os.pathsep)

    def make(path, version="2.39.0", compiler=tmp_path / "tools/fake-c++"):
        _write_script(path / "bin/stanc", STANC)
        (path / "makefile").write_text(MAKEFILE.format(version=version, compiler=compiler))
        for name in ("src/cmdstan/main.o", "stan/src/stan/model/model_header.hpp"):
            (path / name).parent.mkdir(parents=True)
            (path / name).touch()
        return path

    return make


@pytest.fixture
def cmdstan(make_tree, tmp_path, monkeypatch):
    path = make_tree(tmp_path / "cmdstan")
    monkeypatch.setenv("CMDSTAN", str(path))
    return path
