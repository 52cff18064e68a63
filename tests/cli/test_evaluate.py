import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import keras_dnn

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1"
PARCELS = pd.read_csv(FIXTURES / "parcels.csv")


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(model, frame, *flags):
        frame.to_csv(tmp_path / "known.csv", index=False)
        path = FIXTURES / f"{model}.keras" if isinstance(model, str) else model
        return cli("evaluate", path, tmp_path / "known.csv", *flags)

    return run


def scores(run):
    assert run.status == 0, run.stderr
    return json.loads(run.stdout)["metrics"]


def test_binary(evaluate):
    y, (_, chosen), _, (_, p) = PARCELS["late"], *pd.read_csv(FIXTURES / "binary.csv").items()
    assert scores(evaluate("binary", PARCELS, "--json")) == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p),
            "roc_auc": metrics.roc_auc_score(y, p),
            "accuracy": (y == chosen).mean(),
            "precision": y[chosen == 1].mean(),
            "recall": chosen[y == 1].mean(),
        }
    )


def test_multiclass(evaluate):
    y, p = PARCELS["speed"], pd.read_csv(FIXTURES / "multiclass.csv")
    accuracy = (y == p.pop("prediction")).mean()
    assert scores(evaluate("multiclass", PARCELS.assign(speed=y.str.upper()), "--json")) == pytest.approx(
        {
            "log_loss": metrics.log_loss(y, p),
            "roc_auc": metrics.roc_auc_score(y, p, multi_class="ovr"),
            "accuracy": accuracy,
        }
    )


def test_regression(evaluate):
    error = PARCELS["days"] - pd.read_csv(FIXTURES / "regression.csv")["prediction"]
    squared = (error**2).mean()
    assert scores(evaluate("regression", PARCELS, "--json")) == pytest.approx(
        {"rmse": squared**0.5, "mae": error.abs().mean(), "r2": 1 - squared / PARCELS["days"].var(ddof=0)}
    )


@pytest.mark.parametrize(("task", "name"), [("binary", "roc_auc"), ("regression", "r2")])
def test_a_score_that_one_row_cannot_give_is_null(evaluate, task, name):
    assert scores(evaluate(task, PARCELS[:1], "--json"))[name] is None
    assert "undefined" in evaluate(task, PARCELS[:1]).stdout


def test_an_unseen_label_is_a_mistake_and_a_blank_one_is_left_out(evaluate):
    plain = scores(evaluate("multiclass", PARCELS, "--json"))
    more = pd.concat([PARCELS, PARCELS.assign(speed="lost"), PARCELS[:7].assign(speed=None)])
    run = evaluate("multiclass", more, "--json")
    assert scores(run) == pytest.approx(plain | {"accuracy": plain["accuracy"] / 2})
    assert json.loads(run.stdout)["rows"] == 120
    assert "in 60 rows: 'lost'" in run.stderr and "Left out 7 rows" in run.stderr


@pytest.mark.parametrize(
    ("frame", "flags", "cause"),
    [
        (PARCELS.drop(columns="speed"), [], "no column 'speed'"),
        (PARCELS.assign(speed="lost"), [], "holds only 'lost'"),
        (PARCELS, ["--target", "carrier"], "one of the model's inputs"),
        (PARCELS, ["--threshold", "0.2"], "two classes"),
    ],
)
def test_refusals(evaluate, frame, flags, cause):
    run = evaluate("multiclass", frame, *flags)
    assert run.status == 2 and cause in run.stderr


@pytest.mark.parametrize("dtype", [bool, float, str])
def test_a_model_fitted_in_python(evaluate, tmp_path, dtype):
    X, y, path = PARCELS.iloc[:, :6], PARCELS["late"].astype(dtype), tmp_path / "m.keras"
    fitted = keras_dnn.DNNClassifier((4,), epochs=5, members=1, engine="numpy", random_state=0).fit(X, y)
    fitted.save(path)
    expected = pytest.approx(metrics.log_loss(y, fitted.predict_proba(X)))
    assert scores(evaluate(path, PARCELS, "--json"))["log_loss"] == expected

    fitted.fit(X, np.asarray(y)).save(path)
    assert "--target" in evaluate(path, PARCELS).stderr
    assert scores(evaluate(path, PARCELS, "--target", "late", "--json"))["log_loss"] == expected
