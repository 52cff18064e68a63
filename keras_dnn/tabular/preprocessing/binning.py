"""Piecewise-linear quantile bins, with which a dense network learns a sharp threshold quickly."""

from itertools import pairwise

import numpy as np

from keras_dnn.tabular.config import Config
from keras_dnn.tabular.preprocessing.encoder import Encoder, Ramp
from scratch_ref.notation import Array

# bins="auto" shares these among the numbers. More bins follow finer detail, but overfit and cost time.
MOST_BINS = 128
MOST_BINS_EACH = 24
BIN_CELLS = 80_000_000  # on a long table there are fewer, so that they fill no more cells than this
FEWEST_BINS = 32  # but no fewer than this
SAMPLE_CELLS = 2**21  # statistics of the columns come from a sample this large, which bounds time and memory


def with_bins(
    encoder: Encoder, numbers: Array, relevance: Array, config: Config, random: np.random.Generator
) -> Encoder:
    """Add `config.bins` piecewise-linear bins to each number or, with "auto", a share by its relevance."""
    if not encoder.numbers:
        return encoder
    rows = random.permutation(len(numbers))[: max(SAMPLE_CELLS // numbers.shape[1], 1000)]
    samples = [
        values[~np.isnan(values)].clip(number.low, number.high)
        for number, values in zip(encoder.numbers, numbers[rows].T.astype(float), strict=True)
    ]
    can_bin = np.array([len(np.unique(values)) > 2 for values in samples])  # two values make a line
    if config.bins == "auto":
        affordable = np.clip(BIN_CELLS // len(numbers), FEWEST_BINS, MOST_BINS)
        total = FEWEST_BINS if config.has_tiny_budget else affordable
        counts = share_bins(np.where(can_bin, relevance[: len(samples)], 0), total)
    else:
        counts = np.where(can_bin, config.bins, 0)

    ramps = []
    for j in np.flatnonzero(counts).tolist():
        for low, high in pairwise(bin_edges(samples[j], counts[j]).tolist()):
            mean = ((samples[j] - low) / (high - low)).clip(0, 1).mean()
            ramps.append((j, Ramp(low, high, float(mean))))
    return encoder.with_ramps(ramps)


def share_bins(relevance: Array, total: int) -> Array:
    """Divide `total` bins among the numbers by their relevance, and return each one's count."""
    weight = relevance**0.3  # flattened, so that weak columns get some too
    counts = np.rint(total * weight / (weight.sum() or 1)).clip(max=MOST_BINS_EACH).astype(int)
    return np.where(counts < 2, 0, counts)  # a single bin would only repeat the number


def bin_edges(sample: Array, bins: int) -> Array:
    """Place the edges of one number's bins on its values, so that the bins hold about equally many rows."""
    values, counts = np.unique(sample, return_counts=True)
    # The gap between two neighbouring values counts the rows of both, so a common value gets a bin each side.
    cumulative = np.append(0, np.cumsum(counts[1:] + counts[:-1]))
    positions = np.interp(np.linspace(0, cumulative[-1], bins + 1), cumulative, np.arange(len(values)))
    return np.unique(values[np.rint(positions).astype(int)])
