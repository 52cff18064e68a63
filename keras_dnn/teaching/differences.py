"""Say how a learner's answer differs from the right one, and which known mistake gives the same numbers."""

import ast
import linecache
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from scratch_ref.notation import Array

# A share of the right array's largest magnitude. It forgives float32 and an ε inside a logarithm. A larger
# one would begin to pass real mistakes, such as the wrong kind of variance.
TOLERANCE = 1e-4
RESULT = "your result"
# NumPy's name for each floating-point error, and how it comes about.
FLOAT_ERRORS = {
    "overflow": "an overflow, as in the exp of a large number",
    "divide by zero": "a division by 0, or the logarithm of 0",
    "invalid value": "an undefined operation, such as 0 / 0 or the root of a negative number",
}


class InOrder(dict[str, Any]):
    """Names for the values that an answer gives in order, as a tuple or a list."""


class Attempt(NamedTuple):
    """One use of a learner's answer.

    `mistakes` pairs a cause with what it would give: a wrong value of one part, or a dict of parts by name.
    """

    got: Any
    expected: Any
    mistakes: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()
    tolerance: float = TOLERANCE
    name: str = RESULT  # what the comment calls the answer


class FailingLine(NamedTuple):
    """Where an exception passed through the learner's code."""

    function: str  # the outermost one, since a lambda or a comprehension has no name
    frame: FrameType
    place: traceback.FrameSummary


def named_parts(got: Any, expected: Any, name: str) -> Iterator[tuple[str, Any, Any]]:
    """Walk two nested answers together, as deep as they match. Yield each part's name and both values."""
    if isinstance(expected, list | tuple):
        expected = InOrder({f"item {i}": value for i, value in enumerate(expected, start=1)})
    if isinstance(expected, InOrder) and got is not None:
        values = list(got) if np.iterable(got) else [got]
        got = dict(zip(expected, values, strict=True)) if len(values) == len(expected) else values
    if isinstance(expected, Mapping) and isinstance(got, Mapping) and expected.keys() <= got.keys():
        for key, value in expected.items():
            yield from named_parts(got[key], value, key if name == RESULT else f"{key} of {name}")
    else:
        yield name, got, expected


def find_problem(attempt: Attempt, float_error: str = "") -> str | None:
    """Describe the first wrong part of an answer, with its cause if the numbers show one."""
    seen = {}
    problem = None
    for name, got, expected in named_parts(attempt.got, attempt.expected, attempt.name):
        seen[name] = got
        if not problem and (how := difference(got, expected, attempt.tolerance, float_error)):
            problem = f"{name} {how}."
            first_wrong = name
            right = expected
    if problem and (causes := replayed_causes(attempt, seen, first_wrong, right)):
        problem += f"\nThis mistake gives the same result: {'; or '.join(causes)}."
    return problem


@np.errstate(all="ignore")
def replayed_causes(attempt: Attempt, seen: dict[str, Any], first_wrong: str, right: Any) -> list[str]:
    """Find the mistakes that reproduce the first wrong part, and as many other parts as any of them does."""

    def same(a: Any, b: Any) -> bool:
        try:
            return not difference(np.squeeze(a)[()], np.squeeze(b)[()], attempt.tolerance)
        except (TypeError, ValueError):  # one of them is no array
            return False

    scores: dict[str, int] = {}
    mistakes = attempt.mistakes.items() if isinstance(attempt.mistakes, Mapping) else attempt.mistakes
    for cause, wrong in mistakes:
        parts = wrong if isinstance(wrong, Mapping) else {first_wrong: wrong}
        reproduced = [name for name in seen if name in parts and same(seen[name], parts[name])]
        if first_wrong in reproduced and not same(parts[first_wrong], right):
            scores[cause] = max(len(reproduced), scores.get(cause, 0))
    return [cause for cause, score in scores.items() if score == max(scores.values())]


def difference(got: Any, expected: Any, tolerance: float, float_error: str = "") -> str | None:
    """Describe how one part is wrong, as in "is transposed", or return None if it is right."""
    if got is None:
        return "is None, as if a `return` were missing"
    if isinstance(expected, str):
        return None if str(got).strip().lower() == expected.lower() else f"is not {got}"
    if isinstance(expected, InOrder):
        return f"should hold {len(expected)} values, in this order: {', '.join(expected)}"
    if isinstance(expected, Mapping):
        missing = [key for key in expected if not isinstance(got, Mapping) or key not in got]
        return f"should be a dict that holds {', '.join(map(repr, missing))}"
    try:
        got = np.asarray(got, float)
    except (TypeError, ValueError):
        return f"should be numbers, but is a {type(got).__name__}"
    expected = np.asarray(expected, float)
    if expected.ndim == 0:
        got = got.squeeze()
    if close(got, expected, tolerance):
        return None
    if not np.isfinite(got).all():
        origin = f", which came from {FLOAT_ERRORS[float_error]}" if float_error else ""
        return f"holds NaN or infinity{origin}"
    if close(got.T, expected, tolerance):
        return "is transposed"
    if got.shape != expected.shape:
        return shape_difference(got, expected, tolerance)
    return value_difference(got, expected, tolerance)


def close(got: Any, expected: Any, tolerance: float) -> bool:
    """Tell whether two arrays have one shape, and agree within a share of the largest expected value."""
    allowed = tolerance * np.abs(expected).max(initial=0)
    return got.shape == expected.shape and bool(
        (np.abs(got - expected) <= allowed).all() & (allowed < np.inf)
    )


def shape_difference(got: Array, expected: Array, tolerance: float) -> str:
    """Describe a wrong shape. A sum or a mean along the wrong axis still has the right total or mean."""
    shapes = f"has shape {got.shape}, but should have {expected.shape}"
    if close(got.squeeze(), expected.squeeze(), tolerance):
        return f"{shapes}, although its numbers are right"
    if got.size and any(close(reduce(got), reduce(expected), tolerance) for reduce in (np.sum, np.mean)):
        return f"{shapes}. Its total or mean is right, so it was not reduced along the right axis"
    return shapes


def value_difference(got: Array, expected: Array, tolerance: float) -> str:
    """Describe wrong values. This reveals an array's worst element, but never an expected scalar."""
    if close(-got, expected, tolerance):
        return "has the opposite sign"
    if got.any() and expected.any():
        factor = np.vdot(got, expected) / np.vdot(expected, expected)
        times = max(abs(factor), 1 / abs(factor)) if factor else 1
        # Any two numbers differ by some factor. So where only one value is expected, report a factor only if
        # it is a whole number and the expected value is not.
        is_pattern = np.unique(expected[expected != 0]).size > 1
        is_evidence = is_pattern or (abs(times - round(times)) < 1e-6 and (expected % 1).any())
        if is_evidence and times > 1 + TOLERANCE and close(got / factor, expected, tolerance):
            size = "large" if abs(factor) > 1 else "small"
            return f"is {times:.5g} times too {size}" + (", and has the opposite sign" if factor < 0 else "")
    if expected.ndim == 0:
        return f"is {got:.6g}, which is too {'high' if got > expected else 'low'}"
    worst = np.unravel_index(np.abs(got - expected).argmax(), got.shape)
    digits = next(n for n in range(6, 18) if f"{got[worst]:.{n}g}" != f"{expected[worst]:.{n}g}")
    return (
        f"has {got[worst]:.{digits}g} at {list(map(int, worst))}, where {expected[worst]:.{digits}g} belongs"
    )


def failing_line(error: BaseException, namespace: object) -> FailingLine | None:
    """Find the innermost step of a traceback that runs code from the learner's namespace."""
    found = None
    places = traceback.extract_tb(error.__traceback__)
    for (frame, _), place in zip(traceback.walk_tb(error.__traceback__), places, strict=True):
        if frame.f_globals is namespace:
            found = FailingLine(frame.f_code.co_qualname.partition(".")[0], frame, place)
    return found


def describe_error(error: BaseException, namespace: object) -> str:
    """Describe an exception by the learner's own line, and a clash of shapes by the two shapes."""
    reason = f"{type(error).__name__}: {error}"
    if not (found := failing_line(error, namespace)):
        return f"your answer could not be used. {reason}"
    function, frame, place = found
    if isinstance(error, ValueError):
        with suppress(Exception):  # the source is not at hand, or what failed has no two arrays
            reason = operand_shapes(frame, place)
    return f"`{function}` stops at line {place.lineno} of its cell:\n    {place.line}\n{reason}"


def operand_shapes(frame: FrameType, place: traceback.FrameSummary) -> str:
    """Evaluate the two operands of the expression that failed, and say what their shapes are."""
    failed = (place.lineno, place.colno, place.end_lineno, place.end_colno)
    expressions: dict[Any, Any] = {
        (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset): node
        for node in ast.walk(ast.parse("".join(linecache.getlines(place.filename))))
        if isinstance(node, ast.BinOp | ast.Call)
    }
    node = expressions[failed]
    left, right = map(ast.unparse, node.args if isinstance(node, ast.Call) else (node.left, node.right))
    shapes = [eval(text, {**frame.f_globals, **frame.f_locals}).shape for text in (left, right)]
    return f"The shapes do not fit: `{left}` is {shapes[0]}, and `{right}` is {shapes[1]}."
