"""The networks that `tune` tries, in an order that compares depths however early it is cut short."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

DEPTHS = (1, 2, 3, 4)  # hidden layers
WIDTHS = (64, 16, 32, 128, 256)  # each depth is first tried with the first width and the first activation
ACTIVATIONS = ("silu", "relu", "tanh")

Candidate = dict[str, Any]  # the estimator's parameters that the search chooses


def candidates(fixed: Mapping[str, Any], random: np.random.Generator) -> list[Candidate]:
    """No hidden layer first. Then round after round, each with a network of every depth."""
    activation = fixed.get("activation", "")
    activations = {} if "activation" in fixed else {"activation": ACTIVATIONS}
    if "hidden_layer_sizes" in fixed:
        return list(ParameterGrid(activations if np.size(fixed["hidden_layer_sizes"]) else {}))
    if not isinstance(activation, str):  # one for each hidden layer, which settles the depth
        return _of_depth(len(activation), {}, random)
    rounds = zip(*(_of_depth(depth, activations, random) for depth in DEPTHS), strict=True)
    return [{"hidden_layer_sizes": ()}, *chain.from_iterable(rounds)]


def _of_depth(
    depth: int, others: Mapping[str, Sequence[Any]], random: np.random.Generator
) -> list[Candidate]:
    first, *rest = ParameterGrid({"hidden_layer_sizes": [(width,) * depth for width in WIDTHS], **others})
    return [first, *(rest[k] for k in random.permutation(len(rest)))]
