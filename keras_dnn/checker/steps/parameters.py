"""Tell a loop's parameters from the other values that it updates, by trying what each one affects."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_dnn.checker.running.comparisons import Change, TargetComparison, changed_events, comparisons_in
from keras_dnn.checker.running.loops import LoopFinder, Turn
from keras_dnn.checker.running.recorder import SUMS, Event, Site, peak, source_of
from keras_dnn.checker.running.snapshot import Address, Snapshot
from keras_dnn.checker.verdict import CannotCheck
from scratch_ref.notation import Array

ERRATIC = "A turn of the training loop does not do the same each time that it is run."
NOISE = 0.3  # added to a parameter that is no matrix. Zero biases hide mistakes, and large ones saturate.


@dataclass(frozen=True)
class LoopVariable:
    """An array in the learner's program, or the single numbers of one list taken together."""

    name: str
    addresses: tuple[Address, ...]

    def gather(self, read: Callable[[Address], Any]) -> Array:
        values = [read(address) for address in self.addresses]
        return np.array(values if len(values) > 1 else values[0], float)

    def saved_in(self, snapshot: Snapshot) -> Array:
        return self.gather(snapshot.saved.__getitem__)

    def scatter(self, array: Array) -> dict[Address, Any]:
        return dict(zip(self.addresses, array if len(self.addresses) > 1 else [array], strict=True))


Values = dict[LoopVariable, Array]


def updated_variables(turns: list[Turn], start: Snapshot) -> list[LoopVariable]:
    """List what any of the turns updated, each array once, however many names it has."""
    addresses = dict.fromkeys(
        address for turn in turns for address in turn.updated if address in start.values
    )
    arrays: dict[int, LoopVariable] = {}
    numbers = defaultdict(list)
    places = set()
    # A lasting name comes first: one that was there from the start, and `weights[0]` before a loop's `w`.
    for address in sorted(
        addresses, key=lambda address: (address not in turns[0].start.values, -len(address))
    ):
        value = start.values[address]
        if isinstance(value, np.ndarray):
            arrays.setdefault(id(value), LoopVariable(start.names[address], (address,)))
        elif (place := (id(start.holders[address]), address[-1])) not in places:
            places.add(place)
            numbers[tuple(key for key in address if not isinstance(key, int))].append(address)
    lists = [
        LoopVariable(start.names[group[0]].partition("[")[0], tuple(group)) for group in numbers.values()
    ]
    matrices = {key for key, array in arrays.items() if start.values[array.addresses[0]].ndim > 1}
    wholes = [v for v in arrays.values() if id(start.values[v.addresses[0]].base) not in matrices]  # no rows
    return [*wholes, *lists]


class LoopParameters:
    """The parameters of a training loop, and the means to run one of its turns from other values.

    Attributes
    ----------
    variables : list of LoopVariable
        The parameters, in the order in which the forward pass uses them.
    products : dict
        For each weight matrix, the event in which it is first multiplied.
    memory : list of LoopVariable
        The other arrays that a turn updates, such as velocities.
    comparisons : list of TargetComparison
        Where the output meets its target.
    """

    def __init__(self, loops: LoopFinder) -> None:
        self.loops = loops
        self.turns = loops.training
        # An example of zeros leaves a turn with little to show.
        self.turn = max(self.turns, key=lambda turn: (all(turn.activity.products), moved_elements(turn)))
        self.start = self.turn.start
        self.rng = np.random.default_rng(0)
        self.memory: list[LoopVariable] = []
        self.first_use: tuple[LoopVariable, Site] | None = None

        updated = updated_variables(self.turns, self.start)
        base = {variable: self.noisy(self.own_value(variable), 0.01) for variable in updated}
        events = self.run(base)
        if changed_events(events, self.run(base)):
            raise CannotCheck(ERRATIC)
        nudged = {variable: self.noisy(value, 1e-4) for variable, value in base.items()}
        changes = changed_events(events, self.run(nudged))
        self.comparisons = self.true_comparisons(changes, base)
        frozen = list(self.frozen_variables(changes, base))
        base |= {variable: self.noisy(self.own_value(variable), 0.01) for variable in frozen}

        events = self.run(base)
        uses = {variable: first_use(value, events) for variable, value in base.items()}
        effective = [variable for variable in base if self.affects_output(variable, base, events)]
        if not effective:
            raise CannotCheck("The output does not depend on anything that the loop updates.")
        self.variables = sorted(effective, key=lambda variable: uses[variable])
        self.products = {
            variable: events[uses[variable]]
            for variable in self.variables
            if uses[variable] < len(events) and events[uses[variable]].operation == "matmul"
        }
        if self.products:
            first = next(iter(self.products))
            self.first_use = first, self.products[first].site
        self.memory = [v for v in updated if v not in effective and self.own_value(v).ndim]

    def own_value(self, variable: LoopVariable) -> Array:
        """Return the value that a variable had at the start of the turn, in the learner's own run."""
        return variable.saved_in(self.start)

    def noisy(self, value: Array, scale: float) -> Array:
        return np.asarray(value + self.rng.normal(scale=scale, size=value.shape))

    def run(self, values: Values, start: Snapshot | None = None) -> list[Event]:
        """Run a turn from these values, and stop if a second forward pass begins."""
        start = start or self.start
        addressed = {
            address: part
            for variable, value in values.items()
            for address, part in variable.scatter(value).items()
            if address in start.values
        }

        def begins_again(site: Site) -> bool:
            if not self.first_use or site is not self.first_use[1]:
                return False
            first = self.first_use[0]
            before = values.get(first, start.saved.get(first.addresses[0], ()))
            return not np.array_equal(first.gather(start.read), before)

        return self.loops.run_again(start, addressed, begins_again)

    def current(self, variable: LoopVariable) -> Array:
        """Return a variable's value after the last run."""
        return variable.gather(self.start.read)

    def true_comparisons(self, changes: list[Change], values: Values) -> list[TargetComparison]:
        """Find where the output meets its target, except where it is a parameter itself, as in `W - 0`."""
        peaks = set(map(peak, values.values()))
        return comparisons_in([c for c in changes if peaks.isdisjoint(map(peak, c.event.operands))])

    def output(self, events: list[Event]) -> Array:
        """Return all outputs of a run or, if they meet no target, all its matrix products."""
        if self.comparisons:
            arrays = [output for output, _ in self.comparisons[0].pairs(events)]
        else:
            arrays = [event.result for event in events if event.operation == "matmul"]
        return np.concatenate([np.zeros(1), *map(np.ravel, arrays)])

    def affects_output(self, variable: LoopVariable, values: Values, events: list[Event]) -> bool:
        before = self.output(events)
        after = self.output(self.run(values | {variable: self.noisy(values[variable], NOISE)}))
        return before.shape != after.shape or not np.allclose(before, after, 1e-12, 1e-14, equal_nan=True)

    def frozen_variables(self, changes: list[Change], trained: Values) -> Iterator[LoopVariable]:
        """Find the weights and biases that never move. Unlike the data, they stand where parameters stand."""
        events = self.run(trained)
        ends = [i for i, event in enumerate(events) if any(c.matches(event) for c in self.comparisons[:1])]
        forward = [event for event in events[: min(ends, default=0)] if len(event.operands) == 2]
        peaks = set(map(peak, trained.values()))
        sides = set()  # on which the trained matrices stand in their products
        inputs = set()
        for event in forward:
            for side in (0, 1):
                if event.operation == "matmul" and peak(event.operands[side]) in peaks:
                    sides.add(side)
                    inputs.add(id(event.sources[1 - side]))

        varying = {change.event.site for change in changes}
        arrays = {
            id(source_of(value)): address
            for address, value in self.start.values.items()
            if isinstance(value, np.ndarray) and value.dtype == float and value.size == source_of(value).size
        }
        for event in forward:
            for side, source in enumerate(event.sources):
                is_weight = event.operation == "matmul" and (
                    side in sides or id(source) in self.turn.activity.shifted
                )
                is_bias = event.operation == "add" and event.site in varying
                is_new = id(source) in arrays and peak(event.operands[side]) not in peaks
                if (is_weight or is_bias) and is_new and id(source) not in inputs:
                    address = arrays.pop(id(source))
                    yield LoopVariable(self.start.names[address], (address,))

    def random_points(self, count: int) -> list[Values]:
        """Draw parameters. Each matrix is scaled to its input, so that no unit saturates."""
        points = [{v: self.noisy(self.own_value(v), NOISE) for v in self.variables} for _ in range(count)]
        for point in points:
            point |= {matrix: self.noisy(0 * point[matrix], 0.01) for matrix in self.products}
        for matrix in self.products:
            events = self.run(points[0])
            product = events[min(first_use(points[0][matrix], events), len(events) - 1)]
            inputs = [operand for operand in product.operands if peak(operand) != peak(points[0][matrix])]
            fan_in = np.sqrt(points[0][matrix].size * inputs[0].size / product.result.size)
            spread = np.sqrt(fan_in * np.mean(inputs[0] ** 2))
            for point in points:
                point[matrix] = point[matrix] / 0.01 / (spread if 0 < spread < np.inf else 1)
        return points


def moved_elements(turn: Turn) -> int:
    """Count the elements of arrays, and the single numbers, that a turn updated."""
    saved = turn.start.saved
    same_shape = [address for address, new in turn.updated.items() if new.shape == np.shape(saved[address])]
    return sum(int(np.sum(turn.updated[address] != saved[address])) for address in same_shape)


def first_use(value: Array, events: list[Event]) -> int:
    """Return the index of the first event that combines the array with another, or len(events)."""
    for index, event in enumerate(events):
        if len(event.operands) == 2 and event.operation in ("matmul", "mul", *SUMS):
            if any(operand.size == value.size and peak(operand) == peak(value) for operand in event.operands):
                return index
        elif event.operation in ("tile", "repeat") and peak(event.result) == peak(value):
            return index
    return len(events)
