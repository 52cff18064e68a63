"""Choose the rows that score a model without having had a say in it."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from scratch_ref.notation import Array

FOLDS = 5
ENOUGH_ROWS = 2000  # to score; more folds would cost time, and hardly steady the score
NEVER = -1  # the fold of a row that is never held out


class Split(NamedTuple):
    held_out: list[Array]  # the rows of each fold that is to be scored
    copies: int  # rows that repeat an earlier one, and share its fold
    lone_classes: list[int]  # each has one row, which no model could both learn from and be scored on


def split(frame: pd.DataFrame, truth: Array, stratified: bool, random: np.random.RandomState) -> Split:
    """Shuffle the rows, line them up by class, and deal them out to the folds like cards."""
    originals, original_of = _originals(frame, truth)
    strata = truth[originals] if stratified else np.zeros(len(originals), np.intp)
    order = random.permutation(len(originals))
    order = order[np.argsort(strata[order], kind="stable")]
    sizes = np.bincount(strata)
    order = order[sizes[strata[order]] > (1 if stratified else 2)]

    fold = np.full(len(originals), NEVER)
    fold[order] = np.arange(len(order)) % FOLDS
    held_out: list[Array] = []
    for k in range(min(FOLDS, len(order))):
        if sum(map(len, held_out)) < ENOUGH_ROWS:
            held_out.append(np.flatnonzero(fold[original_of] == k))
    return Split(held_out, len(frame) - len(originals), np.flatnonzero(sizes == 1).tolist() * stratified)


def _originals(frame: pd.DataFrame, truth: Array) -> tuple[Array, Array]:
    """The rows that are no copies, and the position among them of each row's original.

    A model that has learnt a row by heart would shine on its copy, so the two must stay together.
    """
    features = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    _, originals, original_of = np.unique(
        features + pd.util.hash_array(truth), return_index=True, return_inverse=True
    )
    if len(originals) < len(frame) and not _repeat_by_chance(frame, features, originals):
        return originals, original_of
    return np.arange(len(frame)), np.arange(len(frame))


def _repeat_by_chance(frame: pd.DataFrame, features: Array, originals: Array) -> bool:
    """Different examples look alike where few rows are possible, and then their answers often differ."""
    possible = sum(math.log(values.nunique(dropna=False)) for _, values in frame.items())
    repeated = (np.unique_counts(features).counts > 1).sum()
    disagreeing = (np.unique_counts(features[originals]).counts > 1).sum()
    return (
        possible < math.log(100 * len(frame))
        or len(originals) < 4 * FOLDS
        or bool(disagreeing > repeated / 10)
    )
