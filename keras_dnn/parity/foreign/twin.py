"""The NumPy twin of a foreign model, outside training, put together from the reference's pieces.

A tensor is named by a symbol and its layer: Z[hidden] is W @ A + b, A[hidden] an activation, S[out] a
softmax and N[norm] a normalisation. The cost is the mean over examples of Σ direction · output.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from keras_dnn.parity.foreign.chain import Layer, as_layer
from scratch_ref import batch_norm
from scratch_ref.activations import ACTIVATIONS, Activation, leaky
from scratch_ref.notation import Array, Parameters, Trace
from scratch_ref.outputs import softmax

STRING_SLOPE = 0.2  # of activation="leaky_relu"
LEAST_DEVIATION = float(np.float32(1e-7))  # Normalization divides by no less


class Step(NamedTuple):
    symbol: str
    forward: Callable[[Array], Array]
    backward: Callable[[Array, Array], tuple[Array, Parameters]]  # input, d output → d input, d parameters


def steps_of(layer: Layer, weights: Parameters) -> Iterator[Step]:
    """A Dense layer with an activation is two steps. Any other layer is one."""
    if layer.kind == "Dense":
        yield dense(weights)
        if layer.options["activation"] != "linear":
            yield activation(layer)
    elif layer.kind == "BatchNormalization":
        yield normalisation(weights, layer.options["epsilon"])
    elif layer.kind == "Normalization":
        yield standardisation(weights, layer.options["invert"])
    else:
        yield activation(layer)


def dense(weights: Parameters) -> Step:
    W, b = weights["W"], weights.get("b", 0)

    def backward(A: Array, dZ: Array) -> tuple[Array, Parameters]:
        gradients = {"W": dZ @ A.T / A.shape[1], "b": dZ.mean(axis=1, keepdims=True)}
        return W.T @ dZ, {symbol: gradients[symbol] for symbol in weights}

    return Step("Z", lambda A: W @ A + b, backward)


def normalisation(weights: Parameters, epsilon: float) -> Step:
    gamma, beta = weights.get("gamma", np.ones(1)), weights.get("beta", np.zeros(1))
    mean, variance = weights["mean"], weights["variance"]

    def backward(U: Array, dZ: Array) -> tuple[Array, Parameters]:
        dgamma, dbeta, dU = batch_norm.backward(dZ, U, gamma, mean, variance, training=False, epsilon=epsilon)
        return dU, {symbol: d for symbol, d in (("gamma", dgamma), ("beta", dbeta)) if symbol in weights}

    return Step("N", lambda U: batch_norm.forward(U, gamma, beta, mean, variance, epsilon), backward)


def standardisation(weights: Parameters, invert: bool) -> Step:
    mean, deviation = weights["mean"], np.maximum(np.sqrt(weights["variance"]), LEAST_DEVIATION)
    if invert:
        return Step("N", lambda A: mean + A * deviation, lambda A, dN: (dN * deviation, {}))
    return Step("N", lambda A: (A - mean) / deviation, lambda A, dN: (dN / deviation, {}))


def activation(layer: Layer) -> Step:
    name = layer.options.get("activation", "linear" if layer.kind == "Dropout" else layer.kind.lower())
    if isinstance(name, dict):
        return activation(as_layer(name))
    if name == "softmax":
        return Step("S", softmax, softmax_backward)
    if name == "leaky_relu" or "negative_slope" in layer.options:
        slope = layer.options.get("negative_slope", STRING_SLOPE)
        return elementwise(leaky(float(np.float32(slope))))  # TensorFlow keeps a slope in float32
    return elementwise(ACTIVATIONS[name])


def elementwise(g: Activation) -> Step:
    return Step("A", g.function, lambda Z, dA: (dA * g.derivative(Z), {}))


def softmax_backward(Z: Array, dS: Array) -> tuple[Array, Parameters]:
    """The reference never needs this, since it takes softmax and its loss in one step."""
    S = softmax(Z)
    return S * (dS - (S * dS).sum(axis=0)), {}


def trace_twin(steps: list[tuple[str, Step]], X: Array, direction: Array) -> Trace:
    """`steps` pairs each step with the name of its layer."""
    trace, inputs, tensor = {"X": X}, [], X
    for layer, step in steps:
        inputs.append(tensor)
        tensor = trace[f"{step.symbol}[{layer}]"] = step.forward(tensor)

    gradient = direction
    for layer, step in reversed(steps):
        trace[f"d{step.symbol}[{layer}]"] = gradient
        gradient, of_parameters = step.backward(inputs.pop(), gradient)
        trace |= {f"d{symbol}[{layer}]": values for symbol, values in of_parameters.items()}
    return trace
