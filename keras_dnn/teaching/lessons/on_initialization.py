"""Zeros keep all hidden units identical, and the weights' scale sets the size of signals and gradients."""

import numpy as np

from keras_dnn.teaching.datasets import held_out_digits
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    Sweep,
    described,
    digit_network,
    sizes_at_start,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson
from scratch_ref import Settings

METHODS = ("small", "glorot", "he", "large")
RATES = (0.01, 0.1, 1)


def distinct_units(sweep: Sweep) -> int | None:
    """Count the first layer's different units after training, or return None if training diverged."""
    parameters = sweep[sweep.rate][0].parameters
    if not parameters:
        return None
    W = parameters["W1"]
    twins = [np.abs(W - w).max(axis=1) <= 1e-3 * np.abs(w).max() for w in W]  # equal but for rounding
    return len(np.unique(twins, axis=0))


def run(
    lab: Lab,
    learning_rate: float | None = None,
    depth: int = 8,
    width: int = 32,
    activation: str = "tanh",
    epochs: int = 8,
) -> Lesson:
    """Start a shallow network from zeros, and then a deep one from four scales of random weights."""
    data = held_out_digits(lab.seed)
    rates = [learning_rate] if learning_rate else RATES
    settings = Settings(optimizer="sgd", epochs=epochs)
    lab.planned = (2 + len(METHODS)) * len(rates) * STARTS

    # Sigmoid units, because tanh and ReLU put out 0 at 0, and their weights would not even move.
    shallow = digit_network(1, width, "sigmoid")
    alike = {method: lab.sweep(shallow, data, settings, rates, method) for method in ("zeros", "glorot")}
    starts = {name: {"distinct_units": distinct_units(sweep), **sweep.row} for name, sweep in alike.items()}

    deep = digit_network(depth, width, activation)
    sizes = {method: sizes_at_start(deep, method, data[0], lab.seeds) for method in METHODS}
    sweeps = {method: lab.sweep(deep, data, settings, rates, method) for method in METHODS}
    rows = {
        method: {"last_Z": s["Z"][-1], "first_gradient": s["dW"][0], "last_gradient": s["dW"][-1]}
        | sweeps[method].row
        for method, s in sizes.items()
    }

    symmetry = "Units that start alike get the same gradient, and stay alike."
    if distinct := starts["zeros"]["distinct_units"]:
        symmetry += f" From zeros, the {width} units ended as copies of {distinct}."
    scores = {method: sweep.scores() for method, sweep in sweeps.items()}
    first = ", ".join(f"{row['first_gradient']:.0e} from {method}" for method, row in rows.items())

    def size_by_layer(symbol: str) -> Curves:
        lines = {method: sizes[method][symbol] for method in METHODS}
        return Curves(f"{symbol} at the start", "layer", "size", range(1, deep.L + 1), lines, log=True)

    return Lesson(
        f"A {described(shallow)} sigmoid network learns digits from zeros and from random weights. Then a "
        f"{described(deep)} {activation} network starts from four scales: “small” has a standard deviation "
        f"of 0.01, and “large” of 1. Plain SGD, {epochs} epochs. {FAIRNESS}",
        {"start": starts, activation: rows},
        [
            f"{symmetry} {standings({name: sweep.scores() for name, sweep in alike.items()})}",
            "Every layer multiplies the signal by its weights on the way forward, and the gradient on the "
            f"way back, so their scale compounds. Before any training, the size of dW1 is {first}.",
            f"After training, {standings(scores)}",
        ],
        [
            size_by_layer("Z"),
            size_by_layer("dW"),
            Dots("After training", "held-out accuracy", "", scores),
        ],
    )
