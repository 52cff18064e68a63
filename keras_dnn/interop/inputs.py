"""Make the inputs of a foreign model: random rows that suit it, or the user's rows in its shapes."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from math import prod
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.interop.sides.base import Recording, Side
from keras_dnn.interop.weight_matching import ancestors
from keras_dnn.keras_config import count_values
from keras_dnn.parity.comparison import as_array, as_floats
from keras_dnn.parity.networks import MAX_ACTIVATIONS, check_size, choose_row_count
from keras_dnn.tables import Source, read_table
from keras_dnn.tables.names import as_list, listing, locate
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.notation import Array

# The length of an axis that the model leaves open. Above 1, so that pooling has something to pool.
OPEN_LENGTH = 5
# Random integers stay below this, unless an Embedding sets their range.
INTEGER_LIMIT = 10
# The rows of the trial pass that measures a model's size.
TRIAL_ROWS = 2


def random_inputs(side: Side, examples: int | None, random: np.random.Generator) -> dict[str, Array]:
    """Draw rows for each input: ids where an embedding reads it, and otherwise numbers of its dtype."""
    symbols = side.symbols()
    if any(symbol.dtype == "object" for symbol in symbols):
        raise InputError(
            "the model takes strings, which cannot be drawn. Give some with ", Option("data"), "."
        )
    check_size(sum(count_values(symbol.shape) for symbol in symbols), 1)
    shapes = {symbol.name: [size or OPEN_LENGTH for size in symbol.shape[1:]] for symbol in symbols}
    side.feed({x.name: np.zeros([side.batch_size or TRIAL_ROWS, *shapes[x.name]], x.dtype) for x in symbols})
    recording = side.record()
    steps = recording.steps
    m = side.batch_size or choose_row_count(count_units(recording), examples, None)

    arrays = {}
    for symbol in symbols:
        source = steps[f"input {symbol.name}"]
        vocabulary_sizes = [
            group.weights["embeddings"].shape[0]
            for step in steps.values()
            for group in step.groups
            if "embeddings" in group.weights and source in ancestors([step])
        ]
        X: Array = random.normal(size=(m, *shapes[symbol.name]))
        reader = next((step for step in steps.values() if source in step.parents), source)
        if vocabulary_sizes or symbol.value.dtype.kind in "iub":
            limit = min(vocabulary_sizes, default=2 if symbol.dtype == "bool" else INTEGER_LIMIT)
            X = random.integers(limit, size=X.shape)
        elif reader.kind == "Normalization" and not reader.layer.invert:
            # Draw from the distribution that the layer was adapted to.
            X = as_array(reader.layer.mean) + np.sqrt(as_array(reader.layer.variance)) * X
        arrays[symbol.name] = X.astype(symbol.dtype)
    return arrays


def given_inputs(symbols: list[Symbol], data: Any, reading: dict[str, Any]) -> dict[str, Array]:
    """Turn the user's data into an array for each input, from its rows that have no missing value.

    `symbols` are the inputs that the model declares. Without any, the arrays keep their shapes and dtypes.
    """
    if isinstance(data, str | PathLike):
        data = numbers_only(read_all_columns(data, **reading))
    arrays = _split_by_input(data, symbols)
    lengths = [len(array) for array in arrays.values()]
    if len(set(lengths)) != 1:
        raise InputError(f"the inputs must have equal numbers of rows; got {lengths}")
    complete = np.ones(lengths[0], bool)
    for array in arrays.values():
        complete &= ~pd.isna(array).any(axis=tuple(range(1, array.ndim)))
    if not complete.any():
        raise InputError("the data has no row without a missing value")
    arrays = {name: array[complete] for name, array in arrays.items()}
    return arrays | {symbol.name: _fit_to_input(arrays[symbol.name], symbol) for symbol in symbols}


def _split_by_input(data: Any, symbols: list[Symbol]) -> dict[str, Array]:
    """Match the data to the model's inputs: by name, by position in a list, or by the order of columns."""
    names = [symbol.name for symbol in symbols]
    if len(names) > 1 and set(names) <= set(getattr(data, "columns", ())):
        data = {name: data[name] for name in names}
    if isinstance(data, Mapping):
        for name in names:
            if name not in data:
                raise InputError(f"the data has nothing for the input {name!r}")
        return {name: _as_rows(values) for name, values in data.items() if name in (names or data)}
    is_list_of_arrays = isinstance(data, list | tuple) and all(hasattr(item, "shape") for item in data)
    if is_list_of_arrays and len(names) in (0, len(data)):
        arrays = [_as_rows(item) for item in data]
    else:
        arrays = _split_columns(data, symbols) if symbols else [_as_rows(data)]
    return dict(zip(names or map(str, range(len(arrays))), arrays, strict=True))


def _split_columns(table: Any, symbols: list[Symbol]) -> list[Array]:
    """Give each input, in order, as many columns as it takes. A single input of open length takes all."""
    rows = _as_rows(table)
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


def _as_rows(data: Any) -> Array:
    """Convert data to an array of numbers if it holds only numbers, and otherwise of objects."""
    rows = as_array(data)
    if not rows.ndim:
        raise InputError(f"the data must be arrays, such as one batch; got a {type(data).__name__}")
    if rows.dtype.kind in "OSU" and not all(isinstance(cell, str | bytes) for cell in rows.flat):
        with suppress(InputError):  # a table may have words in some columns
            return as_floats(rows)
    return rows.astype(object) if rows.dtype.kind in "SU" else rows


@np.errstate(over="ignore", invalid="ignore")
def _fit_to_input(rows: Array, symbol: Symbol) -> Array:
    """Give rows an input's dtype and its shape, such as 28 × 28 for 784 columns."""
    shape = symbol.value.shape[1:]
    if rows.ndim <= 2 and rows[0].size == prod(shape):
        rows = rows.reshape(len(rows), *shape)
    if symbol.dtype == "object":
        return rows
    rows = as_floats(rows)
    cast = rows.astype(symbol.dtype)
    if not np.isfinite(cast).all():
        raise InputError(f"the data must be finite in {symbol.dtype}; got infinity")
    if cast.dtype.kind != "f" and (cast != rows).any():
        raise InputError(f"the input {symbol.name!r} takes {symbol.dtype}; got {rows[cast != rows][0]}")
    return cast


def count_units(recording: Recording) -> int:
    """Count the activations per row of a trial pass. The count is capped, so that any model gets one row."""
    activations = sum(step.output.size for step in recording.steps.values())
    return int(np.clip(activations // TRIAL_ROWS, 1, MAX_ACTIVATIONS))


def feed_first_rows(sides: list[Side], x: dict[str, Array], examples: int | None) -> None:
    """Feed the sides the first rows: as many as were asked for, or else as fit in memory."""
    m = next((side.batch_size for side in sides if side.batch_size), None)
    if not m:
        units = 1
        with suppress(InputError):  # a model may be written for one batch size only
            sides[0].feed({name: rows[:TRIAL_ROWS] for name, rows in x.items()})
            units = count_units(sides[0].record())
        m = choose_row_count(units, examples, x)
    elif m < len(next(iter(x.values()))):
        sides[0].notes.append(f"The ONNX graph has a fixed batch size of {m}, so no more rows were used.")
    for side in sides:
        side.feed({name: rows[:m] for name, rows in x.items()})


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
