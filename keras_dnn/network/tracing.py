"""Record every tensor of one forward and one backward pass through the Keras model."""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from keras_dnn.network.model import build_model
from keras_dnn.network.objective import build_loss
from keras_dnn.network.weights import set_parameters, to_columns, to_rows, variables
from scratch_ref.architecture import Architecture
from scratch_ref.batches import Examples
from scratch_ref.inputs import checked_examples, checked_masks, checked_parameters
from scratch_ref.notation import Array, Masks, Parameters, Trace


def run_layers(model: keras.Model, X: Any, masks: Iterable[Any], training: bool) -> dict[str, Any]:
    """Each layer's output, by name. A given mask stands in for the one that a Dropout layer would draw."""
    outputs, tensor, masks = {}, X, iter(masks)
    for layer in model.layers[1:]:
        if isinstance(layer, keras.layers.Dropout):
            mask = next(masks, None)
            tensor = tensor if mask is None else tensor * mask
        else:
            tensor = layer(tensor, training=training)
        outputs[layer.name] = tensor
    return outputs


def with_penalty(loss: Any, model: keras.Model) -> Any:
    return tf.add_n([loss, *model.losses])


def trace(
    arch: Architecture,
    parameters: Parameters,
    X: Array,
    Y: Array,
    *,
    sample_weight: Array | None = None,
    masks: Masks | None = None,
    training: bool = False,
) -> Trace:
    """The same names and shapes as `scratch_ref.trace`, with every gradient from TensorFlow's tape."""
    parameters = checked_parameters(arch, parameters)
    dtype = parameters["W1"].dtype
    X, Y, sample_weight = checked_examples(arch, Examples(X, Y, sample_weight), dtype)
    row_masks = [to_rows(mask) for mask in checked_masks(arch, masks, X, training).values()]
    model = build_model(arch, dtype.name)
    set_parameters(model, parameters)

    with tf.GradientTape() as tape:
        outputs = run_layers(model, tf.constant(to_rows(X)), row_masks, training)
        loss = build_loss(arch.task, dtype.name)(to_rows(Y), outputs[f"Z{arch.L}"], sample_weight)
        J = with_penalty(loss, model)

    tensors = {name: tensor for name, tensor in outputs.items() if not name.startswith("G")}
    sources = tensors | variables(model)
    order = backward_order(arch)
    gradients = tape.gradient(J, [sources[name] for name in order])

    result = {name: to_columns(tensor) for name, tensor in tensors.items()} | {"J": to_columns(J)}
    for name, gradient in zip(order, gradients, strict=True):
        per_example = X.shape[1] if name in tensors else 1  # dZ is m · ∂J/∂Z
        result[f"d{name}"] = per_example * to_columns(gradient)
    return result


def backward_order(arch: Architecture) -> list[str]:
    names = []
    for l in range(arch.L, 0, -1):
        symbols = ("A", "Z", "gamma", "beta", "U", "W") if arch.normalises(l) else ("A", "Z", "W", "b")
        names += [f"{symbol}{l}" for symbol in symbols]
    return names[1:]  # the loss starts from ZL, so there is no dAL
