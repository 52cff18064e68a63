"""The checks of notebooks 5 and 6 and of the extra one, in which the learner writes parts of a framework.

They run on minikeras, which starts at once. The notebooks then run the same answers on Keras.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from keras_dnn.teaching.course.small_network import RATE, M, SmallNetwork, keras_layout, normal
from keras_dnn.teaching.differences import Attempt, InOrder
from keras_dnn.teaching.exercises import require
from scratch_ref import minikeras
from scratch_ref.activations import sigmoid

# Each step's name, function and inputs. x and w are the only inputs that are not constants.
PROGRAM = [
    ("root", np.sqrt, ["two"]),
    ("scale", np.exp, ["root"]),
    ("p", np.subtract, ["x", "w"]),
    ("q", np.subtract, ["x", "w"]),
    ("r", np.subtract, ["w", "x"]),
    ("s", np.multiply, ["p", "scale"]),
    ("t", np.multiply, ["q", "scale"]),
    ("u", np.add, ["q", "scale"]),
    ("y", np.add, ["t", "r"]),
]


def tape_entry(operation: Any, Box: Any, tape: list[Any], g: Any, *values: Any) -> list[Any]:
    """Run an operation. Return its output, and then the gradient that its `back` gives each input."""
    boxes = [Box(np.copy(value)) for value in values]
    output = operation(*boxes)
    require(tape and tape[-1][1] is output, "an operation should return the box that `record` gives it.")
    _, _, inputs, back = tape[-1]
    gradients = back(np.copy(g))
    require(set(map(id, inputs)) == set(map(id, boxes)), "`record` should get the boxes of all the inputs.")
    require(
        isinstance(gradients, list | tuple) and len(gradients) == len(boxes),
        "`back` should return a list, with one gradient for each input.",
    )
    return [output.value, *(gradients[inputs.index(box)] for box in boxes)]


def check_multiply(multiply: Any, exp: Any, Box: Any, tape: Any) -> Iterator[Attempt]:
    """Use values at which no wrong slope happens to be right."""
    a, b, g = 0.7, -1.3, 2.9
    yield Attempt(
        tape_entry(multiply, Box, tape, g, a, b),
        InOrder(value=a * b, da=g * b, db=g * a),
        {"each input gets its own value, and not the other's": g * a, "g is left out": b},
        name="multiply",
    )
    yield Attempt(
        tape_entry(exp, Box, tape, g, a),
        InOrder(value=np.exp(a), da=g * np.exp(a)),
        {"the slope is taken to be the input, and not the output": g * a, "g is left out": np.exp(a)},
        name="exp",
    )


def check_gradient(gradient: Any, Box: Any, record: Any) -> Iterator[Attempt]:
    """Differentiate f = s + s·y with s = x², on a tape that also holds other work."""

    def times(a: Any, b: Any) -> Any:
        return record("multiply", a.value * b.value, [a, b], lambda g: [g * b.value, g * a.value])

    x, y = Box(1.5), Box(4)
    s = times(x, x)
    product = times(s, y)
    f = record("add", s.value + product.value, [s, product], lambda g: [g, g])
    times(f, y)
    mistakes = {
        "a box's gradient is overwritten, and not added to": {"dx": 6},
        "the tape is read forwards": {"dx": 0},
        "`+=` changes an array that several boxes share": {"df": 5},
    }
    yield Attempt(gradient(f, [x, y, s, f]), InOrder(dx=15, dy=2.25, ds=5, df=1), mistakes)


def check_matmul(matmul: Any, add_bias: Any, Box: Any, tape: Any) -> Iterator[Attempt]:
    """Use sizes that all differ."""
    net = SmallNetwork(2, 3)
    W, b = net.parameters.values()
    Z, g = normal(2, 3, M)
    cause = "it is divided by m, which the cost's own `back` does already"
    yield Attempt(
        tape_entry(matmul, Box, tape, g, W, net.X),
        InOrder(value=W @ net.X, dW=g @ net.X.T, dA=W.T @ g),
        {cause: g @ net.X.T / M},
        name="matmul",
    )
    yield Attempt(
        tape_entry(add_bias, Box, tape, g, Z, b),
        InOrder(value=Z + b, dZ=g, db=g.sum(axis=1, keepdims=True)),
        {cause: g.mean(axis=1)},
        name="add_bias",
    )


def check_network_cost(network_cost: Any, gradient: Any, Box: Any) -> Iterator[Attempt]:
    """Compare the cost and the tape's gradients with the hand-written ones, at two depths."""
    for net in (SmallNetwork(2, 4, 1), SmallNetwork(2, 5, 4, 1)):
        boxes = {name: Box(values) for name, values in net.parameters.items()}
        J = network_cost(boxes, Box(net.X), net.Y)
        require(isinstance(J, Box), "`network_cost` should return the cost's box.")
        yield Attempt(J.value, net.trace["J"], net.mistakes("Z", "A"), name="J")
        expected = InOrder({f"d{name}": net.gradients[f"d{name}"] for name in boxes})
        yield Attempt(gradient(J, list(boxes.values())), expected)


def check_learn_by_tape(learn_by_tape: Any, tape: Any) -> Iterator[Attempt]:
    """Take five steps, and see that the tape does not keep them all."""
    net = SmallNetwork(2, 4, 1)
    tape.clear()
    yield Attempt(learn_by_tape(net.parameters, net.X, net.Y, RATE, 5), *net.descent(5))
    costs = [entry for entry in tape if entry[0] == "cross_entropy"]
    require(len(costs) <= 1, "the numbers are right, but the tape keeps every step. Clear it in each.")


def check_softplus(softplus: Any) -> Iterator[Attempt]:
    """Send a gradient other than 1 back through the op."""
    values, g = normal(2, 4)
    x = minikeras.Variable(values)
    with minikeras.GradientTape() as recording:
        y = softplus(x)
    yield Attempt(
        (y, recording.gradient(y, x, g)),
        InOrder(y=np.logaddexp(0, values), dx=g * sigmoid(values)),
        {"g is left out": sigmoid(values), "the slope is taken at y, and not at x": g * sigmoid(y.numpy())},
    )


def check_scale_layer(scale_layer: Any) -> Iterator[Attempt]:
    """Run the layer with its first weights, and with others."""
    [rows] = normal(1, M, 3)
    scale, shift = normal(2, 3)
    layer = scale_layer(minikeras)
    layer(rows)
    yield Attempt(layer.get_weights(), InOrder(scale=np.ones(3), shift=np.zeros(3)), name="the weights")
    layer.set_weights([scale, shift])
    mistakes = {
        "the shift is added before the scaling": (rows + shift) * scale,
        "the shift is left out": rows * scale,
    }
    yield Attempt(layer(rows), rows * scale + shift, mistakes, name="the output")


def check_build_with_skip(build_with_skip: Any) -> Iterator[Attempt]:
    """Give the model known weights, and compare its output."""
    net = SmallNetwork(2, 8, 8, 1)
    weights = K1, b1, K2, b2, K3, b3 = list(keras_layout(net.parameters).values())
    model = build_with_skip(minikeras)
    model.set_weights(weights)
    first = np.tanh(net.X.T @ K1 + b1)
    second = np.tanh(first @ K2 + b2)
    yield Attempt(
        model(net.X.T),
        sigmoid((first + second) @ K3 + b3),
        {
            "the skip is left out": sigmoid(second @ K3 + b3),
            "the sigmoid is left out": (first + second) @ K3 + b3,
        },
        name="the output",
    )


def check_calls_in_order(calls_in_order: Any) -> None:
    """Accept any order in which each needed layer comes once, after its inputs."""
    graph = {"out": ["sum"], "b": ["a"], "sum": ["a", "c"], "spare": ["b"], "X": [], "c": ["b"], "a": ["X"]}
    order = list(calls_in_order(graph, "out"))
    case = f"for {graph} you give {order}"
    for name, inputs in graph.items():
        times = int(name != "spare")
        require(order.count(name) == times, f"{case}, where {name!r} should come {['never', 'once'][times]}.")
        for source in inputs * times:
            require(source in order[: order.index(name)], f"{case}, but {name!r} needs {source!r} before it.")


def weights_after(training: Any, net: SmallNetwork, *arguments: int) -> dict[str, Any]:
    """Build the network in minikeras, let `training` train it, and return its parameters in our layout."""
    Dense = minikeras.layers.Dense
    model = minikeras.Sequential([minikeras.Input((2,)), Dense(4, "relu"), Dense(1, "sigmoid")])
    model.set_weights(list(keras_layout(net.parameters).values()))
    loss = minikeras.losses.BinaryCrossentropy()
    training(model, loss, minikeras.optimizers.SGD(RATE), net.X.T, net.Y.T, *arguments)
    weights = zip(net.parameters, model.get_weights(), strict=True)
    return {name: np.atleast_2d(values).T for name, values in weights}


def check_train_step(train_step: Any) -> Iterator[Attempt]:
    """Compare with a hand-written step."""
    net = SmallNetwork(2, 4, 1)
    mistakes = {"no weight moves, as when the loss is computed outside the tape": net.parameters}
    yield Attempt(weights_after(train_step, net), net.trained([slice(M)]), mistakes)


def check_fit(fit: Any) -> Iterator[Attempt]:
    """Run two epochs, each of which ends in a short batch."""
    net = SmallNetwork(2, 4, 1)
    batches = [slice(0, 4), slice(4, 8), slice(8, M)]
    mistakes = {
        "the last, short batch is dropped": net.trained(2 * batches[:-1]),
        "there is only one epoch": net.trained(batches),
        "an epoch is one step on all the rows": net.trained(2 * [slice(M)]),
    }
    yield Attempt(weights_after(fit, net, 4, 2), net.trained(2 * batches), mistakes)


def require_steps(steps: Any, expected: str) -> None:
    """Require that a rewritten PROGRAM has just the steps with these names, in their order."""
    names = " ".join(name for name, _, _ in steps)
    program = "; ".join(
        f"{name} = {function.__name__}({', '.join(inputs)})" for name, function, inputs in PROGRAM
    )
    require(names == expected, f"you keep [{names}], and should keep [{expected}]. The program is\n{program}")


def check_replay(replay: Any) -> Iterator[Attempt]:
    """Run the program on numbers."""
    values = {"two": 2.0, "x": 5.0, "w": 1.5}
    yield Attempt(replay(PROGRAM, values), values | {"p": 3.5, "r": -3.5, "y": 3.5 * np.exp(2**0.5) - 3.5})


def check_prune(prune: Any) -> None:
    """Ask for the last step, and for an earlier one."""
    require_steps(prune(PROGRAM, "y"), "root scale q r t y")
    require_steps(prune(PROGRAM, "s"), "root scale p s")


def check_fold_constants(fold_constants: Any) -> Iterator[Attempt]:
    """Fold two steps, of which the second needs the first."""
    steps, constants = fold_constants(PROGRAM, {"two": 2.0})
    require_steps(steps, "p q r s t u y")
    yield Attempt(constants, {"two": 2, "scale": np.exp(2**0.5)}, name="the constants")


def check_merge_repeats(merge_repeats: Any) -> Iterator[Attempt]:
    """Merge a repeat, and one that shows only after that."""
    steps = merge_repeats(PROGRAM)
    require_steps(steps, "root scale p r s u y")
    inputs = {f"what {name} reads": " and ".join(inputs) for name, _, inputs in steps}
    mistakes = {
        "a step still reads one that was dropped": {"what u reads": "q and scale", "what y reads": "t and r"}
    }
    yield Attempt(inputs, {"what u reads": "p and scale", "what y reads": "s and r"}, mistakes)


def check_really_noisy(really_noisy: Any) -> None:
    """Trace the function with TensorFlow, and call the trace twice."""
    from keras_dnn.network.backend import tf

    value = tf.fill([4], 1000.0)
    really_noisy(value)  # eagerly first, where an error keeps the learner's line
    traced = tf.function(really_noisy, autograph=False)
    first = traced(value)
    require(np.all(np.abs(first - value) < 100), "your result should be `value` plus a little noise.")
    require(np.any(first != traced(value)), "two calls of the trace give the same result.")


NOTEBOOKS: dict[str, list[Any]] = {
    "5-the-tape": [
        check_multiply,
        check_gradient,
        check_matmul,
        check_network_cost,
        check_learn_by_tape,
        check_softplus,
    ],
    "6-layers-and-fit": [
        check_scale_layer,
        check_build_with_skip,
        check_calls_in_order,
        check_train_step,
        check_fit,
    ],
    "extra-tracing-and-xla": [
        check_replay,
        check_prune,
        check_fold_constants,
        check_merge_repeats,
        check_really_noisy,
    ],
}
