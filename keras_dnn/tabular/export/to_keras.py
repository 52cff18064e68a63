"""A graph in the terms of a .keras file: its config, and where its weights are filed.

The config holds only the options that bear on the output, so every supported Keras can read it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from reprlib import repr as brief
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.keras_config import MALFORMED, Layer, read_layer
from keras_dnn.tabular.export.graph import GraphNode, RecordedGraph, ancestry


def config_of(graph: RecordedGraph) -> dict[str, Any]:
    def end(node: GraphNode) -> list[Any]:
        return [node.name, 0, 0]

    inputs = graph.inputs
    config = {
        "name": "ensemble",
        "trainable": True,
        "layers": [_layer(node) for node in graph.nodes],
        "input_layers": end(inputs)
        if isinstance(inputs, GraphNode)
        else {n.name: end(n) for n in inputs.values()},
        "output_layers": end(graph.nodes[-1]),
    }
    return {"module": "keras.src.models.functional", "class_name": "Functional", "config": config}


def _layer(node: GraphNode) -> dict[str, Any]:
    module, config = "keras.layers", {"name": node.name, **_value(node.options)}
    if node.is_op:
        module = "keras.src.ops.core" if node.kind == "Cast" else "keras.src.ops.numpy"
    elif node.kind == "InputLayer":
        config["dtype"] = node.dtype
    else:  # the encoding is frozen, so that training in Keras moves the members alone
        config |= {"trainable": node.trainable} | ({"dtype": node.dtype} if node.dtype == "float64" else {})
    calls = [{"args": _value(node.arguments), "kwargs": {}}] if node.arguments else []
    return {
        "module": module,
        "class_name": node.kind,
        "config": config,
        "name": node.name,
        "inbound_nodes": calls,
    }


def _value(value: Any) -> Any:
    if isinstance(value, GraphNode):  # Keras finds the tensor by its history, and works out its shape anew
        tensor = {"shape": [None, None], "dtype": value.dtype, "keras_history": [value.name, 0, 0]}
        return {"class_name": "__keras_tensor__", "config": tensor}
    if isinstance(value, np.ndarray):
        return {"class_name": "__numpy__", "config": {"value": value.tolist(), "dtype": value.dtype.name}}
    if isinstance(value, dict):
        return {key: _value(item) for key, item in value.items()}
    return [_value(item) for item in value] if isinstance(value, list) else value


def filed(graph: RecordedGraph) -> dict[str, GraphNode]:
    """The layers that have weights, under their keys in the HDF5 file: dense, dense_1, and so on.

    Keras numbers them from the farthest from ŷ to the nearest, and at one distance as it first meets them.
    """
    depth = Counter[GraphNode]()
    for node in reversed(graph.nodes):
        for parent in node.parents:
            depth[parent] = max(depth[parent], depth[node] + 1)
    keys, seen = {}, Counter[str]()
    for node in sorted((node for node in ancestry(graph.nodes[-1]) if node.weights), key=lambda n: -depth[n]):
        key = re.sub(r"(?<=.)(?=[A-Z])", "_", node.kind).lower()
        keys[f"{key}_{seen[key]}" if seen[key] else key] = node
        seen[key] += 1
    return keys


def check_config(stored: dict[str, Any], graph: RecordedGraph) -> None:
    """Keras predicts from the file's config, and NumPy from its description. So the two must agree."""
    expected = read_layer(config_of(graph))
    try:
        difference = next(_differences(read_layer(stored), expected), None)
    except MALFORMED:
        difference = "it is not a functional model"
    if difference:
        raise InputError(
            f"its Keras graph disagrees with its description: {difference}. It was edited or is damaged."
        )


def _differences(model: Any, expected: Any) -> Iterator[str]:
    found: dict[str, Layer] = {layer.name: layer for layer in model.graph.layers}
    for layer in expected.graph.layers:
        other = found.get(layer.name)
        if not other or not other.stock or other.always_trains or other.kind != layer.kind:
            yield f"{layer.name} should be a {layer.kind} layer"
        elif not _same([call[0] for call in other.calls], [call[0] for call in layer.calls]):
            yield f"{layer.name} should be reading {', '.join(layer.inputs) or 'nothing'}"
        for option, value in layer.options.items():
            if other and option != "trainable" and not _same(actual := other.options.get(option), value):
                yield f"{layer.name} claims {option} = {brief(actual)}, where {brief(value)} is expected"
    if len(model.graph.layers) != len(expected.graph.layers):
        yield f"it has {len(model.graph.layers)} layers, where {len(expected.graph.layers)} are expected"
    if model.graph.outputs not in (expected.graph.outputs, [expected.graph.outputs]):
        yield f"its output should be {expected.graph.outputs.layer}"
    if model.graph.inputs not in (expected.graph.inputs, [expected.graph.inputs]):
        yield "its inputs should be the columns"


def _same(found: Any, expected: Any) -> bool:
    if isinstance(expected, np.ndarray):
        return isinstance(found, np.ndarray) and np.array_equal(found, expected)
    if isinstance(expected, list) and any(isinstance(item, list | np.ndarray) for item in expected[:3]):
        return len(found) == len(expected) and all(map(_same, found, expected))
    return bool(found == expected)
