"""The update rules, in the form that Keras gives them.

Each sees all parameters as one flat vector w, and their gradients as g. They update in place, for speed.
"""

from math import sqrt

import numpy as np

from scratch_ref.notation import Array
from scratch_ref.training.settings import EPSILON, Settings


class SGD:
    """Plain gradient descent, with optional weight decay. The other rules override `descent`."""

    epsilon = EPSILON

    def __init__(self, settings: Settings, w: Array) -> None:
        self.settings, self.w = settings, w
        self.m, self.v = np.zeros_like(w), np.zeros_like(w)  # the memory of the rules below
        self.t = 0

    def step(self, g: Array, rate: float) -> None:
        self.t += 1
        if self.settings.weight_decay:
            self.w *= 1 - rate * self.settings.weight_decay
        self.w -= self.descent(g, rate)

    def descent(self, g: Array, rate: float) -> Array:
        return rate * g

    def square(self, g: Array) -> Array:
        return g * g


class Momentum(SGD):
    """Steps along a decaying sum of past gradients."""

    def descent(self, g: Array, rate: float) -> Array:
        self.m *= self.settings.momentum
        self.m += rate * g
        return self.m


class Nesterov(Momentum):
    """Nesterov's momentum."""

    def descent(self, g: Array, rate: float) -> Array:
        """Look ahead: take the step that momentum would take next."""
        return self.settings.momentum * super().descent(g, rate) + rate * g


class RMSprop(SGD):
    """Divides each gradient by the root of a moving average of its square."""

    def descent(self, g: Array, rate: float) -> Array:
        self.v += (self.square(g) - self.v) * (1 - self.settings.rho)
        return rate * g / np.sqrt(self.v + self.epsilon)


class Adam(SGD):
    """Divides a moving average of the gradient by the root of a moving average of its square."""

    def descent(self, g: Array, rate: float) -> Array:
        beta_1, beta_2 = self.settings.momentum, self.settings.beta_2
        self.m += (g - self.m) * (1 - beta_1)
        self.v += (self.square(g) - self.v) * (1 - beta_2)
        # Both averages started at 0. In the correction for that, Keras has the betas in float32.
        beta_1, beta_2 = float(np.float32(beta_1)), float(np.float32(beta_2))
        correction = sqrt(1 - beta_2**self.t) / (1 - beta_1**self.t)
        return self.m / (np.sqrt(self.v) + self.epsilon) * (rate * correction)


OPTIMIZERS = {
    "sgd": SGD,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "rmsprop": RMSprop,
    "adam": Adam,
    "adamw": Adam,  # the same rule; its settings bring the weight decay
}
