"""Layers, ops and losses that people's models hold, and that minikeras leaves out to stay small."""

from functools import partial, reduce
from math import log, pi, sqrt
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from scratch_ref.minikeras import Layer, Tensor, activations, losses, ops
from scratch_ref.minikeras.config import rounded
from scratch_ref.minikeras.layers import Lambda, merging
from scratch_ref.minikeras.losses import EPSILON, mean, mean_squared_error, total
from scratch_ref.minikeras.tape import Op
from scratch_ref.minikeras.utils import flatten
from scratch_ref.notation import Array

identity = Op("identity", np.copy, lambda g, y, x: g)
Maximum = merging("Maximum", lambda xs: reduce(ops.maximum, xs))
Minimum = merging("Minimum", lambda xs: reduce(ops.minimum, xs))


def extreme(pick: Any, start: float) -> Any:
    """The op for np.max or np.min. Elements that tie share the gradient."""

    def vjp(g: Array, y: Array, x: Array, **how: Any) -> Any:
        wins = x == ops.spread(y, x, **how)
        return ops.spread(g / wins.sum(**how).astype(g.dtype), x, **how) * wins

    def apply(x: Tensor, initial: Any = None, **how: Any) -> Any:
        return Op(pick.__name__, partial(pick, initial=start if initial is None else initial), vjp)(x, **how)

    return apply


largest, smallest = extreme(np.max, -np.inf), extreme(np.min, np.inf)


def stack(xs: list[Tensor], axis: int = 0) -> Any:
    return ops.concatenate([ops.expand_dims(x, axis) for x in xs], axis)


def gelu(x: Tensor, approximate: bool = True) -> Any:
    if not approximate:
        return activations.gelu(x)
    return x / 2 * (1 + activations.tanh(sqrt(2 / pi) * (x + rounded(0.044715) * x * ops.square(x))))


def only_with(name: str, **defaults: Any) -> Any:
    """An activation whose options minikeras does not have."""

    def apply(x: Tensor, **options: Any) -> Any:
        for option, value in options.items() - defaults.items():
            raise InputError(f"parity has no {name} with {option}={value}")
        return activations.get(name)(x)

    return apply


def Identity(**common: Any) -> Layer:
    """Outside training, that is also what every kind of dropout and noise is."""
    return Lambda(activations.linear, **common)


def GlobalPooling(pool: Any, keepdims: bool = False, **common: Any) -> Layer:
    return Lambda(lambda x: pool(x, axis=tuple(range(1, len(x.shape) - 1)), keepdims=keepdims), **common)


def Permute(dims: Any, **common: Any) -> Layer:
    return Lambda(lambda x: ops.transpose(x, (0, *dims)), **common)


def unit_length(x: Tensor, axis: Any = -1, least: float = EPSILON) -> Any:
    return x / ops.sqrt(ops.maximum(ops.sum(ops.square(x), axis=axis, keepdims=True), least**2))


def UnitNormalization(axis: Any = -1, **common: Any) -> Layer:
    return Lambda(partial(unit_length, axis=tuple(flatten(axis)), least=1e-12), **common)


def Dot(axes: Any, normalize: bool = False, **common: Any) -> Layer:
    def as_rows(x: Any, axis: int) -> Any:
        """(batch, vectors, length), where the vectors run along `axis`."""
        x = unit_length(x, axis) if normalize else x
        if len(x.shape) not in (2, 3):
            raise InputError(f"parity takes a Dot of inputs with 2 or 3 axes; got the shape {x.shape}")
        return x[:, None] if len(x.shape) == 2 else ops.transpose(x, (0, 2, 1)) if axis % 3 == 1 else x

    def dot(xs: list[Tensor]) -> Any:
        a, b = map(as_rows, xs, flatten(axes) * 2)
        products = a @ ops.transpose(b, (0, 2, 1))
        if len(xs[0].shape) == 2:
            return products[:, 0]
        return products[..., 0] if len(xs[1].shape) == 2 else products

    return Lambda(dot, **common)


def sparse_categorical_crossentropy(
    y_true: Any, y_pred: Any, label_smoothing: float, from_logits: bool = False
) -> Any:
    """Keras looks for no logits in the smoothed part, so that part gets a copy, which has none."""
    sharp = losses.sparse_categorical_crossentropy(y_true, y_pred, from_logits)
    uniform = losses.categorical_crossentropy(y_pred * 0, identity(y_pred), from_logits, label_smoothing=1)
    return (1 - label_smoothing) * sharp + label_smoothing * uniform


def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Any:
    return 100 * mean(ops.abs(y_pred - y_true) / ops.maximum(ops.abs(y_true), EPSILON))


def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Any:
    return mean_squared_error(*(ops.log(ops.maximum(y, EPSILON) + 1) for y in (y_true, y_pred)))


def log_cosh(y_true: Any, y_pred: Any) -> Any:
    return mean(y_pred - y_true + activations.softplus(-2 * (y_pred - y_true)) - log(2))


def poisson(y_true: Any, y_pred: Any) -> Any:
    return mean(y_pred - y_true * ops.log(y_pred + EPSILON))


def kl_divergence(y_true: Any, y_pred: Any) -> Any:
    p, q = ops.clip(y_true, EPSILON, 1), ops.clip(y_pred, EPSILON, 1)
    return total(p * ops.log(p / q))


def hinge(y_true: Any, y_pred: Any) -> Any:
    """The targets are −1 and 1."""
    return mean(ops.maximum(1 - y_true * y_pred, 0))


def squared_hinge(y_true: Any, y_pred: Any) -> Any:
    return mean(ops.square(ops.maximum(1 - y_true * y_pred, 0)))


def cosine_similarity(y_true: Any, y_pred: Any) -> Any:
    return -total(unit_length(y_true) * unit_length(y_pred))
