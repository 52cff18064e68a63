"""Why this answer: integrated gradients, by the reference's own backward pass.

Walk in a straight line from a typical row to this one. On the way, each input's effect gathers how far it
moves, times how steeply ŷ depends on it. Together the effects add up to the change in ŷ.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from keras_dnn.errors import InputError
from keras_dnn.tables import Levels
from keras_dnn.tabular.ensemble.averaging import BLOCK_ROWS
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns
from scratch_ref import Examples, backward, forward
from scratch_ref.notation import Array

STOPS = 6  # on the way, placed as Gauss and Legendre would
TINY = 1e-12


def integrated_gradients(model: TableModel, X: pd.DataFrame | Array | Inputs) -> pd.DataFrame:
    """By original column: in the target's units, or in log-odds of the positive or predicted class."""
    if model.classes is None and model.units > 1:
        raise InputError("Reasons need a model that predicts one number, or a class.")
    names, walk = [column.name for column in in_use(model.columns)], PathIntegral(model)

    def in_blocks(matrix: Array) -> Array:
        return np.vstack([walk.to(matrix[k : k + BLOCK_ROWS]) for k in range(0, len(matrix), BLOCK_ROWS)])

    return pd.DataFrame(model.apply(in_blocks, X, len(names)), columns=names)


def top_attributions(model: TableModel, inputs: Inputs, count: int) -> dict[str, Array]:
    table = integrated_gradients(model, inputs)
    values, answers = table.to_numpy(), {}
    for k, chosen in enumerate(np.argsort(-np.abs(values), axis=1, kind="stable").T[:count], start=1):
        answers[f"reason_{k}"] = table.columns.to_numpy()[chosen]
        answers[f"effect_{k}"] = values[np.arange(len(values)), chosen]
    return answers


def reference_row(model: TableModel) -> Array:
    """Encoded: each number at its median, each category at its commonest level, and no known subject."""
    encoder = model.encoder
    strings = {c.name: Levels(np.zeros(1, np.intp), [c.commonest or ""]) for c in encoder.categories}
    inputs = Inputs(np.full((1, len(numeric_columns(model.columns))), np.nan), strings)
    matrix: Array = encoder.to_matrix(np.array([[number.centre for number in encoder.numbers]]), inputs)
    if encoder.subject:
        matrix[:, -model.units :] = 0
    return matrix


class PathIntegral:
    def __init__(self, model: TableModel) -> None:
        self.model, self.start = model, reference_row(model)
        self.at_start = model.respond(self.start)
        self.members = model.ensemble.quick

    def to(self, matrix: Array) -> Array:
        model, step, outputs = self.model, matrix - self.start, self.model.respond(matrix)
        chosen = np.eye(model.units)[model.choices(outputs) if model.task == "multiclass" else [0]]
        stops, shares = np.polynomial.legendre.leggauss(STOPS)
        slope = sum(
            share / 2 * self.gradient(self.start + (stop + 1) / 2 * step, chosen)
            for stop, share in zip(stops, shares, strict=True)
        )
        if model.linear_part:
            others = (1 - chosen) * outputs / ((1 - chosen) * outputs).sum(axis=1, keepdims=True).clip(TINY)
            slope = slope + (chosen - others) @ model.linear_part.parameters["W1"]
        found = np.zeros((len(in_use(model.columns)), len(matrix)))
        np.add.at(found, model.encoder.owners, (slope * step).T)

        # What the few stops have missed, or a bound has cut off, is shared out by size.
        missed = self.scale(outputs, chosen) - self.scale(self.at_start, chosen) - found.sum(axis=0)
        sizes = np.abs(found)
        return np.asarray(found + missed * (sizes / sizes.sum(axis=0).clip(np.finfo(float).tiny))).T + 0.0

    def scale(self, outputs: Array, chosen: Array) -> Array:
        value = (outputs * chosen).sum(axis=1)
        if self.model.classes is None:
            return np.asarray(value)
        value = value.clip(TINY, 1 - TINY)
        return np.asarray(np.log(value / (1 - value)))

    def gradient(self, matrix: Array, chosen: Array) -> Array:
        """Of the members' average, on the scale of the effects."""
        X, total, value, rest = matrix.T.astype(np.float32), np.zeros(matrix.shape), 0.0, 0.0
        for arch, parameters, weight in self.members:
            inputs = arch.layer_sizes[0]
            cache = forward(arch, parameters, X[:inputs])
            A = cache[f"A{arch.L}"]
            own = (A * chosen.T).sum(axis=0)
            if arch.task == "regression":
                dZ = A if arch.loss == "poisson" else np.ones_like(A)
            else:
                dZ = own * (chosen.T - A)
            # With squared error and Y = 0, the pass starts from 2A / nL, so any dZ can be slipped in as A.
            size = np.abs(W := parameters[f"W{arch.L}"]).max() or 1
            plain, Y = replace(arch, task="regression", loss="squared", l2=0), np.zeros(A.shape, np.float32)
            cache[f"A{arch.L}"] = (dZ * len(A) / 2).astype(np.float32)
            scaled = parameters | {f"W{arch.L}": (W / size).astype(np.float32)}
            gradients = backward(plain, scaled, Examples(X[:inputs], Y), cache)
            first = gradients["dU1" if arch.normalises(1) else "dZ1"]
            total[:, :inputs] += weight * size * (first.T @ scaled["W1"]).astype(float)
            value, rest = value + weight * own, rest + weight * (1 - own)
        if self.model.classes is None:
            return total / len(self.members)
        return np.asarray(total * len(self.members) / np.maximum(value * rest, TINY)[:, None])
