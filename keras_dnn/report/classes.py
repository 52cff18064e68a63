"""The parts of the report that only a classifier has."""

from typing import NamedTuple

import numpy as np

from keras_dnn.report import charts
from keras_dnn.report.charts import BinaryPredictions, Chart, Key, share
from keras_dnn.report.figures import COLOURS
from keras_dnn.tabular.labels import labels_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import UNSEEN, roc_auc
from scratch_ref.notation import Array

SHOWN_CLASSES = 30


class Confusion(NamedTuple):
    actual: list[str]
    predicted: list[str]
    counts: list[list[int]]
    classes: int  # the first so many rows and columns each stand for one class


class ClassScores(NamedTuple):
    label: str
    rows: int
    precision: float | None
    recall: float | None
    roc_auc: float | None


def shown_classes(model: TableModel, truth: Array) -> Array:
    """The commonest, in their own order."""
    counts = np.bincount(truth[truth != UNSEEN], minlength=len(labels_of(model)))
    return np.sort(np.argsort(-counts, kind="stable")[:SHOWN_CLASSES])


def confusion(model: TableModel, truth: Array, chosen: Array) -> Confusion:
    labels, shown = labels_of(model), shown_classes(model, truth)
    other = len(shown)
    place = np.full(len(labels) + 1, other)
    place[shown], place[UNSEEN] = np.arange(other), other + 1
    counts = np.zeros((other + 2, other + 2), int)
    np.add.at(counts, (place[truth], place[chosen]), 1)

    names = [*(labels[k] for k in shown), "All other classes", "Unseen in training"]
    width = other + (len(labels) > other)
    rows = [*range(width), *([other + 1] if counts[-1].any() else [])]
    return Confusion([names[k] for k in rows], names[:width], counts[rows, :width].tolist(), other)


def class_scores(
    model: TableModel, truth: Array, outputs: Array, chosen: Array, weight: Array
) -> list[ClassScores]:
    probabilities, known, labels, scores = model.probabilities(outputs), truth != UNSEEN, labels_of(model), []
    for k in shown_classes(model, truth):
        actual, found = truth == k, chosen == k
        area = roc_auc(actual, probabilities[:, k], known)(weight) if _varies(actual[known]) else None
        precision, recall = share(actual, found, weight), share(found, actual, weight)
        scores.append(ClassScores(labels[k], int(actual.sum()), precision, recall, area))
    return scores


def class_charts(
    model: TableModel, truth: Array, outputs: dict[Key, Array], chosen: Array, weight: Array
) -> list[Chart]:
    """`outputs` holds the network's ŷ, then any baseline's. Curves need rows of two classes."""
    known = truth != UNSEEN
    truth, chosen, weight = truth[known], chosen[known], weight[known]
    found = {key: model.probabilities(y[known]) for key, y in outputs.items()}
    if model.task == "binary":
        guesses = bets = [BinaryPredictions(key, truth == 1, p[:, 1], weight) for key, p in found.items()]
        guesses[0] = guesses[0]._replace(chosen=chosen == 1)
        note, about = "The dot is the threshold.", "The probability of the positive label."
    else:
        guesses = _each_against_the_rest(model, truth, found, weight)
        bets = [
            BinaryPredictions(key, p.argmax(axis=1) == truth, p.max(axis=1), weight)
            for key, p in found.items()
        ]
        note, about = "A line for each class, against the rest.", "The probability of the likeliest class."
    curves = [charts.roc(guesses, note), charts.precision_recall(guesses, note)] if _varies(truth) else []
    return [*curves, charts.calibration(bets, about)]


def _each_against_the_rest(
    model: TableModel, truth: Array, found: dict[Key, Array], weight: Array
) -> list[BinaryPredictions]:
    """Colours tell the classes apart or, if those are too many, the network from the baseline."""
    labels, present, guesses = labels_of(model), np.intersect1d(shown_classes(model, truth), truth), []
    for key, probabilities in found.items():
        for i, k in enumerate(present):
            if len(present) <= len(COLOURS):
                key = Key(key.name if key.dashed else labels[k], COLOURS[i], key.dashed)
            guesses.append(BinaryPredictions(key, truth == k, probabilities[:, k], weight))
    return guesses


def _varies(values: Array) -> bool:
    return bool(values.min() != values.max())
