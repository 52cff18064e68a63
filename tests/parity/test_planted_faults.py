"""The suite can fail: each mistake planted in the reference is caught, at the first tensor it touches."""

import numpy as np
import pytest

from keras_dnn import compare
from scratch_ref import activations, batch_norm, outputs, propagation
from tests.parity.cases import case, deep


def derivative(name, wrong):
    right = activations.ACTIVATIONS[name]
    return lambda patch: patch.setitem(activations.ACTIVATIONS, name, right._replace(derivative=wrong))


def function(name, wrong):
    right = activations.ACTIVATIONS[name]
    return lambda patch: patch.setitem(activations.ACTIVATIONS, name, right._replace(function=wrong))


def output(task, **wrong):
    return lambda patch: patch.setitem(outputs.OUTPUTS, task, outputs.OUTPUTS[task]._replace(**wrong))


def replaced(module, name, wrong):
    """`wrong` gets the right function, then the arguments."""
    right = getattr(module, name)
    return lambda patch: patch.setattr(module, name, lambda *a, **k: wrong(right, *a, **k))


def on_a_kink():
    network = case((3, 5, 1), "relu")
    network.X[:, 0] = network.parameters["b1"][0] = 0
    return network


def unbiased(right, U):
    return U.mean(axis=1, keepdims=True), U.var(axis=1, keepdims=True, ddof=1)


def without_masks(right, arch, parameters, examples, cache, masks, training):
    return right(arch, parameters, examples, cache, None, training)


def over_the_sum_of_weights(right, arch, ZL, Y, weight):
    return right(arch, ZL, Y, weight / weight.mean())


TANH = case((3, 5, 4, 1), "tanh")
NORMALISED = case((3, 5, 4, 1), "tanh", batch_norm=True, training=True)
SOFTMAX, REGRESSION = (case((4, 5, 3), "tanh", task) for task in ("multiclass", "regression"))

FAULTS = {
    "tanh′ at A": (TANH, derivative("tanh", lambda Z: 1 - np.tanh(np.tanh(Z)) ** 2), "dZ2"),
    "tanh in float32": (TANH, function("tanh", lambda Z: np.tanh(Z.astype("f4")).astype("f8")), "A1"),
    "relu′(0) = 1": (on_a_kink(), derivative("relu", lambda Z: 1.0 * (Z >= 0)), "dZ1"),
    "selu's scale to 10 digits": (
        case((3, 5, 1), "selu"),
        function("selu", lambda Z: 1.050700987 * activations.elu(Z, activations.SELU_ALPHA)),
        "A1",
    ),
    "1e-9 in a vanishing gradient": (
        case(deep(20), ["softplus"] + 18 * ["sigmoid"]),
        derivative("softplus", lambda Z: activations.sigmoid(Z) * (1 + 1e-9)),
        "dZ1",
    ),
    "softmax over examples": (SOFTMAX, output("multiclass", function=lambda Z: outputs.softmax(Z.T).T), "A2"),
    "half the squared error": (
        REGRESSION,
        output("regression", loss=lambda Z, Y: ((Z - Y) ** 2).mean(0) / 2),
        "J",
    ),
    "a gradient not divided by k": (
        REGRESSION,
        output("regression", gradient=lambda A, Y: 2 * (A - Y)),
        "dZ2",
    ),
    "a flipped sign": (TANH, output("binary", gradient=lambda A, Y: Y - A), "dZ3"),
    "unbiased variance": (NORMALISED, replaced(batch_norm, "statistics", unbiased), "Z1"),
    "statistics as constants": (
        NORMALISED,
        replaced(
            batch_norm, "backward", lambda right, *arguments, training: right(*arguments, training=False)
        ),
        "dU2",
    ),
    "no mask on the way back": (
        case((3, 5, 4, 1), "tanh", dropout=0.5, training=True),
        replaced(propagation, "backward", without_masks),
        "dZ2",
    ),
    "Σwℓ / Σw": (
        case((3, 5, 1), weighted=True),
        replaced(propagation, "losses", over_the_sum_of_weights),
        "J",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_at_the_right_tensor(name, monkeypatch):
    network, plant, tensor = FAULTS[name]
    theirs = network.theirs()
    assert compare(network.ours(), theirs).passed
    plant(monkeypatch)
    assert compare(network.ours(), theirs).first_mismatch.name == tensor


def test_a_fault_shows_in_every_tensor_that_follows_from_it(monkeypatch):
    network = case(deep(12), "tanh")
    output("binary", gradient=lambda A, Y: (A - Y) * (1 + 1e-9))(monkeypatch)
    for row in compare(network.ours(), network.theirs()):
        assert row.passed != row.name.startswith("d")
