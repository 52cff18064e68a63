"""Fit an `Encoder` to the training rows: scaling, one-hot levels, trend, target encodings and bins."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from keras_dnn.errors import InputError
from keras_dnn.tables import Levels
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.forecasting.detrending import without_time
from keras_dnn.tabular.model_selection.splitting import assign_folds
from keras_dnn.tabular.preprocessing.binning import SAMPLE_CELLS, with_bins
from keras_dnn.tabular.preprocessing.crossing import crossable_columns, find_crosses
from keras_dnn.tabular.preprocessing.encoder import (
    ONE_HOT_WIDTH,
    Category,
    Encoder,
    Feature,
    Number,
    hidden_number,
    number_features,
    parts_of,
)
from keras_dnn.tabular.preprocessing.inputs import numeric_columns
from keras_dnn.tabular.preprocessing.outliers import inlier_range
from keras_dnn.tabular.preprocessing.public_holidays import holiday_slopes, with_holidays
from keras_dnn.tabular.preprocessing.relevance import fit_relevance
from keras_dnn.tabular.preprocessing.target_encoding import (
    fit_target_encodings,
    level_block,
    level_means,
    text_block,
)
from keras_dnn.tabular.preprocessing.trend import TrendWeights, redundant_time_columns, trend_at, with_trend
from keras_dnn.threads import one_blas_thread
from scratch_ref.notation import Array

# A column with more levels is target-encoded, since so many one-hot inputs would be slow and overfit.
MANY_LEVELS = 64
# In such a column, a level keeps its one-hot input only with this many rows and this share of the table.
COMMON_ROWS = 20
COMMON_SHARE = 0.005
MOST_CODE_COLUMNS = 100  # in a table with more numeric columns, whole numbers are pixels or counts
SMOOTH_BINS = 16  # codes are target-encoded only for what they explain beyond a step function this coarse

TREE_FOLDS = 16  # each tree that rates the columns grows on half of them, so more make the trees differ more
# More classes than this are projected down at random, which saves time and blurs the rare ones.
MOST_TREE_OUTPUTS = 16
MOST_ENCODED_OUTPUTS = 32
ENCODED_CELLS = 4_000_000  # in one column's target encoding, so a long table gets fewer outputs
CHUNK_ROWS = 8192  # encoded at a time, which bounds memory


class Encoding(NamedTuple):
    """A fitted encoder, and what training needs beside it."""

    encoder: Encoder
    numbers: Array  # `encoder.to_numbers` of the training rows, but with out-of-fold target encodings
    relevance: Array  # from 0 to 1, for each input of the members
    trend: TrendWeights


@one_blas_thread()
def fit_encoder(dataset: Dataset, config: Config, random: np.random.Generator) -> Encoding:
    """Learn all the preprocessing from the training rows."""
    numbers = Encoder(dataset.columns).to_numbers(dataset.inputs)
    directions = config.directions(dataset)
    hidden: set[str | None] = set(redundant_time_columns(dataset))
    if dataset.subject_column not in directions:  # a monotone one gets no offsets, so the members read it
        hidden.add(dataset.subject_column)
    features = number_features(dataset.columns)
    encoder = Encoder(
        dataset.columns,
        tuple(with_directions(features, fit_numbers(features, numbers, hidden, random), directions)),
        fit_categories(dataset, config.min_frequency),
        clips_numbers=not config.is_linear,
        min_frequency=config.min_frequency,
    )
    trend: TrendWeights = {}
    if dataset.panel:
        encoder = without_time(encoder, dataset)
    else:
        encoder, trend = with_trend(encoder, numbers, dataset, config)
    if trend:
        dataset = dataset.minus_offset(trend_at(trend, encoder, numbers))
    if config.holidays:
        encoder, numbers = with_holidays(encoder, numbers, dataset, config.holidays)
        if dataset.classes is None and config.loss != "poisson":  # or an effect could not be added to ŷ
            effects = holiday_slopes(encoder, numbers, dataset)
            encoder = encoder.with_ramps(effects)
            dataset = dataset.minus_offset(trend_at(effects, encoder, numbers))
            trend |= effects
    encoder, numbers = with_target_encodings(encoder, numbers, dataset, random)

    if not encoder.width:
        if not encoder.categories:
            raise InputError("There is nothing to learn from: each column is an identifier or empty.")
        # No level repeats, so only the mean can be learnt. A network still needs one input.
        first, *others = encoder.categories
        encoder = replace(encoder, categories=(first._replace(levels=("",)), *others))

    if config.bins == 0:
        return Encoding(encoder, numbers, np.ones(encoder.width), trend)
    if config.has_tiny_budget:
        relevance = np.ones(len(encoder.numbers + encoder.categories))
    else:
        folds = assign_folds(dataset, random, TREE_FOLDS)
        target = dataset.scaled_target(MOST_TREE_OUTPUTS)
        relevance = fit_relevance(encoder, numbers, dataset.inputs, target, folds, random)
    encoder = with_bins(encoder, numbers, relevance, config, random)
    return Encoding(encoder, numbers, relevance[encoder.sources], trend)


def fit_numbers(
    features: list[Feature], numbers: Array, hidden: Collection[str | None], random: np.random.Generator
) -> tuple[Number, ...]:
    """Fit robust scaling: centre on the median, and divide by the interquartile range.

    Where that is 0, half the range takes its place. The features of `hidden` columns are encoded as 0.
    """
    rows, count = numbers.shape
    sample_size = min(rows, max(SAMPLE_CELLS // max(count, 1), 1000))
    sample = np.sort(numbers[random.choice(rows, sample_size, replace=False)].T, axis=1).astype(float)
    lowest = np.fmin.reduce(numbers)  # fmin and fmax skip NaN
    highest = np.fmax.reduce(numbers)
    has_missing = np.isnan(numbers.max(axis=0))  # whereas max passes it on

    fitted = []
    for j, (name, column) in enumerate(features):
        if column in hidden or np.isnan(highest[j]):
            fitted.append(hidden_number(name))
            continue
        values = sample[j][~np.isnan(sample[j])]
        if not len(values):  # the sample missed the few values that there are
            values = np.array([lowest[j]], float)
        quartile_positions = np.rint(np.array([0.25, 0.5, 0.75]) * (len(values) - 1)).astype(int)
        lower, median, upper = values[quartile_positions].tolist()
        # The ends come from all rows, since the sample may have missed an outlier.
        low, high = inlier_range(np.hstack([lowest[j], values[1:-1], highest[j]]))
        spread = upper - lower if upper > lower else high / 2 - low / 2
        scale = 1 / spread if spread > np.finfo(float).tiny else 0.0
        is_whole = not (values % 1).any()
        fitted.append(
            Number(name, median, scale, bool(has_missing[j]), low=low, high=high, is_whole=is_whole)
        )
    return tuple(fitted)


def with_directions(
    features: list[Feature], numbers: tuple[Number, ...], directions: Mapping[str, int]
) -> Iterator[Number]:
    """Mark the monotone columns' numbers. Of such a date only the time is kept, since the rest repeats."""
    for feature, number in zip(features, numbers, strict=True):
        direction = directions.get(feature.column, 0)
        if direction and feature.is_cyclical:
            yield hidden_number(number.name)
        else:
            yield number._replace(direction=direction)


def fit_categories(dataset: Dataset, min_frequency: int) -> tuple[Category, ...]:
    """Choose the levels that get a one-hot input: the commonest of all columns, up to ONE_HOT_WIDTH."""
    columns = {c.name: dataset.inputs.strings[c.name] for c in dataset.columns if c.kind == "categorical"}
    counts = {name: level_counts(cells) for name, cells in columns.items()}
    eligible = {name: eligible_counts(count) for name, count in counts.items()}
    # A level needs more rows than this. One that is seen once teaches nothing.
    count_threshold = max(min_frequency - 1, 1)
    ranked = np.sort(np.concatenate([[0], *eligible.values()]))[::-1]
    if len(ranked) > ONE_HOT_WIDTH:
        count_threshold = max(count_threshold, ranked[ONE_HOT_WIDTH])

    fitted = []
    for name, count in counts.items():
        levels = np.array(["", *columns[name].names], object)
        may_store = name != dataset.subject_column
        has_input = (eligible[name] > count_threshold) & may_store
        is_stored = (count >= min_frequency) & may_store
        is_stored[0] = count[0] > 0  # a missing value identifies nobody
        # Rare levels teach the network what all zeros mean. Without them, the average row is the safe guess.
        unseen = () if count[~has_input].any() else tuple((count[has_input] / count.sum()).tolist())
        commonest = levels[count.argmax()] if is_stored[count.argmax()] else None
        rare = tuple(levels[is_stored & ~has_input])
        fitted.append(Category(name, tuple(levels[has_input]), rare, unseen, commonest))
    return tuple(fitted)


def level_counts(cells: Levels) -> Array:
    """Count the missing cells, whose code is −1, and then the rows of each level."""
    return np.bincount(cells.codes + 1, minlength=len(cells.names) + 1)


def eligible_counts(counts: Array) -> Array:
    """Zero the counts of all but the common levels, in a column with many levels."""
    if np.count_nonzero(counts) <= MANY_LEVELS:
        return counts
    return np.where(counts >= max(COMMON_ROWS, COMMON_SHARE * counts.sum()), counts, 0)


def levels_without_input(category: Category, dataset: Dataset) -> int:
    """Count the levels that occur in the dataset, but have no one-hot input."""
    return len(pd.unique(dataset.inputs.strings[category.name].codes)) - len(category.levels)


def with_target_encodings(
    encoder: Encoder, numbers: Array, dataset: Dataset, random: np.random.Generator
) -> tuple[Encoder, Array]:
    """Target-encode the texts, the columns with many levels and pairs of columns, where that helps.

    Return the encoder, and `numbers` with the out-of-fold encodings appended.
    """
    strings = dataset.inputs.strings
    text_names = [column.name for column in dataset.columns if column.kind == "text"]
    never_encoded = {dataset.subject_column, *encoder.monotone_columns}  # an effect may go either way
    level_names = [name for name in high_cardinality_columns(encoder, dataset) if name not in never_encoded]
    crossable = crossable_columns(encoder, dataset)
    if not (text_names or level_names or len(crossable) > 1):
        return encoder, numbers

    outputs = int(np.clip(ENCODED_CELLS // dataset.rows, 4, MOST_ENCODED_OUTPUTS))
    residual = linear_residual(encoder, numbers, dataset, dataset.scaled_target(outputs), random)
    candidates = [text_block(name, strings[name], encoder.min_frequency, random) for name in text_names]
    for name in level_names:
        cells = encoder.cells(dataset.inputs, name)
        to_explain = residual if name in strings else without_smooth_part(cells, residual)
        candidates.append(level_block(name, cells, to_explain, encoder.min_frequency))
    blocks = [block for block in candidates if block]
    crosses = dict(find_crosses(encoder, dataset, crossable, residual))
    blocks += crosses.values()
    if not blocks:
        return encoder, numbers

    folds = assign_folds(dataset, random)
    lookups, texts, encoded = fit_target_encodings(blocks, residual, folds, dataset.weight, random)
    singles = len(lookups) - len(crosses)
    fitted = (replace(cross, lookup=lookup) for cross, lookup in zip(crosses, lookups[singles:], strict=True))
    has_lookup = {lookup.column for lookup in lookups}  # which stores the rare levels from now on
    encoder = replace(
        encoder,
        numbers=encoder.numbers + fit_numbers(number_features((), lookups + texts), encoded, (), random),
        categories=tuple(c._replace(rare=()) if c.name in has_lookup else c for c in encoder.categories),
        target_encodings=encoder.target_encodings + lookups[:singles],
        crosses=tuple(fitted),
        texts=texts,
    )
    return encoder, np.hstack([numbers, encoded])


def high_cardinality_columns(encoder: Encoder, dataset: Dataset) -> Iterator[str]:
    """Find the categories with many levels, and the columns of whole numbers that repeat as codes do."""
    for category in encoder.categories:
        without_input = levels_without_input(category, dataset)
        if without_input > 1 and without_input + len(category.levels) > MANY_LEVELS:
            yield category.name
    columns = numeric_columns(dataset.columns)
    if not encoder.clips_numbers or len(columns) > MOST_CODE_COLUMNS:
        return
    for column, values in zip(columns, dataset.inputs.numbers.T, strict=True):
        has_fractions = (values[:1000] % 1 > 0).any()
        if has_fractions or parts_of(column) or column.name == dataset.split.column:
            continue
        if MANY_LEVELS < len(pd.unique(values)) <= len(values) / 1.5:
            yield column.name


def linear_residual(
    encoder: Encoder, numbers: Array, dataset: Dataset, target: Array, random: np.random.Generator
) -> Array:
    """Subtract from the target a ridge regression on the numbers and the fully one-hot encoded categories."""
    one_hot = tuple(c for c in encoder.categories if levels_without_input(c, dataset) < 2)
    encoder = replace(encoder, categories=one_hot)
    if not 0 < encoder.width < dataset.rows / 10:  # the regression needs ten rows for each input
        return target - target.mean(axis=0)

    def matrix(rows: Array | slice) -> Array:
        return encoder.to_matrix(numbers[rows], dataset.inputs.take(rows))

    sample = random.permutation(dataset.rows)[: max(SAMPLE_CELLS // encoder.width, 10 * encoder.width)]
    ridge = Ridge().fit(matrix(sample), target[sample])
    chunks = [ridge.predict(matrix(slice(k, k + CHUNK_ROWS))) for k in range(0, dataset.rows, CHUNK_ROWS)]
    return target - np.concatenate(chunks).reshape(target.shape)


def without_smooth_part(codes: Array, residual: Array) -> Array:
    """Subtract the residual's mean over each range of neighbouring codes, which the bins learn anyway."""
    ranks = np.unique(codes.ravel(), return_inverse=True)[1]
    bins = ranks * SMOOTH_BINS // (ranks.max() + 1)
    return residual - level_means(bins, residual)[bins]
