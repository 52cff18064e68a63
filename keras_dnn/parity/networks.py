"""Parity for one architecture: the same weights and examples go through both implementations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import scratch_ref
from keras_dnn.errors import InputError
from keras_dnn.parity.comparison import Comparison, compare
from scratch_ref import Architecture
from scratch_ref.architecture import LOSSES
from scratch_ref.checks import one_of, whole_number
from scratch_ref.inputs import checked_parameters, checked_X
from scratch_ref.notation import Array, Parameters

RANDOM_ROWS = 16  # enough to reach both sides of most kinks, and quick at any size
DATA_ROWS = 1000  # real rows differ more, so more of them are worth their time
MAX_ACTIVATIONS = 10_000_000  # units × examples; both traces are held in memory


def compare_network(
    arch: Architecture,
    parameters: Parameters | None = None,
    rows: ArrayLike | None = None,
    *,
    examples: int = RANDOM_ROWS,
    seed: int = 0,
    dtype: str | None = None,
    training: bool = True,
) -> Comparison:
    """Run one forward and one backward pass in NumPy and in Keras, and compare every tensor.

    The targets are random.

    Parameters
    ----------
    arch : Architecture
        The network.
    parameters : dict of arrays, optional
        W1, b1, W2, … They are drawn at random unless given.
    rows : array of shape (m, n0), optional
        The inputs, with a row per example. They are drawn at random unless given.
    examples : int
        How many rows to draw.
    seed : int
        Seeds all that is drawn.
    dtype : {"float32", "float64"}, optional
        By default that of the parameters.
    training : bool
        Whether to apply dropout, and to normalise with the batch's own statistics.

    Returns
    -------
    Comparison
        A row for each tensor. NumPy's side is "ours", and Keras' is "theirs".

    Examples
    --------
    >>> compare_network(Architecture((3, 4, 1), "tanh")).verdict
    'All 12 tensors agree.'
    """
    random = np.random.default_rng(whole_number("seed", seed, least=0))
    m = whole_number("examples", examples) if rows is None else len(np.atleast_1d(rows))
    check_size(sum(arch.layer_sizes), m)
    if parameters is None:
        parameters = random_parameters(arch, random)
    parameters = checked_parameters(arch, parameters)
    if dtype is not None:
        one_of("dtype", dtype, ("float32", "float64"))
        parameters = {name: values.astype(dtype) for name, values in parameters.items()}
    X = random.normal(size=(arch.layer_sizes[0], m)) if rows is None else np.transpose(rows)
    X = checked_X(arch, X, parameters["W1"].dtype)
    Y = random_targets(arch, m, random)
    masks = scratch_ref.dropout_masks(arch, m, seed) if training else None

    from keras_dnn.network.tracing import trace  # only now, so that bad input does not wait for TensorFlow

    ours = scratch_ref.trace(arch, parameters, X, Y, masks=masks, training=training)
    theirs = trace(arch, parameters, X, Y, masks=masks, training=training)
    return compare(ours, theirs)


def infer_architecture(layer_sizes: Sequence[int], task: str | None = None, **options: Any) -> Architecture:
    """Make an Architecture. A task that is not given is inferred from the loss and the number of outputs."""
    if task is None:
        if options.get("loss") in LOSSES["regression"]:
            task = "regression"
        else:
            task = "binary" if layer_sizes[-1] == 1 else "multiclass"
    return Architecture(layer_sizes, task=task, **options)


def choose_row_count(units: int, examples: int | None, data: Any) -> int:
    """Choose how many examples to compare: those asked for, or a default that fits in memory."""
    default = RANDOM_ROWS if data is None else DATA_ROWS
    m = examples or max(min(default, MAX_ACTIVATIONS // units), 1)
    check_size(units, m)
    return m


def check_size(units: int, m: int) -> None:
    """Refuse a comparison whose traces would not fit in memory."""
    if units * m > MAX_ACTIVATIONS:
        raise InputError(
            f"parity holds at most {MAX_ACTIVATIONS:,} activations; "
            f"got {units:,} units × {m:,} examples. Use fewer examples."
        )


def random_parameters(arch: Architecture, random: np.random.Generator) -> Parameters:
    """Draw the usual weights, and add noise to the rest: a bias of 0 or a gamma of 1 would hide mistakes."""
    parameters = scratch_ref.initialize(arch, int(random.integers(2**32)))
    for name, values in parameters.items():
        if not name.startswith("W"):
            values += random.uniform(-0.5, 0.5, values.shape)
    return parameters


def random_targets(arch: Architecture, m: int, random: np.random.Generator) -> Array:
    """Draw targets of shape (nL, m) that suit the network's loss."""
    outputs = arch.layer_sizes[-1]
    if arch.loss == "poisson":
        return random.poisson(2, size=(outputs, m)).astype(float)
    if arch.task == "regression":
        return random.normal(size=(outputs, m))
    if arch.task == "binary":
        return random.integers(2, size=(1, m)).astype(float)
    labels = random.integers(outputs, size=m)
    return np.equal.outer(np.arange(outputs), labels).astype(float)  # one-hot
