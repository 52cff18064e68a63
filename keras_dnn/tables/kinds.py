"""Infer the kind of a column (numeric, categorical, date, text or ignored), and give the reason.

A stray is a cell that cannot be read in a column of numbers or dates, such as "broken" among temperatures.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import Excerpt, InputError, Notice, Option
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.clocks import with_century, with_offsets
from keras_dnn.tables.column import Column
from keras_dnn.tables.dates import COMPACT, from_numbers, read_compact, read_unix
from keras_dnn.tables.formats import FORMATS, find_unreadable, read_both_ways, with_format
from keras_dnn.tables.identifiers import (
    ID,
    MOSTLY_UNIQUE,
    TIME,
    Clues,
    identifier_reason,
    is_text,
    name_words,
)
from keras_dnn.tables.layout import UNSAVED
from keras_dnn.tables.levels import MISSING_TEXT, are_booleans, checksum, level_name
from keras_dnn.tables.names import listing
from keras_dnn.tables.numbers import are_whole, read_numbers
from keras_dnn.tables.strings import Floats, Mask, any_match, is_in, matches
from keras_dnn.tables.values import as_levels

DATE = re.compile(r"(?<! to )\b(date|datetime|timestamp|fecha|dob)\b|datum\b")  # not sales_to_date
POSTCODE = re.compile(r"\b(zip|plz|postleitzahl|(zip|post|postal) ?code|code postal)$")
# Formats that other text can pass for, so that reading by one is worth a notice.
DOUBTFUL_FORMATS = ("scaled", "flagged", "limits", "minutes", "season", "month")
MIN_DATES = 10  # fewer distinct numbers than this can be sorted, valid dates by chance
MAX_LEVELS = 20_000_000
MAX_STRAYS = 10_000  # distinct strays in a column. Each is looked at in Python, so more would be slow.
MAX_FOLDED = 50_000  # with more spellings than this, each is counted as a level, which saves folding them


class Inference(NamedTuple):
    """A Column, with the notices about how it was inferred."""

    column: Column  # its kind is still "ignored" where nothing was found
    notices: tuple[Notice, ...] = ()


def infer_kind(column: Column, cells: Cells, clues: Clues) -> Inference:
    """Infer a feature's kind. `column` holds its name, and any values that the user declared missing."""
    if is_empty(cells):
        return Inference(replace(column, reason="empty"))
    found, notices = Inference(column) if clues.is_category else as_numbers_or_dates(column, cells)
    if found.kind == "ignored":
        return Inference(_as_words(column, cells, clues), notices)
    if found.format != "number" or found.unit:
        return Inference(found, notices)

    # Plain numbers may also be dates, identifiers or codes.
    name = name_words(column.name)
    values = cells.plain
    if values is None:
        values = cells.parsed(read_numbers).either[cells.codes]
    if date_format := _format_as_dates(name, values, cells):
        found, notices = _with_strays(with_format(column, date_format), cells)
        if date_format == "date":
            found = replace(found, reason="dates written as numbers")
        notice = _format_notice(found, Option("kinds", {column.name: "numeric"}))
        return Inference(found, (*notices, notice))
    if are_whole(values) and np.isfinite(np.fmax.reduce(values)):
        if reason := identifier_reason(column.name, values, clues):
            return Inference(replace(column, reason=reason))
        is_postcode = POSTCODE.search(name) and len(cells.counts) <= MOSTLY_UNIQUE * len(values)
        if ID.search(name) or is_postcode:
            return Inference(_as_words(column, cells, clues))
    return Inference(found, notices)


def apply_kind(column: Column, cells: Cells) -> Inference:
    """Complete a Column whose kind the user gave, with its format or its levels."""
    found, notices = Inference(column)
    if column.kind == "categorical":
        found, levels = as_categorical(column, cells)
        if levels > MAX_LEVELS:
            raise InputError(
                f"A categorical column may have at most {MAX_LEVELS:,} levels, and {column.name!r} "
                "has more. Drop it, or group its values.",
                column=column.name,
            )
    elif column.kind in ("numeric", "date"):
        found, notices = as_numbers_or_dates(column, cells, only=column.kind)
    return Inference(replace(found, reason=column.reason), notices)


def as_numbers_or_dates(
    column: Column, cells: Cells, only: str | None = None, is_target: bool = False
) -> Inference:
    """Make the column numeric or a date if nearly all its cells are, and otherwise return it unchanged.

    With `only`, just that kind is tried, and any number of strays is accepted. A target does not take
    the option `kinds`, so with `is_target` the notices suggest the options that have its effect.
    """
    if only != "numeric" and cells.plain is None and cells.times is not None:
        return Inference(with_offsets(with_format(column, "date"), cells))
    if only != "date" and cells.plain is not None:
        if cells.is_duration:
            return Inference(with_format(column, "duration"))
        if not only and (cells.is_boolean or cells.are_codes):
            return Inference(column)
        is_boolean = _are_zero_or_one(cells.plain[:100]) and _are_zero_or_one(cells.plain)
        found = replace(with_format(column, "number"), boolean=is_boolean)
        return _with_strays(found, cells, is_target) if np.isinf(cells.plain).any() else Inference(found)

    best = _best_format(column, cells, only)
    if best is None:
        return Inference(column)
    strays, readable = _find_strays(best, cells)
    if only or not strays.any() or _are_few(cells.counts[strays], cells.counts[readable]):
        best, notices = _with_strays(best, cells, is_target)
        if best.format in DOUBTFUL_FORMATS and not only:
            notices += (_format_notice(best, _as_levels_option(best, is_target)),)
        if best.kind != "date":
            return Inference(best, notices)
        if best.format not in ("local", "unix"):
            best = with_offsets(best, cells)
        best, century_notices = with_century(best, cells)
        return Inference(best, notices + century_notices)
    if readable.sum() <= 10:  # levels such as 1, 2 and 3+ are not worth a notice
        return Inference(column)
    notice = Notice(
        f"Column {column.name!r} mixes {best.reason} with other cells",
        _quote_cells(cells, strays),
        ", so it was read as words. ",
        Option("missing") if is_target else Option("kinds", {column.name: best.kind}),
        " reads those cells as missing.",
        topic="mixed",
        column=column.name,
    )
    return Inference(column, (notice,))


def as_categorical(column: Column, cells: Cells) -> tuple[Column, int]:
    """Make the column categorical, and return it with its approximate number of levels."""
    column = replace(column, kind="categorical")
    names = cells.spellings if len(cells.spellings) > MAX_FOLDED else as_levels(column, cells)[1]
    count = len(names)
    if count < 30 and are_booleans(names.tolist()) and not column.exact_spelling:
        return replace(column, reason="yes or no", boolean=True), 2
    reason = "1 level" if count == 1 else f"{count:,} levels"
    codes = names.filter(pc.ascii_is_decimal(names))
    if not any_match(codes, r"^0\d"):
        return replace(column, reason=reason), count
    # If all codes are equally long, their zeros can be restored after a spreadsheet has dropped them.
    length, *other_lengths = pc.utf8_length(codes).unique().tolist()
    digits = 0 if other_lengths or length >= 100 else length
    return replace(column, reason=f"{reason}, with leading zeros", digits=digits), count


def is_empty(cells: Cells) -> bool:
    """Tell whether every cell is missing."""
    if cells.plain is not None:
        return bool(np.isnan(cells.plain[:100]).all() and np.isnan(cells.plain).all())
    if cells.times is not None:
        return bool(np.isnat(cells.times).all())
    return not len(cells.first_words)


def ignored_notice(column: Column) -> Notice:
    """Make the notice that says why a column was ignored."""
    remedy = () if column.reason in ("empty", UNSAVED) else (" ", Option("kinds"), " overrides that.")
    return Notice(f"Ignored {column.name!r}: {column.reason}.", *remedy, topic="ignored", column=column.name)


def _format_notice(column: Column, remedy: Option) -> Notice:
    text = f"Column {column.name!r} was read as {column.reason}. If that is wrong, use "
    return Notice(text, remedy, ".", topic="format", column=column.name)


def _as_levels_option(column: Column, is_target: bool) -> Option:
    """Give the option that makes a column's cells levels or classes."""
    return Option("task", "classification") if is_target else Option("kinds", {column.name: "categorical"})


def _best_format(column: Column, cells: Cells, only: str | None) -> Column | None:
    """Give the column the entry of FORMATS that leaves the fewest strays. The first wins a tie."""
    best = None
    fewest_strays = len(cells.array)
    unexplained = cells.first_words  # a format is tried only if its pattern is found in one of these
    for name, candidate in FORMATS.items():
        if only not in (None, candidate.kind) or not any_match(unexplained, candidate.pattern):
            continue
        if not only:
            first_values = candidate.parse(cells.first_words).either
            if 4 * np.count_nonzero(~np.isnan(first_values)) < len(first_values):  # under a quarter
                continue
            if name in ("number", "compact", "unix") and cells.are_codes:
                continue
        found = candidate.learn(with_format(column, name), cells)
        if found is None:
            continue
        strays, readable = _find_strays(found, cells)
        stray_rows = cells.counts[strays].sum()
        if stray_rows < fewest_strays and readable.any() and strays.sum() <= MAX_STRAYS:
            best = found
            fewest_strays = stray_rows
        if not fewest_strays:
            break
        unexplained = cells.words.filter(strays) if best else cells.words
    return best


def _find_strays(column: Column, cells: Cells) -> tuple[Mask, Mask]:
    """Flag the spellings that are strays, and those that can be read. The rest stand for missing values."""
    readings = read_both_ways(column, cells)
    strays = find_unreadable(column, cells, readings)
    if strays.sum() <= MAX_STRAYS:
        missing = MISSING_TEXT.union(column.missing)
        strays[strays] = [level_name(text) not in missing for text in cells.spellings.filter(strays).tolist()]
    return strays, ~np.isnan(np.fmax(*readings.values()))


def _with_strays(column: Column, cells: Cells, is_target: bool = False) -> Inference:
    """Record the strays, so that they count as missing. They may be private, so only checksums are kept."""
    strays, _ = _find_strays(column, cells)
    if not strays.any():
        return Inference(column)
    checksums = {checksum(level_name(text)) for text in cells.spellings.filter(strays).tolist()}
    what = "dates" if column.kind == "date" else "numbers"
    notice = Notice(
        f"Column {column.name!r} holds {what}, so its other cells",
        _quote_cells(cells, strays),
        " were read as missing. To keep them, use ",
        _as_levels_option(column, is_target),
        ".",
        topic="stray cells",
        column=column.name,
        line=cells.line(cells.first_row(strays)),
    )
    return Inference(replace(column, strays=tuple(sorted(checksums))), (notice,))


def _quote_cells(cells: Cells, spellings: Mask) -> Excerpt:
    """Quote the first few cells that have one of the flagged spellings."""
    rows = np.flatnonzero(spellings[cells.codes])
    quoted = [f"{cells.quote(row)} ({cells.where(row)})" for row in rows[:5].tolist()]
    return Excerpt(f" [{listing(quoted, len(rows))}]")


def _are_few(strays: NDArray[np.intp], readable: NDArray[np.intp]) -> bool:
    """Tell mistakes among measurements from levels such as 1, 2 and 3+, by the count of each spelling."""
    readable_rows = readable.sum()
    could_be_levels = len(readable) <= min(10, readable_rows / 2)
    if could_be_levels:
        return bool(strays.sum() <= max(1, readable_rows / 100) and readable_rows >= 4)
    return bool(strays.sum() <= readable_rows / 4 or len(strays) <= min(10, len(readable) / 5))


def _as_words(column: Column, cells: Cells, clues: Clues) -> Column:
    """Make a column of words categorical if they repeat, text if they are phrases, and otherwise an ID."""
    found, levels = as_categorical(column, cells)
    is_blank = is_in(pc.ascii_trim_whitespace(cells.spellings), "", "?")
    filled = int(cells.counts[~is_blank].sum())
    can_be_id = filled >= 8 or bool(ID.search(name_words(column.name)))  # a few cells may differ by chance
    all_differ = levels > MOSTLY_UNIQUE * filled and can_be_id and not found.boolean
    are_many = all_differ or levels > min(100, max(8, filled / 5))
    if cells.is_text and are_many and is_text(cells, clues.target, all_differ):
        return replace(column, kind="text", reason=f"{levels:,} different phrases")
    if levels > MAX_LEVELS or (all_differ and not clues.is_category):
        return replace(column, reason=f"an ID or a name: {levels:,} different values in {filled:,} cells")
    return found


def _are_zero_or_one(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _format_as_dates(name: str, values: Floats, cells: Cells) -> str | None:
    """Give the format in which a column's numbers are all dates, if its name or their layout agrees."""
    low = np.fmin.reduce(values)
    high = np.fmax.reduce(values)
    is_named = bool(DATE.search(name))
    if is_named and _are_recent_days(values):
        return "date"
    # Dates of a few centuries start alike, so this rules out nearly every column without parsing it.
    if not 1e5 < low < high < 10 * low or (ID.search(name) and not is_named):
        return None
    values = values[~np.isnan(values)]
    if not (is_named or _are_sorted_or_evenly_spaced(values)):
        return None

    may_be_compact = matches(cells.first_words, COMPACT).all()
    if may_be_compact and np.isfinite(cells.parsed(read_compact).either[cells.filled]).all():
        return "compact"
    # Any number of the right size is a Unix time, so it must be recent. Ten digits may still be an ID or a
    # population, unless they are whole minutes.
    first, last = read_unix(pa.array([f"{low:.0f}", f"{high:.0f}"])).either
    if is_named or TIME.search(name):
        return "unix" if np.datetime64("1990") < first <= last else None
    is_recent = np.datetime64("2005") < first <= last < np.datetime64("today") + 365
    are_serial = high - low < 2 * len(values)
    return "unix" if is_recent and not are_serial and (low > 1e12 or not (values % 60).any()) else None


def _are_sorted_or_evenly_spaced(values: Floats) -> bool:
    """Tell whether numbers are laid out as the times of a series are."""
    gaps = np.diff(np.unique(values))
    if len(gaps) < MIN_DATES - 1:
        return False
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all() or (gaps == np.median(gaps)).mean() > 0.5)


def _are_recent_days(values: Floats) -> bool:
    """Tell whether all numbers are dates such as 20240131, or a spreadsheet's 45322, from 1930 to 2099."""
    days = from_numbers(values[~np.isnan(values)])
    return bool(((days > np.datetime64("1930")) & (days < np.datetime64("2100"))).all())
