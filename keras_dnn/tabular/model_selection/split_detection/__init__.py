"""Detect from a table's values whether it needs a time split or a group split.

Either needs two things:

- The target depends on the column (`evidence`, by one-way ANOVA). Otherwise a random split is honest.
- The table is laid out as a time series (`series`) or as repeated measures (`subjects`). Otherwise the
  column is only a feature, such as a date of birth or a region. `variable` describes a column's layout.

`row_names` looks for subjects that have no column of their own.
"""

from collections.abc import Sequence

from keras_dnn.tabular.dataset import Split
from keras_dnn.tabular.model_selection.split_detection.evidence import Evidence
from keras_dnn.tabular.model_selection.split_detection.row_names import find_subjects_in_names
from keras_dnn.tabular.model_selection.split_detection.series import decimal_years, find_time_column
from keras_dnn.tabular.model_selection.split_detection.subjects import find_subject_column
from keras_dnn.tabular.model_selection.split_detection.variable import Variable, is_grid
from scratch_ref.notation import Array

FEWEST_ROWS = 30  # In fewer, any layout may be chance.
# A panel has a row for this share of its (period, subject) pairs. Fewer are visits on scattered days.
SHARED_PERIODS = 0.25


def find_split(variables: Sequence[Variable], target: Array) -> tuple[Split, Variable | None]:
    """Choose the split, and return it with the column to split by. `target` has a row per example."""
    if len(target) < FEWEST_ROWS:
        return Split(), None
    evidence = Evidence(variables, target)
    calendars = [time for year in evidence.variables for time in decimal_years(year, evidence.variables)]
    evidence.variables += calendars

    subject = find_subject_column(evidence) or find_subjects_in_names(evidence)
    time = find_time_column(evidence)
    if time and (not subject or prefers_time(time.by, subject.by)):
        return Split("time", time.by.name, time.reason), time.by
    if subject:
        return Split("group", subject.by.name, subject.reason), subject.by
    return Split(), None


def prefers_time(time: Variable, subject: Variable) -> bool:
    """Choose between a time split and a group split for panel data, and return True for time.

    Many periods of a few cities are split by time. A few visits of many people are split by subject.
    """
    if time.name == subject.name:  # years with their months look much like subjects with their visits
        return time.is_calendar or time.is_named_as_time or not time.has_many_values
    if time.count < subject.count:
        return False
    return not subject.has_many_values or is_grid(time, subject, SHARED_PERIODS)
