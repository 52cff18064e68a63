"""The ensemble's members, and their weighted average."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np

from scratch_ref import Architecture, forward
from scratch_ref.notation import Array, Parameters
from scratch_ref.outputs import output

# Larger blocks and stacks mean fewer NumPy calls, until the activations no longer fit in the cache.
BLOCK_ROWS = 512  # rows that are predicted at once
STACK_SIZE = 5  # members that predict at once


class Member(NamedTuple):
    """One plain L-layer network on the encoded matrix. Once trained, its ŷ is in the target's own units."""

    arch: Architecture
    parameters: Parameters
    weight: float = 1.0  # in the average; the members' weights have a mean of 1

    def without_unused_inputs(self) -> "Member":
        """Drop the last inputs as far as their weights are all 0, which saves work."""
        last_used = np.flatnonzero(self.parameters["W1"].any(axis=0)).max(initial=0)
        return self.with_inputs(int(last_used) + 1)

    def in_float32(self) -> "Member":
        """Convert the parameters to float32, except a regression's last layer, which carries its units."""
        kept = self._last_layer if self.arch.task == "regression" else ()
        parameters = {k: v if k in kept else v.astype(np.float32) for k, v in self.parameters.items()}
        return self._replace(parameters=parameters)

    def with_inputs(self, width: int) -> "Member":
        """Resize the first layer to `width` inputs, by dropping the last or adding some with zero weights."""
        inputs, *sizes = self.arch.layer_sizes
        W1 = np.pad(self.parameters["W1"][:, :width], ((0, 0), (0, max(width - inputs, 0))))
        arch = replace(self.arch, layer_sizes=(width, *sizes))
        return Member(arch, self.parameters | {"W1": W1}, self.weight)

    def rescaled(self, shift: Array, factor: Array) -> "Member":
        """Change the last layer so that ŷ, or a classifier's logits, become factor · ŷ + shift."""
        if self.arch.loss == "poisson":
            # Its ŷ is e^Z, so a factor on ŷ is a shift of Z, and ŷ itself cannot be shifted.
            shift = np.log(factor)
            factor = np.ones(1)
        W, b = self._last_layer
        parameters = dict(self.parameters)
        parameters[W] = factor[:, None] * parameters[W]
        parameters[b] = factor[:, None] * parameters[b] + shift[:, None]
        return self._replace(parameters=parameters)

    @property
    def _last_layer(self) -> tuple[str, str]:
        """The names of the last layer's weights and bias."""
        return f"W{self.arch.L}", f"b{self.arch.L}"


def linear_member(W: Array, b: Array, task: str = "regression") -> Member:
    """Wrap a linear model, with W as (outputs, inputs), as a network of one layer."""
    return Member(Architecture(W.shape[::-1], task=task), {"W1": W, "b1": b.reshape(-1, 1)})


class MemberStack:
    """Members of one architecture with their parameters stacked, so that one `forward` pass runs them all."""

    def __init__(self, members: Sequence[Member]) -> None:
        arch = members[0].arch
        # Softmax would run over the wrong axis of a stack, so the output activation is applied separately.
        self.arch = replace(arch, task="regression", loss="auto")
        self.activation = output(arch).function
        self.parameters = {name: np.stack([one.parameters[name] for one in members]) for name in arch.shapes}
        self.weights = np.array([member.weight for member in members])

    def weighted_sum(self, X: Array) -> Array:
        """Sum the members' weighted ŷ. X and the result have a column per example."""
        inputs = self.arch.layer_sizes[0]
        logits = forward(self.arch, self.parameters, X[:inputs])[f"Z{self.arch.L}"]
        outputs = self.activation(logits.transpose(1, 2, 0))  # (units, examples, members)
        return np.einsum("uem,m->ue", outputs, self.weights)


def stack_members(members: Sequence[Member]) -> list[MemberStack]:
    """Group the members by architecture, in stacks of at most STACK_SIZE."""
    by_architecture = defaultdict(list)
    for member in members:
        by_architecture[member.arch].append(member)
    return [
        MemberStack(group[start : start + STACK_SIZE])
        for group in by_architecture.values()
        for start in range(0, len(group), STACK_SIZE)
    ]


class Ensemble:
    """The members, with cached forms in which they predict faster. `name` labels their layers in a graph."""

    def __init__(self, members: Sequence[Member], name: str = "member") -> None:
        self.members = members
        self.name = name

    @cached_property
    def float32_members(self) -> list[Member]:
        """The members in float32, without their unused inputs."""
        return [member.without_unused_inputs().in_float32() for member in self.members]

    @cached_property
    def float32_stacks(self) -> list[MemberStack]:
        return stack_members(self.float32_members)

    @cached_property
    def float64_stacks(self) -> list[MemberStack]:
        return stack_members([member.without_unused_inputs() for member in self.members])


@singledispatch
def average(matrix: Any, ensemble: Ensemble) -> Any:
    """Compute the members' weighted average ŷ, a row per example, in the precision of the matrix.

    `export/graph.py` registers the version that records a graph.
    """
    total = np.zeros((len(matrix), ensemble.members[0].arch.layer_sizes[-1]))
    stacks = ensemble.float32_stacks if matrix.dtype == np.float32 else ensemble.float64_stacks
    for start in range(0, len(matrix), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        X = matrix[rows].T.copy()
        for stack in stacks:
            total[rows] += stack.weighted_sum(X).T
    return total / len(ensemble.members)
