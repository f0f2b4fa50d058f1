import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pybnp.errors import DataError


@pytest.fixture
def survey(shop):
    """No rows for None, which household 10 always chooses."""
    return shop.assign(chosen=shop.chosen.where(shop.household == 2, 0))


def with_none_rows(survey, label):
    rows = survey.groupby(["household", "trip"], as_index=False).chosen.sum()
    rows = rows.assign(chosen=1 - rows.chosen, brand=label, price=[np.nan, 9, np.inf, 0])
    return pd.concat([rows, survey], ignore_index=True)


def test_none_is_added_last_with_a_zero_design(survey, prepare):
    table = prepare(survey, none=True)
    assert table.terms == ("brand[a]", "brand[b]", "brand[c]", "price")
    assert_array_equal(table.design[-3:], [[1, 0, 0, 3], [0, 0, 1, 3.5], [0, 0, 0, 0]])
    assert_array_equal(table.chosen, [0, 5, 11, 14])
    assert_array_equal(table.source_row[-4:], [-1, 9, 10, -1])
    assert list(table.alternatives) == ["a", "b", "c", "None"]
    assert "1 of 2 units always chose None ('10')" in table.notes[-1]


@pytest.mark.parametrize(
    ("label", "none"), [("None", "None"), (np.nan, "None"), ("none", True), (0, 0), ("5", 5)]
)
def test_rows_for_none_give_the_same_arrays(survey, prepare, assert_same, label, none):
    formula = "chosen ~ brand + center(log(price))"
    table = prepare(with_none_rows(survey, label), formula, none=none)
    assert_same(table, prepare(survey, formula, none=True))
    assert not table.design[table.task_start[1:] - 1].any()


@pytest.mark.parametrize("answer", [4, "None", np.nan])
def test_none_as_an_answer(survey, prepare, assert_same, answer):
    data = survey.assign(chosen=[*"aaabbb", *[answer] * 5])
    assert_same(prepare(data, none=True), prepare(survey, none=True))


def test_j_plus_one_is_not_a_real_alternative_missing_from_the_task(survey, prepare):
    data = survey.assign(brand=[1, 2, 3] * 3 + [1, 2], chosen=[1] * 6 + [4] * 3 + [3] * 2)
    with pytest.raises(DataError, match="the answer '3' is not one of"):
        prepare(data, none=True)


def test_only_one_factor_keeps_all_its_levels(survey, prepare):
    data = survey.assign(pack=np.where(survey.price > 2, "large", "small"), buy=1)
    assert prepare(data, "chosen ~ pack + brand", none=True).terms == (
        "pack[large]",
        "pack[small]",
        "brand[T.b]",
        "brand[T.c]",
    )
    spanned = prepare(data, "chosen ~ brand + buy", none=True)
    assert spanned.terms == ("brand[T.b]", "brand[T.c]", "buy")


def test_a_task_without_the_tables_none_row_is_a_forced_choice(survey, prepare):
    table = prepare(with_none_rows(survey, "None").drop(index=0), none="None")
    assert_array_equal(table.task_start, [0, 3, 7, 11, 14])


def test_a_scenario_gets_its_none(survey, prepare):
    layout = prepare(with_none_rows(survey, "None"), none="None").layout
    table = layout.read(pd.DataFrame({"brand": ["b"], "price": [2]}), outcomes=False)
    assert_array_equal(table.design, [[0, 1, 0, 2], [0, 0, 0, 0]])


def test_none_is_not_added_beside_an_undeclared_one(survey, prepare):
    data = with_none_rows(survey, "neither")
    data.loc[:3, "price"] = 0
    with pytest.raises(DataError, match=r"'neither'.*pass its label"):
        prepare(data, "chosen ~ price", none=True)


def test_camera_in_both_forms(shared, prepare, assert_same):
    data = pd.read_csv(shared / "choice" / "camera.csv")
    formula = "choice ~ " + " + ".join(data.columns[4:])
    roles = {"unit": "id", "task": "task", "alternative": "alt", "none": 5}
    table = prepare(data, formula, **roles)
    assert_array_equal(table.design, data.iloc[:, 4:])
    assert_same(prepare(data[data.alt < 5], formula, **roles), table)
