"""Convert a column's cells to typed values: for files and DataFrames, in training and in prediction.

`1,234` and `01/02/2024` can each be read under two conventions. Both are tried, and then one is chosen.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.cells import Cells, to_words
from keras_dnn.tables.clocks import align_time_zone
from keras_dnn.tables.column import Column
from keras_dnn.tables.dates import NAT, read_dates, read_durations
from keras_dnn.tables.formats import Readings, find_unreadable, format_of, read_both_ways
from keras_dnn.tables.levels import is_stray, level_name, many_levels
from keras_dnn.tables.names import PADDING
from keras_dnn.tables.numbers import LIMIT, SCALES, are_whole, fits_unit, read_numbers
from keras_dnn.tables.strings import any_match, is_in, matches

HINT_ROWS = 200  # the rows of the other columns to search for hints; more would seldom add any
AMBIGUITIES = {
    "decimal": "may hold a decimal mark or a thousands mark",
    "date_order": "may start with the day or with the month",
}


@dataclass(frozen=True)
class Hints:
    """The evidence on a column's convention that comes from outside the column."""

    separator: str | None = None  # "" for a spreadsheet or Parquet, None for a DataFrame
    decimal: str | None = None  # as the user gave it
    date_order: str | None = None  # as the user gave it
    neighbours: Iterable[pa.ChunkedArray] = ()  # the top of each column; looked at only when in doubt

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ','; got {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order must be 'dmy' or 'mdy'; got {self.date_order!r}.")

    @cached_property
    def words(self) -> pa.Array:
        """The distinct words of the neighbouring text columns."""
        text = [chunk for array in self.neighbours if array.type == pa.string() for chunk in array.chunks]
        return to_words(pa.chunked_array(text, pa.string()).unique())

    @cached_property
    def marks(self) -> frozenset[str]:
        """The decimal marks that those words prove."""
        numbers = read_numbers(self.words.filter(matches(self.words, r"[.,]\d")))
        return _proven_conventions({".": numbers.point, ",": numbers.comma})

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether they prove a decimal comma. A quick search mostly saves parsing them."""
        return any_match(self.words, r",\d|\.\d+\.") and "," in self.marks

    @cached_property
    def orders(self) -> frozenset[str]:
        """The date orders that those words prove."""
        dates = read_dates(self.words)
        return _proven_conventions({"dmy": dates.day_first, "mdy": dates.month_first})


class Settled(NamedTuple):
    """What a column's earlier batches have shown about its convention."""

    proven: frozenset[str] = frozenset()  # the conventions that some cell needed
    assumed: str | None = None  # the one that was used for ambiguous cells


UNSETTLED = Settled()


class Converted(NamedTuple):
    """The result of `convert`."""

    values: Any  # floats, datetime64 or a Categorical
    column: Column  # with what its cells showed about their format
    notices: tuple[Notice, ...] = ()
    settled: Settled = UNSETTLED


def convert(column: Column, cells: Cells, hints: Hints, before: Settled = UNSETTLED) -> Converted:
    """Convert cells to the values of their column's kind. `before` is what earlier batches settled."""
    if column.kind in ("categorical", "text"):
        return Converted(as_categories(column, cells), column)

    # Typed values, ISO dates and plain numbers are the common case, and need no parsing by us.
    separator = hints.separator or ""
    if column.kind == "date" and cells.times is not None:
        times, notices = align_time_zone(column, cells, mask_declared_missing(column, cells.times))
        return Converted(times, column, notices, before)
    values = _plain_numbers(column, cells, hints, before) if column.kind == "numeric" else None
    if values is not None:
        learned = replace(
            column, decimal="" if are_whole(values) else ".", grouped=False, separator=separator
        )
        return Converted(mask_declared_missing(column, values), learned, settled=before)

    readings = read_both_ways(column, cells)
    _refuse_unreadable(column, cells, readings)
    convention, notices, settled = _choose_convention(column, cells, readings, hints, before)
    values = np.fmax(*readings.values())  # right for the spellings that can be read in only one way
    if convention:
        values = np.where(np.isnan(readings[convention]), values, readings[convention])
    rows = mask_declared_missing(column, values)[cells.codes]

    if column.kind == "date":
        learned = replace(column, date_format=_date_mark(cells).join(convention))  # such as "d/m/y"
        rows, zone_notices = align_time_zone(column, cells, rows)
        return Converted(rows, learned, notices + zone_notices, settled)
    thousands_mark = r"\d,\d" if convention == "." else r"\d\.\d"
    has_thousands_mark = matches(cells.words, thousands_mark) & ~np.isnan(values)
    grouped = bool(convention and has_thousands_mark.any())
    learned = replace(column, decimal=convention, grouped=grouped, separator=separator)
    return Converted(rows, learned, notices, settled)


def as_levels(column: Column, cells: Cells) -> tuple[NDArray[np.intp], pa.Array]:
    """Return the level code of each distinct spelling, and the levels' names."""
    key = replace(column, reason="", labels=())  # these do not affect the levels
    if key not in cells.levels:
        cells.levels[key] = many_levels(column, _spellings(column, cells))
    return cells.levels[key]  # type: ignore[no-any-return]


def as_categories(column: Column, cells: Cells) -> pd.Categorical:
    """Convert cells to a Categorical that names each level by its commonest spelling. Text stays as it is."""
    codes, shown = as_levels(column, cells)
    if column.kind != "text":
        rarest_first = np.argsort(-cells.counts, kind="stable")[::-1]
        commonest = np.empty(len(shown) + 1, np.intp)  # the last place takes the missing cells
        commonest[codes[rarest_first]] = rarest_first  # the last write to each level wins
        shown = pc.utf8_trim(_spellings(column, cells).take(commonest[:-1]), PADDING)
    return pd.Categorical.from_codes(codes[cells.codes], pd.Index(shown.to_pandas()), validate=False)


def mask_declared_missing(column: Column, values: NDArray[Any]) -> NDArray[Any]:
    """Replace the values that were declared missing, such as -999, with NaN or NaT."""
    if not column.missing:
        return values
    is_declared = np.isin(values, _declared_values(column))
    blank = NAT if column.kind == "date" else np.nan
    return np.where(is_declared, blank, values) if is_declared.any() else values


@lru_cache(maxsize=1024)
def _declared_values(column: Column) -> NDArray[Any]:
    """Parse the spellings that were declared missing, in the column's format."""
    words = to_words(pa.array(column.missing, pa.string()))
    found = format_of(column).parse(words)
    if column.kind == "date":
        return np.asarray(found.day_first[found.day_first == found.month_first])
    values = np.where(np.isnan(found.point), found.comma, found.point)
    return np.asarray(values[fits_unit(found, column.unit) & ~matches(words, LIMIT)])  # <1 is not 1


def _spellings(column: Column, cells: Cells) -> pa.Array:
    """Return the distinct spellings, with the leading zeros that training's codes had."""
    text = cells.spellings
    if cells.is_number and column.digits:  # a spreadsheet or pandas has dropped the leading zeros
        return pc.if_else(pc.ascii_is_decimal(text), pc.utf8_lpad(text, column.digits, "0"), text)
    return text


def _plain_numbers(column: Column, cells: Cells, hints: Hints, before: Settled) -> NDArray[Any] | None:
    """Return the cells as floats if they can be taken at face value, and otherwise None."""
    values = cells.plain
    if values is None or np.isinf(values).any():
        return None
    if cells.is_duration and column.unit:  # training saw "3 days", so seconds must become days
        unit_seconds = read_durations(pa.array([f"1 {column.unit}"])).point
        return np.asarray(values / np.nan_to_num(unit_seconds, nan=1))
    if not cells.is_text:
        return values
    if column.unit in SCALES or column.format in ("minutes", "clock"):  # a bare number may be a mistake
        return None
    if "," in before.proven or before.assumed == ",":
        return None
    point_may_be_thousands = (
        hints.separator == ";"
        or hints.decimal == ","
        or (column.decimal == "," and column.grouped)
        or hints.has_decimal_commas
    )
    return None if point_may_be_thousands and not cells.shows_points else values


def _refuse_unreadable(column: Column, cells: Cells, readings: Readings) -> None:
    """Raise an InputError for the first cell that cannot be read and is not known to be missing."""
    for index in np.flatnonzero(find_unreadable(column, cells, readings)):
        name = level_name(cells.spellings[index].as_py())
        if name in column.missing or is_stray(column, name):
            continue
        if column.kind == "date":
            problem = "is not a date. Correct the cell, or leave it empty."
        elif column.format in ("minutes", "clock", "duration"):
            problem = "is not a time, such as 8:30:00. Correct the cell, or leave it empty."
        elif np.isfinite(cells.parsed(read_numbers).either[index]):
            unit = f"in {column.unit}" if column.unit else "without a unit"
            problem = f"has the wrong unit. Write it {unit}, as in training."
        else:
            unit = f" in {column.unit}" if column.unit else ""
            problem = f"is not a finite number{unit}. Correct the cell, or leave it empty."
        raise cells.error(column.name, int((cells.codes == index).argmax()), problem)


def _choose_convention(
    column: Column, cells: Cells, readings: Readings, hints: Hints, before: Settled
) -> tuple[str, tuple[Notice, ...], Settled]:
    """Choose the decimal mark or the date order. It is "" if no cell depends on it and none shows it.

    The column's own cells decide first, then the user's option, then training and the other columns.
    If none of them does, an InputError asks the user.
    """
    if cells.is_number and column.kind == "numeric":
        return ".", (), before
    keyword = "date_order" if column.kind == "date" else "decimal"
    given = getattr(hints, keyword)
    one, other = readings
    remedy = (" Say which with ", Option(keyword, one), " or ", Option(keyword, other), ".")

    proven = before.proven | _proven_conventions(readings)
    if before.assumed and not given and proven - {before.assumed}:
        raise InputError(
            f"Column {column.name!r} is written differently after {cells.where(0)}, "
            "so the rows above may have been misread.",
            *remedy,
            column=column.name,
        )
    own = _sole(proven)
    is_ambiguous = (readings[one] < readings[other]) | (readings[one] > readings[other])  # not so for NaN
    if not is_ambiguous.any():
        return own or "", (), Settled(proven, before.assumed)
    choice = own or given or (None if proven else before.assumed)
    if choice:
        return choice, (), Settled(proven, choice)

    row = cells.first_row(is_ambiguous)
    mark = "," if "," in cells.quote(row) else "."
    if column.kind == "date":
        guess = _likely_order(column, cells, hints)
    else:
        guess = _likely_mark(column, cells, hints, mark)
    ambiguity = AMBIGUITIES[keyword]
    if proven or guess is None:
        raise cells.error(column.name, row, f"{ambiguity}, and the column does not settle it.", *remedy)
    if guess == column.decimal or guess == mark == ".":  # as anyone would expect
        return guess, (), Settled(proven, guess)
    notice = Notice(
        f"{cells.cite(column.name, row)} {ambiguity}. It was read with ",
        Option(keyword, guess),
        "; that option overrides it.",
        topic="assumed",
        column=column.name,
        line=cells.line(row),
    )
    return guess, (notice,), Settled(proven, guess)


def _proven_conventions(readings: Readings) -> frozenset[str]:
    """Find the conventions that some word needs: `2,5` needs a decimal comma, `31/01/2024` the day first."""
    return frozenset(
        name
        for name, other in permutations(readings)
        if (np.isnan(readings[other]) & ~np.isnan(readings[name])).any()
    )


def _sole(conventions: Collection[str]) -> str | None:
    """Return the one convention, or None if there is none or they conflict."""
    return min(conventions) if len(conventions) == 1 else None


def _likely_mark(column: Column, cells: Cells, hints: Hints, mark: str) -> str | None:
    """Guess the decimal mark from training and the other columns. `mark` is the one in the ambiguous cell."""
    usual = "," if hints.separator == ";" else "."
    votes = set(hints.marks) if len(hints.marks) == 1 else set()
    if column.decimal == mark or column.grouped:  # follow training, unless this file has another locale
        if hints.separator in (None, column.separator) or column.decimal == usual:
            votes.add(column.decimal)
        elif not hints.marks:
            return None
    if not votes and usual == ".":
        are_dollars = is_in(cells.parsed(format_of(column).parse).units, "$", "us$", "£").any()
        # 950 beside 1,200, with no 1200, suggests a thousands mark.
        has_hundreds = any_match(cells.words, r"^-?[1-9]\d\d$")
        crosses_thousand = has_hundreds and not any_match(cells.words, r"^-?\d{4}")
        return "." if mark == "." or are_dollars or crosses_thousand else None
    return _sole(votes)


def _likely_order(column: Column, cells: Cells, hints: Hints) -> str | None:
    """Guess the date order from training and the other columns, unless they disagree."""
    votes = set(hints.orders) if len(hints.orders) == 1 else set()
    if column.date_format[1:2] == _date_mark(cells):  # written as in training, whose format is like "d/m/y"
        votes.add(column.date_format[::2])
    return _sole(votes)


def _date_mark(cells: Cells) -> str:
    """Find the character between day and month, in the first date that has both in digits."""
    numeric = cells.words.filter(matches(cells.words, r"^\D*\d\d?[-/.] ?\d\d?[-/.]"))
    return re.findall(r"\d([-/.])", numeric[0].as_py())[0] if len(numeric) else "/"
