"""Networks of one size and different depths learn two spirals, each at its own best rate."""

from dataclasses import replace

from keras_dnn.teaching.datasets import spirals, split
from keras_dnn.teaching.lessons.lab import (
    FAIRNESS,
    STARTS,
    Lab,
    LessonRun,
    ahead,
    dead_units,
    listed,
    standings,
)
from keras_dnn.teaching.lessons.results import Curves, Dots, Lesson
from scratch_ref import Architecture, Settings
from scratch_ref.notation import Array

RATES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
PATIENCE = 4  # times the epochs, for the shallowest network's second chance


def same_size(depth: int, width: int, activation: str) -> Architecture:
    """Find the network of this depth that is nearest in parameters to one hidden layer of this width."""
    shallow = Architecture((2, width, 1))
    shapes = [Architecture((2, *[units] * depth, 1), activation) for units in range(1, width + 1)]
    return min(shapes, key=lambda arch: abs(arch.size - shallow.size))


def has_dead_layer(arch: Architecture, run: LessonRun, X: Array) -> bool:
    """Tell whether all units of some layer are dead. The network then gives one answer to everything."""
    return run.parameters is not None and any(dead.all() for dead in dead_units(arch, run.parameters, X))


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
    lab.planned = (len(networks) * len(rates) + 1) * STARTS

    sweeps = {name: lab.sweep(arch, data, settings, rates) for name, arch in networks.items()}
    lost = {}
    rows = {}
    for name, arch in networks.items():
        sweep = sweeps[name]
        lost[name] = sum(has_dead_layer(arch, run, data[0].X) for runs in sweep.values() for run in runs)
        rows[name] = {"parameters": arch.size, **sweep.row, "runs_with_a_dead_layer": lost[name]}
    scores = {name: sweep.scores() for name, sweep in sweeps.items()}
    shallow, *deeper = networks
    longer = lab.sweep(shapes[0], data, replace(settings, epochs=PATIENCE * epochs), [sweeps[shallow].rate])

    opening = "At this rate" if learning_rate else "At each one’s best rate"
    findings = [f"{opening}, {standings(scores)}"]
    winners = {f"{rate:g}": max(sweeps, key=lambda name: sweeps[name].accuracy(rate)) for rate in rates}
    if len(set(winners.values())) > 1:
        each_winner = listed(f"{winner} at {rate}" for rate, winner in winners.items())
        findings.append(f"One shared rate would have decided the winner: {each_winner}.")
    findings.append(f"With {PATIENCE} times the epochs, {shallow} scores {longer.accuracy():.1%}.")
    leaders = [name for name in deeper if ahead(scores[name], scores[shallow])]
    still = [name for name in leaders if ahead(scores[name], longer.scores())]
    if not leaders:
        findings[-1] += " No deeper network was clearly ahead of it, so these runs show no gain from depth."
    elif not still:
        findings[-1] += " No deeper network is clearly ahead of that, so what depth bought here was speed."
    elif ahead(longer.scores(), scores[shallow]):
        findings[-1] += (
            f" So part of depth's lead was only speed, though that is still behind {listed(still)}."
        )
    else:
        findings[-1] += f" More training did not clearly help it, and it stays behind {listed(still)}."
    if hurt := [f"{count} of {name}" for name, count in lost.items() if count]:
        findings.append(
            f"Of each shape's {len(rates) * STARTS} runs, {listed(hurt)} ended with a layer in which every "
            "unit is dead. Nothing gets past such a layer. That is a failure of training, and says nothing "
            "of what the shape could represent."
        )
    by_rate = {name: [sweep.accuracy(rate) for rate in rates] for name, sweep in sweeps.items()}
    return Lesson(
        f"Networks of about one size (hidden layers × units, with {activation}) learn two spirals, with Adam "
        f"for {epochs} epochs. {FAIRNESS}",
        {
            "shape": rows,
            "longer": {shallow: {"epochs": PATIENCE * epochs, "held_out_accuracy": longer.accuracy()}},
        },
        findings,
        [
            Curves("At each rate", "learning rate", "held-out accuracy", rates, by_rate, log_x=True),
            Dots("Each start, at the best rate", "held-out accuracy", "hidden layers × units", scores),
        ],
    )
