"""Listen to a learner's arithmetic: first to find the loop that trains, then to record steps of that loop."""

import ctypes
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import chain, takewhile
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.suspects import ratio
from keras_dnn.checker.vocabulary import ARGUMENTS, meaning
from keras_dnn.checker.watching.hooks import Site
from scratch_ref.notation import Array

SUMS = {"add", "sub", "iadd", "isub", "subtract"}
SPREADS = {"tile", "repeat", "broadcast_to"}  # a bias may be laid over the examples before it is added
PRODUCTS = {"dot", "matmul", "einsum", "inner", "tensordot"}
# A run may do this much work, counted in numbers handled. It takes about a second.
MOST_WORK, WORK_PER_OPERATION = 2e8, 2000
LONGEST_LIST, DEEPEST = 64, 6  # parameters are not looked for in longer lists, or in deeper nests
PARAMETER_NAME = re.compile(r"(?<![a-z])([wb]([\d_'\[]|$)|weight|bias|theta|syn|param)", re.IGNORECASE)
STEP_NAME = re.compile(r"rate|(?<![a-z])(lr|eta|alpha)\b", re.IGNORECASE)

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
class Step:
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


class Scout(Listener):
    """Watches the first turn of every loop, until one of them both uses some arrays and updates them."""

    is_scouting = True

    def __init__(self, passed_over: Collection[Site]) -> None:
        super().__init__()
        self.seen = set(passed_over)
        self.loop: Loop | None = None
        self.open: list[Site] = []
        self.loops_round: dict[Site | None, list[Site]] = {}

    def hear(self, site: Site, operands: tuple[Any, ...], result: Any) -> None:
        super().hear(site, operands, result)
        self.loops_round[site] = self.open

    @contextmanager
    def iteration(self, site: Site) -> Iterator[None]:
        outer, self.open = self.open, [*self.open, site]
        try:
            with nullcontext() if site in self.seen else self.first_turn(site):
                yield
        finally:
            self.open = outer

    @contextmanager
    def first_turn(self, site: Site) -> Iterator[None]:
        self.seen.add(site)
        before = self.state()
        old = {address: np.array(slot.value, float) for address, slot in before.items()}
        events: list[Event] = []
        outer, self.events = self.events, events
        try:
            yield
        finally:
            self.events = outer
            if outer is not None:
                outer += events
        after = self.state()
        if parameters := parameters_in(events, before, old, after) or pieces_in(events, before, old, after):
            first = next(p for p in parameters if p.update)
            shared = [loop for loop in self.loops_round[first.use] if loop in self.loops_round[first.update]]
            self.loop = Loop(site, parameters, shared[-1])
            self.stop()


def parameters_in(
    events: list[Event], before: dict[Address, Slot], old: dict[Address, Array], after: dict[Address, Slot]
) -> list[Parameter]:
    """A parameter is combined with another array, and later replaced by itself plus or minus something.

    An activation or a batch is replaced outright. A running sum or a velocity meets no other array first.
    One that is never updated is known only by its name.
    """
    read_at = defaultdict(list)
    for i, event in enumerate(events):
        for operand in event.owners if event.owners[1:] or event.site.op in SPREADS else ():
            read_at[operand].append(i)
    found = []
    for address, slot in before.items():
        first = next((i for i in read_at[owner(slot.value)] if is_use(events[i], slot)), None)
        if first is not None and address in after:
            p = as_parameter(address, slot, old[address], np.asarray(after[address].value), events[first:])
            is_still = np.array_equal(old[address], after[address].value)
            found += [(first, is_still, owner(slot.value) if p.shape else address, p)] if p else []
    distinct: dict[Any, Parameter] = {}  # one array may go by several names, not all of which are updated
    for *_, identity, p in sorted(found, key=lambda entry: (*entry[:2], not entry[-1].update)):
        distinct.setdefault(identity, p)
    return list(distinct.values()) if any(p.shape and p.update for p in distinct.values()) else []


def as_parameter(
    address: Address, slot: Slot, old: Array, new: Array, events: list[Event]
) -> Parameter | None:
    """The `events` begin with its first use."""
    is_array, use = isinstance(slot.value, np.ndarray), events[0].site
    if new.dtype.kind != "f" or (new.size > 1 and not is_array):  # labels, a count, or a sum that starts at 0
        return None
    is_blank = is_array and not (old.any() or new.any())  # then any sum of zeros would pass for its update
    update = update_of(old, new, [e for e in events[1:] if not is_blank or owner(slot.value) in e.owners])
    is_frozen = is_array and np.array_equal(old, new) and use.op in SUMS | PRODUCTS
    is_named = PARAMETER_NAME.search(slot.name) and meaning(str(address[-1]), ARGUMENTS) != "X"
    if not (update or (is_frozen and is_named)):
        return None
    name = slot.name.replace("_net.", "self.").lstrip("_")  # a driver's names are nothing to the learner
    is_matrix = use.op in PRODUCTS or (isinstance(slot.value, np.matrix) and use.op == "mul")
    return Parameter((address,), name, old.shape, is_matrix, use, update)


def pieces_in(
    events: list[Event], before: dict[Address, Slot], old: dict[Address, Array], after: dict[Address, Slot]
) -> list[Parameter]:
    """Parameters that are updated one number or one row at a time. They are known by name and by value.

    Single numbers whose names differ only in digits, such as `w1` and `w2`, or a list's, make one array.
    """
    groups: dict[str, dict[Any, Address]] = defaultdict(dict)
    for address, slot in before.items():
        is_array = isinstance(slot.value, np.ndarray)
        if (
            address in after
            and PARAMETER_NAME.search(slot.name)
            and np.shape(after[address].value) == old[address].shape
        ):
            place = owner(slot.value) if is_array else (id(slot.holder), address[-1])
            if not any(place in group for group in groups.values()):
                groups[slot.name if is_array else re.sub(r"\[?\d+\]?", "", slot.name)][place] = address
    found = []
    for name, group in groups.items():
        P = np.hstack([old[address].ravel() for address in group.values()])
        new = np.hstack([np.ravel(after[address].value) for address in group.values()])
        meets = (
            []
            if np.array_equal(P, new)
            else [e for e in events if any(np.isin(x, P).all() for x in e.operands)]
        )
        ends = [e for e in meets if e.site.op in SUMS and np.isin(e.result, new[new != P]).any()]
        if ends:
            addresses, use = tuple(group.values()), meets[0].site
            shape = P.shape if addresses[1:] else old[addresses[0]].shape
            found.append(Parameter(addresses, name, shape, False, use, ends[0].site, is_piecewise=True))
    return found if any(p.use.op in PRODUCTS | {"mul"} for p in found) else []


def update_of(old: Array, new: Array, events: list[Event]) -> Site | None:
    sums = [event for event in events if event.site.op in SUMS and len(event.operands) == 2]
    if old.any() and np.array_equal(old, new):  # its gradient is zero, or the update went to a copy
        return next((event.site for event in sums if old.ndim and is_own_update(event, old)), None)
    ends = [event for event in sums if np.array_equal(event.result, new, equal_nan=True)]
    return ends[-1].site if ends and any(continues(event, old, new) for event in sums) else None


def is_use(event: Event, slot: Slot) -> bool:
    if isinstance(slot.value, np.ndarray):
        return all(operand.ndim for operand in event.operands) or event.site.op in SUMS | SPREADS
    # Python keeps one 0 for everybody, so the name must tell a bias from a counter.
    words = {text.rpartition(".")[2] for text in event.site.operands}
    is_named = slot.name.rpartition(".")[2] in words or slot.name.endswith("]")
    return event.site.op in SUMS and is_named and bool(PARAMETER_NAME.search(slot.name))


def is_own_update(event: Event, P: Array) -> bool:
    """As in `W = W - rate * dW`."""
    left, right = event.operands
    is_own = (
        right.shape == P.shape and bool(STEP_NAME.search(event.site.operands[-1])) and "sub" in event.site.op
    )
    return np.array_equal(left, P) and (is_own or np.array_equal(event.result, P))


def continues(event: Event, old: Array, new: Array) -> bool:
    """Whether this sum starts from the old value, perhaps shrunk by weight decay."""
    starts = [operand for operand in event.operands if operand.shape == old.shape]
    shrunk = (np.array_equal(P, old) or 0.5 < (ratio(P, old, 1e-9) or 0) < 1 for P in starts)
    return event.result.shape == new.shape and any(shrunk)


class Recorder(Listener):
    """Records the first turns of one loop, having set the parameters to `starts` before each."""

    def __init__(self, loop: Loop, starts: list[Values], only: Collection[Site] | None = None) -> None:
        super().__init__()
        self.loop, self.starts, self.only = loop, starts, only
        self.steps: list[Step] = []
        self.step = Step({})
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
        self.step = Step(self.values(state), owners=owners)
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
