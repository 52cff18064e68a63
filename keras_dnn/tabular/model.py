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
from keras_dnn.tabular.dataset import WEIGHT_REASON, Split
from keras_dnn.tabular.ensemble.averaging import Ensemble, Member, average
from keras_dnn.tabular.model_selection.duplicates import Fingerprint
from keras_dnn.tabular.preprocessing.encoder import Encoder, take_columns
from keras_dnn.tabular.preprocessing.history import HISTORY_INPUTS
from keras_dnn.tabular.preprocessing.inputs import Inputs, to_inputs
from keras_dnn.threads import map_row_slices, one_blas_thread
from scratch_ref import History
from scratch_ref.notation import Array

# A thread's chunk of rows: enough to be worth a thread, and few enough that Ctrl-C need not wait.
MIN_CHUNK_ROWS = 512
MAX_CHUNK_ROWS = 2048
# From here, float32 saves more time than it takes to test it on a sample of the rows.
FLOAT32_ROWS = 8192
FLOAT32_SAMPLE_ROWS = 200
FLOAT32_TOLERANCE = 4e-7  # a few roundings. Any looser, and a prediction would visibly depend on its batch.


class ConformalIntervals(NamedTuple):
    """Normalised conformal intervals: a model of each row's likely error, and quantiles of held-out errors.

    The quantiles are in units of the likely error. `inspection/intervals.py` fits them.
    """

    knots: tuple[float, ...]  # values of ŷ
    mean_errors: tuple[float, ...]  # the mean absolute error at each
    slopes: tuple[float, ...]  # of the error's logarithm, in the inputs
    log_factor_range: tuple[float, ...]  # the least and the most that those slopes may add up to
    quantiles: tuple[float, ...]  # evenly spaced from 0 to 1, for one group of rows after another
    cuts: tuple[float, ...] = ()  # the values of ŷ between the groups

    def offsets(self, matrix: Array, outputs: Array, level: float) -> Array:
        """Compute the distance from ŷ to each end of the interval, as (rows, 2)."""
        predictions = outputs[:, 0]
        log_factor = (matrix[:, : len(self.slopes)] @ np.array(self.slopes)).clip(*self.log_factor_range)
        factor = np.exp(log_factor - np.mean(self.log_factor_range))
        likely_error = np.interp(predictions, self.knots, self.mean_errors) * factor

        by_group = np.reshape(self.quantiles, (len(self.cuts) + 1, -1))
        levels = np.linspace(0, 1, by_group.shape[1])
        tails = [(1 - level) / 2, (1 + level) / 2]
        ends = np.array([np.interp(tails, levels, quantiles) for quantiles in by_group])
        return likely_error[:, None] * ends[np.searchsorted(self.cuts, predictions)]


class Histogram(NamedTuple):
    """How one column was distributed in training. `inspection/histograms.py` fits it.

    The first bin holds the blanks. Then a number, or a text's length, has a bin up to each edge and one above
    them all. A category has a bin for each stored level, in sorted order, and one for all other levels.
    """

    column: str
    rows: int
    shares: tuple[float, ...]  # the blanks' share of all rows, and then each bin's share of the filled rows
    edges: tuple[float, ...] | None  # None for a category
    limits: tuple[float, ...] = ()  # the range, if values far outside it are suspect
    design_effects: tuple[float, ...] = ()  # rows worth one independent row, for each bin and then each edge


@dataclass(frozen=True, eq=False)
class TableModel:
    """An encoder and an ensemble of networks, with the rule that turns their output ŷ into a prediction."""

    encoder: Encoder
    members: tuple[Member, ...]
    classes: Array | None = None  # in the order of the outputs; of two, the second is the positive one
    target: Column | None = None  # how to read the targets from a file
    linear_part: Member | None = None  # added to the members' average, or to its logits
    bounds: tuple[float, ...] = ()  # the least ŷ and, if there are two, the greatest
    threshold: float = 0.5
    class_weights: tuple[float, ...] = ()  # a weight for each class, which moves the decision alone
    conformal: ConformalIntervals | None = None
    # What training leaves for scoring and for reports.
    histories: tuple[History, ...] = ()  # one for each member
    baseline: Member | None = None  # the linear model that `train` fitted on the same rows
    constant_prediction: tuple[float, ...] = ()  # the ŷ with the least loss, if the features are ignored
    split: Split = field(default_factory=Split)
    fingerprint: Fingerprint | None = None
    earlier_fingerprints: tuple[Fingerprint, ...] = ()  # of the models that it was warm-started from
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)  # column → spelling → level
    histograms: tuple[Histogram, ...] = ()  # for drift
    mean_effects: tuple[tuple[float, ...], ...] = ()  # for reasons: by output, each column's mean attribution

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.encoder.columns

    @property
    def task(self) -> str:
        return self.members[0].arch.task

    @property
    def n_outputs(self) -> int:
        """The number of output units."""
        return self.members[0].arch.layer_sizes[-1]

    @property
    def weight_column(self) -> str | None:
        """The column that held the sample weights in training."""
        return next((column.name for column in self.columns if column.reason == WEIGHT_REASON), None)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.encoder.features]

    def squared_input_weights(self) -> Array:
        """Sum the squares of each input's first-layer weights, over all members."""
        return np.sum([np.square(member.parameters["W1"]).sum(axis=0) for member in self.members], axis=0)

    def encode(self, X: pd.DataFrame | Array | Inputs) -> Array:
        """Encode rows as the matrix that the members read, a row per example."""
        return np.asarray(self.encoder.encode(self._as_inputs(X)), float)

    def outputs(self, X: pd.DataFrame | Array | Inputs) -> Array:
        """Compute ŷ as (rows, outputs): the predicted numbers or probabilities."""
        inputs = self._as_inputs(X)
        if len(inputs.numbers) >= FLOAT32_ROWS and self._float32_suffices(inputs):
            return self.apply(lambda matrix: self.forward(matrix.astype(np.float32)), inputs, self.n_outputs)
        return self.apply(self.forward, inputs, self.n_outputs)

    def _as_inputs(self, X: pd.DataFrame | Array | Inputs) -> Inputs:
        return X if isinstance(X, Inputs) else to_inputs(X, self.columns)

    @np.errstate(all="ignore")
    def _float32_suffices(self, inputs: Inputs) -> bool:
        """Test on a sample of the rows whether float32 gives the same ŷ as float64, up to rounding."""
        if not self.encoder.clips_numbers:  # then a sample says little about the other rows
            return False
        step = len(inputs.numbers) // FLOAT32_SAMPLE_ROWS
        matrix = self.encoder.encode(inputs.take(slice(None, None, step)))
        with one_blas_thread():
            exact = self.forward(matrix)
            rounded = self.forward(matrix.astype(np.float32))
        scale = np.abs(exact).max() if self.classes is None else 1
        return np.abs(rounded - exact).max() <= FLOAT32_TOLERANCE * scale

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.members)

    @cached_property
    def _linear(self) -> Ensemble | None:
        return Ensemble([self.linear_part], "linear") if self.linear_part else None

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields, and leave out the cached properties."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    def forward(self, matrix: Any) -> Any:
        """Compute ŷ from the encoded matrix: run the networks, apply a series' level, and clip.

        For export, `matrix` is a symbol that records these operations as a graph.
        """
        outputs = self.members_and_linear_part(matrix)
        if history := self.encoder.history:
            columns = range(self.encoder.width - len(HISTORY_INPUTS), self.encoder.width)
            outputs = history.to_target(outputs, *(take_columns(matrix, [j]) for j in columns))
        return self.bounded(outputs)

    def members_and_linear_part(self, matrix: Any) -> Any:
        """Average the members, and add the linear part."""
        outputs = average(matrix, self.ensemble)
        if self._linear:
            shift = average(matrix, self._linear)
            if self.classes is None:
                outputs = outputs + shift
            else:
                # Adding to a logit multiplies the odds. Then the probabilities must sum to 1 again.
                odds = outputs * np.exp(shift)
                total = 1 - outputs + odds if self.task == "binary" else np.sum(odds, axis=1, keepdims=True)
                outputs = odds / total
        return outputs

    def bounded(self, outputs: Any) -> Any:
        """Clip to the model's bounds, if it has any."""
        if len(self.bounds) == 2:
            return np.clip(outputs, *self.bounds)
        return np.maximum(outputs, self.bounds[0]) if self.bounds else outputs

    def apply(
        self, function: Callable[[Array], Array], X: pd.DataFrame | Array | Inputs, width: int
    ) -> Array:
        """Encode the rows in chunks, on all cores, and stack the `width` columns that `function` gives."""
        inputs = self._as_inputs(X)
        result = np.empty((len(inputs.numbers), width))
        rows_per_core = math.ceil(len(result) / (os.cpu_count() or 1))
        chunk_rows = min(max(rows_per_core, MIN_CHUNK_ROWS), MAX_CHUNK_ROWS)

        @np.errstate(over="ignore", invalid="ignore")
        def fill(rows: slice) -> None:
            result[rows] = function(self.encoder.encode(inputs.take(rows)))

        map_row_slices(fill, len(result), chunk_rows)
        return result

    def probabilities(self, outputs: Array) -> Array:
        """Turn ŷ into a column for each class."""
        # The members' weights average 1 only up to rounding. Test first, since clipping makes a copy.
        if (outputs > 1).any():
            outputs = outputs.clip(0, 1)
        return np.hstack([1 - outputs, outputs]) if self.task == "binary" else outputs

    def predictions(self, outputs: Array) -> Array:
        """Turn ŷ into each row's predicted class or number."""
        if self.classes is None:
            return outputs[:, 0] if outputs.shape[1] == 1 else outputs
        return self.classes[self.class_indices(outputs)]

    @property
    def decision_threshold(self) -> float:
        """The probability from which the positive class is predicted, once class weights have moved it."""
        if not self.class_weights:
            return self.threshold
        negative_weight, positive_weight = self.class_weights
        negative = self.threshold * negative_weight
        total = negative + (1 - self.threshold) * positive_weight
        return negative / total if total else 0.0

    def class_indices(self, outputs: Array) -> Array:
        """Turn ŷ into the position in `classes` of each row's predicted class."""
        if self.task == "binary":
            return (outputs[:, 0] >= self.decision_threshold).astype(np.intp)
        if self.class_weights:
            outputs = outputs * self.class_weights
        return outputs.argmax(axis=1)

    def baseline_model(self) -> "TableModel | None":
        """Return the linear baseline or the seasonal naive forecast as a model, if there is one."""
        if history := self.encoder.history:
            return replace(self, encoder=replace(self.encoder, history=history.seasonal_naive()))
        if self.baseline is None:
            return None
        return replace(
            self, members=(self.baseline,), linear_part=None, conformal=None, histories=(), baseline=None
        )
