"""Tell a typing error, such as 99999999 among prices, from extreme values that are data."""

from collections.abc import Sequence

import numpy as np

from keras_dnn.tabular.model_selection.split_detection.evidence import effect
from keras_dnn.tabular.model_selection.split_detection.variable import Variable
from scratch_ref.notation import Array

FEWEST_ROWS = 30
GAP = 30  # times as far out as the next value, even where the tail is light
TAIL = 10  # the values below a gap that show how heavy the tail is
SLIP_SHARE = 0.01  # of the targets, at most
MOST_FEATURE_SLIPS = 2
EXPLAINED = 3.0  # in standard errors


@np.errstate(over="ignore")
def inlier_ranges(ordered: Array, most: int) -> list[tuple[float, float]]:
    """For each huge gap near the ends of sorted values, give the range inside it. The narrowest comes first.

    At most `most` values lie beyond a gap. In an honest heavy tail each value is some times the next, so
    a gap must dwarf those that follow it.
    """
    centre = ordered[len(ordered) // 2]
    ends = np.concatenate([ordered[: most + TAIL], ordered[max(most + TAIL, len(ordered) - most - TAIL) :]])
    distance = np.sort(np.abs(ends - centre))[::-1]
    most = min(most, int(np.count_nonzero(distance)) - TAIL)  # nearly all may be equal, as claims are 0
    if most <= 0 or len(ordered) < FEWEST_ROWS:
        return []
    following = distance[1 : most + 1]
    is_gap = distance[:most] / following > GAP * following / distance[TAIL : most + TAIL]
    insides = (ordered[np.abs(ordered - centre) <= radius] for radius in following[is_gap][::-1])
    return [(float(inside[0]), float(inside[-1])) for inside in insides]


def inlier_range(ordered: Array) -> tuple[float, float]:
    """Give the range of a feature's sorted values without any slips. Several far-off values are data."""
    return [*inlier_ranges(ordered, MOST_FEATURE_SLIPS), (float(ordered[0]), float(ordered[-1]))][0]


def find_target_outliers(target: Array, variables: Sequence[Variable]) -> Array:
    """Flag the few targets that lie absurdly far out, unless another column explains them."""
    for low, high in inlier_ranges(np.sort(target), max(int(SLIP_SHARE * len(target)), 1)):
        is_extreme = (target < low) | (target > high)
        if not any(_explains(variable, is_extreme) for variable in variables):
            return np.asarray(is_extreme)
    return np.zeros(len(target), bool)


def _explains(variable: Variable, is_extreme: Array) -> bool:
    """Whether the extreme rows gather in some of the column's values, or are extreme in it too."""
    if effect(variable.bins, is_extreme[:, None].astype(float)).certainty > EXPLAINED:
        return True
    others = variable.values[~is_extreme]
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    beyond = np.abs(variable.values[is_extreme] - (low + high) / 2) > 1.5 * (high - low)
    return bool(beyond.mean() >= 0.5)
