"""Sigmoid, tanh and ReLU, trained by Keras with plain SGD: at one rate, and then each at its own."""

from pathlib import Path

import numpy as np

from keras_dnn.teaching.datasets import digits, mnist, split
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    ahead,
    described,
    digit_network,
    listed,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson
from scratch_ref import Examples, Settings

RATES = (0.1, 0.3, 1, 3)
BATCH = 64


def enlarged_digits() -> Examples:
    """Enlarge the digits to MNIST's 28 × 28: each pixel becomes 3 × 3, and a margin is added."""
    X, Y, _ = digits()
    images = np.pad(X.reshape(8, 8, -1).repeat(3, axis=0).repeat(3, axis=1), [(2, 2), (2, 2), (0, 0)])
    return Examples(images.reshape(784, -1), Y)


def run(
    lab: Lab,
    learning_rate: float = 0.1,
    depth: int = 2,
    width: int = 50,
    activation: str = "relu",
    epochs: int | None = None,
    data: str | Path = "digits",
) -> Lesson:
    """Compare the three activations and `activation`, at the shared `learning_rate` and at their best."""
    epochs = epochs or (20 if data == "digits" else 10)  # an epoch of the digits is only 16 steps
    training, held_out = split(enlarged_digits(), 1000, lab.seed) if data == "digits" else mnist(data)
    from keras_dnn.network.engine import KerasEngine  # only once the data has been read

    networks = {
        name: digit_network(depth, width, name, 784) for name in ("sigmoid", "tanh", "relu", activation)
    }
    settings = Settings(optimizer="sgd", batch_size=BATCH, epochs=epochs)
    rates = sorted({*RATES, learning_rate})
    lab.planned = len(networks) * len(rates) * STARTS
    sweeps = {  # from the same weights, at Keras' default scale, and on the same batches
        name: lab.sweep(arch, (training, held_out), settings, rates, "glorot", engine=KerasEngine)
        for name, arch in networks.items()
    }
    shared = {name: sweep.scores(learning_rate) for name, sweep in sweeps.items()}
    own = {name: sweep.scores() for name, sweep in sweeps.items()}

    findings = [
        f"At rate {learning_rate:g}, {standings(shared)}",
        f"At each one's best rate, {standings(own)}",
    ]
    if gainers := [name for name in sweeps if ahead(own[name], shared[name])]:
        findings.append(
            f"The shared rate was unfair to {listed(gainers)}: one rate is not enough for a verdict."
        )
    if "sigmoid" in gainers and sweeps["sigmoid"].rate > learning_rate:
        findings.append(
            "Sigmoid's slope is at most 1/4, so its gradients are small, and it needs a higher rate."
        )
    rows = {name: {"accuracy": sweep.accuracy(learning_rate), **sweep.row} for name, sweep in sweeps.items()}
    first_runs = {name: sweep[learning_rate][0] for name, sweep in sweeps.items()}
    losses = {name: run.history.loss for name, run in first_runs.items() if run.parameters}
    source = "scikit-learn's digits, enlarged to 28 × 28" if data == "digits" else "MNIST"
    return Lesson(
        f"{described(networks['relu'])} on {source}: {training.m:,} images to train on and {held_out.m:,} "
        f"held out. SGD with batches of {BATCH}; epochs: {epochs}. {FAIRNESS}",
        {"activation": rows},
        findings,
        [
            Curves(
                f"Training loss at rate {learning_rate:g}",
                "epoch",
                "loss",
                range(1, epochs + 1),
                losses,
                log=True,
            ),
            Dots(f"At rate {learning_rate:g}", "held-out accuracy", "", shared),
            Dots("At the best rate", "held-out accuracy", "", own),
        ],
    )
