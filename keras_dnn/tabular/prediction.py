"""Predict for a table of any length, a batch at a time, without scikit-learn or TensorFlow."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError, Notice, Option, warn
from keras_dnn.tables import Source, Table, read_batches
from keras_dnn.tabular.config import share
from keras_dnn.tabular.export.model_file import load_model
from keras_dnn.tabular.inspection.drift import DriftCounter
from keras_dnn.tabular.inspection.integrated_gradients import top_attributions
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.inputs import Inputs, to_inputs
from scratch_ref.checks import whole_number
from scratch_ref.notation import Array

T = TypeVar("T")

BATCH_CELLS = 2**20  # of the output, so that memory does not grow with the number of classes


def predict(
    model: Any,
    source: Source,
    *,
    keep: Iterable[str] = (),
    threshold: float | None = None,
    interval: float | None = None,
    reasons: int = 0,
    spelled: bool = False,
    on_notice: Callable[[Notice], object] = warn,
    **reading: Any,
) -> Iterator[pd.DataFrame]:
    """Yield the `keep` columns, `prediction` and each `probability_<label>`, with a row per row of the table.

    `model` is a fitted estimator or the path of a saved one. `prediction` holds its classes or, if `spelled`,
    their labels as the training file had them. `interval` adds `lower` and `upper`, and `reasons` so many
    pairs of `reason_k` and `effect_k`. `reading` says how the file is written, as in `read_table`.
    Notices are raised as DataWarnings, unless `on_notice` takes them.
    """
    trained = as_model(model, threshold)
    whole_number("reasons", reasons, least=0)
    if spelled and trained.classes is not None:
        trained = replace(trained, classes=np.array(labels_of(trained), object))
    start, surprises = 0, DriftCounter(trained)
    index = source.index if isinstance(source, pd.DataFrame) else None

    def answer(batch: Table) -> tuple[Table, dict[str, Array]]:
        inputs = to_inputs(batch.frame, trained.columns)
        surprises.count(inputs)
        answers = _answers(trained, check_outputs(trained.outputs(inputs), batch.lines))
        if interval is not None:
            answers["lower"], answers["upper"] = intervals(trained, inputs, interval).T
        return batch, answers | (top_attributions(trained, inputs, reasons) if reasons else {})

    batches = read_batches(source, trained.columns, keep=keep, **reading)
    parts = (part for batch in batches for part in batch.parts(BATCH_CELLS // trained.units))
    for batch, answers in one_ahead(answer, parts):
        for notice in batch.notices:
            on_notice(notice)
        kept = {} if batch.kept is None else {name: cells.array for name, cells in batch.kept.items()}
        if clash := kept.keys() & answers.keys():
            raise InputError(f"The output has a column {min(clash)!r} of its own. Rename the one to keep.")
        stop = start + batch.rows
        yield pd.DataFrame(kept | answers, pd.RangeIndex(start, stop) if index is None else index[start:stop])
        start = stop
    for notice in surprises.notices():
        on_notice(notice)


def one_ahead(work: Callable[[Table], T], batches: Iterator[Table]) -> Iterator[T]:
    """Work on each batch while the next is read and the last is written. The first does not wait for that."""
    yield from map(work, islice(batches, 1))
    with ThreadPoolExecutor(1) as pool:
        waiting: list[Future[T]] = []
        for batch in batches:
            waiting.append(pool.submit(work, batch))
            if len(waiting) > 1:
                yield waiting.pop(0).result()
        yield from (last.result() for last in waiting)


def as_model(model: Any, threshold: float | None = None) -> TableModel:
    """The model in a file or in a fitted estimator, with another threshold if one is given."""
    if isinstance(model, str | os.PathLike):
        model = load_model(model)
    if not isinstance(model, TableModel) and not hasattr(model, "_model"):
        raise TypeError(
            f"A model is a fitted estimator, or the path of a saved one; got {type(model).__name__}."
        )
    trained: TableModel = model if isinstance(model, TableModel) else model._model()
    if threshold is None:
        return trained
    if trained.task != "binary":
        raise InputError(
            Option("threshold"), f" needs a model of two classes, and this one's task is {trained.task}."
        )
    return replace(trained, threshold=share("threshold", threshold), preference=())


def check_outputs(outputs: Array, lines: Array) -> Array:
    if (failed := ~np.isfinite(outputs).all(axis=1)).any():
        line = int(lines[failed][0])
        raise InputError(f"The model's weights overflow on line {line}. Train again.", line=line)
    return outputs


def intervals(model: TableModel, inputs: Inputs, level: float) -> Array:
    """A lower and an upper end for each row, which hold the truth in this share of rows."""
    if model.classes is not None or model.units > 1:
        raise InputError(Option("interval"), " needs a model that predicts one number.")
    if not 0 < share("interval", level) < 1:
        raise InputError(f"interval must be above 0 and below 1, such as 0.9; got {level!r}")
    if (conformal := model.conformal) is None:
        raise InputError(
            Option("interval"),
            " needs errors on held-out rows, and this model has none. ",
            "Train again, on 40 rows or more and with early stopping.",
        )

    def around(matrix: Array) -> Array:
        outputs = model.respond(matrix)
        return np.asarray(model.bounded(outputs + conformal.offsets(matrix, outputs, level)))

    return model.apply(around, inputs, 2)


def _answers(model: TableModel, outputs: Array) -> dict[str, Array]:
    if outputs.shape[1] > 1 and model.classes is None:
        return {f"prediction_{k}": values for k, values in enumerate(outputs.T, start=1)}
    answers = {"prediction": model.predictions(outputs)}
    for label, values in zip(labels_of(model), model.probabilities(outputs).T, strict=False):
        answers[f"probability_{label}"] = values
    return answers
