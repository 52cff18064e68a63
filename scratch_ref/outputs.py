"""The output layer of each task: its activation, the loss of each example, and dZL.

Losses are computed from the logits ZL. From ŷ, a confident mistake would round to log(0).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scratch_ref.activations import linear, sigmoid, softplus
from scratch_ref.notation import Array


class Output(NamedTuple):
    function: Callable[[Array], Array]  # ZL → AL
    loss: Callable[[Array, Array], Array]  # ZL, Y → (m,)
    gradient: Callable[[Array, Array], Array]  # AL, Y → dZL


def softmax(Z: Array) -> Array:
    E = np.exp(Z - Z.max(axis=0))  # the shift cancels, and keeps exp from overflowing
    return E / E.sum(axis=0)


def binary_cross_entropy(Z: Array, Y: Array) -> Array:
    """−y log(a) − (1 − y) log(1 − a), where −log(a) = softplus(−z)."""
    return (Y * softplus(-Z) + (1 - Y) * softplus(Z)).sum(axis=0)


def cross_entropy(Z: Array, Y: Array) -> Array:
    """−Σ y log(a), where log(a) = z − log Σ e^z."""
    shifted = Z - Z.max(axis=0)
    log_A = shifted - np.log(np.exp(shifted).sum(axis=0))
    return -(Y * log_A).sum(axis=0)


def cross_entropy_gradient(A: Array, Y: Array) -> Array:
    return A - Y


def squared_error(Z: Array, Y: Array) -> Array:
    return ((Z - Y) ** 2).mean(axis=0)


def squared_error_gradient(A: Array, Y: Array) -> Array:
    return 2 * (A - Y) / len(Y)


OUTPUTS = {
    "binary": Output(sigmoid, binary_cross_entropy, cross_entropy_gradient),
    "multiclass": Output(softmax, cross_entropy, cross_entropy_gradient),
    "regression": Output(linear, squared_error, squared_error_gradient),
}
