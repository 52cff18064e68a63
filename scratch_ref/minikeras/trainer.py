"""Idea 4: `compile` picks the parts, `train_step` is one step of descent, and `fit` is a loop around it."""

from collections.abc import Callable, Iterator
from typing import Any

from scratch_ref.errors import InputError

from . import optimizers
from .batching import as_arrays, batches, concatenate, count_rows, split_validation, weight_by_class
from .callbacks import CallbackList, History, Logs, format_logs
from .compat.trainer_base import TrainerBase
from .metrics import RunningMeans
from .tape import GradientTape
from .tracer import function
from .utils import sorted_by_key


class Trainer(TrainerBase):
    """The part of a model that trains it. `TrainerBase` pairs each output with its loss and metrics."""

    compiled = False

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, loss_weights: Any = None, metrics: Any = None,
        *, run_eagerly: bool = False,
    ) -> None:  # fmt: skip
        """Choose the optimizer, the loss and the metrics. Nothing is computed yet."""
        self.optimizer = optimizers.get(optimizer)
        self.set_losses_and_metrics(loss, loss_weights, metrics)
        self.run_eagerly = run_eagerly
        self.compiled = True

    def test_step(self, data: Any, training: bool = False) -> Any:
        """Run the forward pass on one batch. Return the predictions and the losses."""
        x, y, sample_weight = data
        y_pred = self(x, training=training)
        return y_pred, self.compute_losses(y, y_pred, sample_weight)

    def train_step(self, data: Any) -> Any:
        """Take one step of gradient descent on one batch."""
        with GradientTape() as tape:
            y_pred, losses = self.test_step(data, training=True)
        weights = self.trainable_weights
        gradients = tape.gradient(losses["loss"], weights)
        self.optimizer.apply_gradients(zip(gradients, weights, strict=True))
        return y_pred, losses

    def make_function(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a step so that it is traced once and then replayed: see tracer.py."""
        if not self.compiled:
            raise InputError("call `compile` before `fit` or `evaluate`")
        return step if self.run_eagerly else function(step)

    def run_epoch(self, step: Callable[..., Any], batches: Iterator[Any]) -> Iterator[Logs]:
        """Run the step on each batch. After each, yield the mean losses and metrics so far."""
        means = RunningMeans()
        for batch in batches:
            y_pred, losses = step(batch)
            metrics = self.compute_metric_values(batch[1], y_pred)
            means.update(losses, metrics, count_rows(batch))
            yield means.result()

    def fit(
        self, x: Any, y: Any = None, batch_size: int | None = None, epochs: int = 1, verbose: Any = "auto",
        callbacks: Any = None, validation_split: float = 0.0, validation_data: Any = None,
        shuffle: bool = True, class_weight: Any = None, sample_weight: Any = None, initial_epoch: int = 0,
    ) -> History:  # fmt: skip
        """Train by mini-batch gradient descent, and return each epoch's losses and metrics."""
        train_step = self.make_function(self.train_step)
        test_step = self.make_function(self.test_step)
        data = as_arrays(x, y, sample_weight)
        data, validation = split_validation(data, validation_split, validation_data)
        if class_weight:
            data = weight_by_class(data, class_weight)

        self.history = History()
        self.stop_training = False  # a callback may set it
        callbacks = CallbackList(self, [*(callbacks or ()), self.history])
        logs: Logs = {}
        callbacks.call("on_train_begin", logs)
        for epoch in range(initial_epoch, epochs):
            callbacks.call("on_epoch_begin", epoch, {})
            for batch, logs in enumerate(self.run_epoch(train_step, batches(data, batch_size, shuffle))):
                callbacks.call("on_train_batch_end", batch, logs)
                if self.stop_training:
                    break
            if validation:
                *_, scores = self.run_epoch(test_step, batches(validation, batch_size))
                logs |= {f"val_{name}": score for name, score in scores.items()}
            logs = sorted_by_key(logs)
            if verbose:
                print(f"Epoch {epoch + 1}/{epochs} - {format_logs(logs)}")
            callbacks.call("on_epoch_end", epoch, logs)
            if self.stop_training:
                break
        callbacks.call("on_train_end", logs)
        return self.history

    def evaluate(
        self, x: Any, y: Any = None, batch_size: int | None = None, verbose: Any = "auto",
        sample_weight: Any = None, *, return_dict: bool = False,
    ) -> Any:  # fmt: skip
        """Return the mean loss on the data, in a list with the metrics if there are any."""
        data = as_arrays(x, y, sample_weight)
        test_step = self.make_function(self.test_step)
        *_, logs = self.run_epoch(test_step, batches(data, batch_size))
        if verbose:
            print(format_logs(logs))
        return self.evaluation_result(logs, return_dict)

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = "auto") -> Any:
        """Return the outputs as arrays, computed a batch at a time. It prints nothing."""
        outputs = [self(inputs, training=False) for inputs, _, _ in batches(as_arrays(x), batch_size)]
        return concatenate(outputs)
