"""Fair comparisons for the lessons: each side gets its best learning rate, several seeds and test data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from timeit import repeat
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.tables.names import listed
from keras_dnn.teaching.datasets import accuracy
from keras_dnn.teaching.lessons.results import Curves, Dots, Table
from scratch_ref import (
    Architecture,
    DivergedError,
    Examples,
    History,
    Settings,
    activations,
    forward,
    initialize,
    trace,
    train,
)
from scratch_ref.notation import Array, Parameters

STARTS = 3  # seeds for each setting; more would separate a real difference from noise better, but take longer
CLEAR_LEAD = 0.01  # the least difference in accuracy that counts; a smaller one is often noise
FLAT = 1e-6  # a slope that lets no gradient through
FAIRNESS = (
    f"Each rate gets {STARTS} starts. Half of the held-out examples choose the rate, and the other half "
    "give the score. A run that blows up scores 0."
)


class LessonRun(NamedTuple):
    """One training run, and its accuracies."""

    parameters: Parameters | None  # None if training blew up
    history: History
    validation: float  # the accuracy on the examples that choose between rates
    accuracy: float  # the accuracy on the test examples


class Sweep(dict[float, list[LessonRun]]):
    """The runs at each learning rate."""

    @property
    def rate(self) -> float:
        """The learning rate with the best validation accuracy."""
        return max(self, key=lambda rate: sum(run.validation for run in self[rate]))

    @property
    def parameters(self) -> Parameters | None:
        """The trained parameters of the first start at the best rate, or None if it diverged."""
        return self[self.rate][0].parameters

    def scores(self, rate: float | None = None) -> list[float]:
        """Return each start's test accuracy, at this rate or else at the best."""
        return [run.accuracy for run in self[rate or self.rate]]

    def accuracy(self, rate: float | None = None) -> float:
        """Return the mean test accuracy, at this rate or else at the best."""
        return float(np.mean(self.scores(rate)))

    @property
    def row(self) -> dict[str, float]:
        """The best rate and its accuracy, as a row of a lesson's table."""
        return {"best_rate": self.rate, "held_out_accuracy": self.accuracy()}


@dataclass
class Lab:
    """Trains for one lesson, and reports how far it has come."""

    seed: int
    on_progress: Callable[[float], object]
    planned: int = 1  # runs; a lesson sets it before the first
    done: int = 0

    @property
    def seeds(self) -> range:
        """One seed for each start. No two values of `seed` share one."""
        return range(STARTS * self.seed, STARTS * (self.seed + 1))

    def plan(self, configurations: int) -> None:
        """Expect this many configurations to be trained, each from every seed."""
        self.planned = configurations * STARTS

    def tick(self) -> None:
        """Report that one more run is done."""
        self.done += 1
        self.on_progress(self.done / self.planned)

    def run(
        self,
        arch: Architecture,
        data: tuple[Examples, Examples],
        settings: Settings,
        seed: int,
        initializer: str = "auto",
        **options: Any,
    ) -> LessonRun:
        """Train one network. `data` is the training and held-out examples, and `options` go to `train`."""
        training, held_out = data
        start = first_weights(arch, seed, initializer, "float32")
        try:
            parameters, history = train(arch, start, training, settings, seed=seed, **options)
        except DivergedError:
            return LessonRun(None, History(), 0, 0)
        finally:
            self.tick()
        half = held_out.m // 2
        validation = accuracy(arch, parameters, held_out.part(0, half))
        test = accuracy(arch, parameters, held_out.part(half, held_out.m))
        return LessonRun(parameters, history, validation, test)

    def sweep(
        self,
        arch: Architecture,
        data: tuple[Examples, Examples],
        settings: Settings,
        rates: Iterable[float],
        initializer: str = "auto",
        **options: Any,
    ) -> Sweep:
        """Train the network from each seed, at each learning rate."""
        sweep = Sweep()
        for rate in rates:
            at_rate = replace(settings, learning_rate=rate)
            sweep[rate] = [self.run(arch, data, at_rate, seed, initializer, **options) for seed in self.seeds]
        return sweep


def scores_of(sweeps: Mapping[str, Sweep], rate: float | None = None) -> dict[str, list[float]]:
    """Return each sweep's test accuracies, at this rate or else at its own best."""
    return {name: sweep.scores(rate) for name, sweep in sweeps.items()}


def column(table: Table, header: str) -> dict[str, Any]:
    """Return one column of a table, by row name."""
    return {name: row[header] for name, row in table.items()}


def milliseconds(work: Callable[[], object], calls: int) -> Array:
    """Call `work` several times, and return the time of each call."""
    return 1000 * np.array(repeat(work, number=1, repeat=calls))


def accuracy_plot(title: str, scores: Mapping[str, Any], y_label: str = "") -> Dots:
    """Plot each start's test accuracy as a dot, with a row for each name."""
    return Dots(title, "held-out accuracy", y_label, scores)


def loss_plot(title: str, epochs: int, losses: Mapping[str, Any], **options: Any) -> Curves:
    """Plot losses against the epoch. `options` go to `Curves`."""
    return Curves(title, "epoch", "loss", range(1, epochs + 1), losses, **options)


def first_weights(arch: Architecture, seed: int, initializer: str, dtype: str = "float64") -> Parameters:
    """Draw initial weights by one of the reference's initializers, or "large": a standard deviation of 1."""
    if initializer == "large":
        return {name: 100 * values for name, values in first_weights(arch, seed, "small", dtype).items()}
    return initialize(arch, seed, initializer=initializer, dtype=dtype)


def digit_network(depth: int, width: int, activation: str, pixels: int = 64) -> Architecture:
    """Describe a classifier of ten digits, with `depth` hidden layers of `width` units."""
    return Architecture((pixels, *[width] * depth, 10), activation, "multiclass")


def sizes_at_start(
    arch: Architecture, initializer: str, examples: Examples, seeds: range
) -> dict[str, Array]:
    """Measure the root mean square of each layer's Z, dZ and dW before training: the median over seeds."""
    X, Y, _ = examples.part(0, 200)
    traces = [trace(arch, first_weights(arch, seed, initializer), X, Y) for seed in seeds]

    def size(name: str) -> float:
        """Return one tensor's root mean square."""
        return float(np.median([np.sqrt(np.mean(tensors[name] ** 2)) for tensors in traces]))

    layers = range(1, arch.L + 1)
    return {symbol: np.array([size(f"{symbol}{l}") for l in layers]) for symbol in ("Z", "dZ", "dW")}


@np.errstate(over="ignore", invalid="ignore")
def dead_units(arch: Architecture, parameters: Parameters, X: Array) -> list[Any]:
    """Return a mask for each hidden layer: the units whose activation is flat at all these examples."""
    cache = forward(arch, parameters, X)
    dead = []
    for l, name in enumerate(arch.activations, start=1):
        slopes = activations.activation(name, arch.slope).derivative(cache[f"Z{l}"])
        dead.append((np.abs(slopes) < FLAT).all(axis=1))
    return dead


def ahead(one: Sequence[float], other: Sequence[float]) -> bool:
    """Tell whether every score in `one` beats every score in `other` by a clear margin."""
    return min(one) > max(other) + CLEAR_LEAD


def standings(scores: Mapping[str, Sequence[float]]) -> str:
    """Rank the mean accuracies in a sentence, and say which of the winner's leads are clear."""
    order = sorted(scores, key=lambda name: -np.mean(scores[name]))
    first, *others = order
    sentence = listed([f"{name} scores {np.mean(scores[name]):.1%}" for name in order]) + "."
    if behind := [name for name in others if ahead(scores[first], scores[name])]:
        sentence += f" Every start of {first} beats every start of {listed(behind)} by over a point."
    if level := [name for name in others if name not in behind]:
        sentence += f" There is no clear lead of {first} over {listed(level)}."
    return sentence


def described(arch: Architecture) -> str:
    """Write the layer sizes as 64-32-10 or, for a deep network, as 64-(8 × 32)-10."""
    inputs, *hidden, outputs = arch.layer_sizes
    if len(hidden) >= 4:
        return f"{inputs}-({len(hidden)} × {hidden[0]})-{outputs}"
    return "-".join(map(str, arch.layer_sizes))
