"""Partial dependence: how the prediction changes with one column, while the others stay as they are.

Each point stands for a group of rows, such as those of one level or one month. A fixed sample of rows
takes that group's cells in the one column, and the point is their mean ŷ.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_dnn.tables import Column, Levels
from keras_dnn.tabular.inspection.importance import UNIT_WORK
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.splitting import time_blocks
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns, to_inputs
from scratch_ref.notation import Array

COLUMNS, POINTS, LEVELS = 6, 30, 12
WORK = 5 * 10**10  # multiplications to spend: a second or two
ROWS = 20, 300  # in the sample, fewest and most
SOURCE_ROWS = 10_000  # that the groups are made from
TAIL = 0.01  # of a number's values, left out at each end
FEWEST_PERIODS = 8
CYCLES = {
    "month": 365,
    "day_of_week": 7,
    "hour": 1,
}  # attributes of a date, and the days until each comes round
FAINT = 0.25  # of the largest change with a date: a cycle that does less is left out
WORD = re.compile(r"\w{3,}")


class Groups(NamedTuple):
    by: str  # "number", "date", "level", "word", or a key of CYCLES
    values: Sequence[Any] | Array  # one for each group. A blank level is None.
    rows: Sequence[Array] | Array


class PartialDependence(NamedTuple):
    column: Column
    by: str
    values: Array
    outputs: Array  # the mean ŷ, a row for each value
    baseline: Array | None  # likewise
    deciles: Array  # of a number; otherwise empty

    @property
    def swing(self) -> float:
        return float(np.ptp(self.outputs, axis=0).max())


class PartialDependences(NamedTuple):
    found: list[PartialDependence]  # a date may have several
    rows: int  # that each point is a mean over


def partial_dependence(model: TableModel, frame: pd.DataFrame, names: Sequence[str]) -> PartialDependences:
    """For the first few of these columns that vary. A subject's name says nothing of other subjects."""
    frame = frame.iloc[np.random.default_rng(0).permutation(len(frame))[:SOURCE_ROWS]]
    inputs, columns = to_inputs(frame, model.columns), {c.name: c for c in in_use(model.columns)}
    cost = sum(m.arch.size + UNIT_WORK * sum(m.arch.layer_sizes) for m in model.members)
    rows = min(int(np.clip(WORK // (cost * COLUMNS * POINTS), *ROWS)), len(frame))
    subject = model.split.column if model.split.kind == "group" else None
    each = (_profiles(model, inputs, rows, columns[name], frame[name]) for name in names if name != subject)
    return PartialDependences([one for some in islice(filter(None, each), COLUMNS) for one in some], rows)


def periods(moments: Array, fewest: int, most: int) -> list[Array]:
    """The rows of each stretch of time. Dates go in whole years, months or weeks, so cycles cancel out."""
    known = np.flatnonzero(~np.isnan(moments))
    keys = moments[known]
    if moments.dtype.kind == "M":
        rounded = (moments[known].astype(f"datetime64[{unit}]") for unit in "YMWDh")
        keys = next((one for one in rounded if len(np.unique(one)) >= fewest), keys)
    distinct, codes = np.unique(keys, return_inverse=True)
    if len(distinct) > most:
        codes = time_blocks(codes, most)
    elif len(distinct) >= fewest and moments.dtype.kind == "M":  # a stub of a year would stand for a season
        first, *_, last = (sizes := np.bincount(codes)) < np.median(sizes) / 2
        codes = codes.clip(int(first), len(sizes) - 1 - last)
    return [known[codes == code] for code in np.unique(codes)]


def middles(moments: Array, groups: Sequence[Array]) -> Array:
    return np.array([np.sort(moments[rows])[len(rows) // 2] for rows in groups])


def _profiles(
    model: TableModel, inputs: Inputs, rows: int, column: Column, cells: pd.Series
) -> list[PartialDependence]:
    linear, found = model.linear(), []
    for by, values, groups in GROUPINGS[column.kind](cells):
        if by in ("level", "word"):  # a rare one could be someone's own
            shown = [k for k, group in enumerate(groups) if len(group) >= model.encoder.min_frequency]
            values, groups = [values[k] for k in shown], [groups[k] for k in shown]
        if len(groups) < 2:
            continue
        donors = np.concatenate([np.resize(group, rows) for group in groups])
        changed = _with_cells(model, inputs, np.tile(np.arange(rows), len(groups)), column, donors)
        shape = len(groups), rows, -1
        ours = model.outputs(changed).reshape(shape).mean(axis=1)
        theirs = linear.outputs(changed).reshape(shape).mean(axis=1) if linear else None
        deciles = np.nanquantile(cells, np.arange(1, 10) / 10) if by == "number" else np.empty(0)
        found.append(PartialDependence(column, by, np.array(values), ours, theirs, deciles))
    largest = max((one.swing for one in found), default=0)
    return [
        _telling_words(one) if one.by == "word" else one
        for one in found
        if one.by not in CYCLES or one.swing > FAINT * largest
    ]


def _with_cells(model: TableModel, inputs: Inputs, rows: Array, column: Column, donors: Array) -> Inputs:
    """These rows, each with its donor's cell in one column."""
    changed = inputs.take(rows)
    if column.name in inputs.strings:
        codes, names = inputs.strings[column.name]
        changed.strings[column.name] = Levels(codes[donors], names)
    else:
        j = numeric_columns(model.columns).index(column)
        changed.numbers[:, j] = inputs.numbers[donors, j]
    return changed


def _of_numbers(cells: pd.Series) -> Iterator[Groups]:
    """Only values that occur, spread both by rank and by size, so that a skewed column is covered."""
    values, first = np.unique(cells.to_numpy(float), return_index=True)
    kept = np.flatnonzero(np.isfinite(values))
    if len(kept) > POINTS:
        by_rank = np.nanquantile(cells, np.linspace(TAIL, 1 - TAIL, POINTS // 2), method="nearest")
        low, high = by_rank[[0, -1]] if by_rank[0] < by_rank[-1] else values[kept[[0, -1]]]
        kept = np.unique(np.searchsorted(values, [*by_rank, *np.linspace(low, high, POINTS // 2)]))
    yield Groups("number", values[kept], first[kept, None])


def _of_dates(cells: pd.Series) -> Iterator[Groups]:
    dates = cells.to_numpy("datetime64[ms]")
    groups = periods(dates, FEWEST_PERIODS, POINTS)
    yield Groups("date", middles(dates, groups), groups)
    for cycle, days in CYCLES.items():
        if groups and np.nanmax(dates) - np.nanmin(dates) >= np.timedelta64(2 * days, "D"):
            places = getattr(pd.DatetimeIndex(dates), cycle).to_numpy(float)
            values = np.unique(places[~np.isnan(places)]).astype(int)
            yield Groups(cycle, values, [np.flatnonzero(places == value) for value in values])


def _of_levels(cells: pd.Series) -> Iterator[Groups]:
    codes, names = pd.factorize(cells)
    found, counts = np.unique(codes, return_counts=True)
    commonest = found[np.argsort(-counts, kind="stable")[:LEVELS]]
    levels = [None if code < 0 else str(names[code]) for code in commonest]
    yield Groups("level", levels, [np.flatnonzero(codes == code) for code in commonest])


def _of_words(cells: pd.Series) -> Iterator[Groups]:
    texts = [set(WORD.findall(text.lower())) if isinstance(text, str) else set() for text in cells]
    counts = Counter(word for text in texts for word in sorted(text))
    words = [word for word, _ in counts.most_common(POINTS)]
    yield Groups("word", words, [np.flatnonzero([word in text for text in texts]) for word in words])


def _telling_words(profile: PartialDependence) -> PartialDependence:
    distance = np.abs(profile.outputs - np.median(profile.outputs, axis=0)).max(axis=1)
    kept = np.argsort(-distance, kind="stable")[:LEVELS]
    baseline = None if profile.baseline is None else profile.baseline[kept]
    return profile._replace(values=profile.values[kept], outputs=profile.outputs[kept], baseline=baseline)


GROUPINGS = {"numeric": _of_numbers, "date": _of_dates, "categorical": _of_levels, "text": _of_words}
