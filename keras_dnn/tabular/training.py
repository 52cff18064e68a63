"""`train`: score a model by cross-validation, then fit it on every row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import monotonic
from typing import Any, cast

import numpy as np

from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.progress import OnProgress, notebook_progress, split_progress
from keras_dnn.tables import Column, Source, Table
from keras_dnn.tabular.config import pop_parameters
from keras_dnn.tabular.dataset import Dataset, Split
from keras_dnn.tabular.ensemble.calibration import HeldOut
from keras_dnn.tabular.ensemble.defaults import Defaults
from keras_dnn.tabular.ensemble.linear_member import linear_share, with_linear_member
from keras_dnn.tabular.ensemble.warm_start import comparison_notice, with_widened_intervals
from keras_dnn.tabular.estimators import DNNEstimator, DNNRegressor, fitted_estimator
from keras_dnn.tabular.evaluation import evaluate
from keras_dnn.tabular.fitting import fit, single_class_notices
from keras_dnn.tabular.inspection.intervals import FEWEST_ERRORS, fit_intervals, interval_step
from keras_dnn.tabular.inspection.summaries import with_summaries
from keras_dnn.tabular.loading import row_weights
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.bootstrap import Estimate
from keras_dnn.tabular.model_selection.cross_validation import cross_validate, fold_notices
from keras_dnn.tabular.model_selection.metrics import Metrics, compute_metrics
from keras_dnn.tabular.model_selection.scoring import (
    Evaluation,
    ScoreComparison,
    bootstrap_means,
    bootstrap_scores,
    describe_baseline,
    verdict_sentence,
)
from keras_dnn.tabular.model_selection.splitting import scoring_folds
from keras_dnn.tabular.new_rows import FILE_OPTIONS, read_new_rows
from keras_dnn.tabular.prediction import as_model
from keras_dnn.tabular.preparation import SplitRequest
from keras_dnn.tabular.problem import Problem, load_problem
from scratch_ref.notation import Array

# Up to here, a split by time or group is compared with a random one. That costs one more fit.
RANDOM_SPLIT_ROWS = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Training(NotebookDisplay):
    """The result of `train`: the fitted estimator, and its scores on held-out rows.

    Attributes
    ----------
    estimator : DNNClassifier or DNNRegressor
        Fitted on every row.
    metrics, uncertainty, baseline_metrics : dict of str to float or None
        The network's scores, the ± of their 95% intervals, and the scores of linear or logistic regression.
        A score is None where it is undefined.
    means, means_uncertainty : dict of str to float or None
        Averages over the scored rows, such as the bias and the cost, and their ±, as in `Evaluation`.
    verdict : str or None
        One sentence that compares the network with that baseline.
    random_split_metrics : dict or None
        Under a split by time or group, the scores that a random split would have claimed.
    notices : list of Notice
        What was guessed, left out or found suspicious, in reading and then in training.
    task, task_reason : str
        "binary", "multiclass" or "regression", and why.
    split : Split
        How the rows were held out: its `kind`, `column` and `reason`.
    rows, scored_rows : int
        How many rows were trained on, and how many were scored.
    truth : ndarray of shape (scored_rows,)
        The scored rows' targets, fold after fold: numbers, or positions in `target.labels`.
    outputs : ndarray of shape (scored_rows, outputs)
        Their out-of-fold predictions. Of two labels, this is the probability of the second.
    folds : list of Evaluation
        For each fold, the `model` that was fitted without it, and its rows and `metrics`.
    validated : bool
        Whether the scored rows are those of `validation`.
    table : Table
        The table as it was read.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from keras_dnn import train
    >>> result = train(load_wine(as_frame=True).frame, target="target", members=1, epochs=5, engine="numpy")
    >>> result.task, result.split.kind, len(result.folds), result.outputs.shape
    ('multiclass', 'random', 5, (178, 3))
    """

    estimator: DNNEstimator
    table: Table
    folds: list[Evaluation]
    notices: list[Notice]
    rows: int
    random_split_metrics: Metrics | None = None
    validated: bool = False

    @property
    def task(self) -> str:
        return self.estimator.model_.task

    @property
    def task_reason(self) -> str | None:
        return self.table.task_reason

    @property
    def target(self) -> Column:
        """The target column. Its labels are in the order of the outputs."""
        return cast(Column, self.estimator.model_.target)

    @property
    def split(self) -> Split:
        return self.estimator.model_.split

    @property
    def baseline_name(self) -> str:
        return describe_baseline(self.estimator.model_).name

    @property
    def scored_rows(self) -> int:
        return len(self.truth)

    @property
    def truth(self) -> Array:
        if not self.folds:
            return np.empty(0, int)
        return np.concatenate([fold.truth for fold in self.folds])

    @property
    def outputs(self) -> Array:
        if not self.folds:
            return np.empty((0, self.estimator.model_.n_outputs))
        return np.vstack([fold.outputs for fold in self.folds])

    @cached_property
    def comparison(self) -> ScoreComparison | None:
        """The bootstrap comparison of the network, the baseline and guessing, if any rows were scored."""
        return bootstrap_scores(self.estimator.model_, self.folds) if self.folds else None

    @property
    def metrics(self) -> Metrics:
        return self.comparison.network.metrics if self.comparison else self._undefined_metrics()

    @property
    def uncertainty(self) -> Metrics:
        return self.comparison.network.uncertainty if self.comparison else self._undefined_metrics()

    @property
    def baseline_metrics(self) -> Metrics:
        if self.comparison and self.comparison.baseline:
            return self.comparison.baseline.metrics
        return self._undefined_metrics()

    @cached_property
    def mean_estimate(self) -> Estimate:
        return bootstrap_means(self.folds, self.estimator.costs) if self.folds else Estimate({}, {})

    @property
    def means(self) -> Metrics:
        return self.mean_estimate.metrics

    @property
    def means_uncertainty(self) -> Metrics:
        return self.mean_estimate.uncertainty

    @property
    def verdict(self) -> str | None:
        return verdict_sentence(self.comparison, self.notices) if self.comparison else None

    def _undefined_metrics(self) -> Metrics:
        """Score no rows at all, which gives None under each metric's name."""
        return compute_metrics(self.estimator.model_, self.truth, self.outputs)

    def __repr__(self) -> str:
        return f"Training(task={self.task!r}, rows={self.rows}, metrics={self.metrics})"


def train(
    data: Table | Source,
    estimator: DNNEstimator | None = None,
    *,
    time: str | None = None,
    group: str | None = None,
    split: str = "auto",
    weight: str | None = None,
    validation: Source | None = None,
    start: Any = None,
    on_progress: OnProgress = None,
    on_notice: Callable[[Notice], object] = lambda notice: None,
    **options: Any,
) -> Training:
    """Score a model on a table by cross-validation, beside a linear baseline, then fit it on every row.

    Parameters
    ----------
    data : path, DataFrame, list of dict or Table
        The features and the target. A DataFrame is read like a file.
    estimator : DNNClassifier or DNNRegressor, optional
        Lends its parameters and settles the task. It is left unfitted.
    time, group : str, optional
        The column to split by: train on the past and score on the future, or hold out whole groups.
    split : {"auto", "random"}, default "auto"
        "auto" detects a time series or repeated subjects. "random" treats the rows as independent.
    weight : str, optional
        The column of sample weights, for training and for the scores. It is no feature.
    validation : path or DataFrame, optional
        Score on this table instead of cross-validating.
    start : estimator or path, optional
        A trained model to train further. Its columns, classes and architecture stay.
    on_progress : callable, optional
        Called with the share of the work that is done, from 0 to 1.
    on_notice : callable, optional
        Called with each Notice as it arises. The result lists them too.
    **options
        `target`, which names the column to predict, and any other keyword of `read_table` or parameter of
        the estimators. Without an `estimator`, `random_state` is 0. Here `class_weight` moves only the
        decision between classes, and leaves the probabilities as they are.

    Returns
    -------
    Training
        The scores, and the fitted `estimator`. Save that with `result.estimator.save(path)`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from keras_dnn import train
    >>> wine = load_wine(as_frame=True).frame
    >>> result = train(wine, target="target", members=1, epochs=20, engine="numpy")
    >>> result.metrics["accuracy"] > 0.9
    True
    >>> result.estimator.predict(wine[:3])
    array([0, 0, 0])
    """
    # File or DataFrame → Table → Dataset → checks → split.
    begun = monotonic()
    start = None if start is None else as_model(start)
    problem = _load(data, estimator, options, SplitRequest(time, group, split), weight, start)
    table, dataset, config, notices = problem

    # Choose the rows to score. A validation table is read now, so that a fault in it costs no training.
    random = config.random()
    if validation is None:
        folds = scoring_folds(dataset, random)
        notices += fold_notices(dataset, folds)
        scored_rows = sum(len(fold.scored) for fold in folds)
    else:
        folds = []
        validation_table, validation_weights = _read_validation(validation, dataset, options, weight)
        scored_rows = validation_table.rows

    # Also score one random fold, to show how optimistic it would be to ignore the time or the groups.
    independent = replace(dataset, split=Split(), groups=None)
    random_folds = []
    is_plain_model = start is None and dataset.panel is None
    if folds and dataset.split.kind != "random" and dataset.rows <= RANDOM_SPLIT_ROWS and is_plain_model:
        random_folds = scoring_folds(independent, random)[:1]
    for notice in notices:
        on_notice(notice)

    # Cross-validate by default with fewer members, and fit on every row with all of them.
    defaults = Defaults(config, dataset.rows)
    fold_members = defaults.scoring_members(len(folds))
    fold_config = replace(config, members=fold_members)
    work = [
        fold_members * sum(len(fold.fitted) for fold in folds),
        fold_members * sum(len(fold.fitted) for fold in random_folds),
        defaults.members * dataset.rows,
    ]
    # The scored rows played no part in their model, so they set the intervals better than validation rows.
    intervals_from_scores = defaults.early_stopping and scored_rows >= FEWEST_ERRORS
    with notebook_progress("Training", on_progress) as report:
        report_folds, report_random, report_fit = split_progress(work, report)
        timed = fold_config.with_time_left(begun, work[0] / sum(work))
        scored = cross_validate(dataset, timed, folds, report_folds, start=start, baseline=True)
        timed = fold_config.with_time_left(begun, work[1] / sum(work[1:]))
        random_scored = cross_validate(independent, timed, random_folds, report_random)
        timed = config.with_time_left(begun)
        model = fit(
            dataset, timed, report_fit, start=start, baseline=True, intervals=not intervals_from_scores
        )

    # Finish the model with what the scored rows show.
    late_notices = single_class_notices(model, config, dataset)
    if validation is not None:
        evaluation = evaluate(model, validation_table, weighted=False)
        scored = [replace(evaluation, weight=validation_weights)]
        late_notices += evaluation.notices
    elif start is None and (share := linear_share(scored, config)):
        model = with_summaries(with_linear_member(model, share), dataset, config)
        scored = [_rescored(fold, with_linear_member(fold.model, share)) for fold in scored]
    if intervals_from_scores and model.task == "regression" and dataset.panel is None:
        model = replace(model, conformal=fit_intervals(model, _held_out_sample(model, scored)))
    if start:
        model = with_widened_intervals(start, model, dataset)
        if scored:
            late_notices.append(comparison_notice(start, scored))
    for notice in late_notices:
        on_notice(notice)

    return Training(
        fitted_estimator(model, config.parameters),
        table,
        scored,
        notices + late_notices,
        dataset.rows,
        random_split_metrics=random_scored[0].metrics if random_scored else None,
        validated=validation is not None,
    )


def _load(
    data: Table | Source,
    estimator: DNNEstimator | None,
    options: dict[str, Any],
    request: SplitRequest,
    weight: str | None,
    start: TableModel | None,
) -> Problem:
    """Call `load_problem`, with the parameters and the task of the `estimator` if there is one."""
    parameters = pop_parameters(options)
    if estimator is None:
        return load_problem(data, {"random_state": 0} | parameters, options, request, weight, start)
    is_regressor = isinstance(estimator, DNNRegressor)
    task = "regression" if is_regressor else "classification"
    if start is None and not isinstance(data, Table):
        options.setdefault("task", task)
    problem = load_problem(data, estimator.get_params() | parameters, options, request, weight, start)
    if is_regressor != (problem.dataset.task == "regression"):
        raise InputError(f"The estimator is for {task}, so read the table with ", Option("task", task), ".")
    return problem


def _read_validation(
    source: Source, dataset: Dataset, reading: Mapping[str, Any], weight: str | None
) -> tuple[Table, Array | None]:
    """Read a validation table and its sample weights, with the training table's columns and file format."""
    file_options = {name: reading[name] for name in FILE_OPTIONS if name in reading}
    keep = [weight] if weight else []
    table = read_new_rows(source, dataset.columns, cast(Column, dataset.target), keep=keep, **file_options)
    return table, row_weights(table, weight)[1] if weight else None


def _rescored(fold: Evaluation, model: TableModel) -> Evaluation:
    """Score another model on a fold's rows."""
    return replace(fold, model=model, outputs=model.outputs(fold.frame))


def _held_out_sample(model: TableModel, folds: Sequence[Evaluation]) -> HeldOut:
    """Gather as many of the scored rows as prediction intervals need, encoded by the final model."""
    step = interval_step(sum(fold.rows for fold in folds), model.encoder.width)
    weights = [fold.weight[::step] for fold in folds if fold.weight is not None]
    return HeldOut(
        np.vstack([model.encode(fold.frame.iloc[::step]) for fold in folds]),
        np.vstack([fold.truth[::step, None] for fold in folds]),
        np.vstack([fold.outputs[::step] for fold in folds]),
        np.concatenate(weights) if weights else None,
    )
