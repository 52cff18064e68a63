"""The linear layer beside the members, which adds three things that they cannot know.

- A series' trend and season, from `preprocessing/trend.py`.
- Linear extrapolation beyond a number's training range, since the members see it clipped to that range.
- An offset, or random intercept, for each known subject of a group split.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.tabular.dataset import Dataset
from keras_dnn.tabular.ensemble.averaging import average, linear_member
from keras_dnn.tabular.ensemble.member_training import EncodedDataset
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.encoder import Edge, number_features
from keras_dnn.tabular.preprocessing.lookups import LARGEST_CODE, Lookup
from keras_dnn.tabular.preprocessing.target_encoding import best_penalty, factorize, level_sums, output_names
from keras_dnn.tabular.preprocessing.trend import TrendWeights, trend_at
from scratch_ref.notation import Array

MOST_EXTRAPOLATED = 10  # numbers. Each adds up to two inputs, and time to measure its slopes.
PROBE_ROWS = 16  # that a slope is averaged over. More are steadier, and slower.
LEAST_SLOPE = 0.05  # in standard deviations of the target over a number's range. Less is not worth an input.
FULL_SLOPE_RATIO = 0.7  # a slope that keeps this share of itself near the edge is extrapolated in full
LARGEST_LOGIT = 8.0  # of a subject's offset, since a Newton step overshoots where the model is very sure


class SlopeProbe(NamedTuple):
    """How the model's slope is measured on the way to one end of a number's range, and how far it goes on."""

    distances: Array  # of the points from that end, as shares of the range
    flat_ratio: float  # a slope that keeps no more than this share of itself near the end has levelled off
    faded_at: float  # extrapolation has no effect from this many widths of the range beyond that end


# A slipped decimal point puts a middling value four widths out, so the slope must have faded before that.
USUAL_PROBE = SlopeProbe(np.array([0, 0.03, 0.06, 0.09, 0.12, 0.2, 0.3, 0.4, 0.5]), 0.35, faded_at=3.0)
# A series wanders, so only the long run shows a trend.
TIME_PROBE = SlopeProbe(np.linspace(0, 0.6, 21), 0.0, faded_at=10.0)


def with_linear_part(
    model: TableModel, trend: TrendWeights, edges: dict[Edge, Array], subject: Lookup | None
) -> TableModel:
    """Assemble the linear part, and give the encoder the extra inputs that it reads."""
    if not (trend or edges or subject):
        return model
    trend_weights = np.zeros((model.n_outputs, model.encoder.width))
    for ramp, slope in trend.items():
        trend_weights[:, model.encoder.ramp_inputs[ramp]] = slope
    blocks = [trend_weights, *edges.values()]
    if subject:
        blocks.append(np.eye(model.n_outputs))  # the encoder looks the offsets up, so they only need adding
    W = np.column_stack(blocks)
    encoder = replace(model.encoder, edges=tuple(edges), subject=subject)

    baseline = model.baseline.with_inputs(encoder.width) if model.baseline else None
    if baseline and trend:  # it was fitted to the detrended target too, so add the trend back
        trending = {j for j, _ in trend}
        shared = np.zeros_like(W)
        shared[:, : model.encoder.width] = trend_weights
        for k, edge in enumerate(edges, start=model.encoder.width):
            if edge.number in trending:
                shared[:, k] = edges[edge]
        baseline = linear_member(baseline.parameters["W1"] + shared, baseline.parameters["b1"])
    return replace(
        model,
        encoder=encoder,
        members=tuple(member.with_inputs(encoder.width) for member in model.members),
        baseline=baseline,
        linear_part=linear_member(W, np.zeros(model.n_outputs)),
    )


def edge_slopes(
    model: TableModel, encoded: EncodedDataset, trend: TrendWeights, random: np.random.Generator
) -> dict[Edge, Array]:
    """Measure the slopes with which to extrapolate a regression, from its partial dependence near each edge.

    A slope is the change in ŷ over one width of the training range, going outwards.
    """
    encoder = model.encoder
    dataset = encoded.dataset
    if model.classes is not None or not encoder.clips_numbers:
        return {}
    rows = random.choice(dataset.rows, min(dataset.rows, PROBE_ROWS), replace=False)
    slopes = {}
    for j, probe in numbers_to_extrapolate(model, encoded):
        points = len(probe.distances)
        repeated = np.tile(rows, points)
        numbers = encoded.inputs.numbers[repeated].astype(float)
        inputs = dataset.inputs.take(repeated)
        low, high = encoder.numbers[j].low, encoder.numbers[j].high
        for upper, end, other_end in ((False, low, high), (True, high, low)):
            numbers[:, j] = np.repeat(end + probe.distances * (other_end - end), len(rows))
            outputs = average(encoder.to_matrix(numbers, inputs), model.ensemble)
            outputs += trend_at(trend, encoder, numbers)
            slope = outward_slope(probe, outputs.reshape(points, len(rows), -1).mean(axis=1))
            if (np.abs(slope) > LEAST_SLOPE * encoded.spread).any():
                slopes[Edge(j, upper, probe.faded_at)] = slope
    return slopes


@np.errstate(divide="ignore", invalid="ignore")
def outward_slope(probe: SlopeProbe, curve: Array) -> Array:
    """Fit the slope of a curve, (points, outputs), towards the edge. Damp it if the curve flattens there."""
    outwards = -probe.distances
    rise = curve - curve[0]  # so that a flat curve has a slope of exactly 0
    nearer_half = slice(len(curve) // 2 + 1)
    overall, _ = np.polyfit(outwards, rise, deg=1)
    near_edge, _ = np.polyfit(outwards[nearer_half], rise[nearer_half], deg=1)
    damping = (near_edge / overall - probe.flat_ratio) / (FULL_SLOPE_RATIO - probe.flat_ratio)
    return overall * np.nan_to_num(damping).clip(0, 1)


def numbers_to_extrapolate(model: TableModel, encoded: EncodedDataset) -> list[tuple[int, SlopeProbe]]:
    """Choose a series' time, and the numbers with the largest first-layer weights, each with its probe."""
    features = number_features(model.columns)
    influence = np.bincount(model.encoder.sources, model.squared_input_weights())[: len(features)]
    sample = encoded.inputs.numbers[:: max(encoded.dataset.rows // 1000, 1)]
    chosen: list[tuple[int, SlopeProbe]] = []
    for j in np.argsort(-influence, kind="stable").tolist():
        if features[j].is_cyclical or not model.encoder.numbers[j].has_range:
            continue  # a weekday has nothing beyond its ends
        if encoded.dataset.split[:2] == ("time", features[j].column):
            chosen.insert(0, (j, TIME_PROBE))
        elif len(chosen) < MOST_EXTRAPOLATED and len(np.unique(sample[:, j])) > 4:  # fewer values are levels
            chosen.append((j, USUAL_PROBE))
    return chosen


def subject_offsets(model: TableModel, dataset: Dataset) -> Lookup | None:
    """Fit an offset for each subject to the model's residuals, and add it to any that the model has.

    An offset is one Newton step on the subject's loss, with a ridge penalty chosen by leave-one-out.
    """
    name = dataset.subject_column
    known = model.encoder.subject
    usable = {column.name for column in model.columns if column.kind in ("numeric", "categorical")}
    if name not in usable or name in model.encoder.monotone_columns or (known and known.column != name):
        return known
    if model.members[0].arch.loss in ("absolute", "quantile"):  # a mean would undo what they aim at
        return None

    outputs = model.outputs(dataset.inputs)
    is_regression = model.classes is None
    curvature = np.ones_like(outputs) if is_regression else (outputs * (1 - outputs)).clip(1e-3)
    target_scale = np.abs(dataset.targets()).max() or 1  # or a square could overflow
    residual = (dataset.targets() - outputs) / target_scale / curvature
    weight = curvature
    if dataset.weight is not None:
        weight = curvature * (dataset.weight[:, None] / dataset.weight.mean())

    codes, keys = factorize(model.encoder.cells(dataset.inputs, name))
    penalty, gain = best_penalty(codes, residual, weight)
    if gain <= 0:
        return known
    steps = level_sums(codes, weight * residual) / (level_sums(codes, weight) + penalty)
    steps[[key in ("", LARGEST_CODE) for key in keys]] = 0  # rows without a subject have nothing in common
    steps = steps * target_scale if is_regression else steps.clip(-LARGEST_LOGIT, LARGEST_LOGIT)

    offsets: dict[Any, Array] = dict(zip(known.keys, known.table[1:], strict=True)) if known else {}
    for key, step in zip(keys, steps, strict=True):
        offsets[key] = offsets.get(key, 0) + step
    table = np.array([np.zeros(model.n_outputs), *offsets.values()])
    return Lookup(name, tuple(offsets), output_names("offset", model.n_outputs), table)
