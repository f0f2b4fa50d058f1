"""Fits in awkward places: a read-only install, paths with spaces, a full disk, a notebook."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from oracle import QUIET

import pybnp as bnp
from pybnp import cmdstan, data_gen

FIT = """
import pybnp as bnp
data = bnp.data_gen.thesis_density(60, seed=1).data
fit = bnp.fit_density(data, "x", heterogeneity=bnp.Normal(), seed=1, {})
print(fit.diagnostics.converged, bnp.__file__)
"""


def python(script, folder, **environment):
    return subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_an_install_and_a_home_that_cannot_be_written(tmp_path):
    """Permissions do not stop root, so a file stands wherever a cache folder would go."""
    root, site = Path(bnp.__file__).parents[1], tmp_path / "site packages"
    for source, target in {"pybnp": "", "stan": "stan", "data_gen": "data_gen"}.items():
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(root / source, site / "pybnp" / target, ignore=ignored)
    for folder in {path.parent for path in site.rglob("*.py")}:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    places = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PYTHONPATH": str(site)}
    done = python(FIT.format("engine='gibbs', chains=1"), tmp_path, **places)
    assert done.stdout.startswith(f"True {site}"), done.stderr


def test_spaces_in_the_data_the_temporary_folder_and_the_results(tmp_path, monkeypatch):
    (folder := tmp_path / "Q1 'final' (2) é").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.chdir(folder)
    data_gen.thesis_density(60, seed=1).data.to_csv("my data.csv", index=False)
    fit = bnp.fit_density("my data.csv", "x", heterogeneity=bnp.Normal(), engine="stan", **QUIET)
    fit.save("my fit.nc")
    assert bnp.load(folder / "my fit.nc").coefficients().equals(fit.coefficients())
    assert sorted(path.name for path in folder.iterdir()) == ["my data.csv", "my fit.nc"]


def test_a_disk_that_fills_while_stan_writes(tmp_path):
    cmdstan.executable("density")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))"
    script = FIT.format("engine='stan', chains=1, draws=512").replace("Normal", "DP")
    done = python(limit + script, tmp_path, TMPDIR=str(tmp_path))
    assert "Free some space" in done.stderr.partition("ToolchainError: ")[2], done.stderr
    assert not list(tmp_path.glob("pybnp-*"))


def test_both_engines_in_a_running_jupyter_kernel():
    manager = pytest.importorskip("jupyter_client.manager")
    cmdstan.executable("density")
    with manager.run_kernel() as client:
        for engine in ("stan", "gibbs"):
            shown = []
            reply = client.execute_interactive(
                FIT.format(f"engine={engine!r}"), output_hook=shown.append, timeout=300
            )
            assert reply["content"]["status"] == "ok", reply["content"]
            assert "True" in "".join(message["content"].get("text", "") for message in shown)


def test_a_file_whose_name_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~copy.csv").write_text("x,y\n1,2\n")
    assert bnp.read_table("~copy.csv").to_dict("list") == {"x": [1], "y": [2]}
