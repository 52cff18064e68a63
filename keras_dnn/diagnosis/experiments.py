"""Train a copy of the user's model on any setup, and record how it goes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_dnn.diagnosis.common_loss import Yardstick
from keras_dnn.diagnosis.setups import (
    Change,
    Head,
    Setup,
    Values,
    arrays_of,
    deal_rows,
    output_layers,
)

if TYPE_CHECKING:
    from keras_dnn.diagnosis.retraining import Copy, LayerStatistics
    from keras_dnn.interop.cloning import ModelCloner

USUAL_STEPS, MOST_STEPS, FEWEST_STEPS = 1200, 10_000, 50
SECONDS_PER_RUN = 2.0
CHECKPOINTS = 10


@dataclass(frozen=True)
class Habits:
    """The user's own arguments to `fit`."""

    batch_size: int
    epochs: int | None
    validation_split: float


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """One training. The losses have a row for the start, and one for each checkpoint."""

    steps: Values
    train: Values
    held: Values  # a column for each held-out row
    weights: dict[int, list[Values]]  # at the end
    moved: dict[int, float]  # each layer's weights, as a share of their size at the start
    early_stopping: bool

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.train[-1])

    @cached_property
    def rebound(self) -> Values:
        """How far the training loss rises again after each checkpoint."""
        return np.asarray(np.maximum.accumulate(self.train[::-1])[::-1] - self.train)

    @cached_property
    def stop(self) -> int:
        """The best checkpoint, so that over-fitting hides no fix. Progress lost again does not count."""
        if self.diverged or not self.early_stopping:
            return len(self.steps) - 1
        return 1 + int(np.nan_to_num(self.held.mean(axis=1) + self.rebound, nan=np.inf)[1:].argmin())

    @property
    def loss(self) -> float:
        return float(self.held[self.stop].mean() + self.rebound[self.stop])


class Laboratory:
    yardstick: Yardstick  # set once the labels are understood

    def __init__(
        self, cloner: "ModelCloner", X: Any, y: Any, habits: Habits, report: Callable[[float], object]
    ):
        from keras_dnn.interop.cloning import plan_of, seconds_per_step

        self.cloner, self.habits, self.report, self.done = cloner, habits, report, 0.0
        self.copies: dict[Any, Copy] = {}
        inputs, targets = arrays_of(cloner, X, y)
        model, layers = cloner.copy(inputs)
        plans = tuple(plan_of(index, layer) for index, layer in enumerate(layers))
        heads = tuple(
            Head(number, y, *loss, output_shape(output, y), *output_layers(plans, last))
            for number, (y, loss, output, last) in enumerate(
                zip(targets, cloner.losses(), model.outputs, cloner.last_layers(), strict=True)
            )
        )
        self.rows = len(inputs[0])
        self.epoch = ceil(self.rows * (1 - habits.validation_split) / habits.batch_size)
        self.planned = max(USUAL_STEPS, (habits.epochs or 10) * self.epoch)
        price = seconds_per_step(layers, min(habits.batch_size, self.rows))
        self.affordable = int(np.clip(SECONDS_PER_RUN / price, FEWEST_STEPS, MOST_STEPS))
        steps = min(self.planned if habits.epochs else USUAL_STEPS, self.affordable)
        most_held = int(np.clip(steps * habits.batch_size / 25, 200, 1000))
        train, held = deal_rows(inputs, targets, most_held)
        self.given = Setup(tuple(inputs), heads, plans, cloner.weights(), cloner.rate, train, held, steps)

    def copy(self, setup: Setup, weights: Any) -> "Copy":
        from keras_dnn.diagnosis.retraining import Copy

        losses = tuple((head.loss, head.weight) for head in setup.heads)
        if (key := (setup.layers, losses)) not in self.copies:
            self.copies[key] = Copy(self.cloner, setup.layers, losses, setup.X)
        self.copies[key].start(weights, setup.rate)
        return self.copies[key]

    def losses(self, copy: "Copy", setup: Setup, rows: Values) -> Values:
        parts = np.array_split(rows, ceil(len(rows) / (4 * len(setup.sample))))
        scored = [self.yardstick.of_rows(setup, copy.predict([X[p] for X in setup.X]), p) for p in parts]
        return np.concatenate(scored)

    def train(self, setup: Setup) -> TrainingRun:
        copy, batches = self.copy(setup, setup.weights), self.batches(setup)
        start = weights = copy.weights()
        # Closer together at first, where a small table is learnt and then over-fitted.
        steps = np.unique(np.ceil(np.linspace(0, 1, CHECKPOINTS + 1) ** 2 * setup.steps).astype(int))
        sample = setup.train[: min(len(setup.held) + 100, 400)]
        losses = np.full((len(steps), len(sample) + len(setup.held)), np.nan)
        for k, step in enumerate(steps):
            if k:
                rows = batches[steps[k - 1] : step]
                copy.train([X[rows] for X in setup.X], [head.y[rows] for head in setup.heads])
                weights = copy.weights()
            if not finite(weights):
                break  # with oneDNN, such weights can still give a finite loss
            losses[k] = self.losses(copy, setup, np.concatenate([sample, setup.held]))
            self.done += (1 - self.done) * 0.02  # nobody knows yet how many runs it will take
            self.report(self.done)
        moved = {
            index: float(np.linalg.norm(weights[index][0] - first) / size)
            for index, (first, *_) in start.items()
            if setup.layers[index].has_kernel and (size := np.linalg.norm(first))
        }
        train, held = np.split(losses, [len(sample)], axis=1)
        return TrainingRun(steps, train.mean(axis=1), held, weights, moved, setup.early_stopping)

    def batches(self, setup: Setup) -> Values:
        size, rng = min(self.habits.batch_size, len(setup.train)), np.random.default_rng(0)
        later = [rng.permutation(setup.train) for _ in range(setup.steps * size // len(setup.train))]
        return np.concatenate([setup.train, *later])[: setup.steps * size].reshape(-1, size)

    def read(self, setup: Setup, weights: Any) -> dict[int, "LayerStatistics"]:
        rows = setup.sample
        return self.copy(setup, weights).read([X[rows] for X in setup.X], [h.y[rows] for h in setup.heads])


def finite(weights: Mapping[int, list[Values]]) -> bool:
    return all(np.isfinite(values).all() for layer in weights.values() for values in layer)


def output_shape(output: Any, y: Values) -> tuple[int, ...]:
    """An axis that the model leaves open is as long as the targets'."""
    return tuple(n or (*y.shape, 1, 1, 1)[axis] for axis, n in enumerate(output.shape[1:], 1))


class Attempt:
    """A setup and what becomes of it. Nothing is trained or measured until it is asked for, nor twice."""

    def __init__(self, lab: Laboratory, setup: Setup) -> None:
        self.lab, self.setup = lab, setup
        self.variants: dict[Change, Attempt] = {}
        self.error: Exception | None = None

    def after(self, *changes: Change) -> "Attempt":
        return reduce(Attempt.variant, changes, self)

    def variant(self, change: Change) -> "Attempt":
        if change not in self.variants:
            self.variants[change] = Attempt(self.lab, change(self.setup))
        return self.variants[change]

    @cached_property
    def run(self) -> TrainingRun | None:
        """None if Keras refuses to train."""
        from keras_dnn.interop.cloning import KerasError

        try:
            return self.lab.train(self.setup)
        except KerasError as error:
            self.error = error
            return None

    @property
    def loss(self) -> float:
        return self.run.loss if self.run else np.nan

    @property
    def shown_loss(self) -> float | None:
        return self.run.loss if self.run else None

    @property
    def row_losses(self) -> Values:
        return (
            self.run.held[self.run.stop] + self.run.rebound[self.run.stop] if self.run else np.array([np.nan])
        )

    @property
    def gain(self) -> float:
        return self.lab.yardstick.gain(self.loss)

    @property
    def standing(self) -> Values:
        """Each held-out row's loss before any step of ours."""
        from keras_dnn.interop.cloning import KerasError

        try:
            copy = self.lab.copy(self.setup, self.setup.weights)
            return self.lab.losses(copy, self.setup, self.setup.held)
        except KerasError:
            return np.full(len(self.setup.held), np.nan)

    @cached_property
    def patient(self) -> "Attempt":
        """The same, trained for longer, unless we know that the user would stop sooner."""
        steps = min(4 * self.setup.steps, self.lab.planned if self.lab.habits.epochs else MOST_STEPS)
        return Attempt(self.lab, replace(self.setup, steps=steps)) if steps > self.setup.steps else self

    @cached_property
    def at_start(self) -> dict[int, "LayerStatistics"]:
        return self.lab.read(self.setup, self.setup.weights) if self.run else {}

    @cached_property
    def at_end(self) -> dict[int, "LayerStatistics"]:
        return self.lab.read(self.setup, self.run.weights) if self.run and not self.run.diverged else {}


def restart(setup: Setup) -> Setup:
    """Go back to before the training. Frozen layers and adapted ones keep what they were given."""
    kept = {
        index: weights
        for index, weights in setup.weights.items()
        if not setup.layers[index].trainable or setup.layers[index].kind == "Normalization"
    }
    return replace(setup, weights=kept)
