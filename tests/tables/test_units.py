import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pybnp.core.errors import DataError
from pybnp.families.regression.table import prepare_rows
from pybnp.io.ids import code_labels, positions

PEOPLE = pd.DataFrame({"id": [1, 2, 3, 4], "age": [20, 20, 60, 60], "area": list("nsns")})
DATA = pd.concat([PEOPLE, PEOPLE]).assign(y=np.arange(8.0), city=list("xxzy") * 2)
STANDARD = [[-1, -1], [-1, 1], [1, -1], [1, 1]]


def prepare(unit_covariates=None, data=DATA, **options):
    return prepare_rows(
        data, "y ~ 1", outcome="number", unit="id", unit_covariates=unit_covariates, **options
    )


def test_ids_match_across_types_but_keep_leading_zeros():
    ids = pd.Index([7.0, "7", " 7", "007", "07", None, "h1"])
    assert_array_equal(positions(pd.Index(["007", 7, None]), ids), [1, 1, 1, 0, -1, -1, -1])


def test_full_width_digits_are_the_same_id():
    wide = "".join(chr(0xFF10 + digit) for digit in (1, 2))
    ids = pd.Series(["12", wide, f"h{wide}", "h12", f"0{wide}", "1\N{SUPERSCRIPT TWO}"])
    codes, _ = code_labels(ids)
    assert codes[0] == codes[1] and codes[2] == codes[3] and len(set(codes)) == 4
    assert_array_equal(positions(pd.Index([7, 12]), pd.Index([wide])), [1])


def test_natural_order():
    codes, labels = code_labels(pd.Series(["h10", "h7", "10", 7, "7", "007", "", "-2", "H8"]))
    assert list(labels) == ["-2", "007", "7", "10", "h7", "H8", "h10"]
    assert_array_equal(codes, [6, 4, 3, 2, 2, 1, -1, 0, 5])


def test_markets():
    table = prepare(market="city")
    assert (list(table.units.market), list(table.units.markets)) == ([0, 0, 2, 1], list("xyz"))
    new = pd.DataFrame({"id": [1, 8, 9], "city": ["z", None, "new"]})
    units = table.layout.read(new, outcomes=False).units
    assert (list(units.market), list(units.markets)) == ([1, -1, 0], ["new", "z"])
    plain = prepare().units
    assert (list(plain.market), len(plain.markets), plain.covariates.shape) == ([0] * 4, 1, (4, 0))


def test_a_new_unit_without_an_id_matches_none():
    table = prepare()
    new = table.layout.read(pd.DataFrame({"x": [1, 2]}), outcomes=False)
    assert_array_equal(positions(table.units.ids, new.units.ids), [-1])


@pytest.mark.parametrize(
    "given",
    [
        ["age", "area"],
        "~ age + area",
        "~ 0 + age + area",
        PEOPLE.iloc[::-1],
        PEOPLE.astype({"id": str}).set_index("id").iloc[[2, 0, 3, 1]],
        pd.concat([pd.DataFrame({"id": [99], "area": ["w"]}), PEOPLE])[PEOPLE.columns],
    ],
)
def test_covariates_are_joined_coded_and_standardized(given):
    units = prepare(given).units
    assert units.covariate_names == ("age", "area[T.s]")
    assert_allclose(units.covariates, STANDARD)
    assert_allclose(units.covariate_scale, [20, 0.5])


def test_covariates_from_a_file(tmp_path):
    PEOPLE.rename(columns={"id": "ID"}).to_csv(tmp_path / "people.csv", sep=";", index=False)
    assert_allclose(prepare(str(tmp_path / "people.csv")).units.covariates, STANDARD)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (PEOPLE.assign(id=[1, 2, 3, "004"]), "no row .* for unit '4'.*'004'"),
        (PEOPLE.assign(id=[5, 6, 7, 8]), "no row .* for unit '1'"),
        (PEOPLE.iloc[[0, 1, 2, 3, 1]], "more than one row .* for unit '2'"),
        (PEOPLE.assign(age=[1, 2, "old", 4]), "unit 3, column 'age': 'old' is not a number"),
        (PEOPLE.assign(age=None), "'age' is blank for every unit"),
        (PEOPLE.assign(age=5), "'age' is constant across units"),
        (PEOPLE.assign(area="n"), "'area' is constant across units"),
        (PEOPLE.assign(born=2000 - PEOPLE.age), "'born' is collinear with 'age' across"),
        (PEOPLE.rename(columns={"id": "hhid"}), "If 'hhid' holds the unit ids"),
        (["y"], r"unit 1 \(id\).*column 'y': .*constant within a unit"),
        (["agee"], "nearest names are 'age'"),
    ],
)
def test_bad_covariates(given, message):
    with pytest.raises(DataError, match=message):
        prepare(given)


def test_covariates_of_new_data():
    def read(layout, new, **options):
        return layout.read(pd.DataFrame(new), outcomes=False, **options).units.covariates

    layout = prepare(["age"]).layout
    assert_allclose(read(layout, {"id": ["3", 1.0]}), [[-1], [1]])
    assert_allclose(read(layout, {"id": [3, 9], "age": [None, 80]}), [[1], [2]])
    extra = pd.DataFrame({"id": [9], "age": [40]})
    assert_allclose(read(layout, {"id": [3, 9]}, unit_covariates=extra), [[1], [0]])
    with pytest.raises(DataError, match=r"new unit '9'\. Add the columns 'age'.*unit_covariates"):
        read(layout, {"id": [3, 9]})
    wider = prepare(pd.concat([PEOPLE[["id", "age"]], extra])).layout
    assert_allclose(read(wider, {"id": [9]}), [[0]])


def test_units_with_blank_covariates_stand_at_the_average():
    people = pd.DataFrame({"id": range(8), "age": [20, 30, 70, 40] + [None] * 4})
    people["area"] = ["n", "s", "s", None, None, None, "n", None]
    data = pd.concat([people, people.assign(age=None)]).assign(y=np.arange(16.0))
    tables = [prepare(given, data) for given in (["age", "area"], people.drop(index=[4, 5, 7]))]
    for table in tables:
        units, centre = table.units, table.layout.units.covariates.centre
        assert units.covariate_names == ("age", "area[T.s]", "blank(age)", "blank(area)")
        raw = units.covariates * units.covariate_scale + centre
        assert_allclose(
            raw[[0, 3, 6, 7]],
            [[20, 0, 0, 0], [40, 0.5, 0, 1], [40, 0, 1, 0], [40, 0.5, 1, 1]],
            atol=1e-12,
        )
        assert "Of 8 units" in table.notes[0] and "'age' for 4, 'area' for 4" in table.notes[0]
        new = table.layout.read(pd.DataFrame({"id": [3, 6, 99]}), outcomes=False).units
        assert_allclose(new.covariates, units.covariates[[3, 6, 7]], atol=1e-12)


def test_columns_that_are_blank_together_share_a_flag():
    people = pd.DataFrame({"id": [1, 2, 3], "age": [20, 30, 70], "area": list("nsn")})
    assert prepare(people).units.covariate_names[2:] == ("blank(age, area)",)
