"""Feature crosses: find pairs of columns whose values say more together than apart.

A month and a day together name a date, with weather of its own. Trees find such cells, but a smooth network
hardly does. So a pair becomes a column of many levels, which is then target-encoded like any other.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.preprocessing.encoder import Encoder, parts_of
from keras_dnn.tabular.preprocessing.inputs import Inputs
from keras_dnn.tabular.preprocessing.lookups import Cross, Keys
from keras_dnn.tabular.preprocessing.target_encoding import SparseColumn, factorize, level_block, level_means
from scratch_ref.notation import Array

MOST_CROSSES = 3
MOST_VALUES = 120  # of a column that is crossed. With more, the cells would be nearly empty.
MOST_COLUMNS = 12  # are tried, those with the most values. The time grows with their square.
FEWEST_CELLS = 100  # a network learns fewer by itself
FEWEST_ROWS = 2000  # in a smaller table, the best of so many pairs is mostly luck
SAMPLE_ROWS = 50_000  # rank the pairs
PENALTY = 16  # in that ranking, each cell's mean is shrunk as if by so many more rows
LEAST_GAIN = 0.005  # of the squared error


def crossable_columns(encoder: Encoder, dataset: Dataset) -> list[str]:
    """List the columns that may be crossed: the categories, and the whole numbers."""
    is_plain = encoder.clips_numbers and dataset.panel is None  # neither a linear model nor a forecast
    # With several outputs, crosses add so many inputs that the members overfit.
    if not is_plain or dataset.n_outputs > 1 or dataset.rows < FEWEST_ROWS:
        return []
    names = [category.name for category in encoder.categories]
    for column in dataset.columns:
        if column.kind == "numeric" and not parts_of(column):
            (number,) = encoder.numbers_by_column[column.name]
            if number.is_whole and number.scale and not number.direction:
                names.append(column.name)
    return [name for name in names if name != dataset.split.column]


def find_crosses(
    encoder: Encoder, dataset: Dataset, names: list[str], residual: Array
) -> Iterator[tuple[Cross, SparseColumn]]:
    """Yield the crosses that predict the residual best, each with its block for the ridge regression."""
    sample = slice(None, None, dataset.rows // SAMPLE_ROWS + 1)
    codes, values = _discrete_columns(encoder, names, dataset.inputs.take(sample))
    left = residual[sample]
    # What one column explains alone is no reason to cross it. The effects blur each other, so go round twice.
    for single in 2 * list(codes.values()):
        left = left - level_means(single, left)[single]

    def cells_of(pair: tuple[str, str]) -> Array:
        return pd.factorize(codes[pair[0]] * MOST_VALUES + codes[pair[1]])[0]

    ranked = sorted(combinations(codes, 2), key=lambda pair: -_gain(cells_of(pair), left))
    for pair in ranked[:MOST_CROSSES]:
        cells = cells_of(pair)
        name = " × ".join(pair)
        is_taken = any(column.name == name for column in dataset.columns)
        if is_taken or _gain(cells, left) < LEAST_GAIN:  # the pairs before it may have explained the same
            continue
        left = left - level_means(cells, left, PENALTY)[cells]
        cross = Cross(pair, tuple(values[column] for column in pair))
        all_cells = cross.codes([encoder.cells(dataset.inputs, column) for column in pair])
        if block := level_block(name, all_cells, residual, encoder.min_frequency):
            yield cross, block


def _discrete_columns(
    encoder: Encoder, names: list[str], inputs: Inputs
) -> tuple[dict[str, Array], dict[str, Keys]]:
    """Choose the columns to cross. Return each one's codes, and those of its values that may be stored."""
    codes = {}
    values: dict[str, Any] = {}
    for name in names:
        own_codes, keys = factorize(encoder.cells(inputs, name))
        is_common = np.bincount(own_codes) >= encoder.min_frequency
        if len(keys) <= MOST_VALUES and is_common.any():
            codes[name] = own_codes
            values[name] = tuple(keys[k] for k in np.flatnonzero(is_common))
    chosen = sorted(codes, key=lambda name: -len(values[name]))[:MOST_COLUMNS]
    return {name: codes[name] for name in chosen}, values


def _gain(cells: Array, residual: Array) -> float:
    """Measure the share of the squared error that the cells' means remove, by leave-one-out."""
    if cells.max() < FEWEST_CELLS:
        return 0.0
    counts = np.bincount(cells)[cells, None]
    others = (level_means(cells, residual)[cells] * counts - residual) / (counts - 1 + PENALTY)
    total = np.square(residual).sum()
    return float((total - np.square(residual - others).sum()) / (total or 1))
