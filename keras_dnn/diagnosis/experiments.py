"""Train a copy of the user's model on any setup, and record its learning curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from keras_dnn.diagnosis.common_loss import CommonLoss
from keras_dnn.diagnosis.data import Values, split_rows, to_arrays
from keras_dnn.diagnosis.retraining import LayerStatistics, ModelCopy
from keras_dnn.diagnosis.setups import PASS_THROUGH, Change, FitArguments, Head, Setup, Symptom, Weights
from keras_dnn.interop.cloning import (
    KerasError,
    LayerPlan,
    ModelCloner,
    plan_of,
    seconds_per_step,
    weights_by_index,
)

# The length of an experiment. More steps tell a slow model from a stuck one better, and take longer.
DEFAULT_STEPS = 1200
# A large model gets as many steps as it is estimated to take in this time, within the two limits below.
SECONDS_PER_RUN = 2.0
MIN_STEPS = 50
MAX_STEPS = 10_000
# How often a run is scored. More checkpoints find the best one more exactly, and each costs a prediction.
CHECKPOINTS = 10


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """The record of one training. The first three arrays have an entry for the start and each checkpoint."""

    steps: Values
    train_loss: Values
    validation_losses: Values  # with a column for each validation row
    weights: Weights  # at the end
    moved: dict[int, float]  # the norm of each kernel's change, divided by its initial norm
    early_stopping: bool

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.train_loss[-1])

    @property
    def most_moved(self) -> float:
        return max(self.moved.values(), default=0)

    @cached_property
    def rebound(self) -> Any:
        """Measure how far the training loss rises again after each checkpoint.

        This is added to the validation loss, so that an unstable run gets no credit for a lucky checkpoint.
        """
        highest_later = np.maximum.accumulate(self.train_loss[::-1])[::-1]
        return highest_later - self.train_loss

    @cached_property
    def stop(self) -> int:
        """Choose the checkpoint to score: with early stopping the best, so that overfitting hides no fix."""
        if self.diverged or not self.early_stopping:
            return -1
        losses = np.nan_to_num(self.validation_losses.mean(axis=1) + self.rebound, nan=np.inf)
        return 1 + int(losses[1:].argmin())

    @property
    def loss(self) -> float:
        """Give the validation loss at the checkpoint that is scored."""
        return float(self.validation_losses[self.stop].mean() + self.rebound[self.stop])


class CopyTrainer:
    """Builds, trains and scores the copies for all the experiments on one model."""

    common_loss: CommonLoss  # set by the ablation study, once the loss fits the labels

    def __init__(
        self, cloner: ModelCloner, X: Any, y: Any, fit: FitArguments, on_progress: Callable[[float], object]
    ) -> None:
        self.cloner = cloner
        self.fit = fit
        self.on_progress = on_progress
        self.progress = 0.0
        self.copies: dict[Any, ModelCopy] = {}

        inputs, targets = to_arrays(cloner, X, y)
        model, layers = cloner.copy(inputs)
        plans = tuple(plan_of(index, layer) for index, layer in enumerate(layers))
        outputs = zip(targets, cloner.losses(), model.outputs, cloner.last_layers(), strict=True)
        heads = tuple(
            Head(index, y, loss, weight, output_shape(output, y), *output_layers(plans, last))
            for index, (y, (loss, weight), output, last) in enumerate(outputs)
        )

        self.n_rows = len(inputs[0])
        self.steps_per_epoch = ceil(self.n_rows * (1 - fit.validation_split) / fit.batch_size)
        self.requested_steps = (fit.epochs or 0) * self.steps_per_epoch  # 0 if the epochs were not given
        # How long the user is taken to train: 10 epochs, unless they have said.
        self.planned_steps = max(DEFAULT_STEPS, self.requested_steps or 10 * self.steps_per_epoch)
        step_seconds = seconds_per_step(layers, min(fit.batch_size, self.n_rows))
        self.affordable_steps = int(np.clip(SECONDS_PER_RUN / step_seconds, MIN_STEPS, MAX_STEPS))
        steps = min(self.planned_steps if fit.epochs else DEFAULT_STEPS, self.affordable_steps)

        # Scoring should cost little beside training, so a short run gets fewer validation rows.
        max_validation_rows = int(np.clip(steps * fit.batch_size / 25, 200, 1000))
        split = split_rows(inputs, targets, max_validation_rows)
        weights = weights_by_index(cloner.layers)
        self.original = Setup(tuple(inputs), heads, plans, weights, cloner.rate, *split, steps)

    def copy(self, setup: Setup) -> ModelCopy:
        """Return a copy that is ready to train. Setups with the same layers and losses reuse one."""
        losses = tuple((head.loss, head.loss_weight) for head in setup.heads)
        key = (setup.layers, losses)
        if key not in self.copies:
            self.copies[key] = ModelCopy(self.cloner, setup)
        self.copies[key].reset(setup)
        return self.copies[key]

    def row_losses(self, copy: ModelCopy, setup: Setup, rows: Values) -> Values:
        """Predict these rows in batches, and return the common loss of each."""
        n_batches = ceil(len(rows) / (4 * len(setup.sample_rows)))
        losses = [
            self.common_loss.row_losses(setup, copy.predict(setup.inputs(batch)), batch)
            for batch in np.array_split(rows, n_batches)
        ]
        return np.concatenate(losses)

    def train(self, setup: Setup) -> TrainingRun:
        """Train a copy, and score it at each checkpoint on the validation rows and some training rows."""
        copy = self.copy(setup)
        batches = self.batches(setup)
        initial = weights = weights_by_index(copy.layers)
        # Squaring puts the checkpoints closer together at first, where a small table is learnt.
        steps = np.unique(np.ceil(np.linspace(0, 1, CHECKPOINTS + 1) ** 2 * setup.steps).astype(int))
        train_sample = setup.train_rows[: min(len(setup.validation_rows) + 100, 400)]
        scored_rows = np.concatenate([train_sample, setup.validation_rows])

        losses = np.full((len(steps), len(scored_rows)), np.nan)
        for checkpoint, step in enumerate(steps):
            if checkpoint:
                rows = batches[steps[checkpoint - 1] : step]
                copy.train(setup.inputs(rows), setup.targets(rows))
                weights = weights_by_index(copy.layers)
            if not all_finite(weights):
                break  # with oneDNN, such weights can still give a finite loss
            losses[checkpoint] = self.row_losses(copy, setup, scored_rows)
            self.progress += (1 - self.progress) * 0.02  # the number of runs is not known in advance
            self.on_progress(self.progress)

        moved = {}
        for index, (kernel, *_) in initial.items():
            if setup.layers[index].has_kernel and (norm := np.linalg.norm(kernel)):
                moved[index] = float(np.linalg.norm(weights[index][0] - kernel) / norm)
        train, validation = np.split(losses, [len(train_sample)], axis=1)
        return TrainingRun(steps, train.mean(axis=1), validation, weights, moved, setup.early_stopping)

    def batches(self, setup: Setup) -> Values:
        """Draw the rows for every step, as (steps, batch size). Each epoch after the first is reshuffled."""
        rows = setup.train_rows
        batch_size = min(self.fit.batch_size, len(rows))
        needed = setup.steps * batch_size
        rng = np.random.default_rng(0)
        later_epochs = [rng.permutation(rows) for _ in range(needed // len(rows))]
        return np.concatenate([rows, *later_epochs])[:needed].reshape(-1, batch_size)

    def layer_statistics(self, setup: Setup) -> dict[int, LayerStatistics]:
        """Measure each layer on one batch, with the setup's weights."""
        rows = setup.sample_rows
        return self.copy(setup).layer_statistics(setup.inputs(rows), setup.targets(rows))


def all_finite(weights: Weights) -> bool:
    """Tell whether no weight is NaN or infinite."""
    return all(np.isfinite(values).all() for layer in weights.values() for values in layer)


def output_shape(output: Any, y: Values) -> tuple[int, ...]:
    """Find the shape of one row's output. An axis that the model leaves open gets the targets' length."""
    target_shape = (*y.shape, 1, 1, 1)  # y may have fewer axes
    return tuple(length or target_shape[axis] for axis, length in enumerate(output.shape[1:], 1))


def output_layers(layers: Sequence[LayerPlan], last: int | None) -> tuple[int | None, int | None]:
    """Walk back from an output's last layer, to the layer with its activation and on to its Dense layer."""
    if last is None:
        return None, None
    backwards = [layer for layer in layers[last::-1] if layer.kind not in PASS_THROUGH]
    if not backwards or backwards[0].activation is None:
        return None, None
    weighted = next((layer for layer in backwards if layer.has_kernel), None)
    dense = weighted.index if weighted and weighted.kind == "Dense" else None
    return backwards[0].index, dense


class TrainingExperiment:
    """A setup and the result of training on it. Training happens when a result is first asked for."""

    def __init__(self, trainer: CopyTrainer, setup: Setup) -> None:
        self.trainer = trainer
        self.setup = setup
        self.variants: dict[Change, TrainingExperiment] = {}
        self.error: Exception | None = None

    def after(self, change: Change) -> "TrainingExperiment":
        """Return the experiment with this change. It is remembered, so that it is trained only once."""
        if change not in self.variants:
            self.variants[change] = TrainingExperiment(self.trainer, change(self.setup))
        return self.variants[change]

    @cached_property
    def run(self) -> TrainingRun | None:
        """Train, or keep the error and return None if Keras raises one."""
        try:
            return self.trainer.train(self.setup)
        except KerasError as error:
            self.error = error
            return None

    @property
    def loss(self) -> float:
        """Give the validation loss, or NaN if Keras raised an error."""
        return self.run.loss if self.run else np.nan

    @property
    def reported_loss(self) -> float | None:
        """Give the validation loss, or None if Keras raised an error, which the user can tell from NaN."""
        return self.run.loss if self.run else None

    @property
    def row_losses(self) -> Any:
        """Give each validation row's loss after training."""
        run = self.run
        return run.validation_losses[run.stop] + run.rebound[run.stop] if run else np.nan

    @property
    def skill(self) -> float:
        return self.trainer.common_loss.skill(self.loss)

    def initial_row_losses(self) -> Values:
        """Compute each validation row's loss before training."""
        rows = self.setup.validation_rows
        try:
            return self.trainer.row_losses(self.trainer.copy(self.setup), self.setup, rows)
        except KerasError:
            return np.full(len(rows), np.nan)

    @cached_property
    def longer(self) -> "TrainingExperiment":
        """Repeat the experiment with four times the steps, but no more than the user trains for."""
        limit = self.trainer.planned_steps if self.trainer.fit.epochs else MAX_STEPS
        steps = min(4 * self.setup.steps, limit)
        if steps <= self.setup.steps:
            return self
        return TrainingExperiment(self.trainer, replace(self.setup, steps=steps))

    @cached_property
    def layers_at_start(self) -> dict[int, LayerStatistics]:
        """Measure the layers before training, unless Keras cannot train the copy."""
        return self.trainer.layer_statistics(self.setup) if self.run else {}

    @cached_property
    def layers_at_end(self) -> dict[int, LayerStatistics]:
        """Measure the layers after training, unless it failed or diverged."""
        if not self.run or self.run.diverged:
            return {}
        return self.trainer.layer_statistics(self.trained_setup)

    @property
    def trained_setup(self) -> Setup:
        """Give the setup with the weights that its training ended on, if it ran."""
        return replace(self.setup, weights=self.run.weights) if self.run else self.setup


Detector = Callable[[TrainingExperiment], Symptom | None]
