"""From a table, or from an estimator's X and y, to a Dataset: with its split found, and its notices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables import AS_ASKED, Column, Table, listing, locate
from keras_dnn.tables.dates import MONTHS
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import THE_WEIGHTS, Dataset, Split
from keras_dnn.tabular.evaluation import row_weights
from keras_dnn.tabular.inspection.leakage import find_leaks
from keras_dnn.tabular.labels import classes_of, with_positive
from keras_dnn.tabular.model_selection.duplicates import Fingerprint, duplicate_groups, row_hashes
from keras_dnn.tabular.model_selection.split_detection import find_split
from keras_dnn.tabular.model_selection.split_detection.variable import Variable
from keras_dnn.tabular.preprocessing.encoder import number_features
from keras_dnn.tabular.preprocessing.encoder_fitting import redundant_time_columns
from keras_dnn.tabular.preprocessing.inputs import in_days, in_use, numeric_columns, to_inputs
from keras_dnn.tabular.preprocessing.outliers import find_target_outliers
from scratch_ref.checks import one_of
from scratch_ref.notation import Array

STRING_NUMBERS = {"categorical": 1, "text": 200}  # what a cell of each costs in memory, in numbers
CLASSES_CONSULTED = 8


class SplitRequest(NamedTuple):
    """What the user said about the split. `time` and `group` name a column, or hold a value for each row."""

    time: Any = None
    group: Any = None
    split: str = "auto"

    def check(self) -> "SplitRequest":
        one_of("split", self.split, ("auto", "random"))
        given = [Option(name) for name in ("time", "group") if getattr(self, name) is not None]
        given += [Option("split", "random")] * (self.split == "random")
        if given[1:]:
            raise InputError(given[0], " and ", given[1], " each say how to split the rows. Keep one.")
        return self


def from_table(table: Table, positive: object = None, weight: str | None = None) -> Dataset:
    target, columns, weights = table.target_column, table.columns, None
    if target is None or table.target is None or table.task is None:
        raise InputError("Name the column to predict, with ", Option("target"), ".")
    if weight is not None:
        weight, weights = row_weights(table, weight)
        columns = tuple(
            replace(c, kind="ignored", reason=THE_WEIGHTS) if c.name == weight else c for c in columns
        )
    classes, truth = None, table.target
    if target.labels:
        classes = classes_of(target.labels)
        order = classes.argsort() if len(classes) > 2 else np.arange(2)
        target = replace(target, labels=tuple(target.labels[k] for k in order))
        classes, truth = classes[order], order.argsort()[table.target.cat.codes]
    pa.default_memory_pool().release_unused()  # what reading the file left behind
    check_memory(table.rows, columns)
    inputs = to_inputs(table.frame, columns)
    views = {
        c.name: x for c, x in zip(numeric_columns(columns), inputs.numbers.T, strict=True) if c.kind != "date"
    }
    frame = pd.DataFrame(dict(table.frame) | views, copy=False)  # so that the numbers are held only once
    dataset = Dataset(columns, inputs, np.asarray(truth), table.task, classes, target, weights, frame=frame)
    return with_positive(dataset, positive)


def check_memory(rows: int, columns: Sequence[Column]) -> None:
    """Training copies the numbers about twice, and holds some thousands of rows as members see them."""
    numbers = len(number_features(columns)) + sum(STRING_NUMBERS.get(column.kind, 0) for column in columns)
    need, free = 8 * numbers * (2.2 * rows + 2 * min(rows, 20_000)), psutil.virtual_memory().available
    if need > free:
        raise InputError(
            f"Training on {rows:,} rows of {len(in_use(columns)):,} columns needs about "
            f"{need / 1e9:.1f} GB more memory, and {free / 1e9:.1f} GB is free. "
            "Use fewer rows or columns."
        )


def prepare(
    dataset: Dataset,
    config: Config,
    wishes: SplitRequest,
    unused: pd.DataFrame | None = None,
    lines: Array | None = None,
) -> tuple[Dataset, list[Notice]]:
    """`unused` holds columns that are no features, but may say how to split. `lines` are for citing rows."""
    notices = list(find_leaks(dataset))
    variables = list(variables_of(dataset, unused))
    wild = np.zeros(dataset.rows, bool)
    if config.drop_outliers and dataset.classes is None and dataset.truth.ndim == 1:
        wild = find_target_outliers(dataset.truth, variables)
    kind = "time" if wishes.time is not None else "group" if wishes.group is not None else None
    asked = named(getattr(wishes, kind), kind, variables, dataset.rows) if kind else None
    if wild.any():
        notices.append(wild_notice(dataset, wild, lines))
    if (left_out := wild if dataset.weight is None else wild | (dataset.weight == 0)).any():
        kept = np.flatnonzero(~left_out)
        dataset = replace(
            dataset.take(kept), frame=None if dataset.frame is None else dataset.frame.iloc[kept]
        )
        variables = [replace(one, values=one.values[kept]) for one in variables]
        asked = asked and replace(asked, values=asked.values[kept])

    if kind or wishes.split == "random":
        split, by = Split(kind or "random", (asked.name or None) if asked else None, AS_ASKED), asked
    else:
        split, by = find_split(variables, outline(dataset))
    features, whole = row_hashes(dataset.inputs, dataset.truth)
    if by is None:
        units = duplicate_groups(dataset.inputs, features, whole)
    elif split.kind == "time":
        units = by.codes
    else:  # a row without a subject is a subject of its own
        units = np.where(np.isnan(by.values), by.count + np.arange(dataset.rows), by.codes)
    if by is not None and by.count < 3:
        raise InputError(Option(split.kind), f" needs three or more different values; got {by.count}.")
    dataset = replace(dataset, split=split, units=units, fingerprint=Fingerprint.of(dataset.inputs, whole))
    for name in redundant_time_columns(dataset):
        text = f"Column {name!r} only tells the time again, so the model reads {split.column!r} instead. "
        notices.append(Notice(text, Option("split", "random"), " keeps both.", topic="muted", column=name))
    return dataset, notices


def variables_of(dataset: Dataset, unused: pd.DataFrame | None) -> Iterator[Variable]:
    for column, values in zip(numeric_columns(dataset.columns), dataset.inputs.numbers.T, strict=True):
        yield Variable(column.name, column.kind, values)
    for name, (codes, levels) in dataset.inputs.strings.items():
        are_months = all(level.lower() in MONTHS for level in levels)
        numbers = [MONTHS[level.lower()] for level in levels] if are_months else np.arange(len(levels))
        yield Variable(name, "categorical", np.append(numbers, np.nan)[codes])
    for name, series in () if unused is None else unused.items():
        yield as_variable(str(name), series)


def as_variable(name: str, series: pd.Series) -> Variable:
    if series.dtype.kind in "biuf":
        return Variable(name, "numeric", series.to_numpy(float, na_value=np.nan), in_use=False)
    if series.dtype.kind == "M":
        return Variable(name, "date", in_days(series.to_numpy("datetime64[us]")), in_use=False)
    codes = pd.factorize(series)[0]
    return Variable(name, "categorical", np.where(codes < 0, np.nan, codes), in_use=False)


def named(wish: Any, kind: str, variables: list[Variable], rows: int) -> Variable:
    if isinstance(wish, str):
        one = variables[locate([wish], [one.name for one in variables])[0]]
    elif np.shape(wish) == (rows,):
        one = as_variable("", pd.Series(wish))
    else:
        raise InputError(Option(kind), f" must name a column, or hold {rows:,} values; got {np.shape(wish)}.")
    if kind == "time" and one.kind == "categorical":
        raise InputError(
            Option("time"), f" needs dates or numbers, and {one.name or 'what it got'!r} holds text."
        )
    return one


def outline(dataset: Dataset) -> Array:
    """The target as ranks, or as flags for its commonest classes."""
    if dataset.classes is None:
        return Variable("", "numeric", dataset.targets()[:, 0]).ranks
    commonest = np.argsort(-np.bincount(dataset.truth))[: min(len(dataset.classes) - 1, CLASSES_CONSULTED)]
    return np.asarray(dataset.truth[:, None] == commonest, float)


def wild_notice(dataset: Dataset, wild: Array, lines: Array | None) -> Notice:
    rows, tame = np.flatnonzero(wild), dataset.truth[~wild]
    word, places = ("row", rows) if lines is None else ("line", lines[rows])
    cited = [
        f"{value:.15g} on {word} {at}" for value, at in zip(dataset.truth[rows[:5]], places, strict=False)
    ]
    return Notice(
        f"Left out as typing errors: {listing(cited, len(rows))}. No other column explains them, "
        f"and all other targets lie between {tame.min():g} and {tame.max():g}. To keep them, use ",
        Option("drop_outliers", False),
        ".",
        topic="wild target",
        column=dataset.target.name if dataset.target else None,
        line=None if lines is None else int(places[0]),
    )
