"""A large network gets few rows: left alone, with L2, with dropout, and stopped early."""

from dataclasses import replace

import numpy as np

from keras_dnn.tables.names import listed
from keras_dnn.teaching.datasets import MEASURES, diabetes, split
from keras_dnn.teaching.lessons.lab import STARTS, Lab, described, loss_plot
from keras_dnn.teaching.lessons.results import Lesson, Table
from scratch_ref import Architecture, History, Settings, initialize, train
from scratch_ref.notation import Array

FEW_ROWS = 200
HELD_OUT = 1000
L2 = 0.01
DROPOUT = 0.6
WORSE_RATIO = 1.1  # a loss must be this many times another to count as worse, and not as noise


def remedy_findings(rows: Table, by_draw: dict[str, Array], training_loss: Array) -> list[str]:
    """Say whether the network overfitted when left alone, and which remedies helped.

    `by_draw` has each network's held-out losses, (draws, epochs). `training_loss` is that without a remedy.
    """
    plain = rows["none"]
    final = {name: losses[:, -1] for name, losses in by_draw.items()}
    overfitted = np.sum(final["none"] > WORSE_RATIO * by_draw["none"].min(axis=1))
    ending = "."
    if overfitted and training_loss[-1] < training_loss[0]:
        ending = ": the network was learning its rows by heart."
    helped = [name for name in ("L2", "dropout") if (WORSE_RATIO * final[name] < final["none"]).all()]
    findings = [
        f"Left alone, the network's training loss ended at {plain['training_loss']:.2g}. "
        f"Its held-out loss was lowest at epoch {plain['best_epoch']}, at {plain['best_held_out_loss']:.2f}, "
        f"and ended at {plain['held_out_loss']:.2f}. "
        f"In {overfitted} of {STARTS} draws it ended over a tenth above its best{ending}",
        f"L2 charges for large weights, and ended at {rows['L2']['held_out_loss']:.2f}. Dropout keeps units "
        f"from relying on each other, and ended at {rows['dropout']['held_out_loss']:.2f}. "
        f"{listed(helped or ['Neither'])} clearly helped in every draw.",
    ]
    if overfitted:
        findings.append(
            f"Stopping at the best epoch is a third remedy. Its {plain['best_held_out_loss']:.2f} is a "
            "little too good, since the same rows chose that epoch."
        )
    return findings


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
    lab.plan(len(networks))

    def history(arch: Architecture, seed: int) -> History:
        """Draw a few rows and the weights, train, and return the losses."""
        few, others = split(examples, FEW_ROWS, seed)
        start = initialize(arch, seed, dtype="float32")
        _, history = train(arch, start, few, settings, validation=others.part(0, HELD_OUT), seed=seed)
        lab.tick()
        return history

    training_loss = {}
    held_out_loss = {}
    by_draw = {}
    rows: Table = {}
    for name, arch in networks.items():
        runs = [history(arch, seed) for seed in lab.seeds]
        training_loss[name] = np.mean([run.loss for run in runs], axis=0)
        by_draw[name] = np.array([run.validation_loss for run in runs])
        loss = by_draw[name].mean(axis=0)
        held_out_loss[name] = loss
        rows[name] = {
            "training_loss": training_loss[name][-1],
            "held_out_loss": loss[-1],
            "best_held_out_loss": loss.min(),
            "best_epoch": int(loss.argmin()) + 1,
        }

    top = 1.3 * max(loss[-1] for loss in held_out_loss.values())
    return Lesson(
        f"A {described(big)} {activation} network of {big.size:,} parameters gets only {FEW_ROWS} rows of "
        f"the diabetes table, with Adam at rate {learning_rate:g}. L2 is {L2} and dropout {DROPOUT}. The "
        f"losses are means over {STARTS} draws of the rows and the weights.",
        {"remedy": rows},
        remedy_findings(rows, by_draw, training_loss["none"]),
        [
            loss_plot(f"Loss on the {FEW_ROWS} training rows", epochs, training_loss, top=top),
            loss_plot("Loss on held-out rows", epochs, held_out_loss, top=top),
        ],
    )
