"""What keeps a comparison fair: each side gets its own best rate, several starts, and unseen examples."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.teaching.datasets import accuracy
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

STARTS = 3
CLEAR_LEAD = 0.01  # in accuracy
FLAT = 1e-6  # a slope that lets no gradient through
FAIRNESS = (
    f"Each rate gets {STARTS} starts. Half of the held-out examples choose the rate, and the other half "
    "give the score. A run that blows up scores 0."
)


class LessonRun(NamedTuple):
    parameters: Parameters | None  # None if training blew up
    history: History
    validation: float  # the accuracy on the examples that choose between rates
    accuracy: float  # and on those that choose nothing


class Sweep(dict[float, list[LessonRun]]):
    """The runs at each learning rate."""

    @property
    def rate(self) -> float:
        return max(self, key=lambda rate: sum(run.validation for run in self[rate]))

    def scores(self, rate: float | None = None) -> list[float]:
        """Of each start, at this rate or else at the best."""
        return [run.accuracy for run in self[rate or self.rate]]

    def accuracy(self, rate: float | None = None) -> float:
        return float(np.mean(self.scores(rate)))

    @property
    def row(self) -> dict[str, float]:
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
        return range(STARTS * self.seed, STARTS * (self.seed + 1))

    def tick(self) -> None:
        self.done += 1
        self.on_progress(min(self.done / self.planned, 1))

    def run(
        self,
        arch: Architecture,
        data: tuple[Examples, Examples],
        settings: Settings,
        seed: int,
        initializer: str = "auto",
        **options: Any,
    ) -> LessonRun:
        """`data` is the examples to train on and those held out. The options are those of `train`."""
        training, held_out = data
        start = first_weights(arch, seed, initializer, "float32")
        try:
            parameters, history = train(arch, start, training, settings, seed=seed, **options)
        except DivergedError:
            return LessonRun(None, History(), 0, 0)
        finally:
            self.tick()
        return LessonRun(
            parameters, history, *(accuracy(arch, parameters, half) for half in halves(held_out))
        )

    def sweep(
        self,
        arch: Architecture,
        data: tuple[Examples, Examples],
        settings: Settings,
        rates: Iterable[float],
        initializer: str = "auto",
        **options: Any,
    ) -> Sweep:
        def runs(rate: float) -> list[LessonRun]:
            at_rate = replace(settings, learning_rate=rate)
            return [self.run(arch, data, at_rate, seed, initializer, **options) for seed in self.seeds]

        return Sweep({rate: runs(rate) for rate in rates})


def halves(examples: Examples) -> tuple[Examples, Examples]:
    half = examples.m // 2
    return examples.part(0, half), examples.part(half, examples.m)


def first_weights(arch: Architecture, seed: int, initializer: str, dtype: str = "float64") -> Parameters:
    """The reference's initializers, and "large": a standard deviation of 1."""
    scale, initializer = (100, "small") if initializer == "large" else (1, initializer)
    drawn = initialize(arch, seed, initializer=initializer, dtype=dtype)
    return {name: scale * values for name, values in drawn.items()}


def digit_network(depth: int, width: int, activation: str, pixels: int = 64) -> Architecture:
    return Architecture((pixels, *[width] * depth, 10), activation, "multiclass")


def sizes_at_start(
    arch: Architecture, initializer: str, examples: Examples, seeds: range
) -> dict[str, Array]:
    """The root mean square of each layer's Z, dZ and dW before any training, as the median over the seeds."""
    X, Y, _ = examples.part(0, 200)
    traces = [trace(arch, first_weights(arch, seed, initializer), X, Y) for seed in seeds]

    def size(name: str) -> float:
        return float(np.median([np.sqrt(np.mean(tensors[name] ** 2)) for tensors in traces]))

    return {s: np.array([size(f"{s}{l}") for l in range(1, arch.L + 1)]) for s in ("Z", "dZ", "dW")}


@np.errstate(over="ignore", invalid="ignore")
def dead_units(arch: Architecture, parameters: Parameters, X: Array) -> list[Any]:
    """For each hidden layer, whether each unit's activation is flat at every one of these examples."""
    cache = forward(arch, parameters, X)
    return [
        (np.abs(activations.activation(name, arch.slope).derivative(cache[f"Z{l}"])) < FLAT).all(axis=1)
        for l, name in enumerate(arch.activations, start=1)
    ]


def ahead(one: Sequence[float], other: Sequence[float]) -> bool:
    """A lead counts only if no choice of starts would undo it."""
    return min(one) > max(other) + CLEAR_LEAD


def standings(scores: Mapping[str, Sequence[float]]) -> str:
    """The mean accuracies in order, and which of the first one's leads are more than luck."""
    first, *others = order = sorted(scores, key=lambda name: -np.mean(scores[name]))
    sentence = listed([f"{name} scores {np.mean(scores[name]):.1%}" for name in order]) + "."
    if behind := [name for name in others if ahead(scores[first], scores[name])]:
        sentence += f" Every start of {first} beats every start of {listed(behind)} by over a point."
    if level := [name for name in others if name not in behind]:
        sentence += f" There is no clear lead of {first} over {listed(level)}."
    return sentence


def listed(things: Iterable[object]) -> str:
    *rest, last = map(str, things)
    return f"{', '.join(rest)} and {last}" if rest else last


def described(arch: Architecture) -> str:
    inputs, *hidden, outputs = arch.layer_sizes
    return "-".join(
        map(str, [inputs, *(hidden if len(hidden) < 4 else [f"({len(hidden)} × {hidden[0]})"]), outputs])
    )
