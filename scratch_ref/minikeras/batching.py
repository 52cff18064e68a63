"""Prepare the data of `fit`, a tuple (x, y, sample_weight) whose parts may be nests of arrays."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scratch_ref.checks import whole_number
from scratch_ref.errors import InputError

from . import config
from .utils import flatten, map_nest

DEFAULT_BATCH_SIZE = 32  # as in Keras


def as_arrays(x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """Convert the data to arrays, and check that all have the same number of rows."""
    data = as_nest_of_arrays(x), as_nest_of_arrays(y), as_nest_of_arrays(sample_weight)
    shapes = [part.shape for part in flatten(data) if part is not None]
    row_counts = {shape[0] if shape else 0 for shape in shapes}
    if len(row_counts) != 1 or 0 in row_counts:
        raise InputError(f"x, y and sample_weight must have equal numbers of rows; got the shapes {shapes}")
    return data


def as_nest_of_arrays(part: Any) -> Any:
    """Convert one part. A list of arrays stays a list, and a list of numbers or lists is one array."""
    if part is None:
        return None
    if isinstance(part, dict):
        return {name: as_array(item) for name, item in part.items()}
    if isinstance(part, list | tuple):
        if all(getattr(item, "shape", ()) for item in part):
            return [as_array(item) for item in part]
    elif not hasattr(part, "__array__"):
        raise InputError(f"minikeras takes arrays and frames; got a {type(part).__name__}")
    return as_array(part)


def as_array(item: Any) -> Any:
    """Convert to an array. As in Keras, a pandas Series becomes a column, of the shape (m, 1)."""
    return np.asarray(item.to_frame() if hasattr(item, "to_frame") else item)


def count_rows(data: Any) -> int:
    """Return the number of examples in the data."""
    return len(flatten(data)[0])


def take_rows(data: Any, rows: Any) -> Any:
    """Index each array of the data along its first axis."""
    return map_nest(lambda part: None if part is None else part[rows], data)


def split_validation(data: Any, validation_split: float, validation_data: Any) -> tuple[Any, Any]:
    """Return the training data and the validation data, or None. A split takes the last rows, unshuffled."""
    if validation_data:
        return data, as_arrays(*validation_data)
    if not validation_split:
        return data, None
    m = count_rows(data)
    cut = int(m * (1 - validation_split))
    if not 0 < cut < m:
        raise InputError(f"validation_split must leave rows on both sides; got {validation_split}")
    return take_rows(data, slice(cut)), take_rows(data, slice(cut, None))


def weight_by_class(data: Any, class_weight: dict[int, float]) -> Any:
    """Turn class weights into sample weights."""
    x, y, sample_weight = data
    if sample_weight is not None or not isinstance(y, np.ndarray):
        raise InputError("class_weight needs a single output, and no sample_weight")
    is_one_hot = y.size > len(y)
    labels = y.argmax(-1) if is_one_hot else y.ravel().round()
    return x, y, np.array([class_weight.get(int(label), 1.0) for label in labels])


def batches(data: Any, batch_size: int | None, shuffle: bool = False) -> Iterator[Any]:
    """Yield one epoch's batches. The last may be short."""
    m = count_rows(data)
    size = whole_number("batch_size", DEFAULT_BATCH_SIZE if batch_size is None else batch_size)
    order = config.random.permutation(m) if shuffle else np.arange(m)
    for start in range(0, m, size):
        yield take_rows(data, order[start : start + size])


def concatenate(batch_outputs: list[Any]) -> Any:
    """Join the batches' nests of tensors into one nest of arrays."""
    by_output = zip(*map(flatten, batch_outputs), strict=True)
    arrays = (np.concatenate([y.value for y in tensors]) for tensors in by_output)
    return map_nest(lambda _: next(arrays), batch_outputs[0])
