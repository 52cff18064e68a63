"""Depth against width on held-out data; then over-fitting, and what L2 and dropout do about it."""

from dataclasses import replace

import numpy as np

from keras_dnn.teaching.data import MEASURES, accuracy, diabetes, split
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson
from scratch_ref import Architecture, Examples, History, Settings, initialize, train

SHAPES = {"1 × 200": [200], "2 × 26": [26] * 2, "4 × 15": [15] * 4, "16 × 7": [7] * 16}  # layers × units
STARTS, FEW_ROWS, EPOCHS = 3, 200, 150


def spirals(m: int, seed: int) -> Examples:
    """Two arms that wind round each other three times."""
    random = np.random.default_rng(seed)
    arm, radius = np.arange(m) % 2, np.sqrt(random.random(m))
    angle = np.pi * (6 * radius + arm)
    X = 2 * radius * np.array([np.cos(angle), np.sin(angle)])
    return Examples(X + random.normal(scale=0.04, size=X.shape), arm[None])


def spiral_score(arch: Architecture, seed: int) -> float:
    training, held_out = split(spirals(2000, seed), 1000, seed)
    settings = Settings(learning_rate=0.01, schedule="cosine", epochs=120, batch_size=64)
    parameters, _ = train(arch, initialize(arch, seed), training, settings, seed=seed)
    return accuracy(arch, parameters, held_out)


def overfit(arch: Architecture, seed: int) -> History:
    training, others = split(diabetes(), FEW_ROWS, seed)
    settings = Settings(learning_rate=0.002, epochs=EPOCHS)
    return train(
        arch, initialize(arch, seed), training, settings, validation=others.part(0, 2000), seed=seed
    )[1]


def run(seed: int) -> Lesson:
    shapes, scores = {}, {}
    for name, hidden in SHAPES.items():
        arch = Architecture((2, *hidden, 1))
        scores[name] = [spiral_score(arch, seed + i) for i in range(STARTS)]
        shapes[name] = {"parameters": arch.size, "held_out_accuracy": float(np.mean(scores[name]))}

    big = Architecture((len(MEASURES), 64, 64, 1))
    histories = {
        "none": overfit(big, seed),
        "L2": overfit(replace(big, l2=0.01), seed),
        "dropout": overfit(replace(big, dropout=0.6), seed),
    }
    remedies = {
        name: {
            "training_loss": h.loss[-1],
            "held_out_loss": h.validation_loss[-1],
            "best_held_out_loss": min(h.validation_loss),
            "best_epoch": h.kept_epoch,
        }
        for name, h in histories.items()
    }

    ranking = sorted(shapes, key=lambda name: -shapes[name]["held_out_accuracy"])
    plain, epochs = remedies["none"], range(1, EPOCHS + 1)
    top = 1.3 * plain["held_out_loss"]
    return Lesson(
        f"ReLU networks of about the same size (hidden layers × units) learn two spirals, {STARTS} times "
        f"each. Then one of {big.size:,} parameters gets only {FEW_ROWS} rows of the diabetes table.",
        {"shape": shapes, "remedy": remedies},
        [
            f"After the same training, from best to worst: {', '.join(ranking)}. Each layer folds what the "
            "one before has folded, so a few layers do more with the same parameters. But deeper is not "
            "always better: a very deep, thin network is hard to train.",
            "Left alone, the big network learns its rows by heart. Its held-out loss was "
            f"{plain['best_held_out_loss']:.2f} at epoch {plain['best_epoch']} and rose to "
            f"{plain['held_out_loss']:.2f}, while its training loss fell to {plain['training_loss']:.2g}.",
            f"L2 charges for large weights, and ended at {remedies['L2']['held_out_loss']:.2f}. Dropout "
            "keeps units from relying on each other, and ended at "
            f"{remedies['dropout']['held_out_loss']:.2f}. Stopping at the best epoch is a third remedy.",
        ],
        [
            Dots("Two spirals", "held-out accuracy", "hidden layers × units", scores),
            Curves(
                f"Loss on the {FEW_ROWS} training rows",
                "epoch",
                "loss",
                epochs,
                {n: h.loss for n, h in histories.items()},
                top=top,
            ),
            Curves(
                "Loss on held-out rows",
                "epoch",
                "loss",
                epochs,
                {n: h.validation_loss for n, h in histories.items()},
                top=top,
            ),
        ],
    )
