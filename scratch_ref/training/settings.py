"""How to train. Both engines read the same settings."""

from dataclasses import dataclass

import numpy as np

from scratch_ref.checks import float32_value, one_of, whole_number
from scratch_ref.errors import InputError
from scratch_ref.notation import Array

OPTIMIZER_NAMES = ("sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw")
SCHEDULES = ("constant", "cosine")
EPSILON = float32_value("epsilon", 1e-7)  # in the divisors of RMSprop and Adam, as in Keras


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to train. Numbers are rounded to float32, as Keras stores them.

    Parameters
    ----------
    optimizer : {"sgd", "momentum", "nesterov", "rmsprop", "adam", "adamw"}
    learning_rate : float
        With the cosine schedule, its peak.
    schedule : {"constant", "cosine"}
        "cosine" warms up over the first tenth of the steps, then decays to 0.
    epochs, batch_size : int
    momentum : float
        The μ of momentum and Nesterov, and Adam's β₁.
    rho, beta_2 : float
        The decay of the moving average of squared gradients, in RMSprop and in Adam.
    weight_decay : float, optional
        As in Keras, the default is 0.004 for AdamW and 0 for the others.
    patience : int, optional
        Stop after this many epochs without a lower validation loss.
    averaging : float
        Validate and keep an exponential moving average of the epochs' parameters, with this decay.
    calibrate : bool
        Apply temperature scaling to a classifier, fitted on the validation examples.

    Examples
    --------
    >>> Settings(optimizer="sgd", learning_rate=0.5, epochs=20).batch_size
    32
    """

    optimizer: str = "adam"
    learning_rate: float = 0.001
    schedule: str = "constant"
    epochs: int = 100
    batch_size: int = 32
    momentum: float = 0.9
    rho: float = 0.9
    beta_2: float = 0.999
    weight_decay: float | None = None
    patience: int | None = None
    averaging: float = 0.0
    calibrate: bool = False

    def __post_init__(self) -> None:
        default_decay = 0.004 if self.optimizer == "adamw" else 0.0
        weight_decay = default_decay if self.weight_decay is None else self.weight_decay
        vars(self).update(  # the class is frozen, so plain assignment would fail
            optimizer=one_of("optimizer", self.optimizer, OPTIMIZER_NAMES),
            learning_rate=float32_value("learning_rate", self.learning_rate),
            schedule=one_of("schedule", self.schedule, SCHEDULES),
            epochs=whole_number("epochs", self.epochs),
            batch_size=whole_number("batch_size", self.batch_size),
            momentum=float32_value("momentum", self.momentum, below=1),
            rho=float32_value("rho", self.rho, below=1),
            beta_2=float32_value("beta_2", self.beta_2, below=1),
            weight_decay=float32_value("weight_decay", weight_decay),
            averaging=float32_value("averaging", self.averaging, below=1),
            patience=None if self.patience is None else whole_number("patience", self.patience),
        )
        if not self.learning_rate:
            raise InputError("learning_rate must be above 0; got 0")

    def rates(self, steps: Array, total_steps: int) -> Array:
        """Return the learning rate at each of these steps, counted from 0.

        "cosine" climbs from 0 during the warm-up, then falls to 0 along half a cosine wave.
        """
        if self.schedule == "constant":
            return np.full(len(steps), self.learning_rate)
        warmup = warmup_steps(total_steps)
        climb = steps / max(warmup, 1)
        fall = (1 + np.cos(np.pi * (steps - warmup) / (total_steps - warmup))) / 2
        return self.learning_rate * np.where(steps < warmup, climb, fall)


def warmup_steps(total_steps: int) -> int:
    """Count the steps of the cosine schedule's warm-up: the first tenth."""
    return total_steps // 10
