"""Write and read the layers' weights as Keras files them, without Keras."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from keras_dnn.errors import InputError
from keras_dnn.tabular.export.graph import GraphNode
from scratch_ref.notation import Array, Parameters


def weights_file(layers: Mapping[str, GraphNode]) -> bytes:
    with h5py.File(buffer := io.BytesIO(), "w") as file:
        for key, node in layers.items():
            group = file.create_group(f"layers/{key}/vars")
            group.attrs["name"] = node.name
            for position, weight in enumerate(node.weights):
                group[str(position)] = weight.get().astype(float)
    return buffer.getvalue()


def fill(data: bytes, layers: Mapping[str, GraphNode]) -> None:
    """Set each layer's weights to those that Keras would load for it."""
    with _layers(data) as parent:
        for key, node in layers.items():
            group = _child(_child(parent, key), "vars")
            if str(group.attrs["name"]) != node.name:
                raise InputError(f"its weights are damaged: {key} does not belong to the layer {node.name}.")
            _fill(group, node)


def fill_by_name(data: bytes, layers: Sequence[GraphNode]) -> None:
    """From a file that Keras has written itself, wherever it has put them."""
    with _layers(data) as parent:
        groups = (_child(_child(parent, key), "vars") for key in parent if "vars" in _child(parent, key))
        by_name = {str(group.attrs.get("name")): group for group in groups}
        for node in layers:
            if node.name not in by_name:
                raise InputError(f"The Keras model has no layer {node.name}.")
            _fill(by_name[node.name], node)


def check_finite(parameters: Parameters) -> None:
    for name, values in parameters.items():
        if not np.isfinite(values).all():
            raise InputError(f"the weights are not finite: {name} holds NaN or infinity. Train again.")
        if name.startswith("variance") and values.min() < 0:
            raise InputError(f"the weights are damaged: {name} is negative. Train again.")


@contextmanager
def _layers(data: bytes) -> Iterator[h5py.Group]:
    try:
        with h5py.File(io.BytesIO(data)) as file:
            yield _child(file, "layers")
    except (OSError, KeyError, RuntimeError, TypeError, OverflowError) as error:
        raise InputError(f"its weights are damaged ({error}).") from error


def _fill(group: h5py.Group, node: GraphNode) -> None:
    for position, weight in enumerate(node.weights):
        values = _values(_child(group, str(position), h5py.Dataset), weight.get().shape)
        check_finite({node.name: values})
        weight.set(values)


def _child(group: h5py.Group, key: str, kind: type = h5py.Group) -> Any:
    """Any link but a hard one could lead to another file on this machine."""
    if not isinstance(group.get(key, getlink=True), h5py.HardLink):
        raise InputError(f"its weights are damaged: {group.name}/{key} is missing, or is a link.")
    if not isinstance(child := group[key], kind):
        raise InputError(f"its weights are damaged: {child.name} is not a {kind.__name__}.")
    return child


def _values(dataset: h5py.Dataset, shape: tuple[int, ...]) -> Array:
    if dataset.is_virtual or dataset.external or dataset.chunks:
        raise InputError(f"its weights are damaged: {dataset.name} is not stored as a plain array.")
    if dataset.shape != shape or dataset.dtype.kind != "f":
        raise InputError(
            f"its weights are damaged: {dataset.name} claims a size of {dataset.shape} in {dataset.dtype}, "
            f"where {shape} in float64 is expected."
        )
    if dataset.id.get_storage_size() != dataset.nbytes:
        raise InputError(f"its weights are damaged: {dataset.name} has no values.")
    return np.asarray(dataset[()], np.float64)
