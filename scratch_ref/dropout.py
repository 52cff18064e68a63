"""Dropout masks. Both networks are handed the same ones, since they could never draw alike."""

import numpy as np
from numpy.typing import DTypeLike

from scratch_ref.architecture import Architecture
from scratch_ref.notation import Array, Masks


def draw_mask(rate: float, shape: tuple[int, ...], random: np.random.Generator, dtype: DTypeLike) -> Array:
    """Draw a mask for inverted dropout: kept units are scaled up, so the expected activation is unchanged."""
    kept = random.random(shape) >= rate
    return (kept / (1 - rate)).astype(dtype)


def dropout_masks(arch: Architecture, m: int, seed: int | None = 0, *, dtype: DTypeLike = "float64") -> Masks:
    """Draw a dropout mask for each hidden layer.

    Parameters
    ----------
    arch : Architecture
        The network, with its dropout rate.
    m : int
        The number of examples.
    seed : int or None
    dtype : dtype

    Returns
    -------
    dict of arrays
        D1, D2, … of shape (nl, m): 0 for a dropped unit, and 1 / (1 − rate) for a kept one. The dict is
        empty if the network has no dropout.

    Examples
    --------
    >>> dropout_masks(Architecture((3, 2, 1), dropout=0.5), m=3)
    {'D1': array([[2., 0., 0.],
           [0., 2., 2.]])}
    """
    if not arch.dropout:
        return {}
    random = np.random.default_rng(seed)
    hidden = range(1, arch.L)
    return {f"D{l}": draw_mask(arch.dropout, (arch.layer_sizes[l], m), random, dtype) for l in hidden}
