"""A function as TensorFlow runs it: op by op, as a traced graph, optimised, and compiled by XLA."""

import re
from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.network.backend import keras, tf
from keras_dnn.network.building import build_model
from keras_dnn.network.session import has_xla
from keras_dnn.network.tracing import differentiate
from keras_dnn.network.weights import variables
from scratch_ref.architecture import Architecture
from scratch_ref.notation import Array

HLO_LINE = re.compile(r"\s+(?:ROOT )?%?(\S+) = (?:\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)")
HLO_BLOCK = re.compile(r"^(ENTRY )?%?(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
HLO_LAYOUT = {"parameter", "constant", "broadcast", "bitcast", "reshape", "tuple", "get-tuple-element"}


class Op(NamedTuple):
    label: str
    inputs: tuple[str, ...]  # the names of other ops; none for an argument or a constant


Graph = dict[str, Op]  # each op comes after its inputs


def stages(function: Callable[..., Any], **arguments: Array) -> dict[str, Graph]:
    """The graph of a function of tensors: "traced", "optimised" by TensorFlow, and compiled by "xla"."""
    names = list(arguments)

    def positional(*tensors: Any) -> Any:
        return function(**dict(zip(names, tensors, strict=True)))

    with tf.Graph().as_default() as graph, tf.device("CPU"):
        fed = {tf.compat.v1.placeholder(a.dtype, a.shape, name): a for name, a in arguments.items()}
        results = tf.nest.map_structure(tf.identity, positional(*fed))
    # Only a session hands back the graph that it really ran.
    record, options = tf.compat.v1.RunMetadata(), tf.compat.v1.RunOptions(output_partition_graphs=True)
    with tf.compat.v1.Session(graph=graph) as session:
        session.run(results, fed, options, record)
    found = {
        "traced": read_nodes(graph.as_graph_def().node),
        "optimised": read_nodes([node for part in record.partition_graphs for node in part.node]),
    }
    if has_xla(large=False):
        compiled = tf.function(positional, jit_compile=True, autograph=False)
        text = compiled.experimental_get_compiler_ir(*map(tf.constant, arguments.values()))("optimized_hlo")
        found["xla"] = read_hlo(text, names)
    return found


def read_nodes(nodes: Any) -> Graph:
    ops = {}
    for node in nodes:
        label = node.op
        if label in ("Placeholder", "_Arg"):
            label = re.sub(r"^_arg_(.*)_\d+_\d+$", r"\1", node.name)
        elif "fused_ops" in node.attr:
            label = "\n".join([label, *(f"+ {name.decode()}" for name in node.attr["fused_ops"].list.s)])
        ops[node.name] = Op(label, tuple(name.split(":")[0] for name in node.input if name[0] != "^"))
    return without(ops, {"Identity", "_Retval", "NoOp"})


def read_hlo(text: str, arguments: list[str]) -> Graph:
    """The entry computation of XLA's listing. A fusion is labelled with what it holds."""
    blocks = {
        "ENTRY" if entry else name: HLO_LINE.findall(body) for entry, name, body in HLO_BLOCK.findall(text)
    }
    ops = {}
    for name, kind, operands, details in blocks["ENTRY"]:
        if kind == "parameter":
            kind = arguments[int(operands)]
        elif called := re.search(r"calls=%?([\w.-]+)", details):
            held = dict.fromkeys(line[1] for line in blocks[called[1]] if line[1] not in HLO_LAYOUT)
            kind = "\n".join([kind, *(f"+ {part}" for part in held)])
        ops[name] = Op(kind, tuple(re.findall(r"%([\w.-]+)", operands)))
    return without(ops, {"tuple", "get-tuple-element", "bitcast"})


def without(ops: Graph, labels: set[str]) -> Graph:
    """Leave out ops that only pass a tensor on, and join what they joined."""

    def sources(name: str) -> list[str]:
        return [s for i in ops[name].inputs for s in (sources(i) if ops[i].label in labels else [i])]

    order = TopologicalSorter({name: op.inputs for name, op in ops.items()}).static_order()
    return {
        name: Op(ops[name].label, tuple(sources(name))) for name in order if ops[name].label not in labels
    }


def forward_graphs(arch: Architecture, rows: int) -> dict[str, Graph]:
    """The stages of the network's forward pass, with its weights as arguments."""
    model = build_model(arch)
    weights = {name: variable.numpy() for name, variable in variables(model).items()}

    def forward(X: Any, **weights: Any) -> Any:
        return model.stateless_call(list(weights.values()), [], X)[0]

    return stages(forward, X=np.zeros((rows, arch.layer_sizes[0]), "float32"), **weights)


def training_steps(arch: Architecture) -> dict[str, Callable[[Array, Array], float]]:
    """One step of SGD on rows X and Y, in each way that TensorFlow can run it. Each returns the cost."""
    model, optimizer = build_model(arch), keras.optimizers.SGD()
    optimizer.build(model.trainable_variables)

    def step(X: Any, Y: Any) -> Any:
        tensors = differentiate(arch, model, X, Y)
        optimizer.apply([tensors[f"d{name}"] for name in arch.trainable])
        return tensors["J"]

    def on_arrays(function: Callable[[Any, Any], Any]) -> Callable[[Array, Array], float]:
        return lambda X, Y: float(function(tf.constant(X), tf.constant(Y)))

    ways = {"eager": step, "tf.function": tf.function(step, autograph=False)}
    if has_xla(large=False):
        ways["XLA"] = tf.function(step, autograph=False, jit_compile=True)
    return {name: on_arrays(function) for name, function in ways.items()}
