"""A metric is only reported, so it needs no gradient, and plain NumPy will do."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np

from scratch_ref.checks import one_of
from scratch_ref.errors import InputError
from scratch_ref.notation import Array

from . import config, losses, ops


@dataclass
class Metric:
    """A score that is averaged over the examples of an epoch."""

    name: str
    function: Callable[[Array, Any], Any]  # targets and predictions → a number for each example
    mode: str | None = None  # "min" or "max", whichever is best; unknown for the user's own function
    finish: Callable[[float], float] = float  # applied to the mean over the epoch

    def __init_subclass__(cls) -> None:
        raise InputError(f"minikeras cannot run a Metric subclass such as {cls.__name__}; give a function")


MetricValues = dict[str, tuple[Metric, Any]]  # by label: a metric, and its values on one batch


class RunningMeans:
    """The mean of each loss and metric over the examples of an epoch so far."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = defaultdict(int)
        self.sums: dict[str, float] = defaultdict(float)
        self.finish: dict[str, Callable[[float], float]] = {}

    def update(self, losses: dict[str, Any], metrics: MetricValues, rows: int) -> None:
        """Add a batch. A metric that gives one number for the whole batch counts once, as in Keras."""
        for label, loss in losses.items():
            self.add(label, np.asarray(loss), rows)
        for label, (metric, values) in metrics.items():
            values = np.atleast_1d(np.asarray(values))
            self.add(label, values, len(values))
            self.finish[label] = metric.finish

    def add(self, label: str, values: Array, count: int) -> None:
        """Add the mean of `values` to a running mean, with the weight `count`."""
        self.sums[label] += count * float(values.mean())
        self.counts[label] += count

    def result(self) -> dict[str, float]:
        """Return each loss and metric over the batches so far."""
        means = {label: total / self.counts[label] for label, total in self.sums.items()}
        return means | {label: finish(means[label]) for label, finish in self.finish.items()}


def binary_accuracy(y_true: Array, y_pred: Any, threshold: float = 0.5) -> Any:
    """Tell for each output whether it is on the same side of the threshold as its 0 or 1 label."""
    return (y_pred.value > threshold) == y_true.reshape(y_pred.shape)


def categorical_accuracy(y_true: Array, y_pred: Any) -> Any:
    """Tell for each example whether its most probable class matches its one-hot label."""
    return y_pred.value.argmax(-1) == y_true.argmax(-1)


def sparse_categorical_accuracy(y_true: Array, y_pred: Any) -> Any:
    """Tell for each example whether its most probable class is its integer label."""
    return y_pred.value.argmax(-1) == y_true.reshape(y_pred.shape[:-1])


def accuracy(y_true: Array, y_pred: Any) -> Any:
    """Compute binary, categorical or sparse accuracy. As in Keras, the shapes alone decide which."""
    if y_pred.shape[-1] == 1:
        return binary_accuracy(y_true, y_pred)
    if y_true.shape == y_pred.shape:
        return categorical_accuracy(y_true, y_pred)
    return sparse_categorical_accuracy(y_true, y_pred)


def BinaryAccuracy(name: str = "binary_accuracy", *, threshold: float = 0.5) -> Metric:
    """Return the binary accuracy metric at this decision threshold."""
    return Metric(name, lambda y_true, y_pred: binary_accuracy(y_true, y_pred, threshold), "max")


def on_tensors(function: Any) -> Any:
    """Wrap a function that is written with ops, so that its targets come as a tensor."""
    return lambda y_true, y_pred: function(ops.cast(y_true, y_pred.dtype), y_pred)


def metric_class(default: str, function: Any, mode: str, finish: Any = float) -> Callable[..., Metric]:
    """Return a constructor that stands in for one of Keras' metric classes."""
    return lambda name=default: Metric(name, function, mode, finish)


CategoricalAccuracy = metric_class("categorical_accuracy", categorical_accuracy, "max")
SparseCategoricalAccuracy = metric_class("sparse_categorical_accuracy", sparse_categorical_accuracy, "max")
MeanAbsoluteError = metric_class("mean_absolute_error", on_tensors(losses.mae), "min")
MeanSquaredError = metric_class("mean_squared_error", on_tensors(losses.mse), "min")
RootMeanSquaredError = metric_class("root_mean_squared_error", on_tensors(losses.mse), "min", sqrt)

ACCURACIES = accuracy, binary_accuracy, categorical_accuracy, sparse_categorical_accuracy
NAMED = {"acc": Metric("", accuracy, "max"), "root_mean_squared_error": RootMeanSquaredError()}
NAMED |= {f.__name__: Metric("", f, "max") for f in ACCURACIES}
NAMED |= {name: Metric("", on_tensors(f), "min") for name, f in losses.FUNCTIONS.items()}


def get(identifier: Any) -> Metric:
    """Return the Metric for a name, a function or a Metric."""
    if isinstance(identifier, Metric):
        return identifier
    if identifier in ACCURACIES:
        return get(identifier.__name__)
    if callable(identifier):
        is_stock_loss = getattr(identifier, "function", identifier) in losses.FUNCTIONS.values()
        name = getattr(identifier, "name", None) or identifier.__name__
        return Metric(name, on_tensors(identifier), "min" if is_stock_loss else None)
    key = one_of("metric", config.snake_case(str(identifier)), NAMED)
    return replace(NAMED[key], name=identifier)
