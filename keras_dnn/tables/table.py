"""Read a whole table, and decide what each column is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.blocks import gathered
from keras_dnn.tables.cells import Cells, spell
from keras_dnn.tables.column import AS_ASKED, Column
from keras_dnn.tables.identifiers import Clues
from keras_dnn.tables.kinds import Verdict, forced, guess, ignoring, is_empty, measured
from keras_dnn.tables.layout import UNSAVED, Layout, Request
from keras_dnn.tables.levels import level_name
from keras_dnn.tables.names import fold, listed, listing, locate
from keras_dnn.tables.sources import Source, opened
from keras_dnn.tables.spellings import settle_spellings, settle_target_spellings
from keras_dnn.tables.target import TASKS, Rows, describe_target, read_target, rows_with
from keras_dnn.tables.values import Hints, convert


@dataclass(frozen=True, eq=False)
class Table:
    frame: pd.DataFrame  # the features in use: float64, category or datetime64
    columns: tuple[Column, ...]  # all but the target, the ignored ones too
    missing: dict[str, int]  # missing cells in each column
    lines: NDArray[np.int64] = field(repr=False)  # where each row starts in the file
    notices: list[Notice]  # what was ignored, left out or repaired
    target: pd.Series | None = None  # floats, or categories in the order of the classes
    target_column: Column | None = None
    task: str | None = None
    task_reason: str | None = None
    kept: pd.DataFrame | None = None  # columns carried through as they were typed
    _ignored: Mapping[Column, pa.ChunkedArray] = field(default_factory=dict, repr=False)
    _hints: Hints = field(default_factory=Hints, repr=False)

    @property
    def rows(self) -> int:
        return len(self.lines)

    @property
    def other_columns(self) -> dict[str, pd.Series]:
        """Every column but the target: in use, unused or kept."""
        parts = (part for part in (self.frame, self.unused, self.kept) if part is not None)
        return {name: values for part in parts for name, values in part.items()}

    def parts(self, size: int) -> Iterator["Table"]:
        """Cut a table without a target into parts of `size` rows. The first has the notices."""
        for start in range(0, self.rows, size):
            rows = slice(start, start + size)
            kept = None if self.kept is None else self.kept[rows]
            notices = [] if start else self.notices
            yield replace(self, frame=self.frame[rows], lines=self.lines[rows], kept=kept, notices=notices)

    def with_unused(self, names: Iterable[str]) -> "Table":
        """These `kept` columns count as ignored ones, and so get a type."""
        kept: Any = self.kept
        cells = {
            name: pa.chunked_array([[cell or None for cell in kept[name]]], pa.string()) for name in names
        }
        return replace(self, _ignored={Column(name, "ignored"): array for name, array in cells.items()})

    @cached_property
    def unused(self) -> pd.DataFrame:
        """The ignored and dropped columns that are not empty, as float64, datetime64 or category."""
        values = {
            column.name: _typed(column, Cells(array), self._hints) for column, array in self._ignored.items()
        }
        return frame_of(values, self.rows)


def read_table(
    source: Source,
    *,
    target: str | None = None,
    task: str | None = None,
    drop: Iterable[str] = (),
    kinds: Mapping[str, str] | None = None,
    missing: Mapping[str, Any] | None = None,
    merge_spellings: bool | None = None,
    last_year: int | None = None,
    time: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    all_rows: bool = False,
) -> Table:
    """Read a DataFrame, a CSV, TSV, xlsx or Parquet file, or "-" for standard input, and type its columns.

    `kinds` gives some columns their kind, and `missing` a value, or a list of values, that stands for a
    missing one. `merge_spellings` says whether `Paris` and `PARIS` are one level, and `last_year` how late a
    two-digit year can be. The column `time` is never taken for a row number. The other options settle what
    the file leaves open: `decimal` is "." or ",", and `date_order` is "dmy" or "mdy".
    """
    if task is not None and (task not in TASKS or target is None):
        raise InputError(f"A task needs a target, and must be one of {', '.join(TASKS)}; got {task!r}.")
    with opened(source, Request(separator, header, sheet, all_rows)) as (layout, blocks):
        target = None if target is None else layout.names[locate([target], layout.names)[0]]
        usual = Column("", "ignored", exact_spelling=merge_spellings is False, last_year=last_year)
        wishes = _wishes(layout, usual, target, drop, kinds or {}, missing or {})
        first = next(blocks)
        hints = Hints(layout.separator, decimal, date_order, first.top())
        spelled = {at for at, wish in enumerate(wishes.values()) if wish.reason or wish.name == target}
        arrays, lines, skipped = gathered(chain([first], blocks), spelled)
    table = Table(pd.DataFrame(), (), {}, lines, [*layout.notices, *skipped], _hints=hints)
    rows: Rows = slice(None)
    truth = answers = None
    if target is not None:
        layout.refuse_unsaved([layout.names.index(target)])
        truth = Cells(arrays[layout.names.index(target)], lines, layout.place)
        described = describe_target(wishes[target], truth, hints, task)
        answers = read_target(described[0], truth, hints)[0]
        rows, left_out = rows_with(answers, truth)

    features = []
    for at, wish in enumerate(wishes.values()):
        cells, arrays[at] = Cells(arrays[at], lines, layout.place), None  # each is let go once it is typed
        is_unnamed = any(layout.header) and not layout.header[at]
        if wish.name == target or (is_unnamed and cells.blank.all()):
            continue
        if wish.reason:
            verdict = forced(wish, cells)
        elif at in layout.unsaved:
            verdict = Verdict(replace(wish, reason=UNSAVED))
        else:
            rivals = len(arrays) - 1 - bool(truth)
            is_time = time is not None and fold(time) == fold(wish.name)
            clues = Clues(answers, is_unnamed and not at, rivals, at in layout.categories, is_time)
            verdict = guess(wish, cells, clues)
            if target and truth:
                verdict = _beside_target(verdict, layout, cells, target, truth)
        if merge_spellings is None:
            column, said = settle_spellings(verdict.column, cells, [] if answers is None else [answers])
            verdict = Verdict(column, verdict.notices + said)
        features.append(_feature(verdict, layout.header[at], cells, hints, rows))
        if len(lines) > 10**6:
            pa.default_memory_pool().release_unused()
    if target is None or truth is None:
        return _with_features(table, features)

    # Only the features can tell whether the spellings of a class differ.
    column, guessed_task, said = described
    if merge_spellings is None:
        index = pd.RangeIndex(len(lines))[rows]
        related = (
            pd.Series(f.values, index) for f in features if f.column.kind in ("numeric", "categorical")
        )
        settled, spelling = settle_target_spellings(column, truth, related)
        if settled.exact_spelling:
            column, guessed_task, said = describe_target(
                replace(wishes[target], exact_spelling=True), truth, hints, task
            )
        said += spelling
    table = replace(
        table,
        target=read_target(column, truth, hints)[0][rows].reset_index(drop=True),
        target_column=column,
        task=guessed_task,
        task_reason=column.reason,
        lines=lines[rows],
        notices=[*table.notices, *said, *left_out],
    )
    return _with_features(table, features)


class TypedColumn(NamedTuple):
    column: Column
    values: Any  # typed if the column is in use; otherwise its cells, or None if it is empty
    missing: int
    notices: tuple[Notice, ...]


def _feature(verdict: Verdict, written: str, cells: Cells, hints: Hints, rows: Rows) -> TypedColumn:
    column, notices = verdict
    if column.kind == "ignored":
        values = (
            None if is_empty(cells) else cells.array if isinstance(rows, slice) else cells.array.filter(rows)
        )
        missing = int(cells.blank[rows].sum())
    else:
        values, column, assumed, _ = convert(column, cells, hints)
        values, notices = values[rows], notices + assumed
        missing = int(pd.isna(values).sum())
        if missing == len(values) and column.reason != AS_ASKED:  # in every row that has a target
            column, values = Column(column.name, "ignored", "empty"), None
    if column.kind == "ignored" and column.reason != AS_ASKED:
        notices += (ignoring(column),)
    elif written and written != column.name:
        text = f"The header repeats {written!r}; the later column is called {column.name!r}."
        notices += (Notice(text, topic="renamed", column=column.name),)
    return TypedColumn(column, values, missing, notices)


def _with_features(table: Table, features: Sequence[TypedColumn]) -> Table:
    columns = tuple(feature.column for feature in features)
    used = {column.name: values for column, values, *_ in features if column.kind != "ignored"}
    if table.target_column and not used:
        why = (
            listing([f"{column.name!r} is {column.reason}" for column in columns]) or "it has no other column"
        )
        text = f"The table has nothing to predict {table.target_column.name!r} from: {why}. "
        raise InputError(text, Option("kinds"), " overrides that.")
    return replace(
        table,
        frame=frame_of(used, table.rows),
        columns=columns,
        missing={feature.column.name: feature.missing for feature in features},
        notices=table.notices + [notice for feature in features for notice in feature.notices],
        _ignored={c: cells for c, cells, *_ in features if c.kind == "ignored" and cells is not None},
    )


def frame_of(values: Mapping[str, Any], rows: int) -> pd.DataFrame:
    owned = {
        name: np.require(x, requirements="W") if isinstance(x, np.ndarray) else x
        for name, x in values.items()
    }
    return pd.DataFrame(owned, index=pd.RangeIndex(rows), copy=False)


def _typed(column: Column, cells: Cells, hints: Hints) -> Any:
    with suppress(InputError):  # nobody asked for these numbers or dates, so a doubt about them is no error
        if (found := measured(column, cells).column).kind != "ignored":
            return convert(found, cells, hints).values
    return convert(replace(column, kind="categorical"), cells, hints).values


def _wishes(
    layout: Layout,
    usual: Column,
    target: str | None,
    drop: Iterable[str],
    kinds: Mapping[str, str],
    missing: Mapping[str, Any],
) -> dict[str, Column]:
    """What the user said about each column. The reason is blank where the kind is still to be guessed."""
    captions = dict(zip(layout.names, layout.captions, strict=False))
    wishes = {name: replace(usual, name=name, caption=captions.get(name, "")) for name in layout.names}
    for name, values in missing.items():
        name = layout.names[locate([name], layout.names)[0]]
        wishes[name] = replace(wishes[name], missing=tuple(level_name(spell(v)) for v in listed(values)))
    for name, kind in {**kinds, **dict.fromkeys(listed(drop), "ignored")}.items():
        name = layout.names[locate([name], layout.names)[0]]
        if name == target:
            raise InputError(
                f"{target!r} is the target, so it cannot be dropped or given a kind. See ",
                *(Option("task"), "."),
                column=target,
            )
        wishes[name] = replace(wishes[name], kind=kind, reason=AS_ASKED)
    return wishes


def _beside_target(verdict: Verdict, layout: Layout, cells: Cells, target: str, truth: Cells) -> Verdict:
    """A copy under the target's own name is ignored. One under another name may be meant, so it stays."""
    name = verdict.column.name
    written, original = (layout.header[layout.names.index(each)] for each in (name, target))
    is_same = cells.array.equals(truth.array)
    if cells.is_number and cells.plain is not None and truth.plain is not None:  # it may have been packed
        is_same = all(np.array_equal(cells.plain[:n], truth.plain[:n], equal_nan=True) for n in (100, None))
    if written and written == original and not is_same:
        text = f"Two different columns are called {original!r}. Rename one, or leave the later out with "
        raise InputError(text, Option("drop", [name]), ".", column=name)
    if is_same and fold(name).startswith(fold(original) or "\0"):
        return Verdict(Column(name, "ignored", "a copy of the target"))
    if not is_same or verdict.column.kind == "ignored":
        return verdict
    text = f"Column {name!r} equals the target in every row. Leave it out with "
    return Verdict(verdict.column, (Notice(text, Option("drop", [name]), ".", topic="leak", column=name),))
