import json

import numpy as np
import pyarrow as pa
import pytest

from keras_dnn.tables import Column
from keras_dnn.tables.levels import few_levels, many_levels
from keras_dnn.tabular.export.model_file.records import from_json, to_json

DISTINCT = [1000 + 7 * row for row in range(60)]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("customerID", DISTINCT, "ignored"),
        ("account_no", DISTINCT, "ignored"),
        ("instant", range(1, 61), "ignored"),
        ("user", [f"u{row}" for row in range(60)], "ignored"),
        ("user", [f"u{row}" for row in range(60_000)], "ignored"),
        ("remark", [f"said this and that {row} times, twice" for row in range(60)], "text"),
        ("nothing", ["", "NA"], "ignored"),
        ("salary", DISTINCT, "numeric"),
        ("amount_paid", DISTINCT, "numeric"),
        ("year", range(1960, 2020), "numeric"),
        ("age", range(60), "numeric"),
        ("hr", list(range(24)) * 5, "numeric"),
        ("constant", [5, "", 5], "numeric"),
        ("store_id", [11, 12, 13] * 9, "categorical"),
        ("children", [0, 1, 2, "3+"] * 9, "categorical"),
        ("class", ["1st", "2nd", "3rd"] * 3, "categorical"),
        ("seat", ["1A", "2B", "3C", "4D"] * 3, "categorical"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kind(column, name, cells, kind):
    table = column(cells, name)
    assert table.columns[0].kind == kind
    assert any(notice.startswith(f"Ignored {name!r}") for notice in table.notices) == (kind == "ignored")


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["None", "NA", "Some", "?", ""], ["NA", "None", "Some"]),
        (["02116", "2116", "02116"], ["02116", "2116"]),
        (["Male", " male", "MALE", "Male", "Female"], ["Female", "Male"]),
        (["Yes", "Yes", "TRUE", "y", "No", "NA"], ["No", "Yes"]),
        (["n", "f"], ["f", "n"]),
    ],
)
def test_levels(column, cells, levels):
    assert list(column(cells).frame["x"].cat.categories) == levels


def test_stray_cells_are_named_and_stay_missing_at_prediction(column, again):
    table = column([*DISTINCT, "14.6 9", "Broken", "inf"])
    assert table.missing["x"] == 3
    assert "'14.6 9' (line 62), 'Broken' (line 63), 'inf' (line 64)" in table.notices[0]
    np.testing.assert_array_equal(again(table, "x,y\n BROKEN,a\n4,b\n")["x"], [np.nan, 4])


def test_numbers_that_end_up_as_text_are_reported(column):
    table = column([f"{n} kg" for n in range(20)] * 3 + [f"{n} lb" for n in range(20)] * 2)
    assert table.columns[0].kind == "categorical"
    assert "'0 lb' (line 62)" in table.notices[0]


def test_overrides(read, again):
    table = read(
        "id,grade,level,town,note\n7,1,-999.0,x,a\n8,2,0,unknown,b\n9,1,4,z,c\n",
        kinds={"ID": "numeric", "grade": "categorical"},
        missing={"level": [-999, "0"], "town": "Unknown"},
        drop=["note"],
    )
    assert [column.kind for column in table.columns] == [
        "numeric",
        "categorical",
        "numeric",
        "categorical",
        "ignored",
    ]
    assert (table.missing["level"], table.missing["town"]) == (2, 1)
    assert again(table, "id,grade,level,town\n1,2,-999,UNKNOWN\n").isna().sum().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": ["xx"]}, "Did you mean 'x'"),
        ({"kinds": {"x": "prose"}}, "must be one of numeric"),
        ({"kinds": {"x": "numeric"}}, "line 2: 'u0' is not"),
        ({"decimal": ";"}, "decimal mark"),
    ],
)
def test_bad_overrides(column, options, message):
    with pytest.raises(ValueError, match=message):
        column([f"u{row}" for row in range(20)], **options)


def test_columns_survive_json(read):
    table = read(
        "a;b;c;d\n1.234,5 €;13.01.2024;007;x\n2,5 €;01.02.2024;012;y\n", missing={"a": 0}, target="d"
    )
    for column in (*table.columns, table.target_column):
        assert from_json(Column, json.loads(json.dumps(to_json(column))), "a column") == column


@pytest.mark.parametrize(
    "damage", [{"kind": "prose"}, {"name": 5}, {"missing": [1]}, {"new": 1}, {"digits": 10**9}]
)
def test_damaged_columns_are_refused(damage):
    with pytest.raises(ValueError, match=r"(?i)column|kind|damaged"):
        from_json(Column, {"name": "x", "kind": "numeric"} | damage, "a column")


def test_a_level_has_one_name_alone_and_among_many():
    column, cells = Column("x", "categorical"), [f"A{chr(code)}z" for code in range(1, 0xA000)]
    (codes, names), alone = many_levels(column, pa.array(cells)), few_levels(column, cells)
    assert (codes.tolist(), names.tolist()) == (alone.codes.tolist(), alone.names)
