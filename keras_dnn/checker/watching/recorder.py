"""Listen to a learner's arithmetic, see the state of the program, and record steps of its training loop."""

import ctypes
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, takewhile
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.watching.hooks import Site
from scratch_ref.notation import Array

SUMS = {"add", "sub", "iadd", "isub", "subtract"}
PRODUCTS = {"dot", "matmul", "einsum", "inner", "tensordot"}
# A run may do this much work, counted in numbers handled. It takes about a second.
MOST_WORK, WORK_PER_OPERATION = 2e8, 2000
LONGEST_LIST, DEEPEST = 64, 6  # parameters are not looked for in longer lists, or in deeper nests
PARAMETER_NAME = re.compile(r"(?<![a-z])([wb]([\d_'\[]|$)|weight|bias|theta|syn|param)", re.IGNORECASE)

Address = tuple[Any, ...]  # a scope, a variable in it, then keys, indices and attributes


class Enough(BaseException):
    """Ends a run. It is no Exception, so that the learner's handlers let it through."""


class Event(NamedTuple):
    site: Site
    operands: tuple[Array, ...]  # copies of those that are numbers
    owners: tuple[int, ...]  # tell which array each operand was, or was a view of
    result: Array


@dataclass(frozen=True, eq=False)
class Parameter:
    addresses: tuple[Address, ...]  # several, if it is gathered from single numbers
    name: str  # as the learner would write it
    shape: tuple[int, ...]
    is_matrix: bool  # it is used in a matrix product
    use: Site  # where the forward pass first reads it
    update: Site | None
    is_piecewise: bool = False  # it is updated one number or one row at a time

    def value_in(self, state: Mapping[Address, "Slot"]) -> Array:
        values = [state[address].value for address in self.addresses]
        return np.array(values if values[1:] else values[0], float)

    def shaped(self, array: Array) -> Array:
        return array.T if array.T.shape == self.shape != array.shape else array.reshape(self.shape)

    def place(self) -> dict[str, Any]:
        return (self.update or self.use).place() | {"variable": self.name}


Values = dict[Parameter, Array]


class Loop(NamedTuple):
    site: Site
    parameters: list[Parameter]  # in the order of their use
    innermost: Site  # the innermost loop round both their use and their update


@dataclass(eq=False)
class RecordedStep:
    """The turns of the training loop up to the end of one with an update. Mostly that is every turn."""

    before: Values
    events: list[Event] = field(default_factory=list)
    after: Values = field(default_factory=dict)
    owners: dict[Parameter, int] = field(default_factory=dict)

    def descent(self, parameter: Parameter) -> Array:
        return np.asarray(self.before[parameter] - self.after[parameter])

    def reshaped(self) -> list[Parameter]:
        return [p for p, P in self.before.items() if self.after[p].size != P.size]

    def results(self, site: Site) -> list[Array]:
        return [event.result for event in self.events if event.site is site]

    def constants(self) -> set[float]:
        return {float(x) for event in self.events for x in event.operands if not x.ndim}

    def until_update(self) -> list[Event]:
        sites = {parameter.update for parameter in self.before}
        return list(takewhile(lambda event: event.site not in sites, self.events))

    def holds_several(self) -> bool:
        """Whether the forward pass begins again after an update, and another update follows."""
        first = next(p for p in self.before if p.update)
        later = [event.site for event in self.events[len(self.until_update()) :]]
        return first.use in later and first.update in later[later.index(first.use) :]


def is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "fiub" and value.size > 0
    return isinstance(value, int | float)


def is_ragged(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1


def owner(value: Any) -> int:
    base = getattr(value, "base", None)
    return owner(base) if isinstance(base, np.ndarray) else id(value)


class Slot(NamedTuple):
    """Where a number or an array is kept."""

    holder: Any
    name: str
    value: Any


class Listener:
    """What both kinds of run share: the events, the count of work, and the view of the program's state."""

    is_scouting = False

    def __init__(self) -> None:
        self.scopes: dict[str, dict[str, Any]] = {}  # each module's globals
        self.events: list[Event] | None = None  # None while nothing is recorded
        self.only: Collection[Site] | None = None
        self.work = 0.0

    def hear(self, site: Site, operands: tuple[Any, ...], result: Any) -> None:
        self.spend(WORK_PER_OPERATION + (result.size if isinstance(result, np.ndarray) else 0))
        if self.wants(site) and is_number(result) and self.events is not None:
            owners, copies = zip(*operands, strict=True) if operands else ((), ())
            self.events.append(Event(site, copies, owners, np.array(result, float)))

    def wants(self, site: Site) -> bool:
        return self.events is not None and (self.only is None or site in self.only)

    def copies(self, site: Site, operands: tuple[Any, ...]) -> tuple[tuple[int, Array], ...]:
        """Taken before an operation, which may work in place."""
        numbers = [value for value in operands if is_number(value)]
        self.spend(sum(getattr(value, "size", 1) for value in numbers))
        return tuple((owner(value), np.array(value, float)) for value in numbers) if self.wants(site) else ()

    def spend(self, work: float) -> None:
        self.work += work
        if self.work > MOST_WORK:
            raise Enough

    def stop(self) -> None:
        """From here on every operation raises, in case a bare `except` swallows this one."""
        self.spend(np.inf)

    @contextmanager
    def iteration(self, site: Site) -> Iterator[None]:
        yield

    def frames(self) -> list[FrameType]:
        """The learner's functions that are running, outermost first."""
        frames, frame = [], sys._getframe().f_back
        while frame:
            if "__watch__" in frame.f_builtins and frame.f_code.co_name != "<module>":
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def state(self) -> dict[Address, Slot]:
        """Every number that the code can reach, those of the innermost function first."""
        scopes = [*self.scopes.items(), *enumerate(frame.f_locals for frame in self.frames())]
        return {
            address: slot for key, scope in reversed(scopes) for address, slot in slots(scope, (key,), "", ())
        }


def slots(
    holder: Any, address: Address, name: str, inside: tuple[int, ...]
) -> Iterator[tuple[Address, Slot]]:
    form = "{}[{!r}]" if name else "{}{}"
    if type(holder).__module__.startswith("checked_") and hasattr(holder, "__dict__"):
        holder, form = vars(holder), "{}.{}"
    holder = tuple(holder) if is_ragged(holder) else holder
    if id(holder) in inside or len(address) > DEEPEST or not isinstance(holder, Mapping | list | tuple):
        return
    if name and len(holder) > LONGEST_LIST:
        return
    for key, value in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
        if is_number(value):
            yield (*address, key), Slot(holder, form.format(name, key), value)
        elif not str(key).startswith("__"):
            yield from slots(value, (*address, key), form.format(name, key), (*inside, id(holder)))


class Recorder(Listener):
    """Records the first turns of one loop, having set the parameters to `starts` before each."""

    def __init__(self, loop: Loop, starts: list[Values], only: Collection[Site] | None = None) -> None:
        super().__init__()
        self.loop, self.starts, self.only = loop, starts, only
        self.steps: list[RecordedStep] = []
        self.step = RecordedStep({})
        self.updates = {parameter.update for parameter in loop.parameters}
        self.has_updated = False

    def hear(self, site: Site, operands: tuple[Any, ...], result: Any) -> None:
        super().hear(site, operands, result)
        self.has_updated |= site in self.updates

    @contextmanager
    def iteration(self, site: Site) -> Iterator[None]:
        if site is self.loop.site and self.events is None:
            self.begin()
        yield
        if site is self.loop.site and self.has_updated:
            self.end()

    def begin(self) -> None:
        state = self.assign(self.starts[len(self.steps)])
        owners = {p: owner(state[p.addresses[0]].value) for p in self.loop.parameters}
        self.step = RecordedStep(self.values(state), owners=owners)
        self.events, self.work, self.has_updated = self.step.events, 0, False

    def end(self) -> None:
        step = self.step
        self.events, step.after = None, self.values(self.state())
        # The code never has such a move as one array.
        step.events += [
            Event(p.update, (), (), step.descent(p)) for p in step.before if p.is_piecewise and p.update
        ]
        self.steps.append(step)
        if len(self.steps) == len(self.starts) or step.reshaped():
            self.stop()

    def values(self, state: dict[Address, Slot]) -> Values:
        if any(address not in state for p in self.loop.parameters for address in p.addresses):
            self.stop()
        return {p: p.value_in(state) for p in self.loop.parameters}

    def assign(self, values: Values) -> dict[Address, Slot]:
        state = self.state()
        self.values(state)
        pieces = (zip(p.addresses, P if p.addresses[1:] else [P], strict=True) for p, P in values.items())
        for address, new in chain.from_iterable(pieces):
            holder, name, value = state[address]
            if isinstance(value, np.ndarray):
                value[...] = new
            elif not isinstance(holder, tuple):
                holder[address[-1]] = value = np.float64(new.item())
                state[address] = Slot(holder, name, value)
        if sys.version_info < (3, 13):  # until then, f_locals was a copy that debuggers had to write back
            for frame in self.frames():
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))
        return state
