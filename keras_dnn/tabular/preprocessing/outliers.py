"""Tell an outlier that is an error, such as 99999999 among prices, from extreme values that are data."""

from collections.abc import Sequence

import numpy as np

from keras_dnn.tabular.model_selection.split_detection.evidence import anova
from keras_dnn.tabular.model_selection.split_detection.variable import Variable
from scratch_ref.notation import Array

FEWEST_ROWS = 30  # fewer cannot show what is usual
# An outlier lies at least this many times as far from the median as the next value. A lower ratio would catch
# more errors, and also cut heavy tails.
JUMP_RATIO = 30
TAIL_VALUES = 10  # so many values inside a jump show how heavy the tail is
# More far-off values than this are data: a share of the targets, or a count in a feature.
TARGET_OUTLIER_SHARE = 0.01
MOST_FEATURE_OUTLIERS = 2
EXPLAINED = 3.0  # standard errors by which a column must predict the extreme rows for them to be kept


@np.errstate(over="ignore")
def inlier_ranges(ordered: Array, most: int) -> list[tuple[float, float]]:
    """Find the huge jumps near the ends of sorted values, and give the range inside each, narrowest first.

    At most `most` values lie beyond a jump. In a heavy tail each value is several times the next, so the
    heavier the tail inside a jump, the larger the jump must be.
    """
    median = ordered[len(ordered) // 2]
    reach = most + TAIL_VALUES
    ends = np.concatenate([ordered[:reach], ordered[max(reach, len(ordered) - reach) :]])
    distance = np.sort(np.abs(ends - median))[::-1]
    # The tail must lie off the median, which nearly all values may equal, as most claims are 0.
    most = min(most, int(np.count_nonzero(distance)) - TAIL_VALUES)
    if most <= 0 or len(ordered) < FEWEST_ROWS:
        return []

    next_distance = distance[1 : most + 1]
    needed_ratio = JUMP_RATIO * next_distance / distance[TAIL_VALUES : most + TAIL_VALUES]
    is_jump = distance[:most] / next_distance > needed_ratio
    ranges = []
    for radius in next_distance[is_jump][::-1]:
        inside = ordered[np.abs(ordered - median) <= radius]
        ranges.append((float(inside[0]), float(inside[-1])))
    return ranges


def inlier_range(ordered: Array) -> tuple[float, float]:
    """Give the range of a feature's sorted values, leaving out one or two outliers if it has them."""
    ranges = inlier_ranges(ordered, MOST_FEATURE_OUTLIERS)
    return ranges[0] if ranges else (float(ordered[0]), float(ordered[-1]))


def find_target_outliers(target: Array, variables: Sequence[Variable]) -> Array:
    """Flag the few targets that lie absurdly far out, unless another column explains them."""
    most = max(int(TARGET_OUTLIER_SHARE * len(target)), 1)
    for low, high in inlier_ranges(np.sort(target), most):
        is_extreme = (target < low) | (target > high)
        if not any(_explains(variable, is_extreme) for variable in variables):
            return is_extreme
    return np.zeros(len(target), bool)


def _explains(variable: Variable, is_extreme: Array) -> bool:
    """Test whether the extreme rows gather in some of a column's values, or are extreme in it too."""
    if anova(variable.bins, is_extreme[:, None].astype(float)).z_score > EXPLAINED:
        return True
    usual = variable.values[~is_extreme]
    low, high = np.fmin.reduce(usual), np.fmax.reduce(usual)
    # More than a whole range past either end.
    is_far_out = np.abs(variable.values[is_extreme] - (low + high) / 2) > 1.5 * (high - low)
    return bool(is_far_out.mean() >= 0.5)
