"""Decide what a column is, and say why."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import Excerpt, InputError, Notice, Option
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.clocks import with_century, with_offsets
from keras_dnn.tables.column import Column
from keras_dnn.tables.dates import from_numbers
from keras_dnn.tables.formats import FORMATS, in_format, readings_of, unread
from keras_dnn.tables.identifiers import ID, Clues, is_text, name_words, why_an_identifier
from keras_dnn.tables.layout import UNSAVED
from keras_dnn.tables.levels import MAX_LEVELS, MISSING_TEXT, are_booleans, checksum, level_name
from keras_dnn.tables.names import listing
from keras_dnn.tables.numbers import Floats, among, are_whole, matches, read_numbers
from keras_dnn.tables.values import as_levels

DATE = re.compile(r"(?<! to )\b(date|datetime|timestamp|fecha|dob)\b|datum\b")  # not sales_to_date
POSTCODE = re.compile(r"\b(zip|plz|postleitzahl|(zip|post|postal) ?code|code postal)$")
# Formats that other text can pass for, so that reading by one is worth a notice.
DOUBTFUL_FORMATS = ("scaled", "flagged", "minutes", "season", "month")
MOST_STRAYS = 10_000  # different ones
MOST_COUNTED = 50_000  # with more spellings than this, each is taken for a level until the values are needed


class Verdict(NamedTuple):
    column: Column  # still "ignored" where nothing was found
    notices: tuple[Notice, ...] = ()


def guess(column: Column, cells: Cells, clues: Clues) -> Verdict:
    """Give a feature its kind. `column` holds its name, and any values that the user declared missing."""
    if is_empty(cells):
        return Verdict(replace(column, reason="empty"))
    found, notices = Verdict(column) if clues.is_category else measured(column, cells)
    if found.kind == "ignored":
        return Verdict(_worded(column, cells, clues), notices)
    if found.format in DOUBTFUL_FORMATS:
        return Verdict(found, (*notices, _read_as(found, "categorical")))
    if found.format != "number" or found.unit:
        return Verdict(found, notices)

    name = name_words(column.name)
    values = np.fmax(*cells.parsed(read_numbers)[:2])[cells.codes] if cells.plain is None else cells.plain
    if DATE.search(name) and _are_recent_days(values):
        found, notices = _with_strays(replace(in_format(column, "date"), reason="dates"), cells)
        return Verdict(
            replace(found, reason="dates written as numbers"), (*notices, _read_as(found, "numeric"))
        )
    if are_whole(values) and np.isfinite(np.fmax.reduce(values)):
        if reason := why_an_identifier(column.name, values, clues):
            return Verdict(replace(column, reason=reason))
        if ID.search(name) or (POSTCODE.search(name) and len(cells.counts) <= 0.95 * len(values)):
            return Verdict(_worded(column, cells, clues))
    return Verdict(found, notices)


def forced(column: Column, cells: Cells) -> Verdict:
    """Complete a Column whose kind is given."""
    found, notices = Verdict(column)
    if column.kind == "categorical":
        found, levels = as_categorical(column, cells)
        if levels > MAX_LEVELS:
            raise InputError(
                f"A categorical column may have at most {MAX_LEVELS:,} levels, and {column.name!r} "
                "has more. Drop it, or group its values.",
                column=column.name,
            )
    elif column.kind in ("numeric", "date"):
        found, notices = measured(column, cells, only=column.kind)
    return Verdict(replace(found, reason=column.reason), notices)


def measured(column: Column, cells: Cells, only: str | None = None) -> Verdict:
    """The column as numbers or dates, if that is what nearly all of its cells are, or `only` insists."""
    if only != "numeric" and cells.plain is None and cells.times is not None:
        return Verdict(with_offsets(in_format(column, "date"), cells))
    if cells.is_duration and only != "date":
        return Verdict(in_format(column, "duration"))
    if cells.plain is not None and only != "date":
        if not only and (cells.is_boolean or cells.are_codes):
            return Verdict(column)
        flags = all(((x == 0) | (x == 1) | np.isnan(x)).all() for x in (cells.plain[:100], cells.plain))
        found = replace(in_format(column, "number"), boolean=flags)
        return _with_strays(found, cells) if np.isinf(cells.plain).any() else Verdict(found)

    best = _best_format(column, cells, only)
    if best is None:
        return Verdict(column)
    strays, good = _strays(best, cells)
    if only or not strays.any() or _are_few(cells.counts[strays], cells.counts[good]):
        best, notices = _with_strays(best, cells)
        if best.kind != "date":
            return Verdict(best, notices)
        best, century = with_century(best if best.format == "local" else with_offsets(best, cells), cells)
        return Verdict(best, notices + century)
    if good.sum() <= 10:
        return Verdict(column)
    notice = Notice(
        f"Column {column.name!r} mixes {best.reason} with other cells",
        _shown(cells, strays),
        ", so it was read as words. ",
        *(Option("kinds", {column.name: best.kind}), " reads those cells as missing."),
        topic="mixed",
        column=column.name,
    )
    return Verdict(column, (notice,))


def as_categorical(column: Column, cells: Cells) -> tuple[Column, int]:
    """The column as categories, and about how many it has."""
    column = replace(column, kind="categorical")
    names = cells.spellings if len(cells.spellings) > MOST_COUNTED else as_levels(column, cells)[1]
    if len(names) < 30 and are_booleans(names.tolist()) and not column.exact_spelling:
        return replace(column, reason="yes or no", boolean=True), 2
    column = replace(column, reason=f"{len(names):,} {'level' if len(names) == 1 else 'levels'}")
    digits = names.filter(pc.ascii_is_decimal(names))
    if matches(digits, r"^0\d").any():
        lengths = pc.utf8_length(digits).unique().tolist()
        length = lengths[0] if len(lengths) == 1 and lengths[0] < 100 else 0
        column = replace(column, reason=f"{column.reason}, with leading zeros", digits=length)
    return column, len(names)


def ignoring(column: Column) -> Notice:
    remedy = () if column.reason in ("empty", UNSAVED) else (" ", Option("kinds"), " overrides that.")
    return Notice(f"Ignored {column.name!r}: {column.reason}.", *remedy, topic="ignored", column=column.name)


def _read_as(column: Column, other_kind: str) -> Notice:
    text = f"Column {column.name!r} was read as {column.reason}. If that is wrong, use "
    return Notice(text, Option("kinds", {column.name: other_kind}), ".", topic="format", column=column.name)


def is_empty(cells: Cells) -> bool:
    if cells.plain is not None:
        return bool(np.isnan(cells.plain[:100]).all() and np.isnan(cells.plain).all())
    return not len(cells.first_words) if cells.times is None else bool(np.isnat(cells.times).all())


def _best_format(column: Column, cells: Cells, only: str | None) -> Column | None:
    """The first of the formats that leave the fewest cells unread."""
    best, fewest, words = None, len(cells.array), cells.first_words
    for name, form in FORMATS.items():
        if only not in (None, form.kind) or not matches(words, form.sign).any():
            continue
        first, second, *_ = form.parse(cells.first_words)
        if not only and 4 * (~np.isnan(first) | ~np.isnan(second)).sum() < len(first):
            continue
        if (not only and name == "number" and cells.are_codes) or not (
            found := form.learn(in_format(column, name), cells)
        ):
            continue
        strays, good = _strays(found, cells)
        if (count := cells.counts[strays].sum()) < fewest and good.any() and strays.sum() <= MOST_STRAYS:
            best, fewest = found, count
        if not fewest:
            break
        words = cells.words.filter(strays) if best else cells.words  # only these can speak for another
    return best


def _strays(column: Column, cells: Cells) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The spellings that cannot be read though nobody called them missing, and those that can be read."""
    readings = readings_of(column, cells)
    strays = unread(column, cells, readings)
    if strays.sum() <= MOST_STRAYS:
        known = MISSING_TEXT.union(column.missing)
        strays[strays] = [level_name(text) not in known for text in cells.spellings.filter(strays).tolist()]
    return strays, ~np.isnan(np.fmax(*readings.values()))


def _with_strays(column: Column, cells: Cells) -> Verdict:
    """Mark the cells that do not read as missing. They may be private, so only their checksums are kept."""
    strays = _strays(column, cells)[0]
    if not strays.any():
        return Verdict(column)
    checksums = {checksum(level_name(text)) for text in cells.spellings.filter(strays).tolist()}
    what = "dates" if column.kind == "date" else "numbers"
    notice = Notice(
        f"Column {column.name!r} holds {what}, so its other cells",
        _shown(cells, strays),
        " were read as missing. To keep them, use ",
        Option("kinds", {column.name: "categorical"}),
        ".",
        topic="stray cells",
        column=column.name,
        line=cells.line(cells.first_row(strays)),
    )
    return Verdict(replace(column, strays=tuple(sorted(checksums))), (notice,))


def _shown(cells: Cells, chosen: NDArray[np.bool_]) -> Excerpt:
    rows = np.flatnonzero(chosen[cells.codes])
    quoted = [f"{cells.quote(row)} ({cells.where(row)})" for row in rows[:5].tolist()]
    return Excerpt(f" [{listing(quoted, len(rows))}]")


def _are_few(strays: NDArray[np.intp], good: NDArray[np.intp]) -> bool:
    """From how often each spelling occurs: are these slips among measurements, or levels like 1, 2, 3+?"""
    if len(good) <= min(10, good.sum() / 2):
        return bool(strays.sum() <= max(1, good.sum() / 100) and good.sum() >= 4)
    return bool(strays.sum() <= good.sum() / 4 or len(strays) <= min(10, len(good) / 5))


def _worded(column: Column, cells: Cells, clues: Clues) -> Column:
    """Levels repeat. Cells that mostly differ are text if their words say something, and IDs if not."""
    found, levels = as_categorical(column, cells)
    filled = len(cells.array) - int(
        cells.counts[among(pc.ascii_trim_whitespace(cells.spellings), ["", "?"])].sum()
    )
    is_long = filled >= 8 or bool(ID.search(name_words(column.name)))
    all_differ = levels > 0.95 * filled and is_long and not found.boolean
    are_many = all_differ or levels > min(100, max(8, filled / 5))
    if cells.is_text and are_many and is_text(cells, clues.target, all_differ):
        return replace(column, kind="text", reason=f"{levels:,} different phrases")
    if levels > MAX_LEVELS or (all_differ and not clues.is_category):
        return replace(column, reason=f"an ID or a name: {levels:,} different values in {filled:,} cells")
    return found


def _are_recent_days(values: Floats) -> bool:
    days = from_numbers(values[~np.isnan(values)])
    return bool(((days > np.datetime64("1930")) & (days < np.datetime64("2100"))).all())
