"""The linear part beside the members, which adds what they cannot know.

It holds a series' trend. It carries on the slopes that hold up to the edge of a number's range, since the
members see no number beyond it. And it adds how far a known subject tends to lie from their answer.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.ensemble.averaging import average, linear_member
from keras_dnn.tabular.ensemble.member_training import Encoded
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.encoder import HUGE, Edge, number_features
from keras_dnn.tabular.preprocessing.lookups import Lookup
from keras_dnn.tabular.preprocessing.target_encoding import best_penalty, keyed, level_sums
from keras_dnn.tabular.preprocessing.trend import Slopes, trend_at
from scratch_ref.notation import Array

TREND_NUMBERS, TREND_ROWS = 10, 16  # the most that are followed, and the rows that each is tried on
FAINT = 0.05  # of the target's deviation, over a number's whole range
LARGEST_LOGIT = 8.0


class Approach(NamedTuple):
    """How a trend is followed up to an edge."""

    inwards: Array  # where it is tried, in shares of the number's range
    levelled: float  # it has ended if the nearer half of those points keep no more than this of its slope


USUAL = Approach(np.array([0, 0.03, 0.06, 0.09, 0.12, 0.2, 0.3, 0.4, 0.5]), 0.35)
IN_TIME = Approach(np.linspace(0, 0.6, 21), 0.0)  # a series wanders, so its trend shows only in the long run
HOLDING = 0.7  # with this much, it goes on in full


def with_linear_part(
    model: TableModel, trend: Slopes, edges: dict[Edge, Array], subject: Lookup | None
) -> TableModel:
    """Put the linear part together, and give the encoder the inputs that it reads."""
    if not (trend or edges or subject):
        return model
    along_ramps = np.zeros((model.units, model.encoder.width))
    for ramp, slope in trend.items():
        along_ramps[:, model.encoder.ramp_inputs[ramp]] = slope
    offsets = np.eye(model.units)[:, : model.units * bool(subject)]
    W = np.column_stack([along_ramps, *edges.values(), offsets])
    encoder = replace(model.encoder, edges=tuple(edges), subject=subject)
    baseline = model.baseline and model.baseline.with_inputs(encoder.width)
    if baseline and trend:  # a straight line carries a trend on too
        along = {j for j, _ in trend}
        is_shared = [True] * model.encoder.width + [edge.number in along for edge in edges]
        shared = np.pad(is_shared, (0, offsets.shape[1])) * W
        baseline = linear_member(baseline.parameters["W1"] + shared, baseline.parameters["b1"])
    return replace(
        model,
        encoder=encoder,
        members=tuple(member.with_inputs(encoder.width) for member in model.members),
        baseline=baseline,
        linear_part=linear_member(W, np.zeros(model.units)),
    )


def edge_slopes(
    model: TableModel, encoded: Encoded, trend: Slopes, random: np.random.Generator
) -> dict[Edge, Array]:
    """For each edge, how much ŷ gains over one range beyond it."""
    if model.classes is not None or not model.encoder.bends:
        return {}
    encoder, dataset, found = model.encoder, encoded.dataset, {}
    rows = random.choice(dataset.rows, min(dataset.rows, TREND_ROWS), replace=False)
    for j, column in followed(model, encoded):
        inwards, levelled = IN_TIME if dataset.split[:2] == ("time", column) else USUAL
        tried, low, high = np.tile(rows, len(inwards)), encoder.numbers[j].low, encoder.numbers[j].high
        numbers, inputs = encoded.inputs.numbers[tried].astype(float), dataset.inputs.take(tried)
        for upper, edge, other in ((False, low, high), (True, high, low)):
            numbers[:, j] = np.repeat(edge + inwards * (other - edge), len(rows))
            outputs = average(encoder.to_matrix(numbers, inputs), model.ensemble)
            outputs += trend_at(trend, encoder, numbers)
            slope = lasting_slope(
                inwards, levelled, outputs.reshape(len(inwards), len(rows), -1).mean(axis=1)
            )
            if (np.abs(slope) > FAINT * encoded.spread).any():
                found[Edge(j, upper)] = slope
    return found


@np.errstate(divide="ignore", invalid="ignore")
def lasting_slope(inwards: Array, levelled: float, curve: Array) -> Array:
    """The slope on the way to the edge, as far as it still holds there."""

    def slope(points: int) -> Array:
        offsets = inwards[:points].mean() - inwards[:points]
        return offsets @ (curve[:points] - curve[0]) / (offsets @ offsets)

    whole, last = slope(len(inwards)), slope(len(inwards) // 2 + 1)
    return whole * np.nan_to_num((last / whole - levelled) / (HOLDING - levelled)).clip(0, 1)


def followed(model: TableModel, encoded: Encoded) -> list[tuple[int, str]]:
    """The numbers that move the members most, with their columns. A weekday has nothing beyond its ends."""
    encoder, features = model.encoder, number_features(model.columns)
    pull = sum(np.square(member.parameters["W1"]).sum(axis=0) for member in model.members)
    ranked = np.argsort(-np.bincount(encoder.sources, pull)[: len(features)], kind="stable")
    sample = encoded.inputs.numbers[:: max(encoded.dataset.rows // 1000, 1)]
    found: list[tuple[int, str]] = []
    for j in ranked.tolist():
        name, column = features[j]
        number = encoder.numbers[j]
        if name not in (column, f"{column}: time") or not number.scale or number.high == HUGE:
            continue  # format 1 kept no range
        if encoded.dataset.split[:2] == ("time", column):
            found.insert(0, (j, column))
        elif len(found) < TREND_NUMBERS and len(np.unique(sample[:, j])) > 4:
            found.append((j, column))
    return found


def subject_offsets(model: TableModel, dataset: Dataset) -> Lookup | None:
    """Find how far each subject lies from the model's answer, and add that to any offsets that it has.

    It is one Newton step on each subject's loss, shrunk as far as suits the subject's other rows.
    """
    name, known = dataset.subject, model.encoder.subject
    if not any(c.name == name and c.kind in ("numeric", "categorical") for c in model.columns):
        return known
    if name is None or (known and known.column != name):
        return known
    if model.members[0].arch.loss in ("absolute", "quantile"):  # a mean would undo what they aim at
        return None
    outputs = model.outputs(dataset.inputs)
    is_number = model.classes is None
    curvature = np.ones_like(outputs) if is_number else (outputs * (1 - outputs)).clip(1e-3)
    unit = np.abs(dataset.targets()).max() or 1  # or a square could overflow
    residual = (dataset.targets() - outputs) / unit / curvature
    weight = curvature * (1 if dataset.weight is None else dataset.weight[:, None] / dataset.weight.mean())

    codes, keys = keyed(model.encoder.cells(dataset.inputs, name))
    penalty, gain = best_penalty(codes, residual, weight)
    if gain <= 0:
        return known
    steps = level_sums(codes, weight * residual) / (level_sums(codes, weight) + penalty)
    steps[[key in ("", 2**53) for key in keys]] = 0  # rows without a subject have nothing in common
    steps = steps * unit if is_number else steps.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
    offsets: dict[Any, Array] = dict(zip(known.keys, known.table[1:], strict=True)) if known else {}
    for key, step in zip(keys, steps, strict=True):
        offsets[key] = offsets.get(key, 0) + step
    names = tuple(f"offset {k}" for k in range(1, model.units + 1)) if model.units > 1 else ("offset",)
    return Lookup(name, tuple(offsets), names, np.array([np.zeros(model.units), *offsets.values()]))
