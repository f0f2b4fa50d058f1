import numpy as np
import pytest

from pybnp.cmdstan import read_draws
from pybnp.core.errors import ToolchainError

CSV = """\
# method = sample
lp__,b.1.1,b.2.1,b.1.2,b.2.2,b.1.3,b.2.3,bb.1,z
# Adaptation terminated
# Step size = 0.25
# Diagonal elements of inverse mass matrix:
# 1.5, 2e-3
-1,11,21,12,22,13,23,7,inf
-2,-11,-21,-12,-22,-13,-23,8,-nan
-3,0,0,0,0,0,0,9,-inf
"""


@pytest.fixture
def csv(tmp_path):
    path = tmp_path / "draws.csv"
    path.write_text(CSV + "# \n#  Elapsed Time: 1 seconds\n")
    return path


@pytest.mark.parametrize(("chunk_bytes", "sizes"), [(1, [1, 1, 1]), (30, [2, 1]), (10**6, [3])])
def test_draws_come_in_stans_order(csv, chunk_bytes, sizes):
    shapes = {"z": (), "b": (2, 3), "bb": (1,), "lp__": (), "unused": (4, 0)}
    chunks = list(read_draws(csv, shapes, chunk_bytes))
    assert [len(chunk["b"]) for chunk in chunks] == sizes
    draws = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in shapes}
    assert draws["b"][0].tolist() == [[11, 12, 13], [21, 22, 23]]
    assert draws["bb"].tolist() == [[7], [8], [9]]
    assert draws["lp__"].tolist() == [-1, -2, -3]
    assert draws["unused"].shape == (3, 4, 0)
    np.testing.assert_array_equal(draws["z"], [np.inf, np.nan, -np.inf])


@pytest.mark.parametrize("shapes", [{"b": (3, 2)}, {"b": (0,)}, {"absent": ()}])
def test_wrong_variable_is_refused(csv, shapes):
    with pytest.raises(ToolchainError, match=r"has shape|has no variable"):
        list(read_draws(csv, shapes))


@pytest.mark.parametrize("text", ["", CSV[:-1], CSV + "-4,1\n", CSV.replace("-3,", "x,")])
def test_damaged_file_is_refused(csv, text):
    csv.write_text(text)
    with pytest.raises(ToolchainError, match="Run it again"):
        list(read_draws(csv, {"lp__": ()}))


def test_saved_warmup_is_left_out(csv):
    csv.write_text("#   num_warmup = 3\n#   save_warmup = true\n#   thin = 2\n" + CSV)
    assert [chunk["lp__"].tolist() for chunk in read_draws(csv, {"lp__": ()})] == [[-3]]
