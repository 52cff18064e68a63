"""Train a copy of a foreign model many times over, and look inside it.

Tracing costs more than a short training does. So a copy is traced once, and takes its data, its starting
weights and its learning rate anew for every run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from keras_dnn.interop.cloning import CompiledLoss, LayerPlan, ModelCloner, blamed_on_model, kernel_of
from keras_dnn.network.backend import keras, tf

Arrays = Sequence[Any]  # one for each input, or for each output
Weights = Mapping[int, list[Any]]  # by the layer's index


@dataclass(frozen=True)
class LayerStatistics:
    """One layer, on one batch."""

    received: Any
    output: Any
    kernel: Any
    gradient: Any  # of the kernel


class Copy:
    def __init__(
        self,
        cloner: ModelCloner,
        plans: Sequence[LayerPlan],
        losses: Sequence[tuple[CompiledLoss, float]],
        X: Arrays,
    ) -> None:
        self.cloner = cloner
        self.whole, self.layers = cloner.copy(X, plans)
        self.model = keras.Model(self.whole.inputs, self.whole.outputs)  # lists, whatever the user's takes
        self.rate, self.programs = tf.Variable(0.0), dict[str, Any]()

        def rate() -> Any:
            if cloner.schedule is None:
                return self.rate
            return self.rate * cloner.schedule(self.optimizer.iterations) / (cloner.rate or 1)

        with blamed_on_model():
            self.optimizer = cloner.new_optimizer(rate)
            if self.model.trainable_weights:
                self.optimizer.build(self.model.trainable_weights)
            functions, weights = [loss.function for loss, _ in losses], [weight for _, weight in losses]
            self.model.compile(self.optimizer, loss=functions, loss_weights=weights)
        self.new = [
            (variable, variable.numpy()) for variable in self.model.variables + self.optimizer.variables
        ]

    def start(self, weights: Weights, rate: float) -> None:
        """Forget all training. A layer that `weights` leaves out, or no longer fits, is as new."""
        self.rate.assign(rate)
        for variable, value in self.new:
            variable.assign(value)
        for index, values in weights.items():
            layer = self.layers[index]
            if [tuple(weight.shape) for weight in layer.weights] == [np.shape(value) for value in values]:
                layer.set_weights(values)
                if isinstance(layer, keras.layers.Normalization):
                    layer.finalize_state()

    def weights(self) -> dict[int, list[Any]]:
        return {index: layer.get_weights() for index, layer in enumerate(self.layers) if layer.weights}

    def train(self, X: Arrays, y: Arrays) -> None:
        """One step for each batch. The arrays are (steps, batch size, ...)."""
        if self.model.trainable_weights:
            self.traced(self.descend, X, y)

    def predict(self, X: Arrays) -> list[Any]:
        return [np.asarray(output, float) for output in self.traced(self.forward, X)]

    def traced(self, function: Any, *arguments: Arrays) -> Any:
        with blamed_on_model():
            tensors = [[tf.constant(values) for values in arrays] for arrays in arguments]
            specs = [[tf.TensorSpec((None, *t.shape[1:]), t.dtype) for t in group] for group in tensors]
            key = f"{function.__name__}{specs}"
            if key not in self.programs:
                self.programs[key] = tf.function(function).get_concrete_function(*specs)
        if function == self.forward:  # only a trace shows the weights that a Lambda's function reaches
            self.cloner.refuse_shared(self.programs[key].variables)
        with blamed_on_model():
            return self.programs[key](*tensors)

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def forward(self, X: Arrays) -> Any:
        return keras.tree.flatten(self.model(list(X), training=False))

    def loss(self, X: Arrays, y: Arrays) -> Any:
        outputs = keras.tree.flatten(self.model(list(X), training=True))
        return self.model.compute_loss(X, *((list(y), outputs) if y[1:] else (y[0], outputs[0])))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def descend(self, X: Arrays, y: Arrays) -> Any:
        def step(i: Any) -> Any:
            with tf.GradientTape() as tape:
                loss = self.loss([tf.gather(x, i) for x in X], [tf.gather(target, i) for target in y])
            self.optimizer.apply(tape.gradient(loss, self.model.trainable_weights))
            return (i + 1,)

        return tf.while_loop(lambda i: i < tf.shape(X[0])[0], step, (0,), parallel_iterations=1)

    def read(self, X: Arrays, y: Arrays) -> dict[int, LayerStatistics]:
        """Run one batch eagerly, listening in at each layer."""
        heard: dict[int, list[Any]] = {}

        def listen(index: int, call: Any, *arguments: Any, **options: Any) -> Any:
            output = call(*arguments, **options)
            heard[index] = [keras.tree.flatten(part)[0] for part in ((arguments, options), output)]
            return output

        kernels = {
            i: kernel.value for i, layer in enumerate(self.layers) if (kernel := kernel_of(layer)) is not None
        }
        for index, layer in enumerate(self.layers):
            vars(layer)["call"] = partial(listen, index, layer.call)
        try:
            with blamed_on_model():
                with tf.GradientTape() as tape:
                    tape.watch(kernels)  # a frozen layer has gradients too
                    loss = self.loss(*([tf.constant(values) for values in arrays] for arrays in (X, y)))
                gradients = tape.gradient(loss, kernels, unconnected_gradients="zero")
        finally:
            for layer in self.layers:
                vars(layer)["call"] = layer.call.args[1]
        return {
            index: LayerStatistics(
                *map(np.array, (*tensors, kernels.get(index, ()), gradients.get(index, ())))
            )
            for index, tensors in heard.items()
        }
