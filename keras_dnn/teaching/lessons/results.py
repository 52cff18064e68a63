"""What a lesson returns. It is plain data: `cli` prints it, and `report` draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from keras_dnn.display import NotebookDisplay
from scratch_ref.notation import Array

Graph = Mapping[str, tuple[str, Sequence[str]]]  # name → label and inputs' names, each after its inputs


@dataclass(frozen=True)
class Panel:
    """One plot of a lesson. Each subclass holds the data for one kind of plot."""

    title: str
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Curves(Panel):
    """A line plot."""

    x: ArrayLike
    lines: Mapping[str, ArrayLike]
    log: bool = False
    top: float | None = None  # of the y axis, where the first values would dwarf the rest
    log_x: bool = False


@dataclass(frozen=True)
class Dots(Panel):
    """A row for each group, with a dot for each of its values."""

    groups: Mapping[str, ArrayLike]
    log: bool = False


@dataclass(frozen=True)
class Boundary(Panel):
    """A decision boundary in the plane, with the examples X and their classes Y."""

    grid: Array  # (2, rows, columns): the plane
    probability: Array  # (rows, columns)
    X: Array
    Y: Array


@dataclass(frozen=True)
class Paths(Panel):
    """Optimizers' paths over the contours of a cost."""

    grid: Array
    cost: Array
    paths: Mapping[str, Array]  # each (2, steps)


@dataclass(frozen=True)
class Flow(Panel):
    """A graph of operations."""

    ops: Graph


class Drawing(NotebookDisplay, tuple[Panel, ...]):
    """Panels on their own, for a notebook to show."""


Table = dict[str, dict[str, Any]]  # row → column → number, or None where there is none


@dataclass(frozen=True)
class Lesson(NotebookDisplay):
    """What a lesson measured, and what it found.

    Attributes
    ----------
    setup : str
        What was run.
    measurements : dict
        Tables of numbers, as `measurements[table][row][column]`.
    findings : list of str
        The conclusions, which are written from the measurements.
    panels : list of Panel
        The data of the plots.
    title : str
        The question that the lesson asks.
    settings : dict
        The settings that were used.

    Examples
    --------
    >>> import keras_dnn
    >>> keras_dnn.lesson("vectorization").settings
    {'width': 32}
    """

    setup: str
    measurements: dict[str, Table]
    findings: list[str]
    panels: list[Panel] = field(repr=False)
    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def tables(self) -> list[tuple[list[str], list[list[str]]]]:
        """The measurements as text: each table's headers and rows."""
        tables = []
        for title, rows in self.measurements.items():
            columns = next(iter(rows.values()))
            headers = [header.replace("_", " ") for header in (title, *columns)]
            cells = [[name, *map(format_number, row.values())] for name, row in rows.items()]
            tables.append((headers, cells))
        return tables


def format_number(value: float | None) -> str:
    """Format a table's cell: to four significant digits, or as a whole number from 1,000 on."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
