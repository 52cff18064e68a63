"""Read a Keras config as plain data, without TensorFlow. Configs of Keras 2 and 3 come out alike.

A config that is malformed raises one of `MALFORMED`, and the caller says whose fault that is.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError, MemoryError)
MODELS = ("Sequential", "Functional", "Model")


@dataclass(frozen=True)
class TensorRef:
    """A tensor: which output of which call of which layer."""

    layer: str
    call: int = 0
    output: int = 0


@dataclass
class Part:
    """Whatever Keras serialises: a regularizer, a loss, a layer. A function has its name as its kind."""

    kind: str
    options: dict[str, Any]
    stock: bool = True  # whether it is Keras' own


@dataclass
class Layer(Part):
    name: str = ""
    calls: list[tuple[list[Any], dict[str, Any]]] = field(default_factory=list)  # arguments and keywords
    built_for: Any = None  # the input shape that loading will make weights for
    graph: "LayerGraph | None" = None  # of a model

    @property
    def is_op(self) -> bool:
        """Such as the Add behind `x + y`, which shares its name with a layer."""
        return "trainable" not in self.options and self.kind != "InputLayer" and not self.graph

    @property
    def dtype(self) -> str | None:
        return self.options.get("dtype")

    @property
    def inputs(self) -> list[str]:
        """The name of the layer behind each tensor that it reads."""
        return [source.layer for source in sources(self.calls)]

    @property
    def always_trains(self) -> bool:
        return any(keywords.get("training") for _, keywords in self.calls)


@dataclass
class LayerGraph:
    layers: list[Layer]
    inputs: Any  # a Source, or lists and dicts of them
    outputs: Any


def read_layer(stored: dict[str, Any]) -> Layer:
    """`stored` is what Keras writes for a layer, or for a whole model as config.json."""
    kind, config, stock = stored["class_name"], stored["config"], is_stock(stored)
    layer = Layer(kind, decoded({k: v for k, v in config.items() if "layers" not in k}), stock)
    layer.name = stored.get("name") or config["name"]
    layer.calls = [read_call(node) for node in stored.get("inbound_nodes", ())]
    layer.built_for = decoded((stored.get("build_config") or {}).get("input_shape"))
    if isinstance(inner := config.get("activation"), dict) and "build_config" in inner:
        layer.options["activation"] = read_layer(inner)
    if "batch_input_shape" in layer.options:
        layer.options["batch_shape"] = layer.options.pop("batch_input_shape")
    if stock and kind in MODELS:
        layers = [read_layer(inner) for inner in config["layers"]]
        layer.graph = chained(layer, layers) if kind == "Sequential" else linked(config, layers)
    return layer


def is_stock(stored: dict[str, Any]) -> bool:
    """A legacy file names no modules, so there the name must decide."""
    return str(stored.get("module", "keras")).split(".")[0] == "keras"


def read_call(node: Any) -> tuple[list[Any], dict[str, Any]]:
    if isinstance(node, dict):
        return list(decoded(node["args"])), decoded(node["kwargs"])
    tensors = [TensorRef(*tensor[:3]) for tensor in node]  # Keras 2
    return [tensors if tensors[1:] else tensors[0]], dict(*node[0][3:])


def chained(model: Layer, layers: list[Layer]) -> LayerGraph:
    """A Sequential as a graph. The shape of its input is None if it was never built."""
    if not layers or layers[0].kind != "InputLayer":
        claims = [first.options.get("batch_shape") for first in layers[:1]]
        claims += [model.options.get("build_input_shape"), model.built_for]
        shapes = filter(None, claims)  # if they differ, loading may act on the largest
        shape = max(shapes, key=lambda sizes: prod(n or 1 for n in sizes[1:]), default=None)
        layers.insert(0, Layer("InputLayer", {"batch_shape": shape}, name=f"{model.name}/input"))
    for previous, layer in pairwise(layers):
        layer.calls = [([TensorRef(previous.name)], {})]
    return LayerGraph(layers, TensorRef(layers[0].name), TensorRef(layers[-1].name))


def linked(config: dict[str, Any], layers: list[Layer]) -> LayerGraph:
    """Among a model's outputs, the calls of a nested functional model are counted from 1."""
    nested = {layer.name for layer in layers if layer.graph and layer.kind != "Sequential"}

    def ends(stored: Any) -> Any:
        if isinstance(stored, dict):
            return {key: ends(item) for key, item in stored.items()}
        if isinstance(stored[0], str):
            name, call, output = stored
            return TensorRef(name, call - (name in nested), output)
        return type(stored)(map(ends, stored))

    return LayerGraph(layers, ends(decoded(config["input_layers"])), ends(decoded(config["output_layers"])))


def decoded(stored: Any) -> Any:
    """JSON has no tuples, arrays or objects, so Keras writes each as a dict with a class_name."""
    if isinstance(stored, list | tuple):
        return type(stored)(map(decoded, stored))
    if not isinstance(stored, dict):
        return stored
    if not isinstance(stored.get("class_name"), str):  # an input may be called that too
        return {key: decoded(item) for key, item in stored.items()}
    kind, config = stored["class_name"], stored["config" if "config" in stored else "items"]
    match kind:
        case "__keras_tensor__":
            return TensorRef(*config["keras_history"])
        case "__tuple__" | "TensorShape":
            return tuple(decoded(config["value"] if isinstance(config, dict) else config))
        case "__numpy__" | "__tensor__":
            return np.array(config["value"], np.dtype(config["dtype"]).type)
        case "__slice__":
            return slice(config["start"], config["stop"], config["step"])
        case "__ellipsis__":
            return ...
        case "DTypePolicy" | "FloatDTypePolicy" | "Policy":
            return config["name"]
        case "function":
            return Part(config, {}, is_stock(stored))
    return Part(kind, decoded(config) if isinstance(config, dict) else {}, is_stock(stored))


def sources(nest: Any) -> list[TensorRef]:
    if isinstance(nest, dict | list | tuple):
        return [
            found for item in (nest.values() if isinstance(nest, dict) else nest) for found in sources(item)
        ]
    return [nest] if isinstance(nest, TensorRef) else []
