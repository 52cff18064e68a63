"""Turn the user's X and y into arrays, split their rows, and measure arrays."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from keras_dnn.errors import InputError

if TYPE_CHECKING:
    from keras_dnn.interop.cloning import ModelCloner

Values = NDArray[Any]

# With fewer rows than this, a validation loss would be mostly noise, and training needs every row.
MIN_ROWS_TO_SPLIT = 40


def to_arrays(cloner: "ModelCloner", X: Any, y: Any) -> tuple[list[Values], list[Values]]:
    """Convert X to one array for each of the model's inputs, and y to one for each output."""
    input_tensors = cloner.inputs or [None]  # a Sequential model has none until it is built
    inputs = list(map(input_array, cloner.per_input(X), input_tensors))
    targets = [numeric_array(values, "y") for values in cloner.per_output(y, "y")]
    counts = [len(values) for values in inputs + targets]
    if len(set(counts)) > 1:
        raise InputError(f"X and y must have the same number of rows; got {', '.join(map(str, counts))}.")
    if counts[0] < 2:
        raise InputError(f"A diagnosis needs at least 2 rows; got {counts[0]}.")
    return inputs, targets


def input_array(given: Any, tensor: Any) -> Values:
    """Convert one input to an array with the shape that the model's input `tensor` takes."""
    if tensor is None:
        X = numeric_array(given, "X")
        return X[:, None] if X.ndim == 1 else X
    if tensor.dtype == "string":
        X = np.asarray(given, object)
    else:  # integers become floats too, so that they can hold NaN
        X = numeric_array(given, "X", np.result_type(tensor.dtype, "float32"))

    # Keras adds or drops a last axis of length 1 to make the shapes match.
    wanted = tuple(tensor.shape[1:])
    if X.ndim == len(wanted) and wanted[-1] == 1:
        X = X[..., None]
    elif X.ndim == len(wanted) + 2 and X.shape[-1] == 1:
        X = X[..., 0]
    shape = X.shape[1:]
    if len(shape) != len(wanted) or any(n not in (None, m) for n, m in zip(wanted, shape, strict=True)):
        raise InputError(f"The model takes rows of shape {wanted}, but those of X have shape {shape}.")
    return X


def numeric_array(given: Any, name: str, dtype: Any = "float32") -> Values:
    """Convert an array, a list, a pandas object or a sparse matrix to a dense array of numbers."""
    try:
        if isinstance(given, pd.DataFrame | pd.Series):
            given = pd.DataFrame(given).astype(dtype)  # as in Keras, a Series is a column; and NA is NaN
        elif hasattr(given, "toarray"):
            given = given.toarray()
        values = np.asarray(given, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be an array, a list or a pandas object that holds numbers only: {error}"
        ) from error
    if values.ndim == 0 or (len(values) and not values.size):
        raise InputError(f"{name} must have a row of numbers for each example; got shape {values.shape}.")
    return values


def non_finite_rows(arrays: Iterable[Values]) -> Values:
    """Return the indices of the rows in which any of the arrays holds NaN or infinity."""
    rows = np.empty(0, int)
    for values in arrays:
        if values.dtype != object:
            is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
            rows = np.union1d(rows, np.flatnonzero(~is_finite))
    return rows


def without_rows(rows: Values, dropped: Values | list[int]) -> Values:
    """Remove some row indices, and keep the order of the others."""
    return rows[~np.isin(rows, dropped)]


def split_rows(X: Sequence[Values], y: Sequence[Values], max_validation_rows: int) -> tuple[Values, Values]:
    """Draw the training rows, in the order of the first epoch, and up to a quarter for validation.

    A handful of rows, such as XOR's four, are all there is to learn, so they serve as both.
    """
    order = np.random.default_rng(0).permutation(len(y[0]))
    labelled = without_rows(order, non_finite_rows(y))
    if len(labelled) < 2:
        raise InputError("y is NaN or infinite in nearly every row, so there is nothing to learn from.")
    if len(labelled) < MIN_ROWS_TO_SPLIT:
        return order, labelled
    validation = labelled[-min(len(labelled) // 4, max_validation_rows) :]
    # A row with a NaN goes first, so that a short training meets it as surely as a full epoch would.
    first = np.concatenate([non_finite_rows(X)[:1], non_finite_rows(y)[:1]])
    others = without_rows(order, [*validation, *first])
    return np.concatenate([first, others]), validation


def rms(values: Values, axis: int | None = None) -> Any:
    """Compute the root mean square."""
    return np.sqrt(np.mean(np.square(values, dtype=float), axis=axis))


def as_columns(values: Values) -> Values:
    """Reshape to a matrix with one column for each unit, feature or channel of the last axis."""
    return values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1)


def mean_and_std(values: Values) -> tuple[Values, Values]:
    """Estimate each column's mean and standard deviation from a sample. A constant column gets 1, not 0."""
    stride = max(1, len(values) // 20_000)
    columns = as_columns(values[::stride])
    std = np.nanstd(columns, axis=0, dtype=float)
    return np.nanmean(columns, axis=0, dtype=float), np.where(std > 0, std, 1)
