"""The Keras loss and optimizer that match a network and the training settings."""

from functools import partial
from typing import Any

from keras_dnn.network.backend import keras, tf
from scratch_ref.architecture import Architecture
from scratch_ref.training.settings import EPSILON, Settings


class LogPoisson(keras.Loss):  # type: ignore[misc]
    """The Poisson loss on the log of the rate. Keras' own takes the rate, and adds 1e-7 inside its log."""

    def call(self, Y: Any, ZL: Any) -> Any:
        return tf.reduce_mean(tf.nn.log_poisson_loss(Y, ZL), axis=-1)


class Pinball(keras.Loss):  # type: ignore[misc]
    """The quantile loss, which Keras lacks."""

    def __init__(self, quantile: float, **options: Any) -> None:
        super().__init__(**options)
        self.quantile = quantile

    def call(self, Y: Any, ZL: Any) -> Any:
        too_low = tf.nn.relu(Y - ZL)
        too_high = tf.nn.relu(ZL - Y)
        return tf.reduce_mean(self.quantile * too_low + (1 - self.quantile) * too_high, axis=-1)


def build_loss(arch: Architecture, dtype: str, reduction: str | None = "sum_over_batch_size") -> keras.Loss:
    """Return the Keras loss. It takes the logits ZL, because Keras would clip probabilities at 1e-7."""
    kinds = {
        "binary": partial(keras.losses.BinaryCrossentropy, from_logits=True),
        "multiclass": partial(keras.losses.CategoricalCrossentropy, from_logits=True),
        "squared": keras.losses.MeanSquaredError,
        "absolute": keras.losses.MeanAbsoluteError,
        "huber": partial(keras.losses.Huber, delta=1.0),
        "poisson": LogPoisson,
        "quantile": partial(Pinball, arch.quantile),
    }
    name = arch.loss if arch.task == "regression" else arch.task
    return kinds[name](dtype=dtype, reduction=reduction)


def build_optimizer(settings: Settings, learning_rate: Any) -> keras.Optimizer:
    """Return the Keras optimizer. `learning_rate` is a number, a schedule or a function."""
    adam = {"beta_1": settings.momentum, "beta_2": settings.beta_2, "epsilon": EPSILON}
    optimizers: dict[str, tuple[type[keras.Optimizer], dict[str, Any]]] = {
        "sgd": (keras.optimizers.SGD, {}),
        "momentum": (keras.optimizers.SGD, {"momentum": settings.momentum}),
        "nesterov": (keras.optimizers.SGD, {"momentum": settings.momentum, "nesterov": True}),
        "rmsprop": (keras.optimizers.RMSprop, {"rho": settings.rho, "epsilon": EPSILON}),
        "adam": (keras.optimizers.Adam, adam),
        # Keras' AdamW insists on a weight decay, and without one it is Adam.
        "adamw": (keras.optimizers.AdamW if settings.weight_decay else keras.optimizers.Adam, adam),
    }
    kind, options = optimizers[settings.optimizer]
    return kind(learning_rate, weight_decay=settings.weight_decay or None, **options)
