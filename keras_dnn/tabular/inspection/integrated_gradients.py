"""Attribute a prediction to the columns by integrated gradients, with the reference's own backward pass.

Follow the straight line from a reference row to the given one. An input's attribution is the distance that it
moves, times the mean gradient along the line. The attributions add up to the change in the prediction.

Each column's mean attribution in training is then subtracted. So effects start from the mean prediction, as
SHAP values do, and a row that matches the reference in some column still gets an effect for it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.tables import Levels
from keras_dnn.tabular.ensemble.averaging import BLOCK_ROWS
from keras_dnn.tabular.inspection.imputation import UNKNOWN_LEVEL
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.history import HISTORY_INPUTS
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns
from keras_dnn.threads import map_row_slices, one_blas_thread
from scratch_ref import Architecture, Examples, backward, forward
from scratch_ref.notation import Array, Parameters, Trace

NODES = 6  # of the Gauss-Legendre quadrature along the line. Each costs a forward and a backward pass.
TINY = 1e-12  # keeps a probability away from 0 and 1
MOST_CLASSES = 100  # with more, so few rows would give only noise, and effects start from the reference row


class Attributions(NamedTuple):
    """Each row's prediction, as a starting value plus an effect for each column that the model reads.

    They are in the target's units, or in log-odds of the positive class, or of the predicted one of several.
    """

    start: Array
    effects: pd.DataFrame
    support: Array  # how far each effect pushes towards the predicted class; in a regression, its size


def has_reasons(model: TableModel) -> bool:
    """Tell whether a model predicts a class or one number, so that there is one answer to explain."""
    return model.classes is not None or model.n_outputs == 1


def integrated_gradients(model: TableModel, X: pd.DataFrame | Array | Inputs) -> Attributions:
    """Compute each row's starting value and effects."""
    if not has_reasons(model):
        raise InputError(
            f"Reasons need a model that predicts a class or one number; this one predicts {model.n_outputs}."
        )
    names = [column.name for column in in_use(model.columns)]
    path = PathIntegral(model)

    def explain_in_blocks(matrix: Array) -> Array:
        starts = range(0, len(matrix), BLOCK_ROWS)
        return np.vstack([path.explain(matrix[start : start + BLOCK_ROWS]) for start in starts])

    start, direction, effects = np.hsplit(model.apply(explain_in_blocks, X, 2 + len(names)), [1, 2])
    support = np.abs(effects) if model.classes is None else direction * effects
    return Attributions(start[:, 0], pd.DataFrame(effects, columns=names), support)


@np.errstate(over="ignore", invalid="ignore")
def mean_effects(model: TableModel, inputs: Inputs, sample_size: int) -> tuple[tuple[float, ...], ...]:
    """Average each column's attribution over a sample of the training rows, for each output."""
    if not has_reasons(model) or model.n_outputs > MOST_CLASSES:
        return ()
    # Each output needs its own backward passes, so with more than two outputs the sample shrinks.
    size = min(sample_size, 2 * sample_size // model.n_outputs)
    matrix = model.encode(inputs.take(np.random.default_rng(0).permutation(len(inputs.numbers))[:size]))
    path = PathIntegral(model)
    effects = np.empty((model.n_outputs, len(matrix), len(in_use(model.columns))))

    @np.errstate(over="ignore", invalid="ignore")  # again, since a worker thread does not inherit it
    def fill(rows: slice) -> None:
        outputs = path.forward(matrix[rows])
        for k, chosen in enumerate(np.eye(model.n_outputs)):
            effects[k, rows] = path.attribute(matrix[rows], outputs, chosen[None])

    with one_blas_thread():  # or the model would depend on the number of cores
        map_row_slices(fill, len(matrix), BLOCK_ROWS)
    return tuple(map(tuple, np.nan_to_num(effects.mean(axis=1)).tolist()))


def reference_row(model: TableModel) -> Array:
    """Encode the row that says least: each number's median, and no known level or subject."""
    encoder = model.encoder
    strings = {c.name: Levels(np.zeros(1, np.intp), [UNKNOWN_LEVEL]) for c in encoder.categories}
    inputs = Inputs(np.full((1, len(numeric_columns(model.columns))), np.nan), strings)
    medians = np.array([[number.centre for number in encoder.numbers]])
    return encoder.to_matrix(medians, inputs)


class PathIntegral:
    """Integrates a model's gradient along the lines from its reference row.

    In the methods, `chosen` is one-hot, and marks the output that is explained for each row.
    """

    def __init__(self, model: TableModel) -> None:
        self.model = model
        # A series' level is no effect of any column, so a forecast is explained before that is applied.
        self.forward = model.members_and_linear_part if model.encoder.history else model.forward
        self.start = reference_row(model)
        self.start_outputs = self.forward(self.start)
        self.members = model.ensemble.float32_members
        self.means = np.array(model.mean_effects or np.zeros((model.n_outputs, 1)))

    def explain(self, matrix: Array) -> Array:
        """Give each encoded row's starting value, the sign that favours its class, and its effects."""
        model = self.model
        outputs = self.forward(matrix)
        explained = model.class_indices(outputs) if model.task == "multiclass" else np.zeros(len(matrix), int)
        chosen = np.eye(model.n_outputs)[explained]
        start = self.explained_value(self.start_outputs, chosen) + self.means[explained].sum(axis=1)
        effects = self.attribute(matrix, outputs, chosen) - self.means[explained]

        if history := model.encoder.history:
            # Both ends go through the series' level, and the effects are stretched to span them again.
            ends = np.column_stack([start, outputs])
            level, gain, shift = matrix[:, -len(HISTORY_INPUTS) :].T[:, :, None]
            forecasts = model.bounded(history.to_target(ends, level, gain, shift))
            effects *= np.nan_to_num(np.diff(forecasts) / np.diff(ends))
            start = forecasts[:, 0]

        direction = 2 * model.class_indices(outputs) - 1 if model.task == "binary" else np.ones(len(matrix))
        return np.column_stack([start, direction, effects + 0.0])  # adding 0 turns −0 into 0

    def attribute(self, matrix: Array, outputs: Array, chosen: Array) -> Array:
        """Compute the attributions of encoded rows from the reference row, as (rows, columns in use)."""
        model = self.model
        step = matrix - self.start
        mean_gradient = np.zeros(matrix.shape)
        for node, weight in zip(*np.polynomial.legendre.leggauss(NODES), strict=True):
            point = self.start + (node + 1) / 2 * step  # the nodes lie between −1 and 1
            mean_gradient += weight / 2 * self.gradient(point, chosen)
        if model.linear_part:
            # A class's log-odds rise with its own logit, and fall with each other one by that class's share.
            others = (1 - chosen) * outputs
            shares = others / others.sum(axis=1, keepdims=True).clip(TINY)
            mean_gradient += (chosen - shares) @ model.linear_part.parameters["W1"]

        # Add up the inputs that each column was encoded into. The two columns of a cross get half each.
        attributions = np.zeros((len(in_use(model.columns)), len(matrix)))
        by_input = (mean_gradient * step).T
        owners, partners = model.encoder.owners, model.encoder.partners
        by_input[owners != partners] /= 2
        np.add.at(attributions, owners, by_input)
        np.add.at(attributions, partners[owners != partners], by_input[owners != partners])

        # What the quadrature has missed, or a bound on ŷ has cut off, is shared out by size.
        change = self.explained_value(outputs, chosen) - self.explained_value(self.start_outputs, chosen)
        missed = change - attributions.sum(axis=0)
        sizes = np.abs(attributions)
        attributions += missed * (sizes / sizes.sum(axis=0).clip(np.finfo(float).tiny))
        return attributions.T

    def explained_value(self, outputs: Array, chosen: Array) -> Array:
        """Give the value that the attributions add up to: ŷ, or the log-odds of the chosen class."""
        value: Array = (outputs * chosen).sum(axis=1)
        if self.model.classes is None:
            return value
        probability = value.clip(TINY, 1 - TINY)
        return np.asarray(np.log(probability / (1 - probability)))

    def gradient(self, matrix: Array, chosen: Array) -> Array:
        """Compute the gradient of the members' average, or of its log-odds, with respect to the inputs."""
        X = matrix.T.astype(np.float32)
        total = np.zeros(matrix.shape)
        p = not_p = 0.0  # the sums of the members' weighted probabilities, for the chosen class and against
        for arch, parameters, weight in self.members:
            inputs = arch.layer_sizes[0]
            cache = forward(arch, parameters, X[:inputs])
            A = cache[f"A{arch.L}"]
            output = (A * chosen.T).sum(axis=0)
            # The derivative of the chosen output with respect to the last layer's Z.
            if arch.task != "regression":
                dZ = output * (chosen.T - A)
            elif arch.loss == "poisson":
                dZ = A
            else:
                dZ = np.ones_like(A)
            scale, gradient = _backpropagate(arch, parameters, X[:inputs], cache, dZ)
            total[:, :inputs] += weight * scale * gradient
            p += weight * output
            not_p += weight * (1 - output)
        if self.model.classes is None:
            return total / len(self.members)
        # The derivative of log(p / (1 − p)) is 1 / (p (1 − p)).
        return np.asarray(total * len(self.members) / np.maximum(p * not_p, TINY)[:, None])


def _backpropagate(
    arch: Architecture, parameters: Parameters, X: Array, cache: Trace, dZ: Array
) -> tuple[float, Array]:
    """Carry a gradient `dZ` at the last layer back to the inputs. Return it as a scale and a matrix.

    The reference's `backward` starts from a loss. With squared error and Y = 0 its first gradient is
    2A / outputs, so writing dZ × outputs / 2 into the cache as A makes it start from dZ.
    """
    cache[f"A{arch.L}"] = (dZ * len(dZ) / 2).astype(np.float32)
    squared_error = replace(arch, task="regression", loss="squared", l2=0)
    examples = Examples(X, np.zeros(dZ.shape, np.float32))

    W = parameters[f"W{arch.L}"]
    scale = np.abs(W).max() or 1  # the last layer is in the target's units, which may not fit in float32
    parameters = parameters | {f"W{arch.L}": (W / scale).astype(np.float32)}

    gradients = backward(squared_error, parameters, examples, cache)
    at_first_layer = gradients["dU1" if arch.normalises(1) else "dZ1"]
    return scale, (at_first_layer.T @ parameters["W1"]).astype(float)
