"""Predictions beyond the training range, with outliers, near bounds, and at extreme scales."""

import numpy as np
import pandas as pd
import pytest

import keras_dnn
from keras_dnn import DataWarning, DNNClassifier, DNNRegressor
from keras_dnn.tabular.preprocessing.outliers import inlier_range

pytestmark = pytest.mark.filterwarnings("ignore:Column .* far outside")
QUICK = {
    "hidden_layer_sizes": (32,),
    "members": 3,
    "epochs": 40,
    "engine": "numpy",
    "n_jobs": 1,
    "random_state": 0,
}


def table(y, rows=800):
    """Draw the columns x and z, and compute the target as `y(frame, random)`."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.uniform(0, 100, rows), "z": random.normal(size=rows)})
    return frame.assign(y=y(frame, random))


def fitted(frame, **options):
    return DNNRegressor(**QUICK | options).fit(frame.drop(columns="y"), frame.y)


def at(model, x, z=0.0):
    return model.predict(pd.DataFrame({"x": [x], "z": [z]}))[0]


def test_a_trend_is_extrapolated_but_not_to_an_absurd_input():
    model = fitted(table(lambda t, r: 10 * t.x + 5 * r.normal(size=len(t))))
    assert at(model, 150) == pytest.approx(1500, rel=0.05)
    assert at(model, 1e9) == pytest.approx(1000, rel=0.05)
    assert at(model, 50, z=1e9) == pytest.approx(500, rel=0.05)


def test_a_slipped_decimal_point_predicts_no_more_than_the_end_of_the_range(tmp_path):
    fitted(table(lambda t, r: 10 * t.x + 5 * r.normal(size=len(t)))).save(tmp_path / "model.keras")
    model = keras_dnn.load(tmp_path / "model.keras")
    assert at(model, 10 * 45) == pytest.approx(1000, rel=0.05)
    assert at(model, 290) == pytest.approx(2900, rel=0.1)


def test_a_trend_that_has_levelled_off_stays_level():
    model = fitted(table(lambda t, r: 10 * t.x.clip(upper=80) + 5 * r.normal(size=len(t))))
    assert at(model, 150) == pytest.approx(800, rel=0.03)


def test_without_hidden_layers_and_bins_it_is_linear_regression():
    model = fitted(table(lambda t, r: 10 * t.x), hidden_layer_sizes=(), bins=0, epochs="auto")
    assert [at(model, x) for x in (-50, 150, 1e4)] == pytest.approx([-500, 1500, 1e5], rel=0.002)


def test_an_outlier_in_a_training_feature_does_no_harm():
    frame = table(lambda t, r: 10 * t.x + 5 * r.normal(size=len(t)))
    frame.loc[7, "x"] = 1e12
    assert at(fitted(frame), 150) == pytest.approx(1500, rel=0.08)


def test_predicted_counts_add_up_to_the_true_total():
    frame = table(lambda t, r: r.poisson(0.3 * np.exp(0.5 * t.z - 0.125)), 3000)
    result = keras_dnn.train(frame, target="y", **QUICK | {"epochs": 10})
    assert result.task == "regression"
    assert result.estimator.predict(frame).sum() == pytest.approx(frame.y.sum(), rel=0.05)


def test_amounts_are_never_negative_and_shares_never_above_one():
    claims = table(lambda t, r: (t.z > 0.5) * r.exponential(1000, len(t)))
    assert fitted(claims).predict(claims).min() == 0
    shares = table(lambda t, r: (0.5 + t.z + 0.1 * r.normal(size=len(t))).clip(0, 1))
    assert np.ptp(fitted(shares).predict(shares)) == 1


def test_an_outlier_in_the_target_is_left_out_and_named(tmp_path):
    frame = table(lambda t, r: 3 * t.x + r.normal(size=len(t)))
    frame.loc[40, "y"] = 99999999
    frame.to_csv(tmp_path / "t.csv", index=False)
    result = keras_dnn.train(tmp_path / "t.csv", target="y", **QUICK | {"members": 1})
    assert [(notice.line, "99999999 on line 42" in notice) for notice in result.notices] == [(42, True)]
    assert at(result.estimator, 10) == pytest.approx(30, abs=3)
    with pytest.warns(DataWarning, match="on row 40"):
        fitted(frame, epochs=1)


@pytest.mark.parametrize(
    "draw",
    [lambda r: r.pareto(0.8, 3000), lambda r: r.lognormal(0, 3, 3000), lambda r: r.standard_cauchy(3000)],
)
def test_a_heavy_tail_is_not_taken_for_outliers(draw):
    samples = [np.sort(draw(np.random.default_rng(seed))) for seed in range(100)]
    assert sum(inlier_range(values) != (values[0], values[-1]) for values in samples) <= 1


def test_values_in_another_unit_are_counted():
    frame = table(lambda t, r: t.x)
    model = fitted(frame, epochs=1)
    notices = []
    list(keras_dnn.predict(model, frame[frame.x > 3].assign(x=100 * frame.x), on_notice=notices.append))
    assert [(n.column, f"{(frame.x > 3).sum()} rows" in n) for n in notices] == [("x", True)]
    with pytest.warns(DataWarning, match="'x' lies far outside"):
        at(model, 5000)


@pytest.mark.parametrize("y", [lambda t: (t.a + t.b).round(2), lambda t: t.a * t.b], ids=["sum", "product"])
def test_columns_that_make_up_the_target_are_named(y):
    frame = pd.DataFrame(np.random.default_rng(0).uniform(1, 50, (200, 4)), columns=list("acbd")).assign(y=y)
    (notice,) = keras_dnn.train(frame, target="y", **QUICK | {"epochs": 1, "members": 1}).notices
    assert "'a', 'b' together" in notice
    assert notice.topic == "leak"


def test_class_weights_move_the_decision_of_train_and_the_probabilities_of_an_estimator():
    frame = table(lambda t, r: t.z + r.normal(size=len(t)) > 2.2, 2000)
    options = QUICK | {"class_weight": "balanced", "epochs": 15, "members": 1}
    X = frame[["x", "z"]]
    result = keras_dnn.train(frame, target="y", **options)
    assert result.estimator.predict_proba(X)[:, 1].mean() == pytest.approx(frame.y.mean(), abs=0.02)
    assert result.estimator.threshold_ == pytest.approx(frame.y.mean())
    assert result.metrics["recall"] > 0.7
    assert DNNClassifier(**options).fit(X, frame.y).predict_proba(X)[:, 1].mean() > 0.2


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scores_follow_the_scale_of_a_tiny_or_huge_target(scale):
    frame = table(lambda t, r: t.x + r.normal(size=len(t)), 100)
    options = QUICK | {"members": 1, "epochs": 5, "dtype": "float64"}
    plain, scaled = (keras_dnn.train(frame.assign(y=frame.y * s), target="y", **options) for s in (1, scale))
    for part in ("metrics", "baseline_metrics", "uncertainty"):
        assert getattr(scaled, part)["rmse"] / scale == pytest.approx(getattr(plain, part)["rmse"], rel=1e-4)
    assert scaled.metrics["r2"] == pytest.approx(plain.metrics["r2"], rel=1e-4)
