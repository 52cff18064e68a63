"""Read a whole table for training, and infer what each column is."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.blocks import gather_columns
from keras_dnn.tables.cells import Cells, spell
from keras_dnn.tables.column import AS_ASKED, Column
from keras_dnn.tables.identifiers import Clues
from keras_dnn.tables.kinds import (
    Inference,
    apply_kind,
    as_numbers_or_dates,
    ignored_notice,
    infer_kind,
    is_empty,
)
from keras_dnn.tables.layout import UNSAVED, Layout, ReadOptions
from keras_dnn.tables.levels import level_name
from keras_dnn.tables.names import as_list, fold, listing
from keras_dnn.tables.sources import Source, open_table
from keras_dnn.tables.spellings import other_spellings, settle_spellings, settle_target_spellings
from keras_dnn.tables.target import Rows, check_task, describe_target, read_target, rows_with_target
from keras_dnn.tables.values import Hints, convert

LONG_TABLE = 10**6  # with more rows than this, it pays to release Arrow's memory after each column


@dataclass(frozen=True, eq=False)
class Table:
    """A table with typed columns, as `read_table` returns it.

    Attributes
    ----------
    frame : DataFrame
        The features in use, as float64, category or datetime64.
    columns : tuple of Column
        The `name`, `kind` and `reason` of every column but the target, including the ignored ones.
    missing : dict
        The number of missing cells in each column.
    lines : ndarray of shape (rows,)
        The line of the file on which each row starts.
    notices : list of Notice
        What was ignored, left out or repaired.
    target : Series or None
        Floats for regression. Otherwise categories, in the order of the classes.
    target_column : Column or None
        How the target was read.
    task, task_reason : str or None
        "binary", "multiclass" or "regression", and why.
    kept : DataFrame or None
        Columns that are carried through to the predictions as they were written.
    spellings : dict
        For each column, the cells that were written otherwise than their level, each with that level.

    Examples
    --------
    >>> table = keras_dnn.read_table("data/diabetes.csv", target="Outcome")
    >>> table.rows, table.columns[0].kind
    (4855, 'categorical')
    """

    frame: pd.DataFrame
    columns: tuple[Column, ...]
    missing: dict[str, int]
    lines: NDArray[np.int64] = field(repr=False)
    notices: list[Notice]
    target: pd.Series | None = None
    target_column: Column | None = None
    task: str | None = None
    task_reason: str | None = None
    kept: pd.DataFrame | None = None
    spellings: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    _ignored: Mapping[Column, pa.ChunkedArray] = field(default_factory=dict, repr=False)
    _hints: Hints = field(default_factory=Hints, repr=False)

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.lines)

    @cached_property
    def unused(self) -> pd.DataFrame:
        """The ignored and dropped columns that are not empty, as float64, datetime64 or category."""
        values = {
            column.name: _convert_unused(column, Cells(array), self._hints)
            for column, array in self._ignored.items()
        }
        return make_frame(values, self.rows)

    @property
    def other_columns(self) -> dict[str, pd.Series]:
        """Every column but the target: in use, unused or kept."""
        kept = {} if self.kept is None else self.kept
        return {**self.frame, **self.unused, **kept}

    def parts(self, size: int) -> Iterator["Table"]:
        """Cut a table without a target into parts of `size` rows. The first part has the notices."""
        for start in range(0, self.rows, size):
            rows = slice(start, start + size)
            kept = None if self.kept is None else self.kept[rows]
            notices = [] if start else self.notices
            yield replace(self, frame=self.frame[rows], lines=self.lines[rows], kept=kept, notices=notices)

    def with_unused(self, names: Iterable[str]) -> "Table":
        """Return a copy whose `unused` holds these `kept` columns, so that they get a type."""
        kept: Any = self.kept
        ignored = {}
        for name in names:
            cells = [cell or None for cell in kept[name]]
            ignored[Column(name, "ignored")] = pa.chunked_array([cells], pa.string())
        return replace(self, _ignored=ignored)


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
    encoding: str | None = None,
    all_rows: bool = False,
) -> Table:
    """Read a table and infer the kind of each column. An option left at None is inferred from the data.

    Parameters
    ----------
    source : path or DataFrame
        A CSV, TSV, Parquet or spreadsheet file, "-" for standard input, or a pandas, polars or Arrow table.
    target : str, optional
        The column to predict. Rows without a value in it are left out.
    task : {"binary", "multiclass", "classification", "regression"}, optional
        What to do with the target. "classification" means binary or multiclass, by the number of classes.
    drop : list of str
        Columns to ignore.
    kinds : dict, optional
        The kind of some columns: "numeric", "categorical", "date", "text" or "ignored".
    missing : dict, optional
        For some columns, a value or a list of values that stands for a missing one, such as -999.
    merge_spellings : bool, optional
        Whether `Paris` and `PARIS` are one level.
    last_year : int, optional
        The latest year that a two-digit year can stand for.
    time : str, optional
        The column that orders the rows in time. It is never taken for a row number.
    decimal : {".", ","}, optional
        The decimal mark, for numbers such as `1,234` whose column does not show it.
    date_order : {"dmy", "mdy"}, optional
        The order of day and month, for dates such as `01/02/2024` whose column does not show it.
    separator : str, optional
        One character, "tab" or "space".
    header : bool, optional
        Whether the file has a row of column names.
    sheet : str, optional
        The sheet of a workbook. The default is the first visible one that holds a table.
    encoding : str, optional
        That of a text file, such as "cp1252" or "gbk". UTF-8, UTF-16 and Windows-1252 are recognised.
    all_rows : bool, default False
        Read notes, totals, rows of units and a second table as data, instead of skipping them.

    Returns
    -------
    Table
        The features in `frame`, the `target`, the `task`, and `notices` of what was ignored or repaired.

    Raises
    ------
    InputError
        If the table cannot be read, or is ambiguous in a way that an option must settle.

    Examples
    --------
    >>> table = keras_dnn.read_table("data/diabetes.csv", target="Outcome", missing={"BloodPressure": 0})
    >>> table.task, table.frame.shape, table.missing["BloodPressure"]
    ('binary', (4855, 8), 232)
    """
    check_task(task, target)
    drop = as_list(drop)
    kinds = kinds or {}
    not_unpacked = dict.fromkeys(map(str, [*drop, *kinds]), 0)
    options = ReadOptions(
        separator, header, sheet, all_rows, decimal, date_order, encoding, lists=not_unpacked
    )
    default = Column("", "ignored", exact_spelling=merge_spellings is False, last_year=last_year)

    with open_table(source, options) as (layout, hints, blocks):
        if target is not None:
            target = layout.find(target)
        declared = _declare_columns(layout, default, target, drop, kinds, missing or {})
        as_text = [column.reason == AS_ASKED or column.name == target for column in declared]
        arrays, lines, skipped = gather_columns(blocks, as_text)

    builder = _TableBuilder(layout, hints, declared, arrays, lines, merge_spellings)
    if target is not None:
        builder.infer_target(target, task)
    features = builder.infer_features(time)
    if target is not None and merge_spellings is None:
        builder.check_class_spellings(features, task)
    return builder.build(features, [*layout.notices, *skipped])


def make_frame(values: Mapping[str, Any], rows: int) -> pd.DataFrame:
    """Build a writable DataFrame, copying only the arrays that are read-only views of Arrow's memory."""
    writable = dict(values)
    for name, array in values.items():
        if isinstance(array, np.ndarray):
            writable[name] = np.require(array, requirements="W")
    return pd.DataFrame(writable, index=pd.RangeIndex(rows), copy=False)


def _declare_columns(
    layout: Layout,
    default: Column,
    target: str | None,
    drop: Iterable[str],
    kinds: Mapping[str, str],
    missing: Mapping[str, Any],
) -> list[Column]:
    """Make a Column of what the user declared about each. Its reason is blank if its kind is still open."""
    captions = dict(zip(layout.names, layout.captions, strict=False))
    columns = {name: replace(default, name=name, caption=captions.get(name, "")) for name in layout.names}
    for name, values in missing.items():
        name = layout.find(name)
        spellings = tuple(level_name(spell(value)) for value in as_list(values))
        columns[name] = replace(columns[name], missing=spellings)
    for name, kind in {**kinds, **dict.fromkeys(drop, "ignored")}.items():
        name = layout.find(name)
        if name == target:
            text = f"{target!r} is the target, so it cannot be dropped or given a kind. "
            raise InputError(text, Option("task"), " sets how it is read.", column=target)
        columns[name] = replace(columns[name], kind=kind, reason=AS_ASKED)
    return list(columns.values())


class _Feature(NamedTuple):
    """One column other than the target, after conversion."""

    column: Column
    values: Any  # typed if the column is in use; otherwise its cells, or None if it is empty
    missing: int
    notices: tuple[Notice, ...]
    spellings: dict[str, str]


@dataclass
class _TableBuilder:
    """The steps of `read_table` that turn whole columns of cells into a Table."""

    layout: Layout
    hints: Hints
    declared: list[Column]
    arrays: list[Any]  # the cells of each column
    lines: NDArray[np.int64]
    merge_spellings: bool | None

    def __post_init__(self) -> None:
        # These stay as they are in a table without a target.
        self.target_position = -1
        self.target: pd.Series | None = None
        self.rows: Rows = slice(None)

    def infer_target(self, name: str, task: str | None) -> None:
        """Infer the task, convert the target, and find the rows that have one."""
        self.target_position = self.layout.names.index(name)
        self.layout.refuse_unsaved([self.target_position])
        self.target_cells = self._cells(self.target_position)
        self._describe_target(self.declared[self.target_position], task)
        self.rows, self.left_out = rows_with_target(self.target, self.target_cells)

    def infer_features(self, time: str | None) -> list[_Feature]:
        """Infer the kind of every other column, and convert it."""
        related = [] if self.target is None else [self.target]
        features = []
        for position, heading in enumerate(self.layout.header):
            cells = self._cells(position)
            self.arrays[position] = None  # so that the text is freed once it is converted
            is_unnamed = not heading and any(self.layout.header)
            if position == self.target_position or (is_unnamed and cells.blank.all()):
                continue
            clues = Clues(
                self.target,
                is_unnamed=is_unnamed and position == 0,
                is_only_feature=len(self.arrays) == 1 + len(related),
                is_category=position in self.layout.categories,
                is_time=time is not None and fold(time) == fold(self.layout.names[position]),
            )
            column, notices = self._infer_kind(position, cells, clues)
            if self.merge_spellings is None:
                column, spelling_notices = settle_spellings(column, cells, related)
                notices += spelling_notices
            features.append(self._convert(column, cells, heading, notices))
            if len(self.lines) > LONG_TABLE:
                pa.default_memory_pool().release_unused()
        return features

    def check_class_spellings(self, features: Sequence[_Feature], task: str | None) -> None:
        """Split a class into its spellings if the features differ between them."""
        index = pd.RangeIndex(len(self.lines))[self.rows]
        related = (
            pd.Series(feature.values, index)
            for feature in features
            if feature.column.kind in ("numeric", "categorical")
        )
        column, notices = settle_target_spellings(self.target_column, self.target_cells, related)
        if column.exact_spelling:
            self._describe_target(replace(self.declared[self.target_position], exact_spelling=True), task)
        self.target_notices += notices

    def build(self, features: Sequence[_Feature], notices: list[Notice]) -> Table:
        """Assemble the Table. `notices` are those about the file's layout."""
        used = {}
        ignored = {}
        for column, values, *_ in features:
            if column.kind != "ignored":
                used[column.name] = values
            elif values is not None:
                ignored[column] = values
        columns = tuple(feature.column for feature in features)
        missing = {feature.column.name: feature.missing for feature in features}
        feature_notices = [notice for feature in features for notice in feature.notices]
        lines = self.lines[self.rows]
        frame = make_frame(used, len(lines))
        table = Table(
            frame,
            columns,
            missing,
            lines,
            notices + feature_notices,
            spellings={feature.column.name: feature.spellings for feature in features},
            _ignored=ignored,
            _hints=self.hints,
        )
        if self.target is None:
            return table

        if not used:
            reasons = [f"{column.name!r} is {column.reason}" for column in columns]
            why = listing(reasons) or "it has no other column"
            text = f"The table has nothing to predict {self.target_column.name!r} from: {why}. "
            raise InputError(text, Option("kinds"), " overrides that.")
        return replace(
            table,
            target=self.target[self.rows].reset_index(drop=True),
            target_column=self.target_column,
            task=self.task,
            task_reason=self.target_column.reason,
            notices=[*notices, *self.target_notices, *self.left_out, *feature_notices],
        )

    def _cells(self, position: int) -> Cells:
        return Cells(self.arrays[position], self.lines, self.layout.place)

    def _describe_target(self, declared: Column, task: str | None) -> None:
        cells = self.target_cells
        self.target_column, self.task, self.target_notices = describe_target(
            declared, cells, self.hints, task
        )
        self.target = read_target(self.target_column, cells, self.hints)[0]

    def _infer_kind(self, position: int, cells: Cells, clues: Clues) -> Inference:
        """Give a feature the kind that the user declared, or else the one that its cells show."""
        column = self.declared[position]
        if column.reason == AS_ASKED:
            return apply_kind(column, cells)
        if position in self.layout.unsaved:
            return Inference(replace(column, reason=UNSAVED))
        if self.target is not None and self._is_copy_of_target(position, cells):
            return Inference(Column(column.name, "ignored", "a copy of the target"))
        return infer_kind(column, cells, clues)

    def _is_copy_of_target(self, position: int, cells: Cells) -> bool:
        """Tell whether a column repeats the target under its name, as `y.1` may repeat `y`.

        A copy under another name may be intended, so it stays, and the check for leakage reports it.
        """
        name = self.layout.names[position]
        heading = self.layout.header[self.target_position]
        if not heading or not fold(name).startswith(fold(heading)):
            return False
        target = self.target_cells
        # A column that was packed into numbers has lost its text, so the numbers are compared.
        if cells.is_number and cells.plain is not None and target.plain is not None:
            is_copy = np.array_equal(cells.plain, target.plain, equal_nan=True)
        else:
            is_copy = cells.array.equals(target.array)
        if not is_copy and self.layout.header[position] == heading:
            text = f"Two different columns are called {heading!r}. Rename one, or leave the later out with "
            raise InputError(text, Option("drop", [name]), ".", column=name)
        return is_copy

    def _convert(self, column: Column, cells: Cells, heading: str, notices: tuple[Notice, ...]) -> _Feature:
        """Convert a feature's cells in the rows that have a target, and count the missing ones."""
        rows = self.rows
        if column.kind == "ignored":
            missing = int(cells.blank[rows].sum())
            values = cells.array if isinstance(rows, slice) else cells.array.filter(rows)
            if is_empty(cells):
                values = None
        else:
            values, column, format_notices, _ = convert(column, cells, self.hints)
            values = values[rows]
            notices += format_notices
            missing = int(pd.isna(values).sum())
            if missing == len(values) and column.reason != AS_ASKED:
                column = Column(column.name, "ignored", "empty")
                values = None

        if column.kind == "ignored" and column.reason != AS_ASKED:
            notices += (ignored_notice(column),)
        elif heading and heading != column.name:
            text = f"The header repeats {heading!r}; the later column is called {column.name!r}."
            notices += (Notice(text, topic="renamed", column=column.name),)
        return _Feature(column, values, missing, notices, other_spellings(column, cells))


def _convert_unused(column: Column, cells: Cells, hints: Hints) -> Any:
    """Convert an ignored column to numbers or dates if it holds them, and otherwise to categories."""
    with suppress(InputError):  # nobody asked for this column, so an ambiguous format is no error
        found = as_numbers_or_dates(column, cells).column
        if found.kind != "ignored":
            return convert(found, cells, hints).values
    return convert(replace(column, kind="categorical"), cells, hints).values
