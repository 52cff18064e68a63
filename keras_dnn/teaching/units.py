"""One unit's arithmetic, term by term."""

from typing import NamedTuple

import numpy as np

from keras_dnn.teaching.explanation import Explanation
from keras_dnn.teaching.formulas import activation_name
from keras_dnn.teaching.steps import largest

MOST_TERMS = 8


class Term(NamedTuple):
    source: str
    w: float
    a: float


class Unit(NamedTuple):
    activation: str
    terms: list[Term]  # of w·a; in a wide layer, the largest
    other_count: int
    other_sum: float
    values: dict[str, float]  # this unit's share of each tensor and parameter: b, Z, A, dA, dZ, …


def unit(explanation: Explanation, l: int, i: int) -> Unit:
    """Unit i, counted from 0, of layer l."""
    example, tensors = explanation.example, explanation.example.parameters | explanation.numpy
    w, a = tensors[f"W{l}"][i], tensors.get(f"A{l - 1}", example.X)[:, 0]
    shown = largest(w * a, MOST_TERMS)
    terms = [Term(example.inputs[j] if l == 1 else f"A{l - 1}, unit {j + 1}", w[j], a[j]) for j in shown]
    symbols = ("b", "U", "mean", "variance", "gamma", "beta", "Z", "A", "dA", "dZ")
    values = {symbol: tensors[f"{symbol}{l}"][i, 0] for symbol in symbols if f"{symbol}{l}" in tensors}
    return Unit(
        activation_name(example.arch, l), terms, len(w) - len(shown), np.delete(w * a, shown).sum(), values
    )
