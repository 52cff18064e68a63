"""Idea 5: trace once, then replay. This is what `tf.function` does.

The first call runs the Python under a tape. Later calls play that tape forwards, with new inputs, and the
Python does not run at all. So a `print` is seen once, and a loop is unrolled into its ops.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .graph_listing import GraphNode, list_nodes
from .tape import TAPES, GradientTape, Step, Tensor, Variable
from .utils import flatten, map_nest


class Trace(GradientTape):
    """A tape that will be played forwards."""

    is_trace = True


@dataclass
class Graph:
    """A recorded call of a function: its input tensors, its steps and what it returned."""

    inputs: list[Tensor]
    steps: list[Step]
    outputs: Any

    def __call__(self, *arrays: Any) -> Any:
        """Replay the steps on new inputs."""
        values = dict(zip(self.inputs, map(np.asarray, arrays), strict=True))

        def value_of(x: Tensor) -> Any:
            return values.get(x, x.value)  # a variable or a constant is read as it is now

        for op, inputs, options, output in self.steps:
            values[output] = op.forward(*map(value_of, inputs), **options)
        return replace_tensors(self.outputs, value_of)

    def optimized(self) -> "Graph":
        """Return a graph with only the steps that have to run again."""
        # Constant folding: a step on constants has its answer already.
        changing = set(self.inputs)
        for step in self.steps:
            if step.op.stateful or any(x in changing or isinstance(x, Variable) for x in step.inputs):
                changing.add(step.output)
        steps = [step for step in self.steps if step.output in changing]

        # Pruning: a step whose answer nobody reads can go.
        needed = set(flatten(self.outputs))
        for step in reversed(steps):
            if step.op.stateful or step.output in needed:
                needed.update([step.output, *step.inputs])
        steps = [step for step in steps if step.output in needed]
        return Graph(self.inputs, steps, self.outputs)

    @property
    def nodes(self) -> list[GraphNode]:
        """The graph as plain data, to print or draw."""
        return list_nodes(self.inputs, self.steps)

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The graph's edges, as pairs of node names: (source, reader)."""
        return [(source, node.name) for node in self.nodes for source in node.inputs]


class function:
    """A decorator that traces a function once for each signature, and from then on replays the trace."""

    def __init__(self, python_function: Callable[..., Any]) -> None:
        self.python_function = python_function
        self.traces: dict[Any, Graph] = {}  # by signature, as recorded
        self.graphs: dict[Any, Graph] = {}  # by signature, as optimised and replayed

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if TAPES.get():  # an outer tape or trace has to see the ops
            return self.python_function(*arguments, **options)

        given = (arguments, options)
        signature = signature_of(given)
        if signature in self.graphs:
            return self.graphs[signature](*inputs_in(given))

        # The trace gets tensors of its own, which stand for the inputs of every later call.
        arguments, options = map_nest(lambda x: Tensor(np.array(x)) if is_input(x) else x, given)
        with Trace() as trace:
            outputs = self.python_function(*arguments, **options)
        graph = Graph(inputs_in((arguments, options)), trace.steps, outputs)
        self.traces[signature] = graph
        self.graphs[signature] = graph.optimized()
        return replace_tensors(outputs, Tensor.numpy)

    @property
    def traced(self) -> Graph:
        """The latest trace, as recorded."""
        return list(self.traces.values())[-1]

    @property
    def optimized(self) -> Graph:
        """The latest trace, as replayed."""
        return list(self.graphs.values())[-1]

    def __get__(self, instance: Any, owner: Any) -> Any:
        """Pass `self` on as one more argument, when the decorated function is a method."""
        return self if instance is None else partial(self, instance)


def signature_of(arguments: Any) -> tuple[Any, ...]:
    """Return what must be equal for two calls to share a trace: shapes, dtypes and Python values."""
    nesting = repr(map_nest(lambda _: None, arguments))
    leaves = [(x.shape, str(x.dtype)) if is_input(x) else x for x in flatten(arguments)]
    return nesting, *leaves


def is_input(x: Any) -> bool:
    """Tell whether a graph takes this argument as an input. Any other is fixed in the trace."""
    return isinstance(x, Tensor | np.ndarray) and not isinstance(x, Variable)


def inputs_in(arguments: Any) -> list[Any]:
    """List the arguments that a graph takes as inputs."""
    return [x for x in flatten(arguments) if is_input(x)]


def replace_tensors(outputs: Any, value_of: Callable[[Tensor], Any]) -> Any:
    """Copy a nest of outputs, with a new tensor and array for each, since a variable changes in place."""
    return map_nest(lambda y: Tensor(np.array(value_of(y))) if isinstance(y, Tensor) else y, outputs)
