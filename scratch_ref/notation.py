"""The names of the types that every module passes around."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Parameters = dict[str, Array]  # W1, b1, W2, ...
Masks = dict[str, Array]  # D1, D2, ...: 0 for a dropped unit, 1 / (1 - rate) for a kept one
Trace = dict[str, Array]  # Z1, A1, ..., J, ..., dW1, db1, in the order of computation


def split(tensor: str) -> tuple[str, int]:
    """Split a tensor's name into its symbol and its layer: `dW2` is ("dW", 2), and `J` is ("J", 0)."""
    kind = tensor.rstrip("0123456789")
    return kind, int(tensor[len(kind) :] or 0)
