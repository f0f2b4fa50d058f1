import inspect
import json
import shutil
from dataclasses import replace
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracle import QUIET

import pybnp as bnp
from pybnp import data_gen
from pybnp.fit.base import BaseFit
from pybnp.io.values import Stored
from pybnp.model.model import State
from pybnp.saving import migrations, netcdf
from pybnp.saving.schema import schema

pytestmark = pytest.mark.filterwarnings("ignore::pybnp.ConvergenceWarning")
FIXTURES = Path(__file__).with_name("fixtures")
CURRENT = FIXTURES / f"format-{migrations.FORMAT}" / "latent-classes.nc"
SHORT = {"engine": "gibbs", "chains": 1, "draws": 16, **QUIET}
FITS = {own.kind for own in schema().values() if issubclass(own.kind, BaseFit)}
opened = cache(bnp.load)
POOLED = {"heterogeneity": bnp.Pooled()}


def markets():
    population = replace(data_gen.THREE_SEGMENTS, n_markets=2)
    sim = data_gen.choice_panel(12, 6, population=population, seed=1)
    sim.data["household"] = sim.data["household"].map("{:03d}".format)
    sim.data["market"] = sim.data["market"].map({1: 7, 2: "North/East"})
    traits = {"household": sim.data["household"].unique(), "age": range(12), "sex": ["f", "m"] * 6}
    return sim, {
        "heterogeneity": bnp.HDP(
            "market",
            types=True,
            concentration=0.1,
            type_concentration=0.1,
            truncation=3,
            type_truncation=3,
        ),
        "unit_covariates": pd.DataFrame(traits).astype({"sex": "category"}),
        "signs": {"price": "-"},
        "prior": bnp.Prior(kappa=0.3, mean=np.zeros(4)),
    }


def funnel():
    sim = data_gen.crm_logs(20, 150, seed=1)
    sim.data["stage"] = sim.data["stage"].astype("category").cat.rename_categories("{}/ü".format)
    return sim, {"formula": "~ rank", **POOLED}


CASES = {
    "choice": ("choice", markets),
    "kernel": (
        "choice",
        lambda: (data_gen.choice_panel(8, 5, 3, seed=1), {"kernel": "probit"} | POOLED),
    ),
    "maxdiff": ("maxdiff", lambda: (data_gen.maxdiff_study(8, 5, 4, 5, seed=1), POOLED)),
    "density": (
        "density",
        lambda: (data_gen.mixture_points(40, seed=1), {"heterogeneity": bnp.FiniteMixture(2)}),
    ),
    "regression": (
        "regression",
        lambda: (
            data_gen.regression_panel(8, 8, seed=1),
            {"formula": "y ~ scale(price) + advertising", "heterogeneity": bnp.Normal()},
        ),
    ),
    "probit": ("probit", lambda: (data_gen.probit_panel(8, 8, seed=1), POOLED)),
    "counts": ("counts", lambda: (data_gen.count_panel(8, 8, seed=1), POOLED)),
    "tobit": ("tobit", lambda: (data_gen.tobit_panel(8, 8, seed=1), POOLED | {"upper": np.inf})),
    "funnel": ("funnel", funnel),
    "rates": ("rates", lambda: (data_gen.rates(8, seed=1), {"prior": bnp.beta_prior(0.2, 0.01)})),
}


@cache
def fitted(case):
    model, make = CASES[case]
    sim, own = make()
    return getattr(bnp, f"fit_{model}")(sim.data, **sim.arguments | own, **SHORT), sim.data


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_gives_the_same_answers(case, tmp_path, monkeypatch):
    fit, data = fitted(case)
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr("subprocess.Popen", None)
    loaded = bnp.load(tmp_path / "fit.nc")
    assert type(loaded) is type(fit) and loaded.study is None
    assert loaded.summary() == fit.summary()
    assert repr(loaded.specification) == repr(fit.specification)
    tables = ["coefficients", "unit_coefficients", "segments", "memberships"]
    tables += ["markets", "market_types", "covariate_effects"] * (case == "choice")
    for name in filter(lambda name: hasattr(fit, name), tables):
        pd.testing.assert_frame_equal(
            getattr(loaded, name)(), getattr(fit, name)(), check_exact=True
        )
    rows = data.head(24)
    pd.testing.assert_frame_equal(loaded.predict(rows), fit.predict(rows), check_exact=True)
    loaded.save(tmp_path / "fit.nc", overwrite=True)


def test_every_kind_of_fit_can_be_saved_and_is_tried():
    def kinds(parent):
        own = [kind for kind in parent.__subclasses__() if kind.__module__.startswith("pybnp.")]
        return {*own, *(kind for child in own for kind in kinds(child))}

    assert {kind for kind in kinds(BaseFit) if "title" in vars(kind)} <= FITS
    assert {type(fitted(case)[0]) for case in CASES} == FITS


def test_a_funnel_keeps_its_later_date(tmp_path):
    fit, data = fitted("funnel")
    later = fit.at(pd.Timestamp(fit.layout.as_of) + pd.Timedelta(days=40))
    later.save(tmp_path / "fit.nc")
    loaded = bnp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(data), later.predict(data), check_exact=True)


def test_arviz_opens_the_file_and_it_describes_itself(tmp_path):
    from arviz_base import convert_to_datatree

    fit, _ = fitted("regression")
    fit.save(tmp_path / "fit.nc")
    with convert_to_datatree(str(tmp_path / "fit.nc")) as tree:
        xr.testing.assert_equal(tree["posterior"].dataset, fit._draws_tree()["posterior"].dataset)
        assert json.loads(tree.attrs["arguments"])["heterogeneity"]["kind"] == "Normal"
        assert json.loads(tree.attrs["versions"])["numpy"] == np.__version__
        assert (tree.attrs["seed"], tree.attrs["pybnp_version"]) == ("1", bnp.__version__)
        assert tree.attrs["data_hash"] == fit.study.data_hash()
    with pytest.raises(FileExistsError, match="overwrite=True"):
        fit.save(tmp_path / "fit.nc")


def test_the_oldest_file_still_opens():
    path = FIXTURES / "format-1.nc"
    fit, stored = opened(path), json.loads(path.with_suffix(".json").read_text())
    predicted = fit.predict(pd.DataFrame(stored["rows"])).reset_index(drop=True)
    pd.testing.assert_frame_equal(predicted, pd.DataFrame(stored["predictions"]), rtol=1e-6)
    np.testing.assert_allclose(fit.coefficients(), pd.DataFrame(stored["coefficients"]))
    np.testing.assert_allclose(fit.segments()["share"], stored["shares"])
    assert fit.memberships()["segment"].to_dict() == stored["memberships"]
    assert fit.title in fit.summary()
    assert path.stat().st_size < 300_000


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_the_files_of_every_release_open_and_answer_the_same(path, tmp_path):
    fit, stored = opened(path), json.loads(path.with_suffix(".json").read_text())
    fits = [fit]
    if path.parent != CURRENT.parent:
        fit.save(tmp_path / "again.nc")
        fits.append(bnp.load(tmp_path / "again.nc"))
    for each in fits:
        for name, rows in stored["rows"].items():
            predicted = each.predict(pd.DataFrame(rows)).reset_index(drop=True)
            expected = pd.DataFrame(stored["predictions"][name])
            pd.testing.assert_frame_equal(predicted[expected.columns], expected, rtol=1e-6)
    for name, scores in stored["log_scores"].items():
        np.testing.assert_allclose(fit.log_scores(pd.DataFrame(stored["rows"][name])), scores, 1e-6)
    for name, values in stored["tables"].items():
        table = getattr(fit, name)().select_dtypes("number")
        np.testing.assert_allclose(table.to_numpy(float), values, 1e-6, 1e-12, err_msg=name)
    if "segments" in stored:
        assert [fit.segments().attrs["kind"], *fit.segments().index] == stored["segments"]
    assert fit.title in fit.summary()
    assert path.stat().st_size < 300_000


@pytest.mark.parametrize("name", ["types-and-signs", "density", "regression", "funnel"])
def test_a_format_1_fit_can_be_segmented_and_then_keeps_its_segments(name, tmp_path):
    fit = opened(FIXTURES / "format-1" / f"{name}.nc")
    named = fit.segmented(2, names=["a", "b"])
    means = named.segment_coefficients()["mean"].unstack()
    assert (means.loc["a"] != means.loc["b"]).any()
    named.save(tmp_path / "named.nc")
    loaded = bnp.load(tmp_path / "named.nc")
    pd.testing.assert_frame_equal(loaded.memberships(), named.memberships())
    pd.testing.assert_frame_equal(loaded.segment_coefficients(), named.segment_coefficients())


def test_the_current_format_has_a_file_of_every_kind():
    assert {type(opened(path)) for path in CURRENT.parent.glob("*.nc")} == FITS


def test_what_is_stored_has_not_changed_under_the_same_format():
    """If this fails, write a migration: see pybnp/saving/migrations.py."""
    classes = schema() | {"draw": Stored(State)}
    for name, stored in json.loads(CURRENT.with_name("fields.json").read_text()).items():
        assert set(stored) <= set(classes[name].fields), name
        arguments = [classes[name].fields[own] for own in stored]
        inspect.signature(classes[name].kind).bind(**dict.fromkeys(arguments))


def test_the_schema_covers_every_constructor():
    for name, own in schema().items():
        assert set(own.fields.values()) == set(inspect.signature(own.kind).parameters), name


@pytest.mark.parametrize("name", ["regression", "tobit"])
def test_a_format_1_regression_says_that_its_units_share_one_sigma(name):
    old, new = (opened(FIXTURES / f"format-{number}" / f"{name}.nc") for number in (1, 2))
    assert old.specification.arguments["shared_sigma"] is True
    assert "shared_sigma" not in new.specification.arguments
    assert (old.unit_sigmas()["mean"].nunique(), new.unit_sigmas()["mean"].nunique()) == (
        1,
        len(new.units.ids),
    )


@pytest.mark.parametrize("share", [0, 0.0001, 0.5, 0.999])
def test_a_truncated_file(tmp_path, share):
    whole = CURRENT.read_bytes()
    (tmp_path / "fit.nc").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(bnp.DataError, match=r"fit\.nc is cut short or damaged"):
        bnp.load(tmp_path / "fit.nc")


def test_changed_numbers_and_newer_formats(tmp_path):
    path = shutil.copy(CURRENT, tmp_path / "fit.nc")
    with h5py.File(path, "r+") as file:
        file["pybnp/contents"][100] += 1
    with pytest.raises(bnp.DataError, match="damaged"):
        bnp.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["pybnp_format"] = migrations.FORMAT + 1
    with pytest.raises(bnp.DataError, match="Upgrade pybnp"):
        bnp.load(path)


def test_foreign_files(tmp_path):
    (tmp_path / "text").write_text("unit,successes\n")
    xr.Dataset({"x": ("n", [1])}).to_netcdf(tmp_path / "other", engine="h5netcdf")
    for name in ("text", "other"):
        with pytest.raises(bnp.DataError, match="not a fit that pybnp saved"):
            bnp.load(tmp_path / name)
    netcdf.write(
        tmp_path / "later", "a fit", bnp.DP(), {"new prior": Stored(bnp.DP)}, overwrite=False
    )
    with pytest.raises(bnp.DataError, match=r"does not know \('new prior'\)"):
        bnp.load(tmp_path / "later")
    with pytest.raises(bnp.DataError, match="no file"):
        bnp.load(tmp_path / "absent")
