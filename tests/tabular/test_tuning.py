import math
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import keras_dnn
from keras_dnn.tabular.model_selection import trials
from keras_dnn.tabular.model_selection.candidates import candidates

QUICK = {"engine": "numpy", "epochs": 3, "members": 1}


def xor_table(path, rows=300):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])
    frame.assign(y=np.where(frame.a * frame.b > 0, "same", "other")).to_csv(path, index=False)
    return keras_dnn.read_table(path, target="y")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return xor_table(tmp_path_factory.mktemp("tuning") / "xor.csv")


def queue(**fixed):
    return candidates(fixed, np.random.default_rng(0))


def test_every_round_of_candidates_compares_the_depths():
    assert [len(c["hidden_layer_sizes"]) for c in queue()] == [0, *[1, 2, 3, 4] * 15]
    assert len({tuple(sorted(c.items())) for c in queue()}) == 61
    assert {(c["hidden_layer_sizes"][0], c["activation"]) for c in queue()[1:5]} == {(64, "silu")}
    assert {c["activation"] for c in queue()[5:13]} == {"silu", "relu", "tanh"}
    assert len({c["hidden_layer_sizes"][0] for c in queue()[5:13]}) >= 3


def test_what_is_fixed_is_not_searched():
    assert all(c.keys() == {"hidden_layer_sizes"} for c in queue(activation="elu"))
    assert queue(hidden_layer_sizes=(8,)) == [{"activation": name} for name in ("silu", "relu", "tanh")]
    assert {len(c["hidden_layer_sizes"]) for c in queue(activation=("relu", "tanh"))} == {2}
    assert queue(hidden_layer_sizes=()) == queue(hidden_layer_sizes=8, activation="elu") == [{}]


def test_xor_needs_a_hidden_layer(table):
    result = keras_dnn.tune(table, trials=3, engine="numpy", epochs=15, batch_size=32, bins=0)
    assert [trial.mean for trial in result.trials] == sorted(trial.mean for trial in result.trials)
    assert result.trials[-1].parameters == {"hidden_layer_sizes": ()}
    assert result.trials[-1].mean > 0.65 and result.best.mean < 0.3
    assert result.estimator.hidden_layer_sizes == result.best.parameters["hidden_layer_sizes"]
    assert len(result.estimator.model_.members) > 2  # the trials had two


def test_a_trial_and_the_refit_are_what_train_gives(table):
    """So every trial has the same folds, and the winner has learnt from every row."""
    result = keras_dnn.tune(table, trials=2, positive="other", **QUICK)
    for trial in reversed(result.trials):
        trained = keras_dnn.train(table, positive="other", **QUICK, **trial.parameters)
        losses = [log_loss(fold.truth, fold.outputs) for fold in trained.folds]
        assert trial.scores == pytest.approx(losses, rel=1e-9)
        assert trial.std == pytest.approx(np.std(losses, ddof=1))
    ours, theirs = (r.estimator.predict_proba(table.frame) for r in (result, trained))
    np.testing.assert_array_equal(ours, theirs)


def test_a_large_table_still_has_a_spread(tmp_path):
    result = keras_dnn.tune(xor_table(tmp_path / "large.csv", rows=10_000), trials=1, **QUICK | {"epochs": 1})
    assert len(set(result.best.scores)) == 3


def test_a_diverging_trial_does_not_end_the_search(table):
    options = QUICK | {"optimizer": "sgd", "hidden_layer_sizes": (8, 8)}
    good, bad = keras_dnn.tune(table, grid={"learning_rate": [1e9, 0.1]}, **options).trials
    assert (good.parameters, good.error) == ({"learning_rate": 0.1}, None)
    assert bad.mean is None and "diverged" in bad.error
    with pytest.raises(ValueError, match="Every trial diverged"):
        keras_dnn.tune(table, learning_rate=1e9, **options)


def test_the_deadline_stops_a_trial_midway_but_never_the_first(table):
    options = {"engine": "numpy", "members": 1, "hidden_layer_sizes": (4,), "early_stopping": False}
    result = keras_dnn.tune(table, seconds=0.2, grid={"epochs": [1, 10**6, 10**6, 2]}, **options)
    assert [trial.parameters for trial in result.trials] == [{"epochs": 1}]
    assert result.notices == ["The time ran out after 1 of 4 trials."]
    assert len(keras_dnn.tune(table, seconds=1e-9, **QUICK).trials) == 1


def test_a_deadline_travels_as_the_time_that_is_left(monkeypatch):
    monkeypatch.setattr(trials.time, "monotonic", lambda: 100.0)
    sent = pickle.dumps(trials.Deadline(5))
    monkeypatch.setattr(trials.time, "monotonic", lambda: 7.0)
    assert pickle.loads(sent).left == 5


@pytest.mark.filterwarnings("ignore:.*have been cancelled")
def test_ctrl_c_stops_the_trials_that_are_running(table, monkeypatch):
    running, stopped, check = threading.Event(), threading.Event(), trials.Deadline.check

    def watched(deadline, share):
        if deadline.left < 0:
            stopped.set()
        elif deadline.left < math.inf:
            running.set()
        check(deadline, share)

    def interrupt(share):
        running.wait(30)
        raise KeyboardInterrupt

    monkeypatch.setattr(trials.Deadline, "check", watched)
    options = {"engine": "numpy", "members": 1, "early_stopping": False, "n_jobs": 2, "seconds": 600}
    with pytest.raises(KeyboardInterrupt):
        keras_dnn.tune(table, grid={"epochs": [1, 10**6]}, on_progress=interrupt, **options)
    assert stopped.wait(30)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 0}, "trials"),
        ({"seconds": 0}, "above 0 seconds"),
        ({"seconds": math.nan}, "above 0 seconds"),
        ({"grid": {"depth": [1]}}, "cannot vary 'depth'"),
        ({"grid": {"epochs": [1]}, "epochs": 2}, "cannot vary 'epochs'"),
        ({"grid": {"activation": ["relu", "soft"]}}, "soft"),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(ValueError, match=message):
        keras_dnn.tune(table, **options)
