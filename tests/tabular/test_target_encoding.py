"""Target encoding of texts and of columns with many levels, and cyclical encoding of times."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

import keras_dnn
from keras_dnn.tabular.preprocessing.target_encoding import ridge_by_fold

QUICK = {"hidden_layer_sizes": (16,), "members": 1, "epochs": 10, "engine": "numpy"}


def reviews(letters, separator, rows=500):
    """Make up reviews, each of nine neutral words and two of the twenty that go with its label."""
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list(letters), 4)) for _ in range(300)])
    y = random.integers(2, size=rows)
    texts = [
        random.permutation([*random.choice(words[40:], 9), *random.choice(words[20 * k :][:20], 2)])
        for k in y
    ]
    return pd.DataFrame({"review": [separator.join(text) for text in texts], "y": y})


@pytest.mark.parametrize(
    ("letters", "separator"),
    [("abcdefghiklmnop", " "), ("абвгдежзиклмн", " "), ("山川日月水火木金土人口手足目耳", "")],
)
def test_a_table_of_text_alone_trains_in_any_script(letters, separator, tmp_path):
    frame = reviews(letters, separator)
    result = keras_dnn.train(frame, target="y", **QUICK)
    assert result.metrics["roc_auc"] > 0.95
    result.estimator.save(tmp_path / "m.keras")
    loaded = keras_dnn.load(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded.predict_proba(frame), result.estimator.predict_proba(frame))
    with zipfile.ZipFile(tmp_path / "m.keras") as archive:
        stored = " ".join(
            archive.read(name).decode("unicode_escape") for name in archive.namelist() if "json" in name
        )
    assert not any(cell in stored for cell in frame.review)


def test_text_that_tells_nothing_scores_as_noise():
    frame = reviews("abcdefghiklmnop", " ")
    result = keras_dnn.train(frame.assign(y=np.arange(500) % 2), target="y", **QUICK)
    assert result.metrics["log_loss"] < 0.73
    assert "no better than guessing" in result.verdict


@pytest.mark.parametrize("spell", [lambda k: f"P{k}", int], ids=["names", "numbers"])
def test_a_column_of_thousands_of_levels_is_learnt(spell):
    random = np.random.default_rng(0)
    product = random.integers(2000, size=10_000)
    frame = pd.DataFrame({"a": list(map(spell, product)), "y": (random.random(2000) > 0.5)[product]})
    assert keras_dnn.train(frame, target="y", **QUICK | {"epochs": 3}).metrics["roc_auc"] > 0.98


def test_many_levels_of_noise_get_no_input():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": random.normal(size=3000), "a": [f"P{k}" for k in random.integers(1000, size=3000)]}
    )
    model = keras_dnn.DNNRegressor(**QUICK | {"epochs": 1}).fit(X, X.x + random.normal(size=3000))
    assert {feature.column for feature in model.model_.encoder.features} == {"x"}


def test_each_folds_ridge_regression_matches_scikit_learn():
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.random((60, 25)) * (random.random((60, 25)) < 0.2))
    Y = random.normal(size=(60, 2))
    is_training = np.arange(60)[:, None] % 3 != np.arange(3)
    found = ridge_by_fold(X, Y, np.full(25, 0.7), is_training)
    for k, rows in enumerate(is_training.T):
        expected = Ridge(0.7, fit_intercept=False).fit(X[rows].toarray(), Y[rows]).coef_.T
        np.testing.assert_allclose(found[:, k], expected, atol=1e-3)


def test_a_minute_to_midnight_lies_beside_a_minute_past():
    times = pd.DataFrame({"at": [f"{k // 60}:{k % 60:02}" for k in range(0, 1440, 7)]})
    model = keras_dnn.DNNRegressor(**QUICK | {"epochs": 1, "bins": 0}).fit(times, np.arange(len(times)) % 7)
    before, after, noon = model.encode(pd.DataFrame({"at": ["23:59", "0:01", "12:00"]}))
    assert np.abs(before - after).max() < 0.01
    assert np.abs(before - noon).max() > 1
