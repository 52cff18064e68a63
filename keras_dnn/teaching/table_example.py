"""An example of the user's own: one row of their table, for one member of their model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from keras_dnn.errors import InputError, Option
from keras_dnn.files import is_stream
from keras_dnn.tables import Column, Source, as_frame, read_batches, typed_values
from keras_dnn.tabular.inspection.imputation import imputation_notes
from keras_dnn.tabular.inspection.integrated_gradients import has_reasons, integrated_gradients
from keras_dnn.tabular.labels import find_label, target_column
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.history import HISTORY_INPUTS
from keras_dnn.tabular.preprocessing.inputs import to_inputs
from keras_dnn.teaching.examples import Example, ReasonRow, as_text, check_row
from scratch_ref.notation import Array

MOST_REASONS = 8  # columns listed with their effect; more would push the network off the first screen


def table_example(
    model: TableModel, data: Any, row: int, member: int, target: Any, reading: dict[str, Any]
) -> Example:
    """Encode one row of a table as an example for one member of the model. Both count from 1."""
    count = len(model.members)
    if member > count:
        raise InputError(f"member must be from 1 to {count}, the networks in this model; got {member}.")
    if "drop" in reading:
        raise InputError("This model knows which columns it takes, so it needs no ", Option("drop"), ".")
    arch, parameters, _ = model.members[member - 1]
    column = model.target or target_column("", model.classes)
    if isinstance(target, str):
        column = replace(column, name=target)

    # New data often has no answers, so only a target that was asked for has to be there.
    required = isinstance(target, str)
    features, answer = read_row(as_source(data, model), model, row, column, required, reading)
    if not isinstance(target, str | None):  # the answers themselves
        answers = np.atleast_1d(target)
        check_row(row, len(answers))
        column = replace(column, name=column.name or "answer")
        value = answers[row - 1]
        answer = pd.Series(value, name=column.name) if np.size(value) == 1 else None

    outputs = model.outputs(features)
    network = f"member {member} of the model's {count} networks" if count > 1 else "the model's network"
    origin = f"Row {row}, encoded as in training, goes through {network}."
    history = model.encoder.history
    X = model.encode(features).T
    Y = truth = None if answer is None else true_answer(answer, column, model.n_outputs)
    if history:
        origin += " It predicts how far the row lies from its series' level, and the cost is of that."
        if truth is not None:
            series, _ = model.encoder.locate(to_inputs(features, model.columns))
            level, _, shift = X[-len(HISTORY_INPUTS) :]
            spread = history.series[int(series.item())].spread
            Y = (np.log(truth + shift) - level) / spread if truth + shift > 0 else None
    elif model.classes is None:
        origin += " The cost here is in the target's own units, although training used a rescaled target."
    example = Example(
        arch,
        parameters,
        X,
        Y,
        inputs=model.feature_names,
        classes=column.labels,
        origin=origin,
        cells=as_text(pd.concat([features, answer], axis=1).astype(object).iloc[0]),
        threshold=model.decision_threshold,
        whole_model=outputs.T if count > 1 or model.linear_part or model.bounds or history else None,
        replaced=imputation_notes(model, features),
        columns=[feature.column for feature in model.encoder.features],
        decision=None if model.classes is None else column.labels[model.class_indices(outputs)[0]],
        target=column.name,
        truth=truth,
    )
    return with_reasons(example, model, features) if has_reasons(model) else example


def with_reasons(example: Example, model: TableModel, features: pd.DataFrame) -> Example:
    """Add the row's largest attributions, by integrated gradients, in the order that `predict` lists them."""
    attributions = integrated_gradients(model, features)
    effects = attributions.effects.iloc[0]
    support = pd.Series(attributions.support[0], effects.index)
    largest = effects[effects != 0].abs().nlargest(MOST_REASONS).index
    reasons = effects[support[largest].sort_values(ascending=False).index]
    rows = [ReasonRow(name, example.cells[name], effect) for name, effect in reasons.items()]
    if len(effects) > MOST_REASONS:
        rows.append(ReasonRow("All other columns", "", effects.sum() - reasons.sum()))

    label = example.classes[1] if model.task == "binary" else example.decision
    quantity = example.target or "the answer"
    if label is None:
        quantity = f"in the units of {quantity}"
    else:
        quantity = f"the log-odds that {quantity} is “{label}”"
        other = f"“{example.classes[0]}”" if model.task == "binary" else "another"
        example = replace(example, directions=(other, f"“{label}”"))

    def end_row(name: str, value: float) -> ReasonRow:
        return ReasonRow(name, "" if label is None else f"P({label}) = {expit(value):.3g}", value, False)

    start = attributions.start[0]
    source = "its series' level at that time" if model.encoder.history else "that of the average row"
    return replace(
        example,
        reasons=dict(reasons),
        reason_rows=[end_row("Starting value", start), *rows, end_row("This row", start + effects.sum())],
        reasons_meaning=f"The numbers are {quantity}. Each column adds its effect to {source}.",
    )


def as_source(data: Any, model: TableModel) -> Source:
    """Return the data as a path or a DataFrame. An array's columns are taken to be the model's."""
    if isinstance(data, str | PathLike):
        return data
    if (frame := as_frame(data)) is not None:
        return frame
    rows = np.atleast_2d(np.asarray(data, object))
    names = [column.name for column in model.columns]
    if rows.shape[1:] != (len(names),):
        raise InputError(f"The model takes rows of {len(names)} values; got the shape {rows.shape}.")
    return pd.DataFrame(rows, columns=names).infer_objects()


def read_row(
    source: Source, model: TableModel, row: int, target: Column, required: bool, reading: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series | None]:
    """Read one row's features, and its answer if it has one.

    Rows are counted as `predict` counts them. Reading with a target skips the rows that lack it, so the
    answer is found in a second pass, by its line in the file.
    """
    with rereadable(source) as table:
        seen = 0
        for batch in read_batches(table, model.columns, **reading):
            position = row - 1 - seen
            if position < batch.rows:
                features = batch.frame.iloc[[position]].reset_index(drop=True)
                line = batch.lines[position]
                break
            seen += batch.rows
        else:
            check_row(row, seen)

        if not target.name:
            return features, None
        try:
            for batch in read_batches(table, model.columns, target=target, **reading):
                if batch.target is not None and line in batch.lines:
                    return features, batch.target[batch.lines == line].reset_index(drop=True)
                if batch.lines[-1] > line:
                    break
        except InputError:
            if required:
                raise
    return features, None


@contextmanager
def rereadable(source: Source) -> Iterator[Source]:
    """Yield a source that can be read twice. A pipe is copied to a temporary file."""
    if not isinstance(source, str | PathLike) or (source != "-" and not is_stream(source)):
        yield source
        return
    with TemporaryDirectory() as folder:
        copy = Path(folder, "table")
        copy.write_bytes(sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes())
        yield copy


def true_answer(answer: pd.Series, column: Column, outputs: int) -> Array | None:
    """Convert an answer to Y, or return None if it is missing or a label that the model has not seen."""
    if not column.labels:
        value = np.asarray(typed_values(answer.to_frame(column.name), [column])[column.name])
        return value[:, None] if outputs == 1 and np.isfinite(value[0]) else None
    try:
        one_hot: Array = np.arange(len(column.labels)) == find_label(column, answer.item())
    except InputError:
        return None
    return one_hot[-outputs:, None].astype(float)  # a binary Y is the positive class's row
