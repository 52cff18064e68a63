"""A regularizer is a function from a tensor to a penalty, which is added to the loss."""

from dataclasses import dataclass
from typing import Any

from scratch_ref.checks import one_of

from . import ops
from .config import rounded
from .tape import Tensor


@dataclass
class L1L2:
    """The penalty l1 · Σ|x| + l2 · Σx²."""

    l1: float = 0.0
    l2: float = 0.0

    def __call__(self, x: Tensor) -> Any:
        return rounded(self.l1) * ops.sum(ops.abs(x)) + rounded(self.l2) * ops.sum(ops.square(x))


def L1(l1: float = 0.01) -> L1L2:
    """Return the penalty l1 · Σ|x|."""
    return L1L2(l1=l1)


def L2(l2: float = 0.01) -> L1L2:
    """Return the penalty l2 · Σx²."""
    return L1L2(l2=l2)


l1, l2, l1_l2 = L1, L2, L1L2


def get(identifier: Any) -> Any:
    """Return the regularizer for a name or a function, and None for None."""
    if identifier is None or callable(identifier):
        return identifier
    name = one_of("regularizer", str(identifier).lower(), ("l1", "l2"))
    return L1() if name == "l1" else L2()
