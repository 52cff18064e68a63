"""More ops, each beside its vjp: g is the gradient of the output y. As in Keras, some shadow built-ins."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from scratch_ref.errors import InputError
from scratch_ref.notation import Array

from .compat.sparse_gradients import Lookup
from .tape import Op, Tensor, add, divide, get_item, matmul, multiply, negative, power, scatter, subtract

__all__ = ["add", "divide", "get_item", "matmul", "multiply", "negative", "power", "subtract"]

exp = Op("exp", np.exp, lambda g, y, x: g * y)
log = Op("log", np.log, lambda g, y, x: g / x)
sqrt = Op("sqrt", np.sqrt, lambda g, y, x: g / (2 * y))
square = Op("square", np.square, lambda g, y, x: g * 2 * x)
abs = Op("abs", np.abs, lambda g, y, x: g * np.sign(x))
maximum = Op("maximum", np.maximum, lambda g, y, a, b: g * (a >= b), lambda g, y, a, b: g * (a < b))
minimum = Op("minimum", np.minimum, lambda g, y, a, b: g * (a <= b), lambda g, y, a, b: g * (a > b))
greater = Op("greater", lambda a, b: (a > b).astype(a.dtype))  # no vjp, so no gradient flows through
stop_gradient = Op("stop_gradient", np.copy)


def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    """Limit each element to the range from `x_min` to `x_max`."""
    return maximum(minimum(x, x_max), x_min)


_cast = Op("cast", lambda x, dtype: x.astype(dtype), lambda g, y, x, dtype: g.astype(x.dtype))


def cast(x: Any, dtype: str) -> Any:
    """Convert a tensor, an array or a number to a tensor of this dtype."""
    if not isinstance(x, Tensor):
        return Tensor(x, dtype)
    return x if x.dtype == dtype else _cast(x, dtype=dtype)


def spread(g: Array, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """Broadcast g back to the shape of x: every term of a sum gets the gradient of the sum."""
    return np.broadcast_to(g if keepdims or axis is None else np.expand_dims(g, axis), x.shape)


def average(x: Array, **how: Any) -> Any:
    """Take the mean, which is 0 for an empty batch."""
    total = x.sum(**how)
    return total / (x.size // (total.size or 1) or 1)  # np.mean would warn about a symbol's empty batch


def along_axis(op: Op) -> Callable[..., Any]:
    """Wrap an op so that its axis, which is an option and no tensor, can be given by position."""
    return lambda x, axis=None, **options: op(x, axis=axis, **options)


sum = along_axis(Op("sum", np.sum, lambda g, y, x, **how: spread(g, x, **how)))
mean = along_axis(Op("mean", average, lambda g, y, x, **how: spread(g, x, **how) * (y.size / (x.size or 1))))
expand_dims = along_axis(Op("expand_dims", np.expand_dims, lambda g, y, x, axis: g.reshape(x.shape)))
squeeze = along_axis(Op("squeeze", np.squeeze, lambda g, y, x, axis: g.reshape(x.shape)))

_reshape = Op("reshape", lambda x, shape: x.reshape(shape), lambda g, y, x, shape: g.reshape(x.shape))
_transpose = Op("transpose", np.transpose, lambda g, y, x, axes: g.transpose(np.argsort(axes)))


def reshape(x: Any, newshape: Any) -> Any:
    """Give the same elements a new shape."""
    return _reshape(x, shape=tuple(newshape))


def transpose(x: Any, axes: Any = None) -> Any:
    """Permute the axes, or by default reverse them."""
    rank = len(x.shape)
    return _transpose(x, axes=normalize_axis_tuple(axes or range(rank)[::-1], rank))


join = Op(
    "concatenate",
    lambda a, b, axis: np.concatenate([a, b], axis),
    lambda g, y, a, b, axis: np.split(g, [a.shape[axis]], axis)[0],
    lambda g, y, a, b, axis: np.split(g, [a.shape[axis]], axis)[1],
)


def concatenate(xs: Any, axis: int = 0) -> Any:
    """Join tensors along an existing axis."""
    return reduce(lambda a, b: join(a, b, axis=axis), xs)


def in_range(ids: Array, count: int) -> Array:
    """Return the ids as integers, after checking that each is from 0 to count − 1."""
    if (outside := ids[(ids <= -1) | ~(ids < count)]).size:
        raise InputError(f"an id or a label must be from 0 to {count - 1}; got {outside[0]}")
    return ids.astype(int)


lookup = Lookup(
    "lookup",
    lambda table, ids: table[in_range(ids, len(table))],
    lambda g, y, table, ids: scatter(g, table, ids.astype(int)),
)
one_hot = Op("one_hot", lambda x, num_classes: in_range(x, num_classes)[..., None] == np.arange(num_classes))
