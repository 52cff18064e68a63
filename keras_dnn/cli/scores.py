"""Scores as a table, a column for each model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from keras_dnn.cli.console import print_table, say

if TYPE_CHECKING:
    from keras_dnn.tabular.model import TableModel

NAMES = {"log_loss": "Log loss", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}


def print_positive(model: "TableModel") -> None:
    if model.task == "binary" and model.target:
        say(f"Positive label: {model.target.labels[1]}, from a probability of {model.threshold:g}")


def print_scores(models: Mapping[str, Mapping[str, float | None]]) -> None:
    rows = [
        [NAMES.get(key, key.capitalize()), *(_shown(key, scores[key]) for scores in models.values())]
        for key in next(iter(models.values()))
    ]
    print_table(["Score", *models], rows)


def _shown(key: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    if key in ("rmse", "mae"):  # in the target's units, of any size
        return f"{value:,.0f}" if value >= 10_000 else f"{value:,.5g}"
    return f"{value:.4f}"
