"""Correct code in many styles passes, and each mistake is found at its tensor with its cause."""

import pytest

COST = "-np.sum(Y * np.log(AL) + (1 - Y) * np.log(1 - AL)) / m"
DAL = "-(Y / AL - (1 - Y) / (1 - AL))"
DW, DB, DA = "dZ @ A_prev.T / m", "np.sum(dZ, axis=1, keepdims=True) / m", "dA = W.T @ dZ"
STORE_DA = 'grads[f"dA{l - 1}"] = dA'

NO_DA = [f"{STORE_DA} => pass"]
SHIFTED = ['f"dA{l - 1}" => f"dA{l}"']
SHORTCUT = ["sigmoid_backward(dA, Z) if => AL - Y if"]
TANH = ["np.maximum(0, Z) => np.tanh(Z)", "(Z > 0) => (1 - np.tanh(Z) ** 2)"]
SOFTMAX = [
    "1 / (1 + np.exp(-Z)) => np.exp(Z) / np.exp(Z).sum(axis=0, keepdims=True)",
    f"{COST} => -np.sum(Y * np.log(AL)) / m",
    *SHORTCUT,
]
REGRESSION = ["1 / (1 + np.exp(-Z)) => Z", f"{COST} => np.sum((AL - Y) ** 2) / (2 * m)", *SHORTCUT]
L2_COST = [
    "compute_cost(AL, Y) => compute_cost(AL, Y, parameters, lambd=0)",
    f"{COST} => {COST} + lambd / (2 * m) * sum((w**2).sum() for k, w in parameters.items() if 'W' in k)",
    "(AL, Y, caches) => (AL, Y, caches, lambd=0)",
]
L2 = [*L2_COST, f"{DW} => {DW} + lambd / m * W"]
ASSERTS = [f"{DA} => assert db.shape == _b.shape and dW.shape == W.shape\n        {DA}"]

STYLES = {
    "plain": [],
    "no dA": NO_DA,
    "dA under the next key": SHIFTED,
    "dAL stored too": [f"dA = {DAL} => dA = grads[f'dA{{L}}'] = {DAL}"],
    "AL - Y": SHORTCUT,
    "tanh": TANH,
    "leaky": ["np.maximum(0, Z) => np.maximum(0.2 * Z, Z)", "(Z > 0) => np.where(Z > 0, 1, 0.2)"],
    "slightly leaky": ["np.maximum(0, Z) => np.maximum(0.01 * Z, Z)", "(Z > 0) => np.where(Z > 0, 1, 0.01)"],
    "softmax": SOFTMAX,
    "regression": REGRESSION,
    "sigmoid with squared error": [f"{COST} => np.mean((AL - Y) ** 2)", f"{DAL} => 2 * (AL - Y)"],
    "L2": L2,
    "L2 on by default": [*L2, "lambd=0 => lambd=0.3"],
    "L2 added by the update": [
        *L2_COST[:2],
        "lambd=0 => lambd",
        "def relu(Z): => def update(W, dW, lambd):\n    return W - dW - lambd * W\n\n\ndef relu(Z):",
    ],
    "asserts": ASSERTS,
    "an assert on their own data": [
        "    return A, caches =>     assert len(X) == 12288\n    return A, caches"
    ],
    "epsilon": ["log(AL) => log(AL + 1e-8)", f"{DAL} => -(Y / (AL + 1e-5) - (1 - Y) / (1 - AL + 1e-5))"],
    "clipping": ["    m = Y.shape[1] =>     m, AL = Y.shape[1], np.clip(AL, 0.01, 0.99)"],
    "float32": ["W @ A_prev + b => (W @ A_prev + b).astype('float32')"],
    "1/m at the output": [f"{DAL} => {DAL} / m", f"{DW} => dZ @ A_prev.T", f"{DB} => dZ.sum(1)[:, None]"],
    "deltas of the other sign": [f"{DAL} => -{DAL}", f"{DW} => -{DW}", f"{DB} => -{DB}"],
    "cost of shape (1, 1)": [f"{COST} => -(Y @ np.log(AL).T + (1 - Y) @ np.log(1 - AL).T) / m"],
    "flat db": [f"{DB} => dZ.mean(axis=1)"],
    "mask of Z >= 0": ["Z > 0 => Z >= 0"],
    "work in place": [
        "np.maximum(0, Z) => np.maximum(0, Z, out=Z)",
        "dA * (Z > 0) => np.multiply(dA, Z > 0, out=dA)",
        f"{STORE_DA} => {STORE_DA}\n        W -= 0.1 * dW\n        caches.pop()",
    ],
    "letter case": ['"W{ => "w{', '"b{ => "B{', '"dW => "dw', "L_model_ => l_Model_"],
    "other argument order": [
        "compute_cost(AL, Y) => compute_cost(y_true, AL)",
        "m = Y.shape[1] => Y, m = y_true, AL.size",
    ],
    "dropout by default": [
        "(X, parameters) => (X, parameters, keep_prob=0.5)",
        "A_prev + b => (A_prev * (np.random.rand(*A.shape) < keep_prob)) + b",
    ],
    "required extras": ["(X, parameters) => (X, parameters, activation, use_batchnorm)"],
    "needs a hidden layer": ["    return A, caches =>     caches[1]\n    return A, caches"],
    "examples in rows": [
        "W @ A_prev => A_prev @ W",
        ".shape[1] => .shape[0]",
        f"{DW} => A_prev.T @ dZ / m",
        "axis=1 => axis=0",
        "W.T @ dZ => dZ @ W.T",
    ],
    "depth from a constant": [
        "len(parameters) // 2 => len(DIMS) - 1",
        "as np => as np\nDIMS = [9, 8, 7, 6, 1]",
    ],
    "prints": ["        Z = W =>         print(A)\n        Z = W"],
}


@pytest.mark.parametrize("style", STYLES)
def test_correct_code_passes(style, edited, check_text):
    result = check_text(edited(*STYLES[style]))
    assert result.passed, result
    assert (result.first_mismatch, result.cause) == (None, None)


# The probe on which most mistakes show has three layers.
BROKEN = [
    ("db2", "summed over all axes", [f"{DB} => np.sum(dZ) / m"]),
    ("db2", "summed over all axes", [f"{DB} => np.sum(dZ) / m + 0 * _b"]),
    ("db2", "summed over all axes", [f"{DB} => np.sum(dZ) / m", *ASSERTS]),
    ("db3", "summed over the wrong axis", ["axis=1 => axis=0"]),
    ("dW3", "dW is missing the factor 1/m", [f"{DW} => dZ @ A_prev.T"]),
    ("db3", "db is missing the factor 1/m", [f"{DB} => dZ.sum(1)"]),
    ("dA2", "compounds", [f"{DA} => {DA} / m"]),
    ("dA2", "compounds", [f"{DA} => {DA} / m", *SHIFTED]),
    ("dW2", "compounds", [f"{DA} => {DA} / m", *NO_DA]),
    ("dW3", "extra 1/m", [f"{DAL} => {DAL} / m"]),
    ("dW3", "dW is transposed", [f"{DW} => A_prev @ dZ.T / m"]),
    ("dW3", "dW is transposed", [f"{DW} => A_prev @ dZ.T / m", *ASSERTS]),
    ("dW3", "flipped sign in the output", [f"{DAL} => -{DAL}"]),
    ("dW3", "dW has a flipped sign", [f"{DW} => -{DW}"]),
    ("dW3", "bracket in dAL", [f"{DAL} => -Y / AL - (1 - Y) / (1 - AL)"]),
    ("dW3", "at A instead of Z", ["sigmoid_backward(dA, Z) if => sigmoid_backward(dA, AL) if"]),
    ("dW2", "at A instead of Z", [*TANH, "np.tanh(Z) ** 2 => np.tanh(np.tanh(Z)) ** 2"]),
    ("dW2", "given Z instead of A", [*TANH, "np.tanh(Z) ** 2 => Z**2"]),
    ("dW2", "left out", ["dA * (Z > 0) => dA"]),
    ("dW2", "A >= 0", ["(Z > 0) => (relu(Z)[0] >= 0)"]),
    ("dW3", "left out", ["dA * s * (1 - s) => dA"]),
    ("dW2", "another activation, sigmoid", ["else relu_backward => else sigmoid_backward"]),
    ("dW3", "another activation, relu", ["= sigmoid_backward => = relu_backward"]),
    ("dW3", "sigmoid's derivative is applied twice", [f"{DAL} => AL - Y"]),
    ("dA2", "from dA instead of dZ", ["W.T @ dZ => W.T @ dA"]),
    ("dA2", "already updated (learning rate 0.0075)", ["W.T @ dZ => (W - 0.0075 * dW).T @ dZ"]),
    ("dW2", "already updated (learning rate 0.001)", ["W.T @ dZ => (W - 0.001 * dW).T @ dZ", *NO_DA]),
    ("A1", "bias is forgotten", ["A_prev + b => A_prev"]),
    ("dW2", "left out", ["else relu(Z) => else sigmoid(Z)", "dA * (Z > 0) => dA"]),
    ("A1", "bias is forgotten", ["A_prev + b => A_prev", *TANH]),
    ("A3", "never added (in the output layer)", ["A_prev + b => A_prev + b * (l < L)"]),
    ("dW2", "another activation, relu", TANH[:1]),
    ("dW2", "another activation, relu", ["else relu(Z) => else sigmoid(Z)"]),
    ("A3", "wrong activation: relu", ["= sigmoid(Z) if => = relu(Z) if"]),
    ("A3", "wrong activation: none", ["= sigmoid(Z) if => = (Z, Z) if"]),
    ("A3", "wrong activation: none", ["= sigmoid(Z) if => = (Z, Z) if", *SHORTCUT]),
    ("A3", "sigmoid lacks a bracket", ["1 / (1 + np.exp(-Z)) => 1 / 1 + np.exp(-Z)"]),
    ("A3", "softmax is taken over the wrong axis", [*SOFTMAX, "axis=0 => axis=1"]),
    ("db3", "summed over the wrong axis", [*SOFTMAX, "dZ, axis=1 => dZ, axis=0"]),
    ("db3", "db is missing the factor 1/m", [*REGRESSION, f"{DB} => dZ.sum(1)"]),
    ("J", "flipped sign", ["return -np.sum => return np.sum"]),
    ("J", "bracket", [f"{COST} => np.sum(-Y * np.log(AL) + (1 - Y) * np.log(1 - AL)) / m"]),
    ("J", "Y multiplies both", [f"{COST} => -np.sum(Y * (np.log(AL) + (1 - Y) * np.log(1 - AL))) / m"]),
    ("J", "AL) multiplies both", [f"{COST} => -np.sum((Y * np.log(AL) + 1 - Y) * np.log(1 - AL)) / m"]),
    ("J", "sum covers only", [f"{COST} => -np.sum(Y * np.log(AL)) / m + (1 - Y) * np.log(1 - AL)"]),
    ("J", "log(1) - AL", ["np.log(1 - AL) => np.log(1) - AL"]),
    ("J", "missing the factor 1/m", ["(1 - AL)) / m => (1 - AL))"]),
    ("J", "m × m", ["log(AL) => log(AL).T", "log(1 - AL) => log(1 - AL).T"]),
    ("dW3", "L2 term is in the cost but not in the gradient", L2_COST),
    ("dW3", "L2 term in the gradient is 2 times", [*L2, "lambd / m * W => 2 * lambd / m * W"]),
]


@pytest.mark.parametrize(("tensor", "cause", "edits"), BROKEN, ids=[f"{t} {c}" for t, c, _ in BROKEN])
def test_a_mistake_is_named_at_its_tensor(tensor, cause, edits, edited, check_text):
    result = check_text(edited(*edits))
    assert (result.passed, result.first_mismatch, len(result.findings)) == (False, tensor, 1), result
    assert cause in result.cause


def test_mistakes_that_coincide_are_both_named_and_no_other(edited, check_text):
    (finding,) = check_text(edited("dA * (Z > 0) => dA")).findings
    assert [cause[:13] for cause in finding.causes] == ["the activatio", "the ReLU mask"]
    assert finding.formula == "dZ2 = dA2 * (Z2 > 0)"


def test_several_mistakes_are_each_named(edited, check_text):
    edits = [
        "A_prev + b => A_prev",
        "return -np.sum => return np.sum",
        f"{DB} => np.sum(dZ)",
        "dA * (Z > 0) => dA",
    ]
    causes = " ".join(finding.cause for finding in check_text(edited(*edits)).findings)
    for cause in ["bias", "cost has a flipped sign", "db is missing the factor", "all axes", "left out"]:
        assert cause in causes
    assert "unknown" not in causes


def test_two_mistakes_in_one_tensor(edited, check_text):
    result = check_text(edited(f"{DAL} => AL - Y", f"{DW} => dZ @ A_prev.T"))
    assert [finding.tensor for finding in result.findings] == ["dW3", "dW3"]
    assert "applied twice" in result.cause
    assert result.findings[1].cause == "dW is missing the factor 1/m"


@pytest.mark.parametrize(
    ("edit", "tensor", "difference"),
    [
        (f"{DW} => {DW} * 3", "dW3", "constant factor of 3"),
        (f"{DW} => {DW} * m / (m - 1)", "dW3", "constant factor of 1.167"),
        (f"{DW} => dZ @ A_prev.T / 7", "dW2", "constant factor of 1.571"),
        (f"{DB} => np.ones((2, 2))", "db3", "shape is (2, 2)"),
        ("A_prev + b => A_prev + b**2", "db3", "not the gradient"),
        ("range(L, 0, -1) => range(L, 1, -1)", "dW1", "missing"),
        ("    return grads =>     pass", "dW3", "missing"),
        ("np.log(1 - AL) => np.log(AL - 1)", "J", "NaN"),
        ("dA * (Z > 0) => dA * (Z > 0) * (1.5 if len(Z) == 10 else 1)", "dW4", "constant factor of 1.5"),
        (f"{DW} => {DW} if len(W) != len(W.T) else dZ @ A_prev.T / m + 1", "dW3", "elements differ"),
    ],
)
def test_an_unlisted_mistake_is_described_and_not_named(edit, tensor, difference, edited, check_text):
    result = check_text(edited(edit))
    assert (result.passed, result.first_mismatch, result.cause) == (False, tensor, "unknown"), result
    assert difference in result.findings[0].difference


def test_a_flag_makes_the_activation_binding(edited, check_text):
    assert check_text(edited(*TANH), hidden=("tanh",)).passed
    assert "wrong activation: tanh" in check_text(edited(*TANH), hidden=("relu",)).cause


def test_a_penalty_that_is_off_and_in_the_cost_alone_is_listed_as_not_checked(edited, check_text):
    result = check_text(edited(*L2_COST[:2]))
    assert result.passed
    assert "penalty" in result.not_checked[0]


def test_a_crash_gives_the_line_and_the_shapes(edited, check_text):
    source = edited("W.T @ dZ => W @ dZ")
    crash = check_text(source).crash
    line = source[: source.index("W @ dZ")].count("\n") + 1
    assert crash.where == f"net.py, line {line}, in L_model_backward"
    assert crash.shapes == {"dA": "(1, 7)", "W": "(1, 5)", "dZ": "(1, 7)"}


def test_a_crash_outranks_the_unexplained_numbers_that_the_same_slip_gives(edited, check_text):
    assert check_text(edited("W @ A_prev => W @ X")).cause.startswith("crash at net.py")


def test_swapped_operands_are_not_taken_for_another_layout(edited, check_text):
    assert "in L_model_forward" in check_text(edited("W @ A_prev => A_prev @ W")).crash.where


def test_a_failing_assert_is_a_crash_even_when_the_numbers_are_right(edited, check_text):
    assert check_text(edited(*ASSERTS, f"{DB} => dZ.mean(axis=1)")).crash.error == "AssertionError"


def test_a_forward_pass_alone_is_checked_and_the_rest_is_listed(edited, check_text):
    result = check_text(edited().partition("def compute_cost")[0])
    assert result.passed
    assert result.checked == ["the forward pass"]


@pytest.mark.parametrize(
    "edits",
    [
        ["(X, parameters) => (X, parameters, mystery)"],
        [
            'parameters[f"W{l}"] => parameters["W"][l]',
            "def relu(Z): => def init_params(dims):\n    return {'W': [], 'b': []}\n\n\ndef relu(Z):",
        ],
        ["return grads => return list(grads.values())"],
    ],
)
def test_code_that_cannot_be_run_fairly_is_neither_passed_nor_accused(edits, edited, check_text):
    result = check_text(edited(*edits))
    assert (result.passed, result.failed) == (False, False)
    assert "def trace(parameters, X, Y)" in str(result)


TWO_LAYERS = """
import numpy as np

def trace(parameters, X, Y):
    W1, b1, W2, b2 = (parameters[name] for name in ("W1", "b1", "W2", "b2"))
    x, y = X.T, Y.T
    h = np.tanh(x @ W1.T + b1.T)
    p = 1 / (1 + np.exp(-(h @ W2.T + b2.T)))
    dz2 = (p - y) / len(x)
    dz1 = dz2 @ W2 * (1 - h**2)
    cost = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
    return {"a1": h, "AL": p, "cost": cost, "dz2": dz2, "dz1": dz1, "dw2": dz2.T @ h, "dw1": dz1.T @ x}
"""


@pytest.mark.parametrize("options", [{}, {"hidden": ("tanh",), "task": "binary"}, {"sizes": (2, 2, 1)}])
def test_an_adapter_of_fixed_depth_with_examples_in_rows(options, edited, check_text):
    result = check_text(TWO_LAYERS, **options)
    assert (result.passed, result.not_checked) == (True, ["db1", "db2"]), result
    broken = check_text(edited(" * (1 - h**2) => ", source=TWO_LAYERS), **options)
    assert broken.first_mismatch == "dZ1"
    assert "left out" in broken.cause


def test_a_forward_mistake_is_named_when_only_later_tensors_are_returned(edited, check_text):
    result = check_text(edited('"a1": h, "AL": p,  => ', " + b1.T => ", source=TWO_LAYERS))
    assert result.first_mismatch == "J"
    assert result.cause.startswith("the bias is forgotten")


SQUARED = ['"cost": cost,  => ', "(p - y) / len(x) => (p - y) * p * (1 - p) / len(x)"]
ENDS_IN_TANH = [SQUARED[0], "1 / (1 + np.exp(-(h @ W2.T + b2.T))) => np.tanh(h @ W2.T + b2.T)"]


@pytest.mark.parametrize(
    "edits",
    [
        SQUARED,
        [*SQUARED, '"a1": h, "AL": p,  => '],
        [*SQUARED, " / len(x) =>  * 3"],
        [" + b1.T => ", " + b2.T => "],
        [*ENDS_IN_TANH, "(p - y) => 2 * (p - y) * (1 - p**2)"],
    ],
    ids=["squared error with no J", "and no output", "times a constant", "no biases", "ends in tanh"],
)
def test_an_adapter_s_free_choices_pass_and_hide_no_mistake(edits, edited, check_text):
    source = edited(*edits, source=TWO_LAYERS)
    result = check_text(source)
    assert result.passed, result
    assert "left out" in check_text(edited(" * (1 - h**2) => ", source=source)).cause


def test_a_wrong_output_seen_only_in_the_cost_has_one_cause(edited, check_text):
    result = check_text(edited('"a1": h, "AL": p,  => ', "np.exp(-( => np.exp((", source=TWO_LAYERS))
    assert len(result.findings[0].causes) == 1, result


def test_a_penalty_inside_an_adapter_is_measured(edited, check_text):
    in_cost = edited("cost = -np => cost = 0.01 * ((W1**2).sum() + (W2**2).sum()) - np", source=TWO_LAYERS)
    assert "in the cost but not in the gradient" in check_text(in_cost).cause
    both = edited(".T @ h => .T @ h + 0.02 * W2", ".T @ x => .T @ x + 0.02 * W1", source=in_cost)
    assert check_text(both).passed


def test_a_plotly_trace_is_not_taken_for_the_adapter(edited, check_text):
    result = check_text(edited() + "import plotly.graph_objects as go\ntrace = go.Scatter(x=[1], y=[2])\n")
    assert result.passed, result


def test_a_key_error_without_a_key_is_a_crash(edited, check_text):
    result = check_text(edited("m = Y.shape[1] => raise KeyError"))
    assert result.cause.endswith("in compute_cost: KeyError"), result


def test_a_backward_pass_that_returns_one_array_is_asked_for_a_dict(edited, check_text):
    result = check_text(edited("return grads => return dA"))
    assert "does not return a dict" in result.obstacle, result
