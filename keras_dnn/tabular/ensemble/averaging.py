"""The members, and their average."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np

from scratch_ref import Architecture, forward
from scratch_ref.notation import Array, Parameters
from scratch_ref.outputs import output

BLOCK_ROWS = 512  # small enough that the activations reuse memory, and stay in the cache
PILE = 5  # members that predict at once, at most


class Member(NamedTuple):
    """One plain L-layer network on the encoded matrix. Its ŷ is in the target's own units."""

    arch: Architecture
    parameters: Parameters
    weight: float = 1.0  # in the average; the members' weights have a mean of 1

    def narrowed(self) -> "Member":
        """Without the last inputs, as far as it does not read them."""
        return self.with_inputs(int(np.flatnonzero(self.parameters["W1"].any(axis=0)).max(initial=0)) + 1)

    def in_float32(self) -> "Member":
        """A regression's last layer carries the target's units, so it keeps its precision."""
        kept = (f"W{self.arch.L}", f"b{self.arch.L}") if self.arch.task == "regression" else ()
        parameters = {k: v if k in kept else v.astype(np.float32) for k, v in self.parameters.items()}
        return self._replace(parameters=parameters)

    def with_inputs(self, width: int) -> "Member":
        """With fewer inputs, or with further ones that it does not read."""
        inputs, *sizes = self.arch.layer_sizes
        W1 = np.pad(self.parameters["W1"][:, :width], ((0, 0), (0, max(width - inputs, 0))))
        return Member(
            replace(self.arch, layer_sizes=(width, *sizes)), self.parameters | {"W1": W1}, self.weight
        )

    def rescaled(self, shift: Array, factor: Array) -> "Member":
        """With factor · ŷ + shift as its output, by a change to its last layer."""
        W, b = (self.parameters[f"{symbol}{self.arch.L}"] for symbol in "Wb")
        if self.arch.loss == "poisson":  # its ŷ is e^Z
            shift, factor = np.log(factor), np.ones(1)
        last = {
            f"W{self.arch.L}": factor[:, None] * W,
            f"b{self.arch.L}": factor[:, None] * b + shift[:, None],
        }
        return self._replace(parameters=self.parameters | last)


def linear_member(W: Array, b: Array, task: str = "regression") -> Member:
    return Member(Architecture(W.shape[::-1], task=task), {"W1": W, "b1": b.reshape(-1, 1)})


class MemberStack:
    """Members of one shape, with their arrays stacked. `forward` takes a stack as it takes one array."""

    def __init__(self, members: Sequence[Member]) -> None:
        arch = members[0].arch
        self.to_logits, self.output = replace(arch, task="regression", loss="auto"), output(arch).function
        self.parameters = {name: np.stack([one.parameters[name] for one in members]) for name in arch.shapes}
        self.weights = np.array([member.weight for member in members])

    def total(self, X: Array) -> Array:
        """The weighted sum of their ŷ. They may stop short of the last inputs."""
        arch = self.to_logits
        ZL = forward(arch, self.parameters, X[: arch.layer_sizes[0]])[f"Z{arch.L}"]
        return np.asarray(np.einsum("ump,p->um", self.output(ZL.transpose(1, 2, 0)), self.weights))


def stack_members(members: Sequence[Member]) -> list[MemberStack]:
    alike = defaultdict(list)
    for member in members:
        alike[member.arch].append(member)
    return [MemberStack(some[k : k + PILE]) for some in alike.values() for k in range(0, len(some), PILE)]


class Ensemble:
    """The members, in the forms in which they predict fastest. `name` is for their layers in a graph."""

    def __init__(self, members: Sequence[Member], name: str = "member") -> None:
        self.members, self.name = members, name

    @cached_property
    def exact(self) -> list[Member]:
        return [member.narrowed() for member in self.members]

    @cached_property
    def quick(self) -> list[Member]:
        return [member.in_float32() for member in self.exact]

    @cached_property
    def exact_piles(self) -> list[MemberStack]:
        return stack_members(self.exact)

    @cached_property
    def quick_piles(self) -> list[MemberStack]:
        return stack_members(self.quick)


@singledispatch
def average(matrix: Any, ensemble: Ensemble) -> Any:
    """The members' weighted average, worked out in the precision of the matrix."""
    total = np.zeros((len(matrix), ensemble.members[0].arch.layer_sizes[-1]))
    piles = ensemble.quick_piles if matrix.dtype == np.float32 else ensemble.exact_piles
    for start in range(0, len(matrix), BLOCK_ROWS):
        X = matrix[start : start + BLOCK_ROWS].T.copy()
        for pile in piles:
            total[start : start + BLOCK_ROWS] += pile.total(X).T
    return total / len(ensemble.members)
