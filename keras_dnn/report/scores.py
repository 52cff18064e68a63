"""How scores are named and written, and what is said beside them: in a terminal, a notebook or a report."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from keras_dnn.errors import Notice, Option
from keras_dnn.tables import AS_ASKED
from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import Metrics
from keras_dnn.tabular.model_selection.scoring import Estimate, ScoreComparison, Scored, baseline_name

NAMES = {
    "log_loss": "Log loss",
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "quantile_loss": "Quantile loss",
    "below": "Share below",
}
IN_TARGET_UNITS = ("rmse", "mae", "quantile_loss")


class Summary(NamedTuple):
    lines: Sequence[str]
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    closing: Sequence[str] = ()


def score_name(key: str) -> str:
    return NAMES.get(key, key.capitalize())


def score_text(key: str, value: float | None) -> str:
    if value is None:
        return "undefined"
    if key in IN_TARGET_UNITS:  # of any size
        return f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:,.5g}"
    return f"{value:z.4f}"


def estimate_text(key: str, estimate: Estimate) -> str:
    """The score and its ±, to the same decimals."""
    value, error = estimate.metrics[key], estimate.uncertainty[key]
    if value is None or error is None:
        return score_text(key, value)
    write = rounding_like(abs(value), 4) if key in IN_TARGET_UNITS else "{:z.4f}".format
    return f"{write(value)} ± {write(error)}"


def rounding_like(largest: float, digits: int = 3) -> Callable[[float], str]:
    """Write a column of numbers with the same decimals: enough for so many digits of the largest."""
    decimals = digits - 1 - math.floor(math.log10(largest)) if 0 < largest < math.inf else digits
    return (f"{{:z,.{max(decimals, 0)}f}}" if largest < 1e12 and decimals < 9 else "{:z.2e}").format


def summary(result: Any) -> Summary:
    """Of what `train`, `evaluate` or `tune` returned."""
    if isinstance(result, Scored):
        lines = [f"Rows: {result.rows:,}", *decision(result.model)]
        return Summary(lines, *_score_table(result.task, result.judgement), [result.verdict])
    model = result.estimator.model_
    lines = [f"Target: {model.target.name}, {model.task} ({result.table.task_reason})", *decision(model)]
    if hasattr(result, "trials"):
        return _of_tuning(result, lines)
    if result.judgement is None:
        return Summary(lines)
    table = _score_table(model.task, result.judgement, result.random_split_metrics)
    return Summary([*lines, scoring(result)], *table, [result.verdict])


def decision(model: TableModel) -> Iterator[str]:
    if model.task == "binary" and model.target:
        yield f"Positive label: {model.target.labels[1]}, from a probability of {model.cutoff:.4g}"


def scoring(result: Any) -> Notice:
    """Which question the scores of `train` answer, why, and how to ask another."""
    if result.validated:
        return Notice(f"Scored on the {result.scored_rows:,} rows of the validation table.")
    every = result.scored_rows == result.rows
    rows = f"all {result.rows:,} rows" if every else f"{result.scored_rows:,} of the {result.rows:,} rows"
    return question(result.split, rows)


def question(split: Split, rows: str) -> Notice:
    kind, column, reason = split
    if kind == "random":
        if reason == AS_ASKED:
            return Notice(f"Scored on random held-out rows, as asked ({rows}).")
        return Notice(
            f"Scored on random held-out rows ({rows}), as no column shows a series or repeated subjects. ",
            *("If one does, name it with ", Option("time"), " or ", Option("group"), "."),
        )
    on = f"later values of {column!r}" if kind == "time" else f"values of {column!r} not seen in training"
    why = reason if reason == AS_ASKED else f"since {reason}"
    other = "rows among the same times" if kind == "time" else "further rows of known ones"
    return Notice(f"Scored on {on} ({rows}), {why}. For {other}, use ", Option("split", "random"), ".")


def _score_table(
    task: str, judgement: ScoreComparison, at_random: Metrics | None = None
) -> tuple[list[str], list[list[str]]]:
    estimates = {"Network": judgement.network}
    estimates |= {baseline_name(task).capitalize(): judgement.baseline} if judgement.baseline else {}
    rows = [
        [score_name(key), *(estimate_text(key, estimate) for estimate in estimates.values())]
        + ([score_text(key, at_random[key])] if at_random else [])
        for key in judgement.network.metrics
    ]
    return ["Score", *estimates, *(["Network, split at random"] if at_random else [])], rows


def _of_tuning(result: Any, lines: list[str]) -> Summary:
    metric, settled = result.metric, result.estimator.get_params()
    other, linear = ("roc_auc", "logistic") if metric == "log_loss" else ("r2", "linear")
    rows, closing = [], []
    for rank, trial in enumerate(result.trials, start=1):
        parameters = settled | trial.parameters
        network = [_listed(parameters["hidden_layer_sizes"]), _listed(parameters["activation"])]
        network = network if network[0] else [f"none ({linear})", ""]
        if trial.error:
            rows.append(["", *network, "diverged", "", ""])
        else:
            spread = "" if trial.std is None else f"± {score_text(metric, trial.std)}"
            rows.append(
                [
                    str(rank),
                    *network,
                    score_text(metric, trial.mean),
                    spread,
                    score_text(other, trial.metrics[other]),
                ]
            )
    if rows[1:]:
        closing.append(
            "The winner was chosen for its score, so that score is optimistic. Use evaluate on new rows."
        )
    folds = f"mean and standard deviation over the same {len(result.best.scores)} folds"
    headers = ["Rank", "Hidden layers", "Activation", score_name(metric), "Spread", score_name(other)]
    return Summary([*lines, question(result.split, folds)], headers, rows, closing)


def _listed(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else ",".join(map(str, value))
