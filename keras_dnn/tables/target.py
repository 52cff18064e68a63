"""The target column: which task it sets, and its labels or numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.cells import EXACT, Cells
from keras_dnn.tables.column import Column
from keras_dnn.tables.identifiers import name_words
from keras_dnn.tables.kinds import Verdict, as_categorical, is_empty, measured
from keras_dnn.tables.levels import MISSING_VALUE, TRUTH, are_booleans, level_name, name_in
from keras_dnn.tables.names import listing
from keras_dnn.tables.numbers import Floats, matches
from keras_dnn.tables.values import UNSETTLED, Hints, Settled, as_categories, convert

Rows = slice | NDArray[np.bool_]

TASKS = ("binary", "multiclass", "regression", "classification")
MAX_CLASSES = 1_000
MOST_GUESSED_CLASSES = 10
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
CLASS = re.compile(r"\b(class|label|category|type)$")  # in a small table, uneven classes can pass for counts
NEGATION = re.compile(r"-$|false$|(no|not|non|neg|negative)(?![a-z])")
AFFIRMATION = re.compile(r"\+$|true$|(yes|pos|positive)(?![a-z])")


def describe_target(
    column: Column, cells: Cells, hints: Hints, task: str | None
) -> tuple[Column, str, tuple[Notice, ...]]:
    """The target's Column, whose reason is the task's, the task, and any notices."""
    name = column.name
    _refuse_infinity(column, cells)
    if is_empty(cells) and len(cells.spellings) == 1:
        raise InputError(f"The target {name!r} is empty. Choose a column that has values.", column=name)
    found, notices = measured(column, cells) if task in (None, "regression") else Verdict(column)
    if found.kind == "date":
        raise InputError(
            f"The target {name!r} holds dates. Use a number, such as a count of days.", column=name
        )
    if task == "regression" and found.kind == "ignored":  # codes will do, but words are refused below
        unit = measured(column, cells, only="numeric").column.unit
        found, notices = Verdict(replace(column, kind="numeric", unit=unit))
    if found.kind == "numeric":
        values, found, assumed, _ = convert(found, cells, hints)
        if reason := "as asked" if task else _why_regression(name, values):
            return replace(found, reason=reason), "regression", notices + assumed
        column = replace(column, strays=found.strays)

    column = _with_labels(column, cells)
    count = len(column.labels)
    if task == "binary" and count > 2:
        text = f"A binary task needs two classes; {name!r} has {count}. Use "
        raise InputError(text, Option("task", "multiclass"), ".", column=name)
    what = f"only {count} different numbers" if found.kind == "numeric" else f"{count} labels"
    column = replace(column, reason="as asked" if task else f"the target has {what}")
    return column, "binary" if count == 2 and task != "multiclass" else "multiclass", notices


def read_target(
    column: Column, cells: Cells, hints: Hints, before: Settled = UNSETTLED
) -> tuple[pd.Series, tuple[Notice, ...], Settled]:
    """Floats, or labels spelled as in training. A label that training did not see comes after the others."""
    values, _, notices, settled = convert(column, cells, hints, before)
    if column.kind != "numeric":
        _refuse_infinity(column, cells)
        trained = {name_in(column, label): label for label in column.labels}
        spelled = [trained.get(name_in(column, label), label) for label in values.categories]
        values = values.rename_categories(spelled).set_categories(
            list(dict.fromkeys([*column.labels, *spelled]))
        )
    return pd.Series(values, name=column.name, copy=True), notices, settled


def rows_with(answers: pd.Series, cells: Cells) -> tuple[Rows, tuple[Notice, ...]]:
    """The rows that have a target, and a notice of the others."""
    blank = np.flatnonzero(answers.isna())
    if not len(blank):
        return slice(None), ()
    where = f"{cells.place} {listing([str(cells.line(row)) for row in blank[:5]], len(blank))}"
    count = f"{len(blank):,} {'row' if len(blank) == 1 else 'rows'}"
    text = f"Left out {count} with no value for {answers.name!r} ({where})."
    return answers.notna().to_numpy(), (Notice(text, topic="no target", column=answers.name),)


def _why_regression(name: str, values: Floats) -> str | None:
    """None for numbers that stand for classes."""
    distinct, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return None
    are_few = len(distinct) <= min(MOST_GUESSED_CLASSES, rows.sum() / 2)
    if not are_few or (distinct % 1).any() or np.abs(distinct).max() >= EXACT:
        return f"the target has {len(distinct):,} different numbers"
    if distinct[:3].tolist() == [0, 1, 2] and _fall_away(rows) and not CLASS.search(name_words(name)):
        return f"the target holds counts, from 0 to {distinct[-1]:.0f} and ever rarer"
    return None


def _fall_away(rows: NDArray[np.intp]) -> bool:
    """Whether the frequencies of 0, 1, 2, … thin out as those of counts do. Class codes stop abruptly."""
    total, peak = rows.sum(), 1 + int(rows[1:].argmax())
    if len(rows) == 3 and not rows[2] / rows[1] <= rows[1] / rows[0] < 1:  # so short a tail must steepen
        return False
    mean = rows @ np.arange(len(rows)) / total
    poisson = total * np.exp(-mean) * np.cumprod([1, *(mean / np.arange(1, len(rows)))])
    misfit = ((rows - poisson) ** 2 / (poisson + 1)).sum() + total - poisson.sum()
    if (
        misfit <= 2.5 * len(rows)
        and rows[-1] <= (0.1 if len(rows) > 3 else 0.06) * total
        and mean < len(rows) / 2 - 0.6
    ):
        return True
    tail = rows[peak:]
    falls = (peak == 1 or 2 * peak < len(rows) - 1) and (np.diff(tail) <= 2 * np.sqrt(2 * tail[1:])).all()
    expected_next = rows[-1] * min(1, rows[-1] / rows[-2])
    return bool(falls and (rows[-1] <= 0.005 * total or (rows[-1] <= 0.06 * total and expected_next <= 3)))


def _with_labels(column: Column, cells: Cells) -> Column:
    if matches(cells.words, f"^{NUMBER.pattern}$")[cells.filled].all() and cells.filled.sum() > 1:
        column = replace(column, missing=tuple(sorted({*column.missing, *MISSING_VALUE})))
    column, count = as_categorical(column, cells)
    is_varied = (cells.counts[cells.filled] > 1).sum() > 1
    if count == 1 and is_varied and not column.exact_spelling:  # AA, Aa and aa differ in nothing else
        return _with_labels(replace(column, exact_spelling=True), cells)
    if count > MAX_CLASSES:
        raise InputError(
            f"A target may have at most {MAX_CLASSES:,} classes; {column.name!r} has {count:,}. "
            "If it holds numbers, use ",
            *(Option("task", "regression"), "; otherwise group its labels."),
            column=column.name,
        )
    classes = as_categories(column, cells)
    labels = classes.categories.tolist()
    if len(labels) < 2:
        only = f"only the value {labels[0]!r}" if labels else "no values"
        raise InputError(
            f"The target {column.name!r} has {only}, so there is nothing to learn.", column=column.name
        )
    names = [name_in(column, label) or "" for label in labels]
    order = class_order(names, classes.value_counts().to_numpy())
    return replace(column, labels=tuple(labels[k] for k in order))


def class_order(names: Sequence[str], counts: NDArray[np.intp]) -> list[int]:
    """Order classes: numbers by size, then denials, then by the alphabet. Of two, the second is positive.

    Where the spelling of two does not settle it, the rarer is positive, as the event to detect mostly is.
    """

    def rank(k: int) -> tuple[float, int, int, str]:
        name = level_name(names[k])
        name = TRUTH.get(name, name) if are_booleans([*map(level_name, names[:3])]) else name
        size = float(name) if NUMBER.fullmatch(name) else np.inf
        if len(names) > 2:
            return size, not NEGATION.match(name), 0, name
        return size, bool(AFFIRMATION.match(name)) - bool(NEGATION.match(name)), -counts[k], name

    return sorted(range(len(names)), key=rank)


def _refuse_infinity(column: Column, cells: Cells) -> None:
    if cells.plain is not None and not np.isinf(cells.plain).any():
        return
    infinite = matches(cells.words, r"^[+-]?(inf|infinity|∞|[\d.]+e\+?(309|3[1-9]\d|[4-9]\d\d))$")
    if infinite.any() and matches(cells.words, r"^\W*\d").any():  # among words, INF is a label
        row = cells.first_row(infinite)
        if level_name(cells.quote(row)[1:-1]) not in column.missing:
            raise cells.error(column.name, row, "is an infinite target. Correct or empty the cell.")
