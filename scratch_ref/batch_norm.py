"""Batch normalisation: standardise each unit's U = W @ A, then scale it by gamma and shift it by beta."""

import numpy as np

from scratch_ref.architecture import NORM_EPSILON, NORM_MOMENTUM
from scratch_ref.notation import Array


def statistics(U: Array) -> tuple[Array, Array]:
    """Each unit's mean and variance over the batch."""
    return U.mean(axis=1, keepdims=True), U.var(axis=1, keepdims=True)


def running_average(running: Array, latest: Array) -> Array:
    """Outside training there is no batch to measure, so these averages stand in for its statistics."""
    return NORM_MOMENTUM * running + (1 - NORM_MOMENTUM) * latest


def forward(
    U: Array, gamma: Array, beta: Array, mean: Array, variance: Array, epsilon: float = NORM_EPSILON
) -> Array:
    U_hat = (U - mean) / np.sqrt(variance + epsilon)
    return gamma * U_hat + beta


def backward(
    dZ: Array,
    U: Array,
    gamma: Array,
    mean: Array,
    variance: Array,
    *,
    training: bool,
    epsilon: float = NORM_EPSILON,
) -> tuple[Array, Array, Array]:
    """Return dgamma, dbeta and dU."""
    deviation = np.sqrt(variance + epsilon)
    U_hat = (U - mean) / deviation
    dgamma = (dZ * U_hat).mean(axis=1, keepdims=True)
    dbeta = dZ.mean(axis=1, keepdims=True)
    if training:  # the mean and the variance depend on U as well
        dZ = dZ - dbeta - U_hat * dgamma
    return dgamma, dbeta, gamma / deviation * dZ
