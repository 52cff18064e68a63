import re
import sys
from pathlib import Path

import numpy as np
import pytest

import keras_dnn
import scratch_ref
from keras_dnn.teaching.datasets import diabetes_table
from keras_dnn.teaching.quoting import recording_lines
from keras_dnn.teaching.terms import unit_arithmetic
from scratch_ref import Architecture, activations, outputs
from scratch_ref.architecture import NORM_EPSILON
from scratch_ref.notation import split

NETWORKS = {
    "default": Architecture((3, 5, 3, 1)),
    "logistic": Architecture((3, 1)),
    "wide": Architecture((784, 50, 40, 10), "tanh", "multiclass"),
    "mixed": Architecture((4, 6, 5, 3, 2), ("leaky_relu", "linear", "silu"), "regression", l2=0.25),
    "normalised": Architecture((9, 6, 4, 3), "sigmoid", "multiclass", dropout=0.2, batch_norm=True),
    **{
        loss: Architecture((2, 2), task="regression", loss=loss, quantile=0.75)
        for loss in ("absolute", "huber", "poisson", "quantile")
    },
}


@pytest.fixture(scope="module")
def explained():
    return {name: keras_dnn.explain(arch) for name, arch in NETWORKS.items()}


@pytest.fixture(params=NETWORKS)
def each(request, explained):
    return explained[request.param]


def by_name(explanation):
    return {step.name: step for step in explanation.steps}


def test_the_steps_go_forward_then_backward(explained):
    assert list(by_name(explained["logistic"])) == "X Z1 A1 decision J dZ1 dW1 db1 update".split()  # noqa: SIM905
    assert explained["default"].layers[1] == ("1", "5", "relu", "W1 (5, 3)  b1 (5, 1)", "20")


def test_numpy_and_keras_agree_through_the_update(each):
    assert each.comparison.passed
    assert "new W1" in [row.name for row in each.comparison]
    assert not np.array_equal(each.keras["new W1"], each.example.parameters["W1"])
    for step in each.steps:
        assert [e.numpy for e in step.entries] == pytest.approx([e.keras for e in step.entries], abs=1e-12)
        assert 0 < len(step.entries) <= 12


def test_the_printed_formulas_give_the_printed_numbers(each):
    """Each formula is turned into Python and evaluated on the tensors that it names."""
    example = each.example
    scope = example.parameters | each.keras | {"X": example.X, "Y": example.Y, "m": 1, "ε": NORM_EPSILON}
    scope |= vars(activations) | {"softmax": outputs.softmax, "log": np.log, "mean": np.mean, "sqrt": np.sqrt}
    scope |= {"sum": lambda values: values.sum(axis=1, keepdims=True), "total": np.sum}
    scope |= {"where": np.where, "sign": np.sign, "clip": np.clip, "exponential": np.exp}
    scope["squares"] = sum((W**2).sum() for name, W in example.parameters.items() if name[0] == "W")
    spelling = {"ΣW²": "squares", "−": "-", "·": "*", "²": "**2", "′": "_derivative", "√": "sqrt", "≤": "<="}
    for step in each.steps:
        if step.name in each.numpy:
            code = re.sub(r"Σ (.*\))", r"total(\1)", step.formula.partition(" = ")[2])
            for symbol, python in spelling.items():
                code = code.replace(symbol, python)
            np.testing.assert_allclose(eval(code, scope), each.numpy[step.name], atol=1e-9, err_msg=code)


def test_every_quote_is_in_the_source_at_its_place(each):
    root = Path(scratch_ref.__file__).parents[1]
    for step in each.steps:
        assert bool(step.source) == bool(step.keras) == (step.name not in ("X", "decision"))
        for place, text in step.source:
            file, line = place.split(":")
            written = (root / file).read_text(encoding="utf-8").splitlines()[int(line) - 1]
            assert written.strip().startswith(text.splitlines()[0])
        if step.name in each.numpy:  # a statement of the propagation, and not only a function's definition
            assert "propagation.py" in step.source[0].place
            assert split(step.name)[0] in " ".join(quote.text for quote in step.source)


def test_only_the_branch_that_ran_is_quoted(explained):
    def quoted(network, name):
        return " ".join(quote.text for quote in by_name(explained[network])[name].source)

    assert "batch_norm" in quoted("normalised", "Z1")
    assert "batch_norm" not in quoted("normalised", "Z3") + quoted("default", "Z1")
    assert "l2" in quoted("mixed", "dW1")
    assert "l2" not in quoted("default", "dW1")
    assert "def leaky_relu_derivative" in quoted("mixed", "dZ1")
    assert "masks" not in quoted("normalised", "A1")


def test_a_debugger_gets_its_hook_back():
    before = sys.gettrace()
    with pytest.raises(ZeroDivisionError), recording_lines():
        raise ZeroDivisionError
    assert sys.gettrace() is before


@pytest.mark.parametrize(
    ("network", "name", "ops", "code"),
    [
        ("default", "Z1", ["MatMul", "BiasAdd"], "Dense(units=5, name='Z1')"),
        ("default", "A1", ["Relu"], "activation='relu'"),
        ("default", "dZ1", ["ReluGrad"], "name='A1'"),
        ("default", "db2", ["BiasAddGrad"], "Z2.bias"),
        ("default", "dA1", ["MatMul"], "name='Z2'"),
        ("wide", "dW2", ["MatMul"], "tape.gradient(J, Z2.kernel)"),
        ("mixed", "A1", ["LeakyRelu"], "LeakyReLU(negative_slope=0.01"),
        ("mixed", "A2", [], "activation='linear'"),
        ("normalised", "U1", ["MatMul"], "use_bias=False"),
        ("normalised", "A1", ["Sigmoid"], "Dropout(rate=0.2"),
        ("normalised", "dZ1", ["SigmoidGrad"], "activation='sigmoid'"),
    ],
)
def test_ops_and_layers_come_from_the_graph(explained, network, name, ops, code):
    step = by_name(explained[network])[name]
    assert list(step.ops) == ops
    assert code in step.keras


def test_the_update_assigns_every_parameter_and_lowers_the_cost(each):
    step = by_name(each)["update"]
    assert step.ops["AssignSubVariableOp"] == len(each.example.arch.trainable)
    before, after = map(float, re.search(r"from (\S+) to (\S+)\.$", step.meaning).groups())
    assert after < before


def test_the_terms_of_a_unit_add_up_in_both_directions(each):
    def total(found):
        return sum(term.product for term in found.terms) + found.other_sum

    found, keras = unit_arithmetic(each, 1, 0), each.keras
    assert len(found.forward.terms) + found.forward.other_count == len(each.example.X)
    assert total(found.forward) + found.values.get("b", 0) == pytest.approx(
        keras.get("U1", keras["Z1"])[0, 0]
    )
    if each.example.arch.L > 1:
        assert total(found.backward) * found.values["slope"] == pytest.approx(keras["dZ1"][0, 0])


def test_classes_go_by_their_own_numbers(explained):
    labels = [entry.label for entry in by_name(explained["wide"])["dZ3"].entries]
    assert labels == [f"class {k}" for k in range(10)]


def test_the_default_example_is_a_row_of_the_table_with_units_on_and_off(explained):
    table, example = diabetes_table(), explained["default"].example
    row = table.iloc[int(re.match(r"Row (\d+)", example.origin)[1]) - 1]
    assert example.X[0, 0] == pytest.approx((row.HbA1c - table.HbA1c.mean()) / table.HbA1c.std())
    assert example.Y.item() == row.Outcome == int(example.cells["Outcome"])
    for A in (explained["default"].numpy[name] for name in ("A1", "A2")):
        assert A.any() and not A.all()
