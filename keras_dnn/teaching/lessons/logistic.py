"""Logistic regression is a network of one layer: gradient descent reaches scikit-learn's coefficients."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from keras_dnn.network.engine import KerasEngine
from keras_dnn.teaching.data import MEASURES, diabetes
from keras_dnn.teaching.lessons.results import Curves, Lesson
from scratch_ref import Architecture, Examples, Settings, initialize, train
from scratch_ref.engine import NumpyEngine
from scratch_ref.notation import Array

STEPS = 500


def descend(examples: Examples, engine: type[NumpyEngine | KerasEngine], seed: int) -> Array:
    """The weights and the bias after each step, which sees every row."""
    arch = Architecture((len(MEASURES), 1))
    settings = Settings(optimizer="momentum", learning_rate=2, epochs=STEPS, batch_size=examples.m)
    path = []
    start = initialize(arch, seed)
    train(arch, start, examples, settings, engine=engine, on_epoch=lambda net: path.append(net.parameters()))
    return np.array([np.append(parameters["W1"], parameters["b1"]) for parameters in path])


def run(seed: int) -> Lesson:
    examples = diabetes()
    exact = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-14).fit(examples.X.T, examples.Y[0])
    goal = np.append(exact.coef_, exact.intercept_)
    paths = {"NumPy": descend(examples, NumpyEngine, seed), "Keras": descend(examples, KerasEngine, seed)}
    gaps = {name: np.abs(path - goal).max(axis=1) for name, path in paths.items()}

    coefficients = {
        name: {"NumPy": paths["NumPy"][-1, i], "Keras": paths["Keras"][-1, i], "scikit-learn": goal[i]}
        for i, name in enumerate([*MEASURES, "bias"])
    }
    return Lesson(
        f"One sigmoid unit on {len(MEASURES)} standardised columns of the diabetes table, trained for "
        f"{STEPS} steps, beside scikit-learn's LogisticRegression without a penalty.",
        {
            "coefficient": coefficients,
            "engine": {name: {"largest_difference": gap[-1]} for name, gap in gaps.items()},
        },
        [
            "With L = 1 the network is ŷ = sigmoid(W @ X + b), and its cost is the cross-entropy. That is "
            "logistic regression, by another name.",
            "The cost is convex, so every method that converges ends in the same place. Gradient descent "
            f"came within {max(gap[-1] for gap in gaps.values()):.0e} of scikit-learn's Newton solver.",
        ],
        [
            Curves(
                "Closing in on scikit-learn",
                "step",
                "largest difference",
                range(1, STEPS + 1),
                gaps,
                log=True,
            )
        ],
    )
