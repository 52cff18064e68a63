"""The linear part beside the members. It is 0 for the rows that they are good at.

The members see no number beyond those of training, so it carries on the trends that hold up to the edge.
They do not see who a subject is either, so it adds how far a known one tends to lie from their answer.
"""

from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.encoding.effects import best_penalty, keyed, level_sums
from keras_dnn.tabular.encoding.encoder import HUGE, Edge, number_features
from keras_dnn.tabular.encoding.lookups import Lookup
from keras_dnn.tabular.ensemble import average, linear_member
from keras_dnn.tabular.members import Encoded
from keras_dnn.tabular.model import TableModel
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


def with_linear_part(model: TableModel, encoded: Encoded, random: np.random.Generator) -> TableModel:
    slopes = trends(model, encoded, random) if model.classes is None and model.encoder.bends else {}
    subject = subject_offsets(model, encoded)
    if not slopes and not subject:
        return model
    encoder = replace(model.encoder, edges=tuple(slopes), subject=subject)
    offsets = np.eye(model.units)[:, : model.units * bool(subject)]
    W = np.column_stack([np.zeros((model.units, model.encoder.width)), *slopes.values(), offsets])
    return replace(
        model,
        encoder=encoder,
        members=tuple(member.with_inputs(encoder.width) for member in model.members),
        baseline=model.baseline and model.baseline.with_inputs(encoder.width),
        linear_part=linear_member(W, np.zeros(model.units)),
    )


def trends(model: TableModel, encoded: Encoded, random: np.random.Generator) -> dict[Edge, Array]:
    """For each edge, how much ŷ gains over one range beyond it."""
    encoder, dataset, found = model.encoder, encoded.dataset, {}
    rows = random.choice(dataset.rows, min(dataset.rows, TREND_ROWS), replace=False)
    for j, column in followed(model, encoded):
        inwards, levelled = IN_TIME if dataset.split[:2] == ("time", column) else USUAL
        tried, low, high = np.tile(rows, len(inwards)), encoder.numbers[j].low, encoder.numbers[j].high
        numbers, inputs = encoded.inputs.numbers[tried].astype(float), dataset.inputs.take(tried)
        for upper, edge, other in ((False, low, high), (True, high, low)):
            numbers[:, j] = np.repeat(edge + inwards * (other - edge), len(rows))
            outputs = average(encoder.to_matrix(numbers, inputs), model.ensemble)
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
    found = (
        (j, column)
        for j, (name, column) in ((j, features[j]) for j in ranked.tolist())
        if name in (column, f"{column}: time")
        and encoder.numbers[j].scale
        and encoder.numbers[j].high < HUGE  # format 1 kept no range
        and len(np.unique(sample[:, j])) > 4
    )
    return list(islice(found, TREND_NUMBERS))


def subject_offsets(model: TableModel, encoded: Encoded) -> Lookup | None:
    """One Newton step on each subject's loss, shrunk as far as suits the subject's other rows."""
    dataset, name = encoded.dataset, encoded.dataset.subject
    if name is None or not any(
        c.name == name and c.kind in ("numeric", "categorical") for c in model.columns
    ):
        return None
    if model.members[0].arch.loss in ("absolute", "quantile"):  # a mean would undo what they aim at
        return None
    chunks = np.array_split(np.arange(dataset.rows), dataset.rows // 10_000 + 1)
    outputs = np.vstack([average(encoded.matrix(rows), model.ensemble) for rows in chunks])
    curvature = np.ones_like(outputs) if model.classes is None else (outputs * (1 - outputs)).clip(1e-3)
    residual = (dataset.targets() - outputs) / encoded.unit / curvature
    weight = curvature * (1 if encoded.weight is None else encoded.weight[:, None])

    codes, keys = keyed(model.encoder.cells(dataset.inputs, name))
    penalty, gain = best_penalty(codes, residual, weight)
    offsets = level_sums(codes, weight * residual) / (level_sums(codes, weight) + penalty)
    offsets[[key in ("", 2**53) for key in keys]] = 0  # rows without a subject have nothing in common
    offsets = offsets * encoded.unit if model.classes is None else offsets.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
    names = tuple(f"offset {k}" for k in range(1, model.units + 1)) if model.units > 1 else ("offset",)
    return Lookup(name, keys, names, np.pad(offsets, ((1, 0), (0, 0)))) if gain > 0 else None
