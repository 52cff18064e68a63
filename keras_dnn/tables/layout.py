"""How a table is laid out. That is found once, from its first rows, and never changes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median_high
from typing import Any, NamedTuple

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.column import Column
from keras_dnn.tables.levels import MISSING_VALUE
from keras_dnn.tables.names import PADDING, fold, listing, unique

Row = Sequence[str]
Record = tuple[int, list[str]]  # a row with its first line

MAX_COLUMNS = 20_000
HEAD_ROWS, MOST_TITLES = 200, 30
VALUE = re.compile(r"\W{0,3}\d[\d\W_]*(e[+-]?\d+|t[\d\W]+z?| ?[a-z]{1,3})?|[+-]?inf")
PLAIN = re.compile(r"[+-]?[\d.,]+(e[+-]?\d+)?|[+-]?inf")
SURVEY_MARK = re.compile(r'\{"importid".*|(open-ended )?response')  # from Qualtrics and SurveyMonkey
RULE = re.compile(r":?[-=_–—]+:?")
UNIT = re.compile(r"[(\[].*[)\]]|[^\d\s]{1,6}\d?|[^\d\s]\S*/\S+")
UNSAVED = "formulas that were saved without their values"
RESAVE = "Open the file in a spreadsheet program and save it again."


class Request(NamedTuple):
    """What the caller knows of a table before it is opened, and how it wants the rows."""

    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    all_rows: bool = False  # no row is skipped as a title, a note or a total
    known: Sequence[Column] = ()  # the columns that a model expects
    rows: int = 10**6  # in a block, at most about
    keeps_empty_rows: bool = False  # so that predictions line up with the sheet


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...]  # one cell for each column; all are blank in a file without a header
    separator: str | None = ""  # "" for a spreadsheet or Parquet, None for a DataFrame
    notices: tuple[Notice, ...] = ()
    captions: Row = ()  # the row of units under the header
    categories: frozenset[int] = frozenset()  # the columns whose dtype says that they are
    unsaved: frozenset[int] = frozenset()  # the columns of formulas without values

    @classmethod
    def of(cls, names: Row, width: int | None = None, **rest: Any) -> "Layout":
        check_width(width := len(names) if width is None else width)
        if not width:
            raise InputError("The table has no columns.")
        header = [" ".join(cell.strip(PADDING).splitlines()) for cell in names[:width]]
        return cls((*header, *[""] * (width - len(header))), **rest)

    @cached_property
    def names(self) -> list[str]:
        return unique(self.header)

    @property
    def place(self) -> str:
        """What messages call a row's position."""
        return "line" if self.separator else "row"

    def refuse_unsaved(self, needed: Iterable[int]) -> None:
        if lost := self.unsaved.intersection(needed):
            name = self.names[min(lost)]
            raise InputError(f"Column {name!r} holds {UNSAVED}. {RESAVE}", column=name)


class Header(NamedTuple):
    names: Row  # empty if there is no header
    captions: Row
    data: int  # the position of the first row of data, among the rows given
    notices: tuple[Notice, ...]


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"A table may have at most {MAX_COLUMNS:,} columns; this one has {columns:,}. "
            "Each example must be a row."
        )


def skipping(what: str, place: str, lines: Any) -> tuple[Notice, ...]:
    if not len(lines):
        return ()
    where = f"{'on' if place == 'line' else 'in'} {place} {listing([str(n) for n in lines[:5]], len(lines))}"
    text = f"Skipped {what} {where}. To read such rows as data, use "
    return (Notice(text, Option("all_rows", True), ".", topic="skipped", line=int(lines[0])),)


def extent(row: Row) -> int:
    """The length of a row without its trailing empty cells."""
    return next((position for position in range(len(row), 0, -1) if row[position - 1].strip()), 0)


def find_header(head: Sequence[Record], request: Request, place: str, titles: int = 0) -> Header:
    """`head` holds the first rows that are not empty, of which the first few are known to be `titles`."""
    if not head:
        raise InputError("The table is empty.")
    at, data = _header_and_data([row for _, row in head[titles:]], request.header, request.known)
    at, data = None if at is None else at + titles, data + titles
    if request.all_rows:
        data = 0 if at is None else at + 1
    skipped = [line for position, (line, _) in enumerate(head[:data]) if position != at]
    notices = skipping("a title or a row of units", place, skipped)
    if at is not None:
        captions = [fold(cell) for cell in head[data - 1][1]] if data > at + 1 else []
        return Header(head[at][1], captions, data, notices)
    if not request.known:
        text = "The file has no header, so its columns are column_1, column_2, …; "
        notices += (Notice(text, Option("header", True), " says it has.", topic="no header"),)
    return Header([], [], data, notices)


def _header_and_data(
    head: Sequence[Row], header: bool | None, known: Sequence[Column]
) -> tuple[int | None, int]:
    usual = max(len(row) for row in head)
    rows = [
        [fold(cell) for cell in row] + [""] * (usual - len(row)) for row in head[: max(5, 100_000 // usual)]
    ]
    wide = median_high(map(extent, rows))
    first = next(i for i, row in enumerate(rows) if extent(row) >= wide or extent(row) > max(1, wide / 2))
    no_header = None, next(i for i, row in enumerate(head) if i == first or len(row) >= wide)
    if header is False:
        return no_header
    numeric = [i for i in range(usual) if _holds_values([row[i] for row in rows[first + 1 :]])]
    at = _row_with_names(rows, {fold(column.name) for column in known})
    if at is None and numeric:
        at = _row_of_words(rows, numeric, wide)
    elif at is None and not _looks_like_data(rows[first], rows[first + 1 :], known):
        at = first
    if at is None:
        return (first, first + 1) if header else no_header

    expected = {fold(column.name): column for column in known}
    trained = {i: expected[name] for i, name in enumerate(rows[at]) if name in expected}
    numeric = sorted({*numeric, *(i for i in trained if trained[i].kind in ("numeric", "date"))})
    data = at + 1
    while data < min(len(rows) - 1, at + 4) and _describes(rows[data], rows[data + 1 :], numeric):
        data += 1
    if len(rows) > data + 1:
        row, below = rows[data], rows[data + 1 :]
        as_trained = any(row[i] for i in trained) and all(row[i] == trained[i].caption for i in trained)
        data += as_trained or _is_units(row, below, numeric)
    return at, data


def _holds_values(cells: Row) -> bool:
    present = [cell for cell in cells if cell not in MISSING_VALUE]
    return 2 * sum(bool(VALUE.fullmatch(cell)) for cell in present) > len(present)


def _is_word(cell: str) -> bool:
    return cell not in MISSING_VALUE and not VALUE.fullmatch(cell)


def _row_with_names(rows: Sequence[Row], known: set[str]) -> int | None:
    hits = [len(known.intersection(row)) for row in rows[:MOST_TITLES]]
    return hits.index(max(hits)) if 2 * max(hits) > len(known) else None


def _row_of_words(rows: Sequence[Row], numeric: Sequence[int], wide: int) -> int | None:
    """Of the rows above the data that have names where it has numbers, the first with the most names."""
    full = median_high(sum(map(bool, row)) for row in rows)
    variety: dict[int, int] = {}
    for at, row in enumerate(rows[:MOST_TITLES]):
        if not _are_names(row, rows[at + 1 :], numeric):
            if sum(map(bool, row)) >= min(3, full):
                break
        elif extent(row) > 1 or full == 1:  # a lone first cell is a title
            variety[at] = min(wide, len(set(row) - {""}))
            if variety[at] >= max(3, wide - 1):
                break
    return max(variety, key=variety.__getitem__, default=None)


def _are_names(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Words, or numbers that label columns: 0, 1, 2 from pandas, years, or wavelengths after a word."""
    cells = [row[i] for i in numeric if row[i]]
    words = sum(_is_word(row[i]) or _stands_out(row[i], [other[i] for other in below]) for i in numeric)
    numbers = [float(cell) for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = {after - before for before, after in pairwise(numbers)}
    counts = steps == {1} and (1900 <= numbers[0] <= 2100 or (numbers[0] == 0 and len(numbers) > 2))
    rises = len(numbers) > 2 and min(steps) > 0 and (words > 0 or (len(numbers) > 5 and len(steps) == 1))
    return 2 * words >= max(1, len(cells)) or ((counts or rises) and not _has_levels(row, below, numeric))


def _stands_out(cell: str, below: Row) -> bool:
    """`1st` or `2024-01` above nothing but plain numbers."""
    is_odd = cell not in MISSING_VALUE and not PLAIN.fullmatch(cell)
    return is_odd and bool(below) and all(PLAIN.fullmatch(other) or not other for other in below)


def _describes(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """A rule of dashes, or a survey's row of questions: different phrases wherever the data has numbers."""
    if all(RULE.fullmatch(cell) for cell in row if cell):
        return all(len(cell) > 2 for cell in row if cell) or (sum(map(bool, row)) > 1 and row not in below)
    words = {row[i] for i in numeric if _is_word(row[i]) and all(other[i] != row[i] for other in below)}
    are_questions = len(words) == len(numeric) > 1 and any(re.match(r"\D+ \D", word) for word in words)
    is_marked = any(map(SURVEY_MARK.fullmatch, row)) and not any(VALUE.fullmatch(row[i]) for i in numeric)
    return (are_questions or is_marked) and not _has_levels(row, below, numeric)


def _is_units(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Such as `, kg, (EUR)` below the names: no numbers, and nothing that is long."""
    if not all(UNIT.fullmatch(cell) for cell in row if cell) or _has_levels(row, below, numeric):
        return False
    words = sum(_is_word(row[i]) for i in numeric)
    is_believable = len(below) > 1 or not all(row[i].isalpha() for i in numeric if row[i])  # for one word
    return words > 1 or (words == sum(map(_is_word, row)) == 1 < len(row) and is_believable)


def _has_levels(row: Row, below: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether some of the row's text recurs in its column, which marks the row as data."""
    text = [i for i in set(range(len(row))).difference(numeric) if row[i] and not RULE.fullmatch(row[i])]
    return any(other[i] == row[i] for other in below if other != row for i in text)


def _looks_like_data(row: Row, below: Sequence[Row], known: Sequence[Column]) -> bool:
    """Without numbers below it to go by: a value recurs in its column or is a sentence, and a name is not."""
    if known and all(re.fullmatch(r"column_\d+", column.name) for column in known):
        return True
    others = [other for other in below if other != row]
    recur = sum(any(cell and other[i] == cell for other in others) for i, cell in enumerate(row))
    return recur > 0 and 2 * (recur + sum(cell.count(" ") > 3 for cell in row)) > len(row)
