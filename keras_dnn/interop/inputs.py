"""What a foreign model is fed: random inputs that suit it, or the user's rows."""

from collections.abc import Callable, Iterable, Mapping
from math import prod
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.interop.twin import Twin
from keras_dnn.tables import Source, read_table
from keras_dnn.tables.names import listed, listing, locate
from scratch_ref.minikeras import GradientTape, Tensor
from scratch_ref.minikeras.layers import Normalization
from scratch_ref.minikeras.symbols import Symbol
from scratch_ref.notation import Array

OPEN_LENGTH = 5  # for an axis whose size the model leaves open


def random_inputs(twin: Twin, m: int, random: np.random.Generator) -> list[Array]:
    """Ids where an Embedding reads them. Other rows on the scale that the model expects, if it says."""
    found, vocabularies = [], vocabulary_sizes(twin)
    for symbol in twin.model.inputs:
        shape = (m, *(n or OPEN_LENGTH for n in symbol.shape[1:]))
        if symbol in vocabularies or symbol.value.dtype.kind != "f":
            X: Array = random.integers(
                vocabularies.get(symbol, 2 if symbol.dtype == "bool" else 10), size=shape
            )
        else:
            X = random.normal(size=shape)
            first: Any = next(
                (node.operation for node in twin.model.nodes if node.arguments[0] is symbol), None
            )
            if isinstance(first, Normalization) and not first.invert:
                X = first.lined_up(first.mean).value + np.sqrt(first.lined_up(first.variance).value) * X
        found.append(X.astype(symbol.dtype))
    return found


def vocabulary_sizes(twin: Twin) -> dict[Symbol, int]:
    """Follow each input along a tape, to the smallest table in which it is looked up."""
    empty = {symbol: Tensor(symbol.value) for symbol in twin.model.inputs}
    with GradientTape() as tape:
        twin.model(list(empty.values()))
    origins, sizes = {tensor: {symbol} for symbol, tensor in empty.items()}, dict[Symbol, int]()
    for op, inputs, _, output in tape.steps:
        origins[output] = {symbol for x in inputs for symbol in origins.get(x, ())}
        for symbol in origins.pop(output) if op.name == "lookup" else ():
            sizes[symbol] = min(sizes.get(symbol, len(inputs[0].value)), len(inputs[0].value))
    return sizes


def given_inputs(
    twin: Twin, data: Any, most: int, drop: Iterable[str], reading: dict[str, Any]
) -> list[Array]:
    """The first rows that have no missing value, since a foreign model cannot take one."""
    symbols, names = twin.model.inputs, twin.model.input_names
    if isinstance(data, str | PathLike):
        data = numbers_only(whole_table(data, drop, **reading))
    if isinstance(data, Mapping) or (symbols[1:] and set(names) <= set(getattr(data, "columns", ()))):
        if missing := [name for name in names if name not in data]:
            raise InputError(f"the data has nothing for the input {missing[0]!r}")
        parts = [numbers(data[name]) for name in names]
    elif (
        isinstance(data, list | tuple)
        and len(data) == len(symbols)
        and all(hasattr(d, "shape") for d in data)
    ):
        parts = [numbers(part) for part in data]
    else:
        parts = dealt(data, symbols) if symbols[1:] or np.ndim(numbers(data)) == 2 else [numbers(data)]
    if len({len(part) for part in parts}) > 1:
        raise InputError(f"the inputs must have equal numbers of rows; got {[len(part) for part in parts]}")
    gaps = np.any([np.isnan(part).any(axis=tuple(range(1, part.ndim))) for part in parts], axis=0)
    if gaps.all():
        raise InputError("the data has no row without a missing value")
    return [shaped(part[~gaps][:most], symbol) for part, symbol in zip(parts, symbols, strict=True)]


def numbers(data: Any) -> Array:
    try:
        return np.atleast_1d(np.asarray(data, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"the rows must hold numbers only: {error}") from error


def dealt(table: Any, symbols: list[Symbol]) -> list[Array]:
    """A table's columns go to the inputs in order. One input of open length takes them all."""
    rows, widths = numbers(table), [prod(n or 0 for n in symbol.shape[1:]) for symbol in symbols]
    if rows.ndim != 2:
        raise InputError(
            f"give one array for each of the {len(symbols)} inputs, or one table; got {rows.shape}"
        )
    if widths != [0] and rows.shape[1] != sum(widths):
        names = f" ({listing([repr(name) for name in table.columns])})" if hasattr(table, "columns") else ""
        advice = (". Leave the others out with ", Option("drop"), ".") if rows.shape[1] > sum(widths) else ()
        raise InputError(
            f"the model takes {sum(widths)} columns, but the data has {rows.shape[1]}{names}", *advice
        )
    return np.split(rows, np.cumsum(widths)[:-1], axis=1)


@np.errstate(over="ignore", invalid="ignore")
def shaped(rows: Array, symbol: Symbol) -> Array:
    """Flat rows are folded into the input's shape, as 784 columns into 28 × 28."""
    if rows[0].size == prod(symbol.value.shape[1:]):
        rows = rows.reshape(len(rows), *symbol.value.shape[1:])
    cast = rows.astype(symbol.dtype)
    if not np.isfinite(cast).all():
        raise InputError(f"the data must be finite in {symbol.dtype}; got infinity")
    if cast.dtype.kind != "f" and (cast != rows).any():
        raise InputError(f"the input {symbol.name!r} takes {symbol.dtype}; got {rows[cast != rows][0]}")
    return cast


def whole_table(
    source: Source,
    drop: Iterable[str] = (),
    on_notice: Callable[[Notice], object] = lambda notice: None,
    **reading: Any,
) -> pd.DataFrame:
    """Every column in order. Our training would ignore an ID, which a foreign model may well take."""
    table = read_table(source, drop=(dropped := listed(drop)), **reading)
    for notice in table.notices:
        if notice.topic != "ignored":
            on_notice(notice)
    names = [column.name for column in table.columns]
    kept = np.delete(names, [locate([name], names)[0] for name in dropped])
    return pd.concat([table.frame, table.unused], axis=1).reindex(columns=kept)


def as_numbers(column: pd.Series) -> Array | None:
    """None if the column holds words or dates."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(column) if column.dtype.kind == "f" else None
    levels = column.cat.categories.str.lower().to_series().replace({"true": "1", "false": "0"})
    values = pd.to_numeric(levels, errors="coerce").to_numpy(float)
    return None if np.isnan(values).any() else np.append(values, np.nan)[column.cat.codes]


def numbers_only(frame: pd.DataFrame) -> pd.DataFrame:
    columns = {name: as_numbers(column) for name, column in frame.items()}
    if words := [name for name, values in columns.items() if values is None]:
        raise InputError(
            f"The model takes numbers only, which {listing([repr(name) for name in words])} cannot give. ",
            "Encode the table as your script does, or leave columns out with ",
            *(Option("drop", words[:10]), "."),
        )
    return pd.DataFrame(columns, copy=False)
