"""Self-checking exercises: `mark` and `reveal`. The course uses them, and so can a teacher's notebooks."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_dnn.display import NotebookDisplay
from keras_dnn.teaching.differences import TOLERANCE, Attempt, describe_error, failing_line, find_problem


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
        """Tell whether the exercise was passed, so that `assert mark(...)` can fail."""
        return bool(self.passed)

    def __repr__(self) -> str:
        return self.comment


class WrongAnswerError(Exception):
    """A learner's answer failed a check. The message is shown after "Not yet: "."""


def require(condition: object, problem: str) -> None:
    """End a check with this problem, unless the condition holds."""
    if not condition:
        raise WrongAnswerError(problem)


def mark(attempt: Callable[[], Any], expected: Any, hint: str = "", *, tolerance: float = TOLERANCE) -> Mark:
    """Compare what a learner's code returns with the expected answer.

    The comment names the first wrong part. It recognises a constant factor, a flipped sign, a transposition,
    a sum along the wrong axis and the origin of a NaN. For an exception it quotes the learner's line.

    Parameters
    ----------
    attempt : callable
        Runs the learner's code, which may change the arrays that it is given, so pass it copies. A result of
        `...`, or a NotImplementedError, means that the code is not written yet.
    expected : str, number, array, or dicts and lists of these
        The right answer. The comment calls the parts of a dict by their keys.
    hint : str, optional
        Shown after a wrong answer.
    tolerance : float, default 1e-4
        The error allowed, as a share of the expected array's largest magnitude.

    Returns
    -------
    Mark

    Examples
    --------
    >>> mark(lambda: [3, 6], np.array([1, 2]))
    Not yet: your result is 3 times too large.
    """
    verdict = judge(
        lambda: [Attempt(attempt(), expected, (), tolerance)], getattr(attempt, "__globals__", None)
    )
    return Mark(False, f"{verdict}\nHint: {hint}") if hint and verdict.passed is False else verdict


def judge(attempts: Callable[[], Iterable[Attempt]], namespace: object) -> Mark:
    """Run the attempts until one fails. `namespace` is the globals of the learner's code."""
    float_errors: list[str] = []
    try:
        with np.errstate(all="call", under="ignore", call=lambda kind, _: float_errors.append(kind)):
            for attempt in attempts():
                if is_blank(attempt.got):
                    return not_done("the exercise")
                if problem := find_problem(attempt, *float_errors[:1]):
                    raise WrongAnswerError(problem)
                float_errors.clear()
    except NotImplementedError as error:
        found = failing_line(error, namespace)
        return not_done(f"`{found.function}`" if found else "the exercise")
    except WrongAnswerError as error:
        return Mark(False, f"Not yet: {error}")
    except Exception as error:
        return Mark(False, f"Not yet: {describe_error(error, namespace)}")
    return Mark(True, "Right.")


def not_done(what: str) -> Mark:
    """Return the mark for an answer that is not written yet."""
    return Mark(None, f"Not done yet. Fill in {what}, run its cell, and then run this one again.")


def reveal(guess: Any, outcome: Any, *, within: float = 1) -> Mark:
    """Show a learner's prediction beside the outcome. A number is right if it is `within` this factor."""
    happened = f"{outcome:.3g}" if isinstance(outcome, float) else repr(outcome)
    if guess is ...:
        return Mark(None, f"You made no prediction. It was {happened}.")
    if isinstance(guess, int | float) and not isinstance(outcome, str) and within > 1:
        low, high = sorted([outcome / within, outcome * within])
        right = bool(low <= guess <= high)
    else:
        right = not find_problem(Attempt(guess, outcome, tolerance=0))
    question = "" if right else " What did your prediction assume?"
    return Mark(right, f"You predicted {guess!r}, and it was {happened}.{question}")


def is_blank(value: Any) -> bool:
    """Tell whether the value is, or contains, the placeholder `...`."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(map(is_blank, value))
    return value is ...
