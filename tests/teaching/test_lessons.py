"""Each lesson is run once, as a user runs it, and its claim is held against what it measured."""

import json
from functools import cache

import keras
import numpy as np
import pytest

import keras_dnn
from keras_dnn.report.figures import inline_svg
from keras_dnn.teaching.data import mnist
from keras_dnn.teaching.lessons import LESSONS

lesson = cache(keras_dnn.lesson)


def measured(name, table, column):
    return {row: values[column] for row, values in lesson(name).measurements[table].items()}


def test_one_layer_reaches_scikit_learns_coefficients():
    goal = measured("logistic", "coefficient", "scikit-learn")
    assert goal["HbA1c"] > 1
    for engine in ("NumPy", "Keras"):
        assert measured("logistic", "coefficient", engine) == pytest.approx(goal, abs=1e-8)


def test_loops_give_the_same_numbers_in_far_more_steps_of_python():
    assert max(measured("vectorization", "way", "largest_difference").values()) < 1e-12
    three, two, one, none = measured("vectorization", "way", "python_lines").values()
    assert three > 64 * 32 * 256 > two >= 32 * 256 > one >= 256 > none


def test_linear_layers_collapse_and_tanh_separates():
    line, stack, tanh = measured("nonlinearity", "network", "held_out_accuracy").values()
    _, stack_gap, tanh_gap = measured("nonlinearity", "network", "gap_to_one_layer").values()
    assert stack_gap < 1e-12 < 1 < tanh_gap
    assert stack == pytest.approx(line, abs=0.02)
    assert stack < 0.92 < 0.98 < tanh


def test_zeros_stay_identical_and_large_weights_saturate():
    assert measured("initialization", "start", "distinct_units") == {"zeros": 1, "glorot": 32}
    saturated = measured("initialization", "tanh", "saturated")
    assert saturated["glorot"] < 0.01 < 0.5 < saturated["large"]
    first, last = (
        measured("initialization", "tanh", f"{end}_gradient")["large"] for end in ("first", "last")
    )
    assert first > 10 * last
    relu = measured("initialization", "relu", "first_gradient")
    assert relu["small"] < 1e-10 < relu["glorot"] < relu["he"] < 1 < relu["large"]


def test_sigmoid_learns_more_slowly_than_tanh_and_relu():
    loss, accuracy = (measured("activations", "activation", key) for key in ("training_loss", "accuracy"))
    assert loss["sigmoid"] > 3 * max(loss["tanh"], loss["relu"])
    assert 0.85 < accuracy["sigmoid"] < min(accuracy["tanh"], accuracy["relu"])


def test_some_depth_beats_width_and_regularisation_curbs_overfitting():
    sizes, accuracy = (
        measured("depth", "shape", "parameters"),
        measured("depth", "shape", "held_out_accuracy"),
    )
    assert max(sizes.values()) < 1.15 * min(sizes.values())
    assert accuracy["4 × 15"] > 0.1 + max(accuracy["1 × 200"], accuracy["16 × 7"])
    plain, *remedies = lesson("depth").measurements["remedy"].values()
    assert plain["training_loss"] < 0.1 < 1.3 * plain["best_held_out_loss"] < plain["held_out_loss"]
    assert all(remedy["held_out_loss"] < 0.75 * plain["held_out_loss"] for remedy in remedies)


def test_optimizers_beat_plain_descent_and_keras_departs_from_the_textbook():
    cost = measured("optimizers", "optimizer", "final_cost")
    assert cost["sgd"] > 5 * max(cost["momentum"], cost["nesterov"], cost["adam"])
    usual, tiny = (measured("optimizers", "Keras / textbook", f"g={g}, step 1") for g in ("1", "1e-06"))
    assert usual == pytest.approx({"momentum": 10, "rmsprop": 1, "adam": 1}, rel=1e-4)
    assert tiny["adam"] == pytest.approx((1e-6 + 1e-7) / (1e-6 + 1e-7 / np.sqrt(0.001)), rel=1e-4)
    assert tiny["rmsprop"] == pytest.approx((np.sqrt(1e-13) + 1e-7) / np.sqrt(1e-13 + 1e-7), rel=1e-4)


def test_both_implementations_give_one_model_that_matches_the_baselines():
    assert measured("diabetes", "engines", "largest_difference")["NumPy and Keras"] < 1e-9
    auc, loss = measured("diabetes", "model", "roc_auc"), measured("diabetes", "model", "log_loss")
    assert auc["Keras network"] > 0.93
    assert loss["Keras network"] < loss["logistic regression"] == pytest.approx(0.233, abs=0.001)


@pytest.mark.parametrize("name", LESSONS)
def test_every_lesson_has_plain_numbers_and_a_plot(name):
    result = lesson(name)
    assert json.loads(json.dumps(result.measurements, allow_nan=False)) == result.measurements
    svg = inline_svg(keras_dnn.lesson_plot(result))
    assert all(panel.title in svg for panel in result.panels)


IMAGES, LABELS = np.full((3, 28, 28), 51, np.uint8), np.array([4, 0, 9], np.uint8)
ARRAYS = {"x_train": IMAGES, "y_train": LABELS, "x_test": IMAGES[:2], "y_test": LABELS[:2]}


def test_mnist_from_a_file_or_from_keras(tmp_path, monkeypatch):
    np.savez(tmp_path / "mnist.npz", **ARRAYS)
    monkeypatch.setattr(
        keras.datasets.mnist, "load_data", lambda: ((IMAGES, LABELS), (IMAGES[:2], LABELS[:2]))
    )
    for training, test in (mnist(tmp_path / "mnist.npz"), mnist("mnist")):
        np.testing.assert_allclose(training.X, np.full((784, 3), 0.2))
        assert test.Y.argmax(axis=0).tolist() == [4, 0]


def test_a_failed_download_names_the_way_out(monkeypatch):
    def offline():
        raise Exception("URL fetch failure")

    monkeypatch.setattr(keras.datasets.mnist, "load_data", offline)
    with pytest.raises(OSError, match="Give the path of mnist"):
        mnist("mnist")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES}, "not a copy of mnist"),
        (ARRAYS | {"x_test": IMAGES[:2] / 255}, "of uint8"),
        (ARRAYS | {"y_train": LABELS + 1}, "label from 0 to 9"),
    ],
)
def test_a_file_that_is_not_mnist(tmp_path, arrays, message):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        mnist(tmp_path / "other.npz")
