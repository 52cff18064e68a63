"""Imitate TensorFlow's sparse gradient of an embedding table, its `IndexedSlices`.

TensorFlow keeps one slice for each id that was looked up. Adam and RMSprop square those slices before they
add up an id's repeats, so they see Σg² where the textbook has (Σg)².
"""

from typing import Any

from ..tape import Op, Tensor, add


class Slices(Tensor):
    """A table's gradient, Σg. It carries Σg² along in `squares`, for the optimizer."""

    squares: Tensor

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Slices):
            return add(self, other)
        total = add_slices(self, other)
        total.squares = self.squares + other.squares
        return total


add_slices = Op("add", add.forward, *add.vjps)
add_slices.output_type = Slices


class Lookup(Op):
    """An op whose gradient comes as `Slices`."""

    def backward(self, i: int) -> Any:
        dense_vjp = super().backward(i)
        sparse_vjp = super().backward(i)
        sparse_vjp.output_type = Slices

        def with_squares(g: Tensor, *rest: Tensor) -> Any:
            gradient = sparse_vjp(g, *rest)
            gradient.squares = dense_vjp(g * g, *rest)
            return gradient

        return with_squares
