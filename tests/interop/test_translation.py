"""A Keras chain of Dense layers as a network of the reference."""

import keras
import numpy as np
import pytest
from keras.layers import Dense

from keras_dnn.errors import InputError
from keras_dnn.interop.translation import translate
from scratch_ref import predict


def functional(connect):
    inputs = keras.Input((4,))
    return keras.Model(inputs, connect(inputs))


@pytest.mark.parametrize(
    ("connect", "op"),
    [
        (lambda x: Dense(1)(keras.ops.relu(Dense(3)(x))), "Relu"),
        (lambda x: Dense(1)(x * 2), "Multiply"),
    ],
)
def test_an_op_that_changes_the_values_is_refused(connect, op):
    with pytest.raises(InputError, match=f"got the op {op}"):
        translate(functional(connect))


def test_an_op_that_only_drops_an_axis_is_passed_over():
    model = functional(lambda x: keras.ops.squeeze(Dense(1)(Dense(3, "tanh")(x)), -1))
    arch, parameters, *_ = translate(model)
    X = np.random.default_rng(0).normal(size=(5, 4))
    np.testing.assert_allclose(predict(arch, parameters, X.T)[0], model(X), atol=1e-5)
