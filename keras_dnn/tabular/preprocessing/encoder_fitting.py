"""Learn an encoder from the training rows."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from keras_dnn.errors import InputError
from keras_dnn.tables import Levels
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.model_selection.splitting import FOLDS, assign_folds, groups_of
from keras_dnn.tabular.preprocessing.binning import SAMPLE_CELLS, fit_tree_splits, with_bins
from keras_dnn.tabular.preprocessing.encoder import (
    ONE_HOT_WIDTH,
    Category,
    Encoder,
    Feature,
    Number,
    number_features,
    parts_of,
)
from keras_dnn.tabular.preprocessing.inputs import numeric_columns
from keras_dnn.tabular.preprocessing.outliers import inlier_range
from keras_dnn.tabular.preprocessing.target_encoding import (
    SparseColumn,
    fit_target_encodings,
    level_block,
    level_sums,
    text_block,
)
from keras_dnn.tabular.preprocessing.trend import Slopes, trend_at, with_trend
from scratch_ref.notation import Array

MANY_LEVELS = 64  # in a column with more, the levels get effects, and only the common ones their own input
COMMON_ROWS, COMMON_SHARE = 20, 0.005
SURVEY_FOLDS = 16
SURVEY_OUTPUTS, EFFECT_OUTPUTS, EFFECT_CELLS = 16, 32, 4_000_000  # more classes than fit are mixed down
CHUNK_ROWS = 8192


class Encoding(NamedTuple):
    encoder: Encoder
    numbers: Array  # of the training rows, with the effects as they are out of fold
    relevance: Array  # of each input of the members
    trend: Slopes


def fit_encoder(dataset: Dataset, config: Config, random: np.random.Generator) -> Encoding:
    columns, inputs, subject = dataset.columns, dataset.inputs, dataset.subject
    numbers = Encoder(columns).to_numbers(inputs)
    levels = {c.name: inputs.strings[c.name] for c in columns if c.kind == "categorical"}
    encoder = Encoder(
        columns,
        fit_numbers(number_features(columns), numbers, {subject, *redundant_time_columns(dataset)}, random),
        fit_categories(levels, subject, config.min_frequency),
        bends=not config.is_linear,
        min_frequency=config.min_frequency,
    )
    encoder, trend = with_trend(encoder, numbers, dataset, config)
    if trend:
        dataset = dataset.less(trend_at(trend, encoder, numbers))
    encoder, numbers = with_target_encodings(encoder, numbers, dataset, random)
    if not encoder.width:  # nothing repeats, so all that can be learnt is the mean
        lone = next((category for category in encoder.categories), None)
        if lone is None:
            raise InputError("There is nothing to learn from: each column is an identifier or empty.")
        encoder = replace(encoder, categories=(lone._replace(levels=("",)), *encoder.categories[1:]))

    relevance = np.ones(len(encoder.numbers) + len(encoder.categories))
    if config.bins != 0:
        folds = assign_folds(dataset, random, SURVEY_FOLDS)
        cuts = fit_tree_splits(encoder, numbers, inputs, dataset.signal(SURVEY_OUTPUTS), folds, random)
        encoder = with_bins(encoder, numbers, cuts, None if config.bins == "auto" else config.bins, random)
        relevance = cuts.relevance(len(relevance))
    return Encoding(encoder, numbers, relevance[encoder.sources], trend)


def redundant_time_columns(dataset: Dataset) -> Iterator[str]:
    """Columns that only tell the time again, as a year beside a date. One clock must carry the trend."""
    columns = numeric_columns(dataset.columns)
    if dataset.split.kind == "time" and any(column.name == dataset.split.column for column in columns):
        rows = np.argsort(groups_of(dataset), kind="stable")[:: max(dataset.rows // 10_000, 1)]
        times = groups_of(dataset)[rows]
        for column, values in zip(columns, dataset.inputs.numbers[rows].T, strict=True):
            steps = np.diff(values)
            ticks = (steps >= 0).all() and len(np.unique(steps[steps > 0].round(6))) == 1
            if ticks and column.name != dataset.split.column and np.corrcoef(values, times)[0, 1] > 0.95:
                yield column.name


def fit_numbers(
    features: list[Feature], numbers: Array, muted: Collection[str | None], random: np.random.Generator
) -> tuple[Number, ...]:
    """Centre on the median, and divide by the interquartile range or, where that is 0, by half the range."""
    rows, count = numbers.shape
    size = min(rows, max(SAMPLE_CELLS // max(count, 1), 1000))
    sample = np.sort(numbers[random.choice(rows, size, replace=False)].T, axis=1).astype(float)
    lowest, highest = (extreme.reduce(numbers, axis=0).astype(float) for extreme in (np.fmin, np.fmax))
    has_gaps = np.isnan(numbers.max(axis=0))

    fitted = []
    for j, (name, column) in enumerate(features):
        values = sample[j][~np.isnan(sample[j])]
        values = values if len(values) else np.nan_to_num(lowest[j : j + 1])
        lower, median, upper = values[np.rint(np.array([0.25, 0.5, 0.75]) * (len(values) - 1)).astype(int)]
        if column in muted or np.isnan(highest[j]):
            fitted.append(Number(name, 0.0, 0.0, False).muted())
            continue
        low, high = inlier_range(np.concatenate([[lowest[j]], values[1:-1], [highest[j]]]))
        spread = upper - lower if upper > lower else high / 2 - low / 2
        scale = float(1 / spread) if spread > np.finfo(float).tiny else 0.0
        fitted.append(Number(name, float(median), scale, bool(has_gaps[j]), (), low, high))
    return tuple(fitted)


def fit_categories(
    columns: dict[str, Levels], subject: str | None, min_frequency: int
) -> tuple[Category, ...]:
    """The commonest levels of all columns share ONE_HOT_WIDTH inputs. A level seen once teaches nothing."""
    counts = [np.bincount(codes + 1, minlength=len(names) + 1) for codes, names in columns.values()]
    claims = [
        seen * (seen >= max(COMMON_ROWS, COMMON_SHARE * seen.sum())) if has_many(seen) else seen
        for seen in counts
    ]
    ranked = np.sort(np.concatenate([[0], *claims]))[::-1]
    rare_count = max(ranked[ONE_HOT_WIDTH] if len(ranked) > ONE_HOT_WIDTH else 0, min_frequency - 1, 1)
    fitted = []
    for (name, cells), seen, claim in zip(columns.items(), counts, claims, strict=True):
        levels, own = np.array(["", *cells.names], object), (claim > rare_count) & (name != subject)
        # Rare levels teach the network what all zeros mean. Without them, the average row is the safe guess.
        unseen = () if seen[~own].any() else tuple((seen[own] / seen.sum()).tolist())
        is_stored = (seen >= min_frequency) & (name != subject)
        is_stored[0] = seen[0] > 0  # a blank tells nothing of anyone
        commonest = levels[seen.argmax()] if is_stored[seen.argmax()] else None
        fitted.append(Category(name, tuple(levels[own]), tuple(levels[is_stored & ~own]), unseen, commonest))
    return tuple(fitted)


def has_many(counts: Array) -> bool:
    return bool(np.count_nonzero(counts) > MANY_LEVELS)


def levels_without_input(category: Category, dataset: Dataset) -> int:
    return len(pd.unique(dataset.inputs.strings[category.name].codes)) - len(category.levels)


def with_target_encodings(
    encoder: Encoder, numbers: Array, dataset: Dataset, random: np.random.Generator
) -> tuple[Encoder, Array]:
    """Add the numbers that stand for texts and for columns of many levels."""
    inputs = dataset.inputs
    texts = [column.name for column in dataset.columns if column.kind == "text"]
    many = [name for name in many_levelled(encoder, dataset) if name != dataset.subject]
    if not texts and not many:
        return encoder, numbers

    outputs = int(np.clip(EFFECT_CELLS // dataset.rows, 4, EFFECT_OUTPUTS))
    target = dataset.signal(outputs)
    residual = unexplained(encoder, numbers, dataset, target, random)
    found: list[SparseColumn | None] = [
        text_block(name, inputs.strings[name], encoder.min_frequency, random) for name in texts
    ]
    for name in many:
        cells = encoder.cells(inputs, name)
        left = residual if name in inputs.strings else rough(cells, residual)
        found.append(level_block(name, cells, left, encoder.min_frequency))
    if not (blocks := [block for block in found if block]):
        return encoder, numbers

    lookups, learnt, values = fit_target_encodings(
        blocks, residual, assign_folds(dataset, random, FOLDS), dataset.weight, random
    )
    extra, covered = np.hstack(values), {lookup.column for lookup in lookups}
    encoder = replace(
        encoder,
        numbers=encoder.numbers + fit_numbers(number_features((), [*lookups, *learnt]), extra, (), random),
        categories=tuple(c._replace(rare=()) if c.name in covered else c for c in encoder.categories),
        target_encodings=tuple(lookups),
        texts=tuple(learnt),
    )
    return encoder, np.hstack([numbers, extra])


def many_levelled(encoder: Encoder, dataset: Dataset) -> Iterator[str]:
    """Whole numbers that repeat may be codes too, whatever their column is called."""
    for category in encoder.categories:
        others = levels_without_input(category, dataset)
        if others > 1 and others + len(category.levels) > MANY_LEVELS:
            yield category.name
    columns = numeric_columns(dataset.columns)
    if not encoder.bends or len(columns) > 100:  # so many whole numbers are pixels or counts
        return
    for column, values in zip(columns, dataset.inputs.numbers.T, strict=True):
        plain = not parts_of(column) and column.name != dataset.split.column
        if (
            plain
            and not (values[:1000] % 1 > 0).any()
            and MANY_LEVELS < len(pd.unique(values)) <= len(values) / 1.5
        ):
            yield column.name


def unexplained(
    encoder: Encoder, numbers: Array, dataset: Dataset, target: Array, random: np.random.Generator
) -> Array:
    """What a straight line through the measurements leaves of the target."""
    one_hot = tuple(c for c in encoder.categories if levels_without_input(c, dataset) < 2)
    plain = replace(encoder, categories=one_hot)
    if not 0 < plain.width < dataset.rows / 10:
        return np.asarray(target - target.mean(axis=0))

    def matrix(rows: Array | slice) -> Array:
        return np.asarray(plain.to_matrix(numbers[rows], dataset.inputs.take(rows)))

    sample = random.permutation(dataset.rows)[: max(SAMPLE_CELLS // plain.width, 10 * plain.width)]
    line = Ridge().fit(matrix(sample), target[sample])
    chunks = (line.predict(matrix(slice(k, k + CHUNK_ROWS))) for k in range(0, dataset.rows, CHUNK_ROWS))
    return np.asarray(target - np.concatenate(list(chunks)).reshape(target.shape))


def rough(codes: Array, residual: Array) -> Array:
    """What is left once neighbouring numbers have had their say, as they do through the bins."""
    ranks = np.unique(codes.ravel(), return_inverse=True)[1]
    bins = ranks * (MANY_LEVELS // 4) // (ranks.max() + 1)
    return np.asarray(residual - (level_sums(bins, residual) / np.bincount(bins)[:, None])[bins])
