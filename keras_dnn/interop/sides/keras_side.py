"""Record a Keras model, with TensorFlow's gradient tape."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.describing import is_graph, sublayers
from keras_dnn.interop.sides.base import Step, one_line, patched
from keras_dnn.interop.sides.layered import LayeredSide
from keras_dnn.network.backend import keras, tf
from keras_dnn.parity.comparison import TOLERANCES
from scratch_ref import minikeras
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.notation import Array


class KerasSide(LayeredSide):
    """A Keras model or layer. It runs on the CPU, since a GPU's TF32 keeps only 10 bits."""

    framework = "Keras"

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.with_logits: set[str] = set()  # the steps to whose output Keras attached its logits

    def children(self, layer: Any) -> list[Any]:
        if is_graph(layer):
            return [part for part in sublayers(layer) if not isinstance(part, keras.layers.InputLayer)]
        if isinstance(layer, keras.Layer):  # Keras has no public list of a plain layer's sublayers
            return list(layer._flatten_layers(include_self=False, recursive=False))
        return []

    def groups(self, path: str, layer: Any) -> Any:
        return [] if is_graph(layer) else super().groups(path, layer)

    def with_option(self, step: Step, key: str, value: Any) -> Any:
        if "activation" in key:
            value = keras.activations.get(value)
        elif key == "mask":  # given None, an inner layer would take the mask that comes with its input
            value = tf.ones(step.parents[0].output.shape[:2], bool)
        return super().with_option(step, key, value)

    def declared_inputs(self) -> Any:
        """Return the model's symbolic inputs, nested as it takes them, or None if it declares none."""
        if isinstance(self.model, keras.Function):
            return self.model.input
        return self.model.inputs if is_graph(self.model) and self.model._functional else None

    def symbols(self) -> list[Symbol]:
        inputs = self.declared_inputs()
        if inputs is None:
            return []
        tensors = keras.tree.flatten(inputs)
        names = sorted(inputs) if isinstance(inputs, dict) else [x.name for x in tensors]
        return [
            minikeras.Input(x.shape[1:], dtype=x.dtype.replace("string", "object"), name=name)
            for name, x in zip(names, tensors, strict=True)
        ]

    def pack(self, inputs: list[Any]) -> Any:
        if isinstance(self.model, keras.Function):
            return keras.tree.pack_sequence_as(self.model.input, inputs)
        by_name = len(inputs) > 1 and not any(name.isdigit() for name in self.x)
        return dict(zip(self.x, inputs, strict=True)) if by_name else super().pack(inputs)

    def state(self) -> list[Any]:
        learned = set(map(id, self.model.trainable_variables))
        return [variable for variable in self.model.variables if id(variable) not in learned]  # seeds too

    def write(self, variable: Any, values: Array) -> None:
        variable.assign(values)
        if variable.name in ("mean", "variance"):  # a Normalization computes with copies of these
            for layer in self.family(self.model):
                if isinstance(layer, keras.layers.Normalization) and id(variable) in map(id, layer.weights):
                    layer.finalize_state()

    def is_tensor(self, value: Any) -> bool:
        return bool(keras.ops.is_tensor(value)) and not isinstance(value, tf.RaggedTensor | tf.SparseTensor)

    def input_tensor(self, array: Array, position: int) -> Any:
        if declared := self.symbols():
            array = array.astype(declared[position].dtype)
        return self.watched(array)

    def constant(self, array: Array) -> Any:
        return tf.constant(array)

    def watched(self, array: Array) -> Any:
        tensor = tf.constant(array)
        if array.dtype.name in TOLERANCES:
            self.open_tape.watch(tensor)
        return tensor

    @contextmanager
    def tape(self) -> Iterator[None]:
        with tf.device("CPU"), tf.GradientTape() as self.open_tape:
            self.open_tape.watch([variable.value for variable in self.variables()])  # frozen ones too
            yield

    def intercept(self, tensor: Any, value: Array | None, hook: Callable[[Array], Array], key: str) -> Any:
        def backward(gradient: Any) -> Any:
            return tf.constant(hook(tf.convert_to_tensor(gradient).numpy()))

        result = tf.custom_gradient(lambda x: (x if value is None else tf.constant(value), backward))(tensor)
        # A sigmoid or a softmax attaches its logits to its output, where a cross-entropy looks for them.
        if hasattr(tensor, "_keras_logits"):
            result._keras_logits = tensor._keras_logits
            self.with_logits.add(key)
        return result

    def gradients(self, target: Any, variables: list[Any], inputs: list[Any]) -> list[Any]:
        sources = [variable.value for variable in variables] + [x for x in inputs if x.dtype.is_floating]
        gradients = self.open_tape.gradient(target, sources)
        return [g if g is None else tf.convert_to_tensor(g) for g in gradients]  # an embedding's is sparse

    def weighted_sum(self, tensor: Any, weights: Array) -> Any:
        return tf.reduce_sum(tf.cast(tensor, "float64") * weights)

    def loss(self, outputs: Any, y: Any, penalties: Any = ()) -> Any:
        """Have Keras add the compiled losses to these penalties, and undo what that does to its metrics."""
        model = self.model
        metrics_before = {id(variable): variable.numpy() for variable in model.metrics_variables}
        # Keras cannot add a float64 penalty to its float32 loss, and has no public way to cast or omit one.
        terms = [tf.cast(penalty, keras.config.floatx()) for penalty in [0.0, *penalties]]
        x = self.pack(list(self.x.values()))
        y, outputs = keras.tree.map_structure(keras.ops.convert_to_tensor, (y, outputs))
        try:
            with patched(model, "_losses_override", terms):
                return model.compute_loss(x, y, outputs, training=False)
        except Exception as error:  # the user's loss may raise anything
            raise InputError(f"Keras cannot compute the compiled loss: {one_line(error)}") from error
        finally:
            for variable in model.metrics_variables:  # the first call creates some
                variable.assign(metrics_before.get(id(variable), np.zeros(variable.shape)))

    def fresh_optimizer(self) -> Any:
        """Copy the compiled optimizer, without its moving averages and without any loss scaling."""
        original = getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)
        optimizer = type(original).from_config(original.get_config())
        # The config leaves out what `exclude_from_weight_decay` has set.
        vars(optimizer).update({k: v for k, v in vars(original).items() if k.startswith("_exclude_from")})
        optimizer.build(self.model.trainable_weights)
        return optimizer
