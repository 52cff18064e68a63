"""The target column: infer the task from it, order its classes, and read its labels or numbers."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables.cells import MAX_EXACT_INTEGER, Cells
from keras_dnn.tables.column import AS_ASKED, Column
from keras_dnn.tables.identifiers import name_words
from keras_dnn.tables.kinds import Inference, as_categorical, as_numbers_or_dates, is_empty
from keras_dnn.tables.levels import BOOLEAN_WORDS, MISSING_VALUE, are_booleans, level_name, level_of
from keras_dnn.tables.names import listing
from keras_dnn.tables.strings import Floats, Mask, any_match, matches
from keras_dnn.tables.values import UNSETTLED, Hints, Settled, as_categories, convert

Rows = slice | Mask

TASKS = ("binary", "multiclass", "regression", "classification")
MAX_CLASSES = 1_000
MAX_NUMERIC_CLASSES = 10  # more different whole numbers than this are more likely amounts than class codes
NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
INFINITY = r"^[+-]?(inf|infinity|∞|[\d.]+e\+?(309|3[1-9]\d|[4-9]\d\d))$"  # or too large for a float
CLASS_NAME = re.compile(r"\b(class|label|category|type)$")
NEGATIVE = re.compile(r"-$|false$|(no|not|non|neg|negative)(?![a-z])")
POSITIVE = re.compile(r"\+$|true$|(yes|pos|positive)(?![a-z])")


def check_task(task: str | None, target: str | None) -> None:
    """Raise an InputError for an unknown task, or for a task without a target."""
    if task is None:
        return
    if task not in TASKS:
        raise InputError(Option("task"), f" must be one of {', '.join(TASKS)}; got {task!r}.")
    if target is None:
        raise InputError(
            Option("task", task), " needs a column to predict. Name it with ", Option("target"), "."
        )


def describe_target(
    column: Column, cells: Cells, hints: Hints, task: str | None
) -> tuple[Column, str, tuple[Notice, ...]]:
    """Infer or check the task. Return the target's Column, the task and the notices.

    The Column's `reason` says why the task was chosen.
    """
    name = column.name
    _refuse_infinity(column, cells)
    if is_empty(cells) and len(cells.spellings) == 1:
        raise InputError(f"The target {name!r} is empty. Choose a column that has values.", column=name)

    found, notices = Inference(column)
    if task in (None, "regression"):
        found, notices = as_numbers_or_dates(column, cells, is_target=True)
    if found.kind == "date":
        raise InputError(
            f"The target {name!r} holds dates. Use a number, such as a count of days.", column=name
        )
    are_padded_amounts = not task and cells.are_codes and 2 * len(cells.counts) > len(cells.array)
    if found.kind == "ignored" and (task == "regression" or are_padded_amounts):  # `convert` refuses words
        unit = as_numbers_or_dates(column, cells, only="numeric").column.unit
        found, notices = Inference(replace(column, kind="numeric", unit=unit))
    if found.kind == "numeric":
        values, found, format_notices, _ = convert(found, cells, hints)
        reason = AS_ASKED if task else _regression_reason(name, values)
        if reason:
            return replace(found, reason=reason), "regression", notices + format_notices
        column = replace(column, strays=found.strays)

    column = _with_labels(column, cells)
    count = len(column.labels)
    if task == "binary" and count > 2:
        text = f"A binary task needs two classes; {name!r} has {count}. Use "
        raise InputError(text, Option("task", "multiclass"), ".", column=name)
    if task:
        reason = AS_ASKED
    elif found.kind == "numeric":
        reason = f"the target has only {count} different numbers"
    else:
        reason = f"the target has {count} labels"
    task = "binary" if count == 2 and task != "multiclass" else "multiclass"
    return replace(column, reason=reason), task, notices


def read_target(
    column: Column, cells: Cells, hints: Hints, before: Settled = UNSETTLED
) -> tuple[pd.Series, tuple[Notice, ...], Settled]:
    """Convert a target to floats, or to labels spelled as in training. Unseen labels come last."""
    values, _, notices, settled = convert(column, cells, hints, before)
    if column.kind != "numeric":
        _refuse_infinity(column, cells)
        trained = {level_of(column, label): label for label in column.labels}
        labels = [trained.get(level_of(column, label), label) for label in values.categories]
        classes = list(dict.fromkeys([*column.labels, *labels]))
        values = values.rename_categories(labels).set_categories(classes)
    return pd.Series(values, name=column.name, copy=True), notices, settled


def rows_with_target(target: pd.Series, cells: Cells) -> tuple[Rows, tuple[Notice, ...]]:
    """Select the rows that have a target, and make a notice of the others."""
    missing = np.flatnonzero(target.isna())
    if not len(missing):
        return slice(None), ()
    lines = listing([cells.line(row) for row in missing[:5]], len(missing))
    count = "1 row" if len(missing) == 1 else f"{len(missing):,} rows"
    text = f"Left out {count} with no value for {target.name!r} ({cells.place} {lines})."
    return target.notna().to_numpy(), (Notice(text, topic="no target", column=target.name),)


def class_order(names: Sequence[str], counts: NDArray[np.intp]) -> list[int]:
    """Sort classes: numbers by size, then negative words, then the rest by the alphabet.

    Of two classes, the second is the positive one. If their names do not settle which, it is the rarer,
    which is usually the event to detect.
    """
    names = [level_name(name) for name in names]
    if are_booleans(names[:3]):
        names = [BOOLEAN_WORDS.get(name, name) for name in names]

    def sort_key(k: int) -> tuple[object, ...]:
        name = names[k]
        size = float(name) if NUMBER.fullmatch(name) else np.inf
        if len(names) > 2:
            return size, not NEGATIVE.match(name), name
        return size, not NEGATIVE.match(name), bool(POSITIVE.match(name)), -counts[k], name

    return sorted(range(len(names)), key=sort_key)


def _regression_reason(name: str, values: Floats) -> str | None:
    """Give the reason why a numeric target calls for regression, or None if its numbers are class codes."""
    distinct, frequencies = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return None
    are_few = len(distinct) <= min(MAX_NUMERIC_CLASSES, frequencies.sum() / 2)
    if not are_few or (distinct % 1).any() or np.abs(distinct).max() >= MAX_EXACT_INTEGER:
        return f"the target has {len(distinct):,} different numbers"
    if CLASS_NAME.search(name_words(name)):  # in a small table, uneven classes could pass for counts
        return None
    if distinct[:3].tolist() == [0, 1, 2] and _look_like_counts(frequencies):
        return f"the target holds counts, from 0 to {distinct[-1]:.0f} and ever rarer"
    return None


def _look_like_counts(frequencies: NDArray[np.intp]) -> bool:
    """Tell whether the frequencies of 0, 1, 2, … tail off as counts do. Class codes stop abruptly."""
    size = len(frequencies)
    total = frequencies.sum()
    last = frequencies[-1]
    if size == 3:
        zeros, ones, twos = frequencies
        if not twos / ones <= ones / zeros < 1:  # so short a tail must fall ever faster
            return False

    # Either a Poisson distribution fits, by a chi-squared statistic that includes its unseen tail, …
    mean = frequencies @ np.arange(size) / total
    poisson = total * np.exp(-mean) * np.cumprod([1, *(mean / np.arange(1, size))])
    misfit = ((frequencies - poisson) ** 2 / (poisson + 1)).sum() + total - poisson.sum()
    max_last_share = 0.1 if size > 3 else 0.06
    if misfit <= 2.5 * size and last <= max_last_share * total and mean < size / 2 - 0.6:
        return True

    # … or they peak early, never rise again by more than noise, and end so low that the next may be absent.
    peak = 1 + int(frequencies[1:].argmax())  # zero is left out, since counts often have too many zeros
    tail = frequencies[peak:]
    peaks_early = peak == 1 or 2 * peak < size - 1
    keeps_falling = (np.diff(tail) <= 2 * np.sqrt(2 * tail[1:])).all()
    expected_next = last * min(1, last / frequencies[-2])
    ends_low = last <= 0.005 * total or (last <= 0.06 * total and expected_next <= 3)
    return bool(peaks_early and keeps_falling and ends_low)


def _with_labels(column: Column, cells: Cells) -> Column:
    """Make the target categorical, with its classes in order. Refuse too few classes, or too many."""
    are_numbers = matches(cells.words, f"^{NUMBER.pattern}$")[cells.filled].all() and cells.filled.sum() > 1
    if are_numbers:  # among numbers, "NA" and "-" are no classes
        column = replace(column, missing=tuple(sorted({*column.missing, *MISSING_VALUE})))
    column, count = as_categorical(column, cells)
    repeated_spellings = (cells.counts[cells.filled] > 1).sum()
    if count == 1 and repeated_spellings > 1 and not column.exact_spelling:  # such as AA, Aa and aa
        return _with_labels(replace(column, exact_spelling=True), cells)

    name = column.name
    if count > MAX_CLASSES:
        text = f"A target may have at most {MAX_CLASSES:,} classes; {name!r} has {count:,}. "
        remedy = ("If it holds numbers, use ", Option("task", "regression"), "; otherwise group its labels.")
        raise InputError(text, *remedy, column=name)
    classes = as_categories(column, cells)
    labels = classes.categories.tolist()
    if len(labels) < 2:
        only = f"only the value {labels[0]!r}" if labels else "no values"
        raise InputError(f"The target {name!r} has {only}, so there is nothing to learn.", column=name)
    levels = [level_of(column, label) or "" for label in labels]
    order = class_order(levels, classes.value_counts().to_numpy())
    return replace(column, labels=tuple(labels[k] for k in order))


def _refuse_infinity(column: Column, cells: Cells) -> None:
    """Raise an InputError for an infinite value among numbers. Among words, INF is a label."""
    if cells.plain is not None and not np.isinf(cells.plain).any():
        return
    is_infinite = matches(cells.words, INFINITY)
    if is_infinite.any() and any_match(cells.words, r"^\W*\d"):
        row = cells.first_row(is_infinite)
        if level_name(cells.quote(row)[1:-1]) not in column.missing:
            raise cells.error(column.name, row, "is an infinite target. Correct or empty the cell.")
