"""How many members train, and for how long: on a large table, and under a time budget."""

import numpy as np
import pandas as pd
import pytest

import keras_dnn
from keras_dnn import DNNRegressor, InputError
from keras_dnn.tabular import config, estimators, fitting, training
from keras_dnn.tabular.ensemble import defaults, member_training, rounds

X = np.random.default_rng(0).normal(size=(2000, 3))
Y = np.sin(2 * X[:, 0]) * X[:, 1]
QUICK = {"hidden_layer_sizes": (8,), "engine": "numpy", "n_jobs": 1, "random_state": 0}


@pytest.mark.parametrize(("noise", "members"), [(3, 2), (0, 6)])
def test_a_large_table_gets_more_members_only_if_averaging_helps(noise, members, monkeypatch):
    monkeypatch.setattr(defaults, "LARGE_TABLE", 1000)
    y = X[:, 0] + X[:, 1] + noise * np.random.default_rng(1).normal(size=len(X))
    assert len(DNNRegressor(**QUICK).fit(X, y).model_.members) == members


@pytest.fixture
def clock(monkeypatch):
    """Replace time by work done: an epoch of one member on 2,000 rows takes a tenth of a second."""
    now = [0.0]
    train = member_training.train

    def timed_train(arch, parameters, examples, *arguments, **options):
        parameters, history = train(arch, parameters, examples, *arguments, **options)
        now[0] += len(history.loss) * examples.m / 20_000
        return parameters, history

    monkeypatch.setattr(member_training, "train", timed_train)
    monkeypatch.setattr(defaults, "PROCESS_STEPS", np.inf)
    for module in (config, estimators, fitting, rounds, training):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


def test_a_budget_is_kept_and_a_longer_one_gives_a_better_model(clock):
    scores = []
    for seconds in (2, 8, 80):
        clock[0] = 0
        scores.append(DNNRegressor(seconds=seconds, **QUICK).fit(X, Y).score(X, Y))
        assert 0.6 * seconds < clock[0] <= seconds
    assert scores == sorted(scores)


def test_train_shares_its_budget_between_scoring_and_fitting(clock):
    result = keras_dnn.train(
        pd.DataFrame(X, columns=list("abc")).assign(y=Y), target="y", seconds=30, **QUICK
    )
    assert 20 < clock[0] <= 30
    assert result.estimator.seconds == 30


def test_a_budget_too_short_for_an_epoch_still_gives_a_model():
    shares = []
    model = DNNRegressor(seconds=1e-6, random_state=0).fit(X, Y, on_progress=shares.append)
    assert np.isfinite(model.predict(X)).all()
    assert shares[-1] == 1


def test_a_tiny_budget_goes_to_the_epochs_of_one_member(clock, monkeypatch):
    tiny = DNNRegressor(seconds=0.8, **QUICK).fit(X, Y)
    assert len(tiny.model_.members) == 1
    monkeypatch.setattr(config, "TINY_BUDGET", 0)
    clock[0] = 0
    spread_thin = DNNRegressor(seconds=0.8, **QUICK).fit(X, Y)
    assert len(tiny.model_.histories[0].loss) > len(spread_thin.model_.histories[0].loss)
    assert tiny.score(X, Y) > spread_thin.score(X, Y)


def test_a_warm_start_keeps_all_its_members_under_a_budget():
    table = pd.DataFrame(X, columns=list("abc")).assign(y=Y)
    start = keras_dnn.train(table[:1000], target="y", members=8, epochs=2, **QUICK).estimator
    result = keras_dnn.train(table[1000:], target="y", start=start, seconds=0.01)
    assert len(result.estimator.model_.members) == 8


@pytest.mark.parametrize("seconds", [0, -1, np.inf, np.nan, "soon"])
def test_a_budget_must_be_a_positive_number(seconds):
    with pytest.raises(InputError, match="seconds"):
        DNNRegressor(seconds=seconds).fit(X, Y)
