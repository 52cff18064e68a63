"""How each style of member sees the encoded matrix. A lens is linear, so after training it folds into W1."""

from typing import NamedTuple

import numpy as np

from keras_dnn.tabular.config import Config
from keras_dnn.tabular.ensemble.defaults import Style
from keras_dnn.tabular.preprocessing.encoder_fitting import Encoding
from scratch_ref.notation import Array

LEAST_GAIN, LEAST_DEVIATION = 0.05, 0.2
LEAST_VARIANCE = 0.05  # of the mean one. It keeps whitening from blowing up what is only rounding.
MOST_WHITENED, ROWS_EACH = 256, 5  # numbers, and the rows that each needs for its correlations to be known


class InputScaling(NamedTuple):
    gains: Array  # a factor for each input that the member reads. It stops short of any others.
    whitening: Array = np.empty((0, 0))  # then mixes the first inputs

    def seen(self, matrix: Array) -> Array:
        """It changes the matrix, which has a row per example."""
        X, mixed = matrix[:, : len(self.gains)], len(self.whitening)
        if (self.gains != 1).any():
            X *= self.gains.astype(X.dtype)
        X[:, :mixed] = X[:, :mixed] @ self.whitening.astype(X.dtype)
        return X

    def folded_into(self, W1: Array) -> Array:
        """The weights that make of the matrix what W1 makes of it through the lens."""
        mixed = len(self.whitening)
        return np.asarray(np.hstack([W1[:, :mixed] @ self.whitening.T, W1[:, mixed:]]) * self.gains)


def input_scaling_for(
    style: Style, config: Config, encoding: Encoding, sample: Array, may_whiten: bool
) -> InputScaling:
    """The matrix starts with the numbers, and ends with the bins."""
    encoder = encoding.encoder
    numbers, plain = len(encoder.numbers), encoder.width - encoder.bins
    gains = (encoding.relevance**0.25).clip(LEAST_GAIN) if style.guided else np.ones(encoder.width)
    if style.standardised or config.is_linear:
        gains[:numbers] = 1 / sample[:, :numbers].std(axis=0, dtype=float).clip(LEAST_DEVIATION)
    gains[plain:] *= style.bin_gain or 1  # bins that the user asked for are read by every member
    gains = gains if style.bin_gain or config.bins != "auto" else gains[:plain]
    if style.whitened and may_whiten and 1 < numbers <= min(MOST_WHITENED, len(sample) / ROWS_EACH):
        return InputScaling(gains, whitening(sample[:, :numbers] * gains[:numbers]))
    return InputScaling(gains)


def whitening(X: Array) -> Array:
    """The matrix that takes the correlations out of these columns, and keeps their total variance."""
    variances, directions = np.linalg.eigh(np.cov(X.T))
    if not variances.any():
        return np.eye(len(variances))
    stretch = 1 / (variances + LEAST_VARIANCE * variances.mean())
    stretch *= variances.sum() / (variances @ stretch)
    return np.asarray(directions * np.sqrt(stretch) @ directions.T)
