"""Zeros keep all hidden units identical, large weights saturate, and the scale sets the gradients' size."""

import numpy as np

from keras_dnn.teaching.data import accuracy, digits, split
from keras_dnn.teaching.lessons.results import Curves, Lesson, Panel
from scratch_ref import Architecture, Examples, Settings, initialize, trace, train
from scratch_ref.notation import Array, Parameters

UNITS = 32
DEEP = (64, *[64] * 9, 10)
LAYERS = range(1, len(DEEP))
METHODS = ("small", "lecun", "glorot", "he", "large")


def start(arch: Architecture, method: str, seed: int) -> Parameters:
    if method == "large":  # a standard deviation of 1
        return {name: 100 * values for name, values in start(arch, "small", seed).items()}
    return initialize(arch, seed, initializer=method)


def symmetry(method: str, training: Examples, held_out: Examples, seed: int) -> dict[str, float]:
    """Sigmoid units, because tanh and ReLU put out 0 at 0, and their weights would not even move."""
    arch = Architecture((64, UNITS, 10), "sigmoid", "multiclass")
    settings = Settings(optimizer="sgd", learning_rate=0.5, epochs=15)
    parameters, _ = train(arch, start(arch, method, seed), training, settings, seed=seed)
    W = parameters["W1"]
    twins = np.abs(W[:, None] - W).max(axis=2) < 1e-9
    return {
        "distinct_units": len(np.unique(twins, axis=0)),
        "held_out_accuracy": accuracy(arch, parameters, held_out),
    }


def first_pass(activation: str, method: str, examples: Examples, seed: int) -> tuple[Array, Array]:
    """The root mean square of each dW, and all hidden activations, before any training."""
    arch = Architecture(DEEP, activation, "multiclass")
    tensors = trace(arch, start(arch, method, seed), examples.X, examples.Y)
    sizes = [np.sqrt(np.mean(tensors[f"dW{l}"] ** 2)) for l in LAYERS]
    return np.array(sizes), np.array([tensors[f"A{l}"] for l in LAYERS[:-1]])


def run(seed: int) -> Lesson:
    training, held_out = split(digits(), 1400, seed)
    tables = {"start": {method: symmetry(method, training, held_out, seed) for method in ("zeros", "glorot")}}
    panels: list[Panel] = []
    for activation in ("tanh", "relu"):
        tables[activation], lines = {}, {}
        for method in METHODS:
            lines[method], A = first_pass(activation, method, held_out, seed)
            stuck = {"saturated": float(np.mean(np.abs(A) > 0.99))} if activation == "tanh" else {}
            tables[activation][method] = {
                "first_gradient": lines[method][0],
                "last_gradient": lines[method][-1],
                **stuck,
            }
        panels.append(
            Curves(f"Gradients at the start, {activation}", "layer", "size of dW", LAYERS, lines, log=True)
        )

    zeros, large, relu = tables["start"]["zeros"], tables["tanh"]["large"], tables["relu"]
    return Lesson(
        f"A 64-{UNITS}-10 network learns digits from two starts. Then one pass runs through {len(LAYERS)} "
        'layers for each initializer. "small" has a standard deviation of 0.01, and "large" of 1.',
        tables,
        [
            f"Units that start alike get the same gradient, and stay alike. From zeros, the {UNITS} units "
            f"ended as copies of {zeros['distinct_units']}, and got {zeros['held_out_accuracy']:.0%} right.",
            f"Large weights pushed {large['saturated']:.0%} of the tanh outputs past ±0.99, where the slope "
            "is almost 0. Yet the gradient does not vanish: on the way back the weights outweigh the slopes, "
            f"and dW1 is {large['first_gradient'] / large['last_gradient']:,.0f} times the last layer's.",
            "Small weights shrink the signal forward and the gradient backward. With ReLU, dW1 is "
            f"{relu['small']['first_gradient']:.0e}, against {relu['he']['first_gradient']:.0e} from He's.",
        ],
        panels,
    )
