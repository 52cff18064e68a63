"""Read a live Keras model: its layers, its config and its compiled loss. The model is never changed."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

from keras_dnn.errors import InputError
from keras_dnn.interop.sides.base import name_of, one_line, patched
from keras_dnn.keras_config import LayerConfig, ObjectConfig, decode, read_layer, walk
from keras_dnn.network.backend import keras


def is_stock(part: Any) -> bool:
    """Tell whether a layer, loss or function is Keras' own, and not the user's."""
    return str(part.__module__).startswith("keras.")


def is_graph(part: Any) -> bool:
    """Tell whether this is a Sequential or functional model, whose layers Keras can list in order."""
    return isinstance(part, keras.Sequential | keras.Function)


def sublayers(part: Any) -> list[Any]:
    """List the layers and ops directly inside a Sequential or functional model. Anything else has none."""
    if isinstance(part, keras.Function):
        return list(part.operations)
    return list(part.layers) if is_graph(part) else []


def flatten_layers(model: Any) -> Iterator[tuple[str, Any]]:
    """Yield each layer and op with its path, such as "encoder/dense". Input layers are left out."""
    for path, part in walk(model, sublayers):
        if not is_graph(part) and not isinstance(part, keras.layers.InputLayer):
            yield path, part


def unique_layers(model: Any) -> list[keras.Layer]:
    """List each of `flatten_layers` once, without the ops, and with each TimeDistributed unwrapped."""
    layers = []
    for _, part in flatten_layers(model):
        if isinstance(part, keras.layers.TimeDistributed):
            layers += unique_layers(part.layer)
        elif isinstance(part, keras.Layer):
            layers.append(part)
    return list(dict.fromkeys(layers))


def short_reason(error: BaseException) -> str:
    """Give an error's cause in one line. Keras' own message may hold the model's whole config."""
    return one_line(error.__cause__ or error)


def describe_model(model: Any) -> LayerConfig:
    """Describe a live model as `read_layer` would describe its saved config.

    A custom class may have no config, so one is described by its name alone.
    """
    if not isinstance(model, keras.Model):
        raise InputError(f"parity takes a Keras model, or the path of one; got a {type(model).__name__}")
    kind = type(model).__name__
    if not (is_stock(model) and is_graph(model)):
        return LayerConfig(kind, {})
    try:
        with ExitStack() as patches:
            for _, part in walk(model, sublayers):
                if not is_stock(part) or isinstance(part, keras.layers.Lambda):
                    patches.enter_context(
                        patched(part, "get_config", partial(dict, name=part.name, trainable=True))
                    )
            config = model.get_config()
    except (NotImplementedError, TypeError) as error:
        raise InputError(f"Keras cannot describe the model: {short_reason(error)}") from error
    return read_layer({"class_name": kind, "config": config})


def describe_losses(model: keras.Model) -> tuple[Any, Any]:
    """Return the compiled losses, each as an ObjectConfig, and their weights, nested as they were given."""
    if not model.compiled:
        return None, None
    try:
        weights = decode(model.get_compile_config()["loss_weights"])
    except (NotImplementedError, TypeError):
        return ObjectConfig("compile() whose arguments have no config", {}, stock=False), None
    return describe_loss(model.loss), weights


def describe_loss(loss: Any) -> Any:
    """Describe one loss, or each in a list or dict. Those come back as plain ones, not Keras' wrappers."""
    if isinstance(loss, dict):
        return {key: describe_loss(item) for key, item in loss.items()}
    if isinstance(loss, list | tuple):
        return [describe_loss(item) for item in loss]
    if isinstance(loss, keras.Loss):
        # _fn_kwargs has Huber's delta, which Keras 3.12 leaves out of the config.
        options = loss.get_config() | getattr(loss, "_fn_kwargs", {}) if is_stock(loss) else {}
        return ObjectConfig(type(loss).__name__, decode(options) | {"dtype": loss.dtype}, is_stock(loss))
    if not loss:
        return None
    options = {"dtype": keras.config.floatx()}
    if isinstance(loss, str):
        return ObjectConfig(loss, options)
    return ObjectConfig(name_of(loss), options, is_stock(loss))
