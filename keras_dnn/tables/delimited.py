"""CSV and its relatives. Arrow splits the regular blocks, and Python's csv module the others."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.blocks import Block, tidied
from keras_dnn.tables.layout import (
    HEAD_ROWS,
    MOST_TITLES,
    PLAIN,
    Layout,
    Record,
    Request,
    check_width,
    extent,
    find_header,
)
from keras_dnn.tables.names import fold, listing, positional
from keras_dnn.tables.numbers import matches

SEPARATORS = "\t;|,"  # a tie goes to the first, because commas also occur inside values
FRAMING = re.compile(r"```.*|\+?-+(\+-+)+\+?|\(\d+ rows?\)")  # from Markdown and SQL shells
PADDED_NUMBERS = re.compile(r"(?m)^[ \t]*-?[\d.]+  +-?[\d.]+\s")
LOOSE_QUOTE = re.compile(r'(?m)(?:^|\t)"(?!(?:[^"\t\n]|"")*"(?:\t|$))')


class Dialect(NamedTuple):
    separator: str
    titles: int = 0  # the rows above a table between spaces, which would split like any other
    rewrite: Callable[[str], str] | None = None  # makes the text one that the separator splits
    quotes: bool = True  # False where a quote is a character like any other
    may_stop_early: bool = True  # False where the missing cells of a short row could be any

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        return csv.reader(
            lines, delimiter=self.separator, skipinitialspace=True, quoting=quoting, strict=strict
        )


def read_delimited(texts: Iterator[str], request: Request) -> tuple[Layout, Iterator[Block]]:
    text = next(texts, "").lstrip("\ufeff")
    if 3 * text.count("\0", 0, 1000) > len(text[:1000]):
        raise InputError(
            "The file is binary, or UTF-16 without its byte-order mark. Save it as CSV in UTF-8."
        )
    if re.match(r'\s*(\[\s*\{|\{\s*"|<\?xml|<!doctype|<html|%pdf)', text, re.IGNORECASE):
        raise InputError("The file holds JSON or a document, not a table. Save it as CSV, xlsx or Parquet.")
    separator = request.separator and _checked(request.separator)
    if hint := re.match(r'"?sep=(.)"?\n', text):  # written for Excel
        separator, text = separator or _checked(hint[1]), text[hint.end() - 1 :]
    dialect = _find_dialect(text, separator, request)
    if dialect.rewrite:
        text, texts = dialect.rewrite(text), map(dialect.rewrite, texts)
    head = _head(text, dialect)
    if _has_row_names(text, [row for _, row in head]):
        head = _head(text := '""' + dialect.separator + text, dialect)
    check_width(max((len(row) for _, row in head), default=0))
    names, captions, data, notices = find_header(head, request, "line", dialect.titles)
    body = [row for _, row in head[data:]] or [list(names)]
    fields = max(extent(names), _commonest([len(row) for row in body])[0])
    if not names and sum(len(row) > fields for row in body) > 1:  # ragged, with no header to go by
        fields = max(map(len, body))
    width = min(fields, len(names)) if names else fields
    layout = Layout.of(names, width, separator=dialect.separator, notices=notices, captions=captions)

    if data < len(head):
        start = head[data - 1][0] + "".join(head[data - 1][1]).count("\n") if data else 0
        texts = chain([text.split("\n", start)[-1]], texts)
    else:
        start = text.count("\n")
    blocks = Splitter(texts, dialect, fields, width, start + 1).blocks()
    return layout, tidied(blocks, layout, request)


@dataclass
class Splitter:
    texts: Iterator[str]
    dialect: Dialect
    fields: int  # in a usual row
    width: int  # the fields that are columns; any others come from a trailing separator
    line: int  # the next one
    is_ragged: bool = False

    def blocks(self) -> Iterator[Block]:
        self.texts = _cut_outside_quotes(self.texts) if self.dialect.quotes else self.texts
        for text in filter(None, self.texts):
            yield self._regular(text) or self._irregular(text)

    def _regular(self, text: str) -> Block | None:
        """The block, if it holds nothing but full rows."""
        separator, has_quotes = self.dialect.separator, self.dialect.quotes and '"' in text
        if separator == " ":
            return None
        names = positional(self.fields)
        data = pa.scalar(text).as_buffer()  # Arrow's own memory, which its threads can free without Python
        try:
            cells = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(
                    column_names=names,
                    block_size=max(2**20, 1000 * self.fields),
                    use_threads=len(text) > 2**21,
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator, quote_char=has_quotes and '"', newlines_in_values=has_quotes
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        heights = np.ones(len(cells), np.int64)
        if has_quotes and (
            len(cells) != lines or f'{separator} "' in text or "\n" in (cells[-1][-1].as_py() or "")
        ):
            if not _is_quoted_by_the_book(text, separator):
                return None
            for column in cells.columns if len(cells) != lines else ():
                heights += np.asarray(pc.count_substring(column, "\n").fill_null(0))
        if heights.sum() != lines or any(
            extra.null_count < len(cells) for extra in cells.columns[self.width :]
        ):
            return None
        self.line += lines
        return Block(cells.select(range(self.width)), self.line - lines + heights.cumsum() - heights)

    def _irregular(self, text: str) -> Block:
        records = [(line, row) for line, row in self._records(text) if not _is_filler(row, self.width)]
        remarks = [
            line for line, row in records if self.dialect.separator == " " and _has_remark(row, self.width)
        ]
        remarked = set(remarks)
        records = [(line, row[: self.width] if line in remarked else row) for line, row in records]
        filled = [(line, row) for line, row in records if extent(row)]
        # An extra, empty field is a trailing separator if it is a habit, and cannot be a shifted empty cell.
        may_trail = sum(len(row) > self.fields for _, row in filled) > 1 and not any(
            len(row) == self.fields and extent(row) < self.width for _, row in filled
        )
        for line, row in filled:
            if extent(row) > self.width or (len(row) > self.fields and not may_trail):
                self._refuse(line, row, f"Put quotes round a value that holds {self.dialect.separator!r}")
        block = Block.of([row for _, row in records], [line for line, _ in records], self.width)
        if remarks:
            text = f"Skipped a remark after the last column on line {listing([*map(str, remarks)])}."
            block = block._replace(notices=(Notice(text, topic="skipped", line=remarks[0]),))
        if short := [(line, row) for line, row in filled if 1 < len(row) < self.width]:
            self.is_ragged |= len(short) > 1  # some programs leave out the empty cells at a row's end
            if not (self.is_ragged and self.dialect.may_stop_early):
                self._refuse(*short[0], f"Add a {self.dialect.separator!r} for each empty cell")
            lines = listing([str(line) for line, _ in short])
            text = f"Too few fields on line {lines}: the last cells were read as missing."
            return block._replace(
                notices=(*block.notices, Notice(text, topic="short rows", line=short[0][0]))
            )
        return block

    def _records(self, text: str) -> Iterator[Record]:
        """The rows of this text, and of the next ones while a quoted cell is still open at the end."""
        lines, done = list(io.StringIO(text)), 0

        def feed() -> Iterator[str]:
            yield from lines.copy()
            for more in self.texts:
                lines.extend(added := list(io.StringIO(more)))
                yield from added
            raise csv.Error

        reader = self.dialect.reader(feed())
        try:
            while done < len(lines):
                row = next(reader)
                if reader.line_num > done + 1:  # two stray quotes would swallow the rows between them
                    spanned = lines[done : reader.line_num]
                    next(self.dialect.reader(spanned, strict=True))
                yield self.line + done, row
                done = reader.line_num
        except csv.Error:
            raise InputError(
                f"Line {self.line + done} opens a quote that is not closed, or has a cell of more than "
                f"{csv.field_size_limit():,} characters. Correct that line.",
                line=self.line + done,
            ) from None
        self.line += done

    def _refuse(self, line: int, row: list[str], remedy: str) -> None:
        raise InputError(
            f"Line {line} has {len(row)} fields, but the table has {self.width} columns. "
            f"{remedy}, or give the right ",
            *(Option("separator"), "."),
            line=line,
        )


def _cut_outside_quotes(texts: Iterator[str]) -> Iterator[str]:
    """A block that seems to end inside a quoted cell hands that row on to the next."""
    text = next(texts, "")
    for following in texts:
        end, is_open = len(text), '"' in text and text.count('"') % 2 == 1
        while is_open and end > max(0, len(text) - csv.field_size_limit()):
            start = text.rfind("\n", 0, end - 1) + 1
            end, is_open = start, text.count('"', start, end) % 2 == 0
        end = len(text) if is_open else end
        yield text[:end]
        text = text[end:] + following
    yield text


def _is_quoted_by_the_book(text: str, separator: str) -> bool:
    """Whether each quote opens a cell, closes it, or is doubled inside it. Arrow would overlook any other."""
    ends = rf"\x{ord(separator):02x}\n"
    return bool(matches(pa.array([text]), rf'^(?:(?:"(?:[^"]|"")*"|[^"{ends}]*)[{ends}])*$')[0])


def _is_filler(row: list[str], width: int) -> bool:
    """A blank line is no row, except where it is the only way to write an empty cell."""
    return len(row) <= 1 and bool(FRAMING.fullmatch("".join(row)) or (width > 1 and not extent(row)))


def _has_row_names(text: str, rows: list[list[str]]) -> bool:
    """R's write.table numbers the rows, in quotes, and gives that column no place in the header."""
    is_numbered = all(row[0] == str(at) and len(row) == len(rows[0]) + 1 for at, row in enumerate(rows) if at)
    return is_numbered and bool(re.match(r'".*"\n"1"', text))


def _head(text: str, dialect: Dialect) -> list[Record]:
    """The first rows that are not empty."""
    lines = (found[0] for found in re.finditer(r".*\n", text))  # StringIO would copy the whole block
    reader, head, line = dialect.reader(lines), [], 1
    with suppress(csv.Error):  # the splitter will meet it too, and name the line
        for row in islice(reader, 10 * HEAD_ROWS):
            if extent(row) and not _is_filler(row, 1):
                head.append((line, row))
            line = reader.line_num + 1
            if len(head) == HEAD_ROWS:
                break
    return head


def _find_dialect(text: str, separator: str | None, request: Request) -> Dialect:
    top = text[: text.find("\n", 100_000) + 1 or None]
    if (
        not separator
        and len(request.known) == 1
        and fold(top.partition("\n")[0]) == fold(request.known[0].name)
    ):
        return Dialect(";" if _is_one_column_of_numbers(top) and "," in top else ",")
    if not separator and "\t" in top and 2 * len(PADDED_NUMBERS.findall(top)) > top.count("\n"):
        spaced = _between_spaces(top.replace("\t", "  "))  # tabs and spaces, mixed
        if spaced and not spaced.rewrite:
            return spaced._replace(rewrite=lambda text: text.replace("\t", " "))
    separator = separator or _find_separator(top)
    if separator in (None, " "):
        return _between_spaces(top) or Dialect(separator or ",")
    # Text between tabs is often saved with its quotes as they came, and never with a line break in a cell.
    if separator == "\t" and '"' in text and LOOSE_QUOTE.search(text):
        return Dialect(separator, quotes=len({line.count("\t") for line in text.split("\n") if line}) > 1)
    return Dialect(separator)


def _is_one_column_of_numbers(text: str) -> bool:
    return bool(re.fullmatch(r"[^,;|\t\n]+\n(\s*-?\d[\d.]*(,\d+)?\n)+\s*", text))


def _find_separator(text: str) -> str | None:
    """The one that splits the most rows, and splits them most evenly. None if spaces may do better."""
    if _is_one_column_of_numbers(text):  # perhaps with decimal commas
        return ";" if "," in text else ","
    heads = {separator: _head(text, Dialect(separator)) for separator in SEPARATORS if separator in text}
    splits = {separator: [len(row) for _, row in head if len(row) > 1] for separator, head in heads.items()}
    scores = {
        separator: len(lengths) + _commonest(lengths)[1] for separator, lengths in splits.items() if lengths
    }
    best = max(scores, key=scores.__getitem__, default=None)
    is_rare = best is None or 2 * len(splits[best]) < len(heads[best])  # as a comma in a title is
    return None if is_rare and (best is None or _between_spaces(text)) else best


def _between_spaces(text: str) -> Dialect | None:
    """A table whose cells are set apart by spaces. None for one column, whose cells may hold spaces too."""
    head, lines = _head(text, Dialect(" ")), text.split("\n")
    rows, lines = [row[: extent(row)] for _, row in head], [lines[line - 1].rstrip() for line, _ in head]
    if not rows or _has_row_names(text, rows):
        return Dialect(" ") if rows else None
    width = _commonest([len(row) for row in rows[len(rows) // 2 :]])[0]
    are_padded = ["  " in line.lstrip() for line in lines]
    is_aligned = 2 * sum(are_padded) > len(lines)
    have_numbers = [any(map(PLAIN.fullmatch, row)) for row in rows]

    # A title may have as many words as the table has columns, but it is not padded, nor followed by data.
    are_data = [len(row) == width and has for row, has in zip(rows, have_numbers, strict=True)]
    data = next((at for at in range(len(rows)) if all(are_data[at : at + 2])), None)
    above = [at for at in range(min(data or 4, MOST_TITLES)) if at < len(rows) and not have_numbers[at]]
    headers = [at for at in above if len(rows[at]) == width]
    if is_aligned:
        headers = [at for at in headers if are_padded[at]] or headers[-1:]
    elif data:
        headers = [at for at in headers if re.fullmatch(r"[\w .\"]+", lines[at])][-1:] or headers
    titles = headers[0] if headers else data or 0

    if is_aligned:  # where a row with more or fewer words has a cell with spaces, or an empty one
        end = len(lines) - are_padded[::-1].index(True)
        is_even = all(len(row) == width or _has_remark(row, width) for row in rows[data or titles : end])
        by_spaces = Dialect(" ", titles, may_stop_early=False) if width > 1 else None
        starts_well = headers or not titles
        return by_spaces if is_even and starts_well else _fixed_widths(lines[:end]) or by_spaces
    is_even = sum(len(row) != width for row in rows[titles:]) <= len(rows) // 20
    is_table = (width > 2 and not titles) or (data and headers) or all(map(PLAIN.fullmatch, rows[-1]))
    return Dialect(" ", titles) if width > 1 and is_even and is_table else None


def _has_remark(row: list[str], width: int) -> bool:
    """Words after a full row of numbers, such as "Provisional", cannot have shifted it."""
    return len(row) > width and row[width].isalpha() and not re.search("[A-Za-z]", "".join(row[:width]))


def _fixed_widths(lines: Sequence[str]) -> Dialect | None:
    """Columns between gutters that run down the whole table, so that a cell may be empty or hold spaces."""
    titles, length = min(len(lines) // 2, 10), max(map(len, lines))
    is_space = np.array([[character == " " for character in line.ljust(length)] for line in lines])
    free = np.asarray(is_space[titles:].all(axis=0))
    gutters = [gap.span() for gap in re.finditer(rb"(?<=\0)\x01{2,}(?=\0)", free.tobytes())]
    while titles and all((free & is_space[titles - 1])[start:end].any() for start, end in gutters):
        titles -= 1
        free &= is_space[titles]
    cuts = tuple(start + int(np.flatnonzero(free[start:end])[-1]) for start, end in gutters)
    return Dialect("\t", titles, partial(_cut, cuts=cuts), quotes=False) if cuts else None


def _cut(text: str, cuts: Sequence[int]) -> str:
    """Fixed widths as tabs. A word that reaches into a gutter stays whole, as does a title or a note."""

    def cells(line: str) -> list[str]:
        if "  " not in line and any(line[cut : cut + 1].strip() for cut in cuts):
            return [line]
        ends = [line.rfind(" ", 0, cut + 1) + 1 if cut < len(line) else cut for cut in cuts]
        return [line[start:end].strip() for start, end in pairwise([0, *ends, len(line)])]

    return "\n".join(line and "\t".join(cells(line)) for line in text.replace("\t", " ").split("\n"))


def _commonest(lengths: Sequence[int]) -> tuple[int, int]:
    return Counter(lengths).most_common(1)[0]


def _checked(separator: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"The separator must be one ASCII character, 'tab' or 'space'; got {separator!r}.")
    return separator
