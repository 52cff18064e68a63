"""Scores as a table, a column for each model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from keras_dnn.cli.console import print_table, say
from keras_dnn.report.scores import score_name, score_text

if TYPE_CHECKING:
    from keras_dnn.tabular.model import TableModel


def print_positive(model: "TableModel") -> None:
    if model.task == "binary" and model.target:
        say(f"Positive label: {model.target.labels[1]}, from a probability of {model.threshold:g}")


def print_scores(models: Mapping[str, Mapping[str, float | None]]) -> None:
    rows = [
        [score_name(key), *(score_text(key, scores[key]) for scores in models.values())]
        for key in next(iter(models.values()))
    ]
    print_table(["Score", *models], rows)
