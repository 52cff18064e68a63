"""Rows of cells, a block at a time, without the rows that only decorate a sheet or add it up."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from keras_dnn.errors import Notice
from keras_dnn.tables.cells import packed, rejoined
from keras_dnn.tables.layout import Layout, Request, skipping
from keras_dnn.tables.names import fold, positional
from keras_dnn.tables.totals import MANY_TERMS, count_totals, find_subtotals

Mask = NDArray[np.bool_]
DECORATION = "a title, note, total or repeated header"
PACKED_ROWS, PACKED_BYTES = 100_000, 2**27  # text is packed whenever this much has come in


class Block(NamedTuple):
    cells: pa.Table  # an empty cell is null
    lines: NDArray[np.int64]  # where each row starts in the file
    notices: tuple[Notice, ...] = ()

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], lines: Sequence[int], width: int) -> "Block":
        cells = [
            pa.array([(row[i] or None) if i < len(row) else None for row in rows], pa.string())
            for i in range(width)
        ]
        return cls(pa.table(cells, names=positional(width)), np.array(lines, dtype=np.int64))

    def only(self, rows: Mask) -> "Block":
        return self if rows.all() else Block(self.cells.filter(rows), self.lines[rows], self.notices)

    def top(self) -> list[pa.ChunkedArray]:
        """The first cells of each column, copied so that the rest can be let go."""
        top = self.cells[:200]
        return list(top.take(np.arange(len(top))).columns)

    def row(self, index: int) -> list[str]:
        return [fold(cells[index].as_py() or "") for cells in self.cells.columns]


def join(blocks: Sequence[Block]) -> Block:
    cells, lines, notices = zip(*blocks, strict=True)
    return Block(pa.concat_tables(cells), np.concatenate(lines), sum(notices, ()))


def gathered(
    blocks: Iterable[Block], spelled: Container[int]
) -> tuple[list[Any], NDArray[np.int64], list[Notice]]:
    """Whole columns, with their lines and notices. A long table's numbers are packed, except in `spelled`."""
    parts: list[list[pa.ChunkedArray]] = []
    lines: list[NDArray[np.int64]] = []
    notices: list[Notice] = []
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow casts without Python's lock
        for block, is_last in _enlarged(blocks):
            columns = block.cells.columns
            if parts or not is_last:
                columns = list(
                    pool.map(lambda at, cells: cells if at in spelled else packed(cells), count(), columns)
                )
            parts.append(columns)
            lines.append(block.lines)
            notices += block.notices
    return [rejoined(column) for column in zip(*parts, strict=True)], np.concatenate(lines), notices


def _enlarged(blocks: Iterable[Block]) -> Iterator[tuple[Block, bool]]:
    """Blocks long enough to be worth packing, and whether each is the last."""
    waiting: list[Block] = []
    rows = size = 0
    for block in blocks:
        if rows >= PACKED_ROWS or size >= PACKED_BYTES:
            yield join(waiting), False
            waiting, rows, size = [], 0, 0
        waiting.append(block)
        rows, size = rows + len(block.lines), size + block.cells.get_total_buffer_size()
    yield join(waiting), True


def tidied(blocks: Iterator[Block], layout: Layout, request: Request) -> Iterator[Block]:
    """Yield the rows of data, without notes, totals, repeated headers and empty rows.

    What a sparse row is depends on what follows it, so each block waits for the next.
    """
    block = next(blocks, None)
    fewest_subtotals = 0 if request.all_rows else 2  # in the next block; 0 if there is no need to look
    while block is not None:
        following = next(blocks, None)
        filled = _filled(block)
        is_data = filled >= min(2, max(1, block.cells.num_columns - 1))
        dropped = np.zeros_like(is_data)
        sums = np.zeros_like(is_data)
        if not request.all_rows:
            dropped = _headings(block, is_data, layout.header)
            if following is None:
                dropped |= _footer(block, filled, is_data)
        if fewest_subtotals:
            is_left = (filled > 0) & ~dropped
            sums[np.flatnonzero(is_left)[find_subtotals(block.only(is_left).cells, fewest_subtotals)]] = True
            fewest_subtotals = int(sums.any())
        if following is None:
            is_left = (filled > 0) & ~dropped & ~sums
            if not request.all_rows and (totals := count_totals(block.only(is_left).cells)):
                dropped[np.flatnonzero(is_left)[-totals - 1] + 1 :] = True
            end = np.flatnonzero(filled).max(initial=-1) + 1
        else:
            # An open group waits for its subtotal. A short last block gets rows to compare its total with.
            is_short = len(following.lines) <= MANY_TERMS < len(filled)
            waiting = MANY_TERMS if is_short and not sums.any() else 0
            settled = next(filter(np.any, (sums, is_data)), filled)
            end = max(np.flatnonzero(settled).max(initial=-1) + 1 - waiting, 0)
            following = join([Block(block.cells[end:], block.lines[end:]), following])
        is_here = np.arange(len(filled)) < end
        notices = (
            *block.notices,
            *skipping("a subtotal", layout.place, block.lines[sums]),
            *skipping(DECORATION, layout.place, block.lines[dropped & ~sums & (filled > 0) & is_here]),
        )
        is_row = (filled > 0) | request.keeps_empty_rows
        yield block._replace(notices=notices).only(is_row & is_here & ~dropped & ~sums)
        block = following


def _filled(block: Block) -> NDArray[np.int64]:
    """How many cells of each row hold something, counting up to two."""
    filled = np.zeros(len(block.lines), dtype=np.int64)
    for cells in block.cells.columns:
        if (filled >= 2).all():
            break
        filled += np.asarray(pc.invert(pc.ascii_is_space(cells)).fill_null(False))
    return filled


def _headings(block: Block, is_data: Mask, header: Sequence[str]) -> Mask:
    """Repeats of the header, with the titles and empty rows above them."""
    found = np.zeros(len(is_data), dtype=bool)
    if named := [position for position, cell in enumerate(header) if cell]:
        suspects = pc.starts_with(pc.ascii_ltrim_whitespace(block.cells[named[-1]]), header[named[-1]])
        if pc.any(suspects).as_py():  # a label such as "spam" may be its column's name too
            first = pc.starts_with(
                pc.ascii_ltrim_whitespace(block.cells[named[0]]), header[named[0]][:1], ignore_case=True
            )
            suspects = pc.and_(suspects, first)
        folded = [fold(cell) for cell in header]
        for row in np.flatnonzero(suspects.fill_null(False)).tolist():
            if block.row(row) == folded:
                found[row] = True
                while row and not is_data[row := row - 1]:
                    found[row] = True
    return found


def _footer(block: Block, filled: NDArray[np.int64], is_data: Mask) -> Mask:
    """Notes at the end that an empty row sets apart from the data."""
    found = np.zeros(len(filled), dtype=bool)
    rows = np.flatnonzero(filled)
    if is_data.any():
        notes = rows[rows >= np.flatnonzero(is_data)[-1]]
        is_apart = np.logical_or.accumulate(np.diff(block.lines[notes]) > 1)
        for above, row in zip(notes[:-1][is_apart], notes[1:][is_apart], strict=True):
            if re.search(r"\D[ :]\S", block.row(row)[0]):
                found[above + 1 : row + 1] = True
    return found
