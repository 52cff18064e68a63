"""Find the loop that trains, by what it does: a turn adds something to values on which its output depends.

A turn is one iteration. The first turns of every loop are recorded. The innermost loop that holds a whole
training step is kept, and then cut short together with the loops around it, so that 60,000 epochs take no
longer than four.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_dnn.checker.crashes import ACCIDENTS
from keras_dnn.checker.running.comparisons import changed_events, comparisons_in
from keras_dnn.checker.running.recorder import SUMS, Activity, Event, Recorder, Site, source_of
from keras_dnn.checker.running.snapshot import Address, Snapshot
from keras_dnn.checker.search import TIGHT, ratio
from keras_dnn.checker.verdict import CannotCheck

TURNS = 4  # enough to meet an example that is not all zeros, and to see momentum at work
# The operations after which any other loop is cut short, and the most in a replayed turn. Higher limits
# let slow data loaders finish, and cost time in every loop that only evaluates.
LOOP_WORK = 30_000
TURN_WORK = 100_000
ENDLESS_WORK = 300_000  # far more than any pass over a small probe takes
OUR_LOOP = 0  # the number of the loop that the check puts round a function that makes one step


class Turn(NamedTuple):
    """One turn of a loop, as it really ran."""

    start: Snapshot
    activity: Activity
    updated: dict[Address, Any]  # the new values of those that it read, and replaced by a sum or a difference


@dataclass
class LoopRun:
    """A loop that is running."""

    number: int
    work_before: float
    is_cut: bool = False
    start: Snapshot | None = None  # of the turn that is being looked at
    outer_activity: Activity = field(default_factory=Activity)


class IdleLoop(NamedTuple):
    """A loop that computes the very same matrix products on every turn."""

    weights: list[Any]  # the arrays that it multiplies
    own_update: Site | None  # an update of one of them inside the loop, which is evidently not kept


class LoopFinder:
    """Follows the loops of one run.

    Attributes
    ----------
    training : list of Turn
        The first turns of the last training loop.
    earlier : dict
        The first turn of each training loop earlier in the file, by the loop's number.
    """

    def __init__(self, recorder: Recorder, modules: list[ModuleType]) -> None:
        self.recorder = recorder
        self.modules = modules
        self.open: list[LoopRun] = []
        self.turns: dict[int, list[Turn]] = {}  # by the loop's number, within the current top-level statement
        self.finished: set[int] = set()
        self.training: list[Turn] = []
        self.training_number: int | None = None
        self.earlier: dict[int | None, Turn] = {}
        self.idle: IdleLoop | None = None
        self.is_active = True
        self.has_cut = False  # from then on, the run is no longer the one that the learner wrote

    def begin_statement(self) -> None:
        """Look at every loop afresh, since a function may now train with other settings."""
        self.turns = {}
        self.finished = set()

    @property
    def is_watching(self) -> bool:
        return self.is_active and self.recorder.events is None

    @property
    def is_following_training(self) -> bool:
        """Whether the current statement has a training loop whose turns are still being recorded."""
        is_current = self.turns.get(self.training_number or OUR_LOOP) is self.training
        return is_current and self.training_number not in self.finished

    @contextmanager
    def loop(self, number: int) -> Iterator[None]:
        """Track a loop while it runs. This is the hook around each loop."""
        run = LoopRun(number, self.recorder.work)
        self.open.append(run)
        try:
            yield
            self.end_turn()
        finally:
            self.open.pop()
            self.leave_turn(run)

    def should_stop(self, turn: Callable[[], object]) -> bool:
        """Tell whether to cut the loop short, or else save its state. This is the hook before each turn."""
        self.recorder.work += 1
        run = self.open[-1]
        if not self.is_watching:
            if self.recorder.work - run.work_before > ENDLESS_WORK:
                raise TimeoutError("still running at the time limit: is a loop endless?")
            return False
        self.end_turn()
        is_trained = run.number == self.training_number and run.number in self.finished
        if run.is_cut or is_trained or self.recorder.work - run.work_before > LOOP_WORK:
            self.has_cut = True
            return True
        is_wanted = run.number == self.training_number or not self.is_following_training
        if is_wanted and run.number not in self.finished:
            run.start = Snapshot(turn, self.modules)
            run.outer_activity = self.recorder.activity
            self.recorder.activity = Activity()
        return False

    def leave_turn(self, run: LoopRun) -> None:
        if run.start:
            run.outer_activity.include(self.recorder.activity)
            self.recorder.activity = run.outer_activity
            run.start = None

    def end_turn(self) -> None:
        """Store a recorded turn, and decide whether its loop trains. This is the hook after each turn."""
        run = self.open[-1]
        if not run.start:
            return
        turn = Turn(run.start, self.recorder.activity, updated_values(run.start, self.recorder.activity))
        self.leave_turn(run)
        if run.number in self.finished:
            return
        turns = self.turns.setdefault(run.number, [])
        turns.append(turn)
        if turns is not self.training and turn.updated and self.is_whole_step(turn):
            if self.training:
                self.earlier[self.training_number] = self.training[0]
            self.training = turns
            self.training_number = run.number
            self.finished.update(outer.number for outer in self.open[:-1])
        elif turns is not self.training and turns[1:] and any(v.size > 1 for v in turn.updated.values()):
            # It updates arrays, and is only a part of a step. A first turn, full of zeros, cannot show that.
            self.finished.add(run.number)
        if len(turns) == TURNS:
            self.finished.add(run.number)
            if turns is self.training:
                for outer in self.open:
                    outer.is_cut = True
            elif run.number != OUR_LOOP:
                self.note_if_idle(self.turns.pop(run.number))

    def is_whole_step(self, turn: Turn) -> bool:
        """Tell whether the turn computes its error from the values that it updates.

        A loop over the layers of a backward pass does not: its error was there before. Nor does one over
        those of a forward pass, where the old activations go only into a matrix product, and not into a sum.
        """
        present = Snapshot(turn.start.turn, self.modules)
        saved = turn.start.saved
        nudged = {address: saved[address] + 0.01 for address in turn.updated}
        with suppress(CannotCheck):
            try:
                changes = changed_events(self.run_again(turn.start, nudged), self.run_again(turn.start, {}))
            finally:
                present.restore()
            elements = set(np.concatenate(list(nudged.values()), axis=None).tolist())
            elementwise = (change.event for change in changes if change.event.operation in (*SUMS, "mul"))
            if not any(operand.flat[0] in elements for event in elementwise for operand in event.operands):
                return False
            updated = [turn.start.values[address] for address in turn.updated]
            own = {id(source_of(value)) for value in updated if isinstance(value, np.ndarray)}
            products = [change.event for change in changes if change.event.operation == "matmul"]
            if any(own.isdisjoint(map(id, product.sources)) for product in products):
                return True  # it depends on them by way of the error
            before_update = takewhile(lambda change: not is_update(change.event, nudged.values()), changes)
            return bool(comparisons_in(list(before_update)))
        return False

    def run_again(
        self,
        start: Snapshot,
        values: dict[Address, Any],
        should_stop: Callable[[Site], bool] = lambda _: False,
    ) -> list[Event]:
        """Run a turn from its snapshot, with some values replaced, and return its events."""
        start.restore()
        for address, value in values.items():
            start.write(address, value)
        limit = self.recorder.work + TURN_WORK
        with self.recorder.recording(lambda site: self.recorder.work > limit or should_stop(site)) as events:
            try:
                start.turn()
            except ACCIDENTS as error:
                raise CannotCheck(
                    f"A turn of the loop fails from other starting weights: {error!r}"
                ) from error
        if self.recorder.work > limit:
            raise CannotCheck("One turn of the training loop is too long. Train on fewer examples at a time.")
        return events

    def note_if_idle(self, turns: list[Turn]) -> None:
        """Remember a loop whose turns all compute the same matrix products."""
        activity = turns[0].activity
        if activity.products and all(turn.activity.products == activity.products for turn in turns):
            arrays = {id(array): array for array in map(source_of, turns[0].start.values.values())}.values()
            weights = [array for array in arrays if id(array) in activity.multiplied and array.dtype == float]
            self.idle = IdleLoop(weights, first_update(weights, activity))
            if not any(outer.start for outer in self.open):  # whose turn may yet prove to be a step
                self.recorder.activity.shifted.clear()  # only what comes after the loop is of interest


def is_update(event: Event, values: Iterable[Any]) -> bool:
    """Tell whether an event subtracts from one of the values, perhaps shrunk by weight decay or momentum."""
    if event.operation != "sub" or not event.operands:
        return False
    start = event.operands[0].ravel()
    return any(
        start[0] in value if start.size == 1 else ratio(start, value, TIGHT)
        for value in map(np.ravel, values)
    )


def first_update(arrays: list[Any], activity: Activity) -> Site | None:
    """Return where something was added to, or subtracted from, one of the arrays."""
    return next((activity.shifted[id(array)] for array in arrays if id(array) in activity.shifted), None)


def updated_values(start: Snapshot, activity: Activity) -> dict[Address, Any]:
    """Find the values that were read since the snapshot, and are now the result of a sum or a difference.

    These are the parameters, but also velocities and running totals.
    """
    updated = {}
    for address, value in start.values.items():
        is_read = id(source_of(value)) in activity.read
        if not (is_read or is_moved_by_element(value, start.saved[address], activity)):
            continue
        new = start.read(address)
        if new is not value and np.size(value) < np.size(source_of(value)):
            continue  # one example has been exchanged for the next
        is_float = isinstance(new, float | np.ndarray) and np.asarray(new).dtype.kind == "f"
        if is_float and not np.array_equal(new, start.saved[address]):
            magnitudes = np.abs(np.ravel(new))
            if not activity.sums.isdisjoint(magnitudes[magnitudes > 0].tolist()):
                updated[address] = np.array(new)
    return updated


def is_moved_by_element(value: Any, old: Any, activity: Activity) -> bool:
    """Tell whether an array was updated as in `W[i, j] -= step`, where the array itself is no operand."""
    if not isinstance(value, np.ndarray) or value.shape != old.shape:
        return False
    changed = value != old
    return not activity.moves.isdisjoint(zip(old[changed].tolist(), value[changed].tolist(), strict=True))
