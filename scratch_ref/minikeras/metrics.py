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

from . import config, losses


@dataclass
class Metric:
    """A score that is averaged over the examples of an epoch."""

    name: str
    function: Callable[[Array, Any], Any]  # targets and predictions → a number for each example
    finish: Callable[[float], float] = float  # applied to the mean over the epoch

    def __init_subclass__(cls) -> None:
        raise InputError(f"minikeras cannot run a Metric subclass such as {cls.__name__}; give a function")


MetricValues = dict[str, tuple[Metric, Any]]  # by label: a metric, and its values on one batch


class RunningMeans:
    """The mean of each loss and metric over the examples of an epoch so far."""

    def __init__(self) -> None:
        self.rows = 0
        self.sums: dict[str, float] = defaultdict(float)
        self.finish: dict[str, Callable[[float], float]] = {}

    def update(self, losses: dict[str, Any], metrics: MetricValues, rows: int) -> None:
        """Add a batch, weighted by its number of rows."""
        batch = dict(losses)
        for label, (metric, values) in metrics.items():
            batch[label] = values
            self.finish[label] = metric.finish
        self.rows += rows
        for label, values in batch.items():
            self.sums[label] += rows * float(np.asarray(values).mean())

    def result(self) -> dict[str, float]:
        means = {label: total / self.rows for label, total in self.sums.items()}
        return means | {label: finish(means[label]) for label, finish in self.finish.items()}


def binary_accuracy(y_true: Array, y_pred: Any, threshold: float = 0.5) -> Any:
    return (y_pred.value > threshold) == y_true.reshape(y_pred.shape)


def categorical_accuracy(y_true: Array, y_pred: Any) -> Any:
    return y_pred.value.argmax(-1) == y_true.argmax(-1)


def sparse_categorical_accuracy(y_true: Array, y_pred: Any) -> Any:
    return y_pred.value.argmax(-1) == y_true.reshape(y_pred.shape[:-1])


def accuracy(y_true: Array, y_pred: Any) -> Any:
    """Compute binary, categorical or sparse accuracy. As in Keras, the shapes alone decide which."""
    if y_pred.shape[-1] == 1:
        return binary_accuracy(y_true, y_pred)
    if y_true.shape == y_pred.shape:
        return categorical_accuracy(y_true, y_pred)
    return sparse_categorical_accuracy(y_true, y_pred)


def BinaryAccuracy(name: str = "binary_accuracy", *, threshold: float = 0.5) -> Metric:
    return Metric(name, lambda y_true, y_pred: binary_accuracy(y_true, y_pred, threshold))


def metric_class(default: str, function: Any, finish: Any = float) -> Callable[..., Metric]:
    """Return a constructor that stands in for one of Keras' metric classes."""
    return lambda name=default: Metric(name, function, finish)


CategoricalAccuracy = metric_class("categorical_accuracy", categorical_accuracy)
SparseCategoricalAccuracy = metric_class("sparse_categorical_accuracy", sparse_categorical_accuracy)
MeanAbsoluteError = metric_class("mean_absolute_error", losses.MeanAbsoluteError())
MeanSquaredError = metric_class("mean_squared_error", losses.MeanSquaredError())
RootMeanSquaredError = metric_class("root_mean_squared_error", losses.MeanSquaredError(), sqrt)

ACCURACIES = accuracy, binary_accuracy, categorical_accuracy, sparse_categorical_accuracy
NAMED = {"acc": Metric("", accuracy), "root_mean_squared_error": RootMeanSquaredError()}
NAMED |= {f.__name__: Metric("", f) for f in ACCURACIES}
NAMED |= {name: Metric("", losses.Loss(f)) for name, f in losses.FUNCTIONS.items()}


def get(identifier: Any) -> Metric:
    """Return the Metric for a name, a function or a Metric."""
    if isinstance(identifier, Metric):
        return identifier
    if callable(identifier):
        function = identifier if identifier in ACCURACIES else losses.get(identifier)
        return Metric(getattr(identifier, "name", None) or identifier.__name__, function)
    key = one_of("metric", config.snake_case(str(identifier)), NAMED)
    return replace(NAMED[key], name=identifier)
