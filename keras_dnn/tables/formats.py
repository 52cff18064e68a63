"""The formats in which numbers and dates can be written. A new format is one more entry in FORMATS."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import InputError
from keras_dnn.tables import dates, numbers
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.column import Column
from keras_dnn.tables.levels import BOOLEAN_WORDS, are_booleans
from keras_dnn.tables.strings import Mask, any_match, extract_groups, is_in, look_up, matches, to_floats

Readings = dict[str, NDArray[Any]]  # the same words under two conventions: "." and ",", or "dmy" and "mdy"
DAY = 86_400  # seconds


class Format(NamedTuple):
    """One way to write a number or a date."""

    kind: str
    reason: str  # becomes `Column.reason`
    pattern: str  # a regular expression that some cell must match for the format to be tried
    parse: Callable[[pa.Array], Any]  # turns words into Numbers or Dates
    learn: Callable[[Column, Cells], Column | None]  # completes the Column; None rules the format out
    placeholder: str = ""  # a pattern for the format's own way to leave a value out


def _with_unit(column: Column, cells: Cells) -> Column:
    """Record the unit that most of the numbers have."""
    found = cells.parsed(format_of(column).parse)
    units = pc.dictionary_encode(found.units)
    rows_per_unit = np.bincount(units.indices, np.where(np.isnan(found.either), 0, cells.counts))
    unit = units.dictionary[int(rows_per_unit.argmax())].as_py()
    reason = f"{column.reason} in {unit}" if unit else column.reason
    is_boolean = are_booleans(cells.words.drop_null()[:20].tolist())
    return replace(column, reason=reason, unit=unit, boolean=is_boolean)


def _if_scaled(column: Column, cells: Cells) -> Column | None:
    """Accept K, M and B. A small m, b or t is metres, bytes or tonnes, unless it is among k or money."""
    is_scaled = any_match(cells.spellings, r"\d\s?([kKMB]|[mMbB][a-z]*[nod]\.?)\b|\p{Sc}")
    return _with_unit(column, cells) if is_scaled else None


def _if_flagged(column: Column, cells: Cells) -> Column | None:
    """Accept footnote marks, unless they are grades such as 2 and 2*, or letters that may be units."""
    lettered = matches(cells.words, r"\d [a-z]+$")[cells.filled].all()
    are_units = lettered and not any_match(cells.words, " [ep]$")
    return None if _are_grades(cells) or are_units else _with_unit(column, cells)


def _if_limits(column: Column, cells: Cells) -> Column | None:
    """Accept <0.3 among measurements, but not among a few brackets such as <=50K and >50K."""
    return None if _are_grades(cells) else _with_unit(column, cells)


def _are_grades(cells: Cells) -> bool:
    """Tell whether the column has only a few values, which repeat."""
    return bool(cells.filled.sum() <= min(10, cells.counts[cells.filled].sum() / 2))


def _if_minutes(column: Column, cells: Cells) -> Column | None:
    """Accept minutes and seconds if they cannot be times of day: 41:07, 1:23.45, or 9:58 beside 1:02:11."""
    is_no_clock = any_match(cells.words, r"^(2[5-9]|[3-9]\d|\d{3,}):\d\d$|^\d+:\d\d[.,]\d")
    short = matches(cells.words, r"^\d+:\d\d$")
    long = matches(cells.words, r"^0?[0-5]:\d\d:\d\d$")
    is_mixed = short.any() and long.any() and (short | long)[cells.filled].all()
    return column if (is_no_clock or is_mixed) and "hour" not in column.name.lower() else None


def _if_clock(column: Column, cells: Cells) -> Column | None:
    """Accept times of day if they fit in a day, and are not all before 6:00 as short durations are."""
    seconds = cells.parsed(dates.read_durations).point
    seconds = seconds[~np.isnan(seconds)]
    if not len(seconds) or seconds.min() < 0 or seconds.max() > DAY or any_match(cells.words, "day"):
        return None
    is_clock = seconds.max() >= DAY / 4 or any_match(cells.words, r"[ap]\.?m")
    return replace(column, period=DAY) if is_clock else None


def _if_local(column: Column, cells: Cells) -> Column | None:
    """Accept local time if a zone is unknown, or the only one is ambiguous: CST is in Chicago and China."""
    zones = set(extract_groups(cells.words, dates.ZONE_NAME)[0].unique().tolist()) - {""}
    is_lone = len(zones) == 1 and zones <= dates.AMBIGUOUS_ZONES
    return column if is_lone or zones - {*dates.ZONES, "gmt"} else None


def _if_seasons(column: Column, cells: Cells) -> Column | None:
    """Accept seasons if there are several and all span two years. 2010-11 alone may be November."""
    spans = extract_groups(cells.words.filter(matches(cells.words, dates.SEASON)), dates.SEASON)
    first, second = map(to_floats, spans)
    return column if len(first) > 1 and ((second - first) % 100 == 1).all() else None


def _if_short_months(column: Column, cells: Cells) -> Column | None:
    """Accept Oct-75, unless the numbers start at 01 and stay within 31, and so are more likely days."""
    years = [year for year in extract_groups(cells.words, dates.SHORT_MONTH)[1].tolist() if year]
    are_most = 2 * len(years) > cells.filled.sum()
    return column if are_most and not (min(years) == "01" and max(years) <= "31") else None


def _as_is(column: Column, cells: Cells) -> Column:
    return column


YEAR_ONE = r"^0001-01-01|^0?1[/.]0?1[/.]0001"  # what .NET and Go write for no date

# The format that leaves the fewest cells unread wins, and of those the first.
FORMATS = {
    "number": Format("numeric", "numbers", r"\d", numbers.read_numbers, _with_unit),
    "scaled": Format("numeric", "numbers with K, M or B", r"\d ?[kmbt]", numbers.read_scaled, _if_scaled),
    "flagged": Format("numeric", "flagged numbers", numbers.FLAG, numbers.read_flagged, _if_flagged, "^: "),
    "limits": Format(
        "numeric", "numbers and detection limits (<5 is 5)", numbers.LIMIT, numbers.read_limits, _if_limits
    ),
    "minutes": Format(
        "numeric", "minutes and seconds, in seconds", r"\d:\d", dates.read_minutes, _if_minutes
    ),
    "clock": Format("numeric", "times of day", r"\d:\d|\d ?[ap]\.?m", dates.read_durations, _if_clock),
    "duration": Format("numeric", "durations, in seconds", r"\d:\d|\d ?[dhms]", dates.read_durations, _as_is),
    "local": Format(
        "date", "dates, by the local clock", dates.ZONE_NAME, dates.read_local, _if_local, YEAR_ONE
    ),
    "season": Format("date", "seasons, by their first year", dates.SEASON, dates.read_seasons, _if_seasons),
    "date": Format("date", "dates", r"\d", dates.read_dates, _as_is, YEAR_ONE),
    "month": Format("date", "months", dates.SHORT_MONTH, dates.read_short_months, _if_short_months),
    "compact": Format("date", "dates such as 20240131 or 202401", dates.COMPACT, dates.read_compact, _as_is),
    "unix": Format("date", "Unix times", r"^\d{9}", dates.read_unix, _as_is),
}


def format_of(column: Column) -> Format:
    """Look up the Format of a numeric or date column."""
    default = "date" if column.kind == "date" else "number"
    found = FORMATS.get(column.format or default)
    if found is None or found.kind != column.kind:  # it may come from a model file
        raise InputError(
            f"Column {column.name!r} has the unknown format {column.format!r}.", column=column.name
        )
    return found


def with_format(column: Column, name: str) -> Column:
    """Give a column the named format, with its kind and reason."""
    return replace(column, kind=FORMATS[name].kind, reason=FORMATS[name].reason, format=name)


def read_both_ways(column: Column, cells: Cells) -> Readings:
    """Parse each distinct spelling under both conventions, with NaN or NaT where it cannot be read."""
    found = cells.parsed(format_of(column).parse)
    is_allowed: Any = True
    fallback: Any  # for the spellings that the format does not read
    if column.kind == "date":
        readings = {"dmy": found.day_first, "mdy": found.month_first}
        if column.last_year is not None:
            is_short = dates.have_short_years(cells.words)
            for order, times in readings.items():
                readings[order] = np.where(is_short, dates.up_to_year(times, column.last_year), times)
        fallback = dates.NAT
        if find_unreadable(column, cells, readings).any():
            plain = cells.parsed(numbers.read_numbers)
            fallback = dates.from_numbers(np.where(is_in(plain.units, ""), plain.point, np.nan))
    else:
        readings = {".": found.point, ",": found.comma}
        is_allowed = numbers.fits_unit(found, column.unit)
        fallback = np.nan
        if column.boolean:
            zero_or_one = {word: float(value == "true") for word, value in BOOLEAN_WORDS.items()}
            fallback = look_up(cells.words, zero_or_one)

    if column.missing:  # a word that was missing in training stays so, even where it can be read
        missing_words = [word for word in column.missing if re.search("[a-z<>≤≥]", word)]
        is_allowed &= ~is_in(cells.words, *missing_words)
    return {
        name: np.where(is_allowed & np.isfinite(values), values, fallback)
        for name, values in readings.items()
    }


def find_unreadable(column: Column, cells: Cells, readings: Readings) -> Mask:
    """Flag the spellings that hold something, but nothing in this column's format."""
    found: Mask = cells.filled & np.isnan(np.fmax(*readings.values()))
    placeholder = format_of(column).placeholder
    if placeholder and found.any():
        found &= ~matches(cells.words, placeholder)
    return found
