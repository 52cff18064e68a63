"""Ask small boosted trees which columns matter, and at which values.

A dense network is slow to learn that a column is useless, or that a rule has a sharp threshold. Trees see
both at once. They only advise: their cuts place the bins and scale the inputs, and then they are thrown away.
"""

from typing import NamedTuple

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from keras_dnn.tabular.encoding.encoder import Encoder
from keras_dnn.tabular.encoding.inputs import Inputs
from scratch_ref.notation import Array

TREES, LEAVES, RATE = 40, 12, 0.25
FEW_ROWS, MANY_ROWS, CELLS = 2_000, 20_000, 400_000  # the trees get a sample: the wider, the shorter
COLUMNS_TRIED = 100  # at most, for each cut
OUTPUTS = 16  # more classes than this are mixed down to it


class Survey(NamedTuple):
    """One entry in each array for each cut that a tree made."""

    source: Array  # the number or category that was cut, counted as in Encoder.sources
    threshold: Array  # on the scaled number
    gain: Array  # on rows that the tree had not seen, so that a useless column's gains add up to about 0

    def relevance(self, count: int) -> Array:
        """For each of the `count` sources, from 0 up to 1 for the most useful."""
        gains = np.bincount(self.source, self.gain, count).clip(0)
        return gains / gains.max() if gains.any() else np.ones(count)


def survey(encoder: Encoder, inputs: Inputs, Y: Array, random: np.random.Generator) -> Survey:
    rows = random.permutation(len(Y))[: np.clip(CELLS // encoder.width, FEW_ROWS, MANY_ROWS)]
    X, residual = encoder.encode(inputs.take(rows), np.float32), Y[rows] - Y[rows].mean(axis=0, dtype=float)
    if Y.shape[1] > OUTPUTS:
        residual = residual @ random.normal(size=(Y.shape[1], OUTPUTS))

    cuts = []
    for seed in random.integers(2**31, size=TREES):
        seen, unseen = np.array_split(random.permutation(len(X)), 2)
        tree = DecisionTreeRegressor(
            max_leaf_nodes=LEAVES,
            min_samples_leaf=4,
            max_features=min(0.7, COLUMNS_TRIED / encoder.width),
            random_state=seed,
        ).fit(X[seen], residual[seen], check_input=False)
        cuts.append(judged_cuts(tree, X[unseen], residual[unseen]))
        residual -= RATE * tree.predict(X, check_input=False).reshape(residual.shape)
    feature, threshold, gain = map(np.concatenate, zip(*cuts, strict=True))
    return Survey(encoder.sources[feature], threshold, gain)


def judged_cuts(tree: DecisionTreeRegressor, X: Array, residual: Array) -> tuple[Array, Array, Array]:
    """A cut gains as far as the step from its node's mean to each child's agrees with these rows."""
    nodes, visits = tree.tree_, tree.decision_path(X, check_input=False).T
    mean, total, count = nodes.value[:, :, 0], visits @ residual, visits @ np.ones((len(X), 1))
    cut = np.flatnonzero(nodes.children_left >= 0)
    children = np.array([nodes.children_left[cut], nodes.children_right[cut]])
    agreement = (mean[children] - mean[cut]) * (total[children] - count[children] * mean[cut])
    return nodes.feature[cut], nodes.threshold[cut], agreement.sum(axis=(0, 2))
