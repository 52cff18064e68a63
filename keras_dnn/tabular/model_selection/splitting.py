"""The one splitter. Whatever is fitted on some rows and judged on others gets its rows from here."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tabular.dataset import Dataset
from scratch_ref.notation import Array

FOLDS = 5
NEVER = -1  # the fold of a row that is never held out
STRETCHES = 4  # of a series, in each fold
ORIGINS = (0.4, 0.6, 0.8)  # shares of a series: each is fitted, to predict up to the next
# To score. More would cost time, and hardly steady the score.
ENOUGH_ROWS, ENOUGH_UNITS, ENOUGH_OF_A_CLASS, MOST_ROWS = 2000, 200, 100, 100_000


class Fold(NamedTuple):
    fitted: Array
    scored: Array


def assign_folds(dataset: Dataset, random: np.random.Generator, count: int = FOLDS) -> Array:
    """Each row's fold. Units are shuffled, lined up by class, and dealt out like cards.

    A series is cut into stretches, which are dealt in turn. The latest is too precious to hold out.
    """
    if dataset.split.kind == "time":
        stretch = time_blocks(groups_of(dataset), STRETCHES * count + 1)
        return np.where(stretch == stretch.max(), NEVER, (stretch.max() - 2 - stretch) % count)
    first = unit = np.arange(dataset.rows)
    if dataset.units is not None:
        _, first, unit = np.unique(dataset.units, return_index=True, return_inverse=True)
    order = random.permutation(len(first))
    if dataset.classes is not None:
        classes = dataset.truth[first].astype(np.int16)
        appearance = pd.factorize(classes)[0]  # so that it does not matter which class is the positive one
        order = order[np.argsort(appearance[order].astype(np.int16), kind="stable")]
        order = order[np.bincount(classes)[classes[order]] > 1]  # a class's only example has to teach
    fold = np.full(len(first), NEVER)
    fold[order] = np.arange(len(order)) % count if len(first) > 2 else NEVER
    return np.asarray(fold[unit])


def groups_of(dataset: Dataset) -> Array:
    return np.arange(dataset.rows) if dataset.units is None else dataset.units


def share_before(moments: Array) -> Array:
    """For each row, the share of the rows that are earlier."""
    counts = np.bincount(moments)
    return np.asarray(((counts.cumsum() - counts) / len(moments))[moments])


def time_blocks(moments: Array, count: int) -> Array:
    """Up to `count` stretches of time with about as many rows each, numbered from 0."""
    return np.unique((share_before(moments) * count).astype(np.intp), return_inverse=True)[1]


def scoring_folds(dataset: Dataset, random: np.random.Generator, at_least: int = 1) -> list[Fold]:
    """As many folds as a steady score needs; none if no row can be spared."""
    if dataset.split.kind == "time":
        return _forward(groups_of(dataset))
    fold, folds = assign_folds(dataset, random), list[Fold]()
    for k in range(fold.max() + 1):
        if k >= at_least and _are_enough(dataset, (fold < k) & (fold != NEVER)):
            break
        scored = np.flatnonzero(fold == k)
        folds.append(Fold(np.flatnonzero(fold != k), scored[:: max(len(scored) // (2 * MOST_ROWS), 1)]))
    return folds


def _forward(moments: Array) -> list[Fold]:
    """Fit on the past, and predict the next stretch."""
    before = share_before(moments)
    starts = sorted({before[before >= origin].min(initial=before.max()) for origin in ORIGINS} - {0})
    return [
        Fold(np.flatnonzero(before < start), np.flatnonzero((before >= start) & (before < stop)))
        for start, stop in zip(starts, [*starts[1:], 1], strict=False)
    ]


def _are_enough(dataset: Dataset, scored: Array) -> bool:
    if not ENOUGH_ROWS <= scored.sum() < MOST_ROWS:
        return bool(scored.sum() >= MOST_ROWS)
    if dataset.classes is not None:
        counts = np.bincount(dataset.truth[scored], minlength=len(dataset.classes))
        if counts.min() < ENOUGH_OF_A_CLASS and counts.min() < counts.mean() / 2:
            return False
    return len(np.unique(groups_of(dataset)[scored])) >= ENOUGH_UNITS
