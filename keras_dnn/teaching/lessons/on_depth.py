"""Networks of one size and different depths learn two spirals, each at its own best rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from keras_dnn.tables.names import listed
from keras_dnn.teaching.datasets import spirals, split
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    Sweep,
    accuracy_plot,
    ahead,
    column,
    dead_units,
    scores_of,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Lesson, Table
from scratch_ref import Architecture, Settings
from scratch_ref.notation import Array

RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
EPOCH_FACTOR = 4  # the shallowest network is trained again for this many times the epochs


def same_size(depth: int, width: int, activation: str) -> Architecture:
    """Find the network of this depth that is nearest in parameters to one hidden layer of this width."""
    shallow = Architecture((2, width, 1))
    shapes = [Architecture((2, *[units] * depth, 1), activation) for units in range(1, width + 1)]
    return min(shapes, key=lambda arch: abs(arch.size - shallow.size))


def runs_with_a_dead_layer(arch: Architecture, sweep: Sweep, X: Array) -> int:
    """Count the runs that ended with all units of some layer dead. They give one answer to everything."""
    trained = [run.parameters for runs in sweep.values() for run in runs if run.parameters]
    return sum(any(map(np.all, dead_units(arch, parameters, X))) for parameters in trained)


def depth_verdict(scores: dict[str, list[float]], longer: list[float]) -> str:
    """Say whether depth's lead remains when the shallowest network, the first, trains for longer."""
    shallow, *deeper = scores
    leaders = [name for name in deeper if ahead(scores[name], scores[shallow])]
    still_ahead = [name for name in leaders if ahead(scores[name], longer)]
    if not leaders:
        return "No deeper network was clearly ahead of it, so these runs show no gain from depth."
    if not still_ahead:
        return "No deeper network is clearly ahead of that, so what depth bought here was speed."
    if ahead(longer, scores[shallow]):
        return f"So part of depth's lead was only speed, though that is still behind {listed(still_ahead)}."
    return f"More training did not clearly help it, and it stays behind {listed(still_ahead)}."


def depth_findings(sweeps: dict[str, Sweep], longer: Sweep, rates: Sequence[float], rows: Table) -> list[str]:
    """Rank the shapes, and say what the rate, longer training and dead layers did to the ranking."""
    scores = scores_of(sweeps)
    opening = "At this rate" if len(rates) == 1 else "At each one’s best rate"
    findings = [f"{opening}, {standings(scores)}"]

    winners = {rate: max(sweeps, key=lambda name: sweeps[name].accuracy(rate)) for rate in rates}
    if len(set(winners.values())) > 1:
        each_winner = listed(f"{winner} at {rate:g}" for rate, winner in winners.items())
        findings.append(f"One shared rate would have decided the winner: {each_winner}.")

    shallow = next(iter(sweeps))
    verdict = depth_verdict(scores, longer.scores())
    findings.append(
        f"With {EPOCH_FACTOR} times the epochs, {shallow} scores {longer.accuracy():.1%}. {verdict}"
    )

    dead_runs = column(rows, "runs_with_a_dead_layer")
    if hurt := [f"{count} of {name}" for name, count in dead_runs.items() if count]:
        findings.append(
            f"Of each shape's {len(rates) * STARTS} runs, {listed(hurt)} ended with a layer in which every "
            "unit is dead. Nothing gets past such a layer. That is a failure of training, and says nothing "
            "of what the shape could represent."
        )
    return findings


def run(
    lab: Lab,
    learning_rate: float | None = None,
    depth: int = 16,
    width: int = 200,
    activation: str = "relu",
    epochs: int = 120,
) -> Lesson:
    """Compare depths. `depth` is that of the deepest network, and `width` that of the shallowest."""
    shapes = [same_size(d, width, activation) for d in sorted({1, 2, 4, depth}) if d <= max(depth, 2)]
    networks = {f"{arch.L - 1} × {arch.layer_sizes[1]}": arch for arch in shapes}
    data = split(spirals(3000, lab.seed), 1000, lab.seed)
    rates = [learning_rate] if learning_rate else RATES
    settings = Settings(schedule="cosine", epochs=epochs, batch_size=128)
    lab.plan(len(networks) * len(rates) + 1)

    sweeps = {}
    rows: Table = {}
    for name, arch in networks.items():
        sweeps[name] = lab.sweep(arch, data, settings, rates)
        dead_runs = runs_with_a_dead_layer(arch, sweeps[name], data[0].X)
        rows[name] = {"parameters": arch.size, **sweeps[name].row, "runs_with_a_dead_layer": dead_runs}
    shallow = next(iter(networks))
    longer = lab.sweep(
        shapes[0], data, replace(settings, epochs=EPOCH_FACTOR * epochs), [sweeps[shallow].rate]
    )

    by_rate = {name: [sweep.accuracy(rate) for rate in rates] for name, sweep in sweeps.items()}
    return Lesson(
        f"Networks of about one size (hidden layers × units, with {activation}) learn two spirals, with Adam "
        f"for {epochs} epochs. {FAIRNESS}",
        {
            "shape": rows,
            "longer": {shallow: {"epochs": EPOCH_FACTOR * epochs, "held_out_accuracy": longer.accuracy()}},
        },
        depth_findings(sweeps, longer, rates, rows),
        [
            Curves("At each rate", "learning rate", "held-out accuracy", rates, by_rate, log_x=True),
            accuracy_plot("Each start, at the best rate", scores_of(sweeps), "hidden layers × units"),
        ],
    )
