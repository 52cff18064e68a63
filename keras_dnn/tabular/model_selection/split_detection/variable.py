"""How the values of a column, or of two, lie in the table. The target has no say here."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from keras_dnn.tables.identifiers import TIME, name_words
from keras_dnn.tabular.model_selection.splitting import share_before, time_blocks
from scratch_ref.notation import Array

FIRST_LOOK, LONG_LOOK = 1000, 100_000  # rows
YEARS = (1500, 2100)
SECONDS_IN_YEAR = 365.25 * 86_400
RECENT = 1900  # since this year, a calendar's numbers span too little for an area or a price to fit by chance


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    kind: str  # "numeric", "date" or "categorical"
    values: Array  # a level is its code; a gap is NaN
    in_use: bool = True
    parts: tuple[str, ...] = ()  # the columns that make a year finer

    @cached_property
    def codes(self) -> Array:
        """In the order of the values, with the gaps first."""
        codes: Array = pd.factorize(self.values, sort=True)[0]
        return codes - codes.min()

    @cached_property
    def sizes(self) -> Array:
        """The number of rows with each value."""
        return np.bincount(self.codes)

    @property
    def count(self) -> int:
        return len(self.sizes)

    @property
    def rows(self) -> int:
        return len(self.values)

    @cached_property
    def ends(self) -> tuple[float, float]:
        return np.fmin.reduce(self.values), np.fmax.reduce(self.values)

    @cached_property
    def ranks(self) -> Array:
        """As a column, from 0 to 1. Ranks keep a few extreme values from deciding."""
        return share_before(self.codes)[:, None]

    @cached_property
    def bins(self) -> Array:
        """Its levels, or its tenths. A few whole numbers may be the codes of shops, and so are levels."""
        are_levels = self.kind == "numeric" and self.is_whole and not self.has_many_values
        return self.codes if self.kind == "categorical" or are_levels else time_blocks(self.codes, 10)

    @cached_property
    def neighbours(self) -> Array:
        """Pairs of rows that have one value: the earlier rows, and the next row of each."""
        rows = np.flatnonzero(self.codes % (1 + self.rows // LONG_LOOK) == 0)
        rows = rows[np.argsort(self.codes[rows], kind="stable")]
        return np.stack([rows[:-1], rows[1:]])[:, np.diff(self.codes[rows]) == 0]

    @cached_property
    def coincidence(self) -> float:
        """The chance that two rows have the same value."""
        return float(self.sizes @ (self.sizes - 1.0) / self.rows**2)

    @cached_property
    def is_whole(self) -> bool:
        return not (self.values[:FIRST_LOOK] % 1 > 0).any()

    def lies_within(self, first: float, last: float) -> bool:
        return bool(first <= self.ends[0] and self.ends[1] <= last)

    @property
    def is_named_as_time(self) -> bool:
        return bool(TIME.search(name_words(self.name)))

    @property
    def holds_years(self) -> bool:
        return self.lies_within(*YEARS) and self.is_calendar

    @cached_property
    def is_calendar(self) -> bool:
        """It holds dates, or numbers that spell them: 2024, 202401, 20240131 or Unix seconds."""
        if self.kind != "numeric":
            return self.kind == "date"
        if not self._spells_dates(*YEARS):
            return False
        next_year = date.today().year + 1
        if self.is_named_as_time or self._spells_dates(RECENT, next_year):
            return True
        return self._spells_dates(YEARS[0], next_year) and self.is_balanced and self.is_evenly_spaced

    def _spells_dates(self, first_year: int, last_year: int) -> bool:
        spans: list[tuple[float, float]] = [
            (first_year * digits, (last_year + 1) * digits) for digits in (1, 100, 10_000)
        ]
        unix_start = 9.5e8 if first_year == RECENT else 3e8  # the years 2000 and 1980
        spans.append((unix_start, (last_year + 1 - 1970) * SECONDS_IN_YEAR))
        return any(self.lies_within(*span) for span in spans)

    @cached_property
    def in_order(self) -> bool:
        """The file runs through its values, once or again and again, up or down."""
        return run_one_way(np.diff(self.values[:LONG_LOOK]), 1 / 4)

    @cached_property
    def is_contiguous(self) -> bool:
        """The rows of each value stand together."""
        return bool(np.count_nonzero(np.diff(self.codes)) < self.count + (self.rows - self.count) / 5)

    @property
    def has_many_values(self) -> bool:
        """More values than rows for each."""
        return self.count**2 > self.rows

    @property
    def fill(self) -> float:
        """The share of the whole numbers in its range that occur. Serial numbers leave few out."""
        return self.count / (self.ends[1] - self.ends[0] + 1)

    @cached_property
    def is_evenly_spaced(self) -> bool:
        steps = np.diff(np.sort(pd.unique(self.values[~np.isnan(self.values)])))
        return len(steps) > 0 and bool((np.abs(steps / np.median(steps) - 1) < 0.15).mean() > 0.6)

    @property
    def is_balanced(self) -> bool:
        """Its values have more nearly the same number of rows than chance would give them."""
        return bool(self.sizes.var() < 0.25 * self.sizes.mean())


def run_one_way(steps: Array, exceptions: float) -> bool:
    """All go up, or all down. Where there are enough to tell, a share of `exceptions` may not."""
    up, down = (steps > 0).sum(), (steps < 0).sum()
    return bool(min(up, down) <= (up + down) * exceptions * (up + down > 40))


def is_grid(first: Variable, second: Variable, filled: float = 0.8) -> bool:
    """The table has about a row for every pair of their values."""
    return filled <= first.rows / (first.count * second.count) <= 1.05


def form_a_key(first: Variable, second: Variable) -> bool:
    """No two rows share both values, although chance would have many do so."""
    expected = first.coincidence * second.coincidence * first.rows**2 / 2
    allowed = min(expected, first.rows) / 30
    if expected < 10 or first.count * second.count < first.rows - allowed:
        return False
    return first.rows - len(pd.unique(first.codes * second.count + second.codes)) <= allowed


def constancy(other: Variable, within: Variable) -> float:
    """How much more often than by chance two rows of a subject agree in `other`: 1 if always."""
    chance, (earlier, later) = other.coincidence + 1 / other.rows, other.codes[within.neighbours]
    return float(((earlier == later).mean() - chance) / (1 - chance)) if chance < 0.95 and len(later) else 0
