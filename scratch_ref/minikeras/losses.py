"""A loss function gives one number for each example. A `Loss` weighs those, and takes their mean."""

import inspect
from functools import partial
from typing import Any

from scratch_ref.checks import one_of
from scratch_ref.errors import InputError

from . import activations, config, ops
from .tape import Tensor

EPSILON = 1e-7  # Keras keeps probabilities this far from 0 and 1

# Both reduce over the outputs of each example.
mean = partial(ops.mean, axis=-1)
total = partial(ops.sum, axis=-1)


def same_rank(a: Any, b: Any) -> tuple[Any, Any]:
    """Match (m,) to (m, 1), or else they would broadcast to (m, m). (m, T, 1) loses its last axis instead."""
    if b.shape[len(a.shape) :] == (1,):
        return (a[..., None], b) if len(a.shape) == 1 else (a, b[..., 0])
    if a.shape[len(b.shape) :] == (1,):
        return same_rank(b, a)[::-1]
    return a, b


def residual(y_true: Any, y_pred: Any) -> Any:
    """Compute y_pred − y_true, after matching their ranks."""
    return ops.subtract(*same_rank(y_pred, y_true))


def mean_squared_error(y_true: Any, y_pred: Any) -> Any:
    """Compute each example's mean of (y_pred − y_true)²."""
    return mean(ops.square(residual(y_true, y_pred)))


def mean_absolute_error(y_true: Any, y_pred: Any) -> Any:
    """Compute each example's mean of |y_pred − y_true|."""
    return mean(ops.abs(residual(y_true, y_pred)))


def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Any:
    """Compute Huber's loss: squared up to delta, and a straight line from there."""
    error = ops.abs(residual(y_true, y_pred))
    near = ops.minimum(error, delta)
    return mean(near * (error - near / 2))


def logits_of(y_pred: Any, from_logits: bool) -> Any:
    """Return the logits that a sigmoid or softmax attached, else y_pred if `from_logits`, else None."""
    return getattr(y_pred, "_keras_logits", y_pred if from_logits else None)


def clipped(p: Any) -> Any:
    """Clip probabilities away from 0 and 1, so that their logarithms are finite."""
    return ops.clip(p, EPSILON, 1 - EPSILON)


def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0
) -> Any:
    """Compute −y log p − (1 − y) log(1 − p): from the logits if there are any, else from clipped p."""
    y, y_pred = same_rank(y_true * (1 - label_smoothing) + label_smoothing / 2, y_pred)
    z = logits_of(y_pred, from_logits)
    if z is not None:
        return mean(y * activations.softplus(-z) + (1 - y) * activations.softplus(z))
    p = clipped(y_pred)
    return -mean(y * ops.log(p) + (1 - y) * ops.log(1 - p))


def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0
) -> Any:
    """Compute −Σ y log p for one-hot y: from the logits if there are any, else from clipped p."""
    if y_true.shape != y_pred.shape:
        raise InputError(f"one-hot targets must have the shape {y_pred.shape}; got {y_true.shape}")
    y = y_true * (1 - label_smoothing) + label_smoothing / y_pred.shape[-1]
    z = logits_of(y_pred, from_logits)
    if z is not None:
        return -total(y * activations.log_softmax(z))
    p = clipped(y_pred / total(y_pred, keepdims=True))
    return -total(y * ops.log(p))


def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False) -> Any:
    """Compute the categorical cross-entropy for integer labels."""
    y = ops.one_hot(ops.reshape(y_true, y_pred.shape[:-1]), num_classes=y_pred.shape[-1])
    z = logits_of(y_pred, from_logits)
    if z is None:
        z = ops.log(clipped(y_pred))
    return -total(y * activations.log_softmax(z))


class Loss:
    """The weighted mean of a loss over a batch. Give it a function, or override `call` in a subclass."""

    def __init__(
        self, function: Any = None, *, reduction: str = "sum_over_batch_size", name: str = "",
        dtype: str | None = None, **options: Any,
    ) -> None:  # fmt: skip
        self.function = function
        self.options = options
        self.name = name or getattr(function, "__name__", config.snake_case(type(self).__name__))
        self.reduction = one_of("reduction", reduction, ("sum_over_batch_size", "mean", "sum"))
        self.dtype = config.float_dtype(dtype) if dtype else None
        if options:
            inspect.signature(function).bind_partial(**options)  # refuse an unknown option now

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.function(*same_rank(y_true, y_pred), **self.options)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        dtype = self.dtype or (y_pred.dtype if isinstance(y_pred, Tensor) else config.floatx())
        per_example = self.call(ops.cast(y_true, dtype), ops.cast(y_pred, dtype))
        if sample_weight is not None:
            per_example, weight = same_rank(per_example, ops.cast(sample_weight, dtype))
            if len(weight.shape) < len(per_example.shape):  # it would broadcast along the wrong axis
                raise InputError(f"sample_weight needs each axis of {per_example.shape}; got {weight.shape}")
            per_example = per_example * weight
        return ops.sum(per_example) if self.reduction == "sum" else ops.mean(per_example)


mse = mean_squared_error
mae = mean_absolute_error
CROSSENTROPIES = binary_crossentropy, categorical_crossentropy, sparse_categorical_crossentropy
FUNCTIONS: dict[str, Any] = {f.__name__: f for f in (mse, mae, huber, *CROSSENTROPIES)}
FUNCTIONS |= {"mse": mse, "mae": mae}


def crossentropy_loss(function: Any, from_logits: bool = False, **options: Any) -> Loss:
    """Make a Loss whose first option is `from_logits`, as in Keras' cross-entropy classes."""
    return Loss(function, from_logits=from_logits, **options)


MeanSquaredError = partial(Loss, mse)
MeanAbsoluteError = partial(Loss, mae)
BinaryCrossentropy = partial(crossentropy_loss, binary_crossentropy)
CategoricalCrossentropy = partial(crossentropy_loss, categorical_crossentropy)
SparseCategoricalCrossentropy = partial(crossentropy_loss, sparse_categorical_crossentropy)


def Huber(delta: float = 1.0, **common: Any) -> Loss:
    """Return the Huber loss, which is quadratic for errors up to `delta` and linear beyond."""
    return Loss(huber, delta=delta, **common)


def get(identifier: Any) -> Any:
    """Return the Loss for a name, a function or a Loss, and None for None."""
    if identifier is None or isinstance(identifier, Loss):
        return identifier
    if callable(identifier):
        return Loss(identifier)
    name = one_of("loss", config.snake_case(str(identifier)), FUNCTIONS)
    return Loss(FUNCTIONS[name])
