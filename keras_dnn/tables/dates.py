"""Dates and times as people write them: 2024-01-31T09:30Z or 31.01.24 or 9:30 AM or 1 day, 2:15:00."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.tables.numbers import SPACES, Floats, Numbers, among, extracted, floats, matches, rewritten

Times = NDArray[np.datetime64]

NAT = np.datetime64("NaT", "us")
SPELLINGS = [  # English, German, French, Spanish and Italian
    "jan january januar jän jänner janv janvier ene enero gen gennaio",
    "feb february februar févr février febrero febbraio",
    "mar march mär mrz märz mars marzo",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio",
    "jun june juni juin junio giu giugno",
    "jul july juli juil juillet julio lug luglio",
    "aug august août ago agosto",
    "sep sept september septembre septiembre set settembre",
    "oct october okt oktober octobre octubre ott ottobre",
    "nov november novembre noviembre",
    "dec december dez dezember déc décembre dic diciembre dicembre",
]
MONTHS = {name: month for month, names in enumerate(SPELLINGS, start=1) for name in names.split()}
ZONES: dict[str, float] = {
    **{"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "ist": 5.5, "jst": 9, "aest": 10, "aedt": 11},
}
AMBIGUOUS_ZONES = {"cst", "bst", "ist"}  # beside other zones, they have their commonest meaning
ZONE_NAME = r":\d\d(?:\.\d+)?(?: ?[ap]m)? (?P<zone>[a-z]{2,4}t|msk)(?: \d{4})?$"
FIELD = rf"\d{{1,4}}|{'|'.join(MONTHS)}"
REWRITES = {
    SPACES: " ",
    r",? (?:at|um|à|-) (\d\d?:)": r" \1",
    r"([ap])\.m\.?": r"\1m",
    r"^([a-z]{3} [a-z]{3} \d\d?) (\d\d:.*) (\d{4})$": r"\1 \3 \2",  # C's ctime: fri mar 1 09:00:00 2024
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]": r"\1-\2-\3",
    r"^(\d\d)([a-z]{3})(\d\d|\d{4})(?::|$)": r"\1 \2 \3 ",  # SAS and Stata: 31jan2024
    r"^(\d\d-[a-z]{3}-\d+ \d\d)\.(\d\d)\.": r"\1:\2:",  # Oracle: 31-jan-24 10.15.00
    r"([a-z])\.([- ])| de( )": r"\1\2\3",  # 31 janv. 2024 and 31 de enero de 2024
}
OFFSET = (
    r"(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<zone_sign>[+-])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?"
    rf"(?P<zone>{'|'.join(ZONES)})?"
)
PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>{FIELD})(?:st|nd|rd|th)?(?P<mark>[-/., ]) ?(?P<b>{FIELD})(?:st|nd|rd|th)?"
    r"(?:[-/., ] ?(?P<c>\d{1,4}))?"
    r"(?:(?:t|,? )(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    rf" ?{OFFSET})? ?$"
)
# The months in each part of a year, by its letter: a quarter is also a trimestre, and a half a semester.
PART_MONTHS = {"m": 1, "q": 3, "t": 3, "k": 3, "h": 6, "s": 6, "fy": 12}
PERIOD = r"^(?P<year>[12]\d{3})[-/:._ ]{0,3}(?P<part>[wmqtkhs]|fy)(?P<number>\d\d?)(?:[-d](?P<day>\d\d?))?$"
YEAR_FIRST = {
    r"^([1-4])([qh])[- ']?(\d\d|\d{4})$": r"\2\1 \3",  # 1q24
    r"^([qh][1-4])[- /']+(\d\d)$": r"\1 '\2",
    r"'(69|[7-9]\d)$": r"19\1",
    r"'(\d\d)$": r"20\1",
    r"^([wmqtkhs]\d\d?)[-/ ]?(\d{4})$": r"\2\1",
    r"^fy ?(\d{4})$": r"\1fy1",
}
SEASON = r"^(?:fy ?)?(?P<first>[12]\d{3}) ?[-/–] ?(?P<second>\d\d|\d{4})$"
SHORT_MONTH = rf"^(?P<month>{'|'.join(MONTHS)})(?:-| ?['’])(?P<year>\d\d)$"
AMOUNT = r"\d+(?:\.\d+)?"
DURATION = (  # the words between the amounts are those of pandas, Python, ISO 8601 and people
    rf"^(?P<sign>-)?p?(?:(?P<days>{AMOUNT}) ?d(?:ays?)?,? ?)?(?:\+?(?P<hour>\d+):(?P<minute>[0-5]\d)"
    rf"(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?|t?(?:(?P<hours>{AMOUNT}) ?h(?:(?:ou)?rs?)?,? ?)?"
    rf"(?:(?P<minutes>{AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?(?:(?P<seconds>{AMOUNT}) ?s(?:ec(?:ond)?s?)?)?)$"
)


class Dates(NamedTuple):
    """Each word read in both orders, with NaT where that is impossible. `01/02/2024` fits both."""

    day_first: Times
    month_first: Times


def read_iso(text: pa.ChunkedArray) -> Times | None:
    """ISO 8601 throughout is the common case, and the fast one."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            pc.cast(text[:5000].drop_null()[:20], kind)  # a cast is slow to fail
            return without_placeholders(np.asarray(pc.cast(text, kind)))
    return None


def read_dates(words: pa.Array) -> Dates:
    """Read stripped, lower-case words. A time with a zone becomes UTC."""
    if (iso := read_iso(pa.chunked_array([pc.ascii_upper(words)]))) is not None:
        return Dates(iso, iso)
    starts: Times = np.full(len(words), NAT)
    if matches(words, r"[^\d:/.+ -]|  ").any():
        words = rewritten(words, REWRITES)
        starts = _period_starts(words)
    a, mark, b, c, *clock = extracted(words, PARTS)
    first, second, third = _field(a), _field(b), _field(c)
    year_first, no_day = matches(a, r"^\d{4}$"), among(c, [""])
    month_leads, month_follows = matches(a, "^[a-z]"), matches(b, "^[a-z]")
    named = month_leads | month_follows

    # 1.2.10 is a version, 2024.05 a number and 1 2 24 a list.
    loose = among(mark, [",", " "]) | (
        among(mark, ["."]) & ~matches(words, r"^\d\d\.\d\d\.\d|\d{4}.*\..*\.|\..*\.\d{4}")
    )
    last_year = np.select(
        [matches(c, r"^\d{4}$"), matches(c, r"^\d\d$"), no_day & matches(b, r"^\d{4}$")],
        [third, _full_year(third), second],
        np.nan,
    )
    year = np.where(loose & ~named, np.nan, np.where(year_first, first, last_year))
    seconds = _seconds(*clock)

    def reading(day_first: bool) -> Times:
        swapped = month_follows | (~month_leads & ~no_day & day_first)
        month = np.where(year_first | swapped, second, first)
        day = np.select([no_day, year_first, swapped], [1.0, third, first], second)
        return np.fmin(_assemble(year, month, day, seconds), starts)

    return Dates(reading(day_first=True), reading(day_first=False))


def read_offsets(words: pa.Array) -> Floats:
    """Read each time's offset from UTC, in seconds. It is NaN where there is none."""
    _, *zone = extracted(words, rf":\d\d(?:\.\d+)? ?{OFFSET}(?: \d{{4}})?$")
    return np.where(among(pc.binary_join_element_wise(*zone, ""), [""]), np.nan, _offset(*zone[1:]))


def have_short_years(words: pa.Array) -> NDArray[np.bool_]:
    """Flag the dates whose year has two digits."""
    return ~matches(words, r"(1[5-9]|2[01])\d\d|^\d{5}")


def up_to_year(times: Times, last_year: int) -> Times:
    """Move each time by whole centuries into the hundred years that end with `last_year`."""
    months = times.astype("datetime64[M]")
    years = times.astype("datetime64[Y]").astype(np.int64) + 1970
    centuries = np.where(np.isnat(times), 0, (last_year - years) // 100)
    return np.asarray(months + (1200 * centuries).astype("timedelta64[M]") + (times - months))


def read_local(words: pa.Array) -> Dates:
    """Dates by the clock on the wall, whatever zone they name."""
    return read_dates(rewritten(words, {r"(\d|[ap]m) (?:[a-z]{2,4}t|msk)( \d{4})?$": r"\1\2"}))


def read_seasons(words: pa.Array) -> Dates:
    """1990/91 and 1990-1991, as the start of the first year."""
    first, second = map(_field, extracted(words, SEASON))
    year = np.where((second == first + 1) | (second == (first + 1) % 100), first, np.nan)
    return _or_dates(words, _assemble(year, 1, 1))


def read_short_months(words: pa.Array) -> Dates:
    """Oct-75, which is how a spreadsheet shows a month."""
    month, year = map(_field, extracted(words, SHORT_MONTH))
    return _or_dates(words, _assemble(_full_year(year), month, 1))


def read_durations(words: pa.Array) -> Numbers:
    """Seconds, which for a time of day are those since midnight."""
    clocks = {SPACES: " ", r"([ap])\.m\.?": r"\1m", r"^(\d\d?)( ?[ap]m)$": r"\1:00\2", r"(:\d\d),": r"\1."}
    words = rewritten(words, clocks | {"^0$": "0s"})
    sign, days, *clock, half, hours, minutes, seconds = extracted(words, DURATION)
    d, h, m, s, more_h, more_m, more_s = map(_or_zero, (days, *clock, hours, minutes, seconds))
    h = np.select([among(half, [""]), h > 12, among(half, ["am"])], [h, np.nan, h % 12], h % 12 + 12)
    time = 3600 * (h + more_h) + 60 * (m + more_m) + s + more_s
    factor = np.where(among(sign, ["-"]), -1, 1)
    is_offset = ~among(days, [""]) & ~among(clock[0], [""])  # "-1 days +23:00:00" is an hour before zero
    total = factor * 86_400 * d + np.where(is_offset, 1, factor) * time
    total[~(matches(words, DURATION) & matches(words, r"\d"))] = np.nan
    return Numbers(total, total, pa.repeat("", len(total)))


def read_minutes(words: pa.Array) -> Numbers:
    """Durations in which 41:07 is minutes and seconds."""
    return read_durations(rewritten(words, {r"^(-?\d+):([0-5]\d)(?:[.,](\d+))?$": r"\1m\2.\30s"}))


def without_placeholders(times: Times) -> Times:
    """The year 1 is how several languages write that there is no date."""
    is_early = times < np.datetime64("1000", "us")
    return np.where(is_early, NAT, times) if is_early.any() else times


def from_numbers(numbers: Floats) -> Times:
    """In a column known to hold dates, 20240131 and a spreadsheet's 45322 are both that day."""
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    compact = _assemble(numbers // 10_000, numbers // 100 % 100, numbers % 100)
    is_serial = (numbers >= 10_000) & (numbers < 73_051)  # 1927 to 2099, so that 99999 is no date
    seconds = np.round(np.where(is_serial, numbers, 0) * 86_400).astype("timedelta64[s]")
    return np.where(is_serial, np.datetime64("1899-12-30", "us") + seconds, compact)


def _or_dates(words: pa.Array, times: Times) -> Dates:
    return Dates(*(np.where(np.isnat(times), usual, times) for usual in read_dates(words)))


def _period_starts(words: pa.Array) -> Times:
    """Of 2024Q1, 2024M01, H1 2024 or the ISO week 2024-W01, which is the one that holds 4 January."""
    if not matches(words, r"\b[wmqtkhs]\d|\d_?[wmqtkhs][- '\d]|^fy").any():
        return np.full(len(words), NAT)
    year, part, number, day = extracted(rewritten(words, YEAR_FIRST), PERIOD)
    y, n, d = _field(year), _field(number), np.nan_to_num(_field(day), nan=1)
    by_months = _assemble(y, 1 + (n - 1) * _looked_up(part, PART_MONTHS), d)
    is_week = among(part, ["w"]) & (n >= 1) & (n <= 53) & (d >= 1) & (d <= 7)
    fourth = _assemble(np.where(is_week, y, np.nan), 1, 4).astype("datetime64[D]")
    monday = np.busday_offset(fourth, 0, roll="backward", weekmask="Mon")
    by_weeks = monday + np.where(is_week, 7 * n + d - 8, 0).astype("timedelta64[D]")
    return np.where(is_week, by_weeks, by_months)


def _full_year(two_digits: Floats) -> Floats:
    return two_digits + np.where(two_digits < 69, 2000, 1900)


def _field(text: pa.Array) -> Floats:
    return np.fmin(_looked_up(text, MONTHS), floats(pc.if_else(pc.ascii_is_decimal(text), text, None)))


def _or_zero(digits: pa.Array) -> Floats:
    return floats(pc.utf8_lpad(digits, 1, "0"))


def _looked_up(names: pa.Array, numbers: Mapping[str, float]) -> Floats:
    return floats(pa.array(numbers.values()).take(pc.index_in(names, pa.array(list(numbers)))))


def _seconds(*clock: pa.Array) -> Floats:
    """Since midnight in UTC."""
    hour, minute, second, half, _, *zone = clock
    h, m, s = map(_or_zero, (hour, minute, second))
    h = np.select([h > 23, among(half, ["am"]), among(half, ["pm"])], [np.nan, h % 12, h % 12 + 12], h)
    return np.asarray(3600 * h + 60 * m + s - _offset(*zone))


def _offset(sign: pa.Array, hour: pa.Array, minute: pa.Array, zone: pa.Array) -> Floats:
    """In seconds, from +02:00 or from a zone's name."""
    written = np.where(among(sign, ["-"]), -60, 60) * (60 * _or_zero(hour) + _or_zero(minute))
    return np.asarray(written + 3600 * np.nan_to_num(_looked_up(zone, ZONES)))


def _assemble(year: Floats, month: Floats | int, day: Floats | int, seconds: Floats | int = 0) -> Times:
    valid = (year >= 1000) & (year <= 9999) & (month >= 1) & (month <= 12) & (day >= 1) & ~np.isnan(seconds)
    months = np.where(valid, 12 * (year - 1970) + month - 1, 0).astype(np.int64).astype("datetime64[M]")
    days = months + np.where(valid, day - 1, 0).astype("timedelta64[D]")
    valid &= days.astype("datetime64[M]") == months  # there is no 31 April
    return np.where(valid, days + np.round(np.where(valid, seconds, 0) * 1e6).astype("timedelta64[us]"), NAT)
