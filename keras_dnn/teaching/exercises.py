"""Exercises that check themselves. The notebooks in course/ use these two, and so can a teacher's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_dnn.display import NotebookDisplay


@dataclass(frozen=True, repr=False)
class Mark(NotebookDisplay):
    passed: bool | None  # None until there is an attempt
    comment: str

    def __bool__(self) -> bool:
        """So that `assert mark(...)` can fail."""
        return bool(self.passed)

    def __repr__(self) -> str:
        return self.comment


def mark(attempt: Callable[[], Any], expected: Any, hint: str = "", *, tolerance: float = 1e-7) -> Mark:
    """Hold what `attempt` returns against `expected`: text, numbers, arrays, or dicts and lists of them.

    A `...` or a NotImplementedError is an exercise not yet tried. Any other error keeps its traceback,
    which shows the learner the line. `tolerance` is a share of the expected array's largest magnitude.
    """
    try:
        got = attempt()
    except NotImplementedError:
        got = ...
    if is_blank(got):
        return Mark(None, "Not done yet. Fill in the cell above, run it, and then run this one again.")
    if problem := difference("your result", got, expected, tolerance):
        return Mark(False, f"Not yet: {problem}." + (f"\nHint: {hint}" if hint else ""))
    return Mark(True, "Right.")


def reveal(guess: Any, outcome: Any, *, within: float = 1) -> Mark:
    """Set a prediction beside what happened. A number counts if it is `within` this factor."""
    happened = f"{outcome:.3g}" if isinstance(outcome, float) else repr(outcome)
    if guess is ...:
        return Mark(None, f"You made no prediction. It was {happened}.")
    if isinstance(guess, int | float) and not isinstance(outcome, str) and within > 1:
        right = bool(outcome / within <= guess <= outcome * within)
    else:
        right = not difference("", guess, outcome, 0)
    moral = "" if right else " What did your prediction assume?"
    return Mark(right, f"You predicted {guess!r}, and it was {happened}.{moral}")


def is_blank(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return value is ... or any(map(is_blank, parts))


def difference(name: str, got: Any, expected: Any, tolerance: float) -> str | None:
    """The first thing that is wrong. It gives away no single answer, only an array's worst element."""
    if got is None:
        return f"{name} is None, as if a `return` were missing"
    if isinstance(expected, Mapping):
        if missing := [key for key in expected if not isinstance(got, Mapping) or key not in got]:
            return f"{name} should be a dict that holds {missing[0]!r}"
        problems = (difference(str(key), got[key], value, tolerance) for key, value in expected.items())
        return next(filter(None, problems), None)
    if isinstance(expected, list | tuple):
        got = list(got) if np.iterable(got) else [got]
        if len(got) != len(expected):
            return f"{name} should have {len(expected)} parts"
        pairs = enumerate(zip(got, expected, strict=True), start=1)
        return next(filter(None, (difference(f"part {i} of {name}", *p, tolerance) for i, p in pairs)), None)
    if isinstance(expected, str):
        return None if str(got).strip().lower() == expected.lower() else f"{name} is not {got!r}"

    try:
        ours, right = np.asarray(got, float), np.asarray(expected, float)
    except (TypeError, ValueError):
        return f"{name} should be numbers, but is a {type(got).__name__}"
    if ours.shape != right.shape:
        return f"{name} has shape {ours.shape}, but should have {right.shape}"
    gap = np.abs(ours - right)
    if (gap <= tolerance * np.abs(right).max(initial=0)).all():
        return None
    if not right.ndim:
        how = "too high" if ours > right else "too low" if ours < right else "no number"
        return f"{name} is {ours:.6g}, which is {how}"
    worst = tuple(map(int, np.unravel_index(gap.argmax(), gap.shape)))
    return f"{name} has {ours[worst]:.6g} at {list(worst)}, where {right[worst]:.6g} belongs"
