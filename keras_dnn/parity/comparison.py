"""Compare two traces, tensor by tensor."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from keras_dnn.display import NotebookDisplay
from keras_dnn.errors import InputError
from keras_dnn.parity.rounding import Rounding
from scratch_ref.architecture import NORM_EPSILON
from scratch_ref.notation import Array

# The largest difference, over the tensor's largest magnitude. In float32, a sum of n terms is off by about
# √n · eps / 2, so two sums of 2²⁰ terms each may be 1024 · eps apart.
TOLERANCES = {"float64": 1e-12, "float32": 1024 * float(np.finfo(np.float32).eps)}

Tensors = Mapping[str, ArrayLike]


class Floor(Protocol):
    """Says how far rounding may take each element, and is then told whether the tensor passed."""

    def floor(self, name: str, ours: Array, theirs: Array) -> Array: ...
    def accept(self, name: str, ours: Array, theirs: Array, *, passed: bool) -> None: ...


@dataclass(frozen=True)
class Row:
    """One tensor. `error` and `allowance` are shares of its largest magnitude."""

    name: str
    shape: tuple[int, ...]
    error: float | None = None  # None when the two sides cannot be subtracted
    allowance: float | None = None
    problem: str | None = None
    on_floor: bool = False  # beyond the tolerance, but within what rounding explains

    @property
    def passed(self) -> bool:
        return self.problem is None


class Comparison(NotebookDisplay, tuple[Row, ...]):
    """A row per tensor, in the order of computation. `unchecked` lists what the rows say nothing about."""

    unchecked: tuple[str, ...]

    def __new__(cls, rows: Iterable[Row] = (), unchecked: Iterable[str] = ()) -> Self:
        comparison = super().__new__(cls, rows)
        comparison.unchecked = tuple(unchecked)
        return comparison

    @property
    def passed(self) -> bool:
        return self.first_mismatch is None

    @property
    def first_mismatch(self) -> Row | None:
        return next((row for row in self if not row.passed), None)

    @property
    def largest_error(self) -> float:
        return max(np.inf if row.error is None else row.error for row in self)

    @property
    def verdict(self) -> str:
        if row := self.first_mismatch:
            return f"{row.name} is the first tensor that differs: {row.problem}"
        rounded = sum(row.on_floor for row in self)
        floor = f", {rounded} of them only within the rounding floor" if rounded else ""
        rest = f" Not checked: {'; '.join(self.unchecked)}." if self.unchecked else ""
        return f"All {len(self)} tensors agree{floor}.{rest}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "first_mismatch": self.first_mismatch and self.first_mismatch.name,
            "unchecked": list(self.unchecked),
            "tensors": [vars(row) | {"passed": row.passed} for row in self],
        }


@np.errstate(over="ignore", invalid="ignore")
def compare(
    ours: Tensors, theirs: Tensors, *, tolerance: float | None = None, norm_epsilon: float = NORM_EPSILON
) -> Comparison:
    """A tensor passes if each element is within the tolerance, or else within its rounding floor.

    The default tolerance is that of float64, unless one of the traces is all in float32.
    `norm_epsilon` is batch norm's ε, which bounds how far that step magnifies rounding.
    """
    if not ours and not theirs:
        raise InputError("there is nothing to compare: both traces are empty")
    dtype = "float32" if is_float32(ours) or is_float32(theirs) else "float64"
    tolerance = TOLERANCES[dtype] if tolerance is None else tolerance
    if not 0 <= tolerance < 1:
        raise InputError(f"tolerance must be at least 0 and below 1; got {tolerance!r}")

    return Comparison(judged(ours, theirs, tolerance, Rounding({**ours, **theirs}, dtype, norm_epsilon)))


def judged(ours: Tensors, theirs: Tensors, tolerance: float, rounding: Floor) -> list[Row]:
    rows = []
    for name in {**ours, **theirs}:
        if name not in ours or name not in theirs:
            side, values = ("theirs", ours[name]) if name in ours else ("ours", theirs[name])
            rows.append(Row(name, np.shape(values), problem=f"it is missing from {side}"))
            continue
        a, b = np.asarray(ours[name], float), np.asarray(theirs[name], float)
        problem = obstacle(a, b)
        rows.append(
            Row(name, a.shape, problem=problem) if problem else measure(name, a, b, tolerance, rounding)
        )
    return rows


def assert_parity(ours: Tensors, theirs: Tensors, *, tolerance: float | None = None) -> None:
    """Raise an AssertionError that describes the first tensor that differs."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    comparison = compare(ours, theirs, tolerance=tolerance)
    if not comparison.passed:
        raise AssertionError(comparison.verdict)


def is_float32(trace: Tensors) -> bool:
    """A single float32 tensor among float64 ones is a fault, and must not loosen the tolerance."""
    arrays = [np.asarray(values) for values in trace.values()]
    deciding = [array for array in arrays if array.ndim] or arrays  # J may well be a Python float
    return {array.dtype.name for array in deciding} == {"float32"}


def obstacle(ours: Array, theirs: Array) -> str | None:
    """Why the two cannot be subtracted."""
    if ours.shape != theirs.shape:
        return f"its shape is {ours.shape} in ours and {theirs.shape} in theirs"
    if not ours.size:
        return "it is empty"
    broken = ~(np.isfinite(ours) & np.isfinite(theirs))
    if broken.any():
        return f"{broken.sum()} of {ours.size} elements are not finite. {element(broken, ours, theirs)}"
    return None


def measure(name: str, ours: Array, theirs: Array, tolerance: float, rounding: Floor) -> Row:
    magnitude = float(max(abs(ours).max(), abs(theirs).max()))
    difference = abs(ours - theirs)
    allowance = np.maximum(tolerance * magnitude, rounding.floor(name, ours, theirs))
    beyond = difference > allowance
    rounding.accept(name, ours, theirs, passed=not beyond.any())
    if not magnitude:
        return Row(name, ours.shape, 0.0, tolerance)

    suspects = difference * beyond if beyond.any() else difference
    allowed = float(allowance.flat[suspects.argmax()])
    problem = None
    if beyond.any():
        problem = (
            f"{beyond.sum()} of {ours.size} elements are too far apart. {element(suspects, ours, theirs)}: "
            f"a difference of {suspects.max():.3g}, where the allowance is {allowed:.3g}"
        )
    error = float(difference.max()) / magnitude  # at most 2, for opposite signs
    on_floor = not problem and error > tolerance
    return Row(name, ours.shape, error, min(allowed / magnitude, 2.0), problem, on_floor)


def element(badness: Array, ours: Array, theirs: Array) -> str:
    index = tuple(map(int, np.unravel_index(badness.argmax(), ours.shape)))
    place = f"The worst, at {list(index)}," if index else "It"
    return f"{place} is {float(ours[index])!r} in ours and {float(theirs[index])!r} in theirs"
