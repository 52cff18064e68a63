"""Both sides are handed the same masks, so a wrong mask passes every other test. Keras' Dropout judges it."""

import keras
import numpy as np
import pytest

from scratch_ref import Architecture, Examples, Settings, dropout_masks
from scratch_ref.training.batches import Plan

UNITS, M = 100, 1000


def mask_of_a_trace(arch):
    return dropout_masks(arch, M)["D1"]


def mask_of_training(arch):
    examples = Examples(np.zeros((2, M)), np.zeros((1, M)))
    return Plan(arch, Settings(), examples, seed=0).mask_pool


@pytest.mark.parametrize("draw", [mask_of_a_trace, mask_of_training])
@pytest.mark.parametrize("rate", [0.1, 0.3, 0.8])  # not 0.5, where dropping and keeping look alike
def test_our_masks_drop_and_scale_as_keras_dropout_does(draw, rate):
    arch = Architecture((2, UNITS, 1), dropout=rate)
    ours = draw(arch)
    layer = keras.layers.Dropout(arch.dropout, seed=0, dtype="float64")
    theirs = layer(np.ones(ours.shape), training=True).numpy()

    # Over 100,000 draws, the two shares differ with a standard deviation of about 0.002.
    assert np.mean(ours == 0) == pytest.approx(np.mean(theirs == 0), abs=0.01)
    np.testing.assert_allclose(np.unique(ours), np.unique(theirs), rtol=1e-12)
