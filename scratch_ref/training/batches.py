"""Everything random about training, drawn once for either engine: the batch order and the dropout masks."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from scratch_ref.architecture import Architecture
from scratch_ref.dropout import draw_mask
from scratch_ref.notation import Array
from scratch_ref.training.settings import Settings

# An engine is handed a chunk of batches at a time. A longer chunk hides more of Python's overhead, and a
# shorter one needs less memory, shows progress sooner and lets Ctrl-C through.
CHUNK_INPUTS = 2**20  # numbers in X
CHUNK_MULTIPLICATIONS = 2**32  # in the forward passes
CHUNK_STEPS = 1024

# How many different dropout masks a layer can get. More would repeat less often, and need a larger pool.
MASK_OFFSETS = 1024


class Examples(NamedTuple):
    """Inputs and targets in memory, with a column per example.

    Attributes
    ----------
    X : array of shape (n0, m)
    Y : array of shape (nL, m)
        0 or 1 for a binary task, and one-hot columns for a multiclass one.
    weight : array of shape (m,), optional
        Each example's weight in the cost.
    m : int
        The number of examples.

    Examples
    --------
    >>> Examples(X=np.ones((3, 10)), Y=np.zeros((1, 10))).m
    10
    """

    X: Array
    Y: Array
    weight: Array | None = None

    @property
    def m(self) -> int:
        return int(self.X.shape[1])

    def take(self, columns: Array) -> "Examples":
        """Copy the examples at these indices. Going through the transpose keeps each contiguous in memory."""
        X = self.X.T.take(columns, axis=0).T
        Y = self.Y.T.take(columns, axis=0).T
        weight = None if self.weight is None else self.weight[columns]
        return Examples(X, Y, weight)

    def part(self, start: int, size: int) -> "Examples":
        """Return a view of `size` consecutive examples."""
        span = slice(start, start + size)
        weight = None if self.weight is None else self.weight[span]
        return Examples(self.X[:, span], self.Y[:, span], weight)


class ExampleSource(Protocol):
    """Anything that makes examples on request, such as a table too large to encode all at once.

    Attributes
    ----------
    m : int
        The number of examples.

    Examples
    --------
    >>> class Squares:
    ...     m = 1000
    ...
    ...     def take(self, columns):
    ...         X = columns[None] / self.m
    ...         return Examples(X, X**2)
    >>> Squares().take(np.array([500])).Y
    array([[0.25]])
    """

    @property
    def m(self) -> int: ...

    def take(self, columns: Array) -> Examples:
        """Return the examples at these indices, in order. X is fastest as a transposed array of rows."""


class BatchChunk(NamedTuple):
    """Consecutive steps of gradient descent. Only the last batch may be short."""

    examples: Examples
    rates: Array  # (steps,)
    mask_offsets: Array  # (steps, hidden layers)


def steps_per_chunk(arch: Architecture, batch_size: int) -> int:
    """Count the batches that fit in one chunk, which is at least 1."""
    examples = min(CHUNK_INPUTS // arch.layer_sizes[0], CHUNK_MULTIPLICATIONS // arch.size)
    return min(max(examples // batch_size, 1), CHUNK_STEPS)


def mask_pool_shape(arch: Architecture, batch_size: int) -> tuple[int, int]:
    """Return the shape that holds a mask for any hidden layer at any offset. It is empty without dropout."""
    widest = max(arch.layer_sizes[1:-1], default=0) if arch.dropout else 0
    return widest, MASK_OFFSETS + batch_size


class Plan:
    """Cuts m examples into shuffled batches, epoch after epoch.

    Drawing masks afresh would cost as much as the rest of a step. So one wide mask is drawn, the
    `mask_pool`, and each step cuts each layer's mask from it, starting at a random column.
    """

    def __init__(
        self, arch: Architecture, settings: Settings, examples: ExampleSource, seed: int | None
    ) -> None:
        if isinstance(examples, Examples):  # with each example in one piece of memory, shuffling is a copy
            examples = Examples(np.asfortranarray(examples.X), np.asfortranarray(examples.Y), examples.weight)
        self.arch = arch
        self.settings = settings
        self.examples = examples
        self.dtype = examples.take(np.arange(1)).X.dtype
        self.random = np.random.default_rng(seed)
        self.batch_size = min(settings.batch_size, examples.m)
        self.epoch_steps = ceil(examples.m / self.batch_size)
        self.total_steps = self.epoch_steps * settings.epochs
        self.steps_per_chunk = steps_per_chunk(arch, self.batch_size)

        pool_shape = mask_pool_shape(arch, self.batch_size)
        self.mask_pool = draw_mask(arch.dropout, pool_shape, self.random, self.dtype)

    def epoch(self, number: int) -> Iterator[BatchChunk]:
        """Shuffle the examples, and yield the chunks of this epoch. Epochs are counted from 0."""
        order = self.random.permutation(self.examples.m)
        steps = number * self.epoch_steps + np.arange(self.epoch_steps)
        rates = self.settings.rates(steps, self.total_steps)
        offsets = self.random.integers(MASK_OFFSETS, size=(self.epoch_steps, self.arch.L - 1))
        for start in range(0, self.epoch_steps, self.steps_per_chunk):
            stop = start + self.steps_per_chunk
            columns = order[start * self.batch_size : stop * self.batch_size]
            yield BatchChunk(self.examples.take(columns), rates[start:stop], offsets[start:stop])
