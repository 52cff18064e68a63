"""Train the members side by side. Each is an independent job, so joblib may send it anywhere."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from keras_dnn.tabular.model import Member
from scratch_ref import Architecture, Examples, History, Settings, initialize, train
from scratch_ref.engine import NumpyEngine
from scratch_ref.notation import Array


class Job(NamedTuple):
    arch: Architecture
    settings: Settings
    initializer: str
    seed: int
    gains: Array  # the member trains on the first len(gains) inputs, each times its gain
    validation_rows: Array  # the member trains on all the others


class Trained(NamedTuple):
    member: Member
    history: History
    validation_outputs: Array  # (nL, validation rows)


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
) -> list[Trained]:
    progress, results = Progress(on_progress, len(jobs)), []
    parallel = Parallel(n_jobs if len(jobs) > 1 else 1, prefer="threads", return_as="generator")
    # Where members or TensorFlow fill the cores, threads inside NumPy's products would only get in the way.
    with threadpool_limits(1, "blas") if len(jobs) > 1 or engine == "keras" else nullcontext():
        try:
            tasks = (delayed(train_member)(job, examples, engine, progress, k) for k, job in enumerate(jobs))
            for k, result in enumerate(parallel(tasks)):
                results.append(result)
                progress.update(k, 1.0)
        finally:
            progress.abandoned = True
    return results


def train_member(job: Job, examples: Examples, engine: str, progress: Progress, number: int) -> Trained:
    held_out, width = job.validation_rows, len(examples.X)
    parameters, history = train(
        job.arch,
        initialize(job.arch, job.seed, initializer=job.initializer, dtype=examples.X.dtype),
        as_seen(job, examples, np.delete(np.arange(examples.m), held_out)),
        job.settings,
        validation=as_seen(job, examples, held_out) if len(held_out) else None,
        seed=job.seed + 1,
        engine=engine_named(engine),
        on_progress=lambda share: progress.update(number, share),
    )
    # The gains fold into W1, which leaves a plain network on the whole encoded matrix.
    parameters = {name: values.astype(float) for name, values in parameters.items()}
    parameters["W1"] = np.pad(parameters["W1"] * job.gains, ((0, 0), (0, width - len(job.gains))))
    member = Member(replace(job.arch, layer_sizes=(width, *job.arch.layer_sizes[1:])), parameters)
    return Trained(member, history, member.outputs(examples.take(held_out).X.T).T)


def as_seen(job: Job, examples: Examples, rows: Array) -> Examples:
    seen = examples._replace(X=examples.X[: len(job.gains)])
    if len(rows) == examples.m and (job.gains == 1).all():
        return seen
    copy = seen.take(rows)
    np.multiply(copy.X, job.gains.astype(copy.X.dtype)[:, None], out=copy.X)
    return copy


def engine_named(name: str) -> Any:
    if name == "numpy":
        return NumpyEngine
    from keras_dnn.network.engine import KerasEngine

    return KerasEngine
