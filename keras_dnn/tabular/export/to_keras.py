"""Write a graph as the config of a .keras file, and check a file's config against a graph.

The config holds only the options that affect the output, so every supported version of Keras can read it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from reprlib import repr as brief
from typing import Any

import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.keras_config import MALFORMED, read_layer
from keras_dnn.tabular.export.graph import GraphNode, RecordedGraph, walk_back


def model_config(graph: RecordedGraph) -> dict[str, Any]:
    """Serialize the graph as Keras does a functional model."""
    column_inputs = {node.name: _reference(node) for node in graph.inputs.values()}
    config = {
        "name": "ensemble",
        "trainable": True,
        "layers": [_layer_config(node) for node in graph.nodes],
        "input_layers": column_inputs or _reference(graph.nodes[0]),
        "output_layers": _reference(graph.nodes[-1]),
    }
    return {"module": "keras.src.models.functional", "class_name": "Functional", "config": config}


def _reference(node: GraphNode) -> list[Any]:
    """Refer to a tensor as Keras does: by its layer, which call of that layer, and which of its outputs."""
    return [node.name, 0, 0]


def _layer_config(node: GraphNode) -> dict[str, Any]:
    """Serialize one layer or op, with the call that connects it to its inputs."""
    module = "keras.layers"
    config = {"name": node.name, **_serialize(node.options)}
    if node.is_op:
        module = "keras.src.ops.core" if node.kind == "Cast" else "keras.src.ops.numpy"
    elif node.kind == "InputLayer":
        config["dtype"] = node.dtype
    else:
        config["trainable"] = node.trainable  # the encoder is frozen, so Keras trains only the members
        if node.dtype == "float64":
            config["dtype"] = node.dtype
    calls = [{"args": _serialize(node.arguments), "kwargs": {}}] if node.arguments else []
    return {
        "module": module,
        "class_name": node.kind,
        "config": config,
        "name": node.name,
        "inbound_nodes": calls,
    }


def _serialize(value: Any) -> Any:
    """Convert nodes and arrays, at any depth, to Keras' notation for them in JSON."""
    if isinstance(value, GraphNode):  # Keras finds the tensor by its history, and works out its shape anew
        tensor = {"shape": [None, None], "dtype": value.dtype, "keras_history": _reference(value)}
        return {"class_name": "__keras_tensor__", "config": tensor}
    if isinstance(value, np.ndarray):
        return {"class_name": "__numpy__", "config": {"value": value.tolist(), "dtype": value.dtype.name}}
    if isinstance(value, dict):
        return {key: _serialize(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_serialize(item) for item in value]
    return value


def layers_by_hdf5_key(graph: RecordedGraph) -> dict[str, GraphNode]:
    """Give each layer with weights the key under which Keras stores them: dense, dense_1, and so on.

    Keras ignores the layers' names here. It numbers the layers of each class from the farthest from the
    output to the nearest, and at equal depth in the order of a depth-first walk from the output.
    """
    depth = Counter[GraphNode]()
    for node in reversed(graph.nodes):
        for parent in node.parents:
            depth[parent] = max(depth[parent], depth[node] + 1)
    weighted = [node for node in walk_back(graph.nodes[-1]) if node.weights]
    weighted.sort(key=lambda node: -depth[node])

    layers = {}
    counts = Counter[str]()
    for node in weighted:
        snake_case = re.sub(r"(?<=.)(?=[A-Z])", "_", node.kind).lower()
        number = counts[snake_case]
        layers[f"{snake_case}_{number}" if number else snake_case] = node
        counts[snake_case] += 1
    return layers


def check_config(config: dict[str, Any], graph: RecordedGraph) -> None:
    """Refuse a file whose config differs from the graph that was recorded from its description.

    Keras predicts from the config and we predict from the description, so the two must agree.
    """
    expected = read_layer(model_config(graph)).graph
    try:
        difference = next(_differences(read_layer(config).graph, expected), None)
    except MALFORMED:
        difference = "it is not a functional model"
    if difference:
        raise InputError(
            f"its Keras graph disagrees with its description: {difference}. It was edited or is damaged."
        )


def _differences(actual: Any, expected: Any) -> Iterator[str]:
    """Describe each way in which two graphs, as `read_layer` gives them, could predict differently."""
    actual_layers = {layer.name: layer for layer in actual.layers}
    for layer in expected.layers:
        found = actual_layers.get(layer.name)
        if not found or not found.stock or found.always_trains or found.kind != layer.kind:
            yield f"{layer.name} should be a {layer.kind} layer"
            continue
        if not _equal([call[0] for call in found.calls], [call[0] for call in layer.calls]):
            yield f"{layer.name} should be reading {', '.join(layer.inputs) or 'nothing'}"
        for option, value in layer.options.items():
            claimed = found.options.get(option)
            if option != "trainable" and not _equal(claimed, value):
                yield f"{layer.name} claims {option} = {brief(claimed)}, where {brief(value)} is expected"
    if len(actual.layers) != len(expected.layers):
        yield f"it has {len(actual.layers)} layers, where {len(expected.layers)} are expected"
    # Some versions of Keras wrap a single input or output in a list.
    if actual.outputs not in (expected.outputs, [expected.outputs]):
        yield f"its output should be {expected.outputs.layer}"
    if actual.inputs not in (expected.inputs, [expected.inputs]):
        yield "its inputs should be the columns"


def _equal(actual: Any, expected: Any) -> bool:
    """Compare two values that may be arrays, or nested lists that hold arrays."""
    if isinstance(expected, np.ndarray):
        return isinstance(actual, np.ndarray) and np.array_equal(actual, expected)
    # A call has at most three arguments. Looking no further keeps a long vocabulary quick to compare.
    if isinstance(expected, list) and any(isinstance(item, list | np.ndarray) for item in expected[:3]):
        return len(actual) == len(expected) and all(map(_equal, actual, expected))
    return bool(actual == expected)
