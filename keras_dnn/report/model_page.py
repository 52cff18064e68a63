"""The report of `train` and of `evaluate`: how good a model is, where it errs, and what it relies on."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.errors import Option
from keras_dnn.parity.members import compare_members
from keras_dnn.report import charts, classes, scores
from keras_dnn.report.charts import BLUE, ORANGE, Chart, Key
from keras_dnn.report.figures import INK
from keras_dnn.report.pages import render
from keras_dnn.report.partial_dependence_charts import profile_charts
from keras_dnn.tables import Column, Table
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.inspection.importance import permutation_importance
from keras_dnn.tabular.inspection.partial_dependence import partial_dependence
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import UNSEEN, main_metric
from keras_dnn.tabular.model_selection.scoring import ScoreComparison, Scored, baseline_name
from keras_dnn.tabular.model_selection.split_detection.series import with_parts
from keras_dnn.tabular.preparation import variables_of
from keras_dnn.tabular.preprocessing.inputs import to_inputs
from keras_dnn.tabular.training import Training
from scratch_ref.notation import Array

WINNERS = {"better": "network", "unrivalled": "network", "worse": "baseline"}  # by verdict
PARITY_ROWS = 64


class ColumnSummary(NamedTuple):
    column: Column
    missing: int | None  # cells; None where the column was not read
    inputs: int  # columns of the encoded matrix


def report_page(result: Training | Scored, spell: Callable[[Option], str] = str) -> str:
    """One self-contained HTML page, for what `train` or `evaluate` returned.

    `spell` writes an option that the page points to. By default that is as a keyword.
    """
    parts = _of_training(result) if isinstance(result, Training) else _of_evaluation(result)
    model = parts["model"]
    if model.histories:
        parts["charts"].append(charts.learning_curves(model.histories, model.members[0].arch))
    return render(
        "model.html",
        **parts,
        result=result,
        labels=labels_of(model),
        shapes=Counter((tuple(m.arch.layer_sizes), m.arch.activations) for m in model.members),
        scores=scores,
        spell=spell,
    )


def _of_training(result: Training) -> dict[str, Any]:
    model, table, parts = result.estimator.model_, result.table, dict[str, Any](charts=[])
    if result.judgement:
        parts = _scored(model, result.folds, result.judgement, table.frame)
        parts["timeline"] = _timeline(model, result.folds, None if result.validated else table)
    return parts | {
        "model": model,
        "readings": _readings(model, table.missing),
        "at_random": result.random_split_metrics,
        "parity": compare_members(model, table.frame, min(PARITY_ROWS, result.rows), 0, {}),
        "parity_rows": min(PARITY_ROWS, result.rows),
    }


def _of_evaluation(result: Scored) -> dict[str, Any]:
    return _scored(result.model, [result], result.judgement, result.frame) | {
        "model": result.model,
        "readings": _readings(result.model, result.frame.isna().sum().to_dict()),
        "at_random": None,
        "timeline": _timeline(result.model, [result], None),
    }


def _scored(
    model: TableModel, folds: Sequence[Scored], judgement: ScoreComparison, frame: pd.DataFrame
) -> dict[str, Any]:
    """All that is drawn from the rows with known answers. `frame` has the rows for partial dependence."""
    truth, outputs, weight = _pooled(folds)
    importances = permutation_importance(*folds)
    profiles = partial_dependence(model, frame, [one.column for one in importances.ranked])
    parts = {
        "judgement": judgement,
        "main": main_metric(model),
        "winner": WINNERS.get(judgement.verdict),
        "baseline_name": baseline_name(model.task),
        "weighted": folds[0].weight is not None,
        "importances": importances,
        "rounded": scores.rounding_like(max(max(one.increase, one.error) for one in importances.ranked)),
        "profiles": profile_charts(model, profiles.found),
        "profile_rows": profiles.rows,
    }
    if model.classes is None:
        predictions = {key: values[:, 0] for key, values in outputs.items()}
        return parts | {"charts": charts.residuals(truth, predictions, weight, model.members[0].arch)}
    chosen = np.concatenate([fold.model.choices(fold.outputs) for fold in folds])  # each by its own threshold
    return parts | {
        "charts": classes.class_charts(model, truth, outputs, chosen, weight),
        "confusion": classes.confusion(model, truth, chosen),
        "class_scores": classes.class_scores(model, truth, next(iter(outputs.values())), chosen, weight),
    }


def _pooled(folds: Sequence[Scored]) -> tuple[Array, dict[Key, Array], Array]:
    """The answers, the ŷ of the network and of any baseline, and the rows' weights."""
    outputs = {Key("Network", BLUE): np.concatenate([fold.outputs for fold in folds])}
    if linear := [fold.baseline.outputs for fold in folds if fold.baseline]:
        outputs[Key(baseline_name(folds[0].task).capitalize(), ORANGE, True)] = np.concatenate(linear)
    weight = np.concatenate([np.ones(fold.rows) if fold.weight is None else fold.weight for fold in folds])
    return np.concatenate([fold.truth for fold in folds]), outputs, weight


def _times(
    model: TableModel, frame: pd.DataFrame, unused: pd.DataFrame, name: str
) -> tuple[Array, list[str]]:
    """Each row's time, and the columns that tell it: a year goes with those of its months or weeks."""
    times = (frame if name in frame else unused)[name].to_numpy()
    if times.dtype.kind != "f":
        return times, [name]
    dataset = Dataset(model.columns, to_inputs(frame, model.columns), times, model.task)
    variables = {one.name: one for one in variables_of(dataset, unused)}
    finer = list(with_parts(variables[name], list(variables.values()))) if name in variables else []
    if not finer:
        return times, [name]
    years = max(finer, key=lambda one: one.count)
    months, share = np.divmod(12 * (years.values - 1970) + 1e-9, 1)  # NaN becomes NaT
    start, end = ((months + k).astype("datetime64[M]").astype("datetime64[s]") for k in (0, 1))
    return start + share * (end - start), [name, *years.parts]


def _timeline(model: TableModel, folds: Sequence[Scored], table: Table | None) -> Chart | None:
    """For a series. Of the `table` that the folds come from, an unused column too may tell the time."""
    name = model.split.column
    if model.split.kind != "time":
        return None
    frame, unused = (table.frame, table.unused) if table else (folds[0].frame, pd.DataFrame())
    if name and name in (*frame, *unused):
        times, columns = _times(model, frame, unused, name)
        moments = times[np.concatenate([fold.frame.index for fold in folds])]
        along = f"by {' and '.join(map(repr, columns))}"
    elif all(fold.units is not None for fold in folds):
        moments, along = np.concatenate([np.asarray(fold.units) for fold in folds]), "in order of time"
    else:
        return None
    truth, outputs, weight = _pooled(folds)
    k, what = 0, "The target"
    if model.classes is not None:
        label = 1 if model.task == "binary" else int(np.bincount(truth[truth != UNSEEN]).argmax())
        k, truth = label * (model.task != "binary"), truth == label
        what = f"The share of {labels_of(model)[label]!r}"
    lines = {Key("Actual", INK): truth} | {key: values[:, k] for key, values in outputs.items()}
    owners = np.repeat(np.arange(len(folds)), [fold.rows for fold in folds])
    return charts.over_time(moments, lines, weight, owners, f"{what} in the scored rows, {along}.")


def _readings(model: TableModel, missing: Mapping[str, int]) -> list[ColumnSummary]:
    inputs = iter(np.bincount(model.encoder.owners, minlength=len(model.columns)).tolist())
    return [
        ColumnSummary(column, missing.get(column.name), 0 if column.kind == "ignored" else next(inputs))
        for column in model.columns
    ]
