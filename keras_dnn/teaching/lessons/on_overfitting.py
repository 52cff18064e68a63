"""A large network gets few rows: left alone, with L2, with dropout, and stopped early."""

from dataclasses import replace

import numpy as np

from keras_dnn.teaching.datasets import MEASURES, diabetes, split
from keras_dnn.teaching.lessons.lab import STARTS, Lab, described, listed
from keras_dnn.teaching.lessons.results import Curves, Lesson
from scratch_ref import Architecture, History, Settings, initialize, train

FEW_ROWS = 200
HELD_OUT = 1000
L2 = 0.01
DROPOUT = 0.6
CLEARLY = 1.1  # a loss must be this many times another to count as worse, and not as noise


def run(
    lab: Lab,
    learning_rate: float = 0.003,
    depth: int = 2,
    width: int = 64,
    activation: str = "relu",
    epochs: int = 120,
) -> Lesson:
    """Train a large network on few rows with each remedy, and follow its held-out loss."""
    big = Architecture((len(MEASURES), *[width] * depth, 1), activation)
    networks = {"none": big, "L2": replace(big, l2=L2), "dropout": replace(big, dropout=DROPOUT)}
    examples = diabetes()
    settings = Settings(learning_rate=learning_rate, epochs=epochs, batch_size=50)
    lab.planned = len(networks) * STARTS

    def history(arch: Architecture, seed: int) -> History:
        few, others = split(examples, FEW_ROWS, seed)
        start = initialize(arch, seed, dtype="float32")
        _, history = train(arch, start, few, settings, validation=others.part(0, HELD_OUT), seed=seed)
        lab.tick()
        return history

    histories = {name: [history(arch, seed) for seed in lab.seeds] for name, arch in networks.items()}
    training_loss = {name: np.mean([h.loss for h in runs], axis=0) for name, runs in histories.items()}
    by_draw = {name: np.array([h.validation_loss for h in runs]) for name, runs in histories.items()}
    held_out_loss = {name: losses.mean(axis=0) for name, losses in by_draw.items()}
    rows = {
        name: {
            "training_loss": training_loss[name][-1],
            "held_out_loss": loss[-1],
            "best_held_out_loss": loss.min(),
            "best_epoch": int(loss.argmin()) + 1,
        }
        for name, loss in held_out_loss.items()
    }

    plain = rows["none"]
    final = {name: losses[:, -1] for name, losses in by_draw.items()}
    overfitted = np.sum(final["none"] > CLEARLY * by_draw["none"].min(axis=1))
    memorised = overfitted and training_loss["none"][-1] < training_loss["none"][0]
    ending = ": the network was learning its rows by heart." if memorised else "."
    findings = [
        f"Left alone, the network's training loss ended at {plain['training_loss']:.2g}. "
        f"Its held-out loss was lowest at epoch {plain['best_epoch']}, at {plain['best_held_out_loss']:.2f}, "
        f"and ended at {plain['held_out_loss']:.2f}. "
        f"In {overfitted} of {STARTS} draws it ended over a tenth above its best{ending}",
        f"L2 charges for large weights, and ended at {rows['L2']['held_out_loss']:.2f}. Dropout keeps units "
        f"from relying on each other, and ended at {rows['dropout']['held_out_loss']:.2f}.",
    ]
    helped = [name for name in ("L2", "dropout") if (CLEARLY * final[name] < final["none"]).all()]
    findings[-1] += f" {listed(helped) if helped else 'Neither'} clearly helped in every draw."
    if overfitted:
        findings.append(
            "Stopping at the best epoch is a third remedy. "
            f"Its {plain['best_held_out_loss']:.2f} is a little "
            "too good, since the same rows chose that epoch."
        )
    x = range(1, epochs + 1)
    top = 1.3 * max(loss[-1] for loss in held_out_loss.values())
    return Lesson(
        f"A {described(big)} {activation} network of {big.size:,} parameters gets only "
        f"{FEW_ROWS} rows of the "
        f"diabetes table, with Adam at rate {learning_rate:g}. L2 is {L2} and dropout {DROPOUT}. The losses "
        f"are means over {STARTS} draws of the rows and the weights.",
        {"remedy": rows},
        findings,
        [
            Curves(f"Loss on the {FEW_ROWS} training rows", "epoch", "loss", x, training_loss, top=top),
            Curves("Loss on held-out rows", "epoch", "loss", x, held_out_loss, top=top),
        ],
    )
