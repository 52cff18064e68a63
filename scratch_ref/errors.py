"""InputError, for a fault in what the user gave us. Any other exception is a bug of ours."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """A setting that a message points to, under its keyword. The command line spells it as a flag."""

    name: str
    value: object = ...  # left out where the message suggests no value

    def __str__(self) -> str:
        value = "" if self.value is ... else repr(self.value)
        return f"{self.name}={value}"


class Message:
    """Text with options in it, and the column and line that it is about. Errors and notices share this."""

    parts: tuple[str | Option, ...]
    column: str | None
    line: int | None

    @property
    def options(self) -> list[Option]:
        """The options that the message suggests."""
        return [part for part in self.parts if isinstance(part, Option)]

    def spelled(self, spell: Callable[[Option], str] = str) -> str:
        """Join the parts into one text, with each option written by `spell`."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)


class InputError(Message, ValueError):
    """A fault in the data or the settings that were given. It is a ValueError.

    Parameters
    ----------
    *parts : str or Option
        The message. An `Option` is written as a keyword in Python, and as a flag on the command line.
    column : str, optional
        The column at fault.
    line : int, optional
        The line of the file at fault.

    Attributes
    ----------
    options : list of Option
        The options that the message suggests.

    Examples
    --------
    >>> print(InputError("A binary task needs two classes. Use ", Option("task", "multiclass"), "."))
    A binary task needs two classes. Use task='multiclass'.
    """

    def __init__(self, *parts: str | Option, column: str | None = None, line: int | None = None) -> None:
        self.parts = parts
        self.column = column
        self.line = line
        super().__init__(self.spelled())

    def with_prefix(self, context: str) -> "InputError":
        """Return the same error with these words in front."""
        return InputError(context, *self.parts, column=self.column, line=self.line)
