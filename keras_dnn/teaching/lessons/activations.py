"""Sigmoid, tanh and ReLU in a 784-50-50-10 network, trained by Keras with plain SGD."""

from pathlib import Path

import numpy as np

from keras_dnn.teaching.data import accuracy, digits, mnist, split
from keras_dnn.teaching.lessons.results import Curves, Lesson
from scratch_ref import Architecture, Examples, History, Settings, initialize, train
from scratch_ref.notation import Array

RATE, BATCH = 0.1, 64


def enlarged_digits() -> Examples:
    """Each pixel becomes 3 × 3, and a margin brings the image to MNIST's 28 × 28."""
    X, Y, _ = digits()
    images = np.pad(X.reshape(8, 8, -1).repeat(3, axis=0).repeat(3, axis=1), [(2, 2), (2, 2), (0, 0)])
    return Examples(images.reshape(784, -1), Y)


def race(
    activation: str, training: Examples, validation: Examples, settings: Settings, seed: int
) -> tuple[History, list[float]]:
    """All three start from the same weights, at Keras' default scale, and see the same batches."""
    from keras_dnn.network.engine import KerasEngine  # only once the data has been read

    arch = Architecture((784, 50, 50, 10), activation, "multiclass")
    start, scores = initialize(arch, seed, initializer="glorot", dtype="float32"), []
    _, history = train(
        arch,
        start,
        training,
        settings,
        seed=seed,
        engine=KerasEngine,
        on_epoch=lambda network: scores.append(accuracy(arch, network.parameters(), validation)),
    )
    return history, scores


def moving_average(values: list[float], window: int) -> Array:
    return np.convolve(values, np.ones(window) / window, mode="valid")


def run(seed: int, data: str | Path = "digits", epochs: int | None = None) -> Lesson:
    if epochs is None:
        epochs = 40 if data == "digits" else 10  # an epoch of the digits is only 22 steps
    settings = Settings(optimizer="sgd", learning_rate=RATE, batch_size=BATCH, epochs=epochs)
    training, validation = split(enlarged_digits(), 1400, seed) if data == "digits" else mnist(data)

    rows, losses, scores = {}, {}, {}
    for name in ("sigmoid", "tanh", "relu"):
        history, scores[name] = race(name, training, validation, settings, seed)
        window = 1 + len(history.batch_loss) // 200
        losses[name] = moving_average(history.batch_loss, window)
        rows[name] = {
            "training_loss": history.loss[-1],
            "accuracy_after_one_epoch": scores[name][0],
            "accuracy": scores[name][-1],
        }

    best, second, last = sorted(rows, key=lambda name: -scores[name][-1])
    lead = round((scores[best][-1] - scores[second][-1]) * validation.m)
    source = "scikit-learn's digits, enlarged to 28 × 28" if data == "digits" else "MNIST"
    iterations = window + np.arange(len(losses[best]))
    return Lesson(
        f"784-50-50-10 on {source}: {training.m:,} images to train on and {validation.m:,} to validate. "
        f"SGD at rate {RATE} with batches of {BATCH}; epochs: {epochs}.",
        {"activation": rows},
        [
            f"The order was {', '.join(f'{name} {scores[name][-1]:.1%}' for name in (best, second, last))}.",
            "Sigmoid's slope is at most 1/4, so each layer shrinks the gradient, and at the same rate it "
            "learns more slowly. The slopes of tanh and ReLU reach 1.",
            f"Folklore has ReLU well ahead of tanh. Here {best} leads {second} by {lead} of {validation.m:,} "
            "images. Try another seed before trusting a small lead.",
        ],
        [
            Curves("Training loss", "iteration", f"mean of {window} batches", iterations, losses, log=True),
            Curves("Validation accuracy", "epoch", "share right", range(1, epochs + 1), scores),
        ],
    )
