"""Cells and their Column in, typed values out: for files and DataFrames, training and prediction."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.cells import Cells, to_words
from keras_dnn.tables.clocks import on_training_clock
from keras_dnn.tables.column import Column
from keras_dnn.tables.dates import NAT, read_dates, read_durations
from keras_dnn.tables.formats import Readings, format_of, readings_of, unread
from keras_dnn.tables.levels import is_stray, level_name, many_levels
from keras_dnn.tables.names import PADDING
from keras_dnn.tables.numbers import SCALES, among, are_whole, fits_unit, matches, read_numbers

DOUBTS = {
    "decimal": "may hold a decimal mark or a thousands mark",
    "date_order": "may start with the day or with the month",
}


@dataclass(frozen=True)
class Hints:
    """What can settle `1,234` and `01/02/2024` from outside their column."""

    separator: str | None = None  # "" for a spreadsheet or Parquet, None for a DataFrame
    decimal: str | None = None  # this and the next are the user's word
    date_order: str | None = None
    neighbours: Iterable[pa.ChunkedArray] = ()  # the top of each column; looked at only when in doubt

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ','; got {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order must be 'dmy' or 'mdy'; got {self.date_order!r}.")

    @cached_property
    def words(self) -> pa.Array:
        text = [chunk for array in self.neighbours if array.type == pa.string() for chunk in array.chunks]
        return to_words(pa.chunked_array(text, pa.string()).unique())

    @cached_property
    def marks(self) -> frozenset[str]:
        numbers = read_numbers(self.words.filter(matches(self.words, r"[.,]\d")))
        return _proven({".": numbers.point, ",": numbers.comma})

    @cached_property
    def has_decimal_commas(self) -> bool:
        return bool(matches(self.words, r",\d|\.\d+\.").any()) and "," in self.marks

    @cached_property
    def orders(self) -> frozenset[str]:
        dates = read_dates(self.words)
        return _proven({"dmy": dates.day_first, "mdy": dates.month_first})


class Settled(NamedTuple):
    """What a column's batches have shown so far."""

    proven: frozenset[str] = frozenset()
    assumed: str | None = None  # for the cells that read two ways


UNSETTLED = Settled()


class Converted(NamedTuple):
    values: Any  # floats, datetime64 or a Categorical
    column: Column  # with what its cells showed about their format
    notices: tuple[Notice, ...] = ()
    settled: Settled = UNSETTLED


def convert(column: Column, cells: Cells, hints: Hints, before: Settled = UNSETTLED) -> Converted:
    if column.kind in ("categorical", "text"):
        return Converted(as_categories(column, cells), column)
    if column.kind == "date" and cells.times is not None:
        times, notices = on_training_clock(column, cells, without_declared(column, cells.times))
        return Converted(times, column, notices, before)
    if column.kind == "numeric" and (values := _plain_numbers(column, cells, hints, before)) is not None:
        mark = "" if are_whole(values) else "."
        learned = replace(column, decimal=mark, grouped=False, separator=hints.separator or "")
        return Converted(without_declared(column, values), learned, settled=before)

    readings = readings_of(column, cells)
    _refuse_unread(column, cells, readings)
    choice, notices, settled = _settle(column, cells, readings, hints, before)
    other, preferred = (readings[name] for name in sorted(readings, key=lambda name: name == choice))
    values = np.where(np.isnan(preferred), other, preferred)
    rows = without_declared(column, values)[cells.codes]
    if column.kind == "date":
        learned = replace(column, date_format=_date_mark(cells).join(choice))
        rows, shifted = on_training_clock(column, cells, rows)
        return Converted(rows, learned, notices + shifted, settled)
    thousands = matches(cells.words, r"\d,\d" if choice == "." else r"\d\.\d") & ~np.isnan(values)
    grouped = bool(choice and thousands.any())
    learned = replace(column, decimal=choice, grouped=grouped, separator=hints.separator or "")
    return Converted(rows, learned, notices, settled)


def as_levels(column: Column, cells: Cells) -> tuple[NDArray[np.intp], pa.Array]:
    """The level of each distinct spelling, and the levels' names."""
    way = replace(column, reason="", labels=())
    if way not in cells.levels:
        cells.levels[way] = many_levels(column, _spellings(column, cells))
    return cells.levels[way]  # type: ignore[no-any-return]


def as_categories(column: Column, cells: Cells) -> pd.Categorical:
    """Each level under its commonest spelling. Text stays as it was written."""
    codes, shown = as_levels(column, cells)
    if column.kind != "text":
        rarest_first = np.argsort(-cells.counts, kind="stable")[::-1]
        commonest = np.empty(len(shown) + 1, np.intp)  # the last place takes the missing cells
        commonest[codes[rarest_first]] = rarest_first
        shown = pc.utf8_trim(_spellings(column, cells).take(commonest[:-1]), PADDING)
    return pd.Categorical.from_codes(codes[cells.codes], pd.Index(shown.to_pandas()), validate=False)


def without_declared(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    """Blank the values, such as -999, that were declared missing."""
    if not column.missing:
        return values
    declared = np.isin(values, _declared(column))
    return np.where(declared, NAT if column.kind == "date" else np.nan, values) if declared.any() else values


@lru_cache(maxsize=1024)
def _declared(column: Column) -> NDArray[Any]:
    found = format_of(column).parse(to_words(pa.array(column.missing, pa.string())))
    if column.kind == "date":
        return np.asarray(found.day_first[found.day_first == found.month_first])
    return np.asarray(
        np.where(np.isnan(found.point), found.comma, found.point)[fits_unit(found, column.unit)]
    )


def _spellings(column: Column, cells: Cells) -> pa.Array:
    text = cells.spellings
    if cells.is_number and column.digits:  # a spreadsheet or pandas has dropped the leading zeros
        return pc.if_else(pc.ascii_is_decimal(text), pc.utf8_lpad(text, column.digits, "0"), text)
    return text


def _plain_numbers(column: Column, cells: Cells, hints: Hints, before: Settled) -> NDArray[Any] | None:
    """The numbers of a column that needs no closer look, which is the common case and the fast one."""
    values = cells.plain
    if values is None or np.isinf(values).any():
        return None
    if cells.is_duration and column.unit:  # training saw "3 days"
        return np.asarray(values / np.nan_to_num(read_durations(pa.array([f"1 {column.unit}"])).point, nan=1))
    if not cells.is_text:
        return values
    if (
        column.unit in SCALES
        or column.format in ("minutes", "clock")
        or "," in {*before.proven, before.assumed}
    ):
        return None
    doubt = hints.separator == ";" or hints.decimal == "," or (column.decimal == "," and column.grouped)
    return None if (doubt or hints.has_decimal_commas) and not cells.shows_points else values


def _refuse_unread(column: Column, cells: Cells, readings: Readings) -> None:
    for index in np.flatnonzero(unread(column, cells, readings)):
        name = level_name(cells.spellings[index].as_py())
        if name in column.missing or is_stray(column, name):
            continue
        if column.kind == "date":
            problem = "is not a date. Correct the cell, or leave it empty."
        elif column.format in ("minutes", "clock", "duration"):
            problem = "is not a time, such as 8:30:00. Correct the cell, or leave it empty."
        elif np.isfinite(np.fmax(*cells.parsed(read_numbers)[:2])[index]):
            unit = f"in {column.unit}" if column.unit else "without a unit"
            problem = f"has the wrong unit. Write it {unit}, as the column was learned."
        else:
            unit = column.unit and f" in {column.unit}"
            problem = f"is not a finite number{unit}. Correct the cell, or leave it empty."
        raise cells.error(column.name, int((cells.codes == index).argmax()), problem)


def _settle(
    column: Column, cells: Cells, readings: Readings, hints: Hints, before: Settled
) -> tuple[str, tuple[Notice, ...], Settled]:
    """The column's own cells decide first, then the user, then the other hints. Failing all three, ask."""
    if cells.is_number and column.kind == "numeric":
        return ".", (), before
    keyword = "date_order" if column.kind == "date" else "decimal"
    one, other = (Option(keyword, name) for name in readings)
    told, proven = getattr(hints, keyword), before.proven | _proven(readings)
    own = min(proven) if len(proven) == 1 else ""
    if before.assumed and not told and proven - {before.assumed}:
        raise InputError(
            f"Column {column.name!r} is written differently after {cells.where(0)}, so the rows above may "
            "have been misread. Say which with ",
            *(one, " or ", other, "."),
            column=column.name,
        )
    first, second = readings.values()
    unclear = (first < second) | (first > second)
    if not unclear.any():
        return own, (), Settled(proven, before.assumed)
    if choice := own or told or (not proven and before.assumed):
        return choice, (), Settled(proven, choice)

    row = cells.first_row(unclear)
    mark = "," if "," in cells.quote(row) else "."
    guess = (
        _likely_order(column, cells, hints)
        if column.kind == "date"
        else _likely_mark(column, cells, hints, mark)
    )
    if proven or guess is None:
        doubt = f"{DOUBTS[keyword]}, and the column does not settle it. Say which with "
        raise cells.error(column.name, row, doubt, one, " or ", other, ".")
    if guess == column.decimal or guess == mark == ".":
        return guess, (), Settled(proven, guess)
    notice = Notice(
        f"{cells.cite(column.name, row)} {DOUBTS[keyword]}. It was read with ",
        *(Option(keyword, guess), "; that option overrides it."),
        topic="assumed",
        column=column.name,
        line=cells.line(row),
    )
    return guess, (notice,), Settled(proven, guess)


def _proven(readings: Readings) -> frozenset[str]:
    """The conventions that some word needs: `2,5` needs a decimal comma, `31/01/2024` the day first."""
    (one, first), (other, second) = ((name, ~np.isnan(values)) for name, values in readings.items())
    return frozenset(name for name, only in ((one, first & ~second), (other, second & ~first)) if only.any())


def _likely_mark(column: Column, cells: Cells, hints: Hints, mark: str) -> str | None:
    """The decimal mark that training and the other columns support, unless they disagree."""
    usual = "," if hints.separator == ";" else "."
    votes = set(hints.marks) if len(hints.marks) == 1 else set()
    if column.decimal == mark or column.grouped:
        if hints.separator in (None, column.separator) or column.decimal == usual:
            votes.add(column.decimal)
        elif not hints.marks:
            return None
    if not votes and usual == ".":
        are_dollars = among(cells.parsed(format_of(column).parse).units, ["$", "us$", "£"]).any()
        grows = matches(cells.words, r"^-?[1-9]\d\d$").any() and not matches(cells.words, r"^-?\d{4}").any()
        return "." if mark == "." or are_dollars or grows else None  # as in 950 and 1,200
    return votes.pop() if len(votes) == 1 else None


def _likely_order(column: Column, cells: Cells, hints: Hints) -> str | None:
    votes = set(hints.orders) if len(hints.orders) == 1 else set()
    if column.date_format[1:2] == _date_mark(cells):  # written as in training
        votes.add(column.date_format[::2])
    return votes.pop() if len(votes) == 1 else None


def _date_mark(cells: Cells) -> str:
    """What stands between day and month in the first date that has both in digits."""
    numeric = cells.words.filter(matches(cells.words, r"^\D*\d\d?[-/.] ?\d\d?[-/.]"))
    return re.findall(r"\d([-/.])", numeric[0].as_py())[0] if len(numeric) else "/"
