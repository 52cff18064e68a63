import numpy as np
import pandas as pd
import pytest

import keras_dnn
from keras_dnn.tabular.inspection import importance
from keras_dnn.tabular.model_selection.scoring import Evaluation

QUICK = {"engine": "numpy", "members": 2, "hidden_layer_sizes": (16,), "epochs": 15, "batch_size": 64}


def trained(frame, folder, **options):
    frame.to_csv(folder / "t.csv", index=False)
    return keras_dnn.train(folder / "t.csv", target="y", **QUICK | options)


@pytest.mark.parametrize("metric", ["rmse", "log_loss"])
def test_it_equals_shuffling_the_table_itself(tmp_path, metric):
    random, rows = np.random.default_rng(0), 400
    x, town, day = random.normal(size=rows), random.integers(3, size=rows), random.integers(900, size=rows)
    y = 2 * x + town + day / 300
    frame = pd.DataFrame(
        {"same": 1, "town": np.array(["Ayr", "Ely", "Rye"])[town], "noise": random.random(rows)}
    )
    frame = frame.assign(day=np.datetime64("2020-01-01") + day, x=np.where(day % 9, x, np.nan))
    fold = trained(frame.assign(y=1e9 + y if metric == "rmse" else y > 2.5), tmp_path, drop=["same"]).folds[0]

    found = keras_dnn.permutation_importance(fold)
    assert (found.rows, found.shuffles, found.columns) == (fold.rows, 5, 4)
    assert (found.ranked[0].column, found.ranked[-1].column) == ("x", "noise")

    order = np.random.default_rng(0).permutation(fold.rows)
    table, y_true = fold.frame.iloc[order], fold.truth[order]
    for name, increase, _ in found.ranked:
        random = np.random.default_rng(table.columns.get_loc(name))
        copies = [table.assign(**{name: table[name].array[random.permutation(fold.rows)]}) for _ in range(5)]
        worse = Evaluation.of(fold.model, pd.concat(copies), np.tile(y_true, 5)).metrics[metric]
        assert increase == pytest.approx(worse - fold.metrics[metric], abs=1e-5)  # float32, inside


def test_a_column_learnt_by_heart_has_none_on_held_out_rows(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 21))).rename(columns={20: "y"})
    result = trained(
        frame, tmp_path, hidden_layer_sizes=(64,), epochs=60, early_stopping=False, members=1, bins=0
    )
    seen = Evaluation.of(result.estimator.model_, result.table.frame, result.table.target.to_numpy())
    on_seen, held_out = (
        keras_dnn.permutation_importance(seen),
        keras_dnn.permutation_importance(*result.folds),
    )
    assert np.mean([one.increase for one in on_seen.ranked]) > 0.1
    assert abs(np.mean([one.increase for one in held_out.ranked])) < 0.03


def test_a_wide_table_is_sampled_and_its_useful_columns_are_still_found(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 150)).round(2)).add_prefix("c")
    result = trained(frame.assign(y=frame.c7 + frame.c140), tmp_path, epochs=5, bins=0)
    monkeypatch.setattr(importance, "WORK", 1)
    found = keras_dnn.permutation_importance(*result.folds)
    assert (len(found.ranked), found.columns, found.rows, found.shuffles) == (20, 150, 300, 1)
    assert {one.column for one in found.ranked[:2]} == {"c7", "c140"}


def test_the_error_is_a_95_percent_interval(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 3)), columns=["a", "b", "y"])
    frame["y"] += frame.a
    model = trained(frame[:400], tmp_path, members=1, epochs=5).estimator
    samples = [keras_dnn.evaluate(model, frame[start : start + 200]) for start in range(400, 8000, 200)]
    _, increases, errors = zip(*(keras_dnn.permutation_importance(s).ranked[0] for s in samples), strict=True)
    assert np.mean(errors) == pytest.approx(1.96 * np.std(increases), rel=0.3)


@pytest.mark.parametrize("days", [np.arange(600), pd.date_range("2020", periods=600)])
def test_time_ranks_first_where_it_drives_a_series(tmp_path, days):
    x = np.random.default_rng(0).normal(size=600)
    frame = pd.DataFrame({"day": days, "x": x, "same": 1.5, "y": np.arange(600) / 60 + x})
    result = trained(frame[:560], tmp_path, time="day", members=1, kinds={"same": "numeric"})
    for folds in (result.folds, [keras_dnn.evaluate(result.estimator, frame[560:])]):
        found = keras_dnn.permutation_importance(*folds)
        assert found.ranked[0].column == "day"
        assert list(found.constant) == ["same"]


def test_a_slow_column_is_shuffled_with_the_whole_series(tmp_path):
    slow = np.sin(np.arange(600) / 40)
    frame = pd.DataFrame({"day": np.arange(600), "slow": slow, "y": slow})
    model = trained(frame[:590], tmp_path, time="day", drop=["day"], members=1).estimator
    last = keras_dnn.evaluate(model, frame[590:])
    within, across = (keras_dnn.permutation_importance(last, background=rows) for rows in (None, frame))
    assert across.ranked[0].increase > 5 * within.ranked[0].increase
