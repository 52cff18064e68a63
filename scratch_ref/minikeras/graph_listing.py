"""List a traced graph as plain data, to print or draw."""

from typing import NamedTuple

from .tape import Step, Tensor, Variable


class GraphNode(NamedTuple):
    """One tensor of a graph, and the op that makes it."""

    name: str
    op: str  # an op's name, or "input", "variable" or "constant"
    inputs: list[str]
    shape: tuple[int, ...]


def list_nodes(inputs: list[Tensor], steps: list[Step]) -> list[GraphNode]:
    """Return a node for each tensor, after those that it reads."""
    nodes: dict[Tensor, GraphNode] = {}

    def add(x: Tensor, op: str, sources: list[str]) -> None:
        name = f"{getattr(x, 'name', op)}:{len(nodes)}"
        nodes.setdefault(x, GraphNode(name, op, sources, x.shape))

    for x in inputs:
        add(x, "input", [])
    for step in steps:
        for x in step.inputs:
            add(x, "variable" if isinstance(x, Variable) else "constant", [])
        add(step.output, step.op.name, [nodes[x].name for x in step.inputs])
    return list(nodes.values())
