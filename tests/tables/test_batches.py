"""A file for prediction gives the values that training would have seen, or a clear error."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from keras_dnn.tables import read_batches

TRAIN = "id,Size,town,sold\n71,1.5,Bonn,yes\n72,2.25,Ulm,no\n73,4,Ulm,no\n"


@pytest.fixture
def table(read):
    return read(TRAIN, target="sold")


@pytest.mark.parametrize(
    "content",
    [
        "Size,town\n2.5,Ulm\n",
        "extra,town,Size,sold\nx,Ulm,2.50,\n",
        " TOWN ;size\nUlm;2,5\n",
        'Size,town\n"2,5",Ulm\n',
        "Prices\n\nSize\ttown\n25e-1\tUlm\n",
    ],
)
def test_one_row_matched_by_name(table, again, content):
    assert again(table, content).to_dict("list") == {"Size": [2.5], "town": ["Ulm"]}


def test_xlsx_after_csv(read, again, tmp_path):
    table = read("n;zip;rate;when\n1.234,5;02116;5%;13.01.2024\n2,5;10001;7%;01.02.2024\n")
    row = {"n": [1.234], "zip": [2116], "rate": [0.05], "when": [pd.Timestamp("2024-02-01")]}
    pd.DataFrame(row).to_excel(tmp_path / "new.xlsx", index=False)
    assert again(table, (tmp_path / "new.xlsx").read_bytes()).to_dict("list") == row | {"zip": ["02116"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Sizes,town\n2,Ulm\n", "no column 'Size'. Did you mean 'Sizes'"),
        ("Size,town\n2,Ulm\ninf,Ulm\n", "'Size', line 3: 'inf'"),
        ("Size,town\n2,Ulm\n1e999,Ulm\n", "'Size', line 3: '1e999'"),
        ("Size,town\nbig,Ulm\n", "'Size', line 2: 'big'"),
        ("Size,town\nbig,\n3,Ulm\n", "'Size', line 2: 'big'"),
        ("Size,town\n5%,Ulm\n", "'Size', line 2: '5%'"),
        ("Size,town,Size\n2,Ulm,3\n", "Two different columns"),
        ("71,1.5,Bonn\n72,2.5,Ulm\n", "no header"),
    ],
)
def test_refusals(table, again, content, message):
    with pytest.raises(ValueError, match=message):
        again(table, content)


@pytest.mark.parametrize(
    ("trained", "separator", "new", "value"),
    [
        (["28,8", "30,25"], ";", "x;y\n28,801;a\n", 28.801),
        (["28,8", "30,25"], ";", "x,y\n28.801,a\n", 28.801),
        (["1.234,5", "2,5"], ";", "x;y\n1.234;a\n", 1234),
        (["1.234,5", "2,5"], ";", "x,y\n1.234,a\n", None),
        (["1.234,5", "2,5"], ";", "x,z\n1.234,0.5\n", 1.234),
        (["1,234.5", "2.5"], ",", 'x,y\n"1,234",a\n', 1234),
        (["1,234.5", "2.5"], ",", "x;y\n1,234;a\n", None),
        (["1,234.5", "2.5"], ",", "x;z\n1,234;0,5\n", 1.234),
        (["1.5", "2.5"], ",", "x;y\n1.234;a\n", None),
        (["8GB", "4GB"], ",", "x,y\n16,a\n", 16),
        (["8GB", "4GB"], ",", "x,y\n512MB,a\n", None),
        (["8%", "4%"], ",", "x,y\n5,a\n", None),
        (["1", "0"], ",", "x,y\nTRUE,a\n", 1),
        (["13/01/2024", "01/02/2024"], ",", "x,y\n03/04/2024,a\n", pd.Timestamp("2024-04-03")),
        (["13/01/2024", "01/02/2024"], ",", "x,y\n03/04/2024,a\n03/14/2024,a\n", pd.Timestamp("2024-03-04")),
        (["13.01.2024", "01.02.2024"], ",", "x,y\n03/04/2024,a\n", None),
        (["2024-01-13", "2024-02-01"], ",", "x,y\n03/04/2024,a\n", None),
        (["2024-01-13", "2024-02-01"], ",", "x,y\n45322,a\n", pd.Timestamp("2024-01-31")),
    ],
)
def test_the_same_value_or_an_error(column, again, trained, separator, new, value):
    table = column(trained, separator=separator, target="y")
    if value is None:
        with pytest.raises(ValueError, match="'x', line 2"):
            again(table, new)
    else:
        assert again(table, new)["x"][0] == value


def test_a_later_batch_that_disproves_the_assumed_order_is_refused(column, again, small_blocks):
    table = column(["13/01/2024", "01/02/2024"], target="y")
    with pytest.raises(ValueError, match="date_order="):
        again(table, "x,y\n" + "03/04/2024,a\n" * 100 + "03/14/2024,a\n")


def test_without_a_header_the_target_may_be_left_out(read, again):
    table = read("p,5.5,7\nq,2.5,9\np,1.5,8\n", target="column_1")
    for content in ("p,4.5,6\n", ",4.5,6\n", "4.5,6\n", "column_3,column_2\n6,4.5\n"):
        assert again(table, content).to_dict("list") == {"column_2": [4.5], "column_3": [6]}
    with pytest.raises(ValueError, match="it has 4"):
        again(table, "1,p,4.5,6\n")


def test_rows_and_kept_columns_come_through_as_typed(table, save):
    [batch] = read_batches(save("ID,Size,town\n007 ,,Rom\n\n,,\n1.50,2,\n,,\n"), table.columns, keep=["id"])
    assert batch.kept.to_dict("list") == {"ID": ["007 ", "", "1.50"]}
    assert (batch.lines.tolist(), batch.missing) == ([2, 4, 5], {"Size": 2, "town": 2})


def test_batches_are_small_and_in_order(table, save, small_blocks):
    content = "Size,town\n" + "".join(f"{row},Ulm\n" if row % 7 else ",\n" for row in range(500))
    batches = list(read_batches(save(content), table.columns))
    assert max(batch.rows for batch in batches) < 100
    sizes = np.concatenate([batch.frame["Size"] for batch in batches])
    np.testing.assert_array_equal(sizes, [row if row % 7 else np.nan for row in range(500)])


def test_unlabelled_rows_at_the_end_are_all_counted(table, save, small_blocks):
    file = save("Size,town,sold\n2,Ulm,no\n" + "3,Ulm,\n" * 200)
    [batch] = read_batches(file, table.columns, target=table.target_column)
    assert sum(int(notice.split()[2]) for notice in batch.notices) == 200


def test_reading_does_not_import_the_heavy_libraries():
    code = "import sys, keras_dnn.tables; sys.exit(bool({'sklearn', 'keras'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
