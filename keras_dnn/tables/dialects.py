"""Detect how a text file is split into cells: by a separator, by runs of spaces, or at fixed widths."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, pairwise
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.tables.column import Column
from keras_dnn.tables.header import HEAD_ROWS, MAX_TITLES, PLAIN_NUMBER, Record
from keras_dnn.tables.layout import filled_length
from keras_dnn.tables.names import fold

SEPARATORS = "\t;|,"  # a tie goes to the first, because commas also occur inside values
SAMPLE_CHARACTERS = 100_000  # a larger sample gives a surer guess, and a slower start
FRAMING = re.compile(r"```.*|\+?-+(\+-+)+\+?|\(\d+ rows?\)")  # from Markdown and SQL shells
PADDED_NUMBERS = re.compile(r"(?m)^[ \t]*-?[\d.]+  +-?[\d.]+\s")
COMMENTS = re.compile(r'("?#.*)\n+("?#.*\n+)++(?=(.+))')  # the first, the last, and the line below
ONE_COLUMN_OF_NUMBERS = re.compile(r"[^,;|\t\n]+\n(\s*-?\d[\d.]*(,\d+)?\n)+\s*")
# A quote that opens a tab-separated cell, and does not close it on the same line.
LOOSE_QUOTE = re.compile(r'(?m)(?:^|\t)"(?!(?:[^"\t\n]|"")*"(?:\t|$))')


class Dialect(NamedTuple):
    """How to split a file's text into cells."""

    separator: str
    titles: int = 0  # the title rows of a space-separated table, which would split like any other row
    rewrite: Callable[[str], str] | None = None  # turns the text into one that the separator splits
    quotes: bool = True  # False where a quote is a character like any other
    allows_short_rows: bool = True  # False where nothing shows which cells a short row lacks

    def reader(self, lines: Iterable[str], strict: bool = False, skip_spaces: bool = True) -> Any:
        """Make a `csv.reader` for this dialect. With `skip_spaces`, it drops those that start a cell."""
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=skip_spaces, quoting=quoting, strict=strict
        )


def find_dialect(text: str, separator: str | None, known: Sequence[Column]) -> Dialect:
    """Detect the dialect from a file's first block, the `separator` if given, and a model's columns."""
    sample = text[: text.find("\n", SAMPLE_CHARACTERS) + 1 or None]
    if not separator:
        if ONE_COLUMN_OF_NUMBERS.fullmatch(sample):  # any commas are decimal commas
            separator = ";" if "," in sample else ","
        if len(known) == 1 and fold(sample.partition("\n")[0]) == fold(known[0].name):
            return Dialect(separator or ",")
        if "\t" in sample and 2 * len(PADDED_NUMBERS.findall(sample)) > sample.count("\n"):
            spaced = _space_separated(sample.replace("\t", "  "))  # tabs and spaces, mixed
            if spaced and not spaced.rewrite:
                return spaced._replace(rewrite=lambda text: text.replace("\t", " "))
        separator = separator or _find_separator(sample)

    if separator in (None, " "):
        return _space_separated(sample) or Dialect(separator or ",")
    # Tab-separated text is often saved without escaping its quotes, and then no cell holds a line break.
    if separator == "\t" and '"' in text and LOOSE_QUOTE.search(text):
        tab_counts = {line.count("\t") for line in text.split("\n") if line}
        return Dialect(separator, quotes=len(tab_counts) > 1)
    return Dialect(separator)


def count_comments(text: str) -> int:
    """Count the lines of `#` comments at the top. A single one is left to be found as a title or a header."""
    found = COMMENTS.match(text)
    if not found:
        return 0
    first, last, below = found.groups()
    if _split_alike(first, below) and not first.startswith("# "):  # rows such as #ff0000,red
        return 0
    has_number = any(map(PLAIN_NUMBER.fullmatch, re.split(rf'[{SEPARATORS}" ]', below)))
    may_be_header = has_number and (_split_alike(last, below) or len(last.split()) == len(below.split()))
    return text.count("\n", 0, found.start(2) if may_be_header else found.end())


def read_head(text: str, dialect: Dialect) -> list[Record]:
    """Split the first rows that are not empty."""
    lines = (found[0] for found in re.finditer(r".*\n", text))  # StringIO would copy the whole block
    reader = dialect.reader(lines)
    head = []
    line = 1
    with suppress(csv.Error):  # the splitter will meet it too, and name the line
        for row in islice(reader, 10 * HEAD_ROWS):
            if filled_length(row) and not is_filler(row, 1):
                head.append((line, row))
            line = reader.line_num + 1
            if len(head) == HEAD_ROWS:
                break
    return head


def is_filler(row: list[str], width: int) -> bool:
    """Detect a line of framing, or a blank line. In a table of one column, that is an empty cell instead."""
    if len(row) > 1:
        return False
    return bool(FRAMING.fullmatch("".join(row))) or (width > 1 and not filled_length(row))


def has_row_names(text: str, rows: list[list[str]]) -> bool:
    """Detect the quoted row numbers of R's `write.table`, which have no cell in the header."""
    if not re.match(r'".*"\n"1"', text):
        return False
    return all(
        row[0] == str(number) and len(row) == len(rows[0]) + 1 for number, row in enumerate(rows[1:], 1)
    )


def has_remark(row: list[str], width: int) -> bool:
    """Detect words such as "Provisional" after a full row of numbers. They cannot have shifted its cells."""
    return len(row) > width and row[width].isalpha() and not re.search("[A-Za-z]", "".join(row[:width]))


def _split_alike(line: str, other: str) -> bool:
    """Tell whether some separator cuts two lines into equally many cells."""
    return any(line.count(separator) == other.count(separator) > 0 for separator in SEPARATORS)


def _find_separator(text: str) -> str | None:
    """Find the separator that splits the most rows, and most evenly. Return None if spaces may do better."""
    best = None
    best_score = 0
    is_rare = False
    for separator in SEPARATORS:
        head = read_head(text, Dialect(separator)) if separator in text else []
        lengths = Counter(len(row) for _, row in head if len(row) > 1)
        score = lengths.total() + max(lengths.values(), default=0)
        if score > best_score:
            best = separator
            best_score = score
            is_rare = 2 * lengths.total() < len(head)  # as a comma in a title is
    return None if is_rare and _space_separated(text) else best


def _space_separated(text: str) -> Dialect | None:
    """Detect a table whose cells are set apart by spaces. Return None for one column of phrases."""
    head = read_head(text, Dialect(" "))
    if not head:
        return None
    rows = [row[: filled_length(row)] for _, row in head]
    if has_row_names(text, rows):
        return Dialect(" ")
    all_lines = text.split("\n")
    lines = [all_lines[line - 1].rstrip() for line, _ in head]
    width = mode(map(len, rows[len(rows) // 2 :]))
    are_padded = ["  " in line.lstrip() for line in lines]
    is_aligned = 2 * sum(are_padded) > len(lines)

    # The data starts with two full rows that have numbers.
    have_numbers = [any(map(PLAIN_NUMBER.fullmatch, row)) for row in rows]
    are_data = [len(row) == width and has_number for row, has_number in zip(rows, have_numbers, strict=True)]
    start = next((i for i in range(len(rows)) if all(are_data[i : i + 2])), 0)

    # The header is a full row of words above it. A title may have as many words, but it is not padded,
    # and it often has punctuation.
    above = range(min(start or 4, MAX_TITLES, len(rows)))
    headers = [i for i in above if len(rows[i]) == width and not have_numbers[i]]
    if is_aligned:
        headers = [i for i in headers if are_padded[i]] or headers[-1:]
    elif start:
        headers = [i for i in headers if re.fullmatch(r"[\w .\"]+", lines[i])][-1:] or headers
    titles = headers[0] if headers else start

    if is_aligned:
        # A row with more or fewer words has a cell with spaces, or an empty one. Only widths can tell which.
        end = len(lines) - are_padded[::-1].index(True)
        is_even = all(len(row) == width or has_remark(row, width) for row in rows[start or titles : end])
        by_spaces = Dialect(" ", titles, allows_short_rows=False) if width > 1 else None
        if is_even and (headers or not titles):
            return by_spaces
        return _fixed_width(lines[:end]) or by_spaces

    is_even = sum(len(row) != width for row in rows[titles:]) <= len(rows) // 20
    is_table = (width > 2 and not titles) or (start and headers) or all(map(PLAIN_NUMBER.fullmatch, rows[-1]))
    return Dialect(" ", titles) if width > 1 and is_even and is_table else None


def _fixed_width(lines: Sequence[str]) -> Dialect | None:
    """Detect fixed-width columns by the gutters of two or more spaces that run down the whole table."""
    length = max(map(len, lines))
    is_space = np.array([list(line.ljust(length)) for line in lines]) == " "
    titles = min(len(lines) // 2, 10)  # at first, assume that these may all be titles
    is_free = np.asarray(is_space[titles:].all(axis=0))
    # As bytes, the mask can be searched for runs of True between two False.
    gutters = [run.span() for run in re.finditer(rb"(?<=\0)\x01{2,}(?=\0)", is_free.tobytes())]
    if not gutters:
        return None
    # Take in the rows above for as long as they leave some of each gutter free.
    while titles and all((is_free & is_space[titles - 1])[start:end].any() for start, end in gutters):
        titles -= 1
        is_free &= is_space[titles]
    cuts = [start + int(np.flatnonzero(is_free[start:end])[-1]) for start, end in gutters]
    return Dialect("\t", titles, partial(_widths_to_tabs, cuts=cuts), quotes=False)


def _widths_to_tabs(text: str, cuts: Sequence[int]) -> str:
    """Rewrite fixed-width text with tabs. A word that crosses a cut stays whole, as does a title or note."""
    lines = []
    for line in text.replace("\t", " ").split("\n"):
        is_prose = "  " not in line and any(line[cut : cut + 1].strip() for cut in cuts)
        if line and not is_prose:
            ends = [line.rfind(" ", 0, cut + 1) + 1 if cut < len(line) else cut for cut in cuts]
            line = "\t".join(line[start:end].strip() for start, end in pairwise([0, *ends, len(line)]))
        lines.append(line)
    return "\n".join(lines)
