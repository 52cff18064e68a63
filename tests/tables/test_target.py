import numpy as np
import pandas as pd
import pytest

from keras_dnn.tables import MAX_CLASSES, read_batches, read_table


@pytest.fixture
def target(column):
    return lambda cells, **options: column(cells, target="x", **options)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["human", "bot"], ["bot", "human"]),
        (["2", "1"], ["1", "2"]),
        (["+", "-"], ["-", "+"]),
        (["fire  ", "not fire", " fire", "FIRE", "fire"], ["not fire", "fire"]),
        (["True", "False"], ["False", "True"]),
        (["1", "1.0", "0", "1", "NA"], ["0", "1"]),
        (["None", "NA", "Mild"], ["Mild", "NA", "None"]),
        (["10", "9", "-1"] * 2, ["-1", "9", "10"]),
        (["01", "1", "02"], ["01", "1", "02"]),
        (["a"] * 5 + ["b"] * 5 + ["rare"], ["a", "b", "rare"]),
    ],
)
def test_labels_keep_their_spelling_in_a_sensible_order(target, cells, labels):
    table = target(cells)
    assert list(table.target.cat.categories) == list(table.target_column.labels) == labels
    assert table.task == ("binary" if len(labels) == 2 else "multiclass")


def test_a_target_of_one_to_five(target):
    stars = [1, 2, 3, 4, 5] * 4
    assert (target(stars).task, target(stars).task_reason) == (
        "multiclass",
        "the target has only 5 different numbers",
    )
    assert target(stars, task="regression").target.tolist() == stars
    assert target(range(40)).task == "regression"
    assert target(range(40), task="classification").task == "multiclass"


def test_blank_targets_are_left_out_and_counted(target):
    table = target(["$1.50", "", "$2.50", "?", "$9.25"])
    assert (table.target.tolist(), table.lines.tolist(), len(table.frame)) == ([1.5, 2.5, 9.25], [2, 4, 6], 3)
    assert table.notices == ["Left out 2 rows with no value for 'x' (line 3, 5)."]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["1.5", "-inf", "2.5"], {}, "line 3: '-inf' is an infinite target"),
        (["a", "A"], {}, "only the value"),
        (["", ""], {}, "empty"),
        (["a", "b", "c"], {"task": "binary"}, "needs two classes"),
        (["a", "b"], {"task": "regression"}, "line 2: 'a' is not a finite number"),
        (["a", "b"], {"task": "ranking"}, "must be one of"),
        (["a", "b"], {"drop": ["y"]}, "nothing to predict"),
        (["a", "b"], {"drop": ["x"]}, "is the target"),
        (["2024-01-01", "2024-05-01"], {}, "holds dates"),
        ([f"c{n}" for n in range(MAX_CLASSES + 1)], {}, "at most 1,000 classes"),
    ],
)
def test_refusals(target, cells, options, message):
    with pytest.raises(ValueError, match=message):
        target(cells, **options)


def test_the_target_is_found_or_suggested(read):
    assert read("a,Price \n5,1.5\n3,2.5\n", target="price").target.name == "Price"
    with pytest.raises(ValueError, match="Did you mean 'Price'"):
        read("a,Price \n5,1.5\n3,2.5\n", target="prize")


def test_a_repeated_target_is_never_a_feature(read):
    table = read("a,y,a,y\n5,p,6,p\n3,q,7,q\n", target="y")
    assert list(table.frame) == ["a", "a.1"]
    assert "Ignored 'y.1': a copy of the target. kinds= overrides that." in table.notices
    with pytest.raises(ValueError, match="Two different columns are called 'y'"):
        read("a,y,y\n5,p,q\n3,q,q\n", target="y")


def test_evaluation_spells_labels_as_training_did(target, save):
    table = target(["Yes", "No"])
    [batch] = read_batches(
        save("y,X\na,TRUE\nb,\nb,no\na,maybe\n"), table.columns, target=table.target_column
    )
    assert batch.target.tolist() == ["Yes", "No", "maybe"]
    assert list(batch.target.cat.categories) == ["No", "Yes", "maybe"]


@pytest.mark.parametrize("mean", [0.3, 1.5])
@pytest.mark.parametrize("rows", [300, 5000])
def test_counts_are_regression(mean, rows):
    for seed in range(5):
        table = read_table(
            pd.DataFrame({"x": 1.5, "y": np.random.default_rng(seed).poisson(mean, rows)}), target="y"
        )
        assert table.task == "regression"


@pytest.mark.parametrize(
    "sizes", [[50] * 3, [180] * 10, [900, 80, 20], [700, 200, 80, 20], [164, 55, 36, 35, 13]]
)
def test_class_codes_are_classes_however_uneven(sizes):
    frame = pd.DataFrame({"x": 1.5, "y": np.repeat(range(len(sizes)), sizes)})
    assert read_table(frame, target="y").task == "multiclass"


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_target_of_any_magnitude(target, scale):
    values = [scale * n for n in (1, 2, 3, 5)] * 5
    assert (target(values).task, target(values).target.tolist()) == ("regression", values)


def test_a_copy_of_the_target_under_another_name_stays_a_feature(read):
    table = read("a,b,y\n5,p,p\n3,q,q\n", target="y")
    assert (list(table.frame), table.notices) == (["a", "b"], [])


def test_an_unknown_task_and_a_missing_target_are_separate_errors(read):
    with pytest.raises(ValueError, match=r"^task= must be one of binary, .*; got 'ordinal'\.$"):
        read("a,y\n5,p\n3,q\n", target="y", task="ordinal")
    with pytest.raises(ValueError, match=r"^task='binary' needs a column to predict\. Name it with target="):
        read("a,y\n5,p\n3,q\n", task="binary")


@pytest.mark.parametrize(
    ("words", "topic", "option"),
    [(["broken"], "stray cells", "task"), ([f"w{i}x" for i in range(12)] * 2, "mixed", "missing")],
)
def test_a_notice_about_the_target_suggests_an_option_that_a_target_takes(words, topic, option):
    y = [str(1.5 * i) for i in range(40)] + words
    frame = pd.DataFrame({"x": np.arange(len(y)) % 7 / 3, "y": y})
    (notice,) = (notice for notice in read_table(frame, target="y").notices if notice.topic == topic)
    assert [suggested.name for suggested in notice.options] == [option]
