"""Dropout masks. Both networks are handed the same ones, since they could never draw alike."""

import numpy as np
from numpy.typing import DTypeLike

from scratch_ref.architecture import Architecture
from scratch_ref.notation import Array, Masks


def draw_mask(rate: float, shape: tuple[int, ...], random: np.random.Generator, dtype: DTypeLike) -> Array:
    """Kept units are scaled up, so that the expected activation is the same with and without dropout."""
    return ((random.random(shape) >= rate) / (1 - rate)).astype(dtype)


def dropout_masks(arch: Architecture, m: int, seed: int | None = 0, *, dtype: DTypeLike = "float64") -> Masks:
    """A mask Dl of shape (nl, m) for each hidden layer; none if the network has no dropout."""
    random = np.random.default_rng(seed)
    layers = range(1, arch.L) if arch.dropout else ()
    return {f"D{l}": draw_mask(arch.dropout, (arch.layer_sizes[l], m), random, dtype) for l in layers}
