"""Errors and notices are data: what happened, where, and which option would change it."""

import sys
import warnings
from typing import Self

from scratch_ref.errors import InputError, Message, Option

__all__ = ["DataWarning", "Excerpt", "InputError", "Message", "Notice", "Option", "warn"]


class Excerpt(str):
    """A part of a notice that quotes the user's cells. A report is passed around, so it leaves this out."""


class Notice(Message, str):
    """Something that the user should know, though the work goes on. It reads as a plain string.

    `topic` is a word or two for programs to go by, such as "leak".
    """

    topic: str

    def __new__(
        cls, *parts: str | Option, topic: str = "", column: str | None = None, line: int | None = None
    ) -> Self:
        notice = super().__new__(cls, "".join(map(str, parts)))
        notice.parts, notice.topic, notice.column, notice.line = parts, topic, column, line
        return notice

    @property
    def public_parts(self) -> list[str | Option]:
        """The parts that quote no cells."""
        return [part for part in self.parts if not isinstance(part, Excerpt)]


class DataWarning(UserWarning):
    """How a call that returns no result to read notices from gives one. `args[0]` is the Notice."""


def warn(notice: Notice) -> None:
    """Raise a notice as a DataWarning, from the line that called this package."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("keras_dnn."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(DataWarning(notice), stacklevel=depth)
