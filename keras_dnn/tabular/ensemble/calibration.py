"""What is settled on rows that the members did not train on: weights, confidence and threshold."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from keras_dnn.errors import InputError, Option
from keras_dnn.tabular.config import DECISIONS, Config
from keras_dnn.tabular.ensemble.member_training import Encoded, Trained
from keras_dnn.tabular.model_selection.metrics import row_losses
from scratch_ref import Architecture
from scratch_ref.notation import Array

PULL_TO_EQUAL = 2.0  # in rows' worth of loss: it matters on small tables, where a lead may be luck
PULL_TO_ONE = 20.0  # likewise
SHARPENINGS = (1.0, 0.9, 1.05, 1.1, 1.2, 1.3, 1.45, 1.6)


class HeldOut(NamedTuple):
    """Each has a row per example."""

    matrix: Array
    targets: Array
    outputs: Array
    weight: Array | None


def out_of_fold(results: list[Trained], encoded: Encoded) -> HeldOut:
    rows, outputs = _averaged(results)
    outputs = outputs * encoded.spread + encoded.shift + encoded.offset[rows]
    return HeldOut(encoded.matrix(rows), encoded.dataset.targets(rows), outputs, encoded.weights(rows))


def _averaged(results: list[Trained]) -> tuple[Array, Array]:
    """The rows that some members did not train on, and those members' average for each."""
    rows = np.unique(np.concatenate([result.validation_rows for result in results]))
    total, mass = np.zeros((len(rows), results[0].validation_outputs.shape[1])), np.zeros((len(rows), 1))
    for member, _, own, outputs in results:
        at = np.searchsorted(rows, own)
        total[at] += member.weight * outputs
        mass[at] += member.weight
    return rows, total / mass


def weight_members(results: list[Trained], styles: int, encoded: Encoded) -> list[Trained]:
    """The members take turns in style, and those of one style share its weight. The mean weight is 1."""
    rounds = results[: len(results) - len(results) % styles]
    rows = np.concatenate([result.validation_rows for result in rounds[::styles]])
    outputs = np.array(
        [np.vstack([one.validation_outputs for one in rounds[s::styles]]) for s in range(styles)]
    )
    shares = style_weights(outputs, encoded.targets(rows), encoded.weights(rows), results[0].member.arch)
    style_of = np.arange(len(results)) % styles
    weights = (len(results) * shares / np.bincount(style_of))[style_of].tolist()
    return [r._replace(member=r.member._replace(weight=w)) for r, w in zip(results, weights, strict=True)]


def temperature_scaling(results: list[Trained], encoded: Encoded) -> list[Trained]:
    """Members that are each as sure as they should be have too timid an average. Scale their logits."""
    arch = results[0].member.arch

    def scaled(result: Trained, factor: float) -> Trained:
        outputs = result.validation_outputs.clip(1e-30, 1)
        odds = outputs**factor
        total = odds + (1 - outputs) ** factor if arch.task == "binary" else odds.sum(axis=1, keepdims=True)
        member = result.member.rescaled(np.zeros(1), np.array([factor]))
        return result._replace(member=member, validation_outputs=odds / total)

    def loss(factor: float) -> float:
        rows, outputs = _averaged([scaled(result, factor) for result in results])
        mean = np.average(row_losses(arch, encoded.targets(rows), outputs), weights=encoded.weights(rows))
        return float(mean + PULL_TO_ONE * np.log(factor) ** 2 / len(rows))

    best = min(SHARPENINGS, key=loss)
    return [scaled(result, best) for result in results]


def style_weights(outputs: Array, Y: Array, weight: Array | None, arch: Architecture) -> Array:
    """The weights, summing to 1, under which the average of `outputs` (styles, m, nL) has the least loss."""
    if arch.task == "multiclass":  # only the probability of the true class counts
        outputs, Y = (Y * outputs).sum(axis=2, keepdims=True), np.ones((len(Y), 1))

    def loss(weights: Array) -> float:
        return float(np.average(row_losses(arch, Y, np.tensordot(weights, outputs, 1)), weights=weight))

    start = np.zeros(len(outputs))
    unit = abs(loss(softmax(start))) or 1
    best = minimize(lambda u: loss(softmax(u)) / unit + PULL_TO_EQUAL * (u @ u) / len(Y), start).x
    # Rounded, so that the last digits of the search cannot tell one engine or machine from another.
    shares: Array = softmax(best).round(3).clip(0.001)
    return shares / float(shares.sum())


def choose_threshold(config: Config, held_out: HeldOut) -> float:
    """The one that costs least, or that gives the most of one kind while enough of the other."""
    if not (asked := config.changed(*DECISIONS[1:])):
        return float(config.threshold)
    if not held_out.targets.any():
        if config.costs is not None:  # true probabilities need no rows to settle it
            return float(config.costs[0] / sum(config.costs))
        raise InputError(
            asked[0], " needs held-out rows of both classes: more rows, and ", Option("early_stopping", True)
        )
    weight = np.ones(len(held_out.targets)) if held_out.weight is None else held_out.weight
    cuts, rank = np.unique(-held_out.outputs[:, 0], return_inverse=True)
    hits, found = (np.bincount(rank, values).cumsum() for values in (weight * held_out.targets[:, 0], weight))
    if config.costs is not None:
        # The ups and downs of the cost are mostly luck, so of the cuts near the least, take that of theory.
        false_alarm, miss = config.costs
        cost = false_alarm * (found - hits) + miss * (hits[-1] - hits)
        luck = np.sqrt(np.abs(found - found[cost.argmin()]) * false_alarm * miss)
        near, theory = -cuts[cost - cost.min() <= 2 * luck], false_alarm / (false_alarm + miss)
        return float(np.clip(theory, near.min(), near.max()).clip(0, 1))
    if config.min_recall is not None:
        best = np.argmax(hits >= config.min_recall * hits[-1])
    else:
        enough = np.flatnonzero(hits >= (config.min_precision or 0) * found)
        best = enough[-1] if len(enough) else np.argmax(hits / (found + 1))
    return float(np.clip(-cuts[best], 0, 1))
