"""Recognise rows that are the same: within a table, and in a table that a model was trained on."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tabular.preprocessing.inputs import Inputs
from keras_dnn.tabular.preprocessing.lookups import MIXER
from scratch_ref.notation import Array

FEWEST_ORIGINALS = 20
MARKS = 128
CHUNK_CELLS = 2**15


def row_hashes(inputs: Inputs, truth: Array) -> tuple[Array, Array]:
    """Of each row's features, and of its features and its answer."""
    features = _hashes(inputs.numbers)
    for codes, names in inputs.strings.values():
        features = (
            features * MIXER + pd.util.hash_array(np.array([*names, ""], object), categorize=False)[codes]
        )
    return features, features * MIXER + _hashes(truth.reshape(len(truth), -1))


def _hashes(numbers: Array) -> Array:
    powers, size = np.cumprod(np.full(numbers.shape[1], MIXER)), CHUNK_CELLS // (numbers.shape[1] + 1) + 1
    sums = np.empty(len(numbers), np.uint64)
    for start in range(0, len(numbers), size):
        values = np.add(numbers[start : start + size], 0, dtype=float, order="C")  # a copy, and without −0
        values[np.isnan(values)] = np.pi
        bits = values.view(np.uint64)
        bits += np.uint64(2**11)
        bits >>= np.uint64(12)  # two readers of one file may differ in the last few bits
        bits ^= bits >> np.uint64(26)  # a round number has nothing in its lower half
        sums[start : start + size] = np.einsum("ij,j->i", bits, powers)
    return pd.util.hash_array(sums)


def duplicate_groups(inputs: Inputs, features: Array, whole: Array) -> Array | None:
    """A number for each row that its copies share, or None if there are no copies.

    A model that has learnt a row by heart would shine on its copy, so the two must stay together.
    """
    if (np.diff(np.sort(whole)) > 0).all():
        return None
    _, first, original = np.unique(whole, return_index=True, return_inverse=True)
    # Different examples look alike where few rows are possible, and then their answers often differ.
    repeated, disagreeing = (
        (np.unique_counts(rows).counts > 1).sum() for rows in (features, features[first])
    )
    by_chance = few_possible(inputs) or len(first) < FEWEST_ORIGINALS or disagreeing > repeated / 10
    return None if by_chance else original


def few_possible(inputs: Inputs) -> bool:
    possible, needed = 0.0, math.log(100 * len(inputs.numbers))
    for values in (*inputs.numbers.T, *(cells.codes for cells in inputs.strings.values())):
        if (possible := possible + math.log(len(pd.unique(values)))) >= needed:
            return False
    return True


class Fingerprint(NamedTuple):
    """Enough to know the training table again, or a good part of it, and far too little to rebuild a row."""

    total: int  # of all the rows' hashes, so their order does not matter
    marks: tuple[int, ...]  # the smallest hashes: a sample that any other table draws alike

    @classmethod
    def of(cls, inputs: Inputs, whole: Array) -> "Fingerprint":
        smallest = whole[whole <= np.quantile(whole, min(8 * MARKS / len(whole), 1), method="higher")]
        return cls(
            int(whole.sum()), () if few_possible(inputs) else tuple(np.unique(smallest)[:MARKS].tolist())
        )

    def share_seen(self, whole: Array) -> float:
        """About how many of these rows training had."""
        if int(whole.sum()) == self.total:
            return 1.0
        sample = whole[whole <= np.uint64(max(self.marks, default=0))]
        return float(np.isin(sample, np.array(self.marks, np.uint64)).mean()) if len(sample) > 2 else 0.0
