"""From a table to a fitted estimator, and a score from rows that had no say in it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
from joblib import cpu_count, effective_n_jobs

from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import InputError, Notice, Option
from keras_dnn.progress import OnProgress, shown, stages
from keras_dnn.tables import Column, Source, Table
from keras_dnn.tabular.config import PARAMETERS, Config
from keras_dnn.tabular.dataset import Dataset, Split
from keras_dnn.tabular.ensemble.calibration import HeldOut
from keras_dnn.tabular.ensemble.defaults import Defaults
from keras_dnn.tabular.ensemble.warm_start import comparison_notice, with_wary_intervals
from keras_dnn.tabular.estimators import DNNEstimator, DNNRegressor, fitted_estimator
from keras_dnn.tabular.evaluation import evaluate, read_answers, row_weights
from keras_dnn.tabular.fitting import decision_notices, fit
from keras_dnn.tabular.inspection.intervals import fit_intervals, interval_step
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.baseline import ignoring_convergence_warnings
from keras_dnn.tabular.model_selection.metrics import Metrics, compute_metrics
from keras_dnn.tabular.model_selection.scoring import (
    ScoreComparison,
    Scored,
    baseline_name,
    bootstrap_scores,
    verdict_of,
)
from keras_dnn.tabular.model_selection.splitting import Fold, scoring_folds
from keras_dnn.tabular.parallel import run_in_parallel
from keras_dnn.tabular.prediction import as_model
from keras_dnn.tabular.preparation import SplitRequest
from keras_dnn.tabular.problem import FILE_OPTIONS, load_problem, split_notices
from keras_dnn.threads import one_blas_thread
from scratch_ref.notation import Array

CHEAP_ROWS = 50_000  # up to here, folds are fitted side by side, and a random split is scored as well


@dataclass(frozen=True, eq=False, repr=False)
class Training(NotebookDisplay):
    estimator: DNNEstimator  # fitted on every row
    table: Table
    folds: list[Scored]  # each has a model fitted without the fold's rows, and its outputs for them
    notices: list[Notice]  # the table's, then those of training
    rows: int
    random_split_metrics: Metrics | None = None  # to compare with, where rows depend on each other
    validated: bool = False  # the scored rows are the user's own, from another table

    @property
    def task(self) -> str:
        return self.estimator.model_.task

    @property
    def task_reason(self) -> str | None:
        return self.table.task_reason

    @property
    def target(self) -> Column:
        """Its labels are in the order of the outputs."""
        return cast(Column, self.estimator.model_.target)

    @property
    def split(self) -> Split:
        return self.estimator.model_.split

    @property
    def baseline_name(self) -> str:
        return baseline_name(self.task)

    @property
    def scored_rows(self) -> int:
        return sum(fold.rows for fold in self.folds)

    @property
    def truth(self) -> Array:
        """For the rows of all `folds`, one after another, as are the `outputs`."""
        return np.concatenate([fold.truth for fold in self.folds] or [np.empty(0, int)])

    @property
    def outputs(self) -> Array:
        return np.vstack([np.empty((0, self.estimator.model_.units)), *(fold.outputs for fold in self.folds)])

    @cached_property
    def judgement(self) -> ScoreComparison | None:
        return bootstrap_scores(self.estimator.model_, self.folds) if self.folds else None

    @property
    def metrics(self) -> Metrics:
        return self.judgement.network.metrics if self.judgement else self._undefined()

    @property
    def uncertainty(self) -> Metrics:
        return self.judgement.network.uncertainty if self.judgement else self._undefined()

    @property
    def baseline_metrics(self) -> Metrics:
        return (
            self.judgement.baseline.metrics
            if self.judgement and self.judgement.baseline
            else self._undefined()
        )

    @property
    def verdict(self) -> str | None:
        return self.judgement and verdict_of(self.judgement, self.notices)

    def _undefined(self) -> Metrics:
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
    """Score the recipe on held-out rows, then fit it on every row. Save it with `.estimator.save(path)`.

    `data` is a path, a DataFrame or a Table. `options` are the estimator's parameters and the keywords of
    `read_table`, such as `target`. An `estimator` lends its parameters and is left as it is.
    docs/training.md describes the other arguments.
    """
    parameters = {"random_state": 0} if estimator is None else estimator.get_params()
    parameters |= {name: options.pop(name) for name in PARAMETERS if name in options}
    earlier = None if start is None else as_model(start)
    task = "regression" if isinstance(estimator, DNNRegressor) else "classification"
    if estimator is not None and not isinstance(data, Table) and earlier is None:
        options.setdefault("task", task)
    wishes = SplitRequest(time, group, split)
    table, dataset, config, notices = load_problem(data, parameters, options, wishes, weight, earlier)
    if estimator is not None and (dataset.task == "regression") != (task == "regression"):
        raise InputError(f"The estimator is for {task}, so read the table with ", Option("task", task), ".")
    if validation is not None:  # read first, so that a fault in it costs no training
        file_options = {name: options[name] for name in FILE_OPTIONS if name in options}
        keep = [weight] if weight else []
        answers = read_answers(
            validation, dataset.columns, cast(Column, dataset.target), keep, **file_options
        )
        weights = row_weights(answers, weight)[1] if weight else None

    random = config.random()
    folds = scoring_folds(dataset, random) if validation is None else []
    notices += split_notices(dataset, folds) if validation is None else []
    for notice in notices:  # before the wait
        on_notice(notice)
    at_random = replace(dataset, split=Split(), units=None)
    is_cheap = folds and dataset.split.kind != "random" and dataset.rows <= CHEAP_ROWS and earlier is None
    random_folds = scoring_folds(at_random, random)[:1] if is_cheap else []

    recipe = Defaults(config, dataset.rows)
    light = replace(config, members=recipe.scoring_members(len(folds)))
    work = [sum(len(fold.fitted) for fold in some) * int(light.members) for some in (folds, random_folds)]
    with shown("Training", on_progress) as report:
        first, second, third = stages([*work, dataset.rows * recipe.members], report)
        scored = cross_validate(dataset, light, folds, first, start=earlier, baseline=True)
        compared = cross_validate(at_random, light, random_folds, second)
        model = fit(dataset, config, third, start=earlier, baseline=True)

    late = decision_notices(model, config, dataset)
    if validation is not None:
        scored = [evaluate(model, answers, weighted=False)]
        scored = [replace(scored[0], weight=weights)]
        late += scored[0].notices
    model = with_intervals_from(model, scored)
    if earlier:
        model = with_wary_intervals(earlier, model, dataset)
        late += [comparison_notice(earlier, scored)] if scored else []
    for notice in late:
        on_notice(notice)
    notices += late
    fitted = fitted_estimator(model, config.parameters)
    random_metrics = compared[0].metrics if compared else None
    return Training(fitted, table, scored, notices, dataset.rows, random_metrics, validation is not None)


def cross_validate(
    dataset: Dataset,
    config: Config,
    folds: Sequence[Fold],
    on_progress: OnProgress = None,
    *,
    start: TableModel | None = None,
    baseline: bool = False,
) -> list[Scored]:
    """For each fold, a model of its own. Even the encoder sees only the rows that are fitted."""
    if isinstance(config.random_state, np.random.RandomState):  # or the folds would race for its numbers
        config = replace(config, random_state=config.random_state.randint(2**31))
    # Small folds have few members, so they fill the cores better than their members would.
    at_once = config.n_jobs if len(folds) > 1 and dataset.rows <= CHEAP_ROWS else 1
    processes = Defaults(config, dataset.rows).wants_processes(len(folds))
    if at_once != 1:
        config = replace(config, n_jobs=max(min(effective_n_jobs(at_once), cpu_count()) // len(folds), 1))
    jobs = [partial(_scored, dataset, config, fold, start, baseline) for fold in folds]
    with ignoring_convergence_warnings():
        return run_in_parallel(jobs, at_once, on_progress, processes)


@one_blas_thread()
def _scored(
    dataset: Dataset, config: Config, fold: Fold, start: TableModel | None, baseline: bool, report: OnProgress
) -> Scored:
    model = fit(dataset.take(fold.fitted), config, report, start=start, baseline=baseline, for_scoring=True)
    rows, frame = dataset.take(fold.scored), cast(Any, dataset.frame).iloc[fold.scored]
    return Scored(model, frame, rows.truth, model.outputs(rows.inputs), rows.weight, rows.units)


def with_intervals_from(model: TableModel, folds: Sequence[Scored]) -> TableModel:
    """The scored rows say more about the errors to come than the members' folds: they had no say at all."""
    if not model.conformal or not folds:
        return model
    step = interval_step(sum(fold.rows for fold in folds), model.encoder.width)
    held_out = HeldOut(
        np.vstack([model.encode(fold.frame.iloc[::step]) for fold in folds]),
        np.vstack([fold.truth[::step, None] for fold in folds]),
        np.vstack([fold.outputs[::step] for fold in folds]),
        None
        if folds[0].weight is None
        else np.concatenate([cast(Array, fold.weight)[::step] for fold in folds]),
    )
    return replace(model, conformal=fit_intervals(model, held_out) or model.conformal)
