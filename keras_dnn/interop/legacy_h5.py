"""Mend the config of a legacy .h5 file, where Keras 3 would misread what it or Keras 2 wrote."""

from collections.abc import Iterator
from typing import Any

from keras_dnn.interop.twin import ACTIVATIONS
from keras_dnn.keras_config import MODELS, read_layer

OP_MODULES = {name.title().replace("_", ""): "ops.nn" for name in ACTIVATIONS if name != "tanh"}
OP_MODULES |= {"ReLU": "activations.activations", "Cast": "ops.core", "StopGradient": "ops.core"}


def mend(stored: dict[str, Any]) -> None:
    """In place. A layer that names its module is read by today's rules, and not by the legacy ones."""
    if isinstance(stored["config"], list):  # a Sequential of Keras 2.2 or older
        stored["config"] = {"name": "sequential", "layers": stored["config"]}
    config = stored["config"]
    for key, value in config.items():
        if key.endswith("_initializer") and isinstance(value, dict):
            value["config"].pop("dtype", None)
    if stored["class_name"] in MODELS:
        for inner in config["layers"]:
            mend(inner)
        count_calls_from_zero(config)
    elif (layer := read_layer(stored)).is_op:
        stored["module"] = f"keras.src.{OP_MODULES.get(stored['class_name'], 'ops.numpy')}"
    elif "axis" in config and not is_one_axis(layer.options["axis"]):
        stored["module"] = "keras.layers"  # the legacy rules keep only a single axis
        config.pop("batch_input_shape", None)


def is_one_axis(axis: Any) -> bool:
    return isinstance(axis, int) or (isinstance(axis, list) and len(axis) == 1)


def count_calls_from_zero(config: dict[str, Any]) -> None:
    """Keras 2 counts the calls of a nested model from 1. Keras 3 does so only for a functional output."""
    nodes = [node for layer in config["layers"] for node in layer.get("inbound_nodes", ())]
    if not any(isinstance(node, list) for node in nodes):
        return
    reads, outputs = list(references(nodes)), list(references(config["output_layers"]))
    for model in (layer for layer in config["layers"] if layer["class_name"] in MODELS):
        first = min((call for name, call, *_ in reads + outputs if name == model["name"]), default=0)
        for reference in reads + (outputs if model["class_name"] == "Sequential" else []):
            reference[1] -= first * (reference[0] == model["name"])


def references(nest: Any) -> Iterator[list[Any]]:
    """Each [layer, call, output, …]."""
    if isinstance(nest, list) and nest and isinstance(nest[0], str):
        yield nest
    elif isinstance(nest, list | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from references(item)
