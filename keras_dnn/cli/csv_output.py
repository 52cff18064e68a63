"""Write CSV that is safe to open in a spreadsheet. Arrow's own writer would quote every label."""

from collections.abc import Iterable
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from keras_dnn.cli.console import printable
from keras_dnn.tables.strings import concat, matches

# A spreadsheet runs a cell that matches FORMULA. Those that also match HARMLESS are left as they are.
FORMULA = r"^[\t\r]|^[\s\x{a0}]*[=+\-@＝＋－＠]"
SPACE = r"[ \x{a0}\x{202f}]"
NUMBER = rf"[$€£]?{SPACE}?(\d|[.,]\d)([\d.,']|{SPACE})*([eE][+-]?\d+)?[%$€£]?"
HARMLESS = rf"^\s*[+-]({NUMBER})?\s*$"  # a signed number, or a lone sign
NEEDS_QUOTES = r'[",;\t\r\n]'  # in some countries, a spreadsheet splits at semicolons


def write_csv(frames: Iterable[pd.DataFrame], stream: IO[bytes], add_bom: bool = False) -> int:
    """Write the frames as one table in UTF-8, and return how many cells were escaped as formulas.

    Excel garbles all but ASCII in a file without a byte-order mark. With `add_bom`, the mark is added if the
    text needs it. The stream must then be seekable, since that may show only in a later frame.
    """
    formulas = 0

    def write(lines: str) -> None:
        nonlocal add_bom
        if add_bom and not lines.isascii():  # start again: the mark, then all that was written so far
            stream.seek(0)
            lines = f"\ufeff{stream.read().decode()}{lines}"
            stream.seek(0)
            add_bom = False
        if stream.isatty():
            lines = printable(lines)
        stream.write(f"{lines}\n".encode())
        stream.flush()

    for number, frame in enumerate(frames):
        if number == 0:
            header, formulas = _escape(pa.array(list(frame), pa.string()))
            write(_join(header, ","))
        columns = []
        for _, values in frame.items():
            cells = pa.table({"cells": values})["cells"].cast(pa.string()).combine_chunks()
            if values.dtype.kind != "f":
                cells, count = _escape(cells)
                formulas += count
            columns.append(cells)
        rows = pc.binary_join_element_wise(*columns, ",")
        write(_join(rows, "\n"))
    return formulas


def _escape(cells: pa.Array) -> tuple[pa.Array, int]:
    """Quote the cells that need it, and escape formulas. Return the cells and the count of formulas.

    An apostrophe in front tells a spreadsheet that a cell is text.
    """
    cells = cells.fill_null("")
    is_formula = matches(cells, FORMULA) & ~matches(cells, HARMLESS)
    cells = pc.if_else(is_formula, concat("'", cells), cells)
    quoted = concat('"', pc.replace_substring(cells, '"', '""'), '"')
    return pc.if_else(matches(cells, NEEDS_QUOTES), quoted, cells), int(is_formula.sum())


def _join(cells: pa.Array, separator: str) -> str:
    """Join the cells into one string, inside Arrow, which is faster than `str.join`."""
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), separator)[0].as_py())
