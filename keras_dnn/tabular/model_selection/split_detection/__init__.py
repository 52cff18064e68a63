"""Tell from a table's values whether its rows are a series in time, or repeat a few subjects each.

Either needs two things. The target must really go with the column (`evidence`), or a random split is honest
as it is. And the table must be laid out (`variable`) as a `series` or as `subjects` are, or the column is
just a feature: a date of birth, a region.
"""

from collections.abc import Sequence

from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.model_selection.split_detection.evidence import Evidence
from keras_dnn.tabular.model_selection.split_detection.series import find_clock, with_parts
from keras_dnn.tabular.model_selection.split_detection.subjects import find_subjects
from keras_dnn.tabular.model_selection.split_detection.variable import Variable, is_grid
from scratch_ref.notation import Array

FEWEST_ROWS = 30


def find_split(variables: Sequence[Variable], target: Array) -> tuple[Split, Variable | None]:
    """The split, and the values to split by. `target` has a row per example."""
    if len(target) < FEWEST_ROWS:
        return Split(), None
    evidence = Evidence(variables, target)
    evidence.variables += [
        time for year in evidence.variables for time in with_parts(year, evidence.variables)
    ]
    subjects, clock = find_subjects(evidence), find_clock(evidence)
    if subjects and not (clock and is_the_longer_side(clock.by, subjects.by)):
        return Split("group", subjects.by.name, subjects.reason), subjects.by
    if clock:
        return Split("time", clock.by.name, clock.reason), clock.by
    return Split(), None


def is_the_longer_side(clock: Variable, subjects: Variable) -> bool:
    """Many periods of a few cities are a series, and a few visits of many people are groups."""
    if clock.name == subjects.name:  # years with their months look much like subjects with their visits
        return clock.is_calendar or clock.is_named_as_time or not clock.has_many_values
    # Visits on scattered days make many dates, but not periods that the subjects share.
    return clock.count >= subjects.count and (not subjects.has_many_values or is_grid(clock, subjects, 0.25))
