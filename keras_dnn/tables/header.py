"""Find a table's header among its first rows, which may also hold titles, units or survey questions.

The main evidence is in the numeric columns: a header has words where the rows below it have numbers.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.column import Column
from keras_dnn.tables.layout import ReadOptions, Row, filled_length, skipped_notices
from keras_dnn.tables.levels import MISSING_VALUE
from keras_dnn.tables.names import fold

Record = tuple[int, list[str]]  # the line on which a row starts, and its cells

HEAD_ROWS = 200  # the rows to search; more give surer guesses, and a slower start
HEAD_CELLS = 100_000  # the same limit for a wide table
MAX_TITLES = 30  # rows above the header; with more, a row of data could pass for it
MAX_SUBHEADERS = 4  # rows of dashes, units or questions under the header, with the same trade-off

# A number, date or time, perhaps with a currency or a short unit.
VALUE = re.compile(r"\W{0,3}\d[\d\W_]*(e[+-]?\d+|t[\d\W]+z?| ?[a-z]{1,3})?|[+-]?inf")
PLAIN_NUMBER = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?|[+-]?inf")
DIGIT = re.compile(r"\d")
PHRASE = re.compile(r"\D+[ _]\D")
FIELD_WIDTH = re.compile(r"\d+[dns]")  # the RDB format's column types: date, number or string
AMOUNT = re.compile(r"[+-]?(?!0\d)\d[\d.,]*")  # a code's leading zeros are no part of it
SURVEY_MARK = re.compile(r'\{"importid".*|(open-ended )?response')  # from Qualtrics and SurveyMonkey
DASHES = re.compile(r":?[-=_–—]+:?")
UNIT = re.compile(r"[(\[].*[)\]]|[^\d\s]{1,6}\d?|[^\d\s]\S*/\S+|1/\D+")  # (anything), kg, m2, km/h or 1/s


class Header(NamedTuple):
    """What `find_header` found."""

    names: Row  # empty if there is no header
    captions: Row  # the row of units
    data_start: int  # the position of the first row of data, among the rows given
    notices: tuple[Notice, ...]


def find_header(head: Sequence[Record], options: ReadOptions, place: str, titles: int = 0) -> Header:
    """Find the header and the start of the data.

    `head` holds the first rows that are not empty. The first `titles` of them are known to be titles.
    """
    if not head:
        raise InputError("The table is empty.")
    lines, rows = zip(*head, strict=True)
    header, start = _find_header_and_data(rows[titles:], options)
    start += titles

    if header is None:
        if options.all_rows:
            start = 0
        notices = skipped_notices("a title or a row of units", place, lines[:start])
        if not options.known:
            text = "The file has no header, so its columns are column_1, column_2, …. If it has one, use "
            notices += (Notice(text, Option("header", True), ".", topic="no header"),)
        return Header([], [], start, notices)

    header += titles
    if options.all_rows:
        start = header + 1
    skipped = lines[:header] + lines[header + 1 : start]
    captions = [fold(cell) for cell in rows[start - 1]] if start > header + 1 else []
    return Header(rows[header], captions, start, skipped_notices("a title or a row of units", place, skipped))


def _find_header_and_data(head: Sequence[Row], options: ReadOptions) -> tuple[int | None, int]:
    """Return the position of the header, or None, and that of the first row of data."""
    longest = max(map(len, head))
    sample = head[: max(5, HEAD_CELLS // longest)]
    rows = [[fold(cell) for cell in row] + [""] * (longest - len(row)) for row in sample]

    # Titles are the leading rows that are much shorter than the usual one.
    lengths = [filled_length(row) for row in rows]
    width = median_high(lengths)
    first = next(i for i, length in enumerate(lengths) if length >= width or length > max(1, width / 2))
    start_without_header = next(i for i, row in enumerate(head) if i == first or len(row) >= width)
    if options.header is False:
        return None, start_without_header

    known = {fold(column.name): column for column in options.known}
    below = rows[first + 1 :]
    numeric = {i for i in range(longest) if _is_mostly_values([row[i] for row in below])}
    header = _row_with_known_names(rows, set(known))
    if header is None and numeric:
        header = _row_with_most_names(rows, sorted(numeric), width)
    elif header is None and not _looks_like_data(rows[first], below, options.known):
        header = first
    if header is None:
        return (first, first + 1) if options.header else (None, start_without_header)

    trained = {i: known[name] for i, name in enumerate(rows[header]) if name in known}
    numeric |= {i for i in trained if trained[i].kind in ("numeric", "date")}
    return header, _skip_subheaders(rows, header + 1, sorted(numeric), trained)


def _skip_subheaders(
    rows: Sequence[Row], start: int, numeric: Sequence[int], trained: dict[int, Column]
) -> int:
    """Move `start` past the rows that describe the columns. The last row is always data."""
    start += _count_labelled_rows(rows[start:], numeric)
    for _ in range(min(MAX_SUBHEADERS, len(rows) - 1 - start)):
        row = rows[start]
        is_filled = any(row[i] for i in trained)
        is_as_in_training = is_filled and all(row[i] == trained[i].caption for i in trained)
        if not (is_as_in_training or _is_subheader(row, rows[start + 1 :], numeric)):
            break
        start += 1
    return start


def _count_labelled_rows(rows: Sequence[Row], numeric: Sequence[int]) -> int:
    """Count the leading rows such as `Unit,kg` and `Updated,2024-01-31`.

    They start with a word, where the data starts with a date or a number. Since `unknown,12` does too,
    the first and the last of them must have no cell like any in the data.
    """
    labelled = next((i for i, row in enumerate(rows[:MAX_TITLES]) if DIGIT.search(row[0])), 0)
    data = rows[labelled:]
    if labelled < 2 or not all(DIGIT.search(row[0]) for row in data[:20]) or _has_cell_like(rows[0], data):
        return 0
    count = max(i + 1 for i in range(labelled) if not _has_cell_like(rows[i], data))
    are_blank = all(row[i] in MISSING_VALUE for row in rows[:count] for i in numeric if i)
    return 0 if are_blank else count  # since they may be data with missing values


def _is_subheader(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Detect a line of dashes, or a row with units or questions where the data has numbers."""
    filled = [cell for cell in row if cell]
    if all(map(DASHES.fullmatch, filled)):  # short dashes may also be missing values
        return all(len(cell) > 2 for cell in filled) or (len(filled) > 1 and row not in below)
    if any(PLAIN_NUMBER.fullmatch(row[i]) for i in numeric) or _has_cell_like(row, below):
        return False
    words = [row[i] for i in numeric if _is_word(row[i])]
    # Single words such as "unknown" and "refused" may be answers, unlike "Your age?" or "net_price".
    are_phrases = len(set(words)) > max(1, len(numeric) / 2) and any(map(PHRASE.match, words))
    if are_phrases or any(map(SURVEY_MARK.fullmatch, row)) or all(map(FIELD_WIDTH.fullmatch, row)):
        return True
    if not words or not all(map(UNIT.fullmatch, filled)):
        return False
    # One word may be a typing error in a row of data, so it needs more evidence.
    is_only_word = len(row) > 1 and sum(map(_is_word, row)) == 1
    return len(words) > 1 or (is_only_word and (len(below) > 1 or not words[0].isalpha()))


def _has_cell_like(row: Row, below: Sequence[Row]) -> bool:
    """Tell whether a cell recurs in its column, apart from its amounts. That marks the row as data."""
    shapes = {i: AMOUNT.sub("1", cell) for i, cell in enumerate(row) if cell not in MISSING_VALUE}
    return any(AMOUNT.sub("1", other[i]) == shapes[i] for other in below if other != row for i in shapes)


def _is_mostly_values(cells: Row) -> bool:
    """Tell whether most of the cells that are not missing are numbers, dates or times."""
    present = [cell for cell in cells if cell not in MISSING_VALUE]
    return 2 * sum(map(_is_word, present)) < len(present)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_VALUE and not VALUE.fullmatch(cell)


def _row_with_known_names(rows: Sequence[Row], known: set[str]) -> int | None:
    """Find the row that has most of the names that a model expects."""
    hits = [len(known.intersection(row)) for row in rows[:MAX_TITLES]]
    return hits.index(max(hits)) if 2 * max(hits) > len(known) else None


def _row_with_most_names(rows: Sequence[Row], numeric: Sequence[int], width: int) -> int | None:
    """Of the rows above the data that have names where it has numbers, find the first with the most."""
    usual_count = median_high(sum(map(bool, row)) for row in rows)
    name_counts: dict[int, int] = {}
    for position, row in enumerate(rows[:MAX_TITLES]):
        if not _are_names(row, rows[position + 1 :], numeric):
            if sum(map(bool, row)) >= min(3, usual_count):  # the data has begun
                break
        elif filled_length(row) > 1 or usual_count == 1:  # a lone first cell is a title
            name_counts[position] = min(width, len(set(row) - {""}))
            if name_counts[position] >= max(3, width - 1):
                break
    return max(name_counts, key=name_counts.__getitem__, default=None)


def _are_names(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Tell whether a row names the numeric columns: with words, or with numbers in a regular sequence."""
    cells = [row[i] for i in numeric if row[i]]
    words = sum(_is_word(row[i]) or _stands_out(row[i], [other[i] for other in below]) for i in numeric)
    if 2 * words >= max(1, len(cells)):
        return True

    numbers = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = {after - before for before, after in pairwise(numbers)}
    if not steps or min(steps) <= 0 or _has_levels(row, below, numeric):
        return False
    are_years = steps == {1} and 1900 <= numbers[0] <= 2100
    are_positions = steps == {1} and numbers[0] == 0 and len(numbers) > 2  # as pandas writes them
    follow_a_word = words > 0 and len(numbers) > 2  # as wavelengths do
    are_evenly_spaced = len(steps) == 1 and len(numbers) > 5
    return are_years or are_positions or follow_a_word or are_evenly_spaced


def _stands_out(cell: str, below: Row) -> bool:
    """Tell whether a cell such as `1st` or `2024-01` stands above nothing but plain numbers."""
    if not below or cell in MISSING_VALUE or PLAIN_NUMBER.fullmatch(cell):
        return False
    return all(PLAIN_NUMBER.fullmatch(other) for other in below if other)


def _has_levels(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Tell whether some of the row's text recurs in its column, which marks the row as data."""
    text = [i for i in set(range(len(row))).difference(numeric) if row[i] and not DASHES.fullmatch(row[i])]
    return any(other[i] == row[i] for other in below if other != row for i in text)


def _looks_like_data(row: Row, below: Sequence[Row], known: Sequence[Column]) -> bool:
    """Tell data from names in a table without numbers: a value recurs in its column, or is a sentence."""
    if known and all(re.fullmatch(r"column_\d+", column.name) for column in known):
        return True  # the training file had no header either
    others = [other for other in below if other != row]
    recurring = sum(any(other[i] == cell for other in others) for i, cell in enumerate(row) if cell)
    sentences = sum(cell.count(" ") > 3 for cell in row)
    return recurring > 0 and 2 * (recurring + sentences) > len(row)
