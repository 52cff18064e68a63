"""Replay an optimizer in NumPy from its settings, so that any of them can be changed to see what it does."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scratch_ref.notation import Array


@dataclass(frozen=True)
class UpdateSettings:
    """How one weight is updated in one step, in terms that cover both frameworks."""

    rule: str
    trainable: bool = True
    learning_rate: float = 0.0
    momentum: float = 0.0  # Adam's beta_1 too
    nesterov: bool = False
    dampening: float = 0.0
    beta_2: float = 0.0  # RMSprop's rho too
    epsilon: float = 0.0
    amsgrad: bool = False
    centered: bool = False
    initial_accumulator_value: float = 0.0
    weight_decay: float = 0.0  # decoupled, as in AdamW
    l2: float = 0.0  # this times the weight is added to its gradient
    clipnorm: float = np.inf
    global_clipnorm: float = np.inf
    clipvalue: float = np.inf
    keras_epsilon: bool = True  # whether epsilon is added where Keras adds it
    keras_momentum: bool = True  # whether the velocity includes the learning rate
    clips_l2: bool = True  # whether the L2 term is added before the gradient is clipped


class UpdateInput(NamedTuple):
    """What an optimizer was given for one weight in one step."""

    weight: Array
    gradient: Array
    settings: UpdateSettings


History = list[dict[str, UpdateInput]]  # for each step, by the weight's name
Updates = dict[tuple[int, str], Array]  # by the step and the weight's name


class Replay:
    """One weight's moving averages, and the rules that use them."""

    def __init__(self, settings: UpdateSettings) -> None:
        self.velocity: Any = 0.0
        self.mean: Any = 0.0
        self.squares: Any = settings.initial_accumulator_value
        self.peak: Any = 0.0

    def sgd(self, g: Array, s: UpdateSettings, t: int) -> Any:
        inside = s.learning_rate if s.keras_momentum else 1
        outside = 1 if s.keras_momentum else s.learning_rate
        self.velocity = s.momentum * self.velocity + inside * g * (1 - s.dampening * (t > 1))
        return outside * (inside * g + s.momentum * self.velocity if s.nesterov else self.velocity)

    def adam(self, g: Array, s: UpdateSettings, t: int) -> Any:
        self.mean = s.momentum * self.mean + (1 - s.momentum) * g
        self.squares = s.beta_2 * self.squares + (1 - s.beta_2) * g**2
        self.peak = np.maximum(self.peak, self.squares) if s.amsgrad else self.squares
        correction = np.sqrt(1 - s.beta_2**t)
        epsilon = s.epsilon if s.keras_epsilon else s.epsilon * correction
        return s.learning_rate * correction / (1 - s.momentum**t) * self.mean / (np.sqrt(self.peak) + epsilon)

    def rmsprop(self, g: Array, s: UpdateSettings, t: int) -> Any:
        self.mean = s.beta_2 * self.mean + (1 - s.beta_2) * g
        self.squares = s.beta_2 * self.squares + (1 - s.beta_2) * g**2
        return self.sgd(g / root(self.squares - s.centered * self.mean**2, s), s, t)

    def adagrad(self, g: Array, s: UpdateSettings, t: int) -> Any:
        self.squares = self.squares + g**2
        return s.learning_rate * g / root(self.squares, s)


def root(squares: Array, s: UpdateSettings) -> Any:
    """Take the root of the squares, with epsilon inside it as in Keras or outside it as in PyTorch."""
    return np.sqrt(squares + s.epsilon) if s.keras_epsilon else np.sqrt(squares) + s.epsilon


def can_replay(history: History) -> bool:
    """Tell whether `Replay` has a method for the rule of every weight."""
    return all(hasattr(Replay, one.settings.rule) for one in history[0].values())


def clipped(gradients: dict[str, Array], s: UpdateSettings) -> dict[str, Array]:
    """Clip gradients by their joint norm, by each one's norm, and by value."""
    norms = {name: float(np.linalg.norm(g)) or 1.0 for name, g in gradients.items()}
    joint_share = min(1, s.global_clipnorm / np.linalg.norm([np.linalg.norm(g) for g in gradients.values()]))
    return {
        name: np.clip(g * min(joint_share, s.clipnorm / norms[name]), -s.clipvalue, s.clipvalue)
        for name, g in gradients.items()
    }


@np.errstate(all="ignore")
def replay(history: History, gradient_scale: float = 1.0) -> Updates:
    """Compute each step's update of each weight, in float64."""
    states = {name: Replay(one.settings) for name, one in history[0].items()}
    updates = {}
    for t, step in enumerate(history, start=1):
        gradients = {
            name: s.trainable * (g * gradient_scale + s.clips_l2 * s.l2 * w)
            for name, (w, g, s) in step.items()
        }
        gradients = clipped(gradients, next(iter(step.values())).settings)
        for name, (w, _, s) in step.items():
            g = gradients[name] + (not s.clips_l2) * s.l2 * w
            descent = getattr(states[name], s.rule)(g, s, t) + s.learning_rate * s.weight_decay * w
            updates[t, name] = -np.nan_to_num(descent) * s.trainable
    return updates
