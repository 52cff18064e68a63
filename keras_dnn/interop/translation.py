"""Translate a Keras chain of Dense layers, as it runs in prediction, into a network of the reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.compiled_loss import normalize_losses
from keras_dnn.interop.describing import describe_losses, flatten_layers, is_stock, sublayers
from keras_dnn.interop.loss_names import find_loss
from keras_dnn.interop.sides.base import name_of
from keras_dnn.interop.twin_layers import NOISE_LAYERS
from keras_dnn.keras_config import ObjectConfig, walk
from keras_dnn.network.backend import keras
from keras_dnn.network.weights import SYMBOLS, check_chain, to_columns
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Array, Parameters

# These leave the values of one example as they are, at least in prediction.
PASS_THROUGH_LAYERS = (*NOISE_LAYERS, "Flatten", "Identity")
PASS_THROUGH_OPS = ("Squeeze", "ExpandDims")

DEFAULT_LEAKY_SLOPE = 0.2  # Keras' slope for activation="leaky_relu"

# The reference's objectives that suit each output activation. The first stands in for any other loss.
OBJECTIVES = {
    "sigmoid": ["binary"],
    "softmax": ["multiclass"],
    "exponential": ["poisson"],
    "linear": ["squared", "absolute", "huber", "binary", "multiclass"],
}


class Translation(NamedTuple):
    """A Keras model as a network of the reference."""

    arch: Architecture
    parameters: Parameters
    before: list[keras.Layer]  # the layers before the first Dense layer
    notes: list[str]  # how this network differs from the model as it was written


@dataclass
class DenseBlock:
    """One layer of the reference: a Dense layer, with its activation and any batch norm folded in."""

    name: str
    W: Array
    b: Array
    activation: str = "linear"
    slope: float = 0.0  # of a leaky ReLU


def translate(model: Any, saved_loss: Any = None) -> Translation:
    """Translate a model from its first Dense layer on. `saved_loss` is its file's, if it is not compiled."""
    layers = _chain_of_layers(model)
    is_dense = [type(layer) is keras.layers.Dense for layer in layers]
    if not any(is_dense):
        raise InputError("The model has no Dense layer to explain.")
    first_dense = is_dense.index(True)
    before = layers[:first_dense]
    body = layers[first_dense:]

    blocks = _fold_into_blocks(body)
    numbered = ", ".join(f"{l} ({block.name})" for l, block in enumerate(blocks, start=1))
    notes = [f"Its Dense layers are {numbered}."]
    activation = blocks[-1].activation
    units = len(blocks[-1].W)
    if activation not in OBJECTIVES or (activation == "sigmoid" and units > 1):
        blocks.append(DenseBlock("", np.eye(units), np.zeros((units, 1))))
        notes.append(
            f"The reference has this kind of {activation} layer only among the hidden ones. "
            f"So layer {len(blocks)} is added, and only passes on its inputs."
        )

    losses = normalize_losses(saved_loss or describe_losses(model)[0])
    task, loss = _choose_objective(keras.tree.flatten(losses)[0], blocks[-1], notes)
    parameters = {}
    for l, block in enumerate(blocks, start=1):
        parameters[f"W{l}"] = block.W
        parameters[f"b{l}"] = block.b
    notes += _notes_on_layers(model, before, body)
    return Translation(_architecture(blocks, task, loss), parameters, before, notes)


def example_shape(model: keras.Model) -> list[int]:
    """Return the shape of one example. An axis of open length, common in legacy files, gets length 1."""
    return [size or 1 for size in model.inputs[0].shape[1:]]


def run_example(model: keras.Model, before: list[keras.Layer], values: Array) -> tuple[Array, Array]:
    """Return one example as it reaches the first Dense layer, and the model's output, each as a column."""
    batch = keras.ops.convert_to_tensor(values.reshape(1, *example_shape(model)), model.inputs[0].dtype)
    X = batch
    for layer in before:
        X = layer(X)
    if np.prod(X.shape[:-1]) != 1:
        raise InputError(
            f"The first Dense layer gets rows of shape {tuple(X.shape[1:])}. Flatten them first."
        )
    return np.array(X, float).reshape(-1, 1), np.array(model(batch), float).reshape(-1, 1)


def _chain_of_layers(model: Any) -> list[keras.Layer]:
    """List the model's layers in order. It must be a chain, and so must each model inside it."""
    for _, part in walk(model, sublayers):
        if part is model or isinstance(part, keras.Model):
            check_chain(part)
    layers = []
    for _, part in flatten_layers(model):
        kind = type(part).__name__
        if isinstance(part, keras.Layer):
            layers.append(part)
        elif kind not in PASS_THROUGH_OPS:
            raise InputError(
                f"explain takes a chain of layers; got the op {kind}. "
                "Write it as a layer, such as Activation or Rescaling."
            )
    return layers


def _fold_into_blocks(layers: list[keras.Layer]) -> list[DenseBlock]:
    """Group the layers into one block for each Dense layer.

    In prediction, batch norm is x * scale + shift. So it is folded into the Dense layer before it or, if an
    activation lies between them, into the one after it.
    """
    blocks: list[DenseBlock] = []
    pending = None  # the scale and shift of a batch norm that waits for the next Dense layer
    for layer in layers:
        kind = type(layer).__name__
        if kind in PASS_THROUGH_LAYERS:
            continue
        if type(layer) is keras.layers.Dense:
            weights = _weights_by_symbol(layer)
            W = weights["W"]
            b = weights.get("b", np.zeros((layer.units, 1)))
            if pending:
                scale, shift = pending
                b = b + W @ shift
                W = W * scale.T
                pending = None
            blocks.append(DenseBlock(layer.name, W, b))

        block = blocks[-1]
        if kind == "BatchNormalization" and not pending:
            weights = _weights_by_symbol(layer)
            scale = weights.get("gamma", 1) / np.sqrt(weights["variance"] + layer.epsilon)
            shift = weights.get("beta", 0) - scale * weights["mean"]
            if block.activation == "linear":
                block.W = scale * block.W
                block.b = scale * block.b + shift
            else:
                pending = (scale, shift)
            continue

        activation, slope = _activation_and_slope(layer)
        if activation == "linear":
            continue
        if block.activation != "linear":
            raise InputError(
                f"explain takes one activation after each Dense layer; {layer.name!r} is a second."
            )
        block.activation = activation
        block.slope = slope
    if pending:
        raise InputError("explain cannot follow a BatchNormalization after the output's activation.")
    return blocks


def _weights_by_symbol(layer: keras.Layer) -> Parameters:
    """Copy a layer's weights into float64, in the reference's layout and under its symbols."""
    return {SYMBOLS[w.name]: to_columns(w).astype(float) for w in layer.weights if w.name in SYMBOLS}


def _activation_and_slope(part: Any) -> tuple[str, float]:
    """Name the activation that a layer or a function applies. The slope matters only for a leaky ReLU."""
    kind = type(part).__name__
    if kind in ("Dense", "Activation") and is_stock(part):
        return _activation_and_slope(part.activation)
    if kind == "function" and is_stock(part):
        return part.__name__, DEFAULT_LEAKY_SLOPE
    is_plain_relu = kind == "ReLU" and part.max_value is None and not part.threshold
    if kind == "LeakyReLU" or is_plain_relu:
        slope = float(part.negative_slope)
        return ("leaky_relu" if slope else "relu"), slope
    if kind == "Softmax" or (kind == "ELU" and part.alpha == 1):
        return kind.lower(), 0
    name = getattr(part, "name", None) or name_of(part)
    raise InputError(
        "From the first Dense layer on, explain takes Dense, Dropout, BatchNormalization and Keras' own "
        f"activations in their plain form; got the {kind} {name!r}."
    )


def _choose_objective(own_loss: ObjectConfig | None, output: DenseBlock, notes: list[str]) -> tuple[str, str]:
    """Return the reference's task and loss that are nearest to the model's, and note any difference."""
    own_objective = find_loss(own_loss.kind).objective if own_loss else None
    choices = OBJECTIVES[output.activation]
    is_multi_label = own_objective == "binary" and len(output.W) > 1  # a task that the reference lacks
    objective = own_objective if own_objective in choices and not is_multi_label else choices[0]
    if objective in ("binary", "multiclass"):
        task, loss = objective, "auto"
    else:
        task, loss = "regression", objective
    if not own_loss:
        notes.append(f"The model is not compiled, so the cost is the usual one for a {task} task.")
    elif (
        objective != own_objective
        or "label_smoothing" in own_loss.options
        or own_loss.options.get("delta", 1) != 1
    ):
        notes.append(f"The cost shown here is not the model's own loss, {own_loss.kind}.")
    if output.activation == "linear" and task != "regression":
        notes.append("The model puts out logits, the last Z. The last A is their probabilities.")
    return task, loss


def _architecture(blocks: list[DenseBlock], task: str, loss: str) -> Architecture:
    """Describe the blocks as an Architecture, which has one slope for all its leaky ReLUs."""
    hidden = blocks[:-1]
    slopes = {block.slope for block in hidden if block.activation == "leaky_relu"}
    if len(slopes) > 1:
        raise InputError(f"explain takes one slope for all leaky ReLUs; got {sorted(slopes)}.")
    slope = slopes.pop() if slopes else Architecture.slope
    sizes = [blocks[0].W.shape[1], *(len(block.W) for block in blocks)]
    try:
        return Architecture(sizes, [block.activation for block in hidden], task, loss=loss, slope=slope)
    except InputError as error:
        raise error.with_prefix("explain cannot follow this model: ") from error


def _notes_on_layers(model: keras.Model, before: list[keras.Layer], body: list[keras.Layer]) -> Iterator[str]:
    """Say which of the model's layers were left out or rewritten."""
    kinds = {type(layer).__name__ for layer in body}
    if before:
        yield f"X is what the example has become after {', '.join(layer.name for layer in before)}."
    if kinds.intersection(NOISE_LAYERS):
        yield "Dropout is off, as it is in prediction."
    if "BatchNormalization" in kinds:
        yield "In prediction batch norm only scales and shifts, so it is multiplied into W and b."
    if not all(getattr(layer, "use_bias", True) for layer in body):
        yield "A layer that has no bias is given one, of 0."
    if any(getattr(weight, "regularizer", None) for weight in model.weights):
        yield "The cost leaves out the model's penalty on its weights."
