"""Train the members side by side. Each is an independent job, so joblib may send it anywhere."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from scratch_ref import Architecture, Examples, History, Settings, initialize, train
from scratch_ref.engine import NumpyEngine
from scratch_ref.notation import Array, Parameters

ENGINES = ("keras", "numpy")


class Job(NamedTuple):
    arch: Architecture
    settings: Settings
    seed: int
    validation_rows: Array  # the member trains on all the others


class Progress:
    """Adds up the members' progress, and stops them once nobody is waiting."""

    def __init__(self, report: Callable[[float], object] | None = None, members: int = 0) -> None:
        self.report, self.shares, self.abandoned = report, [0.0] * members, False

    def update(self, member: int, share: float) -> None:
        if self.abandoned:
            raise KeyboardInterrupt
        if self.report:
            self.shares[member] = share
            self.report(sum(self.shares) / len(self.shares))

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process there is nobody to report to."""
        return Progress, ()


def train_members(
    jobs: Sequence[Job],
    examples: Examples,
    engine: str,
    n_jobs: int | None,
    on_progress: Callable[[float], object] | None,
) -> list[tuple[Parameters, History]]:
    progress, results = Progress(on_progress, len(jobs)), []
    parallel = Parallel(n_jobs if len(jobs) > 1 else 1, prefer="threads", return_as="generator")
    # The members fill the cores, so threads inside a matrix product would only get in their way.
    with threadpool_limits(1, "blas") if len(jobs) > 1 and engine == "numpy" else nullcontext():
        try:
            tasks = (delayed(train_member)(job, examples, engine, progress, k) for k, job in enumerate(jobs))
            for k, result in enumerate(parallel(tasks)):
                results.append(result)
                progress.update(k, 1.0)
        finally:
            progress.abandoned = True
    return results


def train_member(
    job: Job, examples: Examples, engine: str, progress: Progress, number: int
) -> tuple[Parameters, History]:
    held_out = job.validation_rows
    return train(
        job.arch,
        initialize(job.arch, job.seed, dtype=examples.X.dtype),
        examples.take(np.delete(np.arange(examples.m), held_out)) if len(held_out) else examples,
        job.settings,
        validation=examples.take(held_out) if len(held_out) else None,
        seed=job.seed + 1,
        engine=engine_named(engine),
        on_progress=lambda share: progress.update(number, share),
    )


def engine_named(name: str) -> Any:
    if name == "numpy":
        return NumpyEngine
    from keras_dnn.network.engine import KerasEngine

    return KerasEngine
