"""Warm start: continue to train a model on new rows, without losing what it knows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from keras_dnn.errors import Notice
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.ensemble.averaging import Ensemble, Member, average
from keras_dnn.tabular.ensemble.linear_part import subject_offsets
from keras_dnn.tabular.ensemble.member_training import EncodedDataset
from keras_dnn.tabular.inspection.intervals import LEVELS
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import COVERAGE, main_metric
from keras_dnn.tabular.model_selection.scoring import Evaluation, bootstrap_scores
from keras_dnn.tabular.prediction import intervals
from keras_dnn.tabular.preprocessing.encoder import Encoder, Ramp, RampKey
from keras_dnn.tabular.preprocessing.lookups import Lookup, look_up
from keras_dnn.tabular.preprocessing.outliers import inlier_range
from keras_dnn.tabular.preprocessing.trend import TrendWeights, trend_at
from scratch_ref.notation import Array

FEWEST_BEYOND = 5  # rows past the end of a number's range that widen it. Fewer may be outliers.
LEAST_WIDENING = 0.02  # as a share of the range, since any fresh sample reaches a little further
LEAST_UNCOVERED = 0.1  # the share of a range that the new rows must miss before it is rehearsed
SAMPLE_ROWS = 10_000  # are plenty for slopes, rehearsal and interval widths
WORSE_RATIO = 1.01  # a loss that has grown by less is noise


def prepare_warm_start(
    start: TableModel, dataset: Dataset, config: Config, random: np.random.Generator
) -> tuple[EncodedDataset, list[Member], TrendWeights, Lookup | None]:
    """Prepare a warm start from the model `start`.

    Return the encoded rows, which end in the rehearsal rows; the members to start from; and the slopes and
    the subjects' offsets of the linear part, which the members need not learn.
    """
    numbers = start.encoder.to_numbers(dataset.inputs)
    encoder, new_ramps = widen_ranges(start.encoder, numbers)
    members = [adapt_member(member, start.encoder, encoder) for member in start.members]
    loss = members[0].arch.loss

    trend = trend_of(start)
    # A monotone number's ramps are left to the members, since least squares could give either sign.
    new_ramps = [(j, ramp) for j, ramp in new_ramps if not encoder.numbers[j].direction]
    if new_ramps and start.classes is None and loss != "poisson":
        # Fit the slopes of the new ramps to what the model so far leaves unexplained.
        rows = sample_rows(dataset)
        outputs = average(encoder.to_matrix(numbers[rows], dataset.inputs.take(rows)), Ensemble(members))
        residual = dataset.targets(rows) - outputs - trend_at(trend, encoder, numbers[rows])
        design = np.hstack([trend_at({ramp: np.ones(1)}, encoder, numbers[rows]) for ramp in new_ramps])
        trend.update(zip(new_ramps, np.linalg.lstsq(design, residual)[0], strict=True))

    subject = subject_offsets(start, dataset) if config.subject_offsets else None
    offset = np.zeros((dataset.rows, start.n_outputs)) + trend_at(trend, encoder, numbers)
    if subject and dataset.classes is None:
        offset += look_up(encoder.cells(dataset.inputs, subject.column), subject)

    copied_rows, rehearsal_numbers, rehearsal_y = rehearsal_rows(start, dataset, numbers, random)
    extended = dataset.take(np.append(np.arange(dataset.rows), copied_rows))
    extended = replace(extended, y=np.concatenate([dataset.y, rehearsal_y]))
    numbers = np.vstack([numbers, rehearsal_numbers])
    offset = np.pad(offset, ((0, len(copied_rows)), (0, 0)))  # their answers leave the linear part out
    return EncodedDataset(extended, encoder, numbers, config.dtype, loss, offset), members, trend, subject


def sample_rows(dataset: Dataset) -> Array:
    """Choose at most SAMPLE_ROWS evenly spaced rows."""
    return np.arange(0, dataset.rows, dataset.rows // SAMPLE_ROWS + 1)


def widen_ranges(encoder: Encoder, numbers: Array) -> tuple[Encoder, list[RampKey]]:
    """Widen the numbers' ranges to those of the new rows, and cover each added stretch with a new ramp.

    A new ramp is 0 inside the old range, so nothing changes there. Return the encoder, without the inputs of
    the linear part, and the new ramps.
    """
    widened = list(encoder.numbers)
    ramps = []
    for j, number in enumerate(encoder.numbers):
        values = np.sort(numbers[:, j][~np.isnan(numbers[:, j])]).astype(float)
        if len(values) < FEWEST_BEYOND or not number.has_range or not encoder.clips_numbers:
            continue
        margin = LEAST_WIDENING * (number.high - number.low)
        low, high = inlier_range(values)
        if values[FEWEST_BEYOND - 1] < number.low - margin:
            ramps.append((j, Ramp(low, number.low, mean=1.0)))
            widened[j] = widened[j]._replace(low=low)
        if values[-FEWEST_BEYOND] > number.high + margin:
            ramps.append((j, Ramp(number.high, high, mean=0.0)))
            widened[j] = widened[j]._replace(high=high)
    encoder = replace(encoder, numbers=tuple(widened), edges=(), subject=None)
    return encoder.with_ramps(ramps), ramps


def adapt_member(member: Member, old: Encoder, new: Encoder) -> Member:
    """Move a member's first-layer weights to the columns of a widened encoder. New ramps get zero weights."""
    old_W1 = member.parameters["W1"]
    W1 = np.zeros((len(old_W1), new.width))
    first_ramp = new.width - new.bins
    W1[:, :first_ramp] = old_W1[:, :first_ramp]
    for ramp, k in old.ramp_inputs.items():
        W1[:, new.ramp_inputs[ramp]] = old_W1[:, k]
    return member.with_inputs(new.width)._replace(parameters=member.parameters | {"W1": W1})


def trend_of(model: TableModel) -> TrendWeights:
    """Read the weights on the ramps out of a model's linear part."""
    if not model.linear_part:
        return {}
    W = model.linear_part.parameters["W1"]
    return {ramp: W[:, k] for ramp, k in model.encoder.ramp_inputs.items() if W[:, k].any()}


def rehearsal_rows(
    start: TableModel, dataset: Dataset, numbers: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Make up rows where the new ones leave the old ranges uncovered, so that the members do not forget.

    This is pseudo-rehearsal. Each is a copy of a new row with its numbers moved into the uncovered parts, and
    has the earlier members' answer. Return the rows that were copied, their new numbers, and their targets.
    """
    rows = random.permutation(dataset.rows)[:SAMPLE_ROWS]
    moved = numbers[rows].astype(float)
    largest_share = 0.0
    for j, number in enumerate(start.encoder.numbers):
        if not number.scale:
            continue
        # Within an interquartile range of the median, since a sample seldom reaches far into a tail.
        low = max(number.low, number.centre - 1 / number.scale)
        high = min(number.high, number.centre + 1 / number.scale)
        drawn = random.uniform(low, high, len(rows))
        uncovered = drawn[(drawn < np.fmin.reduce(numbers[:, j])) | (drawn > np.fmax.reduce(numbers[:, j]))]
        if len(uncovered) > LEAST_UNCOVERED * len(rows):
            moved[:, j] = random.choice(uncovered, len(rows))
            largest_share = max(largest_share, len(uncovered) / len(rows))

    count = int(largest_share * len(rows))
    rows = rows[:count]
    moved = moved[:count]
    outputs = average(start.encoder.to_matrix(moved, dataset.inputs.take(rows)), start.ensemble)
    if start.classes is None:
        return rows, moved, outputs.reshape(count, *dataset.y.shape[1:])
    # Draw each label from the predicted probabilities. The likeliest would teach overconfidence.
    cumulative = start.probabilities(outputs).cumsum(axis=1)[:, :-1]
    return rows, moved, (random.random((count, 1)) > cumulative).sum(axis=1)


def with_inherited_state(start: TableModel, model: TableModel, dataset: Dataset) -> TableModel:
    """Carry over which rows and spellings the earlier model has seen, and its bounds if they still hold."""
    spellings = {name: found | model.spellings.get(name, {}) for name, found in start.spellings.items()}
    bounds_hold = dataset.classes is None and (start.bounded(dataset.y) == dataset.y).all()
    return replace(
        model,
        bounds=start.bounds if bounds_hold else (),
        earlier_fingerprints=tuple(filter(None, [*start.earlier_fingerprints, start.fingerprint])),
        spellings=model.spellings | spellings,
    )


def with_widened_intervals(start: TableModel, model: TableModel, dataset: Dataset) -> TableModel:
    """Widen the prediction intervals, since errors within one batch of rows say little about the next batch.

    They get no narrower than the earlier model's. Where rows have dates, they also cover the errors that the
    earlier model made on the new rows, which were the future to it.
    """
    if model.conformal is None:
        return model
    sample = dataset.take(sample_rows(dataset))
    half_width = 0.0
    if start.conformal:
        half_width = np.diff(intervals(start, sample.inputs, COVERAGE)).mean() / 2
    if model.split.kind == "time" or any(column.kind == "date" for column in model.columns):
        errors = np.abs(sample.targets() - start.outputs(sample.inputs))
        half_width = max(half_width, np.quantile(errors, COVERAGE))

    # No quantile may lie nearer to ŷ than that of a normal distribution whose interval has this half-width.
    normal = ndtri(LEVELS.clip(0.001, 0.999)) / ndtri((1 + COVERAGE) / 2) * half_width
    normal /= np.mean(model.conformal.mean_errors)  # the unit of the stored quantiles
    quantiles = np.reshape(model.conformal.quantiles, (-1, len(LEVELS)))
    quantiles = np.where(normal < 0, np.minimum(quantiles, normal), np.maximum(quantiles, normal))
    return replace(model, conformal=model.conformal._replace(quantiles=tuple(quantiles.ravel().tolist())))


def comparison_notice(start: TableModel, folds: Sequence[Evaluation]) -> Notice:
    """Say whether the warm start has helped on the held-out rows, and what those cannot show."""
    metric = main_metric(start)
    earlier = [Evaluation.of(start, fold.frame, fold.truth, fold.weight, fold.groups) for fold in folds]
    before, after = (bootstrap_scores(start, each).network.metrics[metric] or 0 for each in (earlier, folds))
    text = (
        f"On the held-out new rows, the loss ({metric}) went from {before:.4g} to {after:.4g}. "
        "Those rows cannot show what the model has forgotten, so evaluate it on earlier rows too."
    )
    if after > WORSE_RATIO * before:
        return Notice("Further training made the model worse. ", text, topic="worse than before")
    return Notice(text, topic="warm start")
