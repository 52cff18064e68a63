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

BOOKKEEPING = {"Const", "Placeholder", "ReadVariableOp", "Identity", "IdentityN"}
TELLING_OPTIONS = ("activation", "negative_slope", "rate", "from_logits", "learning_rate")


class GraphStep(NamedTuple):
    ops: dict[str, Counter[str]]  # for each tensor of a trace, and for "update": its ops, in order
    code: dict[str, str]  # the layer, loss, gradient or optimizer behind each of those
    updated: Parameters


def run_graph(arch: Architecture, parameters: Parameters, X: Array, Y: Array, sgd: Settings) -> GraphStep:
    model = build_model(arch, "float64")
    set_parameters(model, parameters)
    weights, optimizer = variables(model), build_optimizer(sgd, sgd.learning_rate)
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
        read_ops(function.graph, tensors), describe(arch, model, optimizer), get_parameters(model)
    )


def describe(arch: Architecture, model: keras.Model, optimizer: keras.Optimizer) -> dict[str, str]:
    weights = variables(model)
    code = {layer.name: constructor(layer) for layer in model.layers[1:]}
    for l in range(1, arch.L) if arch.dropout else ():
        code[f"A{l}"] = f"{code.pop(f'G{l}')}\n{code[f'A{l}']}"
    code |= {"J": constructor(build_loss(arch, "float64")), "update": constructor(optimizer)}

    # A tensor's gradient comes back through the layer that reads it; ZL is read by the loss.
    tensors = [name for name in code if name[0] in "UZA"][:-1]
    readers = dict(pairwise([*tensors, "J"]))
    for name in backward_order(arch):
        source = weights[name].path.replace("/", ".") if name in weights else name
        through = code[readers.get(name) or source.split(".")[0]].splitlines()[0]
        code[f"d{name}"] = f"# back through {through}\ntape.gradient(J, {source})"
    return code


def read_ops(graph: tf.Graph, tensors: dict[str, Any]) -> dict[str, Counter[str]]:
    """A tensor's ops are those that it depends on, and that no earlier tensor needed."""
    unclaimed = {op: position for position, op in enumerate(graph.get_operations())}

    def claim(waiting: list[tf.Operation]) -> Counter[str]:
        found = {}
        while waiting:
            if (op := waiting.pop()) in unclaimed:
                found[unclaimed.pop(op)] = op.type
                waiting += [tensor.op for tensor in op.inputs]
        return Counter(kind for _, kind in sorted(found.items()) if kind not in BOOKKEEPING)

    ops = {name: claim([tensor.op]) for name, tensor in tensors.items()}
    return ops | {"update": claim([op for op in unclaimed if op.type.startswith("Assign")])}


def constructor(part: keras.Layer | keras.Loss | keras.Optimizer) -> str:
    """How one would write this layer, loss or optimizer, going by its own config."""
    config = part.get_config()
    shown = ("units",) if "units" in config else TELLING_OPTIONS
    options = {key: config[key] for key in shown if key in config}
    if config.get("use_bias") is False:
        options["use_bias"] = False
    if isinstance(part, keras.Layer):
        options["name"] = part.name
    arguments = [f"{k}={v:g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in options.items()]
    return f"{type(part).__name__}({', '.join(arguments)})"


def last_step(settings: Settings, gradient: float, steps: int) -> float:
    """How far a stock optimizer moves one weight in the last of these steps, under a constant gradient."""
    weight = keras.Variable(0.0, dtype="float64")
    optimizer = build_optimizer(settings, settings.learning_rate)
    for _ in range(steps):
        weight.assign(0.0)
        optimizer.apply([tf.constant(gradient, "float64")], [weight])
    return -float(weight.numpy())
