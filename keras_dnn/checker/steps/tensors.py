"""Put what a learner's functions return into the reference's notation."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from keras_dnn.checker.design import Probe
from keras_dnn.checker.names import tensor_name
from keras_dnn.checker.verdict import CannotCheck
from scratch_ref.notation import Array, Trace, split

MISSING = np.empty(0)  # a tensor that is due, and was not returned


def as_array(value: Any) -> Array:
    """Copy a value as an array of floats, since later steps may work in place."""
    try:
        return MISSING if value is None else np.array(value, dtype=float)
    except (TypeError, ValueError):
        return MISSING


def named_tensors(returned: Mapping[Any, Any], probe: Probe) -> Trace:
    """Pick the tensors out of a dict, under the reference's names and with examples as columns."""
    shapes = [(units, probe.m) for units in probe.sizes]
    tensors = {}
    for key, value in returned.items():
        name = tensor_name(key, probe.L)
        tensor = as_array(value)
        if not (name and tensor.size):
            continue
        kind, l = split(name)
        if kind in ("Z", "A", "dZ", "dA") and tensor.shape not in shapes and tensor.T.shape in shapes:
            tensor = tensor.T
        if kind == "dA":  # many store dA(l-1) under the key dA{l}, so only its shape tells whose it is
            l = shapes.index(tensor.shape) if shapes.count(tensor.shape) == 1 else 0
            name = f"dA{l}"
        if name == "J" or 0 < l <= probe.L:
            tensors[name] = tensor
    return tensors


def gradients_in(returned: Any, probe: Probe) -> Trace:
    """Pick the gradients out of what a backward pass returns. Every dW and db is due."""
    due = {f"d{name}": MISSING for name in probe.parameters}
    for part in returned if isinstance(returned, tuple) else [returned]:
        found = named_tensors(part, probe) if isinstance(part, Mapping) else {}
        if found.keys() & due.keys():
            return due | {name: tensor for name, tensor in found.items() if name.startswith("d")}
    if not isinstance(returned, np.ndarray) and not returned:  # it is unfinished
        return due
    raise CannotCheck("The backward pass does not return a dict of dW1, db1, dW2, ….")


def cached_tensors(caches: Any, probe: Probe) -> Trace:
    """Pick each layer's input out of caches that have the usual layout, to help locate a mistake."""
    has_distinct_sizes = len({*probe.sizes, probe.m}) == probe.L + 2
    if not (isinstance(caches, list | tuple) and len(caches) == probe.L and has_distinct_sizes):
        return {}
    tensors = {}
    for l, cache in enumerate(caches[1:], start=1):
        fitting = [array for array in arrays_in(cache) if array.shape == (probe.sizes[l], probe.m)]
        if len(fitting) == 1 and fitting[0].dtype.kind == "f":
            tensors[f"A{l}"] = as_array(fitting[0])
    return tensors


def arrays_in(value: Any, depth: int = 3) -> Iterator[Array]:
    """Yield the arrays in nested lists, tuples and dicts."""
    if isinstance(value, np.ndarray):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(part, depth - 1)
