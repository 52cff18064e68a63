"""Scores, from scikit-learn. One that is undefined on these rows is None, so all are safe in JSON."""

import math
from collections.abc import Callable

import numpy as np
from sklearn import metrics

from keras_dnn.tabular.model import TableModel
from scratch_ref.notation import Array

Metrics = dict[str, float | None]
BASELINE_NAMES = {
    "binary": "logistic regression",
    "multiclass": "logistic regression",
    "regression": "linear regression",
}
UNSEEN = -1  # in place of a class's position: a label that the model was not trained on


def measure(model: TableModel, truth: Array, outputs: Array) -> Metrics:
    """`truth` holds numbers, or positions in `model.classes`. `outputs` is ŷ, a row per example."""
    with np.errstate(all="ignore"):
        if model.classes is None:
            return _regression(truth, outputs[:, 0])
        return _classification(truth, model.probabilities(outputs), model.choices(outputs))


def _regression(truth: Array, predicted: Array) -> Metrics:
    return {
        "rmse": _where(len(truth), lambda: metrics.root_mean_squared_error(truth, predicted)),
        "mae": _where(len(truth), lambda: metrics.mean_absolute_error(truth, predicted)),
        "r2": _where(len(truth) and np.ptp(truth), lambda: metrics.r2_score(truth, predicted)),
    }


def _classification(truth: Array, probabilities: Array, chosen: Array) -> Metrics:
    """An unseen label is a mistake. It has no probability, so log loss and ROC AUC leave its rows out."""
    classes = range(probabilities.shape[1])
    known, probabilities = truth[truth != UNSEEN], probabilities[truth != UNSEEN]
    present = np.unique(known)
    ranked = [1] if len(classes) == 2 else present  # each against the rest
    scores = {
        "log_loss": _where(len(known), lambda: metrics.log_loss(known, probabilities, labels=classes)),
        "roc_auc": _where(
            len(present) > 1,
            lambda: np.mean([metrics.roc_auc_score(known == k, probabilities[:, k]) for k in ranked]),
        ),
        "accuracy": _where(len(truth), lambda: metrics.accuracy_score(truth, chosen)),
    }
    if len(classes) == 2:
        actual, found = truth == 1, chosen == 1
        scores["precision"] = _where(found.any(), lambda: metrics.precision_score(actual, found))
        scores["recall"] = _where(actual.any(), lambda: metrics.recall_score(actual, found))
    return scores


def _where(defined: object, score: Callable[[], float]) -> float | None:
    value = float(score()) if defined else math.nan
    return value if math.isfinite(value) else None
