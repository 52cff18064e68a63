"""Everything random about training, drawn once for either engine: the batch order and the dropout masks."""

from collections.abc import Iterator
from math import ceil
from typing import NamedTuple, Protocol

import numpy as np

from scratch_ref.architecture import Architecture
from scratch_ref.dropout import draw_mask
from scratch_ref.notation import Array
from scratch_ref.training.settings import Settings

# An engine is handed a stretch of batches at a time. These bounds keep a stretch small and short,
# so that progress shows and Ctrl-C is heard.
STRETCH_INPUTS = 2**20
STRETCH_MULTIPLICATIONS = 2**32
STRETCH_STEPS = 1024

MASK_OFFSETS = 1024


class Examples(NamedTuple):
    X: Array  # (n0, m)
    Y: Array  # (nL, m)
    weight: Array | None = None  # (m,)

    @property
    def m(self) -> int:
        return int(self.X.shape[1])

    def take(self, columns: Array) -> "Examples":
        """Copy these examples, each into one piece of memory."""
        X, Y = (values.T.take(columns, axis=0).T for values in (self.X, self.Y))
        return Examples(X, Y, None if self.weight is None else self.weight[columns])

    def part(self, start: int, size: int) -> "Examples":
        span = slice(start, start + size)
        return Examples(self.X[:, span], self.Y[:, span], None if self.weight is None else self.weight[span])


class ExampleSource(Protocol):
    """Anything that hands out examples on request, such as a table too large to encode all at once."""

    @property
    def m(self) -> int: ...

    def take(self, columns: Array) -> Examples:
        """These examples, in this order. It is fastest if X is the transpose of an array of rows."""


class Stretch(NamedTuple):
    """Consecutive steps of gradient descent. Only the last batch may be short."""

    examples: Examples
    rates: Array  # (steps,)
    mask_offsets: Array  # (steps, hidden layers)


def stretch_steps(arch: Architecture, batch_size: int) -> int:
    examples = min(STRETCH_INPUTS // arch.layer_sizes[0], STRETCH_MULTIPLICATIONS // arch.size)
    return min(max(examples // batch_size, 1), STRETCH_STEPS)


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
        self.arch, self.settings, self.examples = arch, settings, examples
        self.dtype = examples.take(np.arange(1)).X.dtype
        self.random = np.random.default_rng(seed)
        self.batch_size = min(settings.batch_size, examples.m)
        self.epoch_steps = ceil(examples.m / self.batch_size)
        self.total_steps = self.epoch_steps * settings.epochs
        self.stretch_steps = stretch_steps(arch, self.batch_size)

        widest = max(arch.layer_sizes[1:-1], default=0) if arch.dropout else 0
        pool_shape = (widest, MASK_OFFSETS + self.batch_size)
        self.mask_pool = draw_mask(arch.dropout, pool_shape, self.random, self.dtype)

    def epoch(self, number: int) -> Iterator[Stretch]:
        order = self.random.permutation(self.examples.m)
        rates = self.settings.rates(number * self.epoch_steps + np.arange(self.epoch_steps), self.total_steps)
        offsets = self.random.integers(MASK_OFFSETS, size=(self.epoch_steps, self.arch.L - 1))
        for start in range(0, self.epoch_steps, self.stretch_steps):
            stop = start + self.stretch_steps
            columns = order[start * self.batch_size : stop * self.batch_size]
            yield Stretch(self.examples.take(columns), rates[start:stop], offsets[start:stop])
