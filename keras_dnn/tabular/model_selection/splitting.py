"""Assign rows to folds, for every step that fits on some rows and scores on others.

A group is a set of rows that must stay together: one subject, one time step, or a row and its duplicates.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tabular.dataset import Dataset
from scratch_ref.notation import Array

FOLDS = 5
NEVER = -1  # the fold of a row that is never held out
# A series is cut into blocks of time. More blocks cover its span better, but lie closer to the training rows.
BLOCKS_PER_FOLD = 4
ORIGINS = (0.4, 0.6, 0.8)  # In a split by time, the scored folds start after these shares of the rows.
BACKTEST_ORIGINS = 5  # A forecast is backtested from this many origins. Each costs a fit.

# Scoring stops adding folds once it has this much. More would cost time, and hardly steady the score.
ENOUGH_ROWS = 2000
ENOUGH_GROUPS = 200
ENOUGH_OF_A_CLASS = 100
MOST_ROWS = 100_000  # This many are enough, whatever their groups and classes.


class Fold(NamedTuple):
    """The positions of the rows to fit on, and of those to score."""

    fitted: Array
    scored: Array


def assign_folds(dataset: Dataset, random: np.random.Generator, count: int = FOLDS) -> Array:
    """Give each row a fold from 0 to `count` − 1, or NEVER, by stratified group k-fold.

    A series is instead cut into blocks of time, which go to the folds in turn. The latest block says most
    about the future, so it is never held out.
    """
    if dataset.split.kind == "time":
        block = quantile_bins(groups_of(dataset), BLOCKS_PER_FOLD * count + 1)
        age = block.max() - block
        return np.where(age == 0, NEVER, (age - 2) % count)

    first_row = group = np.arange(dataset.rows)
    if dataset.groups is not None:
        _, first_row, group = np.unique(dataset.groups, return_index=True, return_inverse=True)
    order = random.permutation(len(first_row))
    if dataset.classes is not None:
        # Classes are numbered by appearance, so that the folds do not depend on which is the positive one.
        # 16 bits let NumPy use its radix sort.
        classes = pd.factorize(dataset.y[first_row])[0].astype(np.int16)
        order = order[np.argsort(classes[order], kind="stable")]
        can_be_spared = np.bincount(classes) > 1  # a class's only example is needed for training
        order = order[can_be_spared[classes[order]]]
    fold = np.full(len(first_row), NEVER)
    if len(first_row) > 2:
        fold[order] = np.arange(len(order)) % count
    return np.asarray(fold[group])


def groups_of(dataset: Dataset) -> Array:
    """Give each row's group. Without groups, each row is its own."""
    return np.arange(dataset.rows) if dataset.groups is None else dataset.groups


def share_before(codes: Array) -> Array:
    """Give each row's percentile rank: the share of the rows that have a smaller code."""
    counts = np.bincount(codes)
    shares = (counts.cumsum() - counts) / len(codes)
    return np.asarray(shares[codes])


def quantile_bins(codes: Array, count: int) -> Array:
    """Cut ordered codes into at most `count` quantile bins, and give each row's bin, numbered from 0."""
    block = (share_before(codes) * count).astype(np.intp)
    return np.unique(block, return_inverse=True)[1]


def scoring_folds(dataset: Dataset, random: np.random.Generator, at_least: int = 1) -> list[Fold]:
    """Make as many cross-validation folds as a steady score needs, or none if no row can be spared."""
    if dataset.panel:
        return backtest_folds(groups_of(dataset), dataset.panel.horizon)
    if dataset.split.kind == "time":
        return _rolling_origin_folds(groups_of(dataset))
    fold = assign_folds(dataset, random)
    folds = []
    for k in range(fold.max() + 1):
        scored_so_far = (fold < k) & (fold != NEVER)
        if k >= at_least and _are_enough(dataset, scored_so_far):
            break
        scored = np.flatnonzero(fold == k)
        step = max(len(scored) // (2 * MOST_ROWS), 1)  # a huge fold is sampled
        folds.append(Fold(np.flatnonzero(fold != k), scored[::step]))
    return folds


def backtest_folds(periods: Array, horizon: int) -> list[Fold]:
    """Make folds that each fit on all periods before an origin, and score the next `horizon`."""
    end = periods.max() + 1
    length = end - periods.min()
    # Origins that lie apart meet different conditions, and an odd distance meets every point of the season.
    distance = max(horizon, length // (3 * BACKTEST_ORIGINS) | 1)
    origins = end - horizon - distance * np.arange(BACKTEST_ORIGINS)[::-1]
    middle = periods.min() + length // 2
    folds = [_fold_in_time(periods, origin, origin + horizon) for origin in origins[origins >= middle]]
    return [fold for fold in folds if len(fold.fitted) and len(fold.scored)]


def _rolling_origin_folds(time_steps: Array) -> list[Fold]:
    """Make folds that each fit on all rows before an origin, and score those up to the next origin."""
    rank = share_before(time_steps)
    # Each origin moves on to the start of a time step, so that no step is cut in two.
    starts = {rank[rank >= origin].min(initial=rank.max()) for origin in ORIGINS}
    edges = [*sorted(starts - {0}), 1]
    return [_fold_in_time(rank, start, stop) for start, stop in pairwise(edges)]


def _fold_in_time(times: Array, start: float, stop: float) -> Fold:
    """Make the fold that fits on the rows before `start`, and scores those from there until `stop`."""
    return Fold(np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < stop)))


def _are_enough(dataset: Dataset, scored: Array) -> bool:
    """Tell whether the flagged rows give a steady score: enough rows, groups and examples of a rare class."""
    if scored.sum() >= MOST_ROWS:
        return True
    if scored.sum() < ENOUGH_ROWS:
        return False
    if dataset.classes is not None:
        counts = np.bincount(dataset.y[scored], minlength=len(dataset.classes))
        if counts.min() < min(ENOUGH_OF_A_CLASS, counts.mean() / 2):
            return False
    return len(np.unique(groups_of(dataset)[scored])) >= ENOUGH_GROUPS
