"""Weigh the styles of member by how they did on rows that they had not trained on."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from scratch_ref import Examples
from scratch_ref.notation import Array

PULL_TO_EQUAL = 2.0  # in rows' worth of loss: it matters on small tables, where a lead may be luck


def style_weights(outputs: Array, examples: Examples, task: str) -> Array:
    """The weights, summing to 1, under which the average of `outputs` (styles, nL, m) has the least loss."""
    Y = examples.Y
    if task != "regression":  # keep just the probability of the true class
        outputs = (Y * outputs + (1 - Y) * (1 - outputs) if task == "binary" else Y * outputs).sum(axis=1)

    def loss(weights: Array) -> float:
        average = np.tensordot(weights, outputs, 1)
        losses = ((average - Y) ** 2).mean(axis=0) if task == "regression" else -np.log(average + 1e-12)
        return float(np.average(losses, weights=examples.weight))

    start = np.zeros(len(outputs))
    unit = abs(loss(softmax(start))) or 1
    best = minimize(lambda u: loss(softmax(u)) / unit + PULL_TO_EQUAL * (u @ u) / examples.m, start).x
    # Rounded, so that the last digits of the search cannot tell one engine or machine from another.
    shares: Array = softmax(best).round(3).clip(0.001)
    return shares / float(shares.sum())
