"""Long steps can push a unit to where its slope is 0 for every example. Then no gradient reaches it."""

import numpy as np

from keras_dnn.teaching.datasets import held_out_digits
from keras_dnn.teaching.lessons.lab import (
    FLAT,
    STARTS,
    Lab,
    accuracy_plot,
    column,
    dead_units,
    described,
    digit_network,
    first_weights,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Lesson, Table
from scratch_ref import Architecture, Examples, Settings
from scratch_ref.notation import Array

RATE_DIVISOR = 30  # the second run's rate is this many times lower


def track_dead_units(
    lab: Lab, arch: Architecture, data: tuple[Examples, Examples], settings: Settings, seed: int
) -> tuple[Array, float]:
    """Train one network. Return a mask of dead units, (epochs + 1, units), and the final accuracy."""
    states = [first_weights(arch, seed, "auto")]
    run = lab.run(arch, data, settings, seed, on_epoch=lambda network: states.append(network.parameters()))
    dead = [np.concatenate(dead_units(arch, parameters, data[0].X)) for parameters in states]
    dead += dead[-1:] * (settings.epochs + 1 - len(dead))  # a run that blew up stays as it was last seen
    return np.array(dead), run.accuracy


def death_findings(rows: Table) -> list[str]:
    """Compare the shares of dead units. The rows are the high rate, the low rate and the other activation."""
    high_rate, low_rate, other = rows
    high = rows[high_rate]
    dead = column(rows, "dead_at_end")
    deaths = (
        f"With {high_rate}, {high['dead_at_start']:.0%} of the hidden units were dead at the start, and "
        f"{dead[high_rate]:.0%} at the end. With {low_rate} it ended at {dead[low_rate]:.0%}, and "
        f"with {other} at {dead[other]:.0%}."
    )
    if dead[high_rate] > dead[low_rate] + 0.1:
        deaths += " So it was the length of the steps that killed them."
    if not dead[high_rate] and not high["came_back"]:
        return [deaths]
    return [
        deaths,
        "A dead unit gets no gradient, so only momentum or a change in the layers before can revive it. "
        f"With {high_rate}, {high['came_back']:.0%} of the units were dead at some time and alive at "
        "the end.",
    ]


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
    cases = [(activation, learning_rate), (activation, learning_rate / RATE_DIVISOR), (remedy, learning_rate)]
    lab.plan(len(cases))

    rows: Table = {}
    curves = {}
    scores = {}
    for g, rate in cases:
        name = f"{g} at {rate:.2g}"
        arch = digit_network(depth, width, g)
        settings = Settings(learning_rate=rate, epochs=epochs)
        runs = [track_dead_units(lab, arch, data, settings, seed) for seed in lab.seeds]
        masks, scores[name] = zip(*runs, strict=True)
        dead = np.hstack(masks)  # (epochs + 1, the units of all starts)
        curves[name] = dead.mean(axis=1)
        rows[name] = {
            "dead_at_start": dead[0].mean(),
            "dead_at_end": dead[-1].mean(),
            "came_back": (dead.any(axis=0) & ~dead[-1]).mean(),
            "held_out_accuracy": np.mean(scores[name]),
        }

    return Lesson(
        f"A {described(arch)} network learns digits with Adam for {epochs} epochs, from {STARTS} starts. A "
        f"unit is dead if its slope is below {FLAT:g} at every training image. A run that blows up scores 0.",
        {"network": rows},
        [*death_findings(rows), standings(scores)],
        [
            Curves("Dead units", "epoch", "share of hidden units", range(epochs + 1), curves),
            accuracy_plot("Each start", scores),
        ],
    )
