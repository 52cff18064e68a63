"""Self-checking exercises: `mark` and `reveal`. The course uses them, and so can a teacher's notebooks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_dnn.display import NotebookDisplay


@dataclass(frozen=True, repr=False)
class Mark(NotebookDisplay):
    """The verdict on an exercise. It is true only if the exercise was passed.

    Attributes
    ----------
    passed : bool or None
        None if there is no attempt yet.
    comment : str
        What the learner is told.
    """

    passed: bool | None
    comment: str

    def __bool__(self) -> bool:
        """So that `assert mark(...)` can fail."""
        return bool(self.passed)

    def __repr__(self) -> str:
        return self.comment


def mark(attempt: Callable[[], Any], expected: Any, hint: str = "", *, tolerance: float = 1e-7) -> Mark:
    """Compare what a learner's code returns with the expected answer.

    Parameters
    ----------
    attempt : callable
        Runs the learner's code. A result of `...`, or a NotImplementedError, means that it is not written
        yet. Any other error keeps its traceback, which shows the learner the line.
    expected : str, number, array, or dicts and lists of these
        The right answer.
    hint : str, optional
        Shown after a wrong answer.
    tolerance : float, default 1e-7
        The error allowed, as a share of the expected array's largest magnitude.

    Returns
    -------
    Mark

    Examples
    --------
    >>> mark(lambda: 2 + 3, 4)
    Not yet: your result is 5, which is too high.
    """
    try:
        got = attempt()
    except NotImplementedError:
        got = ...
    if is_blank(got):
        return Mark(None, "Not done yet. Fill in the cell above, run it, and then run this one again.")
    if problem := first_difference("your result", got, expected, tolerance):
        return Mark(False, f"Not yet: {problem}." + (f"\nHint: {hint}" if hint else ""))
    return Mark(True, "Right.")


def reveal(guess: Any, outcome: Any, *, within: float = 1) -> Mark:
    """Show a learner's prediction beside the outcome. A number is right if it is `within` this factor."""
    happened = f"{outcome:.3g}" if isinstance(outcome, float) else repr(outcome)
    if guess is ...:
        return Mark(None, f"You made no prediction. It was {happened}.")
    if isinstance(guess, int | float) and not isinstance(outcome, str) and within > 1:
        right = bool(outcome / within <= guess <= outcome * within)
    else:
        right = not first_difference("", guess, outcome, 0)
    question = "" if right else " What did your prediction assume?"
    return Mark(right, f"You predicted {guess!r}, and it was {happened}.{question}")


def is_blank(value: Any) -> bool:
    """Tell whether the value is, or contains, the placeholder `...`."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(is_blank, value))
    return value is ...


def first_difference(name: str, got: Any, expected: Any, tolerance: float) -> str | None:
    """Describe the first way in which `got` differs from `expected`, or return None if they agree."""
    if got is None:
        return f"{name} is None, as if a `return` were missing"
    if isinstance(expected, str):
        return None if str(got).strip().lower() == expected.lower() else f"{name} is not {got!r}"
    if isinstance(expected, Mapping):
        for key in expected:
            if not isinstance(got, Mapping) or key not in got:
                return f"{name} should be a dict that holds {key!r}"
        parts = [(str(key), got[key], value) for key, value in expected.items()]
    elif isinstance(expected, list | tuple):
        got = list(got) if np.iterable(got) else [got]
        if len(got) != len(expected):
            return f"{name} should have {len(expected)} parts"
        parts = [(f"part {i + 1} of {name}", got[i], value) for i, value in enumerate(expected)]
    else:
        return numeric_difference(name, got, expected, tolerance)
    for part in parts:
        if problem := first_difference(*part, tolerance):
            return problem
    return None


def numeric_difference(name: str, got: Any, expected: Any, tolerance: float) -> str | None:
    """Describe a wrong number or array. Of an array the worst element is revealed, but a number never is."""
    try:
        got = np.asarray(got, float)
    except (TypeError, ValueError):
        return f"{name} should be numbers, but is a {type(got).__name__}"
    expected = np.asarray(expected, float)
    if got.shape != expected.shape:
        return f"{name} has shape {got.shape}, but should have {expected.shape}"
    error = np.abs(got - expected)
    if (error <= tolerance * np.abs(expected).max(initial=0)).all():
        return None
    if expected.ndim == 0:
        how = "too high" if got > expected else "too low"
        return f"{name} is {got:.6g}, which is {'no number' if np.isnan(got) else how}"
    worst = tuple(map(int, np.unravel_index(error.argmax(), error.shape)))
    return f"{name} has {got[worst]:.6g} at {list(worst)}, where {expected[worst]:.6g} belongs"
