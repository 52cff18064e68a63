"""Carry out a learner's arithmetic, and take notes on it."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.crashes import place_at
from keras_dnn.checker.running.stand_ins import Absent, call_as_old_numpy, is_ragged, ragged
from keras_dnn.checker.verdict import CodeLine
from scratch_ref.notation import Array

# The other spellings of the operations that the check looks for.
OPERATIONS = {
    "iadd": "add",
    "isub": "sub",
    "subtract": "sub",
    "imul": "mul",
    "multiply": "mul",
    "divide": "truediv",
    "dot": "matmul",
    "einsum": "matmul",
    "inner": "matmul",
    "tensordot": "matmul",
    "power": "pow",
    "square": "pow",
    "log2": "log",
    "log10": "log",
}
SUMS = ("add", "sub")
# Work is counted in operations, not seconds, so that every run stops at the same point.
# Handling this many numbers takes about as long as one operation on small arrays.
NUMBERS_PER_OPERATION = 5000


class StopRun(BaseException):
    """Ends a run of the learner's code. It is no Exception, so that their handlers let it through."""


@dataclass(frozen=True, eq=False)
class Site:
    """A place in the code where something is computed."""

    filename: str
    line: int
    function: str  # an operator such as "isub", or a function such as "dot"
    variable: str  # what the statement assigns to
    has_literal: bool  # an operand is a number that is written out, as in `1 - A`
    is_indexed: bool  # an operand is picked out of an array, as in `A[rows, y] - 1`

    @property
    def place(self) -> CodeLine:
        return place_at(self.filename, self.line, self.variable)


class Event(NamedTuple):
    """One operation that was carried out, with copies of its numbers."""

    site: Site
    operation: str
    operands: tuple[Array, ...]
    result: Array
    sources: tuple[Any, ...]  # the operands themselves, or the arrays that they are views of
    output: Any  # the same for the result


@dataclass
class Activity:
    """A summary of a stretch of arithmetic, cheap enough to keep for every loop. Arrays appear by `id`."""

    read: set[int] = field(default_factory=set)
    multiplied: set[int] = field(default_factory=set)  # operands of matrix products
    shifted: dict[int, Site] = field(default_factory=dict)  # each W of a `W - step` or `W + step`
    sums: set[float] = field(default_factory=set)  # the `peak` of each sum or difference
    moves: set[tuple[float, float]] = field(default_factory=set)  # w and w - step, for single numbers
    products: list[float] = field(default_factory=list)  # the total of each matrix product

    def note(self, site: Site, operation: str, operands: list[Any], result: Any) -> None:
        sources = [id(source_of(operand)) for operand in operands]
        self.read.update(sources)
        if operation == "matmul":
            self.multiplied.update(sources)
            self.products.append(float(np.sum(result)))
        elif operation in SUMS:
            self.sums.add(peak(result))
            if operands and isinstance(operands[0], float) and isinstance(result, float):
                self.moves.add((operands[0], result))
            elif len(operands) == 2 and np.shape(operands[0]) == np.shape(operands[1]) != ():
                self.shifted[sources[0]] = site

    def include(self, inner: "Activity") -> None:
        self.read |= inner.read
        self.multiplied |= inner.multiplied
        self.shifted |= inner.shifted
        self.sums |= inner.sums
        self.moves |= inner.moves
        self.products += inner.products


class Recorder:
    """Every operator and library call of the rewritten code passes through here."""

    def __init__(self, sites: list[Site]) -> None:
        self.sites = sites
        self.activity = Activity()
        self.events: list[Event] | None = None  # a list only while `recording`
        self.should_stop: Callable[[Site], bool] = lambda site: False
        self.work = 0.0
        self.failed_operands: tuple[Any, ...] = ()  # those of the last operation, if it raised
        self.layer_sizes: set[int] = set()  # those in the matrix products so far
        self.has_met_targets = False  # whether an output has been compared with 0/1 targets of its shape

    @contextmanager
    def recording(self, should_stop: Callable[[Site], bool] = lambda site: False) -> Iterator[list[Event]]:
        """Collect every event of the block. It ends early, before an operation for which `should_stop`."""
        self.events = []
        self.should_stop = should_stop
        try:
            yield self.events
        except StopRun:
            pass
        finally:
            self.events = None

    def operator(self, index: int, *operands: Any) -> Any:
        """Apply the operator of the site with this number."""
        if any(map(is_ragged, operands)):  # layer by layer, so that each is noted
            count = max(len(operand) for operand in operands if is_ragged(operand))
            columns = [
                part if is_ragged(part) or isinstance(part, list) else [part] * count for part in operands
            ]
            return ragged([self.operator(index, *layer) for layer in zip(*columns, strict=True)])
        site = self.sites[index]
        return self.apply(site, getattr(operator, site.function), operands, {})

    def apply(
        self, site: Site, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Call a function, and note what went in and came out. A missing argument gives a missing result."""
        if self.events is not None and self.should_stop(site):
            raise StopRun
        if any(isinstance(argument, Absent) for argument in arguments[:2]):
            return Absent()
        receiver = getattr(function, "__self__", None)  # the W of `W.dot(X)`
        operands = [value for value in (receiver, *arguments) if is_numeric(value)]
        # The copies are taken first, since the operation may work in place.
        copies = () if self.events is None else tuple(np.array(operand, float) for operand in operands)
        self.failed_operands = (receiver, *arguments)
        result = call_as_old_numpy(function, arguments, keywords)
        self.failed_operands = ()
        self.work += 1 + sum(getattr(value, "size", 1) for value in operands) / NUMBERS_PER_OPERATION
        if not is_numeric(result) or isinstance(result, list):
            return result

        operation = OPERATIONS.get(site.function, site.function)
        if site.function == "mul" and [*map(type, operands)] == [np.matrix] * 2:
            operation = "matmul"
        if self.events is None:
            self.activity.note(site, operation, operands, result)
            self.note_progress(operation, operands)
        else:
            sources = tuple(map(source_of, operands))
            event = Event(site, operation, copies, np.array(result, float), sources, source_of(result))
            self.events.append(event)
        return result.astype(float) if getattr(result, "dtype", None) == np.float32 else result

    def clock(self) -> float:
        """Return a fake time that always advances, and is the same on every run."""
        return self.work if self.events is None else 1e9 + len(self.events)

    def note_progress(self, operation: str, operands: list[Any]) -> None:
        """Follow the first forward pass. Once it meets targets of its own shape, the data fits."""
        if self.has_met_targets:
            return
        if operation == "matmul":
            self.layer_sizes.update(*map(np.shape, operands))
        elif self.layer_sizes and operation in ("sub", "truediv") and len(operands) == 2:
            first, second = map(np.asarray, operands)
            self.has_met_targets = first.shape == second.shape != () and is_binary(first) != is_binary(second)


def is_numeric(value: Any) -> bool:
    """Tell whether a value is a real number, or an array or a flat list of them."""
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in "fiub" and value.size > 0
    if isinstance(value, list):
        return 0 < len(value) < 1000 and all(
            isinstance(item, (float, int, np.number, np.bool_)) for item in value
        )
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def is_binary(array: Array) -> bool:
    """Tell whether an array holds only 0 and 1."""
    return bool(((array == 0) | (array == 1)).all())


def source_of(value: Any) -> Any:
    """Return the array that a view such as `W.T` belongs to, and any other value itself."""
    base = getattr(value, "base", None)
    return source_of(base) if isinstance(base, np.ndarray) else value


def peak(value: Any) -> float:
    """Return the largest magnitude in an array. It identifies the array, also transposed or reshaped."""
    return float(max(value.max(), -float(value.min())) if isinstance(value, np.ndarray) else abs(value))
