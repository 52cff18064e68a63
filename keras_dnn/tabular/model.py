"""A trained model. It predicts with the NumPy reference, and needs no TensorFlow."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tables import Column
from keras_dnn.tabular.dataset import THE_WEIGHTS, Split
from keras_dnn.tabular.ensemble.averaging import Ensemble, Member, average
from keras_dnn.tabular.model_selection.duplicates import Fingerprint
from keras_dnn.tabular.preprocessing.encoder import Encoder, clip
from keras_dnn.tabular.preprocessing.inputs import Inputs, to_inputs
from keras_dnn.threads import in_parts, one_blas_thread
from scratch_ref import History
from scratch_ref.notation import Array

PART_ROWS = 512, 2048  # enough to be worth a thread, and few enough that Ctrl-C need not wait
SAMPLE_ROWS = 200
LONG_ROWS, ROUNDING = 8192, 4e-7  # so many rows go through in float32, if a sample moves by no more than this


class ConformalIntervals(NamedTuple):
    """How far the truth lay from ŷ on held-out rows, in units of each row's likely error."""

    knots: tuple[float, ...]  # values of ŷ
    sizes: tuple[float, ...]  # the mean error at each
    slopes: tuple[float, ...]  # of the error's logarithm, in the inputs
    limits: tuple[float, ...]  # of what those slopes add up to
    quantiles: tuple[float, ...]  # evenly spaced from 0 to 1, for one group of rows after another
    cuts: tuple[float, ...] = ()  # the values of ŷ between the groups

    def offsets(self, matrix: Array, outputs: Array, level: float) -> Array:
        """Give the distance from ŷ to each end of the interval, as (rows, 2)."""
        tilt = (matrix[:, : len(self.slopes)] @ np.array(self.slopes)).clip(*self.limits)
        likely_error = np.interp(outputs[:, 0], self.knots, self.sizes) * np.exp(tilt - np.mean(self.limits))
        by_group = np.reshape(self.quantiles, (len(self.cuts) + 1, -1))
        shares = np.linspace(0, 1, by_group.shape[1])
        ends = np.array([np.interp([(1 - level) / 2, (1 + level) / 2], shares, group) for group in by_group])
        return np.asarray(likely_error[:, None] * ends[np.searchsorted(self.cuts, outputs[:, 0])])


@dataclass(frozen=True, eq=False)
class TableModel:
    encoder: Encoder
    members: tuple[Member, ...]
    classes: Array | None = None  # in the order of the outputs; of two, the second is the positive one
    target: Column | None = None  # how to read the answers from a file
    linear_part: Member | None = None  # added to the members' average, or to its logits
    bounds: tuple[float, ...] = ()  # the least ŷ and, if there are two, the greatest
    threshold: float = 0.5
    preference: tuple[float, ...] = ()  # a weight for each class, which moves the decision alone
    conformal: ConformalIntervals | None = None
    # What training leaves for scoring and for reports.
    histories: tuple[History, ...] = ()  # one for each member
    baseline: Member | None = None  # the linear model that `train` fitted on the same rows
    guess: tuple[float, ...] = ()  # ŷ for someone who sees no feature
    split: Split = field(default_factory=Split)
    fingerprint: Fingerprint | None = None
    earlier_fingerprints: tuple[Fingerprint, ...] = ()  # of the models that it went on from
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)  # by column: the level of a cell

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.encoder.columns

    @property
    def task(self) -> str:
        return self.members[0].arch.task

    @property
    def units(self) -> int:
        """Of ŷ."""
        return self.members[0].arch.layer_sizes[-1]

    @property
    def weight_column(self) -> str | None:
        return next((column.name for column in self.columns if column.reason == THE_WEIGHTS), None)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.encoder.features]

    def encode(self, X: pd.DataFrame | Array) -> Array:
        """The encoded matrix, a row per example."""
        return np.asarray(self.encoder.encode(to_inputs(X, self.columns)), float)

    def outputs(self, X: pd.DataFrame | Array | Inputs) -> Array:
        """ŷ, a row per example."""
        inputs = X if isinstance(X, Inputs) else to_inputs(X, self.columns)
        if len(inputs.numbers) >= LONG_ROWS and self._float32_will_do(inputs):
            return self.apply(lambda matrix: self.respond(matrix.astype(np.float32)), inputs, self.units)
        return self.apply(self.respond, inputs, self.units)

    @np.errstate(all="ignore")
    def _float32_will_do(self, inputs: Inputs) -> bool:
        """Relative to a certain answer, or to the largest number."""
        matrix = self.encoder.encode(inputs.take(slice(None, None, len(inputs.numbers) // SAMPLE_ROWS)))
        with one_blas_thread():
            exact, quick = self.respond(matrix), self.respond(matrix.astype(np.float32))
        size = np.abs(exact).max() if self.classes is None else 1
        return self.encoder.bends and bool(np.abs(quick - exact).max() <= ROUNDING * size)

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.members)

    @cached_property
    def _linear(self) -> Ensemble | None:
        return Ensemble([self.linear_part], "linear") if self.linear_part else None

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def respond(self, matrix: Any) -> Any:
        """From the encoded matrix to ŷ. Like the encoder, this also records its own graph."""
        outputs = average(matrix, self.ensemble)
        if self._linear:
            shift = average(matrix, self._linear)
            if self.classes is None:
                outputs = outputs + shift
            else:
                odds = outputs * np.exp(shift)
                rest = 1 - outputs + odds if self.task == "binary" else np.sum(odds, axis=1, keepdims=True)
                outputs = odds / rest
        return self.bounded(outputs)

    def bounded(self, outputs: Any) -> Any:
        if self.bounds[1:]:
            return clip(outputs, *self.bounds)
        return np.maximum(outputs, self.bounds[0]) if self.bounds else outputs

    def apply(
        self, function: Callable[[Array], Array], X: pd.DataFrame | Array | Inputs, width: int
    ) -> Array:
        """A function of the encoded matrix, with a share of the rows on each core."""
        inputs = X if isinstance(X, Inputs) else to_inputs(X, self.columns)
        result, cores = np.empty((len(inputs.numbers), width)), os.cpu_count() or 1
        size = min(max(math.ceil(len(result) / cores), PART_ROWS[0]), PART_ROWS[1])

        @np.errstate(over="ignore", invalid="ignore")
        def fill(rows: slice) -> None:
            result[rows] = function(self.encoder.encode(inputs.take(rows)))

        in_parts(fill, len(result), size)
        return result

    def probabilities(self, outputs: Array) -> Array:
        """A column per class."""
        if self.task == "binary":
            outputs = outputs.clip(0, 1)  # the weights' mean is 1 only up to rounding
            return np.hstack([1 - outputs, outputs])
        return outputs if outputs.max(initial=0) <= 1 else outputs.clip(0, 1)

    def predictions(self, outputs: Array) -> Array:
        """The label, or the number."""
        if self.classes is None:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        return self.classes[self.choices(outputs)]

    @property
    def cutoff(self) -> float:
        """The probability from which the positive class is predicted, once the preference has moved it."""
        negative, positive = self.preference or (1, 1)
        against = self.threshold * negative
        return (
            against / (against + (1 - self.threshold) * positive or 1) if self.preference else self.threshold
        )

    def choices(self, outputs: Array) -> Array:
        """The position in `classes` of each row's predicted class."""
        if self.task == "binary":
            return (outputs[:, 0] >= self.cutoff).astype(np.intp)
        return np.asarray((outputs * self.preference if self.preference else outputs).argmax(axis=1))

    def linear(self) -> "TableModel | None":
        """The baseline as a model of its own."""
        return self.baseline and replace(
            self, members=(self.baseline,), linear_part=None, conformal=None, histories=(), baseline=None
        )
