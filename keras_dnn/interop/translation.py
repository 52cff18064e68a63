"""Say someone's chain of Dense layers in the reference's terms, as it runs in prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.interop.loading import objective_of, weights_of
from keras_dnn.keras_config import Part
from keras_dnn.network.backend import keras
from keras_dnn.network.weights import is_chain
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Array, Parameters

IDLE = ("InputLayer", "Dropout", "AlphaDropout", "GaussianDropout", "GaussianNoise", "Flatten", "Identity")
SHORT_NAMES = {"mse": "meansquarederror", "mae": "meanabsoluteerror", "bce": "binarycrossentropy"}
STRING_SLOPE = 0.2  # of activation="leaky_relu"
# By the output's activation and the model's loss. The first for an activation also stands in for others.
OBJECTIVES = {
    ("sigmoid", "binarycrossentropy"): ("binary", "auto"),
    ("softmax", "categoricalcrossentropy"): ("multiclass", "auto"),
    ("linear", "meansquarederror"): ("regression", "squared"),
    ("linear", "meanabsoluteerror"): ("regression", "absolute"),
    ("linear", "huber"): ("regression", "huber"),
    ("linear", "binarycrossentropy"): ("binary", "auto"),
    ("linear", "categoricalcrossentropy"): ("multiclass", "auto"),
    ("exponential", "poisson"): ("regression", "poisson"),
}


class Translation(NamedTuple):
    arch: Architecture
    parameters: Parameters
    before: list[keras.Layer]  # what an example goes through on its way to the first Dense layer
    notes: list[str]  # where this is not quite the model as it was written


@dataclass
class Stage:
    name: str
    W: Array
    b: Array
    activation: str = "linear"
    slope: float = 0.0


def translate(model: Any, saved_loss: Any = None) -> Translation:
    """`saved_loss` is what the file says of the loss, for a model that was loaded without it."""
    layers = list(layers_of(model))
    first = next((i for i, layer in enumerate(layers) if type(layer) is keras.layers.Dense), None)
    if first is None:
        raise InputError("The model has no Dense layer to explain.")
    stages = stages_of(layers[first:])
    notes = [f"Its Dense layers are {', '.join(f'{l} ({s.name})' for l, s in enumerate(stages, start=1))}."]
    ending, units = stages[-1].activation, len(stages[-1].W)
    if ending not in {name for name, _ in OBJECTIVES} or (ending == "sigmoid" and units > 1):
        stages.append(Stage("", np.eye(units), np.zeros((units, 1))))
        notes.append(
            f"The reference has this kind of {ending} layer only among the hidden ones. "
            f"So layer {len(stages)} "
            "is added, and only passes on its inputs."
        )
    *hidden, last = stages
    slopes = {stage.slope for stage in hidden if stage.activation == "leaky_relu"}
    if len(slopes) > 1:
        raise InputError(f"explain takes one slope for all leaky ReLUs; got {sorted(slopes)}.")
    own, *_ = keras.tree.flatten(saved_loss or objective_of(model)[0])
    task, loss = objective(Part(own, {}) if isinstance(own, str) else own, last, notes)
    sizes = [stages[0].W.shape[1], *(len(stage.W) for stage in stages)]
    try:
        arch = Architecture(
            sizes,
            [s.activation for s in hidden],
            task,
            loss=loss,
            slope=min(slopes, default=Architecture.slope),
        )
    except InputError as error:
        raise error.after("explain cannot follow this model: ") from error
    parameters = {f"{symbol}{l}": vars(s)[symbol] for l, s in enumerate(stages, start=1) for symbol in "Wb"}

    before, kinds = layers[:first], {type(layer).__name__ for layer in layers[first:]}
    if names := [layer.name for layer in before if not isinstance(layer, keras.layers.InputLayer)]:
        notes.append(f"X is what the example has become after {', '.join(names)}.")
    if any("Dropout" in kind or "Noise" in kind for kind in kinds):
        notes.append("Dropout is off, as it is in prediction.")
    if "BatchNormalization" in kinds:
        notes.append("In prediction batch norm only scales and shifts, so it is multiplied into W and b.")
    if not all(getattr(layer, "use_bias", True) for layer in layers[first:]):
        notes.append("A layer that has no bias is given one, of 0.")
    if any(getattr(weight, "regularizer", None) for weight in model.weights):
        notes.append("The cost leaves out the model's penalty on its weights.")
    return Translation(arch, parameters, before, notes)


def layers_of(model: Any) -> Iterator[keras.Layer]:
    if not isinstance(model, keras.Sequential | keras.Function):
        raise InputError(f"explain takes a Sequential or functional model; got a {type(model).__name__}.")
    if not model.built:
        raise InputError("The model has no weights yet. Start it with a keras.Input, or call it once.")
    if not (isinstance(model, keras.Sequential) or (len(model.inputs) == 1 and is_chain(model))):
        raise InputError("explain takes one chain of layers; this model branches, or uses a layer twice.")
    for layer in model.layers:
        yield from layers_of(layer) if isinstance(layer, keras.Model) else [layer]


def stages_of(layers: list[keras.Layer]) -> list[Stage]:
    """Each Dense layer with its activation. Batch norm joins the Dense layer that it touches."""
    stages: list[Stage] = []
    pending: Any = None  # a batch norm's scale and shift, where they follow an activation
    for layer in layers:
        kind = type(layer).__name__
        if kind in IDLE:
            continue
        if type(layer) is keras.layers.Dense:
            own = weights_of(layer)
            W, b = own["W"], own.get("b", np.zeros((layer.units, 1)))
            stages.append(Stage(layer.name, *((W * pending[0].T, b + W @ pending[1]) if pending else (W, b))))
            pending = None
        stage = stages[-1]
        if kind == "BatchNormalization" and not pending:
            own = weights_of(layer)
            scale = own.get("gamma", 1) / np.sqrt(own["variance"] + layer.epsilon)
            shift = own.get("beta", 0) - scale * own["mean"]
            if stage.activation == "linear":
                stage.W, stage.b = scale * stage.W, scale * stage.b + shift
            else:
                pending = scale, shift
        elif (found := activation_of(layer))[0] != "linear":
            if stage.activation != "linear":
                raise InputError(
                    f"explain takes one activation after each Dense layer; {layer.name!r} is a second."
                )
            stage.activation, stage.slope = found
    if pending:
        raise InputError("explain cannot follow a BatchNormalization after the output's activation.")
    return stages


def activation_of(part: Any) -> tuple[str, float]:
    """The name of a layer's or a function's activation, and its slope if it leaks."""
    match kind := type(part).__name__:
        case "Dense" | "Activation" if type(part).__module__.startswith("keras."):
            return activation_of(part.activation)
        case "function" if part.__module__.startswith("keras."):
            return part.__name__, STRING_SLOPE
        case "LeakyReLU" | "ReLU" if getattr(part, "max_value", None) is None and not getattr(
            part, "threshold", 0
        ):
            return "leaky_relu" if part.negative_slope else "relu", float(part.negative_slope)
        case "Softmax" | "ELU" if getattr(part, "alpha", 1) == 1:
            return kind.lower(), 0
    name = getattr(part, "name", None) or getattr(part, "__name__", "")
    raise InputError(
        "From the first Dense layer on, explain takes Dense, Dropout, BatchNormalization and Keras' own "
        f"activations in their plain form; got the {kind} {name!r}."
    )


def objective(loss: Part | None, last: Stage, notes: list[str]) -> tuple[str, str]:
    """The task and the loss. Where the model's own loss is none of ours, a note says so."""
    options = {key[1]: value for key, value in OBJECTIVES.items() if key[0] == last.activation}
    spelled = loss.kind.lower().replace("_", "").removeprefix("sparse") if loss else ""
    spelled = SHORT_NAMES.get(spelled, spelled)
    if spelled == "binarycrossentropy" and len(last.W) > 1:
        options.pop(spelled, None)  # several labels at once are no task of ours
    task, ours = options.get(spelled) or next(iter(options.values()))
    if not loss:
        notes.append(f"The model is not compiled, so the cost is the usual one for a {task} task.")
    elif spelled not in options or loss.options.get("label_smoothing") or loss.options.get("delta", 1) != 1:
        notes.append(f"The cost shown here is not the model's own loss, {loss.kind}.")
    if last.activation == "linear" and task != "regression":
        notes.append("The model puts out logits, the last Z. The last A is their probabilities.")
    return task, ours


def example_shape(model: keras.Model) -> list[int]:
    """An axis of any length gets length 1. Keras gives many a legacy file such an axis when it loads it."""
    return [n or 1 for n in model.inputs[0].shape[1:]]


def run_example(model: keras.Model, before: list[keras.Layer], values: Array) -> tuple[Array, Array]:
    """One example as it reaches the first Dense layer, and the model's own output, each as a column."""
    tensor = row = keras.ops.convert_to_tensor(
        values.reshape(1, *example_shape(model)), model.inputs[0].dtype
    )
    for layer in before:
        if not isinstance(layer, keras.layers.InputLayer):
            tensor = layer(tensor)
    if np.prod(tensor.shape[:-1]) != 1:
        raise InputError(
            f"The first Dense layer gets rows of shape {tuple(tensor.shape[1:])}. Flatten them first."
        )
    return np.array(tensor, float).reshape(-1, 1), np.array(model(row), float).reshape(-1, 1)
