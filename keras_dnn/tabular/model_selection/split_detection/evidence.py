"""Test whether the target depends on a column, by one-way ANOVA, also once other columns are allowed for."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.model_selection.split_detection.variable import LARGE_SAMPLE, SMALL_SAMPLE, Variable
from keras_dnn.tabular.model_selection.splitting import quantile_bins
from keras_dnn.tabular.preprocessing.target_encoding import level_means
from scratch_ref.notation import Array

CLEAR_Z = 4.5  # a z-score that thousands of columns of noise do not reach. A higher one misses small tables.

# Shares of a variance. A long table makes any effect significant, so an effect must also have some size.
SMALLEST_EFFECT = 0.002
SMALLEST_ROUGH_EFFECT = 0.03
SMALLEST_WANDERING = 0.01
NESTED = 0.5  # Two columns are nested, like month and day, if one explains this share of the other.

TREND_DEGREE = 8  # The trend is a polynomial of this degree. A higher one would absorb real autocorrelation.
COARSE_BLOCKS = 40  # Long-range autocorrelation is tested on this many blocks of time.
FINE_BLOCK_ROWS = 8  # Short-range autocorrelation is tested on blocks of this many rows.

# The tests take time in the square of the columns, so those of a large table are screened first.
CONSULTED_CELLS = 8_000_000
CONSULTED_COLUMNS = (8, 60)  # fewest and most
SCREENED_CELLS = 2**20


class SplitCandidate(NamedTuple):
    """A column to split by, and the reason that the user is given."""

    by: Variable
    reason: str


class Effect(NamedTuple):
    """The result of an analysis of variance."""

    share: float  # of the total variance that lies between the groups (the variance component)
    z_score: float  # the F statistic as a z-score

    def is_significant(self, z: float) -> bool:
        return self.z_score > z and self.share > SMALLEST_EFFECT


def anova(codes: Array, Y: Array, rough: bool = False) -> Effect:
    """Run a one-way ANOVA of `Y` on the groups in `codes`, pooled over the columns of `Y`.

    If `rough`, it tests the second differences of the groups' means instead. Those cancel a smooth trend,
    and leave only the jumps from one group to the next.
    """
    sizes = np.bincount(codes)[:, None]
    groups = len(sizes)
    rows = len(codes)
    degrees_between = groups - 2 if rough else groups - 1
    degrees_within = rows - groups
    if degrees_between < 1 or degrees_within < 1:
        return Effect(0, 0)
    total = Y.var(axis=0).sum()
    if total == 0:
        return Effect(0, 0)

    contrasts = level_means(codes, Y) - Y.mean(axis=0)
    squares_within = rows * total - (sizes * contrasts**2).sum()
    within = squares_within / degrees_within + 1e-9 * total  # never 0
    noise = 1 / sizes  # the variance of each contrast by chance, in units of `within`
    gain = 1  # how much a contrast magnifies the variance between groups
    chi_squared_variance = 2  # for each degree of freedom
    if rough:  # a second difference has the weights 1, −2, 1, and overlaps with its neighbours
        contrasts = np.diff(contrasts, 2, axis=0)
        noise = noise[:-2] + 4 * noise[1:-1] + noise[2:]
        gain = 6
        chi_squared_variance = 4

    F = (contrasts**2 / noise).sum() / degrees_between / within
    between = (F - 1) * within / (gain / noise).mean()
    # The cube root of F is nearly normal (Wilson-Hilferty).
    standard_error = np.sqrt(chi_squared_variance / (groups - 1) + 2 / degrees_within) / 3
    return Effect(float(between / total), float((np.cbrt(F) - 1) / standard_error))


def is_rough(column: Variable, Y: Array, z: float, share: float) -> bool:
    """Tell whether the column's order means little to `Y`: over a `share` of its effect is in jumps."""
    rough = anova(column.codes, Y, rough=True)
    if not rough.is_significant(z):
        return False
    return rough.share > max(SMALLEST_ROUGH_EFFECT, share * anova(column.codes, Y).share)


def wanders(time: Variable, Y: Array) -> bool:
    """Tell whether `Y` is autocorrelated in time, beyond a smooth curve such as an effect of age.

    It subtracts a polynomial trend, and runs an ANOVA of the residuals on blocks of time.
    """
    basis = np.polynomial.legendre.legvander(2 * time.ranks[:, 0] - 1, TREND_DEGREE)
    residuals = Y - basis @ np.linalg.lstsq(basis.T @ basis, basis.T @ Y)[0]
    share_left = residuals.var(axis=0).sum() / (Y.var(axis=0).sum() or 1)
    for blocks in (COARSE_BLOCKS, time.rows // FINE_BLOCK_ROWS):
        found = anova(quantile_bins(time.codes, blocks), residuals)
        if found.is_significant(CLEAR_Z) and found.share * share_left > SMALLEST_WANDERING:
            return True
    return False


def backfit_residuals(Y: Array, columns: list[Variable]) -> Array:
    """Fit an additive model on the columns' bins by two rounds of backfitting, and return its residuals."""
    for column in columns * 2:
        # The penalty shrinks the mean of a small bin, which would otherwise absorb its own rows.
        means = level_means(column.bins, Y, penalty=1)
        Y = Y - means.take(column.bins, axis=0)
    return Y


def screening_rank(column: Variable, target: Array) -> tuple[bool, bool, float]:
    """Rank a column on the first rows: sorted ones highest, then names and dates, then by their effect."""
    head = column
    if column.rows > len(target):
        head = Variable(column.name, column.kind, column.values[: len(target)])
    if not head.is_whole:
        return head.in_order, head.is_calendar, 0
    z = anova(head.codes, target).z_score
    return head.in_order, column.kind != "numeric" or z > CLEAR_Z, z


class Evidence:
    """The target, the columns that are worth consulting, and the target's residuals given those."""

    def __init__(self, variables: Sequence[Variable], target: Array) -> None:
        self.target = target
        self.variables = list(variables)
        self._residuals: dict[Variable, tuple[Array, Array]] = {}
        most = np.clip(CONSULTED_CELLS // len(target), *CONSULTED_COLUMNS)
        if len(variables) > most:
            head = target[: np.clip(SCREENED_CELLS // len(variables), SMALL_SAMPLE, LARGE_SAMPLE)]
            best = sorted(variables, key=lambda column: screening_rank(column, head), reverse=True)[:most]
            self.variables = [column for column in variables if column in best]

    def others(self, column: Variable) -> list[Variable]:
        return [other for other in self.variables if other is not column]

    def targets(self, column: Variable, without_nested: bool = False) -> Iterator[Array]:
        """Yield the versions of the target in which to look for an effect of `column`.

        First comes the target itself, then its residuals given the features that are unrelated to `column`.
        If `without_nested`, a third version also has the effects of the features nested with it taken out.
        """
        yield self.target
        if column not in self._residuals:
            self._residuals[column] = self._fit_residuals(column)
        given_unrelated, given_all = self._residuals[column]
        yield given_unrelated
        if without_nested:
            yield given_all

    def _fit_residuals(self, column: Variable) -> tuple[Array, Array]:
        """Backfit the target on the unrelated features, and then what is left on the nested ones."""
        unrelated = []
        nested = []
        for other in self.others(column):
            if not other.in_use or other.bins.max() ** 2 >= 2 * other.rows:  # so many bins would overfit
                continue
            if anova(column.bins, other.ranks).share > NESTED:
                nested.append(other)
            else:
                unrelated.append(other)
        residuals = backfit_residuals(self.target, unrelated)
        return residuals, backfit_residuals(residuals, nested)
