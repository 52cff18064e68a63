"""Find the time column: the dates, years or numbered periods that make the rows a time series."""

from collections.abc import Iterator

import numpy as np

from keras_dnn.tabular.model_selection.split_detection.evidence import (
    CLEAR_Z,
    FINE_BLOCK_ROWS,
    Evidence,
    SplitCandidate,
    anova,
    wanders,
)
from keras_dnn.tabular.model_selection.split_detection.variable import YEARS, Variable, form_a_key, is_grid
from keras_dnn.tabular.model_selection.splitting import quantile_bins
from scratch_ref.notation import Array

# The less a column looks like time, the more periods it needs, or doses and sizes would pass as series.
FEWEST_PERIODS = 5  # for a calendar
SOME_PERIODS = 10  # for a number with a name such as "day"
MANY_PERIODS = 20  # where only the layout speaks for it

SHORT_ROWS = 200  # A shorter series seldom reaches CLEAR_Z.
SHORT_Z = 3.0  # This z-score is enough for a short series whose dates are sorted and evenly spaced.
BLOCK_ROWS = (3, FINE_BLOCK_ROWS)  # the sizes of the blocks of time that show short-range dependence
# A panel has a row for this share of its (period, entity) pairs. Less would admit chance, more refuse gaps.
PANEL_FILLED = 0.5

# A row number counts as time only on strong evidence, since every sorted file has one.
NEARLY_UNIQUE = 0.9  # distinct values per row
MEASUREMENT_AUTOCORRELATION = 0.7  # at lag 1
TARGET_AUTOCORRELATION = 0.83
DRIFTING_MEASUREMENTS = 1 / 3  # If this share of the measurements is autocorrelated, the target need not be.

# The ways to divide a year. Each part is known by the lowest and highest value that its column may have.
QUARTER = {(1, 4)}
MONTH = {(1, 12)}
WEEK = {(1, 52), (1, 53)}
DAY = {(1, 31)}
DAY_OF_YEAR = {(1, 365), (1, 366)}
HOUR = {(0, 23), (1, 24)}
DIVISIONS = ((MONTH, DAY, HOUR), (DAY_OF_YEAR, HOUR), (WEEK,), (QUARTER,))


def find_time_column(evidence: Evidence) -> SplitCandidate | None:
    """Find a column that is laid out as time, and on which the target depends.

    Of several, a calendar wins over a count, then a sorted column, then a date, and then the finest.
    """
    candidates = list(filter(could_be_time, evidence.variables))
    candidates.sort(key=lambda c: (c.is_calendar, c.in_order, c.kind == "date", c.count), reverse=True)
    for time in candidates:
        layout = series_layout(time, evidence)
        if layout and target_depends_on(time, evidence):
            reason = f"the target changes with it, and {layout}"
            if time.parts:
                reason += f" (taken together with {' and '.join(map(repr, time.parts))})"
            return SplitCandidate(time, reason)
    return None


def could_be_time(column: Variable) -> bool:
    """Tell whether a column has any sign of time, and enough periods to split by."""
    if column.kind == "categorical" or not (column.is_calendar or column.in_order or column.is_named_as_time):
        return False
    has_dominant_value = column.sizes.max() > column.rows / 2
    return column.count >= FEWEST_PERIODS and not has_dominant_value


def decimal_years(year: Variable, others: list[Variable]) -> Iterator[Variable]:
    """Yield a column of years as ever finer decimal years: with a column of months, then days, and so on."""
    holds_years = year.kind == "numeric" and year.is_whole and year.lies_within(*YEARS) and year.is_calendar
    if not holds_years or year.count < 2:
        return
    for division in DIVISIONS:
        time = year
        length = 1.0  # of one step, in years
        for ranges in division:
            matches = [other for other in others if other.is_whole and (other.low, other.high) in ranges]
            if not matches:
                break
            part = max(matches, key=lambda match: match.in_order)
            length /= part.high - part.low + 1
            values = time.values + length * (part.values - part.low)
            time = Variable(year.name, "numeric", values, in_use=False, parts=(*time.parts, part.name))
            # Any rating from 1 to 4 would fit as a quarter, but would be neither in order nor regular.
            if (time.in_order and part.in_order) or time.is_regular:
                yield time


def target_depends_on(time: Variable, evidence: Evidence) -> bool:
    """Run ANOVAs of the target on long and short blocks of time, and tell whether any is significant."""
    is_short_calendar = (
        time.rows < SHORT_ROWS and time.is_calendar and time.in_order and time.is_evenly_spaced
    )
    z = SHORT_Z if is_short_calendar else CLEAR_Z
    groupings = [time.bins, *(quantile_bins(time.codes, time.rows // rows) for rows in BLOCK_ROWS)]
    return any(anova(groups, Y).is_significant(z) for Y in evidence.targets(time) for groups in groupings)


def series_layout(time: Variable, evidence: Evidence) -> str | None:
    """Say what in the layout marks a series, as against a date of birth, or return None if nothing does."""
    entity = find_panel_entity(time, evidence)
    if not time.is_calendar and not counts_periods(time, entity, evidence):
        return None
    if entity:
        return f"each {entity.name!r} has one row for each {time.name!r}"
    if time.in_order:
        return "the rows are sorted by it"
    if time.count >= MANY_PERIODS and time.is_regular:
        return "its values are evenly spaced, with about as many rows each"
    is_finer_than_years = time.kind == "date" or not time.is_whole
    if is_finer_than_years and wanders(time, evidence.target):
        return "rows that are close in time have similar targets"
    return None


def find_panel_entity(time: Variable, evidence: Evidence) -> Variable | None:
    """Find the column of shops or cities that have one row for each period, as in panel data."""
    for other in evidence.others(time):
        could_be_names = other.is_whole and not other.is_calendar
        if could_be_names and is_grid(time, other, PANEL_FILLED) and form_a_key(time, other):
            return other
    return None


def counts_periods(counter: Variable, entity: Variable | None, evidence: Evidence) -> bool:
    """Tell whether a plain number counts periods, and is not a dose, a size or a sorted file's row number."""
    if counter.count < SOME_PERIODS or not counter.is_evenly_spaced:
        return False
    if entity and counter.count < entity.count:
        return False
    if not entity and not (counter.is_contiguous and counter.in_order):
        return False
    if counter.is_named_as_time:
        return True

    # Without such a name, the target itself must behave as a series does.
    is_row_number = counter.count > NEARLY_UNIQUE * counter.rows
    if counter.count < MANY_PERIODS or not (entity or is_row_number):
        return False
    if not any(wanders(counter, Y) for Y in evidence.targets(counter)):
        return False
    return entity is not None or measurements_drift(counter, evidence)


def measurements_drift(counter: Variable, evidence: Evidence) -> bool:
    """Tell whether the other measurements are autocorrelated too, as in a series but not in a sorted file."""
    measurements = [o for o in evidence.others(counter) if o.kind == "numeric" and o.count >= MANY_PERIODS]
    drifting = 0
    for other in measurements:
        if other.in_order:
            if not other.is_whole and wanders(counter, other.ranks):  # the file is sorted by it, in blocks
                return False
        elif is_autocorrelated(other.ranks, MEASUREMENT_AUTOCORRELATION) and wanders(counter, other.ranks):
            drifting += 1
    if drifting == 0:
        return False
    many_drift = counter.in_use and drifting / len(measurements) >= DRIFTING_MEASUREMENTS
    return many_drift or is_autocorrelated(evidence.target, TARGET_AUTOCORRELATION)


def is_autocorrelated(Y: Array, correlation: float) -> bool:
    """Tell whether the lag-1 autocorrelation of `Y` exceeds `correlation`, by the Durbin-Watson ratio."""
    steps = np.diff(Y, axis=0)
    keeps_moving = (steps != 0).mean() > 0.5  # unlike the classes of a file that is sorted by class
    return bool(keeps_moving and steps.var() < 2 * (1 - correlation) * Y.var())
