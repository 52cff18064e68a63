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

# The difference allowed, as a share of the tensor's largest magnitude. In float32, a sum of n terms is off
# by about √n · eps / 2, so two sums of 2²⁰ terms each may be 1024 · eps apart.
TOLERANCES = {"float64": 1e-12, "float32": 1024 * float(np.finfo(np.float32).eps)}

MAX_ERROR = 2.0  # the largest that such a share can be, which takes opposite signs

Tensors = Mapping[str, ArrayLike]


class Floor(Protocol):
    """A source of rounding floors: how far rounding alone may move each element. See `Rounding`."""

    def floor(self, name: str, ours: Array, theirs: Array) -> Array: ...
    def accept(self, name: str, ours: Array, theirs: Array, *, passed: bool) -> None: ...


@dataclass(frozen=True)
class TensorComparison:
    """The result for one tensor.

    Attributes
    ----------
    name : str
    shape : tuple of int
    error : float or None
        The largest difference, as a share of the tensor's largest magnitude. None if the two sides cannot
        be subtracted.
    allowance : float or None
        The difference allowed at the worst element, as the same kind of share.
    problem : str or None
        Why the tensor fails, or None if it passes.
    on_floor : bool
        Whether it passes only by the rounding floor, with an error beyond the tolerance.
    passed : bool

    Examples
    --------
    >>> row = compare({"b1": [4.0]}, {"b1": [3.0]})[0]
    >>> row.passed, row.error
    (False, 0.25)
    """

    name: str
    shape: tuple[int, ...]
    error: float | None = None
    allowance: float | None = None
    problem: str | None = None
    on_floor: bool = False

    @property
    def passed(self) -> bool:
        return self.problem is None


class Comparison(NotebookDisplay, tuple[TensorComparison, ...]):
    """The result of `compare`: a tuple with a `TensorComparison` per tensor, in the order of computation.

    Attributes
    ----------
    passed : bool
        Whether every tensor agrees.
    first_mismatch : TensorComparison or None
        The first tensor that differs, which is where to look for the cause.
    largest_error : float
        The largest `error` of any row, or infinity if a row has none.
    verdict : str
        The outcome in words.
    unchecked : tuple of str
        What the rows say nothing about.

    Examples
    --------
    >>> comparison = compare({"W1": [1.0], "b1": [4.0]}, {"W1": [1.0], "b1": [3.0]})
    >>> comparison.first_mismatch.name
    'b1'
    """

    unchecked: tuple[str, ...]

    def __new__(cls, rows: Iterable[TensorComparison] = (), unchecked: Iterable[str] = ()) -> Self:
        comparison = super().__new__(cls, rows)
        comparison.unchecked = tuple(unchecked)
        return comparison

    @property
    def passed(self) -> bool:
        return self.first_mismatch is None

    @property
    def first_mismatch(self) -> TensorComparison | None:
        return next((row for row in self if not row.passed), None)

    @property
    def largest_error(self) -> float:
        return max(np.inf if row.error is None else row.error for row in self)

    @property
    def verdict(self) -> str:
        if row := self.first_mismatch:
            return f"{row.name} is the first tensor that differs: {row.problem}"
        verdict = f"All {len(self)} tensors agree"
        if on_floor := sum(row.on_floor for row in self):
            verdict += f", {on_floor} of them only within the rounding floor"
        if self.unchecked:
            verdict += f". Not checked: {'; '.join(self.unchecked)}"
        return f"{verdict}."

    def to_dict(self) -> dict[str, Any]:
        """Return the result as plain data, ready for JSON."""
        mismatch = self.first_mismatch
        return {
            "passed": self.passed,
            "first_mismatch": mismatch.name if mismatch else None,
            "unchecked": list(self.unchecked),
            "tensors": [vars(row) | {"passed": row.passed} for row in self],
        }


@np.errstate(over="ignore", invalid="ignore")
def compare(
    ours: Tensors, theirs: Tensors, *, tolerance: float | None = None, norm_epsilon: float = NORM_EPSILON
) -> Comparison:
    """Compare two traces, tensor by tensor.

    A tensor passes if each element is within the tolerance, or else within its rounding floor: the
    difference that rounding alone can cause where terms cancel.

    Parameters
    ----------
    ours, theirs : mappings from name to array
        Two traces, or any other arrays by name. The order of `ours` is taken as that of computation.
    tolerance : float, optional
        The difference allowed, as a share of each tensor's largest magnitude. The default is 1e-12, or
        1.2e-4 if one of the traces is all in float32.
    norm_epsilon : float
        Batch norm's ε, which bounds how far that step magnifies rounding.

    Returns
    -------
    Comparison
        A row for each tensor, and the verdict.

    Examples
    --------
    >>> compare({"J": 0.1 + 0.2}, {"J": 0.3}).passed
    True
    """
    if not ours and not theirs:
        raise InputError("there is nothing to compare: both traces are empty")
    dtype = "float32" if is_float32(ours) or is_float32(theirs) else "float64"
    if tolerance is None:
        tolerance = TOLERANCES[dtype]
    if not 0 <= tolerance < 1:
        raise InputError(f"tolerance must be at least 0 and below 1; got {tolerance!r}")

    rounding = Rounding({**ours, **theirs}, dtype, norm_epsilon)
    return Comparison(compare_tensors(ours, theirs, tolerance, rounding))


def compare_tensors(
    ours: Tensors, theirs: Tensors, tolerance: float, rounding: Floor
) -> list[TensorComparison]:
    """Compare each tensor of either trace, in our order, with the given source of rounding floors."""
    rows = []
    for name in {**ours, **theirs}:
        if name not in theirs:
            row = TensorComparison(name, np.shape(ours[name]), problem="it is missing from theirs")
        elif name not in ours:
            row = TensorComparison(name, np.shape(theirs[name]), problem="it is missing from ours")
        else:
            a = np.asarray(ours[name], float)
            b = np.asarray(theirs[name], float)
            row = compare_tensor(name, a, b, tolerance, rounding)
        rows.append(row)
    return rows


def assert_parity(ours: Tensors, theirs: Tensors, *, tolerance: float | None = None) -> None:
    """Assert that two traces agree, by the rules of `compare`.

    Parameters
    ----------
    ours, theirs : mappings from name to array
        Two traces, or any other arrays by name. The order of `ours` is taken as that of computation.
    tolerance : float, optional
        The difference allowed, as a share of each tensor's largest magnitude. The default is 1e-12, or
        1.2e-4 if one of the traces is all in float32.

    Raises
    ------
    AssertionError
        Names the first tensor that differs, its worst element, both values and the allowance.

    Examples
    --------
    >>> assert_parity({"J": 0.1 + 0.2}, {"J": 0.3})
    """
    __tracebackhide__ = True  # pytest then shows the caller's line
    comparison = compare(ours, theirs, tolerance=tolerance)
    if not comparison.passed:
        raise AssertionError(comparison.verdict)


def is_float32(trace: Tensors) -> bool:
    """Tell whether all tensors are float32. A single one among float64 must not loosen the tolerance."""
    arrays = [np.asarray(values) for values in trace.values()]
    deciding = [array for array in arrays if array.ndim] or arrays  # J may well be a Python float
    return {array.dtype.name for array in deciding} == {"float32"}


def why_incomparable(ours: Array, theirs: Array) -> str | None:
    """Say why the two arrays cannot be subtracted, or return None if they can."""
    if ours.shape != theirs.shape:
        return f"its shape is {ours.shape} in ours and {theirs.shape} in theirs"
    if not ours.size:
        return "it is empty"
    not_finite = ~(np.isfinite(ours) & np.isfinite(theirs))
    if not_finite.any():
        worst = describe_worst(not_finite, ours, theirs)
        return f"{not_finite.sum()} of {ours.size} elements are not finite. {worst}"
    return None


def compare_tensor(
    name: str, ours: Array, theirs: Array, tolerance: float, rounding: Floor
) -> TensorComparison:
    """Test each element's difference against the larger of the tolerance and its rounding floor."""
    if problem := why_incomparable(ours, theirs):
        return TensorComparison(name, ours.shape, problem=problem)

    magnitude = float(max(abs(ours).max(), abs(theirs).max()))
    difference = abs(ours - theirs)
    allowance = np.maximum(tolerance * magnitude, rounding.floor(name, ours, theirs))
    too_far = difference > allowance
    passed = not too_far.any()
    rounding.accept(name, ours, theirs, passed=passed)
    if not magnitude:  # all zeros on both sides
        return TensorComparison(name, ours.shape, 0.0, tolerance)

    error = float(difference.max()) / magnitude
    if not passed:  # report the worst of the elements that failed
        difference = np.where(too_far, difference, 0)
    allowed = float(allowance.flat[difference.argmax()])
    if not passed:
        problem = (
            f"{too_far.sum()} of {ours.size} elements are too far apart. "
            f"{describe_worst(difference, ours, theirs)}: "
            f"a difference of {difference.max():.3g}, where the allowance is {allowed:.3g}"
        )
    on_floor = passed and error > tolerance
    return TensorComparison(name, ours.shape, error, min(allowed / magnitude, MAX_ERROR), problem, on_floor)


def describe_worst(scores: Array, ours: Array, theirs: Array) -> str:
    """Give the index and both values of the element with the highest score."""
    index = tuple(map(int, np.unravel_index(scores.argmax(), ours.shape)))
    place = f"The worst, at {list(index)}," if index else "It"
    return f"{place} is {float(ours[index])!r} in ours and {float(theirs[index])!r} in theirs"
