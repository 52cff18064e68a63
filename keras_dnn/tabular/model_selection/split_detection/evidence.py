"""Whether the target goes with a column, and how: smoothly, or from value to value, or as a series does."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.model_selection.split_detection.variable import FIRST_LOOK, LONG_LOOK, Variable
from keras_dnn.tabular.model_selection.splitting import time_blocks
from keras_dnn.tabular.preprocessing.target_encoding import level_sums
from scratch_ref.notation import Array

CLEAR = 4.5  # standard errors, which thousands of columns of noise do not reach
LIKELY = 2.0
LOOK_CELLS = 2**20  # to choose them by
MOST_COLUMNS, FEWEST_COLUMNS, MOST_CELLS = 60, 8, 8_000_000  # that are consulted


class SplitCandidate(NamedTuple):
    by: Variable
    reason: str


class Effect(NamedTuple):
    share: float  # of the variance
    certainty: float  # in standard errors

    def beyond(self, bar: float) -> bool:
        return self.certainty > bar and self.share > 0.002


def effect(codes: Array, Y: Array, rough: bool = False) -> Effect:
    """How far the means of the levels differ; if `rough`, from the means of the levels on either side."""
    sizes = np.bincount(codes)[:, None]
    count, rows = len(sizes), len(codes)
    if not 2 + rough <= count < rows or not (total := Y.var(axis=0).sum()):
        return Effect(0, 0)
    gaps = level_sums(codes, Y) / sizes - Y.mean(axis=0)
    within = (rows * total - (sizes * gaps**2).sum()) / (rows - count) + 1e-9 * total
    chance, spread = 1 / sizes, 1.0
    if rough:
        gaps, spread = np.diff(gaps, 2, axis=0), 6.0
        chance = chance[:-2] + 4 * chance[1:-1] + chance[2:]
    ratio = (gaps**2 / chance).sum() / (count - 1 - rough) / within
    share = (ratio - 1) * within / (spread / chance).mean() / total
    # The cube root of a ratio of variances is nearly normal.
    noise = np.sqrt((4 if rough else 2) / (count - 1) + 2 / (rows - count)) / 3
    return Effect(float(share), float((np.cbrt(ratio) - 1) / noise))


def is_rough(one: Variable, Y: Array, bar: float, part: float) -> bool:
    """Y differs between neighbouring values much as between any two, so their order means little."""
    rough = effect(one.codes, Y, rough=True)
    return rough.beyond(bar) and rough.share > max(0.03, part * effect(one.codes, Y).share)


def wanders(one: Variable, Y: Array) -> bool:
    """Y has ups and downs in time that no smooth curve, such as an effect of age, accounts for."""
    curve = np.polynomial.legendre.legvander(2 * one.ranks[:, 0] - 1, 8)
    left = Y - curve @ np.linalg.lstsq(curve.T @ curve, curve.T @ Y)[0]
    found = (effect(time_blocks(one.codes, count), left) for count in (40, one.rows // 8))
    kept = left.var(axis=0).sum() / (Y.var(axis=0).sum() or 1)
    return any(each.beyond(CLEAR) and each.share * kept > 0.01 for each in found)


def promise(one: Variable, target: Array) -> tuple[bool, bool, float]:
    """For choosing among many columns, from the first rows: those in order, names and dates, the rest."""
    head = Variable(one.name, one.kind, one.values[: len(target)]) if one.rows > len(target) else one
    if not head.is_whole:
        return head.in_order, head.is_calendar, 0
    is_sorted = head.in_order or (head.is_contiguous and head.count < head.rows / 1.5)
    certainty = effect(head.codes, target).certainty
    return is_sorted, one.kind != "numeric" or certainty > CLEAR, certainty


class Evidence:
    """The target, and the columns that are worth consulting about it."""

    def __init__(self, variables: Sequence[Variable], target: Array) -> None:
        self.target, self.variables = target, list(variables)
        most = np.clip(MOST_CELLS // len(target), FEWEST_COLUMNS, MOST_COLUMNS)
        if len(variables) > most:
            head = target[: np.clip(LOOK_CELLS // len(variables), FIRST_LOOK, LONG_LOOK)]
            best = set(sorted(variables, key=lambda one: promise(one, head), reverse=True)[:most])
            self.variables = [one for one in variables if one in best]
        self._left: dict[Variable, list[Array]] = {}

    def others(self, one: Variable) -> list[Variable]:
        return [other for other in self.variables if other is not one]

    def targets(self, one: Variable, beside_mirrors: bool = False) -> Iterator[Array]:
        """The target as it is, and less what unrelated columns explain.

        If asked, also less what its mirrors do: the columns that it largely settles, as a day does its month.
        """
        yield self.target
        if one not in self._left:
            others = [o for o in self.others(one) if o.in_use and o.bins.max() ** 2 < 2 * o.rows]
            mirrors = [other for other in others if effect(one.bins, other.ranks).share > 0.5]
            left = unexplained(self.target, [other for other in others if other not in mirrors])
            self._left[one] = [left, unexplained(left, mirrors)]
        yield from islice(self._left[one], 1 + beside_mirrors)


def unexplained(Y: Array, columns: list[Variable]) -> Array:
    """Y less the means of each column's bins. A second round mends what the order of the columns did."""
    for one in columns * 2:
        Y = Y - (level_sums(one.bins, Y) / (np.bincount(one.bins)[:, None] + 1)).take(one.bins, axis=0)
    return Y
