"""Look inside Keras: trace one training step to a graph, run it, and read which ops made each tensor."""

from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

from keras_dnn.network.backend import keras, tf
from keras_dnn.network.building import build_model
from keras_dnn.network.objective import build_loss, build_optimizer
from keras_dnn.network.tracing import backward_order, differentiate
from keras_dnn.network.weights import get_parameters, set_parameters, to_rows, variables
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Array, Parameters
from scratch_ref.training.settings import Settings

# These ops only hold or pass on a value.
HIDDEN_OPS = {"Const", "Placeholder", "ReadVariableOp", "Identity", "IdentityN"}
SHOWN_OPTIONS = ("activation", "negative_slope", "rate", "from_logits", "learning_rate")


class GraphStep(NamedTuple):
    """What Keras did in one training step."""

    ops: dict[str, Counter[str]]  # for each tensor of a trace, and for "update": its ops, in order
    code: dict[str, str]  # the layer, loss, gradient or optimizer behind each of those
    updated: Parameters


def run_graph(arch: Architecture, parameters: Parameters, X: Array, Y: Array, sgd: Settings) -> GraphStep:
    """Trace one training step into a TensorFlow graph, run it, and report what Keras did."""
    model = build_model(arch, "float64")
    set_parameters(model, parameters)
    weights = variables(model)
    optimizer = build_optimizer(sgd, sgd.learning_rate)
    optimizer.build([weights[name] for name in arch.trainable])
    tensors = {}

    def step(X: Any, Y: Any) -> list[Any]:
        tensors.update(differentiate(arch, model, X, Y))
        optimizer.apply([tensors[f"d{name}"] for name in arch.trainable])
        return list(tensors.values())

    rows = tf.constant(to_rows(X)), tf.constant(to_rows(Y))
    function = tf.function(step, autograph=False).get_concrete_function(*rows)
    function(*rows)

    return GraphStep(
        read_ops(function.graph, tensors), keras_code(arch, model, optimizer), get_parameters(model)
    )


def keras_code(arch: Architecture, model: keras.Model, optimizer: keras.Optimizer) -> dict[str, str]:
    """Return the line of Keras code behind each tensor of a trace, and behind "update"."""
    weights = variables(model)
    code = {layer.name: constructor_call(layer) for layer in model.layers[1:]}
    if arch.dropout:  # the layer A{l} is then the dropout, and G{l} the activation before it
        for l in range(1, arch.L):
            code[f"A{l}"] = code.pop(f"G{l}") + "\n" + code[f"A{l}"]
    code |= {"J": constructor_call(build_loss(arch, "float64")), "update": constructor_call(optimizer)}

    # A tensor's gradient comes back through the layer that reads it; ZL is read by the loss.
    tensors = [name for name in code if name[0] in "UZA"][:-1]
    readers = dict(pairwise([*tensors, "J"]))
    for name in backward_order(arch):
        source = weights[name].path.replace("/", ".") if name in weights else name
        through = code[readers.get(name) or source.split(".")[0]].splitlines()[0]
        code[f"d{name}"] = f"# back through {through}\ntape.gradient(J, {source})"
    return code


def read_ops(graph: tf.Graph, tensors: dict[str, Any]) -> dict[str, Counter[str]]:
    """Assign the graph's ops to tensors. Each gets those it depends on that no earlier tensor needed."""
    unclaimed = {op: position for position, op in enumerate(graph.get_operations())}

    def claim(waiting: list[tf.Operation]) -> Counter[str]:
        found = {}
        while waiting:
            op = waiting.pop()
            if op in unclaimed:
                found[unclaimed.pop(op)] = op.type
                waiting += [tensor.op for tensor in op.inputs]
        return Counter(kind for _, kind in sorted(found.items()) if kind not in HIDDEN_OPS)

    ops = {name: claim([tensor.op]) for name, tensor in tensors.items()}
    return ops | {"update": claim([op for op in unclaimed if op.type.startswith("Assign")])}


def constructor_call(part: keras.Layer | keras.Loss | keras.Optimizer) -> str:
    """Write the call that creates this layer, loss or optimizer, from its config."""
    config = part.get_config()
    shown = ("units",) if "units" in config else SHOWN_OPTIONS
    options = {key: config[key] for key in shown if key in config}
    if config.get("use_bias") is False:
        options["use_bias"] = False
    if isinstance(part, keras.Layer):
        options["name"] = part.name
    arguments = [f"{k}={v:g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in options.items()]
    return f"{type(part).__name__}({', '.join(arguments)})"


def last_step(settings: Settings, gradient: float, steps: int) -> float:
    """Return how far a Keras optimizer moves a weight in the last of these steps, at a constant gradient."""
    weight = keras.Variable(0.0, dtype="float64")
    optimizer = build_optimizer(settings, settings.learning_rate)
    for _ in range(steps):
        weight.assign(0.0)
        optimizer.apply([tf.constant(gradient, "float64")], [weight])
    return -float(weight.numpy())
