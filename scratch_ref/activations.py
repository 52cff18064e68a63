"""The hidden activations g, each beside its derivative g′.

Where g has a kink at 0, g′(0) is the value that Keras uses.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from scratch_ref.notation import Array

LEAKY_SLOPE = float(np.float32(0.01))
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


class Activation(NamedTuple):
    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]


@np.errstate(over="ignore")  # far to the left exp overflows, and 1 / inf is the right answer
def sigmoid(Z: Array) -> Array:
    return 1 / (1 + np.exp(-Z))


def sigmoid_derivative(Z: Array) -> Array:
    S = sigmoid(Z)
    return S * (1 - S)


def tanh(Z: Array) -> Array:
    return np.tanh(Z)


def tanh_derivative(Z: Array) -> Array:
    return 1 - np.tanh(Z) ** 2


def relu(Z: Array) -> Array:
    return Z.clip(0, np.inf)  # max(Z, 0), in the spelling that NumPy runs fastest


def relu_derivative(Z: Array) -> Array:
    return (Z > 0).astype(Z.dtype)


def leaky_relu(Z: Array, slope: float = LEAKY_SLOPE) -> Array:
    return np.where(Z > 0, Z, slope * Z)


def leaky_relu_derivative(Z: Array, slope: float = LEAKY_SLOPE) -> Array:
    return np.where(Z > 0, np.ones_like(Z), slope)


def elu(Z: Array, alpha: float = 1.0) -> Array:
    return np.maximum(Z, 0) + alpha * np.expm1(np.minimum(Z, 0))


def elu_derivative(Z: Array, alpha: float = 1.0) -> Array:
    return np.where(Z >= 0, 1, alpha * np.exp(np.minimum(Z, 0)))


def selu(Z: Array) -> Array:
    return SELU_SCALE * elu(Z, SELU_ALPHA)


def selu_derivative(Z: Array) -> Array:
    return SELU_SCALE * elu_derivative(Z, SELU_ALPHA)


def silu(Z: Array) -> Array:
    return Z * sigmoid(Z)


def silu_derivative(Z: Array) -> Array:
    S = sigmoid(Z)
    return S * (1 + Z * (1 - S))


def softplus(Z: Array) -> Array:
    """log(1 + e^Z), in a form that cannot overflow."""
    return np.maximum(Z, 0) + np.log1p(np.exp(-np.abs(Z)))


def softplus_derivative(Z: Array) -> Array:
    return sigmoid(Z)


def linear(Z: Array) -> Array:
    return Z


def linear_derivative(Z: Array) -> Array:
    return np.ones_like(Z)


def leaky(slope: float) -> Activation:
    return Activation(partial(leaky_relu, slope=slope), partial(leaky_relu_derivative, slope=slope))


ACTIVATIONS = {
    "sigmoid": Activation(sigmoid, sigmoid_derivative),
    "tanh": Activation(tanh, tanh_derivative),
    "relu": Activation(relu, relu_derivative),
    "leaky_relu": Activation(leaky_relu, leaky_relu_derivative),
    "elu": Activation(elu, elu_derivative),
    "selu": Activation(selu, selu_derivative),
    "silu": Activation(silu, silu_derivative),
    "softplus": Activation(softplus, softplus_derivative),
    "linear": Activation(linear, linear_derivative),
}


def activation(name: str, slope: float) -> Activation:
    return leaky(slope) if name == "leaky_relu" else ACTIVATIONS[name]
