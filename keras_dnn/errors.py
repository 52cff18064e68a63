"""Errors and notices as data: what happened, where, and which option would change it."""

import sys
import warnings
from typing import Self

from scratch_ref.errors import InputError, Message, Option

__all__ = ["DataWarning", "Excerpt", "InputError", "Message", "Notice", "Option", "warn"]


class Excerpt(str):
    """A part of a notice that quotes the user's cells. Reports leave it out, because they get shared."""


class Notice(Message, str):
    """A message about something that the user should know, although the work goes on. It is a `str`.

    Attributes
    ----------
    topic : str
        A word or two for programs to test, such as "leak" or "ignored". The wording of the text may change.
    column : str or None
        The column that the notice is about.
    line : int or None
        The line of the file that it is about, counted from 1.
    options : list of Option
        The settings that would change the outcome, each with a `name` and a `value`.

    Examples
    --------
    >>> frame = pandas.DataFrame({"id": [1, 2, 3], "height": [1.6, 1.8, 1.7]})
    >>> [notice] = keras_dnn.read_table(frame).notices
    >>> notice.topic, notice.column
    ('ignored', 'id')
    """

    topic: str

    def __new__(
        cls, *parts: str | Option, topic: str = "", column: str | None = None, line: int | None = None
    ) -> Self:
        notice = super().__new__(cls, "".join(map(str, parts)))
        notice.parts = parts
        notice.topic = topic
        notice.column = column
        notice.line = line
        return notice

    @property
    def public_parts(self) -> list[str | Option]:
        """The parts that quote no cells."""
        return [part for part in self.parts if not isinstance(part, Excerpt)]


class DataWarning(UserWarning):
    """The warning that carries a `Notice` from a call, such as `fit`, whose result has no list of notices.

    Attributes
    ----------
    args : tuple
        `args[0]` is the `Notice`.

    Examples
    --------
    >>> warnings.simplefilter("ignore", keras_dnn.DataWarning)
    """


def warn(notice: Notice) -> None:
    """Issue a notice as a DataWarning that points at the user's line, the first outside this package."""
    frame = sys._getframe()
    depth = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("keras_dnn."):
        frame = frame.f_back
        depth += 1
    warnings.warn(DataWarning(notice), stacklevel=depth)
