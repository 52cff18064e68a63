"""What a lesson hands back. It is all data: `cli` prints it, and `report` draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from keras_dnn.display import NotebookDisplay
from scratch_ref.notation import Array

Graph = Mapping[str, tuple[str, Sequence[str]]]  # name → label and inputs' names, each after its inputs


@dataclass(frozen=True)
class Panel:
    title: str
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Curves(Panel):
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
    grid: Array  # (2, rows, columns): the plane
    probability: Array  # (rows, columns)
    X: Array
    Y: Array


@dataclass(frozen=True)
class Paths(Panel):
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
    setup: str  # what was run
    measurements: dict[str, Table]
    findings: list[str]
    panels: list[Panel] = field(repr=False)
    title: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def tables(self) -> list[tuple[list[str], list[list[str]]]]:
        """The measurements as text: each table's headers and rows."""
        return [
            (
                [header.replace("_", " ") for header in (title, *next(iter(rows.values())))],
                [[name, *map(figure, row.values())] for name, row in rows.items()],
            )
            for title, rows in self.measurements.items()
        ]


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
