"""What spreadsheets, databases and statistics packages write, in several countries."""

import numpy as np
import pandas as pd
import pytest

from keras_dnn import DNNClassifier

SALES = "shop;units;price\n" + "".join(f"{'ab'[n % 2]};{n};{n},5\n" for n in (3, 1, 4, 1, 5, 9))


@pytest.mark.parametrize(
    "last",
    [
        ";23;26,0",
        "All shops;23;26",
        ";;26",
        "Total;23;26",
        "Gesamtergebnis;;26",
        "Sum;23;26\nAverage;3,8;4,3",
    ],
)
def test_a_totals_row_is_neither_learned_nor_predicted(read, again, last):
    table = read(SALES + last)
    assert table.rows == 6 and "line 8" in table.notices[0]
    assert len(again(table, SALES + last)) == 6
    assert len(again(table, SALES + ";;\n" + last)) == 6


@pytest.mark.parametrize("last", ["a;23;30", ";40;50", "Total;2;3,5", "Average;2;", "a;23;26", "Total;;7"])
def test_a_row_that_only_resembles_a_total_is_predicted(read, again, last):
    assert len(again(read(SALES), SALES + last)) == 7


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["12.-", "13.50", "-9.–"], [12, 13.5, -9]),
        (["Fr. 12.–", "Fr. 1’300.50"], [12, 1300.5]),
        (["1.200,- €", " -   € ", "-7,10 €"], [1200, 0, -7.1]),
        ([" $-   ", "$-5.00", "$2.50"], [0, -5, 2.5]),
        (["1,5", "#NV", "#WERT!", "k.A."], [1.5, np.nan, np.nan, np.nan]),
    ],
)
def test_amounts(column, cells, expected):
    np.testing.assert_array_equal(column(cells).frame["x"], expected)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1. März 2024", "2024-03-01"),
        ("2. Okt. 2023", "2023-10-02"),
        ("03-déc.-24", "2024-12-03"),
        ("14 de enero de 2024", "2024-01-14"),
        ("15FEB2023", "2023-02-15"),
        ("15FEB2023:10:30:00", "2023-02-15 10:30"),
        ("31-JAN-24 01.15.00.000000 PM", "2024-01-31 13:15"),
        ("2024/01/31 10:15:00 AM GMT+1", "2024-01-31 09:15"),
        ("2024/01/31 10:15:00 AM GMT+5:30", "2024-01-31 04:45"),
        ("2024/01/31 10:15:00 AM EST", "2024-01-31 15:15"),
    ],
)
def test_dates(column, cell, expected):
    assert column([cell, "0000-00-00"]).frame["x"].tolist() == [pd.Timestamp(expected), pd.NaT]


def test_serial_dates_need_a_date_column_and_a_likely_year(column, again):
    assert column([45322, 41400], name="sales_to_date").columns[0].kind == "numeric"
    table = column([45322, 41400], name="Lieferdatum")
    assert table.frame["Lieferdatum"][0] == pd.Timestamp("2024-01-31")
    with pytest.raises(ValueError, match="'99999' is not a date"):
        again(table, "Lieferdatum,y\n99999,a\n")


def test_unusual_first_and_last_rows_stay(read):
    assert read("a,b\n" + "".join(f"{2**n},{3 * 2**n}\n" for n in range(14))).rows == 14
    assert read("a,b\nunknown,refused\n" + "".join(f"{n}.5,{n % 7}\n" for n in range(14))).rows == 15


def test_another_unit_is_named_as_the_cause(column, again):
    with pytest.raises(ValueError, match=r"'58%' has the wrong unit\. Write it without a unit"):
        again(column([0.5, 0.25]), "x,y\n58%,a\n")


def test_booleans_in_other_languages(column):
    assert column(["WAHR", "FALSCH"]).columns[0].boolean
    assert column(["ja", "nein"] * 2, target="x").target_column.labels == ("nein", "ja")


@pytest.mark.parametrize(("dtype", "kind"), [("boolean", "b"), ("Int64", "i"), ("bool[pyarrow]", "b")])
def test_nullable_labels_keep_their_type(dtype, kind):
    y = pd.Series([True, False] * 4).astype(dtype)
    model = DNNClassifier(engine="numpy", members=1, epochs=1).fit(np.arange(8.0)[:, None], y)
    assert model.classes_.dtype.kind == kind
