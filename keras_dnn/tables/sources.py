"""Open a table of any supported type, which is detected from its content and not from its name."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.files import expand_home
from keras_dnn.tables.blocks import Block
from keras_dnn.tables.delimited import read_delimited
from keras_dnn.tables.layout import Layout, ReadOptions
from keras_dnn.tables.typed import as_frame, read_folder, read_frame, read_parquet
from keras_dnn.tables.values import HINT_ROWS, Hints
from keras_dnn.tables.workbooks import read_sheet

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame  # or a polars or Arrow table

MAX_LINE = 16_000_000  # characters
BLOCK_BYTES = 2**19  # counted as characters. Larger blocks are faster, and take more memory
WIDE_BLOCK_BYTES = 2**22  # each column of a block has a fixed cost, so long lines come in larger blocks
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # With more, short files would get wrong guesses.

# The first bytes of each type of file.
GZIP = b"\x1f\x8b"
PARQUET = b"PAR1\x15"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(source: Source, options: ReadOptions) -> Iterator[tuple[Layout, Hints, Iterator[Block]]]:
    """Open a table, and give its layout, its hints and its blocks. The first block always has rows."""
    with ExitStack() as stack:
        with _as_input_errors(source):
            layout, blocks = _read(source, options, stack)
        blocks = _from_first_row(source, blocks)
        first = next(blocks)
        hints = Hints(layout.separator, options.decimal, options.date_order, first.copy_top(HINT_ROWS))
        yield layout, hints, chain([first], blocks)


def _read(source: Source, options: ReadOptions, stack: ExitStack) -> tuple[Layout, Iterator[Block]]:
    """Call the reader for this type of source. `stack` closes the files that are opened."""
    frame = as_frame(source)
    if frame is not None:
        return read_frame(frame, options)
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Give the path of a file, or a DataFrame; got a {type(source).__name__}.")

    path = expand_home(source)
    if str(source) == "-":
        stream: Any = sys.stdin.buffer
    elif path.is_dir():
        return read_folder(path, options)
    elif path.exists():
        stream = stack.enter_context(path.open("rb"))
    else:
        raise FileNotFoundError(f"There is no file {str(source)!r}.")
    if not hasattr(stream, "peek"):
        stream = io.BufferedReader(stream)
    if stream.peek(4).startswith(GZIP):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))

    start = stream.peek(4)
    if start.startswith(WORKBOOKS):
        return read_sheet(stream.read(), options)
    if options.sheet is not None:
        raise InputError(
            f"Only a workbook has sheets, and {source} is not one. Leave out ", Option("sheet"), "."
        )
    if start.startswith(PARQUET):
        return read_parquet(stream if stream.seekable() else io.BytesIO(stream.read()), options)
    stream = io.BufferedReader(stream, BLOCK_BYTES)
    stack.callback(stream.detach)  # or it would close standard input
    encoding = options.encoding or _guess_encoding(stream.peek(BLOCK_BYTES))
    texts = _whole_lines(_decode(stream, encoding, stack), options.block_rows)
    layout, blocks = read_delimited(texts, options)
    if encoding == "cp1252" and not options.encoding:
        text = "The file is not in UTF-8, and was read as Windows-1252. If its letters look wrong, give its "
        notice = Notice(text, Option("encoding"), ".", topic="encoding")
        layout = replace(layout, notices=(notice, *layout.notices))
    return layout, blocks


def _guess_encoding(start: bytes) -> str:
    """Give the first of ENCODINGS that charset-normalizer finds plausible, or else UTF-8."""
    from charset_normalizer import from_bytes

    whole_characters = start.rstrip(bytes(range(128, 256)))
    matches = from_bytes(whole_characters, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default="utf_8")
    return "utf-8-sig" if encoding == "utf_8" else encoding


def _from_first_row(source: Source, blocks: Iterator[Block]) -> Iterator[Block]:
    """Skip the leading blocks that have no rows, and move their notices to the first that has."""
    notices: tuple[Notice, ...] = ()
    with _as_input_errors(source):
        for block in blocks:
            notices += block.notices
            if len(block.lines):
                yield block._replace(notices=notices)
                yield from blocks
                return
    raise InputError("The table has no data rows.")


@contextmanager
def _as_input_errors(source: Source) -> Iterator[None]:
    """Turn the libraries' errors about a damaged file into InputErrors."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, pa.ArrowException) as error:
        name = source if isinstance(source, str | os.PathLike) else "The table"
        raise InputError(f"{name} is damaged or cut short ({error}). Export it again.") from error


def _decode(stream: IO[bytes], encoding: str, stack: ExitStack) -> Iterator[str]:
    """Decode a stream piece by piece, with \\n for any kind of line ending."""
    try:
        text = io.TextIOWrapper(stream, encoding)
        stack.callback(text.detach)  # or it would close standard input
        while piece := text.read(BLOCK_BYTES):
            yield piece
    except (UnicodeError, LookupError) as error:
        name = encoding.removesuffix("-sig")
        raise InputError(
            f"The file cannot be read in the encoding {name!r}. Save it as CSV in UTF-8, or name it with ",
            Option("encoding"),
            ". Common ones are cp1252, cp1250, cp1251, gbk, shift_jis and cp949.",
        ) from error


def _whole_lines(pieces: Iterator[str], rows: int) -> Iterator[str]:
    """Regroup text into blocks of about `rows` lines, in which every line is whole and ends in \\n."""
    pending: list[str] = []
    size = 0
    for piece in pieces:
        end = piece.rfind("\n") + 1
        line_length = end - piece.rfind("\n", 0, end - 1)
        if end and size + end >= min(WIDE_BLOCK_BYTES, rows * line_length):
            yield "".join([*pending, piece[:end]])
            pending = []
            size = 0
            piece = piece[end:]
        pending.append(piece)
        size += len(piece)
        if size > WIDE_BLOCK_BYTES + BLOCK_BYTES + MAX_LINE:
            raise InputError(f"A line may have at most {MAX_LINE:,} characters. Is this file a table?")

    text = "".join(pending)
    # A preallocated file ends in zeros, and one from DOS in an end mark.
    if text[-3:].rstrip("\n").endswith(("\0", "\x1a")):
        text = text.rstrip("\0\x1a\n")
    if text:
        yield text.removesuffix("\n") + "\n"
