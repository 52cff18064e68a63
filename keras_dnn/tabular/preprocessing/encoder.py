"""Encode raw columns as the matrix that the ensemble's members read.

There are two steps. `to_numbers` splits dates into parts, and target-encodes texts, crosses and columns with
many levels. `to_matrix` scales those numbers, and adds missing-value flags, one-hot levels and bins.

The same code serves prediction and export. Given arrays it computes, and given the symbolic nodes of
`export/graph.py` it records the graph that Keras and ONNX run. Two rules follow:

- Use only the few NumPy functions that those nodes support.
- A saved encoder must go on giving the same numbers, up to rounding. The operations are free to change, but
  new behaviour needs a new field, whose default is the old behaviour.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from keras_dnn.tables import Column
from keras_dnn.tabular.preprocessing.history import HISTORY_INPUTS, SeriesHistory
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns
from keras_dnn.tabular.preprocessing.lookups import Cross, Lookup, Text, as_code, look_up, sum_terms
from scratch_ref import Architecture
from scratch_ref.notation import Array

# A scaled number approaches ± this smoothly. Higher keeps more of the tails, but lets outliers swamp a unit.
SOFT_CLIP_LIMIT = 3.0
# One-hot inputs for all columns together. More give rarer levels an input, and slow every member down.
ONE_HOT_WIDTH = 1024
FLOAT_MAX = float(np.finfo(float).max)
# Extrapolation is linear for so many widths of the training range. It then fades, since a value so far out
# is more likely an error than a forecast.
EXTRAPOLATION_PEAK = 2.0


class Ramp(NamedTuple):
    """One bin of a piecewise-linear encoding.

    It climbs from 0 at `low` to 1 at `high`, and is then centred on `mean` and doubled.
    """

    low: float
    high: float
    mean: float

    def at(self, values: Array) -> Array:
        """Evaluate the ramp at these values."""
        return 2 * (np.clip((values - self.low) / (self.high - self.low), 0, 1) - self.mean)


RampKey = tuple[int, Ramp]  # the position of a number in `Encoder.numbers`, and one of its ramps


class Number(NamedTuple):
    """How one numeric feature is imputed, clipped, scaled and binned."""

    name: str
    centre: float  # the median, which also fills in a missing value
    scale: float  # 0 for a constant: the network has learnt nothing about it, so it must never move
    has_gaps: bool  # whether training saw missing values, so that it gets a missing-value flag
    ramps: tuple[Ramp, ...] = ()
    low: float = -FLOAT_MAX  # the training range, to which values are clipped
    high: float = FLOAT_MAX
    is_whole: bool = False  # whether training saw only whole numbers
    direction: int = 0  # 1 if ŷ may not fall as it rises, and −1 if ŷ may not rise

    @property
    def has_range(self) -> bool:
        """Whether it varied in training, over a known range. Model files of format 1 stored no range."""
        return self.scale != 0 and self.high != FLOAT_MAX


def hidden_number(name: str) -> Number:
    """Make a number that is always encoded as 0, so that the members cannot read it."""
    return Number(name, centre=0.0, scale=0.0, has_gaps=False, low=0.0, high=0.0)


class Category(NamedTuple):
    """How one categorical column is one-hot encoded."""

    name: str
    levels: tuple[str, ...]  # each has a one-hot input; "" stands for a missing cell
    rare: tuple[str, ...] = ()  # seen in training, but encoded like an unseen level
    unseen: tuple[float, ...] = ()  # the inputs for a level that has none of its own; () for all zeros
    commonest: str | None = None

    def lookup(self) -> Lookup:
        """Build the one-hot table: a row for unseen levels, above an identity matrix."""
        table = np.eye(len(self.levels) + 1, len(self.levels), -1)
        table[0] = self.unseen or 0
        return Lookup(self.name, self.levels, tuple(level or "missing" for level in self.levels), table)


class Edge(NamedTuple):
    """An input for extrapolation: how far a number lies beyond one end of its training range."""

    number: int  # its position in `Encoder.numbers`
    upper: bool
    # The distance beyond the end, in widths of the range, at which this input is back to 0.
    faded_at: float = 10.0  # files of format 2 do not store it, and all used this value


class Feature(NamedTuple):
    """The name of an encoded input, and the raw column that it comes from."""

    name: str
    column: str

    @property
    def is_cyclical(self) -> bool:
        """Whether it is a part of a date or a cycle that repeats, such as the weekday."""
        return self.name not in (self.column, f"{self.column}: time")


def take_columns(values: Any, columns: Any) -> Any:
    """Select columns by position, like `values[:, columns]`, in a way that a graph can record."""
    return np.take(values, columns, axis=1)


def concatenate_columns(blocks: list[Any]) -> Any:
    """Concatenate matrices side by side. A single one is passed through, and adds nothing to a graph."""
    return np.concatenate(blocks, axis=1) if len(blocks) > 1 else blocks[0]


def soft_clip(z: Any) -> Any:
    """Squash values smoothly into ±SOFT_CLIP_LIMIT. Those near 0 hardly change."""
    z = np.clip(z, -1e9, 1e9)  # or its square could overflow
    return z / np.sqrt(1 + z * z * SOFT_CLIP_LIMIT**-2)


def floor_divide(whole: Any, divisor: int) -> Any:
    """Divide whole numbers that are held as floats. The added half guards against rounding errors."""
    return np.floor((whole + 0.5) / divisor)


# The date arithmetic below counts in years of which every fourth ends with a leap day. Four years have 1,460
# days before that leap day, a century has 36,524, and the calendar repeats after 400 years, or 146,097 days.
def day_in_year(day: Any) -> Any:
    """Find the day within its year, from 0, given the days since the start of a 400-year cycle."""
    day = day - 146097 * floor_divide(day, 146097)
    without_leap_days = day - floor_divide(day, 1460) + floor_divide(day, 36524) - floor_divide(day, 146096)
    year = floor_divide(without_leap_days, 365)
    return day - (365 * year + floor_divide(year, 4) - floor_divide(year, 100))


def day_in_month(day: Any) -> Any:
    """Find the day within its month, from 0, given the days since 1970.

    In a year that starts in March, the lengths of the months repeat every five months, or 153 days.
    """
    since_march = day_in_year(day + 719468)  # the days from 1 March of the year 0 to 1970
    month = floor_divide(5 * since_march + 2, 153)
    return since_march - floor_divide(153 * month + 2, 5)


Parts = dict[str, Callable[[Any], Any]]
DATE_PARTS: Parts = {  # functions of the days since Thursday, 1 January 1970
    "time": lambda days: days - 4,  # counted from a Monday
    "day of year": lambda days: day_in_year(np.floor(days) + 719162),  # the days from the year 1 to 1970
    "day of month": lambda days: day_in_month(np.floor(days)),
    "weekday": lambda days: np.floor(days) + 3 - 7 * floor_divide(np.floor(days) + 3, 7),  # Monday is 0
    "hour": lambda days: (days - np.floor(days)) * 24,
}
CYCLE_PARTS: Parts = {  # functions of the share of its period that a value, such as a time of day, has run
    "sine": lambda turns: np.sin(2 * np.pi * turns),
    "cosine": lambda turns: np.sin(2 * np.pi * (turns + 0.25)),  # a graph has no cosine
}


def parts_of(column: Column) -> Parts:
    """Give the features that a date or a cyclical column is split into. A plain number has none."""
    if column.kind == "date":
        return DATE_PARTS
    return CYCLE_PARTS if column.period else {}


def number_features(columns: Sequence[Column], learnt: Sequence[Lookup | Text] = ()) -> list[Feature]:
    """Name the outputs of `Encoder.to_numbers`: numeric and date columns, then the `learnt` encodings."""
    features = []
    for column in numeric_columns(columns):
        names = [f"{column.name}: {part}" for part in parts_of(column)] or [column.name]
        features += [Feature(name, column.name) for name in names]
    for encoding in learnt:
        features += [Feature(f"{encoding.column}: {name}", encoding.column) for name in encoding.outputs]
    return features


def encode_text(cells: Any, text: Text) -> Any:
    """Project the cells' TF-IDF vectors on the text's outputs, and add up those of words and n-grams."""
    width = len(text.outputs)
    sums = [sum_terms(cells, terms) for terms in text.terms]
    # The last column of a sum is the squared length of the TF-IDF vector, which this normalises to 1.
    first, *others = (
        take_columns(s, range(width)) / np.sqrt(np.maximum(take_columns(s, [width]), 1)) for s in sums
    )
    return sum(others, start=first)


@dataclass(frozen=True)
class Encoder:
    """The fitted preprocessing of a model. `fit_encoder` learns it."""

    columns: tuple[Column, ...]
    numbers: tuple[Number, ...] = ()  # one for each output of `to_numbers`
    categories: tuple[Category, ...] = ()
    target_encodings: tuple[Lookup, ...] = ()  # for the columns with many levels
    crosses: tuple[Cross, ...] = ()
    texts: tuple[Text, ...] = ()
    clips_numbers: bool = True  # and squashes them. A plain linear model only scales them.
    min_frequency: int = 3  # a level or word in fewer rows is not stored, as it could identify someone
    exact_inputs: bool = True  # whether a graph's inputs guard against float32, in `numeric_inputs.py`
    # The members do not read these last inputs. They are for the model's linear part.
    edges: tuple[Edge, ...] = ()
    subject: Lookup | None = None  # an offset for each subject of a group split
    history: SeriesHistory | None = None  # the levels of a forecasting model's series

    def encode(self, inputs: Inputs) -> Any:
        """Encode raw inputs as a matrix with a row per example."""
        return self.to_matrix(self.to_numbers(inputs), inputs)

    def to_numbers(self, inputs: Inputs) -> Any:
        """Compute the unscaled numeric features: numbers and parts of dates, then the `encodings`."""
        blocks = [self._split_into_parts(inputs.numbers)] if self._numeric_columns else []
        blocks += [look_up(self.cells(inputs, lookup.column), lookup) for lookup in self.target_encodings]
        for cross in self.crosses:
            codes = cross.codes([self.cells(inputs, name) for name in cross.columns])
            blocks.append(look_up(codes, cross.lookup))
        blocks += [encode_text(inputs.strings[text.column], text) for text in self.texts]
        return concatenate_columns(blocks) if blocks else inputs.numbers

    @np.errstate(over="ignore")
    def to_matrix(self, numbers: Any, inputs: Inputs) -> Any:
        """Build the matrix from the outputs of `to_numbers` and the categorical columns.

        Its blocks are, in order: scaled numbers, missing-value flags, one-hot levels, ramps, edges, and the
        subject's offset.
        """
        blocks = []
        if self.numbers:
            centre, scale, low, high = self._scaling
            is_missing = np.isnan(numbers)
            numbers = np.where(is_missing, centre, numbers)
            if self.clips_numbers:
                blocks.append(soft_clip((np.clip(numbers, low, high) - centre) * scale))
            else:
                blocks.append((numbers - centre) * scale)
            if self._flagged:
                blocks.append(np.where(take_columns(is_missing, self._flagged), 1.0, 0.0))
        blocks += [look_up(inputs.strings[lookup.column], lookup) for lookup in self.one_hots]
        if self.bins:
            source, start, width, mean = self._ramp_arrays
            blocks.append(2 * (np.clip((take_columns(numbers, source) - start) / width, 0.0, 1.0) - mean))
        if self.edges:
            source, start, width, fading_rate, most_fading = self._edge_arrays
            beyond = (take_columns(numbers, source) - start) / width
            fading = (beyond - EXTRAPOLATION_PEAK) * fading_rate
            blocks.append(np.clip(beyond, 0.0, EXTRAPOLATION_PEAK) - np.clip(fading, 0.0, most_fading))
        if self.subject:
            blocks.append(look_up(self.cells(inputs, self.subject.column), self.subject))
        if self.history:
            blocks += self.history.encode(*self.locate(inputs))
        return concatenate_columns(blocks)

    def locate(self, inputs: Inputs) -> tuple[Any, Any]:
        """Give each row's series and period, in a forecasting model."""
        history = cast(SeriesHistory, self.history)
        time_columns = [self.number(inputs, name) for name in history.panel.time]
        return history.locate(time_columns, [self.cells(inputs, name) for name in history.panel.series])

    def _split_into_parts(self, raw: Any) -> Any:
        """Replace each date or cyclical column by its parts."""
        if not self._has_parts:
            return raw
        columns = self._numeric_columns
        blocks = []
        for has_parts, run in groupby(range(len(columns)), lambda j: bool(parts_of(columns[j]))):
            if not has_parts:  # neighbouring plain numbers are copied in one operation
                blocks.append(take_columns(raw, list(run)))
                continue
            for j in run:
                values = take_columns(raw, [j]) / np.float64(columns[j].period or 1)
                blocks += [part(values) for part in parts_of(columns[j]).values()]
        return concatenate_columns(blocks)

    def cells(self, inputs: Inputs, name: str) -> Any:
        """Give a column's cells as keys for `look_up`: its levels, or its numbers as integer codes."""
        if name in inputs.strings:
            return inputs.strings[name]
        return as_code(self.number(inputs, name))

    def number(self, inputs: Inputs, name: str) -> Any:
        """Give a column of numbers or dates, as (rows, 1)."""
        position = [column.name for column in self._numeric_columns].index(name)
        return take_columns(inputs.numbers, [position])

    def levels(self, name: str) -> set[str]:
        """Collect every stored level of a categorical column."""
        category = next(category for category in self.categories if category.name == name)
        levels = {*category.levels, *category.rare}
        for lookup in self.lookups:
            if lookup.column == name:
                levels.update(map(str, lookup.keys))
        return levels

    def with_ramps(self, ramps: Iterable[RampKey]) -> "Encoder":
        """Return a copy in which these ramps are added to their numbers."""
        numbers = list(self.numbers)
        for j, ramp in ramps:
            if ramp not in numbers[j].ramps:
                numbers[j] = numbers[j]._replace(ramps=(*numbers[j].ramps, ramp))
        return replace(self, numbers=tuple(numbers))

    def constrained(self, arch: Architecture) -> Architecture:
        """Make a network on the first columns of the matrix monotone in those that have a direction."""
        if not self.directions.any():
            return arch
        return replace(arch, monotone=self.directions[: arch.layer_sizes[0]].tolist())

    @cached_property
    def directions(self) -> Array:
        """For each column of the matrix, 1 if ŷ may not fall as it rises, −1 if ŷ may not rise, or 0."""
        directions = np.zeros(self.width, int)
        directions[: len(self.numbers)] = [number.direction for number in self.numbers]
        for (j, _), k in self.ramp_inputs.items():
            directions[k] = directions[j]
        for k, (j, upper, _) in enumerate(self.edges, start=len(self.sources)):
            directions[k] = directions[j] if upper else -directions[j]
        return directions

    @cached_property
    def monotone_columns(self) -> dict[str, int]:
        """The direction of each raw column that has one."""
        by_column = self.numbers_by_column  # a date's first number is its time
        return {name: first.direction for name, (first, *_) in by_column.items() if first.direction}

    @cached_property
    def features(self) -> list[Feature]:
        """The name and the raw column of each column of the matrix."""
        numbers = number_features(self.columns, self.encodings)

        def derived(j: int, suffix: str) -> Feature:
            return Feature(f"{numbers[j].name} {suffix}", numbers[j].column)

        features = numbers + [derived(j, "is missing") for j in self._flagged]
        for lookup in self.one_hots:
            features += [Feature(f"{lookup.column} = {level}", lookup.column) for level in lookup.outputs]
        features += [derived(j, f"from {ramp.low:.6g} to {ramp.high:.6g}") for j, ramp in self._ramps]
        for j, upper, _ in self.edges:
            features.append(derived(j, "above those of training" if upper else "below those of training"))
        if self.subject:
            features += number_features((), [self.subject])
        if self.history:
            time = self.history.panel.time[0]
            features += [Feature(f"{time}: {name}", time) for name in HISTORY_INPUTS]
        return features

    @cached_property
    def owners(self) -> Array:
        """For each column of the matrix, the position of its raw column among the columns in use."""
        return self._positions(0)

    @cached_property
    def partners(self) -> Array:
        """The same as `owners`, except that a cross belongs to its second column and not to its first."""
        return self._positions(1)

    def _positions(self, side: int) -> Array:
        position = {column.name: j for j, column in enumerate(in_use(self.columns))}
        position |= {cross.lookup.column: position[cross.columns[side]] for cross in self.crosses}
        return np.array([position[feature.column] for feature in self.features], np.intp)

    @cached_property
    def sources(self) -> Array:
        """For each input that the members read, its position in `numbers + categories`."""
        count = len(self.numbers)
        one_hot = [count + j for j, category in enumerate(self.categories) for _ in category.levels]
        return np.array([*range(count), *self._flagged, *one_hot, *self._ramp_arrays[0]], np.intp)

    @property
    def width(self) -> int:
        """The number of columns in the matrix."""
        offsets = len(self.subject.outputs) if self.subject else 0
        return len(self.sources) + len(self.edges) + offsets + (len(HISTORY_INPUTS) if self.history else 0)

    @property
    def bins(self) -> int:
        """The number of ramps, over all numbers."""
        return len(self._ramps)

    @cached_property
    def ramp_inputs(self) -> dict[RampKey, int]:
        """The column of the matrix that holds each ramp."""
        return {key: k for k, key in enumerate(self._ramps, start=len(self.sources) - self.bins)}

    @cached_property
    def one_hots(self) -> list[Lookup]:
        """The one-hot table of each category that has any inputs."""
        return [category.lookup() for category in self.categories if category.levels]

    @cached_property
    def numbers_by_column(self) -> dict[str, list[Number]]:
        """The scaling of each numeric column, or of each part of a date or a cyclical column."""
        numbers: dict[str, list[Number]] = {}
        for feature, number in zip(number_features(self.columns), self.numbers, strict=False):
            numbers.setdefault(feature.column, []).append(number)
        return numbers

    @property
    def encodings(self) -> list[Lookup | Text]:
        """The learnt tables whose outputs follow the raw numbers in `to_numbers`."""
        return [*self.target_encodings, *(cross.lookup for cross in self.crosses), *self.texts]

    @property
    def lookups(self) -> list[Lookup]:
        """The learnt tables that are keyed by a column's levels or codes."""
        digits = [lookup for cross in self.crosses for lookup in cross.digits]
        if self.history:
            digits += self.history.digits
        return [*self.target_encodings, *filter(None, [self.subject]), *digits]

    @cached_property
    def joint_columns(self) -> set[str]:
        """The columns that share an input with another, in a cross or in a series' level."""
        names = {name for cross in self.crosses for name in cross.columns}
        if self.history:
            names.update(self.history.panel.time + self.history.panel.series)
        return names

    @property
    def tables(self) -> dict[str, Any]:
        """The learnt tables, under the names of their layers, by which they are found in a model file."""
        tables: dict[str, Any] = {}
        for j, lookup in enumerate(self.target_encodings, start=1):
            tables[f"table_levels{j}"] = lookup
        for j, cross in enumerate(self.crosses, start=1):
            tables[f"table_cross{j}"] = cross.lookup
        for j, text in enumerate(self.texts, start=1):
            for k, terms in enumerate(text.terms, start=1):
                tables[f"table_text{j}_{k}"] = terms
        if self.subject:
            tables["table_subjects"] = self.subject
        if self.history:
            tables["table_history"] = self.history
        return tables

    # The rest is derived from the fields, and cached so that encoding a single row stays fast.

    @cached_property
    def _numeric_columns(self) -> list[Column]:
        return numeric_columns(self.columns)

    @cached_property
    def _has_parts(self) -> bool:
        return any(map(parts_of, self._numeric_columns))

    @cached_property
    def _flagged(self) -> list[int]:
        """The positions of the numbers that have a missing-value flag."""
        return [j for j, number in enumerate(self.numbers) if number.has_gaps]

    @cached_property
    def _scaling(self) -> Array:
        """Four rows: each number's centre, scale, low and high."""
        return np.array([(n.centre, n.scale, n.low, n.high) for n in self.numbers]).T.copy()

    @cached_property
    def _ramps(self) -> list[RampKey]:
        return [(j, ramp) for j, number in enumerate(self.numbers) for ramp in number.ramps]

    @cached_property
    def _ramp_arrays(self) -> tuple[Array, ...]:
        """Each ramp's number, start, width and mean."""
        source, low, high, mean = np.reshape([(j, *ramp) for j, ramp in self._ramps], (-1, 4)).T.copy()
        return source.astype(np.intp), low, high - low, mean

    @cached_property
    def _edge_arrays(self) -> tuple[Array, ...]:
        """Each edge's number, its end of the range, the width (negative downwards) and how it fades."""
        source, upper, faded_at = map(np.array, zip(*self.edges, strict=True))
        low, high = self._scaling[2:, source]
        start = np.where(upper, high, low)
        width = np.where(upper, high - low, low - high)
        fading_rate = EXTRAPOLATION_PEAK / (faded_at - EXTRAPOLATION_PEAK)
        # Fading would turn a monotone number's effect round, so that one stays at its peak.
        most_fading = np.where(self.directions[source], 0.0, EXTRAPOLATION_PEAK)
        return source, start, width, fading_rate, most_fading
