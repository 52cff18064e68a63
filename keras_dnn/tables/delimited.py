"""Read CSV and its relatives. Arrow splits the regular blocks quickly, and Python's csv module the others."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.blocks import Block, keep_data_rows
from keras_dnn.tables.dialects import (
    Dialect,
    count_comments,
    find_dialect,
    has_remark,
    has_row_names,
    is_filler,
    read_head,
)
from keras_dnn.tables.header import Record, find_header
from keras_dnn.tables.layout import Layout, ReadOptions, check_width, filled_length, skipped_notices
from keras_dnn.tables.names import listing, positional
from keras_dnn.tables.strings import any_match

THREADED_CHARACTERS = 2**21  # in a shorter block, threads cost more than they save


def read_delimited(texts: Iterator[str], options: ReadOptions) -> tuple[Layout, Iterator[Block]]:
    """Find the dialect and the header in the first block of text, and split all blocks into cells."""
    text = next(texts, "").lstrip("\ufeff")
    _refuse_other_formats(text)
    separator = _parse_separator(options.separator) if options.separator else None
    if declared := re.match(r'"?sep=(.)"?\n', text):  # a first line written for Excel
        separator = separator or _parse_separator(declared[1])
        text = text[declared.end() :]
    comments = 0 if options.all_rows else count_comments(text)
    text = text.split("\n", comments)[-1]
    lines_cut = bool(declared) + comments

    dialect = find_dialect(text, separator, options.known)
    if dialect.rewrite:
        text = dialect.rewrite(text)
        texts = map(dialect.rewrite, texts)
    head = read_head(text, dialect)
    if has_row_names(text, [row for _, row in head]):
        text = '""' + dialect.separator + text
        head = read_head(text, dialect)
    check_width(max((len(row) for _, row in head), default=0))
    numbered = [(line + lines_cut, row) for line, row in head]
    names, captions, data_start, notices = find_header(numbered, options, "line", dialect.titles)
    notices = skipped_notices("a comment", "line", range(lines_cut - comments + 1, lines_cut + 1)) + notices

    lengths = [len(row) for _, row in head[data_start:]] or [len(names)]
    fields = max(filled_length(names), mode(lengths))
    if not names and sum(length > fields for length in lengths) > 1:  # ragged, with no header to go by
        fields = max(lengths)
    width = min(fields, len(names)) if names else fields
    layout = Layout.of(names, width, separator=dialect.separator, notices=notices, captions=captions)

    if data_start == len(head):
        lines_above = text.count("\n")
    elif data_start:
        line, row = head[data_start - 1]
        lines_above = line + "".join(row).count("\n")
    else:
        lines_above = 0
    texts = chain([text.split("\n", lines_above)[-1]], texts)
    blocks = Splitter(texts, dialect, fields, width, lines_cut + lines_above + 1).blocks()
    return layout, keep_data_rows(blocks, layout, options)


@dataclass
class Splitter:
    """Splits blocks of text into cells, keeps count of the lines, and refuses rows of the wrong length."""

    texts: Iterator[str]
    dialect: Dialect
    fields: int  # the number of fields in a usual row
    width: int  # the fields that are columns; any others come from a trailing separator
    line: int  # the number of the next line
    is_ragged: bool = False  # short rows have been seen more than once

    def blocks(self) -> Iterator[Block]:
        """Yield a Block for each text."""
        if self.dialect.quotes:
            self.texts = _cut_outside_quotes(self.texts)
        for text in filter(None, self.texts):
            if block := self._split_with_arrow(text):
                yield block
            else:
                yield from self._split_with_python(text)

    def _split_with_arrow(self, text: str) -> Block | None:
        """Split a block that holds nothing but full, properly quoted rows. Return None for any other."""
        separator = self.dialect.separator
        if separator == " ":
            return None
        has_quotes = self.dialect.quotes and '"' in text
        names = positional(self.fields)
        data = pa.scalar(text).as_buffer()  # Arrow's own memory, which its threads can free without Python
        reading = arrow_csv.ReadOptions(
            column_names=names,
            block_size=max(2**20, 1000 * self.fields),
            use_threads=len(text) > THREADED_CHARACTERS,
        )
        parsing = arrow_csv.ParseOptions(
            delimiter=separator, quote_char='"' if has_quotes else False, newlines_in_values=has_quotes
        )
        as_text = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        )
        try:
            cells = arrow_csv.read_csv(pa.BufferReader(data), reading, parsing, as_text)
        except pa.ArrowInvalid:
            return None

        line_count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        heights = np.ones(len(cells), np.int64)  # the lines that each row takes
        if has_quotes:
            # Arrow overlooks stray quotes. Checking is slow, so it is done only where there is a sign of one.
            has_line_breaks = len(cells) != line_count
            is_suspect = has_line_breaks or f'{separator} "' in text or "\n" in (cells[-1][-1].as_py() or "")
            if is_suspect and not _is_properly_quoted(text, separator):
                return None
            if has_line_breaks:
                for column in cells.columns:
                    heights += np.asarray(pc.count_substring(column, "\n").fill_null(0))
        has_extra_cells = any(column.null_count < len(cells) for column in cells.columns[self.width :])
        if has_extra_cells or heights.sum() != line_count:
            return None
        lines = self.line + heights.cumsum() - heights
        self.line += line_count
        return Block(cells.select(range(self.width)), lines)

    def _split_with_python(self, text: str) -> Iterator[Block]:
        """Split a block row by row, allowing for blank lines, remarks and rows that are too long or short."""
        rows = {line: row for line, row in self._records(text) if not is_filler(row, self.width)}
        notices = self._cut_remarks(rows) if self.dialect.separator == " " else ()
        filled = {line: row for line, row in rows.items() if filled_length(row)}
        notices += self._check_short_rows(filled)
        yield Block.of(list(rows.values()), list(rows), self.width)._replace(notices=notices)
        # Check only after the yield, because a second table, which may be wider, ends the reading there.
        # Otherwise `keep_data_rows` reads ahead, so the error still comes before it passes the block on.
        self._check_long_rows(filled)

    def _cut_remarks(self, rows: dict[int, list[str]]) -> tuple[Notice, ...]:
        """Remove the words after the last column from `rows`, in place."""
        lines = [line for line, row in rows.items() if has_remark(row, self.width)]
        if not lines:
            return ()
        for line in lines:
            del rows[line][self.width :]
        text = f"Skipped a remark after the last column on line {listing(lines)}."
        return (Notice(text, topic="skipped", line=lines[0]),)

    def _check_long_rows(self, rows: dict[int, list[str]]) -> None:
        """Refuse a row with too many fields, unless its extra, empty field is a trailing separator."""
        # It is one if several rows have it, and if it cannot be an empty last cell that was shifted.
        is_repeated = sum(len(row) > self.fields for row in rows.values()) > 1
        may_trail = is_repeated and not any(
            len(row) == self.fields and filled_length(row) < self.width for row in rows.values()
        )
        for line, row in rows.items():
            if filled_length(row) > self.width or (len(row) > self.fields and not may_trail):
                raise self._length_error(
                    line, row, f"Put quotes round a value that holds {self.dialect.separator!r}"
                )

    def _check_short_rows(self, rows: dict[int, list[str]]) -> tuple[Notice, ...]:
        """Refuse a single short row. Several are allowed, as some programs omit trailing empty cells."""
        lines = [line for line, row in rows.items() if 1 < len(row) < self.width]
        if not lines:
            return ()
        self.is_ragged |= len(lines) > 1
        first = lines[0]
        if not (self.is_ragged and self.dialect.allows_short_rows):
            raise self._length_error(
                first, rows[first], f"Add a {self.dialect.separator!r} for each empty cell"
            )
        text = f"Too few fields on line {listing(lines)}: the last cells were read as missing."
        return (Notice(text, topic="short rows", line=first),)

    def _records(self, text: str) -> Iterator[Record]:
        """Yield the rows of this text, and of the next ones while a quoted cell is still open at the end."""
        lines = list(io.StringIO(text))

        def feed() -> Iterator[str]:
            yield from lines.copy()
            for more in self.texts:
                added = list(io.StringIO(more))
                lines.extend(added)
                yield from added
            raise csv.Error  # the file has ended inside a quote

        # Cells keep their padding, as they do with Arrow, unless it separates them or hides a quote.
        separator = self.dialect.separator
        skip_spaces = separator == " " or bool(re.search(rf'(?m)(^|{re.escape(separator)}) +"', text))
        reader = self.dialect.reader(feed(), skip_spaces=skip_spaces)
        done = 0
        try:
            while done < len(lines):
                row = next(reader)
                # Two stray quotes would swallow the rows between them, so read such a row again, strictly.
                if reader.line_num > done + 1:
                    next(self.dialect.reader(lines[done : reader.line_num], strict=True))
                yield self.line + done, row
                done = reader.line_num
        except csv.Error:
            line = self.line + done
            raise InputError(
                f"Line {line} opens a quote that is not closed, or has a cell of more than "
                f"{csv.field_size_limit():,} characters. Correct that line.",
                line=line,
            ) from None
        self.line += done

    def _length_error(self, line: int, row: list[str], remedy: str) -> InputError:
        text = f"Line {line} has {len(row)} fields, but the table has {self.width} columns. {remedy}"
        return InputError(text, ", or give the right ", Option("separator"), ".", line=line)


def _refuse_other_formats(text: str) -> None:
    """Raise an InputError for binary data, JSON, XML, HTML, PDF or ARFF."""
    start = text[:1000]
    if 3 * start.count("\0") > len(start):
        raise InputError("The file is binary. Save it as CSV in UTF-8, or give its ", Option("encoding"), ".")
    if re.match(r"(?:\s|%.*\n)*+@relation\s", text, re.IGNORECASE):
        raise InputError("The file is in Weka's ARFF format. Save it as CSV, or load it with scipy.io.arff.")
    if re.match(r'\s*(\[\s*\{|\{\s*"|<\?xml|<!doctype|<html|%pdf)', text, re.IGNORECASE):
        raise InputError("The file holds JSON or a document, not a table. Save it as CSV, xlsx or Parquet.")


def _parse_separator(separator: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"The separator must be one ASCII character, 'tab' or 'space'; got {separator!r}.")
    return separator


def _cut_outside_quotes(texts: Iterator[str]) -> Iterator[str]:
    """Move the last row of a block to the next block, if it seems to end inside a quoted cell."""
    text = next(texts, "")
    for following in texts:
        end = len(text)
        is_open = '"' in text and text.count('"') % 2 == 1
        # Step back line by line to the one that opened the quote, but no further than a cell can be long.
        while is_open and end > max(0, len(text) - csv.field_size_limit()):
            start = text.rfind("\n", 0, end - 1) + 1
            is_open = text.count('"', start, end) % 2 == 0
            end = start
        if is_open:
            end = len(text)
        yield text[:end]
        text = text[end:] + following
    yield text


def _is_properly_quoted(text: str, separator: str) -> bool:
    """Tell whether each quote opens a cell, closes it, or is doubled inside it, as RFC 4180 requires."""
    ends = rf"\x{ord(separator):02x}\n"
    return any_match(pa.array([text]), rf'^(?:(?:"(?:[^"]|"")*"|[^"{ends}]*)[{ends}])*$')
