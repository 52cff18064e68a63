"""A saved model, and the columns of a table as its X and y."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.diagnosis.scaling import moments
from keras_dnn.diagnosis.setups import Values
from keras_dnn.errors import InputError, Option
from keras_dnn.interop.file_checks import is_foreign, load_foreign
from keras_dnn.interop.inputs import as_numbers, numbers_only, whole_table
from keras_dnn.tables import MAX_CLASSES, Source, locate


def open_model(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    if not is_foreign(path):
        raise InputError(
            f"{path} is damaged, or was written by train. diagnose takes what model.save writes."
        )
    return load_foreign(path, compile=True, any_layers=True).model


def read_examples(
    model: Any, source: Source, target: str, *, standardize: bool = False, **reading: Any
) -> tuple[Values, Values]:
    """X and y as a script would give them to `fit`: every column in order, with its gaps and its scale."""
    from keras_dnn.interop.cloning import ModelCloner

    cloner = ModelCloner(model)
    if len(cloner.inputs) != 1 or len(cloner.output_names) != 1:
        raise InputError("A table can feed only a built model with one input and one output. Use Python.")
    frame = whole_table(source, **reading)
    answers = frame.pop(frame.columns[locate([target], list(frame))[0]])
    X = numbers_only(frame).to_numpy(float)
    columns = X.shape[1]
    shape = tuple(cloner.inputs[0].shape[1:])
    if not columns or (None not in shape and prod(shape) != columns):
        raise InputError(
            f"The model takes rows of shape {shape}, but the table gives {columns:,} columns. ",
            Option("drop"),
            " leaves one out.",
        )
    if standardize:
        mean, deviation = moments(X)
        X = (X - mean) / deviation
    one_hot = cloner.losses()[0][0].family == "categorical"
    return X if None in shape else X.reshape(-1, *shape), labels(answers, one_hot)


def labels(column: pd.Series, one_hot: bool) -> Values:
    """Numbers stay as they are, right or wrong. Words are numbered in the order of the alphabet."""
    values = as_numbers(column)
    if values is not None and not (one_hot and np.nanmax(values % 1, initial=0) == 0):
        return values
    codes, classes = pd.factorize(column.astype(object) if values is None else values, sort=True)
    if one_hot and len(classes) <= MAX_CLASSES:  # a column cannot hold one-hot rows, so the script made them
        return np.where(codes[:, None] < 0, np.nan, np.eye(len(classes))[codes])
    return np.where(codes < 0, np.nan, codes)
