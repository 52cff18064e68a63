"""Record a model's graph, by running its NumPy code on symbolic tensors instead of arrays.

The encoder is written once, in NumPy, and knows nothing of graphs. Given a `GraphNode` where it expects an
array, it builds its own graph, through three hooks:

- `__array_ufunc__`. NumPy hands a call such as `np.sqrt(x)` to this method if an argument has it. Ours
  computes nothing, and returns a new node that reads `x`. `NDArrayOperatorsMixin` turns `x + 1` and the other
  operators into such calls.
- `__array_function__` does the same for functions that are not elementwise, such as `np.concatenate`.
- `functools.singledispatch`. Table lookups, bags of words and the networks should each become Keras layers,
  not arithmetic. So `look_up`, `sum_terms` and `average` choose their implementation by the type of their
  first argument, and this module registers the ones for nodes.

The nodes are named after Keras' layers and ops. Nothing here needs TensorFlow.

The graph may change from one release to the next. Loading a model file relies only on the names of the layers
that hold learnt weights.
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
from keras_dnn.tabular.export.numeric_inputs import MISSING_INTEGER, NumericInput
from keras_dnn.tabular.model import TableModel
from keras_dnn.tabular.preprocessing.encoder import concatenate_columns, take_columns
from keras_dnn.tabular.preprocessing.inputs import Inputs, in_use, numeric_columns
from keras_dnn.tabular.preprocessing.lookups import Lookup, Terms, ascii_lower, look_up, sum_terms, take_rows
from scratch_ref.notation import Array, Parameters

# The ufuncs that can be recorded. Each has a Keras op of the same name.
FLOAT_UFUNCS = {"add", "subtract", "multiply", "divide", "maximum", "minimum", "sqrt", "floor", "sin", "exp"}
BOOLEAN_UFUNCS = {"isnan", "equal"}

# Our names for a layer's parameters, in the order in which Keras keeps them.
PARAMETER_NAMES = {"Dense": ("W", "b"), "BatchNormalization": ("gamma", "beta", "mean", "variance")}

# IntegerLookup reserves one integer for unknown values. Its default, -1, could be a real code.
OUT_OF_VOCABULARY = -(2**62)


@dataclass(eq=False)
class GraphNode(NDArrayOperatorsMixin):
    """A Keras layer or op, which also stands for its output tensor."""

    kind: str  # the class name in Keras
    arguments: list[Any]  # nodes, lists of nodes, and constant arrays
    options: dict[str, Any] = field(default_factory=dict)
    dtype: str = "float64"
    is_op: bool = False
    weights: list[Array] = field(default_factory=list)  # views of the model's arrays, so they can be set
    trainable: bool = False
    name: str = ""
    creation_order: int = field(default_factory=count().__next__)
    # Only for an input of strings: the level that each spelling stands for, and whether case matters.
    spellings: Mapping[str, str] = field(default_factory=dict)
    ignores_case: bool = True

    __hash__ = object.__hash__  # the mixin makes == record an op, which would leave nodes unhashable

    @property
    def parents(self) -> list["GraphNode"]:
        """List the nodes that this one reads."""
        parents = []
        for argument in self.arguments:
            parents += argument if isinstance(argument, list) else [argument]
        return [parent for parent in parents if isinstance(parent, GraphNode)]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any) -> Any:
        """Record an elementwise function. For an unknown one, NotImplemented makes NumPy raise TypeError."""
        name = ufunc.__name__
        if name not in FLOAT_UFUNCS | BOOLEAN_UFUNCS:
            return NotImplemented
        return op(name.capitalize(), *arguments, dtype="bool" if name in BOOLEAN_UFUNCS else "float64")

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        """Record np.clip, np.take, np.where, np.concatenate or np.sum."""
        if function is np.clip:
            values, low, high = arguments
            return np.minimum(np.maximum(values, low), high)
        if function is np.take:
            positions = np.array(arguments[1], np.int64)
            return GraphNode("Take", [self, positions], options, self.dtype, is_op=True)
        if function in (np.where, np.concatenate, np.sum):
            return op(function.__name__.capitalize(), *arguments, **options)
        return NotImplemented


def op(kind: str, *arguments: Any, dtype: str = "float64", **options: Any) -> GraphNode:
    """Record a Keras op. A constant becomes a float64 array, since Keras would round a float to float32."""
    recorded = [a if isinstance(a, GraphNode | list) else np.array(a, float, ndmin=1) for a in arguments]
    return GraphNode(kind, recorded, options, dtype, is_op=True)


def cast(node: GraphNode, dtype: str) -> GraphNode:
    """Record a conversion to another dtype."""
    return GraphNode("Cast", [node], {"dtype": dtype}, dtype, is_op=True)


def text_vectorization(cells: GraphNode, vocabulary: list[str], **options: Any) -> GraphNode:
    """Record a TextVectorization layer with a fixed vocabulary."""
    standardize = "lower" if cells.ignores_case else None
    options = {"standardize": standardize, **options, "vocabulary": vocabulary}
    return GraphNode("TextVectorization", [cells], options, "int64")


@look_up.register
def record_lookup(cells: GraphNode, lookup: Lookup) -> GraphNode:
    """Record a table lookup, as a layer that turns each cell into an index, followed by an Embedding."""
    if cells.dtype == "string":
        rows = index_strings(cells, lookup)
    else:
        options = {"oov_token": OUT_OF_VOCABULARY, "vocabulary": list(lookup.keys)}
        rows = GraphNode("IntegerLookup", [cast(cells, "int64")], options, "int64")
    return record_take_rows(rows, lookup.table)


@take_rows.register
def record_take_rows(positions: GraphNode, table: Array) -> GraphNode:
    """Record an Embedding that picks rows of a table."""
    if positions.dtype != "int64":
        positions = cast(positions, "int64")
    sizes = {"input_dim": len(table), "output_dim": table.shape[1]}
    return GraphNode("Flatten", [GraphNode("Embedding", [positions], sizes, weights=[table])])


def index_strings(cells: GraphNode, lookup: Lookup) -> GraphNode:
    """Record the steps that find each string's row of the table. Row 0 is for unknown strings.

    A TextVectorization that does not split numbers the spellings, since StringLookup cannot ignore case.
    """
    row_of = {spelling: lookup.rows.get(level, 0) for spelling, level in cells.spellings.items()}
    row_of |= lookup.rows
    known = {str(cell): row for cell, row in row_of.items() if cell and row}
    if not known:
        known = {"unknown": 0}  # Keras refuses an empty vocabulary
    numbers = text_vectorization(
        cells, list(known), split=None, ngrams=None, output_mode="int", output_sequence_length=1
    )
    # Keras gives 0 to a blank and 1 to an unknown string, and numbers the vocabulary from 2.
    rows = np.array([lookup.rows.get("", 0), 0, *known.values()], np.int64)
    return GraphNode("Take", [rows, numbers], {"axis": 0}, "int64", is_op=True)


@sum_terms.register
def record_bag_of_terms(cells: GraphNode, terms: Terms) -> GraphNode:
    """Record the sum of the table's rows for a text's terms, as a multi-hot encoding and a Dense layer."""
    if terms.lengths:  # character n-grams, which Keras writes with spaces between the characters
        vocabulary = [" ".join(key) for key in terms.keys]
        split = "character"
    else:
        vocabulary = list(terms.keys)
        split = "whitespace"
    ngrams = list(terms.lengths) or None
    multi_hot = text_vectorization(cells, vocabulary, output_mode="multi_hot", split=split, ngrams=ngrams)
    multi_hot = GraphNode("Flatten", [cast(multi_hot, "float64")])  # some versions of Keras add an axis
    known = take_columns(multi_hot, range(1, len(vocabulary) + 1))  # column 0 is for all unknown terms
    options = {"units": terms.table.shape[1], "activation": "linear", "use_bias": False}
    return GraphNode("Dense", [known], options, weights=[terms.table]) * has_text(cells)


def has_text(cells: GraphNode) -> Any:
    """Record a flag that is 0 for a text such as N/A, which the reader takes as missing, and otherwise 1."""
    # Splitting at spaces finds a blank, or a lone word for a missing value, however it is padded.
    lone_words = [cell for cell in cells.spellings if cell.split() == [cell]]
    words = text_vectorization(
        cells, lone_words, split="whitespace", ngrams=None, output_mode="int", output_sequence_length=2
    )
    words = GraphNode("Flatten", [cast(words, "float64")])
    is_other_word = np.equal(take_columns(words, [0]), 1)  # Keras gives 1 to an unknown word, and 0 to none
    has_words = np.where(is_other_word, 1.0, np.minimum(take_columns(words, [1]), 1))
    # Any other spelling, such as a declared phrase, must match the whole cell.
    return has_words * look_up(cells, Lookup(cells.name, ("",), ("is filled",), np.array([[1.0], [0.0]])))


@average.register
def record_ensemble(matrix: GraphNode, ensemble: Ensemble) -> GraphNode:
    """Record each member as a chain of layers, and then their average.

    The members' weights have a mean of 1, so scaling each output by its weight makes it a weighted average.
    """
    trainable = ensemble.name == "member"  # fine-tuning in Keras leaves the linear part as it is
    outputs = []
    for number, (arch, parameters, weight) in enumerate(ensemble.members, start=1):
        prefix = f"{ensemble.name}{number}_"
        node = matrix
        for tensor, kind, options in layer_specs(arch):
            weights = layer_weights(kind, tensor[1:], parameters)  # the tensor Z2 belongs to layer 2
            node = GraphNode(
                kind, [node], options, weights=weights, trainable=trainable, name=prefix + tensor
            )
        if weight != 1:
            scaling = {"scale": np.array([weight]), "offset": 0}  # an array stays in float64
            node = GraphNode("Rescaling", [node], scaling, name=prefix + "weight")
        outputs.append(node)
    if len(outputs) == 1:
        return outputs[0]
    return GraphNode("Average", [outputs], name="average")


def layer_weights(kind: str, layer_number: str, parameters: Parameters) -> list[Array]:
    """View a layer's parameters as Keras keeps them: the kernel transposed, and column vectors flat."""
    weights = []
    for name in PARAMETER_NAMES.get(kind, ()):
        array = parameters.get(name + layer_number)
        if array is not None:  # a layer before batch normalization has no bias
            weights.append(array.T if name == "W" else array[:, 0])
    return weights


class RecordedGraph(NamedTuple):
    """A model's graph, from its inputs to its prediction."""

    inputs: dict[str, GraphNode]  # by column; empty if the graph starts at the encoded matrix
    nodes: list[GraphNode]  # each after those that it reads, so the inputs are first and the output last


def record_graph(model: TableModel, raw: bool = True) -> RecordedGraph:
    """Record the graph that starts at the raw columns, or with `raw=False` at the encoded matrix."""
    if not raw:
        X = GraphNode("InputLayer", [], {"batch_shape": [None, model.encoder.width]}, name="X")
        return RecordedGraph({}, order_and_name([X], model.forward(X)))
    inputs = {column.name: column_input(column, model) for column in in_use(model.columns)}
    numbers = [to_floats(inputs[column.name], column) for column in numeric_columns(model.columns)]
    number_matrix = concatenate_columns(numbers) if numbers else np.empty(0)
    strings: Any = {name: node for name, node in inputs.items() if node.dtype == "string"}
    output = model.forward(model.encoder.encode(Inputs(number_matrix, strings)))

    # Keras 3.12 and 3.13 refuse an input that leads nowhere, so a column that taught nothing adds 0.
    connected = set(walk_back(output))
    for node in strings.values():
        if node not in connected:
            output = output + look_up(node, Lookup(node.name, (), ("zero",), np.zeros((1, 1))))

    table_names = {id(lookup.table): name for name, lookup in model.encoder.tables.items()}
    for node in walk_back(output):
        if node.weights:
            node.name = table_names.get(id(node.weights[0]), node.name)
    return RecordedGraph(inputs, order_and_name(list(inputs.values()), output))


def column_input(column: Column, model: TableModel) -> GraphNode:
    """Make the input layer for one column."""
    node = GraphNode("InputLayer", [], {"batch_shape": [None, 1]}, name=column.name)
    if column.kind in ("numeric", "date"):
        form = NumericInput.of(column, model.encoder)
        if form is NumericInput.INTEGER:
            node.dtype = "int64"
        elif form is NumericInput.PARTS:
            node.options["batch_shape"] = [None, None]
        return node

    node.dtype = "string"
    node.ignores_case = column.kind == "text" or not column.exact_spelling
    node.spellings = model.spellings.get(column.name, {})
    if node.ignores_case:
        node.spellings = {ascii_lower(cell).decode(): level for cell, level in node.spellings.items()}
    return node


def to_floats(node: GraphNode, column: Column) -> Any:
    """Record the steps from a numeric input, in any of its forms, to floats with NaN for a missing value."""
    values: Any = node
    codes = missing_codes(column)
    if node.dtype == "int64":
        values = cast(node, "float64")
        codes.append(MISSING_INTEGER)
    elif node.options["batch_shape"] == [None, None]:
        values = np.sum(values, axis=1, keepdims=True)
    # JSON cannot hold NaN, so the graph computes it, as the square root of −1.
    for code in codes:
        values = values * np.sqrt(np.where(np.equal(values, code), -1.0, 1.0))
    return values


def missing_codes(column: Column) -> list[float]:
    """List the numbers that stand for a missing value, such as −999.9, also as float32 rounds them."""
    if column.kind != "numeric":
        return []
    codes = set()
    for text in column.missing:
        with suppress(ValueError):  # a word such as "unknown" never reaches a numeric input
            codes |= {float(text), float(np.float32(text))}
    return sorted(filter(np.isfinite, codes))


def walk_back(output: GraphNode) -> Iterator[GraphNode]:
    """Visit the output and every node that it depends on, depth first."""
    stack = [output]
    visited = set()
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            stack += reversed(node.parents)
            yield node


def order_and_name(inputs: list[GraphNode], output: GraphNode) -> list[GraphNode]:
    """Sort the nodes topologically, which their order of creation does, and give each a unique name.

    An input keeps its column's name, unless that has a slash, which Keras forbids, or is a layer's name.
    """
    steps = [node for node in walk_back(output) if node.arguments]
    steps.sort(key=lambda node: node.creation_order)
    for number, node in enumerate(steps, start=1):
        node.name = node.name or f"step{number}_{node.kind.lower()}"
    taken = {node.name for node in steps}
    for node in sorted(inputs, key=lambda node: "/" in node.name):  # valid names get the first choice
        node.name = node.name.replace("/", "_")
        while node.name in taken or not node.name:
            node.name += "_"
        taken.add(node.name)
    return inputs + steps
