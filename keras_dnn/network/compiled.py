"""Many training steps as one XLA program, made of stock layers, a stock loss and a stock optimizer.

Stock `fit` returns to Python after every batch, which on a table costs more than the arithmetic.
"""

from typing import Any

import tensorflow as tf

from keras_dnn.network.model import build_model
from keras_dnn.network.objective import build_loss, build_optimizer
from keras_dnn.network.tracing import run_layers, with_penalty
from keras_dnn.network.weights import set_parameters
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Parameters
from scratch_ref.settings import Settings


class Trainer:
    """Data, rates and masks are all arguments, so one compiled trainer serves run after run."""

    def __init__(self, arch: Architecture, settings: Settings, dtype: str) -> None:
        self.arch = arch
        self.model = build_model(arch, dtype)
        self.loss = build_loss(arch.task, dtype, reduction=None)
        self.rate: Any = settings.learning_rate
        self.optimizer = build_optimizer(settings, lambda: self.rate)
        self.optimizer.build(self.model.trainable_variables)
        self.descend = tf.function(self._descend, jit_compile=True, autograph=False)
        self.mean_loss = tf.function(self._mean_loss, reduce_retracing=True, autograph=False)

    def restart(self, parameters: Parameters) -> None:
        set_parameters(self.model, parameters)
        for variable in self.optimizer.variables:
            variable.assign(tf.zeros_like(variable))

    def _losses(self, X: Any, Y: Any, masks: list[Any], training: bool) -> Any:
        return self.loss(Y, run_layers(self.model, X, masks, training)[f"Z{self.arch.L}"])

    def _mean_loss(self, X: Any, Y: Any, weight: Any) -> Any:
        return tf.reduce_mean(weight * self._losses(X, Y, [], training=False))

    def _descend(self, steps: Any, X: Any, Y: Any, share: Any, rates: Any, offsets: Any, pool: Any) -> Any:
        """Step through the first `steps` batches, and return each example's loss.

        X is (batches, batch size, n0). `share` is each example's weight over the size of its batch.
        """
        size = X.shape[1]
        widths = self.arch.layer_sizes[1:-1] if self.arch.dropout else ()

        def step(i: Any, record: Any) -> tuple[Any, Any]:
            starts = tf.gather(offsets, i)  # not a slice: XLA would compile again for every start
            masks = [tf.gather(pool[:, :n], starts[l] + tf.range(size)) for l, n in enumerate(widths)]
            with tf.GradientTape() as tape:
                losses = self._losses(tf.gather(X, i), tf.gather(Y, i), masks, training=True)
                J = with_penalty(tf.reduce_sum(tf.gather(share, i) * losses), self.model)
            self.rate = tf.gather(rates, i)
            self.optimizer.apply(tape.gradient(J, self.model.trainable_variables))
            return i + 1, record.write(i, losses)

        record = tf.TensorArray(X.dtype, size=X.shape[0], element_shape=(size,))
        _, record = tf.while_loop(lambda i, _: i < steps, step, (0, record))
        return record.stack()
