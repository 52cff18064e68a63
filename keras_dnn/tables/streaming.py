"""Stream a table for prediction, with the columns that training decided."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.tables.blocks import Block
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.column import Column
from keras_dnn.tables.layout import Layout, Request
from keras_dnn.tables.names import fold, listed, locate, positional
from keras_dnn.tables.sources import Source, opened
from keras_dnn.tables.table import Table, frame_of
from keras_dnn.tables.target import Rows, read_target, rows_with
from keras_dnn.tables.values import UNSETTLED, Hints, convert

BATCH_ROWS = 30_000


def read_batches(
    source: Source,
    columns: Sequence[Column],
    *,
    keep: Iterable[str] = (),
    keep_if_present: str | None = None,
    target: Column | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    all_rows: bool = False,
) -> Iterator[Table]:
    """Read a table some thousands of rows at a time, with the columns that training decided.

    Without a `target`, every row of the file is a row of a batch. With one, rows that lack it are left out.
    """
    used = [column for column in columns if column.kind != "ignored"]
    needed = [*used, target] if target else used
    request = Request(separator, header, sheet, all_rows, needed, BATCH_ROWS, keeps_empty_rows=target is None)
    with opened(source, request) as (layout, blocks):
        first = next(blocks)
        hints = Hints(layout.separator, decimal, date_order, first.top())
        keep = [
            *listed(keep),
            *(name for name in layout.names if fold(name) == fold(keep_if_present or "\0")),
        ]
        at, kept_at = _positions(layout, first, columns, [column.name for column in needed], keep)
        settled = dict.fromkeys(at, UNSETTLED)
        notices = list(layout.notices)
        told: set[str] = set()
        ready = None  # each batch waits for the next, so that the last can carry the closing notices
        for block in chain([first], blocks):
            notices += block.notices
            if not len(block.lines):
                continue
            cells = {name: Cells(block.cells[i], block.lines, layout.place) for name, i in at.items()}
            rows: Rows = slice(None)
            values, answers = {}, None
            if target:
                name = target.name
                answers, said, settled[name] = read_target(target, cells[name], hints, settled[name])
                rows, left_out = rows_with(answers, cells[name])
                answers = answers[rows].reset_index(drop=True)
                notices += said + left_out
            for column in used:
                name = column.name
                found, _, said, settled[name] = convert(column, cells[name], hints, settled[name])
                values[name] = found[rows]
                notices += [notice for notice in said if notice not in told]
                told.update(said)
            if not len(lines := block.lines[rows]):
                continue
            kept = {
                name: Cells(block.cells[i]).written.to_pandas().array[rows] for name, i in kept_at.items()
            }
            gaps = {name: int(pd.isna(found).sum()) for name, found in values.items()}
            if ready:
                yield ready
            frame, carried = frame_of(values, len(lines)), frame_of(kept, len(lines))
            ready, notices = (
                Table(frame, tuple(columns), gaps, lines, notices, answers, target, kept=carried),
                [],
            )
    if ready is None:
        raise InputError(f"The target {needed[-1].name!r} is empty in every row.", column=needed[-1].name)
    yield replace(ready, notices=ready.notices + notices)


def _positions(
    layout: Layout, block: Block, columns: Sequence[Column], needed: Sequence[str], keep: Sequence[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Where the needed columns are, and those to keep."""
    trained = [column.name for column in columns]
    names = layout.names if any(layout.header) else _names_by_position(block, trained)
    at = dict(zip(needed, locate(needed, names, trained), strict=True))
    layout.refuse_unsaved(at.values())
    for position, written in enumerate(layout.header):
        is_second = written in at and names[position] not in trained
        if is_second and not block.cells[position].equals(block.cells[at[written]]):
            raise InputError(
                f"Two different columns are called {written!r}. Rename or remove one of them.", column=written
            )
    return at, {names[position]: position for position in (locate([name], names)[0] for name in keep)}


def _names_by_position(block: Block, trained: list[str]) -> list[str]:
    """A file without a header has the columns of training, with or without the target."""
    everything = positional(len(trained) + 1)
    if not set(trained) <= set(everything):
        raise InputError(
            f"The file has no header, but the model needs names such as {trained[0]!r}. Add the header."
        )
    width = block.cells.num_columns
    while width > len(everything) and block.cells[width - 1].null_count == len(block.lines):
        width -= 1
    if width not in (len(trained), len(everything)):
        raise InputError(
            f"The file has no header, so it needs the {len(everything)} columns of training in their order, "
            f"or all but the target; it has {width}."
        )
    return trained if width == len(trained) else everything
