"""Infer the century of two-digit years, and keep time zones consistent between training and prediction."""

from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow.compute as pc

from keras_dnn.errors import Notice, Option
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.column import Column
from keras_dnn.tables.dates import Times, have_short_years, read_offsets
from keras_dnn.tables.formats import read_both_ways
from keras_dnn.tables.strings import Floats

NEAR_FUTURE = 10  # years. Due dates lie that far ahead, but seldom further.


def with_century(column: Column, cells: Cells) -> tuple[Column, tuple[Notice, ...]]:
    """Choose the hundred years that two-digit years stand for, so that they stay together and in the past."""
    times = np.fmax(*read_both_ways(column, cells).values())
    times = times[have_short_years(cells.words) & ~np.isnat(times)]
    years = np.unique(times.astype("datetime64[Y]").astype(int) + 1970)  # at first, 1969 to 2068
    if column.last_year is not None or not len(years):
        return column, ()
    this_year = date.today().year

    # Two-digit years lie on a circle of 100. Cut it at the widest gap between them.
    gaps = np.diff(years, prepend=years[-1] - 100)
    widest = int(np.argmax(gaps - np.abs(years - this_year - 1) / 1000))  # a tie is cut at the present
    gap = int(gaps[widest])
    first = int(years[widest])
    last = first + 100 - gap
    # Years far in the future move back a century, unless they start about now, as the due dates of loans do.
    is_due = widest == 0 and abs(first - this_year) < NEAR_FUTURE
    if last > this_year + NEAR_FUTURE and not is_due:
        first -= 100
        last -= 100

    # Leave half the gap for later dates, and reach at least the present.
    last_year = min(max(last + gap // 2, this_year), first + 99)
    column = replace(column, last_year=last_year)
    if (first, last) == (years[0], years[-1]):
        return column, ()
    text = f"The two-digit years of {column.name!r} were read as {first} to {last}. "
    return column, (Notice(text, Option("last_year"), " changes that.", topic="century", column=column.name),)


def with_offsets(column: Column, cells: Cells) -> Column:
    """Record the offsets from UTC that the training cells have, unless only some cells have one."""
    if cells.times is not None:  # all are written alike, so a sample will do
        filled = cells.array.drop_null()
        cells = Cells(filled[:: len(filled) // 1000 + 1])
    offsets = _offsets(cells)[cells.filled[cells.codes]]
    if np.isnan(offsets).all():
        return replace(column, utc_offsets=())
    if np.isnan(offsets).any():
        return column
    return replace(column, utc_offsets=tuple(np.unique(offsets).astype(int).tolist()))


def align_time_zone(column: Column, cells: Cells, times: Times) -> tuple[Times, tuple[Notice, ...]]:
    """Shift times so that a local time gets the value that it had in training.

    Times with an offset are stored in UTC, and those without as they are written. So a shift is needed where
    training had offsets and these cells have none, or the reverse.
    """
    trained = column.utc_offsets
    if trained is None:
        return times, ()
    if cells.times is not None:  # all are written alike, so the first will tell
        has_offset = np.isfinite(_offsets(Cells(cells.array.drop_null()[:1]))).any()
        if has_offset == bool(trained):
            return times, ()

    offsets = _offsets(cells)
    if trained:
        lacks_offset = np.isnan(offsets) & ~np.isnat(times)
        if lacks_offset.any() and len(trained) > 1:
            problem = "has no offset from UTC, and training had several. Add its offset, such as +02:00."
            raise cells.error(column.name, int(lacks_offset.argmax()), problem)
        shift = np.where(lacks_offset, -trained[0], 0.0)
        text = f"has times without an offset. They were read as UTC{trained[0] / 3600:+g}, as in training"
    else:
        shift = np.nan_to_num(offsets)
        text = "had no offset from UTC in training, so its times were read by the local clock"
    if not shift.any():
        return times, ()
    notice = Notice(f"Column {column.name!r} {text}.", topic="time zone", column=column.name)
    return times + shift.astype("timedelta64[s]"), (notice,)


def _offsets(cells: Cells) -> Floats:
    """Give each row's offset from UTC in seconds, or NaN if it has none."""
    if cells.is_text:
        return read_offsets(cells.words)[cells.codes]
    if getattr(cells.array.type, "tz", None) is None:
        return np.full(len(cells.array), np.nan)
    local = np.asarray(pc.local_timestamp(cells.array))
    return np.asarray((local - np.asarray(cells.array)) / np.timedelta64(1, "s"))
