"""Find the table's clock: the column of dates, years or counted periods that makes its rows a series."""

from collections.abc import Iterator

import numpy as np

from keras_dnn.tabular.model_selection.split_detection.evidence import (
    CLEAR,
    Evidence,
    SplitCandidate,
    effect,
    is_rough,
    wanders,
)
from keras_dnn.tabular.model_selection.split_detection.variable import Variable, form_a_key, is_grid
from keras_dnn.tabular.model_selection.splitting import time_blocks
from scratch_ref.notation import Array

FEWEST_PERIODS, SOME_PERIODS, MANY_PERIODS = 5, 10, 20
SHORT, FAIR = 200, 3.0  # rows that seldom give clear proof, and the standard errors that will then do
# The ways to divide a year, with the first and last value that a column of each part may have.
MONTH, DAY, HOUR = {(1, 12)}, {(1, 31)}, {(0, 23), (1, 24)}
DAY_OF_YEAR, WEEK, QUARTER = {(1, 365), (1, 366)}, {(1, 52), (1, 53)}, {(1, 4)}
DIVISIONS = ((MONTH, DAY, HOUR), (DAY_OF_YEAR, HOUR), (WEEK,), (QUARTER,))


def find_clock(evidence: Evidence) -> SplitCandidate | None:
    """Of several, a calendar before a count, one in order before one that is not, and then the finest."""
    clocks = [one for one in evidence.variables if could_be_time(one)]
    clocks.sort(key=lambda one: (one.is_calendar, one.in_order, one.kind == "date", one.count), reverse=True)
    for one in clocks:
        if (reason := why_a_series(one, evidence)) and target_follows(one, evidence):
            parts = " and ".join(map(repr, one.parts))
            return SplitCandidate(one, f"{reason} (taken together with {parts})" if parts else reason)
    return None


def could_be_time(one: Variable) -> bool:
    if one.kind == "categorical" or np.isnan(one.values).mean() > 0.2:
        return False
    return one.is_calendar or one.in_order or one.is_named_as_time


def with_parts(year: Variable, others: list[Variable]) -> Iterator[Variable]:
    """A year made finer by a column of its months, then of their days, and so on, as decimal years."""
    if year.kind != "numeric" or not year.is_whole or not year.holds_years or year.count < 2:
        return
    for division in DIVISIONS:
        time, unit = year, 1.0
        for ends in division:
            parts = [other for other in others if other.is_whole and other.ends in ends]
            if not parts:
                break
            part = max(parts, key=lambda part: part.in_order)
            unit /= part.ends[1] - part.ends[0] + 1
            values = time.values + unit * (part.values - part.ends[0])
            time = Variable(year.name, "numeric", values, in_use=False, parts=(*time.parts, part.name))
            # Any rating from 1 to 4 would fit as a quarter, but would neither be in order nor come evenly.
            if (time.in_order and part.in_order) or (time.is_balanced and time.is_evenly_spaced):
                yield time


def target_follows(one: Variable, evidence: Evidence) -> bool:
    bar = FAIR if one.rows < SHORT and one.is_calendar and one.in_order and one.is_evenly_spaced else CLEAR
    cuts = [one.bins, *(time_blocks(one.codes, one.rows // size) for size in (3, 8))]
    return any(effect(cut, Y).beyond(bar) for Y in evidence.targets(one) for cut in cuts)


def why_a_series(one: Variable, evidence: Evidence) -> str | None:
    """What in the layout speaks for a series, and not for a date of birth or a year of building."""
    if one.count < FEWEST_PERIODS or one.sizes.max() > one.rows / 2:
        return None
    entities = (other for other in evidence.others(one) if other.is_whole and not other.is_calendar)
    panel = next((other for other in entities if is_grid(one, other, 0.5) and form_a_key(one, other)), None)
    if not one.is_calendar and not counts_periods(one, panel, evidence):
        return None
    if panel:
        return f"the target follows it, and each {panel.name!r} has one row for each"
    if one.in_order:
        return "the target follows it, and the rows are in its order"
    if one.count >= MANY_PERIODS and one.is_balanced and one.is_evenly_spaced:
        return "the target follows it, and it ticks like a calendar"
    if (one.kind == "date" or not one.is_whole) and wanders(one, evidence.target):
        return "rows that are close in it have like targets"
    return None


def counts_periods(one: Variable, panel: Variable | None, evidence: Evidence) -> bool:
    """A plain number could as well be a dose or a size. Only where nothing else tells, its name does."""
    if one.count < SOME_PERIODS or not one.is_evenly_spaced:
        return False
    if not (panel.count <= one.count if panel else one.is_contiguous and one.in_order):
        return False
    if one.is_named_as_time:
        return True
    if one.count < MANY_PERIODS or not (panel or one.count > 0.9 * one.rows):
        return False
    if not any(wanders(one, Y) and not is_rough(one, Y, CLEAR, 0.7) for Y in evidence.targets(one)):
        return False
    return panel is not None or table_drifts(one, evidence)


def table_drifts(counter: Variable, evidence: Evidence) -> bool:
    """Any sorted file has row numbers that the target follows. In a series the measurements drift too."""
    measured = [o for o in evidence.others(counter) if o.kind == "numeric" and o.count >= MANY_PERIODS]
    drifting = sum(not o.in_order and drifts(o.ranks, 0.7) and wanders(counter, o.ranks) for o in measured)
    is_sorted_in_blocks = any(o.in_order and not o.is_whole and wanders(counter, o.ranks) for o in measured)
    if is_sorted_in_blocks or not drifting:
        return False
    return drifts(evidence.target, 0.83) or (counter.in_use and 3 * drifting >= len(measured))


def drifts(Y: Array, correlation: float) -> bool:
    """Y keeps moving from row to row, yet has at least this correlation with the row before."""
    steps = np.diff(Y, axis=0)
    return bool((steps != 0).mean() > 0.5 and steps.var() < 2 * (1 - correlation) * Y.var())
