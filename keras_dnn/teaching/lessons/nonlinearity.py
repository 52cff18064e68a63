"""Stacked linear layers collapse into one. A tanh layer separates what a line cannot."""

import numpy as np
from sklearn.datasets import make_moons

from keras_dnn.teaching.data import accuracy, split
from keras_dnn.teaching.lessons.results import Boundary, Lesson, Panel
from scratch_ref import Architecture, Examples, Settings, forward, initialize, predict, train
from scratch_ref.notation import Array, Parameters

NETWORKS = {
    "2-1": Architecture((2, 1)),
    "2-8-8-1, linear": Architecture((2, 8, 8, 1), "linear"),
    "2-16-1, tanh": Architecture((2, 16, 1), "tanh"),
}


def collapse(arch: Architecture, parameters: Parameters) -> tuple[Array, Array]:
    """The single W and b that do what all the layers would do without their activations."""
    W, b = parameters["W1"], parameters["b1"]
    for l in range(2, arch.L + 1):
        W, b = parameters[f"W{l}"] @ W, parameters[f"W{l}"] @ b + parameters[f"b{l}"]
    return W, b


def run(seed: int) -> Lesson:
    points, labels = make_moons(800, noise=0.12, random_state=seed)
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    training, held_out = split(Examples(points.T, labels[None]), 400, seed)
    plane = np.array(np.meshgrid(*[np.linspace(-2.3, 2.3, 120)] * 2))

    rows: dict[str, dict[str, float]] = {}
    panels: list[Panel] = []
    for name, arch in NETWORKS.items():
        settings = Settings(learning_rate=0.1, schedule="cosine", epochs=60)
        parameters, _ = train(arch, initialize(arch, seed), training, settings, seed=seed)
        W, b = collapse(arch, parameters)
        ZL = forward(arch, parameters, held_out.X)[f"Z{arch.L}"]
        score = accuracy(arch, parameters, held_out)
        rows[name] = {"held_out_accuracy": score, "gap_to_one_layer": np.abs(ZL - (W @ held_out.X + b)).max()}
        probability = predict(arch, parameters, plane.reshape(2, -1)).reshape(plane.shape[1:])
        panels.append(Boundary(f"{name}: {score:.1%} right", "x₁", "x₂", plane, probability, *held_out[:2]))

    _, linear, tanh = rows.values()
    return Lesson(
        "Three networks learn to tell two interlocking half-moons apart.",
        {"network": rows},
        [
            "W2 @ (W1 @ X + b1) + b2 is (W2 @ W1) @ X + (W2 @ b1 + b2), which is one layer. Multiplied out, "
            f"the three linear layers give the same logits to within {linear['gap_to_one_layer']:.0e}.",
            f"So they can only draw a straight line, and got {linear['held_out_accuracy']:.1%} right. One "
            f"tanh layer bends the boundary between the moons, and got {tanh['held_out_accuracy']:.1%}.",
        ],
        panels,
    )
