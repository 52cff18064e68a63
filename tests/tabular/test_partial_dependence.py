from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import keras_dnn
from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.inspection import partial_dependence as module
from keras_dnn.tabular.inspection.partial_dependence import partial_dependence, periods

QUICK = {"engine": "numpy", "members": 1, "hidden_layer_sizes": (8,), "epochs": 5, "split": "random"}


@pytest.fixture(scope="module")
def trained():
    random = np.random.default_rng(0)
    words = [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"] + ["urgent"]
    frame = pd.DataFrame(
        {
            "size": random.lognormal(5, size=280).round(2),
            "colour": random.choice(np.array(["Red", "Blue", None]), 280),
            "day": pd.date_range("2020-01-06", periods=280),
            "note": [" ".join(random.choice(words, 6)) for _ in range(280)],
        }
    )
    y = np.log(frame["size"]) + 9 * (frame.day.dt.day_of_week == 6) + 5 * frame.note.str.contains("urgent")
    frame.loc[:9, "size"] = np.nan
    result = keras_dnn.train(frame.assign(y=y), target="y", **QUICK)
    return result.estimator.model_, result.table.frame


@pytest.mark.parametrize("name", ["size", "colour"])
def test_a_point_is_the_mean_prediction_with_that_value_in_every_row(trained, name):
    model, frame = trained
    (curve,), rows = partial_dependence(model, frame, [name])
    assert rows == len(frame) and 3 <= len(curve.values) <= module.POINTS
    for one, found in ((model, curve.outputs), (model.baseline_model(), curve.baseline)):
        expected = [one.outputs(frame.assign(**{name: value})).mean() for value in curve.values]
        assert found[:, 0] == pytest.approx(expected)


def test_a_date_is_shown_in_stretches_and_by_the_cycle_that_matters(trained):
    over_time, weekly = partial_dependence(*trained, ["day"]).found
    assert (over_time.by, weekly.by) == ("date", "day_of_week") and over_time.values.dtype.kind == "M"
    assert weekly.values[weekly.baseline.argmax()] == 6


def test_a_text_is_shown_by_its_words(trained):
    (curve,) = partial_dependence(*trained, ["note"]).found
    assert curve.values[curve.baseline.argmax()] == "urgent" and len(curve.values) == module.LEVELS


def test_subjects_and_columns_that_do_not_vary_are_skipped(trained):
    model, frame = trained
    model = replace(model, split=Split("group", "colour"))
    frame = frame.assign(size=np.nan, day=pd.NaT)
    assert partial_dependence(model, frame, ["colour", "size", "day"]).found == []


def test_the_work_is_bounded(trained, monkeypatch):
    monkeypatch.setattr(module, "WORK", 1)
    monkeypatch.setattr(module, "COLUMNS", 1)
    found, rows = partial_dependence(*trained, ["colour", "size"])
    assert [one.column.name for one in found] == ["colour"] and rows == module.ROWS[0]


def test_periods_are_whole_years_and_a_short_one_joins_its_neighbour():
    days = pd.date_range("2001-01-01", "2011-01-03").to_numpy()
    assert [len(rows) for rows in periods(days, 8, 30)] == [365, 365, 365, 366] * 2 + [365, 368]
