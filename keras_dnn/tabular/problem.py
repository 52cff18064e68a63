"""What `train` and `tune` make of their arguments: a Dataset, a Config, and the notices so far."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.tables import Source, Table, as_frame, listing, read_table
from keras_dnn.tabular.config import DECISIONS, Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.evaluation import (
    answers_column,
    inherited_weights,
    positions,
    read_answers,
    seen_notices,
)
from keras_dnn.tabular.fitting import check_target
from keras_dnn.tabular.labels import find_label, labels_of, with_positive
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.splitting import Fold
from keras_dnn.tabular.preparation import SplitRequest, from_table, prepare
from keras_dnn.tabular.preprocessing.inputs import to_inputs

FILE_OPTIONS = ("decimal", "date_order", "separator", "header", "sheet", "all_rows")
SHAPING = (
    "hidden_layer_sizes",
    "activation",
    "dropout",
    "l2",
    "batch_norm",
    "members",
    "bins",
    "loss",
    "quantile",
    "min_frequency",
)


class Problem(NamedTuple):
    table: Table
    dataset: Dataset
    config: Config
    notices: list[Notice]


def load_problem(
    data: Table | Source,
    parameters: Mapping[str, Any],
    reading: Mapping[str, Any],
    wishes: SplitRequest,
    weight: str | None = None,
    start: TableModel | None = None,
) -> Problem:
    """The settings are checked before the table is read."""
    config, wishes = Config(**parameters), wishes.check()
    for name, column in {"time": wishes.time, "group": wishes.group, "weight": weight}.items():
        if isinstance(column, str) and column == reading.get("target"):
            raise InputError(Option(name), f" needs another column than the target, {column!r}.")
    if start is None:
        table = table_of(data, dict(reading), wishes.time)
        dataset = from_table(table, config.positive, weight)
        table = replace(table, frame=dataset.frame)
        pa.default_memory_pool().release_unused()
    else:
        if fixed := config.changed(*SHAPING) + [
            Option(name) for name in reading.keys() - {"target", *FILE_OPTIONS}
        ]:
            raise settled(fixed[0])
        table, dataset, wishes = further_rows(data, start, weight, wishes, reading)
        if config.positive is not None and with_positive(dataset, config.positive).target != dataset.target:
            raise settled(Option("positive"))
        config = replace(config, **shape_of(start))
        if not config.changed("class_weight", *DECISIONS):
            preference = dict(zip(labels_of(start), start.preference, strict=False))
            config = replace(config, threshold=start.threshold, class_weight=preference or None)
    dataset, notices = prepare(dataset, config, wishes, table.unused, table.lines)
    if start and start.split.column and dataset.split[:2] == start.split[:2]:
        dataset = replace(dataset, split=start.split)  # with its reason
    if isinstance(config.class_weight, Mapping) and dataset.classes is not None and dataset.target:
        classes, target = dataset.classes.tolist(), dataset.target
        by_class = {classes[find_label(target, label)]: value for label, value in config.class_weight.items()}
        config = replace(config, class_weight=by_class)
    check_target(dataset, config)
    return Problem(table, dataset, config, [*table.notices, *notices])


def settled(option: Option) -> InputError:
    return InputError(option, " was settled when the model in ", Option("start"), " was trained.")


def shape_of(model: TableModel) -> dict[str, Any]:
    """The parameters that all its members agree on."""
    shapes = [
        {
            "hidden_layer_sizes": arch.layer_sizes[1:-1],
            "activation": arch.activation,
            "batch_norm": arch.batch_norm,
        }
        | ({"loss": arch.loss} if model.classes is None else {})
        | ({"quantile": arch.quantile} if arch.loss == "quantile" else {})
        for arch, _, _ in model.members
    ]
    shared = {
        name: value for name, value in shapes[0].items() if all(shape[name] == value for shape in shapes)
    }
    return shared | {"members": len(shapes)} | ({} if model.encoder.bins else {"bins": 0})


def table_of(data: Table | Source, reading: dict[str, Any], time: str | None) -> Table:
    if isinstance(data, str | os.PathLike) or as_frame(data) is not None:
        return read_table(data, time=time, **reading)
    if not isinstance(data, Table):
        raise TypeError("train takes a path, a DataFrame or a Table. For arrays, use the estimators.")
    if data.target is not None and reading.get("target") == data.target.name:
        del reading["target"]
    if reading:
        raise TypeError(f"{listing(list(reading))}: not a parameter of the estimator, and the table is read.")
    return data


def further_rows(
    data: Any, start: TableModel, weight: str | None, wishes: SplitRequest, reading: Mapping[str, Any]
) -> tuple[Table, Dataset, SplitRequest]:
    """New rows for a trained model. They are read as its own were and, unless `wishes` differ, split so."""
    options = dict(reading)
    target = answers_column(start, options.pop("target", None))
    asked = [wish for wish in (wishes.time, wishes.group) if wish is not None]
    inherited = None if asked or wishes.split == "random" else start.split.column
    keep = [name for name in (*asked, inherited, weight) if isinstance(name, str)]
    table = read_answers(
        data, start.columns, target, keep=keep, keep_if_present=start.weight_column, **options
    )
    kept = cast(Any, table.kept)
    table = table.with_unused(name for name in kept if name not in table.frame)
    if inherited and kept.iloc[:, 0].replace("", None).nunique() >= 3:  # or no split could follow it
        wishes = SplitRequest(**{start.split.kind: inherited})
    truth = positions(target, table)
    if start.classes is not None and (truth < 0).any():
        line = int(table.lines[truth < 0][0])
        raise InputError(
            f"The label on line {line} is new to the model. Train from the beginning.", line=line
        )
    inputs = to_inputs(table.frame, start.columns)
    weights, unweighted = inherited_weights(table, weight or start.weight_column)
    notices = table.notices + unweighted + seen_notices(start, inputs, truth)
    table = replace(table, task=start.task, task_reason="as in the earlier model", notices=notices)
    dataset = Dataset(
        start.columns, inputs, truth, start.task, start.classes, target, weights, frame=table.frame
    )
    return table, dataset, wishes


def split_notices(dataset: Dataset, folds: Sequence[Fold]) -> Iterator[Notice]:
    labels = dataset.target.labels if dataset.target else ()
    counts = np.bincount(dataset.truth, minlength=len(labels)) if labels else ()
    if lone := [repr(label) for label, count in zip(labels, counts, strict=True) if count == 1]:
        text = f"A class with only one row is trained on, but cannot be scored: {listing(lone)}."
        yield Notice(text, topic="lone class")
    if dataset.split.kind == "random" and dataset.units is not None:
        copies = dataset.rows - len(np.unique(dataset.units))
        text = f"Exact copies of an earlier row: {copies:,}. Each was held out along with its original."
        yield Notice(text, topic="copies")
    if not folds:
        yield Notice("There are too few rows to hold any out, so the model has no score.", topic="no score")
