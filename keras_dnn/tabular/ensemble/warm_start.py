"""Go on from a trained model. It keeps what it knows, and its members learn only what is new."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from keras_dnn.errors import Notice
from keras_dnn.tabular.config import Config
from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.ensemble.averaging import Ensemble, Member, average
from keras_dnn.tabular.ensemble.linear_part import subject_offsets
from keras_dnn.tabular.ensemble.member_training import Encoded
from keras_dnn.tabular.inspection.intervals import LEVELS
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.model_selection.metrics import main_metric
from keras_dnn.tabular.model_selection.scoring import Scored, bootstrap_scores
from keras_dnn.tabular.prediction import intervals
from keras_dnn.tabular.preprocessing.encoder import HUGE, Encoder, Ramp
from keras_dnn.tabular.preprocessing.lookups import Lookup, look_up
from keras_dnn.tabular.preprocessing.outliers import inlier_range
from keras_dnn.tabular.preprocessing.trend import Slopes, trend_at
from scratch_ref.notation import Array

FEWEST_BEYOND = 5  # rows past the end of a number's range that widen it. Fewer may be slips.
LEAST_WIDENING = 0.02  # of the range. Any fresh sample reaches a little further.
LEAST_EMPTY = 0.1  # of a range, before made-up rows are needed there
SAMPLE_ROWS = 10_000
WORSE = 1.01  # times the loss. Less is noise.
LEVEL = 0.9  # at which intervals are compared


def going_on(
    start: TableModel, dataset: Dataset, config: Config, random: np.random.Generator
) -> tuple[Encoded, list[Member], Slopes, Lookup | None]:
    """Prepare the rows to go on with, which end in the made-up ones, and the members to start from.

    Also return the slopes and the subjects' offsets of the linear part, which the members need not learn.
    """
    numbers = start.encoder.to_numbers(dataset.inputs)
    encoder, members, trend = widened(start, dataset, numbers)
    subject = subject_offsets(start, dataset) if config.subject_offsets else None
    offset = np.zeros((dataset.rows, start.units)) + trend_at(trend, encoder, numbers)
    if subject and dataset.classes is None:
        offset += look_up(encoder.cells(dataset.inputs, subject.column), subject)

    copied, moved, truth = reminders(start, dataset, numbers, random)
    together = dataset.take(np.concatenate([np.arange(dataset.rows), copied]))
    together = replace(together, truth=np.concatenate([dataset.truth, truth]))
    offset = np.pad(offset, ((0, len(copied)), (0, 0)))
    encoded = Encoded(
        together, encoder, np.vstack([numbers, moved]), config.dtype, members[0].arch.loss, offset
    )
    return encoded, members, trend, subject


def widened(start: TableModel, dataset: Dataset, numbers: Array) -> tuple[Encoder, list[Member], Slopes]:
    """Widen the ranges of the numbers to those of the new rows. Inside the old ranges nothing changes.

    Each added stretch gets a ramp, with the slope that the new rows show there. Return the encoder, the
    members for it, and all the slopes of the linear part.
    """
    fitted, added = list(start.encoder.numbers), []
    for j, number in enumerate(fitted):
        values = np.sort(numbers[:, j][~np.isnan(numbers[:, j])]).astype(float)
        if len(values) < FEWEST_BEYOND or not number.scale or number.high == HUGE or not start.encoder.bends:
            continue
        margin = LEAST_WIDENING * (number.high - number.low)
        low, high = inlier_range(values)
        if values[FEWEST_BEYOND - 1] < number.low - margin:
            added.append((j, Ramp(low, number.low, 1.0)))
            fitted[j] = fitted[j]._replace(low=low, ramps=(*fitted[j].ramps, added[-1][1]))
        if values[-FEWEST_BEYOND] > number.high + margin:
            added.append((j, Ramp(number.high, high, 0.0)))
            fitted[j] = fitted[j]._replace(high=high, ramps=(*fitted[j].ramps, added[-1][1]))
    encoder = replace(start.encoder, numbers=tuple(fitted), edges=(), subject=None)

    before = start.encoder.ramp_inputs
    plain = encoder.width - encoder.bins
    known = [*range(plain), *(encoder.ramp_inputs[key] for key in before)]
    members = []
    for member in start.members:
        W1 = np.zeros((len(member.parameters["W1"]), encoder.width))
        W1[:, known] = member.parameters["W1"][:, [*range(plain), *before.values()]]
        members.append(member.with_inputs(encoder.width)._replace(parameters=member.parameters | {"W1": W1}))

    W = start.linear_part.parameters["W1"] if start.linear_part else np.zeros((1, start.encoder.width))
    slopes = {key: W[:, k] for key, k in before.items() if W[:, k].any()}
    if added and start.classes is None and members[0].arch.loss != "poisson":
        rows = np.arange(0, dataset.rows, dataset.rows // SAMPLE_ROWS + 1)
        outputs = average(encoder.to_matrix(numbers[rows], dataset.inputs.take(rows)), Ensemble(members))
        residual = dataset.targets(rows) - outputs - trend_at(slopes, encoder, numbers[rows])
        design = np.hstack([trend_at({key: np.ones(1)}, encoder, numbers[rows]) for key in added])
        slopes |= dict(zip(added, np.linalg.lstsq(design, residual)[0], strict=True))
    return encoder, members, slopes


def reminders(
    start: TableModel, dataset: Dataset, numbers: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Make up rows where the new ones leave the old ranges empty, so that the members do not forget those.

    Each is a copy of a new row with such numbers moved, and has the earlier members' answer. This is
    pseudo-rehearsal. Return the rows copied, their numbers, and their truth.
    """
    rows = random.permutation(dataset.rows)[:SAMPLE_ROWS]
    moved = numbers[rows].astype(float)
    largest_share = 0.0
    for j, number in enumerate(start.encoder.numbers):
        if not number.scale:
            continue
        # Within an interquartile range of the median, since a sample seldom reaches far into a tail.
        low, high = (
            max(number.low, number.centre - 1 / number.scale),
            min(number.high, number.centre + 1 / number.scale),
        )
        drawn = random.uniform(low, high, len(rows))
        empty = drawn[(drawn < np.fmin.reduce(numbers[:, j])) | (drawn > np.fmax.reduce(numbers[:, j]))]
        if len(empty) > LEAST_EMPTY * len(rows):
            moved[:, j] = random.choice(empty, len(rows))
            largest_share = max(largest_share, len(empty) / len(rows))
    count = int(largest_share * len(rows))
    rows, moved = rows[:count], moved[:count]
    outputs = average(start.encoder.to_matrix(moved, dataset.inputs.take(rows)), start.ensemble)
    if start.classes is None:
        return rows, moved, outputs.reshape(count, *dataset.truth.shape[1:])
    reached = start.probabilities(outputs).cumsum(axis=1)[:, :-1]
    return rows, moved, (random.random((count, 1)) > reached).sum(axis=1)


def with_memory_of(start: TableModel, model: TableModel, dataset: Dataset) -> TableModel:
    """Carry over which rows and spellings the earlier model has seen, and its bounds if they still hold."""
    spellings = {name: found | model.spellings.get(name, {}) for name, found in start.spellings.items()}
    holds = dataset.classes is None and (start.bounded(dataset.truth) == dataset.truth).all()
    return replace(
        model,
        bounds=start.bounds if holds else (),
        earlier_fingerprints=tuple(filter(None, [*start.earlier_fingerprints, start.fingerprint])),
        spellings=model.spellings | spellings,
    )


def with_wary_intervals(start: TableModel, model: TableModel, dataset: Dataset) -> TableModel:
    """Widen the intervals, since errors within one batch of rows say little about the next batch.

    They get no narrower than the earlier model's. Where rows have dates, they also cover the errors that the
    earlier model made on the new rows, which were the future to it.
    """
    if model.conformal is None:
        return model
    sample = dataset.take(np.arange(0, dataset.rows, dataset.rows // SAMPLE_ROWS + 1))
    reach = np.diff(intervals(start, sample.inputs, LEVEL)).mean() / 2 if start.conformal else 0
    if model.split.kind == "time" or any(column.kind == "date" for column in model.columns):
        reach = max(reach, np.quantile(np.abs(sample.targets() - start.outputs(sample.inputs)), LEVEL))

    # No quantile may lie nearer to ŷ than that of a normal distribution with this reach.
    quantiles = np.reshape(model.conformal.quantiles, (-1, len(LEVELS)))
    normal = (
        ndtri(LEVELS.clip(0.001, 0.999)) / ndtri((1 + LEVEL) / 2) * reach / np.mean(model.conformal.sizes)
    )
    quantiles = np.where(normal < 0, np.minimum(quantiles, normal), np.maximum(quantiles, normal))
    return replace(model, conformal=model.conformal._replace(quantiles=tuple(quantiles.ravel().tolist())))


def comparison_notice(start: TableModel, folds: Sequence[Scored]) -> Notice:
    """Say whether going on has helped on the held-out rows, and what those cannot show."""
    metric = main_metric(start)
    earlier = [Scored.of(start, fold.frame, fold.truth, fold.weight, fold.units) for fold in folds]
    before, after = (bootstrap_scores(start, each).network.metrics[metric] or 0 for each in (earlier, folds))
    is_worse = after > WORSE * before
    return Notice(
        "Going on made the model worse: on" if is_worse else "On",
        f" the held-out rows, the loss ({metric}) went from {before:.4g} to {after:.4g}. ",
        "Those rows cannot show what the model has forgotten, so evaluate it on earlier rows too.",
        topic="worse than before" if is_worse else "went on",
    )
