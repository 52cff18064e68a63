"""A class has two forms: its value in Python, such as 1 or True, and its label, as a file spells it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.tables import Column, level_name, listing, name_in
from keras_dnn.tables.levels import MISSING_TEXT, TRUTH
from keras_dnn.tables.target import class_order
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.lookups import lowered
from scratch_ref.notation import Array

WHOLE_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,17})(\.0+)?", re.ASCII)


def classes_of(labels: Sequence[str]) -> Array:
    """Whole numbers, True and False become what they look like, unless that would merge two labels."""
    values: list[object] = []
    if all(WHOLE_NUMBER.fullmatch(label) for label in labels):
        values = [int(label.partition(".")[0]) for label in labels]
    elif all(label.lower() in ("true", "false") for label in labels):
        values = [label.lower() == "true" for label in labels]
    return np.array(values) if len(set(values)) == len(labels) else np.array(labels, object)


def target_column(name: str, classes: Array | None) -> Column:
    """How to read the answers from a file, for a model that was not trained on one."""
    if classes is None:
        return Column(name, "numeric")
    is_boolean = classes.dtype.kind == "b" or set(classes.tolist()) == {0, 1}
    labels = tuple(map(str, classes))
    are_alike = len(set(map(level_name, labels))) < len(labels)
    return Column(name, "categorical", boolean=is_boolean, exact_spelling=are_alike, labels=labels)


def with_positive(dataset: Dataset, positive: object) -> Dataset:
    """Put the positive one of two classes second: the one asked for, or else by spelling and rarity."""
    if dataset.classes is None or dataset.task != "binary":
        return dataset
    target = dataset.target or target_column("y", dataset.classes)
    if positive is None:
        second = class_order(target.labels, np.bincount(dataset.truth, minlength=2))[1]
    else:
        second = find_label(target, positive)
    if second == 1:
        return dataset
    swapped = dataset.target and replace(target, labels=target.labels[::-1])
    return replace(dataset, classes=dataset.classes[::-1], truth=1 - dataset.truth, target=swapped)


def labels_of(model: TableModel) -> tuple[str, ...]:
    """In the order of the classes; none for regression."""
    return (model.target or target_column("", model.classes)).labels


def find_label(target: Column, wanted: object) -> int:
    """The position of a class, however it was typed."""
    names = [name_in(target, label) for label in target.labels]
    if (name := name_in(target, str(wanted))) not in names:
        known = listing([repr(label) for label in target.labels], most=20)
        raise InputError(f"The target {target.name!r} has no label {wanted!r}. Its labels are {known}.")
    return names.index(name)


def class_weights(class_weight: Any, dataset: Dataset) -> Array:
    """A weight for each class, in their order."""
    classes = [] if dataset.classes is None else dataset.classes.tolist()
    if not isinstance(class_weight, Mapping):
        counts = np.bincount(dataset.truth, dataset.weight, len(classes))
        return np.asarray(counts.sum() / len(classes) / np.where(counts > 0, counts, counts.max()))
    unknown = [label for label in class_weight if label not in classes]
    if unknown and not set(classes) <= class_weight.keys():  # a fold may well lack a class
        raise InputError(f"class_weight must name classes among {classes}; got {unknown[0]!r}")
    weights = np.array([class_weight.get(label, 1) for label in classes], float)
    if not weights.any():
        raise InputError("the classes' weights must not be all zero")
    return weights


def spellings_of(dataset: Dataset) -> dict[str, dict[str, str]]:
    """The training cells that differ from their level by more than the case of A to Z."""
    found = {}
    for column in dataset.columns if dataset.frame is not None else ():
        if column.kind == "categorical" and dataset.frame is not None and column.name in dataset.frame:
            cells = dataset.frame[column.name]
            if cells.dtype == object:  # it may hold lists, which cannot be hashed
                cells = cells[[isinstance(cell, str) for cell in cells]]
            cells = (cell for cell in pd.unique(cells) if isinstance(cell, str))
            found[column.name] = _other_spellings(column, cells)
    return found


def with_usual_spellings(model: TableModel) -> TableModel:
    """List the other ways to write each stored level, since a saved graph can only lower A to Z."""
    columns = {column.name: column for column in model.columns}
    spellings = {}
    for category in model.encoder.categories:
        column = columns[category.name]
        cells = [*MISSING_TEXT, *TRUTH, *column.missing, "na", " "]
        for level in category.levels:
            cells += [
                f" {level}",
                f"{level} ",
                f"{level}.0",
                level.upper(),
                level.title(),
                level.capitalize(),
            ]
        found = _other_spellings(column, sorted(cells)) | model.spellings.get(category.name, {})
        stored = model.encoder.levels(category.name)
        spellings[category.name] = {cell: level for cell, level in found.items() if level in stored}
    return replace(model, spellings=spellings)


def _other_spellings(column: Column, cells: Iterable[str]) -> dict[str, str]:
    """Map each cell, as a saved graph sees it, to its level where the two differ."""
    seen_as = str if column.exact_spelling else lambda cell: lowered(cell).decode()
    levels = {seen_as(cell): name_in(column, cell) or "" for cell in cells}
    return {cell: level for cell, level in levels.items() if cell != level}
