"""Score a trained model on a table that has the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from keras_dnn.errors import Excerpt, InputError, Notice, Option
from keras_dnn.tables import Column, Source, Table, fold, listing, locate, name_in, read_batches, typed_values
from keras_dnn.tabular.inspection.drift import DriftCounter, count_of_rows
from keras_dnn.tabular.labels import target_column
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.duplicates import row_hashes
from keras_dnn.tabular.model_selection.metrics import UNSEEN
from keras_dnn.tabular.model_selection.scoring import Scored
from keras_dnn.tabular.prediction import as_model, check_outputs
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, to_inputs
from scratch_ref.notation import Array

MANY_SEEN = 0.3  # a smaller share of rows may repeat by nature


def evaluate(
    model: Any,
    source: Source | Table,
    *,
    target: str | None = None,
    threshold: float | None = None,
    weighted: bool = True,
    **reading: Any,
) -> Scored:
    """Score a fitted estimator, or the path of a saved one, on a file or a DataFrame that has the answers.

    `target` names their column, if the model does not know it or the file calls it something else.
    If `weighted`, rows count by the column that weighted them in training.
    `reading` says how the file is written, as in `read_table`.
    """
    trained = as_model(model, threshold)
    column = answers_column(trained, target)
    weight = trained.weight_column if weighted else None
    table = source
    if not isinstance(table, Table):
        table = read_answers(table, trained.columns, column, keep_if_present=weight, **reading)
    weights, unweighted = inherited_weights(table, weight)
    inputs, truth = to_inputs(table.frame, trained.columns), positions(column, table)
    outputs = check_outputs(trained.outputs(inputs), table.lines)
    notices = [
        *table.notices,
        *unweighted,
        *DriftCounter(trained).count(inputs).notices(),
        *seen_notices(trained, inputs, truth),
    ]
    if trained.classes is not None and (truth == UNSEEN).any():
        notices.append(_unseen_labels(column, cast(pd.Series, table.target)[truth == UNSEEN], len(truth)))
    by = trained.split.column
    units = pd.factorize(table.frame[by], sort=True)[0] if by in table.frame else None
    return Scored(replace(trained, target=column), table.frame, truth, outputs, weights, units, notices)


def inherited_weights(table: Table, name: str | None) -> tuple[Array | None, list[Notice]]:
    """Read the rows' weights from the column that training used, or say that the table lacks it."""
    if name is None:
        return None, []
    if fold(name) in map(fold, table.other_columns):
        return row_weights(table, name)[1], []
    text = (
        f"The model was trained with the weights in {name!r}, which this table lacks. All rows count equally."
    )
    return None, [Notice(text, topic="no weights", column=name)]


def row_weights(table: Table, name: str) -> tuple[str, Array]:
    """Find the column of weights, and return its exact name and its values."""
    columns = table.other_columns
    name = list(columns)[locate([name], list(columns))[0]]
    weights = np.asarray(typed_values(columns[name].to_frame(name), [Column(name, "numeric")])[name])
    if (bad := ~(weights >= 0)).any():
        line = int(table.lines[bad][0])
        raise InputError(f"The weight {name!r} is blank or negative on line {line}.", column=name, line=line)
    if not weights.any():
        raise InputError(f"The weights in {name!r} are all 0.", column=name)
    return name, weights


def read_answers(
    source: Source, columns: Sequence[Column], target: Column, keep: Iterable[str] = (), **reading: Any
) -> Table:
    """A whole table, read with the columns that training decided."""
    batches = list(read_batches(source, columns, target=target, keep=keep, **reading))
    frame, answers, kept = (
        pd.concat([getattr(batch, part) for batch in batches], ignore_index=True)
        for part in ("frame", "target", "kept")
    )
    return replace(
        batches[0],
        frame=frame,
        target=answers,
        kept=kept,
        missing=frame.isna().sum().to_dict(),
        lines=np.concatenate([batch.lines for batch in batches]),
        notices=[notice for batch in batches for notice in batch.notices],
    )


def answers_column(model: TableModel, name: str | None) -> Column:
    if model.classes is None and model.units > 1:
        raise InputError(
            "This model predicts several numbers, and evaluate scores one. Use its score method."
        )
    if name is None and model.target is None:
        raise InputError(
            "This model does not know what its target is called. Name it with ", Option("target"), "."
        )
    column = model.target or target_column("", model.classes)
    if name is not None and fold(name) != fold(column.name):
        if any(fold(name) == fold(other.name) for other in in_use(model.columns)):
            raise InputError(f"{name!r} is one of the model's inputs, so it cannot be the target.")
        column = replace(column, name=name)
    if len({name_in(column, label) for label in column.labels} - {None}) < len(column.labels):
        known = listing([repr(label) for label in column.labels])
        raise InputError(f"In a file, some of the classes {known} read as the same label or as a blank.")
    return column


def positions(target: Column, table: Table) -> Array:
    answers = cast(pd.Series, table.target)
    return np.asarray(pd.Index(target.labels).get_indexer(answers) if target.labels else answers)


def seen_notices(model: TableModel, inputs: Inputs, truth: Array) -> list[Notice]:
    hashes = row_hashes(inputs, truth)[1]
    share = sum(each.share_seen(hashes) for each in (model.fingerprint, *model.earlier_fingerprints) if each)
    if share < MANY_SEEN:
        return []
    which = "these rows" if share > 0.95 else f"about {round(share, 1):.0%} of these rows"
    return [Notice(f"The model was trained on {which}, so the scores are too good.", topic="training rows")]


def _unseen_labels(target: Column, unseen: pd.Series, total: int) -> Notice:
    new = listing([repr(label) for label in unseen.unique()])
    if len(unseen) == total:
        known = listing([repr(label) for label in target.labels])
        raise InputError(f"The model predicts {known}, but {target.name!r} holds only {new}.")
    return Notice(
        f"The target has a label unseen in training in {count_of_rows(len(unseen))}",
        Excerpt(f": {new}"),
        ". Accuracy counts those as mistakes; log loss and ROC AUC leave them out.",
        topic="unseen label",
        column=target.name,
    )
