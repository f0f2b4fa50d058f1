import numpy as np
import pandas as pd
import pytest

import pybnp as bnp
from pybnp.cli.study_file import read_study

QUICK = 'engine = "gibbs"\nchains = 1\ndraws = 50\nseed = 1\nheterogeneity = "normal"\n'
SAWTOOTH = '[read]\nlayout = "sawtooth"\ndesign = "design.csv"\nresponses = "responses.csv"\n'


@pytest.fixture
def study(tmp_path):
    def write(text, **tables):
        for name, table in tables.items():
            table.to_csv(tmp_path / f"{name}.csv", index=False)
        (tmp_path / "study.toml").write_text(text)
        return tmp_path / "study.toml"

    return write


def responses(rng, *columns):
    """Twelve respondents of one version, whose answers are drawn from each column's codes."""
    answers = {f"q{at}": rng.choice(codes, 12) for at, codes in enumerate(columns)}
    return pd.DataFrame({"id": range(1, 13), "version": 1} | answers)


@pytest.fixture
def dual():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([[1], range(1, 7), [1, 2, 3]], names=["v", "t", "c"])
    design = index.to_frame(index=False)
    design[["brand", "price"]] = rng.integers(1, 4, (18, 2))
    return {"design": design, "responses": responses(rng, *[[1, 2, 3], [1, 2]] * 6)}


def test_a_weighted_dual_response_study_writes_its_conjoint_tables(run, study, dual, tmp_path):
    weights = pd.DataFrame({"respondent": range(1, 13), "weight": np.arange(1, 13)})
    text = f'model = "choice"\nweights = "weights.csv"\n{QUICK}{SAWTOOTH}'
    path = study(f"{text}levels = {{ price = [5, 7, 9] }}\n", weights=weights, **dual)
    assert run("fit", path, "--out", tmp_path / "out")[0] in (0, 3)
    fit = bnp.load(tmp_path / "out/fit.nc")
    assert fit.specification.arguments["would_buy"] == "would_buy"
    assert "price" in fit.terms
    np.testing.assert_allclose(fit.units.weights, np.arange(1, 13) / 6.5)
    for name in ("partworths", "importances"):
        written = pd.read_csv(tmp_path / f"out/{name}.csv")
        np.testing.assert_allclose(written["mean"], getattr(fit, name)()["mean"], rtol=1e-5)
    each = pd.read_csv(tmp_path / "out/respondent_partworths.csv")
    assert each["respondent"].tolist() == list(range(1, 13))
    assert "importance: price" in each


def test_a_maxdiff_study_writes_scores(run, study, tmp_path):
    sets = [(1, 1, 1, 2, 3), (1, 2, 2, 3, 4), (1, 3, 3, 4, 1), (1, 4, 4, 1, 2)]
    design = pd.DataFrame(sets, columns=["version", "set", "a", "b", "c"])
    answers = responses(np.random.default_rng(0), *[[1, 2], [3]] * 4)
    text = f'model = "maxdiff"\n{QUICK}{SAWTOOTH}items = ["w", "x", "y", "z"]\n'
    path = study(text, design=design, responses=answers)
    assert run("fit", path, "--out", tmp_path / "out")[0] in (0, 3)
    scores = pd.read_csv(tmp_path / "out/scores.csv", index_col="item")
    assert sorted(scores.index) == list("wxyz")
    assert scores["mean"].sum() == pytest.approx(100)
    assert len(pd.read_csv(tmp_path / "out/respondent_scores.csv")) == 12
    assert not (tmp_path / "out/partworths.csv").exists()
    code, _, errors = run("report", tmp_path / "out", "--out", tmp_path / "again")
    assert code in (0, 3) and "there is no respondent_fit.csv" in errors
    assert (tmp_path / "again/scores.csv").exists()


def test_a_wide_file_with_a_column_of_weights(run, study):
    wide = pd.DataFrame({"who": [1, 1, 2, 2], "wt": [1, 1, 3, 3], "pick": ["bus", "car"] * 2})
    wide[["fare_bus", "fare_car"]] = [[1, 2], [3, 1], [2, 2], [1, 4]]
    top = 'model = "choice"\ndata = "wide.csv"\nunit = "who"\nweights = "wt"\n'
    path = study(
        f'{top}formula = "chosen ~ fare"\n[read]\nlayout = "wide"\nchoice = "pick"\n', wide=wide
    )
    found = read_study(path)
    assert found.study.terms == ("fare",)
    assert found.weights.to_dict() == {1: 0.5, 2: 1.5}
    assert path.with_name("wide.csv") in found.inputs
    code, out, _ = run("prepare", path)
    assert (code, len(out.splitlines())) == (0, 9)


def test_ranks_in_a_file_that_states_its_decimal_mark(study):
    data = pd.DataFrame({"id": [1] * 3 + [2] * 3, "task": 1, "item": list("abc") * 2})
    data["Rank"], data["Buy"] = [1, 2, None, 3, 1, 2], ["yes"] * 3 + ["no"] * 3
    text = (
        'model = "choice"\ndata = { path = "data.csv", decimal = "." }\nformula = "rank ~ item"\n'
        'unit = "id"\ntask = "task"\nalternative = "item"\nranked = true\nwould_buy = "buy"\n'
    )
    table = read_study(study(text, data=data)).study.table
    assert table.turn.tolist() == [1, 2, 0, 0, 4, 2, 3, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"sawtooth"', '"sawteeth"', "In [read], layout cannot be 'sawteeth'"),
        ("responses =", "response =", "Unknown key 'response' under [read]. Did you mean"),
        ("[read]", 'data = "design.csv"\n[read]', "both data and, under [read], design"),
        ("[read]\n", "[read]\nseed = 1\n", "seed is under [read]. Move it"),
        ("[read]", 'weights = "wt"\n[read]', "no column 'wt'"),
        ("[read]", 'weights = "task"\n[read]', "not the one in the unit's first row"),
        ("[read]", "weights = 2\n[read]", "weights must name a column"),
        ('"choice"', '"regression"', "Unknown key 'read'"),
    ],
)
def test_a_bad_study_is_refused_before_sampling(run, study, dual, tmp_path, old, new, message):
    path = study(f'model = "choice"\n{SAWTOOTH}'.replace(old, new), **dual)
    code, _, error = run("fit", path, "--out", tmp_path / "out")
    assert code == 2
    assert message in error
