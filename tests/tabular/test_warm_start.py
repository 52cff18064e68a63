"""Warm start: continuing to train a model on new rows."""

import numpy as np
import pandas as pd
import pytest

import keras_dnn

pytestmark = pytest.mark.filterwarnings("ignore::keras_dnn.DataWarning")
WARM_START = {"epochs": 30, "engine": "numpy", "n_jobs": 1}
QUICK = {"hidden_layer_sizes": (32,), "members": 2, **WARM_START}


def rmse(model, frame):
    return np.sqrt(np.mean((model.predict(frame) - frame.y) ** 2))


def sizes(low, high, seed, noise=1):
    random = np.random.default_rng(seed)
    size = random.uniform(low, high, 600)
    return pd.DataFrame({"size": size, "y": 3 * size + noise * random.normal(size=600)})


def patients(first, count, seed):
    """Draw six visits for each patient. A patient has the same offset in every table."""
    who = np.repeat(np.arange(first, first + count), 6)
    x = np.random.default_rng(seed).normal(size=len(who))
    offsets = 10 * np.random.default_rng(0).normal(size=200)
    noise = np.random.default_rng(seed + 9).normal(size=len(who))
    y = 3 * x + offsets[who] + noise
    return pd.DataFrame({"patient": [f"P{k}" for k in who], "x": x, "y": y})


def test_a_trend_is_not_added_twice():
    model = keras_dnn.train(sizes(0, 100, 0), target="y", **QUICK).estimator
    model = keras_dnn.train(sizes(50, 150, 1), start=model, **WARM_START).estimator
    assert rmse(model, sizes(0, 150, 2)) < 3  # the noise is 1, and a doubled trend costs about 80
    model = keras_dnn.train(sizes(120, 260, 1), start=model, **WARM_START).estimator
    assert rmse(model, sizes(0, 260, 2)) < 3


def test_known_subjects_and_rows_are_remembered(tmp_path):
    old = patients(0, 100, 1)
    earlier = keras_dnn.train(old, target="y", group="patient", **QUICK).estimator
    keras_dnn.train(patients(100, 40, 2), start=earlier, **WARM_START).estimator.save(tmp_path / "m.keras")
    later = keras_dnn.load(tmp_path / "m.keras")
    assert rmse(later, patients(0, 100, 3)) < 1.1 * rmse(earlier, patients(0, 100, 3))
    assert rmse(later, patients(100, 40, 4)) < 2
    assert "trained on these rows" in keras_dnn.evaluate(later, old).verdict


def test_intervals_allow_for_the_change_from_month_to_month():
    def month(number, level):
        random = np.random.default_rng(number)
        days = pd.Timestamp(2024, number, 1) + pd.to_timedelta(random.integers(28, size=300), "D")
        return pd.DataFrame({"day": days.sort_values(), "y": level + random.normal(size=300)})

    earlier = keras_dnn.train(month(1, 50), target="y", **QUICK).estimator
    later = keras_dnn.train(month(2, 60), start=earlier, **WARM_START).estimator
    march = month(3, 64)
    lower, upper = later.predict_interval(march).T
    assert ((lower <= march.y) & (march.y <= upper)).mean() > 0.85


def test_it_says_when_it_has_made_the_model_worse():
    earlier = keras_dnn.train(sizes(0, 100, 0), target="y", **QUICK).estimator
    for rate, topic in ((0.3, "worse than before"), (1e-7, "warm start")):
        options = WARM_START | {"learning_rate": rate, "epochs": 1, "schedule": "constant"}
        assert keras_dnn.train(sizes(0, 100, 1), start=earlier, **options).notices[-1].topic == topic


def test_the_earlier_model_is_overwritten_only_on_request(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes(0, 100, 0).to_csv("t.csv", index=False)
    keras_dnn.train("t.csv", target="y", **QUICK | {"epochs": 1}).estimator.save("model.keras")
    before = (tmp_path / "model.keras").read_bytes()
    command = ["train", "t.csv", "--target", "y", "--start", "model.keras"]
    command += ["--engine", "numpy", "--epochs", 1]
    assert cli(*command).status == 2
    assert (tmp_path / "model.keras").read_bytes() == before
    assert cli(*command, "--out", "model.keras").status == 0
