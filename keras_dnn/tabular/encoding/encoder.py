"""Turn numbers and categories into the matrix that the members read.

The matrix has four blocks, in this order: scaled numbers, flags for missing numbers, one-hot levels, ramps.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import count as count_from
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from keras_dnn.tabular.encoding.inputs import Inputs
from scratch_ref.notation import Array

CLIP = 3.0  # a scaled number approaches ±CLIP smoothly, so that no outlier can swamp a unit
CHUNK_CELLS = 2**17  # encoded at a time, so that the work stays in the processor's cache


class Ramp(NamedTuple):
    """A piecewise-linear bin: climbs from 0 to 1 between `low` and `high`, then is centred and doubled."""

    low: float
    high: float
    mean: float


class Number(NamedTuple):
    name: str
    centre: float  # also stands in for a missing value
    scale: float  # 0 for a constant: the network has learnt nothing about it, so it must never move
    has_gaps: bool
    ramps: tuple[Ramp, ...] = ()


class Category(NamedTuple):
    name: str
    levels: tuple[str, ...]  # each has a one-hot input; "" stands for a missing cell
    rare: tuple[str, ...] = ()  # seen in training, but encoded like an unseen level
    unseen: tuple[float, ...] = ()  # the inputs for a level that has none of its own; () for all zeros


def squash(z: Array) -> Array:
    z = z.clip(-1e9, 1e9)  # or its square could overflow
    return np.asarray(z / np.sqrt(1 + z * z * CLIP**-2))


@dataclass(frozen=True)
class Encoder:
    numbers: tuple[Number, ...]
    categories: tuple[Category, ...]

    @cached_property
    def feature_names(self) -> list[str]:
        """What each column of the matrix holds."""
        return [
            *(number.name for number in self.numbers),
            *(f"{number.name} is missing" for number in self.numbers if number.has_gaps),
            *(f"{c.name} = {level or 'missing'}" for c in self.categories for level in c.levels),
            *(f"{self.numbers[j].name} from {a:.6g} to {b:.6g}" for j, a, b, _ in self._ramps),
        ]

    @cached_property
    def sources(self) -> Array:
        """For each column of the matrix, the number or (counting on) the category that it comes from."""
        count = len(self.numbers)
        one_hot = [count + j for j, category in enumerate(self.categories) for _ in category.levels]
        return np.array([*range(count), *self._gaps, *one_hot, *(j for j, *_ in self._ramps)], np.intp)

    @property
    def width(self) -> int:
        return len(self.sources)

    @property
    def bins(self) -> int:
        return len(self._ramps)

    def encode(self, inputs: Inputs, dtype: DTypeLike = np.float64) -> Array:
        """A row per example."""
        matrix = np.zeros((len(inputs.numbers), self.width), dtype)
        chunk = max(CHUNK_CELLS // max(self.width, 1), 64)
        for start in range(0, len(matrix), chunk):
            self._encode_numbers(inputs.numbers[start : start + chunk], matrix[start : start + chunk])
        for category, positions, (codes, names) in zip(
            self.categories, self._level_positions, inputs.categories, strict=True
        ):
            position = np.array([positions.get(name, -1) for name in [*names, ""]])[codes]
            rows = np.flatnonzero(position >= 0)
            matrix[rows, position[rows]] = 1
            if category.unseen and len(rows) < len(matrix):
                matrix[np.ix_(position < 0, np.fromiter(positions.values(), np.intp))] = category.unseen
        return matrix

    @np.errstate(over="ignore")
    def _encode_numbers(self, numbers: Array, out: Array) -> None:
        exact = np.result_type(numbers, out)  # centring comes before any rounding to float32
        centre, scale, source, low, high, mean = self._arrays
        count, missing = len(self.numbers), np.isnan(numbers)
        if missing.any():
            numbers = np.where(missing, centre, numbers)
            out[:, count : count + len(self._gaps)] = missing[:, self._gaps]

        out[:, :count] = squash((numbers - centre.astype(exact)) * scale.astype(exact))
        if self.bins:
            out[:, -self.bins :] = 2 * (((numbers[:, source] - low) / (high - low)).clip(0, 1) - mean)

    @cached_property
    def _gaps(self) -> list[int]:
        return [j for j, number in enumerate(self.numbers) if number.has_gaps]

    @cached_property
    def _ramps(self) -> list[tuple[int, float, float, float]]:
        return [(j, *ramp) for j, number in enumerate(self.numbers) for ramp in number.ramps]

    @cached_property
    def _arrays(self) -> tuple[Array, ...]:
        source, low, high, mean = np.reshape(self._ramps, (-1, 4)).T
        centre, scale = np.reshape([(number.centre, number.scale) for number in self.numbers], (-1, 2)).T
        return centre, scale, source.astype(np.intp), low, high, mean

    @cached_property
    def _level_positions(self) -> list[dict[str, int]]:
        position = count_from(len(self.numbers) + len(self._gaps))
        return [{level: next(position) for level in category.levels} for category in self.categories]
