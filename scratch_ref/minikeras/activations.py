"""An activation is an op whose vjp is g · g′(x). The reference's tables have every pair but softmax."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from scratch_ref import activations as reference
from scratch_ref.checks import one_of
from scratch_ref.notation import Array

from . import ops
from .config import rounded
from .tape import Op, Tensor

ALIASES = {"swish": "silu", "hard_swish": "hard_silu"}


def elementwise() -> dict[str, reference.Activation]:
    """Return the reference's element-wise activations by name, each a function with its derivative."""
    return reference.ACTIVATIONS | reference.RARER_ACTIVATIONS


def from_table(name: str, pair: reference.Activation | None = None) -> Op:
    """Make the op for a function and its derivative: by default the reference's pair of that name."""
    function, derivative = pair or elementwise()[name]
    return Op(name, function, lambda g, y, x: g * derivative(x))


def shifted(x: Array, axis: Any) -> Any:
    """Subtract the largest logit. That changes no probability, and keeps exp from overflowing."""
    return x - x.max(axis, keepdims=True, initial=-np.inf)


log_softmax = Op(
    "log_softmax",
    lambda x, axis=-1: shifted(x, axis) - np.log(np.exp(shifted(x, axis)).sum(axis, keepdims=True)),
    lambda g, y, x, axis=-1: g - np.exp(y) * g.sum(axis, keepdims=True),
)
_softmax = Op(
    "softmax",
    lambda x, axis=-1: np.exp(log_softmax.forward(x, axis)),
    lambda g, y, x, axis=-1: y * (g - (g * y).sum(axis, keepdims=True)),
)


def keeping_logits(op: Op, logits: Tensor, **options: Any) -> Any:
    """Apply the op and attach the logits to its result, so that a cross-entropy can avoid log(0)."""
    probabilities = op(logits, **options)
    probabilities._keras_logits = logits
    return probabilities


softmax = partial(keeping_logits, _softmax)


def linear(x: Any) -> Any:
    """Return x unchanged."""
    return x


def leaky_relu(x: Any, negative_slope: float = 0.2) -> Any:
    """Return x where it is positive, and negative_slope · x elsewhere."""
    return from_table("leaky_relu", reference.leaky(rounded(negative_slope)))(x)


def relu(x: Any, negative_slope: float = 0.0, max_value: Any = None, threshold: float = 0.0) -> Any:
    """Apply Keras' general ReLU: a slope below the threshold, and x from there up to `max_value`."""
    if max_value is None and not threshold:
        return leaky_relu(x, negative_slope) if negative_slope else from_table("relu")(x)
    if (negative_slope, max_value, threshold) == (0, 6, 0):
        return from_table("relu6")(x)
    y = x * ops.greater(x, rounded(threshold))
    if max_value is not None:
        y = ops.minimum(y, rounded(max_value))
    return y - negative_slope * relu(threshold - x)


def elu(x: Any, alpha: float = 1.0) -> Any:
    """Return x where it is positive, and alpha · (exp(x) − 1) elsewhere."""
    y = from_table("elu")(x)
    return y if alpha == 1 else y * (alpha + (1 - alpha) * ops.greater(x, 0))


def sigmoid(x: Any) -> Any:
    """Compute 1 / (1 + exp(−x)), and keep the logits for a cross-entropy."""
    return keeping_logits(from_table("sigmoid"), x)


DEFINED_HERE: dict[str, Any] = {
    "linear": linear,
    "relu": relu,
    "leaky_relu": leaky_relu,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "log_softmax": log_softmax,
}


def get(identifier: Any) -> Callable[..., Any]:
    """Return the activation for a name or a function, and the identity for None."""
    if identifier is None or callable(identifier):
        return identifier or linear
    name = one_of("activation", ALIASES.get(str(identifier), identifier), elementwise() | DEFINED_HERE)
    return DEFINED_HERE.get(name) or from_table(name)


def __getattr__(name: str) -> Op:
    """Make `activations.tanh` mean `get("tanh")`."""
    if ALIASES.get(name, name) not in elementwise():
        raise AttributeError(f"minikeras has no activation {name!r}")
    return from_table(ALIASES.get(name, name))
