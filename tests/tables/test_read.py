import numpy as np
import pandas as pd
import pytest

from pybnp.core.errors import DataError
from pybnp.io.read import read_table

CLEAN = "id,brand,unit_price,grams\n007,Café,1.5,1200\n7,NA,0.25,900\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {"id": ["007", "7"], "brand": ["Café", "NA"], "unit_price": [1.5, 0.25]}
EXPECTED |= {"grams": [1200, 900]}


@pytest.fixture
def read(tmp_path):
    def call(text, columns=(), encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "table.csv", columns, **options)

    return call


@pytest.mark.parametrize("columns", [list(EXPECTED), []], ids=["named", "unnamed"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Panel export, week 3\n\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
    ],
)
def test_dialects(read, text, columns):
    assert read(text, columns).to_dict("list") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read(CLEAN, encoding=encoding).to_dict("list") == EXPECTED


def test_headers_come_back_as_asked(read):
    text = CLEAN.replace("id,brand,unit_price", "ID, Brand ,Unit Price")
    assert read(text, list(EXPECTED)).to_dict("list") == EXPECTED
    assert read("x,X\n1,2\n", ["X"]).to_dict("list") == {"x": [1], "X": [2]}


def test_ids_and_blanks(read):
    frame = read("a,b,c\n1.10,12345678901234567,NA\n1.1,3,2.5\n", ["c"], ids=["a", "b"])
    assert (list(frame.a), list(frame.b)) == (["1.10", "1.1"], [12345678901234567, 3])
    np.testing.assert_array_equal(frame.c, [np.nan, 2.5])


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_ambiguous_number_needs_the_option(read, cell, point, comma):
    text = f"Title\nid;x\n1;12\n2;{cell}\n"
    with pytest.raises(DataError, match=r"line 4, column 'x'.*1.234 or 1234.*decimal="):
        read(text, ["x"])
    assert read(text, ["x"], decimal=".").x[1] == point
    assert read(text, ["x"], decimal=",").x[1] == comma
    assert read(text, ["id"]).x[1] == cell


def test_a_point_in_a_plain_csv_is_decimal(read):
    assert read("id,x\n1,1.234\n").x[0] == read("x\n1.234\n").x[0] == 1.234


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Title\nid;prise\n1;2\n", "no column 'price'.*nearest names are 'prise'"),
        ("id,price\n1,2\n2,1,5\n", "line 3 has more cells"),
        ("id,price\n" + "1,2\n" * 200 + "2,1,5,6,7\n", "line 202"),
    ],
    ids=["empty", "misspelt", "long row", "late long row"],
)
def test_refusals(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text, ["id", "price"])


def test_a_stray_word_among_decimal_commas_is_the_cell_named(tmp_path, shop, prepare):
    text = shop.to_csv(sep=";", decimal=",", index=False).replace("2,5", "ask")
    (tmp_path / "shop.csv").write_text(text)
    with pytest.raises(DataError, match=r"unit 10 .*task 1 .*'ask' is not a number"):
        prepare(tmp_path / "shop.csv")


def test_workbooks(tmp_path):
    pytest.importorskip("openpyxl")
    file = tmp_path / "book.xlsx"
    with pd.ExcelWriter(file) as book:
        pd.DataFrame({"About": ["this study"]}).to_excel(book, sheet_name="Notes", index=False)
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="May", index=False, startrow=2, startcol=1)
        pd.DataFrame({"id": [1], "x": [1.234]}).to_excel(book, sheet_name="June", index=False)
    assert read_table(file, list(EXPECTED)).to_dict("list") == EXPECTED
    with pytest.raises(DataError, match=r"'May', 'June'.*sheet="):
        read_table(file, ["id"])
    assert read_table(file, ["id"], sheet="June").x[0] == 1.234


def test_parquet(tmp_path):
    pytest.importorskip("pyarrow")
    frame = pd.DataFrame(EXPECTED).rename(columns={"brand": "Brand"})
    frame.set_index("id").to_parquet(tmp_path / "table.parquet")
    assert read_table(tmp_path / "table.parquet", list(EXPECTED)).to_dict("list") == EXPECTED


def test_absent_and_damaged_files(tmp_path):
    with pytest.raises(DataError, match="no file"):
        read_table(tmp_path / "book.xlsx")
    (tmp_path / "book.xlsx").write_text("not a workbook")
    with pytest.raises(DataError, match=r"Cannot read book\.xlsx"):
        read_table(tmp_path / "book.xlsx")


def test_real_files_read_as_pandas_reads_them(shared):
    for file in [*shared.glob("choice/*.csv"), *shared.glob("density/*.csv")]:
        pd.testing.assert_frame_equal(read_table(file), pd.read_csv(file), obj=file.name)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), ("\t", "."), (";", ",")])
def test_the_last_of_many_distinct_cells_still_decides_its_column(tmp_path, separator, mark):
    count, path = 3000, tmp_path / "long.csv"
    amounts = [(at + 0.37) * 1.01 for at in range(count)]
    columns = {"plain": amounts, "blank": amounts, "stray": amounts}
    frame = pd.DataFrame(columns | {"whole": range(count), "code": range(count)})
    last = separator.join([f"1{mark}5", "NA", "refused", " 7 ", "007"])
    path.write_text(frame.to_csv(sep=separator, decimal=mark, index=False) + last)
    table = read_table(path)
    assert table["plain"].tolist() == [*amounts, 1.5]
    assert table["blank"].tolist()[:-1] == amounts and table["blank"].isna().sum() == 1
    assert table["stray"].tolist() == [*amounts, "refused"]
    assert table["whole"].tolist() == [*range(count), 7]
    assert table["code"].tolist() == [*map(str, range(count)), "007"]
    table.loc[0, ["plain", "whole"]] = 5
    assert table.loc[0, "whole"] == 5
