"""Train the members side by side. Each is an independent job, so joblib may send it anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.progress import OnProgress
from keras_dnn.tabular.dataset import Dataset, location_and_spread
from keras_dnn.tabular.ensemble.averaging import Ensemble, Member, average
from keras_dnn.tabular.ensemble.defaults import Defaults
from keras_dnn.tabular.parallel import run_in_parallel
from keras_dnn.tabular.preprocessing.encoder import Encoder
from keras_dnn.tabular.preprocessing.input_scaling import InputScaling
from keras_dnn.threads import in_parts, is_large, one_blas_thread
from scratch_ref import Architecture, Examples, History, Settings, initialize, train
from scratch_ref.engine import NumpyEngine
from scratch_ref.notation import Array, Parameters

# A larger matrix is encoded a stretch at a time, unless it is hardly wider than the table itself.
KEPT_CELLS, HARDLY_WIDER = 2**26, 1.25
COPIED_CELLS = 2**23  # up to here a member takes its own copy, which spares it work in every epoch
CHUNK_CELLS = 2**16  # encoded at a time, so that the work stays in the processor's cache


class Encoded:
    """The training rows as the members see them: encoded, and with a target on a scale of about 1.

    `offset` is what the linear part adds to a number, so the members need not learn it.
    """

    def __init__(
        self, dataset: Dataset, encoder: Encoder, numbers: Array, dtype: str, loss: str, offset: Array
    ) -> None:
        self.offset = np.broadcast_to(offset, (dataset.rows, offset.shape[1]))
        self.least = 0 if loss == "poisson" else -np.inf
        self.dataset = replace(dataset, frame=None)  # which a job in another process need not carry
        self.inputs = dataset.inputs._replace(numbers=numbers)
        self.encoder, self.dtype = encoder, dtype
        self.weight = None if dataset.weight is None else dataset.weight / dataset.weight.mean()
        self.shift, self.spread = np.zeros(1), np.ones(1)
        if dataset.classes is None:
            self.shift, self.spread = location_and_spread(dataset.targets() - offset)
            if loss == "poisson":
                self.shift, self.spread = np.zeros(1), self.shift
        self.unit = np.where(self.spread > 0, self.spread, 1)  # a constant target has no spread to divide by
        self.chunk = max(CHUNK_CELLS // encoder.width, 64)
        self.kept: Array | None = None
        if dataset.rows * encoder.width <= max(KEPT_CELLS, HARDLY_WIDER * numbers.size):
            kept = self.kept = np.empty((dataset.rows, encoder.width), dtype)
            in_parts(lambda rows: np.copyto(kept[rows], self._encode(rows)), dataset.rows, self.chunk)

    def matrix(self, rows: Array, dtype: str | None = None) -> Array:
        if self.kept is not None and dtype is None:
            return self.kept.take(rows, axis=0)
        matrix = np.empty((len(rows), self.encoder.width), dtype or self.dtype)
        for start in range(0, len(rows), self.chunk):
            matrix[start : start + self.chunk] = self._encode(rows[start : start + self.chunk])
        return matrix

    def _encode(self, rows: Array | slice) -> Any:
        part = self.inputs.take(rows)
        return self.encoder.to_matrix(part.numbers, part)

    def targets(self, rows: Array) -> Array:
        targets = np.maximum(self.dataset.targets(rows) - self.offset[rows], self.least)
        return np.asarray((targets - self.shift) / self.unit)

    def weights(self, rows: Array) -> Array | None:
        return None if self.weight is None else self.weight[rows]


@dataclass(frozen=True)
class View:
    """What one member reads: some rows, through its lens."""

    encoded: Encoded
    rows: Array
    lens: InputScaling

    @property
    def m(self) -> int:
        return len(self.rows)

    def take(self, columns: Array) -> Examples:
        encoded, rows = self.encoded, self.rows[columns]
        X = self.lens.seen(encoded.matrix(rows))
        return Examples(X.T, encoded.targets(rows).astype(encoded.dtype).T, encoded.weights(rows))


class Job(NamedTuple):
    arch: Architecture
    settings: Settings
    start: str | Parameters  # an initializer, or the parameters to go on from
    seed: int
    lens: InputScaling
    validation_rows: Array  # the member trains on all the others


class Trained(NamedTuple):
    member: Member  # its target is still scaled
    history: History
    validation_rows: Array
    validation_outputs: Array  # a row per example


def train_members(
    jobs: Sequence[Job], encoded: Encoded, recipe: Defaults, on_progress: OnProgress
) -> list[Trained]:
    engine, (arch, settings, *_) = recipe.config.engine, jobs[0]
    # Only a lone NumPy member with large steps gains from threads inside its products.
    has_the_cores = engine == "numpy" and len(jobs) == 1 and is_large(arch, settings.batch_size)
    work = [partial(train_member if has_the_cores else on_one_core, job, encoded, engine) for job in jobs]
    return run_in_parallel(work, recipe.config.n_jobs, on_progress, recipe.wants_processes())


def on_one_core(job: Job, encoded: Encoded, engine: str, on_progress: OnProgress) -> Trained:
    with one_blas_thread():
        return train_member(job, encoded, engine, on_progress)


def train_member(job: Job, encoded: Encoded, engine: str, on_progress: OnProgress) -> Trained:
    held_out = job.validation_rows
    view = View(encoded, np.delete(np.arange(encoded.dataset.rows), held_out), job.lens)
    if isinstance(job.start, str):
        start = initialize(job.arch, job.seed, initializer=job.start, dtype=encoded.dtype)
    else:
        start = {name: values.astype(encoded.dtype) for name, values in job.start.items()}
    parameters, history = train(
        job.arch,
        start,
        view.take(np.arange(view.m)) if view.m * len(job.lens.gains) <= COPIED_CELLS else view,
        job.settings,
        validation=View(encoded, held_out, job.lens) if len(held_out) else None,
        seed=job.seed + 1,
        engine=engine_named(engine),
        on_progress=on_progress or (lambda share: None),
    )
    parameters = {name: values.astype(float) for name, values in parameters.items()}
    parameters["W1"] = job.lens.folded_into(parameters["W1"])  # which leaves a plain network
    member = Member(job.arch, parameters).with_inputs(encoded.encoder.width)
    return Trained(
        member, history, held_out, average(encoded.matrix(held_out).astype(float), Ensemble([member]))
    )


def engine_named(name: str) -> Any:
    if name == "numpy":
        return NumpyEngine
    from keras_dnn.network.engine import KerasEngine

    return KerasEngine
