"""A DataFrame or an array as the encoder wants it: one matrix of numbers, and the columns of strings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Notice
from keras_dnn.tables import Column, Levels, positional, typed_values
from scratch_ref.notation import Array


class Inputs(NamedTuple):
    numbers: Array  # (rows, measured columns), with NaN for a gap. A date is in days since 1970.
    strings: dict[str, Levels]  # the categorical and the text columns

    def take(self, rows: Array | slice) -> "Inputs":
        strings = {name: Levels(codes[rows], names) for name, (codes, names) in self.strings.items()}
        return Inputs(self.numbers[rows], strings)


def in_use(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.kind != "ignored"]


def numeric_columns(columns: Sequence[Column]) -> list[Column]:
    """The columns of `Inputs.numbers`."""
    return [column for column in columns if column.kind in ("numeric", "date")]


def unnamed_columns(count: int) -> tuple[Column, ...]:
    """An array's columns are named like those of a file without a header."""
    return tuple(Column(name, "numeric", "numbers") for name in positional(count))


def in_days(dates: Array) -> Array:
    return np.asarray((dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def to_inputs(
    X: pd.DataFrame | Array, columns: Sequence[Column], notify: Callable[[Notice], object] | None = None
) -> Inputs:
    """A DataFrame's columns are matched by name, an array's by position. `notify` is as in `typed_values`."""
    if isinstance(X, np.ndarray):
        if X.ndim != 2 or X.shape[1] != len(columns):
            raise InputError(f"X must have a row per example and {len(columns)} columns; got shape {X.shape}")
        if X.dtype.kind in "iuf" and all(c.kind == "numeric" and not c.missing for c in columns):
            return Inputs(X if X.dtype.kind == "f" else X.astype(np.promote_types(X.dtype, "f4")), {})
        X = pd.DataFrame(X, columns=[column.name for column in columns])

    numbers, strings = [], {}
    for name, values in typed_values(X, columns, notify).items():
        if isinstance(values, Levels):
            strings[name] = values
        else:
            numbers.append(in_days(values) if values.dtype.kind == "M" else values)
    return Inputs(np.stack(numbers, axis=1) if numbers else np.empty((len(X), 0)), strings)
