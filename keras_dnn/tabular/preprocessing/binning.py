"""Ask small boosted trees which columns matter, and at which values.

A dense network is slow to learn that a column is useless, or that a rule has a sharp threshold. Trees see
both at once. They only advise: their cuts place the bins and scale the inputs, and then they are thrown away.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from keras_dnn.tabular.preprocessing.encoder import Encoder, Number, Ramp, squash
from keras_dnn.tabular.preprocessing.inputs import Inputs
from scratch_ref.notation import Array

TREES, LEAVES, RATE = 40, 12, 0.25
FEW_ROWS, MANY_ROWS, CELLS = 2_000, 20_000, 400_000  # the trees get a sample: the wider, the shorter
COLUMNS_TRIED = 100  # at most, for each cut
BINS_IN_ALL, BINS_EACH = 128, 24  # the most that "auto" gives
BIN_CELLS = 80_000_000  # and fewer on a table so long that they would fill more cells than this
FEWEST_BINS = 32
SAMPLE_CELLS = 2**21
TRUST_IN_TREES = 0.7  # at 0, the bins would be quantiles


class TreeSplits(NamedTuple):
    """One entry in each array for each cut that a tree made."""

    source: Array  # the number or category that was cut, counted as in Encoder.sources
    threshold: Array  # on the scaled number
    gain: Array  # on rows that the tree had not seen, so that a useless column's gains add up to about 0

    def relevance(self, count: int) -> Array:
        """For each of the `count` sources, from 0 up to 1 for the most useful."""
        gains = np.bincount(self.source, self.gain, count).clip(0)
        return gains / gains.max() if gains.any() else np.ones(count)


def fit_tree_splits(
    encoder: Encoder, numbers: Array, inputs: Inputs, Y: Array, folds: Array, random: np.random.Generator
) -> TreeSplits:
    """Each tree grows on half of the `folds`, and is judged on the others."""
    rows = random.permutation(len(Y))[: np.clip(CELLS // encoder.width, FEW_ROWS, MANY_ROWS)]
    X = encoder.to_matrix(numbers[rows], inputs.take(rows)).astype(np.float32)
    residual, (kinds, folds) = Y[rows] - Y[rows].mean(axis=0), np.unique(folds[rows], return_inverse=True)

    cuts = []
    for seed in random.integers(2**31, size=TREES):
        seen = (2 * random.permutation(len(kinds)) < len(kinds))[folds]
        unseen = ~seen if len(kinds) > 1 else seen
        tree = DecisionTreeRegressor(
            max_leaf_nodes=LEAVES,
            min_samples_leaf=4,
            max_features=min(0.7, COLUMNS_TRIED / encoder.width),
            random_state=seed,
        ).fit(X[seen], residual[seen], check_input=False)
        cuts.append(judged_cuts(tree, X[unseen], residual[unseen]))
        residual -= RATE * tree.predict(X, check_input=False).reshape(residual.shape)
    feature, threshold, gain = map(np.concatenate, zip(*cuts, strict=True))
    return TreeSplits(encoder.sources[feature], threshold, gain)


def judged_cuts(tree: DecisionTreeRegressor, X: Array, residual: Array) -> tuple[Array, Array, Array]:
    """A cut gains as far as the step from its node's mean to each child's agrees with these rows."""
    nodes, visits = tree.tree_, tree.decision_path(X, check_input=False).T
    mean, total, count = nodes.value[:, :, 0], visits @ residual, visits @ np.ones((len(X), 1))
    cut = np.flatnonzero(nodes.children_left >= 0)
    children = np.array([nodes.children_left[cut], nodes.children_right[cut]])
    agreement = (mean[children] - mean[cut]) * (total[children] - count[children] * mean[cut])
    return nodes.feature[cut], nodes.threshold[cut], agreement.sum(axis=(0, 2))


def with_bins(
    encoder: Encoder,
    numbers: Array,
    splits: TreeSplits,
    bins: int | None,
    random: np.random.Generator,
) -> Encoder:
    """`bins` for each number, or with None, a share of BINS_IN_ALL. Two values or fewer need none."""
    if not encoder.numbers:
        return encoder
    rows = random.permutation(len(numbers))[: max(SAMPLE_CELLS // numbers.shape[1], 1000)]
    samples = [
        values[~np.isnan(values)].clip(number.low, number.high)
        for number, values in zip(encoder.numbers, numbers[rows].T.astype(float), strict=True)
    ]
    varied = np.array([len(np.unique(values)) > 2 for values in samples])
    if bins is None:
        claim = (
            varied * splits.relevance(len(encoder.numbers) + len(encoder.categories))[: len(varied)] ** 0.3
        )
        budget = np.clip(BIN_CELLS // len(numbers), FEWEST_BINS, BINS_IN_ALL)
        counts = np.rint(budget * claim / (claim.sum() or 1)).clip(max=BINS_EACH).astype(int)
        counts[counts < 2] = 0
    else:
        counts = varied * bins

    binned = list(encoder.numbers)
    for j in np.flatnonzero(counts):
        own = splits.source == j
        edges = place_edges(binned[j], samples[j], splits.threshold[own], splits.gain[own], counts[j])
        ramps = (
            Ramp(a, b, float(((samples[j] - a) / (b - a)).clip(0, 1).mean())) for a, b in pairwise(edges)
        )
        binned[j] = binned[j]._replace(ramps=tuple(dict.fromkeys([*binned[j].ramps, *ramps])))
    return replace(encoder, numbers=tuple(binned))


def place_edges(number: Number, sample: Array, thresholds: Array, gains: Array, bins: int) -> list[float]:
    """Give each gap between two neighbouring values a share, and cut the shares into equal parts.

    A threshold that gains much has a large share in one gap, so that gap becomes a steep ramp of its own.
    """
    values, counts = np.unique(sample, return_counts=True)
    by_rows = counts[1:] + counts[:-1]
    gap = np.searchsorted(squash((values[1:-1] - number.centre) * number.scale), thresholds)
    by_trees = np.bincount(gap, np.sqrt(gains.clip(0)), len(by_rows))
    share = (1 - TRUST_IN_TREES) * by_rows / by_rows.sum() + TRUST_IN_TREES * by_trees / (by_trees.sum() or 1)
    reached = np.concatenate([[0], share.cumsum()])
    nearest = np.rint(np.interp(np.linspace(0, reached[-1], bins + 1), reached, np.arange(len(values))))
    return list(np.unique(values[nearest.astype(int)]).tolist())
