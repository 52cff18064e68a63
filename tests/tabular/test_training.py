import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import keras_dnn
from keras_dnn.tabular import fitting, training
from keras_dnn.tabular.model_selection.baseline import PENALTIES
from keras_dnn.tabular.preparation import SplitRequest
from keras_dnn.tabular.problem import load_problem

SMALL = {"hidden_layer_sizes": (8,), "epochs": 5, "members": 1, "engine": "numpy"}
MEMORISER = {
    "hidden_layer_sizes": (64,),
    "activation": "relu",
    "epochs": 40,
    "batch_size": 64,
    "learning_rate": 0.03,
    "dropout": 0.0,
    "weight_decay": 0.0,
    "early_stopping": False,
}


def noise(rows, columns=3):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x")


@pytest.fixture
def train(tmp_path):
    def run(frame, *estimator, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return keras_dnn.train(tmp_path / "t.csv", *estimator, target="y", **SMALL | options)

    return run


@pytest.mark.parametrize("copies", [1, 2])
def test_shuffled_labels_score_at_chance_although_the_model_learns_them_by_heart(train, copies):
    frame = pd.concat([noise(300, 30).assign(y=np.arange(300) % 2)] * copies)
    result = train(frame, **MEMORISER)
    assert result.estimator.score(frame, frame["y"]) > 0.95
    assert abs(result.metrics["roc_auc"] - 0.5) < 0.12
    assert any("Exact copies of an earlier row: 300" in n for n in result.notices) == (copies == 2)


def test_the_scores_are_those_of_the_held_out_rows(train):
    frame = noise(100).assign(y=lambda t: np.where(t.x0 + t.x1**3 > 0, "yes", "no"))
    result = train(frame)
    assert sorted(np.concatenate([fold.frame.index for fold in result.folds])) == list(range(100))
    assert result.metrics["roc_auc"] == pytest.approx(roc_auc_score(result.truth, result.outputs), abs=1e-15)
    assert result.metrics["log_loss"] == pytest.approx(log_loss(result.truth, result.outputs))

    fold, others = result.folds[0], frame.drop(result.folds[0].frame.index)
    assert_array_equal(fold.model.classes[fold.truth], frame["y"][fold.frame.index])
    X, held_out = fold.model.encode(others), fold.model.encode(fold.frame)
    inputs = np.flatnonzero(fold.model.baseline.parameters["W1"]).max() + 1  # with or without the bins
    fits = [
        LogisticRegression(C=1 / penalty, max_iter=200).fit(X[:, :inputs], others["y"])
        for penalty in PENALTIES
    ]
    gaps = [
        np.abs(fit.predict_proba(held_out[:, :inputs])[:, 1:] - fold.baseline.outputs).max() for fit in fits
    ]
    assert min(gaps) < 1e-9


def test_held_out_rows_have_no_say_in_the_model_that_scores_them(train):
    frame = noise(60).assign(y=lambda t: t.x0 + t.x1)
    before = train(frame).folds[0]
    frame.loc[before.frame.index] *= 7
    assert_array_equal(train(frame).folds[0].model.outputs(before.frame), before.outputs)


def test_the_saved_model_is_the_estimator_fitted_on_every_row(train):
    frame = noise(50).round(3).assign(y=lambda t: (t.x0 + t.x1).round(3))
    given = keras_dnn.DNNRegressor(**SMALL, activation="tanh", random_state=3)
    result = train(frame, given)
    assert not hasattr(given, "model_")
    features = frame.drop(columns="y")
    assert_allclose(result.estimator.predict(frame), given.fit(features, frame["y"]).predict(features))
    assert result.baseline_metrics["r2"] > 0.9


def test_both_engines_predict_the_same_on_the_diabetes_table():
    table = keras_dnn.read_table(Path(__file__).parents[2] / "data" / "diabetes.csv", target="Outcome")
    ours, theirs = (
        keras_dnn.train(table, **SMALL | {"engine": engine, "dtype": "float64"})
        for engine in ("numpy", "keras")
    )
    assert_allclose(theirs.outputs, ours.outputs, rtol=0, atol=1e-10)
    assert_allclose(*(r.estimator.predict_proba(table.frame) for r in (theirs, ours)), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("validation_rows", "rows_for_intervals"),
    [(None, 200), (50, 50), (10, 40)],
    ids=["the folds", "a validation table", "the member's own fold, if that table is too short"],
)
def test_intervals_are_fitted_once(train, monkeypatch, validation_rows, rows_for_intervals):
    calls = []
    fit_intervals = fitting.fit_intervals

    def record(model, held_out):
        calls.append(len(held_out.outputs))
        return fit_intervals(model, held_out)

    monkeypatch.setattr(fitting, "fit_intervals", record)
    monkeypatch.setattr(training, "fit_intervals", record)
    frame = noise(250).assign(y=lambda t: t.x0 + np.sin(t.x1))
    validation = frame.tail(validation_rows) if validation_rows else None
    model = train(frame[:200], validation=validation).estimator
    assert calls == [rows_for_intervals]
    assert model.predict_interval(frame).shape == (250, 2)


def test_an_estimator_settles_the_task(train):
    frame = noise(40).assign(y=np.arange(40) % 5 + 1)
    assert train(frame).task == "multiclass"
    assert train(frame, keras_dnn.DNNRegressor()).task == "regression"


@pytest.mark.parametrize(
    ("y", "scored"),
    [("ab", 0), ("abc", 0), ("aab", 2), ("aabb", 4), ("aaaaabbbbbc", 10), ([1.5, 2.5, 4.0], 3)],
    ids=str,
)
def test_tiny_tables_and_lone_classes_train(train, y, scored):
    result = train(noise(len(y)).assign(y=list(y)), header=True, members="auto")
    assert result.scored_rows == scored
    json.dumps([result.metrics, result.baseline_metrics], allow_nan=False)
    assert any("only one row" in notice for notice in result.notices) == (scored < len(y))
    if isinstance(y, str):
        assert result.estimator.classes_.tolist() == sorted(set(y))


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "0"], [0, 1]),
        (["1.0", "-1.0"], [-1, 1]),
        (["TRUE", "FALSE"], [False, True]),
        (["10", "9", "8"], [8, 9, 10]),
        (["01", "02"], ["01", "02"]),
        (["no", "Yes", "maybe"], ["Yes", "maybe", "no"]),
    ],
)
def test_labels_become_the_values_that_they_look_like(train, labels, classes):
    found = train(noise(12).assign(y=np.resize(labels, 12))).estimator.classes_
    assert repr(found.tolist()) == repr(classes)


def test_positive_threshold_and_class_weight_go_by_label(train):
    frame = noise(200).assign(y=lambda t: (t.x0 + 0.4 * np.sin(t.index) > 0.8).astype(int))
    plain, turned = train(frame, epochs=40), train(frame, epochs=40, positive=0, threshold=1e-9)
    assert turned.estimator.classes_.tolist() == [0, 1] and turned.estimator.positive_ == 0
    assert turned.metrics["roc_auc"] > 0.9
    assert turned.metrics["recall"] == turned.baseline_metrics["recall"] == 1
    heavy = train(frame, epochs=40, positive=0, class_weight={"1": 20})
    assert heavy.estimator.class_weight == {1: 20}
    assert heavy.estimator.predict(frame).sum() > plain.estimator.predict(frame).sum()


@pytest.mark.parametrize(
    ("y", "leak"),
    [(lambda t: t.x0 > 0, lambda t: np.where(t.y, "sick", "well")), (lambda t: t.x0**3, lambda t: 3 - t.y)],
)
def test_a_column_that_gives_the_target_away_is_named(train, y, leak):
    (notice,) = train(noise(60).assign(y=y, leak=leak)).notices
    assert "'leak' gives the target away" in notice


@pytest.mark.filterwarnings("error")
def test_many_small_classes_raise_no_warning(train):
    assert train(noise(60).assign(y=[f"c{row // 2}" for row in range(60)])).metrics["log_loss"] > 0


def test_progress_rises_to_one(train):
    shares = []
    train(noise(30).assign(y=np.arange(30) % 2), on_progress=shares.append)
    assert shares == sorted(shares) and shares[0] < 0.2 and shares[-1] == 1


def test_misuse_is_named(tmp_path):
    noise(9).assign(y=list("abc") * 3).to_csv(path := tmp_path / "t.csv", index=False)
    table = keras_dnn.read_table(path, target="y")
    with pytest.raises(ValueError, match="target="):
        keras_dnn.train(path)
    with pytest.raises(TypeError, match="epoch"):
        keras_dnn.train(table, epoch=3)
    with pytest.raises(TypeError, match="estimators"):
        keras_dnn.train(table.frame.to_numpy())
    with pytest.raises(ValueError, match="task='regression'"):
        keras_dnn.train(table, keras_dnn.DNNRegressor())


def test_the_numbers_are_held_once_and_the_table_is_as_it_was_read():
    frame = noise(60).assign(day=pd.date_range("2020-01-01", periods=60), kind=list("abc") * 20)
    table, dataset, *_ = load_problem(frame, {}, {"target": "x2"}, SplitRequest())
    pd.testing.assert_frame_equal(table.frame, keras_dnn.read_table(frame, target="x2").frame)
    assert np.shares_memory(table.frame["x0"].to_numpy(), dataset.inputs.numbers)
