"""The ways to write a value. A new way is one more entry in FORMATS."""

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
from keras_dnn.tables.levels import TRUTH, are_booleans
from keras_dnn.tables.numbers import among, extracted, matches

Readings = dict[str, NDArray[Any]]  # the same words under each of two conventions
DAY = 86_400


class Format(NamedTuple):
    kind: str
    what: str  # the reason that a column of this format gives
    sign: str  # a pattern that some cell shows, or the format is not tried
    parse: Callable[[pa.Array], Any]  # words to Numbers or Dates
    learn: Callable[[Column, Cells], Column | None]  # what else the cells show; None if they rule it out
    placeholder: str = ""  # a pattern for the format's own way to leave a value out


def _with_unit(column: Column, cells: Cells) -> Column:
    found = cells.parsed(format_of(column).parse)
    units = pc.dictionary_encode(found.units)
    is_number = ~np.isnan(np.fmax(found.point, found.comma))
    unit = units.dictionary[int(np.bincount(units.indices, cells.counts * is_number).argmax())].as_py()
    reason = f"{column.reason} in {unit}" if unit else column.reason
    return replace(
        column, reason=reason, unit=unit, boolean=are_booleans(cells.words.drop_null()[:20].tolist())
    )


def _if_scaled(column: Column, cells: Cells) -> Column | None:
    """A small m, b or t is metres, bytes or tonnes, unless it stands among thousands or money."""
    is_scale = matches(cells.spellings, r"\d\s?([kKMB]|[mMbB][a-z]*[nod]\.?)\b|\p{Sc}")
    return _with_unit(column, cells) if is_scale.any() else None


def _if_flagged(column: Column, cells: Cells) -> Column | None:
    """A few values that repeat are grades, as 2 and 2* are. Letters on every number are more likely units."""
    are_grades = cells.filled.sum() <= min(10, cells.counts[cells.filled].sum() / 2)
    lettered = matches(cells.words, r"\d [a-z]+$")[cells.filled].all()
    are_units = lettered and not matches(cells.words, " [ep]$").any()
    return None if are_grades or are_units else _with_unit(column, cells)


def _if_minutes(column: Column, cells: Cells) -> Column | None:
    """41:07 and 1:23.45 are no times of day, nor is 9:58 beside 1:02:11."""
    shown = matches(cells.words, r"^(2[5-9]|[3-9]\d|\d{3,}):\d\d$|^\d+:\d\d[.,]\d").any()
    short, long = matches(cells.words, r"^\d+:\d\d$"), matches(cells.words, r"^0?[0-5]:\d\d:\d\d$")
    is_mixed = short.any() and long.any() and (short | long)[cells.filled].all()
    return column if (shown or is_mixed) and "hour" not in column.name.lower() else None


def _if_clock(column: Column, cells: Cells) -> Column | None:
    """Times of day fit in a day, and do not keep to the small hours as short durations do."""
    seconds = cells.parsed(dates.read_durations).point
    seconds = seconds[~np.isnan(seconds)]
    if not len(seconds) or seconds.min() < 0 or seconds.max() > DAY or matches(cells.words, "day").any():
        return None
    is_clock = seconds.max() >= DAY / 4 or matches(cells.words, r"[ap]\.?m").any()
    return replace(column, period=DAY) if is_clock else None


def _if_local(column: Column, cells: Cells) -> Column | None:
    """CST is in Chicago and in China. Where it is the only zone, or a zone is unknown, the clock will do."""
    zones = set(extracted(cells.words, dates.ZONE_NAME)[0].unique().tolist()) - {""}
    is_lone = len(zones) == 1 and zones <= dates.AMBIGUOUS_ZONES
    return column if is_lone or zones - {*dates.ZONES, "gmt"} else None


def _if_seasons(column: Column, cells: Cells) -> Column | None:
    """2010-11 alone may be November. Beside 2011-12, and with no month such as 2010-12, it is a season."""
    spans = extracted(cells.words.filter(matches(cells.words, dates.SEASON)), dates.SEASON)
    first, second = map(numbers.floats, spans)
    return column if len(first) > 1 and ((second - first) % 100 == 1).all() else None


def _if_short_months(column: Column, cells: Cells) -> Column | None:
    """Numbers that start at 01 and stay within 31 are more likely days than years."""
    years = [year for year in extracted(cells.words, dates.SHORT_MONTH)[1].tolist() if year]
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
}


def format_of(column: Column) -> Format:
    found = FORMATS.get(column.format or ("date" if column.kind == "date" else "number"))
    if found is None or found.kind != column.kind:  # it may come from a model file
        raise InputError(
            f"Column {column.name!r} has the unknown format {column.format!r}.", column=column.name
        )
    return found


def in_format(column: Column, name: str) -> Column:
    return replace(column, kind=FORMATS[name].kind, reason=FORMATS[name].what, format=name)


def readings_of(column: Column, cells: Cells) -> Readings:
    """Each distinct spelling under both conventions, with NaN or NaT where it cannot be read."""
    found = cells.parsed(format_of(column).parse)
    fits: Any = True
    otherwise: Any = dates.NAT
    if column.kind == "date":
        readings = {"dmy": found.day_first, "mdy": found.month_first}
        if column.last_year is not None:
            short = dates.have_short_years(cells.words)
            for order, times in readings.items():
                readings[order] = np.where(short, dates.up_to_year(times, column.last_year), times)
        if unread(column, cells, readings).any():
            plain = cells.parsed(numbers.read_numbers)
            otherwise = dates.from_numbers(np.where(among(plain.units, [""]), plain.point, np.nan))
    else:
        readings, otherwise = {".": found.point, ",": found.comma}, np.full(len(found.point), np.nan)
        fits = numbers.fits_unit(found, column.unit)
        if column.boolean:
            for word in ("true", "false"):
                otherwise[among(cells.words, [key for key in TRUTH if TRUTH[key] == word])] = word == "true"
    if column.missing:  # a spelling that was missing in training stays so, even where it can be read
        fits = fits & ~among(cells.words, [word for word in column.missing if re.search("[a-z]", word)])
    return {name: np.where(fits & np.isfinite(x), x, otherwise) for name, x in readings.items()}


def unread(column: Column, cells: Cells, readings: Readings) -> NDArray[np.bool_]:
    """The spellings that hold something, but nothing in this column's format."""
    first, second = readings.values()
    found = np.asarray(cells.filled & np.isnan(first) & np.isnan(second))
    placeholder = format_of(column).placeholder
    return found & ~matches(cells.words, placeholder) if placeholder and found.any() else found
