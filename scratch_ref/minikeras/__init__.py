"""A miniature Keras in NumPy: `from scratch_ref import minikeras as keras`. Read it in this order.

1. `tape`, `ops`: tensors, and gradients by the chain rule
2. `layer`, `layers`: weights that are made on the first call
3. `symbols`, `models`: the functional API
4. `trainer`: compile, fit, evaluate and predict
5. `tracer`: trace once, then replay

The other modules are tables under the names that Keras gives them, and `compat` imitates Keras'
conventions. Look those up as you need them.
"""

from . import (
    activations,
    callbacks,
    config,
    initializers,
    layers,
    losses,
    metrics,
    ops,
    optimizers,
    regularizers,
    utils,
)
from .layer import Layer
from .models import Model, Sequential
from .symbols import Input
from .tape import GradientTape, Tensor, Variable
from .tracer import function

backend = config

__all__ = [
    "GradientTape", "Input", "Layer", "Model", "Sequential", "Tensor", "Variable", "activations", "backend",
    "callbacks", "config", "function", "initializers", "layers", "losses", "metrics", "ops", "optimizers",
    "regularizers", "utils",
]  # fmt: skip
