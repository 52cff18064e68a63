"""A graph in ONNX, in float64 throughout. Each kind of node is one entry in a table."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from keras_dnn.tabular.export.graph import GraphNode, RecordedGraph
from scratch_ref.activations import SELU_ALPHA, SELU_SCALE

OPSET, IR_VERSION = 18, 8
RUNTIME = "com.microsoft"  # ONNX Runtime's own operators. Only text needs one, to be cut into tokens.
OUTPUT = "prediction"
TYPES = {"float64": TensorProto.DOUBLE, "int64": TensorProto.INT64, "string": TensorProto.STRING}


class Builder:
    """`builder.Add(x, 1.0)` appends that operator, and returns the name of its output."""

    def __init__(self, prefix: str) -> None:
        self.prefix, self.nodes, self.constants = prefix, list[Any](), list[Any]()

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def append(*inputs: Any, **attributes: Any) -> str:
            names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
            output = f"{self.prefix}{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, names, [output], **attributes))
            return output

        return append

    def constant(self, values: Any) -> str:
        name = f"{self.prefix}constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(values, order="C"), name))
        return name


def elu(o: Builder, Z: str, alpha: float = 1.0) -> str:
    return o.Add(o.Max(Z, 0.0), o.Mul(o.Sub(o.Exp(o.Min(Z, 0.0)), 1.0), alpha))


def sigmoid(o: Builder, Z: str) -> str:
    return o.Div(1.0, o.Add(o.Exp(o.Neg(Z)), 1.0))


# ONNX Runtime has most of these in float32 only, so they are spelled out.
ACTIVATIONS: dict[str, Callable[[Builder, str], str]] = {
    "linear": lambda o, Z: Z,
    "sigmoid": sigmoid,
    "tanh": lambda o, Z: o.Tanh(Z),
    "relu": lambda o, Z: o.Max(Z, 0.0),
    "elu": elu,
    "selu": lambda o, Z: o.Mul(elu(o, Z, SELU_ALPHA), SELU_SCALE),
    "silu": lambda o, Z: o.Mul(Z, sigmoid(o, Z)),
    "softplus": lambda o, Z: o.Add(o.Max(Z, 0.0), o.Log(o.Add(o.Exp(o.Neg(o.Abs(Z))), 1.0))),
    "softmax": lambda o, Z: o.Softmax(Z, axis=1),
    "exponential": lambda o, Z: o.Exp(Z),
}


def dense(o: Builder, node: GraphNode, X: str) -> str:
    kernel, *bias = (weight.get() for weight in node.weights)
    return o.Add(o.MatMul(X, kernel), *bias) if bias else o.MatMul(X, kernel)


def batch_norm(o: Builder, node: GraphNode, U: str) -> str:
    gamma, beta, mean, variance = (weight.get() for weight in node.weights)
    return o.Add(o.Mul(o.Sub(U, mean), gamma / np.sqrt(variance + node.options["epsilon"])), beta)


def positions(o: Builder, keys: str, unknown: int, **vocabulary: Any) -> str:
    (known,) = vocabulary.values()
    values = [k for k in range(len(known) + 1) if k != unknown]
    return o.LabelEncoder(
        keys, domain="ai.onnx.ml", values_int64s=values, default_int64=unknown, **vocabulary
    )


def vectorize(o: Builder, node: GraphNode, cells: str) -> str:
    """As Keras does it. In the locale C only A to Z are lowered, and every machine has that locale."""
    split, vocabulary = node.options["split"], node.options["vocabulary"]
    cells = o.Reshape(cells, [-1])
    if node.options["standardize"]:
        cells = o.StringNormalizer(cells, case_change_action="LOWER", is_case_sensitive=1, locale="C")
    if split is None:
        return o.Unsqueeze(positions(o, cells, 1, keys_strings=["", *vocabulary]), [1])

    grams = [tuple(key[::2]) if split == "character" else (key,) for key in vocabulary]
    order, longest = sorted(range(len(grams)), key=lambda k: len(grams[k])), max(map(len, grams))
    cut = {"separators": [""]} if split == "character" else {"tokenexp": r"[^ \t\n\v\f\r]+"}
    # One more cell is added and then dropped, as a batch without any token would have no shape.
    cells = o.Concat(cells, np.array(["x"], object), axis=0)
    counts = o.TfIdfVectorizer(
        o.Tokenizer(cells, domain=RUNTIME, mark=0, mincharnum=1, pad_value="", **cut),
        mode="TF",
        min_gram_length=1,
        max_gram_length=longest,
        max_skip_count=0,
        pool_strings=[token for k in order for token in grams[k]],
        ngram_counts=[sum(len(gram) for gram in grams if len(gram) < n) for n in range(1, longest + 1)],
        ngram_indexes=[k + 1 for k in order],
    )
    return o.Sign(o.Slice(counts, [0], [-1], [0]))


RENAMED = {
    "Subtract": "Sub",
    "Multiply": "Mul",
    "Divide": "Div",
    "Maximum": "Max",
    "Minimum": "Min",
    "Isnan": "IsNaN",
}
TRANSLATIONS: dict[str, Callable[..., str]] = {
    "Take": lambda o, node, x, columns: o.Gather(x, columns, axis=1),
    "Concatenate": lambda o, node, parts: o.Concat(*parts, axis=1),
    "Sum": lambda o, node, x: o.ReduceSum(x, [1], keepdims=1),
    "Cast": lambda o, node, x: o.Cast(x, to=TYPES[node.dtype]),
    "TextVectorization": vectorize,
    "IntegerLookup": lambda o, node, x: positions(o, x, 0, keys_int64s=node.options["vocabulary"]),
    "Embedding": lambda o, node, rows: o.Gather(node.weights[0].get(), rows, axis=0),
    "Dense": dense,
    "BatchNormalization": batch_norm,
    "Activation": lambda o, node, Z: ACTIVATIONS[node.options["activation"]](o, Z),
    "LeakyReLU": lambda o, node, Z: o.Add(
        o.Max(Z, 0.0), o.Mul(o.Min(Z, 0.0), node.options["negative_slope"])
    ),
    "Dropout": lambda o, node, A: A,
    "Rescaling": lambda o, node, A: o.Mul(A, node.options["scale"]),
    "Average": lambda o, node, parts: o.Div(o.Sum(*parts), float(len(parts))),
}


def to_onnx(graph: RecordedGraph, units: int, metadata: dict[str, str]) -> ModelProto:
    inputs = [node for node in graph.nodes if not node.arguments]
    o, names = Builder("keras_dnn/"), {node: node.name for node in inputs}  # no input has a slash in its name

    def name_of(argument: Any) -> Any:
        if isinstance(argument, list):
            return [names[node] for node in argument]
        return names[argument] if isinstance(argument, GraphNode) else argument

    for node in graph.nodes[len(inputs) :]:
        arguments = map(name_of, node.arguments)
        if node.kind in TRANSLATIONS:
            names[node] = TRANSLATIONS[node.kind](o, node, *arguments)
        else:
            names[node] = getattr(o, RENAMED.get(node.kind, node.kind))(*arguments)
    output = OUTPUT
    while any(node.name == output for node in inputs):
        output += "_"
    o.nodes.append(helper.make_node("Identity", [names[graph.nodes[-1]]], [output]))

    body = helper.make_graph(
        o.nodes,
        "keras_dnn",
        [helper.make_tensor_value_info(node.name, TYPES[node.dtype], ["rows", 1]) for node in inputs],
        [helper.make_tensor_value_info(output, TensorProto.DOUBLE, ["rows", units])],
        o.constants,
    )
    versions = {"": OPSET, "ai.onnx.ml": 2, RUNTIME: 1}
    domains = [
        helper.make_opsetid(domain, versions[domain]) for domain in sorted({n.domain for n in o.nodes})
    ]
    model = helper.make_model(body, opset_imports=domains, ir_version=IR_VERSION, producer_name="keras-dnn")
    helper.set_model_props(model, metadata)
    return model
