"""`compare` and `assert_parity` on plain dicts: what passes, what fails, and what a failure says."""

import json

import numpy as np
import pytest

from keras_dnn import assert_parity, compare
from tests.parity.cases import case, deep, with_logits

each = pytest.mark.parametrize


@pytest.fixture(scope="module")
def traces():
    network = case((3, 5, 4, 1), "tanh")
    return network.ours(), network.theirs()


def first_mismatch(ours, theirs):
    row = compare(ours, theirs).first_mismatch
    return row and row.name


def test_there_is_a_row_per_tensor_in_order(traces):
    comparison = compare(*traces)
    assert [(row.name, row.shape) for row in comparison] == [(k, v.shape) for k, v in traces[0].items()]
    assert comparison.passed
    assert {round(row.allowance, 18) for row in comparison} == {1e-12}


@each(
    ("network", "fault"),
    [
        (case((3, 5, 5, 3, 1), "tanh"), 2e-12),
        (case((784, 50, 50, 10), "relu", "multiclass"), 2e-12),
        (case(deep(20), "sigmoid"), 1e-11),
        (case((4, 6, 5, 2), "elu", "regression", batch_norm=True, dropout=0.3, training=True), 1e-11),
        (case((3, 5, 5, 3, 1), "tanh", dtype="float32"), 3e-4),
    ],
)
def test_a_tiny_fault_in_any_one_tensor_fails_there_and_only_there(network, fault):
    ours, theirs = network.ours(), network.theirs()
    for name, values in theirs.items():
        for sides in (
            (ours, theirs | {name: values * (1 + fault)}),
            (theirs | {name: values * (1 + fault)}, ours),
        ):
            assert [row.name for row in compare(*sides) if not row.passed] == [name]


@each(
    ("network", "size", "fault"),
    [
        (case(deep(20), "sigmoid"), 1e-12, 1e-10),
        (case(deep(12), "tanh", gain=0.01), 1e-20, 1e-8),
        (with_logits([-60], [[0]]), 1e-24, 1e-8),
        (with_logits([20], [[1]]), 1e-7, 1e-3),  # A − Y has lost 9 of its 16 digits
    ],
)
def test_the_floor_does_not_hide_a_fault_in_a_tiny_gradient(network, size, fault):
    ours, theirs = network.ours(), network.theirs()
    assert 0 < abs(ours["dW1"]).max() < size
    assert first_mismatch(ours, theirs) is None
    for name in ("dZ1", "dW1", "db1"):
        assert first_mismatch(ours | {name: ours[name] * (1 + fault)}, theirs) == name


def test_saturation_needs_the_floor():
    network = with_logits([20], [[1]])
    comparison = compare(network.ours(), network.theirs())
    assert comparison.passed
    assert comparison.largest_error > 1e-10
    assert "only within the rounding floor" in comparison.verdict


def test_a_truly_zero_gradient_may_not_be_much_else():
    network = case((3, 4, 1), "tanh", m=1, batch_norm=True, training=True)
    ours, theirs = network.ours(), network.theirs()
    assert not ours["dW1"].any()
    assert first_mismatch(ours, theirs | {"dW1": theirs["dW1"] + 1e-9}) == "dW1"


def test_a_kink_is_excused_only_where_rounding_put_the_sides_either_side_of_it():
    network = case((3, 5, 1), "relu", m=2)
    network.X[:, 0] = 0
    traces = []
    for bias in (1e-17, -1e-17):
        network.parameters["b1"][0] = bias
        traces.append(network.ours())
    above, below = traces
    assert above["dZ1"][0, 0] != below["dZ1"][0, 0] == 0
    assert first_mismatch(above, below) is None
    assert first_mismatch(above | {"Z1": below["Z1"]}, below) == "dZ1"


def test_a_small_epsilon_lets_batch_norm_magnify_rounding_further():
    ours = {"U1": np.array([[1000.0]]), "Z1": np.array([[0.5]])}
    theirs = ours | {"Z1": ours["Z1"] + 1e-9}
    assert not compare(ours, theirs).passed
    assert compare(ours, theirs, norm_epsilon=1e-6).passed


def test_a_failure_names_the_tensor_the_element_both_values_and_the_allowance():
    with pytest.raises(AssertionError) as failure:
        assert_parity({"W1": [[4.0, 2.0]], "b1": [[0.0]]}, {"W1": [[4.0, 2.5]], "b1": [[1.0]]})
    assert str(failure.value) == (
        "W1 is the first tensor that differs: 1 of 2 elements are too far apart. The worst, at [0, 1], "
        "is 2.0 in ours and 2.5 in theirs: a difference of 0.5, where the allowance is 4e-12"
    )


@each(
    ("alter", "problem"),
    [
        (lambda values: values.T, "shape"),
        (lambda values: values[:1], "shape"),  # it would broadcast
        (lambda values: values * np.nan, "not finite"),
        (lambda values: values * np.inf, "not finite"),
        (lambda values: values * 1e300, "too far apart"),
        (lambda values: values * 0, "too far apart"),
        (lambda values: values.astype("float32"), "too far apart"),
    ],
)
@each("name", ["Z1", "A1", "dW2"])
def test_a_spoilt_tensor_fails(traces, name, alter, problem):
    ours, theirs = traces
    comparison = compare(ours, theirs | {name: alter(theirs[name])})
    assert comparison.first_mismatch.name == name
    assert problem in comparison.verdict
    assert json.loads(json.dumps(comparison.to_dict(), allow_nan=False))["passed"] is False


def test_a_missing_tensor_fails_on_either_side(traces):
    ours, theirs = traces
    short = {name: values for name, values in theirs.items() if name != "dA1"}
    with pytest.raises(AssertionError, match=r"dA1 .* missing from theirs"):
        assert_parity(ours, short)
    with pytest.raises(AssertionError, match=r"dA1 .* missing from ours"):
        assert_parity(short, ours)


def test_nan_does_not_equal_nan():
    assert not compare({"J": np.nan}, {"J": np.nan}).passed


def test_two_empty_traces_prove_nothing():
    with pytest.raises(ValueError, match="nothing to compare"):
        compare({}, {})


def test_a_tolerance_can_be_given():
    ours, theirs = {"W1": np.ones((2, 3))}, {"W1": np.ones((2, 3)) + 1e-11}
    assert not compare(ours, theirs).passed
    assert compare(ours, theirs, tolerance=1e-10).passed
    with pytest.raises(ValueError, match="tolerance"):
        compare(ours, theirs, tolerance=np.nan)


def test_a_fault_in_a_saturated_output_is_not_taken_for_rounding():
    Z = np.array([[-50.0, -300.0]])
    ours = {"Z1": Z, "A1": np.exp(Z)}
    assert first_mismatch(ours, ours | {"A1": np.exp(Z) * (1 + 1e-9)}) == "A1"
