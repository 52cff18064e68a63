"""Summarise how each column was distributed in training, as a histogram that the model file may hold."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from keras_dnn.tables import Column
from keras_dnn.tables.identifiers import TIME, name_words
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.model import Histogram, TableModel
from keras_dnn.tabular.model_selection.splitting import groups_of
from keras_dnn.tabular.preprocessing.encoder import Category, Encoder, Number, parts_of
from keras_dnn.tabular.preprocessing.inputs import Inputs
from keras_dnn.tabular.preprocessing.lookups import codes_and_names
from scratch_ref.notation import Array

QUANTILES = np.array([0.02, *np.arange(1, 10) / 10, 0.98])  # more bins see finer shifts, and reveal more
ZERO_BIN = (-1e-300, 0.0)  # 0 has a bin of its own, since broken exports fill columns with it
ROUNDING = 1e-3  # of a number's range. A value so near to an edge may have been rounded across it.
SAMPLE_ROWS = 20_000  # are plenty for a dozen bins
TAIL_ROWS = 10  # must differ from the median, for a column's range to say what is far outside
BLOCKS = (10, 40, 160, 640, 2560)  # that the rows are cut into, to measure how they depend on each other
BLOCK_CELLS = 2**22  # blocks × bins, which bounds memory
CLOCK_CORRELATION = 0.95  # with its own sorted values. Any lower, and a season would pass for a clock.
# What is assumed of a model without histograms. Fewer rows, or larger subjects, raise fewer alarms.
ASSUMED_ROWS = 100
ASSUMED_SUBJECT_ROWS = 10
ASSUMED_RANGE = 30  # interquartile ranges to either side of the median, if the range was not stored either
MOST_UNKNOWN = 0.95  # the share of blanks or of rare levels, where training is only known to have had some


def monitored_columns(model: TableModel) -> list[Column]:
    """Select the columns that can drift. New times, subjects and series are what a model is for."""
    encoder = model.encoder
    exempt = {model.split.column}
    if encoder.history:
        exempt.update(encoder.history.panel.time, encoder.history.panel.series)
    return [column for column in model.columns if column.kind != "ignored" and column.name not in exempt]


class Bins:
    """The bins of one column, in the order of a `Histogram`. A category has no `edges`."""

    def __init__(self, encoder: Encoder, name: str, edges: tuple[float, ...] | None = ()) -> None:
        self.name = name
        self.edges = edges
        numeric_names = list(encoder.numbers_by_column)
        self.position = numeric_names.index(name) if name in numeric_names else None  # in `Inputs.numbers`
        self.levels = sorted(encoder.levels(name) - {""}) if edges is None else []
        self.bin_of_level = {level: k for k, level in enumerate(["", *self.levels])}
        self.size = len(edges or self.levels) + 2

    def values(self, inputs: Inputs) -> Array:
        """Give the column's numbers or, for a text, its lengths. A blank is NaN."""
        if self.position is not None:
            return inputs.numbers[:, self.position].astype(float)
        codes, texts = codes_and_names(inputs.strings[self.name])
        return np.array([len(text) or np.nan for text in texts])[codes]

    def of(self, inputs: Inputs) -> Array:
        """Find each row's bin."""
        if self.edges is None:
            codes, levels = codes_and_names(inputs.strings[self.name])
            return np.array([self.bin_of_level.get(level, self.size - 1) for level in levels])[codes]
        values = self.values(inputs)
        # With so few edges, counting those below a value is quicker than a binary search. NaN is above none.
        is_above = values > np.array(self.edges)[:, None]
        return is_above.sum(axis=0, dtype=np.uint8) + ~np.isnan(values)

    def count(self, inputs: Inputs) -> Array:
        """Count the rows in each bin."""
        return np.bincount(self.of(inputs), minlength=self.size)


def shares_of(counts: Array) -> Array:
    """Give the blanks' share of all rows, and then each other bin's share of the filled rows."""
    return np.append(counts[0] / max(counts.sum(), 1), counts[1:] / max(counts[1:].sum(), 1))


def with_tails(bins: Array, edges: tuple[float, ...] | None) -> Array:
    """Append the total up to each edge to the bins' counts or shares, along the last axis."""
    if not edges:
        return bins
    return np.concatenate([bins, bins[..., 1:-1].cumsum(axis=-1)], axis=-1)


def fit_histograms(model: TableModel, dataset: Dataset) -> tuple[Histogram, ...]:
    """Count the training rows in each column's bins. A count below `min_frequency` is not kept."""
    encoder = model.encoder
    orders = _row_orders(encoder, dataset)
    in_time = bool(orders) and dataset.split.kind != "group"
    sample = orders[0] if orders else np.random.default_rng(0).permutation(dataset.rows)
    sampled = dataset.inputs.take(sample[:: dataset.rows // SAMPLE_ROWS + 1])

    def histogram(column: Column) -> Histogram:
        name = column.name
        edges = None
        limits: tuple[float, ...] = ()
        if column.kind != "categorical" or _names_time(name):
            edges, limits = _fit_edges(encoder, column, Bins(encoder, name).values(sampled), in_time)
        bins = Bins(encoder, name, edges)
        row_bins = bins.of(dataset.inputs)
        counts = np.bincount(row_bins, minlength=bins.size)
        is_too_few = (counts > 0) & (counts < encoder.min_frequency)
        counts[is_too_few] = encoder.min_frequency // 2
        shares = shares_of(counts)
        if edges is None:
            # The Good-Turing estimate: each row of a barely stored level would itself have been new.
            shares[-1] += shares[1:-1][counts[1:-1] == encoder.min_frequency].sum()
        effects = _design_effects(row_bins, orders, len(counts), edges)
        return Histogram(name, int(counts.sum()), tuple(shares.round(6).tolist()), edges, limits, effects)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return tuple(pool.map(histogram, monitored_columns(model)))


def _row_orders(encoder: Encoder, dataset: Dataset) -> list[Array]:
    """List the orders in which rows that resemble each other lie side by side: by subject, time or series."""
    keys = [Bins(encoder, c.name).values(dataset.inputs) for c in dataset.columns if c.kind == "date"][:1]
    if dataset.split.kind == "time":
        keys = [groups_of(dataset)]
    elif dataset.split.kind == "group":  # the subjects come in random order
        keys = [np.random.default_rng(0).permutation(dataset.rows)[groups_of(dataset)]]
    if encoder.history:
        keys.append(encoder.locate(dataset.inputs)[0][:, 0])
    return [np.argsort(key, kind="stable") for key in keys]


@np.errstate(all="ignore")
def _fit_edges(
    encoder: Encoder, column: Column, values: Array, in_time: bool
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Place the edges of a column's bins. Also return its range, if that says what is far outside."""
    values = values[~np.isnan(values)]
    if not len(values) or column.kind in ("date", "categorical"):  # only their blanks are counted
        return (), ()
    ordered = np.sort(values)
    edges = set(_quantile_edges(ordered, encoder.min_frequency))
    if column.kind == "text" or column.period:
        return tuple(sorted(edges)), ()

    (number,) = encoder.numbers_by_column[column.name]
    if _is_calendar(number) or (in_time and np.corrcoef(values, ordered)[0, 1] > CLOCK_CORRELATION):
        return _clock_edges(number), ()
    has_tail = np.count_nonzero(values != number.centre) >= TAIL_ROWS
    edges.update(ZERO_BIN, _widened(number.low, number.high))
    return tuple(sorted(edges)), (number.low, number.high) if has_tail and number.scale else ()


def _quantile_edges(ordered: Array, fewest: int) -> Iterator[float]:
    """Yield edges near the QUANTILES of sorted values, with at least `fewest` values in every bin."""
    previous = 0
    for end in np.searchsorted(ordered, ordered[(QUANTILES * len(ordered)).astype(int)], "right"):
        if previous + fewest <= end <= len(ordered) - fewest:
            # Halfway between two values, so that rounding moves neither across.
            yield float(ordered[end - 1] / 2 + ordered[end] / 2)
            previous = end


def _names_time(name: str) -> bool:
    """Tell whether a name is nothing but a word such as "month". A plural is a duration."""
    words = name_words(name)
    return bool(TIME.fullmatch(words)) and not words.endswith("s")


def _is_calendar(number: Number) -> bool:
    """Tell whether a number is named as a time, or holds only years, or months or days such as 20240131."""
    holds_years = any(1800 * unit <= number.low and number.high < 2100 * unit for unit in (1, 100, 10_000))
    return holds_years or _names_time(number.name)


def _clock_edges(number: Number) -> tuple[float, ...]:
    """Give a column that rises with time one edge, far below its start. It may go on rising."""
    return (number.low - abs(number.low) / 2,)


def _widened(low: float, high: float) -> tuple[float, float]:
    """Widen a range by what rounding may add."""
    margin = (ROUNDING * high - ROUNDING * low) or ROUNDING * abs(high)
    return low - margin, high + margin


def _design_effects(
    bins: Array, orders: list[Array], size: int, edges: tuple[float, ...] | None
) -> tuple[float, ...]:
    """Estimate how many neighbouring rows say as much as one independent row, about each bin and tail.

    This is the method of batch means: the variance of a count between blocks of rows, over the binomial one.
    Short blocks show a weekday's or a subject's runs, and long ones a season's, so the largest ratio is kept.
    """
    ratios = []
    for order, blocks in product(orders, BLOCKS):
        length = len(bins) // blocks
        if length > 1 and blocks * size < BLOCK_CELLS:
            cells = np.repeat(np.arange(blocks) * size, length) + bins[order[: blocks * length]]
            counts = with_tails(np.bincount(cells, minlength=blocks * size).reshape(blocks, size), edges)
            mean = counts.mean(axis=0)
            ratios.append(counts.var(axis=0, ddof=1) / (mean * (1 - mean / length)).clip(1e-9))
    if not ratios:
        return ()
    effects = np.max(ratios, axis=0)
    # An empty bin shows nothing. It gets the column's least effect, since one new subject may fill it.
    least = min(effects[effects > 0], default=1)
    return tuple(effects.clip(max(least, 1)).round(1).tolist())


def assumed_histograms(model: TableModel) -> Iterator[Histogram]:
    """Work out the most that each bin can have held, from the encoder of a model that has no histograms."""
    encoder = model.encoder
    categories = {category.name: category for category in encoder.categories}
    half = 1.0 if model.split.kind == "time" else 0.5  # a season may lie wholly on one side of the median
    effect = ASSUMED_SUBJECT_ROWS if model.split.kind == "group" else 1
    for column in monitored_columns(model):
        name = column.name
        histogram = Histogram(name, ASSUMED_ROWS * effect, (), None, design_effects=(effect,))
        if name in categories and not _names_time(name):
            yield histogram._replace(shares=_assumed_levels(encoder, categories[name], half))
        for number in encoder.numbers_by_column.get(name, [])[:1]:
            if number.scale:
                yield _with_assumed_bins(histogram, column, number, half)


def _assumed_levels(encoder: Encoder, category: Category, half: float) -> tuple[float, ...]:
    """Bound each level's share. Only the commonest can have had more than `half` of the rows."""
    most = {
        level: 1.0 if category.commonest in (level, None) else half for level in encoder.levels(category.name)
    }
    if category.unseen and half < 1:  # the levels' shares, which it holds if none was rare
        most = dict(zip(category.levels, category.unseen, strict=True))
    blank = most.pop("", 0.0)
    levels = [most[level] / (1 - blank or 1) for level in sorted(most)]
    return blank, *levels, 0.0 if category.unseen else MOST_UNKNOWN


def _with_assumed_bins(histogram: Histogram, column: Column, number: Number, half: float) -> Histogram:
    """Bound a number's shares: none outside its range, and `half` to either side of its median."""
    blank = MOST_UNKNOWN * number.has_gaps
    if parts_of(column):
        return histogram._replace(edges=(), shares=(blank, 1.0))
    reach = ASSUMED_RANGE / number.scale
    low, high = (
        (number.low, number.high) if number.has_range else (number.centre - reach, number.centre + reach)
    )
    if _is_calendar(number):
        return histogram._replace(edges=_clock_edges(number), shares=(blank, 0.0 if low else 1.0, 1.0))
    start, end = _widened(low, high)
    rounding = min(low - start, ROUNDING / number.scale)
    edges = start, number.centre - rounding, number.centre + rounding, end
    return histogram._replace(edges=edges, shares=(blank, 0.0, half, 1.0, half, 0.0), limits=(low, high))
