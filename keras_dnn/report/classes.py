"""The parts of the report that only a classifier has."""

from typing import NamedTuple

import numpy as np

from keras_dnn.report import charts
from keras_dnn.report.charts import BinaryPredictions, Chart, LineStyle, weighted_share
from keras_dnn.report.figures import COLOURS
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import UNSEEN, roc_auc
from scratch_ref.notation import Array

SHOWN_CLASSES = 30  # a larger confusion matrix would not fit a printed page
HEADER_CHARACTERS = 60  # that fit across the matrix. With more, its columns are headed by numbers.


class Confusion(NamedTuple):
    """A confusion matrix, with the names of its rows (`actual`) and columns (`predicted`)."""

    actual: list[str]
    predicted: list[str]
    counts: list[list[int]]
    classes: int  # how many rows and columns are single classes; any after them pool several

    @property
    def is_numbered(self) -> bool:
        """Whether the names are too long to head the columns. Cut short, they could all look the same."""
        longest = max(map(len, self.predicted[: self.classes]))
        return longest > max(HEADER_CHARACTERS // len(self.predicted), 3)


class ClassScores(NamedTuple):
    """One class's scores against the rest. A score is None where it is undefined."""

    label: str
    rows: int
    precision: float | None
    recall: float | None
    roc_auc: float | None


def shown_classes(model: TableModel, y_true: Array) -> Array:
    """Return the numbers of the most common classes, in ascending order."""
    counts = np.bincount(y_true[y_true != UNSEEN], minlength=len(labels_of(model)))
    return np.sort(np.argsort(-counts, kind="stable")[:SHOWN_CLASSES])


def confusion(model: TableModel, y_true: Array, chosen: Array) -> Confusion:
    """Count the confusion matrix. Classes that are not shown are pooled, as are labels unseen in training."""
    labels = labels_of(model)
    shown = shown_classes(model, y_true)
    names = [*(labels[k] for k in shown), "All other classes", "Unseen in training"]
    other = len(shown)
    unseen = other + 1

    position = np.full(len(labels) + 1, other)  # of each class in `names`; the extra one is for UNSEEN
    position[shown] = range(other)
    position[UNSEEN] = unseen
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (position[y_true], position[chosen]), 1)

    width = min(len(labels), other + 1)  # includes "All other classes" only if there are any
    rows = list(range(width))
    if counts[unseen].any():
        rows.append(unseen)
    return Confusion([names[k] for k in rows], names[:width], counts[rows, :width].tolist(), other)


def class_scores(
    model: TableModel, y_true: Array, outputs: Array, chosen: Array, weight: Array
) -> list[ClassScores]:
    """Compute each shown class's precision, recall and ROC AUC against the rest."""
    probabilities = model.probabilities(outputs)
    labels = labels_of(model)
    known = y_true != UNSEEN
    scores = []
    for k in shown_classes(model, y_true):
        actual = y_true == k
        predicted = chosen == k
        precision = weighted_share(actual, predicted, weight)
        recall = weighted_share(predicted, actual, weight)
        area = roc_auc(actual, probabilities[:, k], known)(weight) if _varies(actual[known]) else None
        scores.append(ClassScores(labels[k], int(actual.sum()), precision, recall, area))
    return scores


def class_charts(
    model: TableModel, y_true: Array, outputs: dict[LineStyle, Array], chosen: Array, weight: Array
) -> list[Chart]:
    """Plot ROC, precision-recall and calibration. `outputs` holds the network's ŷ, then any baseline's."""
    known = y_true != UNSEEN
    y_true = y_true[known]
    weight = weight[known]
    probabilities = {style: model.probabilities(y[known]) for style, y in outputs.items()}
    if model.task == "binary":
        curves = [
            BinaryPredictions(style, y_true == 1, p[:, 1], weight) for style, p in probabilities.items()
        ]
        curves[0] = curves[0]._replace(chosen=chosen[known] == 1)
        note = "The dot marks the decision threshold."
        calibration = charts.calibration(curves, "For the probability of the positive class.")
    else:
        curves = _one_vs_rest(model, y_true, probabilities, weight)
        note = "A line for each class, against the rest."
        top_class = [
            BinaryPredictions(style, p.argmax(axis=1) == y_true, p.max(axis=1), weight)
            for style, p in probabilities.items()
        ]
        calibration = charts.calibration(top_class, "For the probability of the most likely class.")
    if not _varies(y_true):  # the curves need rows of two classes
        return [calibration]
    return [charts.roc(curves, note), charts.precision_recall(curves, note), calibration]


def _one_vs_rest(
    model: TableModel, y_true: Array, probabilities: dict[LineStyle, Array], weight: Array
) -> list[BinaryPredictions]:
    """Make a curve for each class and model. Each class gets its own colour, if there are enough."""
    labels = labels_of(model)
    present = np.intersect1d(shown_classes(model, y_true), y_true)
    curves = []
    for style, p in probabilities.items():
        for i, k in enumerate(present):
            if len(present) <= len(COLOURS):
                name = style.name if style.dashed else labels[k]
                style = LineStyle(name, COLOURS[i], style.dashed)
            curves.append(BinaryPredictions(style, y_true == k, p[:, k], weight))
    return curves


def _varies(values: Array) -> bool:
    """Tell whether there are at least two different values."""
    return bool(values.min() != values.max())
