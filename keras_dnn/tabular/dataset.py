"""Rows with their answers, ready to be split and fitted."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tables import Column
from keras_dnn.tabular.model_selection.duplicates import Fingerprint
from keras_dnn.tabular.preprocessing.inputs import Inputs
from scratch_ref.notation import Array

THE_WEIGHTS = "the weights"  # the reason of the column that holds them


class Split(NamedTuple):
    """How the rows depend on each other, and so which must be held out together."""

    kind: str = "random"  # or "time", or "group"
    column: str | None = None
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Dataset:
    columns: tuple[Column, ...]
    inputs: Inputs
    truth: Array  # positions in `classes`, or numbers: a vector, or a column for each of several
    task: str
    classes: Array | None = None  # in the order of the outputs; of two, the second is the positive one
    target: Column | None = None  # how to read the answers from a file
    weight: Array | None = None
    split: Split = field(default_factory=Split)
    # Rows with one number stay together: a subject's, a moment's (in order of time), or a row and its copies.
    units: Array | None = None
    frame: pd.DataFrame | None = None  # the features as they were read, for showing held-out rows
    fingerprint: Fingerprint | None = None

    @property
    def rows(self) -> int:
        return len(self.truth)

    @property
    def subject(self) -> str | None:
        return self.split.column if self.split.kind == "group" else None

    @property
    def outputs(self) -> int:
        return int(self.targets(slice(0)).shape[1])

    def take(self, rows: Array) -> "Dataset":
        """Some of the rows, without a `frame` or a `fingerprint`."""
        weight, units = (None if values is None else values[rows] for values in (self.weight, self.units))
        inputs, truth = self.inputs.take(rows), self.truth[rows]
        return replace(
            self, inputs=inputs, truth=truth, weight=weight, units=units, frame=None, fingerprint=None
        )

    def less(self, offset: Array) -> "Dataset":
        """Subtract an offset, (rows, outputs), from a target of numbers."""
        return replace(self, truth=(self.targets() - offset).reshape(self.truth.shape))

    def targets(self, rows: Array | slice = slice(None)) -> Array:
        """What ŷ should be, a row per example."""
        truth = self.truth[rows]
        if self.classes is None:
            return truth if truth.ndim == 2 else truth[:, None]
        return (truth[:, None] == np.arange(self.task == "binary", len(self.classes))).astype(np.float32)

    def signal(self, most: int) -> Array:
        """The target on a scale of about 1, in at most so many columns."""
        count = self.outputs
        mix = np.eye(count) if count <= most else np.random.default_rng(0).normal(size=(count, most))
        if self.task == "multiclass":
            return np.asarray(mix[self.truth])
        mean, spread = location_and_spread(Y := self.targets().astype(float))
        return np.asarray((Y - mean) / np.where(spread > 0, spread, 1) @ mix)


def location_and_spread(Y: Array) -> tuple[Array, Array]:
    size = np.abs(Y).max(axis=0).clip(np.finfo(float).tiny)  # or a square could overflow
    return size * (Y / size).mean(axis=0), size * (Y / size).std(axis=0)
