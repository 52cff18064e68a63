"""Idea 3: calling a layer on a symbol computes nothing. It records a node, and the nodes form a graph."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import config
from .tape import Tensor
from .utils import flatten, map_nest


@dataclass(eq=False)
class Node:
    """One call of a layer or an op. A layer that is called twice has two nodes, and one set of weights."""

    operation: Any
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    outputs: Any = None

    @property
    def parents(self) -> list["Node"]:
        """The nodes whose outputs this one reads."""
        return [x.node for x in flatten(self.arguments) if isinstance(x, Symbol)]


class Symbol(Tensor):
    """A placeholder for the output of a node. Its value is an empty batch: an unknown size is stored as 0."""

    def __init__(self, value: Any, node: Node) -> None:
        super().__init__(value)
        self.node = node
        self.name = node.operation.name

    @property
    def shape(self) -> tuple[int | None, ...]:
        return tuple(size or None for size in self.value.shape)

    @staticmethod
    def record(operation: Any, *arguments: Any, **options: Any) -> Any:
        """Add a call to the graph, and return symbols for its outputs.

        The operation runs once, on empty batches. That builds its weights, and shows what shape comes out.
        """
        empty_inputs = map_nest(lambda x: Tensor(x.value) if isinstance(x, Symbol) else x, arguments)
        empty_outputs = operation(*empty_inputs, **options)
        node = Node(operation, arguments, options)
        node.outputs = map_nest(lambda y: Symbol(y.value, node), empty_outputs)
        return node.outputs

    def __repr__(self) -> str:
        return f"Symbol({self.name}, shape={self.shape}, dtype={self.dtype})"


class InputLayer:
    """The operation of a node with no parents, where a graph starts. It never runs."""

    weights = ()

    def __init__(
        self, shape: Any = None, *, dtype: Any = None, name: str = "", input_shape: Any = None
    ) -> None:
        self.name = name or config.fresh_name("InputLayer")
        if shape is None:
            shape = input_shape
        sizes = [size or 0 for size in shape]
        empty_batch = np.zeros([0, *sizes], dtype or config.floatx())
        self.output = Symbol(empty_batch, Node(self, (), {}))


def Input(shape: Any, *, dtype: Any = None, name: str = "") -> Symbol:
    """Return the symbol for a model's input. `shape` is that of one example."""
    return InputLayer(shape, dtype=dtype, name=name).output


def depth_first_search(outputs: list[Symbol], inputs: list[Symbol]) -> tuple[list[Node], list[Node]]:
    """Find the nodes between inputs and outputs. List them in the order reached, and in the order finished.

    A node is finished after all its parents, so the second list is a topological order.
    """
    input_nodes = {x.node for x in inputs}
    reached: dict[Node, None] = {}  # a set that keeps its order
    finished = []
    stack = [(y.node, False) for y in reversed(outputs)]  # no recursion, since a graph can be very deep
    while stack:
        node, parents_finished = stack.pop()
        if parents_finished:
            finished.append(node)
        elif node not in reached:
            reached[node] = None
            stack.append((node, True))
            if node not in input_nodes:
                stack += [(parent, False) for parent in reversed(node.parents)]
    return list(reached), finished
