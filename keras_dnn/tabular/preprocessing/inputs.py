"""Convert a DataFrame or an array to what the encoder reads: a matrix of numbers, and columns of strings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Notice
from keras_dnn.tables import Column, Levels, positional, typed_values
from scratch_ref.notation import Array


class Inputs(NamedTuple):
    """The raw features of some rows, parsed but not yet encoded."""

    numbers: Array  # (rows, numeric columns), with NaN for a missing value. A date is in days since 1970.
    strings: dict[str, Levels]  # the categorical and the text columns

    def take(self, rows: Array | slice) -> "Inputs":
        """Select some of the rows."""
        strings = {name: Levels(codes[rows], names) for name, (codes, names) in self.strings.items()}
        return Inputs(self.numbers[rows], strings)


def in_use(columns: Sequence[Column]) -> list[Column]:
    """Select the columns that the model reads."""
    return [column for column in columns if column.kind != "ignored"]


def numeric_columns(columns: Sequence[Column]) -> list[Column]:
    """Select the columns of `Inputs.numbers`: the numbers and the dates."""
    return [column for column in columns if column.kind in ("numeric", "date")]


def unnamed_columns(count: int) -> tuple[Column, ...]:
    """Describe an array's columns, named like those of a file without a header."""
    return tuple(Column(name, "numeric", "numbers") for name in positional(count))


def in_days(dates: Array) -> Array:
    """Convert datetimes to days since 1970, with the time of day as a fraction."""
    return (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def to_inputs(
    X: pd.DataFrame | Array, columns: Sequence[Column], notify: Callable[[Notice], object] | None = None
) -> Inputs:
    """Parse X as these columns. A DataFrame's are matched by name, and an array's by position.

    `notify` receives the notices of `typed_values`.
    """
    if isinstance(X, np.ndarray):
        if X.ndim != 2 or X.shape[1] != len(columns):
            raise InputError(f"X must have a row per example and {len(columns)} columns; got shape {X.shape}")
        needs_no_parsing = all(column.kind == "numeric" and not column.missing for column in columns)
        if X.dtype.kind in "iuf" and needs_no_parsing:
            if X.dtype.kind != "f":
                X = X.astype(np.promote_types(X.dtype, np.float32))
            return Inputs(X, {})
        X = pd.DataFrame(X, columns=[column.name for column in columns])

    numbers = []
    strings = {}
    for name, values in typed_values(X, columns, notify).items():
        if isinstance(values, Levels):
            strings[name] = values
        else:
            numbers.append(in_days(values) if values.dtype.kind == "M" else values)
    return Inputs(np.stack(numbers, axis=1) if numbers else np.empty((len(X), 0)), strings)
