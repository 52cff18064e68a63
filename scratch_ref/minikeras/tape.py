"""Idea 1: a tensor and a tape, which together are reverse-mode automatic differentiation.

Every op writes what it did on the tape. Read backwards, the tape is the chain rule: each op turns g, the
gradient of its output y, into the gradient of an input. That is its vector-Jacobian product, or vjp.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np

from scratch_ref.errors import InputError
from scratch_ref.notation import Array

from . import config
from .utils import flatten, map_nest

# The tapes that are recording now. A ContextVar is a global variable of which each thread has its own.
TAPES: ContextVar[tuple["GradientTape", ...]] = ContextVar("tapes", default=())


class Tensor:
    """An array whose arithmetic goes through ops, so that a tape can see it."""

    __array_ufunc__ = None  # makes NumPy leave `array * tensor` to our __rmul__
    record: Any = None  # only a symbol has this: see symbols.py

    def __init__(self, value: Any, dtype: Any = None) -> None:
        self.value: Array = np.asarray(value, dtype)

    def __add__(self, other: Any) -> Any:
        return add(self, other)

    def __sub__(self, other: Any) -> Any:
        return subtract(self, other)

    def __mul__(self, other: Any) -> Any:
        return multiply(self, other)

    def __truediv__(self, other: Any) -> Any:
        return divide(self, other)

    def __pow__(self, other: Any) -> Any:
        return power(self, other)

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)

    def __radd__(self, other: Any) -> Any:  # other + self, and so on
        return add(other, self)

    def __rsub__(self, other: Any) -> Any:
        return subtract(other, self)

    def __rmul__(self, other: Any) -> Any:
        return multiply(other, self)

    def __rtruediv__(self, other: Any) -> Any:
        return divide(other, self)

    def __rpow__(self, other: Any) -> Any:
        return power(other, self)

    def __rmatmul__(self, other: Any) -> Any:
        return matmul(other, self)

    def __neg__(self) -> Any:
        return negative(self)

    def __getitem__(self, key: Any) -> Any:
        return get_item(self, key=key)

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.value.shape

    @property
    def dtype(self) -> str:
        return self.value.dtype.name

    def numpy(self) -> Array:
        """Return a copy of the value. A trace forbids this, since its replay would not read it again."""
        if self.record or any(tape.is_trace for tape in TAPES.get()):
            raise InputError("a symbolic or traced tensor has no value that Python can read; use ops on it")
        return self.value.copy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.value}, dtype={self.dtype})"


class Variable(Tensor):
    """A tensor that keeps its identity while its value changes: a weight."""

    regularizer: Callable[[Tensor], Tensor] | None = None

    def __init__(self, value: Any, dtype: Any = None, trainable: bool = True, name: str = "variable") -> None:
        dtype = dtype or getattr(value, "dtype", config.floatx())
        self.value = np.array(value, dtype)
        self.trainable = trainable
        self.name = name

    def assign(self, value: Any) -> None:
        """Overwrite the value. This is an op too, so that a trace repeats it."""
        if np.shape(value) != self.shape:
            raise InputError(f"{self.name} has the shape {self.shape}; got {np.shape(value)}")
        assign(self, value)


class Op:
    """A NumPy function, and a vjp(g, y, *inputs) for each input. Keywords are options, not tensors."""

    output_type = Tensor

    def __init__(self, name: str, forward: Callable[..., Any], *vjps: Any, stateful: bool = False) -> None:
        self.name = name
        self.forward = forward
        self.vjps = vjps
        self.stateful = stateful  # it changes a variable, or draws random numbers

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Compute the output, and write the step on every tape that is recording."""
        if record := recorder(arguments):  # called on a symbol: see symbols.py
            return record(self, *arguments, **options)
        inputs = as_tensors(arguments)
        arrays = [x.value for x in inputs]
        output = self.output_type(self.forward(*arrays, **options))
        for tape in TAPES.get():
            tape.steps.append(Step(self, inputs, options, output))
        return output

    def backward(self, i: int) -> "Op":
        """Return the vjp for input i as an op of its own, so that a trace can hold the backward pass too."""

        def vjp(g: Array, y: Array, *inputs: Array, **options: Any) -> Any:
            gradient = self.vjps[i](g, y, *inputs, **options)
            return unbroadcast(gradient, inputs[i].shape)

        refusals = [no_second_derivative] * (2 + len(self.vjps))  # for g, y and each input
        return Op(f"{self.name}_grad", vjp, *refusals)


class Step(NamedTuple):
    """One entry on a tape: output = op(*inputs, **options)."""

    op: Op
    inputs: list[Tensor]
    options: dict[str, Any]
    output: Tensor


class GradientTape:
    """Records every op that runs inside `with`. Unlike TensorFlow's, it watches all tensors."""

    is_trace = False  # see tracer.py

    def __enter__(self) -> Self:
        self.steps: list[Step] = []
        self.token = TAPES.set((*TAPES.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        TAPES.reset(self.token)

    def watch(self, tensor: Any) -> None:
        """Do nothing. TensorFlow must be told to watch a tensor that is no variable, but this tape does."""

    def gradient(self, target: Tensor, sources: Any, output_gradients: Any = None) -> Any:
        """Backpropagate: return ∂ Σ target / ∂ source for each source, or None if it has no effect."""
        steps = list(self.steps)  # a copy, since the tape may still be recording

        # Forwards: only what the sources affect needs a gradient.
        affected = set(flatten(sources))
        for step in steps:
            if affected.intersection(step.inputs):
                affected.add(step.output)

        # Backwards: the chain rule, one step at a time.
        gradients = {target: Tensor(np.ones_like(target.value))}
        if output_gradients is not None:
            gradients[target] *= output_gradients
        for op, inputs, options, y in reversed(steps):
            for i, x in enumerate(inputs):
                if y in gradients and x in affected and i < len(op.vjps):
                    dx = op.backward(i)(gradients[y], y, *inputs, **options)
                    gradients[x] = gradients[x] + dx if x in gradients else dx  # the uses of x add up
        return map_nest(gradients.get, sources)


def as_tensors(arguments: tuple[Any, ...]) -> list[Tensor]:
    """Wrap numbers and arrays in tensors. The 2 in `x * 2` takes the dtype of x."""
    float_dtypes = (x.dtype for x in arguments if isinstance(x, Tensor) and x.value.dtype.kind == "f")
    dtype = next(float_dtypes, None)
    return [x if isinstance(x, Tensor) else Tensor(x, dtype) for x in arguments]


def recorder(arguments: Any) -> Any:
    """Return `Symbol.record` if there is a symbol among the arguments, and otherwise None."""
    for x in flatten(arguments):
        if isinstance(x, Tensor) and x.record:
            return x.record
    return None


def unbroadcast(g: Array, shape: tuple[int, ...]) -> Any:
    """Sum g down to `shape`. Broadcasting uses a number many times, and the gradients of its uses add up."""
    if g.shape == shape:
        return g
    added_axes = tuple(range(g.ndim - len(shape)))
    stretched_axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return g.sum(added_axes).sum(stretched_axes, keepdims=True)


def no_second_derivative(*arrays: Array, **options: Any) -> Array:
    """Raise an error. This stands in for the vjp of a vjp."""
    raise InputError("minikeras cannot take the gradient of a gradient")


def scatter(g: Array, x: Array, key: Any) -> Array:
    """Put each gradient back where its element was taken from: the vjp of x[key]."""
    dx = np.zeros_like(x)
    np.add.at(dx, key, g)
    return dx


def checked_matmul(a: Array, b: Array) -> Any:
    """Multiply matrices. Vectors are refused, because the vjps below transpose."""
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-2]:
        raise InputError(f"matmul takes matrices of shapes (…, n) and (n, …); got {a.shape} and {b.shape}")
    return a @ b


# Each line: the name, y = f(a, b), the gradient of a, and the gradient of b. ops.py has more.
add = Op("add", np.add, lambda g, y, a, b: g, lambda g, y, a, b: g)
subtract = Op("subtract", np.subtract, lambda g, y, a, b: g, lambda g, y, a, b: -g)
multiply = Op("multiply", np.multiply, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
divide = Op("divide", np.divide, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
power = Op("power", np.power, lambda g, y, a, b: g * b * a ** (b - 1), lambda g, y, a, b: g * y * np.log(a))
matmul = Op("matmul", checked_matmul, lambda g, y, a, b: g @ b.mT, lambda g, y, a, b: a.mT @ g)
negative = Op("negative", np.negative, lambda g, y, x: -g)
get_item = Op("get_item", lambda x, key: x[key], lambda g, y, x, key: scatter(g, x, key))
assign = Op("assign", lambda variable, value: np.copyto(variable, value, "unsafe"), stateful=True)
