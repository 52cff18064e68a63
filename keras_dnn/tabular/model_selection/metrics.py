"""The metrics and the per-row losses.

Each metric is a function of the rows' weights. A bootstrap resample is only another set of weights, so
the work on the predictions, such as sorting them, is done once. scikit-learn would repeat it each time.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.model import TableModel
from scratch_ref import Architecture
from scratch_ref.notation import Array
from scratch_ref.propagation import losses

Metrics = dict[str, float | None]  # None where the rows leave a metric undefined, since JSON has no NaN
Scorer = Callable[[Array], float]  # from the rows' weights to the value of a metric

UNSEEN = -1  # in place of a class's position: a label that the model was not trained on
EPSILON = np.finfo(float).eps
MAIN_METRICS = {"cross_entropy": "log_loss", "absolute": "mae", "quantile": "quantile_loss"}  # by loss
COVERAGE = 0.9  # the level at which the prediction intervals are checked


class Definition(NamedTuple):
    """What a figure or a model is called inside a sentence, and what that means."""

    name: str
    gloss: str
    better: str = ""  # "↓" if lower is better, and "↑" if higher is


TERMS = {
    # The keys of `metrics`.
    "log_loss": Definition("log loss", "how far off the probabilities are; 0 is perfect", "↓"),
    "roc_auc": Definition(
        "ROC AUC", "how well a class ranks above the rest; 0.5 is chance, and 1 perfect", "↑"
    ),
    "accuracy": Definition("accuracy", "the share of rows that get the right class", "↑"),
    "precision": Definition("precision", "the share of positive predictions that are right", "↑"),
    "recall": Definition("recall", "the share of positive rows that are found", "↑"),
    "mase": Definition(
        "MASE",
        "the average error, over that of repeating the last season during training; series count alike",
        "↓",
    ),
    "rmse": Definition("RMSE", "the typical error, with large ones counting more", "↓"),
    "mae": Definition("MAE", "the average size of an error", "↓"),
    "r2": Definition("R²", "the share of the variance that is explained; 1 is perfect", "↑"),
    "poisson_deviance": Definition("Poisson deviance", "the error, with more leeway for large counts", "↓"),
    "quantile_loss": Definition(
        "quantile loss", "the average error, with each side weighted by the quantile", "↓"
    ),
    "below": Definition("share below", "targets at or under the prediction; it should equal the quantile"),
    # The keys of `means`.
    "truth": Definition("actual", "the mean target, or the share of positive rows"),
    "prediction": Definition("predicted", "the mean prediction, or probability"),
    "bias": Definition("bias", "predicted minus actual"),
    "predicted_positive": Definition("predicted positive", "the share of rows that reach the threshold"),
    "confidence": Definition("confidence", "the predicted class's probability; it should equal the accuracy"),
    "coverage": Definition("interval coverage", f"the share of targets inside their {COVERAGE:.0%} interval"),
    "interval_width": Definition("interval width", "from the lower end to the upper"),
    "cost": Definition("cost per row", "of the model's false positives and false negatives", "↓"),
    "cost_always_yes": Definition("cost of always yes", "if every row were called positive"),
    "cost_always_no": Definition("cost of always no", "if every row were called negative"),
}


def main_metric(model: TableModel) -> str:
    """Name the metric that decides between two models. Lower is better."""
    if model.encoder.history:
        return "mase"
    return MAIN_METRICS.get(model.members[0].arch.loss, "rmse")


def log_losses(y_true: Array, probabilities: Array) -> Array:
    """Compute each row's cross-entropy from its class's position and a column of probabilities per class."""
    of_true_class = probabilities[np.arange(len(y_true)), y_true]
    return np.asarray(-np.log(of_true_class.clip(EPSILON)))


def row_losses(arch: Architecture, Y: Array, outputs: Array) -> Array:
    """Compute each row's training loss from ŷ. `Y` and `outputs` have a row per example."""
    if arch.task == "binary":
        return log_losses(Y[:, 0].astype(int), np.hstack([1 - outputs, outputs]))
    if arch.task == "multiclass":
        return log_losses(Y.argmax(axis=1), outputs)
    if arch.loss == "poisson":  # the reference computes it from log ŷ
        outputs = np.log(outputs.clip(EPSILON))
    return losses(arch, outputs.T, Y.T)


@np.errstate(all="ignore")
def compute_metrics(
    model: TableModel,
    y_true: Array,
    outputs: Array,
    weight: Array | None = None,
    naive_errors: Array | float = 1.0,
) -> Metrics:
    """Compute every metric of the model's task.

    `y_true` holds numbers, or positions in `model.classes`. `outputs` is ŷ, with a row per example.
    """
    if weight is None:
        weight = np.ones(len(y_true))
    scorers = make_scorers(model, y_true, outputs, model.class_indices(outputs), naive_errors)
    return {name: finite_or_none(scorer(weight)) for name, scorer in scorers.items()}


def finite_or_none(value: float) -> float | None:
    """Convert NaN and infinity to None, which JSON can hold."""
    return float(value) if math.isfinite(value) else None


def make_scorers(
    model: TableModel, y_true: Array, outputs: Array, chosen: Array, naive_errors: Array | float
) -> dict[str, Scorer]:
    """Make a scorer for each metric of the model's task.

    `chosen` is each row's predicted class, and `naive_errors` is the scale of its series in a forecast.
    """
    if model.classes is not None:
        return _classification_scorers(y_true, model.probabilities(outputs), chosen)
    scorers = _regression_scorers(model.members[0].arch, y_true, outputs[:, 0])
    if model.encoder.history:  # R² would mostly measure that the series differ in size
        mase = weighted_mean(np.abs(y_true - outputs[:, 0]) / naive_errors)
        return {"mase": mase, "rmse": scorers["rmse"], "mae": scorers["mae"]}
    return scorers


def weighted_mean(values: Array, among: Array | bool = True) -> Scorer:
    """Make a scorer for the weighted mean of `values`, over the rows where `among` is true."""
    counted = np.broadcast_to(among, values.shape).astype(float)
    values = np.where(among, values, 0).astype(float)
    return lambda weight: weight @ values / (weight @ counted)


def _regression_scorers(arch: Architecture, y_true: Array, predicted: Array) -> dict[str, Scorer]:
    """Make RMSE, MAE and R², and the scorers that belong to a Poisson or a quantile loss."""
    scale = np.abs(y_true).max(initial=0) or 1  # or a square could overflow, or vanish
    y_true = y_true / scale
    predicted = predicted / scale
    mse = weighted_mean((y_true - predicted) ** 2)
    mae = weighted_mean(np.abs(y_true - predicted))

    # The variance is E[x²] − E[x]². Subtracting one of the values first keeps its digits from cancelling.
    shifted = y_true - y_true[:1].sum()
    mean = weighted_mean(shifted)
    mean_square = weighted_mean(shifted**2)

    scorers: dict[str, Scorer] = {
        "rmse": lambda weight: scale * np.sqrt(mse(weight)),
        "mae": lambda weight: scale * mae(weight),
        "r2": lambda weight: 1 - mse(weight) / (mean_square(weight) - mean(weight) ** 2),
    }
    if arch.loss == "poisson":
        # Twice the loss, less that of a perfect prediction. A negative target leaves it undefined.
        log_ratio = np.log(np.where(y_true == 0, 1, y_true) / predicted.clip(EPSILON))
        deviance = weighted_mean(2 * (y_true * log_ratio - y_true + predicted.clip(0)))
        scorers["poisson_deviance"] = lambda weight: scale * deviance(weight)
    if arch.loss == "quantile":
        pinball = weighted_mean(losses(arch, predicted[None], y_true[None]))
        scorers["quantile_loss"] = lambda weight: scale * pinball(weight)
        scorers["below"] = weighted_mean(y_true <= predicted)
    return scorers


def _classification_scorers(y_true: Array, probabilities: Array, chosen: Array) -> dict[str, Scorer]:
    """Make log loss, ROC AUC and accuracy, and for two classes precision and recall.

    An unseen label counts as a mistake. It has no probability, so log loss and ROC AUC leave its rows out.
    """
    known = y_true != UNSEEN
    is_binary = probabilities.shape[1] == 2
    classes = [1] if is_binary else np.unique(y_true[known])
    one_vs_rest = [roc_auc(y_true == k, probabilities[:, k], known) for k in classes]

    def macro_auc(weight: Array) -> float:
        """Average over the classes that occur in the resample."""
        areas = [auc(weight) for auc in one_vs_rest]
        defined = list(filter(math.isfinite, areas))
        return float(np.mean(defined)) if defined else math.nan

    scorers = {
        "log_loss": weighted_mean(log_losses(y_true, probabilities), among=known),
        "roc_auc": macro_auc,
        "accuracy": weighted_mean(y_true == chosen),
    }
    if is_binary:
        scorers["precision"] = weighted_mean(y_true == 1, among=chosen == 1)
        scorers["recall"] = weighted_mean(chosen == 1, among=y_true == 1)
    return scorers


def roc_auc(actual: Array, probability: Array, known: Array) -> Scorer:
    """Make a scorer for ROC AUC: the chance that a positive row ranks above a negative one (Mann-Whitney).

    `actual` flags the positive rows, and `known` the rows that count. A tie counts as half.
    """
    positive = np.flatnonzero(actual)
    negative = np.flatnonzero(known & ~actual)
    negative = negative[np.argsort(probability[negative])]
    # For each positive row, how many negative rows rank lower, without and with the ties.
    lower = np.searchsorted(probability[negative], probability[positive], "left")
    lower_or_tied = np.searchsorted(probability[negative], probability[positive], "right")

    def area(weight: Array) -> float:
        cumulative = np.append(0, weight[negative].cumsum())
        share_beaten = (cumulative[lower] + cumulative[lower_or_tied]) / (2 * cumulative[-1])
        return float(weight[positive] @ share_beaten / weight[positive].sum())

    return area
