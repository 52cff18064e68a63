"""Load a saved Keras model, and read the columns of a table as its X and y."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.diagnosis.data import Values, mean_and_std
from keras_dnn.errors import InputError, Option
from keras_dnn.interop.file_checks import is_foreign, load_foreign
from keras_dnn.interop.inputs import as_numbers, numbers_only, read_all_columns
from keras_dnn.tables import MAX_CLASSES, Source, locate


def load_keras_model(path: Path) -> Any:
    """Load a model that Keras saved, with its loss and its optimizer."""
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    if not is_foreign(path):
        raise InputError(
            f"diagnose takes a file that Keras' model.save wrote; {path} is damaged, or was written by train."
        )
    return load_foreign(path, compile=True, any_layers=True).model


def read_examples(
    model: Any, source: Source, target: str, *, standardize: bool = False, **reading: Any
) -> tuple[Values, Values]:
    """Read X and y as a script would give them to `fit`: all columns in order, missing values included."""
    from keras_dnn.interop.cloning import ModelCloner

    cloner = ModelCloner(model)
    if len(cloner.inputs) != 1 or len(cloner.output_names) != 1:
        raise InputError("A table can feed only a built model with one input and one output. Use Python.")
    frame = read_all_columns(source, **reading)
    target_column = frame.pop(frame.columns[locate([target], list(frame))[0]])
    X = numbers_only(frame).to_numpy(float)
    n_columns = X.shape[1]
    shape = tuple(cloner.inputs[0].shape[1:])
    if not n_columns or (None not in shape and prod(shape) != n_columns):
        raise InputError(
            f"The model takes rows of shape {shape}, but the table gives {n_columns:,} columns. ",
            Option("drop"),
            " leaves one out.",
        )
    if standardize:
        mean, std = mean_and_std(X)
        X = (X - mean) / std
    if None not in shape:
        X = X.reshape(-1, *shape)
    loss, _ = cloner.losses()[0]
    return X, encode_labels(target_column, one_hot=loss.family == "categorical")


def encode_labels(column: pd.Series, one_hot: bool) -> Values:
    """Number words alphabetically, and leave numbers as they are, right or wrong.

    A column cannot hold one-hot rows. If the loss takes them, they are made here.
    """
    values = as_numbers(column)
    if values is not None:
        has_fractions = np.nanmax(values % 1, initial=0) > 0
        if has_fractions or not one_hot:
            return values
    labels = column.astype(object) if values is None else values
    codes, classes = pd.factorize(labels, sort=True)  # a missing label gets -1
    if one_hot and len(classes) <= MAX_CLASSES:
        return np.where(codes[:, None] < 0, np.nan, np.eye(len(classes))[codes])
    return np.where(codes < 0, np.nan, codes)
