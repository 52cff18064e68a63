"""DataFrames given to an estimator. Their text is read as a file's is; typed columns are used as given."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from keras_dnn.errors import Notice
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.column import Column
from keras_dnn.tables.dates import without_placeholders
from keras_dnn.tables.identifiers import Clues
from keras_dnn.tables.kinds import Verdict, as_categorical, guess, ignoring
from keras_dnn.tables.layout import check_width
from keras_dnn.tables.levels import Levels, few_levels
from keras_dnn.tables.names import locate, unique
from keras_dnn.tables.spellings import settle_spellings
from keras_dnn.tables.typed import to_arrow, to_text, with_time_index
from keras_dnn.tables.values import Hints, as_levels, convert, without_declared

ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
FEW_ROWS = 32  # up to here, plain Python is faster than setting up Arrow's kernels
Values = NDArray[Any] | Levels


def describe_frame(
    frame: pd.DataFrame, notify: Callable[[Notice], object] | None = None, target: Any = None
) -> tuple[Column, ...]:
    """The kind of each column. The `target` of each row helps to tell short text from names."""
    check_width(frame.shape[1])
    hints = Hints(neighbours=_text_columns(frame))
    answers = None if target is None else pd.Series(np.asarray(target).ravel())
    columns = []
    for name, (_, series) in zip(_names(frame), frame.items(), strict=True):
        column, notices = _describe(Column(name, "ignored"), series, hints, answers)
        columns.append(column)
        for notice in (*notices, ignoring(column)) if column.kind == "ignored" else notices:
            if notify:
                notify(notice)
    return tuple(columns)


def typed_values(
    frame: pd.DataFrame, columns: Sequence[Column], notify: Callable[[Notice], object] | None = None
) -> dict[str, Values]:
    """The values of each column in use: floats with NaN, datetime64 with NaT, or Levels.

    A user's frame comes with `notify`. Without it, the frame is one of ours, whose times are in UTC already.
    An array may be a read-only view of the frame.
    """
    frame = with_time_index(frame)
    used = [column for column in columns if column.kind != "ignored"]
    positions = locate((column.name for column in used), _names(frame), (column.name for column in columns))
    hints = Hints(neighbours=_text_columns(frame))
    few = frame.to_numpy(dtype=object).T.tolist() if 0 < len(frame) <= FEW_ROWS else None
    values = {}
    for column, at in zip(used, positions, strict=True):
        if notify and column.utc_offsets:
            values[column.name], _, notices, _ = convert(column, Cells(to_arrow(frame.iloc[:, at])), hints)
            for notice in notices:
                notify(notice)
            continue
        quick = _few_values(column, few[at]) if few else None
        values[column.name] = _values(column, frame.iloc[:, at], hints) if quick is None else quick
    return values


def _describe(column: Column, series: pd.Series, hints: Hints, target: pd.Series | None) -> Verdict:
    kind, is_category = series.dtype.kind, isinstance(series.dtype, pd.CategoricalDtype)
    numbers = replace(column, kind="numeric", reason="numbers", boolean=kind == "b")
    if kind in "bf":
        is_empty = len(series) and pd.isna(series.iloc[0]) and series.isna().all()
        return Verdict(replace(column, reason="empty") if is_empty else numbers)
    cells = Cells(to_arrow(series))
    if cells.is_number and not is_category:
        return Verdict(as_categorical(column, cells)[0] if cells.are_codes else numbers)
    column, notices = guess(column, cells, Clues(target, is_category=is_category))
    if column.kind not in ("numeric", "date"):
        settled, spelling = settle_spellings(column, cells, [] if target is None else [target])
        if is_category and spelling:  # whoever made them categories has told them apart
            return Verdict(replace(column, exact_spelling=True, boolean=False), notices)
        return Verdict(settled, notices + spelling)
    _, column, assumed, _ = convert(column, cells, hints)
    return Verdict(column, notices + assumed)


def _few_values(column: Column, cells: list[Any]) -> Values | None:
    """None if the cells need the full reader."""
    if column.kind in ("categorical", "text"):
        spelled = [to_text(cell) for cell in cells]
        lost_zeros = column.digits and not all(isinstance(cell, str) for cell in cells)
        return None if lost_zeros else few_levels(column, spelled)
    if column.kind == "numeric":
        if all(type(cell) in (float, int, bool) and abs(cell) != math.inf for cell in cells):
            return without_declared(column, np.array(cells, dtype=np.float64))
    elif all(type(cell) is pd.Timestamp and cell.year >= 1000 and not cell.tz for cell in cells):
        return without_declared(column, np.array([cell.asm8 for cell in cells], dtype="datetime64[us]"))
    elif all(type(cell) is str and ISO.fullmatch(cell) for cell in cells):
        with suppress(ValueError):  # such as 31 April
            return without_declared(column, np.array(cells, dtype="datetime64[us]"))
    return None


def _values(column: Column, series: pd.Series, hints: Hints) -> Values:
    dtype = series.dtype
    if column.kind in ("categorical", "text"):
        cells = Cells(to_arrow(series))
        codes, names = as_levels(column, cells)
        return Levels(codes[cells.codes], names.tolist())
    if isinstance(dtype, np.dtype) and dtype.kind == "M" and column.kind == "date":
        return without_declared(
            column, without_placeholders(np.asarray(series.values, dtype="datetime64[us]"))
        )
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and column.kind == "numeric":
        values = np.asarray(series.values, dtype=np.float64)
        if dtype.kind != "f" or not np.isinf(values).any():
            return without_declared(column, values)
    return np.asarray(convert(column, Cells(to_arrow(series)), hints).values)


def _text_columns(frame: pd.DataFrame) -> Iterator[pa.ChunkedArray]:
    """A generator, so that it costs nothing unless an ambiguous cell needs the other columns."""
    for _, series in frame.iloc[:200].items():
        if series.dtype.kind == "O":
            yield to_arrow(series)


def _names(frame: pd.DataFrame) -> list[str]:
    names = [str(label) for label in frame.columns.tolist()]
    return names if len(set(names)) == len(names) else unique(names)
