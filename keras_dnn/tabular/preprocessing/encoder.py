"""Raw columns → numbers → the matrix that the members read.

This is the only description of the encoding. Given arrays it computes, and given the symbols of
`graph/nodes.py` it records the graph that Keras and ONNX run. So it keeps to a few NumPy functions.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.tables import Column
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns
from keras_dnn.tabular.preprocessing.lookups import Lookup, Text, add_up, as_code, look_up
from scratch_ref.notation import Array

BEND = 3.0  # a scaled number approaches ±BEND smoothly, so that no outlier can swamp a unit
ONE_HOT_WIDTH = 1024  # for the levels of all columns together
HUGE = float(np.finfo(float).max)
# In ranges of the training values: a trend goes on this far past them, and has faded out again by here.
TREND_ENDS, TREND_FADES = 2.0, 10.0


class Ramp(NamedTuple):
    """A piecewise-linear bin: climbs from 0 to 1 between `low` and `high`, then is centred and doubled."""

    low: float
    high: float
    mean: float

    def at(self, values: Array) -> Array:
        return np.asarray(2 * (np.clip((values - self.low) / (self.high - self.low), 0, 1) - self.mean))


class Number(NamedTuple):
    name: str
    centre: float  # also stands in for a missing value
    scale: float  # 0 for a constant: the network has learnt nothing about it, so it must never move
    has_gaps: bool
    ramps: tuple[Ramp, ...] = ()
    low: float = -HUGE  # the members see a value beyond those of training as the nearest of them
    high: float = HUGE

    def muted(self) -> "Number":
        """Return it as a constant 0, so that the members cannot read it."""
        return Number(self.name, 0.0, 0.0, False, (), 0.0, 0.0)


class Category(NamedTuple):
    name: str
    levels: tuple[str, ...]  # each has a one-hot input; "" stands for a missing cell
    rare: tuple[str, ...] = ()  # seen in training, but encoded like an unseen level
    unseen: tuple[float, ...] = ()  # the inputs for a level that has none of its own; () for all zeros
    commonest: str | None = None

    def lookup(self) -> Lookup:
        table = np.eye(len(self.levels) + 1, len(self.levels), -1)
        table[0] = self.unseen or 0
        return Lookup(self.name, self.levels, tuple(level or "missing" for level in self.levels), table)


class Edge(NamedTuple):
    """An input that says how far a number lies beyond those of training, on one side."""

    number: int
    upper: bool


class Feature(NamedTuple):
    name: str
    column: str  # the original


def squash(z: Any) -> Any:
    z = clip(z, -1e9, 1e9)  # or its square could overflow
    return z / np.sqrt(1 + z * z * BEND**-2)


def clip(values: Any, low: Any, high: Any) -> Any:
    return np.minimum(np.maximum(values, low), high)


def quotient(whole: Any, divisor: int) -> Any:
    """Of two whole numbers. The half keeps a rounding error from tipping it over."""
    return np.floor((whole + 0.5) / divisor)


def day_in_year(day: Any) -> Any:
    """Counted from 0, in years of which every fourth ends a day late, as the Gregorian rules have it."""
    day = day - 146097 * quotient(day, 146097)  # the calendar repeats after 400 years
    year = quotient(day - quotient(day, 1460) + quotient(day, 36524) - quotient(day, 146096), 365)
    return day - (365 * year + quotient(year, 4) - quotient(year, 100))


def day_in_month(day: Any) -> Any:
    """From March on, five months take 153 days."""
    since_march = day_in_year(day + 719468)
    return since_march - quotient(153 * quotient(5 * since_march + 2, 153) + 2, 5)


Parts = dict[str, Callable[[Any], Any]]
DATE_PARTS: Parts = {  # of the days since Thursday, 1 January 1970
    "time": lambda days: days - 4,
    "day of year": lambda days: day_in_year(np.floor(days) + 719162),
    "day of month": lambda days: day_in_month(np.floor(days)),
    "weekday": lambda days: np.floor(days) + 3 - 7 * quotient(np.floor(days) + 3, 7),
    "hour": lambda days: (days - np.floor(days)) * 24,
}
CYCLE_PARTS: Parts = {  # of the turns of a clock
    "sine": lambda turns: np.sin(2 * np.pi * turns),
    "cosine": lambda turns: np.sin(2 * np.pi * (turns + 0.25)),
}


def parts_of(column: Column) -> Parts:
    return DATE_PARTS if column.kind == "date" else CYCLE_PARTS if column.period else {}


def number_features(columns: Sequence[Column], learnt: Sequence[Lookup | Text] = ()) -> list[Feature]:
    """What `Encoder.to_numbers` returns."""
    features = []
    for column in numeric_columns(columns):
        names = [f"{column.name}: {part}" for part in parts_of(column)] or [column.name]
        features += [Feature(name, column.name) for name in names]
    return features + [Feature(f"{one.column}: {name}", one.column) for one in learnt for name in one.outputs]


def pick(values: Any, columns: Any) -> Any:
    return np.take(values, columns, axis=1)


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]
    numbers: tuple[Number, ...] = ()
    categories: tuple[Category, ...] = ()
    target_encodings: tuple[Lookup, ...] = ()  # for the columns with many levels
    texts: tuple[Text, ...] = ()
    bends: bool = True
    min_frequency: int = 3  # a level or word of fewer rows is not stored, as it could be someone's own
    # The members do not read these last inputs. They are for the model's linear part.
    edges: tuple[Edge, ...] = ()
    subject: Lookup | None = None

    def encode(self, inputs: Inputs) -> Any:
        """A row per example."""
        return self.to_matrix(self.to_numbers(inputs), inputs)

    def to_numbers(self, inputs: Inputs) -> Any:
        """The measurements, with dates and times in parts; then what levels and texts say of the target."""
        blocks = [self._measurements(inputs.numbers)] if self._measured else []
        blocks += [look_up(self.cells(inputs, lookup.column), lookup) for lookup in self.target_encodings]
        for text in self.texts:
            width = len(text.outputs)
            sums = [add_up(inputs.strings[text.column], terms) for terms in text.terms]
            first, *rest = (pick(s, range(width)) / np.sqrt(np.maximum(pick(s, [width]), 1)) for s in sums)
            blocks.append(sum(rest, first))
        return joined(blocks) if blocks else inputs.numbers

    @np.errstate(over="ignore")
    def to_matrix(self, numbers: Any, inputs: Inputs) -> Any:
        """Its blocks: scaled numbers, flags for gaps, one-hot levels, ramps, edges, the subject's offset."""
        blocks, gaps = [], None
        if self.numbers:
            centre, scale, low, high = self._scaling
            gaps = np.isnan(numbers)
            numbers = np.where(gaps, centre, numbers)
            scaled = ((clip(numbers, low, high) if self.bends else numbers) - centre) * scale
            blocks.append(squash(scaled) if self.bends else scaled)
        if self._gaps:
            blocks.append(np.where(pick(gaps, self._gaps), 1.0, 0.0))
        blocks += [look_up(inputs.strings[lookup.column], lookup) for lookup in self.one_hots]
        if self.bins:
            source, start, width, mean = self._ramps
            blocks.append(2 * (clip((pick(numbers, source) - start) / width, 0.0, 1.0) - mean))
        if self.edges:
            source, start, width = self._edges
            beyond = (pick(numbers, source) - start) / width
            fading = (beyond - TREND_ENDS) * (TREND_ENDS / (TREND_FADES - TREND_ENDS))
            blocks.append(clip(beyond, 0.0, TREND_ENDS) - clip(fading, 0.0, TREND_ENDS))
        if self.subject:
            blocks.append(look_up(self.cells(inputs, self.subject.column), self.subject))
        return joined(blocks)

    def cells(self, inputs: Inputs, name: str) -> Any:
        """A column as the keys of a lookup."""
        if name in inputs.strings:
            return inputs.strings[name]
        return as_code(pick(inputs.numbers, [[column.name for column in self._measured].index(name)]))

    def levels(self, name: str) -> set[str]:
        """Collect every level of a categorical column that is stored."""
        category = next(category for category in self.categories if category.name == name)
        lookups = [
            lookup for lookup in (*self.target_encodings, self.subject) if lookup and lookup.column == name
        ]
        return {*category.levels, *category.rare, *(str(key) for lookup in lookups for key in lookup.keys)}

    def _measurements(self, raw: Any) -> Any:
        blocks, plain = list[Any](), list[int]()
        for j, column in enumerate(self._measured if self._has_parts else ()):
            if parts := parts_of(column):
                blocks += [pick(raw, plain)] if plain else []
                values, plain = pick(raw, [j]) / np.float64(column.period or 1), []
                blocks += [part(values) for part in parts.values()]
            else:
                plain.append(j)
        return joined([*blocks, *([pick(raw, plain)] if plain else [])]) if blocks else raw

    @cached_property
    def features(self) -> list[Feature]:
        """What each column of the matrix holds."""
        return [Feature(*pair) for pair in self._features()]

    def _features(self) -> Iterator[tuple[str, str]]:
        numbers = number_features(self.columns, (*self.target_encodings, *self.texts))
        yield from numbers
        yield from ((f"{numbers[j].name} is missing", numbers[j].column) for j in self._gaps)
        for category in self.categories:
            yield from ((f"{category.name} = {one or 'missing'}", category.name) for one in category.levels)
        for number, (name, column) in zip(self.numbers, numbers, strict=True):
            yield from ((f"{name} from {low:.6g} to {high:.6g}", column) for low, high, _ in number.ramps)
        for j, upper in self.edges:
            yield f"{numbers[j].name} {'above' if upper else 'below'} those of training", numbers[j].column
        if self.subject:
            yield from number_features((), [self.subject])

    @cached_property
    def owners(self) -> Array:
        """For each column of the matrix, the position of its original among the columns in use."""
        position = {column.name: j for j, column in enumerate(in_use(self.columns))}
        return np.array([position[feature.column] for feature in self.features], np.intp)

    @cached_property
    def sources(self) -> Array:
        """For each input of the members, the number or (counting on) the category that it comes from."""
        count = len(self.numbers)
        one_hot = [count + j for j, category in enumerate(self.categories) for _ in category.levels]
        return np.array([*range(count), *self._gaps, *one_hot, *self._ramps[0]], np.intp)

    @property
    def width(self) -> int:
        return len(self.sources) + len(self.edges) + (len(self.subject.outputs) if self.subject else 0)

    @property
    def bins(self) -> int:
        return len(self._ramps[0])

    @cached_property
    def ramp_inputs(self) -> dict[tuple[int, Ramp], int]:
        """The column of the matrix for each ramp, by the position of its number and the ramp itself."""
        ramps = [(j, ramp) for j, number in enumerate(self.numbers) for ramp in number.ramps]
        return {key: k for k, key in enumerate(ramps, start=len(self.sources) - len(ramps))}

    @cached_property
    def one_hots(self) -> list[Lookup]:
        return [category.lookup() for category in self.categories if category.levels]

    @cached_property
    def _measured(self) -> list[Column]:
        return numeric_columns(self.columns)

    @cached_property
    def _has_parts(self) -> bool:
        return any(map(parts_of, self._measured))

    @cached_property
    def _gaps(self) -> list[int]:
        return [j for j, number in enumerate(self.numbers) if number.has_gaps]

    @cached_property
    def _scaling(self) -> Array:
        return np.array([(n.centre, n.scale, n.low, n.high) for n in self.numbers]).T.copy()

    @cached_property
    def _ramps(self) -> tuple[Array, ...]:
        ramps = [(j, *ramp) for j, number in enumerate(self.numbers) for ramp in number.ramps]
        source, low, high, mean = np.reshape(ramps, (-1, 4)).T.copy()
        return source.astype(np.intp), low, high - low, mean

    @cached_property
    def _edges(self) -> tuple[Array, ...]:
        source, upper = np.transpose(self.edges)
        low, high = self._scaling[2:, source]
        return source, np.where(upper, high, low), np.where(upper, high - low, low - high)


def joined(blocks: list[Any]) -> Any:
    return np.concatenate(blocks, axis=1) if blocks[1:] else blocks[0]
