"""Starting weights: normal draws, whose standard deviation is all that tells the methods apart."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from numpy.typing import DTypeLike

from scratch_ref.architecture import Architecture
from scratch_ref.checks import one_of
from scratch_ref.notation import Parameters

INITIALIZERS: dict[str, Callable[[int, int], float]] = {
    "he": lambda inputs, units: sqrt(2 / inputs),
    "glorot": lambda inputs, units: sqrt(2 / (inputs + units)),
    "lecun": lambda inputs, units: sqrt(1 / inputs),
    "small": lambda inputs, units: 0.01,
    "zeros": lambda inputs, units: 0.0,
}

# The rest are relatives of ReLU, which halves the signal: He doubles it back.
SUITED_TO = {"sigmoid": "glorot", "tanh": "glorot", "linear": "glorot", "selu": "lecun"}


def initialize(
    arch: Architecture, seed: int | None = 0, *, initializer: str = "auto", dtype: DTypeLike = "float64"
) -> Parameters:
    """Draw each W, and start the rest at their neutral value. "auto" suits each layer's activation."""
    one_of("initializer", initializer, ["auto", *INITIALIZERS])
    random = np.random.default_rng(seed)
    parameters = {
        name: np.full(shape, 1 if name.startswith(("gamma", "variance")) else 0, dtype)
        for name, shape in arch.shapes.items()
    }
    for l, activation in enumerate([*arch.activations, "linear"], start=1):
        method = SUITED_TO.get(activation, "he") if initializer == "auto" else initializer
        units, inputs = arch.shapes[f"W{l}"]
        W = random.normal(scale=INITIALIZERS[method](inputs, units), size=(units, inputs))
        parameters[f"W{l}"] = W.astype(dtype)
    return parameters
