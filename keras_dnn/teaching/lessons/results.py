"""What a lesson hands back. It is all data: `cli` prints it, and `report` draws it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from scratch_ref.notation import Array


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
class Lesson:
    setup: str  # what was run
    measurements: dict[str, dict[str, dict[str, float]]]  # table → row → column → number
    findings: list[str]
    panels: list[Panel] = field(repr=False)
