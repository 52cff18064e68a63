"""Read an estimator's DataFrame. Its text is parsed as a file's is, and typed columns are used as given."""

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
from keras_dnn.tables.dates import mask_placeholders
from keras_dnn.tables.identifiers import Clues
from keras_dnn.tables.kinds import Inference, as_categorical, ignored_notice, infer_kind
from keras_dnn.tables.layout import check_width
from keras_dnn.tables.levels import Levels, few_levels
from keras_dnn.tables.lists import find_lists, item_names, trained_lists, unpack_lists
from keras_dnn.tables.names import locate, unique
from keras_dnn.tables.spellings import settle_spellings
from keras_dnn.tables.typed import to_arrow, to_text, with_time_index
from keras_dnn.tables.values import HINT_ROWS, Hints, as_levels, convert, mask_declared_missing

ISO = re.compile(r"[12]\d{3}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
FEW_ROWS = 32  # up to here, plain Python is faster than setting up Arrow's kernels
Values = NDArray[Any] | Levels


def describe_frame(
    frame: pd.DataFrame, notify: Callable[[Notice], object] | None = None, target: Any = None
) -> tuple[Column, ...]:
    """Infer the kind of each column. `notify` is called with each notice.

    The `target` of each row helps to tell short text from names, and levels from mere spellings. Each
    column keeps its position, so the further items of a column of lists come last.
    """
    check_width(frame.shape[1])
    hints = Hints(neighbours=_text_columns(frame))
    y = None if target is None else pd.Series(np.asarray(target).ravel())
    lengths = find_lists(frame)
    columns = []
    further_items = []
    for name, (_, series) in zip(_names(frame), frame.items(), strict=True):
        if name in lengths:
            first, *rest = (Column(item, "numeric", "numbers") for item in item_names(name, lengths[name]))
            columns.append(first)
            further_items += rest
            continue
        column, notices = _describe_series(Column(name, "ignored"), series, hints, y)
        columns.append(column)
        if column.kind == "ignored":
            notices += (ignored_notice(column),)
        if notify:
            for notice in notices:
                notify(notice)
    return (*columns, *further_items)


def typed_values(
    frame: pd.DataFrame, columns: Sequence[Column], notify: Callable[[Notice], object] | None = None
) -> dict[str, Values]:
    """Convert each column in use to floats with NaN, datetime64 with NaT, or Levels.

    Pass `notify` for a user's frame. Without it, times are taken to be in UTC already, as in a `Table`.
    An array may be a read-only view of the frame.
    """
    frame = unpack_lists(with_time_index(frame), trained_lists(columns))
    used = [column for column in columns if column.kind != "ignored"]
    positions = locate((column.name for column in used), _names(frame), (column.name for column in columns))
    hints = Hints(neighbours=_text_columns(frame))
    as_lists = frame.to_numpy(dtype=object).T.tolist() if 0 < len(frame) <= FEW_ROWS else None
    values = {}
    for column, position in zip(used, positions, strict=True):
        if notify and column.utc_offsets:  # only `convert` aligns time zones
            cells = Cells(to_arrow(frame.iloc[:, position]))
            values[column.name], _, notices, _ = convert(column, cells, hints)
            for notice in notices:
                notify(notice)
            continue
        converted = _convert_few(column, as_lists[position]) if as_lists else None
        if converted is None:
            converted = _convert_series(column, frame.iloc[:, position], hints)
        values[column.name] = converted
    return values


def _describe_series(column: Column, series: pd.Series, hints: Hints, target: pd.Series | None) -> Inference:
    """Infer one column's kind. Numbers in a numeric dtype are never taken for an identifier."""
    kind = series.dtype.kind
    is_category = isinstance(series.dtype, pd.CategoricalDtype)
    numbers = replace(column, kind="numeric", reason="numbers", boolean=kind == "b")
    if kind in "bf":
        is_empty = len(series) > 0 and pd.isna(series.iloc[0]) and series.isna().all()
        return Inference(replace(column, reason="empty") if is_empty else numbers)
    cells = Cells(to_arrow(series))
    if cells.is_number and not is_category:
        return Inference(as_categorical(column, cells)[0] if cells.are_codes else numbers)
    column, notices = infer_kind(column, cells, Clues(target, is_category=is_category))
    if column.kind not in ("numeric", "date"):
        settled, spelling_notices = settle_spellings(column, cells, [] if target is None else [target])
        if is_category and spelling_notices:  # a categorical dtype means that the user wants them apart
            return Inference(replace(column, exact_spelling=True, boolean=False), notices)
        return Inference(settled, notices + spelling_notices)
    _, column, format_notices, _ = convert(column, cells, hints)
    return Inference(column, notices + format_notices)


def _convert_few(column: Column, cells: list[Any]) -> Values | None:
    """Convert a few simple cells in plain Python. Return None if they need the full reader."""
    if column.kind in ("categorical", "text"):
        has_lost_zeros = column.digits and not all(isinstance(cell, str) for cell in cells)
        return None if has_lost_zeros else few_levels(column, [to_text(cell) for cell in cells])
    if column.kind == "numeric":
        if all(type(cell) in (float, int, bool) and abs(cell) != math.inf for cell in cells):
            return mask_declared_missing(column, np.array(cells, dtype=np.float64))
        return None
    if all(type(cell) is pd.Timestamp and cell.year >= 1000 and not cell.tz for cell in cells):
        cells = [cell.to_datetime64() for cell in cells]
    elif not all(type(cell) is str and ISO.fullmatch(cell) for cell in cells):
        return None
    with suppress(ValueError):  # such as 31 April
        return mask_declared_missing(column, np.array(cells, dtype="datetime64[us]"))
    return None


def _convert_series(column: Column, series: pd.Series, hints: Hints) -> Values:
    """Convert a Series. One that has the right NumPy dtype already is not copied."""
    if column.kind in ("categorical", "text"):
        cells = Cells(to_arrow(series))
        codes, names = as_levels(column, cells)
        return Levels(codes[cells.codes], names.tolist())
    dtype_kind = series.dtype.kind if isinstance(series.dtype, np.dtype) else "O"
    if dtype_kind == "M" and column.kind == "date":
        times = np.asarray(series.values, dtype="datetime64[us]")
        return mask_declared_missing(column, mask_placeholders(times))
    if dtype_kind in "biuf" and column.kind == "numeric":
        values = np.asarray(series.values, dtype=np.float64)
        if dtype_kind != "f" or not np.isinf(values).any():
            return mask_declared_missing(column, values)
    return np.asarray(convert(column, Cells(to_arrow(series)), hints).values)


def _text_columns(frame: pd.DataFrame) -> Iterator[pa.ChunkedArray]:
    """Yield the top of each text column, lazily, since it is needed only for an ambiguous cell."""
    for _, series in frame.iloc[:HINT_ROWS].items():
        if series.dtype.kind == "O":
            yield to_arrow(series)


def _names(frame: pd.DataFrame) -> list[str]:
    """Return the frame's column labels as unique strings."""
    names = [str(label) for label in frame.columns.tolist()]
    return names if len(set(names)) == len(names) else unique(names)
