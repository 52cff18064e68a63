"""Format scores and the sentences around them, for the terminal, a notebook and the report."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_dnn.errors import Notice, Option
from keras_dnn.report.listings import Listing, drift_note, drift_table
from keras_dnn.tables import AS_ASKED
from keras_dnn.tables.names import listed
from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.labels import target_of
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.bootstrap import Estimate
from keras_dnn.tabular.model_selection.metrics import TERMS, Metrics
from keras_dnn.tabular.model_selection.scoring import (
    Evaluation,
    ModelComparison,
    ScoreComparison,
    describe_baseline,
    describe_constant,
)
from keras_dnn.tabular.monitoring import drift_in_frame
from keras_dnn.tabular.preprocessing.history import SeriesHistory

if TYPE_CHECKING:
    from keras_dnn.tabular.training import Training
    from keras_dnn.tabular.tuning import Tuning
    from keras_dnn.teaching.examples import Example

# Figures that may be of any size, and so get no fixed number of decimals.
IN_TARGET_UNITS = ("rmse", "mae", "quantile_loss", "poisson_deviance", "interval_width")
# The averages that stand beside each subgroup's scores.
SUBGROUP_MEANS = ("truth", "prediction", "bias", "predicted_positive", "confidence", "coverage", "cost")


class Section(NamedTuple):
    """A further table of a result, as the terminal, a notebook and the report all show it."""

    key: str  # its id in the report
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class Summary(NamedTuple):
    """A result as text: opening lines, a table's headers and rows, closing lines, and further tables."""

    lines: Sequence[str]
    headers: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    closing: Sequence[str] = ()
    sections: Sequence[Section] = ()


def score_name(key: str) -> str:
    """Name a metric for a heading. `str.capitalize` would turn RMSE into Rmse."""
    name = TERMS[key].name
    return name[0].upper() + name[1:]


def baseline_title(model: TableModel) -> str:
    """Name a model's baseline for a heading or a legend."""
    return describe_baseline(model).name.removeprefix("the ").capitalize()


def score_text(key: str, value: float | None) -> str:
    """Format a score. One in the target's units may be of any size; the others get four decimals."""
    if value is None:
        return "undefined"
    if key in IN_TARGET_UNITS:
        return f"{value:,.0f}" if 10_000 <= abs(value) < 1e12 else f"{value:,.5g}"
    return f"{value:z.4f}"


def estimate_text(key: str, estimate: Estimate, task: str) -> str:
    """Format a score or an average and its ±, with the same number of decimals."""
    value, error = estimate.metrics[key], estimate.uncertainty[key]
    if value is None:
        return "undefined"
    format_number: Callable[[float], str] = "{:z.4f}".format
    is_mean_target = task == "regression" and key in ("truth", "prediction", "bias")
    if key in IN_TARGET_UNITS or is_mean_target or abs(value) >= 10:
        format_number = rounding_like(max(abs(value), error or 0), 4)
    return format_number(value) if error is None else f"{format_number(value)} ± {format_number(error)}"


def rounding_like(largest: float, digits: int = 3) -> Callable[[float], str]:
    """Return a formatter for a column of numbers, with enough decimals for `digits` digits of the largest."""
    decimals = digits
    if 0 < largest < math.inf:
        decimals = max(digits - 1 - math.floor(math.log10(largest)), 0)
    if largest < 1e12 and decimals < 9:
        return lambda value: f"{value:z,.{decimals}f}"
    return "{:z.2e}".format


def reason_cells(example: "Example") -> list[tuple[str, str, str, str]]:
    """Format the sum that explains an answer: each line's label, value, number and direction."""
    rounded = rounding_like(max(map(abs, example.reasons.values()), default=0))
    cells = []
    for label, value, number, is_effect in example.reason_rows:
        sign = "+" if is_effect and number > 0 else ""
        direction = example.directions[bool(sign)] if is_effect and number else ""
        cells.append((label, value, sign + rounded(number), direction))
    return cells


def threshold_text(threshold: float) -> str:
    """Format a decision threshold to two digits, or to more where those would round it up to 1."""
    return f"{threshold:.2g}" if threshold < 0.99 else f"{threshold:.6g}"


def summary(result: Any) -> Summary:
    """Summarise what `train`, `evaluate` or `tune` returned."""
    if isinstance(result, Evaluation):
        lines = [f"Rows: {result.rows:,}", *_decision_line(result.model), *direction_lines(result.model)]
        closing = [headline(result.model, result.comparison, result.means), result.verdict]
        return Summary(lines, *_score_table(result.model, result.comparison), closing, sections(result))
    model = result.estimator.model_
    lines = [
        f"Target: {model.target.name}, {model.task} ({result.table.task_reason})",
        *_decision_line(model),
        *direction_lines(model),
    ]
    if hasattr(result, "trials"):
        return _tuning_summary(result, lines)
    if result.comparison is None:
        return Summary(lines)
    table = _score_table(model, result.comparison, result.random_split_metrics)
    closing = [headline(model, result.comparison, result.means), result.verdict]
    return Summary([*lines, describe_scoring(result)], *table, closing, sections(result))


def headline(model: TableModel, comparison: ScoreComparison, means: Metrics) -> str:
    """Say in one plain sentence how good the predictions are, beside guessing."""
    scores = comparison.network.metrics
    guessed = comparison.constant.metrics
    target = target_of(model)
    if model.encoder.history and comparison.baseline:
        return (
            f"Forecasts are off by {_amount(scores['mae'], target.unit)} on average, against "
            f"{_amount(comparison.baseline.metrics['mae'], target.unit)} for {describe_baseline(model).name}."
        )
    if model.task == "regression":
        return (
            f"Predictions are off by {_amount(scores['mae'], target.unit)} on average, "
            f"against {_amount(guessed['mae'], target.unit)} for always guessing {describe_constant(model)}."
        )
    if model.task == "multiclass":
        return (
            f"Predictions are right in {_percent(scores['accuracy'])} of rows, "
            f"against {_percent(guessed['accuracy'])} for always guessing the same class."
        )
    # Accuracy would flatter a model of a rare class.
    positives = f"rows where {target.name} is {target.labels[1]}"
    flagged = _percent(means["predicted_positive"])
    if scores["recall"] is None:
        return f"There are no {positives}, and the model flags {flagged} of the others."
    if scores["precision"] is None:
        return f"At this threshold the model flags nothing, so it finds none of the {positives}."
    return (
        f"The model finds {_percent(scores['recall'])} of the {positives}, "
        f"and is right for {_percent(scores['precision'])} of those that it flags, "
        f"against {_percent(means['truth'])} for flagging at random."
    )


def _amount(value: float | None, unit: str) -> str:
    """Format an error in the target's units, to about three digits."""
    if value is None:
        return "an undefined amount"
    if unit == "%":  # 50% was read as 0.5
        return _amount(100 * value, "percentage points")
    return f"{rounding_like(value)(value)} {unit}".strip()


def _percent(share: float | None) -> str:
    return "none" if share is None else f"{100 * share:.3g}%"


def sections(result: "Training | Evaluation") -> list[Section]:
    """Build the tables that follow the scores: the averages, and any drift, subgroups and other model."""
    if not isinstance(result, Evaluation):
        return [_means_section(result, result.estimator.costs)]
    found = [_means_section(result, result.costs)]
    drift = drift_in_frame(result.model, result.frame)
    if drift.shifts:
        found.append(Section("drift", "Drift since training", *drift_table(drift), drift_note(drift)))
    if result.subgroups:
        found += _subgroup_sections(result)
    if result.against:
        found.append(_against_section(result, result.against))
    return found


def _means_section(result: "Training | Evaluation", costs: Sequence[float] | None) -> Section:
    """List the averages over the scored rows, such as the bias and the cost."""
    means = result.mean_estimate
    rows = [
        [score_name(key), estimate_text(key, means, result.task), TERMS[key].gloss] for key in means.metrics
    ]
    note = ""
    if costs is not None:
        note = f"A false positive costs {costs[0]:,g}, and a false negative {costs[1]:,g}."
    return Section("means", "On average", ["", "Mean", "Meaning"], rows, note)


def _subgroup_sections(result: Evaluation) -> Iterator[Section]:
    """Yield two tables with a row for each subgroup: its scores, and its averages. One would be too wide."""

    def table(keys: Collection[str]) -> Listing:
        rows = []
        for name, group in result.subgroups.items():
            estimate = _scores_and_means(group)
            cells = [estimate_text(key, estimate, result.task) for key in keys]
            rows.append([name or "(blank)", f"{group.rows:,}", *cells])
        return [result.by, "Rows", *map(score_name, keys)], rows

    mean_keys = [key for key in SUBGROUP_MEANS if key in result.means]
    note = "With a handful of rows or subjects the ± is too narrow, and it is 0 where they all agree."
    yield Section("groups", f"Scores by {result.by}", *table(result.metrics))
    yield Section("group-means", f"Averages by {result.by}", *table(mean_keys), note)


def _scores_and_means(result: Evaluation) -> Estimate:
    """Join the scores and the averages in one estimate."""
    return Estimate(result.metrics | result.means, result.uncertainty | result.means_uncertainty)


def _against_section(result: Evaluation, against: ModelComparison) -> Section:
    """List both models' scores and their paired differences, with the verdict."""
    estimates = _scores_and_means(result), against.other, against.difference
    rows = [
        [score_name(key), *(estimate_text(key, estimate, result.task) for estimate in estimates)]
        for key in against.other.metrics
    ]
    headers = ["Score", "This model", "Other model", "Difference"]
    return Section("against", f"Against {against.name}", headers, rows, against.sentence)


def _decision_line(model: TableModel) -> Iterator[str]:
    """Yield a line with the positive class and the threshold, if the model is binary."""
    if model.task == "binary" and model.target:
        threshold = threshold_text(model.decision_threshold)
        yield f"Positive class: {model.target.labels[1]}. Decision threshold: {threshold}."


def direction_lines(model: TableModel) -> Iterator[str]:
    """Yield a line for the increasing columns, and one for the decreasing ones."""
    what = f"probability of {target_of(model).labels[1]}" if model.task == "binary" else "prediction"
    for wanted, verb in ((1, "falls"), (-1, "rises")):
        names = [name for name, direction in model.encoder.monotone_columns.items() if direction == wanted]
        if names:
            yield f"The {what} never {verb} with a rise in {' or '.join(names)}."


def describe_scoring(result: "Training") -> Notice:
    """Say which rows the scores of `train` come from."""
    if result.validated:
        return Notice(f"Scored on the {result.scored_rows:,} rows of the validation table.")
    if history := result.estimator.model_.encoder.history:
        return _describe_backtest(history, len(result.folds))
    if result.scored_rows == result.rows:
        return _describe_split(result.split, f"all {result.rows:,} rows")
    return _describe_split(result.split, f"{result.scored_rows:,} of the {result.rows:,} rows")


def _describe_backtest(history: SeriesHistory, origins: int) -> Notice:
    """Say which series were found, and how their forecasts were tested."""
    panel = history.panel
    what = f"a series in {listed(map(repr, panel.time))}"
    if panel.series:
        what += f" for each {listed(map(repr, panel.series))} ({len(history.series):,} in all)"
    season = f"a season of {panel.season} periods" if panel.season > 1 else "no season"
    return Notice(
        f"Forecasting {what}, with {season}. Scored by a backtest that predicts up to {panel.horizon:,} "
        f"periods ahead, from {origins} origins. To test another distance, use ",
        Option("horizon"),
        ". If the rows are no series, use ",
        Option("split", "random"),
        ".",
    )


def _describe_split(split: Split, detail: str) -> Notice:
    """Say how rows were held out, why, and which option changes that. `detail` goes in brackets."""
    kind, column, reason = split
    if kind == "random":
        scored = f"Scored on random held-out rows ({detail})"
        if reason == AS_ASKED:
            return Notice(f"{scored}, as asked.")
        return Notice(
            f"{scored}, since no column marks a time series or repeated subjects. If one does, name it with ",
            Option("time"),
            " or ",
            Option("group"),
            ".",
        )
    if kind == "time":
        held_out = f"later values of {column!r}"
        other_use = "rows from the same period"
    else:
        held_out = f"values of {column!r} not seen in training"
        other_use = "new rows of known subjects"
    why = reason if reason == AS_ASKED else f"since {reason}"
    text = f"Scored on {held_out} ({detail}), {why}. To score on {other_use} instead, use "
    return Notice(text, Option("split", "random"), ".")


def _score_table(
    model: TableModel, comparison: ScoreComparison, random_split: Metrics | None = None
) -> Listing:
    """Return the headers, and a row for each metric with the network's and the baseline's score."""
    estimates = {"Network": comparison.network}
    if comparison.baseline:
        estimates[baseline_title(model)] = comparison.baseline
    headers = ["Score", *estimates]
    if random_split:
        headers.append("Network, split at random")
    rows = []
    for key in comparison.network.metrics:
        cells = [estimate_text(key, estimate, model.task) for estimate in estimates.values()]
        if random_split:
            cells.append(score_text(key, random_split[key]))
        rows.append([score_name(key), *cells])
    return headers, rows


def _tuning_summary(result: "Tuning", lines: list[str]) -> Summary:
    """Add the ranked table of trials to the opening lines."""
    metric = result.metric
    second_metric = "roc_auc" if metric == "log_loss" else "r2"
    rows = []
    for rank, trial in enumerate(result.trials, start=1):
        parameters = result.estimator.get_params() | trial.parameters
        network = [_join(parameters["hidden_layer_sizes"]), _join(parameters["activation"])]
        if not network[0]:
            network = ["none (logistic)" if metric == "log_loss" else "none (linear)", ""]
        if trial.error:
            rows.append(["", *network, "diverged", "", ""])
            continue
        spread = "" if trial.std is None else f"± {score_text(metric, trial.std)}"
        second_score = score_text(second_metric, trial.metrics[second_metric])
        rows.append([str(rank), *network, score_text(metric, trial.mean), spread, second_score])

    headers = ["Rank", "Hidden layers", "Activation", score_name(metric), "Spread", score_name(second_metric)]
    folds = f"mean and standard deviation over the same {len(result.best.scores)} folds"
    caution = "The winner was chosen for its score, so that score is optimistic. Use evaluate on new rows."
    closing = [caution] if len(rows) > 1 else []
    return Summary([*lines, _describe_split(result.split, folds)], headers, rows, closing)


def _join(value: Any) -> str:
    """Join a parameter's values with commas. It may also be a single value."""
    return str(value) if isinstance(value, str | int) else ",".join(map(str, value))
