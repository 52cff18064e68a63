"""Parity on seeded random graphs, and faults planted in minikeras' products."""

import keras
import numpy as np
import pytest
from keras import layers

from keras_dnn import compare_model
from scratch_ref import minikeras
from scratch_ref.minikeras import activations, losses, ops, tape

each = pytest.mark.parametrize
F64 = {"dtype": "float64"}


def random_graph(keras, seed, dtype):
    """Every tensor is (m, 4), so any layer can follow any other, or be used again."""
    random, layers, same = np.random.default_rng(seed), keras.layers, {"dtype": dtype}

    def pick(choices):
        return choices[random.integers(len(choices))]

    def dense():
        penalty = pick(["kernel_regularizer", "bias_regularizer", "activity_regularizer"])
        function = pick(["linear", "relu", "tanh", "gelu", "selu", "sigmoid", "softmax", "softsign"])
        return layers.Dense(
            4, function, **{penalty: pick([None, keras.regularizers.L1L2(l1=0.01), "l2"])}, **same
        )

    def nested():
        x = keras.Input((4,), **same)
        return keras.Model(x, layers.Add(**same)([x, dense()(x)]))

    makers = [dense, dense, nested, lambda: layers.Dropout(0.3, **same), lambda: layers.PReLU(**same)]
    makers += [lambda: layers.BatchNormalization(**same), lambda: layers.LayerNormalization(**same)]
    inputs = [keras.Input((4,), **same), keras.Input((2,), dtype="int32")]
    tensors, used = [inputs[0], layers.Flatten(**same)(layers.Embedding(5, 2, **same)(inputs[1]))], []
    for _ in range(10):
        if random.random() < 0.3:
            merge = pick([layers.Add, layers.Subtract, layers.Multiply, layers.Average])
            tensors.append(merge(**same)([tensors[-1], pick(tensors[:-1])]))
        else:
            used.append(pick(used) if used and random.random() < 0.3 else pick(makers)())
            tensors.append(used[-1](pick(tensors[-3:])))
    ends = [layers.Concatenate(**same)([*tensors[:2], *tensors[-3:]]), pick(tensors)]
    model = keras.Model(
        inputs, [layers.Dense(3, g, **same)(x) for g, x in zip(["softmax", None], ends, strict=True)]
    )
    loss = [
        pick(["categorical_crossentropy", "sparse_categorical_crossentropy"]),
        pick(["mse", "mae", "huber"]),
    ]
    model.compile(loss=loss, loss_weights=[1.0, 0.25])
    model.set_weights([random.uniform(0.2 if "var" in w.name else -1, 1, w.shape) for w in model.weights])
    return model


@each("seed", range(10))
def test_a_random_graph(seed):
    dtype = ["float64", "float32"][seed % 2]
    model = random_graph(keras, seed, dtype)
    comparison = compare_model(model, seed=seed)
    assert comparison.passed, comparison.verdict
    assert "J" in [row.name for row in comparison]

    # The same script sets the same list of weights on minikeras, so their order must be Keras'.
    x = [np.linspace(-1, 1, 8).reshape(2, 4), np.array([[0, 1], [4, 3]])]
    for ours, theirs in zip(random_graph(minikeras, seed, dtype)(x), model(x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12 if dtype == "float64" else 1e-4)


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    x, ids = keras.Input((3,), **F64), keras.Input((2,), dtype="int32")
    table = layers.Flatten(name="flat", **F64)(layers.Embedding(4, 2, name="table", **F64)(ids))
    hidden = layers.Dense(
        4, "tanh", kernel_regularizer=keras.regularizers.L1L2(l1=0.01), name="hidden", **F64
    )(x)
    gate = layers.Multiply(name="gate", **F64)([table, hidden])
    joined = layers.Concatenate(name="joined", **F64)(
        [layers.LayerNormalization(name="norm", **F64)(gate), hidden]
    )
    model = keras.Model([x, ids], layers.Dense(3, "softmax", name="out", **F64)(joined))
    model.compile(loss=keras.losses.CategoricalCrossentropy(**F64))
    return model


def faulty_vjp(op, i=0, by=1e-9):
    """Makes one vjp of the op slightly too large."""
    vjps, right = list(op.vjps), op.vjps[i]
    vjps[i] = lambda *arrays, **options: right(*arrays, **options) * (1 + by)
    return op, "vjps", vjps


FAULTS = {
    "dZ[out]": faulty_vjp(activations._softmax),
    "dW[out]": faulty_vjp(tape.matmul, 1),
    "db[out]": (
        tape,
        "unbroadcast",
        lambda g, shape, right=tape.unbroadcast: right(g, shape) * (1 + 1e-9 * (g.shape != shape)),
    ),
    "dA[joined]": faulty_vjp(tape.matmul, 0),
    "dN[norm]": faulty_vjp(ops.join, 0),
    "dA[gate]": faulty_vjp(ops.sqrt),
    "dA[table]": faulty_vjp(ops._reshape),
    "dW[table]": faulty_vjp(ops.lookup),
    "dA[hidden]": faulty_vjp(ops.join, 1),
    "N[norm]": (ops.sqrt, "forward", lambda x: np.sqrt(x + 1e-9)),
    "RW[hidden]": (ops.abs, "forward", lambda x: abs(x) * 1.001),
    "J": (losses, "total", lambda x, **how: ops.mean(x, axis=-1, **how)),
    "dJ/dZ[out]": faulty_vjp(activations.log_softmax, by=1e-3),
    "dJ/dW[hidden]": faulty_vjp(ops.abs, by=0.1),
}


@each("tensor", FAULTS)
def test_a_planted_fault_is_caught_at_its_tensor(model, tensor, monkeypatch):
    monkeypatch.setattr(*FAULTS[tensor])
    assert compare_model(model).first_mismatch.name == tensor


def test_a_tape_that_forgets_fan_out_is_caught(model, monkeypatch):
    assert compare_model(model).passed
    gradient = tape.GradientTape.gradient

    def keeping_the_first_use(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(tape.Tensor, "__add__", lambda a, b: a)
            return gradient(*arguments)

    monkeypatch.setattr(tape.GradientTape, "gradient", keeping_the_first_use)
    assert not {row.name: row for row in compare_model(model)}["dA[hidden]"].passed
