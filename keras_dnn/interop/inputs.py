"""Make the inputs of a foreign model: random rows that suit it, or the user's rows in its shapes."""

from collections.abc import Callable, Iterable, Mapping
from math import prod
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.interop.twin import Twin
from keras_dnn.tables import Source, read_table
from keras_dnn.tables.names import as_list, listing, locate
from scratch_ref.minikeras import GradientTape, Tensor
from scratch_ref.minikeras.layers import Normalization
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.notation import Array

# The length of an axis that the model leaves open. Above 1, so that pooling has something to pool.
OPEN_LENGTH = 5
# Random integers stay below this, unless an Embedding sets their range.
INTEGER_LIMIT = 10


def random_inputs(twin: Twin, m: int, random: np.random.Generator) -> list[Array]:
    """Draw m rows for each input: ids where an Embedding reads it, and otherwise numbers of its dtype."""
    vocabulary_sizes = _vocabulary_sizes(twin)
    arrays = []
    for symbol in twin.model.inputs:
        shape = (m, *(size or OPEN_LENGTH for size in symbol.shape[1:]))
        X: Array
        if symbol in vocabulary_sizes:
            X = random.integers(vocabulary_sizes[symbol], size=shape)
        elif symbol.value.dtype.kind == "f":
            X = _undo_normalization(twin, symbol, random.normal(size=shape))
        else:
            X = random.integers(2 if symbol.dtype == "bool" else INTEGER_LIMIT, size=shape)
        arrays.append(X.astype(symbol.dtype))
    return arrays


def _undo_normalization(twin: Twin, symbol: Symbol, X: Array) -> Any:
    """Give standard normal rows the mean and variance that a Normalization of this input expects, if any."""
    readers = (node.operation for node in twin.model.nodes if node.arguments[0] is symbol)
    layer = next(readers, None)
    if not isinstance(layer, Normalization) or layer.invert:
        return X
    return layer.broadcastable(layer.mean).value + np.sqrt(layer.broadcastable(layer.variance).value) * X


def _vocabulary_sizes(twin: Twin) -> dict[Symbol, int]:
    """Find the smallest embedding table that each input reaches, by following it along a gradient tape."""
    empty_batches = {symbol: Tensor(symbol.value) for symbol in twin.model.inputs}
    with GradientTape() as tape:
        twin.model(list(empty_batches.values()))
    origins = {tensor: {symbol} for symbol, tensor in empty_batches.items()}  # the inputs behind each tensor
    sizes: dict[Symbol, int] = {}
    for step in tape.steps:
        symbols = {symbol for tensor in step.inputs for symbol in origins.get(tensor, ())}
        if step.op.name == "lookup":  # what comes out is no longer an id, so it has no origin
            table_size = len(step.inputs[0].value)
            for symbol in symbols:
                sizes[symbol] = min(table_size, sizes.get(symbol, table_size))
        else:
            origins[step.output] = symbols
    return sizes


def given_inputs(twin: Twin, data: Any, max_rows: int, reading: dict[str, Any]) -> list[Array]:
    """Turn the user's data into an array for each input, from its first rows that have no missing value."""
    if isinstance(data, str | PathLike):
        data = numbers_only(read_all_columns(data, **reading))
    arrays = _split_by_input(data, twin)
    lengths = [len(array) for array in arrays]
    if len(set(lengths)) > 1:
        raise InputError(f"the inputs must have equal numbers of rows; got {lengths}")
    complete = np.ones(lengths[0], bool)
    for array in arrays:
        complete &= ~np.isnan(array).any(axis=tuple(range(1, array.ndim)))
    if not complete.any():
        raise InputError("the data has no row without a missing value")
    pairs = zip(arrays, twin.model.inputs, strict=True)
    return [_fit_to_input(array[complete][:max_rows], symbol) for array, symbol in pairs]


def _split_by_input(data: Any, twin: Twin) -> list[Array]:
    """Match the data to the model's inputs: by name, by position in a list, or by the order of columns."""
    names = twin.model.input_names
    has_column_for_each = len(names) > 1 and set(names) <= set(getattr(data, "columns", ()))
    if isinstance(data, Mapping) or has_column_for_each:
        for name in names:
            if name not in data:
                raise InputError(f"the data has nothing for the input {name!r}")
        return [_as_floats(data[name]) for name in names]
    has_item_for_each = isinstance(data, list | tuple) and len(data) == len(names)
    if has_item_for_each and all(hasattr(item, "shape") for item in data):
        return [_as_floats(item) for item in data]
    return _split_columns(data, twin.model.inputs)


def _split_columns(table: Any, symbols: list[Symbol]) -> list[Array]:
    """Give each input, in order, as many columns as it takes. A single input of open length takes all."""
    rows = _as_floats(table)
    if rows.ndim != 2:
        if len(symbols) == 1:
            return [rows]
        raise InputError(
            f"give one array for each of the {len(symbols)} inputs, or one table; got {rows.shape}"
        )
    widths = [prod(symbol.value.shape[1:]) for symbol in symbols]  # 0 for an input of open length
    if widths != [0] and rows.shape[1] != sum(widths):
        problem = f"the model takes {sum(widths)} columns, but the data has {rows.shape[1]}"
        if hasattr(table, "columns"):
            problem += f" ({listing([repr(name) for name in table.columns])})"
        if rows.shape[1] > sum(widths):
            raise InputError(problem, ". Leave the others out with ", Option("drop"), ".")
        raise InputError(problem)
    return np.split(rows, np.cumsum(widths)[:-1], axis=1)


def _as_floats(data: Any) -> Array:
    try:
        return np.atleast_1d(np.asarray(data, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows must hold numbers only: {error}") from error


@np.errstate(over="ignore", invalid="ignore")
def _fit_to_input(rows: Array, symbol: Symbol) -> Array:
    """Give rows an input's dtype and its shape, such as 28 × 28 for 784 columns."""
    shape = symbol.value.shape[1:]
    if rows[0].size == prod(shape):
        rows = rows.reshape(len(rows), *shape)
    cast = rows.astype(symbol.dtype)
    if not np.isfinite(cast).all():
        raise InputError(f"the data must be finite in {symbol.dtype}; got infinity")
    if cast.dtype.kind != "f" and (cast != rows).any():
        raise InputError(f"the input {symbol.name!r} takes {symbol.dtype}; got {rows[cast != rows][0]}")
    return cast


def read_all_columns(
    source: Source,
    drop: Iterable[str] = (),
    on_notice: Callable[[Notice], object] = lambda notice: None,
    **reading: Any,
) -> pd.DataFrame:
    """Read all of a table's columns in order, even an ID or a constant, which our training would ignore."""
    dropped = as_list(drop)
    table = read_table(source, drop=dropped, **reading)
    for notice in table.notices:
        if notice.topic != "ignored":
            on_notice(notice)
    names = [column.name for column in table.columns]
    kept = np.delete(names, [locate([name], names)[0] for name in dropped])
    return pd.concat([table.frame, table.unused], axis=1).reindex(columns=kept)


def as_numbers(column: pd.Series) -> Array | None:
    """Convert a column to floats, with true and false as 1 and 0. Return None if it holds words or dates."""
    if column.dtype.kind == "f":
        return np.asarray(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return None
    levels = column.cat.categories.str.lower().to_series().replace({"true": "1", "false": "0"})
    values = pd.to_numeric(levels, errors="coerce").to_numpy(float)
    if np.isnan(values).any():
        return None
    return np.asarray(np.append(values, np.nan)[column.cat.codes])  # a missing value has the code -1


def numbers_only(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert every column to floats, or raise an error that names those that hold something else."""
    columns = {name: as_numbers(column) for name, column in frame.items()}
    not_numeric = [name for name, values in columns.items() if values is None]
    if not_numeric:
        shown = listing([repr(name) for name in not_numeric])
        raise InputError(
            f"The model takes numbers only; got words or dates in {shown}. ",
            "Encode the table as your script does, or leave columns out with ",
            Option("drop", not_numeric[:10]),
            ".",
        )
    return pd.DataFrame(columns, copy=False)
