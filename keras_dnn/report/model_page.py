"""The report of `train` and of `evaluate`: how good a model is, where it errs, and what it relies on."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.errors import Option
from keras_dnn.parity.members import compare_members
from keras_dnn.report import charts, classes, scores
from keras_dnn.report.charts import Chart, LineStyle
from keras_dnn.report.figures import BLUE, INK, ORANGE
from keras_dnn.report.forecast_charts import forecast_charts
from keras_dnn.report.pages import render
from keras_dnn.report.partial_dependence_charts import partial_dependence_charts
from keras_dnn.tables import Column, Table
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.inspection.importance import permutation_importance
from keras_dnn.tabular.inspection.partial_dependence import partial_dependence
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import TERMS, UNSEEN, main_metric
from keras_dnn.tabular.model_selection.scoring import Evaluation, describe_baseline, describe_constant, pool
from keras_dnn.tabular.model_selection.split_detection.series import decimal_years
from keras_dnn.tabular.preparation import variables_of
from keras_dnn.tabular.preprocessing.inputs import to_inputs
from keras_dnn.tabular.training import Training
from scratch_ref.notation import Array

WINNERS = {"better": "network", "unrivalled": "network", "worse": "baseline"}  # by verdict
PARITY_ROWS = 64  # more rows make the parity check stricter, and slower
# A column can be the time of a visit if it changes in this share of a subject's later rows.
MIN_CHANGING_SHARE = 0.95


class ColumnSummary(NamedTuple):
    """A row of the table that shows how each column was read."""

    column: Column
    missing: int | None  # cells; None where the column was not read
    inputs: int  # columns of the encoded matrix


def report_page(result: Training | Evaluation, spell: Callable[[Option], str] = str) -> str:
    """Render a model's scores, errors and most important columns as one self-contained HTML page.

    Parameters
    ----------
    result : Training or Evaluation
        What `train` or `evaluate` returned.
    spell : callable, optional
        Formats an option that the page recommends. By default it is written as a Python keyword.

    Returns
    -------
    str
        The page. It loads nothing from the network.

    Examples
    --------
    >>> import keras_dnn
    >>> from keras_dnn.teaching.datasets import diabetes_table
    >>> result = keras_dnn.train(diabetes_table(), target="Outcome", members=1, epochs=2)
    >>> "Confusion matrix" in keras_dnn.report_page(result)
    True
    """
    if isinstance(result, Training):
        model = result.estimator.model_
        values = _training_values(model, result)
    else:
        model = result.model
        values = _evaluation_values(model, result)
    if model.histories:
        values["charts"].append(charts.learning_curves(model.histories, model.members[0].arch))
    return render(
        "model.html",
        **values,
        result=result,
        model=model,
        forecasts=forecast_charts(result),
        labels=labels_of(model),
        shapes=Counter((tuple(m.arch.layer_sizes), m.arch.activations) for m in model.members),
        scores=scores,
        spell=spell,
    )


def _training_values(model: TableModel, result: Training) -> dict[str, Any]:
    """Collect the template's values for the report of `train`."""
    table = result.table
    parity_rows = min(PARITY_ROWS, result.rows)
    values: dict[str, Any] = {"charts": []}
    if result.comparison:  # a tiny table has no scores
        values = _score_values(model, result.folds, result, table.frame)
        values["timeline"] = _timeline(model, result.folds, None if result.validated else table)
    return values | {
        "column_summaries": _column_summaries(model, table.missing),
        "random_split_metrics": result.random_split_metrics,
        "parity": compare_members(model, table.frame, parity_rows, 0, {}),
        "parity_rows": parity_rows,
    }


def _evaluation_values(model: TableModel, result: Evaluation) -> dict[str, Any]:
    """Collect the template's values for the report of `evaluate`."""
    return _score_values(model, [result], result, result.frame) | {
        "column_summaries": _column_summaries(model, result.frame.isna().sum().to_dict()),
        "random_split_metrics": None,
        "timeline": _timeline(model, [result], None),
    }


def _score_values(
    model: TableModel, folds: Sequence[Evaluation], result: Any, frame: pd.DataFrame
) -> dict[str, Any]:
    """Collect the values that come from the scored rows. `frame` has all the rows that were read."""
    y_true, outputs, weight = _pool_folds(folds)
    importances = permutation_importance(*folds, background=frame)
    largest_importance = max(max(one.increase, one.error) for one in importances.ranked)
    dependence = partial_dependence(model, frame, [one.column for one in importances.ranked])
    values = {
        "comparison": result.comparison,
        "headline": scores.headline(model, result.comparison, result.means),
        "sections": scores.sections(result),
        "terms": TERMS,
        "main": main_metric(model),
        "winner": WINNERS.get(result.comparison.verdict),
        "baseline": describe_baseline(model),
        "constant": describe_constant(model),
        "weighted": folds[0].weight is not None,
        "importances": importances,
        "format_importance": scores.rounding_like(largest_importance),
        "dependence_charts": partial_dependence_charts(model, dependence.found),
        "dependence_rows": dependence.rows,
    }
    if model.classes is None:
        predictions = {style: y[:, 0] for style, y in outputs.items()}
        return values | {"charts": charts.residuals(y_true, predictions, weight, model.members[0].arch)}
    chosen = pool(folds, "chosen")
    return values | {
        "charts": classes.class_charts(model, y_true, outputs, chosen, weight),
        "confusion": classes.confusion(model, y_true, chosen),
        "class_scores": classes.class_scores(model, y_true, next(iter(outputs.values())), chosen, weight),
    }


def _pool_folds(folds: Sequence[Evaluation]) -> tuple[Array, dict[LineStyle, Array], Array]:
    """Join the folds' rows. Return the targets, the network's and any baseline's ŷ, and the weights."""
    outputs = {LineStyle("Network", BLUE): pool(folds, "outputs")}
    if baselines := [fold.baseline for fold in folds if fold.baseline]:
        style = LineStyle(scores.baseline_title(folds[0].model), ORANGE, dashed=True)
        outputs[style] = pool(baselines, "outputs")
    return pool(folds, "truth"), outputs, pool(folds, "row_weights")


def _row_times(
    model: TableModel, frame: pd.DataFrame, unused: pd.DataFrame, name: str
) -> tuple[Array, list[str]]:
    """Return each row's time, and the columns it comes from. A year is joined with its month or week."""
    times = (frame if name in frame else unused)[name].to_numpy()
    if times.dtype.kind != "f":
        return times, [name]
    dataset = Dataset(model.columns, to_inputs(frame, model.columns), times, model.task)
    variables = {one.name: one for one in variables_of(dataset, unused)}
    finer = list(decimal_years(variables[name], list(variables.values()))) if name in variables else []
    if not finer:
        return times, [name]
    years = max(finer, key=lambda one: one.count)
    # A fractional year becomes a date: whole months since 1970, and a share of the next. NaN becomes NaT.
    months, share = np.divmod(12 * (years.values - 1970) + 1e-9, 1)
    start, end = ((months + k).astype("datetime64[M]").astype("datetime64[s]") for k in (0, 1))
    return start + share * (end - start), [name, *years.parts]


def _visit_times(folds: Sequence[Evaluation]) -> pd.Series | None:
    """Find the column along which subjects are followed, if there is one.

    It differs between one subject's rows. It is a date, or rises from row to row, or its few values are
    shared by all subjects. Of several, the one with the fewest values is taken.
    """
    subjects = pool(folds, "groups")
    visits = np.unique(subjects, return_counts=True)[1]
    later_visits = (visits - 1).sum()
    candidates = []
    for _, values in pd.concat([fold.frame for fold in folds]).select_dtypes(["float", "datetime"]).items():
        by_subject = values.rank().groupby(subjects)
        differs = (by_subject.nunique() - 1).sum() > MIN_CHANGING_SHARE * later_visits
        rises = (by_subject.diff() > 0).sum() > MIN_CHANGING_SHARE * later_visits
        if differs and (values.dtype.kind == "M" or rises or values.nunique() <= visits.max()):
            candidates.append(values)
    return min(candidates, key=pd.Series.nunique, default=None)


def _timeline(model: TableModel, folds: Sequence[Evaluation], table: Table | None) -> Chart | None:
    """Plot actual and predicted values over time, for a series or for subjects that are followed.

    `table` is the one that the folds come from. With it, the time may be a column that the model ignores.
    """
    kind, name, _ = model.split
    frame, unused = (table.frame, table.unused) if table else (folds[0].frame, pd.DataFrame())
    has_groups = all(fold.groups is not None for fold in folds)
    fold_of_row = np.repeat(np.arange(len(folds)), [fold.rows for fold in folds])
    if kind == "time" and name and name in (*frame, *unused):
        times, columns = _row_times(model, frame, unused, name)
        moments = times[np.concatenate([fold.frame.index for fold in folds])]
        along = f"by {' and '.join(map(repr, columns))}"
    elif kind == "time" and has_groups:
        moments = pool(folds, "groups")
        along = "in order of time"
    elif kind == "group" and has_groups and (visits := _visit_times(folds)) is not None:
        moments = visits.to_numpy()
        along = f"by {visits.name!r}"
        fold_of_row[:] = 0  # every fold spans the whole time
    else:
        return None
    y_true, outputs, weight = _pool_folds(folds)
    output = 0
    what = "The target"
    if model.classes is not None:
        label = 1  # plot the positive class or, of several, the most common
        if model.task == "multiclass":
            label = output = int(np.bincount(y_true[y_true != UNSEEN]).argmax())
        y_true = y_true == label
        what = f"The share of {labels_of(model)[label]!r}"
    lines = {LineStyle("Actual", INK): y_true} | {style: y[:, output] for style, y in outputs.items()}
    return charts.over_time(moments, lines, weight, fold_of_row, f"{what} in the scored rows, {along}.")


def _column_summaries(model: TableModel, missing: Mapping[str, int]) -> list[ColumnSummary]:
    """Count each column's missing cells and encoded inputs. The encoder numbers only the used columns."""
    inputs = iter(np.bincount(model.encoder.owners, minlength=len(model.columns)).tolist())
    return [
        ColumnSummary(column, missing.get(column.name), 0 if column.kind == "ignored" else next(inputs))
        for column in model.columns
    ]
