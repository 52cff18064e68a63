"""Long steps can push a unit to where its slope is 0 for every example. Then no gradient reaches it."""

import numpy as np

from keras_dnn.teaching.datasets import held_out_digits
from keras_dnn.teaching.lessons.lab import (
    FLAT,
    STARTS,
    Lab,
    dead_units,
    described,
    digit_network,
    first_weights,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson, Table
from scratch_ref import Architecture, Examples, Settings
from scratch_ref.notation import Array

GENTLER = 30  # the second run's rate is this many times lower


def track_dead_units(
    lab: Lab, arch: Architecture, data: tuple[Examples, Examples], settings: Settings, seed: int
) -> tuple[Array, float]:
    """Train one network. Return a mask of dead units, (epochs + 1, units), and the final accuracy."""
    states = [first_weights(arch, seed, "auto")]
    run = lab.run(arch, data, settings, seed, on_epoch=lambda network: states.append(network.parameters()))
    dead = [np.concatenate(dead_units(arch, parameters, data[0].X)) for parameters in states]
    dead += dead[-1:] * (settings.epochs + 1 - len(dead))  # a run that blew up stays as it was last seen
    return np.array(dead), run.accuracy


def run(
    lab: Lab,
    learning_rate: float = 0.1,
    depth: int = 3,
    width: int = 32,
    activation: str = "relu",
    epochs: int = 15,
) -> Lesson:
    """Count dead units at a high rate, at a lower one, and with another activation."""
    data = held_out_digits(lab.seed)
    remedy = "relu" if activation == "leaky_relu" else "leaky_relu"
    cases = [(activation, learning_rate), (activation, learning_rate / GENTLER), (remedy, learning_rate)]
    lab.planned = len(cases) * STARTS

    rows: Table = {}
    curves = {}
    scores = {}
    for g, rate in cases:
        name = f"{g} at {rate:.2g}"
        arch = digit_network(depth, width, g)
        settings = Settings(learning_rate=rate, epochs=epochs)
        runs = [track_dead_units(lab, arch, data, settings, seed) for seed in lab.seeds]
        masks, scores[name] = zip(*runs, strict=True)
        dead = np.hstack(masks)
        curves[name] = dead.mean(axis=1)
        rows[name] = {
            "dead_at_start": dead[0].mean(),
            "dead_at_end": dead[-1].mean(),
            "came_back": (dead.any(axis=0) & ~dead[-1]).mean(),
            "held_out_accuracy": np.mean(scores[name]),
        }

    bold, gentle, other = rows
    first, second, third = rows.values()
    findings = [
        f"With {bold}, {first['dead_at_start']:.0%} of the hidden units were dead at the start, and "
        f"{first['dead_at_end']:.0%} at the end. With {gentle} it ended at {second['dead_at_end']:.0%}, and "
        f"with {other} at {third['dead_at_end']:.0%}."
    ]
    if first["dead_at_end"] > second["dead_at_end"] + 0.1:
        findings[0] += " So it was the length of the steps that killed them."
    if first["dead_at_end"] or first["came_back"]:
        findings.append(
            "A dead unit gets no gradient, so only momentum or a change in the layers before can revive it. "
            f"With {bold}, {first['came_back']:.0%} of the units were dead at some time and alive at the end."
        )
    return Lesson(
        f"A {described(arch)} network learns digits with Adam for {epochs} epochs, from {STARTS} starts. A "
        f"unit is dead if its slope is below {FLAT:g} at every training image. A run that blows up scores 0.",
        {"network": rows},
        [*findings, standings(scores)],
        [
            Curves("Dead units", "epoch", "share of hidden units", range(epochs + 1), curves),
            Dots("Each start", "held-out accuracy", "", scores),
        ],
    )
