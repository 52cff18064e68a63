"""Permutation importance: how much worse the held-out rows are predicted once a column is shuffled."""

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from keras_dnn.tabular.model_selection.metrics import UNSEEN
from keras_dnn.tabular.model_selection.scoring import Scored
from keras_dnn.tabular.preprocessing.inputs import in_use
from keras_dnn.threads import one_blas_thread
from scratch_ref.notation import Array

WORK = 10**11  # multiplications to spend: a few seconds
UNIT_WORK = 100  # an activation takes about as long as this many multiplications
ROWS = 300, 2000  # fewest and most; columns are left out sooner than go below the first
FEWEST_COLUMNS = 20
MOST_SHUFFLES = 5


class Importance(NamedTuple):
    column: str
    increase: float  # of the log loss, or of the RMSE
    error: float  # its standard error, over the rows


class Importances(NamedTuple):
    ranked: list[Importance]  # the most important first
    rows: int
    shuffles: int  # of each column
    columns: int  # in use; those that are not in `ranked` were not shuffled


def permutation_importance(*folds: Scored) -> Importances:
    """By original column: all that a column was encoded into is shuffled together.

    Each fold's model is judged on that fold's rows. Rows, and then columns, are sampled to bound the time.
    """
    names = [column.name for column in in_use(folds[0].model.columns)]
    members = folds[0].model.members
    passes = WORK // sum(m.arch.size + UNIT_WORK * sum(m.arch.layer_sizes[1:]) for m in members)
    count = min(len(names), max(passes // ROWS[0], FEWEST_COLUMNS))
    share = np.clip(passes // count, *ROWS) / sum(fold.rows for fold in folds)
    unit = float(np.abs(folds[0].truth).max()) or 1  # or a square could overflow, or vanish
    samples = [Sample(fold, share, unit) for fold in folds]
    rows = sum(len(sample.truth) for sample in samples)
    shuffles = int(np.clip(passes // count // rows, 1, MOST_SHUFFLES))

    def losses(j: int | None) -> Array:
        return np.concatenate([sample.losses(j, shuffles) for sample in samples])

    chosen = np.argsort(-np.sum([sample.pull(len(names)) for sample in samples], axis=0))[:count]
    with one_blas_thread():
        before, *after = Parallel(-1, require="sharedmem")(delayed(losses)(j) for j in [None, *chosen])
    found = [
        _rise(names[j], before, loss, folds[0].task, unit) for j, loss in zip(chosen, after, strict=True)
    ]
    return Importances(sorted(found, key=lambda one: -one.increase), rows, shuffles, len(names))


class Sample:
    """Some of one fold's rows, encoded once."""

    def __init__(self, fold: Scored, share: float, unit: float) -> None:
        known = np.arange(fold.rows) if fold.model.classes is None else np.flatnonzero(fold.truth != UNSEEN)
        rows = np.random.default_rng(0).permutation(known)[: max(int(share * fold.rows), 2)]
        self.truth, self.owners = fold.truth[rows], fold.model.encoder.owners
        self.unit, self.weight = (
            unit,
            1 if fold.weight is None else fold.weight[rows] / fold.weight[rows].mean(),
        )
        self.matrix = fold.model.encode(fold.frame.iloc[rows]).astype(np.float32)
        self.model = fold.model

    def pull(self, columns: int) -> Array:
        """How far each column moves the first layer: a quick guess at which are worth shuffling."""
        weights = sum(np.square(member.parameters["W1"]).sum(axis=0) for member in self.model.members)
        return np.bincount(self.owners, weights * self.matrix.var(axis=0), columns)

    def losses(self, column: int | None, shuffles: int) -> Array:
        """Each row's loss: as it is, or as a mean over shuffles of a column."""
        if column is None:
            return self._losses(self.matrix)
        random, matrix, block = np.random.default_rng(column), self.matrix.copy(), self.owners == column
        total = np.zeros(len(matrix))
        for _ in range(shuffles):
            matrix[:, block] = random.permutation(self.matrix[:, block])
            total += self._losses(matrix)
        return total / shuffles

    def _losses(self, matrix: Array) -> Array:
        outputs = self.model.respond(matrix)
        if self.model.classes is None:
            losses: Array = ((outputs[:, 0] - self.truth) / self.unit) ** 2
        else:
            given = self.model.probabilities(outputs)[np.arange(len(matrix)), self.truth]
            losses = -np.log(given.clip(np.finfo(float).eps))
        return self.weight * losses


def _rise(name: str, before: Array, after: Array, task: str, unit: float) -> Importance:
    error = np.std(after - before) / np.sqrt(len(after))
    if task != "regression":
        return Importance(name, float(after.mean() - before.mean()), float(error))
    rmse = np.sqrt(after.mean())
    rise = unit * (rmse - np.sqrt(before.mean()))
    return Importance(name, float(rise), float(unit * error / (2 * rmse)) if rmse else 0.0)
