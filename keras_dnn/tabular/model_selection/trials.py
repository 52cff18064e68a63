"""Cross-validate candidates side by side, all on the same folds, until they are done or the time is up."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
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
    parameters: Candidate
    seconds: float
    scores: list[float] = field(default_factory=list)  # on each fold
    metrics: dict[str, float | None] = field(default_factory=dict)  # each a mean over the folds
    error: str | None = None  # how it diverged

    @property
    def mean(self) -> float | None:
        return float(np.mean(self.scores)) if self.scores else None

    @property
    def std(self) -> float | None:
        return float(np.std(self.scores, ddof=1)) if self.scores[1:] else None


class OutOfTimeError(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float) -> None:
        self.end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    def check(self, share: float) -> None:
        """Called with a fit's progress, and so between any two stretches of training."""
        if self.left <= 0:
            raise OutOfTimeError

    def cancel(self) -> None:
        self.end = -math.inf

    def __reduce__(self) -> tuple[Any, ...]:
        """Another machine has another clock."""
        return Deadline, (self.left,)


def run_trials(
    queue: list[Candidate],
    dataset: Dataset,
    config: Config,
    folds: Sequence[Fold],
    seconds: float,
    report: Callable[[float], object],
) -> list[Trial]:
    """The trials that finished, in the order of the queue."""
    deadline, no_deadline, done = Deadline(seconds), Deadline(math.inf), list[Trial]()

    def jobs() -> Iterator[Any]:
        """The first trial always runs to its end, so that there is a winner."""
        yield delayed(run_trial)(queue[0], dataset, config, folds, no_deadline)
        for candidate in takewhile(lambda _: deadline.left > 0, queue[1:]):
            yield delayed(run_trial)(candidate, dataset, config, folds, deadline)

    parallel = Parallel(
        config.n_jobs, prefer="threads", return_as="generator", pre_dispatch="n_jobs", batch_size=1
    )
    with one_blas_thread(), ignoring_convergence_warnings():
        try:
            for trial in parallel(jobs()):
                done += [trial] if trial else []
                spent = min(1 - deadline.left / seconds, 1) if seconds < math.inf else 0
                report(max(len(done) / len(queue), spent))
        finally:  # after Ctrl-C, the threads must not train on
            deadline.cancel()
            no_deadline.cancel()
    return done


def run_trial(
    candidate: Candidate, dataset: Dataset, config: Config, folds: Sequence[Fold], deadline: Deadline
) -> Trial | None:
    """None if the time ran out. It is an independent job, so joblib may send it anywhere."""
    start = time.monotonic()
    try:
        scored = cross_validate(
            dataset, replace(replace(config, **candidate), n_jobs=1), folds, deadline.check
        )
        if not all(np.isfinite(fold.outputs).all() for fold in scored):
            raise DivergedError("the predictions overflowed.")
    except OutOfTimeError:
        return None
    except DivergedError as error:
        return Trial(candidate, time.monotonic() - start, error=str(error))
    by_fold = {
        name: [v for fold in scored if (v := fold.metrics[name]) is not None] for name in scored[0].metrics
    }
    means = {name: float(np.mean(values)) if values else None for name, values in by_fold.items()}
    return Trial(candidate, time.monotonic() - start, by_fold[main_metric(scored[0].model)], means)
