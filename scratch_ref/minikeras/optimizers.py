"""An optimizer keeps one of the reference's update rules for each weight."""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np

from scratch_ref.checks import float32_value, one_of
from scratch_ref.notation import Array
from scratch_ref.optimizers import OPTIMIZERS

from . import ops
from .compat.sparse_gradients import Slices
from .config import floatx, rounded
from .tape import Op, Tensor, Variable


class Optimizer:
    """Applies gradients to weights, by the named rule of `scratch_ref.optimizers`."""

    def __init__(
        self, rule: str, learning_rate: float, weight_decay: float | None, **constants: float
    ) -> None:
        float32_value("learning_rate", learning_rate)
        self.rule = OPTIMIZERS[rule]
        self.learning_rate = np.array(learning_rate, floatx()).item()  # rounded as Keras stores it
        self.settings: Any = SimpleNamespace(weight_decay=rounded(weight_decay or 0), **constants)
        self.rules: dict[Variable, Any] = {}

    def apply_gradients(self, grads_and_vars: Iterable[tuple[Tensor | None, Variable]]) -> None:
        """Update each weight that has a gradient. The update is an op, so that a trace repeats it."""
        for g, weight in grads_and_vars:
            if g is not None:
                squares = g.squares if isinstance(g, Slices) else ops.square(g)
                Op("update", self.update, stateful=True)(weight, g, squares, weight=weight)

    def update(self, w: Array, g: Array, squares: Array, weight: Variable) -> None:
        """Take one step on the array w in place. Each weight's rule keeps its own moving averages."""
        if weight not in self.rules:
            self.rules[weight] = self.rule(self.settings, w)
        rule = self.rules[weight]
        rule.w = w
        rule.epsilon = getattr(self.settings, "epsilon", None)
        rule.square = lambda g: squares  # not always g²: see compat/sparse_gradients.py
        rule.step(g, self.learning_rate)


def SGD(
    learning_rate: float = 0.01,
    momentum: float = 0.0,
    nesterov: bool = False,
    weight_decay: float | None = None,
) -> Optimizer:
    """Return stochastic gradient descent, with optional classical or Nesterov momentum."""
    momentum = float32_value("momentum", momentum, below=1)
    return Optimizer("nesterov" if nesterov else "momentum", learning_rate, weight_decay, momentum=momentum)


def RMSprop(
    learning_rate: float = 0.001,
    rho: float = 0.9,
    *,
    epsilon: float = 1e-7,
    weight_decay: float | None = None,
) -> Optimizer:
    """Return RMSprop, which divides each gradient by its running root mean square."""
    return Optimizer("rmsprop", learning_rate, weight_decay, rho=rho, epsilon=epsilon)


def Adam(
    learning_rate: float = 0.001, beta_1: float = 0.9, beta_2: float = 0.999, epsilon: float = 1e-7,
    *, weight_decay: float | None = None,
) -> Optimizer:  # fmt: skip
    """Return Adam: RMSprop's scaling of a moving average of the gradient, with bias correction."""
    return Optimizer("adam", learning_rate, weight_decay, momentum=beta_1, beta_2=beta_2, epsilon=epsilon)


def AdamW(learning_rate: float = 0.001, weight_decay: float = 0.004, **rest: float) -> Optimizer:
    """Return Adam with decoupled weight decay."""
    return Adam(learning_rate, weight_decay=weight_decay, **rest)


def get(identifier: Any) -> Any:
    """Return the optimizer for a name or an Optimizer."""
    if isinstance(identifier, Optimizer):
        return identifier
    named: dict[str, Any] = {"sgd": SGD, "rmsprop": RMSprop, "adam": Adam, "adamw": AdamW}
    return named[one_of("optimizer", str(identifier).lower(), named)]()
