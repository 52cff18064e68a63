"""Spellings of a level are merged, unless the data shows that they differ."""

import numpy as np
import pandas as pd
import pytest

from keras_dnn.tables import describe_frame, read_table

RNG = np.random.default_rng(0)
ROWS = 400
GENOTYPE = RNG.choice(["BB", "Bb", "bb", "Ww"], ROWS)
CITY = RNG.choice(["Paris", "PARIS", "paris", "Lyon"], ROWS)
X = pd.Series(GENOTYPE).map({"BB": 0, "Bb": 1, "bb": 2, "Ww": 3}) + RNG.normal(0, 0.5, ROWS)


def levels(table, name):
    return sorted(table.frame[name].cat.categories)


@pytest.mark.parametrize("target", [X, X > 1], ids=["number", "class"])
def test_levels_stay_apart_where_the_target_differs(target):
    frame = pd.DataFrame({"genotype": GENOTYPE, "city": CITY, "y": target})
    table = read_table(frame, target="y")
    assert levels(table, "genotype") == ["BB", "Bb", "Ww", "bb"]
    assert [level.lower() for level in levels(table, "city")] == ["lyon", "paris"]
    assert [(notice.column, notice.options[0].value) for notice in table.notices] == [
        ("genotype", True),
        ("city", False),
    ]
    columns = describe_frame(frame.drop(columns="y"), target=target)
    assert [column.exact_spelling for column in columns] == [True, False]


def test_classes_stay_apart_where_a_feature_differs():
    table = read_table(pd.DataFrame({"x": X, "y": GENOTYPE}), target="y")
    assert (table.task, table.target.tolist()) == ("multiclass", GENOTYPE.tolist())
    assert read_table(pd.DataFrame({"x": X, "y": CITY}), target="y").task == "binary"


def test_one_code_in_three_spellings_is_three_levels():
    frame = pd.DataFrame(
        {"a": ["AA", "Aa", "aa"] * 3, "y": ["CC", "Cc", "cc", "cc", "CC", "Cc"] + ["cc"] * 3}
    )
    table = read_table(frame, target="y")
    assert (len(levels(table, "a")), len(table.target_column.labels)) == (3, 3)


@pytest.mark.parametrize("labels", [["yes", "no"], ["spam", "ham"]])
def test_a_typists_habit_makes_no_new_classes(labels):
    branch = np.arange(ROWS) % 2
    y = [
        label.upper() if loud else label for label, loud in zip(RNG.choice(labels, ROWS), branch, strict=True)
    ]
    assert read_table(pd.DataFrame({"branch": branch, "y": y}), target="y").task == "binary"


def test_the_user_has_the_last_word():
    frame = pd.DataFrame({"genotype": GENOTYPE, "city": CITY, "y": X})
    for merge, count in ((True, 2), (False, 4)):
        table = read_table(frame, target="y", merge_spellings=merge)
        assert (len(levels(table, "genotype")), len(levels(table, "city")), table.notices) == (
            count,
            count,
            [],
        )


def test_versions_that_read_as_one_number_stay_apart():
    version = RNG.choice(["1.1", "1.10", "beta"], ROWS)
    table = read_table(pd.DataFrame({"v": version, "y": version == "1.10"}), target="y")
    assert levels(table, "v") == ["1.1", "1.10", "beta"]


def test_chance_differences_among_many_levels_do_not_keep_spellings_apart():
    towns = [spelling for k in range(100) for spelling in [f"Town{k}", f"TOWN{k}"] * 6]
    y = np.random.default_rng(0).integers(2, size=len(towns))
    y[:12] = [0, 1] * 6  # in one town of a hundred, the spelling happens to match the target
    table = read_table(pd.DataFrame({"town": towns, "y": y}), target="y")
    assert table.frame["town"].nunique() == 100
