"""Show a function as TensorFlow runs it: op by op, as a traced graph, optimised, and compiled by XLA."""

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

# HLO is the language of XLA's listings. A line gives an op's name, kind, operands and further details.
HLO_LINE = re.compile(r"\s+(?:ROOT )?%?(\S+) = (?:\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)")
# A block gives the ENTRY mark, if it has it, then a computation's name and its lines.
HLO_BLOCK = re.compile(r"^(ENTRY )?%?(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
# These kinds of op do no arithmetic.
HLO_LAYOUT = {"parameter", "constant", "broadcast", "bitcast", "reshape", "tuple", "get-tuple-element"}


class Op(NamedTuple):
    """One node of a graph, ready to draw."""

    label: str
    inputs: tuple[str, ...]  # the names of other ops; none for an argument or a constant


Graph = dict[str, Op]  # each op comes after its inputs


def stages(function: Callable[..., Any], **arguments: Array) -> dict[str, Graph]:
    """Return a function's graph at each stage: "traced", "optimised" and, if XLA is available, "xla"."""
    names = list(arguments)

    def positional(*tensors: Any) -> Any:
        return function(**dict(zip(names, tensors, strict=True)))

    with tf.Graph().as_default() as graph, tf.device("CPU"):
        feeds = {tf.compat.v1.placeholder(a.dtype, a.shape, name): a for name, a in arguments.items()}
        results = tf.nest.map_structure(tf.identity, positional(*feeds))
    # Only a session hands back the graph that it really ran.
    metadata = tf.compat.v1.RunMetadata()
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    with tf.compat.v1.Session(graph=graph) as session:
        session.run(results, feeds, options, metadata)
    graphs = {
        "traced": read_nodes(graph.as_graph_def().node),
        "optimised": read_nodes([node for part in metadata.partition_graphs for node in part.node]),
    }
    if has_xla(large=False):
        compiled = tf.function(positional, jit_compile=True, autograph=False)
        listing_at = compiled.experimental_get_compiler_ir(*map(tf.constant, arguments.values()))
        graphs["xla"] = read_hlo(listing_at("optimized_hlo"), names)
    return graphs


def read_nodes(nodes: Any) -> Graph:
    """Convert the nodes of a GraphDef. A fused op is labelled with the ops that it absorbed."""
    ops = {}
    for node in nodes:
        label = node.op
        if label in ("Placeholder", "_Arg"):
            label = re.sub(r"^_arg_(.*)_\d+_\d+$", r"\1", node.name)  # a session renames x to _arg_x_0_0
        elif "fused_ops" in node.attr:
            label = "\n".join([label, *(f"+ {name.decode()}" for name in node.attr["fused_ops"].list.s)])
        # "op:1" is an op's second output. "^op" passes no tensor, and only has to run first.
        inputs = tuple(name.split(":")[0] for name in node.input if not name.startswith("^"))
        ops[node.name] = Op(label, inputs)
    return bypass(ops, {"Identity", "_Retval", "NoOp"})


def read_hlo(text: str, arguments: list[str]) -> Graph:
    """Parse the entry computation of XLA's listing. A fusion is labelled with the ops that it holds."""
    blocks = {
        "ENTRY" if entry else name: HLO_LINE.findall(body) for entry, name, body in HLO_BLOCK.findall(text)
    }
    ops = {}
    for name, kind, operands, details in blocks["ENTRY"]:
        if kind == "parameter":
            kind = arguments[int(operands)]
        elif called := re.search(r"calls=%?([\w.-]+)", details):
            fused = dict.fromkeys(inner for _, inner, *_ in blocks[called[1]] if inner not in HLO_LAYOUT)
            kind = "\n".join([kind, *(f"+ {part}" for part in fused)])
        ops[name] = Op(kind, tuple(re.findall(r"%([\w.-]+)", operands)))
    return bypass(ops, {"tuple", "get-tuple-element", "bitcast"})


def bypass(ops: Graph, labels: set[str]) -> Graph:
    """Remove the ops with these labels, which only pass a tensor on, and connect their neighbours."""

    def sources(name: str) -> list[str]:
        kept = []
        for source in ops[name].inputs:
            kept += sources(source) if ops[source].label in labels else [source]
        return kept

    order = TopologicalSorter({name: op.inputs for name, op in ops.items()}).static_order()
    return {
        name: Op(ops[name].label, tuple(sources(name))) for name in order if ops[name].label not in labels
    }


def forward_graphs(arch: Architecture, rows: int) -> dict[str, Graph]:
    """Return the `stages` of the network's forward pass, with its weights as arguments."""
    model = build_model(arch)
    weights = {name: variable.numpy() for name, variable in variables(model).items()}

    def forward(X: Any, **weights: Any) -> Any:
        return model.stateless_call(list(weights.values()), [], X)[0]

    return stages(forward, X=np.zeros((rows, arch.layer_sizes[0]), "float32"), **weights)


def training_steps(arch: Architecture) -> dict[str, Callable[[Array, Array], float]]:
    """Return one SGD step as a function from rows X and Y to the cost, in each mode that TensorFlow has."""
    model = build_model(arch)
    optimizer = keras.optimizers.SGD()
    optimizer.build(model.trainable_variables)

    def step(X: Any, Y: Any) -> Any:
        tensors = differentiate(arch, model, X, Y)
        optimizer.apply([tensors[f"d{name}"] for name in arch.trainable])
        return tensors["J"]

    def on_arrays(function: Callable[[Any, Any], Any]) -> Callable[[Array, Array], float]:
        return lambda X, Y: float(function(tf.constant(X), tf.constant(Y)))

    modes = {"eager": step, "tf.function": tf.function(step, autograph=False)}
    if has_xla(large=False):
        modes["XLA"] = tf.function(step, autograph=False, jit_compile=True)
    return {name: on_arrays(function) for name, function in modes.items()}
