"""The scores. Each takes a weight for every row, so that resampling the rows is only reweighing them."""

import math
from collections.abc import Callable

import numpy as np

from keras_dnn.tabular.model import TableModel
from scratch_ref import Architecture
from scratch_ref.notation import Array
from scratch_ref.propagation import losses

Metrics = dict[str, float | None]  # None where the rows leave a score undefined, so all are safe in JSON
Score = Callable[[Array], float]  # of the rows' weights

UNSEEN = -1  # in place of a class's position: a label that the model was not trained on
EPSILON = np.finfo(float).eps
MAIN_METRICS = {"cross_entropy": "log_loss", "absolute": "mae", "quantile": "quantile_loss"}


def main_metric(model: TableModel) -> str:
    """The score that decides between two models. Lower is better."""
    return MAIN_METRICS.get(model.members[0].arch.loss, "rmse")


def row_losses(arch: Architecture, Y: Array, outputs: Array) -> Array:
    """The loss that the members train on, but from ŷ. Both have a row per example."""
    if arch.task == "regression":
        return losses(arch, (np.log(outputs.clip(EPSILON)) if arch.loss == "poisson" else outputs).T, Y.T)
    given = Y * outputs + (arch.task == "binary") * (1 - Y) * (1 - outputs)
    return np.asarray(-np.log(given.sum(axis=1).clip(EPSILON)))


def compute_metrics(model: TableModel, truth: Array, outputs: Array, weight: Array | None = None) -> Metrics:
    """`truth` holds numbers, or positions in `model.classes`. `outputs` is ŷ, a row per example."""
    weight = np.ones(len(truth)) if weight is None else weight
    with np.errstate(all="ignore"):
        scores = scorers(model, truth, outputs, model.choices(outputs))
        return {name: finite(score(weight)) for name, score in scores.items()}


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def scorers(model: TableModel, truth: Array, outputs: Array, chosen: Array) -> dict[str, Score]:
    if model.classes is None:
        return _regression(model.members[0].arch, truth, outputs[:, 0])
    return _classification(truth, model.probabilities(outputs), chosen)


def mean(values: Array, among: Array | bool = True) -> Score:
    """Of the values of the rows `among`."""
    counted = np.broadcast_to(among, values.shape).astype(float)
    values = np.where(among, values, 0).astype(float)
    return lambda weight: weight @ values / (weight @ counted)


def _regression(arch: Architecture, truth: Array, predicted: Array) -> dict[str, Score]:
    unit = np.abs(truth).max(initial=0) or 1  # or a square could overflow, or vanish
    truth, predicted = truth / unit, predicted / unit
    squared, absolute = mean((truth - predicted) ** 2), mean(np.abs(truth - predicted))
    offset = truth - truth[:1].sum()
    centre, square = mean(offset), mean(offset**2)
    scores: dict[str, Score] = {
        "rmse": lambda weight: unit * np.sqrt(squared(weight)),
        "mae": lambda weight: unit * absolute(weight),
        "r2": lambda weight: 1 - squared(weight) / (square(weight) - centre(weight) ** 2),
    }
    if arch.loss == "quantile":
        pinball = mean(losses(arch, predicted[None], truth[None]))
        scores |= {"quantile_loss": lambda weight: unit * pinball(weight), "below": mean(truth <= predicted)}
    return scores


def _classification(truth: Array, probabilities: Array, chosen: Array) -> dict[str, Score]:
    """An unseen label is a mistake. It has no probability, so log loss and ROC AUC leave its rows out."""
    known, is_binary = truth != UNSEEN, probabilities.shape[1] == 2
    areas = [
        roc_auc(truth == k, probabilities[:, k], known)
        for k in ([1] if is_binary else np.unique(truth[known]))
    ]

    def mean_area(weight: Array) -> float:
        """Each class that is present, against the rest."""
        return float(np.mean([value for area in areas if math.isfinite(value := area(weight))] or math.nan))

    scores = {
        "log_loss": mean(-np.log(probabilities[np.arange(len(truth)), truth].clip(EPSILON)), known),
        "roc_auc": mean_area,
        "accuracy": mean(truth == chosen),
    }
    if is_binary:
        scores |= {"precision": mean(truth == 1, chosen == 1), "recall": mean(chosen == 1, truth == 1)}
    return scores


def roc_auc(actual: Array, probability: Array, known: Array) -> Score:
    """The chance that a positive row is ranked above a negative one. A tie counts as half."""
    positive, negative = np.flatnonzero(actual), np.flatnonzero(known & ~actual)
    negative = negative[np.argsort(probability[negative])]
    under, level = (
        np.searchsorted(probability[negative], probability[positive], side) for side in ("left", "right")
    )

    def area(weight: Array) -> float:
        below = np.concatenate([[0], weight[negative].cumsum()])
        beaten = (below[under] + below[level]) / (2 * below[-1])  # as shares, or a product could overflow
        return float(weight[positive] @ beaten / weight[positive].sum())

    return area
