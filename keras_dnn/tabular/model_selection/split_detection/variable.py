"""Describe the layout of a column, or of a pair: order, balance, spacing and keys. The target has no say."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from keras_dnn.tables.identifiers import TIME, name_words
from keras_dnn.tabular.model_selection.splitting import quantile_bins, share_before
from scratch_ref.notation import Array

# Some properties are judged on a sample of the rows. A larger one is surer, and slower.
SMALL_SAMPLE = 1000
LARGE_SAMPLE = 100_000

YEARS = (1500, 2100)  # the first and the last year that a number can stand for
RECENT = 1900  # Dates since this year span a range too narrow for areas or prices to fall in it by chance.
SECONDS_IN_YEAR = 365.25 * 86_400

# How far a layout may fall short of perfect. More slack finds untidy tables, but also chance patterns.
REVERSALS = 1 / 4  # the share of steps that may go against a column's order, as where each shop starts again
FEW_STEPS = 40  # With this many steps or fewer, no reversal is allowed.
STRAY_ROWS = 1 / 5  # the share of repeated values that may stand apart from their run
STEP_TOLERANCE = 0.15  # how far a regular step may differ from the median one, as months do
REGULAR_STEPS = 0.6  # the share of the steps that must be regular
DISPERSION = 0.25  # variance over mean of the rows per value, in a balanced column. Chance gives 1.
GRID_EXCESS = 1.05  # rows for each cell of a grid
KEY_COLLISIONS = 1 / 30  # the share of the collisions expected by chance that a key may have

FEWEST_COLLISIONS = 10  # A lack of collisions shows a key only if chance would give at least this many.
NEARLY_CONSTANT = 0.95  # If two rows agree this often by chance, their agreement is no evidence.


@dataclass(frozen=True, eq=False)
class Variable:
    """One column as numbers, with the properties of its layout."""

    name: str
    kind: str  # "numeric", "date" or "categorical"
    values: Array  # a level is its code, and a missing value is NaN
    in_use: bool = True  # as a feature
    parts: tuple[str, ...] = ()  # of a decimal year: the columns of months, days and so on that went into it
    labels: Sequence[object] = ()  # the text of each code

    @cached_property
    def codes(self) -> Array:
        """Each row's value as 0, 1, 2 and so on in sorted order. A missing value comes first."""
        codes: Array = pd.factorize(self.values, sort=True)[0]
        return codes - codes.min()

    @cached_property
    def sizes(self) -> Array:
        """The number of rows with each value."""
        return np.bincount(self.codes)

    @property
    def count(self) -> int:
        """The number of distinct values."""
        return len(self.sizes)

    @property
    def rows(self) -> int:
        return len(self.values)

    @cached_property
    def low(self) -> float:
        return float(np.fmin.reduce(self.values))

    @cached_property
    def high(self) -> float:
        return float(np.fmax.reduce(self.values))

    @cached_property
    def ranks(self) -> Array:
        """The percentile ranks, as a matrix of one column. They keep a few extreme values from deciding."""
        return share_before(self.codes)[:, None]

    @cached_property
    def bins(self) -> Array:
        """Each row's level, or its decile. A few whole numbers may be codes, and so count as levels."""
        are_codes = self.kind == "numeric" and self.is_whole and not self.has_many_values
        if self.kind == "categorical" or are_codes:
            return self.codes
        return quantile_bins(self.codes, 10)

    @cached_property
    def successive_rows(self) -> Array:
        """Pairs of a row and the next row with the same value, as (2, pairs). A long table is sampled."""
        every = 1 + self.rows // LARGE_SAMPLE
        rows = np.flatnonzero(self.codes % every == 0)
        rows = rows[np.argsort(self.codes[rows], kind="stable")]
        have_same_value = np.diff(self.codes[rows]) == 0
        return np.stack([rows[:-1], rows[1:]])[:, have_same_value]

    @cached_property
    def collision_probability(self) -> float:
        """The chance that two different rows have the same value (Simpson's index)."""
        return float(self.sizes @ (self.sizes - 1.0) / self.rows**2)

    @cached_property
    def is_whole(self) -> bool:
        """Whether its values are whole numbers."""
        return not (self.values[:SMALL_SAMPLE] % 1 > 0).any()

    @property
    def is_named_as_time(self) -> bool:
        """Whether its name has a word such as "year" or "period"."""
        return bool(TIME.search(name_words(self.name)))

    @cached_property
    def is_calendar(self) -> bool:
        """Whether it holds dates, or numbers that spell them: 2024, 202401, 20240131 or Unix time."""
        if self.kind != "numeric":
            return self.kind == "date"
        if not self._spells_dates(*YEARS):
            return False
        next_year = date.today().year + 1
        if self.is_named_as_time or self._spells_dates(RECENT, next_year):
            return True
        return self._spells_dates(YEARS[0], next_year) and self.is_regular

    def _spells_dates(self, first_year: int, last_year: int) -> bool:
        """Tell whether all its values could be dates of these years, in one of those spellings."""
        for shift in (1, 100, 10_000):  # YYYY, YYYYMM and YYYYMMDD
            if self.lies_within(first_year * shift, (last_year + 1) * shift):
                return True
        first_second = 9.5e8 if first_year == RECENT else 3e8  # about the years 2000 and 1980
        last_second = (last_year + 1 - 1970) * SECONDS_IN_YEAR
        return any(self.lies_within(first_second * unit, last_second * unit) for unit in (1, 1000))

    def lies_within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high

    @cached_property
    def in_order(self) -> bool:
        """Whether the rows are sorted by it, up or down, in one run or in several."""
        return is_monotonic(np.diff(self.values[:LARGE_SAMPLE]), REVERSALS)

    @cached_property
    def is_contiguous(self) -> bool:
        """Whether the rows of each value stand together."""
        changes = np.count_nonzero(np.diff(self.codes))
        return bool(changes < self.count + STRAY_ROWS * (self.rows - self.count))

    @property
    def has_many_values(self) -> bool:
        """Whether it has more distinct values than the square root of the number of rows."""
        return self.count**2 > self.rows

    @property
    def density(self) -> float:
        """The share of the whole numbers in its range that occur. Serial numbers leave few out."""
        return self.count / (self.high - self.low + 1)

    @cached_property
    def is_evenly_spaced(self) -> bool:
        """Whether most steps from one of its values to the next have the same size."""
        distinct = np.sort(pd.unique(self.values[~np.isnan(self.values)]))
        if len(distinct) < 2:
            return False
        steps = np.diff(distinct)
        is_usual = np.abs(steps / np.median(steps) - 1) < STEP_TOLERANCE
        return bool(is_usual.mean() > REGULAR_STEPS)

    @property
    def is_balanced(self) -> bool:
        """Whether its values have more nearly the same number of rows than chance would give them."""
        return bool(self.sizes.var() < DISPERSION * self.sizes.mean())

    @property
    def is_regular(self) -> bool:
        """Whether it has evenly spaced values with about as many rows each, as a calendar does."""
        return self.is_balanced and self.is_evenly_spaced


def is_monotonic(steps: Array, reversals: float) -> bool:
    """Tell whether the steps all go up or all go down, except for a share of `reversals`."""
    up = np.count_nonzero(steps > 0)
    down = np.count_nonzero(steps < 0)
    allowed = reversals * (up + down) if up + down > FEW_STEPS else 0
    return bool(min(up, down) <= allowed)


def is_grid(first: Variable, second: Variable, filled: float = 0.8) -> bool:
    """Tell whether the table has about one row for every pair of their values, or for a share `filled`."""
    return filled <= first.rows / (first.count * second.count) <= GRID_EXCESS


def form_a_key(first: Variable, second: Variable) -> bool:
    """Tell whether two columns are a composite key: hardly any rows share both values, unlike by chance."""
    expected = first.collision_probability * second.collision_probability * first.rows**2 / 2
    fewest_pairs = first.rows - KEY_COLLISIONS * min(expected, first.rows)
    if expected < FEWEST_COLLISIONS or first.count * second.count < fewest_pairs:
        return False
    pairs = pd.unique(first.codes * second.count + second.codes)
    return len(pairs) >= fewest_pairs


def agreement(other: Variable, within: Variable) -> float:
    """Measure how constant `other` is within a value of `within`, by Cohen's kappa of successive rows.

    It is 1 if they always agree, and 0 if they agree as often as by chance.
    """
    earlier, later = other.codes[within.successive_rows]
    chance = other.collision_probability + 1 / other.rows
    if chance >= NEARLY_CONSTANT or len(later) == 0:
        return 0
    return float(((earlier == later).mean() - chance) / (1 - chance))
