"""Cross-validate candidates side by side, all on the same folds, until they are done or the time is up."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.model_selection.baseline import ignoring_convergence_warnings
from keras_dnn.tabular.model_selection.candidates import Candidate
from keras_dnn.tabular.model_selection.cross_validation import cross_validate
from keras_dnn.tabular.model_selection.metrics import main_metric
from keras_dnn.tabular.model_selection.splitting import Fold
from keras_dnn.threads import one_blas_thread
from scratch_ref import DivergedError


@dataclass(frozen=True)
class Trial:
    """The cross-validated scores of one candidate of `keras_dnn.tune`.

    Attributes
    ----------
    parameters : dict
        The estimator's parameters that were tried.
    seconds : float
        How long the trial took.
    scores : list of float
        The deciding metric on each fold. Lower is better. Empty if training diverged.
    mean, std : float or None
        The mean and the sample standard deviation of `scores`.
    metrics : dict of str to float or None
        Every metric, as a mean over the folds.
    error : str or None
        How training diverged, if it did.

    Examples
    --------
    >>> Trial({"hidden_layer_sizes": (64,)}, seconds=1.5, scores=[0.25, 0.75]).mean
    0.5
    """

    parameters: Candidate
    seconds: float
    scores: list[float] = field(default_factory=list)
    metrics: dict[str, float | None] = field(default_factory=dict)
    error: str | None = None

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def std(self) -> float | None:
        return float(np.std(self.scores, ddof=1)) if len(self.scores) > 1 else None


class OutOfTimeError(Exception):
    """Raised inside a trial, to stop its training."""


class Deadline:
    """The end of the time budget, which running trials check as they train."""

    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    def check(self, share: float) -> None:
        """Raise if the time is up. This serves as a fit's progress callback, so it is called often."""
        if self.left <= 0:
            raise OutOfTimeError

    def cancel(self) -> None:
        self.end = -math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the time that is left, since another machine has another clock."""
        return Deadline, (self.left,)


def run_trials(
    queue: list[Candidate],
    dataset: Dataset,
    config: Config,
    folds: Sequence[Fold],
    seconds: float,
    report: Callable[[float], object],
) -> list[Trial]:
    """Run the candidates in parallel for at most `seconds`. Return those that finished, in their order."""
    deadline = Deadline(seconds)
    no_deadline = Deadline(math.inf)
    done = []

    def jobs() -> Iterator[Any]:
        # The first trial always runs to its end, so that there is a winner.
        yield delayed(run_trial)(queue[0], dataset, config, folds, no_deadline)
        for candidate in queue[1:]:
            if deadline.left <= 0:
                return
            yield delayed(run_trial)(candidate, dataset, config, folds, deadline)

    parallel = Parallel(
        config.n_jobs, prefer="threads", return_as="generator", pre_dispatch="n_jobs", batch_size=1
    )
    with one_blas_thread(), ignoring_convergence_warnings():
        try:
            for trial in parallel(jobs()):
                if trial:
                    done.append(trial)
                time_spent = 1 - max(deadline.left, 0) / seconds if seconds < math.inf else 0
                report(max(len(done) / len(queue), time_spent))
        finally:  # after Ctrl-C, the threads must not train on
            deadline.cancel()
            no_deadline.cancel()
    return done


def run_trial(
    candidate: Candidate, dataset: Dataset, config: Config, folds: Sequence[Fold], deadline: Deadline
) -> Trial | None:
    """Cross-validate one candidate, or return None if the time runs out. joblib may run this anywhere."""
    start = time.monotonic()
    try:
        scored = cross_validate(dataset, replace(config, **candidate, n_jobs=1), folds, deadline.check)
        if not all(np.isfinite(fold.outputs).all() for fold in scored):
            raise DivergedError("the predictions overflowed.")
    except OutOfTimeError:
        return None
    except DivergedError as error:
        return Trial(candidate, time.monotonic() - start, error=str(error))
    by_fold = {}
    for name in scored[0].metrics:
        values = [fold.metrics[name] for fold in scored]
        by_fold[name] = [value for value in values if value is not None]
    means = {name: float(np.mean(values)) if values else None for name, values in by_fold.items()}
    return Trial(candidate, time.monotonic() - start, by_fold[main_metric(scored[0].model)], means)
