"""Run a Keras model or its twin through its own `__call__`, and record every tensor and gradient.

A tensor is named by a symbol and its layer:

    Z[hidden]       x @ W + b
    S[out]          the output of a softmax
    N[norm]         the output of a normalisation
    A[hidden]       the output of any other layer
    RW[hidden]      a regularizer's penalty on W
    dZ[hidden]      the gradient of a randomly weighted sum of the outputs: unlike a loss, it is never flat
    J               what training minimises
    dJ/dZ[hidden]   the gradient of J
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.describing import short_reason
from keras_dnn.interop.extra_layers import identity
from keras_dnn.interop.twin import Twin
from keras_dnn.interop.twin_layers import activation_of
from keras_dnn.keras_config import ObjectConfig
from keras_dnn.network.backend import keras, tf
from scratch_ref.minikeras import GradientTape, Tensor, ops
from scratch_ref.minikeras.utils import flatten, map_nest
from scratch_ref.notation import Array, Trace

# The symbol for each kind of weight that has a gradient.
SYMBOLS = {"kernel": "W", "embeddings": "W", "bias": "b", "gamma": "gamma", "beta": "beta", "alpha": "alpha"}


@dataclass
class PassInputs:
    """What both sides are given for one forward and backward pass."""

    twin: Twin
    x: Any  # nested like the model's inputs
    output_gradients: list[Array]  # the random weights of each output's elements
    targets: list[Array] | None = None  # None if the loss is not checked
    # The tensors to which Keras attached no logits, as after `tf.nn.softmax`. The twin then drops its own.
    without_logits: set[str] = field(default_factory=set)


class MinikerasFramework:
    """The operations that a `Recording` needs, in minikeras."""

    def record(self) -> GradientTape:
        """Open a gradient tape, for use in a `with` block."""
        self.tape = GradientTape()
        return self.tape

    def constant(self, array: Array) -> Tensor:
        return Tensor(array)

    def watch_weight(self, weight: Tensor) -> Tensor:
        """Return the tensor under which the tape knows this weight."""
        return weight

    def watch_copy(self, name: str, tensor: Tensor) -> Any:
        """Return a copy of a tensor, of which the tape can give the gradient."""
        return identity(tensor)

    def sum(self, tensor: Tensor) -> Any:
        return ops.cast(ops.sum(tensor), "float64")

    def loss(self, model: Any, x: Any, y: Any, outputs: Any) -> Any:
        return model.compute_loss(x, y, outputs)

    def gradients(self, prefix: str, target: Tensor, sources: dict[str, Any]) -> Trace:
        """Differentiate the target by each source that it depends on. `prefix` is "d" or "dJ/d"."""
        gradients = self.tape.gradient(target, sources)
        return {name: g.numpy() for name, g in gradients.items() if g is not None}


class KerasFramework:
    """The same operations in Keras and TensorFlow. They run on the CPU: a GPU's TF32 keeps only 10 bits."""

    @contextmanager
    def record(self) -> Iterator[None]:
        try:
            with tf.device("CPU"), tf.GradientTape(persistent=True) as self.tape:
                yield
        except tf.errors.OpError as error:
            raise InputError(f"Keras cannot run the model: {short_reason(error)}") from error

    def constant(self, array: Array) -> Any:
        return tf.constant(array)

    def watch_weight(self, weight: Any) -> Any:
        self.tape.watch(weight.value)  # so that a frozen layer has gradients too
        return weight.value

    def watch_copy(self, name: str, tensor: Any) -> Any:
        copy = tf.identity(tensor)
        if copy.dtype.is_floating:
            self.tape.watch(copy)
        return copy

    def sum(self, tensor: Any) -> Any:
        return tf.cast(tf.reduce_sum(tensor), "float64")

    def loss(self, model: keras.Model, x: Any, y: Any, outputs: Any) -> Any:
        """Have Keras add up the losses and penalties, and undo what that does to the model's metrics."""
        metrics_before = {id(variable): variable.numpy() for variable in model.metrics_variables}
        # Keras cannot add a float64 penalty to its float32 loss, and has no public way to cast one.
        penalties = [tf.cast(penalty, keras.config.floatx()) for penalty in model.losses]
        try:
            with patched(model, "_losses_override", penalties):
                return model.compute_loss(x, y, outputs, training=False)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"Keras cannot compute the compiled loss: {short_reason(error)}") from error
        finally:
            for variable in model.metrics_variables:  # the first call creates some
                variable.assign(metrics_before.get(id(variable), np.zeros(variable.shape)))

    def gradients(self, prefix: str, target: Any, sources: dict[str, Any]) -> Trace:
        with tf.device("CPU"):
            gradients = self.tape.gradient(target, sources)
            # An embedding's gradient is sparse until it is converted.
            return {name: tf.convert_to_tensor(g).numpy() for name, g in gradients.items() if g is not None}


class Recording:
    """One forward and backward pass of a model, whose layers are patched for as long as it runs.

    Attributes
    ----------
    trace : Trace
        The layers' outputs, their gradients and the penalties.
    loss_trace : Trace
        J and its gradients. It is empty if the model has neither a loss nor a penalty.
    """

    def __init__(self, framework: Any, model: Any, layers: Mapping[str, Any], inputs: PassInputs) -> None:
        self.framework = framework
        self.layers = layers
        # Listed now, because patching hides the weights of a layer that serves as an activation.
        self.weights = {path: weights_of(layer) for path, layer in layers.items()}
        self.without_logits = inputs.without_logits
        self.call_counts = Counter[str]()
        self.sources: dict[str, Any] = {}  # what gradients are taken of, in the order of the forward pass
        self.trace: Trace = {}
        self.loss_trace: Trace = {}

        with framework.record(), ExitStack() as patches:
            for path, config in inputs.twin.configs.items():
                self._patch_layer(patches, path, config)
            x = map_nest(framework.constant, inputs.x)
            outputs = model(x, training=False)
            weighted_sum = 0
            for output, gradient in zip(flatten(outputs), inputs.output_gradients, strict=True):
                weighted_sum += framework.sum(output * framework.constant(gradient))
            penalties = self._penalties()
            J: Any = None
            if inputs.targets is not None:
                y = pack_like(outputs, map(framework.constant, inputs.targets))
                J = framework.loss(model, x, y, outputs)
            elif penalties:
                J = sum(map(framework.sum, penalties.values()))

        self.trace |= self._backward("d", weighted_sum)
        self.trace |= {name: np.asarray(penalty.numpy()) for name, penalty in penalties.items()}
        if J is not None:
            self.loss_trace = {"J": np.asarray(J.numpy())} | self._backward("dJ/d", J)

    def _patch_layer(self, patches: ExitStack, path: str, config: ObjectConfig) -> None:
        """Make a layer record its output, and a Dense layer also the Z that goes into its activation."""
        layer = self.layers[path]
        symbol = _output_symbol(config)
        patches.enter_context(patched(layer, "call", partial(self._call, path, symbol, layer.call)))
        if config.kind == "Dense" and symbol != "Z":
            activation = partial(self._activate, path, layer.activation)
            patches.enter_context(patched(layer, "activation", activation))

    def _call(self, path: str, symbol: str, call: Any, *arguments: Any, **options: Any) -> Any:
        """Stand in for a layer's `call`: run it outside training and without a mask, and keep its output."""
        self.call_counts[path] += 1
        for weight in reversed(self.weights[path]):  # the backward pass reverses them again
            if weight.name in SYMBOLS:
                self.sources[f"{SYMBOLS[weight.name]}[{path}]"] = self.framework.watch_weight(weight)
        options.pop("training", None)
        options.pop("mask", None)
        output = call(*arguments, **options)
        return self._keep(_tensor_name(symbol, path, self.call_counts[path]), output)

    def _activate(self, path: str, activation: Any, Z: Any) -> Any:
        """Stand in for a Dense layer's activation, and keep its input."""
        return activation(self._keep(_tensor_name("Z", path, self.call_counts[path]), Z))

    def _keep(self, name: str, tensor: Any) -> Any:
        """Record a tensor, and return the copy that the pass goes on with.

        Without the copy, the input and the output of a Dropout would be one tensor, with one gradient.
        """
        copy = self.framework.watch_copy(name, tensor)
        self.trace[name] = np.asarray(tensor.numpy())
        if self.trace[name].dtype.kind == "f":
            self.sources[name] = copy
        # A sigmoid or a softmax attaches its logits to its output, where a cross-entropy looks for them.
        if hasattr(tensor, "_keras_logits") and name not in self.without_logits:
            copy._keras_logits = tensor._keras_logits
        else:
            self.without_logits.add(name)
        return copy

    def _penalties(self) -> dict[str, Any]:
        """Name the penalties. A layer lists one on its output for each call, then those on its weights."""
        named: dict[str, Any] = {}
        for path, layer in self.layers.items():
            penalties = getattr(layer, "losses", [])
            weights = getattr(layer, "trainable_weights", ())
            on_weights = [f"R{SYMBOLS[weight.name]}[{path}]" for weight in weights if weight.regularizer]
            calls = len(penalties) - len(on_weights)
            on_outputs = [_tensor_name("RA", path, call) for call in range(1, calls + 1)]
            named.update(zip(on_outputs + on_weights, penalties, strict=True))
        return named

    def _backward(self, prefix: str, target: Any) -> Trace:
        """Return the target's gradients, in the order of the backward pass."""
        gradients = self.framework.gradients(prefix, target, self.sources)
        return {prefix + name: gradients[name] for name in reversed(self.sources) if name in gradients}


def weights_of(layer: Any) -> Any:
    """Return a layer's weights. An op has none."""
    return getattr(layer, "weights", ())


def pack_like(nest: Any, values: Any) -> Any:
    """Arrange a flat sequence of values in the same lists and dicts as `nest`."""
    remaining = iter(values)
    return map_nest(lambda _: next(remaining), nest)


def in_columns(trace: Trace) -> Trace:
    """Convert a trace to float64 in the reference's layout, where an example or a bias is a column."""
    return {name: np.asarray(x[:, None] if x.ndim == 1 else x.T, float) for name, x in trace.items()}


@contextmanager
def patched(owner: Any, name: str, value: Any) -> Iterator[None]:
    """Set an attribute temporarily, bypassing the `__setattr__` with which Keras tracks attributes."""
    original = getattr(owner, name)
    is_method = name == "call" and name not in vars(owner)
    object.__setattr__(owner, name, value)
    try:
        yield
    finally:
        if is_method:
            object.__delattr__(owner, name)  # the class's own shows through again
        else:
            object.__setattr__(owner, name, original)


def _tensor_name(symbol: str, path: str, call: int) -> str:
    """Name a tensor: Z[hidden] in a layer's first call, and Z[hidden#2] in its second."""
    return f"{symbol}[{path}]" if call == 1 else f"{symbol}[{path}#{call}]"


def _output_symbol(config: ObjectConfig) -> str:
    """Choose among S, Z, N and A for a layer's output."""
    activation = activation_of(config)
    activation_kind = getattr(activation, "kind", activation)
    if config.kind == "Softmax" or activation_kind in ("softmax", "Softmax"):
        return "S"
    if config.kind == "Dense" and activation == "linear":
        return "Z"
    return "N" if config.kind.endswith("Normalization") else "A"
