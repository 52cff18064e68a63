"""Read a table in batches for prediction, with the columns that training inferred."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.tables.blocks import Block
from keras_dnn.tables.cells import Cells
from keras_dnn.tables.column import Column
from keras_dnn.tables.layout import Layout, ReadOptions
from keras_dnn.tables.lists import trained_lists
from keras_dnn.tables.names import as_list, fold, locate, positional
from keras_dnn.tables.sources import Source, open_table
from keras_dnn.tables.spellings import other_spellings
from keras_dnn.tables.table import Table, make_frame
from keras_dnn.tables.target import Rows, read_target, rows_with_target
from keras_dnn.tables.values import UNSETTLED, convert

BATCH_ROWS = 30_000  # larger batches are faster, and take more memory


def read_batches(
    source: Source,
    columns: Sequence[Column],
    *,
    keep: Iterable[str] = (),
    keep_if_present: Iterable[str] | None = None,
    target: Column | None = None,
    **reading: Any,
) -> Iterator[Table]:
    """Read a table some thousands of rows at a time, converting its cells as `columns` say.

    Without a `target`, every row of the file is a row of a batch. With one, rows that lack it are left out.
    The columns in `keep` go to `Table.kept` as text, as do those in `keep_if_present` that the table has.
    `reading` holds the user's fields of `ReadOptions`.
    """
    used = [column for column in columns if column.kind != "ignored"]
    needed = [*used, target] if target else used
    options = ReadOptions(
        **reading,
        known=needed,
        lists=trained_lists(columns),
        block_rows=BATCH_ROWS,
        keeps_empty_rows=target is None,
    )
    with open_table(source, options) as (layout, hints, blocks):
        first = next(blocks)
        keep = as_list(keep)
        optional = set(map(fold, as_list(keep_if_present or ())))
        keep += [name for name in layout.names if fold(name) in optional]
        positions, kept_positions = _find_columns(layout, first, columns, needed, keep)

        settled = dict.fromkeys(positions, UNSETTLED)
        notices = list(layout.notices)
        reported: set[str] = set()
        spellings: dict[str, dict[str, str]] = {column.name: {} for column in used}  # shared by the batches
        batch = None  # each batch waits for the next, so that the last can carry the closing notices
        for block in chain([first], blocks):
            notices += block.notices
            if not len(block.lines):
                continue
            cells = {name: Cells(block.cells[i], block.lines, layout.place) for name, i in positions.items()}

            rows: Rows = slice(None)
            y = None
            if target:
                name = target.name
                y, format_notices, settled[name] = read_target(target, cells[name], hints, settled[name])
                rows, left_out = rows_with_target(y, cells[name])
                y = y[rows].reset_index(drop=True)
                notices += format_notices + left_out

            features = {}
            for column in used:
                name = column.name
                values, _, format_notices, settled[name] = convert(column, cells[name], hints, settled[name])
                features[name] = values[rows]
                notices += [notice for notice in format_notices if notice not in reported]
                reported.update(format_notices)
                if target:  # only such rows can be trained on
                    spellings[name] |= other_spellings(column, cells[name])

            lines = block.lines[rows]
            if not len(lines):
                continue
            if batch:
                yield batch
            frame = make_frame(features, len(lines))
            missing = {name: int(pd.isna(values).sum()) for name, values in features.items()}
            kept = {
                name: Cells(block.cells[i]).written.to_pandas().array[rows]
                for name, i in kept_positions.items()
            }
            batch = Table(
                frame,
                tuple(columns),
                missing,
                lines,
                notices,
                y,
                target,
                kept=make_frame(kept, len(lines)),
                spellings=spellings,
            )
            notices = []

    if batch is None:
        name = needed[-1].name
        raise InputError(f"The target {name!r} is empty in every row.", column=name)
    yield replace(batch, notices=batch.notices + notices)


def _find_columns(
    layout: Layout, block: Block, columns: Sequence[Column], needed: Sequence[Column], keep: Sequence[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the position of each needed column, and of each column to keep."""
    trained = [column.name for column in columns]
    wanted = [column.name for column in needed]
    names = layout.names if any(layout.header) else _names_by_position(block, trained)
    positions = dict(zip(wanted, locate(wanted, names, trained), strict=True))
    layout.refuse_unsaved(positions.values())

    for position, heading in enumerate(layout.header):
        is_repeat = heading in positions and names[position] not in trained
        if is_repeat and not block.cells[position].equals(block.cells[positions[heading]]):
            text = f"Two different columns are called {heading!r}. Rename or remove one of them."
            raise InputError(text, column=heading)

    kept = [locate([name], names)[0] for name in keep]
    return positions, {names[position]: position for position in kept}


def _names_by_position(block: Block, trained: list[str]) -> list[str]:
    """Name the columns of a file without a header: those of training, with or without the target."""
    with_target = positional(len(trained) + 1)
    if not set(trained) <= set(with_target):
        raise InputError(
            f"The file has no header, but the model needs names such as {trained[0]!r}. Add the header."
        )
    width = block.cells.num_columns
    while width > len(with_target) and block.cells[width - 1].null_count == len(block.lines):
        width -= 1  # an empty column at the end comes from a trailing separator
    if width == len(trained):
        return trained
    if width == len(with_target):
        return with_target
    raise InputError(
        f"The file has no header, so it needs the {len(with_target)} columns of training in their order, "
        f"or all but the target; it has {width}."
    )
