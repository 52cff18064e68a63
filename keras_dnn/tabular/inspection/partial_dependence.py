"""Partial dependence: how the mean prediction changes with one column, while the others stay as they are.

Each point of a curve stands for a group of rows, such as those of one level or one month. A fixed sample
of rows takes that group's values in the one column, and the point is the sample's mean ŷ.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tables import Column, Levels
from keras_dnn.tabular.inspection.importance import work_per_row
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.splitting import quantile_bins
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns, to_inputs
from scratch_ref.notation import Array

# The most that is shown. More would take longer, and crowd the charts.
COLUMNS = 6
POINTS = 30  # of a curve
LEVELS = 12  # or words, of a column

WORK = 5 * 10**10  # multiplications to spend, which take a second or two
ROWS = (20, 300)  # fewest and most in the sample. More give a steadier mean.
SOURCE_ROWS = 10_000  # that the groups are made from. More would find rarer levels, and cost time.
TAIL = 0.01  # of a number's values, left out at each end so that outliers do not stretch the axis
FEWEST_PERIODS = 8  # Dates are grouped by the longest calendar unit that gives so many points.
CYCLES = {"month": 365, "day_of_week": 7, "hour": 1}  # attributes of a date, and their periods in days
FAINT = 0.25  # of a date's largest swing: a cycle that moves ŷ less is left out
WORD = re.compile(r"\w{3,}")


class Grid(NamedTuple):
    """The points of one curve, and for each the rows that lend it their values."""

    by: str  # "number", "date", "level", "word", or a key of CYCLES
    values: Sequence[Any] | Array  # one for each point. A missing level is None.
    rows: Sequence[Array] | Array


class PartialDependence(NamedTuple):
    """One curve."""

    column: Column
    by: str  # as in a Grid
    values: Array
    outputs: Array  # the network's mean ŷ, a row for each value
    baseline: Array | None  # the linear baseline's
    deciles: Array  # of a number; otherwise empty

    @property
    def swing(self) -> float:
        """The range of the output that moves most."""
        return float(np.ptp(self.outputs, axis=0).max())


class PartialDependences(NamedTuple):
    """The curves of several columns."""

    found: list[PartialDependence]  # a date may have several
    rows: int  # that each point is a mean over


def partial_dependence(model: TableModel, frame: pd.DataFrame, names: Sequence[str]) -> PartialDependences:
    """Compute the curves of the first few of the named columns that vary."""
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:SOURCE_ROWS]]
    inputs = to_inputs(frame, model.columns)
    columns = {column.name: column for column in in_use(model.columns)}
    affordable_rows = int(np.clip(WORK // (work_per_row(model) * COLUMNS * POINTS), *ROWS))
    rows = min(affordable_rows, len(frame))

    found = []
    shown = 0
    for name in names:
        if model.split[:2] == ("group", name):  # one subject's name says nothing of other subjects
            continue
        if curves := _curves(model, inputs, rows, columns[name], frame[name]):
            found += curves
            shown += 1
        if shown == COLUMNS:
            break
    return PartialDependences(found, rows)


def periods(moments: Array, fewest: int, most: int) -> list[Array]:
    """Group the rows into at most `most` periods of time, and give the positions of each period's rows.

    Dates go in whole years, months or weeks, so that cycles cancel out: the longest unit that gives `fewest`.
    """
    known = np.flatnonzero(~np.isnan(moments))
    keys = moments[known]
    are_dates = moments.dtype.kind == "M"
    if are_dates:
        rounded = (moments[known].astype(f"datetime64[{unit}]") for unit in "YMWDh")
        keys = next((dates for dates in rounded if len(np.unique(dates)) >= fewest), keys)
    _, codes, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) > most:
        codes = quantile_bins(codes, most)
    elif are_dates and len(sizes) >= fewest:
        # A small part of a year would show only its season, so at either end it joins its neighbour.
        is_short = sizes < np.median(sizes) / 2
        if is_short[0]:
            codes = codes.clip(min=1)
        if is_short[-1]:
            codes = codes.clip(max=len(sizes) - 2)
    return [known[codes == code] for code in np.unique(codes)]


def median_moments(moments: Array, groups: Sequence[Array]) -> Array:
    """Give the median moment of each group of rows."""
    return np.array([np.sort(moments[rows])[len(rows) // 2] for rows in groups])


def _curves(
    model: TableModel, inputs: Inputs, rows: int, column: Column, cells: pd.Series
) -> list[PartialDependence]:
    """Compute one column's curves, with the first `rows` of the `inputs` as the sample."""
    linear = model.baseline_model()
    curves = []
    for by, values, groups in GRIDS[column.kind](cells):
        if by in ("level", "word"):  # a rare one could identify a person
            common = [k for k, group in enumerate(groups) if len(group) >= model.encoder.min_frequency]
            values = [values[k] for k in common]
            groups = [groups[k] for k in common]
        if len(groups) < 2:
            continue
        changed = _sample_for_each_group(model, inputs, rows, column, groups)
        numbers = model.encoder.to_numbers(changed)  # once for both models, since texts are slow
        outputs = _group_means(model, numbers, changed, rows)
        baseline = _group_means(linear, numbers, changed, rows) if linear else None
        deciles = np.nanquantile(cells, np.arange(1, 10) / 10) if by == "number" else np.empty(0)
        curve = PartialDependence(column, by, np.array(values), outputs, baseline, deciles)
        curves.append(_keep_strongest_words(curve) if by == "word" else curve)
    largest = max((curve.swing for curve in curves), default=0)
    return [curve for curve in curves if curve.by not in CYCLES or curve.swing > FAINT * largest]


@np.errstate(over="ignore", invalid="ignore")
def _group_means(model: TableModel, numbers: Array, inputs: Inputs, rows: int) -> Array:
    """Average ŷ over each run of so many rows."""
    outputs = model.forward(model.encoder.to_matrix(numbers, inputs))
    return np.asarray(outputs.reshape(-1, rows, model.n_outputs).mean(axis=1))


def _sample_for_each_group(
    model: TableModel, inputs: Inputs, rows: int, column: Column, groups: Sequence[Array] | Array
) -> Inputs:
    """Repeat the first `rows` once for each group, with that group's values in `column`."""
    changed = inputs.take(np.tile(np.arange(rows), len(groups)))
    donors = np.concatenate([np.resize(group, rows) for group in groups])
    if column.name in inputs.strings:
        codes, names = inputs.strings[column.name]
        changed.strings[column.name] = Levels(codes[donors], names)
    else:
        j = numeric_columns(model.columns).index(column)
        changed.numbers[:, j] = inputs.numbers[donors, j]
    return changed


def _keep_strongest_words(curve: PartialDependence) -> PartialDependence:
    """Keep the words whose mean ŷ lies furthest from the median word's."""
    distance = np.abs(curve.outputs - np.median(curve.outputs, axis=0)).max(axis=1)
    kept = np.argsort(-distance, kind="stable")[:LEVELS]
    baseline = None if curve.baseline is None else curve.baseline[kept]
    return curve._replace(values=curve.values[kept], outputs=curve.outputs[kept], baseline=baseline)


def _number_grids(cells: pd.Series) -> Iterator[Grid]:
    """Pick values that occur: half spaced by rank and half evenly, so that a skewed column is covered."""
    values, first_row = np.unique(cells.to_numpy(float), return_index=True)
    kept = np.flatnonzero(np.isfinite(values))
    if len(kept) > POINTS:
        by_rank = np.nanquantile(cells, np.linspace(TAIL, 1 - TAIL, POINTS // 2), method="nearest")
        low, high = by_rank[[0, -1]]
        if low == high:  # nearly all rows have one value
            low, high = values[kept[[0, -1]]]
        evenly = np.linspace(low, high, POINTS // 2)
        kept = np.unique(np.searchsorted(values, [*by_rank, *evenly]))
    yield Grid("number", values[kept], first_row[kept, None])


def _date_grids(cells: pd.Series) -> Iterator[Grid]:
    """Group the rows by period, and then by each cycle that the dates go through at least twice."""
    dates = cells.to_numpy("datetime64[ms]")
    groups = periods(dates, FEWEST_PERIODS, POINTS)
    yield Grid("date", median_moments(dates, groups), groups)
    for cycle, days in CYCLES.items():
        if groups and np.nanmax(dates) - np.nanmin(dates) >= np.timedelta64(2 * days, "D"):
            places = getattr(pd.DatetimeIndex(dates), cycle).to_numpy(float)
            values = np.unique(places[~np.isnan(places)]).astype(int)
            yield Grid(cycle, values, [np.flatnonzero(places == value) for value in values])


def _level_grids(cells: pd.Series) -> Iterator[Grid]:
    """Group the rows by the commonest levels."""
    codes, names = pd.factorize(cells)
    distinct, counts = np.unique(codes, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:LEVELS]]
    levels = [None if code < 0 else str(names[code]) for code in commonest]
    yield Grid("level", levels, [np.flatnonzero(codes == code) for code in commonest])


def _word_grids(cells: pd.Series) -> Iterator[Grid]:
    """Group the rows by the commonest words of a text. A row may be in several groups."""
    texts = [set(WORD.findall(text.lower())) if isinstance(text, str) else set() for text in cells]
    counts = Counter(word for text in texts for word in sorted(text))
    words = [word for word, _ in counts.most_common(POINTS)]
    yield Grid("word", words, [np.flatnonzero([word in text for text in texts]) for word in words])


GRIDS = {"numeric": _number_grids, "date": _date_grids, "categorical": _level_grids, "text": _word_grids}
