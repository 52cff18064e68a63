"""Blocks of rows: skip the rows that are not data, and join the rest into whole columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import Notice, Option
from keras_dnn.tables.cells import concat_parts, pack_numbers
from keras_dnn.tables.layout import Layout, ReadOptions, skipped_notices
from keras_dnn.tables.names import fold, positional
from keras_dnn.tables.second_table import find_second_table
from keras_dnn.tables.strings import Mask
from keras_dnn.tables.totals import MANY_TERMS, count_totals, find_subtotals

# Text is packed into numbers whenever this much has come in. Less saves memory, and more saves time.
PACKED_ROWS = 100_000
PACKED_BYTES = 2**27


class Block(NamedTuple):
    """Consecutive rows of a table."""

    cells: pa.Table  # an empty cell is null
    lines: NDArray[np.int64]  # where each row starts in the file
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> "Block":
        """Make a block from rows of text, cut or padded to `width` cells."""
        columns = []
        for i in range(width):
            cells = [row[i] if i < len(row) and row[i] else None for row in rows]
            columns.append(pa.array(cells, pa.string()))
        return cls(pa.table(columns, names=positional(width)), np.array(lines, dtype=np.int64))

    def filter(self, rows: Mask) -> "Block":
        """Keep the rows that are flagged."""
        return self if rows.all() else Block(self.cells.filter(rows), self.lines[rows], self.notices)

    def copy_top(self, rows: int) -> list[pa.ChunkedArray]:
        """Copy the first cells of each column. A slice would keep the whole block in memory."""
        top = self.cells[:rows]
        return list(top.take(np.arange(len(top))).columns)

    def folded_row(self, index: int) -> list[str]:
        """Return one row's text, without letter case and padding."""
        return [fold(cells[index].as_py() or "") for cells in self.cells.columns]


def gather_columns(
    blocks: Iterable[Block], as_text: Sequence[bool]
) -> tuple[list[Any], NDArray[np.int64], list[Notice]]:
    """Join blocks into whole columns, and return those with the rows' lines and the notices.

    To save memory, a long table's numbers are packed into floats as they come, except where `as_text`.
    """

    def pack(cells: pa.ChunkedArray, stays_text: bool) -> pa.ChunkedArray:
        return cells if stays_text else pack_numbers(cells)

    parts: list[list[pa.ChunkedArray]] = []
    lines = []
    notices: list[Notice] = []
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow casts without Python's lock
        for block, is_last in _enlarge(blocks):
            columns = block.cells.columns
            if parts or not is_last:  # a table of one block is too short to be worth packing
                columns = list(pool.map(pack, columns, as_text))
            parts.append(columns)
            lines.append(block.lines)
            notices += block.notices
    return [concat_parts(column) for column in zip(*parts, strict=True)], np.concatenate(lines), notices


def keep_data_rows(blocks: Iterator[Block], layout: Layout, options: ReadOptions) -> Iterator[Block]:
    """Yield the blocks without notes, totals, repeated headers, empty rows and any second table.

    Whether a block's last rows are data depends on what follows, so they are carried over to the next block.
    """
    # The first block must show two subtotals, and later ones one. After a block with none, the search ends.
    min_subtotals = 2
    block = next(blocks, None)
    while block is not None:
        filled_cells = _count_filled(block)
        end = None
        if not options.all_rows:
            end = find_second_table(block.cells, block.lines, filled_cells, layout.header)
        if end:
            block = _first_table(block, end, layout.place)
            filled_cells = filled_cells[:end]
        following = None if end else next(blocks, None)
        is_filled = filled_cells > 0
        is_data = filled_cells >= (2 if block.cells.num_columns > 2 else 1)
        is_note = np.zeros_like(is_data)  # or a title, a repeated header or a final total
        is_subtotal = np.zeros_like(is_data)

        if not options.all_rows:
            is_note = _find_repeated_headers(block, is_data, layout.header)
            if following is None:
                is_note |= _find_footnotes(block, is_filled, is_data)
            if min_subtotals:
                is_left = is_filled & ~is_note
                subtotals = find_subtotals(block.filter(is_left).cells, min_subtotals)
                is_subtotal[np.flatnonzero(is_left)[subtotals]] = True
                min_subtotals = 1 if subtotals else 0
            if following is None:
                is_left = is_filled & ~is_note & ~is_subtotal
                if totals := count_totals(block.filter(is_left).cells):
                    last_data_row = np.flatnonzero(is_left)[-totals - 1]
                    is_note[last_data_row + 1 :] = True

        if following is None:
            end = _end_of(is_filled)
        else:
            # Carry over the rows of an unfinished group, or else the sparse rows, which may be titles.
            end = _end_of(is_subtotal) or _end_of(is_data) or _end_of(is_filled)
            if len(following.lines) <= MANY_TERMS < len(block.lines) and not is_subtotal.any():
                end = max(end - MANY_TERMS, 0)  # a short last block needs rows to compare its total with
            following = _join([Block(block.cells[end:], block.lines[end:]), following])

        is_candidate = (np.arange(len(block.lines)) < end) & ~is_subtotal
        note_lines = block.lines[is_candidate & is_note & is_filled]
        notices = (
            *block.notices,
            *skipped_notices("a subtotal", layout.place, block.lines[is_subtotal]),
            *skipped_notices("a title, note, total or repeated header", layout.place, note_lines),
        )
        is_kept = is_candidate & ~is_note & (is_filled | options.keeps_empty_rows)
        yield block._replace(notices=notices).filter(is_kept)
        block = following


def _first_table(block: Block, end: int, place: str) -> Block:
    """Cut a block before the position `end`, with a notice that the rest is a second table."""
    last = int(block.lines[end - 1])
    text = f"Left out everything below {place} {last}, where a second table starts. To read it as data, use "
    notices = [notice for notice in block.notices if (notice.line or 0) <= last]
    notices.append(Notice(text, Option("all_rows", True), ".", topic="second table", line=last + 1))
    return Block(block.cells[:end], block.lines[:end], tuple(notices))


def _join(blocks: Sequence[Block]) -> Block:
    cells, lines, notices = zip(*blocks, strict=True)
    return Block(pa.concat_tables(cells), np.concatenate(lines), sum(notices, ()))


def _enlarge(blocks: Iterable[Block]) -> Iterator[tuple[Block, bool]]:
    """Join blocks until they are worth packing, and yield each with whether it is the last."""
    pending: list[Block] = []
    rows = size = 0
    for block in blocks:
        if rows >= PACKED_ROWS or size >= PACKED_BYTES:
            yield _join(pending), False
            pending = []
            rows = size = 0
        pending.append(block)
        rows += len(block.lines)
        size += block.cells.get_total_buffer_size()
    yield _join(pending), True


def _end_of(rows: Mask) -> int:
    """Return the position after the last flagged row, or 0 if there is none."""
    return int(np.flatnonzero(rows).max(initial=-1)) + 1


def _count_filled(block: Block) -> NDArray[np.int64]:
    """Count the cells of each row that hold something. Counts above two are not exact."""
    counts = np.zeros_like(block.lines)
    for cells in block.cells.columns:
        if (counts >= 2).all():
            break
        counts += np.asarray(pc.invert(pc.ascii_is_space(cells)).fill_null(False))
    return counts


def _find_repeated_headers(block: Block, is_data: Mask, header: Sequence[str]) -> Mask:
    """Flag the repeats of the header, with the titles and empty rows above them."""
    found = np.zeros_like(is_data)
    named = [position for position, cell in enumerate(header) if cell]
    if not named:
        return found

    # Comparing whole rows is slow, so narrow them down by the last named column. That is often a target,
    # whose label ("spam") may be its name too, so narrow them further by the first column's first letter.
    first, last = named[0], named[-1]
    suspects = pc.starts_with(pc.ascii_ltrim_whitespace(block.cells[last]), header[last])
    if not pc.any(suspects).as_py():
        return found
    first_cells = pc.ascii_ltrim_whitespace(block.cells[first])
    suspects = pc.and_(suspects, pc.starts_with(first_cells, header[first][:1], ignore_case=True))

    folded = [fold(cell) for cell in header]
    for row in np.flatnonzero(suspects.fill_null(False)).tolist():
        if block.folded_row(row) == folded:
            top = row
            while top and not is_data[top - 1]:
                top -= 1
            found[top : row + 1] = True
    return found


def _find_footnotes(block: Block, is_filled: Mask, is_data: Mask) -> Mask:
    """Flag the phrases after the last row of data that an empty line sets apart from it."""
    found = np.zeros_like(is_data)
    if not is_data.any():
        return found
    rows = np.flatnonzero(is_filled)
    rows = rows[rows >= _end_of(is_data) - 1]
    is_apart = np.logical_or.accumulate(np.diff(block.lines[rows]) > 1)
    for above, row in zip(rows[:-1][is_apart], rows[1:][is_apart], strict=True):
        if re.search(r"\D[ :]\S", block.folded_row(row)[0]):
            found[above + 1 : row + 1] = True
    return found
