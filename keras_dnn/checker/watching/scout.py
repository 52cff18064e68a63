"""Find the loop that trains, and its parameters, in what a first run of the code reports."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from keras_dnn.checker.suspects import ratio
from keras_dnn.checker.vocabulary import ARGUMENTS, meaning
from keras_dnn.checker.watching.hooks import Site
from keras_dnn.checker.watching.recorder import (
    PARAMETER_NAME,
    PRODUCTS,
    SUMS,
    Address,
    Event,
    Listener,
    Loop,
    Parameter,
    Slot,
    owner,
)
from scratch_ref.notation import Array

SPREADS = {"tile", "repeat", "broadcast_to"}  # a bias may be laid over the examples before it is added
ARITHMETIC = SUMS | PRODUCTS | {"mul"}
STEP_NAME = re.compile(r"rate|(?<![a-z])(lr|eta|alpha)\b", re.IGNORECASE)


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
        if np.array_equal(P, new):
            continue
        olds, news = set(P), set(new[new != P])
        meets = [e for e in events if e.site.op in ARITHMETIC and any(x.flat[-1] in olds for x in e.operands)]
        ends = [e for e in meets if e.site.op in SUMS and not news.isdisjoint(e.result.flat)]
        if ends:
            addresses, use = tuple(group.values()), meets[0].site
            shape = P.shape if addresses[1:] else old[addresses[0]].shape
            found.append(Parameter(addresses, name, shape, False, use, ends[0].site, is_piecewise=True))
    return found if any(p.use.op not in SUMS for p in found) else []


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
