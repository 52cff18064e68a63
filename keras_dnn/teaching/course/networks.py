"""The checks of notebooks 1 to 4, in which the learner writes a network by hand."""

from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from typing import Any

import numpy as np

from keras_dnn.teaching.course.small_network import RATE, M, SmallNetwork, keras_layout, normal
from keras_dnn.teaching.differences import Attempt, InOrder, find_problem
from keras_dnn.teaching.exercises import require
from scratch_ref import plain
from scratch_ref.notation import Array

BACKWARD_STEPS = ("dAL", "dZ", "dW", "db", "dA_prev")


def check_unit(unit: Any) -> Iterator[Attempt]:
    """Compare with a network of one layer."""
    net = SmallNetwork(4, 1)
    yield Attempt(unit(*net.parameters.values(), net.X), net.trace["A1"], net.mistakes("Z", "A"), name="A")


def check_cost(cost: Any) -> Iterator[Attempt]:
    """Compare with the cost of a network of one layer."""
    net = SmallNetwork(4, 1)
    yield Attempt(cost(net.trace["A1"], net.Y), net.trace["J"], net.mistakes("J"), name="J")


def check_gradients(gradients: Any) -> Iterator[Attempt]:
    """Compare with the gradients of a network of one layer."""
    net = SmallNetwork(4, 1)
    expected = InOrder(dW=net.trace["dW1"], db=net.trace["db1"])
    yield Attempt(gradients(net.trace["A1"], net.X, net.Y), expected, net.mistakes(*BACKWARD_STEPS))


def check_descend(descend: Any) -> Iterator[Attempt]:
    """Take five steps from zeros."""
    net = SmallNetwork(4, 1)
    net.parameters = {name: 0 * values for name, values in net.parameters.items()}
    right, mistakes = net.descent(5)
    wrong_W = {cause: parameters["W1"] for cause, parameters in mistakes.items()}
    yield Attempt(descend(net.X, net.Y, RATE, 5), InOrder(W=right["W1"], b=right["b1"]), wrong_W)


def check_in_raw_units(in_raw_units: Any) -> Iterator[Attempt]:
    """Undo a standardisation."""
    W, b = SmallNetwork(4, 1).parameters.values()
    mean, deviation = np.exp(normal(2, 4, 1))
    raw_W = W / deviation.T
    mistakes = {
        "W is multiplied by the deviation": W * deviation.T,
        "the bias ignores the mean": b,
        "the bias is corrected with the old W": b - W @ mean,
        "the bias's correction has the wrong sign": b + raw_W @ mean,
    }
    yield Attempt(in_raw_units(W, b, mean, deviation), InOrder(W=raw_W, b=b - raw_W @ mean), mistakes)


def check_shapes(shapes: Any) -> Iterator[Attempt]:
    """Compare as text, so that the comment does not give the shape away."""
    right = {"W1": (30, 64), "b2": (20, 1), "A2": (20, 100), "W3": (10, 20), "Z3": (10, 100)}
    for name, shape in right.items():
        mistakes = {"rows and columns are swapped": str(shape[::-1])}
        yield Attempt(str(tuple(np.ravel(shapes[name]).tolist())), str(shape), mistakes, name=name)


def check_softmax(softmax: Any) -> Iterator[Attempt]:
    """Try ordinary logits, and then the same ones with each example shifted far from 0."""
    net = SmallNetwork(4, 3)
    for shift in (0, 1000 * np.arange(-5, M - 5)):
        yield Attempt(softmax(net.trace["Z1"] + shift), net.trace["A1"], net.mistakes("A"), name="A")


def check_softmax_cost(softmax_cost: Any) -> Iterator[Attempt]:
    """Try ordinary logits, and then a sure and wrong answer, whose probability rounds to 0."""
    net = SmallNetwork(4, 3)
    yield Attempt(softmax_cost(net.trace["Z1"], net.Y), net.trace["J"], net.mistakes("J"), name="J")
    name = "J, when the true class's logit is 1,000 below another,"
    yield Attempt(softmax_cost(np.array([[0.0], [1000.0]]), np.eye(2, 1)), 1000, name=name)


def check_forward(forward: Any) -> Iterator[Attempt]:
    """Try two depths."""
    for net in (SmallNetwork(2, 5, 4, 3), SmallNetwork(4, 6, 5, 7, 3)):
        cache = {name: values for name, values in net.trace.items() if name[0] in "ZA"}
        yield Attempt(forward(net.parameters, net.X), cache, net.mistakes("Z", "A"))


def check_merged(merged: Any) -> Iterator[Attempt]:
    """Merge two linear layers."""
    W1, b1, W2, b2 = SmallNetwork(4, 5, 3).parameters.values()
    mistakes = {"b1 is left out": b2, "b2 is left out": W2 @ b1}
    yield Attempt(merged(W1, b1, W2, b2), InOrder(W=W2 @ W1, b=W2 @ b1 + b2), mistakes)


def check_xor(xor: Any) -> None:
    """Accept any weights that put the four corners on the right sides."""
    parameters = {name: np.array(values, float) for name, values in xor.items()}
    for name, shape in SmallNetwork(2, 2, 1).arch.shapes.items():
        require(parameters[name].shape == shape, f"{name} should have shape {shape}.")
    for x1, x2 in product((0, 1), repeat=2):
        z = plain.forward(parameters, np.array([[x1], [x2]]))["Z2"].item()
        require(
            z > 0 if x1 != x2 else z < 0,
            f"at ({x1}, {x2}), Z2 is {z:.3g}, which is not on the right side of 0.",
        )


def check_by_pencil(by_pencil: Any) -> Iterator[Attempt]:
    """Allow for rounding to three figures."""
    dz = 1 / (1 + np.exp(-3)) - 1
    right = {"A1": [1, 0], "dZ2": [dz], "dW2": [dz, 0], "dA1": [3 * dz, 4 * dz], "dW1": [6 * dz, 0]}
    expected = {name: InOrder(zip(("unit 1", "unit 2"), right[name], strict=False)) for name in right}
    mistakes = {
        "the ReLU is left out": {"unit 2 of A1": -2},
        "the ReLU's slope is left out": {"unit 2 of dW1": 8 * dz},
        "the ReLU's slope is applied already in dA": {"unit 2 of dA1": 0},
        "dz is not multiplied by the input": {"unit 1 of dW1": 3 * dz},
    }
    yield Attempt(by_pencil, expected, mistakes, 0.01)


def check_relu_backward(relu_backward: Any) -> Iterator[Attempt]:
    """Compare with the first layer of a network."""
    net = SmallNetwork(2, 5, 1)
    dZ = relu_backward(net.trace["dA1"], net.trace["Z1"])
    mistakes = ((cause, tensors["dZ1"]) for cause, tensors in net.mistakes("dZ") if "dZ1" in tensors)
    yield Attempt(dZ, net.trace["dZ1"], mistakes)


def check_backward(backward: Any) -> Iterator[Attempt]:
    """Try two depths."""
    for net in (SmallNetwork(2, 5, 4, 1), SmallNetwork(3, 6, 4, 5, 1)):
        gradients = backward(net.parameters, plain.forward(net.parameters, net.X), net.Y)
        yield Attempt(gradients, net.gradients, net.mistakes(*BACKWARD_STEPS))


def check_numerical_gradient(numerical_gradient: Any) -> Iterator[Attempt]:
    """Use a cubic and a long step, at which each kind of difference gives another result."""
    [theta] = normal(1, 2, 3)

    def J(point: Array) -> Any:
        require(
            np.sum(np.abs(point - theta) > 1e-12) <= 1,
            "J got theta with several elements moved. Nudge one at a time, and restore it before the next.",
        )
        return np.sum(point**3)

    h = 0.1
    right = 3 * theta**2 + h**2
    mistakes = {
        "only one side is nudged": right + 3 * h * theta,
        "only one side is nudged, but the difference is divided by 2h": (right + 3 * h * theta) / 2,
        "the difference is divided by h, but the points are 2h apart": 2 * right,
        "`/ 2 * h` lacks its bracket, and so multiplies by h": right * h**2,
        "both costs are taken at one point, as when two names share an array": 0 * right,
        "the argument h is not used": 3 * theta**2,
    }
    yield Attempt(numerical_gradient(J, theta, h), right, mistakes)


def check_learn(learn: Any) -> Iterator[Attempt]:
    """Take five steps with our backward pass, so that only the loop is judged."""
    net = SmallNetwork(2, 5, 4, 1)
    yield Attempt(learn(plain.backward, net.parameters, net.X, net.Y, RATE, 5), *net.descent(5))


def check_parity_test(parity_test: Any) -> None:
    """Test the test: it must pass right gradients, and fail each planted error.

    Keras takes seconds to import, so a stand-in gives its answer. The notebook then uses the real one.
    """
    net = SmallNetwork(3, 4, 4, 1)  # a square W shows a missing transpose only in its values
    asked = []

    def keras_gradients(weights: Any, rows: Any, labels: Any) -> list[Array]:
        right = {"weights": InOrder(keras_layout(net.parameters)), "rows": net.X.T, "labels": net.Y.T}
        labels = np.reshape(labels, (len(labels), -1))  # Keras takes flat ones too
        problem = find_problem(Attempt({"weights": weights, "rows": rows, "labels": labels}, right))
        require(not problem, f"in what you give Keras, {problem}")
        asked.append(True)
        rounded = {name: net.gradients[f"d{name}"] * (1 + 1e-15) for name in net.parameters}
        return list(keras_layout(rounded).values())

    def passes(name: str, factor: float) -> bool:
        gradients = net.gradients | {name: factor * net.gradients[name]}
        try:
            parity_test(lambda *_: deepcopy(gradients), keras_gradients, net.parameters, net.X, net.Y)
        except AssertionError:
            return False
        return True

    require(
        passes("dW1", 1),
        "your test fails gradients that are right, and differ from Keras' only in layout and by rounding.",
    )
    require(asked, "your test never calls `keras_gradients`.")
    for name, factor in product(net.gradients, (1.001, 0.999, np.nan)):
        problem = f"your test raises no AssertionError when {name} is multiplied by {factor}."
        require(not passes(name, factor), problem)


def check_best_rate(best_rate: Any) -> Iterator[Attempt]:
    """Try two valleys."""
    for flat, steep in ((1.5, 7), (0.25, 25)):
        mistakes = {"it suits the steep direction alone": 1 / steep, "it is the limit itself": 2 / steep}
        right = InOrder(rate=2 / (flat + steep), factor=(steep - flat) / (steep + flat))
        yield Attempt(best_rate(flat, steep), right, mistakes, name=f"best_rate({flat}, {steep})")


def check_leaky_deviation(leaky_deviation: Any) -> Iterator[Attempt]:
    """Try a leaky slope, a ReLU and no activation."""
    for n, slope in ((50, 0.3), (8, 0), (64, 1)):
        variance = 2 / (n * (1 + slope**2))
        mistakes = {
            "it is s², and not s": variance,
            "the slope is not squared": (2 / (n * (1 + slope))) ** 0.5,
            "the slope is left out": (2 / n) ** 0.5,
        }
        yield Attempt(
            leaky_deviation(n, slope), variance**0.5, mistakes, name=f"leaky_deviation({n}, {slope})"
        )


def check_rescaled(rescaled: Any) -> Iterator[Attempt]:
    """Compare with scaling one layer after another."""
    parameters = plain.initialize([3, 6, 5, 1])
    [X] = 4 * normal(1, 3, M)
    right = dict(parameters)
    all_at_once = {}
    for l in (1, 2, 3):
        W = parameters[f"W{l}"]
        all_at_once[f"W{l}"] = W / np.mean(plain.forward(parameters, X)[f"Z{l}"] ** 2) ** 0.5
        right[f"W{l}"] = W / np.mean(plain.forward(right, X)[f"Z{l}"] ** 2) ** 0.5
    W1 = parameters["W1"]
    mistakes = {
        "Z is measured before the earlier layers change": all_at_once,
        "it takes Z's standard deviation, which leaves out its mean": W1 / np.std(W1 @ X),
    }
    yield Attempt(rescaled(parameters, X), right, mistakes)


def check_dead_share(dead_share: Any) -> Iterator[Attempt]:
    """Try a layer with live, sometimes off and dead units, of which one sits at exactly 0."""
    Z = normal(1, 17, M)[0] - np.linspace(-3, 3, 17)[:, None]
    Z[-1] = 0
    off = Z <= 0
    mistakes = {
        "it is the share of zeros, and not of units": off.mean(),
        "it counts units that are off for any example": off.any(axis=1).mean(),
        "a unit at exactly 0 is taken to be on": (Z < 0).all(axis=1).mean(),
    }
    yield Attempt(dead_share(Z), off.all(axis=1).mean(), mistakes)


def check_outputs(outputs: Any) -> Iterator[Attempt]:
    """Accept each usual word for no activation."""
    right = {
        "tomorrow's temperature in °C": (1, "linear"),
        "which of 26 letters an image shows": (26, "softmax"),
        "whether an email is spam": (1, "sigmoid"),
        "which of 5 allergens a dish holds": (5, "sigmoid"),
    }
    for case, (right_units, right_activation) in right.items():
        units, activation = outputs[case]
        if str(activation).strip().lower() in ("none", "identity"):
            activation = "linear"
        names = (f"the number of units for “{case}”", f"the activation for “{case}”")
        yield Attempt((units, activation), InOrder(zip(names, (right_units, right_activation), strict=True)))


NOTEBOOKS: dict[str, list[Any]] = {
    "1-one-unit": [check_unit, check_cost, check_gradients, check_descend, check_in_raw_units],
    "2-layers": [check_shapes, check_softmax, check_softmax_cost, check_forward, check_merged, check_xor],
    "3-backpropagation": [
        check_by_pencil,
        check_relu_backward,
        check_backward,
        check_numerical_gradient,
        check_learn,
        check_parity_test,
    ],
    "4-why-training-fails": [
        check_best_rate,
        check_leaky_deviation,
        check_rescaled,
        check_dead_share,
        check_outputs,
    ],
}
