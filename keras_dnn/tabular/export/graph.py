"""Run the model's NumPy code on symbols instead of arrays, and it leaves its graph behind.

The nodes are named after Keras' layers and ops. Nothing here needs TensorFlow.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from keras_dnn.network.layer_specs import layer_specs
from keras_dnn.tables import Column
from keras_dnn.tabular.ensemble.averaging import Ensemble, average
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.encoder import joined, pick
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns
from keras_dnn.tabular.preprocessing.lookups import Lookup, Terms, add_up, look_up
from scratch_ref.notation import Array

UFUNCS = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt", "floor", "sin", "exp"}
TESTS = {"isnan", "equal"}
SYMBOLS = {"Dense": ("W", "b"), "BatchNormalization": ("gamma", "beta", "mean", "variance")}
NO_CODE = -(2**62)
births = count()


class Weight(NamedTuple):
    """One of a layer's arrays. It is a part of one of the model's, which can be read or overwritten."""

    home: Array
    part: Any = ...

    def get(self) -> Array:
        return self.home[self.part]

    def set(self, values: Array) -> None:
        self.home[self.part] = values


@dataclass(eq=False)
class GraphNode(NDArrayOperatorsMixin):
    """A layer or an op, which also stands for the tensor that it puts out."""

    kind: str
    arguments: list[Any]  # nodes, lists of nodes, and constant arrays
    options: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float64"
    is_op: bool = False
    weights: list[Weight] = field(default_factory=list)
    trainable: bool = False
    name: str = ""
    birth: int = field(default_factory=births.__next__)
    spellings: Mapping[str, str] = field(default_factory=dict)  # of an input of levels
    ignores_case: bool = True  # likewise

    __hash__ = object.__hash__

    @property
    def parents(self) -> list["GraphNode"]:
        flat = (
            one for argument in self.arguments for one in (argument if type(argument) is list else [argument])
        )
        return [one for one in flat if isinstance(one, GraphNode)]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any) -> Any:
        if ufunc.__name__ not in UFUNCS | TESTS:
            return NotImplemented
        return op(
            ufunc.__name__.capitalize(), *arguments, dtype="bool" if ufunc.__name__ in TESTS else "float64"
        )

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        if function is np.take:
            positions = np.array(arguments[1], np.int64)
            return GraphNode("Take", [self, positions], options, self.dtype, is_op=True)
        if function in (np.where, np.concatenate, np.sum):
            return op(function.__name__.capitalize(), *arguments, options=options)
        return NotImplemented


def op(
    kind: str, *arguments: Any, options: dict[str, Any] | None = None, dtype: str = "float64"
) -> GraphNode:
    """A constant becomes an array, since Keras would pass a Python float through float32."""
    arrays = [a if isinstance(a, GraphNode | list) else np.atleast_1d(np.array(a, float)) for a in arguments]
    return GraphNode(kind, arrays, options or {}, dtype, is_op=True)


def vectorizer(cells: GraphNode, vocabulary: list[str], **options: Any) -> GraphNode:
    standardize = "lower" if cells.ignores_case else None
    return GraphNode(
        "TextVectorization",
        [cells],
        {"standardize": standardize, **options, "vocabulary": vocabulary},
        "int64",
    )


@look_up.register
def _(cells: GraphNode, lookup: Lookup) -> GraphNode:
    if cells.dtype == "string":  # Keras gives 0 to a blank, and 1 to an unknown string
        known = {cell: lookup.rows.get(level, 0) for cell, level in cells.spellings.items()} | lookup.rows
        known = {cell: row for cell, row in known.items() if cell and row}
        rows = [lookup.rows.get("", 0), 0, *known.values()]
        vocabulary = list(map(str, known)) or ["\0"]
        rows += [0] * (not known)
        index = vectorizer(
            cells, vocabulary, split=None, ngrams=None, output_mode="int", output_sequence_length=1
        )
    else:
        rows, codes = (
            list(range(len(lookup.table))),
            op("Cast", cells, options={"dtype": "int64"}, dtype="int64"),
        )
        index = GraphNode(
            "IntegerLookup", [codes], {"oov_token": NO_CODE, "vocabulary": list(lookup.keys)}, "int64"
        )
    sizes = {"input_dim": len(rows), "output_dim": len(lookup.outputs)}
    return GraphNode(
        "Flatten", [GraphNode("Embedding", [index], sizes, weights=[Weight(lookup.table, rows)])]
    )


@add_up.register
def _(cells: GraphNode, terms: Terms) -> GraphNode:
    cut: dict[str, Any]
    if terms.lengths:
        vocabulary, cut = (
            [" ".join(key) for key in terms.keys],
            {"split": "character", "ngrams": list(terms.lengths)},
        )
    else:
        vocabulary, cut = list(terms.keys), {"split": "whitespace", "ngrams": None}
    flags = vectorizer(cells, vocabulary, output_mode="multi_hot", **cut)
    # Some versions of Keras expect a spare axis here. The first flag is for all unknown terms.
    flags = GraphNode("Flatten", [op("Cast", flags, options={"dtype": "float64"})])
    known = pick(flags, range(1, len(vocabulary) + 1))
    dense = {"units": terms.table.shape[1], "activation": "linear", "use_bias": False}
    return GraphNode("Dense", [known], dense, weights=[Weight(terms.table)])


@average.register
def _(matrix: GraphNode, ensemble: Ensemble) -> GraphNode:
    ends, name = [], ensemble.name
    for number, (arch, parameters, weight) in enumerate(ensemble.members, start=1):
        node = matrix
        for tensor, kind, options in layer_specs(arch):
            own = [
                parameters[key]
                for symbol in SYMBOLS.get(kind, ())
                if (key := symbol + tensor[1:]) in parameters
            ]
            weights = [Weight(a.T if kind == "Dense" and not k else a[:, 0]) for k, a in enumerate(own)]
            label = f"{name}{number}_{tensor}"
            node = GraphNode(kind, [node], options, weights=weights, trainable=name == "member", name=label)
        if weight != 1:
            node = GraphNode(
                "Rescaling", [node], {"scale": np.array([weight]), "offset": 0}, name=f"{name}{number}_weight"
            )
        ends.append(node)
    return GraphNode("Average", [ends], name="average") if ends[1:] else ends[0]


class RecordedGraph(NamedTuple):
    inputs: dict[str, GraphNode] | GraphNode  # by column; or the encoded matrix
    nodes: list[GraphNode]  # each after those that it reads, so ŷ is the last


def record_graph(model: TableModel, raw: bool = True) -> RecordedGraph:
    """From the `raw` columns to ŷ, or only from the encoded matrix."""
    if not raw:
        X = GraphNode("InputLayer", [], {"batch_shape": [None, model.encoder.width]}, name="X")
        return RecordedGraph(X, named([X], model.respond(X)))
    inputs = {column.name: column_input(column, model) for column in in_use(model.columns)}
    numbers = [without_declared(inputs[column.name], column) for column in numeric_columns(model.columns)]
    strings: Any = {name: node for name, node in inputs.items() if node.dtype == "string"}
    output = model.respond(model.encoder.encode(Inputs(joined(numbers) if numbers else np.empty(0), strings)))
    return RecordedGraph(inputs, named(list(inputs.values()), output))


def column_input(column: Column, model: TableModel) -> GraphNode:
    dtype = "float64" if column.kind in ("numeric", "date") else "string"
    node = GraphNode("InputLayer", [], {"batch_shape": [None, 1]}, dtype, name=column.name)
    node.spellings = model.spellings.get(column.name, {})
    node.ignores_case = not (column.kind == "categorical" and column.exact_spelling)
    return node


def without_declared(values: Any, column: Column) -> Any:
    """A number that stands for a gap, such as −999, becomes NaN."""
    for text in column.missing if column.kind == "numeric" else ():
        with suppress(ValueError):
            if np.isfinite(number := float(text)):
                values = values * np.sqrt(np.where(np.equal(values, number), -1.0, 1.0))
    return values


def ancestry(output: GraphNode) -> Iterator[GraphNode]:
    """Depth first, each node before those that it reads."""
    waiting, seen = [output], set()
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += reversed(node.parents)
            yield node


def named(inputs: list[GraphNode], output: GraphNode) -> list[GraphNode]:
    """An input keeps its column's name, unless Keras forbids that or a layer needs it."""
    inner = sorted((node for node in ancestry(output) if node.arguments), key=lambda node: node.birth)
    for number, node in enumerate(inner, start=1):
        node.name = node.name or f"step{number}_{node.kind.lower()}"
    taken = {node.name for node in inner}
    for node in sorted(inputs, key=lambda node: "/" in node.name):
        node.name = node.name.replace("/", "_")
        while node.name in taken or not node.name:
            node.name += "_"
        taken.add(node.name)
    return [*inputs, *inner]
