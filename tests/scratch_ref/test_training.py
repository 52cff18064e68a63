import numpy as np
import pytest

from scratch_ref import (
    Architecture,
    DivergedError,
    Examples,
    Settings,
    engine,
    initialize,
    predict,
    trace,
    train,
)
from scratch_ref.training import batches
from scratch_ref.training.batches import Plan
from scratch_ref.training.settings import OPTIMIZER_NAMES

each = pytest.mark.parametrize
ARCH = Architecture((2, 8, 1), "tanh")
START = initialize(ARCH)
X = np.random.default_rng(0).normal(size=(2, 50))
XOR = Examples(X, 1.0 * (X[:1] * X[1:] > 0))


@each("optimizer", OPTIMIZER_NAMES)
def test_each_optimizer_learns_xor(optimizer):
    rate = 0.5 if optimizer == "sgd" else 0.05
    parameters, history = train(
        ARCH, START, XOR, Settings(optimizer=optimizer, learning_rate=rate, batch_size=16)
    )
    assert np.mean(predict(ARCH, parameters, X).round() == XOR.Y) > 0.9
    assert (len(history.loss), len(history.batch_loss), history.kept_epoch) == (100, 400, 100)


def test_one_step_of_plain_descent():
    before = trace(ARCH, START, X, XOR.Y)
    after, history = train(
        ARCH, START, XOR, Settings(optimizer="sgd", learning_rate=0.5, epochs=1, batch_size=99)
    )
    assert history.loss == [pytest.approx(before["J"])]
    for name, values in initialize(ARCH).items():
        np.testing.assert_array_equal(START[name], values)
        np.testing.assert_allclose(after[name], values - 0.5 * before[f"d{name}"], atol=1e-15)


def test_an_epoch_has_each_example_once_in_a_new_order():
    plan = Plan(ARCH, Settings(batch_size=16), XOR, seed=0)
    first, second = (np.hstack([chunk.examples.X[0] for chunk in plan.epoch(n)]) for n in (0, 1))
    assert sorted(first) == sorted(second) == sorted(X[0])
    assert list(first) != list(second)


def test_the_seed_decides_the_result_and_the_length_of_a_chunk_does_not(monkeypatch):
    def W1(seed):
        arch = Architecture((2, 8, 1), dropout=0.3)
        return train(arch, START, XOR, Settings(epochs=3, batch_size=8), seed=seed)[0]["W1"].tolist()

    first, other = W1(1), W1(2)
    monkeypatch.setattr(batches, "CHUNK_STEPS", 3)
    assert W1(1) == first != other


def test_the_cosine_schedule_climbs_for_a_tenth_and_then_falls():
    rates = Settings(learning_rate=0.5, schedule="cosine").rates(np.arange(101), total_steps=100)
    assert rates[[0, 5, 10, 55, 100]] == pytest.approx([0, 0.25, 0.5, 0.25, 0])
    assert (np.diff(rates[10:]) < 0).all()


def test_early_stopping_waits_its_patience_and_returns_the_best_epoch():
    noisy = Examples(X, np.hstack([1 - XOR.Y[:, :8], XOR.Y[:, 8:]]))
    settings = Settings(learning_rate=0.02, epochs=500, patience=6)
    parameters, history = train(ARCH, START, XOR, settings, validation=noisy)
    assert 1 < history.kept_epoch == np.argmin(history.validation_loss) + 1
    assert len(history.loss) == history.kept_epoch + 6
    assert trace(ARCH, parameters, X, noisy.Y)["J"] == pytest.approx(min(history.validation_loss))


def test_progress_rises_to_1():
    shares = []
    train(ARCH, START, XOR, Settings(epochs=4), on_progress=shares.append)
    assert shares == [0.25, 0.5, 0.75, 1]


@pytest.mark.filterwarnings("error")
@each("rate", [5, 1e20])
def test_divergence_is_one_error_with_a_remedy(rate):
    arch = Architecture((2, 8, 1), "linear", "regression")
    with pytest.raises(DivergedError, match="Try a learning rate well below"):
        train(arch, START, XOR, Settings(optimizer="sgd", learning_rate=rate))


@each(
    "setting",
    [
        {"optimizer": "lion"},
        {"schedule": "step"},
        {"learning_rate": 0},
        {"learning_rate": "fast"},
        {"epochs": 0},
        {"batch_size": 2.5},
        {"momentum": 1},
        {"weight_decay": -1},
        {"patience": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=f"^{next(iter(setting))} must be"):
        Settings(**setting)


def test_validation_examples_are_checked_too():
    with pytest.raises(ValueError, match="X must be finite"):
        train(ARCH, START, XOR, Settings(), validation=Examples(X * np.nan, XOR.Y))


class OnRequest:
    def __init__(self, examples):
        self.examples, self.m, self.most = examples, examples.m, 0

    def take(self, columns):
        self.most = max(self.most, len(columns))
        return self.examples.take(columns)


def test_examples_may_be_made_a_chunk_at_a_time(monkeypatch):
    monkeypatch.setattr(batches, "CHUNK_STEPS", 2)
    settings, source = Settings(epochs=3, batch_size=8), OnRequest(XOR)
    start = initialize(ARCH, dtype="float32")
    lazily = train(ARCH, start, source, settings, validation=OnRequest(XOR))
    at_once = train(ARCH, start, XOR, settings, validation=XOR)
    np.testing.assert_equal(lazily[0], at_once[0])
    assert (lazily[1], source.most) == (at_once[1], 16)


def test_examples_made_on_request_are_checked_as_they_come():
    with pytest.raises(ValueError, match="X must be finite"):
        train(ARCH, START, OnRequest(Examples(np.where(X.max() == X, np.nan, X), XOR.Y)), Settings())


def test_updating_in_pieces_changes_nothing(monkeypatch):
    whole = train(ARCH, START, XOR, Settings(epochs=2))[0]
    monkeypatch.setattr(engine, "PIECE", 7)
    np.testing.assert_equal(train(ARCH, START, XOR, Settings(epochs=2))[0], whole)
