"""An example for a Keras model that the learner built: a row of their data, or random numbers."""

from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Option
from keras_dnn.interop.file_checks import load_foreign
from keras_dnn.interop.inputs import read_all_columns
from keras_dnn.parity.networks import random_targets
from keras_dnn.tables import as_frame, listing, locate
from keras_dnn.teaching.examples import Example, as_text, check_row, numbered_classes, numbered_inputs
from scratch_ref import Architecture
from scratch_ref.notation import Array


def keras_example(
    model: Any, data: Any, target: Any, row: int | None, seed: int, reading: dict[str, Any]
) -> Example:
    """Translate a Keras model, or its file, into our network, and choose the example to follow."""
    saved_loss = None
    if isinstance(model, str | PathLike):
        model, saved_loss, _ = load_foreign(Path(model))
    from keras_dnn.interop.translation import example_shape, run_example, translate

    arch, parameters, preprocessing, notes = translate(model, saved_loss)
    width = prod(example_shape(model))
    classes = numbered_classes(arch)
    cells = {}
    Y = None
    if data is None:
        if row or target is not None or reading:
            raise InputError("Give the data to take the row from, after the model.")
        origin = "With no data given, the example and its answer are random."
        random = np.random.default_rng(seed)
        values = random.normal(size=width)
        Y = random_targets(arch, 1, random)
    else:
        row = row or 1
        rows, answers = split_off_target(data, target, width, reading)
        check_row(row, len(rows))
        if isinstance(rows, pd.DataFrame):
            cells = as_text(rows.iloc[[row - 1]].astype(object).iloc[0])
        origin = f"Row {row} goes through your model."
        values = row_values(rows, row, width)
        if answers is not None:
            Y, classes = true_answer(arch, answers, row, len(rows))

    X, output = run_example(model, preprocessing, values)
    if not all(np.isfinite(array).all() for array in (X, *parameters.values())):
        raise InputError("The model's weights hold NaN or infinity. keras_dnn.diagnose looks for the cause.")
    inputs = list(cells) if len(cells) == len(X) else numbered_inputs(len(X))
    origin = " ".join([origin, *notes])
    return Example(arch, parameters, X, Y, inputs, classes, origin, cells, own_output=output)


def split_off_target(data: Any, target: Any, width: int, reading: dict[str, Any]) -> tuple[Any, Any]:
    """Return the input rows, as a DataFrame or an array, and the targets or None."""
    if isinstance(data, str | PathLike):
        data = read_all_columns(data, **reading)
    elif reading:
        raise InputError(Option(next(iter(reading))), " applies only when the data is a file.")
    frame = as_frame(data)
    if frame is None:
        if isinstance(target, str):
            raise InputError(
                f"The data has no named columns, so give the answers themselves; got {target!r}."
            )
        rows = as_array(data, None, "The data")
        if rows.ndim == 0 or (rows.size == width and len(rows) > 1):  # one example, without a row axis
            rows = rows.reshape(1, -1)
        return rows, target
    if not isinstance(target, str):
        return frame, target
    (position,) = locate([target], [str(name) for name in frame.columns])
    return frame.drop(columns=frame.columns[position]), frame.iloc[:, position]


def as_array(values: Any, dtype: type | None, what: str) -> Array:
    """Convert to an array, or raise an InputError that calls the values `what`."""
    try:
        return np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold the numbers that the model was trained on: {error}") from error


def row_values(rows: Any, row: int, width: int) -> Array:
    """Return the row, counted from 1, as `width` finite numbers."""
    is_frame = isinstance(rows, pd.DataFrame)
    cells = rows.iloc[row - 1] if is_frame else rows[row - 1]
    if np.size(cells) != width:
        problem = f"The model takes {width} values, but a row has {np.size(cells)}"
        if is_frame and len(cells) > width:
            names = listing([repr(name) for name in rows.columns])
            raise InputError(
                f"{problem}: {names}. Name the target column with ",
                Option("target"),
                ", and leave out any other extra column. For a file, use ",
                Option("drop"),
                ".",
            )
        raise InputError(f"{problem}.")
    values = as_array(cells, float, f"Row {row}")
    if not np.isfinite(values).all():
        raise InputError(
            f"Row {row} has a missing or infinite value, which this model cannot take. Choose another row."
        )
    return values


def true_answer(arch: Architecture, target: Any, row: int, rows: int) -> tuple[Array | None, list[str]]:
    """Return the row's Y, or None if it is missing, and the names of the classes.

    Labels that are not class numbers are numbered in sorted order.
    """
    answers = np.atleast_1d(as_array(target, None, "The answers"))
    classes = numbered_classes(arch)
    outputs = arch.layer_sizes[-1]
    if len(answers) != rows and rows > 1:
        raise InputError(f"There are {rows:,} rows, but {len(answers):,} answers.")
    answers = answers.reshape(rows, -1)
    if pd.isna(answers[row - 1]).any():
        return None, classes
    if answers.shape[1] > 1 or (outputs == 1 and not classes):  # already one-hot, or a regression's numbers
        if answers.shape[1] != outputs:
            raise InputError(f"The model has {outputs} outputs, but an answer has {answers.shape[1]} values.")
        return as_array(answers[row - 1], float, "The answers")[:, None], classes

    labels = pd.Series(answers[:, 0])
    count = max(outputs, 2)
    numbers = pd.to_numeric(labels, errors="coerce").astype(float)
    if numbers[labels.notna()].isin(range(count)).all():
        index = int(numbers[row - 1])
    else:
        codes, found = pd.factorize(labels, sort=True)
        if len(found) != count:
            raise InputError(
                f"The model has {count} classes, but the answers hold {len(found)} labels. Give each "
                f"as its class's number, from 0 to {count - 1}."
            )
        index = codes[row - 1]
        if classes:
            classes = [str(label) for label in found]
    one_hot = np.arange(count) == index
    return one_hot[-outputs:, None].astype(float), classes  # a binary Y is the positive class's row
