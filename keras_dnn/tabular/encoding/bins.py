"""Place piecewise-linear bins: more for the numbers that matter, and closer together where the trees cut."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from keras_dnn.tabular.encoding.encoder import Encoder, Number, Ramp, squash
from keras_dnn.tabular.encoding.survey import Survey
from scratch_ref.notation import Array

BINS_IN_ALL, BINS_EACH = 128, 24  # the most that "auto" gives
BIN_CELLS = 80_000_000  # and fewer on a table so long that they would fill more cells than this
SAMPLE_CELLS = 2**21
TRUST_IN_TREES = 0.7  # at 0, the bins would be quantiles


def with_bins(
    encoder: Encoder, numbers: Array, survey: Survey, bins: int | None, random: np.random.Generator
) -> Encoder:
    """`bins` for each number, or with None, a share of BINS_IN_ALL. Two values or fewer need none."""
    if not encoder.numbers:
        return encoder
    rows = random.permutation(len(numbers))[: max(SAMPLE_CELLS // numbers.shape[1], 1000)]
    samples = [values[~np.isnan(values)] for values in numbers[rows].T.astype(float)]
    varied = np.array([len(np.unique(values)) > 2 for values in samples])
    if bins is None:
        claim = (
            varied * survey.relevance(len(encoder.numbers) + len(encoder.categories))[: len(varied)] ** 0.3
        )
        budget = min(BINS_IN_ALL, BIN_CELLS // len(numbers))
        counts = np.rint(budget * claim / (claim.sum() or 1)).clip(max=BINS_EACH).astype(int)
        counts[counts < 2] = 0
    else:
        counts = varied * bins

    binned = list(encoder.numbers)
    for j in np.flatnonzero(counts):
        own = survey.source == j
        edges = place_edges(binned[j], samples[j], survey.threshold[own], survey.gain[own], counts[j])
        ramps = (
            Ramp(a, b, float(((samples[j] - a) / (b - a)).clip(0, 1).mean())) for a, b in pairwise(edges)
        )
        binned[j] = binned[j]._replace(ramps=tuple(ramps))
    return replace(encoder, numbers=tuple(binned))


def place_edges(number: Number, sample: Array, thresholds: Array, gains: Array, bins: int) -> list[float]:
    """Give each gap between two neighbouring values a share, and cut the shares into equal parts.

    A threshold that gains much has a large share in one gap, so that gap becomes a steep ramp of its own.
    """
    values, counts = np.unique(sample, return_counts=True)
    by_rows = counts[1:] + counts[:-1]
    gap = np.searchsorted(squash((values[1:-1] - number.centre) * number.scale), thresholds)
    by_trees = np.bincount(gap, np.sqrt(gains.clip(0)), len(by_rows))
    share = (1 - TRUST_IN_TREES) * by_rows / by_rows.sum() + TRUST_IN_TREES * by_trees / (by_trees.sum() or 1)
    reached = np.concatenate([[0], share.cumsum()])
    nearest = np.rint(np.interp(np.linspace(0, reached[-1], bins + 1), reached, np.arange(len(values))))
    return list(np.unique(values[nearest.astype(int)]).tolist())
